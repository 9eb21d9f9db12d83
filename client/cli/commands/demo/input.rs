//! Reads the demo's facts from the user's file, or takes the invented ones in `facts.jsonl`.

use std::path::Path;

use memhold_client::Refusal;

use super::facts::Fact;
use crate::{Result, objects};

const FILE_BYTES: usize = 64 << 20;

/// The facts in a file, or else the invented ones.
pub fn load(file: Option<&Path>) -> Result<Vec<Fact>> {
    let Some(file) = file else {
        return Ok(include_str!("facts.jsonl")
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect());
    };
    let facts: Vec<_> = objects::read(Some(file), FILE_BYTES)?
        .iter_mut()
        .map(objects::Object::parse)
        .collect::<Result<_>>()?;
    if facts.is_empty() {
        let hint = r#"write one {"contract","category","quote"} a line"#;
        return Err(Refusal::invalid(format!("{} holds no facts", file.display()))
            .with_hint(hint)
            .into());
    }
    Ok(facts)
}
