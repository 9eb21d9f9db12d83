//! A JSON file of settings. Its fields are changed as values, and only what differs is written back,
//! so that its layout and its comments stay.

use std::path::PathBuf;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use regex::{Captures, Regex};
use serde_json::{Map, Value, json};

use super::file::File;
use crate::{Error, Result};

pub type Fields = Map<String, Value>;
/// Views a value as an array or an object, if it is one.
type Cast<T> = fn(&mut Value) -> Option<&mut T>;
/// The key whose value is not of the kind that the coding agent expects.
pub type WrongType = String;

pub struct JsonFile {
    pub file: File,
    before: Fields,
    pub fields: Fields,
}

/// Stands for the `\u` of an escape that is hidden. Unicode keeps this code point out of all text.
const HIDDEN_ESCAPE: &str = "\u{fdd0}";

/// Hides each escape of half a character. JavaScript writes one when it cuts an emoji, as Claude Code
/// does in its own file, and no Rust string can hold it.
fn readable(text: &str) -> String {
    let escapes = r"\\\\|\\u(?i:d[89ab]..)\\u(?i:d[c-f]..)|\\u(?i:(d[89a-f][0-9a-f]{2}))";
    let hide = |found: &Captures<'_>| match found.get(1) {
        Some(digits) => format!("{HIDDEN_ESCAPE}{}", digits.as_str()),
        None => found[0].to_owned(),
    };
    Regex::new(escapes).map_or(text.into(), |it| it.replace_all(text, hide)).into_owned()
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, it)| (key.clone(), input(it))).collect())
        }
    }
}

fn patch(object: &CstObject, before: &Fields, after: &Fields) {
    for gone in before.keys().filter(|key| !after.contains_key(*key)) {
        if let Some(property) = object.get(gone) {
            property.remove();
        }
    }
    for (key, value) in after.iter().filter(|(key, value)| before.get(*key) != Some(value)) {
        let Some(property) = object.get(key) else {
            object.append(key, input(value));
            continue;
        };
        match (before.get(key), value) {
            (Some(Value::Object(old)), Value::Object(new)) => {
                patch(&property.object_value_or_set(), old, new);
            }
            (Some(Value::Array(old)), Value::Array(new)) => {
                let (list, mut new) = (property.array_value_or_set(), new.iter().peekable());
                for (element, old) in list.elements().into_iter().zip(old) {
                    if new.next_if_eq(&old).is_none() {
                        element.remove();
                    }
                }
                new.for_each(|item| drop(list.append(input(item))));
            }
            _ => property.set_value(input(value)),
        }
    }
}

impl JsonFile {
    pub fn read(path: PathBuf) -> Result<Self> {
        let file = File::read(path)?;
        let text = if file.saved.trim().is_empty() { "{}" } else { &file.saved };
        Self::new(serde_json::from_str(&readable(text)).map_err(|error| error.to_string()), file)
    }

    /// Reads the file of an agent that allows comments in it.
    pub fn read_with_comments(path: PathBuf) -> Result<Self> {
        let file = File::read(path)?;
        let read =
            jsonc_parser::parse_to_serde_value(&readable(&file.saved), &ParseOptions::default());
        Self::new(read.map(Option::unwrap_or_default).map_err(|error| error.to_string()), file)
    }

    fn new(fields: Result<Fields, String>, file: File) -> Result<Self> {
        let fields =
            fields.map_err(|error| file.flaw(&format!("is not a JSON object: {error}")))?;
        Ok(Self { file, before: fields.clone(), fields })
    }

    pub fn wrong_type(&self, key: &str) -> Error {
        self.file.flaw(&format!("has a {key:?} that is not of the kind that setup expects"))
    }

    /// Returns the file with the fields as they are now. One that is left with nothing in it is removed.
    pub fn changed(&self) -> Result<File> {
        if self.fields == self.before {
            return Ok(self.file.clone());
        }
        let root = CstRootNode::parse(&readable(&self.file.saved), &ParseOptions::default());
        let root = root.map_err(|error| self.file.flaw(&format!("is not JSON: {error}")))?;
        patch(&root.object_value_or_set(), &self.before, &self.fields);
        let text = root.to_string().replace(HIDDEN_ESCAPE, "\\u");
        let is_blank = text.chars().all(|it| it.is_whitespace() || "{}".contains(it));
        Ok(self.file.with_text(if is_blank { "" } else { &text }))
    }
}

pub fn object<'a>(fields: &'a mut Fields, key: &str) -> Result<&'a mut Fields, WrongType> {
    fields.entry(key).or_insert_with(|| json!({})).as_object_mut().ok_or_else(|| key.into())
}

pub fn array<'a>(fields: &'a mut Fields, key: &str) -> Result<&'a mut Vec<Value>, WrongType> {
    fields.entry(key).or_insert_with(|| json!([])).as_array_mut().ok_or_else(|| key.into())
}

/// Follows a path of keys, and gives null where it ends early.
pub fn at<'a>(fields: &'a Fields, keys: &[&str]) -> &'a Value {
    let first = keys.first().and_then(|key| fields.get(*key)).unwrap_or(&Value::Null);
    keys.iter().skip(1).fold(first, |value, key| &value[key])
}

pub fn words(list: &Value) -> Vec<String> {
    serde_json::from_value(list.clone()).unwrap_or_default()
}

/// Changes a value, and drops it if that leaves it empty.
pub fn prune<T>(fields: &mut Fields, key: &str, cast: Cast<T>, change: impl FnOnce(&mut T)) {
    let Some(value) = fields.get_mut(key) else { return };
    let before = value.clone();
    let Some(contents) = cast(value) else { return };
    change(contents);
    if *value != before && [json!([]), json!({})].contains(value) {
        fields.shift_remove(key);
    }
}

/// Removes the value at a path of keys, and the objects that held nothing else.
pub fn remove(fields: &mut Fields, keys: &[&str]) {
    match keys {
        [] => {}
        [last] => drop(fields.shift_remove(*last)),
        [first, rest @ ..] => prune(fields, first, Value::as_object_mut, |it| remove(it, rest)),
    }
}

pub fn add_to_list(fields: &mut Fields, key: &str, name: &str) -> Result<(), WrongType> {
    let list = array(fields, key)?;
    if !list.contains(&json!(name)) {
        list.push(json!(name));
    }
    Ok(())
}

pub fn remove_from_list(fields: &mut Fields, key: &str, name: &str) {
    prune(fields, key, Value::as_array_mut, |list| list.retain(|it| it != name));
}
