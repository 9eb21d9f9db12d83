//! From a script's words to the core's commands.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use goldenscript::ArgumentConsumer;
use memhold_core::events::{Citation, EventId, Settings, Terms};
use memhold_core::rules::{
    AgentCommand, Assign, Beneath, Change, Command, Commit, Expected, FolderCommand, GrantCommand,
    Kind, LeaseCommand, NewToken, OwnerCommand, PoolCommand, PromotionChange, ProposalCommand,
    Propose, PurgeTarget, SourceCommand, SourceUpload, commit_message, promoted_line,
};
use memhold_model::markdown::Section;
use memhold_model::turn::TurnKind;
use memhold_model::{AgentName, Base, Level, Path, Revision, Sha256};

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

    pub fn revision(&mut self) -> Result<Revision> {
        Ok(self.word()?.parse()?)
    }

    fn flag(&mut self, key: &str) -> Result<bool> {
        Ok(self.value(key)?.unwrap_or(false))
    }

    fn message(&mut self) -> String {
        self.0.take_key("message").unwrap_or_default().to_owned()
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

/// The changes that `stage` has gathered for the next `commit`, `propose` or `accept`.
#[derive(Default)]
pub struct Staged {
    changes: Vec<Change>,
    promotions: Vec<PromotionChange>,
}

impl Staged {
    pub fn add(&mut self, name: &str, words: &mut Words<'_>) -> Result<()> {
        match name {
            "promote" | "demote" => self.promotions.push(promotion(name, words)?),
            _ => self.changes.push(change(name, words)?),
        }
        Ok(())
    }

    fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.promotions.is_empty()
    }

    fn take_commit(&mut self, words: &mut Words<'_>) -> Result<Commit> {
        let Self { changes, promotions } = std::mem::take(self);
        let mut commit = Commit::of(changes, promotions, words.message(), None)?;
        commit.or_propose = words.flag("or_propose")?;
        Ok(commit)
    }
}

fn promotion(name: &str, words: &mut Words<'_>) -> Result<PromotionChange> {
    Ok(PromotionChange {
        path: words.path()?,
        line: if name == "promote" { Some(promoted_line(words.word()?)?) } else { None },
        base: words.value("base")?.map(Base::Revision),
        vouched: None,
        owner_only: words.flag("owner_only")?,
    })
}

/// Proposes the staged changes, with the one that follows on the line if there is one.
fn propose(words: &mut Words<'_>, staged: &mut Staged) -> Result<ProposalCommand> {
    if let Some(name) = words.0.next_pos() {
        staged.add(name, words)?;
    }
    let mut propose = Propose::of(staged.take_commit(words)?);
    propose.only_new = words.flag("only_new")?;
    propose.accepts = words.flag("accept")?;
    // The engine looks for a quote before the core sees it, so here any quote counts as found.
    if let Some(quote) = words.0.take_key("quote") {
        let source = words.required("from")?;
        let citation = Citation { source, turn: 0, kind: TurnKind::User, also: Vec::new() };
        propose.support.evidence.push((citation, Arc::new(quote.to_owned())));
    }
    Ok(ProposalCommand::Propose(propose))
}

/// The engine merges a proposal with the present pages, so a script stages what it would have made.
/// `at=PATH page=ID` says which page the engine found at a path, and `at=PATH` that it found none.
fn accept(words: &mut Words<'_>, staged: &mut Staged) -> Result<ProposalCommand> {
    let mut pages = Vec::new();
    if let Some(path) = words.0.take_key("at") {
        let page = match words.0.take_key("page").and_then(|id| id.split_once('.')) {
            Some((revision, index)) => {
                Some(EventId { revision: revision.parse()?, index: index.parse()? })
            }
            None => None,
        };
        pages.push((Path::parse(path)?, page));
    }
    let commit = if staged.is_empty() { None } else { Some(staged.take_commit(words)?) };
    Ok(ProposalCommand::Accept { id: words.revision()?, commit, pages, left_out: Vec::new() })
}

/// Each word after the name is a turn. The core only compares digests, so in a script a source's
/// digest is its number of turns, and `after=N` is how many the uploader takes it to have.
fn upload(words: &mut Words<'_>) -> Result<SourceCommand> {
    let name = words.word()?.to_owned();
    let turns: Vec<_> = std::iter::from_fn(|| words.0.next_pos()).collect();
    let after = words.value("after")?.unwrap_or(0);
    Ok(SourceCommand::Append(SourceUpload {
        name,
        format: "chat".into(),
        session: String::new(),
        previous_digest: after,
        digest: after + turns.len() as u64,
        turns: turns.len() as u64,
        bytes: words.value("bytes")?.unwrap_or(turns.concat().len() as u64),
        text: Arc::new(turns.join(" / ")),
    }))
}

fn share(words: &mut Words<'_>) -> Result<SourceCommand> {
    let (id, mut readers) = (words.revision()?, Vec::new());
    while let Some(name) = words.0.next_pos() {
        readers.push(AgentName::parse(name)?);
    }
    Ok(SourceCommand::Share { id, readers, is_public: words.flag("public")? })
}

fn change(name: &str, words: &mut Words<'_>) -> Result<Change> {
    let path = words.path()?;
    let kind = match name {
        "create" => Kind::Create(words.word()?.to_owned().into()),
        "replace" => Kind::Replace(words.word()?.to_owned().into()),
        "edit" => Kind::Edit { old: words.word()?.into(), new: words.word()?.into() },
        "append" => Kind::Append {
            source: words.value("cite")?,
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

pub fn command(name: &str, words: &mut Words<'_>, staged: &mut Staged) -> Result<Command> {
    Ok(match name {
        "acquire" => {
            Command::Lease(LeaseCommand::Acquire { path: words.path()?, terms: words.terms()? })
        }
        "renew" => Command::Lease(LeaseCommand::Renew {
            path: words.path()?,
            fence: words.required("fence")?,
        }),
        "release" => Command::Lease(LeaseCommand::Release {
            path: words.path()?,
            fence: words.required("fence")?,
            message: None,
        }),
        "break" => Command::Lease(LeaseCommand::Break {
            path: words.path()?,
            fence: words.value("fence")?,
            message: None,
        }),
        "assign" => {
            let (expected, beneath, mut items) = (words.expected()?, words.beneath(), Vec::new());
            while let Some(path) = words.0.next_pos() {
                items.push(Assign {
                    path: Path::parse(path)?,
                    agent: words.agent()?,
                    expected: expected.clone(),
                    beneath,
                });
            }
            Command::Owner(OwnerCommand::Assign(items))
        }
        "offer" => Command::Pool(PoolCommand::Offer {
            paths: words.paths()?,
            attempts: words.value("attempts")?.unwrap_or(3),
            only_new: words.value("only_new")?.unwrap_or(false),
        }),
        "claim" => Command::Pool(PoolCommand::Claim {
            folder: words.path()?,
            terms: words.terms()?,
            until_finished: words.value("until_finished")?.unwrap_or(false),
        }),
        "done" => Command::Pool(PoolCommand::Done {
            path: words.path()?,
            fence: words.required("fence")?,
        }),
        "withdraw" => Command::Pool(PoolCommand::Withdraw { paths: words.paths()? }),
        "retire" => {
            let locks_out = words.value("lock_out")?.unwrap_or(false);
            Command::Agent(AgentCommand::Retire {
                name: words.agent()?,
                heir: words.agent()?,
                locks_out,
            })
        }
        "adopt" => {
            Command::Agent(AgentCommand::Adopt { name: words.agent()?, parent: words.agent()? })
        }
        "renew_token" => {
            let name = words.agent()?;
            Command::Agent(AgentCommand::RenewToken { token: words.token(&name)?, name })
        }
        "unassign" => Command::Owner(OwnerCommand::Unassign {
            path: words.path()?,
            expected: words.expected()?,
        }),
        "agent" => {
            let (name, ttl) = (words.agent()?, words.duration("lasts")?);
            let (token, scratchpad) =
                (words.token(&name)?, words.value("scratchpad")?.unwrap_or(false));
            let grants =
                words.grants()?.into_iter().filter_map(|(folder, level)| Some((folder, level?)));
            Command::Agent(AgentCommand::Add {
                name,
                token,
                grants: grants.collect(),
                scratchpad,
                ttl,
            })
        }
        "add_token" | "rotate" => {
            let (revoke_others, name) = (name == "rotate", words.agent()?);
            Command::Agent(AgentCommand::AddToken {
                token: words.token(&name)?,
                name,
                revoke_others,
            })
        }
        "revoke" => {
            let token = words.0.take_key("only").map(Sha256::of);
            Command::Agent(AgentCommand::RevokeTokens { name: words.agent()?, token })
        }
        "grant" => Command::Grant(GrantCommand {
            name: words.agent()?,
            beneath: words.beneath(),
            grants: words.grants()?,
        }),
        "folder" => Command::Folder(FolderCommand {
            folder: words.path()?,
            settings: Settings {
                allow_secrets: None,
                private: words.value("private")?,
                accept_appends: words.value("appends")?,
                require_leases: words.value("leases")?,
                max_page_bytes: words.value("cap")?,
            },
            reset: words.value("reset")?.unwrap_or(false),
        }),
        "propose" => Command::Proposal(propose(words, staged)?),
        "accept" => Command::Proposal(accept(words, staged)?),
        "reject" => Command::Proposal(ProposalCommand::End {
            id: words.revision()?,
            is_stale: words.flag("stale")?,
            message: commit_message(words.message())?,
        }),
        "upload" => Command::Source(upload(words)?),
        "share" => Command::Source(share(words)?),
        "purge" => Command::Purge(PurgeTarget::Page(words.path()?)),
        "purge_source" => Command::Purge(PurgeTarget::Source(words.revision()?)),
        "purge_proposal" => Command::Purge(PurgeTarget::Proposal(words.revision()?)),
        "commit" => Command::Commit(staged.take_commit(words)?),
        _ => {
            let mut alone = Staged::default();
            alone.add(name, words)?;
            Command::Commit(alone.take_commit(words)?)
        }
    })
}
