//! The second step of consolidation: the model weighs the findings, and the pages that have changed, and
//! answers with proposals. With neither, it is not called.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashSet};

use futures_util::{StreamExt, TryStreamExt, stream};
use memhold_client::{Client, Moment, Order, Reason, Refusal, Result, Revision, SearchOptions};
use memhold_model::markdown::{cut, one_line};
use serde::Deserialize;
use serde_json::Value;

use super::batch::{Batch, Lead, Subject};
use super::change::Shown;
use super::progress::{DuePage, Finding, Setback, is_given_up};
use super::{Asker, Consolidation, WRAP_BYTES, ask_in_parts, schema, wrap};
use crate::draft::Draft;
use crate::dream::Update;
use crate::memory::{Memory, Page};
use crate::model::Unanswered;

const TASK: &str = include_str!("../../prompts/merge.md");
/// A search for a finding gives this many pages, and this much of their text.
const RELATED_PAGES: u32 = 5;
const RELATED_BYTES: u32 = 2000;
const SEARCHES_AT_ONCE: usize = 8;
/// What has failed is tried again in batches of half the size, down to this.
const SMALLEST_BATCH_BYTES: usize = 4000;
const LISTED_NAMES: usize = 5000;

#[derive(Deserialize)]
struct Answer {
    /// Each proposal is parsed by itself, so that a malformed one spoils no other.
    proposals: Vec<Value>,
}

/// Each proposal as a draft, or else its reason and why it cannot be one.
type Drafts = Vec<Result<Draft, (String, Refusal)>>;

/// As many of the lines as fit, between tags, or nothing.
fn listed(tag: &str, label: &str, lines: &str, room: usize) -> String {
    let lines = cut(lines, room.saturating_sub(label.len() + WRAP_BYTES));
    lines.rfind('\n').map(|end| wrap(tag, label, &lines[..end])).unwrap_or_default()
}

struct Merger<'a> {
    asker: Asker<'a>,
    memory: &'a Memory,
    /// The pages that the model may be shown.
    pages: Vec<&'a Page>,
    /// A line for each of the dreamer's proposals that waits for review.
    waiting: String,
}

impl<'a> Merger<'a> {
    /// A tenth of the room is left for the names of other pages, and for what is waiting.
    fn room_bytes(&self) -> usize {
        self.asker.room_bytes(TASK) * 9 / 10
    }

    fn introduce(&self, page: &Page) -> String {
        let owner = page
            .info
            .owner
            .as_ref()
            .map_or("has no owner".into(), |it| format!("is owned by {it}"));
        let age = page.usage.as_ref().and_then(|usage| {
            let days = usage.unchanged_for.as_secs() / 86_400 + self.asker.dream.days_ahead;
            let date =
                self.asker.today.checked_sub(jiff::Span::new().try_days(days as i64).ok()?).ok()?;
            Some(format!(", and was last changed on {date}, {days} days ago"))
        });
        format!("{} {owner}{}.\n", page.info.path, age.unwrap_or_default())
    }

    async fn merge(&self, batch: &Batch<'a>) -> Result<Drafts, Unanswered> {
        let room = self.room_bytes();
        let mut data = format!("The folder is {}\n", self.memory.folder);
        for page in batch.pages() {
            data += &(self.introduce(page) + &wrap("page", &page.info.path, &page.text));
        }
        data += &batch.show_findings();
        let whole: HashSet<_> = batch.pages().map(|page| &*page.info.path).collect();

        let (mut context, mut in_part) = (String::new(), HashSet::new());
        if !batch.is_bare {
            let others =
                self.pages.iter().map(|page| &page.info.path).filter(|it| !whole.contains(&***it));
            let names: String = others.take(LISTED_NAMES).flat_map(|path| [path, "\n"]).collect();
            context += &listed("names", "of other pages", &names, room / 20);
            context += &listed(
                "waiting",
                "for review, so do not propose them again",
                &self.waiting,
                room / 20,
            );
        }
        for ((path, line), (page, passage)) in batch.passages(room.saturating_sub(data.len())) {
            context.extend(in_part.insert(path).then(|| self.introduce(page)));
            context += &wrap("passage", &format!("{path}, from line {line}"), &passage.text);
        }

        let shown = Shown { memory: self.memory, whole, in_part, leads: batch.leads() };
        let mut paths = Vec::from_iter(shown.whole.union(&shown.in_part).copied());
        paths.sort();
        let schema =
            schema::proposals(&paths, shown.leads.len(), self.asker.model.limits.reply_tokens);
        let Answer { proposals } = self.asker.ask(TASK, [&context, &data], &schema).await?;
        let draft = |proposal: Value| {
            let reason = one_line(proposal["reason"].as_str().unwrap_or("a proposal"), 300);
            shown.draft(proposal).map_err(|why| (reason, why))
        };
        Ok(proposals.into_iter().map(draft).collect())
    }

    async fn merge_in_parts(
        &self,
        batch: Batch<'a>,
    ) -> Vec<(Batch<'a>, Result<Drafts, Unanswered>)> {
        let split = |batch: &Batch<'a>, why: &Unanswered| match why {
            Unanswered::Refused(_) => batch.narrower(),
            _ => batch.smaller(self.room_bytes()),
        };
        let refused = RefCell::new(HashSet::new());
        let ask = async |batch: &Batch<'a>| {
            let batch = batch.without(|page| refused.borrow().contains(&page.info.path));
            let outcome = self.merge(&batch).await;
            if let ([only], Err(Unanswered::Refused(_))) = (&batch.subjects[..], &outcome)
                && batch.is_bare
                && only.leads.is_empty()
            {
                refused.borrow_mut().extend(only.page.map(|page| &page.info.path));
            }
            outcome
        };
        ask_in_parts(batch, ask, split).await
    }

    async fn leads(&self, client: &Client, findings: &[Finding]) -> Result<Vec<Lead<'a>>> {
        let pages: BTreeMap<_, _> =
            self.pages.iter().map(|page| (&*page.info.path, *page)).collect();
        let lead = async |(index, finding): (usize, &Finding)| {
            let options = SearchOptions::default().folder(self.memory.folder.as_str());
            let query = format!("{} .", finding.note.replace('"', " "));
            let hits =
                client.search(&query, options.limit(RELATED_PAGES).max_bytes(RELATED_BYTES)).await;
            // A finding that cannot be searched for is still weighed, and must not stop every later run.
            let hits =
                hits.or_else(|why| if why.stops_everything() { Err(why) } else { Ok(Vec::new()) })?;
            let found = hits
                .into_iter()
                .filter_map(|hit| Some((*pages.get(&*hit.page.path)?, hit.passages)));
            let passages =
                found.flat_map(|(page, all)| all.into_iter().map(move |one| (page, one)));
            Ok(Lead { index, finding: finding.clone(), passages: passages.collect() })
        };
        let due = findings.iter().enumerate().filter(|(_, it)| !is_given_up(&it.setback));
        stream::iter(due).map(lead).buffered(SEARCHES_AT_ONCE).try_collect().await
    }
}

impl Consolidation<'_, '_> {
    /// Lists as due the pages that anyone else has changed. The dreamer's own accepted proposals are no news
    /// to it.
    async fn note_pages(&mut self) -> Result<()> {
        let (client, memory) = (self.run.client, self.run.memory);
        let since = Some(self.progress.revision).filter(|it| *it <= memory.revision.0).unwrap_or(0);
        let mut changed = HashSet::new();
        if since > 0 {
            let since = Some(Moment::Revision(Revision(since)));
            let mut changes =
                client.changes(memory.folder.as_str(), since, Order::OldestFirst).await?;
            while let Some(change) = changes.next().await? {
                let is_own =
                    change.proposal.is_some() && change.author.as_ref() == Some(&self.run.agent);
                changed.extend(change.page_id.filter(|_| !is_own));
            }
        }
        let mut earlier = std::mem::take(&mut self.progress.pages);
        for page in memory.live() {
            let revision = page.info.revision.0;
            let is_news = revision > since && (since == 0 || changed.contains(&page.info.id));
            let due = match earlier.remove(&page.info.path) {
                Some(due) if due.revision == revision => due,
                due if due.is_some() || is_news => DuePage { revision, setback: None },
                _ => continue,
            };
            self.progress.pages.insert(page.info.path.clone(), due);
        }
        self.progress.revision = memory.revision.0;
        Ok(())
    }

    /// Each finding goes with the page that a search finds best for it.
    fn whole_batch<'a>(&self, pages: &[&'a Page], leads: &'a [Lead<'a>]) -> Batch<'a> {
        let subject = |page: &&'a Page| {
            let is_due = self
                .progress
                .pages
                .get(&page.info.path)
                .is_some_and(|it| !is_given_up(&it.setback));
            (Some(&*page.info.path), Subject { page: Some(page), is_due, ..Subject::default() })
        };
        let mut subjects: BTreeMap<_, _> = pages.iter().map(subject).collect();
        for lead in leads {
            let best = lead.passages.first().map(|(page, _)| &*page.info.path);
            subjects.entry(best).or_default().leads.push(lead);
        }
        Batch { subjects: subjects.into_values().collect(), is_bare: false }
    }

    fn note_unanswered(&mut self, batch: &Batch<'_>, why: &Unanswered) {
        let leads = batch.leads();
        let is_refused = matches!(why, Unanswered::Refused(_));
        let due =
            batch.subjects.iter().filter(|it| it.is_due || (is_refused && !it.is_tried_alone));
        let pages = Vec::from_iter(due.filter_map(|subject| subject.page));
        let what = match (&pages[..], &leads[..]) {
            ([page], []) => format!("the page {}", page.info.path),
            ([], [lead]) => lead.finding.describe(),
            _ => "merging findings into pages".into(),
        };
        if self.set_back(&what, None, why, 0).is_none() {
            return;
        }
        let (bytes, settings) = (batch.bytes(), self.asker.model.settings());
        let set_back =
            |it: &mut Option<_>| *it = Some(Setback::after(it.as_ref(), why, bytes, settings));
        for lead in leads {
            set_back(&mut self.progress.findings[lead.index].setback);
        }
        for page in pages {
            let due = DuePage { revision: page.info.revision.0, setback: None };
            set_back(&mut self.progress.pages.entry(page.info.path.clone()).or_insert(due).setback);
        }
    }

    fn skip_too_long(&mut self, page: &Page) {
        let why = "it does not fit in the model's context, so the model sees only passages of it";
        self.run.refuse(
            &page.info.path,
            &Refusal::new(Reason::TooLarge, why).with_hint("split the page"),
        );
        let setback = Setback::after(
            None,
            &Unanswered::TooLong(why.into()),
            usize::MAX,
            self.asker.model.settings(),
        );
        let due = DuePage { revision: page.info.revision.0, setback: Some(setback.given_up()) };
        self.progress.pages.insert(page.info.path.clone(), due);
    }

    /// Returns whether there was room to file them all.
    async fn file(&mut self, drafts: Drafts) -> Result<bool> {
        for draft in drafts {
            match draft {
                Ok(draft) => self.run.file(&draft).await?,
                Err((reason, why)) => self.run.refuse(&reason, &why),
            }
        }
        Ok(!self.run.is_full)
    }

    pub(super) async fn merge_findings(&mut self) -> Result<()> {
        self.note_pages().await?;
        let (memory, due) = (self.run.memory, &self.progress.pages);
        let setback = |page: &Page| due.get(&page.info.path)?.setback.as_ref();
        let pages =
            memory.live().filter(|page| !setback(page).is_some_and(|it| it.is_refusal)).collect();
        let merger =
            Merger { asker: self.asker, memory, pages, waiting: self.run.waiting.describe() };
        let leads = merger.leads(self.run.client, &self.progress.findings).await?;
        if leads.is_empty() && due.values().all(|it| is_given_up(&it.setback)) {
            return Ok(());
        }
        if self.run.stop_if_full() {
            return Ok(());
        }
        self.run.examined.extend(leads.iter().map(|lead| lead.finding.source));

        let setbacks =
            leads.iter().map(|it| &it.finding.setback).chain(due.values().map(|it| &it.setback));
        let failed = setbacks.flatten().filter(|it| !it.is_given_up()).map(|it| it.bytes).min();
        let room = merger.room_bytes();
        let aim = failed.map_or(room, |bytes| (bytes / 2).max(SMALLEST_BATCH_BYTES).min(room));
        let mut batches = self.whole_batch(&merger.pages, &leads).fitted(aim);
        let too_long =
            batches.extract_if(.., |batch| batch.bytes() > room && batch.leads().is_empty());
        too_long.for_each(|batch| batch.pages().for_each(|page| self.skip_too_long(page)));

        let (count, has_stopped) = (batches.len() as u64, Cell::new(false));
        let batches = stream::iter(batches).take_while(|_| std::future::ready(!has_stopped.get()));
        let answers = batches.map(|batch| merger.merge_in_parts(batch));
        let mut answers = answers.buffered(self.asker.model.limits.concurrency).enumerate();
        let mut all = Vec::new();
        while let Some((at, outcomes)) = answers.next().await {
            (self.run.tell)(Update::Progress("merging", at as u64, count));
            self.note_outcomes(&outcomes);
            has_stopped.set(self.has_stopped());
            all.extend(outcomes);
        }

        // Filing waits until now, because a slow gate would let the calls in flight time out.
        let (mut weighed, mut filed) = (HashSet::new(), Ok(true));
        for (batch, outcome) in all {
            match outcome {
                Err(why) => self.note_unanswered(&batch, &why),
                Ok(_) if filed != Ok(true) => {}
                Ok(drafts) => {
                    filed = self.file(drafts).await;
                    for subject in batch.subjects.iter().filter(|_| filed == Ok(true)) {
                        weighed.extend(subject.leads.iter().map(|lead| lead.index));
                        let seen = subject.page.filter(|_| subject.is_due);
                        seen.map(|page| self.progress.pages.remove(&page.info.path));
                    }
                }
            }
        }
        self.has_unfiled = filed != Ok(true);
        let findings = std::mem::take(&mut self.progress.findings).into_iter().enumerate();
        self.progress.findings =
            findings.filter(|(at, _)| !weighed.contains(at)).map(|(_, it)| it).collect();
        filed.map(drop)
    }
}
