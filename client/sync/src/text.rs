//! Turns a file's bytes into a page's text, for `folder`. UTF-8 is kept byte for byte and UTF-16 is
//! converted. Any other encoding is refused, since a wrong guess would store wrong text in silence.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use memhold_client::{Refusal, Result};

pub enum Decoded {
    Exact(String),
    /// The text of a UTF-16 file, without its byte order mark.
    Converted(String),
    Binary,
}

pub fn is_binary(bytes: &[u8]) -> bool {
    let is_control = |byte: &&u8| **byte < 0x20 && !b"\t\n\r\x0c\x1b".contains(byte);
    !matches!(bytes, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..])
        && (bytes.contains(&0)
            || bytes.starts_with(b"%PDF-")
            || 50 * bytes.iter().filter(is_control).count() > bytes.len())
}

/// Without its mark, UTF-16 can be told from a binary file only by being mostly plain ASCII.
fn unmarked_utf16(bytes: &[u8], encoding: &'static Encoding) -> Option<String> {
    let text = encoding.decode_without_bom_handling_and_without_replacement(bytes)?;
    let is_plain = !text.contains(|c: char| c.is_control() && !c.is_whitespace());
    let is_mostly_ascii = 2 * text.chars().filter(char::is_ascii).count() > text.chars().count();
    (is_plain && is_mostly_ascii).then(|| text.into_owned())
}

pub fn decode(bytes: Vec<u8>) -> Result<Decoded> {
    let refuse = |what| Err(Refusal::invalid(format!("it looks like {what}; save it as UTF-8")));
    if matches!(bytes[..], [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..]) {
        return refuse("UTF-32");
    }
    // The library follows a byte order mark, and otherwise reads UTF-8.
    let (text, encoding, is_malformed) = UTF_8.decode(&bytes);
    if encoding != UTF_8 {
        if is_malformed || text.contains('\0') {
            return refuse("UTF-16 that is cut short or broken");
        }
        return Ok(Decoded::Converted(text.into_owned()));
    }
    if bytes.contains(&0) {
        let text = [UTF_16LE, UTF_16BE].into_iter().find_map(|it| unmarked_utf16(&bytes, it));
        return Ok(text.map_or(Decoded::Binary, Decoded::Converted));
    }
    match String::from_utf8(bytes) {
        Ok(text) => Ok(Decoded::Exact(text)),
        Err(error) if is_binary(error.as_bytes()) => Ok(Decoded::Binary),
        Err(error) => {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = 1 + valid.iter().filter(|byte| **byte == b'\n').count();
            refuse(&format!("an encoding such as windows-1252, since line {line} is not UTF-8"))
        }
    }
}
