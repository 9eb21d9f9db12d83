//! `memhold commit`: applies changes from JSON, all or none. `propose` reads its changes here too.
//! An unknown field is refused, since it may be a misspelt check.

use std::path::PathBuf;

use memhold_client::{Base, Change, Fence, Revision};
use memhold_model::limits;
use serde::Deserialize;

use crate::change::{ChangeFlags, inherited_fence};
use crate::objects::{self, Object};
use crate::{Context, Result, parse};

/// JSON can take six bytes to write one.
pub const FILE_BYTES: usize = 8 * limits::COMMIT_BYTES;

/// Apply several changes, all or none
///
/// The changes are a JSON array or JSON Lines, or {"message": ..., "changes": [...]}:
///
///   {"kind": "create",  "path": P, "content": TEXT}
///   {"kind": "replace", "path": P, "content": TEXT, "base": REV}
///   {"kind": "edit",    "path": P, "old": TEXT, "new": TEXT}
///   {"kind": "append",  "path": P, "text": TEXT, "section": HEADING, "cite": SOURCE}
///   {"kind": "move",    "path": P, "to": P2, "base": REV}
///   {"kind": "delete",  "path": P, "base": REV}
///   {"kind": "revert",  "path": P, "to": REV, "base": REV}
///
/// "section" and "cite" are optional. Any change may have a "fence", a move a "to_fence", and an edit
/// or an append a "base". "base_sha256" can stand for "base". --fence is for changes without their own.
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Args {
    /// [default: stdin]
    file: Option<PathBuf>,
    #[command(flatten)]
    flags: ChangeFlags,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Whole {
    message: Option<String>,
    changes: Vec<serde_json::Value>,
}

/// The fields that any change has.
#[derive(Deserialize)]
struct Common {
    path: String,
    base: Option<u64>,
    base_sha256: Option<String>,
    fence: Option<u64>,
    #[serde(flatten)]
    rest: serde_json::Map<String, serde_json::Value>,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
enum Kind {
    Create { content: String },
    Replace { content: String },
    Edit { old: String, new: String },
    Append { text: String, section: Option<String>, cite: Option<String> },
    Move { to: String, to_fence: Option<u64> },
    Delete {},
    Revert { to: u64 },
}

pub async fn run(context: &Context, Args { file, mut flags }: Args) -> Result<()> {
    let mut objects = objects::read(file.as_deref(), FILE_BYTES)?;
    if let [whole] = &mut objects[..]
        && whole.fields.contains_key("changes")
    {
        let Whole { message, changes } = whole.parse()?;
        flags.message = flags.message.or(message);
        objects = objects::numbered(changes, "change")?;
    }
    let changes =
        objects.into_iter().map(|object| read_change(object, &flags)).collect::<Result<_>>()?;
    flags.commit(context, changes).await
}

pub fn read_change(mut object: Object, flags: &ChangeFlags) -> Result<(Change, Option<Fence>)> {
    let Common { path, base, base_sha256, fence, rest } = object.parse()?;
    object.fields = rest;
    if let Some(serde_json::Value::String(kind)) = object.fields.get_mut("kind") {
        *kind = kind.trim().to_lowercase();
    }
    let kind = object.parse()?;
    let base = match (base, base_sha256) {
        (Some(_), Some(_)) => return Err(object.flaw("it has both a base and a base_sha256")),
        (_, Some(digits)) => {
            Some(Base::Sha256(parse::sha256(&digits).map_err(|flaw| object.flaw(flaw))?))
        }
        (base, None) => base.map(|base| Base::Revision(Revision(base))),
    };
    let required = || base.ok_or_else(|| object.flaw("this kind of change needs a base"));
    let mut change = match kind {
        Kind::Create { content } => Change::create(&path, content),
        Kind::Replace { content } => Change::replace(&path, content, required()?),
        Kind::Edit { old, new } => Change::edit(&path, old, new),
        Kind::Append { text, section, cite } => {
            Change::append_under(&path, section.unwrap_or_default(), text)
                .cite(cite.unwrap_or_default())
        }
        Kind::Move { to, to_fence } => {
            let to_fence = to_fence.map(Fence).or_else(|| inherited_fence(&to));
            Change::move_to(&path, to, required()?).to_fence(to_fence)
        }
        Kind::Delete {} => Change::delete(&path, required()?),
        Kind::Revert { to } => Change::revert(&path, Revision(to), required()?),
    };
    if let Some(base) = base {
        change = change.base(base);
    }
    Ok((change, fence.map(Fence).or_else(|| flags.fence(&path))))
}
