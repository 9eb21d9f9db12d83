//! Replies in the forms that the providers document, and a dreamer that calls a server which sends them.

use serde_json::{Value, json};

use super::{SAID, correction, findings, is_reading};
use crate::rig::{Daemon, Output, Reply, ScriptedModel};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    OpenAi,
    Anthropic,
}

/// Each API, and whether it is served over HTTPS.
pub const SERVERS: [(Api, bool); 4] =
    [(Api::OpenAi, false), (Api::OpenAi, true), (Api::Anthropic, false), (Api::Anthropic, true)];

fn is_anthropic(request: &Value) -> bool {
    request.get("system").is_some()
}

/// The instructions and the data of a call.
pub fn prompt(request: &Value) -> String {
    let messages = request["messages"].as_array().unwrap().iter().map(|it| &it["content"]);
    [&request["system"]].into_iter().chain(messages).filter_map(Value::as_str).collect()
}

#[derive(Clone, Copy)]
pub enum Stop {
    Done,
    Length,
    Refusal,
}

pub struct Answer {
    pub thoughts: String,
    pub text: String,
    pub stop: Stop,
    pub input_tokens: usize,
}

impl Answer {
    pub fn new(request: &Value, text: impl ToString) -> Self {
        let input_tokens = prompt(request).len() / 4;
        Self { thoughts: String::new(), text: text.to_string(), stop: Stop::Done, input_tokens }
    }

    fn pieces(&self) -> Vec<String> {
        Vec::from_iter(self.text.chars()).chunks(7).map(String::from_iter).collect()
    }

    fn message_events(&self) -> Vec<String> {
        let stop = ["end_turn", "max_tokens", "refusal"][self.stop as usize];
        // Most of the prompt is said to have come from the cache.
        let usage = json!({"input_tokens": 5, "cache_read_input_tokens": self.input_tokens - 5, "output_tokens": 1});
        let delta =
            |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        let mut events = vec![
            json!({"type": "message_start", "message": {"role": "assistant", "content": [], "stop_reason": null, "usage": usage}}),
            json!({"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}}),
            delta(0, json!({"type": "thinking_delta", "thinking": self.thoughts})),
            json!({"type": "content_block_stop", "index": 0}),
            json!({"type": "ping"}),
            json!({"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": ""}}),
        ];
        events.extend(
            self.pieces().iter().map(|text| delta(1, json!({"type": "text_delta", "text": text}))),
        );
        events.extend([
            json!({"type": "content_block_stop", "index": 1}),
            json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 10}}),
            json!({"type": "message_stop"}),
        ]);
        events
            .iter()
            .map(|it| format!("event: {}\ndata: {it}\n\n", it["type"].as_str().unwrap()))
            .collect()
    }

    fn completion_events(&self, request: &Value) -> Vec<String> {
        let stop = ["stop", "length", "content_filter"][self.stop as usize];
        let chunk = |delta, stop| json!({"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta, "finish_reason": stop}], "usage": null});
        let mut chunks = vec![
            json!({"choices": [], "prompt_filter_results": []}),
            chunk(
                json!({"role": "assistant", "content": null, "refusal": null, "reasoning_content": self.thoughts}),
                None,
            ),
        ];
        chunks.extend(self.pieces().iter().map(|text| chunk(json!({"content": text}), None)));
        chunks.push(chunk(json!({}), Some(stop)));
        if request["stream_options"]["include_usage"] == true {
            chunks.push(json!({"choices": [], "usage": {"prompt_tokens": self.input_tokens, "completion_tokens": 10}}));
        }
        let events = chunks.iter().map(|chunk| format!("data: {chunk}\r\n\r\n"));
        [": waiting\n\n".to_owned()]
            .into_iter()
            .chain(events)
            .chain(["data: [DONE]\n\n".into()])
            .collect()
    }

    pub fn events(&self, request: &Value) -> Vec<String> {
        if is_anthropic(request) { self.message_events() } else { self.completion_events(request) }
    }

    pub fn to(&self, request: &Value) -> Reply {
        assert_eq!(request["stream"], true);
        Reply::Events(self.events(request))
    }
}

pub fn error(request: &Value, status: &str, kind: &str, message: &str) -> Reply {
    let body = match is_anthropic(request) {
        true => json!({"type": "error", "error": {"type": kind, "message": message}}),
        false => json!({"error": {"message": message, "type": null, "param": null, "code": kind}}),
    };
    (status, body).into()
}

/// What a sound model says: it finds what `set_up` has uploaded, and corrects the page by it.
pub fn sound_text(request: &Value) -> Value {
    match (is_reading(request), prompt(request).contains(SAID)) {
        (true, true) => findings(SAID),
        (true, false) => json!({"findings": []}),
        (false, true) => correction(),
        (false, false) => json!({"proposals": []}),
    }
}

pub fn sound(request: &Value) -> Reply {
    Answer::new(request, sound_text(request)).to(request)
}

pub struct Dreamer<'a> {
    pub daemon: &'a Daemon,
    pub api: Api,
    pub server: ScriptedModel,
}

impl<'a> Dreamer<'a> {
    pub async fn new(
        daemon: &'a Daemon,
        (api, has_tls): (Api, bool),
        script: impl FnMut(&Value) -> Reply + Send + 'static,
    ) -> Self {
        Self { daemon, api, server: ScriptedModel::start_with(has_tls, script).await }
    }

    /// Each server has a state of its own, so one daemon serves for all of them.
    pub fn command(&self, flags: &str) -> tokio::process::Command {
        let port = self.server.url.rsplit(':').next().unwrap();
        let api = format!("{:?}", self.api).to_lowercase();
        let line =
            format!("--json --as dreamer dream n --state state-{port} --model {api}:m {flags}");
        let mut command = self.daemon.command(&Vec::from_iter(line.split_whitespace()));
        if let Some(certificate) = &self.server.certificate {
            self.daemon.put(&format!("{port}.pem"), certificate);
            command.env("SSL_CERT_FILE", self.daemon.file(&format!("{port}.pem")));
        }
        command
    }

    pub async fn run(&self, flags: &str) -> Output {
        Output::of(self.command(&format!("--model-url {} {flags}", self.server.url)), "").await
    }

    /// The prompts that have been sent since this was last asked.
    pub fn take_prompts(&self) -> Vec<String> {
        self.server
            .requests
            .lock()
            .unwrap()
            .drain(..)
            .map(|(_, request)| prompt(&request))
            .collect()
    }
}
