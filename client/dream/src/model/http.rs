//! One call to Anthropic's Messages API, or to OpenAI's chat completions as many servers speak them.

use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::time::Duration;

use memhold_model::markdown::one_line;
use serde_json::Value;
use ureq::Timeout;
use ureq::http::{HeaderMap, Response};

use super::budget::Cost;
use super::endpoint::Endpoint;
use super::fault::{Advice, Fault, status_of};
use super::reply::Reply;
use super::request::{self, Dialect};
use super::{Attempt, Limits, Prompt, tokens, without_thoughts};

/// A stream wraps every few characters in an event, so it is far longer than its text.
const BODY_BYTES: u64 = 256 << 20;

fn advice(headers: &HeaderMap) -> Advice {
    let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let seconds = |name, scale: f64| {
        Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? / scale).ok()
    };
    let date = |name| httpdate::parse_http_date(header(name)?).ok();
    // The server's own date is the better one to count from, since the two clocks may differ.
    let now = date("date").unwrap_or_else(std::time::SystemTime::now);
    let until = date("retry-after").map(|then| then.duration_since(now).unwrap_or_default());
    Advice {
        pause: seconds("retry-after-ms", 1000.0).or(seconds("retry-after", 1.0)).or(until),
        should_retry: header("x-should-retry").and_then(|word| word.parse().ok()),
    }
}

struct Call {
    endpoint: Endpoint,
    body: Value,
    timeout: Duration,
}

impl Call {
    fn post(&self) -> Result<Response<ureq::Body>, ureq::Error> {
        let Endpoint { agent, url, headers, .. } = &self.endpoint;
        let mut request = agent.post(url).config().timeout_global(Some(self.timeout)).build();
        for (name, value) in headers {
            request = request.header(name, value);
        }
        request.content_type("application/json").send(self.body.to_string())
    }

    fn read_events(&self, lines: impl BufRead, reply: &mut Reply) -> Result<(), ureq::Error> {
        let mut data = String::new();
        for line in lines.lines().chain([Ok(String::new())]) {
            let line = line?;
            if let Some(more) = line.trim_start_matches('\u{feff}').strip_prefix("data:") {
                data.extend([more, "\n"]);
            } else if data.trim() == "[DONE]" {
                break;
            } else if line.is_empty() && !data.trim().is_empty() {
                // An event that cannot be read may have held part of the text.
                let event = serde_json::from_str(&std::mem::take(&mut data));
                reply.add(self.endpoint.api, &event.map_err(std::io::Error::from)?);
            }
        }
        Ok(())
    }

    fn turned_away(&self, status: u16, said: &str, error: Option<&Value>, advice: Advice) -> Fault {
        let message = error.and_then(|error| error.get("message").unwrap_or(error).as_str());
        let message = one_line(&self.endpoint.without_keys(message.unwrap_or(said)), 500);
        let why = format!("{} answered {status}: {message}", self.endpoint.place());
        Fault::of_error(status, said, why, &self.body, advice)
    }

    fn broken(&self, error: ureq::Error, reply: &Reply) -> (Fault, Cost) {
        use ureq::Error::{ConnectionFailed, HostNotFound, Io, Protocol};
        let why = format!("cannot reach {}: {error}", self.endpoint.place());
        let unreachable = Fault::Passing { why: why.clone(), pause: None, is_unreachable: true };
        match error {
            ureq::Error::Timeout(Timeout::Connect) | ConnectionFailed | HostNotFound => {
                (unreachable, Cost::Nothing)
            }
            ureq::Error::Timeout(_) => (Fault::timed_out(self.timeout), Cost::Abandoned),
            Io(error) if error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) => {
                (Fault::Failed(why), Cost::Nothing)
            }
            Io(error) if is_unreachable(error.kind()) => (unreachable, Cost::Nothing),
            Io(_) | Protocol(_) => {
                let why = format!("{} dropped the call: {error}", self.endpoint.place());
                (Fault::passing(why), reply.cost())
            }
            _ => (Fault::Failed(why), Cost::Nothing),
        }
    }

    /// Gives a reply that has come to its end, which is yet to be judged.
    fn send(&self) -> Result<Reply, (Fault, Cost)> {
        let mut reply = Reply::default();
        let mut response = self.post().map_err(|error| self.broken(error, &reply))?;
        let (status, advice) = (response.status().as_u16(), advice(response.headers()));
        let is_typed_stream = response.body().mime_type() == Some("text/event-stream");
        let mut body = BufReader::new(response.body_mut().with_config().limit(BODY_BYTES).reader());
        // Not every server gives a stream its type, so the first byte tells it from a document.
        let first = body
            .fill_buf()
            .map_err(|error| self.broken(error.into(), &reply))?
            .trim_ascii_start()
            .first();
        if status == 200 && (is_typed_stream || first.is_some_and(|byte| b"de:".contains(byte))) {
            let read = self.read_events(body, &mut reply);
            let unended = || std::io::Error::other("its stream ended early").into();
            if reply.error.is_none() {
                let ended =
                    read.and_then(|()| reply.stop_reason.as_ref().map(drop).ok_or_else(unended));
                ended.map_err(|error| self.broken(error, &reply))?;
            }
        } else {
            let mut said = Vec::new();
            body.read_to_end(&mut said).map_err(|error| self.broken(error.into(), &reply))?;
            let said = String::from_utf8_lossy(&said);
            let parsed = serde_json::from_str(&said);
            parsed.iter().for_each(|document| reply.add(self.endpoint.api, document));
            if status != 200 {
                return Err((
                    self.turned_away(status, &said, reply.error.as_ref(), advice),
                    Cost::Nothing,
                ));
            }
            let why = format!("{} did not answer in JSON", self.endpoint.place());
            match parsed {
                // A gateway sends white space while it waits, and may then give up.
                Err(error) if error.is_eof() => return Err((Fault::passing(why), reply.cost())),
                Err(_) => return Err((Fault::Failed(why), Cost::Nothing)),
                Ok(_) => {}
            }
        }
        match &reply.error {
            Some(error) => Err((
                self.turned_away(status_of(error), &error.to_string(), Some(error), advice),
                reply.cost(),
            )),
            None => Ok(reply),
        }
    }
}

/// Whether the call never got as far as a server. A name that cannot be resolved has no kind of its own.
fn is_unreachable(kind: ErrorKind) -> bool {
    use ErrorKind::{
        BrokenPipe, ConnectionAborted, ConnectionReset, InvalidData, Other, TimedOut, UnexpectedEof,
    };
    ![BrokenPipe, ConnectionAborted, ConnectionReset, InvalidData, Other, TimedOut, UnexpectedEof]
        .contains(&kind)
}

fn judge(reply: Reply, prompt: Prompt<'_>) -> Result<String, Fault> {
    if let Some(seen) = reply.input_tokens.filter(|seen| tokens::was_cut(prompt, *seen)) {
        let why = format!("the server cut a prompt of {} bytes to {seen} tokens", prompt.bytes());
        return Err(Fault::too_long(&why, Some(seen)));
    }
    let has_only_thoughts = without_thoughts(&reply.text).is_empty();
    let fault = Fault::of_stop(reply.stop_reason.as_deref().unwrap_or("none"), has_only_thoughts);
    fault.map_or(Ok(reply.text), Err)
}

pub(super) async fn ask(
    endpoint: &Endpoint,
    dialect: Dialect,
    prompt: Prompt<'_>,
    limits: Limits,
) -> Attempt {
    let body = request::body(endpoint, dialect, prompt, limits.reply_tokens);
    let call = Call { endpoint: endpoint.clone(), body, timeout: limits.timeout };
    match tokio::task::spawn_blocking(move || call.send()).await {
        Ok(Ok(reply)) => Attempt { cost: reply.cost(), outcome: judge(reply, prompt) },
        Ok(Err((fault, cost))) => Attempt { outcome: Err(fault), cost },
        Err(error) => {
            Attempt { outcome: Err(Fault::Failed(error.to_string())), cost: Cost::Nothing }
        }
    }
}
