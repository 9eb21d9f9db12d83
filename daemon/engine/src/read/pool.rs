//! Reading the pool.

use memhold_core::Result;
use memhold_core::table::Order;
use memhold_core::work::{Counts, Work};
use memhold_model::{Level, Path, WorkState};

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

    pub fn count_work(&self, folder: &Path) -> Result<Counts> {
        self.rights()?.count_work(self.state(), folder, Level::Read)
    }
}
