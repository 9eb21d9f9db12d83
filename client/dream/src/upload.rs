//! Uploads a file as a source, for `memhold source add`. Only the turns that the source lacks are
//! sent, so uploading a file again is safe.

use std::path::{Path, PathBuf};

use memhold_client::{Client, NewSource, Reason, Refusal, Result, Source};
use memhold_model::limits;
use memhold_model::markdown::one_line;
use serde::Serialize;
use tokio::sync::mpsc;

use crate::transcript::{Counts, Transcript};

/// How many different files may share one name.
const MOST_WITH_ONE_NAME: usize = 1000;

#[derive(Serialize)]
pub struct Uploaded {
    #[serde(flatten)]
    pub source: Source,
    pub added_turns: u64,
    #[serde(flatten)]
    pub counts: Counts,
}

enum Attempt {
    Added(Uploaded),
    /// The source with this name has other turns.
    Differs(Source),
}

async fn upload_as(
    client: &Client,
    path: PathBuf,
    transcript: Transcript,
    name: &str,
) -> Result<Attempt> {
    let mut source = match client.own_source(name).await {
        Err(why) if why.reason == Reason::NotFound => None,
        source => Some(source?),
    };
    if let Some(source) = source.as_ref().filter(|source| source.purged) {
        let message = format!("it is source {}, which was purged", source.id);
        return Err(Refusal::new(Reason::Erased, message)
            .with_hint("to upload it all the same, give it a --name"));
    }
    let (stored, stored_digest) =
        source.as_ref().map_or((0, 0), |source| (source.turns, source.digest));
    let new = NewSource::new(name, transcript.format).session(one_line(&transcript.session, 400));
    let (sender, mut turns) = mpsc::channel(16);
    let gone = |_| Refusal::new(Reason::Other, "the upload has stopped");
    let reading = tokio::task::spawn_blocking(move || {
        transcript.read(&path, &mut |turn| sender.blocking_send(turn).map_err(gone))
    });

    let mut count = 0;
    let mut digest = 0;
    let mut chunk = Vec::new();
    let mut bytes = 0;
    loop {
        let turn = turns.recv().await;
        let is_full = turn.as_ref().is_none_or(|turn| {
            bytes + turn.text.len() > limits::CHUNK_BYTES || chunk.len() == limits::CHUNK_TURNS
        });
        if is_full && !chunk.is_empty() {
            let previous = source.as_ref().map_or(0, |source| source.digest);
            (source, bytes) =
                (Some(client.append_source(&new, previous, std::mem::take(&mut chunk)).await?), 0);
        }
        let Some(turn) = turn else { break };
        count += 1;
        if count > stored {
            bytes += turn.text.len();
            chunk.push(turn);
        } else {
            digest = turn.digest(digest);
            if let Some(other) = source.take_if(|_| count == stored && digest != stored_digest) {
                return Ok(Attempt::Differs(other));
            }
        }
    }
    let counts = reading.await.map_err(|_| Refusal::new(Reason::Other, "reading it failed"))??;
    let Some(source) = source.filter(|_| count > 0) else {
        return Err(Refusal::invalid("it holds no text").with_hint("upload it once it does"));
    };
    // An earlier copy of a transcript that has grown since.
    if count < stored
        && client
            .turns(&source.id.to_string(), count - 1)
            .await?
            .next()
            .await?
            .is_none_or(|turn| turn.digest != digest)
    {
        return Ok(Attempt::Differs(source));
    }
    Ok(Attempt::Added(Uploaded { source, added_turns: count.saturating_sub(stored), counts }))
}

/// A file that differs from the source of its name, other than by having grown, becomes `NAME (2)`.
/// So does a transcript that an earlier version read in another way. It keeps its session and its
/// readers, or a dreamer would never see the rest of it.
pub async fn upload(client: &Client, path: &Path, name: Option<&str>) -> Result<Uploaded> {
    let transcript = Transcript::detect(path)?;
    let name =
        one_line(name.filter(|name| !name.trim().is_empty()).unwrap_or(&transcript.name), 400);
    let mut earlier: Option<Source> = None;
    for number in 1..=MOST_WITH_ONE_NAME {
        let name = if number == 1 { name.clone() } else { format!("{name} ({number})") };
        let upload = async || upload_as(client, path.to_owned(), transcript.clone(), &name).await;
        // Another upload of the same file may be a step ahead.
        let mut uploaded = upload().await;
        for _ in 0..20 {
            if uploaded.as_ref().is_err_and(|why| why.reason == Reason::Conflict) {
                uploaded = upload().await;
            }
        }
        match uploaded? {
            Attempt::Added(mut uploaded) => {
                let is_new = uploaded.added_turns == uploaded.source.turns;
                if let Some(Source { readers, public, .. }) = earlier
                    && is_new
                    && (public || !readers.is_empty())
                {
                    uploaded.source =
                        client.share_source(uploaded.source.id, readers, public).await?;
                }
                return Ok(uploaded);
            }
            Attempt::Differs(other) => {
                let ids = [&transcript.session, &transcript.name];
                let is_same_session = other.session.as_ref().is_some_and(|id| ids.contains(&id));
                earlier = Some(other).filter(|_| is_same_session).or(earlier);
            }
        }
    }
    Err(Refusal::new(Reason::Exists, format!("{MOST_WITH_ONE_NAME} other sources have its name"))
        .with_hint("give it a --name"))
}
