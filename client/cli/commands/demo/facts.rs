//! The demo's facts: writing them into pages, and counting those that are still there.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use memhold_model::{fold, markdown::one_line};
use serde::{Deserialize, Serialize};

/// Leaves room in a path's segment for a number and the extension.
const NAME_BYTES: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fact {
    pub contract: String,
    pub category: String,
    pub quote: String,
}

impl Fact {
    /// Makes a heading of the fact's category, whatever text that holds.
    pub fn heading(&self) -> String {
        let plain =
            self.category.replace(|c: char| !(c.is_alphanumeric() || "/-,'".contains(c)), " ");
        let heading = one_line(&plain, NAME_BYTES);
        if heading.is_empty() { "Other".into() } else { heading }
    }

    /// Writes the fact's line for its contract's page.
    pub fn item(&self) -> String {
        format!("- {}\n", serde_json::to_string(&self.quote).unwrap_or_default())
    }

    /// Writes the fact's line for a shared page. JSON keeps a quote of several lines on one, word
    /// for word.
    pub fn entry(&self) -> String {
        format!("- {}\n", serde_json::to_string(self).unwrap_or_default())
    }
}

/// What some pages hold, as whole entries.
#[derive(Debug, PartialEq, Eq)]
pub struct Count {
    pub kept: usize,
    /// This counts the lines that nobody should have written, or that stand more often than they
    /// were given.
    pub strays: usize,
}

fn tally<T: Hash + Eq>(given: impl Iterator<Item = T>, found: impl Iterator<Item = T>) -> Count {
    let mut missing: HashMap<T, usize> = HashMap::new();
    for entry in given {
        *missing.entry(entry).or_default() += 1;
    }
    let mut count = Count { kept: 0, strays: 0 };
    for entry in found {
        match missing.get_mut(&entry).filter(|missing| **missing > 0) {
            Some(missing) => {
                *missing -= 1;
                count.kept += 1;
            }
            None => count.strays += 1,
        }
    }
    count
}

/// Counts the facts that a shared page holds.
pub fn count(facts: &[Fact], page: &str) -> Count {
    tally(facts.iter().map(Fact::entry), page.split_inclusive('\n').map(str::to_owned))
}

/// Counts the facts in the contracts' own pages, which are given as paths and texts. A fact counts
/// only in its page, under its heading.
pub fn count_filed(contracts: &[Contract], pages: &[(String, String)]) -> Count {
    let given = contracts.iter().flat_map(|Contract { path, facts }| {
        facts.iter().map(move |fact| (path, fold(&fact.heading()), fact.item()))
    });
    let mut found = Vec::new();
    for (path, text) in pages {
        let mut heading = "";
        for line in text.split_inclusive('\n').filter(|line| *line != "\n") {
            match line.strip_prefix("## ") {
                Some(title) => heading = title.trim_end(),
                None => found.push((path, fold(heading), line.to_owned())),
            }
        }
    }
    tally(given, found.into_iter())
}

pub struct Contract {
    pub path: String,
    pub facts: Vec<Fact>,
}

/// The facts by contract, each with a page of its own in `folder`.
pub fn by_contract(facts: &[Fact], folder: &str) -> Vec<Contract> {
    let mut contracts = Vec::<Contract>::new();
    let mut places = HashMap::new();
    let mut taken = HashSet::new();
    for fact in facts {
        let place = *places.entry(&fact.contract).or_insert_with(|| {
            let mut name = String::new();
            for character in fact.contract.chars() {
                if name.len() < NAME_BYTES {
                    let is_unfit = character.is_control() || "/\\".contains(character);
                    name.push(if is_unfit { '_' } else { character });
                }
            }
            // Names that differ only in case, or in what was just replaced, would share a page.
            while !taken.insert(fold(&name)) {
                name = format!("{name} {}", contracts.len() + 1);
            }
            contracts.push(Contract { path: format!("{folder}{name}.md"), facts: Vec::new() });
            contracts.len() - 1
        });
        contracts[place].facts.push(fact.clone());
    }
    contracts
}
