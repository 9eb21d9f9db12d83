//! How far a version spread: who read it, and what they wrote afterwards. Only a manager may ask.
//! The answer comes from the read receipts, so it lacks the reads whose receipts are gone.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use memhold_core::Result;
use memhold_core::events::Page;
use memhold_core::state::{Entry, IndexTerm, VersionWalk, Window};
use memhold_core::tables::Order;
use memhold_model::merge::changed_lines;
use memhold_model::{AgentName, Level, Path, Revision, Session, limits};

use super::event::VisibleEvent;
use super::page::OwnedPage;
use super::paging::{Size, keep};
use super::receipts::Receipt;
use super::view::View;
use crate::base::unless_erased;

/// The most pages that are listed for one reader.
const WRITES: usize = 100;
/// The writes of up to this many agents are found through the event index. More fill the log anyway.
const INDEXED_AGENTS: usize = 32;

pub struct Reader {
    /// The reader's first read.
    pub receipt: Receipt,
    /// Its first change to each page after that.
    pub wrote: Vec<VisibleEvent>,
}

pub struct Trace {
    pub page: OwnedPage,
    /// The readers are in the order of their reads.
    pub readers: Vec<Reader>,
    /// Whether a limit left readers or writes out.
    pub is_cut: bool,
}

/// Finds which of the revisions that were read still held a line that the version brought. If it
/// brought none, or that cannot be told, all are suspect.
fn find_carriers(view: &View, version: &Page, reads: &[Receipt]) -> Result<HashSet<Revision>> {
    let read: HashSet<_> = reads.iter().map(|receipt| receipt.revision).collect();
    let (state, rights) = (view.state(), view.rights()?);
    let Some(entry) = state.history.last_change(&version.path, version.revision)? else {
        return Ok(HashSet::new());
    };
    let mut walk = VersionWalk::new(state, &*view.reads.texts);
    if let Some(event) = entry.event.page()
        && let Some(page) = state.history.version_before(event)?
    {
        unless_erased(walk.go_to_page(&page))?;
    }
    let before = walk.text().clone();
    let is_there = unless_erased(walk.go_to_page(version))?.is_some();
    let brought = if is_there { changed_lines(&before, walk.text()).1 } else { Vec::new() };
    let brought: HashSet<_> =
        brought.iter().map(|line| line.trim()).filter(|line| !line.is_empty()).collect();

    let count = |text: &str| text.lines().filter(|line| brought.contains(line.trim())).count();
    let (mut carriers, mut held) = (HashSet::new(), count(walk.text()));
    let last_read = read.iter().max().copied().unwrap_or_default();
    let is_later = |entry: &Arc<Entry>| entry.header.revision > last_read;
    let versions =
        state.history.versions_from(entry).take_while(|it| !it.as_ref().is_ok_and(is_later));
    let mut versions = keep(versions, |entry| Ok(read.contains(&entry.header.revision)));
    let mut queue = VecDeque::new();
    while let Some(entry) = walk.next_of(&mut queue, &mut versions, |entry| Some(entry))? {
        let Some(event) = entry.event.page() else { continue };
        if !rights.manages(&event.page.path)? {
            continue;
        }
        let change = if brought.is_empty() { None } else { unless_erased(walk.go_to(event))? };
        if let Some(change) = &change {
            held = held + count(change.new) - count(&change.old);
        }
        if change.is_none() || held > 0 {
            carriers.insert(event.page.revision);
        }
    }
    Ok(carriers)
}

pub fn trace_readers(
    view: &View,
    path: &Path,
    at: Option<Revision>,
    size: Size<VisibleEvent>,
) -> Result<Trace> {
    let (state, rights) = (view.state(), view.rights()?);
    rights.require(Level::Manage, path)?;
    let page = view.page(path, at)?;
    let version = &page.page;
    let is_since = |it: &Receipt| it.revision >= version.revision;
    let (receipts, _) = view.reads.receipts.matching(&HashSet::from([version.id]), is_since)?;
    let carriers = find_carriers(view, version, &receipts)?;

    let mut places: HashMap<AgentName, BTreeMap<Option<Session>, usize>> = HashMap::new();
    let (mut readers, mut is_cut) = (Vec::new(), false);
    for receipt in receipts.into_iter().filter(|receipt| carriers.contains(&receipt.revision)) {
        let sessions = places.entry(receipt.agent.clone()).or_default();
        if !sessions.contains_key(&receipt.session) {
            is_cut |= readers.len() == limits::REPLY_ITEMS;
            if !is_cut {
                sessions.insert(receipt.session.clone(), readers.len());
                readers.push(Reader { receipt, wrote: Vec::new() });
            }
        }
    }

    let since = readers.iter().map(|reader| reader.receipt.store_revision).min();
    let window = Window::new(since.unwrap_or(state.revision()), state.revision());
    let (mut listed, mut bytes) = (HashSet::new(), 0);
    let agents = places.keys().filter(|_| places.len() <= INDEXED_AGENTS);
    let terms: Vec<_> = agents.map(IndexTerm::Agent).collect();
    for (scanned, entry) in state.history.entries_with(&terms, window, Order::Ascending).enumerate()
    {
        if scanned >= limits::TRACE_SCAN_ROWS || bytes >= limits::REPLY_BYTES {
            is_cut = true;
            break;
        }
        let entry = entry?;
        let (Some(event), Some(actor)) = (entry.event.page(), entry.writer()) else { continue };
        let place = places.get(&actor.agent).and_then(|sessions| sessions.get(&actor.session));
        if let Some(&place) = place
            && entry.header.revision > readers[place].receipt.store_revision
            && let Some(shown) =
                VisibleEvent::where_allowed(entry.clone(), |path| rights.reads(path))?
            && listed.insert((place, event.page.id))
        {
            if readers[place].wrote.len() == WRITES {
                is_cut = true;
            } else {
                bytes += size(&shown);
                readers[place].wrote.push(shown);
            }
        }
    }
    Ok(Trace { page, readers, is_cut })
}
