//! The vectors of all pages. They are in memory, and are saved to one file so that a start need not
//! make them again. Like the index, that file can always be made again from the log.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;

use memhold_model::{Path, Refusal, Revision};
use minicbor::{Decode, Encode};

use super::{digest, embedded_text};
use crate::outline::Outline;
use crate::{cut, searched};

/// This must change whenever the file's layout does. A change to the pieces needs none, since it
/// changes their digests.
const VERSION: u32 = 1;
/// What a vector or a page takes in memory beside its numbers or its path.
const OVERHEAD_BYTES: usize = 96;

/// A direction, with one byte for each dimension.
#[derive(Encode, Decode)]
pub struct Vector {
    /// The numbers times this have the length 1.
    #[n(0)]
    scale: f32,
    /// Each byte is an `i8`.
    #[cbor(n(1), with = "minicbor::bytes")]
    numbers: Vec<u8>,
}

impl Vector {
    pub fn new(exact: &[f32]) -> Self {
        let largest = exact.iter().fold(f32::MIN_POSITIVE, |largest, it| it.abs().max(largest));
        let numbers: Vec<_> =
            exact.iter().map(|it| (it / largest * 127.0).round() as i8 as u8).collect();
        Self { scale: 1.0 / (dot(&numbers, &numbers).max(1) as f32).sqrt(), numbers }
    }

    pub fn dimensions(&self) -> usize {
        self.numbers.len()
    }

    /// The cosine of the angle between the two, which is 1 if they point the same way.
    pub(super) fn likeness(&self, other: &Self) -> f32 {
        dot(&self.numbers, &other.numbers) as f32 * self.scale * other.scale
    }
}

fn dot(one: &[u8], other: &[u8]) -> i32 {
    let product =
        |(one, other): (&u8, &u8)| i32::from(i16::from(*one as i8) * i16::from(*other as i8));
    one.iter().zip(other).map(product).fold(0, i32::wrapping_add)
}

#[derive(Clone)]
pub(super) struct Piece {
    pub digest: u64,
    /// The checksum of the block that it is in.
    pub block: u32,
    pub vector: Arc<Vector>,
}

/// The vectors that one version of a page has so far.
#[derive(Clone, Default)]
pub struct PageVectors {
    pub revision: Revision,
    /// Each of its pieces has one.
    pub is_whole: bool,
    pub(super) pieces: Vec<Piece>,
}

/// A piece that has no vector yet.
pub struct Missing {
    pub text: String,
    block: u32,
}

impl PageVectors {
    /// Returns what a version can take over from this one, and the pieces that it still needs.
    pub fn carried_to(
        &self,
        path: &Path,
        revision: Revision,
        text: &str,
    ) -> Result<(Self, Vec<Missing>), Refusal> {
        let text = &*searched(path, text);
        let known: HashMap<_, _> = self.pieces.iter().map(|it| (it.digest, &it.vector)).collect();
        let (outline, mut seen) = (Outline::of(text)?, HashSet::new());
        let (mut pieces, mut missing) = (Vec::new(), Vec::new());
        for span in cut::blocks(text) {
            let block = cut::checksum(text, &span);
            for span in outline.sections(span).into_iter().flat_map(|it| cut::pieces(text, it)) {
                let text = embedded_text(path, text, &span, &outline);
                let digest = digest(&text);
                match known.get(&digest) {
                    _ if text.is_empty() || !seen.insert(digest) => {}
                    Some(vector) => {
                        pieces.push(Piece { digest, block, vector: Arc::clone(vector) })
                    }
                    None => missing.push(Missing { text, block }),
                }
            }
        }
        Ok((Self { revision, is_whole: missing.is_empty(), pieces }, missing))
    }

    pub fn add(&mut self, Missing { text, block }: Missing, vector: Vector) {
        self.pieces.push(Piece { digest: digest(&text), block, vector: Arc::new(vector) });
    }

    fn bytes(&self, key: &str) -> usize {
        let vectors = self.pieces.iter().map(|piece| piece.vector.dimensions() + OVERHEAD_BYTES);
        key.len() + OVERHEAD_BYTES + vectors.sum::<usize>()
    }
}

/// A clone is cheap, and never changes.
#[derive(Clone, Default)]
pub struct Vectors {
    /// Names the log and the model that they are of.
    pub label: String,
    /// The key is the folded path.
    pub(super) pages: imbl::OrdMap<String, Arc<PageVectors>>,
    bytes: usize,
}

/// A page in the file: its key, its revision, whether it is whole, and its pieces.
type Record<Key, Direction> = (Key, Revision, bool, Vec<(u64, u32, Direction)>);

fn write_frame(out: &mut impl Write, value: impl Encode<()>) -> io::Result<()> {
    let bytes = minicbor::to_vec(value).map_err(io::Error::other)?;
    out.write_all(&(bytes.len() as u32).to_le_bytes())?;
    out.write_all(&crc32fast::hash(&bytes).to_le_bytes())?;
    out.write_all(&bytes)
}

/// Returns `None` at the end of the file, and where it is damaged.
fn read_frame<T: for<'a> Decode<'a, ()>>(file: &mut impl Read) -> Option<T> {
    let (mut length, mut checksum, mut bytes) = ([0; 4], [0; 4], Vec::new());
    file.read_exact(&mut length).and_then(|()| file.read_exact(&mut checksum)).ok()?;
    file.take(u32::from_le_bytes(length).into()).read_to_end(&mut bytes).ok()?;
    (crc32fast::hash(&bytes).to_le_bytes() == checksum).then(|| minicbor::decode(&bytes).ok())?
}

impl Vectors {
    pub fn new(label: String) -> Self {
        Self { label, ..Self::default() }
    }

    /// About how much memory they take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn dimensions(&self) -> Option<usize> {
        Some(self.pages.values().find_map(|page| page.pieces.first())?.vector.dimensions())
    }

    pub fn get(&self, key: &str) -> Option<&Arc<PageVectors>> {
        self.pages.get(key)
    }

    pub fn all(&self) -> impl Iterator<Item = (&String, &Arc<PageVectors>)> {
        self.pages.iter()
    }

    pub fn put(&mut self, key: &str, page: Arc<PageVectors>) {
        self.remove(key);
        self.bytes += page.bytes(key);
        self.pages.insert(key.to_owned(), page);
    }

    pub fn remove(&mut self, key: &str) -> Option<Arc<PageVectors>> {
        self.pages.remove(key).inspect(|page| self.bytes -= page.bytes(key))
    }

    /// Returns the last purge of which a file has no trace, or `None` if there is no such file.
    pub fn scrubbed_in(file: &std::path::Path) -> Option<Revision> {
        read_frame::<(u32, Revision, String)>(&mut File::open(file).ok()?)
            .map(|(_, purge, _)| purge)
    }

    /// Reads as many pages as are whole in the file, up to `most_bytes` of memory.
    pub fn load(file: &std::path::Path, most_bytes: usize) -> Option<Self> {
        let mut file = BufReader::new(File::open(file).ok()?);
        let (version, _, label): (u32, Revision, String) = read_frame(&mut file)?;
        let mut vectors = Self::new(label);
        while version == VERSION
            && vectors.bytes < most_bytes
            && let Some((key, revision, is_whole, pieces)) =
                read_frame::<Record<String, Vector>>(&mut file)
        {
            let piece = |(digest, block, vector)| Piece { digest, block, vector: Arc::new(vector) };
            let pieces = pieces.into_iter().map(piece).collect();
            vectors.put(&key, Arc::new(PageVectors { revision, is_whole, pieces }));
        }
        Some(vectors)
    }

    /// Replaces the file. They must have no trace of the purge `scrubbed`, or of an earlier one.
    pub fn save(&self, file: &std::path::Path, scrubbed: Revision) -> io::Result<()> {
        let new = file.with_extension("new");
        let created =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(&new)?;
        let mut out = BufWriter::new(created);
        write_frame(&mut out, (VERSION, scrubbed, &self.label))?;
        for (key, page) in &self.pages {
            let pieces = page.pieces.iter().map(|it| (it.digest, it.block, &*it.vector)).collect();
            let record: Record<&str, &Vector> = (key, page.revision, page.is_whole, pieces);
            write_frame(&mut out, record)?;
        }
        out.into_inner()?.sync_all()?;
        fs::rename(new, file)?;
        File::open(file.parent().unwrap_or(file))?.sync_all()
    }

    /// Removes the file for good, with any that a crash left half written.
    pub fn remove_file(file: &std::path::Path) -> io::Result<()> {
        for file in [file.with_extension("new"), file.to_owned()] {
            if file.try_exists()? {
                fs::remove_file(&file)?;
                File::open(file.parent().unwrap_or(&file))?.sync_all()?;
            }
        }
        Ok(())
    }
}
