//! Files that list paths, or paths and agents: JSON, or text as an editor or a spreadsheet saves it.

use std::path::Path as FilePath;

use memhold_client::Refusal;
use memhold_model::{AgentName, Path};
use serde::Deserialize;

use crate::{Error, Result, input};

const FILE_BYTES: usize = 256 << 20;

#[derive(Debug, PartialEq, Deserialize)]
pub struct Row {
    pub path: String,
    /// `owner` is what `memhold owners --json` calls it.
    #[serde(alias = "owner")]
    pub agent: String,
    /// The expected owner.
    pub from: Option<String>,
}

fn is_json(text: &str) -> bool {
    let start = text.trim_start();
    start.starts_with('{')
        || start.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['{', ']']))
}

fn flaw(file: &FilePath, line: usize, flaw: impl std::fmt::Display, hint: &str) -> Error {
    Refusal::invalid(format!("{}, line {line}: {flaw}", input::name(Some(file))))
        .with_hint(hint)
        .into()
}

/// The lines that are not blank, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.split(if text.contains('\n') { '\n' } else { '\r' });
    (1..).zip(lines.map(str::trim)).filter(|(_, line)| !line.is_empty())
}

/// A path on each line.
pub fn paths(file: &FilePath) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Named {
        path: String,
    }
    let text = input::document(Some(file), FILE_BYTES)?;
    if is_json(&text) {
        return input::objects_in(&text, Some(file))?
            .iter_mut()
            .map(|object| Ok(object.parse::<Named>()?.path))
            .collect();
    }
    let check = |(number, line): (usize, &str)| match Path::parse_page(line) {
        Ok(_) => Ok(line.to_owned()),
        Err(why) => Err(flaw(file, number, &why.message, "write one page's path on each line")),
    };
    lines(&text).map(check).collect()
}

/// A path and an agent on each line, with or without a line of headings. They are separated by a
/// tab, a semicolon or a comma, or else by the line's last space.
pub fn assignments(file: &FilePath) -> Result<Vec<Row>> {
    const HINT: &str =
        "write a path and an agent on each line; quote a path that holds the separator";
    let text = input::document(Some(file), FILE_BYTES)?;
    if is_json(&text) {
        return input::objects_in(&text, Some(file))?
            .iter_mut()
            .map(input::Object::parse)
            .collect();
    }
    // No path has a tab. The others count only if every line has one.
    let everywhere =
        |separator: &u8| lines(&text).all(|(_, line)| line.as_bytes().contains(separator));
    let separator = Some(b'\t')
        .filter(|_| lines(&text).any(|(_, line)| line.contains('\t')))
        .or(b";,".iter().copied().find(everywhere));

    let (mut rows, mut columns) = (Vec::new(), None::<[Option<usize>; 3]>);
    let mut splitter =
        separator.map(|separator| csv_core::ReaderBuilder::new().delimiter(separator).build());
    for (number, line) in lines(&text) {
        let fields = match &mut splitter {
            Some(splitter) => split(splitter, line),
            None => line
                .rsplit_once(' ')
                .map_or(vec![line.into()], |(path, agent)| vec![path.trim().into(), agent.into()]),
        };
        if fields.is_empty() {
            continue;
        }
        let find = |names: &[&str]| {
            fields
                .iter()
                .position(|field| names.iter().any(|name| field.eq_ignore_ascii_case(name)))
        };
        let headings = [find(&["path"]), find(&["agent", "owner"]), find(&["from"])];
        if rows.is_empty() && columns.is_none() && matches!(headings, [Some(_), Some(_), _]) {
            columns = Some(headings);
            continue;
        }
        if columns.is_none() && fields.len() != 2 {
            return Err(flaw(
                file,
                number,
                format!("it has {} fields, and 2 are needed", fields.len()),
                HINT,
            ));
        }
        let [path, agent, from] =
            columns.unwrap_or([Some(0), Some(1), None]).map(|at| fields.get(at?).cloned());
        let row = Row {
            path: path.unwrap_or_default(),
            agent: agent.unwrap_or_default(),
            from: from.filter(|from| !from.is_empty()),
        };
        Path::parse(&row.path)
            .and(AgentName::parse(&row.agent))
            .map_err(|why| flaw(file, number, &why.message, HINT))?;
        rows.push(row);
    }
    Ok(rows)
}

/// One line's fields, without the empty ones that a spreadsheet leaves at its end.
fn split(splitter: &mut csv_core::Reader, line: &str) -> Vec<String> {
    let (mut bytes, mut ends) = (vec![0; line.len() + 1], vec![0; line.len() + 2]);
    splitter.reset();
    let (_, _, written, count) = splitter.read_record(line.as_bytes(), &mut bytes, &mut ends);
    let (_, _, _, last) = splitter.read_record(&[], &mut bytes[written..], &mut ends[count..]);
    let ends = &ends[..count + last];
    let spans = std::iter::once(&0).chain(ends).zip(ends);
    let mut fields: Vec<_> = spans
        .map(|(start, end)| String::from_utf8_lossy(&bytes[*start..*end]).trim().to_owned())
        .collect();
    while fields.pop_if(|field| field.is_empty()).is_some() {}
    fields
}
