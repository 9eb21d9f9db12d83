//! A model's server on loopback, with scripted replies.

use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

pub struct ScriptedModel {
    pub url: String,
    /// Each request's head, in lower case, and its body.
    pub requests: Arc<Mutex<Vec<(String, Value)>>>,
}

impl ScriptedModel {
    /// `answer` gives a status, with any further header lines, and a body.
    pub async fn start(
        mut answer: impl FnMut(&Value) -> (&'static str, Value) + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scripted = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let requests = scripted.requests.clone();
        tokio::spawn(async move {
            loop {
                let (mut stream, mut head) =
                    (BufReader::new(listener.accept().await.unwrap().0), String::new());
                while stream.read_line(&mut head).await.unwrap() > 2 {}
                let head = head.to_lowercase();
                let mut body = vec![
                    0;
                    head.lines()
                        .find_map(|line| line.strip_prefix("content-length: "))
                        .unwrap()
                        .parse()
                        .unwrap()
                ];
                stream.read_exact(&mut body).await.unwrap();
                let request = serde_json::from_slice(&body).unwrap();
                let (status, reply) = answer(&request);
                requests.lock().unwrap().push((head, request));
                let reply = reply.to_string();
                let response = format!(
                    "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{reply}",
                    reply.len()
                );
                stream.write_all(response.as_bytes()).await.unwrap();
            }
        });
        scripted
    }

    pub fn calls(&self) -> usize {
        self.requests.lock().unwrap().len()
    }
}
