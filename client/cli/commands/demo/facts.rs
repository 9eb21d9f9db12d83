//! The demo's facts: reading them, writing them into pages, and counting those that are still there.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use memhold_client::Refusal;
use serde::{Deserialize, Serialize};

use crate::{Result, input};

const FILE_BYTES: usize = 64 << 20;
/// Leaves room in a path's segment for a number and the extension.
const NAME_BYTES: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fact {
    pub contract: String,
    pub category: String,
    pub quote: String,
}

impl Fact {
    /// One line of a page. JSON keeps a quote of several lines on it, word for word.
    pub fn entry(&self) -> String {
        format!("- {}\n", serde_json::to_string(self).unwrap_or_default())
    }
}

/// The facts in a file, or else the invented ones.
pub fn load(file: Option<&Path>) -> Result<Vec<Fact>> {
    let Some(file) = file else {
        return Ok(include_str!("facts.jsonl")
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect());
    };
    let facts: Vec<_> = input::objects(Some(file), FILE_BYTES)?
        .iter_mut()
        .map(input::Object::parse)
        .collect::<Result<_>>()?;
    if facts.is_empty() {
        let hint = r#"write one {"contract","category","quote"} a line"#;
        return Err(Refusal::invalid(format!("{} holds no facts", file.display()))
            .with_hint(hint)
            .into());
    }
    Ok(facts)
}

/// What some pages hold, as whole entries.
#[derive(Debug, PartialEq, Eq)]
pub struct Count {
    pub kept: usize,
    /// Lines that nobody should have written, or that stand more often than they were given.
    pub strays: usize,
}

pub fn count(facts: &[Fact], pages: &[String]) -> Count {
    let mut missing: HashMap<&Fact, usize> = HashMap::new();
    facts.iter().for_each(|fact| *missing.entry(fact).or_default() += 1);
    let mut count = Count { kept: 0, strays: 0 };
    for line in pages.iter().flat_map(|page| page.lines()) {
        let fact =
            line.strip_prefix("- ").and_then(|entry| serde_json::from_str::<Fact>(entry).ok());
        match fact.and_then(|fact| missing.get_mut(&fact)).filter(|missing| **missing > 0) {
            Some(missing) => (*missing, count.kept) = (*missing - 1, count.kept + 1),
            None => count.strays += 1,
        }
    }
    count
}

pub struct Contract {
    pub path: String,
    pub facts: Vec<Fact>,
}

/// The facts by contract, each with a page of its own in `folder`.
pub fn by_contract(facts: &[Fact], folder: &str) -> Vec<Contract> {
    let (mut contracts, mut places, mut taken) =
        (Vec::<Contract>::new(), HashMap::new(), HashSet::new());
    for fact in facts {
        let place = *places.entry(&fact.contract).or_insert_with(|| {
            let mut name = String::new();
            for character in fact.contract.chars() {
                if name.len() < NAME_BYTES {
                    name.push(if character.is_control() || "/\\".contains(character) {
                        '_'
                    } else {
                        character
                    });
                }
            }
            // Names that differ only in case, or in what was just replaced, would share a page.
            while !taken.insert(memhold_model::fold(&name)) {
                name = format!("{name} {}", contracts.len() + 1);
            }
            contracts.push(Contract { path: format!("{folder}{name}.md"), facts: Vec::new() });
            contracts.len() - 1
        });
        contracts[place].facts.push(fact.clone());
    }
    contracts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fact(contract: &str, category: &str, quote: &str) -> Fact {
        Fact { contract: contract.into(), category: category.into(), quote: quote.into() }
    }

    #[test]
    fn only_whole_entries_count_and_each_only_once() {
        let facts =
            [fact("a", "Parties", "MA"), fact("a", "Law", "MA"), fact("a", "Term", "one\ntwo")];
        let page =
            [&facts[0], &facts[0], &facts[2], &fact("a", "Law", "MAINE")].map(Fact::entry).concat();
        assert_eq!(count(&facts, &[page]), Count { kept: 2, strays: 2 });
    }

    #[test]
    fn contracts_with_awkward_names_get_pages_of_their_own() {
        let facts = ["A/B", "a_b", "A/B"].map(|name| fact(name, "c", "q"));
        let paths: Vec<_> =
            by_contract(&facts, "c/").into_iter().map(|contract| contract.path).collect();
        assert_eq!(paths, ["c/A_B.md", "c/a_b 2.md"]);
    }
}
