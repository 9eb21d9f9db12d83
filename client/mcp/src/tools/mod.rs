//! Runs a tool for `server`, and tells the model how it went. Every failed change says whether the
//! text was saved, and what to do next.

mod change;
mod find;
mod read;
mod review;

use std::time::Duration;

use memhold_client::{Client, EventKind, Outcome, Reason, Refusal, Result, Status};
use memhold_model::{Path, fold, markdown::one_line, secret};
use rmcp::model::JsonObject;

use crate::arguments::Arguments;
use crate::catalogue::{Action, Tool};
use crate::deadline::Deadline;
use crate::decision_cursor::DecisionCursor;
use crate::reply::sentence;
use crate::seen_pages::SeenPages;

/// `Err` is a tool error: it did not do what was asked.
pub type Answer = Result<String, String>;

struct Call<'a> {
    client: &'a Client,
    deadline: Deadline,
    seen: &'a SeenPages,
    arguments: Arguments,
}

pub async fn run(
    tool: &Tool,
    arguments: JsonObject,
    client: Result<Client>,
    deadline: Deadline,
    seen: &SeenPages,
    decisions: &DecisionCursor,
) -> Answer {
    let arguments = Arguments::read(tool, arguments);
    let changes = match tool.action {
        Action::Search | Action::Read | Action::Changes => false,
        Action::Review => arguments.as_ref().is_ok_and(|given| given.get("decision").is_some()),
        _ => true,
    };
    let refused = |why| explain(&why, changes);
    let arguments = arguments.map_err(refused)?;
    let client = client.map_err(refused)?.with_deadline(deadline.0);
    let call = Call { client: &client, deadline, seen, arguments };
    let answer = match tool.action {
        Action::Search => call.search().await.map(Ok),
        Action::Changes => call.changes().await.map(Ok),
        Action::Read => call.read().await.map(Ok),
        Action::Review => call.review().await.map(Ok),
        action => call.change(action).await,
    };
    let answer = match answer {
        Err(why) if is_outage(&why) => return Err(refused(why)),
        answer => answer.unwrap_or_else(|why| Err(refused(why))),
    };
    // A notice is not worth waiting for a daemon that has just gone.
    let client = client.with_retry_for(Duration::ZERO);
    let notices: [_; 2] = tokio::join!(seen.notice(&client), decisions.notice(&client)).into();
    let notices: String = notices.iter().flatten().map(|notice| format!("\n\n{notice}")).collect();
    answer.map(|text| text + &notices).map_err(|text| text + &notices)
}

impl Call<'_> {
    /// Finds where the page that was last at a path has gone, if the path is free because it moved.
    async fn moved_to(&self, path: &Path) -> Option<String> {
        let last =
            self.client.with_retry_for(Duration::ZERO).last_change(path.as_str()).await.ok()??;
        last.path.filter(|to| last.kind == EventKind::Move && fold(to) != path.key())
    }

    /// Says of a page that is not there where it is, or else gives `hint`.
    async fn missing(&self, path: &Path, hint: &str) -> Refusal {
        match self.moved_to(path).await {
            Some(to) => moved(path, &to),
            None => Refusal::new(Reason::NotFound, format!("there is no page at {path}"))
                .with_hint(hint),
        }
    }
}

fn moved(path: &Path, to: &str) -> Refusal {
    Refusal::new(Reason::NotFound, format!("{path} has moved to {to}")).with_hint("use that path")
}

fn is_outage(why: &Refusal) -> bool {
    matches!(why.reason, Reason::Unavailable | Reason::OutcomeUnknown)
}

/// The daemon's hints are for people with a command line. These are for a model with these tools.
fn explain(why: &Refusal, changes: bool) -> String {
    let next = match why.reason {
        Reason::Unavailable | Reason::StoreFull | Reason::Damaged | Reason::Unauthenticated => {
            "memory is unavailable for now; go on without it, and tell the user"
        }
        Reason::OutcomeUnknown => {
            "it may yet arrive, so go on, and read the page later before you send it again"
        }
        Reason::Busy | Reason::LeaseHeld => "try again in a minute",
        Reason::Secret => "take the key out, and say where it is kept instead",
        _ => &why.hint,
    };
    let verdict = match why.outcome() {
        _ if !changes => "Failed",
        Outcome::NotApplied => "Not saved",
        _ => "Unknown whether it was saved",
    };
    let message = secret::mask(&one_line(&why.message, 2500));
    format!("{verdict} ({}): {message}. {}", why.reason, sentence(next))
}

fn is_own(status: &Status, owner: Option<&str>) -> bool {
    owner.is_some_and(|owner| fold(owner) == fold(&status.agent.name))
}

/// Who the caller is, and where it can surely write.
pub async fn describe_caller(client: &Client, status: &Status) -> String {
    let name = &status.agent.name;
    let folder = format!("agents/{}/", status.agent.name);
    let owner = client.owner(&folder).await.ok().flatten().and_then(|row| row.owner);
    match is_own(status, owner.as_deref()) {
        true => format!("You are {name}, and the folder {folder} is yours."),
        false => format!("You are {name}."),
    }
}
