//! How much each page is read, according to the read receipts. Any reader of a page may ask, so the
//! answer never says by whom.

use std::collections::{HashMap, HashSet};

use memhold_core::Result;
use memhold_core::events::{EventId, Timestamp};
use memhold_model::{Path, ReadBy};

use super::page::OwnedPage;
use super::paging::{Paging, Part};
use super::view::View;

/// A session whose label starts with one of these reads everything or only inspects, which says
/// nothing of what is useful.
const SWEEPING_SESSIONS: [&str; 3] = ["dream-", "export-", "console-"];

pub struct Usage {
    pub page: OwnedPage,
    pub changed: Timestamp,
    pub sessions: usize,
    pub last_read: Option<Timestamp>,
}

/// Lists the pages of a folder with their use. Also returns the time of the oldest receipt, before
/// which nothing is known, and the time now.
pub fn list_usage(
    view: &View,
    folder: &Path,
    paging: &Paging,
) -> Result<(Part<Usage>, Timestamp, Timestamp)> {
    let (Part { items, next_cursor }, _) = view.pages(folder, paging)?;
    let mut reads: HashMap<EventId, (HashSet<_>, _)> = HashMap::new();
    // Reads from before a move do not count: they may have been at a hidden path.
    let arrivals: HashMap<_, _> = items.iter().map(|it| (it.page.id, it.page.arrived)).collect();
    let (receipts, oldest) =
        view.reads.receipts.matching(&arrivals.keys().copied().collect(), |receipt| {
            let label = receipt.session.as_ref().map_or("", |session| session.as_str());
            arrivals.get(&receipt.page).is_some_and(|arrived| receipt.revision >= *arrived)
                && receipt.by != ReadBy::Brief
                && !SWEEPING_SESSIONS.iter().any(|start| label.starts_with(start))
        })?;
    for receipt in receipts {
        let (sessions, last) = reads.entry(receipt.page).or_default();
        *last = Some(receipt.time);
        sessions.insert((receipt.agent, receipt.session));
    }
    let usage = |page: OwnedPage| {
        let changed = view.header_of(&page.page)?.map_or(view.now, |header| header.time);
        let (sessions, last_read) = reads.remove(&page.page.id).unwrap_or_default();
        Ok(Usage { page, changed, sessions: sessions.len(), last_read })
    };
    let items = items.into_iter().map(usage).collect::<Result<_>>()?;
    Ok((Part { items, next_cursor }, oldest.unwrap_or(view.now), view.now))
}
