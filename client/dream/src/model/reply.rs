//! Putting a reply together, from one JSON document or from the events of a stream. The two have the same
//! parts under nearly the same names, so one reader takes both.

use serde_json::Value;

use super::budget::Cost;
use super::endpoint::Api;

#[derive(Default)]
pub(super) struct Reply {
    pub text: String,
    /// The model's reasoning is paid for, and is no part of the answer.
    pub thought_bytes: usize,
    pub stop_reason: Option<String>,
    /// An error that came in place of the reply, or in the middle of it.
    pub error: Option<Value>,
    pub input_tokens: Option<usize>,
    output_tokens: Option<usize>,
}

fn count(usage: &Value, name: &str) -> Option<usize> {
    // Some servers send zeros where they have not counted, and no real count nears the upper bound.
    usage[name].as_u64().filter(|count| (1..1 << 40).contains(count)).map(|count| count as usize)
}

impl Reply {
    pub fn add(&mut self, api: Api, event: &Value) {
        let places = [&event["error"], &event[0]["error"], &event["choices"][0]["error"]];
        let error = places.into_iter().find(|error| error.is_object() || error.is_string());
        // vLLM gives an error's fields at the top.
        let error = error.or((event["object"] == "error").then_some(event));
        self.error = self.error.take().or(error.cloned());
        match api {
            Api::Anthropic => self.add_message(event),
            Api::OpenAi => self.add_completion(event),
        }
    }

    /// Content is a string, a block, or a list of blocks.
    fn add_content(&mut self, content: &Value) {
        match content {
            Value::String(text) => self.text += text,
            Value::Array(blocks) => blocks.iter().for_each(|block| self.add_content(block)),
            block if block.get("thinking").is_some() || block["type"] == "reasoning" => {
                self.thought_bytes +=
                    block["thinking"].as_str().map_or(block.to_string().len(), str::len)
            }
            block => self.text += block["text"].as_str().unwrap_or_default(),
        }
    }

    fn stop(&mut self, reason: &Value) {
        let reason = reason.as_str().filter(|reason| !reason.is_empty());
        self.stop_reason = self.stop_reason.take().or(reason.map(str::to_lowercase));
    }

    fn add_message(&mut self, event: &Value) {
        let message = event.get("message").unwrap_or(event);
        for content in [&message["content"], &event["content_block"], &event["delta"]] {
            self.add_content(content);
        }
        self.stop(&message["stop_reason"]);
        self.stop(&event["delta"]["stop_reason"]);
        let inputs = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
        let input =
            inputs.iter().filter_map(|name| count(&message["usage"], name)).reduce(|a, b| a + b);
        self.input_tokens = self.input_tokens.max(input);
        // The event that opens a stream has a count of output too, which is not the final one.
        self.output_tokens = count(&event["usage"], "output_tokens").or(self.output_tokens);
    }

    fn add_completion(&mut self, event: &Value) {
        let choice = &event["choices"][0];
        let part =
            choice.get("delta").filter(|delta| delta.is_object()).unwrap_or(&choice["message"]);
        self.add_content(&part["content"]);
        let thoughts = [&part["reasoning_content"], &part["reasoning"]];
        self.thought_bytes += thoughts.into_iter().find_map(Value::as_str).map_or(0, str::len);
        if part["refusal"].as_str().is_some_and(|refusal| !refusal.is_empty()) {
            self.stop_reason = Some("refusal".into());
        }
        self.stop(&choice["finish_reason"]);
        self.input_tokens = count(&event["usage"], "prompt_tokens").or(self.input_tokens);
        self.output_tokens = count(&event["usage"], "completion_tokens").or(self.output_tokens);
    }

    pub fn cost(&self) -> Cost {
        let reply_bytes = self.text.len() + self.thought_bytes;
        match (self.input_tokens, self.output_tokens) {
            (Some(input), Some(output)) => Cost::Counted { input, output },
            _ => Cost::Uncounted { reply_bytes },
        }
    }
}
