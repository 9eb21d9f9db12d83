//! Downloads a model's files from Hugging Face, once. A file gets its name only when it is whole.

use std::fs;
use std::io;
use std::path::Path;
use std::time::Duration;

use tempfile::NamedTempFile;

const TIMEOUT: Duration = Duration::from_secs(1800);
/// The hub sends large files from another host.
const REDIRECTS: u32 = 5;

/// Puts the first of these files that the model has into `folder`, unless one is there.
pub fn fetch_one_of(name: &str, files: &[&str], folder: &Path) -> Result<(), String> {
    if files.iter().any(|file| folder.join(file).is_file()) {
        return Ok(());
    }
    let hub = std::env::var("HF_ENDPOINT").ok().filter(|url| !url.is_empty());
    let hub = hub.unwrap_or("https://huggingface.co".into());
    let mut failure = String::new();
    for file in files {
        let url = format!("{}/{name}/resolve/main/{file}", hub.trim_end_matches('/'));
        match download(&url, &folder.join(file)) {
            Ok(()) => return Ok(()),
            Err(error) => {
                failure = format!("{file} of the model {name} cannot be downloaded: {error}");
                if !matches!(error, ureq::Error::StatusCode(404)) {
                    break;
                }
            }
        }
    }
    Err(failure)
}

fn download(url: &str, file: &Path) -> Result<(), ureq::Error> {
    let mut response = crate::http(TIMEOUT, REDIRECTS).get(url).call()?;
    tracing::info!("downloading {}", file.display());
    let folder = file.parent().unwrap_or(file);
    fs::create_dir_all(folder)?;
    let mut new = NamedTempFile::new_in(folder)?;
    io::copy(&mut response.body_mut().as_reader(), &mut new)?;
    new.as_file().sync_all()?;
    new.persist(file).map_err(io::Error::from)?;
    Ok(())
}
