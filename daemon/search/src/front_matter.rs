//! YAML front matter, as names and texts.
//!
//! It is read as events and never as typed values, so `no` and `1.10` stay as they were written,
//! and an alias is not expanded, so a small page cannot become a large one.

use memhold_model::limits;
use memhold_model::markdown::{cut, split_front_matter};
use saphyr_parser::{Event, Parser, ScalarStyle};

const NAME_BYTES: usize = 200;

#[derive(Default)]
pub struct FrontMatter {
    /// In the page's order. A nested name is joined to its parent's by a dot.
    pub fields: Vec<Field>,
    pub warning: Option<String>,
}

pub struct Field {
    pub name: String,
    /// Several for a list.
    pub values: Vec<String>,
}

/// A mapping or a list that is open.
struct Frame {
    name: String,
    is_mapping: bool,
    /// In a mapping, the name whose value comes next.
    pending: Option<String>,
}

fn parse(yaml: &str) -> Result<Vec<Field>, String> {
    let (mut fields, mut open) = (Vec::<Field>::new(), Vec::<Frame>::new());
    for event in Parser::new_from_str(yaml) {
        // The first line of the page is the rule.
        let (event, _) =
            event.map_err(|why| format!("line {}: {}", why.marker().line() + 1, why.info()))?;
        let (value, opens) = match event {
            Event::Scalar(text, ScalarStyle::Plain, ..) if ["~", "null"].contains(&&*text) => {
                (String::new(), None)
            }
            Event::Scalar(text, ..) => (text.trim().to_owned(), None),
            Event::Alias(_) => (String::new(), None),
            Event::MappingStart(..) => (String::new(), Some(true)),
            Event::SequenceStart(..) => (String::new(), Some(false)),
            Event::MappingEnd | Event::SequenceEnd => {
                open.pop();
                continue;
            }
            _ => continue,
        };
        let name = match open.last_mut() {
            None if opens == Some(true) || (opens.is_none() && value.is_empty()) => String::new(),
            None => return Err("it is not a list of `name: value`".into()),
            Some(frame) if !frame.is_mapping => frame.name.clone(),
            Some(frame) => match frame.pending.take() {
                Some(name) => name,
                None => {
                    let dot = if frame.name.is_empty() { "" } else { "." };
                    frame.pending =
                        Some(cut(&format!("{}{dot}{value}", frame.name), NAME_BYTES).into());
                    if opens.is_none() {
                        continue;
                    }
                    frame.name.clone()
                }
            },
        };
        match (opens, fields.last_mut()) {
            (Some(is_mapping), _) => open.push(Frame { name, is_mapping, pending: None }),
            _ if value.is_empty() => {}
            (_, Some(last)) if last.name == name => last.values.push(value),
            _ => fields.push(Field { name, values: vec![value] }),
        }
    }
    Ok(fields)
}

/// Quotes a value that people leave bare and YAML would not take as text.
fn mend(line: &str) -> String {
    let indent = line.len() - line.trim_start().len();
    let is_name =
        |name: &str| name.trim().chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    let (lead, value) = match line.split_once(": ").filter(|(name, _)| is_name(name)) {
        Some((name, _)) => line.split_at(name.len() + 2),
        None if line[indent..].starts_with("- [[") => line.split_at(indent + 2),
        None => return line.to_owned(),
    };
    let (lead, value) = (lead.replace('\t', "  "), value.trim());
    // YAML would also take `PR #54` for the start of a comment.
    let is_comment =
        |(at, _): &(usize, _)| !value[at + 2..].starts_with(|c: char| c.is_ascii_digit());
    let bare = value
        [..value.match_indices(" #").find(is_comment).map_or(value.len(), |(at, _)| at)]
        .trim_end();
    let is_marked = value.starts_with(['"', '\'', '[', '{', '|', '>', '#', '&', '!']);
    let misleads = bare.contains(": ")
        || bare.contains(" #")
        || bare.ends_with(':')
        || bare.starts_with(['@', '`', '%', '*']);
    if value.starts_with("[[") || (misleads && !is_marked) {
        return format!("{lead}'{}'", bare.replace('\'', "''"));
    }
    lead + value
}

/// Each line mended, except inside a block of text.
fn mended(yaml: &str) -> String {
    let mut block = None;
    let lines = yaml.lines().map(|line| {
        let indent = line.len() - line.trim_start().len();
        if block.is_some_and(|outer| indent > outer || line.trim().is_empty()) {
            return format!("{line}\n");
        }
        let last = line.trim_end().trim_end_matches(['-', '+']);
        block = (last.ends_with(": |") || last.ends_with(": >")).then_some(indent);
        mend(line) + "\n"
    });
    lines.collect()
}

impl FrontMatter {
    pub fn of(page: &str) -> Self {
        let (yaml, _) = split_front_matter(page);
        if let Err(why) =
            limits::check("the front matter", yaml.len(), limits::FRONT_MATTER_BYTES, "bytes")
        {
            return Self { fields: Vec::new(), warning: Some(why.message.clone()) };
        }
        if yaml.is_empty() {
            return Self::default();
        }
        let yaml = mended(yaml);
        match parse(&yaml) {
            Ok(fields) => Self { fields, warning: None },
            Err(why) => {
                let whole_lines =
                    yaml.lines().filter(|line| line.starts_with(char::is_alphanumeric));
                Self {
                    fields: whole_lines.flat_map(|line| parse(line).unwrap_or_default()).collect(),
                    warning: Some(format!("the front matter is not valid YAML: {why}")),
                }
            }
        }
    }

    /// The values under the first of these names that it has, in any case, at the top or else
    /// under `metadata`.
    pub fn get(&self, names: &[&str]) -> &[String] {
        let find =
            |name: &str| self.fields.iter().find(|field| field.name.eq_ignore_ascii_case(name));
        let found =
            names.iter().find_map(|name| find(name).or_else(|| find(&format!("metadata.{name}"))));
        found.map_or(&[], |field| &field.values)
    }
}
