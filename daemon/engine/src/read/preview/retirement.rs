//! What retiring an agent would do. It is read from the very events that the rule would log.

use memhold_core::Result;
use memhold_core::events::Event;
use memhold_model::{AgentName, Path, limits};

use crate::read::view::View;

#[derive(Default)]
pub struct Retirement {
    /// The first of the pages and folders that go to the heir, of those that the caller may read.
    pub paths: Vec<Path>,
    pub has_more_paths: bool,
    /// How many private folders go to admin.
    pub private: usize,
    pub leases: usize,
    pub tokens: usize,
    /// The agents that it added, each with its new parent.
    pub adopted: Vec<(AgentName, AgentName)>,
}

pub fn preview_retirement(
    view: &View,
    name: &AgentName,
    heir: &AgentName,
    locks_out: bool,
) -> Result<Retirement> {
    let (rights, mut seen) = (view.rights()?, Retirement::default());
    for event in rights.retirement(name, heir, locks_out)? {
        match event {
            Event::AgentAdopted { agent, parent } => seen.adopted.push((agent, parent)),
            Event::TokensEnded { tokens, .. } => seen.tokens = tokens.len(),
            Event::LeaseEnded(lease, _) => seen.leases += usize::from(rights.reads(&lease.path)?),
            Event::Assigned(handover) => match view.state().folders.private_above(&handover.path) {
                Some(folder) => seen.private += usize::from(*folder == handover.path),
                None if !rights.reads(&handover.path)? => {}
                None if seen.paths.len() == limits::PREVIEWED_PATHS => seen.has_more_paths = true,
                None => seen.paths.push(handover.path),
            },
            _ => {}
        }
    }
    Ok(seen)
}
