//! Reads a user's file, or stdin, for any command. Every read has a limit, and text that cannot be
//! decoded is refused and never guessed at.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use memhold_client::{Reason, Refusal};

use crate::{Error, Result, output};

/// A file, or stdin for none or `-`.
pub fn name(file: Option<&Path>) -> String {
    file.filter(|file| *file != Path::new("-"))
        .map_or_else(|| "stdin".into(), |file| file.display().to_string())
}

/// Stops one byte past the limit, so that endless input is refused at once.
fn bytes(file: Option<&Path>, limit: usize) -> Result<Vec<u8>> {
    let read = || {
        let source: Box<dyn Read> = match file.filter(|file| *file != Path::new("-")) {
            Some(file) => Box::new(File::open(file)?),
            None => {
                if io::stdin().is_terminal() {
                    output::note("Reading from the terminal; end with Ctrl-D.");
                }
                Box::new(io::stdin())
            }
        };
        let mut bytes = Vec::new();
        source.take(limit as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = read().map_err(|error| {
        let hint = "this argument names a file, or - for stdin; text or a token cannot go there";
        Error::usage(format!("cannot read {}: {error}", name(file)), hint)
    })?;
    if bytes.len() > limit {
        let message = format!("{} is larger than the limit, {limit} bytes", name(file));
        return Err(Refusal::new(Reason::TooLarge, message).with_limit(limit as u64).into());
    }
    Ok(bytes)
}

fn not_utf8(file: Option<&Path>, bytes: &[u8]) -> Error {
    let valid = &bytes[..Encoding::utf8_valid_up_to(bytes)];
    let flaw = match bytes {
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => "it is UTF-16".to_owned(),
        _ => format!("see line {}", 1 + valid.iter().filter(|byte| **byte == b'\n').count()),
    };
    Error::invalid(format!("{} is not UTF-8: {flaw}", name(file)), "save it as UTF-8")
}

/// Reads a page's text, byte for byte.
pub fn exact(file: Option<&Path>, limit: usize) -> Result<String> {
    String::from_utf8(bytes(file, limit)?).map_err(|error| not_utf8(file, error.as_bytes()))
}

/// Reads text for its meaning. It is UTF-8, unless a byte order mark says that it is UTF-16.
pub fn document(file: Option<&Path>, limit: usize) -> Result<String> {
    let bytes = bytes(file, limit)?;
    let (text, _, is_malformed) = UTF_8.decode(&bytes);
    if is_malformed {
        return Err(not_utf8(file, &bytes));
    }
    // A file that had a mark and was then converted to UTF-16 has a second one.
    Ok(text.strip_prefix('\u{feff}').unwrap_or(&text).to_owned())
}
