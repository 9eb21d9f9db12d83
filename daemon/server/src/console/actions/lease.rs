//! Breaking a lease. If it is a claim, that also ends an attempt at the work.

use memhold_core::Result;
use memhold_core::events::{Event, Transition};
use memhold_core::rules::{Command, LeaseCommand, commit_message};
use memhold_engine::read::{View, get_lease};
use memhold_model::Fence;

use super::preview::{Effect, Form};
use crate::console::render::html;
use crate::console::views::{Title, manages, unfinished_work};
use crate::console::visit::Done;
use crate::console::visit::fields::Fields;
use crate::console::visit::form::Posted;
use crate::console::visit::frame::Screen;
use crate::console::visit::sign_in::Visitor;

pub fn preview(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let path = fields.page()?;
    let screen = Screen::new("Break", Title::new(&path).under("Leases", "/leases".to_owned()))?;
    let Some(seen) = get_lease(view, &path)? else {
        return screen
            .and(Effect::of("It has no lease now, so there is none to break.").alone(fields));
    };
    let lease = &seen.lease;
    let session = html::text(lease.session.as_ref().map(|session| format!(" in {session}")));
    let (holder, held) = (&lease.agent, html::span(view.now().since(lease.granted)));
    let mut effect = Effect::of(format!(
        "{holder}{session} has held this lease for {held}. Its next write under it will be refused."
    ));
    effect.sentences.push(match seen.waiting.first() {
        Some(next) => format!(
            "{} can go on, first one of {}.",
            html::counted(seen.waiters, "waiting call"),
            next.agent
        ),
        None => "Nobody waits for it.".into(),
    });
    if let Some(work) = unfinished_work(view, &path)? {
        let (attempt, last) = (work.attempt, work.max_attempts);
        let then =
            if attempt < last { "is offered again" } else { "fails until it is offered again" };
        effect.sentences.push(format!(
            "The lease is a claim on work. Attempt {attempt} of {last} ends undone, and the \
             work {then}."
        ));
    }
    if !manages(view, &path)? {
        return screen
            .and(Effect::of("Only a manager of the page can break its lease.").alone(fields));
    }
    let form = Form::new(visitor, "/break", "Break the lease", "/leases".into()).dangerous();
    let form = form.field("path", &path).field("fence", lease.fence);
    screen.and(effect.with(form.input("Why, for the log", "message", ""), fields))
}

pub async fn apply(form: Posted) -> Result<Done> {
    let path = form.fields.page()?;
    let fence = Some(Fence(form.fields.required("fence")?.0));
    let command =
        LeaseCommand::Break { path: path.clone(), fence, message: commit_message(form.message())? };
    let record = form.submit(Command::Lease(command)).await?;
    let work = record.events.iter().find_map(|event| match event {
        Event::Work(it) if it.transition == Transition::Fail => Some(" Its work has failed."),
        Event::Work(_) => Some(" Its work is on offer again."),
        _ => None,
    });
    Ok(format!("The lease on {path} is broken.{}", html::text(work)).into())
}
