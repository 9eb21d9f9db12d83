//! The folder that a run works on, read whole at one revision. Every draft of the run is based on
//! these versions.

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};
use memhold_client::{Client, PageInfo, Reason, Result, Revision, Usage};
use memhold_model::{Path, fold, limits};

const FOLDER_BYTES: usize = 512 << 20;

pub struct Page {
    pub info: PageInfo,
    pub text: String,
    /// This is `None` if the page went while the folder was being read.
    pub usage: Option<Usage>,
}

pub struct Memory {
    pub folder: Path,
    pub revision: Revision,
    /// The key is the page's folded path.
    pub pages: BTreeMap<String, Page>,
}

impl Memory {
    pub async fn load(client: &Client, folder: &str) -> Result<Self> {
        let parsed = Path::parse_folder(folder)?;
        let listing = client.list(folder).await?;
        let revision = listing.revision();
        let listed = listing.collect().await?;
        let bytes = listed.iter().map(|page| page.size as usize).sum();
        limits::check("the folder", bytes, FOLDER_BYTES, "bytes")
            .map_err(|why| why.with_hint("dream about one subfolder at a time"))?;
        let mut read = stream::iter(listed)
            .map(async |info| (client.get_at(&info.path, info.revision).await, info))
            .buffered(32);
        let usage = client.usage(folder).await?.collect().await?;
        let mut usage: BTreeMap<_, _> = usage.into_iter().map(|it| (fold(&it.path), it)).collect();
        let mut pages = BTreeMap::new();
        while let Some((page, info)) = read.next().await {
            match page {
                Err(why) if matches!(why.reason, Reason::Erased | Reason::Forbidden) => {}
                page => {
                    let key = fold(&info.path);
                    let page = Page { text: page?.content, usage: usage.remove(&key), info };
                    pages.insert(key, page);
                }
            }
        }
        Ok(Self { folder: parsed, revision, pages })
    }

    pub fn get(&self, path: &str) -> Option<&Page> {
        self.pages.get(&fold(path.trim_start_matches('/')))
    }

    /// A page's path within the folder.
    pub fn inner(&self, path: &str) -> String {
        path.split_inclusive('/').skip(self.folder.key().matches('/').count()).collect()
    }

    pub fn is_archived(&self, path: &str) -> bool {
        fold(&self.inner(path)).starts_with("archive/")
    }

    /// The pages that are still in use.
    pub fn live(&self) -> impl Iterator<Item = &Page> {
        self.pages.values().filter(|page| !self.is_archived(&page.info.path))
    }
}
