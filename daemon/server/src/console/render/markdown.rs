//! Renders a page as HTML, for `views/page.rs`. Nothing that a page says becomes markup of its own
//! choosing: HTML stays text, an image becomes a link, and a link leads only to a page, the web or
//! mail.

use memhold_core::Result;
use memhold_engine::Link;
use memhold_model::markdown::Markdown;
use memhold_model::{Path, work};
use parking_lot::Mutex;
use pulldown_cmark::{Alignment, CodeBlockKind, Event, LinkType, Options, Tag, TagEnd};

use super::html;

/// Resolving a link costs a lookup, so a page's later ones are left as text.
const LINKS: usize = 2000;
/// The parser can take a hundred times a page's size, so pages over this size take turns at it.
const LARGE_BYTES: usize = 64 << 10;
static RENDERING_LARGE: Mutex<()> = Mutex::new(());

/// Returns the HTML that takes the place of a link's start and of its end.
fn link(
    kind: LinkType,
    destination: &str,
    resolve: &mut impl FnMut(&Link) -> Result<Option<Path>>,
) -> Result<(String, &'static str)> {
    let anchor = |url: &str, rest: &str| {
        let Ok(url) = askama::filters::escape(url, askama::filters::Html);
        (format!(r#"<a href="{url}"{rest}>"#), "</a>")
    };
    let outside = r#" class="outside" rel="noopener noreferrer nofollow""#;
    let scheme = destination.split_once(':').map(|(scheme, _)| scheme.to_lowercase());
    Ok(match Link::written(kind, destination) {
        None if kind == LinkType::Email => anchor(&format!("mailto:{destination}"), outside),
        None if matches!(scheme.as_deref(), Some("http" | "https" | "mailto")) => {
            anchor(destination, outside)
        }
        Some(link) if !(link.target.is_empty() || link.is_to_attachment()) => match resolve(&link)?
        {
            Some(path) => anchor(&html::place(&path), ""),
            None => (r#"<span class="dead" title="There is no such page">"#.into(), "</span>"),
        },
        _ => ("<span>".into(), "</span>"),
    })
}

pub fn render(body: &str, resolve: impl Fn(&Link) -> Result<Option<Path>>) -> Result<String> {
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_STRIKETHROUGH
        | Options::ENABLE_TASKLISTS
        | Options::ENABLE_FOOTNOTES
        | Options::ENABLE_WIKILINKS;
    let _turn = (body.len() > LARGE_BYTES).then(|| RENDERING_LARGE.lock());
    // The visitor may have gone meanwhile.
    work::step_text(body.len())?;
    let markdown = Markdown::new(body);
    let mut ends = Vec::new();
    let mut links = 0;
    let mut resolve = |link: &Link| {
        links += 1;
        if links <= LINKS { resolve(link) } else { Ok(None) }
    };
    let events = markdown.events(options).map(|(event, _)| -> Result<_> {
        Ok(match event {
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            Event::Start(Tag::HtmlBlock) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
            // A code block's language would be a class, and a column's alignment a style.
            Event::Start(Tag::CodeBlock(_)) => {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))
            }
            Event::Start(Tag::Table(columns)) => {
                Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))
            }
            Event::Start(Tag::Link { link_type, dest_url, .. }) => {
                let (start, end) = link(link_type, &dest_url, &mut resolve)?;
                ends.push(end);
                Event::InlineHtml(start.into())
            }
            Event::Start(Tag::Image { link_type, dest_url, .. }) => {
                let (start, end) = link(link_type, &dest_url, &mut resolve)?;
                ends.push(end);
                Event::InlineHtml(format!(r#"{start}<span class="tag">image</span> "#).into())
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                Event::InlineHtml(ends.pop().unwrap_or_default().into())
            }
            // Agents write a fact a line, and rarely mean two lines as one.
            Event::SoftBreak => Event::HardBreak,
            event => event,
        })
    });
    let mut page = String::with_capacity(2 * body.len());
    let mut failure = None;
    let events = events.map_while(|event| event.map_err(|why| failure = Some(why)).ok());
    pulldown_cmark::html::push_html(&mut page, events);
    failure.map_or(Ok(page), Err)
}
