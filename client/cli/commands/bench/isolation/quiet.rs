//! The calls that are timed: the quiet agent's and admin's, each on a connection of their own.
//!
//! The load is an open loop. A call is sent when it is due, whether or not the last was answered,
//! and is never sent again. So a stall is charged to every call that falls within it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use hdrhistogram::Histogram;
use memhold_client::NewAgent;
use memhold_model::limits::{LEASE_TTL_MAX, LEASE_TTL_MIN};
use memhold_proto::v1::{self, agent_service_client::AgentServiceClient};
use memhold_proto::v1::{lease_service_client::LeaseServiceClient, status_service_client};
use parking_lot::Mutex;
use serde::Serialize;
use tonic::Status;

use super::raw::{self, Answer, Login, Raw, Reasons};
use crate::commands::bench::load::{self, Tried};
use crate::temporary_daemon::TemporaryDaemon;

const CALL_PERIOD: Duration = Duration::from_millis(10);
const SEARCH_PERIOD: Duration = Duration::from_millis(100);
const ADMIN_PERIOD: Duration = Duration::from_secs(1);
/// A call is given up after this long, so that the unanswered ones stay within one agent's limit.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// The timer can be this late on an idle machine. Any further lateness is charged to the call.
const TIMER_SLACK: Duration = Duration::from_millis(2);
const LEASED_PAGE: &str = "leased.md";

/// What became of the calls of one kind. The times include those of the calls that failed.
#[derive(Default, Serialize)]
pub struct Timed {
    pub p50_us: u64,
    pub p99_us: u64,
    max_us: u64,
    count: u64,
    pub errors: Reasons,
}

#[derive(Default, Serialize)]
pub struct Figures {
    pub write: Timed,
    pub get: Timed,
    pub renew: Timed,
    pub search: Timed,
    pub leases_lapsed: usize,
    pub status: Timed,
    pub lease_break: Timed,
    pub agent_revoke: Timed,
}

pub struct Quiet {
    agent: Raw,
    admin: Raw,
    /// This agent holds the leases that admin breaks.
    holder: Raw,
    span: Duration,
    fence: Mutex<u64>,
    acquiring: tokio::sync::Mutex<()>,
    lapsed_fences: Mutex<BTreeSet<u64>>,
}

fn calls_in(span: Duration, period: Duration) -> u32 {
    span.as_nanos().div_ceil(period.as_nanos()) as u32
}

impl Quiet {
    /// Makes all that admin will break and revoke now, while nothing can be in the way.
    pub async fn prepare(daemon: &TemporaryDaemon, span: Duration) -> Tried<Self> {
        let address = daemon.admin.address().await?;
        let add = async |name| -> Tried<Raw> {
            let token = daemon.admin.add_agent(NewAgent::new(name)).await?;
            Ok(Login::new(&address, name, &token)?.connect(raw::WINDOW_BYTES))
        };
        let (agent, holder) = (add("quiet").await?, add("holder").await?);
        agent.commit(vec![agent.create("read.md", load::text(0, 1024))]).await?;
        let rounds =
            stream::iter(0..calls_in(span, ADMIN_PERIOD)).map(async |round| -> Tried<()> {
                daemon.admin.add_agent(NewAgent::new(format!("revoked-{round}"))).await?;
                holder.acquire(&format!("{round}.md"), LEASE_TTL_MAX, Duration::ZERO).await?;
                Ok(())
            });
        rounds.buffer_unordered(64).try_collect::<()>().await?;
        let token = daemon.admin_token().map_err(crate::Error::into_refusal)?;
        let admin = Login::new(&address, "admin", &token)?;
        Ok(Self {
            agent,
            admin: admin.connect(raw::WINDOW_BYTES),
            holder,
            span,
            fence: Mutex::default(),
            acquiring: tokio::sync::Mutex::default(),
            lapsed_fences: Mutex::default(),
        })
    }

    pub async fn take_lease(&self) -> Answer {
        let fence = self.agent.acquire(LEASED_PAGE, LEASE_TTL_MIN, Duration::ZERO).await?;
        *self.fence.lock() = fence;
        Ok(())
    }

    pub async fn run(&self) -> Tried<Figures> {
        let now = Instant::now();
        // The kinds start apart, so that they do not queue behind each other.
        let at = |ms| now + Duration::from_millis(ms);
        let (write, get, renew, search, status, lease_break, agent_revoke) = tokio::try_join!(
            self.time(at(0), CALL_PERIOD, |turn| self.write(turn)),
            self.time(at(3), CALL_PERIOD, |_| self.agent.get("read.md")),
            self.time(at(5), CALL_PERIOD, |_| self.renew()),
            self.time(at(7), SEARCH_PERIOD, |turn| self.write_and_search(turn)),
            self.time(at(251), ADMIN_PERIOD, |_| self.status()),
            self.time(at(351), ADMIN_PERIOD, |round| self.break_lease(round)),
            self.time(at(451), ADMIN_PERIOD, |round| self.revoke(round)),
        )?;
        let leases_lapsed = self.lapsed_fences.lock().len();
        Ok(Figures { write, get, renew, search, leases_lapsed, status, lease_break, agent_revoke })
    }

    async fn time<F: Future<Output = Answer>>(
        &self,
        first: Instant,
        period: Duration,
        call: impl Fn(u32) -> F,
    ) -> Tried<Timed> {
        let due = stream::iter(0..calls_in(self.span, period)).then(async |turn| {
            let due = first + period * turn;
            tokio::time::sleep_until(due.into()).await;
            (turn, due)
        });
        let answers = due.map(async |(turn, due)| {
            let sent = Instant::now().min(due + TIMER_SLACK);
            let answer = raw::within(CALL_TIMEOUT, call(turn)).await;
            (sent.elapsed(), answer)
        });
        let mut answers = std::pin::pin!(answers.buffer_unordered(usize::MAX));
        let mut times = Histogram::<u64>::new(2)?;
        let mut errors = Reasons::new();
        while let Some((time, answer)) = answers.next().await {
            times.record(time.as_micros() as u64)?;
            if let Err(status) = answer {
                *errors.entry(raw::reason(&status)).or_default() += 1;
            }
        }
        let [p50_us, p99_us] = [0.5, 0.99].map(|quantile| times.value_at_quantile(quantile));
        Ok(Timed { p50_us, p99_us, max_us: times.max(), count: times.len(), errors })
    }

    async fn write(&self, turn: u32) -> Answer {
        // The page changes now and then, so that the write stays small in a long run.
        let page = format!("journal-{}.md", turn / 64);
        let change = self.agent.append(&page, "", &load::text(turn.into(), 64));
        self.agent.commit(vec![change]).await.map(drop)
    }

    async fn write_and_search(&self, turn: u32) -> Answer {
        let (page, word) = (format!("note-{turn}.md"), format!("marker{turn}"));
        self.agent.commit(vec![self.agent.create(&page, word.clone())]).await?;
        let is_found = self.agent.search(word).await?.contains(&self.agent.path(&page));
        if is_found { Ok(()) } else { Err(Status::not_found("the search missed the write")) }
    }

    async fn renew(&self) -> Answer {
        let fence = *self.fence.lock();
        let request = v1::RenewLeaseRequest { path: self.agent.path(LEASED_PAGE), fence };
        let answer = LeaseServiceClient::new(self.agent.service.clone()).renew_lease(request).await;
        if answer.as_ref().is_err_and(|status| raw::reason(status) == "LEASE_LOST") {
            self.lapsed_fences.lock().insert(fence);
            // Many renewals learn of one lapse, and only one of them takes the lease again.
            let is_latest = *self.fence.lock() == fence;
            if is_latest && let Ok(_turn) = self.acquiring.try_lock() {
                self.take_lease().await?;
            }
        }
        answer.map(drop)
    }

    async fn status(&self) -> Answer {
        let mut client =
            status_service_client::StatusServiceClient::new(self.admin.service.clone());
        client.get_status(v1::GetStatusRequest::default()).await.map(drop)
    }

    async fn break_lease(&self, round: u32) -> Answer {
        let path = self.holder.path(&format!("{round}.md"));
        let request = v1::BreakLeaseRequest { path, ..Default::default() };
        LeaseServiceClient::new(self.admin.service.clone()).break_lease(request).await.map(drop)
    }

    async fn revoke(&self, round: u32) -> Answer {
        let request =
            v1::RevokeTokensRequest { name: format!("revoked-{round}"), ..Default::default() };
        AgentServiceClient::new(self.admin.service.clone()).revoke_tokens(request).await.map(drop)
    }
}
