//! What becomes of a statement between a daemon and the servers.

use std::time::Duration;

use fastrand::Rng;
use memhold_store::FORMAT;

use super::rows::Rows;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weather {
    /// Statements and their answers take their time, and any may be late.
    Rough,
    /// Only a line that is broken loses anything.
    Clearing,
    /// As well as that, no claim gets its lock. So the leader stays, and the model can predict a batch.
    Calm,
}

/// One daemon's line to the database.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Line {
    #[default]
    Sound,
    Flaky,
    /// Statements do not arrive, or only much later.
    LosesStatements,
    LosesAnswers,
    /// Half of the statements reach the former primary, if there is one.
    Strays,
    /// All of them do.
    Stale,
}

/// Why a statement has no result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lost {
    NotApplied,
    Unknown,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Claim,
    /// The checks read texts too, so these go wrong only when they are told to.
    Texts,
    Other,
}

type Late = Box<dyn FnOnce(&mut Rows, Duration) + Send>;

pub struct Network {
    /// The time of the heartbeats. The engines have another clock, since no promise links the two.
    pub now: Duration,
    pub weather: Weather,
    pub lines: [Line; 3],
    pub disturbs_texts: bool,
    pub primary: Rows,
    /// The rows of the synchronous standby, while it lags. Otherwise it has the primary's.
    pub lagging: Option<Rows>,
    /// A primary that runs on after its standby was promoted, and so can confirm no change.
    pub former: Option<Rows>,
    /// The format of a log that is made.
    pub first_format: u32,
    /// A rule that a daemon has broken.
    pub complaint: Option<String>,
    pub notes: Vec<&'static str>,
    late: Vec<(Kind, Late)>,
    random: Rng,
}

impl Network {
    pub fn new(seed: u64) -> Self {
        Self {
            now: Duration::ZERO,
            weather: Weather::Clearing,
            lines: Default::default(),
            disturbs_texts: false,
            primary: Rows::default(),
            lagging: None,
            former: None,
            first_format: FORMAT,
            complaint: None,
            notes: Vec::new(),
            late: Vec::new(),
            random: Rng::with_seed(seed),
        }
    }

    /// The rows that a promotion would leave.
    pub fn safe(&self) -> &Rows {
        self.lagging.as_ref().unwrap_or(&self.primary)
    }

    pub fn stall_standby(&mut self) {
        self.lagging.get_or_insert_with(|| self.primary.clone());
    }

    pub fn promote(&mut self) {
        let standby = self.lagging.take().unwrap_or_else(|| self.primary.clone());
        let head = |rows: &Rows| rows.log.as_ref().map(|row| row.head);
        self.notes
            .extend((head(&standby) != head(&self.primary)).then_some("unconfirmed batch lost"));
        self.former = Some(std::mem::replace(&mut self.primary, standby));
    }

    /// How many turns a statement or an answer takes.
    pub fn delay(&mut self, kind: Kind) -> u8 {
        if self.weather == Weather::Rough && kind != Kind::Texts { self.random.u8(..3) } else { 0 }
    }

    /// Lets some statements arrive whose daemons have given up on them.
    pub fn deliver_late(&mut self) {
        for (kind, late) in std::mem::take(&mut self.late) {
            if self.random.u8(..6) > 0 || (kind == Kind::Claim && self.weather == Weather::Calm) {
                self.late.push((kind, late));
                continue;
            }
            let head = self.primary.log.as_ref().map(|row| row.head);
            late(&mut self.primary, self.now);
            let has_moved = head.is_some_and(|head| head != self.primary.row().head);
            self.notes.extend(has_moved.then_some("append arrived late"));
        }
    }

    /// A server from before the log was made is another database, on which a start rightly fails.
    pub fn stop_unrelated_former(&mut self) {
        let history = |rows: &Rows| rows.log.as_ref().map(|row| row.history);
        self.former.take_if(|former| history(former) != history(&self.primary));
    }

    pub fn drop_late(&mut self) {
        self.late.clear();
    }

    pub fn send<T>(
        &mut self,
        from: usize,
        kind: Kind,
        statement: impl FnOnce(&mut Rows, Duration) -> T + Send + 'static,
    ) -> Result<T, Lost> {
        let line = match self.lines[from] {
            Line::Stale => Line::Stale,
            _ if kind == Kind::Texts && !self.disturbs_texts => Line::Sound,
            _ if kind == Kind::Claim && self.weather == Weather::Calm => {
                return Err(Lost::NotApplied);
            }
            Line::Flaky => {
                let lines = [Line::Sound, Line::Sound, Line::LosesStatements, Line::LosesAnswers];
                self.random.choice(lines).unwrap()
            }
            line => line,
        };
        if line == Line::LosesStatements {
            match self.random.u8(..4) {
                0 => return Err(Lost::NotApplied),
                1 if self.late.len() < 8 => {
                    self.late.push((kind, Box::new(|rows, now| drop(statement(rows, now)))))
                }
                _ => {}
            }
            return Err(Lost::Unknown);
        }
        let former = self
            .former
            .as_mut()
            .filter(|_| line == Line::Stale || (line == Line::Strays && self.random.bool()));
        let confirms = former.is_none() && self.lagging.is_none();
        let rows = former.unwrap_or(&mut self.primary);
        let before = rows.changes;
        let result = statement(rows, self.now);
        let is_answered = line != Line::LosesAnswers && (confirms || rows.changes == before);
        if is_answered { Ok(result) } else { Err(Lost::Unknown) }
    }
}
