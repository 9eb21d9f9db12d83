//! Reads the lists that `pool --file` and `assign --file` take: JSON, or text as an editor or a
//! spreadsheet saves it. The whole file is checked before any of it is used.

use std::collections::HashSet;
use std::path::Path as FilePath;

use memhold_client::Refusal;
use memhold_model::{AgentName, Path};
use serde::Deserialize;

use crate::columns::{Column, Sheet, is_heading, lines, split_each, table_lines};
use crate::{Error, Result, input, objects, output};

const FILE_BYTES: usize = 256 << 20;

const HINT: &str = "write a path and an agent on each line, under the headings path,agent[,from] or none; \
    quote a path that holds the separator";
const PATHS_HINT: &str = "write one page's path on each line, or in a column with the heading path";
const PATH: Column = &["path"];
/// `owner` is there so that the output of `memhold owners` can be read back.
const COLUMNS: [Column; 3] = [PATH, &["agent", "owner"], &["from"]];

#[derive(Deserialize)]
pub struct Row {
    pub path: String,
    #[serde(alias = "owner")]
    pub agent: String,
    /// This is the expected owner. An empty name expects nobody.
    pub from: Option<String>,
    #[serde(skip)]
    place: String,
}

impl Row {
    /// Says where in the file a refusal's cause is.
    pub fn flaw(&self, why: Refusal) -> Error {
        Error::refused(why.reason, format!("{}: {}", self.place, why.message), HINT)
    }
}

fn is_json(text: &str) -> bool {
    let start = text.trim_start();
    start.starts_with('{')
        || start.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['{', ']']))
}

fn flaw(file: &FilePath, line: usize, flaw: impl std::fmt::Display, hint: &str) -> Error {
    Error::invalid(format!("{}, line {line}: {flaw}", input::name(Some(file))), hint)
}

/// Each line's number and path. A spreadsheet quotes a path that has a comma.
fn plain_list(text: &str) -> Vec<(usize, String)> {
    let (numbers, lines): (Vec<_>, Vec<_>) = lines(text).unzip();
    let unquoted = |(line, cells): (&&str, Vec<String>)| match &cells[..] {
        [path] if line.starts_with('"') => path.clone(),
        _ => line.to_string(),
    };
    numbers.into_iter().zip(lines.iter().zip(split_each(&lines, b',')).map(unquoted)).collect()
}

/// Reads a file with a path on each line.
pub fn paths(file: &FilePath) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Named {
        path: String,
    }
    let text = input::document(Some(file), FILE_BYTES)?;
    if is_json(&text) {
        let mut objects = objects::parse(&text, Some(file))?;
        return objects.iter_mut().map(|object| Ok(object.parse::<Named>()?.path)).collect();
    }
    let sheet = Sheet::read(&text, &[PATH], 1);
    let only_cell =
        |(at, cells): (_, Vec<Option<String>>)| (at, cells.into_iter().flatten().collect());
    let listed = match sheet.map_err(|(at, why)| flaw(file, at, why, PATHS_HINT))? {
        Some(Sheet { rows }) => rows.into_iter().map(only_cell).collect(),
        None => plain_list(&text),
    };
    let mut paths = Vec::new();
    for (number, path) in listed {
        Path::parse_page(&path).map_err(|why| flaw(file, number, &why.message, PATHS_HINT))?;
        paths.push(path);
    }
    Ok(paths)
}

/// A path and an agent on each line, with or without a line of headings. They are separated by a
/// tab, a semicolon or a comma, or else by the line's last space.
pub fn assignments(file: &FilePath) -> Result<Vec<Row>> {
    let text = input::document(Some(file), FILE_BYTES)?;
    let rows = if is_json(&text) {
        let read = |mut object: objects::Object| {
            Ok(Row { place: object.place.clone(), ..object.parse_known(&COLUMNS)? })
        };
        objects::parse(&text, Some(file))?.into_iter().map(read).collect::<Result<_>>()?
    } else {
        separated(file, &text)?
    };
    let mut seen = HashSet::new();
    for row in &rows {
        AgentName::parse(&row.agent).map_err(|why| row.flaw(why))?;
        let path = Path::parse(&row.path).map_err(|why| row.flaw(why))?;
        if !seen.insert(path) {
            return Err(row.flaw(Refusal::invalid(format!("{} is listed twice", row.path))));
        }
    }
    Ok(rows)
}

fn separated(file: &FilePath, text: &str) -> Result<Vec<Row>> {
    let row = |number: usize, cells: Vec<Option<String>>| {
        let mut cells = cells.into_iter();
        let mut next = || cells.next().flatten();
        let place = format!("{}, line {number}", input::name(Some(file)));
        let path = next().unwrap_or_default();
        let agent = next().unwrap_or_default();
        Row { path, agent, from: next(), place }
    };
    let sheet =
        Sheet::read(text, &COLUMNS, 2).map_err(|(line, why)| flaw(file, line, why, HINT))?;
    if let Some(sheet) = sheet {
        return Ok(sheet.rows.into_iter().map(|(number, cells)| row(number, cells)).collect());
    }
    let (numbers, lines): (Vec<_>, Vec<_>) = table_lines(text).unzip();
    // No path has a tab. The other separators count only if every line has one.
    let tab = lines.iter().any(|line| line.contains('\t')).then_some(b'\t');
    let everywhere = |separator: &u8| lines.iter().all(|line| line.as_bytes().contains(separator));
    let at_last_space = |line: &&str| match line.rsplit_once(' ') {
        Some((path, agent)) => vec![path.trim().into(), agent.into()],
        None => vec![line.to_string()],
    };
    let cells = match tab.or(b";,".iter().copied().find(everywhere)) {
        Some(separator) => split_each(&lines, separator),
        None => lines.iter().map(at_last_space).collect(),
    };
    let mut rows = Vec::new();
    for (number, fields) in numbers.into_iter().zip(cells) {
        match &fields[..] {
            [] => {}
            // A table with headings has been read above, unless only spaces separate them.
            [path, agent]
                if rows.is_empty() && is_heading(path, PATH) && is_heading(agent, COLUMNS[1]) => {}
            [_, _] => rows.push(row(number, fields.into_iter().map(Some).collect())),
            _ => {
                let has = output::counted(fields.len(), "field");
                return Err(flaw(file, number, format!("it has {has}, and 2 are needed"), HINT));
            }
        }
    }
    Ok(rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(bytes: impl AsRef<[u8]>) -> tempfile::NamedTempFile {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        file
    }

    #[test]
    fn assignments_read_the_same_in_every_form() {
        let utf16 = "\u{feff}path\tagent\r\nmy é.md\tann\r\n".encode_utf16();
        for saved in [
            file("my é.md ann"),
            file("\"my é.md\",ann,,\n"),
            file("\u{feff}sep=;\r\nagent;path\r\nann;my é.md\r\n"),
            file(r#"[{"Path": "my é.md", "owner": "ann", "note": 1}]"#),
            file(utf16.flat_map(u16::to_be_bytes).collect::<Vec<_>>()),
        ] {
            let rows = assignments(saved.path()).unwrap();
            let rows: Vec<_> = rows.iter().map(|row| (&*row.path, &*row.agent)).collect();
            assert_eq!(rows, [("my é.md", "ann")]);
        }
    }

    #[test]
    fn a_flaw_names_its_line() {
        for (bytes, ending) in [
            (&b"a.md,ann\n\nA.md,bob"[..], "line 3: A.md is listed twice"),
            (b"\"a.md,ann\nb.md,bob", "line 1: it has 1 field, and 2 are needed"),
            (b"a.md,ann\ncaf\xe9.md,bob", "is not UTF-8: see line 2"),
        ] {
            let why = assignments(file(bytes).path()).err().unwrap().into_refusal();
            assert!(why.message.ends_with(ending), "{why}");
        }
    }

    #[test]
    fn a_comma_in_a_list_of_paths_is_part_of_the_path() {
        for text in ["a, b.md\nc.md", "\"a, b.md\"\nc.md", "path\na, b.md\n\"c.md\""] {
            assert_eq!(paths(file(text).path()).unwrap(), ["a, b.md", "c.md"], "{text}");
        }
    }
}
