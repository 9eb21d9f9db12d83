//! Checks a call's arguments against the catalogue.

use std::collections::HashMap;

use memhold_client::{Moment, Refusal, Result};
use memhold_model::Path;
use memhold_model::markdown::one_line;

use crate::catalogue::Tool;
use crate::time;

/// These must be given, but may be empty.
const MAY_BE_EMPTY: [(&str, &str); 2] = [("memory_edit", "new_text"), ("memory_write", "text")];

pub struct Arguments(HashMap<String, String>);

impl Arguments {
    /// An argument that the tool does not take is refused: it may be a check that the model relies on.
    pub fn read(tool: &Tool, mut given: HashMap<String, String>) -> Result<Self> {
        let flaw = |flaw: String| {
            let names: Vec<_> = tool.arguments().map(|(name, _)| name.as_str()).collect();
            Refusal::invalid(flaw).with_hint(format!("{} takes {}", tool.name, names.join(", ")))
        };
        // Models send a blank for a value that they mean to leave out.
        given.retain(|name, text| tool.required.contains_key(name) || !text.trim().is_empty());
        let unknown = given.keys().filter(|name| tool.arguments().all(|(known, _)| known != *name));
        if let Some(name) = unknown.min() {
            return Err(flaw(format!("{:?} is no argument", one_line(name, 60))));
        }
        for name in tool.required.keys() {
            let text = given.get(name).ok_or_else(|| flaw(format!("{name} is missing")))?;
            if text.is_empty() && !MAY_BE_EMPTY.contains(&(&tool.name, name)) {
                return Err(flaw(format!("{name} is empty")));
            }
        }
        Ok(Self(given))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Returns the argument, or empty text if it was not given.
    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    /// Models often write a path as they would a file's.
    pub fn page(&self) -> Result<Path> {
        Path::parse_page(self.text("path").trim_start_matches("./"))
    }

    pub fn folder(&self) -> &str {
        Some(self.text("folder"))
            .filter(|it| *it != ".")
            .unwrap_or_default()
            .trim_start_matches("./")
    }

    pub fn since(&self) -> Result<Option<Moment>> {
        self.get("since").map(time::moment).transpose()
    }
}
