//! Reads commits from the wire and submits them, one to a call, several to a call or many on a stream.
//!
//! `page.rs` calls this for its commit methods, and `proposal.rs` reads its changes the same
//! way.

use std::mem::take;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use futures_util::stream::{self, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};
use memhold_core::Result;
use memhold_core::events::{Event, How, Record};
use memhold_core::rules::{Caller, Change, Command, Commit, Hashed, Kind, Support};
use memhold_core::schedule::Answer;
use memhold_engine::source::Quote;
use memhold_engine::{Edits, Lane, Part, Pending};
use memhold_model::markdown::Section;
use memhold_model::{Base, Fence, Path, Reason, Refusal, Revision, limits};
use memhold_proto::v1::commit_stream_response::Outcome;
use memhold_proto::v1::{self, change, commit_outcome};
use prost::Message;
use tonic::Status;

use super::Api;
use super::call::{Envelope, Replies, logged};
use super::messages::{Framed, Messages};
use super::meter::begin_on_worker;
use crate::wire::{self, refusal};

impl Api {
    /// Queues a commit, and returns the future of its answer. A stream can so queue the next commit
    /// while this one waits.
    pub async fn submit_commit(
        &self,
        caller: Caller,
        request: v1::CommitRequest,
        stream: Option<u64>,
    ) -> Result<impl Future<Output = Answer> + use<>> {
        let (envelope, command) = match self.read_commit(&caller, request).await {
            Err(why) => (Envelope::new(None, "Commit", &())?, logged("commit", why)?),
            Ok(read) => read,
        };
        let edits = match &command {
            Command::Commit(commit) => Edits::of(&self.engine, &caller, commit),
            _ => None,
        };
        Ok(explained(self.submit(caller, Envelope { stream, ..envelope }, command)?, edits))
    }

    async fn read_commit(
        &self,
        caller: &Caller,
        mut request: v1::CommitRequest,
    ) -> Result<(Envelope, Command)> {
        limits::check("the commit", request.changes.len(), limits::COMMIT_CHANGES, "changes")?;
        let (id, wait) = (request.request_id.take(), request.wait.take());
        let (mut hashes, mut bytes) = (Vec::new(), 0);
        let mut hash = |text: String| {
            bytes += text.len();
            let whole = Hashed::from(text);
            hashes.extend(whole.sha256().0);
            whole
        };
        let changes = request.changes.iter_mut().map(|change| read_change(change, &mut hash));
        let mut changes: Vec<_> = changes.collect::<Result<_>>()?;
        let body: [&[u8]; _] = [b"Commit\0", &request.encode_to_vec(), &hashes];
        let envelope = Envelope::of_parts(id, &body, bytes)?.waiting(wait)?;
        // A commit that cites a source waits for a worker before it is queued.
        let cites = request.changes.iter().any(|change| quote_in(change).is_some());
        let account = cites.then(|| self.engine.account(Some(caller), Lane::Ordinary));
        let _held = account.map(|it| it.take(Part::Queued, envelope.bytes)).transpose()?;
        let support = match self.cite(caller, &request.changes, &mut changes).await {
            Ok(support) => support,
            Err(why) => return Ok((envelope, Command::Refuse("append", why))),
        };
        let mut commit = Commit::new(changes, request.message)?;
        (commit.or_propose, commit.support) = (request.or_propose, support.map(Box::new));
        Ok((envelope, Command::Commit(commit)))
    }

    /// Finds each appended text that cites a source in that source.
    pub async fn cite(
        &self,
        caller: &Caller,
        asked: &[v1::Change],
        changes: &mut [Change],
    ) -> Result<Option<Support>> {
        let (mut quotes, mut paths, mut sources) = (Vec::new(), Vec::new(), Vec::new());
        for (asked, change) in asked.iter().zip(changes) {
            if let (Some(quote), Kind::Append { source, .. }) = (quote_in(asked), &mut change.kind)
            {
                quotes.push(quote);
                paths.push(change.path.clone());
                sources.push(source);
            }
        }
        if quotes.is_empty() {
            return Ok(None);
        }
        let support = self.support(caller, quotes, Vec::new(), paths).await?;
        for (source, (found, _)) in sources.into_iter().zip(&support.evidence) {
            *source = Some(found.source);
        }
        Ok(Some(support))
    }

    /// Queues all the commits, and then waits for their answers. It fails only before it has queued any.
    pub async fn commit_all(
        &self,
        caller: Caller,
        commits: Vec<v1::CommitRequest>,
    ) -> Result<v1::CommitEachResponse> {
        let changes = || commits.iter().flat_map(|commit| &commit.changes);
        limits::check("the call", commits.len(), limits::CALL_COMMITS, "commits")?;
        limits::check("the call", changes().count(), limits::COMMIT_CHANGES, "changes")?;
        // While one waited to be queued, those behind it would count against no budget.
        if commits.iter().any(|commit| commit.wait.is_some_and(|wait| wait != Default::default()))
            || changes().any(|change| quote_in(change).is_some())
        {
            let why = "a commit that waits for a lease or cites a source would hold up the others";
            return Err(Refusal::invalid(why).with_hint("send it with Commit"));
        }
        let mut queued = Vec::new();
        for commit in commits {
            queued.push(self.submit_commit(caller.clone(), commit, None).await);
        }
        let mut outcomes = Vec::new();
        for pending in queued {
            let outcome = match async { pending?.await }.await {
                Ok(record) => commit_outcome::Outcome::Committed(committed(&record)),
                Err(why) => commit_outcome::Outcome::Refusal(refusal::message(&why)),
            };
            outcomes.push(v1::CommitOutcome { outcome: Some(outcome) });
        }
        Ok(v1::CommitEachResponse { outcomes })
    }

    /// Decodes and queues one commit of a stream, on a worker if it is large. Returns its tag, and the
    /// future of its answer.
    async fn submit_framed(
        &self,
        caller: Caller,
        mut framed: Framed,
        stream: u64,
    ) -> Result<(u64, Result<impl Future<Output = Answer> + use<>>), Status> {
        let Some(share) = framed.share.take() else {
            return self.submit_decoded(caller, framed.decode()?, stream).map(Ok).await;
        };
        let (api, account) = (self.clone(), self.engine.account(Some(&caller), Lane::Ordinary));
        let submit = async move { Ok(api.submit_decoded(caller, framed.decode()?, stream).await) };
        let begun = begin_on_worker(&self.engine, account, Box::pin(submit), Some(share)).await;
        match begun.map_err(refusal::status)? {
            (_, Poll::Ready(submitted), _) => submitted,
            (submit, Poll::Pending, _share) => submit.await,
        }
    }

    async fn submit_decoded(
        &self,
        caller: Caller,
        v1::CommitStreamRequest { tag, commit }: v1::CommitStreamRequest,
        stream: u64,
    ) -> (u64, Result<impl Future<Output = Answer> + use<>>) {
        (tag, self.submit_commit(caller, commit.unwrap_or_default(), Some(stream)).await)
    }

    /// Submits a stream's commits in order, and sends each answer as soon as it is ready.
    pub fn pipeline(
        &self,
        caller: Caller,
        requests: Messages,
    ) -> Replies<v1::CommitStreamResponse> {
        static STREAMS: AtomicU64 = AtomicU64::new(0);
        let stream = STREAMS.fetch_add(1, Relaxed);
        let engine = self.engine.clone();
        let stopped = Box::pin(async move { engine.membership().deposed().await }.fuse());
        let start = (self.clone(), caller, Some(requests), FuturesUnordered::new(), stopped);
        Box::pin(stream::unfold(start, move |mut state| async move {
            let (api, caller, requests, answers, stopped) = &mut state;
            let reply = loop {
                let has_room = answers.len() < limits::STREAM_COMMITS;
                let Some(incoming) = requests.as_mut().filter(|_| has_room) else {
                    break Ok(answers.next().await?);
                };
                tokio::select! {
                    biased;
                    Some(answer) = answers.next() => break Ok(answer),
                    request = incoming.next() => match request {
                        Ok(Some(framed)) => match api.submit_framed(caller.clone(), framed, stream).await {
                            Ok((tag, Ok(pending))) => answers.push(pending.map(move |it| tagged(tag, it))),
                            Ok((tag, Err(why))) => break Ok(tagged(tag, Err(why))),
                            Err(status) => break Err(status),
                        },
                        Ok(None) => *requests = None,
                        Err(status) => break Err(status),
                    },
                    () = &mut *stopped => {
                        let why = "the daemon has stopped, or no longer leads";
                        break Err(refusal::status(Refusal::new(Reason::OutcomeUnknown, why)));
                    }
                }
            };
            Some((reply, state))
        }))
    }
}

/// Waits for the answer, and adds to the refusal of a failed edit what it nearly matched.
pub async fn explained(pending: Pending, edits: Option<Box<Edits>>) -> Answer {
    match (pending.await, edits) {
        // This future is boxed, so that the future of every other commit stays small.
        (Err(why), Some(edits)) => Err(Box::pin(edits.explain(why)).await),
        (answer, _) => answer,
    }
}

/// Returns the text of an append that cites a source, without a list item's marker.
pub fn quote_in(change: &v1::Change) -> Option<Quote> {
    let Some(change::Kind::Append(v1::Append { text, cite, .. })) = &change.kind else {
        return None;
    };
    let unmarked =
        ["- ", "* ", "> "].iter().find_map(|marker| text.trim_start().strip_prefix(marker));
    (!cite.is_empty())
        .then(|| Quote { source: cite.clone(), text: unmarked.unwrap_or(text).to_owned() })
}

fn tagged(tag: u64, answer: Answer) -> v1::CommitStreamResponse {
    let outcome = match answer {
        Ok(record) => Outcome::Committed(committed(&record)),
        Err(why) => Outcome::Refusal(refusal::message(&why)),
    };
    v1::CommitStreamResponse { tag, outcome: Some(outcome) }
}

/// Reads one change. A whole page's text is taken out of the request, so that it is hashed only
/// once: its hash stands for it in the hash of the request.
pub fn read_change(
    change: &mut v1::Change,
    mut hash: impl FnMut(String) -> Hashed,
) -> Result<Change> {
    let path = Path::parse_page(&change.path)?;
    let kind = match &mut change.kind {
        Some(change::Kind::Create(create)) => Kind::Create(hash(take(&mut create.content))),
        Some(change::Kind::Replace(replace)) => Kind::Replace(hash(take(&mut replace.content))),
        Some(change::Kind::Edit(v1::Edit { old_text, new_text })) => {
            Kind::Edit { old: old_text.clone(), new: new_text.clone() }
        }
        Some(change::Kind::Append(v1::Append { text, section, .. })) => Kind::Append {
            source: None,
            text: text.clone(),
            section: wire::optional(section, Section::parse)?,
        },
        Some(change::Kind::Move(v1::Move { to, to_fence })) => {
            Kind::Move { to: Path::parse_page(to)?, to_fence: to_fence.map(Fence) }
        }
        Some(change::Kind::Delete(_)) => Kind::Delete,
        Some(change::Kind::Revert(revert)) => Kind::Revert { to: Revision(revert.to_revision) },
        None => {
            let message = format!("the change to {path} does not say what to do");
            return Err(Refusal::invalid(message).with_path(path));
        }
    };
    let base = match &change.base {
        Some(change::Base::BaseRevision(revision)) => Some(Base::Revision(Revision(*revision))),
        Some(change::Base::BaseSha256(digits)) => Some(Base::Sha256(digits.parse()?)),
        None => None,
    };
    Ok(Change { path, kind, base, fence: change.fence.map(Fence), done: change.done })
}

pub fn committed(record: &Record) -> v1::CommitResponse {
    let results = record.events.iter().filter_map(|event| {
        let (page, previous, how) = match event {
            Event::Page(event) => (&event.page, event.previous, Some(event.how)),
            Event::Unchanged(page) => (page, Some(page.revision), None),
            _ => return None,
        };
        Some(v1::PageResult {
            path: page.path.to_string(),
            revision: page.revision.0,
            sha256: wire::text((how != Some(How::Delete)).then_some(page.content.sha256)),
            previous_revision: previous.unwrap_or_default().0,
            changed: how.is_some(),
        })
    });
    v1::CommitResponse { revision: record.header.revision.0, results: results.collect() }
}
