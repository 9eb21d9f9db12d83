//! The flags and the output that `put`, `append`, `edit`, `mv`, `rm`, `revert` and `commit` share.
//! A fence that the user gives goes before one that was inherited from `lease run` or `pool work`.

use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use memhold_client::{Base, Change, Commit, Fence, PageResult, Revision, Sha256};
use memhold_model::Path;

use crate::{Context, Error, Result, output, parse};

/// In these variables, `lease run` and `pool work` tell their command which lease it holds.
pub const PATH_VARIABLE: &str = "MEMHOLD_PATH";
pub const FENCE_VARIABLE: &str = "MEMHOLD_FENCE";

#[derive(clap::Args)]
#[group(id = "any_base", multiple = false)]
pub struct BaseFlags {
    /// The page's revision when you read it
    #[arg(long, value_name = "REV")]
    base: Option<Revision>,
    /// The hash of the page's content when you read it
    #[arg(long, value_name = "HEX", value_parser = parse::sha256)]
    base_sha256: Option<Sha256>,
}

impl BaseFlags {
    pub fn get(&self) -> Option<Base> {
        self.base.map(Base::from).or(self.base_sha256.map(Base::from))
    }

    /// Makes an edit or an append depend on the base, if one was given.
    pub fn add_to(&self, change: Change) -> Change {
        match self.get() {
            Some(base) => change.base(base),
            None => change,
        }
    }

    pub fn required(&self) -> Result<Base> {
        let hint = "give the page's revision as --base; `memhold ls` shows it";
        self.get().ok_or_else(|| Error::usage("this change needs a base", hint))
    }
}

#[derive(Default, clap::Args)]
pub struct ChangeFlags {
    /// The fence of the page's lease; inside `lease run` and `pool work` it is found by itself
    #[arg(long, value_name = "N")]
    fence: Option<Fence>,
    /// Wait this long for a lease that is in the way
    #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
    wait: Option<Duration>,
    /// Makes it safe to run the same command again: it takes effect once
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    request_id: Option<String>,
    /// For a page claimed from the pool: mark its work done in the same commit
    #[arg(long)]
    done: bool,
    /// If it is refused for ownership, a lease or the lack of `write`, keep it as a proposal
    #[arg(long)]
    or_propose: bool,
    /// Why, for the history
    #[arg(short, long, allow_hyphen_values = true)]
    pub message: Option<String>,
}

/// The fence that this command inherited, if it is for `path`.
pub fn inherited_fence(path: &str) -> Option<Fence> {
    let leased = Path::parse(&std::env::var(PATH_VARIABLE).ok()?).ok()?;
    if leased != Path::parse(path).ok()? {
        return None;
    }
    std::env::var(FENCE_VARIABLE).ok()?.parse().ok()
}

impl ChangeFlags {
    pub fn fence(&self, path: &str) -> Option<Fence> {
        self.fence.or_else(|| inherited_fence(path))
    }

    /// `--done` is for the changes that have a fence, or else for all, so that it is never ignored.
    fn finish(&self, changes: Vec<(Change, Option<Fence>)>) -> Vec<Change> {
        let is_any_fenced = changes.iter().any(|(_, fence)| fence.is_some());
        let finish = |(change, fence): (Change, Option<Fence>)| {
            let change = change.fence(fence);
            if self.done && (fence.is_some() || !is_any_fenced) { change.done() } else { change }
        };
        changes.into_iter().map(finish).collect()
    }

    pub async fn apply(&self, context: &Context, path: &str, change: Change) -> Result<()> {
        self.commit(context, vec![(change, self.fence(path))]).await
    }

    pub async fn commit(
        &self,
        context: &Context,
        changes: Vec<(Change, Option<Fence>)>,
    ) -> Result<()> {
        let mut commit = Commit::new(self.finish(changes))
            .wait(self.wait.unwrap_or_default())
            .or_propose(self.or_propose)
            .message(self.message.clone().unwrap_or_default());
        if let Some(id) = &self.request_id {
            commit = commit.request_id(id);
        }
        for result in context.client()?.commit(commit).await?.results {
            output::result(context.json, &result, &describe(&result))?;
        }
        Ok(())
    }
}

fn describe(result: &PageResult) -> String {
    let state = match result {
        PageResult { changed: false, .. } => "is unchanged, at",
        PageResult { sha256: None, .. } => "was deleted at",
        PageResult { previous_revision: None, .. } => "was created at",
        _ => "is now at",
    };
    format!("{} {state} revision {}", result.path, result.revision)
}
