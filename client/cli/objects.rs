//! Reads JSON Lines or a JSON array, for the commands that take a file of records. The case of a
//! key does not count, and each error names its line or item.

use std::path::Path;

use crate::columns::{self, Column};
use crate::input::{document, name};
use crate::{Error, Result};

/// One JSON object of a file, with its keys in lower case.
pub struct Object {
    pub fields: serde_json::Map<String, serde_json::Value>,
    /// An error names this as the object's place in its file.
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
        Error::invalid(format!("{}: {flaw}", self.place), "correct the file")
    }

    pub fn parse<T: serde::de::DeserializeOwned>(&mut self) -> Result<T> {
        serde_json::from_value(std::mem::take(&mut self.fields).into())
            .map_err(|error| self.flaw(error))
    }

    /// Parses a record that may have other fields too, such as notes, but refuses a likely typo.
    pub fn parse_known<T: serde::de::DeserializeOwned>(&mut self, known: &[Column]) -> Result<T> {
        let names: Vec<_> = self.fields.keys().cloned().collect();
        columns::find(&names, known).map_err(|flaw| self.flaw(flaw))?;
        self.parse()
    }
}

/// The objects of a file of JSON Lines, or of a JSON array.
pub fn read(file: Option<&Path>, limit: usize) -> Result<Vec<Object>> {
    parse(&document(file, limit)?, file)
}

pub fn parse(text: &str, file: Option<&Path>) -> Result<Vec<Object>> {
    let name = name(file);
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<serde_json::Value>();
    let mut objects = Vec::new();
    let mut line = 1;
    let mut counted = 0;
    while let Some(value) = values.next() {
        let not_json =
            |error| Error::invalid(format!("{name} is not JSON: {error}"), "correct the file");
        let value = value.map_err(not_json)?;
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

/// The items of an array that an object holds, each called `noun` in an error.
pub fn numbered(values: Vec<serde_json::Value>, noun: &str) -> Result<Vec<Object>> {
    (1..).zip(values).map(|(at, value)| Object::new(value, format!("{noun} {at}"))).collect()
}
