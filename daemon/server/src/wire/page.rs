//! Pages as the protocol's messages, with what is found in them: hits, rows, links, blame, promoted
//! lines and the steps of an undo.

use memhold_engine::brief::PromotedLine;
use memhold_engine::read::{
    BlameRange, Described, Hit, Match, OwnedPage, PageExcerpt, PageRow, Passage, Resolved,
    VisibleEvent,
};
use memhold_engine::undo::{Lines, UndoItem};
use memhold_model::markdown::Entry;
use memhold_proto::v1;

use super::{ToWire, all, text, time};

impl ToWire for OwnedPage {
    type Message = v1::Page;

    fn to_wire(&self) -> v1::Page {
        let Self { page, owner } = self;
        v1::Page {
            path: page.path.to_string(),
            id: page.id.to_string(),
            revision: page.revision.0,
            sha256: page.content.sha256.to_string(),
            size: page.content.size,
            owner: text(owner.as_ref()),
            about: None,
        }
    }
}

impl ToWire for Described {
    type Message = v1::Page;

    fn to_wire(&self) -> v1::Page {
        let about = self.about.clone();
        let about = v1::About {
            name: about.name.unwrap_or_default(),
            description: about.description.unwrap_or_default(),
            r#type: about.kind.unwrap_or_default(),
            tags: about.tags,
            aliases: about.aliases,
            verified: about.verified.unwrap_or_default(),
            superseded_by: about.superseded_by.unwrap_or_default(),
            expires: about.expires.unwrap_or_default(),
            outdated: self.is_outdated,
            warning: about.warning.unwrap_or_default(),
        };
        v1::Page { about: Some(about), ..self.page.to_wire() }
    }
}

impl ToWire for Hit {
    type Message = v1::Hit;

    fn to_wire(&self) -> v1::Hit {
        v1::Hit {
            page: Some(self.page.to_wire()),
            score: self.score,
            snippet: self.snippet.text.clone(),
            line: self.snippet.line as u32,
            change_time: time(self.changed),
            passages: all(&self.passages),
        }
    }
}

impl ToWire for Passage {
    type Message = v1::Passage;

    fn to_wire(&self) -> v1::Passage {
        v1::Passage {
            line: self.line as u32,
            last_line: self.last_line as u32,
            heading: self.heading.clone(),
            text: self.text.clone(),
        }
    }
}

impl ToWire for PageExcerpt {
    type Message = v1::GetExcerptResponse;

    fn to_wire(&self) -> v1::GetExcerptResponse {
        let heading = |Entry { level, title, section }: &Entry| v1::Heading {
            level: *level as u32,
            title: title.clone(),
            line: section.line as u32,
            last_line: section.last_line as u32,
            size: section.span.len() as u32,
        };
        v1::GetExcerptResponse {
            page: Some(self.page.to_wire()),
            text: self.text.clone(),
            line: self.excerpt.line as u32,
            last_line: self.excerpt.last_line as u32,
            outline: self.outline.iter().map(heading).collect(),
        }
    }
}

impl ToWire for Match {
    type Message = v1::Match;

    fn to_wire(&self) -> v1::Match {
        v1::Match {
            path: self.path.to_string(),
            revision: self.revision.0,
            line: self.line as u32,
            text: self.text.clone(),
            event: self.event.as_ref().map(VisibleEvent::to_wire),
            may_be_older: self.may_be_older,
        }
    }
}

impl ToWire for PageRow {
    type Message = v1::Row;

    fn to_wire(&self) -> v1::Row {
        let cells = self.cells.iter().cloned().map(|(column, text)| v1::Cell { column, text });
        v1::Row { page: Some(self.page.to_wire()), cells: cells.collect() }
    }
}

impl ToWire for Resolved {
    type Message = v1::Link;

    fn to_wire(&self) -> v1::Link {
        v1::Link {
            from: self.from.to_string(),
            line: self.link.line,
            target: self.link.target.clone(),
            to: text(self.to.as_ref()),
            wiki: self.link.is_wiki,
        }
    }
}

impl ToWire for BlameRange {
    type Message = v1::BlameRange;

    fn to_wire(&self) -> v1::BlameRange {
        v1::BlameRange {
            first_line: self.first_line,
            line_count: self.line_count,
            event: Some(self.event.to_wire()),
            approximate: self.is_approximate,
            written: self.written.as_ref().map(VisibleEvent::to_wire),
        }
    }
}

impl ToWire for PromotedLine {
    type Message = v1::Promotion;

    fn to_wire(&self) -> v1::Promotion {
        v1::Promotion {
            page: Some(self.page.to_wire()),
            line: String::clone(&self.line),
            promoted_revision: self.vouched.revision.0,
            needs_review: self.needs_review,
            owner_only: self.owner_only,
            agent: text(self.promoted.actor.as_ref().map(|actor| &actor.agent)),
            time: time(self.promoted.time),
        }
    }
}

impl ToWire for UndoItem {
    type Message = v1::UndoStep;

    fn to_wire(&self) -> v1::UndoStep {
        let lines = |lines: &Lines| {
            Some(v1::Lines { listed: lines.listed.clone(), count: lines.count as u32 })
        };
        v1::UndoStep {
            path: self.path.to_string(),
            action: self.action.to_wire(),
            to: text(self.to.as_ref()),
            removed: lines(&self.removed),
            restored: lines(&self.restored),
            conflict: text(self.conflict.as_ref()),
            conflict_lines: lines(&self.conflict_lines),
        }
    }
}
