//! Reading the pool of work, for the server's calls and its console. Work at a path that the caller
//! may not read is neither listed nor counted.

use memhold_core::Result;
use memhold_core::events::Work;
use memhold_core::state::Counts;
use memhold_core::tables::{Order, Span};
use memhold_model::{Level, Path, WorkState, limits};

use super::cursor::Cursor;
use super::paging::{Paging, Part, keep};
use super::view::View;

/// Lists the work at `path`, and in the folder of that name.
pub fn list_work(
    view: &View,
    path: &Path,
    only: Option<WorkState>,
    paging: &Paging,
) -> Result<Part<Work>> {
    let (table, rights) = (&view.state().pool.by_path, view.rights()?);
    let exact = table.get(path)?.filter(|_| paging.cursor.is_empty());
    let exact = keep(exact.map(Ok).into_iter(), |listed| rights.reads(&listed.work.path));
    let span = paging.cursor.rest_of(Span::prefix(path.to_folder()));
    let scan = |span: &_| table.rows(span, Order::Ascending);
    let beneath = rights.readable(span, scan, |listed| &listed.work.path);
    let work = exact.chain(beneath).map(|listed| Ok(listed?.work.clone()));
    let work = keep(work, |work| Ok(only.is_none_or(|only| only == work.state)));
    Part::collect(work, paging.limit(), |_| 0, |last| Cursor::after_key(last.path.key()))
}

/// Lists the folders that have work in them. Of a folder and one inside it that have the same
/// counts, only the inner is listed.
pub fn list_pools(view: &View, most: usize) -> Result<Vec<(Path, Counts)>> {
    let rights = view.rights()?;
    let mut pools = Vec::new();
    let folders = view.state().pool.counts.keys().take(limits::REPLY_ITEMS);
    for folder in folders.map(|key| Path::from_key(&String::from_utf8_lossy(key))) {
        let counts = count_work(view, &folder)?;
        if counts != Counts::default() && (folder.key().is_empty() || rights.reads(&folder)?) {
            pools.pop_if(|(above, its): &mut (Path, _)| above.covers(&folder) && *its == counts);
            pools.push((folder, counts));
        }
    }
    pools.sort_by_key(|(folder, _)| folder.key().matches('/').count());
    pools.truncate(most);
    Ok(pools)
}

pub fn count_work(view: &View, folder: &Path) -> Result<Counts> {
    view.rights()?.count_work(folder, Level::Read)
}
