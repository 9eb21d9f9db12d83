//! UTF-16, as Windows programs save text.

/// `None` if the bytes are cut short or broken.
pub fn decode(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (units, odd) = bytes.as_chunks();
    let text: Result<_, _> = char::decode_utf16(units.iter().copied().map(unit)).collect();
    text.ok().filter(|_| odd.is_empty())
}

/// The text after a byte order mark, if the bytes start with one.
pub fn decode_marked(bytes: &[u8]) -> Option<String> {
    match bytes {
        [0xFF, 0xFE, rest @ ..] => decode(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => decode(rest, u16::from_be_bytes),
        _ => None,
    }
}
