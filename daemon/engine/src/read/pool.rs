//! Reading the pool.

use memhold_core::Result;
use memhold_core::table::Order;
use memhold_core::work::{Counts, Work};
use memhold_model::{Level, Path, WorkState, limits};

use super::{Paging, Part, View, keep};

impl View {
    /// The work at `path`, and in the folder of that name.
    pub fn work(
        &self,
        path: &Path,
        only: Option<WorkState>,
        paging: &Paging,
    ) -> Result<Part<Work>> {
        let (table, rights) = (&self.state().work, self.rights()?);
        let exact = table.get(path.key())?.filter(|_| paging.cursor.is_empty());
        let beneath = table.rows(&paging.span(path.to_folder().key()), Order::Ascending);
        let work = exact.map(Ok).into_iter().chain(beneath).map(|listed| Ok(listed?.work.clone()));
        let work = keep(work, |work| {
            Ok(only.is_none_or(|only| only == work.state) && rights.reads(&work.path)?)
        });
        Part::collect(work, paging.limit(), |_| 0, |last| format!("/{}", last.path.key()))
    }

    /// The folders that have work in them, without those that hold just what the one above does.
    pub fn pools(&self, most: usize) -> Result<Vec<(Path, Counts)>> {
        let (mut pools, rights) = (Vec::new(), self.rights()?);
        let folders = self.state().work_counts.keys().take(limits::REPLY_ITEMS);
        for folder in folders.map(|key| Path::from_key(&String::from_utf8_lossy(key))) {
            let counts = self.count_work(&folder)?;
            if counts != Counts::default() && (folder.key().is_empty() || rights.reads(&folder)?) {
                pools
                    .pop_if(|(above, its): &mut (Path, _)| above.covers(&folder) && *its == counts);
                pools.push((folder, counts));
            }
        }
        pools.sort_by_key(|(folder, _)| folder.key().matches('/').count());
        pools.truncate(most);
        Ok(pools)
    }

    pub fn count_work(&self, folder: &Path) -> Result<Counts> {
        self.rights()?.count_work(self.state(), folder, Level::Read)
    }
}
