//! A quiet agent beside noisy ones, on workers that take their time or never come.
//!
//! The other lives check what each request is told. These check when it is told, in batches and in
//! tasks rather than in seconds, and what the agents can make the daemon hold.

use std::collections::BTreeMap;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use fastrand::Rng;
use memhold_core::events::Terms;
use memhold_core::rules::{
    AgentCommand, Caller, Change, Command, Commit, Hashed, Kind, LeaseCommand, NewToken,
    ProposalCommand, Propose, Request,
};
use memhold_core::schedule::Answer;
use memhold_engine::read::get_agent;
use memhold_engine::{Outlet, Parts, Pending, Watch};
use memhold_model::{AgentName, Fence, Path, Reason, Revision, Sha256, limits};

use crate::command::real_path;
use crate::disk::FakeDisk;
use crate::world::{block_on, open_with_stopped_clock, poll};

const NOISY: [&str; 3] = ["ann", "bob", "cat"];
const ROUNDS: usize = 24;
/// The budget is a quarter of the default, and so are its limits.
const MEMORY_BYTES: u64 = limits::MEMORY_BYTES_DEFAULT / 4;
/// A small request waits for the batch that was being filled, and is in the next.
const BATCHES: usize = 2;

type Checked<T = ()> = Result<T, String>;

fn check(holds: bool, violation: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(violation()) }
}

fn page(agent: &str, name: &str) -> Path {
    real_path(&format!("agents/{agent}/{name}"))
}

fn commit_of(changes: impl IntoIterator<Item = (Path, Kind)>) -> Commit {
    let change = |(path, kind)| Change { path, kind, base: None, fence: None, done: false };
    Commit::new(changes.into_iter().map(change).collect(), String::new()).unwrap()
}

fn commit(path: Path, kind: Kind) -> Command {
    Command::Commit(commit_of([(path, kind)]))
}

fn append(text: &str) -> Kind {
    Kind::Append { text: format!("{text}\n"), section: None, source: None }
}

fn acquire(path: Path) -> Command {
    let terms = Terms::new(Some(Duration::from_secs(3600)), None).unwrap();
    Command::Lease(LeaseCommand::Acquire { path, terms })
}

/// A noisy agent's request that has not been answered.
struct Sent {
    agent: &'static str,
    pending: Pending,
    bytes: usize,
    waits: bool,
    /// The page that it appends to, and its line.
    line: Option<(Path, usize)>,
    is_on_stream: bool,
    /// How many tasks the workers had run when it was sent, if it is a change to a long text.
    tasks_before: Option<usize>,
}

struct Neighbours {
    parts: Parts,
    random: Rng,
    long_text: Hashed,
    sent: Vec<Sent>,
    tasks: usize,
    lines: usize,
    /// The lines that were acknowledged, for each page.
    acknowledged: BTreeMap<Path, Vec<usize>>,
    /// The revision of each line that was sent on an agent's stream.
    streamed: BTreeMap<(&'static str, usize), Revision>,
    /// The fence of the lease that each noisy agent's waiters wait for.
    held: BTreeMap<&'static str, Fence>,
    /// Calls that the noisy agents have begun, and never look at again.
    forgotten: Vec<Pin<Box<dyn Future<Output = ()>>>>,
    busy: usize,
}

impl Neighbours {
    fn new(seed: u64) -> Checked<Self> {
        let mut world = Self {
            parts: open_with_stopped_clock(&FakeDisk::new(seed), "admin", MEMORY_BYTES).unwrap(),
            random: Rng::with_seed(seed),
            long_text: "long\n".repeat(limits::SMALL_BYTES / 2).into(),
            sent: Vec::new(),
            tasks: 0,
            lines: 0,
            acknowledged: BTreeMap::new(),
            streamed: BTreeMap::new(),
            held: BTreeMap::new(),
            forgotten: Vec::new(),
            busy: 0,
        };
        for agent in NOISY.into_iter().chain(["quiet"]) {
            world.add(agent)?;
            world.promptly(agent, commit(page(agent, "short"), append("first")))?;
        }
        for agent in NOISY {
            let long = Kind::Create(world.long_text.clone());
            world.promptly(agent, commit(page(agent, "long"), long))?;
            let fence = world.promptly(agent, acquire(page(agent, "held")))?;
            world.held.insert(agent, Fence(fence.0));
        }
        Ok(world)
    }

    fn add(&mut self, agent: &str) -> Checked<Revision> {
        let name = AgentName::parse(agent).unwrap();
        let token = NewToken::new(Sha256::of(agent), None).unwrap();
        let add = AgentCommand::Add { name, token, grants: [].into(), scratchpad: true, ttl: None };
        self.promptly("admin", Command::Agent(add))
    }

    fn caller(&self, agent: &str) -> Caller {
        self.parts.engine.authenticate(Sha256::of(agent), None, None).unwrap()
    }

    fn request(&self, agent: &str, command: Command, wait: Duration) -> Request {
        Request { caller: self.caller(agent), command, id: None, age: Duration::ZERO, wait }
    }

    /// Sends a small request, which must succeed soon and with no help from a worker.
    fn promptly(&mut self, agent: &str, command: Command) -> Checked<Revision> {
        let what = format!("{agent}'s {:.60}", format!("{command:?}"));
        let refused = |why| format!("isolated: {what} was refused: {why}");
        let request = self.request(agent, command, Duration::ZERO);
        let mut pending = pin!(self.parts.engine.submit(request, 0).map_err(refused)?);
        for _ in 0..BATCHES {
            self.batch()?;
            if let Poll::Ready(answer) = poll(pending.as_mut()) {
                return Ok(answer.map_err(refused)?.header.revision);
            }
        }
        Err(format!("isolated: {what} is unanswered after {BATCHES} batches"))
    }

    fn batch(&mut self) -> Checked {
        self.parts.committer.step().unwrap();
        self.parts.checkpointer.step();
        for mut sent in std::mem::take(&mut self.sent) {
            match poll(Pin::new(&mut sent.pending)) {
                Poll::Ready(answer) => self.note_answer(sent, answer)?,
                Poll::Pending => self.sent.push(sent),
            }
        }
        Ok(())
    }

    fn note_answer(&mut self, sent: Sent, answer: Answer) -> Checked {
        check(sent.tasks_before != Some(self.tasks), || {
            "isolated: the committer went through a long text by itself".into()
        })?;
        match (answer, sent.line) {
            (Ok(record), Some((path, line))) => {
                self.acknowledged.entry(path).or_default().push(line);
                if sent.is_on_stream {
                    self.streamed.insert((sent.agent, line), record.header.revision);
                }
            }
            (Err(why), Some(_)) => return Err(format!("isolated: an append was refused: {why}")),
            (Err(why), None) => self.busy += usize::from(why.reason == Reason::Busy),
            (Ok(_), None) => {}
        }
        Ok(())
    }

    /// Sends a noisy agent's request. Returns it, unless the agent is past its share.
    fn send(
        &mut self,
        agent: &'static str,
        command: Command,
        bytes: usize,
        is_on_stream: bool,
    ) -> Option<&mut Sent> {
        let waits = matches!(command, Command::Lease(_));
        let request =
            self.request(agent, command, Duration::from_secs(if waits { 3600 } else { 0 }));
        let engine = &self.parts.engine;
        let queued = if is_on_stream {
            engine.submit_on(0, request, bytes)
        } else {
            engine.submit(request, bytes)
        };
        self.busy += usize::from(queued.is_err());
        let (pending, line, tasks_before) = (queued.ok()?, None, None);
        self.sent.push(Sent { agent, pending, bytes, waits, line, is_on_stream, tasks_before });
        self.sent.last_mut()
    }

    fn send_line(&mut self, agent: &'static str, name: &str, is_on_stream: bool) {
        self.lines += 1;
        let (path, line, tasks) = (page(agent, name), self.lines, self.tasks);
        let command = commit(path.clone(), append(&line.to_string()));
        if let Some(sent) = self.send(agent, command, 0, is_on_stream) {
            (sent.line, sent.tasks_before) =
                (Some((path, line)), (name == "long").then_some(tasks));
        }
    }

    fn make_noise(&mut self) {
        let agent = self.random.choice(NOISY).unwrap();
        let (engine, caller) = (self.parts.engine.clone(), self.caller(agent));
        match self.random.u8(..9) {
            0 => {
                for _ in 0..1500 {
                    self.send(
                        agent,
                        commit(page(agent, "short"), Kind::Create(String::new().into())),
                        0,
                        false,
                    );
                }
            }
            1 | 2 => {
                for _ in 0..self.random.usize(1..40) {
                    let name = self.random.choice(["long", "short", "other"]).unwrap();
                    let is_on_stream = self.random.bool();
                    self.send_line(agent, name, is_on_stream);
                }
            }
            3 => {
                let bytes = self.long_text.clone();
                for _ in 0..500 {
                    let create = commit(page(agent, "long"), Kind::Create(bytes.clone()));
                    self.send(agent, create, 5 * limits::SMALL_BYTES / 2, false);
                }
            }
            4 => {
                for _ in 0..1200 {
                    self.send(agent, acquire(page(agent, "held")), 0, false);
                }
            }
            5 => {
                // Anyone may propose a change to a long page, however busy its owner keeps it.
                let other = page(self.random.choice(NOISY).unwrap(), "long");
                let propose = Propose::of(commit_of([(other, append("proposed"))]));
                let command = Command::Proposal(ProposalCommand::Propose(propose));
                self.send(agent, command, 0, false);
            }
            6 => {
                for _ in 0..200 {
                    let mut watch = engine
                        .watch(
                            caller.clone(),
                            real_path("agents/"),
                            Some(Revision(0)),
                            Outlet::unique(),
                        )
                        .unwrap();
                    self.forget(async move { drop(watch.next().await) });
                }
            }
            7 => {
                for _ in 0..100 {
                    let (engine, caller) = (engine.clone(), caller.clone());
                    self.forget(async move {
                        drop(engine.get(&caller, page(agent, "long"), None).await)
                    });
                }
            }
            _ => {
                let random = &mut self.random;
                self.sent
                    .retain(|sent| sent.agent != agent || sent.line.is_none() || random.bool());
            }
        }
    }

    fn forget(&mut self, call: impl Future<Output = ()> + 'static) {
        let mut call = Box::pin(call);
        if poll(call.as_mut()).is_pending() {
            self.forgotten.push(call);
        }
    }

    fn work(&mut self) -> bool {
        let has_worked = self.parts.workers.step();
        self.tasks += usize::from(has_worked);
        has_worked
    }

    /// The quiet agent, admin and a noisy holder each do their small things.
    fn check_isolated(&mut self, watch: &mut Watch) -> Checked {
        let written = self.promptly("quiet", commit(page("quiet", "short"), append("more")))?;
        let (engine, quiet) = (self.parts.engine.clone(), self.caller("quiet"));
        let got = poll(pin!(engine.get(&quiet, page("quiet", "short"), None)));
        check(matches!(got, Poll::Ready(Ok((page, _))) if page.page.revision == written), || {
            "isolated: a small get had to wait".into()
        })?;
        // Each noisy agent may get a task of each kind in first, and no more.
        let mut read = pin!(engine.read(&quiet, |view| Ok(view.revision())));
        let _ = poll(read.as_mut());
        let is_read = (0..=3 * NOISY.len()).any(|_| {
            self.work();
            poll(read.as_mut()).is_ready()
        });
        check(is_read, || "isolated: a read waited behind other agents' backlogs".into())?;

        let fence = Fence(self.promptly("quiet", acquire(page("quiet", "held")))?.0);
        let renewed = poll(pin!(engine.renew(quiet.clone(), page("quiet", "held"), fence)));
        check(matches!(renewed, Poll::Ready(Ok(_))), || "isolated: a renewal had to wait".into())?;
        let path = page("quiet", "held");
        self.promptly(
            "admin",
            Command::Lease(LeaseCommand::Break { path, fence: None, message: None }),
        )?;

        // The lease goes to the agent's own next waiter, if it has one.
        let agent = self.random.choice(NOISY).unwrap();
        let view = self.parts.workers.view(&quiet).unwrap();
        if let Some(lease) = memhold_engine::read::get_lease(&view, &page(agent, "held")).unwrap() {
            let (path, fence) = (lease.lease.path, lease.lease.fence);
            self.promptly(
                agent,
                Command::Lease(LeaseCommand::Release { path, fence, message: None }),
            )?;
        }

        if self.random.u8(..4) == 0 {
            let mut seen = Revision(0);
            while seen < written {
                seen = block_on(&self.parts.workers, watch.next()).unwrap().1;
            }
            self.tasks += 1;
        }
        Ok(())
    }

    /// What an agent has had taken and not answered is counted here, and not by the daemon.
    fn check_bounded(&self) -> Checked {
        for agent in NOISY {
            let own = || self.sent.iter().filter(|sent| sent.agent == agent);
            let bytes: usize = own().map(|sent| sent.bytes + limits::QUEUED_REQUEST_BYTES).sum();
            check(bytes <= limits::QUEUED_BYTES_PER_AGENT / 4, || {
                format!("bounded: {agent} has {bytes} bytes of requests queued")
            })?;
        }
        Ok(())
    }

    /// Lets everything finish. Only waiters may then be left, and nothing may be held for the rest.
    fn end(mut self) -> Checked<usize> {
        self.forgotten.clear();
        for _ in 0..2000 {
            while self.work() {}
            self.batch()?;
            if self.sent.iter().all(|sent| sent.waits)
                && self.sent.len() <= 3 * limits::WAITERS_PER_AGENT / 4
            {
                break;
            }
        }
        check(self.sent.iter().all(|sent| sent.waits), || {
            "isolated: a request is never answered".into()
        })?;
        for _ in 0..50 {
            self.batch()?;
        }
        for agent in NOISY {
            let waiters = self.sent.iter().filter(|sent| sent.agent == agent).count();
            check(waiters <= limits::WAITERS_PER_AGENT / 4, || {
                format!("bounded: {agent} has {waiters} waiters")
            })?;
        }
        while self.work() {}
        self.batch()?;
        let view = self.parts.workers.view(&self.caller("admin")).unwrap();
        for agent in NOISY {
            let load = get_agent(&view, &AgentName::parse(agent).unwrap()).unwrap().load.unwrap();
            let waiters = self.sent.iter().filter(|sent| sent.agent == agent).count();
            let expected = (waiters, waiters * limits::QUEUED_REQUEST_BYTES);
            check((load.queued, load.memory_bytes) == expected, || {
                format!("bounded: with {waiters} waiters left, {agent} holds {load:?}")
            })?;
        }
        self.check_order(&view).map(|()| self.busy)
    }

    /// Each page has its acknowledged lines once, and all its lines in the order in which they were
    /// sent. A stream's lines were decided in that order too, whatever their pages.
    fn check_order(&self, view: &memhold_engine::read::View) -> Checked {
        for (path, acknowledged) in &self.acknowledged {
            let text = view.shown_text(&view.page(path, None).unwrap().page).unwrap();
            let lines: Vec<usize> = text.lines().filter_map(|line| line.parse().ok()).collect();
            check(lines.is_sorted_by(|a, b| a < b), || {
                format!("linearizable: {path} has {lines:?}")
            })?;
            let lost = acknowledged.iter().find(|line| !lines.contains(line));
            check(lost.is_none(), || format!("no_lost_update: {path} lacks line {lost:?}"))?;
        }
        let streamed: Vec<_> = self.streamed.iter().map(|((agent, _), at)| (*agent, *at)).collect();
        check(streamed.is_sorted(), || {
            "linearizable: a stream's commits were decided out of order".into()
        })
    }
}

/// Lives one seed, and returns how often a noisy agent was refused as `BUSY`.
fn live(seed: u64) -> Checked<usize> {
    let mut world = Neighbours::new(seed)?;
    let quiet = world.caller("quiet");
    let mut watch = world
        .parts
        .engine
        .watch(quiet, real_path("agents/quiet/"), None, Outlet::unique())
        .unwrap();
    for _ in 0..ROUNDS {
        for _ in 0..world.random.usize(1..5) {
            world.make_noise();
        }
        world.check_bounded()?;
        for _ in 0..world.random.choice([0, 0, 1, 3, 20]).unwrap() {
            world.work();
        }
        world.check_isolated(&mut watch)?;
    }
    world.end()
}

#[test]
fn seeds() {
    let seeds = match crate::setting("MEMHOLD_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..crate::setting("MEMHOLD_SEEDS").unwrap_or(200).div_ceil(20),
    };
    let lived =
        seeds.map(|seed| live(seed).unwrap_or_else(|why| panic!("\nbroke {why}\nin seed {seed}")));
    assert!(lived.sum::<usize>() > 0, "no neighbour came to the end of its share");
}

#[test]
fn a_small_write_overtakes_the_large_commits_of_many_agents_which_all_still_land() {
    for changes in [20, 300] {
        let mut world = Neighbours::new(0).unwrap();
        let agents = Vec::from_iter((0..250).map(|number| format!("added{number}")));
        for agent in &agents {
            world.add(agent).unwrap();
        }
        let mut large = Vec::new();
        for agent in &agents {
            let pages = (0..changes).map(|number| (page(agent, &number.to_string()), append("x")));
            let request = world.request(agent, Command::Commit(commit_of(pages)), Duration::ZERO);
            large.push(world.parts.engine.submit(request, 0).unwrap());
        }
        for _ in 0..1000 {
            let few = ["a", "b", "c", "d"].map(|name| (page("quiet", name), append("x")));
            world.promptly("quiet", Command::Commit(commit_of(few))).unwrap();
            large.retain_mut(|pending| poll(Pin::new(pending)).map(Result::unwrap).is_pending());
        }
        assert_eq!(large.len(), 0, "the quiet agent's writes kept large ones out for ever");
    }
}
