//! Generates the messages, the services, their routes and the client's records from the `.proto` files.
//! It compiles those with protox, so that building needs no `protoc`.

mod generate;

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use prost::Message;
use protox::prost_reflect::DescriptorPool;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=memhold");
    let mut files = fs::read_dir("memhold/v1")?
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>, std::io::Error>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "proto"));
    files.sort();

    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_source_info(true).include_imports(true).open_files(files)?;
    let (descriptors, protocol) = (compiler.file_descriptor_set(), compiler.descriptor_pool());
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), descriptors.encode_to_vec())?;
    fs::write(out.join("routes.rs"), routes(&protocol)?)?;
    let services = Vec::from_iter(protocol.services().map(|it| it.full_name().to_owned()));
    fs::write(out.join("services.rs"), format!("&{services:?}"))?;
    fs::write(out.join("records.rs"), generate::records(&protocol)?)?;
    tonic_prost_build::configure()
        .build_transport(false)
        .codec_path("crate::codec::Bounded")
        .compile_fds(descriptors)?;
    Ok(())
}

/// A `match` from each call's path to the number of its `route` option, and its `control` option.
fn routes(protocol: &DescriptorPool) -> Result<String, Box<dyn Error>> {
    let option = protocol.get_extension_by_name("memhold.v1.route").ok_or("no route option")?;
    let control =
        protocol.get_extension_by_name("memhold.v1.control").ok_or("no control option")?;
    let mut arms = String::new();
    for service in protocol.services() {
        for method in service.methods() {
            let route = method.options().get_extension(&option).as_enum_number();
            let is_control = method.options().get_extension(&control).as_bool();
            let path = format!("/{}/{}", service.full_name(), method.name());
            arms += &format!("{path:?} => {:?},\n", route.zip(is_control));
        }
    }
    Ok(format!("match path {{\n{arms}_ => None }}"))
}
