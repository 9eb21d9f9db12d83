//! How the console changes a page for its visitor, whether that owns it, manages it or may only propose.
//!
//! A folder can require a lease for every change. A person has no way to hold one, so the console takes it
//! for the moment of the change.

use memhold_core::Result;
use memhold_core::events::{Event, ProposalEvent, Terms};
use memhold_core::rules::{Change, Command, Commit, Kind, LeaseCommand, ProposalCommand, Propose};
use memhold_engine::read::{View, get_folder, get_lease};
use memhold_model::{Base, Fence, Path, Reason, Refusal, Revision};

use crate::console::render::html;
use crate::console::views::{Writer, unfinished_work};
use crate::console::visit::Done;
use crate::console::visit::form::Posted;
use crate::console::visit::sign_in::Visitor;

pub fn requires_lease(view: &View, path: &Path) -> Result<bool> {
    Ok(get_folder(view, path)?.effective.require_leases == Some(true))
}

/// Takes a lease on each path, or on none if one is refused. It takes none unless the form asks, as
/// the console's own do, because a script that posts without a lease has always been refused.
pub async fn take_leases(form: &Posted, paths: Vec<Path>) -> Result<Vec<(Path, Fence)>> {
    let (mut leases, terms) = (Vec::new(), Terms::new(None, None)?);
    for path in paths.into_iter().filter(|_| form.fields.has("take_leases")) {
        match form.submit(Command::Lease(LeaseCommand::Acquire { path: path.clone(), terms })).await
        {
            Ok(record) => leases.push((path, Fence(record.header.revision.0))),
            Err(why) => {
                release(form, leases).await;
                return Err(why);
            }
        }
    }
    Ok(leases)
}

pub async fn release(form: &Posted, leases: Vec<(Path, Fence)>) {
    for (path, fence) in leases {
        // A move has ended its lease already. One that cannot be released runs out by itself.
        if !form.visitor.engine.time_left(fence).is_zero() {
            let release = LeaseCommand::Release { path, fence, message: None };
            let _ = form.submit(Command::Lease(release)).await;
        }
    }
}

/// Returns how the visitor can change a page now, or else a sentence that says why it cannot.
pub fn writer(view: &View, visitor: &Visitor, path: &Path) -> Result<Result<Writer, String>> {
    Ok(match (Writer::of(view, visitor, path)?, get_lease(view, path)?) {
        (None, _) => Err(format!("You may read {path}, but not propose a change to it.")),
        (Some(Writer::Manager), _) if unfinished_work(view, path)?.is_some() => {
            Err(format!("{path} is work in the pool. It has to be withdrawn first."))
        }
        (Some(Writer::Owner | Writer::Manager), Some(seen)) => Err(format!(
            "{path} is leased to {}. It can be changed once that lease ends.",
            seen.lease.agent
        )),
        (Some(writer), _) => Ok(writer),
    })
}

pub fn changed_meanwhile(path: &Path) -> Refusal {
    Refusal::new(Reason::Conflict, format!("{path} has changed meanwhile, so nothing was saved"))
}

/// Makes or proposes a change to the form's page, on the form's base. `news` is said if it is made.
pub async fn write(form: &Posted, kind: Kind, usual_message: String, news: String) -> Result<Done> {
    let (path, base): (_, Revision) = (form.fields.page()?, form.fields.required("base")?);
    let (writer, needs_lease) = form
        .read(|view, visitor, fields| {
            let (path, base) = (fields.page()?, fields.required("base")?);
            // A proposal would be merged with changes that the visitor has not seen.
            if view.page(&path, None).is_ok_and(|now| now.page.revision != base) {
                return Err(changed_meanwhile(&path));
            }
            let writer = Writer::of(view, visitor, &path)?.unwrap_or(Writer::Proposer);
            Ok((writer, writer == Writer::Owner && requires_lease(view, &path)?))
        })
        .await?;
    let message = Some(form.message()).filter(|it| !it.is_empty()).unwrap_or(usual_message);
    let leases = take_leases(form, Vec::from_iter(needs_lease.then(|| path.clone()))).await?;
    let (base, fence) = (Some(Base::Revision(base)), leases.first().map(|lease| lease.1));
    let change = Change { path, kind, base, fence, done: false };
    let record = async {
        let commit = Commit::new(vec![change], message)?;
        if writer == Writer::Owner {
            return form.submit(Command::Commit(commit)).await;
        }
        let propose = Propose { accepts: writer == Writer::Manager, ..Propose::of(commit) };
        form.submit(Command::Proposal(ProposalCommand::Propose(propose))).await
    };
    let record = record.await;
    release(form, leases).await;
    let record = record?;
    if writer != Writer::Proposer {
        return Ok(news.into());
    }
    // The same change may be waiting already.
    let earlier = record.events.iter().find_map(|event| match event {
        Event::Proposal(ProposalEvent::Refiled(id)) => Some(*id),
        _ => None,
    });
    let id = earlier.unwrap_or(record.header.revision);
    let next = Some(html::url("/proposal", &[("id", &id)]));
    Ok(Done { next, ..format!("That is proposed to the page's owner, as proposal {id}.").into() })
}
