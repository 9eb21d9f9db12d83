//! Reads tables as people and spreadsheets save them, for `path_lists`: it finds the headings, and
//! the cells under them.
//!
//! A column that memhold does not know is ignored, unless its heading looks like a typo for one
//! that it does. A misspelt `from` must not pass for a note, since that would skip a check.

use std::io::Read;

/// The headings that one column may have, in lower case. The first is the usual one.
pub type Column = &'static [&'static str];

/// The headings are looked for in this many lines, since a title may stand above them.
const TITLE_LINES: usize = 10;
/// The most lines of a row whose quoted cells have line breaks.
const ROW_LINES: usize = 200;

/// Old Mac programs end a line with a carriage return alone.
fn line_end(text: &str) -> char {
    if text.contains('\n') { '\n' } else { '\r' }
}

fn is_padding(character: char) -> bool {
    character.is_whitespace() || character == '\u{feff}'
}

/// The lines of a text, with their numbers.
fn numbered(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.split(line_end(text)))
}

/// The lines that are neither blank nor a Markdown fence, with their numbers.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    numbered(text)
        .map(|(at, line)| (at, line.trim_matches(is_padding)))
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

fn is_typo(name: &str, heading: &str) -> bool {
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
                    |name: &&String| column.iter().any(|heading| is_typo(name, heading));
                let Some(slip) = names.iter().filter(is_unknown).find(resembles) else {
                    return Ok(None);
                };
                let heading = column[0];
                Err(format!("{slip:?} looks like a slip for {heading:?}: correct it, or rename it"))
            }
        }
    };
    known.iter().map(place).collect()
}

struct Row<'a> {
    /// The number of its first line, counted from 1.
    line: usize,
    text: &'a str,
    /// The cells are trimmed, and the empty ones that a spreadsheet leaves at the end are dropped.
    cells: Vec<String>,
    has_open_quote: bool,
}

fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row<'_>> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true);
    // The library does not report an open quote, but only such a row takes in both of these.
    let mut reader = builder.from_reader(text.as_bytes().chain(&b"\n\n"[..]));
    let mut record = csv::StringRecord::new();
    let line_end = line_end(text);
    let mut line = 1;
    let mut start = 0;
    std::iter::from_fn(move || {
        // Text in memory, with rows of any width, gives the reader no cause to fail.
        reader.read_record(&mut record).ok().filter(|is_read| *is_read)?;
        let end = reader.position().byte() as usize;
        let taken = text.get(start..end.min(text.len()))?;
        let own = taken.trim_start_matches(['\r', '\n']);
        start += taken.len();
        line += taken.matches(line_end).count();
        let mut cells: Vec<_> =
            record.iter().map(|it| it.trim_matches(is_padding).into()).collect();
        while cells.pop_if(|cell: &mut String| cell.is_empty()).is_some() {}
        let line = line - own.matches(line_end).count();
        let has_open_quote = end == text.len() + 2;
        Some(Row { line, text: own.trim_end_matches(['\r', '\n']), cells, has_open_quote })
    })
}

/// The cells of a single line.
fn split(line: &str, separator: u8) -> Vec<String> {
    rows(line, separator).next().map(|row| row.cells).unwrap_or_default()
}

/// The cells of each line by itself, so that a quote that is not closed ends with its line.
pub fn split_each(lines: &[&str], separator: u8) -> Vec<Vec<String>> {
    // Making a reader is slow, so one reads all the lines unless it would join some of them.
    let all: Vec<_> = rows(&lines.join("\n"), separator).map(|row| row.cells).collect();
    if all.len() == lines.len() {
        return all;
    }
    lines.iter().map(|line| split(line, separator)).collect()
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
                let names = split(line, separator);
                let has = |column: &Column| names.iter().any(|name| is_heading(name, column));
                if known[..required].iter().any(has) {
                    let places = find(&names, known).map_err(|why| (number, why))?;
                    // In a single column, the lines above could be rows as well as a title.
                    if places[..required].iter().all(Option::is_some)
                        && (titles == 0 || names.len() > 1)
                    {
                        return Self::below(text, number, separator, &places, names.len())
                            .map(Some);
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

    /// Reads the rows after line number `headings`, which has `width` cells.
    fn below(
        text: &str,
        headings: usize,
        separator: u8,
        places: &[Option<usize>],
        width: usize,
    ) -> Result<Self, Flaw> {
        let body = text.splitn(headings + 1, line_end(text)).nth(headings).unwrap_or_default();
        let mut sheet = Self { rows: Vec::new() };
        for Row { line, text, cells, has_open_quote } in rows(body, separator) {
            let line = headings + line;
            // A stray quote in a remark would otherwise hide the rows that follow it.
            let hides_rows = is_remark(text) && numbered(text).any(|(_, it)| !is_remark(it));
            if has_open_quote || hides_rows || numbered(text).count() > 1 + ROW_LINES {
                return Err((line, "a quote is not closed".into()));
            }
            let cell = |at: &Option<usize>| Some(cells.get((*at)?).cloned().unwrap_or_default());
            match cells.len() {
                count if count == 0 || is_remark(text) => {}
                // In a plain list of paths, a comma is part of the path.
                2.. if width == 1 => sheet.rows.push((line, vec![Some(text.trim().to_owned())])),
                count if count > width => {
                    return Err((line, format!("it has {count} fields, under {width} headings")));
                }
                _ => sheet.rows.push((line, places.iter().map(cell).collect())),
            }
        }
        Ok(sheet)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KNOWN: [Column; 3] = [&["path"], &["agent", "owner"], &["from"]];

    /// Each row as `LINE: PATH|AGENT`.
    fn read(text: &str) -> Result<Vec<String>, Flaw> {
        let show = |(line, cells): (usize, Vec<Option<String>>)| {
            format!("{line}: {}", Vec::from_iter(cells.into_iter().flatten()).join("|"))
        };
        Ok(Sheet::read(text, &KNOWN, 2)?.unwrap().rows.into_iter().map(show).collect())
    }

    #[test]
    fn rows_keep_their_line_numbers_with_any_separator_and_line_end() {
        let text = "Owners\n\nOwner,Path,Note\nann,a.md,\"two\n# lines\"\n\n# later\n,,\nbob,é.md";
        for separator in [",", ";", "\t"] {
            for end in ["\n", "\r\n", "\r"] {
                for last in ["", end] {
                    let text = text.replace(',', separator).replace('\n', end) + last;
                    assert_eq!(read(&text).unwrap(), ["4: a.md|ann", "9: é.md|bob"], "{text:?}");
                }
            }
        }
    }

    #[test]
    fn a_quote_cannot_hide_rows() {
        let far = format!("a.md,\"ann{}\"", "\nb.md,bob".repeat(ROW_LINES + 1));
        for rows in ["a.md,\"ann", "a.md,\"ann\nb.md,bob\n", "# a,\"b\nc.md,\"d", &far] {
            let flaw = read(&format!("path,agent\n{rows}")).unwrap_err();
            assert_eq!(flaw, (2, "a quote is not closed".into()), "{rows}");
        }
    }

    #[test]
    fn a_row_wider_than_its_headings_is_refused() {
        let flaw = read("path,agent\na.md,ann,,\nb,c.md,bob").unwrap_err();
        assert_eq!(flaw, (3, "it has 3 fields, under 2 headings".into()));
    }

    #[test]
    fn a_line_that_names_a_page_is_never_taken_for_a_title() {
        assert!(Sheet::read("a.md,ann\npath,agent\n", &KNOWN, 2).unwrap().is_none());
    }

    #[test]
    fn a_heading_that_is_nearly_right_is_not_ignored() {
        let places = |line| find(&split(line, b','), &KNOWN);
        assert_eq!(places("notes, OWNER ,path"), Ok(vec![Some(2), Some(1), None]));
        for line in ["path,agent,form", "path,agent,previous owner", "path,agent,owner"] {
            assert!(places(line).is_err(), "{line}");
        }
    }
}
