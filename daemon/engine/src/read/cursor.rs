//! Cursors, which tell a later call where a list or a stream is to go on.
//!
//! A cursor is a few fields with a `:` between them, and the last may hold one itself. The daemon
//! keeps nothing for it, so it works after a restart and on any daemon of the log. Callers store
//! cursors, so a call's fields never change.

use std::fmt::Display;
use std::ops::Deref;
use std::str::FromStr;

use memhold_core::Result;
use memhold_core::state::State;
use memhold_core::tables::{Folded, Key, Span};
use memhold_model::{Refusal, Revision};

/// A place in a list. An empty cursor means the start in a request, and the end in a reply.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cursor(String);

impl Cursor {
    pub fn of(fields: &[&dyn Display]) -> Self {
        Self(fields.iter().map(ToString::to_string).collect::<Vec<_>>().join(":"))
    }

    /// Reads the fields, or gives `None` if the cursor is empty.
    pub(crate) fn read<T: Fields>(&self) -> Result<Option<T>> {
        if self.is_empty() {
            return Ok(None);
        }
        let invalid = || Refusal::invalid("the cursor is not one that this call gave out");
        T::parse(self).map(Some).ok_or_else(invalid)
    }

    /// Reads a cursor that pins its list to a revision, which this store must have.
    pub(crate) fn pinned<T: FromStr>(&self, state: &State) -> Result<(Revision, Option<T>)> {
        let Some((revision, rest)) = self.read()? else { return Ok((state.revision(), None)) };
        state.history.check_cursor(revision)?;
        Ok((revision, Some(rest)))
    }

    /// Makes the cursor of a list by path or by name. A `/` leads the key, because the root's key
    /// is empty.
    pub(crate) fn after_key(key: &str) -> Self {
        Self(format!("/{key}"))
    }

    /// The part of a span that follows a cursor made by [`Self::after_key`].
    pub(crate) fn rest_of<K>(&self, span: Span<K>) -> Span<K>
    where
        for<'a> Folded<'a>: Key<K>,
    {
        match self.strip_prefix('/') {
            Some(key) => span.after(Folded(key)),
            None => span,
        }
    }

    /// The id after which a list by id goes on.
    pub(crate) fn last_id(&self) -> Result<Revision> {
        let (last,) = self.read()?.unwrap_or_default();
        Ok(last)
    }
}

impl Deref for Cursor {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl From<String> for Cursor {
    fn from(text: String) -> Self {
        Self(text)
    }
}

pub(crate) trait Fields: Sized {
    fn parse(text: &str) -> Option<Self>;
}

impl<A: FromStr> Fields for (A,) {
    fn parse(text: &str) -> Option<Self> {
        Some((text.parse().ok()?,))
    }
}

impl<A: FromStr, B: FromStr> Fields for (A, B) {
    fn parse(text: &str) -> Option<Self> {
        let (first, rest) = text.split_once(':')?;
        Some((first.parse().ok()?, rest.parse().ok()?))
    }
}

impl<A: FromStr, B: FromStr, C: FromStr> Fields for (A, B, C) {
    fn parse(text: &str) -> Option<Self> {
        let (first, rest) = text.split_once(':')?;
        let (second, third) = Fields::parse(rest)?;
        Some((first.parse().ok()?, second, third))
    }
}
