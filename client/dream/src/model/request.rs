//! The body of a call. Servers differ in what they take, so a call first asks for everything that helps,
//! and later ones go without whatever the server has turned down.

use serde_json::{Value, json};

use super::Prompt;
use super::endpoint::{Api, Endpoint};

#[derive(Clone, Copy, Debug)]
pub(super) enum Feature {
    /// OpenAI's newer models know the longest reply only as `max_completion_tokens`, and many other
    /// servers only as `max_tokens`.
    MaxTokens,
    Schema,
    /// A stream ends with its count of tokens only if asked to.
    StreamOptions,
    Stream,
}

impl Feature {
    /// The feature that an error complains of, among those that were asked for. `said` is in lower case.
    pub fn named_in(said: &str, asked: &Value) -> Option<Self> {
        let schema = ["response_format", "output_config", "schema", "structured", "grammar"];
        let features: [(_, &[_], &[_]); 4] = [
            (Self::MaxTokens, &["max_tokens"], &["max_completion_tokens"]),
            (Self::Schema, &["response_format", "output_config"], &schema),
            (Self::StreamOptions, &["stream_options"], &["stream_options", "include_usage"]),
            (Self::Stream, &["stream"], &["'stream'", "\"stream\"", "streaming is", " to stream"]),
        ];
        let is_named = |(_, fields, words): &(_, &[&str], &[&str])| {
            fields.iter().any(|field| asked.get(field).is_some())
                && words.iter().any(|word| said.contains(word))
        };
        features.into_iter().find(is_named).map(|(feature, ..)| feature)
    }
}

/// The features that the server has turned down.
#[derive(Clone, Copy, Default)]
pub(super) struct Dialect([bool; 4]);

const OPTIONAL: [Feature; 3] = [Feature::Schema, Feature::StreamOptions, Feature::Stream];

impl Dialect {
    fn has(self, feature: Feature) -> bool {
        !self.0[feature as usize]
    }

    pub fn go_without(&mut self, feature: Feature) {
        self.0[feature as usize] = true;
    }

    pub fn is_plain(self) -> bool {
        !OPTIONAL.into_iter().any(|feature| self.has(feature))
    }

    pub fn make_plain(&mut self) {
        OPTIONAL.into_iter().for_each(|feature| self.go_without(feature));
    }
}

/// Anthropic's API refuses a schema that bounds a length.
fn without_bounds(schema: &Value) -> Value {
    match schema {
        Value::Array(items) => items.iter().map(without_bounds).collect(),
        Value::Object(fields) => {
            let kept =
                fields.iter().filter(|(name, _)| !["maxItems", "maxLength"].contains(&&***name));
            kept.map(|(name, value)| (name, without_bounds(value))).collect()
        }
        plain => plain.clone(),
    }
}

pub(super) fn body(
    endpoint: &Endpoint,
    dialect: Dialect,
    prompt: Prompt<'_>,
    reply_tokens: usize,
) -> Value {
    let user = json!({"role": "user", "content": prompt.data});
    let schema = prompt.schema.filter(|_| dialect.has(Feature::Schema));
    let mut body = json!({"model": endpoint.model});
    let limit =
        if dialect.has(Feature::MaxTokens) { "max_tokens" } else { "max_completion_tokens" };
    body[limit] = json!(reply_tokens);
    if endpoint.api == Api::Anthropic {
        (body["system"], body["messages"]) = (json!(prompt.instructions), json!([user]));
        if let Some(schema) = schema {
            let format = json!({"type": "json_schema", "schema": without_bounds(schema)});
            body["output_config"] = json!({"format": format});
        }
    } else {
        body["messages"] = json!([{"role": "system", "content": prompt.instructions}, user]);
        if let Some(schema) = schema {
            let named = json!({"name": "answer", "strict": true, "schema": schema});
            body["response_format"] = json!({"type": "json_schema", "json_schema": named});
        }
    }
    // A long reply that is not streamed leaves the connection idle, and gateways close such connections.
    if dialect.has(Feature::Stream) {
        body["stream"] = json!(true);
        if endpoint.api == Api::OpenAi && dialect.has(Feature::StreamOptions) {
            body["stream_options"] = json!({"include_usage": true});
        }
    }
    body
}
