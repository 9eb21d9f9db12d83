//! `memhold pool work`: claims paths and runs a command on each. Work is marked done only if its
//! command exits 0 without having been told to stop.

use std::ffi::OsString;

use memhold_client::{Change, Claim, Client, LeaseOptions, Reason, Refusal, Work, WorkState};
use serde_json::json;

use super::lease::command_under;
use crate::child::{self, Ended, Signals};
use crate::{Context, Error, Result, output};

pub async fn run(
    context: &Context,
    folder: &str,
    options: LeaseOptions,
    cleans: bool,
    words: &[OsString],
) -> Result<()> {
    // A mistyped command must not use up an attempt.
    child::check(words)?;
    // Workers often share an agent, and the log should still tell them apart.
    let context = &context.with_default_session("work");
    let client = context.long_lived_client().await?;
    let mut signals = Signals::catch_stops()?;
    let mut has_worked = false;
    while let Some(claim) = signals.interrupt(client.next_claim(folder, options.clone())).await?? {
        has_worked = true;
        match if cleans { clean(&client, &claim).await } else { Ok(()) } {
            Err(why) if why.reason == Reason::LeaseLost => continue,
            // This page cannot be put back, as after a purge. The others still can.
            Err(why) if !why.stops_everything() => {
                let message = format!("the page could not be cleaned: {}", why.message);
                output::warn(context.json, &format!("{}: {message}", claim.work().path));
                claim.give_back(&message).await?;
                continue;
            }
            cleaned => cleaned?,
        }
        let work = claim.work().clone();
        let mut command = command_under(context, claim.lease().lease(), words)?;
        command
            .env("MEMHOLD_ATTEMPT", work.attempt.to_string())
            .env("MEMHOLD_OFFERED_REVISION", work.offered_revision.to_string());
        let ended = match child::supervise(command, &mut signals, lost(&client, &claim)).await {
            Ok(ended) => ended,
            Err(error) => {
                claim.give_back("the command did not start").await?;
                return Err(error);
            }
        };

        let outcome = end_claim(&client, claim, &ended).await?;
        if context.json {
            let fields = json!({"path": work.path, "attempt": work.attempt, "outcome": outcome, "exit_code": ended.code});
            output::json(&fields)?;
        } else {
            let mut line =
                format!("{}, attempt {}: {}", work.path, work.attempt, outcome.replace('_', " "));
            if ended.code != 0 {
                line += &format!(" (exit code {})", ended.code);
            }
            output::note(&output::inline(&line));
        }
        if let Some(signal) = ended.signal {
            return Err(Error::stopped_by(signal));
        }
    }
    if !has_worked && !context.json {
        output::note(&format!("Found no work in {}", output::inline(folder)));
    }
    Ok(())
}

/// Puts the page back as it was when the work was first offered.
async fn clean(client: &Client, claim: &Claim) -> memhold_client::Result<()> {
    let Work { path, offered_revision, attempt, .. } = claim.work();
    let page = async |at| match client.get_at(path, at).await {
        Err(why) if why.reason == Reason::NotFound => Ok(None),
        page => page.map(Some),
    };
    if *attempt == 1 {
        return Ok(());
    }
    let change = match (page(Some(*offered_revision)).await?, page(None).await?) {
        (Some(then), Some(now)) => Change::replace(path, then.content, now.revision),
        (Some(then), None) => Change::create(path, then.content),
        (None, Some(now)) => Change::delete(path, now.revision),
        (None, None) => return Ok(()),
    };
    claim.lease().apply(change).await.map(drop)
}

/// The command may have marked its work done by itself, which also ends the lease.
async fn is_done(client: &Client, claimed: &Work) -> std::result::Result<bool, Refusal> {
    let now = client.work(&claimed.path, Some(WorkState::Done)).await?.next().await?;
    Ok(now.is_some_and(|now| now.fence == claimed.fence))
}

async fn lost(client: &Client, claim: &Claim) -> Refusal {
    let claimed = tokio::time::Instant::now();
    let why = claim.lease().lost().await;
    if why.reason == Reason::LeaseLost && is_done(client, claim.work()).await == Ok(true) {
        // The command may run on, but no longer than it could have held the work.
        match claim.lease().lease().max_hold {
            Some(max_hold) => tokio::time::sleep_until(claimed + max_hold).await,
            None => std::future::pending().await,
        }
    }
    why
}

async fn end_claim(client: &Client, claim: Claim, ended: &Ended) -> Result<&'static str> {
    let work = claim.work().clone();
    let outcome = match &ended.lost {
        Some(why) if why.reason != Reason::LeaseLost => Err(why.clone()),
        _ if is_done(client, &work).await? => {
            claim.forget();
            return Ok("done");
        }
        Some(why) => Err(why.clone()),
        // A command that was told to stop may exit 0 with its work half done.
        None if ended.code == 0 && ended.signal.is_none() => claim.done().await.map(|()| "done"),
        None => {
            let why = match ended.signal {
                Some(_) => "the worker was told to stop".to_owned(),
                None => format!("the command exited with code {}", ended.code),
            };
            claim.give_back(&why).await.map(|()| "given_back")
        }
    };
    match outcome {
        Err(why) if why.reason == Reason::LeaseLost => Ok("lease_lost"),
        outcome => Ok(outcome?),
    }
}
