//! Handles the forms that change something. Each form names the version that its visitor saw, so
//! one that is sent late or twice does no harm.

use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use memhold_core::Result;
use memhold_core::rules::{
    Assign, Beneath, Change, Command, Commit, Expected, Kind, LeaseCommand, OwnerCommand,
    ProposalCommand, Propose, commit_message,
};
use memhold_engine::proposal::Accept;
use memhold_model::{Base, Fence, Level, Path, Reason, Refusal, UndoAction};

use super::views::{self, session};
use crate::console::render::html;
use crate::console::visit::form::Posted;
use crate::console::visit::sign_in::Visitor;

pub async fn break_lease(form: Posted) -> Response {
    let done = async {
        let path = form.fields.page()?;
        let fence = Some(Fence(form.fields.required("fence")?.0));
        let news = format!("The lease on {path} is broken.");
        let message = commit_message(form.message())?;
        form.submit(Command::Lease(LeaseCommand::Break { path, fence, message })).await?;
        Ok(news)
    };
    form.finish(done.await)
}

pub async fn assign(form: Posted) -> Response {
    let done = async {
        let path = Path::parse(form.fields.text("path"))?;
        let agent =
            form.fields.agent("agent")?.ok_or_else(|| Refusal::invalid("no agent is named"))?;
        let news = format!("{path} now belongs to {agent}.");
        let expected = Expected::Owner(form.fields.agent("owner")?);
        let assign = Assign { path, agent, expected, beneath: Beneath::Keep };
        form.submit(Command::Owner(OwnerCommand::Assign(vec![assign]))).await?;
        Ok(news)
    };
    form.finish(done.await)
}

/// Brings back an earlier version's text. Only a page's owner writes it, so anyone else proposes
/// the revert, and a manager accepts that proposal at once.
pub async fn revert(form: Posted) -> Response {
    let done = async {
        let path = form.fields.page()?;
        let (to, base) = (form.fields.required("to")?, form.fields.required("base")?);
        let at = path.clone();
        let rights = form.visitor.read(move |view, visitor| {
            // A proposal would be merged with changes that the visitor has not seen.
            if view.page(&at, None).is_ok_and(|now| now.page.revision != base) {
                return Err(Refusal::new(Reason::Conflict, format!("{at} has changed meanwhile")));
            }
            Ok((views::owns(view, visitor, &at)?, view.level(&at)? == Level::Manage))
        });
        let (owns, manages) = rights.await?;
        let news = format!("{path} has the text of revision {to} again.");
        let kind = Kind::Revert { to };
        let base = Some(Base::Revision(base));
        let change = Change { path, kind, base, fence: None, done: false };
        let message = Some(form.message()).filter(|message| !message.is_empty());
        let message = message.unwrap_or_else(|| format!("Revert to revision {to}"));
        let commit = Commit::of(vec![change], Vec::new(), message, None)?;
        if owns {
            return form.submit(Command::Commit(commit)).await.map(|_| news);
        }
        let propose = Propose { accepts: manages, ..Propose::of(commit) };
        form.submit(Command::Proposal(ProposalCommand::Propose(propose))).await?;
        Ok(if manages { news } else { "The revert is proposed to the page's owner.".into() })
    };
    form.finish(done.await)
}

pub async fn decide(form: Posted) -> Response {
    let done = async {
        let Visitor { engine, visit, .. } = &form.visitor;
        let id = form.fields.required("id")?;
        let message = commit_message(form.message())?;
        if form.fields.text("decision") != "accept" {
            let end = ProposalCommand::End { id, is_stale: false, message };
            form.submit(Command::Proposal(end)).await?;
            return Ok(format!("Proposal {id} is closed."));
        }
        let shown = Some(form.fields.text("shown").to_owned());
        let message = form.message();
        let accept = Accept { id, shown, fences: Vec::new(), message, wait: Duration::ZERO };
        let revision = accept.run(engine, visit.caller.clone(), None, Duration::ZERO).await?;
        Ok(format!("Proposal {id} is accepted, as revision {revision}."))
    };
    form.finish(done.await)
}

async fn undo_all(form: &Posted) -> Result<String> {
    let Visitor { engine, visit, .. } = &form.visitor;
    let mut undo = session::undo_of(&form.fields, engine.now())?;
    undo.pin = Some(form.fields.required("pin")?);
    let (mut steps, mut conflicts) = (0, 0);
    loop {
        let part =
            undo.clone().apply(engine, visit.caller.clone(), form.message(), None, Duration::ZERO);
        let part = part.await.map_err(|why| match steps {
            0 => why,
            steps => why.with_hint(format!("{steps} steps were done; preview the rest again")),
        })?;
        steps += part.items.iter().filter(|item| item.action != UndoAction::Skip).count();
        conflicts += part.items.iter().filter(|item| item.conflict.is_some()).count();
        undo.cursor = part.next_cursor;
        if undo.cursor.is_empty() {
            break;
        }
    }
    let done = format!("{} undone", html::counted(steps, "step"));
    if conflicts == 0 {
        return Ok(format!("{done}."));
    }
    let message = format!("{done}, and {} left", html::counted(conflicts, "conflict"));
    Err(Refusal::new(Reason::Conflict, message).with_hint("what is left is shown below"))
}

/// Applies an undo in a task of its own, so that it goes on to its end even if the browser does not
/// wait.
pub async fn undo(form: Posted) -> Response {
    let task = tokio::spawn(async move { form.finish(undo_all(&form).await) });
    task.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}
