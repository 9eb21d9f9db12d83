//! Renders a page as HTML, for `views/page.rs`. Nothing that a page says becomes markup of its own
//! choosing: HTML stays text, an image becomes a link, and a link leads only to a page, the web or
//! mail.

use std::collections::HashMap;

use memhold_core::Result;
use memhold_engine::Link;
use memhold_model::markdown::Markdown;
use memhold_model::{Path, fold, work};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use pulldown_cmark::{Alignment, CodeBlockKind, Event, LinkType, Options, Tag, TagEnd};

use super::html;

/// Resolving a link costs a lookup, so a page's later ones are left as text.
const LINKS: usize = 2000;
/// The parser can take a hundred times a page's size, so pages over this size take turns at it.
const LARGE_BYTES: usize = 64 << 10;
static RENDERING_LARGE: Mutex<()> = Mutex::new(());

/// Returns the id of a heading. A wiki link names one by its title, and a markdown link by the title in
/// lower case with hyphens, and both come to this.
fn heading_id(title: &str) -> String {
    let title = fold(title);
    let words = title.split(|c: char| c == '-' || c.is_whitespace());
    let words = words.map(|word| String::from_iter(word.chars().filter(|c| c.is_alphanumeric())));
    words.filter(|word| !word.is_empty()).fold("h".into(), |id, word| id + "-" + &word)
}

/// Returns the `#` and the id of the heading that a link names, or nothing. A block's `^` name is not one.
fn fragment(destination: &str) -> String {
    let target = destination.split('|').next().unwrap_or_default();
    let title = target.rsplit_once('#').map(|it| it.1).filter(|title| !title.starts_with('^'));
    let id = title.map(|title| heading_id(&percent_decode_str(title).decode_utf8_lossy()));
    html::text(id.map(|id| format!("#{id}")))
}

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
        Some(link) if link.target.is_empty() && !fragment(destination).is_empty() => {
            anchor(&fragment(destination), "")
        }
        Some(link) if is_to_page(&link) => match resolve(&link)? {
            Some(path) => anchor(&(html::place(&path) + &fragment(destination)), ""),
            None => (r#"<span class="dead" title="There is no such page">"#.into(), "</span>"),
        },
        _ => ("<span>".into(), "</span>"),
    })
}

fn is_to_page(link: &Link) -> bool {
    !(link.target.is_empty() || link.is_to_attachment())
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
    let (mut title, mut ids) = (None::<String>, HashMap::<String, usize>::new());
    let mut resolve = |link: &Link| {
        links += 1;
        if links <= LINKS { resolve(link) } else { Ok(None) }
    };
    let events = markdown.events(options).map(|(event, _)| -> Result<_> {
        if let (Some(title), Event::Text(text) | Event::Code(text)) = (&mut title, &event) {
            title.push_str(text);
        }
        Ok(match event {
            Event::Start(Tag::Heading { .. }) => {
                title = Some(String::new());
                event
            }
            Event::End(TagEnd::Heading(level)) => {
                let id = heading_id(&title.take().unwrap_or_default());
                let repeats = *ids.entry(id.clone()).and_modify(|count| *count += 1).or_default();
                let id = if repeats == 0 { id } else { format!("{id}-{repeats}") };
                let link =
                    format!(r##"<a class="anchor" id="{id}" href="#{id}" title="Link here">"##);
                Event::Html(format!("{link}</a></{level}>\n").into())
            }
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
                let is_page = Link::written(link_type, &dest_url).is_some_and(|it| is_to_page(&it));
                let what = if is_page { "embedded page" } else { "image" };
                Event::InlineHtml(format!(r#"{start}<span class="tag">{what}</span> "#).into())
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
