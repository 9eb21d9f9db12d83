//! Tables as people and spreadsheets save them: finding the headings, and the cells under them.
//!
//! A column that memhold does not know is ignored, unless its heading looks like a slip for one that
//! it does. A misspelt `from` must not pass for a note, since that would skip a check.

use csv_core::ReadRecordResult;

/// The headings that one column may have, in lower case. The first is the usual one.
pub type Column = &'static [&'static str];

/// The headings are looked for in this many lines, since a title may stand above them.
const TITLE_LINES: usize = 10;
/// The most lines of a row whose quoted cells have line breaks.
const ROW_LINES: usize = 200;

/// The lines of a text, with their numbers.
fn numbered(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.split(if text.contains('\n') { '\n' } else { '\r' }))
}

/// The lines that are neither blank nor a Markdown fence, with their numbers.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_padding = |c: char| c.is_whitespace() || c == '\u{feff}';
    numbered(text)
        .map(move |(at, line)| (at, line.trim_matches(is_padding)))
        .filter(|(_, line)| !line.is_empty() && !is_fence(line))
}

fn is_fence(line: &str) -> bool {
    line.starts_with("```")
}

/// A comment, a fence, or the line with which Excel names its separator.
fn is_remark(line: &str) -> bool {
    line.starts_with("# ") || is_fence(line) || line.starts_with("sep=")
}

pub fn table_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    lines(text).filter(|(_, line)| !is_remark(line))
}

pub fn is_heading(name: &str, column: Column) -> bool {
    column.iter().any(|heading| name.eq_ignore_ascii_case(heading))
}

fn is_slip(name: &str, heading: &str) -> bool {
    let name = name.to_lowercase();
    let words: Vec<_> = name.split(|c: char| !c.is_alphanumeric()).collect();
    let has = |any: &[&str]| words.iter().any(|word| any.contains(word));
    let is_former_owner =
        has(&["owner", "agent"]) && has(&["old", "previous", "current", "expected"]);
    let typos = if heading.len() > 5 { 2 } else { 1 };
    strsim::damerau_levenshtein(&words.concat(), heading) <= typos
        || (words.len() <= 2 && has(&[heading]))
        || (heading == "from" && is_former_owner)
}

/// The place of each known column among these headings, or what is wrong with them.
pub fn find(names: &[String], known: &[Column]) -> Result<Vec<Option<usize>>, String> {
    let is_unknown = |name: &&String| !known.iter().any(|column| is_heading(name, column));
    let place = |column: &Column| {
        let mut places = (0..names.len()).filter(|at| is_heading(&names[*at], column));
        match (places.next(), places.next()) {
            (Some(one), Some(other)) => {
                Err(format!("{:?} and {:?} both name the {}", names[one], names[other], column[0]))
            }
            (Some(one), None) => Ok(Some(one)),
            (None, _) => {
                let resembles =
                    |name: &&String| column.iter().any(|heading| is_slip(name, heading));
                names.iter().filter(is_unknown).find(resembles).map_or(Ok(None), |slip| {
                    Err(format!(
                        "{slip:?} looks like a slip for {:?}: correct it, or rename it",
                        column[0]
                    ))
                })
            }
        }
    };
    known.iter().map(place).collect()
}

pub struct Splitter(csv_core::Reader);

impl Splitter {
    pub fn new(separator: u8) -> Self {
        Self(csv_core::ReaderBuilder::new().delimiter(separator).build())
    }

    /// A row's cells, without the empty ones that a spreadsheet leaves at its end, and whether the
    /// row ends inside quotes.
    fn read(&mut self, row: &str) -> (Vec<String>, bool) {
        let (mut bytes, mut ends) = (vec![0; row.len() + 2], vec![0; row.len() + 2]);
        let row = format!("{row}\n");
        self.0.reset();
        let (result, _, written, mut count) =
            self.0.read_record(row.as_bytes(), &mut bytes, &mut ends);
        let is_open = result == ReadRecordResult::InputEmpty && written > 0;
        if is_open {
            count += self.0.read_record(&[], &mut bytes[written..], &mut ends[count..]).3;
        }
        let spans = std::iter::once(&0).chain(&ends).zip(&ends[..count]);
        let mut cells: Vec<_> = spans
            .map(|(start, end)| String::from_utf8_lossy(&bytes[*start..*end]).trim().to_owned())
            .collect();
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        (cells, is_open)
    }

    pub fn split(&mut self, line: &str) -> Vec<String> {
        self.read(line).0
    }
}

/// A table with headings.
pub struct Sheet {
    /// Each row's line, and its cell in each known column that the table has.
    pub rows: Vec<(usize, Vec<Option<String>>)>,
}

/// A line's number, and what is wrong with it.
type Flaw = (usize, String);

impl Sheet {
    /// `None` if the text has no line of headings with the first `required` of the known columns.
    pub fn read(text: &str, known: &[Column], required: usize) -> Result<Option<Self>, Flaw> {
        let filled = numbered(text).filter(|(_, line)| !line.trim().is_empty() && !is_remark(line));
        for (titles, (number, line)) in filled.take(TITLE_LINES).enumerate() {
            for separator in *b"\t;," {
                let mut splitter = Splitter::new(separator);
                let names = splitter.split(line);
                let has = |column: &Column| names.iter().any(|name| is_heading(name, column));
                if known[..required].iter().any(has) {
                    let places = find(&names, known).map_err(|why| (number, why))?;
                    // In a single column, the lines above could be rows as well as a title.
                    if places[..required].iter().all(Option::is_some)
                        && (titles == 0 || names.len() > 1)
                    {
                        let width = names.len();
                        return Self::below(text, number, splitter, &places, width).map(Some);
                    }
                }
            }
            // A line that may name a page is no title, so it must not be passed over.
            if line.contains('/') || line.contains(".md") {
                break;
            }
        }
        Ok(None)
    }

    fn below(
        text: &str,
        headings: usize,
        mut splitter: Splitter,
        places: &[Option<usize>],
        width: usize,
    ) -> Result<Self, Flaw> {
        let (mut lines, mut rows) = (numbered(text).skip(headings), Vec::new());
        while let Some((number, line)) = lines.find(|(_, line)| !is_remark(line)) {
            let (mut row, mut more) = (line.to_owned(), lines.by_ref().take(ROW_LINES));
            let cells = loop {
                match splitter.read(&row) {
                    (cells, false) => break cells,
                    _ => {
                        let (_, line) =
                            more.next().ok_or((number, "a quote is not closed".into()))?;
                        row.extend(["\n", line]);
                    }
                }
            };
            match cells.len() {
                0 => {}
                // In a plain list of paths, a comma is part of the path.
                2.. if width == 1 => rows.push((number, vec![Some(row.trim().to_owned())])),
                count if count > width => {
                    return Err((number, format!("it has {count} fields, under {width} headings")));
                }
                _ => {
                    let cell =
                        |at: &Option<usize>| Some(cells.get((*at)?).cloned().unwrap_or_default());
                    rows.push((number, places.iter().map(cell).collect()));
                }
            }
        }
        Ok(Self { rows })
    }
}
