//! Small pieces that many templates use: URLs, numbers, times and names.

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use askama::Template;
use memhold_core::Result;
use memhold_core::events::{Actor, Page, Timestamp};
use memhold_engine::read::View;
use memhold_model::{AgentName, Path, Session};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub use crate::wire::text;

const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// Makes one of the console's own URLs. Empty values are left out.
pub fn url(route: &str, query: &[(&str, &dyn Display)]) -> String {
    let pairs = query.iter().map(|(key, value)| (key, value.to_string()));
    let pairs = pairs.filter(|(_, value)| !value.is_empty());
    let pairs: Vec<_> = pairs
        .map(|(key, value)| format!("{key}={}", utf8_percent_encode(&value, IN_QUERY)))
        .collect();
    if pairs.is_empty() { route.to_owned() } else { format!("{route}?{}", pairs.join("&")) }
}

pub fn at(route: &str, path: &Path) -> String {
    url(route, &[("path", path)])
}

/// Returns the URL at which a page or a folder is shown.
pub fn place(path: &Path) -> String {
    at(if path.is_folder() { "/pages" } else { "/page" }, path)
}

/// Returns the URL of a page or a folder, if the visitor would find something there.
pub fn known_place(view: &View, path: &Path) -> Result<Option<String>> {
    Ok((path.is_folder() || view.knows(path)?).then(|| place(path)))
}

/// Returns the URL of a view of one version, which it names by the path that the page had then.
pub fn version(route: &str, page: &Page) -> String {
    url(route, &[("path", &page.path), ("at", &page.revision)])
}

/// Returns the URL that a form says to go back to, or `/` if that is outside the console.
pub fn local(back: &str) -> &str {
    let is_plain = back.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && back.starts_with('/') && !back.starts_with("//") { back } else { "/" }
}

pub fn sentence(text: &str) -> String {
    // A path or a name keeps its case.
    let is_word = text.split(' ').next().is_some_and(|word| {
        ["the", "that", "there", "it", "this", "a", "an", "only"].contains(&word)
    });
    let (first, rest) = text.split_at(usize::from(is_word));
    format!("{}{rest}.", first.to_uppercase())
}

pub fn number(number: impl TryInto<u64>) -> String {
    let digits = number.try_into().unwrap_or_default().to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// Writes a count with its noun, such as `1 page` or `2 pages`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or_default();
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// Writes a count that may have stopped short, such as `10,000+ pages`.
pub fn at_least(count: impl TryInto<u64>, has_more: bool, noun: &str) -> String {
    if has_more { format!("{}+ {noun}s", number(count)) } else { counted(count, noun) }
}

pub fn bytes(bytes: impl Into<u64>) -> String {
    bytesize::ByteSize(bytes.into()).to_string()
}

/// Writes a span of time in its two largest units.
pub fn span(span: Duration) -> String {
    let (large, small) = match span.as_secs() {
        0 => return format!("{} ms", span.as_millis()),
        seconds @ 1..60 => ((seconds, "s"), (0, "")),
        seconds @ 60..3600 => ((seconds / 60, "min"), (seconds % 60, "s")),
        seconds @ 3600..86_400 => ((seconds / 3600, "h"), (seconds / 60 % 60, "min")),
        seconds => ((seconds / 86_400, "d"), (seconds / 3600 % 24, "h")),
    };
    let parts = [large, small].into_iter().filter(|(count, _)| *count > 0);
    parts.map(|(count, unit)| format!("{count} {unit}")).collect::<Vec<_>>().join(" ")
}

/// A time, which the script puts into the browser's zone.
#[derive(Template)]
#[template(ext = "html", source = r#"<time datetime="{{ iso }}">{{ iso }}</time>"#)]
pub struct When {
    iso: String,
}

fn system_time(time: Timestamp) -> SystemTime {
    // The formatter knows only the years up to 9999.
    SystemTime::UNIX_EPOCH + Duration::from_micros(time.0.min(253_402_300_799_000_000))
}

pub fn exact_time(time: Timestamp) -> String {
    humantime::format_rfc3339_micros(system_time(time)).to_string()
}

pub fn when(time: Timestamp) -> When {
    When { iso: humantime::format_rfc3339_seconds(system_time(time)).to_string() }
}

/// An agent and its session, as a link to what they did.
#[derive(Template)]
#[template(path = "who.html")]
pub struct Who {
    agent: String,
    session: String,
    via: String,
    url: String,
}

pub fn who(agent: &AgentName, session: Option<&Session>) -> Who {
    let (agent, session) = (agent.to_string(), text(session));
    let url = url("/session", &[("agent", &agent), ("session", &session)]);
    Who { agent, session, via: String::new(), url }
}

pub fn actor(actor: &Actor) -> Who {
    Who { via: text(actor.via.as_ref()), ..who(&actor.agent, actor.session.as_ref()) }
}

/// Text that is a link if there is a view that the visitor can follow it to.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"{% if let Some(url) = url %}<a href="{{ url }}"><bdi>{{ text }}</bdi></a>{% else %}<bdi>{{ text }}</bdi>{% endif %}"#
)]
pub struct Link {
    text: String,
    url: Option<String>,
}

pub fn link(text: impl ToString, url: impl Into<Option<String>>) -> Link {
    Link { text: text.to_string(), url: url.into() }
}

pub fn path_link(view: &View, path: &Path) -> Result<Link> {
    Ok(link(path, known_place(view, path)?))
}

/// A path, with a link to each folder above it.
#[derive(Template)]
#[template(path = "crumbs.html")]
pub struct Crumbs {
    above: Vec<(String, String)>,
    last: String,
}

/// Returns a path's last segment. A folder keeps its `/`.
pub fn name_of(path: &Path) -> String {
    let last = path.as_str().split_inclusive('/').next_back();
    last.filter(|name| *name != "/").unwrap_or("All pages").to_owned()
}

pub fn crumbs(path: &Path) -> Crumbs {
    let depth = path.key().trim_end_matches('/').matches('/').count();
    let above =
        [Path::root()].into_iter().chain((1..=depth).filter_map(|depth| path.ancestor(depth)));
    let above = above.filter(|folder| folder != path);
    let link = |folder: Path| (name_of(&folder).trim_end_matches('/').to_owned(), place(&folder));
    Crumbs { above: above.map(link).collect(), last: name_of(path) }
}
