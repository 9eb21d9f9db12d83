//! The views of pools: how each is getting on, and its work by state with why each attempt ended.

use askama::Template;
use memhold_core::Result;
use memhold_core::events::Work;
use memhold_core::state::Counts;
use memhold_engine::read::{View, count_work, list_pools, list_work, work_message};
use memhold_model::markdown::one_line;
use memhold_model::{Path, Refusal, WorkState};

use super::{Title, manages};
use crate::console::render::events::{ending, timeline_url};
use crate::console::render::html::{self, Link, Who};
use crate::console::visit::fields::{Fields, Pager};
use crate::console::visit::frame::Screen;
use crate::console::visit::sign_in::Visitor;

const POOLS: u32 = 20;
const WORK: u32 = 100;

struct Pool {
    folder: Link,
    total: u64,
    /// Each state, its count, where its part of the bar starts, and the URL of its work.
    parts: Vec<(WorkState, u64, u64, String)>,
}

impl Pool {
    fn of((folder, counts): (Path, Counts)) -> Self {
        let (mut parts, mut total) = (Vec::new(), 0);
        for state in [WorkState::Done, WorkState::Failed, WorkState::Held, WorkState::Waiting] {
            let url = html::url("/work", &[("path", &folder), ("state", &state)]);
            parts.push((state, counts.get(state), total, url));
            total += counts.get(state);
        }
        let name = if folder.key().is_empty() { "In all" } else { folder.as_str() };
        Self { folder: html::link(name, html::at("/work", &folder)), total, parts }
    }
}

#[derive(Template)]
#[template(path = "pools.html")]
pub struct Pools {
    pools: Vec<Pool>,
    pager: Pager,
}

impl Pools {
    pub fn of(view: &View, fields: &Fields) -> Result<Self> {
        let part = list_pools(view, &fields.folder()?, &fields.paging(POOLS))?;
        let pager = fields.pager(&part.next_cursor);
        Ok(Self { pools: part.items.into_iter().map(Pool::of).collect(), pager })
    }
}

pub fn list(view: &View, _: &Visitor, fields: &Fields) -> Result<Screen> {
    Screen::new("Pools", Title::new("Pools").under("Leases", "/leases".to_owned()))?
        .and(fields.filter("Filter").text("Only in", "path", "a folder"))?
        .and_asked(Pools::of(view, fields))
}

pub fn state_of(fields: &Fields) -> Result<Option<WorkState>> {
    let unknown = |word: &str| Refusal::invalid(format!("{word:?} is no state of work"));
    fields.get("state", |word| WorkState::from_word(word).ok_or_else(|| unknown(word)))
}

/// Returns the buttons for the work at a path, or for all of one state in a folder.
fn buttons(view: &View, path: &Path, state: WorkState) -> Result<Vec<(&'static str, String)>> {
    let url = |act| html::url("/preview/work", &[("path", path), ("state", &state), ("act", &act)]);
    let [offer, withdraw] = match path.is_folder() {
        true => ["Offer all again", "Withdraw all"],
        false => ["Offer again", "Withdraw"],
    };
    let offer = (state == WorkState::Failed).then(|| (offer, url("offer")));
    let all = offer.into_iter().chain([(withdraw, url("withdraw"))]);
    Ok(if manages(view, path)? { all.collect() } else { Vec::new() })
}

struct Item {
    path: Link,
    state: WorkState,
    attempts: String,
    worker: Option<Who>,
    /// How the last attempt ended, if it left the work undone, and what was said then.
    ending: Option<(String, String)>,
    buttons: Vec<(&'static str, String)>,
}

impl Item {
    fn of(view: &View, work: &Work) -> Result<Self> {
        let (path, state) = (&work.path, work.state);
        let ended = work.ended.filter(|_| matches!(state, WorkState::Failed | WorkState::Waiting));
        let said = if ended.is_some() { work_message(view, path)? } else { None };
        Ok(Self {
            path: html::link(path, timeline_url(view, path)?.or(html::known_place(view, path)?)),
            state,
            attempts: format!("{} of {}", work.attempt, work.max_attempts),
            worker: work
                .claim
                .as_ref()
                .map(|claim| html::who(&claim.agent, claim.session.as_ref())),
            ending: ended
                .map(|how| (ending(how).0, html::text(said.map(|it| one_line(&it, 1000))))),
            buttons: buttons(view, path, state)?,
        })
    }
}

#[derive(Template)]
#[template(path = "work.html")]
struct Items {
    /// Each state with its count, as a link, and whether it is the one that is shown.
    tabs: Vec<(String, String, bool)>,
    items: Vec<Item>,
    pager: Pager,
}

pub fn work(view: &View, _: &Visitor, fields: &Fields) -> Result<Screen> {
    let (path, only) = (fields.path()?, state_of(fields)?);
    let part = list_work(view, &path, only, &fields.paging(WORK))?;
    let mut title = Title::new(format!("Work at {path}")).under("Pools", "/pools".to_owned());
    let mut states = Vec::new();
    if path.is_folder() {
        let counts = count_work(view, &path)?;
        let url = |state: &str| fields.with(&[("state", &state), ("cursor", &"")]);
        states.push(("All".into(), url(""), only.is_none()));
        for state in WorkState::ALL.iter().copied() {
            let name = format!("{} {state}", html::number(counts.get(state)));
            states.push((name, url(state.as_str()), only == Some(state)));
        }
        if let Some(state) = only.filter(|_| !part.items.is_empty()) {
            title.buttons = buttons(view, &path, state)?;
        }
    }
    let items = part.items.iter().map(|work| Item::of(view, work)).collect::<Result<_>>()?;
    Screen::new("Work", title)?.and(Items {
        tabs: states,
        items,
        pager: fields.pager(&part.next_cursor),
    })
}
