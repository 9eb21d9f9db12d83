//! Reads front matter as names and texts, for `about.rs` and `cells.rs`. `properties.rs` reads the
//! forms that are not YAML.
//!
//! YAML is read as events and never as typed values, so `no` and `1.10` stay as they were written. An
//! alias is not expanded, so a small page cannot become a large one.

use memhold_model::markdown::{cut, split_front_matter};
use memhold_model::{limits, work};
use saphyr_parser::{Event, Parser, ScalarStyle};

use crate::matter::properties;

pub const NAME_BYTES: usize = 200;

#[derive(Default)]
pub struct FrontMatter {
    /// The fields are in the page's order. A nested name is joined to its parent's by a dot.
    pub fields: Vec<Field>,
    pub warning: Option<String>,
}

pub struct Field {
    pub name: String,
    /// A list has several values.
    pub values: Vec<String>,
}

impl Field {
    /// Adds a value, to the last field if that has the name. An empty value is none.
    pub fn add(fields: &mut Vec<Self>, name: &str, value: &str) {
        match fields.last_mut() {
            _ if value.is_empty() => {}
            Some(last) if last.name == name => last.values.push(value.into()),
            _ => fields.push(Self { name: name.into(), values: vec![value.into()] }),
        }
    }
}

/// A mapping or a list that is open.
struct OpenCollection {
    name: String,
    is_mapping: bool,
    /// In a mapping, this is the name whose value comes next.
    pending: Option<String>,
}

fn parse(yaml: &str) -> Result<Vec<Field>, String> {
    let (mut fields, mut open) = (Vec::<Field>::new(), Vec::<OpenCollection>::new());
    for event in Parser::new_from_str(yaml) {
        work::count(1);
        // The parser does not see the opening rule, so its line numbers are one short.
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
            Some(parent) if !parent.is_mapping => parent.name.clone(),
            Some(parent) => match parent.pending.take() {
                Some(name) => name,
                None => {
                    let dot = if parent.name.is_empty() { "" } else { "." };
                    let name = format!("{}{dot}{value}", parent.name);
                    parent.pending = Some(cut(&name, NAME_BYTES).into());
                    if opens.is_none() {
                        continue;
                    }
                    parent.name.clone()
                }
            },
        };
        match opens {
            Some(is_mapping) => open.push(OpenCollection { name, is_mapping, pending: None }),
            None => Field::add(&mut fields, &name, &value),
        }
    }
    Ok(fields)
}

/// Quotes a value that people leave bare and YAML would not take as text.
fn quote_bare_value(line: &str) -> String {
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
    let starts_comment = |at: &usize| !value[at + 2..].starts_with(|c: char| c.is_ascii_digit());
    let comment = value.match_indices(" #").map(|(at, _)| at).find(starts_comment);
    let bare = value[..comment.unwrap_or(value.len())].trim_end();
    let is_marked = value.starts_with(['"', '\'', '[', '{', '|', '>', '#', '&', '!']);
    let needs_quotes = bare.contains(": ")
        || bare.contains(" #")
        || bare.ends_with(':')
        || bare.starts_with(['@', '`', '%', '*']);
    if value.starts_with("[[") || (needs_quotes && !is_marked) {
        return format!("{lead}'{}'", bare.replace('\'', "''"));
    }
    lead + value
}

/// Quotes the bare values of all lines, except inside a block of text, where quotes would stay.
fn quote_bare_values(yaml: &str) -> String {
    let (mut quoted, mut block_indent) = (String::new(), None);
    for line in yaml.lines() {
        let indent = line.len() - line.trim_start().len();
        if block_indent.is_some_and(|outer| indent > outer || line.trim().is_empty()) {
            quoted.extend([line, "\n"]);
            continue;
        }
        let last = line.trim_end().trim_end_matches(['-', '+']);
        block_indent = (last.ends_with(": |") || last.ends_with(": >")).then_some(indent);
        quoted.extend([&quote_bare_value(line), "\n"]);
    }
    quoted
}

impl FrontMatter {
    pub fn of(page: &str) -> Self {
        let (yaml, _) = split_front_matter(page);
        let limit = limits::FRONT_MATTER_BYTES;
        if let Err(why) = limits::check("the front matter", yaml.len(), limit, "bytes") {
            return Self { fields: Vec::new(), warning: Some(why.message.clone()) };
        }
        if yaml.is_empty() {
            return Self { fields: properties::logseq(page), warning: None };
        }
        match page.trim_start_matches(['\u{feff}', '\r', '\n']).starts_with('+') {
            true => Self::read(yaml, "TOML", properties::toml),
            false => Self::read(&quote_bare_values(yaml), "YAML", parse),
        }
    }

    fn read(source: &str, form: &str, parse: fn(&str) -> Result<Vec<Field>, String>) -> Self {
        match parse(source) {
            Ok(fields) => Self { fields, warning: None },
            Err(why) => {
                // One broken line should not cost the page its other fields, so each is tried alone.
                let whole_lines =
                    source.lines().filter(|line| line.starts_with(char::is_alphanumeric));
                Self {
                    fields: whole_lines.flat_map(|line| parse(line).unwrap_or_default()).collect(),
                    warning: Some(format!("the front matter is not valid {form}: {why}")),
                }
            }
        }
    }

    /// Returns the values under the first of these names that the page has, in any case, at the top
    /// or else under `metadata`.
    pub fn get(&self, names: &[&str]) -> &[String] {
        let find =
            |name: &str| self.fields.iter().find(|field| field.name.eq_ignore_ascii_case(name));
        let found =
            names.iter().find_map(|name| find(name).or_else(|| find(&format!("metadata.{name}"))));
        found.map_or(&[], |field| &field.values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(yaml: &str) -> FrontMatter {
        FrontMatter::of(&format!("---\n{yaml}\n---\nbody\n"))
    }

    fn written(matter: &FrontMatter) -> Vec<String> {
        matter.fields.iter().map(|it| format!("{}={}", it.name, it.values.join("|"))).collect()
    }

    #[track_caller]
    fn fields(yaml: &str) -> Vec<String> {
        let matter = read(yaml);
        assert_eq!(matter.warning, None);
        written(&matter)
    }

    #[test]
    fn values_stay_as_they_were_written() {
        assert_eq!(
            fields("a: no\nb: 1.10\nc: 007\nd: 'null'"),
            ["a=no", "b=1.10", "c=007", "d=null"]
        );
    }

    #[test]
    fn a_name_without_a_value_is_no_field() {
        assert_eq!(fields("a:\nb: ~\nc: null\nd: []\ne: x"), ["e=x"]);
    }

    #[test]
    fn lists_have_several_values_and_nested_names_are_joined() {
        let yaml = "a: [x, y]\nb:\n  - p\n  - q\nc:\n  d:\n    e: deep";
        assert_eq!(fields(yaml), ["a=x|y", "b=p|q", "c.d.e=deep"]);
    }

    #[test]
    fn an_alias_is_not_expanded() {
        assert_eq!(fields("a: &big [x, y]\nb: [*big, *big]"), ["a=x|y"]);
    }

    #[test]
    fn bare_values_that_yaml_would_misread_are_text() {
        for value in ["Note: it's so", "PR #54", "@ann", "`ls`", "*bold*", "[[Page]]", "To do:"] {
            assert_eq!(fields(&format!("a: {value}")), [format!("a={value}")]);
        }
        assert_eq!(fields("a: kept # a comment"), ["a=kept"]);
        assert_eq!(fields("a:\n  - [[One]]\n  - [[Two]]"), ["a=[[One]]|[[Two]]"]);
    }

    #[test]
    fn a_block_of_text_gets_no_quotes() {
        assert_eq!(fields("a: |\n  b: c: d\n\n  e\nf: g: h"), ["a=b: c: d\n\ne", "f=g: h"]);
    }

    #[test]
    fn broken_yaml_gives_a_warning_and_the_lines_that_are_whole() {
        let matter = read("a: one\nb: ]\nc: two");
        assert_eq!(written(&matter), ["a=one", "c=two"]);
        let warning = matter.warning.unwrap();
        assert!(warning.starts_with("the front matter is not valid YAML: line 3:"), "{warning}");
        assert!(read("- a\n- b").warning.unwrap().ends_with("it is not a list of `name: value`"));
    }

    #[test]
    fn toml_and_logseqs_properties_give_the_same_fields_however_they_are_saved() {
        let expected = ["title=Old plan", "tags=on call|ops", "expires=2020-01-01"];
        for page in [
            "+++\ntitle = 'Old plan'\ntags = ['on call', 'ops']\nexpires = 2020-01-01\n+++\nBody",
            "title:: Old plan\ntags:: [[on call]], #ops\nexpires:: 2020-01-01\n\n- a:: b",
            "- title:: Old plan\n  tags:: on call, ops\n  empty::\n  expires:: 2020-01-01\n- a:: b",
        ] {
            for page in [page.into(), format!("\u{feff}\n{page}"), page.replace('\n', "\r\n")] {
                assert_eq!(written(&FrontMatter::of(&page)), expected, "{page:?}");
            }
        }
        assert!(FrontMatter::of("std::fs is a module\na:: b").fields.is_empty());
    }

    #[test]
    fn toml_has_nested_names_and_a_warning_if_it_is_broken() {
        let toml = |text: &str| FrontMatter::of(&format!("+++\n{text}\n+++\n"));
        assert_eq!(written(&toml("v = 1.10\n[a.b]\nc = true")), ["v=1.10", "a.b.c=true"]);
        let broken = toml("a = 1\nb = ]");
        assert_eq!(written(&broken), ["a=1"]);
        assert!(broken.warning.unwrap().contains("not valid TOML: line 3:"));
        for deep in [format!("a = {}", "[".repeat(30_000)), "a.".repeat(30_000) + "b = 1"] {
            assert!(toml(&deep).warning.is_some());
        }
    }

    #[test]
    fn front_matter_past_the_limit_is_not_read() {
        let matter = read(&format!("a: {}", "x".repeat(limits::FRONT_MATTER_BYTES)));
        assert!(matter.fields.is_empty());
        assert_eq!(matter.warning.unwrap(), "the front matter has 65540 bytes; the limit is 65536");
    }

    #[test]
    fn a_name_is_found_in_any_case_and_under_metadata() {
        let matter = read("Title: top\nmetadata:\n  title: nested\n  type: note");
        assert_eq!(matter.get(&["name", "title"]), ["top"]);
        assert_eq!(matter.get(&["type"]), ["note"]);
        assert!(matter.get(&["tags"]).is_empty());
    }
}
