//! What a page's front matter says about it: its name, description, tags and whether it is
//! outdated.
//!
//! Front matter that is missing or broken is never an error, and at worst gives a warning. The
//! index stores an [`About`] for each page, and the engine sends it with lists and search hits.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use memhold_model::markdown::{one_line, with_line_feeds};
use minicbor::{Decode, Encode};

use crate::matter::front_matter::FrontMatter;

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

/// Parses a time or a date. A time without an offset is in UTC, and a date is the start of its day.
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
        let text_unless_false = |names: &[&str]| {
            let is_false =
                |text: &str| ["false", "no", "none", "never"].contains(&&*text.to_lowercase());
            text(names, VALUE_BYTES).filter(|text| !is_false(text))
        };
        let expires = text_unless_false(&["expires"]);
        let mut warning = matter.warning.clone();
        if expires.as_ref().is_some_and(|text| unix_seconds(text).is_none()) {
            warning.get_or_insert("`expires` is not a date such as 2026-03-01".to_owned());
        }
        Self {
            name: text(&["name", "title"], VALUE_BYTES),
            description: text(&["description", "summary"], DESCRIPTION_BYTES),
            kind: text(&["type"], VALUE_BYTES),
            tags: list(&["tags", "tag"], &[',', ' ']),
            aliases: list(&["aliases", "alias"], &[',']),
            verified: text(&["verified"], VALUE_BYTES),
            superseded_by: text_unless_false(&["superseded_by", "superseded-by"]),
            expires,
            warning,
        }
    }

    /// Describes a page whose text cannot be read.
    pub fn unreadable() -> Self {
        let warning =
            "its text is damaged or lost, so no search finds it; `memhold verify` says more";
        Self { warning: Some(warning.into()), ..Self::default() }
    }

    /// Returns the Unix second from which the page is superseded or expired.
    pub(crate) fn outdated_from(&self) -> u64 {
        match self.superseded_by {
            Some(_) => 0,
            None => self.expires.as_deref().and_then(unix_seconds).unwrap_or(u64::MAX),
        }
    }

    pub fn is_outdated(&self, unix_seconds: u64) -> bool {
        self.outdated_from() <= unix_seconds
    }

    /// Returns the names besides its file's by which a wiki link finds the page.
    pub(crate) fn other_names(&self) -> impl Iterator<Item = &String> {
        self.aliases.iter().chain(&self.name)
    }

    /// Returns an upper bound on its size in a reply, so that a paged reply can stop in time.
    pub fn bytes(&self) -> usize {
        let Self { name, description, kind, verified, superseded_by, expires, warning, .. } = self;
        let texts = [name, description, kind, verified, superseded_by, expires, warning];
        let texts = texts.into_iter().flatten().chain(&self.tags).chain(&self.aliases);
        texts.map(|text| text.len() + 4).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MARCH_2026: u64 = 1_772_323_200;

    fn about(yaml: &str) -> About {
        About::of(&format!("---\n{yaml}\n---\n"))
    }

    #[test]
    fn each_field_is_read_under_its_usual_names() {
        let expected = About {
            name: Some("DB".into()),
            description: Some("Where data lives".into()),
            kind: Some("note".into()),
            tags: vec!["ops".into(), "sql".into()],
            aliases: vec!["The store".into(), "pg".into()],
            verified: Some("2026-01-05".into()),
            ..About::default()
        };
        let yaml = "title: DB\nsummary: |\n  Where data\n  lives\ntype: note\ntags: ops sql\n\
                    alias: The store, pg\nverified: 2026-01-05";
        assert_eq!(about(yaml), expected);
        assert_eq!(About::of(&format!("---\n{yaml}\n---\n").replace('\n', "\r\n")), expected);
        assert_eq!(About::of("title: not in front matter"), About::default());
    }

    #[test]
    fn the_items_of_a_real_list_are_not_split() {
        assert_eq!(about("tags: [on call, '#ops']").tags, ["on call", "ops"]);
    }

    #[test]
    fn long_values_and_lists_are_cut() {
        let about = about(&format!("name: {}\ntags: {}", "x".repeat(300), "t ".repeat(100)));
        assert_eq!(about.name.unwrap(), "x".repeat(252) + "…");
        assert_eq!(about.tags.len(), LIST_ITEMS);
    }

    #[test]
    fn a_page_is_outdated_from_the_moment_that_it_expires() {
        let about_to_expire = about("expires: 2026-03-01");
        assert!(!about_to_expire.is_outdated(MARCH_2026 - 1));
        assert!(about_to_expire.is_outdated(MARCH_2026));
        assert_eq!(about("expires: 2026-03-01T02:00:00+01:00").outdated_from(), MARCH_2026 + 3600);
        assert!(about("superseded-by: new.md").is_outdated(0));
    }

    #[test]
    fn never_is_no_expiry_and_a_word_that_is_no_date_is_warned_of() {
        assert_eq!(about("expires: Never\nsuperseded_by: false"), About::default());
        let vague = about("expires: soon");
        assert!(!vague.is_outdated(MARCH_2026));
        assert_eq!(vague.warning.unwrap(), "`expires` is not a date such as 2026-03-01");
    }
}
