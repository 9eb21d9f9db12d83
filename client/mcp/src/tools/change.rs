//! The tools `memory_append`, `memory_edit`, `memory_write` and `memory_delete`. They take any
//! lease that is required, and a change to another's page is kept as a proposal.

use std::time::Duration;

use memhold_client::{
    Change, Commit, LeaseGuard, LeaseOptions, PageResult, Reason, Refusal, Result, Revision,
};
use memhold_model::Path;

use super::{Answer, Call, describe_caller, diff, handle, moved, own_folder};
use crate::reply::BODY_BYTES;
use crate::reply::Style;

/// The lease is short, because a server that is killed while it holds one cannot release it.
const LEASE_TTL: Duration = Duration::from_secs(5);
const DIFF_TIME: Duration = Duration::from_secs(1);

impl Call {
    pub(super) async fn change(&self, tool: &str) -> Result<Answer> {
        let text = |name| self.arguments.text(name);
        let path = self.arguments.page()?;
        let base = self.arguments.get("base").map(|base| handle::read_base(&path, base));
        let base = base.transpose()?;
        let page = path.as_str();
        let (change, done) = match (tool, base) {
            ("memory_append", _) => {
                // An append to a page that has moved would start a second page under the old name.
                if let Some(to) = self.moved_to(&path).await {
                    return Err(self.in_doubt(moved(&path, &to)));
                }
                let append = Change::append_under(page, text("section"), text("text"));
                (append.cite(text("cite").trim()), "added to")
            }
            ("memory_edit", _) => {
                (Change::edit(page, text("old_text"), text("new_text")), "edited")
            }
            ("memory_delete", Some(base)) => (Change::delete(page, base), "deleted"),
            (_, Some(base)) => (Change::replace(page, text("text"), base), "replaced"),
            (_, None) => (Change::create(page, text("text")), "created"),
        };
        let why = match self.commit(&path, change).await {
            Ok(result) if !result.changed => {
                return Ok(Ok(format!("Saved: {} was already so.", result.path)));
            }
            Ok(result) => {
                if result.previous_revision.is_some() {
                    self.note_seen(&result.path, Some(result.revision), result.previous_revision);
                }
                // Function tools were released saying "added to" of a new page too.
                let is_new = result.previous_revision.is_none() && self.style == Style::Mcp;
                let done = if is_new { "created" } else { done };
                return Ok(Ok(format!("Saved: {done} {}.", result.path)));
            }
            Err(why) => why,
        };
        if let Some(id) = why.proposal {
            return Ok(Err(self.proposed(&path, &why, id).await));
        }
        let hint = match (why.reason, base) {
            (Reason::Conflict, Some(base)) => return Ok(Err(self.conflict(&path, base).await)),
            (Reason::Exists, _) if why.revision.is_some() => {
                let hint =
                    "add to it with memory_append, or read it and pass its base to replace it";
                return Err(
                    Refusal::new(why.reason, format!("{path} already exists")).with_hint(hint)
                );
            }
            (Reason::NotFound, _) => {
                self.note_seen(page, None, None);
                let hint = match (tool, base) {
                    ("memory_delete", _) => "it is gone already",
                    (_, Some(_)) => {
                        "it was deleted since you read it; to bring it back, pass no base"
                    }
                    _ => "memory_search finds pages, and memory_append creates one",
                };
                return Err(self.missing(&path, hint).await);
            }
            (Reason::NotOwner | Reason::Forbidden, _) => {
                let me = describe_caller(&self.client, &self.client.status().await?).await;
                format!("{}. {me} Keep the text in a page of your own", why.hint)
            }
            _ => return Err(why),
        };
        Err(why.with_hint(hint))
    }

    /// The lease, if the page's folder requires one and it can be had. Otherwise the commit is refused,
    /// and so kept as a proposal.
    async fn required_lease(&self, path: &Path) -> Result<(Option<LeaseGuard>, Duration)> {
        let parent = path.as_str().rsplit_once('/').map_or("/", |(parent, _)| parent);
        let is_required = match self.client.folder(parent).await {
            Ok(folder) => folder.effective.require_leases == Some(true),
            Err(why) if why.reason == Reason::Unavailable => return Err(why),
            // An owner can be kept from its folder's settings.
            Err(_) => self.client.owner(path.as_str()).await.is_ok(),
        };
        if !is_required || self.client.inherited_fence(path.as_str()).is_some() {
            return Ok((None, self.lease_wait()));
        }
        Ok((self.short_lease(path.as_str()).await.ok(), Duration::ZERO))
    }

    pub(super) async fn short_lease(&self, path: &str) -> Result<LeaseGuard> {
        self.client
            .lease(path, LeaseOptions::default().ttl(LEASE_TTL).wait(self.lease_wait()))
            .await
    }

    async fn commit(&self, path: &Path, change: Change) -> Result<PageResult> {
        let (lease, wait) = self.required_lease(path).await?;
        let change = change.fence(lease.as_ref().map(LeaseGuard::fence));
        let commit = Commit::from(change).message(self.arguments.text("reason").trim());
        let commit = commit.request_id(&self.request_id).wait(wait).or_propose(true);
        // A retry under a new lease has another fence, so the daemon takes its id for one that was reused.
        let is_reused = |why: &Refusal| why.reason == Reason::Invalid;
        let committed = self.client.commit(commit).await;
        let committed =
            committed.map_err(|why| if is_reused(&why) { self.in_doubt(why) } else { why });
        if let Some(lease) = lease {
            // If this fails, the lease lapses by itself.
            let _ = lease.release().await;
        }
        let incomplete =
            || Refusal::new(Reason::OutcomeUnknown, "the daemon's reply is incomplete");
        committed?.results.pop().ok_or_else(incomplete)
    }

    /// Shows what changed and not the new base, with which a model would send the same text again.
    async fn conflict(&self, path: &Path, base: Revision) -> String {
        let (page, style) = (path.as_str(), self.style);
        self.note_seen(page, None, None);
        let reply = format!(
            "Not saved{}: {path} has changed since you read it. Use memory_append or memory_edit, \
             which keep others' changes, or read the page again and start from that.",
            style.reason(Reason::Conflict)
        );
        let (Ok(old), Ok(new)) =
            tokio::join!(self.client.get_at(page, base), self.client.get(page))
        else {
            return reply;
        };
        let diff = diff(old.content, new.content, 1, DIFF_TIME).await;
        let shown = style.head(&diff, BODY_BYTES / 2);
        let tagged = style.tagged("diff", &[("path", page)], shown);
        match diff.len() - shown.len() {
            _ if diff.is_empty() => reply,
            0 => format!("{reply}\n{tagged}"),
            bytes => format!("{reply}\n{tagged}\n{bytes} more bytes of changes were cut."),
        }
    }

    async fn proposed(&self, path: &Path, why: &Refusal, id: u64) -> String {
        let is_foreign = matches!(why.reason, Reason::NotOwner | Reason::Forbidden);
        let cause = match (why.reason, &why.owner) {
            (Reason::NotOwner, Some(owner)) => format!("it belongs to {owner}"),
            _ if is_foreign => "it is not yours to write".to_owned(),
            _ => "another session is working on it".to_owned(),
        };
        let mut reply = format!(
            "Not saved to {path}{}: {cause}. Your change is kept as proposal {id}, which waits for \
             review. Do not resend it.",
            self.style.reason(why.reason)
        );
        if is_foreign
            && let Ok(status) = self.client.status().await
            && let Some(folder) = own_folder(&self.client, &status).await
        {
            reply += &format!(" Your own folder is {folder}");
        }
        reply
    }
}
