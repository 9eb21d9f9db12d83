//! Reads `--embeddings`, and makes the model that it names.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use memhold_embed::{Embedder, Local, Remote, Source};

use crate::context::variable;
use crate::{Error, Result};

#[derive(Clone)]
pub enum Embeddings {
    Off,
    /// A model's name on Hugging Face, or a folder.
    Local(String),
    OpenAi(String),
}

pub fn parse(text: &str) -> std::result::Result<Embeddings, &'static str> {
    let (kind, name) =
        text.split_once(':').map_or((text, None), |(kind, name)| (kind, Some(name.trim())));
    match (&*kind.trim().to_lowercase(), name) {
        ("off", None) => Ok(Embeddings::Off),
        ("local", None) => Ok(Embeddings::Local(Local::DEFAULT_MODEL.into())),
        ("local", Some(name)) if !name.is_empty() => Ok(Embeddings::Local(name.into())),
        ("openai", Some(name)) if !name.is_empty() => Ok(Embeddings::OpenAi(name.into())),
        _ => Err("write local, local:NAME, local:FOLDER, openai:NAME or off"),
    }
}

pub fn url(text: &str) -> std::result::Result<String, &'static str> {
    let is_url = ["http://", "https://"].iter().any(|scheme| text.starts_with(scheme));
    is_url.then(|| text.to_owned()).ok_or("write it as http://127.0.0.1:11434/v1")
}

/// A name on Hugging Face is such as `Xenova/all-MiniLM-L6-v2`. A folder of that name goes first.
fn source(name: &str, data: &Path) -> Result<Source> {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let is_name =
        name.split_once('/').is_some_and(|(owner, model)| is_part(owner) && is_part(model));
    if is_name && !Path::new(name).is_dir() {
        let folder = PathBuf::from_iter([data, "models".as_ref(), name.as_ref()]);
        return Ok(Source::Hub { name: name.into(), folder });
    }
    std::path::absolute(name).map(Source::Folder).map_err(Error::io("find the model"))
}

pub fn model(
    wanted: Option<&Embeddings>,
    url: Option<&str>,
    data: &Path,
) -> Result<Option<Arc<dyn Embedder>>> {
    Ok(match wanted {
        Some(Embeddings::OpenAi(name)) => {
            let base = variable("OPENAI_BASE_URL");
            let base = url.or(base.as_deref()).unwrap_or(Remote::DEFAULT_URL).trim();
            let key = variable("OPENAI_API_KEY").map(|key| key.trim().to_owned());
            Some(Arc::new(Remote::new(base, key, name.clone())))
        }
        Some(Embeddings::Off) => None,
        _ if url.is_some() => {
            let hint = "add --embeddings openai:NAME, or leave the URL out";
            return Err(Error::usage("--embeddings-url is for a model behind a server", hint));
        }
        Some(Embeddings::Local(name)) => Some(Arc::new(Local::new(source(name, data)?))),
        None => None,
    })
}
