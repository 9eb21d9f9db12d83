//! Bearer tokens, by which the daemon knows an agent.
//!
//! Clients make and read them, and the daemon keeps only their hashes. The secret leaves a
//! [`Token`] only through [`Token::expose`], so every use of it is easy to find.

use std::{fmt, io};

use crate::{Reason, Refusal, Sha256};

const PREFIX: &str = "memhold_";
const DIGITS: usize = 64;

/// An agent's secret. The client makes it, and the daemon stores only its hash.
///
/// It has no `Display`, and its `Debug` hides it, so that it cannot slip into a log.
#[derive(Clone, PartialEq, Eq)]
pub struct Token(String);

impl Token {
    /// Makes a token from 256 random bits. The prefix lets secret scanners recognise it.
    pub fn generate() -> io::Result<Self> {
        let mut bytes = [0; DIGITS / 2];
        getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self(format!("{PREFIX}{}", const_hex::encode(bytes))))
    }

    /// Reads a token as it comes from a file or a variable, with or without a byte order mark
    /// and white space around it.
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let flaw = if text.is_empty() {
            "the token is empty"
        } else if !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            "the token is not one word of ASCII"
        } else {
            return Ok(Self(text.to_owned()));
        };
        Err(Refusal::new(Reason::Unauthenticated, flaw))
    }

    /// Returns the secret itself.
    pub fn expose(&self) -> &str {
        &self.0
    }

    pub fn sha256(&self) -> Sha256 {
        Sha256::of(&self.0)
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
