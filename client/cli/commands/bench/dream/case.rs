//! The cases of `bench dream`, and putting one into a daemon. They are invented and model-labelled.

use std::collections::BTreeMap;
use std::time::Duration;

use memhold_client::{Client, NewSource, Reason, Refusal, Turn, TurnKind};
use memhold_dream::quiz::Question;
use serde::Deserialize;

use crate::Result;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Name {
    Repository,
    Decisions,
    Contracts,
}

#[derive(Deserialize)]
struct Session {
    /// How many days after the notes it took place.
    day: u64,
    /// Each turn is a kind, a colon and its text.
    turns: Vec<String>,
}

#[derive(Deserialize)]
pub struct Case {
    pub goal: String,
    /// The key is the page's path.
    notes: BTreeMap<String, String>,
    sessions: Vec<Session>,
    /// For each kind of note, a text that marks each. Other ways to write it follow a `|`.
    pub labels: BTreeMap<String, Vec<String>>,
    pub questions: Vec<Question>,
}

impl Case {
    pub fn named(name: Name) -> Result<Self> {
        let json = match name {
            Name::Repository => include_str!("repository.json"),
            Name::Decisions => include_str!("decisions.json"),
            Name::Contracts => include_str!("contracts.json"),
        };
        Ok(serde_json::from_str(json)
            .map_err(|error| Refusal::new(Reason::Other, error.to_string()))?)
    }

    /// The dream takes place on the day after the last session.
    pub fn days(&self) -> u64 {
        self.sessions.iter().map(|session| session.day + 1).max().unwrap_or_default()
    }

    pub async fn store(&self, admin: &Client) -> Result<()> {
        for (path, text) in &self.notes {
            admin.create(path, text).await?;
        }
        for session in &self.sessions {
            let later = Duration::from_secs(session.day * 86_400);
            let date = jiff::ZonedDateTime::now().saturating_add(later).date().to_string();
            let turns = session.turns.iter().filter_map(|turn| turn.split_once(": ")).map(
                |(kind, text)| {
                    let mut turn =
                        Turn::new(TurnKind::from_word(kind).unwrap_or(TurnKind::System), text);
                    turn.time.clone_from(&date);
                    turn
                },
            );
            let source = NewSource::new(format!("session-{date}"), "chat");
            let source = admin.append_source(&source, 0, turns.collect()).await?;
            admin.share_source(source.id, Vec::new(), true).await?;
        }
        Ok(())
    }
}
