//! The view of a search in a folder: how many pages match, and each one's passages with the words marked.

use std::cmp::Reverse;

use askama::Template;
use axum::response::Response;
use memhold_core::Result;
use memhold_engine::read::{Hit, Search, View, search_pages};
use memhold_engine::{Query, SearchIndex};
use memhold_model::limits;
use memhold_model::markdown::one_line;

use super::Heading;
use super::folder::{self, Entry, SearchBox};
use crate::console::render::html;
use crate::console::visit::fields::{Fields, Pager};
use crate::console::visit::frame::{Screen, Section};
use crate::console::visit::sign_in::Visitor;
use crate::wire;

const HITS: usize = 20;
const PASSAGES_BYTES: usize = 12_000;
const LINES_EACH: usize = 3;

struct Passage {
    line: usize,
    url: String,
    heading: String,
    /// The text in pieces, each with whether it is one of the query's words.
    pieces: Vec<(String, bool)>,
}

fn passages(hit: &Hit, query: &Query) -> Vec<Passage> {
    let passage = |line: usize, heading: &str, text: &str| {
        let text = one_line(text, usize::MAX);
        let (mut pieces, mut end) = (Vec::new(), 0);
        for place in query.places_in(&text) {
            pieces.push((text[end..place.start].to_owned(), false));
            end = place.end;
            pieces.push((text[place].to_owned(), true));
        }
        pieces.push((text[end..].to_owned(), false));
        let url = html::url("/blame", &[("path", &hit.page.page.page.path), ("cursor", &line)]);
        Passage { line, url, heading: heading.to_owned(), pieces }
    };
    // A passage can be a whole short page, so only its lines with the most of the query are shown.
    let lines = hit.passages.iter().flat_map(|it| {
        (it.line..).zip(it.text.lines()).map(|(line, text)| passage(line, &it.heading, text))
    });
    let marked =
        |it: &Passage| it.pieces.iter().filter(|piece| piece.1).map(|it| it.0.len()).sum::<usize>();
    let mut found: Vec<_> = lines.filter(|it| marked(it) > 0).collect();
    found.sort_by_key(|it| Reverse(marked(it)));
    found.truncate(LINES_EACH);
    found.sort_by_key(|it| it.line);
    if found.is_empty() {
        found.push(passage(hit.snippet.line, "", &hit.snippet.text));
    }
    found
}

#[derive(Template)]
#[template(path = "hits.html")]
struct Hits {
    count: String,
    first: usize,
    hits: Vec<(Entry, Vec<Passage>)>,
    guessed: Vec<String>,
    /// Names the pages that could not be searched.
    warning: Option<String>,
    /// More pages match, and a search goes no deeper.
    is_at_limit: bool,
    pager: Pager,
}

impl Hits {
    fn of(view: &View, index: &SearchIndex, fields: &Fields) -> Result<Self> {
        let skip = fields.number("cursor")?.unwrap_or_default();
        let search = Search {
            query: fields.text("q").trim().to_owned(),
            path: Some(fields.folder()?),
            limit: HITS,
            max_bytes: Some(PASSAGES_BYTES),
            skip,
            ..Search::default()
        };
        let found = search_pages(view, index, &search, wire::size)?;
        let hit = |hit: &Hit| {
            let name = hit.page.page.page.path.to_string();
            Ok((Entry { name, ..Entry::of_page(view, &hit.page)? }, passages(hit, &found.query)))
        };
        let next = skip + HITS;
        let has_more = found.hits.len() == HITS && (found.has_more || found.matching > next);
        let is_at_limit = has_more && next > limits::HITS_MAX;
        Ok(Self {
            count: html::at_least(found.matching, found.has_more, "page"),
            first: skip + 1,
            hits: found.hits.iter().map(hit).collect::<Result<_>>()?,
            guessed: found.query.guessed,
            warning: found.warning,
            is_at_limit,
            pager: fields.pager(&html::text((has_more && !is_at_limit).then_some(next))),
        })
    }
}

fn screen(view: &View, index: &SearchIndex, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let folder = fields.folder()?;
    Screen::new("Search", Heading::of(view, visitor, &folder, "/pages")?)?
        .and(SearchBox { folder, query: fields.text("q").to_owned() })?
        .and_asked(Hits::of(view, index, fields))
}

pub async fn show(visitor: Visitor, fields: Fields) -> Response {
    if !fields.has("q") {
        return visitor.show(Section::Pages, folder::tree, fields).await;
    }
    let asker = visitor.clone();
    let (engine, caller) = (&visitor.engine, &visitor.visit.caller);
    let index = async { engine.index(caller, fields.folder()?, None).await }.await;
    let page = match index {
        Ok(index) => {
            let read = move |view: &View, index: &SearchIndex| {
                asker.frame(view, Section::Pages, screen(view, index, &asker, &fields))
            };
            engine.read_indexed(caller, index, read).await
        }
        Err(why) => visitor.read(move |view, it| it.frame(view, Section::Pages, Err(why))).await,
    };
    visitor.send(page)
}
