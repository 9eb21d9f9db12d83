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
    only_proposes: bool,
    /// Why the page cannot be saved just now.
    obstacle: Option<String>,
    hidden: Hidden,
}

pub fn show(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let (path, is_sent) = (fields.page()?, fields.values.contains_key("text"));
    let page = match view.page(&path, None) {
        Err(_) if is_sent => None,
        page => Some(page?.page),
    };
    let stored = page.as_ref().map(|page| view.shown_text(page)).transpose()?.unwrap_or_default();
    let sent_base = fields.revision("base")?;
    let writer = match &page {
        Some(_) => writer(view, visitor, &path)?,
        None => Err("The page is no longer here. Copy your text before you leave.".into()),
    };
    let base = page.map(|page| page.revision).or(sent_base).unwrap_or_default();
    let editor = Editor {
        base,
        text: if is_sent { fields.text("text") } else { &stored },
        message: fields.text("message"),
        lines: is_sent.then(|| Lines::new(None).between(&stored, &typed_text(fields, &stored))),
        is_overtaken: sent_base.is_some_and(|sent| sent != base),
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
            let page = view.page(&fields.page()?, None)?.page;
            if page.revision != fields.required("base")? {
                return Err(changed_meanwhile(&page.path));
            }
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
