//! Recognises passwords in URLs, for `shapes.rs`.
//!
//! A password has no shape of its own, so whatever stands in its place is one, unless it is a
//! variable, a well-known default or the word for it.

use std::ops::Range;

use super::placeholder::is_placeholder;
use super::{contains, is_base64, run_length};

const SHORTEST_BYTES: usize = 4;
/// A password that is made only of these is a default or a description. Where one word starts
/// another, the longer comes first.
const WORDS: &str = "password passwd passphrase pass pwd pw secret token apikey api key access auth \
    oauth basic credentials my your the some here goes username user db database app dev local test \
    example sample dummy fake placeholder redacted hidden masked changeme changeit change me strong \
    secure personal github gitlab postgresql postgres mysql mongodb mongo redis rabbitmq root admin \
    guest foo bar 123456 1234 123 12 1 x";
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

/// Whether it can be part of a URL's user, password or host, in running text.
fn is_in_authority(byte: u8) -> bool {
    byte.is_ascii_graphic() && !b"/\\\"'`<>,|".contains(&byte)
}

/// Whether it stands for a value, as `$PASSWORD`, `${PASSWORD}`, `{{ password }}`, `%s`,
/// `[password]`, `DB_PASS` and `***` do.
fn is_variable(password: &[u8]) -> bool {
    let is_name = |name: &[u8], is_letter: fn(&u8) -> bool| {
        name.first().is_some_and(is_letter)
            && name.iter().all(|byte| is_letter(byte) || byte.is_ascii_digit() || *byte == b'_')
    };
    let is_marked = match password {
        [b'$', name @ ..] => {
            is_name(name, u8::is_ascii_uppercase)
                || is_name(name, u8::is_ascii_lowercase)
                || name.starts_with(b"env:")
        }
        [b'%', name @ .., b'%'] => is_name(name, u8::is_ascii_alphabetic),
        [b'%', b'(', ..] | [b'{', .., b'}'] | [b'[', .., b']'] | [b'(', .., b')'] => true,
        _ => password.contains(&b'_') && is_name(password, u8::is_ascii_uppercase),
    };
    is_marked || ["${", "$(", "#{", "{{", "***", "..."].iter().any(|mark| contains(password, mark))
}

fn is_description(password: &[u8]) -> bool {
    let lower = password.to_ascii_lowercase();
    let mut rest = &lower[..];
    loop {
        rest = &rest[run_length(rest, |byte| b"-_.".contains(&byte))..];
        match WORDS.split(' ').find_map(|word| rest.strip_prefix(word.as_bytes())) {
            Some(after) => rest = after,
            None => return rest.is_empty(),
        }
    }
}

fn is_real(password: &[u8]) -> bool {
    let has_filler = contains(&password.to_ascii_lowercase(), "xxxx") && is_placeholder(password);
    password.len() >= SHORTEST_BYTES
        && !has_filler
        && !is_variable(password)
        && !is_description(password)
}

/// Returns the end of a password that holds a `/`. People paste those without escaping it, but a
/// port or a tag with a path after it looks much the same, so it must not read as words.
fn end_after_slash(rest: &[u8], authority: &[u8]) -> Option<usize> {
    let start = authority.iter().position(|byte| *byte == b':')? + 1;
    let end = run_length(rest, |byte| byte != b'@' && (byte == b'/' || is_in_authority(byte)));
    let has_port = authority[start..].iter().all(u8::is_ascii_digit);
    let password = rest.get(start..end)?;
    let is_encoded = || password.iter().all(|byte| is_base64(*byte)) && !is_placeholder(password);
    (rest.get(end) == Some(&b'@') && !has_port && is_encoded()).then_some(end)
}

/// Returns the place of the password in `USER:PASSWORD@HOST`.
pub fn before_host(rest: &[u8]) -> Option<Range<usize>> {
    let authority = &rest[..run_length(rest, is_in_authority)];
    let end = authority.iter().rposition(|byte| *byte == b'@');
    let end = end.or_else(|| end_after_slash(rest, authority))?;
    let start = rest[..end].iter().position(|byte| *byte == b':')? + 1;
    let (user, password, host) = (&rest[..start - 1], &rest[start..end], &rest[end + 1..]);

    // In `host:80?to=ann@example.com` the colon is a port's, and the `@` is in the query.
    let port = run_length(password, |byte| byte.is_ascii_digit());
    let has_port =
        (1..=5).contains(&port) && password.get(port).is_some_and(|it| b"?#;)]".contains(it));
    let is_user = !has_port && !user.iter().any(|byte| b"?#[".contains(byte));
    // In `${USER:-app}:${PASSWORD}` the first colon is the variable's own.
    let is_in_variable = contains(user, "${") && !user.contains(&b'}');
    let is_for_development =
        is_placeholder(password) && LOOPBACK.iter().any(|name| host.starts_with(name.as_bytes()));
    let is_default = is_for_development || password.eq_ignore_ascii_case(user);
    (is_user && !is_in_variable && !is_default && is_real(password)).then_some(start..end)
}

/// Returns the place of the password that follows `password=`.
pub fn in_query(rest: &[u8]) -> Option<Range<usize>> {
    // Stopping at the next marker keeps a text that is full of them from being read many times.
    let is_end = |at: &usize| {
        !is_in_authority(rest[*at])
            || b"&;".contains(&rest[*at])
            || rest[*at..].starts_with(b"?password=")
    };
    let value = &rest[..(0..rest.len()).find(is_end).unwrap_or(rest.len())];
    // The sentence or the link around the URL may end with it.
    let end = value.iter().rposition(|byte| !b".)".contains(byte))? + 1;
    (is_real(value) && is_real(&value[..end])).then_some(0..end)
}
