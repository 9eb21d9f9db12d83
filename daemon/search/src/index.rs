//! The index on disk, and writing to it. It has one document for each page, and can always be made
//! again from the log.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use memhold_model::{Path, Revision, fold, markdown};
use minicbor::{Decode, Encode};
use tantivy::indexer::{IndexWriterOptions, LogMergePolicy, NoMergePolicy};
use tantivy::schema::{
    FAST, Field, IndexRecordOption, STORED, STRING, Schema, TextFieldIndexing, TextOptions,
};
use tantivy::{IndexReader, IndexWriter, ReloadPolicy, TantivyDocument, Term};

use crate::resolve::stem;
use crate::words::Words;
use crate::{About, Error, Link, Naming, Result, Snapshot, link};

/// Changes whenever the fields, or what goes into them, do, as with another stemmer.
/// An index of another version is rebuilt.
const VERSION: u32 = 2;
const WRITER_BYTES: usize = 32 << 20;
/// Up to this size, opening the index checks every byte of it.
const CHECKED_BYTES: u64 = 128 << 20;
/// A merge reads all of its segments into memory, so large ones are left as they are.
const MERGED_PAGES: usize = 20_000;

/// If it is lost, the index is only scrubbed once more.
const SCRUBBED: &str = "scrubbed";

pub(crate) const KEY: &str = "key";
pub(crate) const OUTDATED_FROM: &str = "outdated_from";

#[derive(Clone, Copy)]
pub(crate) struct Fields {
    /// The folded path.
    pub key: Field,
    pub title: Field,
    pub text: Field,
    /// See [`Naming`].
    pub names: Field,
    pub outdated_from: Field,
    pub notes: Field,
}

fn schema() -> (Schema, Fields) {
    let indexing = TextFieldIndexing::default()
        .set_tokenizer("words")
        .set_index_option(IndexRecordOption::WithFreqsAndPositions);
    let (mut schema, words) =
        (Schema::builder(), TextOptions::default().set_indexing_options(indexing));
    let fields = Fields {
        key: schema.add_text_field(KEY, STRING | FAST),
        title: schema.add_text_field("title", words.clone()),
        text: schema.add_text_field("text", words),
        names: schema.add_text_field("names", STRING),
        outdated_from: schema.add_u64_field(OUTDATED_FROM, FAST),
        notes: schema.add_bytes_field("notes", STORED),
    };
    (schema.build(), fields)
}

/// What is kept of a page's text besides its words.
#[derive(Debug, Default, Encode, Decode)]
pub struct Notes {
    /// The version that they were taken from.
    #[n(0)]
    pub revision: Revision,
    #[n(1)]
    pub about: About,
    #[n(2)]
    pub links: Vec<Link>,
}

impl Notes {
    pub fn of(revision: Revision, text: &str) -> Self {
        Self { revision, about: About::of(text), links: link::links(text) }
    }

    /// For a page whose text cannot be read.
    pub fn unreadable(revision: Revision) -> Self {
        Self { revision, about: About::unreadable(), links: Vec::new() }
    }
}

pub struct Index {
    folder: PathBuf,
    /// Says which log, and which version of this code, a commit is of.
    label: String,
    index: tantivy::Index,
    fields: Fields,
    reader: IndexReader,
    /// Made when it is first needed, since it has threads of its own.
    writer: Option<IndexWriter>,
    /// Every change up to here is in the index.
    pub reached: Revision,
    /// The last purge of which it holds no trace.
    pub scrubbed: Revision,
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
        let mark = index.load_metas()?.payload;
        let mut opened = Self::of(folder, log, index)?;
        if let Some(mark) = mark {
            let reached = mark.strip_prefix(&opened.label).and_then(|rest| rest.parse().ok());
            opened.reached = reached.ok_or(Error::Damaged)?;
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
        let scrubbed =
            fs::read_to_string(folder.join(SCRUBBED)).ok().and_then(|it| it.parse().ok());
        Ok(Self {
            scrubbed: scrubbed.unwrap_or_default(),
            folder,
            label,
            index,
            fields: schema().1,
            reader,
            writer: None,
            reached: Revision(0),
        })
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot { searcher: self.reader.searcher(), fields: self.fields }
    }

    fn new_writer(&self) -> Result<IndexWriter> {
        let options = IndexWriterOptions::builder().memory_budget_per_thread(WRITER_BYTES);
        Ok(self.index.writer_with_options(options.num_merge_threads(1).build())?)
    }

    fn writer(&mut self) -> Result<&mut IndexWriter> {
        let writer = self.writer.take().map_or_else(
            || {
                let (writer, mut policy) = (self.new_writer()?, LogMergePolicy::default());
                policy.set_max_docs_before_merge(MERGED_PAGES);
                policy.set_min_layer_size(1000);
                policy.set_del_docs_ratio_before_merge(0.5);
                writer.set_merge_policy(Box::new(policy));
                Ok::<_, Error>(writer)
            },
            Ok,
        )?;
        Ok(self.writer.insert(writer))
    }

    /// Between two commits a path may be forgotten or put only once.
    pub fn forget(&mut self, path: &Path) -> Result<()> {
        // Looking first costs far less than a deletion that finds nothing.
        let key = Term::from_field_text(self.fields.key, path.key());
        if self.reader.searcher().doc_freq(&key)? > 0 {
            self.writer()?.delete_term(key);
        }
        Ok(())
    }

    /// A page without `text` is found only by its name, and is marked so that a search can say so.
    pub fn put(&mut self, path: &Path, revision: Revision, text: Option<&str>) -> Result<()> {
        self.forget(path)?;
        let notes = text.map_or(Notes::unreadable(revision), |text| Notes::of(revision, text));
        let (fields, mut document, about) = (self.fields, TantivyDocument::new(), &notes.about);
        if text.is_none() {
            document.add_text(fields.names, Naming::Unreadable.term(""));
        }
        let text = text.unwrap_or_default();
        document.add_text(fields.key, path.key());
        document.add_text(fields.text, text);

        let file = path.as_str().rsplit('/').next();
        let opening = markdown::cut(text, 4096);
        let heading = opening.contains("# ").then(|| markdown::headings(opening).next()).flatten();
        let heading = heading.filter(|heading| heading.level == 1).map(|heading| heading.title);
        let said = about.other_names().chain(&about.description).chain(&about.tags);
        for title in file.into_iter().chain(heading).chain(said.map(String::as_str)) {
            document.add_text(fields.title, title);
        }

        document.add_text(fields.names, Naming::File.term(stem(path.key())));
        for alias in about.other_names() {
            document.add_text(fields.names, Naming::Alias.term(&fold(alias)));
        }
        for link in &notes.links {
            document.add_text(fields.names, Naming::Link.term(&link.name(path)));
        }
        document.add_u64(fields.outdated_from, about.outdated_from());
        document.add_bytes(fields.notes, &minicbor::to_vec(&notes).map_err(|_| Error::Damaged)?);
        self.writer()?.add_document(document)?;
        Ok(())
    }

    /// Stores what was put and forgotten, and shows it in later snapshots.
    pub fn commit(&mut self, reached: Revision) -> Result<()> {
        let mark = format!("{}{reached}", self.label);
        let mut commit = self.writer()?.prepare_commit()?;
        commit.set_payload(&mark);
        commit.commit()?;
        self.reached = reached;
        Ok(self.reader.reload()?)
    }

    /// Removes every trace of earlier versions, whose words otherwise stay until a merge.
    pub fn scrub(&mut self, purge: Revision) -> Result<()> {
        self.writer.take().map_or(Ok(()), IndexWriter::wait_merging_threads)?;
        let mut writer = self.new_writer()?;
        writer.set_merge_policy(Box::new(NoMergePolicy));
        for segment in self.index.searchable_segment_metas()? {
            if segment.has_deletes() {
                writer.merge(&[segment.id()]).wait()?;
            }
        }
        writer.wait_merging_threads()?;
        self.reader.reload()?;

        // tantivy's own sweep spares what a search still reads, and what a crash left unlisted.
        let live: Vec<_> =
            self.index.searchable_segment_ids()?.iter().map(|id| id.uuid_string()).collect();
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
