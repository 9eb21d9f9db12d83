//! Reading who is who and who has what: agents, owners, leases and folder settings.

use memhold_core::Result;
use memhold_core::events::{Lease, Settings, Timestamp};
use memhold_core::state::{Agent, Assignment};
use memhold_core::tables::{Order, Span};
use memhold_model::{AgentName, Level, Path};

use super::cursor::Cursor;
use super::paging::{Paging, Part, Size, keep};
use super::view::View;

pub struct AgentSeen {
    pub name: AgentName,
    pub added_by: Option<AgentName>,
    pub added: Timestamp,
    pub grants: Vec<(Path, Level)>,
    pub tokens: usize,
    pub expires: Option<Timestamp>,
    pub retired_to: Option<AgentName>,
    pub last_seen: Option<Timestamp>,
}

pub struct FolderSeen {
    pub owner: Option<AgentName>,
    pub own: Settings,
    pub effective: Settings,
}

fn agent_seen(view: &View, agent: &Agent) -> Result<AgentSeen> {
    let rights = view.rights()?;
    let grants = agent.grants.iter().map(|(folder, level)| Ok((folder.clone(), *level)));
    let grants = keep(grants, |(folder, _)| Ok(folder.key().is_empty() || rights.reads(folder)?));
    Ok(AgentSeen {
        name: agent.name.clone(),
        added_by: agent.added_by.clone(),
        added: agent.added,
        expires: agent.expires,
        retired_to: agent.retired_to.clone(),
        last_seen: view.reads.last_seen.get(&agent.name).map(|seen| *seen).or(agent.active),
        grants: grants.collect::<Result<_>>()?,
        tokens: agent
            .tokens
            .iter()
            .filter(|token| view.state().agents.token_works(**token, view.now))
            .count(),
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
    agent_seen(
        view,
        view.state().agents.get(name).map_or_else(|| view.state().agents.active(name), Ok)?,
    )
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
    let agents = view.state().agents.by_name.rows(&paging.cursor.rest_of(Span::all()));
    let agents = agents
        .filter(|agent| with_retired || agent.retired_to.is_none())
        .map(|agent| agent_seen(view, agent));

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
    let beneath =
        state.owners.by_path.rows(&paging.cursor.rest_of(Span::prefix(folder)), Order::Ascending);
    let rows = above.map(Ok).into_iter().chain(beneath.map(|row| Ok(Assignment::clone(&*row?))));
    let rows = keep(rows, |row| rights.reads(&row.path));
    Part::collect(rows, paging.limit(), |_| 0, |last| Cursor::after_key(last.path.key()))
}

pub fn get_lease(view: &View, path: &Path) -> Result<Option<Lease>> {
    view.rights()?.require_read(path)?;
    Ok(view.state().leases.get(path).cloned())
}

/// Each lease, with the number of requests that wait for it.
pub fn list_leases(view: &View, folder: &Path, paging: &Paging) -> Result<Part<(Lease, u32)>> {
    let rights = view.rights()?;
    let leases =
        view.state().leases.by_path.rows(&paging.cursor.rest_of(Span::prefix(folder))).map(
            |held| {
                Ok((
                    held.lease.clone(),
                    view.published.queues.get(&held.lease.path).copied().unwrap_or(0),
                ))
            },
        );
    let leases = keep(leases, |(lease, _)| rights.reads(&lease.path));
    Part::collect(leases, paging.limit(), |_| 0, |(last, _)| Cursor::after_key(last.path.key()))
}

pub fn get_folder(view: &View, folder: &Path) -> Result<FolderSeen> {
    let state = view.state();
    view.rights()?.require_read(folder)?;
    let own = state.folders.by_path.get(folder).copied().unwrap_or_default();
    Ok(FolderSeen { owner: state.owner(folder)?, own, effective: state.folders.settings(folder) })
}
