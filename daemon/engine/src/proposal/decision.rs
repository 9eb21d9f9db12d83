//! Telling an author what became of its proposals. `status`, the brief and the model's tools all
//! say it in the words that are chosen here.
//!
//! The daemon does not know what an agent has read. So it reports each decision for a week, and for
//! as long afterwards as the agent has not been active. A caller that remembers passes a cursor.

use memhold_core::Result;
use memhold_core::events::{Header, Text};
use memhold_core::state::Ending;
use memhold_core::tables::Order;
use memhold_model::markdown::one_line;
use memhold_model::{Path, ProposalState, Revision, limits};

use super::part::left_out;
use crate::read::View;

/// How many decisions of each kind are reported at once.
const TURNED_DOWN: usize = 10;
const ACCEPTED: usize = 5;
const PATH_BYTES: usize = 100;
const MESSAGE_BYTES: usize = 200;

pub struct Decision {
    pub proposal: Revision,
    pub state: ProposalState,
    /// The first of its paths. This is `None`, like the message, if the author may no longer read
    /// them all.
    pub path: Option<Path>,
    /// The header of the record that closed the proposal.
    pub header: Header,
    /// What the reviewer said, or why it is stale.
    pub message: Option<Text>,
    /// It was accepted without some of its pages. The path is then the first of those.
    pub is_partial: bool,
}

pub struct Decisions {
    /// Those that were turned down come before those that were accepted. In each group the oldest
    /// comes first.
    pub items: Vec<Decision>,
    pub has_more: bool,
    /// The cursor from which to ask for later ones.
    pub reached: Revision,
}

impl Decision {
    /// Writes one line. It has none of the proposal's own text, which must not come back as memory.
    fn describe(&self) -> String {
        let by = self.header.actor.as_ref().map(|actor| format!(" by {}", actor.agent));
        let fate = match self.state {
            ProposalState::Stale => "could not be applied".to_owned(),
            _ if self.is_partial => format!(
                "was accepted only in part{}, and not for that page",
                by.unwrap_or_default()
            ),
            state => format!("was {state}{}", by.unwrap_or_default()),
        };
        let said = self.message.as_ref().map(|said| format!(": {}", one_line(said, MESSAGE_BYTES)));
        let path =
            self.path.as_ref().map(|it| format!(" for {}", one_line(it.as_str(), PATH_BYTES)));
        let path = path.unwrap_or_default();
        format!("Your proposal {}{path} {fate}{}", self.proposal, said.unwrap_or(".".into()))
    }
}

impl Decisions {
    /// This is enough for all that were turned down, and little enough to add to any reply to a
    /// model.
    pub const TEXT_BYTES: usize = 4500;

    /// Writes as many lines as fit, each with its line feed. The last says if any was left out.
    pub fn describe(&self, lines: usize, bytes: usize) -> String {
        const MORE: &str = "More of your proposals have been decided.\n";
        let (mut text, mut shown) = (String::new(), 0);
        for line in self.items.iter().map(Decision::describe) {
            let is_last = shown + 1 == self.items.len() && !self.has_more;
            let (more_lines, more_bytes) = if is_last { (0, 0) } else { (1, MORE.len()) };
            if shown + more_lines >= lines || text.len() + line.len() + more_bytes >= bytes {
                break;
            }
            text.extend([&line, "\n"]);
            shown += 1;
        }
        let is_cut = self.has_more || shown < self.items.len();
        if is_cut && shown < lines && text.len() + MORE.len() <= bytes {
            text.push_str(MORE);
        }
        text
    }
}

/// Lists the decisions on the caller's proposals. Without a cursor, they are the latest. With one,
/// those that were turned down come in order, so that a caller that keeps asking misses none.
pub fn list_decisions(view: &View, since: Option<Revision>) -> Result<Decisions> {
    let order = if since.is_some() { Order::Ascending } else { Order::Descending };
    let (mut items, has_more) = decisions_in(view, false, since, order, TURNED_DOWN)?;
    let last = items.last().filter(|_| has_more && since.is_some());
    let reached = last.map_or(view.revision(), |last| last.header.revision);
    let (accepted, has_more_accepted) =
        decisions_in(view, true, since, Order::Descending, ACCEPTED)?;
    items.extend(accepted.into_iter().filter(|it| it.header.revision <= reached));
    items.sort_by_key(|it| {
        (it.state == ProposalState::Accepted && !it.is_partial, it.header.revision)
    });
    Ok(Decisions { items, has_more: has_more || has_more_accepted, reached })
}

/// Gives up to `limit` decisions of one group, and whether there are more.
fn decisions_in(
    view: &View,
    is_accepted: bool,
    since: Option<Revision>,
    order: Order,
    limit: usize,
) -> Result<(Vec<Decision>, bool)> {
    let (state, rights) = (view.state(), view.rights()?);
    let mut found = Vec::new();
    let active = rights.agent.active;
    let after = since.unwrap_or_default();
    for decided in state.proposals.decisions_after(rights.name(), is_accepted, after, order) {
        let decided = decided?;
        let is_old = view.now.since(decided.time) > limits::DECISION_REMINDER
            && active.is_some_and(|active| active > decided.time);
        if is_old && since.is_none() {
            break;
        }
        let id = decided.proposal;
        let Some(proposal) = state.proposals.by_id.get(id)? else { continue };
        let Some(ending) = state.proposals.endings.get(id)? else { continue };
        let is_seen = rights.sees(&proposal)?;
        let left_out = left_out(view, &ending)?;
        let path = left_out.first().or(proposal.filing.paths.first()).filter(|_| is_seen).cloned();
        if found.len() == limit {
            return Ok((found, true));
        }
        let Ending { header, state } = Ending::clone(&ending);
        // Status and the brief must answer even if this text is damaged. Showing the proposal says
        // so.
        let message = view.message_at(&header).ok().flatten().filter(|_| is_seen);
        // A later purge has a header of its own, and must not move the cursor.
        let header = Header { revision: decided.revision, ..header };
        found.push(Decision {
            proposal: id,
            state,
            path,
            header,
            message,
            is_partial: !left_out.is_empty(),
        });
    }
    Ok((found, false))
}
