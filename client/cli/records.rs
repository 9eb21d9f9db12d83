//! Files that list paths, or paths and agents: JSON, or text as an editor or a spreadsheet saves it.

use std::collections::HashSet;
use std::path::Path as FilePath;

use memhold_client::Refusal;
use memhold_model::{AgentName, Path};
use serde::Deserialize;

use crate::{Error, Result, input, objects, output};

const FILE_BYTES: usize = 256 << 20;

const HINT: &str = "write a path and an agent on each line, under the headings path,agent[,from] or none; \
    quote a path that holds the separator";
/// The last is there so that the output of `memhold owners` can be read back.
const HEADINGS: [&[&str]; 4] = [&["path"], &["agent", "owner"], &["from"], &["revision"]];

/// A misspelt `from` must not pass for a field to ignore: it would skip the check.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Row {
    pub path: String,
    #[serde(alias = "owner")]
    pub agent: String,
    /// The expected owner. Empty is nobody.
    pub from: Option<String>,
    #[serde(default, rename = "revision")]
    _revision: serde::de::IgnoredAny,
    #[serde(skip)]
    place: String,
}

impl Row {
    /// Says where in the file a refusal's cause is.
    pub fn flaw(&self, why: Refusal) -> Error {
        Refusal::new(why.reason, format!("{}: {}", self.place, why.message)).with_hint(HINT).into()
    }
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
        return objects::parse(&text, Some(file))?
            .iter_mut()
            .map(|object| Ok(object.parse::<Named>()?.path))
            .collect();
    }
    // A spreadsheet adds a heading, and quotes a path that has a comma.
    let mut splitter = csv_core::Reader::new();
    let mut paths = Vec::new();
    for (number, line) in lines(&text) {
        let fields = split(&mut splitter, line);
        let path = if line.starts_with('"') && fields.len() == 1 { &fields[0] } else { line };
        match fields.iter().any(|field| field.eq_ignore_ascii_case("path")) && paths.is_empty() {
            true if fields.len() == 1 => continue,
            true => {
                return Err(flaw(file, number, "it has several columns", "keep only the paths"));
            }
            false => paths.push(path.to_owned()),
        }
        Path::parse_page(path).map_err(|why| {
            flaw(file, number, &why.message, "write one page's path on each line")
        })?;
    }
    Ok(paths)
}

/// A path and an agent on each line, with or without a line of headings. They are separated by a
/// tab, a semicolon or a comma, or else by the line's last space.
pub fn assignments(file: &FilePath) -> Result<Vec<Row>> {
    let text = input::document(Some(file), FILE_BYTES)?;
    let rows = if is_json(&text) {
        let read = |mut object: objects::Object| {
            Ok(Row { place: object.place.clone(), ..object.parse()? })
        };
        objects::parse(&text, Some(file))?.into_iter().map(read).collect::<Result<_>>()?
    } else {
        separated(file, &text)?
    };
    let mut seen = HashSet::new();
    for row in &rows {
        let path = AgentName::parse(&row.agent)
            .and(Path::parse(&row.path))
            .map_err(|why| row.flaw(why))?;
        if !seen.insert(path) {
            return Err(row.flaw(Refusal::invalid(format!("{} is listed twice", row.path))));
        }
    }
    Ok(rows)
}

fn separated(file: &FilePath, text: &str) -> Result<Vec<Row>> {
    // Comments, and the line with which Excel names its separator.
    let lines =
        || lines(text).filter(|(_, line)| !line.starts_with("# ") && !line.starts_with("sep="));
    // No path has a tab. The others count only if every line has one.
    let everywhere = |separator: &u8| lines().all(|(_, line)| line.as_bytes().contains(separator));
    let tab = lines().any(|(_, line)| line.contains('\t')).then_some(b'\t');
    let separator = tab.or(b";,".iter().copied().find(everywhere));
    let mut splitter =
        separator.map(|separator| csv_core::ReaderBuilder::new().delimiter(separator).build());

    let (mut rows, mut columns) = (Vec::new(), None::<[Option<usize>; 4]>);
    for (number, line) in lines() {
        let fields = match &mut splitter {
            Some(splitter) => split(splitter, line),
            None => line
                .rsplit_once(' ')
                .map_or(vec![line.into()], |(path, agent)| vec![path.trim().into(), agent.into()]),
        };
        let headings = HEADINGS
            .map(|names| fields.iter().position(|field| names.contains(&&*field.to_lowercase())));
        if rows.is_empty() && columns.is_none() && matches!(headings, [Some(_), Some(_), ..]) {
            if let Some(unknown) = (0..fields.len()).find(|at| !headings.contains(&Some(*at))) {
                return Err(flaw(
                    file,
                    number,
                    format!("{:?} is not a heading", fields[unknown]),
                    HINT,
                ));
            }
            columns = Some(headings);
        } else if !fields.is_empty() {
            let needed = columns.map_or(2, |columns| columns.iter().flatten().count());
            if !(2..=needed).contains(&fields.len()) {
                let has = output::counted(fields.len(), "field");
                return Err(flaw(
                    file,
                    number,
                    format!("it has {has}, and {needed} are needed"),
                    HINT,
                ));
            }
            let cell = |at: Option<usize>| Some(fields.get(at?).cloned().unwrap_or_default());
            let [path, agent, from, _] =
                columns.unwrap_or([Some(0), Some(1), None, None]).map(cell);
            let place = format!("{}, line {number}", input::name(Some(file)));
            rows.push(Row {
                path: path.unwrap_or_default(),
                agent: agent.unwrap_or_default(),
                from,
                _revision: Default::default(),
                place,
            });
        }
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
