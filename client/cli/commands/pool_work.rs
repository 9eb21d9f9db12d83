//! `pool work`: one worker's loop.

use std::ffi::OsString;

use memhold_client::{Claim, Client, LeaseOptions, Reason, Refusal, Work, WorkState};
use serde_json::json;

use super::lease::command_under;
use crate::child::{self, Ended, Signals};
use crate::{Context, Error, Result, output};

pub async fn run(
    context: &Context,
    folder: &str,
    options: LeaseOptions,
    words: &[OsString],
) -> Result<()> {
    // A mistyped command must not use up an attempt.
    child::check(words)?;
    // Workers often share an agent, and the log should still tell them apart.
    let context = &context.with_default_session("work");
    let (client, mut signals) = (context.lasting_client().await?, Signals::catch_stops()?);
    loop {
        let claim = tokio::select! {
            claim = client.next_claim(folder, options.clone()) => claim?,
            signal = signals.next() => return Err(Error::Exit(child::code_for(signal.as_raw()))),
        };
        let Some(claim) = claim else { return Ok(()) };
        let work = claim.work().clone();
        let mut command = command_under(context, claim.lease().lease(), words)?;
        command
            .env("MEMHOLD_ATTEMPT", work.attempt.to_string())
            .env("MEMHOLD_OFFERED", work.offered.to_string());
        let ended = match child::supervise(command, &mut signals, lost(&client, &claim)).await {
            Ok(ended) => ended,
            Err(error) => {
                return claim.give_back().await.map_or_else(|why| Err(why.into()), |()| Err(error));
            }
        };

        let outcome = settle(&client, claim, &ended).await?;
        if context.json {
            let fields = json!({"path": work.path, "attempt": work.attempt, "outcome": outcome, "exit_code": ended.code});
            output::line(&output::to_json(&fields))?;
        } else {
            let code = if ended.code == 0 {
                String::new()
            } else {
                format!(" (exit code {})", ended.code)
            };
            output::note(&format!(
                "{}, attempt {}: {}{code}",
                output::inline(&work.path),
                work.attempt,
                outcome.replace('_', " ")
            ));
        }
        if let Some(signal) = ended.signal {
            return Err(Error::Exit(child::code_for(signal.as_raw())));
        }
    }
}

/// The command may have marked its work done by itself, which also ends the lease.
async fn is_done(client: &Client, claimed: &Work) -> std::result::Result<bool, Refusal> {
    let now = client.work(&claimed.path, Some(WorkState::Done)).await?.next().await?;
    Ok(now.is_some_and(|now| now.fence == claimed.fence))
}

async fn lost(client: &Client, claim: &Claim) -> Refusal {
    let why = claim.lease().lost().await;
    if why.reason == Reason::LeaseLost && is_done(client, claim.work()).await == Ok(true) {
        std::future::pending::<()>().await;
    }
    why
}

async fn settle(client: &Client, claim: Claim, ended: &Ended) -> Result<&'static str> {
    let work = claim.work().clone();
    let settled = match &ended.lost {
        Some(why) => Err(why.clone()),
        None if is_done(client, &work).await? => {
            claim.forget();
            return Ok("done");
        }
        // A command that was told to stop may exit 0 with its work half done.
        None if ended.code == 0 && ended.signal.is_none() => claim.done().await.map(|()| "done"),
        None => claim.give_back().await.map(|()| "given_back"),
    };
    match settled {
        Err(why) if why.reason == Reason::LeaseLost => Ok("lease_lost"),
        settled => Ok(settled?),
    }
}
