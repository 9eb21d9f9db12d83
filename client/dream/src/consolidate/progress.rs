//! What a dreamer still has to do, which it keeps between runs.
//!
//! Work is listed here before it is tried, and leaves only once the model has answered it. So nothing
//! counts as read that the model did not see, whichever way a run ends.

use std::collections::BTreeMap;

use memhold_client::{Sha256, Source};
use memhold_model::markdown::one_line;
use serde::{Deserialize, Serialize};

use crate::model::Unanswered;

/// After this many replies that were paid for and were no use, a part is skipped.
const PAID_TRIES: u32 = 3;
/// A part that is skipped for its replies gets one more try after this long, as the server may have mended.
const REST_SECONDS: i64 = 7 * 86_400;

/// Why something has not been answered yet.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setback {
    why: String,
    /// What it says was refused, so it must not be sent even beside something else.
    pub is_refusal: bool,
    pub paid_tries: u32,
    /// How much was sent with it. The next try sends less, since the fault may be a neighbour's.
    pub bytes: usize,
    /// A hash of the model's settings, and the seconds since the epoch.
    settings: String,
    time: i64,
}

impl Setback {
    pub fn after(earlier: Option<&Self>, why: &Unanswered, bytes: usize, settings: Sha256) -> Self {
        let earlier = earlier.map_or(0, |earlier| earlier.paid_tries);
        let paid_tries = match why {
            Unanswered::Refused(_) => PAID_TRIES,
            Unanswered::Unavailable(_) => earlier,
            _ => earlier + 1,
        };
        let (is_refusal, time) =
            (matches!(why, Unanswered::Refused(_)), jiff::Timestamp::now().as_second());
        Self { why: why.why(), is_refusal, paid_tries, bytes, settings: settings.to_string(), time }
    }

    pub fn given_up(self) -> Self {
        Self { paid_tries: PAID_TRIES, ..self }
    }

    pub fn is_given_up(&self) -> bool {
        self.paid_tries >= PAID_TRIES
    }

    pub fn was_under(&self, settings: Sha256) -> bool {
        self.settings == settings.to_string()
    }
}

pub fn is_given_up(setback: &Option<Setback>) -> bool {
    setback.as_ref().is_some_and(Setback::is_given_up)
}

/// A place in a source. The byte counts in the turn's text as the model is shown it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub turn: u64,
    pub byte: usize,
}

impl Position {
    pub fn start_of(turn: u64) -> Self {
        Self { turn, byte: 0 }
    }
}

/// A stretch of a source that the model has not read. It ends before `to`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Unread {
    pub source: u64,
    pub name: String,
    pub from: Position,
    pub to: Position,
    pub setback: Option<Setback>,
}

impl Unread {
    pub fn describe(&self) -> String {
        let Self { source, name, from, to, .. } = self;
        let last = to.turn.saturating_sub(u64::from(to.byte == 0));
        let part = if from.byte > 0 || to.byte > 0 { "part of " } else { "" };
        match last == from.turn {
            true => format!("source {source} {name}, {part}turn {last}"),
            false => format!("source {source} {name}, {part}turns {} to {last}", from.turn),
        }
    }
}

/// Something that the model has found in a source, and has yet to weigh against the pages.
#[derive(Clone, Serialize, Deserialize)]
pub struct Finding {
    pub kind: String,
    pub note: String,
    pub quote: String,
    pub source: u64,
    pub name: String,
    /// The day of the quoted turn. It is empty if the source does not say.
    pub date: String,
    /// Whose words the quote is.
    pub witness: String,
    pub setback: Option<Setback>,
}

impl Finding {
    pub fn describe(&self) -> String {
        format!(
            "the finding \"{}\", from source {} {}",
            one_line(&self.note, 100),
            self.source,
            self.name
        )
    }
}

/// A page that someone has changed since the model last saw it.
#[derive(Serialize, Deserialize)]
pub struct DuePage {
    pub revision: u64,
    pub setback: Option<Setback>,
}

/// Something that is no longer sent to the model, and why.
#[derive(Serialize)]
pub struct Skipped {
    pub what: String,
    pub why: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    /// The pages that changed up to this revision have been seen, or are among `pages`.
    pub revision: u64,
    /// For each source, by its id and name: the turns before this one have been read, or are `unread`.
    pub sources: BTreeMap<String, u64>,
    #[serde(default)]
    pub unread: Vec<Unread>,
    #[serde(default)]
    pub findings: Vec<Finding>,
    #[serde(default)]
    pub pages: BTreeMap<String, DuePage>,
}

impl Progress {
    /// Forgets the setbacks that no longer count, so that their work is tried afresh.
    pub fn reconsider(&mut self, is_outdated: impl Fn(&Setback) -> bool) {
        let unread = self.unread.iter_mut().map(|it| &mut it.setback);
        let findings = self.findings.iter_mut().map(|it| &mut it.setback);
        let pages = self.pages.values_mut().map(|it| &mut it.setback);
        for setback in unread.chain(findings).chain(pages) {
            setback.take_if(|setback| is_outdated(setback));
            let has_rested =
                |it: &&mut Setback| jiff::Timestamp::now().as_second() - it.time > REST_SECONDS;
            if let Some(setback) = setback.as_mut().filter(has_rested).filter(|it| !it.is_refusal) {
                setback.paid_tries = setback.paid_tries.min(PAID_TRIES - 1);
            }
        }
    }

    /// Lists the new turns of the sources as unread. Whatever came from a source that has been purged or
    /// is no longer shared is dropped, since it must not be sent anywhere again.
    pub fn note_sources(&mut self, sources: &[Source]) {
        let live = sources.iter().filter(|source| !source.purged);
        let live: BTreeMap<_, _> = live.map(|source| (source.id, source)).collect();
        let is_live = |id: u64, name: &str| live.get(&id).is_some_and(|source| source.name == name);
        let key = |id: u64, name: &str| format!("{id} {name}");
        for dropped in self.unread.extract_if(.., |it| !is_live(it.source, &it.name)) {
            // It is read from there if it is shared again.
            let listed = self.sources.entry(key(dropped.source, &dropped.name)).or_default();
            *listed = dropped.from.turn.min(*listed);
        }
        self.findings.retain(|it| is_live(it.source, &it.name));
        for Source { id, name, turns, .. } in live.into_values() {
            let listed = self.sources.entry(key(*id, name)).or_default();
            if *listed < *turns {
                let [from, to] =
                    [std::mem::replace(listed, *turns), *turns].map(Position::start_of);
                self.unread.push(Unread {
                    source: *id,
                    name: name.clone(),
                    from,
                    to,
                    setback: None,
                });
            }
        }
    }

    pub fn skipped(&self) -> Vec<Skipped> {
        let unread = self.unread.iter().map(|it| (it.describe(), &it.setback));
        let findings = self.findings.iter().map(|it| (it.describe(), &it.setback));
        let pages = self.pages.iter().map(|(path, it)| (format!("the page {path}"), &it.setback));
        let skipped = |(what, setback): (String, &Option<Setback>)| {
            Some(Skipped { what, why: setback.as_ref().filter(|it| it.is_given_up())?.why.clone() })
        };
        unread.chain(findings).chain(pages).filter_map(skipped).collect()
    }
}
