//! A model's server on loopback, with scripted replies, over HTTP or HTTPS.

use std::sync::{Arc, Mutex};

use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

pub enum Reply {
    /// A status, with any further header lines, and a body.
    Whole(String, String),
    /// Server-sent events, each in a chunk of its own.
    Events(Vec<String>),
    /// The same, after which the connection is closed without the last chunk.
    BrokenEvents(Vec<String>),
    Dropped,
    /// Nothing is sent for as long as the client waits.
    Silence,
}

impl From<(&str, Value)> for Reply {
    fn from((status, body): (&str, Value)) -> Self {
        Self::Whole(status.into(), body.to_string())
    }
}

type Requests = Arc<Mutex<Vec<(String, Value)>>>;
type Script = Arc<Mutex<dyn FnMut(&Value) -> Reply + Send>>;

pub struct ScriptedModel {
    pub url: String,
    /// Each request's head, in lower case, and its body.
    pub requests: Requests,
    /// The certificate that a client must trust, if the server speaks HTTPS.
    pub certificate: Option<String>,
}

async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    script: Script,
    requests: Requests,
) -> std::io::Result<()> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head).await? > 2 {}
    if head.is_empty() {
        return Ok(());
    }
    let head = head.to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body).await?;
    let request = serde_json::from_slice(&body).unwrap_or_default();
    let reply = script.lock().unwrap()(&request);
    requests.lock().unwrap().push((head, request));
    let chunks = |events: &[String]| {
        let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream; charset=utf-8\r\ntransfer-encoding: chunked\r\n\r\n";
        events
            .iter()
            .fold(head.to_owned(), |all, event| format!("{all}{:x}\r\n{event}\r\n", event.len()))
    };
    let response = match reply {
        Reply::Whole(status, body) => {
            format!(
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            )
        }
        Reply::Events(events) => chunks(&events) + "0\r\n\r\n",
        Reply::BrokenEvents(events) => chunks(&events),
        Reply::Dropped => return Ok(()),
        Reply::Silence => return stream.read_u8().await.map(drop),
    };
    stream.write_all(response.as_bytes()).await?;
    stream.shutdown().await
}

fn acceptor() -> (TlsAcceptor, String) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    #[allow(deprecated, reason = "it is the provider that the daemon uses")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap();
    let config = config
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key.into())
        .unwrap();
    (Arc::new(config).into(), made.cert.pem())
}

impl ScriptedModel {
    pub async fn start<R: Into<Reply>>(answer: impl FnMut(&Value) -> R + Send + 'static) -> Self {
        Self::start_with(false, answer).await
    }

    pub async fn start_with<R: Into<Reply>>(
        has_tls: bool,
        mut answer: impl FnMut(&Value) -> R + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (tls, certificate) = has_tls.then(acceptor).unzip();
        let url =
            format!("http{}://{}", if has_tls { "s" } else { "" }, listener.local_addr().unwrap());
        let scripted = Self { url, requests: Arc::default(), certificate };
        let script: Script = Arc::new(Mutex::new(move |request: &Value| answer(request).into()));
        let requests = scripted.requests.clone();
        tokio::spawn(async move {
            loop {
                let stream = listener.accept().await.unwrap().0;
                stream.set_nodelay(true).unwrap();
                let (script, requests, tls) = (script.clone(), requests.clone(), tls.clone());
                // A client may go at any moment, which ends only its own connection.
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => serve(tls.accept(stream).await?, script, requests).await,
                        None => serve(stream, script, requests).await,
                    }
                });
            }
        });
        scripted
    }

    pub fn calls(&self) -> usize {
        self.requests.lock().unwrap().len()
    }
}
