//! Plays the committer's part: one batch for each line of a script.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use memhold_core::events::{EventId, Lease, Now, Record, RequestId, Text, Timestamp};
use memhold_core::rules::{Caller, Environment, Request};
use memhold_core::schedule::{Batch, Job, Rehearsal, Scheduler, Ticket, Torn};
use memhold_core::state::{State, Texts};
use memhold_core::tables::encode;
use memhold_model::{AgentName, LeaseEnd, Reason, Refusal, Session, Sha256};

use crate::commands::{self, Result, Staged, Words};
use crate::looks::Reader;
use crate::story;

#[derive(Default)]
struct Outside {
    now: Now,
    texts: BTreeMap<EventId, Text>,
}

impl Texts for Outside {
    fn stored(&self, id: EventId) -> memhold_core::Result<Text> {
        self.texts.get(&id).cloned().ok_or_else(|| Refusal::new(Reason::Damaged, "no such text"))
    }

    /// Never, so that every read rebuilds its splices.
    fn cached(&self, _: EventId) -> Option<Text> {
        None
    }
}

impl Environment for Outside {
    fn now(&self) -> Now {
        self.now
    }

    fn has_room(&self) -> bool {
        true
    }

    /// Never, so that all work on a stored text is prepared first.
    fn cached(&self, _: EventId) -> Option<Text> {
        None
    }

    fn time_left(&self, lease: &Lease) -> Duration {
        lease.terms.ttl
    }
}

struct Call {
    label: String,
    has_hung_up: Rc<Cell<bool>>,
}

impl Ticket for Call {
    fn is_abandoned(&self) -> bool {
        self.has_hung_up.get()
    }

    fn begin_waiting(&mut self) -> memhold_core::Result<()> {
        Ok(())
    }
}

#[derive(Default)]
pub struct Runner {
    state: State,
    scheduler: Scheduler<Call>,
    outside: Outside,
    /// Encoded, so that a restart goes through the stored format.
    log: Vec<Vec<u8>>,
    staged: Staged,
    calls: BTreeMap<String, Rc<Cell<bool>>>,
}

impl Runner {
    pub fn new() -> Self {
        let mut runner = Self::default();
        let mut batch = Batch::new(State::default());
        batch.start(Torn::default(), Some(Sha256::of("admin")), runner.outside.now);
        runner.commit(batch);
        runner
    }

    fn commit(&mut self, batch: Batch<Call>) -> String {
        let mut out = String::new();
        for record in &batch.records {
            let mut bytes = Vec::new();
            encode(&**record, &mut bytes);
            self.log.push(bytes);
            out += &story::lines(record);
        }
        for (call, answer) in batch.answers {
            out += &match answer {
                Ok(record) => format!("{} <- ok r{}\n", call.label, record.header.revision),
                Err(refusal) => format!("{} <- {refusal}\n", call.label),
            };
        }
        self.outside.texts.extend(batch.texts);
        self.state = batch.state;
        out
    }

    fn call(
        &mut self,
        batch: &mut Batch<Call>,
        agent: &str,
        name: &str,
        words: &mut Words<'_>,
    ) -> Result<()> {
        let (now, session) = (self.outside.now, words.0.take_key("session"));
        let token = Sha256::of(words.0.take_key("token").unwrap_or(agent));
        let act_as = words.0.take_key("as").map(AgentName::parse).transpose()?;
        let caller = Caller::authenticate(
            &self.state,
            token,
            act_as,
            Session::parse(session.unwrap_or_default())?,
            now.time,
        )?;
        let (id, age, wait) =
            (words.0.take_key("id"), words.duration("age")?, words.duration("wait")?);
        let command = commands::command(name, words, &mut self.staged)?;
        let id = id.map(|id| {
            let hash = Sha256::of(format!("{command:?}"));
            RequestId { id: id.into(), body: std::array::from_fn(|at| hash.0[at]) }
        });

        let label = session.map_or(agent.into(), |session| format!("{agent}/{session}"));
        let ticket = Call { label: label.clone(), has_hung_up: Rc::default() };
        self.calls.insert(label, ticket.has_hung_up.clone());
        let request = Request {
            caller,
            command,
            id,
            age: age.unwrap_or_default(),
            wait: wait.unwrap_or_default(),
        };
        self.scheduler.submit(batch, &self.outside, Job::new(request, now.uptime, ticket));
        Ok(())
    }

    /// Does the workers' part.
    fn prepare(&mut self, batch: &mut Batch<Call>) {
        while let jobs = self.scheduler.take_unprepared()
            && !jobs.is_empty()
        {
            for mut job in jobs {
                let mut rehearsal = Rehearsal::new(batch, self.outside.now);
                job.prepared = rehearsal.prepare(&self.outside, &job.request, job.deadline());
                self.scheduler.submit(batch, &self.outside, job);
            }
        }
    }

    fn restart(&mut self) -> Result<Batch<Call>> {
        let mut state = State::default();
        for bytes in &self.log {
            state.apply(&minicbor::decode::<Record>(bytes)?);
        }
        self.scheduler = Scheduler::default();
        let mut batch = Batch::new(state);
        for lease in batch.start(Torn::default(), None, self.outside.now) {
            self.scheduler.end_lease(&mut batch, &self.outside, &lease, LeaseEnd::Expired)?;
        }
        Ok(batch)
    }

    /// Does the engine's part of a purge: removes the texts that the core names, and has that logged.
    fn erase(&mut self, batch: &mut Batch<Call>, words: &mut Words<'_>) -> Result<String> {
        let (purge, mut out) = (words.revision()?, String::new());
        for id in self.state.purged_texts(purge)? {
            if let Some(text) = self.outside.texts.remove(&id) {
                out += &format!("erased {text:?} of r{}\n", id.revision);
            }
        }
        batch.log_erased(purge, self.outside.now);
        Ok(out)
    }

    fn play(&mut self, line: &goldenscript::Command) -> Result<String> {
        let mut words = Words(line.consume_args());
        let (agent, name) = match line.name.as_str() {
            agent @ ("ann" | "bob" | "boss") => (agent, words.word()?),
            name => ("admin", name),
        };
        let mut batch = Batch::new(self.state.clone());
        let reader =
            Reader { state: &self.state, texts: &self.outside, agent, time: self.outside.now.time };
        let mut seen = reader.look(name, &mut words)?.map(|seen| seen + "\n");
        match name {
            _ if seen.is_some() => {}
            "stage" => self.staged.add(words.word()?, &mut words)?,
            "erase" => seen = Some(self.erase(&mut batch, &mut words)?),
            "hang_up" => self.calls.get(words.word()?).ok_or("no such call")?.set(true),
            "restart" => batch = self.restart()?,
            "expire" => {
                let lease = self.state.leases.get(&words.path()?).ok_or("no lease")?;
                self.scheduler.end_lease(&mut batch, &self.outside, lease, LeaseEnd::Expired)?;
            }
            "pass" => {
                let (span, now) = (humantime::parse_duration(words.word()?)?, self.outside.now);
                self.outside.now = Now { time: now.time.after(span), uptime: now.uptime + span };
            }
            "set_wall_clock" => {
                self.outside.now.time =
                    Timestamp(0).after(humantime::parse_duration(words.word()?)?)
            }
            _ => self.call(&mut batch, agent, name, &mut words)?,
        }
        words.0.reject_next()?;
        self.scheduler.retire_due(&mut batch, self.outside.now)?;
        self.scheduler.catch_up(&mut batch, &self.outside);
        self.prepare(&mut batch);
        Ok(seen.unwrap_or_default() + &self.commit(batch))
    }
}

impl goldenscript::Runner for Runner {
    type Command = goldenscript::Command;

    fn run(&mut self, line: &Self::Command, _: &goldenscript::Context) -> Result<String> {
        match self.play(line) {
            // Refused before it reached the core, so it is not in the log.
            Err(error) if error.is::<Refusal>() => Ok(format!("turned away: {error}\n")),
            played => played,
        }
    }
}
