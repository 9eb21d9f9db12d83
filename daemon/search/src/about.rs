//! What a page's front matter says about it.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use memhold_model::markdown::{one_line, with_line_feeds};
use minicbor::{Decode, Encode};

use crate::front_matter::FrontMatter;

const DESCRIPTION_BYTES: usize = 500;
const VALUE_BYTES: usize = 255;
const LIST_ITEMS: usize = 64;

/// Each value is one line, cut to a length that suits a list.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct About {
    #[n(0)]
    pub name: Option<String>,
    #[n(1)]
    pub description: Option<String>,
    #[n(2)]
    pub kind: Option<String>,
    #[n(3)]
    pub tags: Vec<String>,
    #[n(4)]
    pub aliases: Vec<String>,
    #[n(5)]
    pub verified: Option<String>,
    #[n(6)]
    pub superseded_by: Option<String>,
    #[n(7)]
    pub expires: Option<String>,
    #[n(8)]
    pub warning: Option<String>,
}

/// Without an offset it is UTC, and a date is the start of its day.
fn unix_seconds(text: &str) -> Option<u64> {
    let civil = || {
        let civil: DateTime = text.parse().ok()?;
        Some(civil.to_zoned_datetime(TimeZone::UTC).ok()?.timestamp())
    };
    let time = text.parse::<jiff::Timestamp>().ok().or_else(civil)?;
    Some(time.as_second().max(0).unsigned_abs())
}

impl About {
    pub fn of(page: &str) -> Self {
        let matter = FrontMatter::of(&with_line_feeds(page));
        let text = |names: &[&str], bytes| {
            Some(one_line(&matter.get(names).join(", "), bytes)).filter(|text| !text.is_empty())
        };
        // A list that is written as one text has these between its items.
        let list = |names: &[&str], separators: &[char]| -> Vec<String> {
            let values = matter.get(names);
            let separators = if values.len() == 1 { separators } else { &[] };
            let items = values.iter().flat_map(|value| value.split(separators));
            let items =
                items.map(|item| one_line(item.trim().trim_start_matches('#'), VALUE_BYTES));
            items.filter(|item| !item.is_empty()).take(LIST_ITEMS).collect()
        };
        let unless_denied = |names: &[&str]| {
            let denies =
                |text: &str| ["false", "no", "none", "never"].contains(&&*text.to_lowercase());
            text(names, VALUE_BYTES).filter(|text| !denies(text))
        };
        let expires = unless_denied(&["expires"]);
        let undated = expires.as_ref().filter(|text| unix_seconds(text).is_none());
        let undated = undated.map(|_| "`expires` is not a date such as 2026-03-01".to_owned());
        Self {
            name: text(&["name", "title"], VALUE_BYTES),
            description: text(&["description", "summary"], DESCRIPTION_BYTES),
            kind: text(&["type"], VALUE_BYTES),
            tags: list(&["tags", "tag"], &[',', ' ']),
            aliases: list(&["aliases", "alias"], &[',']),
            verified: text(&["verified"], VALUE_BYTES),
            superseded_by: unless_denied(&["superseded_by", "superseded-by"]),
            expires,
            warning: matter.warning.clone().or(undated),
        }
    }

    /// For a page whose text cannot be read.
    pub fn unreadable() -> Self {
        let warning =
            "its text is damaged or lost, so no search finds it; `memhold verify` says more";
        Self { warning: Some(warning.into()), ..Self::default() }
    }

    /// The Unix second from which the page is superseded or expired.
    pub(crate) fn outdated_from(&self) -> u64 {
        match self.superseded_by {
            Some(_) => 0,
            None => self.expires.as_deref().and_then(unix_seconds).unwrap_or(u64::MAX),
        }
    }

    pub fn is_outdated(&self, unix_seconds: u64) -> bool {
        self.outdated_from() <= unix_seconds
    }

    /// The names besides its file's by which a wiki link finds the page.
    pub(crate) fn other_names(&self) -> impl Iterator<Item = &String> {
        self.aliases.iter().chain(&self.name)
    }

    /// At least its size in a reply.
    pub fn bytes(&self) -> usize {
        let texts = [
            &self.name,
            &self.description,
            &self.kind,
            &self.verified,
            &self.superseded_by,
            &self.expires,
            &self.warning,
        ];
        let texts = texts.into_iter().flatten().chain(&self.tags).chain(&self.aliases);
        texts.map(|text| text.len() + 4).sum()
    }
}
