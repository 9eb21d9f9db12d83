//! Reading who is who and who has what: agents, owners, leases and folder settings.

use memhold_core::agent::Agent;
use memhold_core::folder::Settings;
use memhold_core::lease::Lease;
use memhold_core::owner::Assignment;
use memhold_core::table::{Order, Span};
use memhold_core::{Result, Timestamp};
use memhold_model::{AgentName, Level, Path};

use super::{Paging, Part, View, keep};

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

pub struct Store {
    pub pages: u64,
    pub log_bytes: u64,
    pub quota_bytes: Option<u64>,
    pub retention: Option<std::time::Duration>,
    /// The last change was refused for lack of room.
    pub is_full: bool,
}

pub struct FolderSeen {
    pub owner: Option<AgentName>,
    pub own: Settings,
    pub effective: Settings,
}

impl Paging {
    /// The keys under `prefix` that follow the cursor. A `/` leads the key in the cursor, because
    /// the root's key is empty.
    pub(super) fn span(&self, prefix: &str) -> Span {
        let span = Span::prefix(prefix);
        self.cursor.strip_prefix('/').into_iter().fold(span, Span::after)
    }
}

impl View {
    /// Only admin is told.
    pub fn store(&self) -> Result<Option<Store>> {
        let shared = &self.engine.0;
        Ok(self.rights()?.name().is_admin().then(|| Store {
            pages: self.state().reached.pages,
            log_bytes: shared.log.bytes(),
            quota_bytes: shared.quota_bytes,
            retention: shared.retention,
            is_full: match shared.leads() {
                true => shared.metrics.store_full.get() > 0,
                false => shared.quota_bytes.is_some_and(|quota| shared.log.bytes() >= quota),
            },
        }))
    }

    fn seen(&self, agent: &Agent) -> Result<AgentSeen> {
        let rights = self.rights()?;
        let grants = agent.grants.iter().map(|(folder, level)| Ok((folder.clone(), *level)));
        let grants =
            keep(grants, |(folder, _)| Ok(folder.key().is_empty() || rights.reads(folder)?));
        Ok(AgentSeen {
            name: agent.name.clone(),
            added_by: agent.added_by.clone(),
            added: agent.added,
            expires: agent.expires,
            retired_to: agent.retired_to.clone(),
            last_seen: self.engine.0.seen.get(&agent.name).map(|seen| *seen).or(agent.active),
            grants: grants.collect::<Result<_>>()?,
            tokens: agent
                .tokens
                .iter()
                .filter(|token| self.state().token_works(**token, self.now))
                .count(),
        })
    }

    pub fn me(&self) -> Result<AgentSeen> {
        self.seen(self.rights()?.agent)
    }

    pub fn agent(&self, name: &AgentName) -> Result<AgentSeen> {
        let rights = self.rights()?;
        if name != rights.name() {
            rights.require_manager("look at other agents, or act for them")?;
        }
        self.seen(self.state().agents.get(name.key()).map_or_else(|| self.state().agent(name), Ok)?)
    }

    pub fn agents(&self, with_retired: bool, paging: &Paging) -> Result<Part<AgentSeen>> {
        if !self.rights()?.is_manager()? {
            return Ok(Part { items: vec![self.me()?], next_cursor: String::new() });
        }
        let agents = self.state().agents.rows(&paging.span(""));
        let agents = agents
            .filter(|agent| with_retired || agent.retired_to.is_none())
            .map(|agent| self.seen(agent));
        let bytes = |agent: &AgentSeen| {
            900 + agent.grants.iter().map(|(folder, _)| folder.as_str().len() + 16).sum::<usize>()
        };
        Part::collect(agents, paging.limit(), bytes, |last| format!("/{}", last.name.key()))
    }

    pub fn assignment(&self, path: &Path) -> Result<Option<Assignment>> {
        self.rights()?.require_read(path)?;
        self.state().assignment(path)
    }

    pub fn owners(&self, folder: &Path, paging: &Paging) -> Result<Part<Assignment>> {
        let (state, rights) = (self.state(), self.rights()?);
        let above =
            state.assignment(folder)?.filter(|row| paging.cursor.is_empty() && row.path != *folder);
        let beneath = state.owners.rows(&paging.span(folder.key()), Order::Ascending);
        let rows =
            above.map(Ok).into_iter().chain(beneath.map(|row| Ok(Assignment::clone(&*row?))));
        let rows = keep(rows, |row| rights.reads(&row.path));
        Part::collect(rows, paging.limit(), |_| 0, |last| format!("/{}", last.path.key()))
    }

    pub fn lease(&self, path: &Path) -> Result<Option<Lease>> {
        self.rights()?.require_read(path)?;
        Ok(self.state().lease(path).cloned())
    }

    /// Each lease, with the number of requests that wait for it.
    pub fn leases(&self, folder: &Path, paging: &Paging) -> Result<Part<(Lease, u32)>> {
        let rights = self.rights()?;
        let leases = self.state().leases.rows(&paging.span(folder.key())).map(|held| {
            Ok((
                held.lease.clone(),
                self.published.queues.get(&held.lease.path).copied().unwrap_or(0),
            ))
        });
        let leases = keep(leases, |(lease, _)| rights.reads(&lease.path));
        Part::collect(leases, paging.limit(), |_| 0, |(last, _)| format!("/{}", last.path.key()))
    }

    pub fn folder(&self, folder: &Path) -> Result<FolderSeen> {
        let state = self.state();
        self.rights()?.require_read(folder)?;
        let own = state.folders.get(folder.key()).copied().unwrap_or_default();
        Ok(FolderSeen { owner: state.owner(folder)?, own, effective: state.settings(folder) })
    }
}
