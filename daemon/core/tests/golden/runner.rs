//! Plays the committer's part: one batch for each line of a script.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use memhold_core::change::Change;
use memhold_core::history::Window;
use memhold_core::lease::Lease;
use memhold_core::record::{EventId, Record};
use memhold_core::request::RequestId;
use memhold_core::start::Torn;
use memhold_core::table::{Order, encode};
use memhold_core::text::{Text, Texts};
use memhold_core::{Arbiter, Batch, Job, Now, Request, State, Ticket, Timestamp, World};
use memhold_model::{
    AgentName, LeaseEnd, Level, Reason, Refusal, Revision, Session, Sha256, WorkState,
};

use crate::commands::{self, Result, Words};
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

impl World for Outside {
    fn now(&self) -> Now {
        self.now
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
}

#[derive(Default)]
pub struct Runner {
    state: State,
    arbiter: Arbiter<Call>,
    outside: Outside,
    /// Encoded, so that a restart goes through the stored format.
    log: Vec<Vec<u8>>,
    staged: Vec<Change>,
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
        let caller = self.state.authenticate(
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
        self.arbiter.submit(batch, &self.outside, Job { request, arrived: now.uptime, ticket });
        Ok(())
    }

    fn restart(&mut self) -> Result<Batch<Call>> {
        let mut state = State::default();
        for bytes in &self.log {
            state.apply(&minicbor::decode::<Record>(bytes)?);
        }
        self.arbiter = Arbiter::default();
        let mut batch = Batch::new(state);
        for lease in batch.start(Torn::default(), None, self.outside.now) {
            self.arbiter.expire(&mut batch, &self.outside, &lease, LeaseEnd::Expired)?;
        }
        Ok(batch)
    }

    /// Commands that only look.
    fn look(&self, agent: &str, name: &str, words: &mut Words<'_>) -> Result<Option<String>> {
        let state = &self.state;
        Ok(Some(match name {
            "get" => {
                let path = words.path()?;
                let owner = state.owner(&path)?.map_or("nobody".into(), |owner| owner.to_string());
                match state.page_at(&path, words.value("at")?.unwrap_or(state.revision()))? {
                    Some(page) => {
                        let text = state.read(&self.outside, &page)?;
                        assert_eq!(Sha256::of(&*text), page.content.sha256);
                        format!("{} r{} {text:?}, owned by {owner}", page.path, page.revision)
                    }
                    None => format!("no page at {path}, owned by {owner}"),
                }
            }
            "history" => {
                let all = Window::new(Revision(0), state.revision());
                let mut versions = Vec::new();
                for entry in
                    state.versions(&words.path()?, state.revision(), all, Order::Ascending)?
                {
                    let entry = entry?;
                    versions.push(format!("r{} {}", entry.header.revision, entry.event.kind()));
                }
                versions.join(", ")
            }
            "count" => {
                let (folder, time) = (words.path()?, self.outside.now.time);
                let rights = state
                    .rights(&state.authenticate(Sha256::of(agent), None, None, time)?, time)?;
                let counts = rights.count_work(state, &folder, Level::Read)?;
                WorkState::ALL
                    .iter()
                    .map(|each| format!("{} {each}", counts.get(*each)))
                    .collect::<Vec<_>>()
                    .join(", ")
            }
            "level" => {
                let (path, time) = (words.path()?, self.outside.now.time);
                let rights = state
                    .rights(&state.authenticate(Sha256::of(agent), None, None, time)?, time)?;
                format!(
                    "{agent} at {path}: {}, reads={}",
                    rights.level(&path)?,
                    rights.reads(&path)?
                )
            }
            _ => return Ok(None),
        }))
    }

    fn play(&mut self, line: &goldenscript::Command) -> Result<String> {
        let mut words = Words(line.consume_args());
        let (agent, name) = match line.name.as_str() {
            agent @ ("ann" | "bob" | "boss") => (agent, words.word()?),
            name => ("admin", name),
        };
        let mut batch = Batch::new(self.state.clone());
        let seen = self.look(agent, name, &mut words)?;
        match name {
            _ if seen.is_some() => {}
            "stage" => self.staged.push(commands::change(words.word()?, &mut words)?),
            "hang_up" => self.calls.get(words.word()?).ok_or("no such call")?.set(true),
            "restart" => batch = self.restart()?,
            "expire" => {
                let lease = self.state.lease(&words.path()?).ok_or("no lease")?;
                self.arbiter.expire(&mut batch, &self.outside, lease, LeaseEnd::Expired)?;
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
        self.arbiter.retire_due(&mut batch, self.outside.now)?;
        self.arbiter.catch_up(&mut batch, &self.outside);
        Ok(seen.map_or(String::new(), |seen| seen + "\n") + &self.commit(batch))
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
