//! Reads the demo's facts from the user's file, or takes the invented ones in `facts.jsonl`.

use std::path::Path;

use super::facts::Fact;
use crate::{Error, Result, objects};

const FILE_BYTES: usize = 64 << 20;

/// The facts in a file, or else the invented ones.
pub fn load(file: Option<&Path>) -> Result<Vec<Fact>> {
    let Some(file) = file else {
        let lines = include_str!("facts.jsonl").lines();
        return Ok(lines.filter_map(|line| serde_json::from_str(line).ok()).collect());
    };
    let mut objects = objects::read(Some(file), FILE_BYTES)?;
    let facts: Vec<_> = objects.iter_mut().map(objects::Object::parse).collect::<Result<_>>()?;
    if facts.is_empty() {
        let hint = r#"write one {"contract","category","quote"} a line"#;
        return Err(Error::invalid(format!("{} holds no facts", file.display()), hint));
    }
    Ok(facts)
}
