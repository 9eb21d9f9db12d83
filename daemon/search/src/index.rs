//! The index on disk, and writing to it.
//!
//! Each commit stores the revision that it has reached, so the
//! documents and that revision cannot disagree after a crash. The index can always be made again
//! from the log, so one that is in doubt is refused and not repaired. One background thread of the
//! engine owns the [`Index`], and hands out [`Snapshot`]s to readers.

use std::collections::HashSet;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use memhold_model::{Path, Revision};
use tantivy::index::{SegmentId, SegmentMeta};
use tantivy::indexer::{IndexWriterOptions, LogMergePolicy, NoMergePolicy};
use tantivy::{FutureResult, IndexReader, IndexWriter, ReloadPolicy, Term};

use crate::documents::{Shared, blocks_id};
use crate::schema::{Fields, schema};
use crate::terms::words::Words;
use crate::{Error, Notes, Result, Snapshot, cut, searched};

/// This must change whenever the fields do, or what goes into them, as with another stemmer. An
/// index of another version is rebuilt.
const VERSION: u32 = 4;
const WRITER_BYTES: usize = 32 << 20;
/// Up to this size, opening the index checks every byte of it.
const CHECKED_BYTES: u64 = 128 << 20;
/// A merge reads all of its segments into memory, so large ones are left as they are.
const MERGED_PAGES: usize = 20_000;
/// Segments with fewer pages than this are all merged with each other. Commits are short, so with a
/// higher number a segment of large pages would be written again very often.
const SMALL_PAGES: u32 = 128;
/// With a second thread, small segments do not pile up behind a large merge.
const MERGE_THREADS: usize = 2;

/// This file holds [`Index::scrubbed`]. It is not synced, because losing it only costs one more
/// scrub.
const SCRUBBED: &str = "scrubbed";

pub struct Index {
    folder: PathBuf,
    /// Each commit carries this label, which says what log and what version of this code it is of.
    label: String,
    index: tantivy::Index,
    fields: Fields,
    reader: IndexReader,
    /// The writer is made when it is first needed, since it has threads of its own.
    writer: Option<IndexWriter>,
    /// Every change up to here is in the index.
    pub reached: Revision,
    /// Later changes up to here may be in it too, so it is of no use with a log that lacks this.
    pub seen: Revision,
    /// The index holds no trace of what this purge, or an earlier one, erased.
    pub scrubbed: Revision,
}

/// A scrub that is under way.
pub struct Scrub {
    purge: Revision,
    /// The segments that are still to be written again. `merge` is at work on the last.
    segments: Vec<SegmentId>,
    merge: Option<FutureResult<Option<SegmentMeta>>>,
}

impl Index {
    /// Opens the index of the log with this id. It fails if there is none that can be trusted.
    pub fn open(folder: PathBuf, log: [u8; 16]) -> Result<Self> {
        let index = tantivy::Index::open_in_dir(&folder)?;
        let sizes = fs::read_dir(&folder)?.flatten().flat_map(|file| file.metadata());
        let is_small = sizes.map(|file| file.len()).sum::<u64>() <= CHECKED_BYTES;
        if index.schema() != schema().0 || (is_small && !index.validate_checksum()?.is_empty()) {
            return Err(Error::Damaged);
        }
        let payload = index.load_metas()?.payload;
        let mut opened = Self::of(folder, log, index)?;
        if let Some(payload) = payload {
            let (reached, seen) = payload
                .strip_prefix(&opened.label)
                .and_then(|rest| rest.split_once(' '))
                .ok_or(Error::Damaged)?;
            opened.reached = reached.parse().map_err(|_| Error::Damaged)?;
            opened.seen = seen.parse().map_err(|_| Error::Damaged)?;
        }
        Ok(opened)
    }

    /// Begins an empty index in place of whatever is there.
    pub fn create(folder: PathBuf, log: [u8; 16]) -> Result<Self> {
        Self::remove(&folder)?;
        DirBuilder::new().mode(0o700).create(&folder)?;
        let index = tantivy::Index::create_in_dir(&folder, schema().0)?;
        Self::of(folder, log, index)
    }

    /// Removes an index's files for good.
    pub fn remove(folder: &std::path::Path) -> Result<()> {
        if folder.try_exists()? {
            fs::remove_dir_all(folder)?;
            fs::File::open(folder.parent().unwrap_or(folder))?.sync_all()?;
        }
        Ok(())
    }

    fn of(folder: PathBuf, log: [u8; 16], index: tantivy::Index) -> Result<Self> {
        index.tokenizers().register("words", Words::default());
        let reader = index.reader_builder().reload_policy(ReloadPolicy::Manual);
        let reader = reader.doc_store_cache_num_blocks(8).try_into()?;
        let label = format!("{VERSION} {:032x} ", u128::from_be_bytes(log));
        let scrubbed = fs::read_to_string(folder.join(SCRUBBED)).unwrap_or_default();
        Ok(Self {
            scrubbed: scrubbed.parse().unwrap_or_default(),
            folder,
            label,
            index,
            fields: schema().1,
            reader,
            writer: None,
            reached: Revision(0),
            seen: Revision(0),
        })
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot { searcher: self.reader.searcher(), fields: self.fields }
    }

    fn new_writer(&self) -> Result<IndexWriter> {
        let options = IndexWriterOptions::builder().memory_budget_per_thread(WRITER_BYTES);
        Ok(self.index.writer_with_options(options.num_merge_threads(MERGE_THREADS).build())?)
    }

    fn writer(&mut self) -> Result<&mut IndexWriter> {
        if let Some(writer) = self.writer.take() {
            return Ok(self.writer.insert(writer));
        }
        let (writer, mut policy) = (self.new_writer()?, LogMergePolicy::default());
        policy.set_max_docs_before_merge(MERGED_PAGES);
        policy.set_min_layer_size(SMALL_PAGES);
        policy.set_del_docs_ratio_before_merge(0.5);
        writer.set_merge_policy(Box::new(policy));
        Ok(self.writer.insert(writer))
    }

    /// Deletes the documents with this id, and returns whether there may have been any.
    fn delete(&mut self, id: &str) -> Result<bool> {
        // Looking first costs far less than a deletion that finds nothing.
        let id = Term::from_field_text(self.fields.id, id);
        let is_there = self.reader.searcher().doc_freq(&id)? > 0;
        if is_there {
            self.writer()?.delete_term(id);
        }
        Ok(is_there)
    }

    /// Between two commits a path may be forgotten or put only once.
    pub fn forget(&mut self, path: &Path) -> Result<()> {
        if self.delete(path.key())? {
            self.delete(&blocks_id(path))?;
        }
        Ok(())
    }

    /// Says whether this version was put before the last commit.
    pub fn has(&self, path: &Path, revision: Revision) -> Result<bool> {
        Ok(revision <= self.seen
            && self.snapshot().notes(path)?.is_some_and(|it| it.revision == revision))
    }

    /// Of a long page, only the blocks that have changed are indexed. A page without `text` is found
    /// only by its name, and is marked so that a search can say so.
    pub fn put(&mut self, path: &Path, revision: Revision, text: Option<&str>) -> Result<()> {
        let mut notes = text.map_or(Notes::unreadable(revision), |text| Notes::of(revision, text));
        let whole = &*searched(path, text.unwrap_or_default());
        let (shared, blocks) = (Shared::of(self.fields, path, whole, &notes), cut::blocks(whole));
        if blocks.len() == 1 {
            self.forget(path)?;
        } else {
            notes.blocks = shared.block_ids(whole, &blocks);
            let earlier = self.snapshot().notes(path)?.unwrap_or_default().blocks;
            let wanted = HashSet::<_>::from_iter(&notes.blocks);
            self.delete(path.key())?;
            for id in earlier.iter().filter(|id| !wanted.contains(id)) {
                self.delete(id)?;
            }
            let mut stored = HashSet::<_>::from_iter(&earlier);
            for (block, id) in blocks.iter().zip(&notes.blocks) {
                if stored.insert(id) {
                    self.writer()?.add_document(shared.block(whole, block, id))?;
                }
            }
        }
        self.writer()?.add_document(shared.page(text.map(|_| whole), &notes)?)?;
        Ok(())
    }

    /// Stores what was put and forgotten, and shows it in later snapshots.
    pub fn commit(&mut self, reached: Revision, seen: Revision) -> Result<()> {
        let payload = format!("{}{reached} {seen}", self.label);
        let mut commit = self.writer()?.prepare_commit()?;
        commit.set_payload(&payload);
        commit.commit()?;
        self.reached = reached;
        self.seen = seen;
        Ok(self.reader.reload()?)
    }

    /// Begins to remove every trace of earlier versions, whose words otherwise stay until a merge.
    /// Pages can be put and committed while that goes on.
    pub fn begin_scrub(&mut self, purge: Revision) -> Result<Scrub> {
        if let Some(writer) = self.writer.take() {
            writer.wait_merging_threads()?;
        }
        let writer = self.new_writer()?;
        writer.set_merge_policy(Box::new(NoMergePolicy));
        self.writer = Some(writer);
        let segments = self.index.searchable_segment_metas()?;
        let segments = segments.iter().filter(|it| it.has_deletes()).map(|it| it.id()).collect();
        Ok(Scrub { purge, segments, merge: None })
    }

    /// Goes on with a scrub without waiting, and returns whether it has ended. Call it only when
    /// all that was put is committed.
    pub fn continue_scrub(&mut self, scrub: &mut Scrub) -> Result<bool> {
        while let Some(&segment) = scrub.segments.last() {
            let writer = self.writer()?;
            let merge = scrub.merge.get_or_insert_with(|| writer.merge(&[segment]));
            let Poll::Ready(merged) = Pin::new(merge).poll(&mut Context::from_waker(Waker::noop()))
            else {
                return Ok(false);
            };
            // A commit drops a segment whose last page has gone, and its merge then fails.
            if self.index.searchable_segment_ids()?.contains(&segment) {
                return Err(merged.err().map_or(Error::Damaged, Error::Index));
            }
            scrub.merge = None;
            scrub.segments.pop();
        }
        self.end_scrub(scrub.purge)?;
        Ok(true)
    }

    fn end_scrub(&mut self, purge: Revision) -> Result<()> {
        if let Some(writer) = self.writer.take() {
            writer.wait_merging_threads()?;
        }
        self.reader.reload()?;

        // tantivy's own clean-up spares what a search still reads, and what a crash left unlisted.
        let live = self.index.searchable_segment_ids()?;
        let live: Vec<_> = live.iter().map(|id| id.uuid_string()).collect();
        for file in fs::read_dir(&self.folder)? {
            let file = file?;
            let name = file.file_name().to_string_lossy().into_owned();
            let segment = name.split('.').next().filter(|id| id.len() == 32);
            if segment.is_some_and(|id| !live.iter().any(|live| live == id)) {
                fs::remove_file(file.path())?;
            }
        }
        fs::File::open(&self.folder)?.sync_all()?;
        self.scrubbed = purge;
        Ok(fs::write(self.folder.join(SCRUBBED), purge.to_string())?)
    }
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;
    use crate::search::tests::ranked;
    use crate::{About, Naming, Query, Scope};

    const LOG: [u8; 16] = [7; 16];
    const NONE: [&str; 0] = [];

    fn path(text: &str) -> Path {
        Path::parse(text).unwrap()
    }

    /// Returns an index that has these pages at revision 1, and the folder that it lies in.
    fn index_of(pages: &[(&str, &str)]) -> (TempDir, Index) {
        let home = TempDir::new().unwrap();
        let mut index = Index::create(home.path().join("index"), LOG).unwrap();
        for (name, text) in pages {
            index.put(&path(name), Revision(1), Some(text)).unwrap();
        }
        index.commit(Revision(1), Revision(1)).unwrap();
        (home, index)
    }

    fn reopen(index: Index, log: [u8; 16]) -> Result<Index> {
        let folder = index.folder.clone();
        drop(index);
        Index::open(folder, log)
    }

    fn found(
        snapshot: &Snapshot,
        query: &str,
        scope: &Scope,
        limit: usize,
        hidden: &str,
    ) -> Vec<String> {
        let hits = ranked(snapshot, &Query::parse(query), scope, limit, hidden).unwrap();
        hits.into_iter().map(|hit| hit.key).collect()
    }

    fn within(place: &str) -> Scope {
        Scope { places: vec![path(place)], ..Scope::default() }
    }

    fn find(snapshot: &Snapshot, query: &str) -> Vec<String> {
        found(snapshot, query, &within("/"), 10, "")
    }

    /// Counts the documents that have the word, deleted ones too.
    fn documents_with(index: &Index, word: &str) -> u64 {
        index.reader.searcher().doc_freq(&Term::from_field_text(index.fields.text, word)).unwrap()
    }

    /// Finds a word of the stored notes. The dictionary of terms does not hold its words as text.
    fn is_on_disk(index: &Index, word: &str) -> bool {
        let mut files = fs::read_dir(&index.folder).unwrap().map(|file| file.unwrap().path());
        // A background merge may remove a file after it was listed.
        files
            .any(|file| String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).contains(word))
    }

    #[test]
    fn more_terms_a_title_and_a_compound_each_rank_higher() {
        let (_home, index) = index_of(&[
            ("one.md", "disk is fine"),
            ("both.md", "disk is full"),
            ("body.md", "the cache notes"),
            ("cache.md", "the cache notes"),
            ("apart.md", "fs and std"),
            ("joined.md", "and std::fs"),
        ]);
        assert_eq!(find(&index.snapshot(), "full disks"), ["both.md", "one.md"]);
        assert_eq!(find(&index.snapshot(), "cache"), ["cache.md", "body.md"]);
        assert_eq!(find(&index.snapshot(), "std::fs"), ["joined.md", "apart.md"]);
        assert_eq!(find(&index.snapshot(), ""), NONE);
    }

    #[test]
    fn a_phrase_must_be_there_in_order() {
        let (_home, index) =
            index_of(&[("a.md", "cold start"), ("b.md", "start cold"), ("c.md", "主数据库")]);
        assert_eq!(find(&index.snapshot(), "\"cold start\""), ["a.md"]);
        assert_eq!(find(&index.snapshot(), "\"数据库\""), ["c.md"]);
        assert_eq!(find(&index.snapshot(), "\"库数据\""), NONE);
    }

    #[test]
    fn scopes_and_the_filter_apply_before_the_limit() {
        let (_home, index) = index_of(&[
            ("a/best.md", "note note note"),
            ("a/next.md", "note note other"),
            ("ab.md", "note other other"),
            ("ab.md.old", "note note note"),
        ]);
        let search =
            |place, limit, hidden| found(&index.snapshot(), "note", &within(place), limit, hidden);
        assert_eq!(search("a/", 10, ""), ["a/best.md", "a/next.md"]);
        assert_eq!(search("a/", 1, "a/best.md"), ["a/next.md"]);
        assert_eq!(search("AB.md", 1, ""), ["ab.md"]);
        assert_eq!(search("z/", 10, ""), NONE);
    }

    #[test]
    fn an_outdated_page_comes_last() {
        let expiring = "---\nexpires: 1970-01-02\n---\nport port port port";
        let (_home, index) = index_of(&[("old.md", expiring), ("new.md", "the port has changed")]);
        let at = |unix_seconds| {
            found(&index.snapshot(), "port", &Scope { unix_seconds, ..within("/") }, 10, "")
        };
        assert_eq!(at(86_399), ["old.md", "new.md"]);
        assert_eq!(at(86_400), ["new.md", "old.md"]);
    }

    #[test]
    fn changes_show_only_in_snapshots_after_their_commit() {
        let (_home, mut index) = index_of(&[("a.md", "apple"), ("b.md", "berry")]);
        index.put(&path("A.md"), Revision(2), Some("cherry")).unwrap();
        index.forget(&path("b.md")).unwrap();
        let before = index.snapshot();
        index.commit(Revision(3), Revision(3)).unwrap();
        let after = index.snapshot();

        assert_eq!(find(&before, "berry cherry"), ["b.md"]);
        assert_eq!(find(&after, "apple berry"), NONE);
        assert_eq!(find(&after, "cherry"), ["a.md"]);
        assert_eq!(after.notes(&path("a.md")).unwrap().unwrap().revision, Revision(2));
        assert!(after.notes(&path("b.md")).unwrap().is_none());
    }

    fn documents(index: &Index) -> u64 {
        index.reader.searcher().num_docs()
    }

    #[test]
    fn an_append_to_a_long_page_indexes_only_its_end_and_nothing_outlives_the_page() {
        let mut text: String = (0..20_000).map(|at| format!("- fact f{at}\n")).collect();
        let (_home, mut index) = index_of(&[("long.md", &text)]);
        let put = |index: &mut Index, revision, text: &str| {
            index.put(&path("long.md"), Revision(revision), Some(text)).unwrap();
            index.commit(Revision(revision), Revision(revision)).unwrap();
        };
        assert!(documents(&index) > 20);
        text += "- the walrus\n";
        put(&mut index, 2, &text);
        let written = index.reader.searcher().segment_readers().iter().map(|it| it.max_doc()).min();
        assert_eq!(written, Some(2), "the last block, and the notes");
        assert_eq!(find(&index.snapshot(), "walrus f0 fact"), ["long.md"]);

        put(&mut index, 3, &text.replace("f10000", "narwhal"));
        assert_eq!(find(&index.snapshot(), "f10000"), NONE);
        assert_eq!(find(&index.snapshot(), "narwhal"), ["long.md"]);
        put(&mut index, 4, "short");
        assert_eq!((documents(&index), find(&index.snapshot(), "fact").len()), (1, 0));
        put(&mut index, 5, &text);
        assert_eq!(find(&index.snapshot(), "short"), NONE);
        index.forget(&path("long.md")).unwrap();
        index.commit(Revision(6), Revision(6)).unwrap();
        assert_eq!(documents(&index), 0);
    }

    #[test]
    fn a_page_is_named_by_its_file_its_aliases_and_its_links() {
        let (_home, index) = index_of(&[
            ("ops/DB.md", "---\naliases: [Postgres]\n---\n[[Backups]]"),
            ("dev/db.md", "[see](../ops/backups.md)"),
        ]);
        let named = |naming, name| index.snapshot().named(naming, name).unwrap();
        assert_eq!(named(Naming::File, "db"), ["dev/db.md", "ops/db.md"]);
        assert_eq!(named(Naming::Alias, "postgres"), ["ops/db.md"]);
        assert_eq!(named(Naming::Link, "backups"), ["dev/db.md", "ops/db.md"]);
        assert_eq!(named(Naming::File, "backups"), NONE);

        let notes = index.snapshot().notes(&path("ops/db.md")).unwrap().unwrap();
        assert_eq!(notes.about.aliases, ["Postgres"]);
        assert_eq!(notes.links, [crate::Link { target: "Backups".into(), line: 4, is_wiki: true }]);
    }

    #[test]
    fn a_page_whose_text_is_lost_is_marked_and_found_by_its_name() {
        let (_home, mut index) = index_of(&[("budget.md", "figures"), ("other.md", "words")]);
        index.put(&path("budget.md"), Revision(2), None).unwrap();
        index.commit(Revision(2), Revision(2)).unwrap();
        let snapshot = index.snapshot();
        assert_eq!(find(&snapshot, "budget"), ["budget.md"]);
        assert_eq!(find(&snapshot, "figures"), NONE);
        assert_eq!(snapshot.named(Naming::Unreadable, "").unwrap(), ["budget.md"]);
        assert_eq!(snapshot.notes(&path("budget.md")).unwrap().unwrap().about, About::unreadable());
    }

    #[test]
    fn reopening_finds_the_last_commit_and_nothing_later() {
        let (_home, mut index) = index_of(&[("a.md", "apple")]);
        index.put(&path("b.md"), Revision(2), Some("berry")).unwrap();
        let index = reopen(index, LOG).unwrap();
        assert_eq!(index.reached, Revision(1));
        assert_eq!(find(&index.snapshot(), "apple berry"), ["a.md"]);
    }

    #[test]
    fn an_index_of_another_log_is_refused_and_can_be_made_again() {
        let (home, index) = index_of(&[("a.md", "apple")]);
        assert!(matches!(reopen(index, [8; 16]), Err(Error::Damaged)));
        let index = Index::create(home.path().join("index"), [8; 16]).unwrap();
        assert_eq!(index.reached, Revision(0));
        assert_eq!(find(&index.snapshot(), "apple"), NONE);
    }

    #[test]
    fn an_index_with_a_flipped_bit_is_refused() {
        let (home, index) = index_of(&[("a.md", "apple")]);
        drop(index);
        let folder = home.path().join("index");
        let mut files = fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path());
        let file = files.find(|file| file.extension().is_some_and(|it| it == "store")).unwrap();
        let mut bytes = fs::read(&file).unwrap();
        bytes[0] ^= 1;
        fs::write(file, bytes).unwrap();
        assert!(matches!(Index::open(folder, LOG), Err(Error::Damaged)));
    }

    #[test]
    fn a_scrub_passes_over_a_segment_that_has_gone_since_it_began() {
        let (_home, mut index) =
            index_of(&[("a.md", "---\nname: zq7xk9wv\n---\n"), ("b.md", ""), ("c.md", "")]);
        index.forget(&path("a.md")).unwrap();
        index.commit(Revision(2), Revision(2)).unwrap();
        let mut scrub = index.begin_scrub(Revision(2)).unwrap();
        index.forget(&path("b.md")).unwrap();
        index.forget(&path("c.md")).unwrap();
        index.commit(Revision(3), Revision(4)).unwrap();
        while !index.continue_scrub(&mut scrub).unwrap() {}
        assert!(!is_on_disk(&index, "zq7xk9wv"));
        let index = reopen(index, LOG).unwrap();
        assert_eq!([index.scrubbed, index.reached, index.seen], [2, 3, 4].map(Revision));
    }

    #[test]
    fn a_scrub_leaves_no_word_of_an_earlier_version_in_any_file() {
        let earlier = "---\ndescription: zq7xk9wv\n---\n";
        let (_home, mut index) =
            index_of(&[("a.md", earlier), ("b.md", "berry"), ("c.md", "cherry")]);
        index.put(&path("a.md"), Revision(2), Some("apple")).unwrap();
        index.commit(Revision(2), Revision(2)).unwrap();
        assert_eq!((documents_with(&index, "zq7xk9wv"), is_on_disk(&index, "zq7xk9wv")), (1, true));

        let _search_in_progress = index.snapshot();
        let mut scrub = index.begin_scrub(Revision(3)).unwrap();
        while !index.continue_scrub(&mut scrub).unwrap() {
            index.put(&path("b.md"), Revision(2), Some("berry")).unwrap();
            index.commit(Revision(2), Revision(2)).unwrap();
        }
        assert_eq!(
            (documents_with(&index, "zq7xk9wv"), is_on_disk(&index, "zq7xk9wv")),
            (0, false)
        );

        let index = reopen(index, LOG).unwrap();
        assert_eq!((index.reached, index.scrubbed), (Revision(2), Revision(3)));
        assert_eq!(find(&index.snapshot(), "apple"), ["a.md"]);
        assert_eq!(find(&index.snapshot(), "berry"), ["b.md"]);
    }
}
