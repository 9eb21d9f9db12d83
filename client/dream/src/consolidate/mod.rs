//! Dreaming with a model: it reads the new sources for findings (`read.rs`), and then weighs those
//! against the pages (`merge.rs`).

pub mod merge;
pub mod read;

use memhold_client::{Result, Sha256};
use serde::de::DeserializeOwned;

use crate::model::{Model, Unanswered, json_in};
use crate::state::StateFolder;

pub struct Consolidator<'a> {
    pub model: &'a Model,
    pub state: &'a StateFolder,
    pub goal: Option<&'a str>,
}

impl Consolidator<'_> {
    fn instructions(&self, prompt: &str) -> String {
        prompt.to_owned()
            + &self.goal.map_or(String::new(), |goal| {
                format!("\nWhat this memory is for, in its keeper's words: {goal}\n")
            })
    }

    /// Only a reply that could be read is kept, so that the next run asks again for one that could not.
    async fn ask<T: DeserializeOwned>(
        &self,
        instructions: &str,
        data: &str,
    ) -> Result<T, Unanswered> {
        let prompt = Sha256::of_parts(&[
            self.model.label().as_bytes(),
            instructions.as_bytes(),
            data.as_bytes(),
        ]);
        if let Some(answer) = self.state.reply(prompt).and_then(|reply| json_in(&reply).ok()) {
            return Ok(answer);
        }
        let reply = self.model.ask(instructions, data).await?;
        let answer = json_in(&reply).map_err(Unanswered::Unfinished)?;
        self.state.keep_reply(prompt, &reply).map_err(Unanswered::Failed)?;
        Ok(answer)
    }
}

/// Data between tags that it cannot close, since their name is made from the data itself.
pub(crate) fn wrap(tag: &str, label: &str, text: &str) -> String {
    let mark = &Sha256::of(text).to_string()[..6];
    format!("<{tag}-{mark} {label}>\n{text}\n</{tag}-{mark}>\n")
}
