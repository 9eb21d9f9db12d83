//! Generates the messages, the services and the client's records from the `.proto` files. It
//! compiles those with protox, so that building needs no `protoc`.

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

    let descriptors = protox::compile(files, ["."])?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), descriptors.encode_to_vec())?;
    let protocol = DescriptorPool::from_file_descriptor_set(descriptors.clone())?;
    fs::write(out.join("records.rs"), generate::records(&protocol)?)?;
    tonic_prost_build::configure()
        .build_transport(false)
        .codec_path("crate::codec::Bounded")
        .compile_fds(descriptors)?;
    Ok(())
}
