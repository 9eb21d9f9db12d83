//! The views of who wrote each line of a page, and who read a version. For a page that is deleted, they
//! are of the last version that it had.

use askama::Template;
use memhold_core::Result;
use memhold_engine::read::{BlameRange, View, blame_page, trace_readers};
use memhold_model::{Path, Revision};

use super::{Heading, page};
use crate::console::render::events::{Events, Row};
use crate::console::render::html::{self, When, Who};
use crate::console::visit::fields::{Fields, Pager};
use crate::console::visit::frame::Screen;
use crate::console::visit::sign_in::Visitor;
use crate::wire;

const BLAMED_LINES: usize = 5000;

/// Returns the revision that is asked for or, if the page is gone, the last one that it had.
fn revision(view: &View, path: &Path, fields: &Fields) -> Result<Option<Revision>> {
    match fields.revision("at")? {
        None if view.page(path, None).is_err() => {
            Ok(Some(page::last_version(view, path)?.revision))
        }
        at => Ok(at),
    }
}

#[derive(Template)]
#[template(path = "blame.html")]
struct Blame {
    heading: Heading,
    ranges: Vec<BlamedLines>,
    pager: Pager,
}

struct BlamedLines {
    /// The version that brought these lines.
    row: Row,
    writer: Option<Who>,
    /// What that version's maker did to the lines, if another agent wrote them.
    act: Option<&'static str>,
    is_approximate: bool,
    /// Each line, with its number.
    lines: Vec<(usize, String)>,
}

impl BlamedLines {
    fn of(view: &View, range: &BlameRange, lines: Vec<(usize, String)>) -> Result<Self> {
        let accepted = range.event.entry.event.author().map(|_| "accepted");
        Ok(Self {
            row: Row::of(view, &range.event)?,
            writer: range.written.as_ref().unwrap_or(&range.event).entry.writer().map(html::actor),
            act: range.written.as_ref().map(|_| "put back").or(accepted),
            is_approximate: range.is_approximate,
            lines,
        })
    }
}

pub fn blame(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let path = fields.page()?;
    let first =
        fields.revision("cursor")?.map_or(1, |line| line.0.clamp(1, u32::MAX.into()) as u32);
    let blame = blame_page(view, &path, revision(view, &path, fields)?, first, wire::size)?;
    let text = view.shown_text(&blame.page.page)?;
    let mut all = (1..).zip(text.lines().map(str::to_owned)).skip(first as usize - 1);
    let mut lines = all.by_ref().take(BLAMED_LINES);
    let ranges = blame.ranges.iter().map_while(|range| {
        let lines: Vec<_> = lines.by_ref().take(range.line_count as usize).collect();
        (!lines.is_empty()).then(|| BlamedLines::of(view, range, lines))
    });
    let ranges = ranges.collect::<Result<_>>()?;
    let pager = fields.pager(&html::text(all.next().map(|(number, _)| number)));
    let heading = Heading::of(view, visitor, &path, "/blame")?;
    Screen::new("Blame", Blame { heading, ranges, pager })
}

struct Reader {
    who: Who,
    when: When,
    how: String,
    revision: Revision,
    wrote: Vec<Row>,
}

#[derive(Template)]
#[template(path = "readers.html")]
struct Readers {
    heading: Heading,
    revision: Revision,
    readers: Vec<Reader>,
    is_cut: bool,
}

pub fn readers(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let path = fields.page()?;
    let trace = trace_readers(view, &path, revision(view, &path, fields)?, wire::size)?;
    let readers = trace.readers.iter().map(|reader| {
        Ok(Reader {
            who: html::who(&reader.receipt.agent, reader.receipt.session.as_ref()),
            when: html::when(reader.receipt.time),
            how: reader.receipt.by.to_string(),
            revision: reader.receipt.revision,
            wrote: Events::of(view, &reader.wrote)?.rows,
        })
    });
    let readers = Readers {
        heading: Heading::of(view, visitor, &path, "/readers")?,
        revision: trace.page.page.revision,
        readers: readers.collect::<Result<_>>()?,
        is_cut: trace.is_cut,
    };
    Screen::new("Readers", readers)
}
