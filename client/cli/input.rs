//! Reading users' files, or stdin.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use memhold_client::{Reason, Refusal};

use crate::{Error, Result, output};

/// A file, or stdin for none or `-`.
pub fn name(file: Option<&Path>) -> String {
    file.filter(|file| *file != Path::new("-"))
        .map_or_else(|| "stdin".into(), |file| file.display().to_string())
}

/// Stops one byte past the limit, so that endless input is refused at once.
fn bytes(file: Option<&Path>, limit: usize) -> Result<Vec<u8>> {
    let read = || {
        let source: Box<dyn Read> = match file.filter(|file| *file != Path::new("-")) {
            Some(file) => Box::new(File::open(file)?),
            None => {
                if io::stdin().is_terminal() {
                    output::note("Reading from the terminal; end with Ctrl-D.");
                }
                Box::new(io::stdin())
            }
        };
        let mut bytes = Vec::new();
        source.take(limit as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = read().map_err(|error| {
        Error::usage(
            format!("cannot read {}: {error}", name(file)),
            "this argument names a file, or - for stdin; text or a token cannot go there",
        )
    })?;
    if bytes.len() > limit {
        let message = format!("{} is larger than the limit, {limit} bytes", name(file));
        return Err(Refusal::new(Reason::TooLarge, message).with_limit(limit as u64).into());
    }
    Ok(bytes)
}

fn utf8(file: Option<&Path>, bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes).map_err(|error| {
        let (bytes, at) = (error.as_bytes(), error.utf8_error().valid_up_to());
        let flaw = match bytes {
            [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => "it is UTF-16".to_owned(),
            _ => format!(
                "see line {}",
                1 + bytes[..at].iter().filter(|byte| **byte == b'\n').count()
            ),
        };
        Refusal::invalid(format!("{} is not UTF-8: {flaw}", name(file)))
            .with_hint("save it as UTF-8")
            .into()
    })
}

/// A page's text, byte for byte.
pub fn exact(file: Option<&Path>, limit: usize) -> Result<String> {
    utf8(file, bytes(file, limit)?)
}

/// Text that is read for its meaning: a byte order mark is dropped, and UTF-16 converted.
pub fn document(file: Option<&Path>, limit: usize) -> Result<String> {
    let bytes = bytes(file, limit)?;
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (units, odd) = bytes.as_chunks();
        String::from_utf16(&units.iter().copied().map(unit).collect::<Vec<_>>())
            .ok()
            .filter(|_| odd.is_empty())
    };
    let converted = match bytes[..] {
        [0xFF, 0xFE, ..] => utf16(u16::from_le_bytes),
        [0xFE, 0xFF, ..] => utf16(u16::from_be_bytes),
        _ => None,
    };
    let text = converted.map_or_else(|| utf8(file, bytes), Ok)?;
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}

/// One JSON object of a file, with its keys in lower case.
pub struct Object {
    pub fields: serde_json::Map<String, serde_json::Value>,
    /// Where it is, for an error.
    pub place: String,
}

impl Object {
    pub fn new(value: serde_json::Value, place: String) -> Result<Self> {
        let mut object = Self { fields: serde_json::Map::new(), place };
        let serde_json::Value::Object(fields) = value else {
            return Err(object.flaw("it is not a JSON object"));
        };
        for (key, value) in fields {
            if object.fields.insert(key.trim().to_lowercase(), value).is_some() {
                return Err(object.flaw(format!("it has the field {key} twice")));
            }
        }
        Ok(object)
    }

    pub fn flaw(&self, flaw: impl std::fmt::Display) -> Error {
        Refusal::invalid(format!("{}: {flaw}", self.place)).with_hint("correct the file").into()
    }

    pub fn parse<T: serde::de::DeserializeOwned>(&mut self) -> Result<T> {
        serde_json::from_value(std::mem::take(&mut self.fields).into())
            .map_err(|error| self.flaw(error))
    }
}

/// The objects of a file of JSON Lines, or of a JSON array.
pub fn objects(file: Option<&Path>, limit: usize) -> Result<Vec<Object>> {
    objects_in(&document(file, limit)?, file)
}

pub fn objects_in(text: &str, file: Option<&Path>) -> Result<Vec<Object>> {
    let name = name(file);
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<serde_json::Value>();
    let (mut objects, mut line, mut counted) = (Vec::new(), 1, 0);
    while let Some(value) = values.next() {
        let value = value.map_err(|error| {
            Refusal::invalid(format!("{name} is not JSON: {error}")).with_hint("correct the file")
        })?;
        line += text[counted..values.byte_offset()].matches('\n').count();
        counted = values.byte_offset();
        match value {
            serde_json::Value::Array(items) => {
                for (at, item) in (1..).zip(items) {
                    objects.push(Object::new(item, format!("{name}, item {at}"))?);
                }
            }
            value => objects.push(Object::new(value, format!("{name}, line {line}"))?),
        }
    }
    Ok(objects)
}
