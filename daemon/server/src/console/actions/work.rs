//! Offering failed work again, and withdrawing work: at one page, or all of one state in a folder.

use memhold_core::Result;
use memhold_core::events::Work;
use memhold_core::rules::{Command, PoolCommand};
use memhold_engine::read::{Paging, View, list_work};
use memhold_model::{Path, WorkState, limits};

use super::preview::{Effect, Form};
use crate::console::render::html;
use crate::console::views::{Title, manages, pool};
use crate::console::visit::Done;
use crate::console::visit::fields::Fields;
use crate::console::visit::form::Posted;
use crate::console::visit::frame::Screen;
use crate::console::visit::sign_in::Visitor;

fn is_offer(fields: &Fields) -> bool {
    fields.text("act") == "offer"
}

fn plan(view: &View, fields: &Fields) -> Result<(Vec<Path>, Effect)> {
    let state = if is_offer(fields) { Some(WorkState::Failed) } else { pool::state_of(fields)? };
    let part = list_work(view, &fields.path()?, state, &Paging::default())?;
    let mut chosen = part.items;
    chosen.retain(|work| manages(view, &work.path) == Ok(true));
    let count = html::counted(chosen.len(), "page");
    let mut effect = Effect::of(match is_offer(fields) {
        _ if chosen.is_empty() => "No such work that you manage is here now.".into(),
        true => format!(
            "This offers {count} again, with {} more attempts for each. What earlier attempts \
             wrote stays.",
            limits::POOL_ATTEMPTS_DEFAULT
        ),
        false => format!("This takes {count} out of the pool. What was written stays."),
    });
    let held = chosen.iter().filter(|work| work.state == WorkState::Held).count();
    if held > 0 {
        let claims = html::counted(held, "claim");
        effect.sentences.push(format!("It breaks {claims}, whose workers can then write no more."));
    }
    if !part.next_cursor.is_empty() {
        effect.sentences.push("There is more such work. Do this again for the rest.".into());
    }
    let item =
        |work: &Work| format!("{}: {}, after attempt {}", work.path, work.state, work.attempt);
    effect.items.extend(chosen.iter().map(item));
    Ok((chosen.into_iter().map(|work| work.path).collect(), effect))
}

pub fn preview(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let (path, (paths, effect)) = (fields.path()?, plan(view, fields)?);
    let (name, back) =
        (if is_offer(fields) { "Offer again" } else { "Withdraw" }, html::at("/work", &path));
    let screen =
        Screen::new(name, Title::new(name).under(format!("Work at {path}"), back.clone()))?;
    let form = Form::new(visitor, "/work", name, back);
    let form = if is_offer(fields) { form } else { form.dangerous() };
    let form =
        ["path", "state", "act"].into_iter().fold(form, |form, it| form.field(it, fields.text(it)));
    screen.and(if paths.is_empty() { effect.alone(fields) } else { effect.with(form, fields) })
}

pub async fn apply(form: Posted) -> Result<Done> {
    let (paths, effect) = form.read(|view, _, fields| plan(view, fields)).await?;
    effect.check_shown(&form.fields)?;
    let (count, attempts) = (html::counted(paths.len(), "page"), limits::POOL_ATTEMPTS_DEFAULT);
    let (command, news) = match is_offer(&form.fields) {
        _ if paths.is_empty() => return Ok(effect.sentences.concat().into()),
        true => (PoolCommand::Offer { paths, attempts, only_new: false }, "offered again"),
        false => (PoolCommand::Withdraw { paths }, "withdrawn"),
    };
    form.submit(Command::Pool(command)).await?;
    Ok(format!("{count} {news}.").into())
}
