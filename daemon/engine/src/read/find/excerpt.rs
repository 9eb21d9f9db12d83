//! Reading a part of a page, or its outline, so that a caller need not fetch a long page whole.

use memhold_core::Result;
use memhold_model::markdown::{Entry, Excerpt, Lines, outline};
use memhold_model::{Path, Revision, limits};

use crate::read::page::OwnedPage;
use crate::read::view::View;

pub enum Wanted {
    Lines(Lines),
    Section(String),
    Outline,
}

pub struct PageExcerpt {
    pub page: OwnedPage,
    /// With the outline, this is all of the page's lines, and `text` is empty.
    pub excerpt: Excerpt,
    pub text: String,
    pub outline: Vec<Entry>,
}

pub fn read_excerpt(
    view: &View,
    path: &Path,
    at: Option<Revision>,
    wanted: &Wanted,
) -> Result<PageExcerpt> {
    let page = view.page(path, at)?;
    let text = view.shown_text(&page.page)?;
    let excerpt = match wanted {
        Wanted::Lines(lines) => Excerpt::of_lines(&text, *lines),
        Wanted::Section(heading) => Excerpt::of_section(&text, heading),
        Wanted::Outline => {
            let (excerpt, outline) = (Excerpt::whole(&text), outline(&text));
            limits::check("the page", outline.len(), limits::OUTLINE_HEADINGS, "headings")?;
            return Ok(PageExcerpt { page, excerpt, text: String::new(), outline });
        }
    };
    let excerpt = excerpt.map_err(|why| why.with_path(path))?;
    let text = text[excerpt.span.clone()].to_owned();
    Ok(PageExcerpt { page, excerpt, text, outline: Vec::new() })
}
