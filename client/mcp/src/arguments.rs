//! Checks a call's arguments against the catalogue, for `tools`. It allows for what models really
//! send, such as a number for a string or a blank for an absent value.

use std::collections::HashMap;

use memhold_client::{Refusal, Result};
use memhold_model::Path;
use memhold_model::markdown::one_line;
use rmcp::model::JsonObject;
use serde_json::Value;

use crate::catalogue::{Need, Tool};

pub struct Arguments(HashMap<&'static str, String>);

impl Arguments {
    /// An argument that the tool does not take is refused: it may be a check that the model relies on.
    pub fn read(tool: &Tool, given: JsonObject) -> Result<Self> {
        let flaw = |flaw: String| {
            let names: Vec<_> = tool.arguments.iter().map(|argument| argument.name).collect();
            Refusal::invalid(flaw).with_hint(format!("{} takes {}", tool.name, names.join(", ")))
        };
        let mut values = HashMap::new();
        for (name, value) in given {
            let known = tool.arguments.iter().find(|argument| argument.name == name);
            let is_blank = value.as_str().is_some_and(|text| text.trim().is_empty());
            let is_optional = known.is_none_or(|argument| argument.need == Need::Optional);
            if value.is_null() || (is_blank && is_optional) {
                continue;
            }
            let known =
                known.ok_or_else(|| flaw(format!("{:?} is no argument", one_line(&name, 60))))?;
            let text = match value {
                Value::String(text) => text,
                Value::Number(number) => number.to_string(),
                _ => return Err(flaw(format!("{name} must be a string"))),
            };
            values.insert(known.name, text);
        }
        for argument in tool.arguments {
            match (argument.need, values.get(argument.name)) {
                (Need::Required | Need::Given, None) => {
                    return Err(flaw(format!("{} is missing", argument.name)));
                }
                (Need::Required, Some(text)) if text.is_empty() => {
                    return Err(flaw(format!("{} is empty", argument.name)));
                }
                _ => {}
            }
        }
        Ok(Self(values))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Models often write a path as they would a file's.
    pub fn page(&self) -> Result<Path> {
        Path::parse_page(self.text("path").trim_start_matches("./"))
    }

    /// Returns the argument, or empty text if it was not given.
    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }
}
