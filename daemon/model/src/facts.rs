//! Finds the facts that a rewrite most easily drops or invents: numbers, dates, identifiers and
//! links.
//!
//! Facts are compared as they are written, with no model of their meaning. The engine's review of a
//! proposal uses [`Missing`] to show the reviewer what the proposal would lose or bring in.

use std::collections::{BTreeSet, HashMap};

use crate::markdown::cut;
use crate::word::words;
use crate::work;

const FACT_BYTES: usize = 200;
/// The memory for the facts that are looked for, and what each takes beside its text.
const SOUGHT_BYTES: usize = 16 << 20;
const ENTRY_BYTES: usize = 64;
const MONTHS: &str =
    "January February March April May June July August September October November December";

words! {
    pub enum FactKind {
        Number = "number",
        Date = "date",
        Identifier = "identifier",
        Link = "link",
    }
}

pub type Fact = (FactKind, String);

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}

fn classify(token: &str) -> Option<FactKind> {
    let is_date = |mark| {
        let parts: Vec<_> = token.split('T').next().unwrap_or_default().split(mark).collect();
        parts.len() == 3 && parts.iter().all(|part| !part.is_empty() && part.chars().all(is_digit))
    };
    let is_camel_case = token
        .as_bytes()
        .windows(2)
        .any(|pair| pair[0].is_ascii_alphabetic() && pair[1].is_ascii_uppercase());
    let is_abbreviation = token.split('.').all(|part| part.len() == 1);
    if token.contains("://") {
        Some(FactKind::Link)
    } else if is_date('-') || is_date('/') {
        Some(FactKind::Date)
    } else if !token.contains(char::is_alphabetic) {
        token.contains(is_digit).then_some(FactKind::Number)
    } else {
        let is_marked = token.contains(['_', '/', '@', ':', '.']) || token.starts_with("--");
        (token.contains(is_digit) || is_camel_case || (is_marked && !is_abbreviation))
            .then_some(FactKind::Identifier)
    }
}

/// Removes a list item's number, which is no fact because it changes whenever the list does.
fn without_list_number(line: &str) -> &str {
    let line = line.trim_start();
    let rest = line.trim_start_matches(is_digit);
    let after = rest.strip_prefix(". ").or_else(|| rest.strip_prefix(") "));
    after.filter(|_| line.len() - rest.len() <= 2).unwrap_or(line)
}

fn tokens(line: &str) -> impl Iterator<Item = &str> {
    let is_part = |c: char| (c.is_alphanumeric() && c < '\u{2e80}') || "_./:@-,%?&#~+".contains(c);
    let tokens = line.split(move |c| !is_part(c)).flat_map(|token| {
        // A comma is part only of a number or an address.
        let is_whole = token.contains("://") || !token.contains(char::is_alphabetic);
        token.split(move |c| c == ',' && !is_whole)
    });
    let trimmed = tokens.map(|token| {
        token
            .trim_end_matches(|c| "_.:,?-#&~+".contains(c))
            .trim_start_matches(|c| "_:,?#&~+".contains(c))
    });
    trimmed.filter(|token| !token.is_empty())
}

fn for_each_fact(text: &str, mut visit: impl FnMut(FactKind, &str)) {
    work::count_text(text.len());
    for line in text.lines().map(without_list_number) {
        for (open, close) in [("[[", "]]"), ("](", ")")] {
            for inside in line.split(open).skip(1).filter_map(|rest| rest.split_once(close)) {
                visit(FactKind::Link, inside.0.split('|').next().unwrap_or_default().trim());
            }
        }
        for code in line.split('`').skip(1).step_by(2) {
            if !code.contains(' ') {
                visit(FactKind::Identifier, code);
            }
        }
        let tokens: Vec<_> = tokens(line).collect();
        let has_number = |at: usize| tokens.get(at).is_some_and(|it| it.starts_with(is_digit));
        for (at, token) in tokens.iter().enumerate() {
            // A month's name is a date only beside a day or a year, since `May` is also a verb.
            let first = if at > 0 && has_number(at - 1) { at - 1 } else { at };
            let last = if has_number(at + 1) { at + 1 } else { at };
            let is_month = || token.len() >= 3 && MONTHS.split(' ').any(|it| it.starts_with(token));
            if first < last && is_month() {
                visit(FactKind::Date, &tokens[first..=last].join(" "));
            }
            if let Some(kind) = classify(token) {
                visit(kind, token);
            }
        }
    }
}

/// The facts of some texts that appear in none of some others. It is given one text at a time.
#[derive(Default)]
pub struct Missing {
    sought: HashMap<String, FactKind>,
    bytes: usize,
    /// The facts that there was no room to look for. They count as missing, so no loss is hidden.
    unchecked: usize,
}

impl Missing {
    /// Adds the facts of `text` that are not in `other`, where most of them are expected.
    pub fn add(&mut self, text: &str, other: &str) {
        if text == other {
            return;
        }
        let mut own = Self::default();
        for_each_fact(text, |kind, fact| {
            if !fact.is_empty() && !self.sought.contains_key(fact) {
                own.sought.entry(fact.to_owned()).or_insert(kind);
            }
        });
        own.strike(other);
        // A page's facts are kept or left out together, so the result does not depend on their order.
        if self.bytes > SOUGHT_BYTES {
            self.unchecked += own.sought.len();
        } else {
            self.bytes += own.sought.keys().map(|fact| ENTRY_BYTES + fact.len()).sum::<usize>();
            self.sought.extend(own.sought);
        }
    }

    /// Takes out the facts that appear in `other`. Call it once every text has been added.
    pub fn strike(&mut self, other: &str) {
        if self.sought.is_empty() {
            return;
        }
        for_each_fact(other, |_, fact| _ = self.sought.remove(fact));
        for token in other.lines().map(without_list_number).flat_map(tokens) {
            // `8080` appears in `localhost:8080`, and not in `18080`.
            for part in token.split([':', '/', '@']).chain([token]) {
                self.sought.remove(part);
            }
        }
    }

    pub fn count(&self) -> usize {
        self.sought.len() + self.unchecked
    }

    /// Gives the facts that were looked for and not found, in order and each once.
    pub fn into_facts(self) -> Vec<Fact> {
        let shortened = |(fact, kind): (String, _)| (kind, cut(&fact, FACT_BYTES).to_owned());
        BTreeSet::from_iter(self.sought.into_iter().map(shortened)).into_iter().collect()
    }
}
