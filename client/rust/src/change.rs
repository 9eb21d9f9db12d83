//! The calls that change pages, and the builders of their changes. Every change states what it
//! assumes. Commits share the stream in `shared/commits.rs`, unless they could hold it up.

use std::time::{Duration, Instant};

use memhold_model::{Base, Fence, Reason, Revision, limits};
use memhold_proto::v1::page_service_client::PageServiceClient;
use memhold_proto::v1::{self, change::Kind};
use prost::Message;

use crate::retry::{Backoff, call};
use crate::{Client, Committed, PageResult, Result, wire};

/// One change to one page. Each states what it assumes: there is no blind overwrite.
#[derive(Clone, Debug)]
pub struct Change(pub(crate) v1::Change);

impl Change {
    fn new(path: impl Into<String>, kind: Kind) -> Self {
        Self(v1::Change { path: path.into(), kind: Some(kind), ..Default::default() })
    }

    /// Makes a page that does not exist.
    pub fn create(path: impl Into<String>, content: impl Into<String>) -> Self {
        Self::new(path, Kind::Create(v1::Create { content: content.into() }))
    }

    pub fn replace(
        path: impl Into<String>,
        content: impl Into<String>,
        base: impl Into<Base>,
    ) -> Self {
        Self::new(path, Kind::Replace(v1::Replace { content: content.into() })).base(base)
    }

    /// Replaces `old`, which must occur exactly once.
    pub fn edit(path: impl Into<String>, old: impl Into<String>, new: impl Into<String>) -> Self {
        Self::new(path, Kind::Edit(v1::Edit { old_text: old.into(), new_text: new.into() }))
    }

    /// Adds text at the end, starting on a new line. It creates the page if need be.
    pub fn append(path: impl Into<String>, text: impl Into<String>) -> Self {
        Self::append_under(path, "", text)
    }

    /// Adds text under a markdown heading. It creates the page and the heading if need be.
    pub fn append_under(
        path: impl Into<String>,
        heading: impl Into<String>,
        text: impl Into<String>,
    ) -> Self {
        let append = v1::Append { text: text.into(), section: heading.into(), cite: String::new() };
        Self::new(path, Kind::Append(append))
    }

    /// Gives a page another path. It keeps its id and its history.
    pub fn move_to(path: impl Into<String>, to: impl Into<String>, base: impl Into<Base>) -> Self {
        Self::new(path, Kind::Move(v1::Move { to: to.into(), to_fence: None })).base(base)
    }

    pub fn delete(path: impl Into<String>, base: impl Into<Base>) -> Self {
        Self::new(path, Kind::Delete(v1::Delete {})).base(base)
    }

    /// Brings back the text that the page had at `to`. For a deleted page, the base is the revision
    /// of its deletion.
    pub fn revert(path: impl Into<String>, to: Revision, base: impl Into<Base>) -> Self {
        Self::new(path, Kind::Revert(v1::Revert { to_revision: to.0 })).base(base)
    }

    /// Makes an edit or an append depend on a version too.
    pub fn base(mut self, base: impl Into<Base>) -> Self {
        self.0.base = Some(match base.into() {
            Base::Revision(revision) => v1::change::Base::BaseRevision(revision.0),
            Base::Sha256(sha256) => v1::change::Base::BaseSha256(sha256.to_string()),
        });
        self
    }

    /// Requires an append's text to be a quote from the source with this id or name.
    pub fn cite(mut self, source: impl Into<String>) -> Self {
        if let Some(Kind::Append(append)) = &mut self.0.kind {
            append.cite = source.into();
        }
        self
    }

    /// Presents the fence of the page's lease.
    pub fn fence(mut self, fence: impl Into<Option<Fence>>) -> Self {
        self.0.fence = fence.into().map(|fence| fence.0);
        self
    }

    /// For a page claimed from the pool, marks its work done in the same commit.
    pub fn done(mut self) -> Self {
        self.0.done = true;
        self
    }

    /// For a move, presents the fence of the lease on its target. Other changes have no target.
    pub fn to_fence(mut self, fence: impl Into<Option<Fence>>) -> Self {
        if let Some(Kind::Move(change)) = &mut self.0.kind {
            change.to_fence = fence.into().map(|fence| fence.0);
        }
        self
    }
}

/// Changes to apply together, all or none.
#[derive(Clone, Debug)]
pub struct Commit {
    request: v1::CommitRequest,
    wait: Duration,
    request_id: Option<String>,
}

impl Commit {
    pub fn new(changes: impl IntoIterator<Item = Change>) -> Self {
        let changes = changes.into_iter().map(|change| change.0).collect();
        let request = v1::CommitRequest { changes, ..Default::default() };
        Self { request, wait: Duration::ZERO, request_id: None }
    }

    /// Says why, for the history.
    pub fn message(self, message: impl Into<String>) -> Self {
        Self { request: v1::CommitRequest { message: message.into(), ..self.request }, ..self }
    }

    /// Waits this long for a lease that is in the way.
    pub fn wait(self, wait: Duration) -> Self {
        Self { wait, ..self }
    }

    /// If it is refused for ownership or a lease, keeps it as a proposal, which the refusal names.
    pub fn or_propose(self, or_propose: bool) -> Self {
        Self { request: v1::CommitRequest { or_propose, ..self.request }, ..self }
    }

    /// Uses this id in place of a random one, so that even another process can retry the commit.
    pub fn request_id(self, id: impl Into<String>) -> Self {
        Self { request_id: Some(id.into()), ..self }
    }
}

impl From<Change> for Commit {
    fn from(change: Change) -> Self {
        Self::new([change])
    }
}

impl Client {
    pub async fn commit(&self, commit: impl Into<Commit>) -> Result<Committed> {
        let Commit { mut request, wait, request_id } = commit.into();
        self.present_inherited(&mut request.changes);
        let id_bytes = request_id.as_ref().map_or(0, String::len);
        // The daemon would refuse it too, but a message too large for gRPC ends the whole stream.
        if request.encoded_len() + id_bytes > limits::WIRE_MESSAGE_BYTES - 1024 {
            limits::check("the commit", request.encoded_len(), limits::COMMIT_BYTES, "bytes")?;
            limits::check("the request id", id_bytes, limits::REQUEST_ID_BYTES, "bytes")?;
        }
        let id = request_id.as_deref();
        let cites = |change: &v1::Change| matches!(&change.kind, Some(Kind::Append(append)) if !append.cite.is_empty());
        // Looking for a quote would hold up the commits behind it on the stream.
        let reply = if wait.is_zero() && !request.changes.iter().any(cites) {
            self.write(id, wait, |service, request_id| {
                let request = v1::CommitRequest { request_id, ..request.clone() };
                self.shared.commits.commit(service, request)
            })
            .await?
        } else {
            // A call of its own, so that dropping this future takes it out of the lease's queue.
            let request = v1::CommitRequest { wait: wire::duration(wait), ..request };
            call!(self, write PageServiceClient::commit(request), id, wait)?
        };
        Ok(reply.into())
    }

    /// Commits one change.
    pub async fn apply(&self, change: Change) -> Result<PageResult> {
        wire::required(self.commit(change).await?.results.pop())
    }

    /// See [`Change::create`].
    pub async fn create(&self, path: &str, content: impl Into<String>) -> Result<PageResult> {
        self.apply(Change::create(path, content)).await
    }

    /// See [`Change::append`].
    pub async fn append(&self, path: &str, text: impl Into<String>) -> Result<PageResult> {
        self.apply(Change::append(path, text)).await
    }

    /// Reads a page and writes what `change` makes of its text, which is `None` if there is no page.
    /// If the page changed meanwhile it starts again, for as long as the client retries, so `change`
    /// may be called several times.
    pub async fn update(
        &self,
        path: &str,
        change: impl FnMut(Option<&str>) -> String,
    ) -> Result<PageResult> {
        self.update_fenced(path, None, change).await
    }

    pub(crate) async fn update_fenced(
        &self,
        path: &str,
        fence: Option<Fence>,
        mut change: impl FnMut(Option<&str>) -> String,
    ) -> Result<PageResult> {
        let mut losing_since = None;
        let mut backoff = Backoff::new();
        loop {
            let next = match self.get(path).await {
                Ok(page) => Change::replace(path, change(Some(&page.content)), page.revision),
                Err(why) if why.reason == Reason::NotFound => Change::create(path, change(None)),
                Err(why) => return Err(why),
            };
            let why = match self.apply(next.fence(fence)).await {
                Err(why) => why,
                done => return done,
            };
            // `EXISTS` without a revision is a clash with a folder, which reading again won't cure.
            let was_overtaken = matches!(why.reason, Reason::Conflict | Reason::NotFound)
                || (why.reason == Reason::Exists && why.revision.is_some());
            if !was_overtaken
                || losing_since.get_or_insert_with(Instant::now).elapsed() >= self.retry_for
            {
                return Err(why);
            }
            tokio::time::sleep(self.within_deadline(backoff.next_pause())).await;
        }
    }
}
