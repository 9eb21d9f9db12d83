//! The tools `memory_append`, `memory_edit`, `memory_write` and `memory_delete`. They take any
//! lease that is required, and a change to another's page is kept as a proposal.

use std::time::Duration;

use memhold_client::{
    Change, Commit, LeaseGuard, LeaseOptions, PageResult, Reason, Refusal, Result, Revision,
};
use memhold_model::Path;
use similar::TextDiff;

use super::{Answer, Call, describe_caller, moved};
use crate::catalogue::Action;
use crate::handle;
use crate::reply::{BODY_BYTES, head, tagged};

/// The lease is short, because a server that is killed while it holds one cannot release it.
const LEASE_TTL: Duration = Duration::from_secs(5);
const DIFF_TIME: Duration = Duration::from_secs(1);

impl Call<'_> {
    pub(super) async fn change(&self, action: Action) -> Result<Answer> {
        let text = |name| self.arguments.text(name);
        let path = self.arguments.page()?;
        let base = self.arguments.get("base").map(|base| handle::read_base(&path, base));
        let base = base.transpose()?;
        let page = path.as_str();
        let (change, done) = match (action, base) {
            (Action::Append, _) => {
                // An append to a page that has moved would start a second page under the old name.
                if let Some(to) = self.moved_to(&path).await {
                    return Err(moved(&path, &to));
                }
                (Change::append_under(page, text("section"), text("text")), "added to")
            }
            (Action::Edit, _) => (Change::edit(page, text("old_text"), text("new_text")), "edited"),
            (Action::Delete, Some(base)) => (Change::delete(page, base), "deleted"),
            (_, Some(base)) => (Change::replace(page, text("text"), base), "replaced"),
            (_, None) => (Change::create(page, text("text")), "created"),
        };
        let why = match self.commit(&path, change).await {
            Ok(result) if !result.changed => {
                return Ok(Ok(format!("Saved: {} was already so.", result.path)));
            }
            Ok(result) => {
                self.seen.wrote(&result);
                let done = if result.previous_revision.is_none() { "created" } else { done };
                return Ok(Ok(format!("Saved: {done} {}.", result.path)));
            }
            Err(why) => why,
        };
        if let Some(id) = why.proposal {
            return Ok(Err(proposed(&path, &why, id)));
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
                self.seen.forget(page);
                let hint = match (action, base) {
                    (Action::Delete, _) => "it is gone already",
                    (_, Some(_)) => {
                        "it was deleted since you read it; to bring it back, pass no base"
                    }
                    _ => "memory_search finds pages, and memory_append creates one",
                };
                return Err(self.missing(&path, hint).await);
            }
            (Reason::NotOwner | Reason::Forbidden, _) => {
                let me = describe_caller(self.client, &self.client.status().await?).await;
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
            return Ok((None, self.deadline.lease_wait()));
        }
        Ok((self.short_lease(path.as_str()).await.ok(), Duration::ZERO))
    }

    pub(super) async fn short_lease(&self, path: &str) -> Result<LeaseGuard> {
        self.client
            .lease(path, LeaseOptions::default().ttl(LEASE_TTL).wait(self.deadline.lease_wait()))
            .await
    }

    async fn commit(&self, path: &Path, change: Change) -> Result<PageResult> {
        let (lease, wait) = self.required_lease(path).await?;
        let change = change.fence(lease.as_ref().map(LeaseGuard::fence));
        let committed = self.client.commit(Commit::from(change).wait(wait).or_propose(true)).await;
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
        self.seen.forget(path.as_str());
        let page = path.as_str();
        let what = match tokio::join!(self.client.get_at(page, base), self.client.get(page)) {
            (Ok(old), Ok(new)) if old.content != new.content => {
                let diff =
                    TextDiff::configure().timeout(DIFF_TIME).diff_lines(&old.content, &new.content);
                let diff =
                    diff.unified_diff().context_radius(1).missing_newline_hint(false).to_string();
                let shown = head(&diff, BODY_BYTES / 2);
                let cut = match diff.len() - shown.len() {
                    0 => String::new(),
                    bytes => format!("Cut: {bytes} more bytes of changes.\n"),
                };
                format!("{}\n{cut}", tagged("diff", &[("path", page)], shown))
            }
            _ => String::new(),
        };
        format!(
            "Not saved (CONFLICT): {path} has changed since you read it.\n{what}Use memory_append or \
             memory_edit, which keep others' changes, or read the page again and start from that."
        )
    }
}

fn proposed(path: &Path, why: &Refusal, id: u64) -> String {
    let cause = match (why.reason, &why.owner) {
        (Reason::NotOwner, Some(owner)) => format!("it belongs to {owner}"),
        (Reason::NotOwner | Reason::Forbidden, _) => "it is not yours to write".to_owned(),
        _ => "another session is working on it".to_owned(),
    };
    format!(
        "Not saved to {path} ({}): {cause}. Your change is kept as proposal {id}, which waits for \
         review. Do not resend it.",
        why.reason
    )
}
