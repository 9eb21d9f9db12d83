//! Encodes the JSON files in which clients keep state between runs, such as the manifest of an
//! export. Each is an object with a `format`, so that an older memhold never overwrites what a
//! later one wrote.

use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Refusal;

const FORMAT: u32 = 1;

#[derive(Serialize)]
struct WithFormat<T> {
    format: u32,
    #[serde(flatten)]
    fields: T,
}

#[derive(Deserialize)]
struct Format {
    format: u32,
}

pub fn encode(fields: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec_pretty(&WithFormat { format: FORMAT, fields }).unwrap_or_default()
}

/// A later format is refused, so that the file is not overwritten. The inner error is damage.
pub fn decode<T: DeserializeOwned>(
    name: impl Display,
    bytes: &[u8],
) -> Result<serde_json::Result<T>, Refusal> {
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    match serde_json::from_slice(json) {
        Ok(Format { format }) if format > FORMAT => {
            Err(Refusal::invalid(format!("a later memhold wrote {name}"))
                .with_hint("upgrade memhold"))
        }
        known => Ok(known.and_then(|_| serde_json::from_slice(json))),
    }
}
