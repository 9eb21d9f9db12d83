//! Searching. The index only names the hits. What a caller is shown of them comes from its view, so
//! it is never out of date.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use memhold_core::Result;
use memhold_core::events::{Page, Text, Timestamp};
use memhold_core::rules::Rights;
use memhold_core::tables::Folded;
use memhold_model::{AgentName, Path, ReadBy, Refusal, Revision, limits};
use memhold_search::{
    Asked, Candidate, Count, Likeness, Naming, Query, Ranked, Reader, Scope, Snapshot, Snippet,
    searched, without_name,
};

use crate::base::unless_lost;
use crate::read::about::{Described, about, with_about};
use crate::read::audit::Moment;
use crate::read::paging::Size;
use crate::read::view::View;
use crate::search::SearchIndex;

/// Passages are chosen from at least this many of the best blocks and short pages, and from more until
/// those have this many times the budget's bytes.
const CANDIDATES: usize = 24;
const CANDIDATE_BUDGETS: usize = 3;
/// A budget is spread over at most one page for each this many of its bytes.
const BYTES_PER_HIT: usize = 40;
/// A block of a long page has about this many bytes.
const BLOCK_BYTES: usize = 8 << 10;

#[derive(Default)]
pub struct Search {
    pub query: String,
    /// The folder or the page to look in.
    pub path: Option<Path>,
    /// The most hits to give. With 0 it is the default number, or with `max_bytes` those that have
    /// passages.
    pub limit: usize,
    /// The bytes of all the passages together.
    pub max_bytes: Option<usize>,
    /// How many of the best hits to pass over.
    pub skip: usize,
    pub tags: Vec<String>,
    pub kind: Option<String>,
    pub owner: Option<AgentName>,
    /// Only pages that last changed after this revision, or from this time on, are found.
    pub since: Option<Moment>,
    /// Only hits with passages that have a fair share of the query are wanted, and no guesses.
    pub only_close: bool,
}

pub struct Passage {
    pub line: usize,
    pub last_line: usize,
    pub heading: String,
    pub text: String,
}

pub struct Hit {
    pub page: Described,
    pub score: f32,
    pub snippet: Snippet,
    pub changed: Timestamp,
    pub passages: Vec<Passage>,
}

#[derive(Default)]
pub struct Found {
    pub hits: Vec<Hit>,
    pub matching: usize,
    /// Counting stopped at `matching`.
    pub has_more: bool,
    /// The query as it was understood, with the words that were guessed at.
    pub query: Query,
    /// Says what could not be searched, and why.
    pub warning: Option<String>,
}

/// Tells the index which pages the caller may find.
struct Filter<'a> {
    view: &'a View,
    rights: Rights<'a>,
    index: &'a SearchIndex,
    search: &'a Search,
    /// A long page is asked about for each of its blocks.
    confirmed: HashMap<String, bool>,
}

fn changed(view: &View, page: &Page) -> Result<Timestamp> {
    Ok(view.header_of(page)?.map(|header| header.time).unwrap_or_default())
}

fn matches(query: &Query, page: &Page, text: Option<&Text>) -> Result<bool> {
    let name = page.path.as_str().rsplit('/').next().unwrap_or_default();
    query.matches(&[name, &searched(&page.path, text.map_or("", |text| text))])
}

impl Reader for Filter<'_> {
    fn admits(&mut self, key: &str) -> Result<bool> {
        let (Search { owner, since, .. }, state) = (self.search, self.view.state());
        let path = Path::from_key(key);
        // A right that the caller got while it waited counts from its next search on.
        let was_waited_for = self.index.places.as_ref().is_none_or(|places| places.has(key));
        if !was_waited_for || !self.rights.reads(&path)? {
            return Ok(false);
        }
        if owner.is_some() && state.owner(&path)? != *owner {
            return Ok(false);
        }
        let Some(since) = since else { return Ok(true) };
        Ok(match (state.pages.get(&path)?, since) {
            (None, _) => false,
            (Some(page), Moment::Revision(since)) => page.revision > *since,
            (Some(page), Moment::Time(since)) => changed(self.view, &page)? >= *since,
        })
    }

    fn admits_all(&self) -> bool {
        self.rights.reads_everything() && self.search.owner.is_none() && self.search.since.is_none()
    }

    fn confirms(&mut self, key: &str, query: &Query) -> Result<bool> {
        if let Some(known) = self.confirmed.get(key) {
            return Ok(*known);
        }
        let Some(page) = self.view.state().pages.get(Folded(key))? else { return Ok(false) };
        let is_match = matches(query, &page, unless_lost(self.view.text(&page))?.as_ref())?;
        self.confirmed.insert(key.to_owned(), is_match);
        Ok(is_match)
    }

    fn is_current(&mut self, key: &str, revision: Revision) -> Result<bool> {
        Ok(self.view.state().pages.get(Folded(key))?.is_some_and(|page| page.revision == revision))
    }
}

impl Search {
    fn check(&self) -> Result<()> {
        limits::check("the query", self.query.len(), limits::QUERY_BYTES, "bytes")?;
        limits::check("the search", self.limit, limits::HITS_MAX, "hits to find")?;
        limits::check("the search", self.skip, limits::HITS_MAX, "hits to pass over")?;
        limits::check("the search", self.tags.len(), limits::SEARCH_TAGS, "tags")?;
        limits::check("the search", self.budget(), limits::PASSAGE_BYTES_MAX, "bytes of passages")?;
        for name in self.tags.iter().chain(&self.kind) {
            limits::check("a tag or a type", name.len(), limits::QUERY_BYTES, "bytes")?;
        }
        if self.query.trim().is_empty() {
            return Err(Refusal::invalid("the query is empty"));
        }
        Ok(())
    }

    fn budget(&self) -> usize {
        self.max_bytes.unwrap_or(limits::PASSAGE_BYTES_DEFAULT)
    }

    fn most_hits(&self) -> usize {
        match (self.limit, self.max_bytes) {
            (0, None | Some(0)) => limits::HITS_DEFAULT,
            (0, Some(bytes)) => (bytes / BYTES_PER_HIT).clamp(CANDIDATES, limits::HITS_MAX),
            (limit, _) => limit,
        }
    }
}

/// Returns the page or the folder that a name stands for. It is a folder's unless the caller can see a
/// page there.
fn place(view: &View, name: Option<&Path>) -> Result<Path> {
    let Some(name) = name else { return Ok(Path::root()) };
    let is_page =
        !name.is_folder() && view.rights()?.reads(name)? && view.state().pages.get(name)?.is_some();
    Ok(if is_page { name.clone() } else { name.to_folder() })
}

/// A page that was found, as the view has it.
struct Current {
    ranked: Ranked,
    page: Arc<Page>,
    /// There is none if it is damaged or lost.
    text: Option<Text>,
}

impl Current {
    /// Gives `None` if the page has gone since the index was written, or no longer matches.
    fn of(view: &View, index: &SearchIndex, query: &Query, ranked: Ranked) -> Result<Option<Self>> {
        let Some(page) = view.state().pages.get(Folded(&ranked.key))? else { return Ok(None) };
        let text = unless_lost(view.text(&page))?;
        let is_match = page.revision <= index.reached
            || ranked.is_by_meaning
            || matches(query, &page, text.as_ref())?;
        Ok(is_match.then_some(Self { ranked, page, text }))
    }

    fn text(&self) -> &str {
        self.text.as_ref().map_or("", |text| text)
    }

    fn into_hit(self, view: &View, query: &Query, passages: Vec<Passage>) -> Result<Hit> {
        let owned = view.owned(Page::clone(&self.page))?;
        Ok(Hit {
            page: with_about(view, owned, about(self.text.as_ref())),
            score: self.ranked.score,
            snippet: query.snippet(&searched(&self.page.path, self.text()), &self.ranked),
            changed: changed(view, &self.page)?,
            passages,
        })
    }
}

fn passages_of(pages: &[Current], asked: &Asked<'_>) -> Result<Vec<Vec<Passage>>> {
    let texts: Vec<Cow<'_, str>> =
        pages.iter().map(|page| searched(&page.page.path, page.text())).collect();
    let candidates = pages.iter().zip(&texts);
    let candidates =
        candidates.map(|(it, text)| Candidate { path: &it.page.path, text, ranked: &it.ranked });
    let chosen = memhold_search::passages(asked, &Vec::from_iter(candidates))?;
    let with_text = |(passages, page): (Vec<_>, &Current)| {
        let passage = |memhold_search::Passage { span, line, last_line, heading }| Passage {
            line,
            last_line,
            heading,
            text: page.text()[span].to_owned(),
        };
        passages.into_iter().map(passage).collect()
    };
    Ok(chosen.into_iter().zip(pages).map(with_text).collect())
}

/// Returns the likeness by which to choose passages, if the query names its best page and that page is
/// too long to show whole.
fn likeness_within(
    view: &View,
    search: &Search,
    best: Option<&Ranked>,
) -> Result<Option<Likeness>> {
    let Some(best) = best.filter(|_| search.budget() > 0) else { return Ok(None) };
    let page = view.state().pages.get(Folded(&best.key))?;
    let page = page.filter(|page| page.content.size as usize > search.budget());
    let rest = page.and_then(|page| without_name(&search.query, page.path.as_str()));
    // If the model fails now, the whole query's likeness will do.
    Ok(rest.and_then(|rest| view.reads.meaning.likeness(&rest).ok()?))
}

/// Returns the best pages, and how many match.
fn rank(
    snapshot: &Snapshot,
    (query, likeness): (&mut Query, Option<&mut Likeness>),
    scope: &Scope,
    filter: &mut Filter<'_>,
) -> memhold_search::Result<(Vec<Ranked>, Count)> {
    let search = filter.search;
    let pages = search.skip + search.most_hits();
    let blocks = search.skip + CANDIDATES + CANDIDATE_BUDGETS * search.budget() / BLOCK_BYTES;
    // A page a little further down by words may come first once its meaning counts.
    let depth = if likeness.is_some() { pages + CANDIDATES } else { pages };
    snapshot.widen(query, scope, !search.only_close, filter)?;
    let mut ranked = snapshot.search(query, scope, (depth, blocks), filter)?;
    let mut count = match ranked.len() < depth {
        true => Count { pages: ranked.len(), has_more: false },
        false => snapshot.count(query, scope, filter)?,
    };
    if let Some(likeness) = likeness {
        ranked = snapshot.join_meaning(ranked, (query, likeness), scope, pages, filter)?;
        ranked.truncate(pages);
        if let Some(within) = likeness_within(filter.view, search, ranked.first())? {
            *likeness = within;
        }
        likeness.add_blocks(&mut ranked, blocks / 2);
        count.pages = count.pages.max(ranked.len());
    }
    Ok((ranked, count))
}

/// Gives the best hits first.
pub fn search_pages(
    view: &View,
    index: &SearchIndex,
    search: &Search,
    size: Size<Hit>,
) -> Result<Found> {
    search.check()?;
    let (rights, place) = (view.rights()?, place(view, search.path.as_ref())?);
    let Some(snapshot) = &index.snapshot else { return Ok(Found::default()) };
    let scope = Scope {
        places: if place.is_folder() { rights.readable_in(&place)? } else { vec![place.clone()] },
        tags: search.tags.clone(),
        kind: search.kind.clone(),
        unix_seconds: view.unix_seconds(),
    };
    let mut filter = Filter { view, rights, index, search, confirmed: HashMap::new() };
    let mut query = Query::parse(&search.query);
    let mut warnings = Vec::from_iter(unreadable(view, snapshot, &place)?);
    let mut likeness = view.reads.meaning.likeness(&search.query).unwrap_or_else(|why| {
        warnings.push(format!("this search went by words alone, because {why}"));
        None
    });
    let (ranked, count) = view.reads.index.checked(rank(
        snapshot,
        (&mut query, likeness.as_mut()),
        &scope,
        &mut filter,
    ))?;
    let likeness = likeness.as_ref();
    let rarities = view.reads.index.checked(snapshot.rarities(&query))?;

    // Only the candidates' texts are held together, since a thousand hits could be a gigabyte.
    let mut rest = ranked.into_iter().skip(search.skip);
    let (mut candidates, mut blocks, mut bytes) = (Vec::new(), 0, 0);
    while search.budget() > 0
        && (blocks < CANDIDATES || bytes < CANDIDATE_BUDGETS * search.budget())
        && let Some(ranked) = rest.next()
    {
        if let Some(current) = Current::of(view, index, &query, ranked)? {
            blocks += current.ranked.blocks.len().max(1);
            bytes += current.text().len();
            candidates.push(current);
        }
    }
    let (budget, only_close) = (search.budget(), search.only_close);
    let asked = Asked { query: &query, rarities: &rarities, budget, likeness, only_close };
    let passages = passages_of(&candidates, &asked)?;
    let mut shown = Vec::from_iter(candidates.into_iter().zip(passages));
    let ends_with_passages = search.limit == 0 && search.max_bytes.is_some_and(|bytes| bytes > 0);
    if ends_with_passages {
        // The hits stay an unbroken run of the best, so that a caller can pass over them.
        let last = shown.iter().rposition(|(_, passages)| !passages.is_empty());
        shown.truncate(last.unwrap_or(0) + 1);
    }
    shown.retain(|(_, passages)| !only_close || !passages.is_empty());
    let rest = rest.take_while(|_| !ends_with_passages && !only_close);
    let bare = rest.filter_map(|ranked| Current::of(view, index, &query, ranked).transpose());
    let bare = bare.map(|current| current.map(|current| (current, Vec::new())));

    let (mut hits, mut bytes) = (Vec::new(), 0);
    for next in shown.into_iter().map(Ok).chain(bare) {
        let (current, passages) = next?;
        let (id, revision) = (current.page.id, current.page.revision);
        let hit = current.into_hit(view, &query, passages)?;
        bytes += size(&hit);
        if bytes > limits::REPLY_BYTES {
            break;
        }
        view.leave_receipt(id, revision, ReadBy::Search);
        hits.push(hit);
    }
    let warning = (!warnings.is_empty()).then(|| warnings.join("; "));
    Ok(Found { hits, matching: count.pages, has_more: count.has_more, query, warning })
}

/// Says how many pages lack vectors, and why none are being made if that is so. It is `None` without
/// embeddings, and for a caller who may not read every page.
pub fn embedding_backlog(view: &View) -> Result<Option<(u64, Option<String>)>> {
    let backlog = view.reads.meaning.backlog(view.state(), view.reads.index.last_change());
    Ok(if backlog.is_some() && view.rights()?.reads_everything() { backlog } else { None })
}

/// A sentence that names the pages that a search would miss because the index lacks their text, if
/// there are any.
fn unreadable(view: &View, snapshot: &Snapshot, place: &Path) -> Result<Option<String>> {
    const NAMED_PAGES: usize = 3;
    let keys = view.reads.index.checked(snapshot.named(Naming::Unreadable, ""))?;
    let rights = view.rights()?;
    let mut paths = Vec::new();
    for key in keys.iter().filter(|key| place.covers(&Path::from_key(key))) {
        if let Some(page) = view.state().pages.get(Folded(key))?
            && rights.reads(&page.path)?
        {
            paths.push(page.path.to_string());
        }
    }
    let more = match paths.len() {
        0 => return Ok(None),
        1..=NAMED_PAGES => String::new(),
        count => format!(" and {} more", count - NAMED_PAGES),
    };
    paths.truncate(NAMED_PAGES);
    let paths = paths.join(", ");
    Ok(Some(format!("the text of {paths}{more} is damaged or lost, and was not searched")))
}
