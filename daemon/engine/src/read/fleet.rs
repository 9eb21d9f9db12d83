//! Reading who is who and who has what: agents, owners, leases and folder settings. Each function
//! serves one of the server's calls, and leaves out the paths that its caller may not read.

use memhold_core::Result;
use memhold_core::events::{Lease, Settings, Timestamp};
use memhold_core::schedule::Waiter;
use memhold_core::state::{Agent, Assignment};
use memhold_core::tables::{Order, Span};
use memhold_model::{AgentName, Level, Path, Sha256, limits};

use super::cursor::Cursor;
use super::paging::{Paging, Part, Size, keep};
use super::view::View;
use crate::admit::Load;

pub struct AgentSeen {
    pub name: AgentName,
    pub added_by: Option<AgentName>,
    pub added: Timestamp,
    pub grants: Vec<(Path, Level)>,
    pub rights: Vec<(Path, Level)>,
    pub is_member: bool,
    pub tokens: usize,
    pub expires: Option<Timestamp>,
    pub retired_to: Option<AgentName>,
    pub last_seen: Option<Timestamp>,
    pub load: Option<Load>,
}

/// An agent's name, a session label and a few numbers take at most about this much of a reply.
const NAMES_BYTES: usize = 600;

pub struct LeaseSeen {
    pub lease: Lease,
    /// How many requests wait for it.
    pub waiters: usize,
    /// The first of those, in the order in which they will be served.
    pub waiting: Vec<Waiter>,
}

impl LeaseSeen {
    fn of(view: &View, lease: &Lease) -> Self {
        let queue = view.published.queues.get(&lease.path);
        let waiting = queue.into_iter().flat_map(|queue| queue.values()).take(limits::REPLY_ITEMS);
        let waiters = queue.map_or(0, |queue| queue.len());
        Self { lease: lease.clone(), waiters, waiting: waiting.cloned().collect() }
    }
}

pub struct FolderSeen {
    pub owner: Option<AgentName>,
    pub own: Settings,
    pub effective: Settings,
}

fn agent_seen(view: &View, agent: &Agent) -> Result<AgentSeen> {
    let rights = view.rights()?;
    let grants = agent.grants.iter().map(|(folder, level)| Ok((folder.clone(), *level)));
    let is_shown =
        |(folder, _): &(Path, Level)| Ok(folder.key().is_empty() || rights.reads(folder)?);
    let grants = keep(grants, is_shown);
    let in_effect = keep(rights.of_other(agent).in_effect()?.into_iter().map(Ok), is_shown);
    let works = |token: &&Sha256| view.state().agents.token_works(**token, view.now);
    Ok(AgentSeen {
        name: agent.name.clone(),
        added_by: agent.added_by.clone(),
        added: agent.added,
        expires: agent.expires,
        retired_to: agent.retired_to.clone(),
        last_seen: view.reads.accounts.last_seen(&agent.name).or(agent.active),
        load: view.reads.accounts.load(&agent.name),
        grants: grants.collect::<Result<_>>()?,
        rights: in_effect.collect::<Result<_>>()?,
        is_member: agent.is_member(),
        tokens: agent.tokens.iter().filter(works).count(),
    })
}

pub fn own_agent(view: &View) -> Result<AgentSeen> {
    agent_seen(view, view.rights()?.agent)
}

pub fn get_agent(view: &View, name: &AgentName) -> Result<AgentSeen> {
    let rights = view.rights()?;
    if name != rights.name() {
        rights.require_manager("look at other agents, or act for them")?;
    }
    let agents = &view.state().agents;
    // A retired agent is shown too. For a name that nobody has, `active` gives the refusal.
    agent_seen(view, agents.find(name)?.as_deref().map_or_else(|| agents.active(name), Ok)?)
}

pub fn list_agents(
    view: &View,
    with_retired: bool,
    paging: &Paging,
    size: Size<AgentSeen>,
) -> Result<Part<AgentSeen>> {
    if !view.rights()?.is_manager()? {
        return Ok(Part { items: vec![own_agent(view)?], next_cursor: Cursor::default() });
    }
    let agents = view.state().agents.rows(&paging.cursor.rest_of(Span::all()), with_retired);
    let agents = agents.map(|agent| agent_seen(view, &*agent?));
    Part::collect(agents, paging.limit(), size, |last| Cursor::after_key(last.name.key()))
}

pub fn get_assignment(view: &View, path: &Path) -> Result<Option<Assignment>> {
    view.rights()?.require_read(path)?;
    view.state().assignment(path)
}

pub fn list_owners(view: &View, folder: &Path, paging: &Paging) -> Result<Part<Assignment>> {
    let (state, rights) = (view.state(), view.rights()?);
    let above =
        state.assignment(folder)?.filter(|row| paging.cursor.is_empty() && row.path != *folder);
    let above = keep(above.map(Ok).into_iter(), |row| rights.reads(&row.path));
    let span = paging.cursor.rest_of(Span::prefix(folder));
    let scan = |span: &_| state.owners.by_path.rows(span, Order::Ascending);
    let beneath = rights.readable(span, scan, |row| &row.path);
    let rows = above.chain(beneath.map(|row| Ok(Assignment::clone(&*row?))));
    Part::collect(rows, paging.limit(), |_| 0, |last| Cursor::after_key(last.path.key()))
}

pub fn get_lease(view: &View, path: &Path) -> Result<Option<LeaseSeen>> {
    view.rights()?.require_read(path)?;
    Ok(view.state().leases.get(path).map(|lease| LeaseSeen::of(view, lease)))
}

pub fn list_leases(view: &View, folder: &Path, paging: &Paging) -> Result<Part<LeaseSeen>> {
    let rights = view.rights()?;
    let span = paging.cursor.rest_of(Span::prefix(folder));
    let scan = |span: &_| view.state().leases.by_path.rows(span).map(Ok);
    let rows = rights.readable(span, scan, |held| &held.lease.path);
    let leases = rows.map(|held| Ok(LeaseSeen::of(view, &held?.lease)));
    let size = |it: &LeaseSeen| it.lease.path.as_str().len() + NAMES_BYTES * (1 + it.waiting.len());
    Part::collect(leases, paging.limit(), size, |last| Cursor::after_key(last.lease.path.key()))
}

/// Returns whether the caller may revoke an agent's tokens and retire it.
pub fn answers_for(view: &View, name: &AgentName) -> Result<bool> {
    Ok(!name.is_admin() && view.rights()?.answers_for(name)?)
}

pub fn get_folder(view: &View, folder: &Path) -> Result<FolderSeen> {
    let state = view.state();
    view.rights()?.require_read(folder)?;
    let own = state.folders.by_path.get(folder).copied().unwrap_or_default();
    Ok(FolderSeen { owner: state.owner(folder)?, own, effective: state.folders.settings(folder) })
}
