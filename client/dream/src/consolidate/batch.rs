//! What one call of the second step is shown: findings, and the pages that they are about.
//!
//! Everything starts as one batch, which is made smaller until it fits or is no longer refused. A finding
//! stays with its page for as long as the two fit together.

use std::collections::{BTreeMap, HashSet};

use memhold_client::Passage;
use serde_json::json;

use super::progress::Finding;
use super::{WRAP_BYTES, wrap};
use crate::memory::Page;

/// A page's line of owner and age takes about this much.
const ABOUT_BYTES: usize = 130;

/// A finding, with what a search for it has found, the best first.
pub struct Lead<'a> {
    /// Its place in the list of findings.
    pub index: usize,
    pub finding: Finding,
    pub passages: Vec<(&'a Page, Passage)>,
}

impl Lead<'_> {
    fn show(&self, number: usize) -> String {
        let Finding { kind, note, quote, name, date, witness, .. } = &self.finding;
        let date = if date.is_empty() { "unknown" } else { date };
        let fields = json!({"number": number, "kind": kind, "note": note, "quote": quote, "source": name, "date": date, "witness": witness});
        format!("{fields}\n")
    }
}

#[derive(Clone, Default)]
pub struct Subject<'a> {
    pub page: Option<&'a Page>,
    /// The page is here because it has changed, and not only to show the model what there is.
    pub is_due: bool,
    /// The page has been sent by itself, so a refusal of the rest is not its fault.
    pub is_tried_alone: bool,
    pub leads: Vec<&'a Lead<'a>>,
}

impl Subject<'_> {
    fn page_bytes(&self) -> usize {
        self.page
            .map_or(0, |page| page.text.len() + 2 * page.info.path.len() + WRAP_BYTES + ABOUT_BYTES)
    }

    fn bytes(&self) -> usize {
        // A finding that comes without its page needs room for a passage of it.
        let passage = |lead: &Lead<'_>| {
            lead.passages.first().map_or(0, |(_, it)| it.text.len() + ABOUT_BYTES)
        };
        let lead = |lead: &&Lead<'_>| {
            lead.show(1000).len() + if self.page.is_none() { passage(lead) } else { 0 }
        };
        self.page_bytes() + self.leads.iter().map(lead).sum::<usize>()
    }

    fn is_wanted(&self) -> bool {
        self.is_due || !self.leads.is_empty()
    }

    /// The page, and then the findings.
    fn apart(&self) -> Vec<Self> {
        vec![
            Self { leads: Vec::new(), ..self.clone() },
            Self { leads: self.leads.clone(), ..Self::default() },
        ]
    }

    fn halves(&self) -> Vec<Self> {
        let (first, second) = self.leads.split_at(self.leads.len() / 2);
        let second = Self { is_due: false, leads: second.to_vec(), ..*self };
        vec![Self { leads: first.to_vec(), ..self.clone() }, second]
    }
}

#[derive(Clone)]
pub struct Batch<'a> {
    pub subjects: Vec<Subject<'a>>,
    /// It is shown with no passage or name of any other page, since a larger batch was refused, and those
    /// may be why.
    pub is_bare: bool,
}

impl<'a> Batch<'a> {
    fn with(&self, subjects: &[Subject<'a>]) -> Self {
        Self { subjects: subjects.to_vec(), ..*self }
    }

    fn each_alone(&self, subjects: Vec<Subject<'a>>) -> Vec<Self> {
        subjects.chunks(1).map(|one| self.with(one)).collect()
    }

    fn halves(&self) -> Vec<Self> {
        self.subjects.chunks(self.subjects.len().div_ceil(2)).map(|half| self.with(half)).collect()
    }

    pub fn bytes(&self) -> usize {
        self.subjects.iter().map(Subject::bytes).sum()
    }

    pub fn pages(&self) -> impl Iterator<Item = &'a Page> {
        self.subjects.iter().filter_map(|subject| subject.page)
    }

    pub fn without(&self, is_refused: impl Fn(&Page) -> bool) -> Self {
        let mut rest = self.clone();
        rest.subjects
            .iter_mut()
            .for_each(|subject| _ = subject.page.take_if(|page| is_refused(page)));
        rest
    }

    /// The oldest comes first, so that of two values the later one is read last.
    pub fn leads(&self) -> Vec<&'a Lead<'a>> {
        let mut leads =
            Vec::from_iter(self.subjects.iter().flat_map(|it| it.leads.iter().copied()));
        leads.sort_by_key(|lead| (&lead.finding.date, lead.index));
        leads
    }

    /// One step towards fitting in the room. It gives nothing if the batch is one page or one finding.
    pub fn smaller(&self, room: usize) -> Vec<Self> {
        let wanted = Vec::from_iter(self.subjects.iter().filter(|it| it.is_wanted()).cloned());
        match &self.subjects[..] {
            _ if wanted.is_empty() => Vec::new(),
            all if wanted.len() < all.len() => vec![self.with(&wanted)],
            [only] if only.leads.len() > 1 && only.page_bytes() < room * 3 / 4 => {
                self.each_alone(only.halves())
            }
            [only] if only.page.is_some() && !only.leads.is_empty() => {
                self.each_alone(only.apart().into_iter().filter(Subject::is_wanted).collect())
            }
            [_] => Vec::new(),
            _ => self.halves(),
        }
    }

    /// One step towards the page or finding that is refused.
    pub fn narrower(&self) -> Vec<Self> {
        let bare = Self { is_bare: true, ..self.clone() };
        match &self.subjects[..] {
            // The findings keep their page, unless it turns out to be what is refused.
            [only] if only.page.is_some() && !only.leads.is_empty() && !only.is_tried_alone => {
                let page = Subject { leads: Vec::new(), ..only.clone() };
                bare.each_alone(vec![
                    page,
                    Subject { is_due: false, is_tried_alone: true, ..only.clone() },
                ])
            }
            [only] if only.leads.len() > 1 => bare.each_alone(only.halves()),
            [_] if self.is_bare => Vec::new(),
            [_] => vec![bare],
            _ => bare.halves(),
        }
    }

    /// Makes batches that fit. One that cannot be made to is among them.
    pub fn fitted(self, room: usize) -> Vec<Self> {
        let parts = if self.bytes() <= room { Vec::new() } else { self.smaller(room) };
        if parts.is_empty() {
            return vec![self];
        }
        parts.into_iter().flat_map(|part| part.fitted(room)).collect()
    }

    /// The passages that fit in the room, of the pages that are not shown whole. Each finding gets its
    /// best before any gets a second.
    pub fn passages(&self, mut room: usize) -> BTreeMap<(&'a str, u32), (&'a Page, &'a Passage)> {
        let whole: HashSet<_> = self.pages().map(|page| &page.info.path).collect();
        let of_lead = |lead: &'a Lead<'a>| {
            lead.passages
                .iter()
                .filter(|(page, _)| !self.is_bare && !whole.contains(&page.info.path))
                .enumerate()
        };
        let mut ranked = Vec::from_iter(self.leads().into_iter().flat_map(of_lead));
        ranked.sort_by_key(|(rank, _)| *rank);
        let mut chosen = BTreeMap::new();
        for (_, (page, passage)) in ranked {
            let bytes = passage.text.len() + 2 * page.info.path.len() + WRAP_BYTES + ABOUT_BYTES;
            if bytes <= room
                && chosen.insert((&*page.info.path, passage.line), (*page, passage)).is_none()
            {
                room -= bytes;
            }
        }
        chosen
    }

    pub fn show_findings(&self) -> String {
        let lines: String =
            (1..).zip(self.leads()).map(|(number, lead)| lead.show(number)).collect();
        wrap("findings", "", &lines)
    }
}
