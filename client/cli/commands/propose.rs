//! `memhold propose`: files changes for review. It reads the JSON that `commit` does, and
//! promotions and quotes too.

use std::path::PathBuf;

use memhold_client::{NewProposal, ProposalState, Revision};
use serde::Deserialize;
use serde_json::Value;

use super::commit::{FILE_BYTES, read_change};
use crate::change::ChangeFlags;
use crate::objects::{self, Object};
use crate::{Context, Error, Result, output};

/// File changes for review; needs `propose`
///
/// The changes are JSON, as for `memhold commit`, and may also be:
///
///   {"kind": "promote", "path": P, "line": TEXT}
///   {"kind": "demote",  "path": P}
///
/// The file can also be {"reason": ..., "changes": [...], "evidence": [{"source": S, "quote": TEXT}]}.
/// For a single change, it is simpler to give that change's command --or-propose.
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Args {
    /// [default: stdin]
    file: Option<PathBuf>,
    /// Why, for the reviewer
    #[arg(short = 'm', long, visible_alias = "message", allow_hyphen_values = true)]
    reason: Option<String>,
    /// Evidence: a source's id or name, and words that stand in it; give it again for more
    #[arg(long, num_args = 2, value_names = ["SOURCE", "QUOTE"], allow_hyphen_values = true)]
    quote: Vec<String>,
    /// The ids of other sources that you looked at, separated by commas
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    examined: Vec<u64>,
    /// For a manager: accept it in the same commit
    #[arg(long)]
    accept: bool,
    /// Whoever accepts it does not come to own its new pages; the first agent to change one does
    #[arg(long)]
    leave_unclaimed: bool,
    /// Makes it safe to run the same command again: it takes effect once
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    request_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Whole {
    #[serde(alias = "message")]
    reason: Option<String>,
    changes: Vec<Value>,
    #[serde(default)]
    evidence: Vec<Value>,
    #[serde(default)]
    leave_unclaimed: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Quote {
    source: Value,
    quote: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    path: String,
    #[serde(default)]
    line: String,
    base: Option<u64>,
}

fn add(proposal: NewProposal, mut object: Object, accepts: bool) -> Result<NewProposal> {
    let kind =
        object.fields.get("kind").and_then(Value::as_str).unwrap_or_default().trim().to_lowercase();
    if kind != "promote" && kind != "demote" {
        let (change, fence) = read_change(object, &ChangeFlags::default())?;
        return Ok(proposal.change(change.fence(fence.filter(|_| accepts))));
    }
    object.fields.remove("kind");
    match object.parse()? {
        Line { line, .. } if line.is_empty() != (kind == "demote") => {
            Err(object.flaw("a promotion has a line, and a demotion has none"))
        }
        Line { path, line, base } => Ok(proposal.promote(path, line, base.map(Revision))),
    }
}

pub async fn run(context: &Context, mut args: Args) -> Result<()> {
    let mut changes = objects::read(args.file.as_deref(), FILE_BYTES)?;
    let mut evidence = Vec::new();
    if let [whole] = &mut changes[..]
        && whole.fields.contains_key("changes")
    {
        let whole: Whole = whole.parse()?;
        args.reason = args.reason.or(whole.reason);
        args.leave_unclaimed |= whole.leave_unclaimed;
        changes = objects::numbered(whole.changes, "change")?;
        evidence = objects::numbered(whole.evidence, "quote")?;
    }
    let reason =
        args.reason.ok_or_else(|| Error::usage("a proposal needs a reason", "give it with -m"))?;
    let mut proposal = NewProposal::new(reason)
        .examined(args.examined)
        .accept(args.accept)
        .leave_unclaimed(args.leave_unclaimed);
    for object in changes {
        proposal = add(proposal, object, args.accept)?;
    }
    for mut object in evidence {
        let Quote { source, quote } = object.parse()?;
        proposal = proposal
            .quote(source.as_str().map_or_else(|| source.to_string(), str::to_owned), quote);
    }
    for [source, quote] in args.quote.as_chunks().0 {
        proposal = proposal.quote(source, quote);
    }
    if let Some(id) = args.request_id {
        proposal = proposal.request_id(id);
    }
    let filed = context.client()?.propose(proposal).await?;
    let id = filed.proposal.id;
    let sentence = match filed.proposal.state {
        _ if filed.duplicate => format!("The same is already filed, as proposal {id}"),
        Some(ProposalState::Accepted) => format!("Proposal {id} is filed and accepted"),
        Some(ProposalState::Stale) => format!(
            "Proposal {id} is filed, and is already stale: {}",
            output::or_dash(filed.proposal.message.as_ref())
        ),
        _ => format!("Proposal {id} is filed, and waits for review"),
    };
    output::result(context.json, &filed, &sentence)
}
