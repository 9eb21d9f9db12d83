//! From a script's words to the core's commands.

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;

use goldenscript::ArgumentConsumer;
use memhold_core::agent::NewToken;
use memhold_core::change::{Change, Commit, Kind};
use memhold_core::folder::Settings;
use memhold_core::lease::Terms;
use memhold_core::owner::{Beneath, Expected};
use memhold_core::{Command, agent, folder, grant, lease, owner, pool};
use memhold_model::markdown::Section;
use memhold_model::{AgentName, Base, Level, Path, Sha256};

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub struct Words<'a>(pub ArgumentConsumer<'a>);

impl<'a> Words<'a> {
    pub fn word(&mut self) -> Result<&'a str> {
        Ok(self.0.next_pos().ok_or("an argument is missing")?)
    }

    pub fn path(&mut self) -> Result<Path> {
        Ok(Path::parse(self.word()?)?)
    }

    fn paths(&mut self) -> Result<Vec<Path>> {
        std::iter::from_fn(|| self.0.next_pos()).map(|path| Ok(Path::parse(path)?)).collect()
    }

    fn agent(&mut self) -> Result<AgentName> {
        Ok(AgentName::parse(self.word()?)?)
    }

    pub fn value<T: std::str::FromStr<Err: Error + 'static>>(
        &mut self,
        key: &str,
    ) -> Result<Option<T>> {
        Ok(self.0.take_key(key).map(str::parse).transpose()?)
    }

    fn required<T: std::str::FromStr<Err: Error + 'static>>(&mut self, key: &str) -> Result<T> {
        Ok(self.value(key)?.ok_or(format!("{key} is missing"))?)
    }

    pub fn duration(&mut self, key: &str) -> Result<Option<Duration>> {
        Ok(self.0.take_key(key).map(humantime::parse_duration).transpose()?)
    }

    fn terms(&mut self) -> Result<Terms> {
        Ok(Terms::new(self.duration("ttl")?, self.duration("max_hold")?)?)
    }

    /// In a script, an agent's first token is its name.
    fn token(&mut self, name: &AgentName) -> Result<NewToken> {
        let token = self.0.take_key("new").unwrap_or(name.as_str());
        Ok(NewToken::new(Sha256::of(token), self.duration("ttl")?)?)
    }

    fn beneath(&mut self) -> Beneath {
        match self.0.take_key("beneath") {
            Some("keep") => Beneath::Keep,
            Some("take") => Beneath::Take,
            _ => Beneath::Refuse,
        }
    }

    fn expected(&mut self) -> Result<Expected> {
        Ok(match self.0.take_key("from") {
            None => Expected::Anyone,
            Some("nobody") => Expected::Owner(None),
            Some(name) => Expected::Owner(Some(AgentName::parse(name)?)),
        })
    }

    /// The rest, as `LEVEL=FOLDER` or `remove=FOLDER`.
    fn grants(&mut self) -> Result<BTreeMap<Path, Option<Level>>> {
        let mut grants = BTreeMap::new();
        while let Some((level, folder)) = self.0.next_key() {
            grants.insert(Path::parse_folder(folder)?, Level::from_word(level));
        }
        Ok(grants)
    }
}

pub fn change(name: &str, words: &mut Words<'_>) -> Result<Change> {
    let path = words.path()?;
    let kind = match name {
        "create" => Kind::Create(words.word()?.to_owned().into()),
        "replace" => Kind::Replace(words.word()?.to_owned().into()),
        "edit" => Kind::Edit { old: words.word()?.into(), new: words.word()?.into() },
        "append" => Kind::Append {
            source: None,
            text: words.word()?.into(),
            section: words.0.take_key("section").map(Section::parse).transpose()?,
        },
        "move" => Kind::Move { to: words.path()?, to_fence: words.value("to_fence")? },
        "delete" => Kind::Delete,
        "revert" => Kind::Revert { to: words.required("to")? },
        _ => return Err(format!("no command {name}").into()),
    };
    let by_hash = words.0.take_key("base_text").map(|text| Base::Sha256(Sha256::of(text)));
    Ok(Change {
        path,
        kind,
        base: words.value("base")?.map(Base::Revision).or(by_hash),
        fence: words.value("fence")?,
        done: words.value("done")?.unwrap_or(false),
    })
}

pub fn command(name: &str, words: &mut Words<'_>, staged: &mut Vec<Change>) -> Result<Command> {
    Ok(match name {
        "acquire" => {
            Command::Lease(lease::Command::Acquire { path: words.path()?, terms: words.terms()? })
        }
        "renew" => Command::Lease(lease::Command::Renew {
            path: words.path()?,
            fence: words.required("fence")?,
        }),
        "release" => Command::Lease(lease::Command::Release {
            path: words.path()?,
            fence: words.required("fence")?,
            message: None,
        }),
        "break" => Command::Lease(lease::Command::Break {
            path: words.path()?,
            fence: words.value("fence")?,
            message: None,
        }),
        "assign" => {
            let (expected, beneath, mut items) = (words.expected()?, words.beneath(), Vec::new());
            while let Some(path) = words.0.next_pos() {
                items.push(owner::Assign {
                    path: Path::parse(path)?,
                    agent: words.agent()?,
                    expected: expected.clone(),
                    beneath,
                });
            }
            Command::Owner(owner::Command::Assign(items))
        }
        "offer" => Command::Pool(pool::Command::Offer {
            paths: words.paths()?,
            attempts: words.value("attempts")?.unwrap_or(3),
            only_new: words.value("only_new")?.unwrap_or(false),
        }),
        "claim" => Command::Pool(pool::Command::Claim {
            folder: words.path()?,
            terms: words.terms()?,
            until_finished: words.value("until_finished")?.unwrap_or(false),
        }),
        "done" => Command::Pool(pool::Command::Done {
            path: words.path()?,
            fence: words.required("fence")?,
        }),
        "withdraw" => Command::Pool(pool::Command::Withdraw { paths: words.paths()? }),
        "retire" => {
            Command::Agent(agent::Command::Retire { name: words.agent()?, heir: words.agent()? })
        }
        "renew_token" => {
            let name = words.agent()?;
            Command::Agent(agent::Command::RenewToken { token: words.token(&name)?, name })
        }
        "unassign" => Command::Owner(owner::Command::Unassign {
            path: words.path()?,
            expected: words.expected()?,
        }),
        "agent" => {
            let (name, ttl) = (words.agent()?, words.duration("lasts")?);
            let (token, scratchpad) =
                (words.token(&name)?, words.value("scratchpad")?.unwrap_or(false));
            let grants =
                words.grants()?.into_iter().filter_map(|(folder, level)| Some((folder, level?)));
            Command::Agent(agent::Command::Add {
                name,
                token,
                grants: grants.collect(),
                scratchpad,
                ttl,
            })
        }
        "add_token" | "rotate" => {
            let (revoke_others, name) = (name == "rotate", words.agent()?);
            Command::Agent(agent::Command::AddToken {
                token: words.token(&name)?,
                name,
                revoke_others,
            })
        }
        "revoke" => {
            let token = words.0.take_key("only").map(Sha256::of);
            Command::Agent(agent::Command::RevokeTokens { name: words.agent()?, token })
        }
        "grant" => Command::Grant(grant::Command {
            name: words.agent()?,
            beneath: words.beneath(),
            grants: words.grants()?,
        }),
        "folder" => Command::Folder(folder::Command {
            folder: words.path()?,
            settings: Settings {
                allow_secrets: None,
                require_leases: words.value("leases")?,
                max_page_bytes: words.value("cap")?,
            },
            reset: words.value("reset")?.unwrap_or(false),
        }),
        "commit" => Command::Commit(Commit::new(std::mem::take(staged), String::new())?),
        _ => Command::Commit(Commit::new(vec![change(name, words)?], String::new())?),
    })
}
