//! Finds the links in a page: markdown's and `[[wiki links]]`, outside code.
//!
//! A [`Link`] is only what was written; `resolve.rs` works out where it leads. The index stores
//! each page's links, and the console calls [`Link::written`] as it renders a page.

use memhold_model::limits;
use memhold_model::markdown::{Markdown, split_front_matter};
use minicbor::{Decode, Encode};
use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, LinkType, Options, Tag};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Link {
    /// The target is as it is written, without a label or a heading.
    #[n(0)]
    pub target: String,
    /// Lines are counted from 1.
    #[n(1)]
    pub line: u32,
    #[n(2)]
    pub is_wiki: bool,
}

/// Removes the label and the heading. In a table, the bar before a label is escaped.
fn wiki_target(written: &str) -> &str {
    written.split(['|', '#']).next().unwrap_or_default().trim_end_matches('\\').trim()
}

/// Returns `None` if the link leads outside the store.
fn markdown_target(written: &str) -> Option<String> {
    let is_scheme =
        |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    let has_scheme = written.split_once(':').is_some_and(|(name, _)| is_scheme(name));
    if has_scheme || written.starts_with("//") || written.starts_with("www.") {
        return None;
    }
    let path = written.split(['#', '?']).next()?;
    Some(percent_decode_str(path).decode_utf8().unwrap_or(path.into()).into_owned())
}

impl Link {
    /// Takes a link as the markdown parser gives it, unless it leads outside the store.
    pub fn written(kind: LinkType, destination: &str) -> Option<Self> {
        let (target, is_wiki) = match kind {
            LinkType::WikiLink { .. } => (wiki_target(destination).to_owned(), true),
            LinkType::Email => return None,
            // Logseq gives a wiki link a label as `[label]([[Page]])`.
            _ if destination.starts_with("[[") && destination.ends_with("]]") => {
                (wiki_target(destination.trim_matches(['[', ']'])).to_owned(), true)
            }
            _ => (markdown_target(destination)?, false),
        };
        Some(Self { target, line: 0, is_wiki })
    }
}

/// Returns the page's links in order. One that only names a heading of its own page is left out.
pub fn links(page: &str) -> Vec<Link> {
    if !page.contains('[') {
        return Vec::new();
    }
    let (yaml, body) = split_front_matter(page);
    let body_start = page.len() - body.len();
    let front = if yaml.len() <= limits::FRONT_MATTER_BYTES { &page[..body_start] } else { "" };
    // Front matter is no markdown, so its wiki links are found by their brackets alone.
    let in_front = front.match_indices("[[").filter_map(|(at, _)| {
        let rest = &front[at + 2..];
        let end = rest.find(['[', ']', '\n']).filter(|end| rest[*end..].starts_with("]]"))?;
        Some((at, Link { target: wiki_target(&rest[..end]).to_owned(), line: 0, is_wiki: true }))
    });
    let options = Options::ENABLE_WIKILINKS | Options::ENABLE_FOOTNOTES;
    let markdown = Markdown::new(body);
    let in_body = markdown.events(options).filter_map(|(event, span)| {
        let Event::Start(tag) = event else { return None };
        let (Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. }) = tag
        else {
            return None;
        };
        Some((body_start + span.start, Link::written(link_type, &dest_url)?))
    });
    let can_be_path = |(_, link): &(_, Link)| (1..=limits::PATH_BYTES).contains(&link.target.len());
    let (mut links, mut line, mut counted) = (Vec::new(), 1, 0);
    for (at, link) in in_front.chain(in_body).filter(can_be_path).take(limits::PAGE_LINKS) {
        line += page.get(counted..at).unwrap_or_default().matches('\n').count() as u32;
        counted = counted.max(at);
        links.push(Link { line, ..link });
    }
    links
}

#[cfg(test)]
mod tests {
    use super::*;

    fn targets(page: &str) -> Vec<String> {
        links(page).into_iter().map(|link| link.target).collect()
    }

    #[test]
    fn links_come_in_order_with_their_lines() {
        let link = |target: &str, line, is_wiki| Link { target: target.into(), line, is_wiki };
        let page = "---\nsee: [[Up]]\n---\n[a](a.md) [[B]]\n\n![c](c.png)\n";
        let expected = [
            link("Up", 2, true),
            link("a.md", 4, false),
            link("B", 4, true),
            link("c.png", 6, false),
        ];
        assert_eq!(links(page), expected);
    }

    #[test]
    fn a_target_has_no_label_heading_or_escapes() {
        assert_eq!(targets("[[A|label]] [[B#Part]] [[C\\|in a table]]"), ["A", "B", "C"]);
        assert_eq!(targets("[a](my%20page.md#part) [b](b.md?raw)"), ["my page.md", "b.md"]);
        assert_eq!(targets("[a](%FF.md) [b][ref]\n\n[ref]: b.md"), ["%FF.md", "b.md"]);
    }

    #[test]
    fn what_leads_to_no_other_page_is_no_link() {
        for page in [
            "[a](https://example.com/a.md) [b](//example.com) [c](www.example.com)",
            "[a](mailto:ann@example.com) <ann@example.com>",
            "[a](#part) [[#Part]]",
            "`[[A]]`\n\n```\n[b](b.md)\n```",
        ] {
            assert_eq!(links(page), [], "{page}");
        }
    }

    #[test]
    fn links_past_the_limits_are_not_read() {
        assert_eq!(links(&"[[A]]\n".repeat(limits::PAGE_LINKS + 1)).len(), limits::PAGE_LINKS);
        assert_eq!(targets(&format!("[[{}]] [[B]]", "a".repeat(limits::PATH_BYTES + 1))), ["B"]);
    }
}
