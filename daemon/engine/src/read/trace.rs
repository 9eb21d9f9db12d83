//! How far a version spread: who read it, and what they wrote afterwards. Only a manager may ask.
//! The answer comes from the read receipts, so it lacks the reads whose receipts are gone.

use std::collections::{BTreeMap, HashMap, HashSet};

use memhold_core::Result;
use memhold_core::events::{Page, Text};
use memhold_core::state::Window;
use memhold_core::tables::Order;
use memhold_model::merge::changed_lines;
use memhold_model::{AgentName, Level, Path, Revision, Session, limits};

use super::event::VisibleEvent;
use super::page::OwnedPage;
use super::paging::Size;
use super::receipts::Receipt;
use super::view::View;
use crate::base::{VersionReader, unless_erased};

/// The most pages that are listed for one reader.
const WRITES: usize = 100;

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
    let mut texts = VersionReader::new(&view.reads.texts);
    let mut text_of = |page: &Page| unless_erased(texts.read(state, page));
    let mut before = Text::default();
    if let Some(event) = entry.event.page()
        && let Some(page) = state.history.version_before(event)?
    {
        before = text_of(&page)?.unwrap_or_default();
    }
    let brought = text_of(version)?.map(|text| changed_lines(&before, &text).1).unwrap_or_default();
    let brought: HashSet<_> =
        brought.iter().map(|line| line.trim()).filter(|line| !line.is_empty()).collect();

    let mut carriers = HashSet::new();
    for entry in state.history.versions_from(entry)? {
        let Some(page) = entry.event.page().map(|event| &event.page) else { continue };
        if read.contains(&page.revision) && rights.manages(&page.path)? {
            let holds = |text: &str| text.lines().any(|line| brought.contains(line.trim()));
            if brought.is_empty() || text_of(page)?.is_none_or(|text| holds(&text)) {
                carriers.insert(page.revision);
            }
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
    let is_since = |it: &Receipt| it.page == version.id && it.revision >= version.revision;
    let (receipts, _) = view.reads.receipts.matching(is_since)?;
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
    for (scanned, entry) in state.history.entries(window, Order::Ascending).enumerate() {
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
