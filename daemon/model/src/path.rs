//! The paths of pages and folders.
//!
//! A [`Path`] is always valid, because text from outside becomes one only through `parse`. Two
//! paths are equal if their keys are, whatever their case or Unicode form. The core's tables are
//! keyed by that key, and clients use the same rules to foresee what the daemon will say.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use caseless::Caseless;
use minicbor::data::Type;
use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};
use unicode_normalization::UnicodeNormalization;

use crate::{Refusal, limits, secret};

/// Returns the form in which paths and names are compared: case folded, in NFC.
///
/// Stored keys were made by it, so it is part of the format: a page whose path came to fold in another
/// way could no longer be reached.
pub fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    // Folding is only defined on decomposed text (Unicode's canonical caseless match).
    text.nfd().default_case_fold().nfc().collect()
}

/// A valid path: a page, or a folder if it ends in `/`.
///
/// It keeps its spelling, and compares by its key. A folder's key ends in `/` and the root's is
/// empty, so "is inside" is a prefix test that can only match whole segments.
#[derive(Clone)]
pub struct Path {
    spelling: Arc<str>,
    key: Arc<str>,
}

impl Path {
    pub fn root() -> Self {
        Self::checked("")
    }

    /// Parses a page or, with a trailing `/`, a folder.
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        if text == "/" {
            return Ok(Self::root());
        }
        let text = text.strip_prefix('/').unwrap_or(text);
        if text.is_empty() {
            return Err(
                Refusal::invalid("the path is empty").with_hint("check for an unset variable")
            );
        }
        limits::check("the path", text.len(), limits::PATH_BYTES, "bytes")?;
        secret::check_name("the path", text)?;
        let segments = text.strip_suffix('/').unwrap_or(text).split('/');
        limits::check("the path", segments.clone().count(), limits::PATH_SEGMENTS, "segments")?;
        for segment in segments {
            limits::check("a path segment", segment.len(), limits::SEGMENT_BYTES, "bytes")?;
            if let Some(flaw) = segment_flaw(segment) {
                return Err(Refusal::invalid(format!("the path {text:?} has {flaw}")));
            }
        }
        Ok(Self::checked(text))
    }

    pub fn parse_page(text: &str) -> Result<Self, Refusal> {
        let path = Self::parse(text)?;
        if path.is_folder() {
            let refusal = Refusal::invalid(format!("{path} is a folder, and a page is needed"));
            return Err(refusal.with_hint("a page's path does not end in /"));
        }
        Ok(path)
    }

    /// Parses a folder, whose trailing `/` may be left out. Empty text is the root.
    pub fn parse_folder(text: &str) -> Result<Self, Refusal> {
        if text.is_empty() { Ok(Self::root()) } else { Ok(Self::parse(text)?.to_folder()) }
    }

    pub(crate) fn checked(text: &str) -> Self {
        let spelling: Arc<str> = text.into();
        let is_plain = text.is_ascii() && !text.bytes().any(|byte| byte.is_ascii_uppercase());
        let folded = (!is_plain).then(|| fold(text)).filter(|folded| folded != text);
        let key = folded.map_or_else(|| spelling.clone(), Arc::from);
        Self { spelling, key }
    }

    /// Returns the path that has this key, spelled as the key is.
    #[doc(hidden)]
    pub fn from_key(key: &str) -> Self {
        let key: Arc<str> = key.into();
        Self { spelling: key.clone(), key }
    }

    pub fn as_str(&self) -> &str {
        if self.spelling.is_empty() { "/" } else { &self.spelling }
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    /// Shares the key's bytes, so that a table can hold them without a copy.
    pub fn key_bytes(&self) -> Arc<[u8]> {
        self.key.clone().into()
    }

    pub fn is_folder(&self) -> bool {
        self.key.is_empty() || self.key.ends_with('/')
    }

    /// Returns the folder of the same name.
    pub fn to_folder(&self) -> Self {
        if self.is_folder() { self.clone() } else { Self::checked(&format!("{}/", self.spelling)) }
    }

    /// Whether `other` is this path, or lies inside this folder.
    pub fn covers(&self, other: &Self) -> bool {
        if self.is_folder() { other.key.starts_with(&*self.key) } else { self == other }
    }

    /// Returns the keys of the folders that cover this path, nearest first, down to the root's. A
    /// folder covers itself.
    pub fn folder_keys(&self) -> impl Iterator<Item = &str> {
        self.key.rmatch_indices('/').map(|(at, _)| &self.key[..=at]).chain([""])
    }

    /// Returns the folder of this path's first `depth` segments, if the path lies that deep.
    #[doc(hidden)]
    pub fn ancestor(&self, depth: usize) -> Option<Self> {
        let (end, _) = self.spelling.match_indices('/').nth(depth.checked_sub(1)?)?;
        Some(Self::checked(&self.spelling[..=end]))
    }

    /// Returns this path with its first `depth` folders spelled as `model` spells them, unless that
    /// would break a limit.
    pub fn respelled_like(&self, model: &Self, depth: usize) -> Self {
        let folders = model.spelling.split_inclusive('/').take(depth);
        let text: String = folders.chain(self.spelling.split_inclusive('/').skip(depth)).collect();
        if *text == *self.spelling {
            return self.clone();
        }
        match Self::parse(&text) {
            Ok(path) if path == *self => path,
            _ => self.clone(),
        }
    }
}

pub(crate) fn segment_flaw(segment: &str) -> Option<&'static str> {
    match segment {
        "" => Some("an empty segment"),
        "." | ".." => Some("a . or .. segment"),
        _ if segment.contains('\\') => Some("a backslash"),
        _ if segment.contains(char::is_control) => Some("a control character"),
        _ => None,
    }
}

impl PartialEq for Path {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Path {}

impl Ord for Path {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key.cmp(&other.key)
    }
}

impl PartialOrd for Path {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Path {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key.hash(state);
    }
}

/// A map of paths can be searched by key, since paths compare and hash as their keys do.
impl Borrow<str> for Path {
    fn borrow(&self) -> &str {
        &self.key
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// The key is stored when it differs, so that replay does not depend on a Unicode version.
impl<C> Encode<C> for Path {
    fn encode<W: encode::Write>(
        &self,
        e: &mut Encoder<W>,
        _: &mut C,
    ) -> Result<(), encode::Error<W::Error>> {
        if self.spelling != self.key {
            e.array(2)?.str(&self.spelling)?;
        }
        e.str(&self.key)?.ok()
    }
}

impl<'b, C> Decode<'b, C> for Path {
    fn decode(d: &mut Decoder<'b>, context: &mut C) -> Result<Self, decode::Error> {
        if d.datatype()? == Type::Array {
            let (spelling, key): (&str, &str) = d.decode_with(context)?;
            return Ok(Self { spelling: spelling.into(), key: key.into() });
        }
        Ok(Self::from_key(d.str()?))
    }
}
