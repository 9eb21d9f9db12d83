//! `memhold mcp`, spoken to in plain JSON-RPC, and a home in which it starts its own daemon.

use std::collections::HashMap;
use std::ops::Deref;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use super::{Home, Output, in_time, wait_or_kill};

pub struct Mcp {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    next_id: u64,
    early: HashMap<u64, Value>,
    pub instructions: String,
}

/// The value of a reply's last line that starts with `name: `.
#[track_caller]
pub fn after(name: &str, reply: &str) -> String {
    let value = reply.lines().rev().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    value.unwrap_or_else(|| panic!("no {name} in {reply}")).to_owned()
}

impl Mcp {
    pub async fn start(mut command: Command) -> Self {
        let mut child = command.spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let (early, instructions) = Default::default();
        let mut mcp = Self { child, lines, next_id: 0, early, instructions };
        let client = json!({ "name": "test", "version": "1" });
        let hello =
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
        mcp.instructions =
            mcp.ask("initialize", hello).await["instructions"].as_str().unwrap().into();
        mcp.write(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).await;
        mcp
    }

    async fn write(&mut self, message: Value) {
        let stdin = self.child.stdin.as_mut().unwrap();
        in_time(stdin.write_all(format!("{message}\n").as_bytes())).await.unwrap();
    }

    async fn request(&mut self, method: &str, params: Value) -> u64 {
        self.next_id += 1;
        self.write(
            json!({ "jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params }),
        )
        .await;
        self.next_id
    }

    /// Every line of stdout must be JSON-RPC.
    async fn result(&mut self, id: u64) -> Value {
        while !self.early.contains_key(&id) {
            let line = in_time(self.lines.next_line()).await.unwrap().unwrap();
            let message: Value = serde_json::from_str(&line).unwrap();
            assert!(message["jsonrpc"] == "2.0" && message["error"].is_null(), "{message}");
            self.early.insert(message["id"].as_u64().unwrap(), message["result"].clone());
        }
        self.early.remove(&id).unwrap()
    }

    pub async fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.request(method, params).await;
        self.result(id).await
    }

    /// Calls `memory_TOOL` without waiting for its reply.
    pub async fn send(&mut self, tool: &str, arguments: Value) -> u64 {
        self.request(
            "tools/call",
            json!({ "name": format!("memory_{tool}"), "arguments": arguments }),
        )
        .await
    }

    pub async fn reply(&mut self, id: u64) -> Result<String, String> {
        let result = self.result(id).await;
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        assert!(text.len() < 24_000, "a reply of {} bytes", text.len());
        if result["isError"] == true { Err(text) } else { Ok(text) }
    }

    pub async fn ok(&mut self, tool: &str, arguments: Value) -> String {
        let id = self.send(tool, arguments).await;
        self.reply(id).await.unwrap()
    }

    pub async fn refused(&mut self, tool: &str, arguments: Value) -> String {
        let id = self.send(tool, arguments).await;
        self.reply(id).await.unwrap_err()
    }

    pub async fn base(&mut self, path: &str) -> String {
        after("base", &self.ok("read", json!({ "path": path })).await)
    }

    /// Closes stdin. The output has only stderr.
    pub async fn close(self) -> Output {
        Output::wait(self.child).await
    }
}

/// A home with no daemon, until something starts one in the background. That one ends with the test.
pub struct AutoStartHome(Home);

impl AutoStartHome {
    pub fn new() -> Self {
        Self(Home::new())
    }
}

impl Deref for AutoStartHome {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.0
    }
}

impl Drop for AutoStartHome {
    fn drop(&mut self) {
        if let Ok(mut stop) = self.command(&["stop"]).as_std_mut().spawn() {
            wait_or_kill(&mut stop);
        }
    }
}
