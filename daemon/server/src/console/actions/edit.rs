//! Editing a page's text. The editor's own request answers a preview or a refusal, so that what was typed
//! is never lost, and never kept in the daemon.

use askama::Template;
use axum::response::Response;
use memhold_core::Result;
use memhold_core::rules::{Hashed, Kind};
use memhold_engine::read::View;
use memhold_model::markdown::line_end;
use memhold_model::{Path, Revision};

use super::write::{changed_meanwhile, write, writer};
use crate::console::render::html;
use crate::console::render::lines::Lines;
use crate::console::views::page::Present;
use crate::console::views::{Heading, Writer};
use crate::console::visit::fields::Fields;
use crate::console::visit::form::Posted;
use crate::console::visit::frame::{Hidden, Screen, Section};
use crate::console::visit::sign_in::Visitor;
use crate::console::visit::{Done, News};

/// A browser ends every line with CRLF. This gives them the ending that the page has.
fn typed_text(fields: &Fields, stored: &str) -> String {
    let has_bare_returns = stored.contains('\r') && !stored.contains('\n');
    let ending = if has_bare_returns { "\r" } else { line_end(stored).unwrap_or("\n") };
    fields.text("text").replace("\r\n", "\n").replace('\n', ending)
}

#[derive(Template)]
#[template(path = "edit.html")]
struct Editor<'a> {
    path: Path,
    base: Revision,
    text: &'a str,
    message: &'a str,
    /// What saving would change, once the visitor has sent the text.
    lines: Option<Lines>,
    /// The page has changed since the visitor began.
    is_overtaken: bool,
    moved_from: Option<Path>,
    is_gone: bool,
    only_proposes: bool,
    /// Why the page cannot be saved just now.
    obstacle: Option<String>,
    hidden: Hidden,
}

pub fn show(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let (path, is_sent) = (fields.page()?, fields.values.contains_key("text"));
    let sent_base = fields.revision("base")?.filter(|_| is_sent);
    // The text is for the page that the visitor began with, wherever that is now.
    let began = sent_base.map(|base| view.page(&path, Some(base))).transpose()?;
    let page = match &began {
        Some(then) => Present::of(view, &then.page)?.and_then(|present| present.page),
        None => Some(view.page(&path, None)?.page),
    };
    let moved_from = page.as_ref().filter(|page| page.path != path).map(|_| path.clone());
    let path = page.as_ref().map_or(path, |page| page.path.clone());
    let stored = page.as_ref().map(|page| view.shown_text(page)).transpose()?.unwrap_or_default();
    let writer = match &page {
        Some(_) => writer(view, visitor, &path)?,
        None => Err("The page has been deleted, or moved where you may not read it. \
                     Copy your text before you leave."
            .into()),
    };
    let is_overtaken = page
        .as_ref()
        .zip(began)
        .is_some_and(|(now, then)| now.content.sha256 != then.page.content.sha256);
    let base = page.as_ref().map(|page| page.revision).or(sent_base).unwrap_or_default();
    let editor = Editor {
        base,
        text: if is_sent { fields.text("text") } else { &stored },
        message: fields.text("message"),
        lines: (is_sent && page.is_some())
            .then(|| Lines::new(None).between(&stored, &typed_text(fields, &stored))),
        is_overtaken,
        moved_from,
        is_gone: page.is_none(),
        only_proposes: writer == Ok(Writer::Proposer),
        obstacle: writer.err(),
        hidden: visitor.hidden().back_to(html::place(&path)).again_at(String::new()),
        path: path.clone(),
    };
    Screen::new("Edit", Heading::of(view, visitor, &path, "/edit")?)?.and(editor)
}

async fn apply(form: Posted) -> Result<Done> {
    let text = form
        .read(|view, _, fields| {
            let (path, base) = (fields.page()?, fields.required("base")?);
            let page = view.page(&path, None).ok().map(|it| it.page);
            let page =
                page.filter(|it| it.revision == base).ok_or_else(|| changed_meanwhile(&path))?;
            let stored = view.shown_text(&page)?;
            let text = typed_text(fields, &stored);
            Ok((text != *stored).then(|| Hashed::changed_from(&stored, text)))
        })
        .await?;
    let Some(text) = text else {
        return Ok("The text is the same, so nothing was saved.".to_owned().into());
    };
    let news = format!("{} is saved.", form.fields.page()?);
    write(&form, Kind::Replace(text), "Edited in the console".into(), news).await
}

pub async fn save(form: Posted) -> Response {
    if !form.fields.has("preview") {
        match form.run(apply).await {
            Ok(done) => return form.finish(Ok(done)),
            outcome => {
                *form.visitor.visit.news.lock() = Some(News { outcome, typed: Default::default() })
            }
        }
    }
    form.visitor.clone().show(Section::Pages, show, Fields::clone(&form.fields)).await
}
