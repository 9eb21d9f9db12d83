//! Which page a link leads to. That depends on which pages there are, and on which of them the
//! reader may see, so it is worked out when asked and never stored.

use std::cmp::Reverse;
use std::rc::Rc;

use memhold_model::{Path, Refusal, fold};

use crate::{About, Link, Naming};

/// What no page can be, since pages are text.
const ATTACHMENTS: &[&str] = &[
    "avif", "bmp", "docx", "epub", "flac", "gif", "heic", "ico", "jpeg", "jpg", "m4a", "mkv",
    "mov", "mp3", "mp4", "ogg", "pdf", "png", "pptx", "svg", "tiff", "wav", "webm", "webp", "xlsx",
    "zip",
];

/// The pages that a reader sees.
pub trait Pages {
    fn at(&self, key: &str) -> Result<Option<Path>, Refusal>;
    fn named(&self, naming: Naming, name: &str) -> Result<Rc<[Path]>, Refusal>;
}

/// The last segment of a folded path, without `.md`.
pub(crate) fn stem(key: &str) -> &str {
    let name = key.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    name.strip_suffix(".md").unwrap_or(name)
}

/// Every name that a link to this page can have.
pub fn link_names(path: &Path, about: &About) -> Vec<String> {
    let mut names = vec![stem(path.key()).to_owned()];
    if ["index", "readme"].contains(&stem(path.key())) {
        names.extend(path.folder_keys().next().map(|folder| stem(folder).to_owned()));
    }
    names.extend(about.other_names().map(|name| stem(&fold(name)).to_owned()));
    names.sort();
    names.dedup();
    names
}

/// `None` if it climbs out of the root.
fn join(folder: &str, target: &str) -> Option<String> {
    let mut segments = Vec::new();
    for segment in folder.split('/').chain(target.split('/')) {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()?),
            segment => segments.push(segment),
        }
    }
    Some(segments.join("/"))
}

impl Link {
    /// The name under which the link is indexed.
    pub fn name(&self, from: &Path) -> String {
        let (folder, target) = (from.folder_keys().next().unwrap_or_default(), fold(&self.target));
        stem(&join(folder, &target).unwrap_or_default()).to_owned()
    }

    pub fn is_to_attachment(&self) -> bool {
        let extension = self.target.rsplit_once('.').map(|(_, extension)| extension.to_lowercase());
        extension.is_some_and(|extension| ATTACHMENTS.contains(&extension.as_str()))
    }

    /// In turn: the path from the page's folder, or from any folder above it, since a vault may have
    /// been imported anywhere; the nearest page whose path ends so; and the nearest with that alias.
    pub fn resolve(&self, from: &Path, pages: &impl Pages) -> Result<Option<Path>, Refusal> {
        let target = fold(&self.target);
        let is_relative = matches!(target.split('/').next(), Some("." | ".."));
        let mut folders: Vec<_> = from.folder_keys().collect();
        if is_relative {
            folders.truncate(1);
        } else if target.starts_with('/') {
            folders.reverse();
        }
        let keys: Vec<_> = folders.iter().filter_map(|folder| join(folder, &target)).collect();
        let first_of = |endings: [&str; 2]| {
            let keys = keys.iter().flat_map(|key| endings.map(|ending| format!("{key}{ending}")));
            keys.map(|key| pages.at(key.trim_start_matches('/')))
                .find_map(Result::transpose)
                .transpose()
        };
        let nearest = |naming, name: &str, fits: &dyn Fn(&Path) -> bool| {
            let shared = |page: &Path| {
                let pairs = page.key().split('/').zip(from.key().split('/'));
                pairs.take_while(|(ours, theirs)| ours == theirs).count()
            };
            let found = pages.named(naming, name)?;
            let best = found.iter().filter(|page| fits(page));
            Ok(best
                .min_by_key(|page| (Reverse(shared(page)), page.key().len(), page.key()))
                .cloned())
        };
        let bare = target.strip_suffix(".md").unwrap_or(&target);
        let ends_so = |page: &Path| {
            let rest = page.key().strip_suffix(".md").unwrap_or(page.key()).strip_suffix(bare);
            rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
        };
        let mut found = first_of([".md", ""])?;
        if found.is_none() && !is_relative {
            found = nearest(Naming::File, stem(&target), &ends_so)?;
        }
        if found.is_none() {
            found = first_of(["/index.md", "/readme.md"])?;
        }
        if found.is_none() && self.is_wiki {
            return nearest(Naming::Alias, &target, &|_| true);
        }
        Ok(found)
    }
}
