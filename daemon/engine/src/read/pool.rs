//! Reading the pool of work, for the server's calls and its console. Work at a path that the caller
//! may not read is neither listed nor counted.

use memhold_core::Result;
use memhold_core::events::{Text, Work};
use memhold_core::state::Counts;
use memhold_core::tables::{Order, Span};
use memhold_model::{Level, Path, WorkState};

use super::audit::audited;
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

pub fn get_work(view: &View, path: &Path) -> Result<Option<Work>> {
    view.rights()?.require_read(path)?;
    Ok(view.state().pool.by_path.get(path)?.map(|listed| listed.work.clone()))
}

/// Returns what was said when work came to its present state. That is the audit log's, so only a
/// manager gets it.
pub fn work_message(view: &View, path: &Path) -> Result<Option<Text>> {
    let Some(listed) = view.state().pool.by_path.get(path)? else { return Ok(None) };
    let Some(entry) = view.state().history.entry(listed.since)? else { return Ok(None) };
    let Some(shown) = audited(&view.rights()?, entry)? else { return Ok(None) };
    Ok(view.with_message(shown)?.message)
}

/// Lists the folders that have work in them, by path. Of a folder and one inside it that have the same
/// counts, only the inner is listed.
pub fn list_pools(view: &View, within: &Path, paging: &Paging) -> Result<Part<(Path, Counts)>> {
    let (rights, limit) = (view.rights()?, paging.limit());
    let after = paging.cursor.strip_prefix('/').map(str::as_bytes);
    let is_wanted = |key: &[u8]| key.starts_with(within.key().as_bytes()) && Some(key) > after;
    let mut pools = Vec::new();
    for key in view.state().pool.counts.keys().filter(|key| is_wanted(key)) {
        let folder = Path::from_key(&String::from_utf8_lossy(key));
        let counts = count_work(view, &folder)?;
        if counts != Counts::default() && (folder.key().is_empty() || rights.reads(&folder)?) {
            pools.pop_if(|(above, its): &mut (Path, _)| above.covers(&folder) && *its == counts);
            pools.push((folder, counts));
        }
        if pools.len() > limit {
            break;
        }
    }
    Part::collect(
        pools.into_iter().map(Ok),
        limit,
        |_| 0,
        |(last, _)| Cursor::after_key(last.key()),
    )
}

pub fn count_work(view: &View, folder: &Path) -> Result<Counts> {
    view.rights()?.count_work(folder, Level::Read)
}
