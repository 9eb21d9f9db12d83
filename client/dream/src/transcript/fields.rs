//! Text from the fields of a JSON record. A field that is missing, or of another type, is empty.

use serde_json::Value;

pub fn word<'a>(record: &'a Value, name: &str) -> &'a str {
    record[name].as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The blocks of a message's content. A string is one block.
pub fn blocks(content: &Value) -> &[Value] {
    if content.is_array() { list(content) } else { std::slice::from_ref(content) }
}

/// Returns the text of a string, or of a list of blocks.
pub fn text(content: &Value) -> String {
    match content {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(blocks) => {
            blocks.iter().map(text).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
        }
        block if block["text"].is_string() || word(block, "type").ends_with("text") => {
            word(block, "text").to_owned()
        }
        block if word(block, "type").contains("image") => "(an image)".into(),
        other => arguments(other),
    }
}

/// A field on each line, with its text unescaped, so that it can be quoted.
pub fn arguments(value: &Value) -> String {
    let parsed = value
        .as_str()
        .and_then(|json| serde_json::from_str::<Value>(json).ok())
        .filter(Value::is_object);
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match parsed.as_ref().unwrap_or(value) {
        Value::Object(fields) => {
            let mut lines: Vec<_> =
                fields.iter().map(|(name, value)| format!("{name}: {}", plain(value))).collect();
            lines.sort();
            lines.join("\n")
        }
        other => plain(other),
    }
}
