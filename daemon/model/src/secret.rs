//! Recognising keys by their issuers' own prefixes. Nothing is judged by how random it looks, so
//! hashes and UUIDs always pass.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use crate::markdown::cut;
use crate::{Reason, Refusal};

/// What follows a prefix.
#[derive(Clone, Copy)]
enum Tail {
    /// At least this many letters and digits.
    Plain(usize),
    /// At least this many letters, digits, `-` and `_`.
    Url(usize),
    /// Exactly this many capitals and digits.
    Capitals(usize),
    /// Exactly this many hexadecimal digits.
    Hex(usize),
    /// Two parts, joined by a dot.
    Dotted,
    /// The rest of a private key's first line, and its body.
    Armour,
}

struct Shape {
    kind: &'static str,
    prefixes: &'static [&'static str],
    tail: Tail,
}

const fn shape(kind: &'static str, prefixes: &'static [&'static str], tail: Tail) -> Shape {
    Shape { kind, prefixes, tail }
}

const SHAPES: &[Shape] = &[
    shape("a memhold token", &["memhold_"], Tail::Hex(64)),
    shape("a private key", &["-----BEGIN "], Tail::Armour),
    shape("a private key", &["AGE-SECRET-KEY-1"], Tail::Plain(40)),
    shape("an Anthropic API key", &["sk-ant-"], Tail::Url(24)),
    shape("an OpenAI API key", &["sk-proj-", "sk-svcacct-", "sk-admin-"], Tail::Url(24)),
    shape("an API key", &["sk-", "sk-or-v1-", "gsk_", "xai-"], Tail::Plain(32)),
    shape("an AWS access key", &["AKIA", "ASIA"], Tail::Capitals(16)),
    shape("a Google API key", &["AIza"], Tail::Url(35)),
    shape("a Google client secret", &["GOCSPX-"], Tail::Url(24)),
    shape("a GitHub token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_"], Tail::Plain(30)),
    shape("a GitHub token", &["github_pat_"], Tail::Url(50)),
    shape("a GitLab token", &["glpat-"], Tail::Url(20)),
    shape("a Slack token", &["xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xapp-"], Tail::Url(24)),
    shape("a Stripe key", &["sk_live_", "rk_live_"], Tail::Plain(20)),
    shape("a Hugging Face token", &["hf_"], Tail::Plain(34)),
    shape("an npm token", &["npm_"], Tail::Plain(36)),
    shape("a PyPI token", &["pypi-AgE"], Tail::Url(50)),
    shape("a SendGrid key", &["SG."], Tail::Dotted),
];

// Every read parses its path. So a further shape must be kept from paths and names, or a stored page
// that has it could no longer be reached.
const _: () = assert!(SHAPES.len() == 18);

const SHORTEST_BYTES: usize = 20;
/// A key is recognised within this distance of its start.
const REACH_BYTES: usize = 512;
/// Below this length a prefix also turns up inside words, so it must start one.
const DISTINCT_PREFIX_BYTES: usize = 6;

struct Prefixes {
    finder: AhoCorasick,
    shapes: Vec<&'static Shape>,
}

static PREFIXES: LazyLock<Prefixes> = LazyLock::new(|| {
    let each = SHAPES.iter().flat_map(|shape| shape.prefixes.iter().map(move |at| (*at, shape)));
    let (prefixes, shapes): (Vec<_>, _) = each.unzip();
    #[allow(clippy::expect_used, reason = "it fails only on billions of patterns")]
    let finder = AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostLongest)
        .build(prefixes)
        .expect("a few short patterns");
    Prefixes { finder, shapes }
});

fn run(bytes: &[u8], allows: impl Fn(u8) -> bool) -> usize {
    bytes.iter().take_while(|byte| allows(**byte)).count()
}

fn is_url(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_".contains(&byte)
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=".contains(&byte)
}

impl Tail {
    /// How much of `rest` is the key.
    fn measure(self, rest: &str) -> Option<usize> {
        let bytes = rest.as_bytes();
        let near = &bytes[..bytes.len().min(REACH_BYTES)];
        let plain = |bytes| run(bytes, |byte| byte.is_ascii_alphanumeric());
        match self {
            Self::Plain(least) => Some(plain(bytes)).filter(|len| *len >= least),
            Self::Url(least) => Some(run(bytes, is_url)).filter(|len| *len >= least),
            Self::Capitals(len) => (plain(near) == len
                && !near[..len].iter().any(u8::is_ascii_lowercase))
            .then_some(len),
            Self::Hex(len) => (run(near, |byte| byte.is_ascii_hexdigit()) >= len).then_some(len),
            Self::Dotted => {
                let first = run(near, is_url);
                let second = run(near[first..].strip_prefix(b".")?, is_url);
                (first >= 20 && second >= 40).then_some(first + 1 + second)
            }
            Self::Armour => armour(rest, near),
        }
    }
}

/// Prose that only names the first line is no key: a body must follow.
fn armour(rest: &str, near: &[u8]) -> Option<usize> {
    let label =
        run(near, |byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b' ');
    let body = near[label..].strip_prefix(b"-----")?;
    let mut words = body.split(|byte| !is_base64(*byte));
    if !rest[..label].contains("PRIVATE KEY") || !words.any(|word| word.len() >= 20) {
        return None;
    }
    // One that was cut short reaches as far as it could have.
    let reach = cut(rest, 16 << 10);
    Some(reach.find("-----END ").unwrap_or(reach.len()))
}

/// After an escape such as `\n`, `\u201c`, `%20` or a terminal's colour code, a word starts too.
fn starts_word(before: &[u8]) -> bool {
    match before {
        [.., b'\\', b'u', _, _, _, _] | [.., b'\\', b'x', _, _] => true,
        [.., b'\\', _] | [.., b'%', _, _] | [] => true,
        [code @ .., b'm' | b'K'] => {
            code.iter().rev().take(40).find(|it| !b"0123456789;".contains(it)) == Some(&b'[')
        }
        [.., last] => !last.is_ascii_alphanumeric(),
    }
}

/// Each key's place and kind, from the byte `from` on.
fn keys(text: &str, from: usize, to: usize) -> impl Iterator<Item = (Range<usize>, &'static str)> {
    let mut at = if text.len() < SHORTEST_BYTES { to } else { from };
    std::iter::from_fn(move || {
        while at < to {
            let prefix = PREFIXES.finder.find(aho_corasick::Input::new(text).span(at..to))?;
            let shape = PREFIXES.shapes[prefix.pattern().as_usize()];
            at = prefix.start() + 1;
            if (prefix.len() >= DISTINCT_PREFIX_BYTES
                || starts_word(&text.as_bytes()[..prefix.start()]))
                && let Some(len) = shape.tail.measure(&text[prefix.end()..])
            {
                at = prefix.end() + len;
                return Some((prefix.start()..at, shape.kind));
            }
        }
        None
    })
}

/// A key that was found, without its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    pub kind: &'static str,
    /// Counted from 1.
    pub line: usize,
}

impl Found {
    pub fn refusal(self, what: impl std::fmt::Display) -> Refusal {
        let message = format!("line {} of {what} holds what looks like {}", self.line, self.kind);
        Refusal::new(Reason::Secret, message)
    }
}

/// The first key.
pub fn find(text: &str) -> Option<Found> {
    find_touching(text, 0..text.len())
}

/// The first key that a change to these bytes brought in or completed.
pub fn find_touching(text: &str, changed: Range<usize>) -> Option<Found> {
    let (from, to) = (changed.start.saturating_sub(REACH_BYTES), changed.end + REACH_BYTES);
    let (place, kind) = keys(text, from, to.min(text.len()))
        .find(|(place, _)| place.start <= changed.end && place.end > changed.start)?;
    Some(Found { kind, line: 1 + text[..place.start].matches('\n').count() })
}

/// For what is stored outside any page, where no folder's exemption reaches: names and messages.
pub fn check(what: &str, text: &str) -> Result<(), Refusal> {
    let Some(Found { kind, .. }) = find(text) else { return Ok(()) };
    Err(Refusal::new(Reason::Secret, format!("{what} holds what looks like {kind}"))
        .with_hint("take the key out"))
}

/// The text with each key replaced by its kind.
pub fn mask(text: &str) -> String {
    let (mut masked, mut copied) = (String::new(), 0);
    for (place, kind) in keys(text, 0, text.len()) {
        masked.extend([&text[copied..place.start], "(", kind, ")"]);
        copied = place.end;
    }
    masked + &text[copied..]
}
