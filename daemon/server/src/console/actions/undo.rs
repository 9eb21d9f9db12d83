//! Undoing what a session or an agent wrote.
//!
//! The limit and the button are in one form. If the limit is not the one that was previewed, the button
//! previews it and undoes nothing.

use std::time::Duration;

use askama::Template;
use memhold_core::Result;
use memhold_engine::read::{Filter, Moment, View};
use memhold_engine::undo::{self, Selection, Undo, UndoItem};
use memhold_model::{Revision, UndoAction};

use crate::console::render::html::{self, Link};
use crate::console::render::lines::Lines;
use crate::console::views::session;
use crate::console::visit::Done;
use crate::console::visit::fields::{Fields, Pager};
use crate::console::visit::form::Posted;
use crate::console::visit::frame::{Hidden, Screen};
use crate::console::visit::sign_in::Visitor;
use crate::wire;

const STEPS: usize = 50;

fn undo_of(view: &View, fields: &Fields) -> Result<Undo> {
    let filter =
        Filter { since: fields.moment("since", view.now())?, ..session::filter(view, fields)? };
    let selection = Selection { filter, commits: Vec::new() };
    Ok(Undo { selection, pin: None, cursor: fields.paging(0).cursor, size: wire::size })
}

struct Step {
    path: Link,
    action: String,
    lines: Lines,
    /// How many more lines change than an undo's preview lists.
    unlisted: usize,
    conflict: Option<String>,
    staying: Lines,
}

impl Step {
    fn of(view: &View, fields: &Fields, item: UndoItem) -> Result<Self> {
        let unlisted = |lines: &undo::Lines| lines.count - lines.listed.len();
        Ok(Self {
            path: html::path_link(view, &item.path)?,
            action: format!("{}{}", item.action, html::text(item.to.map(|to| format!(" to {to}")))),
            unlisted: unlisted(&item.removed) + unlisted(&item.restored),
            lines: fields
                .lines()
                .with("gone", item.removed.listed)
                .with("new", item.restored.listed),
            conflict: item.conflict.as_deref().map(html::sentence),
            staying: fields.lines().with("same", item.conflict_lines.listed),
        })
    }
}

#[derive(Template)]
#[template(path = "undo.html")]
struct Steps {
    /// Where the undo starts, as it was understood. The form sends this, because an age would have moved
    /// on by the time that it is applied.
    since: Option<Moment>,
    /// Whether the visitor must still say where to start, since an agent's whole past is rarely what is
    /// meant.
    needs_since: bool,
    steps: Vec<Step>,
    can_apply: bool,
    pin: Revision,
    pager: Pager,
}

impl Steps {
    fn of(view: &View, fields: &Fields) -> Result<Self> {
        let mut undo = undo_of(view, fields)?;
        let filter = &mut undo.selection.filter;
        let (since, needs_since) =
            (filter.since, filter.session.is_none() && filter.since.is_none());
        if needs_since {
            filter.since = Some(Moment::Revision(view.revision()));
        }
        let mut part = undo.preview_quickly(view, STEPS)?;
        // Steps that are done already come to nothing, so a part with no others is skipped.
        for _ in 0..20 {
            if part.items.is_empty() && !part.next_cursor.is_empty() {
                undo.cursor = part.next_cursor;
                part = undo.preview_quickly(view, 10 * STEPS)?;
            }
        }
        Ok(Self {
            since,
            needs_since,
            can_apply: !part.next_cursor.is_empty()
                || part.items.iter().any(|it| it.action != UndoAction::Skip),
            steps: part
                .items
                .into_iter()
                .map(|it| Step::of(view, fields, it))
                .collect::<Result<_>>()?,
            pin: part.as_of,
            pager: fields.pager(&part.next_cursor),
        })
    }

    fn exact_since(&self) -> String {
        match self.since {
            Some(Moment::Time(time)) => html::exact_time(time),
            Some(Moment::Revision(revision)) => revision.to_string(),
            None => String::new(),
        }
    }
}

#[derive(Template)]
#[template(path = "undo_form.html")]
struct UndoForm<'a> {
    fields: &'a Fields,
    steps: Option<&'a Steps>,
    message: String,
    hidden: Hidden,
}

fn url(fields: &Fields, since: &str) -> String {
    let (agent, session) = (fields.text("agent"), fields.text("session"));
    html::url("/undo", &[("agent", &agent), ("session", &session), ("since", &since)])
}

pub fn preview(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let (filter, steps) = (session::filter(view, fields)?, Steps::of(view, fields));
    let back = url(fields, &html::text(steps.as_ref().ok().map(Steps::exact_since)));
    let message = visitor.typed("message").unwrap_or_else(|| fields.text("why").to_owned());
    let form = UndoForm {
        fields,
        steps: steps.as_ref().ok(),
        message,
        hidden: visitor.hidden().back_to(back),
    };
    Screen::new("Undo", session::title(view, &filter, "/undo")?)?.and(form)?.and_asked(steps)
}

pub async fn apply(form: Posted) -> Result<Done> {
    let (fields, Visitor { engine, visit, .. }) = (&*form.fields, &form.visitor);
    let limit = fields.text("limit").trim();
    if fields.has("preview") || limit != fields.text("previewed").trim() {
        let text = "Nothing is undone yet. A new limit is previewed first.".to_owned();
        let why = html::url("", &[("why", &form.message())]).replacen('?', "&", 1);
        return Ok(Done { next: Some(url(fields, limit) + &why), is_partial: true, ..text.into() });
    }
    let mut undo = form.read(|view, _, fields| undo_of(view, fields)).await?;
    undo.pin = Some(fields.required("pin")?);
    let (mut steps, mut conflicts) = (0, 0);
    loop {
        let part =
            undo.clone().apply(engine, visit.caller.clone(), form.message(), None, Duration::ZERO);
        let part = part.await.map_err(|why| match steps {
            0 => why,
            steps => why.with_hint(format!(
                "{} done; preview the rest again",
                html::counted(steps, "step")
            )),
        })?;
        steps += part.items.iter().filter(|item| item.action != UndoAction::Skip).count();
        conflicts += part.items.iter().filter(|item| item.conflict.is_some()).count();
        undo.cursor = part.next_cursor;
        if undo.cursor.is_empty() {
            break;
        }
    }
    let left =
        (conflicts > 0).then(|| format!(", and {} left", html::counted(conflicts, "conflict")));
    let text = format!("{} undone{}.", html::counted(steps, "step"), html::text(left));
    Ok(Done { is_partial: conflicts > 0, ..text.into() })
}
