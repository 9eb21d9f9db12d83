//! The two runs in which every agent writes to the same place, by read-think-write.

use std::time::Instant;

use futures_util::future::try_join_all;
use memhold_client::{Change, Client, NewAgent, Reason};

use super::Run;
use super::facts::{self, Fact};
use super::think;
use crate::temporary_daemon::TemporaryDaemon;
use crate::{Error, Result};

const PAGE: &str = "agents/scribe/facts.md";

/// One agent's part of the facts.
fn share(facts: &[Fact], agent: usize, agents: usize) -> impl Iterator<Item = &Fact> {
    facts.iter().skip(agent).step_by(agents)
}

pub async fn plain_file(daemon: &TemporaryDaemon, facts: &[Fact], agents: usize) -> Result<Run> {
    let started = Instant::now();
    let file = daemon.folder().join("MEMORY.md");
    let record = async |agent: usize| {
        // Saving by rename is the file's best case: nobody ever reads half a write.
        let draft = daemon.folder().join(format!("draft-{agent}"));
        for fact in share(facts, agent, agents) {
            let text = tokio::fs::read_to_string(&file).await?;
            think().await;
            tokio::fs::write(&draft, text + &fact.entry()).await?;
            tokio::fs::rename(&draft, &file).await?;
        }
        std::io::Result::Ok(())
    };
    let text = async {
        tokio::fs::write(&file, "").await?;
        try_join_all((0..agents).map(record)).await?;
        tokio::fs::read_to_string(&file).await
    };
    let count =
        facts::count(facts, &text.await.map_err(Error::io("write the demo's shared file"))?);
    Ok(Run::new("a plain shared file", facts.len(), count.kept, 0, started))
}

pub async fn one_page(daemon: &TemporaryDaemon, facts: &[Fact], agents: usize) -> Result<Run> {
    let started = Instant::now();
    let token = daemon.admin.add_agent(NewAgent::new("scribe")).await?;
    let scribe = daemon.connect(&token, "setup")?;
    scribe.create(PAGE, "").await?;
    let record = async |agent: usize| {
        let session = daemon.connect(&token, &format!("window-{}", agent + 1))?;
        let mut conflicts = 0;
        for fact in share(facts, agent, agents) {
            while !swap(&session, fact).await? {
                conflicts += 1;
            }
        }
        Ok::<usize, Error>(conflicts)
    };
    let conflicts = try_join_all((0..agents).map(record)).await?.into_iter().sum();
    let count = facts::count(facts, &scribe.get(PAGE).await?.content);
    Ok(Run::new("one memhold page, many sessions", facts.len(), count.kept, conflicts, started))
}

/// Returns `false` if another session wrote while this one thought.
async fn swap(session: &Client, fact: &Fact) -> Result<bool> {
    let page = session.get(PAGE).await?;
    think().await;
    let text = format!("{}{}", page.content, fact.entry());
    match session.apply(Change::replace(PAGE, text, page.revision)).await {
        Ok(_) => Ok(true),
        Err(why) if why.reason == Reason::Conflict => Ok(false),
        Err(why) => Err(why.into()),
    }
}
