//! The pages that a client read last, so that its replies can mention those that have changed.

use std::collections::VecDeque;

use memhold_client::{Client, EventKind, Revision};
use memhold_model::{fold, markdown::one_line};
use memhold_proto::v1::PageSeen;
use parking_lot::Mutex;

use crate::reply;

/// The remembered pages are looked up together after every call, so a call's cost does not grow with
/// the store's traffic.
const PAGES: usize = 32;
const NOTICE_BYTES: usize = 1500;

#[derive(Default)]
pub struct SeenPages(Mutex<VecDeque<(String, Revision)>>);

impl SeenPages {
    pub fn note(&self, PageSeen { path, revision, previous_revision }: PageSeen) {
        let (key, mut pages) = (fold(&path), self.0.lock());
        if previous_revision == 0 {
            pages.retain(|(known, _)| fold(known) != key);
            if revision > 0 {
                pages.push_front((path, Revision(revision)));
                pages.truncate(PAGES);
            }
            return;
        }
        // A client knows what it wrote itself, but only if nobody wrote in between.
        for (known, seen) in pages.iter_mut() {
            if seen.0 == previous_revision && fold(known) == key {
                *seen = Revision(revision);
            }
        }
    }

    /// Names the pages that have changed. Each is mentioned once for each read.
    pub async fn notice(&self, client: &Client) -> Option<String> {
        let pages = self.0.lock().clone();
        if pages.is_empty() {
            return None;
        }
        let paths = Vec::from_iter(pages.iter().map(|(path, _)| path.clone()));
        let lookups = client.last_changes(paths).await.ok()?;
        let mut lines = Vec::new();
        for (page, last) in pages.iter().zip(lookups) {
            let Some(last) = last else { continue };
            // The page is looked for again, since another call may just have read or written it.
            let mut known = self.0.lock();
            let at = known.iter().position(|known| known == page);
            if let Some(at) = at
                && last.revision > page.1
            {
                known.remove(at);
                let how = match (last.kind, last.path) {
                    (EventKind::Delete, _) => " (deleted)".into(),
                    (EventKind::Move, Some(to)) => format!(" (moved to {to})"),
                    _ => String::new(),
                };
                lines.push(one_line(&format!("- {}{how}", page.0), 600));
            }
        }
        let total = lines.len();
        let (list, shown) = reply::fit(lines, NOTICE_BYTES);
        let more =
            if shown < total { format!("- and {} more", total - shown) } else { String::new() };
        (total > 0).then(|| format!("Changed since you read it:\n{list}{more}").trim_end().into())
    }
}
