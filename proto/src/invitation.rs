//! The code that passes from an inviter to a new member. A client or the console makes it, and a client
//! reads it.
//!
//! A code is the invitation's secret, its other fields as JSON in base64, and a checksum, with dots between.
//! The secret has a token's form, so memhold refuses to store a code in a page as it does a token.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use memhold_model::{Sha256, Token};
use serde::{Deserialize, Serialize};

const CHECKSUM_DIGITS: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Fields {
    pub agent: String,
    pub addresses: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authority: Option<String>,
}

fn checksum(text: &str) -> String {
    Sha256::of(text).to_string().chars().take(CHECKSUM_DIGITS).collect()
}

pub fn encode(secret: &Token, fields: &Fields) -> String {
    let fields = serde_json::to_vec(fields).unwrap_or_default();
    let body = format!("{}.{}", secret.expose(), BASE64_URL_SAFE_NO_PAD.encode(fields));
    format!("{body}.{}", checksum(&body))
}

/// Reads a code as mail and chat leave it: wrapped over lines, or in quotes.
pub fn decode(code: &str) -> Option<(Token, Fields)> {
    let code: String =
        code.chars().filter(|c| c.is_ascii_alphanumeric() || "_-.".contains(*c)).collect();
    let (body, sum) = code.trim_end_matches('.').rsplit_once('.')?;
    let (secret, fields) = body.split_once('.').filter(|_| sum == checksum(body))?;
    let fields = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(fields).ok()?).ok()?;
    Some((Token::parse(secret).ok()?, fields))
}
