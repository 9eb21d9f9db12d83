//! Works out which page a link leads to.
//!
//! That depends on which pages there are, and on which of them the reader may see, so it is worked
//! out when asked and never stored. The engine supplies the reader's pages as [`Pages`], so a link
//! never reveals a hidden one.

use std::rc::Rc;

use memhold_model::{Path, Refusal, fold, work};
use percent_encoding::percent_decode_str;

use crate::{About, Link, Namesakes, Naming};

/// A link to a file of these kinds is no link to a page.
const ATTACHMENTS: &[&str] = &[
    "avif", "bmp", "docx", "epub", "flac", "gif", "heic", "ico", "jpeg", "jpg", "m4a", "mkv",
    "mov", "mp3", "mp4", "ogg", "pdf", "png", "pptx", "svg", "tiff", "wav", "webm", "webp", "xlsx",
    "zip",
];

/// The pages that a reader sees.
pub trait Pages {
    fn at(&self, key: &str) -> Result<Option<Path>, Refusal>;
    fn named(&self, naming: Naming, name: &str) -> Result<Rc<Namesakes>, Refusal>;
}

/// Returns the last segment of a folded path, without `.md`.
pub(crate) fn stem(key: &str) -> &str {
    let name = key.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    name.strip_suffix(".md").unwrap_or(name)
}

/// Whether a page is a drawing that happens to be text.
pub(crate) fn is_attachment(key: &str) -> bool {
    let name = stem(key);
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    ATTACHMENTS.contains(&extension) || ["drawio", "excalidraw", "tldr"].contains(&extension)
}

/// Returns the name that a file stands for, if it differs. Logseq writes a `/` in a page's name as
/// `___`, and percent-encodes what else a file's name cannot have.
pub(crate) fn name_in_file(path: &Path) -> Option<String> {
    let file = stem(path.key());
    let name = percent_decode_str(&file.replace("___", "/")).decode_utf8().ok()?.into_owned();
    (name != file).then_some(name)
}

/// Returns every name under which a link to this page can be indexed.
pub fn link_names(path: &Path, about: &About) -> Vec<String> {
    let mut names = vec![stem(path.key()).to_owned()];
    if ["index", "readme"].contains(&stem(path.key())) {
        names.extend(path.folder_keys().next().map(|folder| stem(folder).to_owned()));
    }
    names.extend(
        about.other_names().chain(&name_in_file(path)).map(|name| stem(&fold(name)).to_owned()),
    );
    names.sort();
    names.dedup();
    names
}

/// Returns `None` if the target climbs out of the root.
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
    /// Returns the name under which the link is indexed.
    pub fn name(&self, from: &Path) -> String {
        let (folder, target) = (from.folder_keys().next().unwrap_or_default(), fold(&self.target));
        stem(&join(folder, &target).unwrap_or_default()).to_owned()
    }

    /// Writes all that decides where the link leads behind its name, which has no slash. So the
    /// index can give the links with one name without reading all the others of their pages.
    pub(crate) fn indexed(&self, name: &str) -> String {
        format!("{name}/{}{}", if self.is_wiki { 'w' } else { 'm' }, self.target)
    }

    /// Reads what [`Self::indexed`] wrote after the slash.
    pub(crate) fn from_indexed(rest: &str) -> Option<Self> {
        let (kind, target) = rest.split_at_checked(1)?;
        Some(Self { target: target.to_owned(), line: 0, is_wiki: kind == "w" })
    }

    pub fn is_to_attachment(&self) -> bool {
        let extension = self.target.rsplit_once('.').map(|(_, extension)| extension.to_lowercase());
        extension.is_some_and(|extension| ATTACHMENTS.contains(&extension.as_str()))
    }

    /// Tries these in turn: the path from the page's folder, or from any folder above it, since a
    /// vault may have been imported anywhere; the nearest page whose path ends so; the index page
    /// of a folder of that name; and, for a wiki link, the nearest page with that alias.
    pub fn resolve(&self, from: &Path, pages: &impl Pages) -> Result<Option<Path>, Refusal> {
        work::step(1)?;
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
            for key in keys.iter().flat_map(|key| endings.map(|ending| format!("{key}{ending}"))) {
                if let Some(page) = pages.at(key.trim_start_matches('/'))? {
                    return Ok(Some(page));
                }
            }
            Ok::<_, Refusal>(None)
        };
        let mut found = first_of([".md", ""])?;
        if found.is_none() && !is_relative {
            let bare = target.strip_suffix(".md").unwrap_or(&target);
            found = pages.named(Naming::File, stem(&target))?.nearest(from, Some(bare));
        }
        if found.is_none() {
            found = first_of(["/index.md", "/readme.md"])?;
        }
        if found.is_none() && self.is_wiki {
            return Ok(pages.named(Naming::Alias, &target)?.nearest(from, None));
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::link::links;

    fn path(text: &str) -> Path {
        Path::parse(text).unwrap()
    }

    /// Each page is written as its path, or as `path=alias`.
    struct Visible<'a>(&'a [&'a str]);

    impl Visible<'_> {
        fn each(&self) -> impl Iterator<Item = (Path, &str)> {
            let split = self.0.iter().map(|page| page.split_once('=').unwrap_or((page, "")));
            split.map(|(page, alias)| (path(page), alias))
        }
    }

    impl Pages for Visible<'_> {
        fn at(&self, key: &str) -> Result<Option<Path>, Refusal> {
            Ok(self.each().map(|(page, _)| page).find(|page| page.key() == key))
        }

        fn named(&self, naming: Naming, name: &str) -> Result<Rc<Namesakes>, Refusal> {
            let named = self.each().filter(|(page, alias)| match naming {
                Naming::File => stem(page.key()) == name,
                _ => fold(alias) == name,
            });
            Ok(Rc::new(Namesakes::new(named.map(|(page, _)| page).collect())))
        }
    }

    /// Follows a link that stands in `a/b/from.md`. The result is empty if the link is broken.
    fn follow(link: &str, pages: &[&str]) -> String {
        let found = links(link)[0].resolve(&path("a/b/from.md"), &Visible(pages)).unwrap();
        found.map(|page| page.to_string()).unwrap_or_default()
    }

    #[test]
    fn a_path_is_tried_from_the_nearest_folder_up() {
        assert_eq!(follow("[[x]]", &["x.md", "a/x.md", "a/b/x.md"]), "a/b/x.md");
        assert_eq!(follow("[[x]]", &["x.md", "a/X.md"]), "a/X.md");
        assert_eq!(follow("[[x]]", &["a/b/x", "a/b/x.md"]), "a/b/x.md");
    }

    #[test]
    fn a_leading_slash_is_tried_from_the_root_down() {
        assert_eq!(follow("[x](/x.md)", &["a/b/x.md", "x.md"]), "x.md");
        assert_eq!(follow("[x](/x.md)", &["a/b/x.md", "a/x.md"]), "a/x.md");
    }

    #[test]
    fn a_relative_path_leads_to_one_place_only() {
        assert_eq!(follow("[x](../x.md)", &["x.md", "a/x.md"]), "a/x.md");
        assert_eq!(follow("[x](./x.md)", &["x.md", "a/x.md"]), "");
        assert_eq!(follow("[x](../../../x.md)", &["x.md"]), "");
    }

    #[test]
    fn otherwise_the_nearest_page_whose_path_ends_so_is_meant() {
        assert_eq!(follow("[[x]]", &["c/x.md", "a/far/down/x.md"]), "a/far/down/x.md");
        assert_eq!(follow("[[x]]", &["long/x.md", "d/x.md", "c/x.md"]), "c/x.md");
        assert_eq!(follow("[[ops/x]]", &["c/devops/x.md", "deep/er/ops/x.md"]), "deep/er/ops/x.md");
    }

    #[test]
    fn a_folder_leads_to_its_index_page() {
        assert_eq!(follow("[x](ops/)", &["ops/README.md", "ops/index.md"]), "ops/index.md");
        assert_eq!(follow("[x](..)", &["a/README.md"]), "a/README.md");
    }

    #[test]
    fn an_alias_comes_last_and_only_for_a_wiki_link() {
        assert_eq!(follow("[[PG]]", &["db.md=pg"]), "db.md");
        assert_eq!(follow("[[PG]]", &["db.md=pg", "c/pg.md"]), "c/pg.md");
        assert_eq!(follow("[x](pg)", &["db.md=pg"]), "");
    }

    #[test]
    fn a_link_is_indexed_under_a_name_that_its_page_answers_to() {
        let about = About { aliases: vec!["Run Book".into()], ..About::default() };
        assert_eq!(link_names(&path("Ops/README.md"), &about), ["ops", "readme", "run book"]);
        let names = links("[a](..) [b](../README.md) [[Run Book]]");
        let names: Vec<_> = names.iter().map(|link| link.name(&path("ops/db/from.md"))).collect();
        assert_eq!(names, ["ops", "readme", "run book"]);
    }

    #[test]
    fn an_attachment_is_known_by_its_extension() {
        let links = links("![a](a.PNG) [b](b.md) [[v1.2]]");
        assert_eq!(Vec::from_iter(links.iter().map(Link::is_to_attachment)), [true, false, false]);
    }
}
