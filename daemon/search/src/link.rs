//! The links in a page: markdown's and `[[wiki links]]`, outside code.

use memhold_model::limits;
use memhold_model::markdown::split_front_matter;
use minicbor::{Decode, Encode};
use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, LinkType, Options, Parser, Tag};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Link {
    /// As it is written, without a label or a heading.
    #[n(0)]
    pub target: String,
    /// Counted from 1.
    #[n(1)]
    pub line: u32,
    #[n(2)]
    pub is_wiki: bool,
}

/// In a table the bar before a label is escaped.
fn wiki_target(written: &str) -> &str {
    written.split(['|', '#']).next().unwrap_or_default().trim_end_matches('\\').trim()
}

/// `None` if it leads outside.
fn markdown_target(written: &str) -> Option<String> {
    let is_scheme =
        |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    let has_scheme = written.split_once(':').is_some_and(|(name, _)| is_scheme(name));
    if has_scheme || written.starts_with("//") || written.starts_with("www.") {
        return None;
    }
    let path = written.split(['#', '?']).next()?;
    Some(percent_decode_str(path).decode_utf8().map_or_else(|_| path.into(), Into::into))
}

impl Link {
    /// A link as the markdown parser gives it, unless it leads outside.
    pub fn written(kind: LinkType, destination: &str) -> Option<Self> {
        let (target, is_wiki) = match kind {
            LinkType::WikiLink { .. } => (wiki_target(destination).to_owned(), true),
            LinkType::Email => return None,
            _ => (markdown_target(destination)?, false),
        };
        Some(Self { target, line: 0, is_wiki })
    }
}

/// In order. One that only names a heading of its own page is left out.
pub(crate) fn links(page: &str) -> Vec<Link> {
    if !page.contains('[') {
        return Vec::new();
    }
    let (yaml, body) = split_front_matter(page);
    let body_start = page.len() - body.len();
    let in_front =
        page[..body_start].match_indices("[[").filter(|_| yaml.len() <= limits::FRONT_MATTER_BYTES);
    let in_front = in_front.filter_map(|(at, _)| {
        let rest = &page[at + 2..body_start];
        let end = rest.find(['[', ']', '\n']).filter(|end| rest[*end..].starts_with("]]"))?;
        Some((at, wiki_target(&rest[..end]).to_owned(), true))
    });
    let options = Options::ENABLE_WIKILINKS | Options::ENABLE_FOOTNOTES;
    let in_body = Parser::new_ext(body, options).into_offset_iter().filter_map(|(event, span)| {
        let Event::Start(
            Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. },
        ) = event
        else {
            return None;
        };
        let Link { target, is_wiki, .. } = Link::written(link_type, &dest_url)?;
        Some((body_start + span.start, target, is_wiki))
    });
    let (mut line, mut counted) = (1, 0);
    let found = in_front.chain(in_body);
    let found = found.filter(|(_, target, _)| (1..=limits::PATH_BYTES).contains(&target.len()));
    let numbered = found.take(limits::PAGE_LINKS).map(|(at, target, is_wiki)| {
        line += page.get(counted..at).map_or(0, |between| between.matches('\n').count()) as u32;
        counted = counted.max(at);
        Link { target, line, is_wiki }
    });
    numbered.collect()
}
