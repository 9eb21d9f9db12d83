//! The tools `memory_search` and `memory_changes`. A reply that is cut says so, and gives the
//! cursor to go on with.

use std::time::Duration;

use memhold_client::{
    Found, Hit, Moment, PageInfo, Reason, Refusal, Result, SearchOptions, Status,
};
use memhold_model::{Path, markdown::one_line};

use super::{Call, NOT_YOURS, describe_caller, handle, is_own};
use crate::changes::Changes;
use crate::reply::{BODY_BYTES, Style, fit};
use crate::time;

const HITS: u32 = 10;
/// This leaves room to read on around a passage within 16,000 bytes in all.
const PASSAGE_BYTES: u32 = 5000;
/// A model is better served by a prompt answer that says what it lacks than by a long wait.
const SEARCH_WITHIN: Duration = Duration::from_secs(2);
const INCOMPLETE: &str = "Incomplete: the latest writes are not searchable yet, so pages may be \
                          missing. Search again later, or list the pages.";
const LISTED: u32 = 100;
const FILTERS: [&str; 4] = ["since", "tag", "type", "owner"];

fn name(status: &Status, page: &PageInfo) -> String {
    let whose = match page.owner.as_deref() {
        owner if is_own(status, owner) => "yours".to_owned(),
        owner => format!("{}'s", owner.unwrap_or("nobody")),
    };
    let outdated = if page.about.outdated { ", outdated" } else { "" };
    format!("- {} ({whose}{outdated})", page.path)
}

/// What a model must know to judge the hits.
fn caveats(found: &Found) -> Vec<String> {
    let guessed = one_line(&found.guessed.join(" or "), 300);
    let guessed = (!guessed.is_empty())
        .then(|| format!("No page searched has {guessed}, so words like it count."));
    let warning =
        found.warning.as_ref().map(|warning| format!("Warning: {warning}. Tell the user."));
    [guessed, warning, found.incomplete.then(|| INCOMPLETE.into())].into_iter().flatten().collect()
}

impl Call {
    fn page_tag(&self, page: &PageInfo, text: &str) -> String {
        let owner = page.owner.as_deref().unwrap_or_default();
        self.style.tagged("page", &[("path", &page.path), ("owner", owner)], text)
    }

    fn describe_page(&self, status: &Status, page: &PageInfo) -> String {
        let about = one_line(page.about.description.as_deref().unwrap_or_default(), 300);
        match self.style {
            Style::Function => self.page_tag(page, &about),
            Style::Mcp if about.is_empty() => name(status, page),
            Style::Mcp => format!("{}: {about}", name(status, page)),
        }
    }

    fn describe_hit(&self, status: &Status, hit: &Hit) -> String {
        let mut lines = vec![format!("{} changed {}", name(status, hit), time::ago(hit.changed))];
        let snippet =
            hit.passages.is_empty().then(|| (format!("from line {}", hit.line), &hit.snippet));
        let passages = hit.passages.iter().map(|passage| {
            let under = if passage.heading.is_empty() { "" } else { ", under " };
            (
                format!("lines {}-{}{under}{}", passage.line, passage.last_line, passage.heading),
                &passage.text,
            )
        });
        lines[0] = self.style.stored(&lines[0]);
        for (place, text) in passages.chain(snippet) {
            lines.push(self.style.stored(&format!("  {place}:")));
            match self.style {
                Style::Function => lines.push(self.page_tag(hit, text)),
                // The indent keeps a page's own list items from passing for hits.
                Style::Mcp => lines.extend(text.lines().map(|line| format!("  {line}"))),
            }
        }
        lines.join("\n")
    }

    fn results<'a>(
        &self,
        status: &Status,
        text: &str,
        mut pages: impl Iterator<Item = &'a PageInfo>,
    ) -> Vec<String> {
        let is_mcp = self.style == Style::Mcp;
        let text =
            if is_mcp { self.style.tagged("results", &[], text) } else { text.trim_end().into() };
        let has_others = pages.any(|page| !is_own(status, page.owner.as_deref()));
        [text].into_iter().chain(has_others.then(|| NOT_YOURS.into())).collect()
    }

    pub(super) async fn search(&self) -> Result<String> {
        let (status, arguments) = (self.client.status().await?, &self.arguments);
        let Some(query) = arguments.get("query") else {
            let Some(filter) = FILTERS.into_iter().find(|name| arguments.get(name).is_some())
            else {
                return self.list(&status).await;
            };
            let hint = "give a query too; memory_changes and memory_table need none";
            return Err(Refusal::invalid(format!("{filter} narrows a search, and not a list"))
                .with_hint(hint));
        };
        let subject = format!("{}\0{query}", arguments.folder());
        let skipped =
            arguments.get("cursor").map_or(Some(0), |it| handle::read(&subject, it)?.pop());
        let skipped = skipped.ok_or_else(handle::bad_cursor)? as u32;
        let options = SearchOptions::default()
            .folder(arguments.folder())
            .within(SEARCH_WITHIN)
            .max_bytes(PASSAGE_BYTES)
            .limit(HITS)
            .skip(skipped)
            .since(arguments.since()?)
            .kind(arguments.text("type"))
            .owner(arguments.text("owner").trim());
        let options = arguments.get("tag").into_iter().fold(options, SearchOptions::tag);
        let found = self.client.find(query, options).await?;
        if found.hits.is_empty() {
            let none =
                "No page matches. Try other words, or no query to list the pages.".to_owned();
            return Ok([vec![none], caveats(&found)].concat().join("\n"));
        }
        let entries = Vec::from_iter(found.hits.iter().map(|hit| self.describe_hit(&status, hit)));
        let (text, shown) = match fit(entries.iter().cloned(), BODY_BYTES) {
            (_, 0) => (self.describe_page(&status, &found.hits[0]), 1),
            fitting => fitting,
        };
        let mut lines =
            self.results(&status, &text, found.hits[..shown].iter().map(|hit| &hit.page));
        let over = if found.more_match { "over " } else { "" };
        lines.push(format!(
            "Pages that match: {over}{}. To read on, give memory_read some lines.",
            found.matching
        ));
        lines.extend(caveats(&found));
        let reached = u64::from(skipped) + shown as u64;
        if reached < found.matching.into() {
            lines.push(self.style.cut("more pages match", &handle::write(&subject, &[reached])));
        }
        Ok(lines.join("\n"))
    }

    async fn list(&self, status: &Status) -> Result<String> {
        let folder = self.arguments.folder();
        let cursor = self.arguments.text("cursor").trim();
        let mut limit = LISTED;
        // The daemon's cursor is for the end of a part, so a part that does not fit is asked again.
        let (text, pages, rest) = loop {
            let (pages, rest) = self
                .client
                .list_part(folder, cursor, limit)
                .await
                .map_err(|why| self.with_cursor(why))?;
            match fit(pages.iter().map(|page| self.describe_page(status, page)), BODY_BYTES) {
                (text, shown) if shown == pages.len() => break (text, pages, rest),
                (_, shown) => limit = shown as u32,
            }
        };
        let mut lines = match pages.is_empty() && rest.is_none() {
            true => vec![format!("There are no pages in {}.", Path::parse_folder(folder)?)],
            false => self.results(status, &text, pages.iter()),
        };
        if cursor.is_empty() {
            lines.push(describe_caller(&self.client, status).await);
        }
        lines.extend(rest.map(|rest| self.style.cut("more pages follow", &rest)));
        Ok(lines.join("\n"))
    }

    /// Words the daemon's refusal of a list's cursor for a model.
    pub(super) fn with_cursor(&self, why: Refusal) -> Refusal {
        let is_about_cursor = why.reason == Reason::Invalid && why.message.contains("cursor");
        if is_about_cursor || why.reason == Reason::Resync { handle::bad_cursor() } else { why }
    }

    pub(super) async fn changes(&self) -> Result<String> {
        let cursor = self.arguments.get("cursor").map(|cursor| cursor.trim().parse());
        let cursor = cursor.transpose().map_err(|_| handle::bad_cursor())?.map(Moment::Revision);
        let (status, since) = (self.client.status().await?, cursor.or(self.arguments.since()?));
        let changes =
            Changes::latest(&self.client, &status, self.arguments.folder(), since).await?;
        let list =
            changes.describe(BODY_BYTES, true).map(|it| self.style.tagged("changes", &[], &it));
        let mut lines = vec![list.unwrap_or_else(|| "No page has changed.".into())];
        if status.proposals > 0 {
            lines.push(format!("Proposals that wait for memory_review: {}.", status.proposals));
        }
        let cursor = self.style.ticket("cursor", &changes.until.to_string());
        lines.push(format!("For later changes, pass\n{cursor}"));
        Ok(lines.join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use memhold_proto::v1;

    use super::*;

    #[test]
    fn a_model_is_told_of_an_answer_that_is_incomplete() {
        let told =
            |incomplete| caveats(&v1::SearchResponse { incomplete, ..Default::default() }.into());
        assert_eq!([told(true), told(false)], [vec![INCOMPLETE], vec![]]);
    }
}
