//! From a file's bytes to a page's text.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use memhold_client::{Refusal, Result};
use memhold_model::utf16;

pub enum Decoded {
    Exact(String),
    /// From UTF-16, without its byte order mark.
    Converted(String),
    Binary,
}

/// Without its mark, UTF-16 is known only by the zeros beside Latin letters.
fn unmarked_utf16(bytes: &[u8]) -> Option<String> {
    [u16::from_le_bytes, u16::from_be_bytes].into_iter().find_map(|unit| {
        let text = utf16::decode(bytes, unit)?;
        let is_plain = !text.contains(|c: char| c.is_control() && !c.is_whitespace());
        (is_plain && 2 * text.chars().filter(char::is_ascii).count() > text.chars().count())
            .then_some(text)
    })
}

pub fn is_binary(bytes: &[u8]) -> bool {
    let is_control = |byte: &&u8| **byte < 0x20 && !b"\t\n\r\x0c\x1b".contains(byte);
    !matches!(bytes, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..])
        && (bytes.contains(&0)
            || bytes.starts_with(b"%PDF-")
            || 50 * bytes.iter().filter(is_control).count() > bytes.len())
}

pub fn decode(bytes: Vec<u8>) -> Result<Decoded> {
    let unreadable =
        |encoding: &str| Refusal::invalid(format!("it looks like {encoding}; save it as UTF-8"));
    let converted = match &bytes[..] {
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => return Err(unreadable("UTF-32")),
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => {
            utf16::decode_marked(&bytes).filter(|text| !text.contains('\0'))
        }
        bytes if bytes.contains(&0) => {
            return Ok(unmarked_utf16(bytes).map_or(Decoded::Binary, Decoded::Converted));
        }
        _ => {
            return match String::from_utf8(bytes) {
                Ok(text) => Ok(Decoded::Exact(text)),
                Err(error) if is_binary(error.as_bytes()) => Ok(Decoded::Binary),
                Err(error) => {
                    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
                    detector.feed(error.as_bytes(), true);
                    let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
                    let line = 1 + valid.iter().filter(|byte| **byte == b'\n').count();
                    let guess = detector.guess(None, Utf8Detection::Deny).name();
                    Err(unreadable(&format!("{guess}, since line {line} is not UTF-8")))
                }
            };
        }
    };
    converted
        .map(Decoded::Converted)
        .ok_or_else(|| unreadable("UTF-16 that is cut short or broken"))
}
