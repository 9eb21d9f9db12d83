//! Agents' names and session labels, which say who acted.
//!
//! `parse` checks what comes from outside, so the rest of the daemon can trust a name to be valid
//! and to hold no key. Decoding does not check again, so that a stored name stays readable.

use std::fmt;
use std::sync::{Arc, LazyLock};

use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

use crate::path::segment_flaw;
use crate::{Path, Refusal, limits, secret};

/// An agent's name: one path segment, compared as paths are.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct AgentName(#[n(0)] Path);

impl AgentName {
    pub fn admin() -> Self {
        static ADMIN: LazyLock<AgentName> = LazyLock::new(|| AgentName(Path::checked("admin")));
        ADMIN.clone()
    }

    pub fn parse(text: &str) -> Result<Self, Refusal> {
        limits::check("the agent's name", text.len(), limits::SEGMENT_BYTES, "bytes")?;
        secret::check_name("the agent's name", text)?;
        if text.is_empty() {
            return Err(Refusal::invalid("the agent's name is empty"));
        }
        match segment_flaw(text).or(text.contains('/').then_some("a slash")) {
            Some(flaw) => Err(Refusal::invalid(format!("the agent's name {text:?} has {flaw}"))),
            None => Ok(Self(Path::checked(text))),
        }
    }

    pub fn is_admin(&self) -> bool {
        self.key() == "admin"
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    pub fn key(&self) -> &str {
        self.0.key()
    }

    /// The folder that a new agent owns.
    pub fn scratchpad(&self) -> Path {
        Path::checked(&format!("agents/{self}/"))
    }
}

impl fmt::Display for AgentName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A label that a client puts on its calls. It is provenance, never authority.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Session(Arc<str>);

impl Session {
    /// Returns `None` for empty text, which is how the protocol says that there is no label.
    pub fn parse(text: &str) -> Result<Option<Self>, Refusal> {
        limits::check("the session label", text.len(), limits::SESSION_BYTES, "bytes")?;
        secret::check_name("the session label", text)?;
        if text.contains(char::is_control) {
            let message = format!("the session label {text:?} has a control character");
            return Err(Refusal::invalid(message));
        }
        Ok((!text.is_empty()).then(|| Self(text.into())))
    }

    /// Takes a label that the store has, which may be from before a check that would refuse it now.
    #[doc(hidden)]
    pub fn stored(text: &str) -> Self {
        Self(text.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl<C> Encode<C> for Session {
    fn encode<W: encode::Write>(
        &self,
        e: &mut Encoder<W>,
        _: &mut C,
    ) -> Result<(), encode::Error<W::Error>> {
        e.str(&self.0)?.ok()
    }
}

impl<'b, C> Decode<'b, C> for Session {
    fn decode(d: &mut Decoder<'b>, _: &mut C) -> Result<Self, decode::Error> {
        Ok(Self(d.str()?.into()))
    }
}
