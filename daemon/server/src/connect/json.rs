//! Turns a message from protobuf's JSON into its binary form, and back.

use std::collections::HashSet;
use std::fmt;

use memhold_core::Result;
use memhold_model::markdown::one_line;
use memhold_model::{Refusal, limits, secret, work};
use prost::Message;
use prost_reflect::{DynamicMessage, MessageDescriptor};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use tonic::Status;

/// Counts the values in a text that may be JSON, but for the first.
fn count_values(text: &[u8]) -> usize {
    let (mut count, mut is_in_string, mut is_escaped) = (0, false, false);
    for byte in text {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            b',' | b'[' | b'{' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}

/// Any JSON value in which no object names a field twice, in either of its spellings. The parser of
/// messages would keep the last and drop the first.
struct NoRepeats;

impl<'de> Deserialize<'de> for NoRepeats {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        reader.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($method:ident($($kind:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $kind)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for NoRepeats {
    type Value = Self;

    accept!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        let mut names = HashSet::new();
        while let Some((name, Self)) = fields.next_entry::<String, Self>()? {
            if !names.insert(name.replace('_', "").to_ascii_lowercase()) {
                return Err(A::Error::custom(format!("the field {name} is given twice")));
            }
        }
        Ok(self)
    }
}

/// A field that the message does not have is refused. A misspelt base or request id would otherwise
/// be dropped in silence, and with it the promise that it stands for.
pub fn read(kind: MessageDescriptor, text: &[u8]) -> Result<Vec<u8>> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    if text.trim_ascii().is_empty() {
        return Ok(Vec::new());
    }
    work::count_copy(text.len());
    // An empty item is three bytes here, and over a hundred in memory.
    limits::check("the request", count_values(text), limits::JSON_VALUES, "values")?;
    let mut reader = serde_json::Deserializer::from_slice(text);
    let message = serde_json::from_slice::<NoRepeats>(text)
        .and_then(|_| DynamicMessage::deserialize(kind.clone(), &mut reader));
    let message = message.and_then(|it| reader.end().map(|()| it)).map_err(|error| {
        // The error may quote the request.
        let said = one_line(&secret::mask(&error.to_string()), 300);
        let fields = Vec::from_iter(kind.fields().map(|it| it.json_name().to_owned())).join(", ");
        let hint = match &*fields {
            "" => "send {}".into(),
            fields => format!(
                "send an object with some of: {fields}; the protocol describes what is in each"
            ),
        };
        Refusal::invalid(format!("the body is not a {} in JSON: {said}", kind.name()))
            .with_hint(hint)
    })?;
    limits::check("the request", message.encoded_len(), limits::WIRE_MESSAGE_BYTES, "bytes")?;
    Ok(message.encode_to_vec())
}

/// Adds a message to `text`, as one line.
pub fn write(kind: MessageDescriptor, message: &[u8], text: &mut Vec<u8>) -> Result<(), Status> {
    work::count_copy(message.len());
    let message =
        DynamicMessage::decode(kind, message).map_err(|it| Status::internal(it.to_string()))?;
    serde_json::to_writer(&mut *text, &message).map_err(|it| Status::internal(it.to_string()))?;
    text.push(b'\n');
    Ok(())
}
