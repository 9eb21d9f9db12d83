//! What giving a page or a folder to an agent would do. A page that an agent created has an assignment
//! of its own, which outranks its folder's, so giving away a folder alone can hand over nothing.

use memhold_core::Result;
use memhold_core::events::Lease;
use memhold_core::state::Assignment;
use memhold_core::tables::{Order, Span};
use memhold_model::{AgentName, Level, Path};

use crate::read::view::View;

/// Counting pages stops here.
const COUNTED_PAGES: usize = 20_000;

#[derive(Default)]
pub struct Handover {
    /// Others' assignments beneath the folder, which would end. Those in private folders never do.
    pub taken: Vec<Assignment>,
    /// The leases that would end, each with whether it is a claim on work.
    pub leases: Vec<(Lease, bool)>,
    pub pages: usize,
    pub has_more_pages: bool,
    /// How many of those pages the agent owns now, and how many it would own.
    pub owned_now: usize,
    pub owned_then: usize,
}

/// With `takes`, others' assignments beneath a folder end. Without it they stay.
pub fn preview_handover(
    view: &View,
    path: &Path,
    agent: &AgentName,
    takes: bool,
) -> Result<Handover> {
    let (state, rights) = (view.state(), view.rights()?);
    rights.require(Level::Manage, path)?;
    state.agents.active(agent)?;
    let is_in_private =
        |inner: &Path| state.folders.private_above(inner).is_some_and(|it| !it.covers(path));
    let is_beneath = |row: &Assignment| row.path != *path && path.covers(&row.path);
    let changes_hands = |page: &Path| -> Result<bool> {
        Ok(match state.assignment(page)? {
            Some(row) if is_beneath(&row) => takes && !is_in_private(&row.path),
            Some(_) => true,
            None => state.pool.unfinished(page)?.is_none(),
        })
    };

    let mut seen = Handover::default();
    for page in view.readable_pages(Span::at(path))? {
        if seen.pages == COUNTED_PAGES {
            seen.has_more_pages = true;
            break;
        }
        let page = &page?.path;
        let is_owned = state.owner(page)?.as_ref() == Some(agent);
        // Claimed work goes back to the pool when its lease ends.
        let is_gained = changes_hands(page)? && state.pool.unfinished(page)?.is_none();
        seen.pages += 1;
        seen.owned_now += usize::from(is_owned);
        seen.owned_then += usize::from(is_owned || is_gained);
    }
    if takes {
        let scan = |span: &_| state.owners.by_path.rows(span, Order::Ascending);
        for row in rights.readable(Span::at(path), scan, |row| &row.path) {
            let row = row?;
            if is_beneath(&row) && row.owner != *agent && !is_in_private(&row.path) {
                seen.taken.push(Assignment::clone(&row));
            }
        }
    }
    for lease in state.leases.by_path.rows(&Span::at(path)).map(|live| &live.lease) {
        if lease.agent != *agent && rights.reads(&lease.path)? && changes_hands(&lease.path)? {
            seen.leases.push((lease.clone(), state.pool.unfinished(&lease.path)?.is_some()));
        }
    }
    Ok(seen)
}
