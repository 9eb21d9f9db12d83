//! Three real engines on the model of a database, with the real rules for leading and following.
//!
//! In calm weather one of them leads, and a test drives its committer. A fault ends the calm, and
//! `fail_over` then lets everything run until a daemon leads again. All the while, calls wait at the
//! other daemons (`calls.rs`), and nothing that is unconfirmed may be shown.

mod calls;
mod daemon;
mod faults;
mod fork;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use fastrand::Rng;
use memhold_store::Reach;

use self::calls::{Call, Watcher};
use self::daemon::{Daemon, Troubles};
use crate::database::{Line, Network, Weather};
use crate::running::{Running, Setup};
use crate::world::Checked;

const TIMEOUT: Duration = Duration::from_secs(2);
/// Once one daemon is sound and the database answers, some daemon must lead within this time. It
/// leaves room for a daemon that claims the lead just as it fails.
const FAILOVER_TIME: Duration = Duration::from_secs(8);

pub struct Cluster {
    pub daemons: [Daemon; 3],
    /// The daemon that calls go to. In calm weather it leads.
    pub at: usize,
    /// Whether every daemon does all of its work in each turn.
    pub is_diligent: bool,
    pub story: Vec<String>,
    pub watchers: Vec<Watcher>,
    calls: Vec<Call>,
    network: Arc<Mutex<Network>>,
    /// Whether the database has lost writes on purpose.
    is_forked: bool,
    setup: Setup,
    random: Rng,
}

impl Cluster {
    pub fn new(seed: u64, setup: Setup) -> Self {
        let mut random = Rng::with_seed(seed);
        Self {
            daemons: [(); 3].map(|()| Daemon::new(random.u64(..))),
            network: Arc::new(Mutex::new(Network::new(random.u64(..)))),
            at: 0,
            is_diligent: false,
            story: Vec::new(),
            watchers: Vec::new(),
            calls: Vec::new(),
            is_forked: false,
            setup,
            random,
        }
    }

    pub fn network(&self) -> MutexGuard<'_, Network> {
        self.network.lock().unwrap()
    }

    fn note(&self, what: &'static str) {
        self.network().notes.push(what);
    }

    fn one_in(&mut self, times: u8) -> bool {
        self.random.u8(..times) == 0
    }

    /// Whether a daemon does a piece of work in this turn, which it does `often` times in four.
    fn does(&mut self, often: u8) -> bool {
        self.is_diligent || self.random.u8(..4) < often
    }

    pub fn running(&mut self) -> &mut Running {
        self.daemons[self.at].running.as_mut().unwrap()
    }

    /// Tells a daemon which of the others it reaches, as the server's own tries would.
    fn tell_reach(&self, at: usize) {
        let Some(membership) = self.daemons[at].membership() else { return };
        let reach = membership.running().into_iter().filter_map(|(id, _)| {
            let other =
                self.daemons.iter().find(|it| it.id() == Some(id) && !it.troubles.is_paused)?;
            let trouble = other.troubles.is_walled_in.then(|| "no answer".into());
            Some(Reach { daemon: id.into_bytes(), trouble })
        });
        membership.note_reach(reach.collect());
    }

    fn beat(&self, at: usize) {
        self.daemons[at].link.iter().for_each(|link| link.poll_tasks());
    }

    /// Gives the leader the heartbeat that a renewal waits for.
    pub fn confirm_leader(&self) {
        self.beat(self.at);
    }

    /// Gives a daemon's threads a turn each. In calm weather the leader has only its heartbeat.
    fn run(&mut self, at: usize) -> Checked {
        let is_driven = at == self.at && self.network().weather == Weather::Calm;
        if is_driven {
            self.tell_reach(at);
            self.beat(at);
            return Ok(());
        }
        if self.daemons[at].disk.is_dead() {
            self.daemons[at].kill(self.random.bool());
        }
        let daemon = &mut self.daemons[at];
        if daemon.troubles.is_paused || (daemon.troubles.is_off && daemon.link.is_none()) {
            return Ok(());
        }
        if daemon.link.is_none() {
            daemon.start(&self.network, at, &self.setup)?;
        }
        // A daemon that wakes may decide a request before it has heard that it is deposed.
        if self.one_in(4) {
            self.daemons[at].step()?;
        }
        self.tell_reach(at);
        self.beat(at);
        let daemon = &self.daemons[at];
        let has_work =
            |own: memhold_engine::Peer| own.lag > 0 || own.is_leader != daemon.is_deciding();
        if daemon.is_busy() || (daemon.as_peer().is_some_and(has_work) && self.does(3)) {
            self.daemons[at].step()?;
        }
        let retries = self.daemons[at].as_peer().is_some_and(|own| own.is_disk_failing);
        if self.daemons[at].up().is_some()
            && (retries || self.one_in(16))
            && self.daemons[at].checkpoint()
        {
            self.daemons[at].step()?;
        }
        if self.daemons[at].up().is_some() && self.does(1) {
            self.work_in_background(at);
        }
        Ok(())
    }

    pub fn work_in_background(&mut self, at: usize) {
        let daemon = &mut self.daemons[at];
        let view = daemon.up().and_then(|running| running.view(self.setup.admin_token).ok());
        daemon.cleaned = view.map_or(0, |view| view.revision().0);
        daemon.running.as_mut().unwrap().background.step();
    }

    /// Lets time pass, and gives each daemon a turn.
    pub fn tick(&mut self) -> Checked {
        let weather = self.network().weather;
        let mut order = [0, 1, 2];
        self.random.shuffle(&mut order);
        let span = if weather == Weather::Rough { self.random.u64(..400) } else { 250 };
        self.network().now += Duration::from_millis(span);
        self.network().deliver_late();
        self.network().stop_unrelated_former();
        for at in order {
            self.run(at)?;
            self.check_shown(at)?;
        }
        self.begin_calls();
        self.go_on_with_calls()?;
        if self.daemons.iter().any(|daemon| daemon.has_found_fork) && !self.is_forked {
            return Err("durable: a daemon found a fork, and no write was lost".into());
        }
        self.network().complaint.take().map_or(Ok(()), Err)
    }

    fn check_shown(&self, at: usize) -> Checked {
        let Some(own) = self.daemons[at].as_peer().filter(|_| !self.is_forked) else {
            return Ok(());
        };
        let safe = self.network().safe().row().head.revision;
        match own.revision > safe {
            true => Err(format!(
                "durable: daemon {at} shows {}, and only {safe} is confirmed",
                own.revision
            )),
            false => Ok(()),
        }
    }

    /// One turn of calm weather, in which a follower may also fail or recover.
    pub fn tend(&mut self) -> Checked {
        let other = (self.at + self.random.usize(1..3)) % 3;
        if self.one_in(5) {
            self.heal(other);
        } else if !self.is_diligent && self.one_in(25) {
            self.strike(other)?;
        }
        let beats = |cluster: &Self| {
            let rows = &cluster.network().primary.daemons;
            let beat =
                |id| rows.iter().find(|(row, _)| Some(row.id) == id).map(|(row, _)| row.beat);
            cluster.daemons.each_ref().map(|daemon| beat(daemon.id()))
        };
        let before = beats(self);
        self.tick()?;
        let (after, head) = (beats(self), self.network().primary.row().head.revision.0);
        for (at, daemon) in self.daemons.iter_mut().enumerate() {
            let is_in_touch = daemon.membership().is_some_and(|it| it.check_in_touch().is_ok());
            let has_beaten = is_in_touch && before[at] != after[at];
            daemon.well_since = daemon.well_since.or(Some(head)).filter(|_| has_beaten);
        }
        Ok(())
    }

    /// Fails unless every daemon that has been well since before a purge has cleaned its folder of it.
    pub fn check_cleaned(&self, purge: u64) -> Checked {
        for (at, daemon) in self.daemons.iter().enumerate() {
            if at != self.at && daemon.well_since.is_some_and(|since| since < purge) {
                self.note("erased on a follower");
                if daemon.cleaned < purge {
                    return Err(format!(
                        "erased: purge {purge} is finished, but not on daemon {at}"
                    ));
                }
            }
        }
        Ok(())
    }

    fn is_well(&self, at: usize) -> bool {
        let troubles = self.daemons[at].troubles;
        self.network().lines[at] == Line::Sound && troubles == Troubles::default()
    }

    /// Whether a daemon leads, has all of the log, and has no cause to give the lead up.
    fn can_serve(&self, at: usize) -> bool {
        let daemon = &self.daemons[at];
        let Some((own, membership)) = daemon.as_peer().zip(daemon.membership()) else {
            return false;
        };
        let row = self.network().primary.row().clone();
        let epoch = membership.leader().borrow().as_ref().map(|leader| leader.epoch);
        let Troubles { is_paused, is_walled_in, .. } = daemon.troubles;
        // One witness is not most of the others, unless it is the only one.
        let is_walled_in = is_walled_in && (1..3).all(|other| self.is_well((at + other) % 3));
        (row.leader, Some(row.leader_epoch), row.head.revision)
            == (daemon.id(), epoch, own.revision)
            && membership.leads()
            && membership.check_in_touch().is_ok()
            && self.network().lines[at] == Line::Sound
            && !(is_paused || is_walled_in || daemon.is_busy() || self.must_make_way(at))
    }

    fn must_make_way(&self, at: usize) -> bool {
        self.daemons[at].has_failed_checkpoint && (1..3).any(|other| self.is_well((at + other) % 3))
    }

    /// Whether the calm goes on.
    pub fn is_calm(&self) -> bool {
        self.network().weather == Weather::Calm && self.can_serve(self.at)
    }

    /// Has the leader decide a batch, in which it may be struck. Returns whether the calm goes on.
    pub fn commit(&mut self) -> Checked<bool> {
        let at = self.at;
        let strikes_at = (!self.is_diligent && self.one_in(10)).then(|| self.random.u8(..4));
        if strikes_at.is_some() {
            self.network().weather = Weather::Rough;
        }
        for turn in 0..self.random.u8(6..12) {
            if strikes_at == Some(turn) {
                // A batch is decided before anything but its line fails.
                if turn == 0 { self.break_line(at) } else { self.strike(at)? }
            }
            let daemon = &mut self.daemons[at];
            if daemon.troubles.is_paused || (turn > 0 && !daemon.is_busy()) {
                break;
            }
            daemon.step()?;
            self.beat(at);
            self.check_shown(at)?;
            if strikes_at.is_some() {
                let span = Duration::from_millis(self.random.u64(..200));
                self.network().now += span;
            }
        }
        Ok(self.is_calm())
    }

    /// Lets faults come and go for a while, and then waits for a leader.
    pub fn fail_over(&mut self) -> Checked {
        let was_calm = self.is_calm();
        self.network().weather = Weather::Rough;
        if was_calm {
            self.strike(self.at)?;
        }
        for _ in 0..self.random.choice([0, 5, 15, 40]).unwrap() {
            self.stir()?;
        }
        self.settle()
    }

    /// One turn of rough weather.
    pub fn stir(&mut self) -> Checked {
        self.network().weather = Weather::Rough;
        let at = self.random.usize(..3);
        match self.random.u8(..12) {
            0 | 1 => self.strike(at)?,
            2 | 3 => self.heal(at),
            4 => self.network().lagging = None,
            _ => {}
        }
        self.tick()
    }

    /// Mends the database and at least one daemon. Some daemon must then come to lead.
    pub fn settle(&mut self) -> Checked {
        let mended = self.random.usize(..3);
        for at in 0..3 {
            // A line that works now and then could keep a daemon in the lead that serves little.
            let is_unsteady = matches!(self.network().lines[at], Line::Flaky | Line::Strays);
            if at == mended || is_unsteady || self.is_diligent || self.one_in(3) {
                self.heal(at);
            }
            self.daemons[at].disk.arm(None);
            self.daemons[at].well_since = None;
        }
        self.network().lagging = None;
        self.network().weather = Weather::Clearing;
        let deadline = self.network().now + FAILOVER_TIME;
        while self.network().now < deadline {
            self.tick()?;
            let Some(at) = (0..3).find(|at| self.can_serve(*at)) else { continue };
            // It decides whatever it was sent before, and logs what it owes.
            self.daemons[at].step()?;
            if self.can_serve(at) {
                self.note(if at == self.at { "same leader" } else { "new leader" });
                self.story.push(format!("  daemon {at} leads"));
                self.network().weather = Weather::Calm;
                self.at = at;
                return Ok(());
            }
        }
        let lines = self.network().lines;
        let troubles =
            self.daemons.each_ref().map(|it| (it.troubles, it.is_busy(), it.is_deciding()));
        Err(format!("failover: no daemon serves after {FAILOVER_TIME:?}: {lines:?} {troubles:?}"))
    }
}
