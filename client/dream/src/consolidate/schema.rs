//! The JSON Schemas of the two replies, in the part of that language which strict servers take: every
//! field is required, and no other is allowed.
//!
//! A small model that is held to a grammar tends to repeat itself until the reply's room is used up, so
//! lists and short texts have bounds.

use serde_json::{Value, json};

/// About this many tokens of a reply go to one finding, and to one proposal.
const FINDING_TOKENS: usize = 150;
const PROPOSAL_TOKENS: usize = 250;
/// A finding is allowed for each so many bytes of a source.
const SOURCE_BYTES: usize = 200;
/// Servers limit the size of a schema, so a longer list of choices is left open.
const CHOICES: usize = 60;

/// A server that enforces a grammar has the fields written in this order.
fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    let names = fields.each_ref().map(|(name, _)| *name).to_vec();
    json!({"type": "object", "properties": Value::from_iter(fields), "required": names, "additionalProperties": false})
}

fn list(item: Value, most: usize) -> Value {
    json!({"type": "array", "items": item, "maxItems": most})
}

fn text(most: usize) -> Value {
    json!({"type": "string", "maxLength": most})
}

fn one_of(kind: &str, choices: Vec<impl Into<Value>>) -> Value {
    match choices.len() {
        1..=CHOICES => json!({"type": kind, "enum": Value::from_iter(choices)}),
        _ => json!({"type": kind}),
    }
}

pub fn findings(source_bytes: usize, reply_tokens: usize) -> Value {
    let kind = one_of("string", vec!["fact", "decision", "mistake", "gap"]);
    let finding = object([("kind", kind), ("quote", text(400)), ("note", text(300))]);
    let most = (2 + source_bytes / SOURCE_BYTES).min(1 + reply_tokens / FINDING_TOKENS);
    object([("findings", list(finding, most))])
}

pub fn proposals(shown: &[&str], findings: usize, reply_tokens: usize) -> Value {
    let kind = |kind| ("kind", one_of("string", vec![kind]));
    let (page, any_path) = (|| ("path", one_of("string", shown.to_vec())), || text(200));
    let long = || json!({"type": "string"});
    let changes = [
        object([kind("edit"), page(), ("old", long()), ("new", long())]),
        object([kind("append"), ("path", any_path()), ("section", text(100)), ("text", long())]),
        object([kind("write"), ("path", any_path()), ("content", long())]),
        object([kind("move"), page(), ("to", any_path())]),
        object([kind("delete"), page()]),
        object([kind("promote"), ("path", any_path()), ("line", text(200))]),
    ];
    let mut changes = list(json!({"anyOf": changes}), 4 + 2 * shown.len().min(CHOICES));
    changes["minItems"] = json!(1);
    let cited = list(one_of("integer", Vec::from_iter(1..=findings)), findings.min(CHOICES));
    let proposal = object([("reason", text(300)), ("findings", cited), ("changes", changes)]);
    object([("proposals", list(proposal, 1 + reply_tokens / PROPOSAL_TOKENS))])
}
