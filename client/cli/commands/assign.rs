//! `memhold assign`: gives paths to agents. A file's rows and agents are all checked before the
//! first is assigned.

use std::collections::HashSet;
use std::path::PathBuf;

use memhold_client::{AssignOptions, Assignment, Beneath, Handover};
use memhold_model::limits;

use crate::{Context, Result, output, path_lists, table};

/// Give a page, or a folder that ends in /, to an agent
#[derive(clap::Args)]
pub struct Args {
    #[arg(required_unless_present = "file")]
    path: Option<String>,
    #[arg(required_unless_present = "file")]
    agent: Option<String>,
    /// Assign every PATH and AGENT that a file lists, as CSV, TSV or JSON Lines; - for stdin. Each
    /// 1,000 are applied all or none
    #[arg(long, conflicts_with_all = ["path", "agent"])]
    file: Option<PathBuf>,
    /// Refuse unless this agent owns the path now
    #[arg(long, value_name = "AGENT")]
    from: Option<String>,
    /// Refuse if anyone owns the path now
    #[arg(long, conflicts_with = "from")]
    from_nobody: bool,
    #[command(flatten)]
    beneath: BeneathFlags,
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct BeneathFlags {
    /// Leave the assignments inside the folder with their owners
    #[arg(long)]
    keep: bool,
    /// Take the assignments inside the folder from their owners
    #[arg(long)]
    take: bool,
}

impl BeneathFlags {
    pub fn get(&self) -> Beneath {
        match self {
            Self { keep: true, .. } => Beneath::Keep,
            Self { take: true, .. } => Beneath::Take,
            _ => Beneath::Refuse,
        }
    }
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let mut options = AssignOptions::default().beneath(args.beneath.get());
    if let Some(owner) = args.from {
        options = options.expect_owner(owner);
    }
    if args.from_nobody {
        options = options.expect_no_owner();
    }
    let client = context.client()?;
    let Some(file) = args.file else {
        let path = args.path.unwrap_or_default();
        let assignment = client.assign(&path, &args.agent.unwrap_or_default(), options).await?;
        let name = assignment.path.rsplit('/').next().unwrap_or_default();
        if !context.json && !name.is_empty() && !name.contains('.') {
            output::note("That names a page. To assign a folder, end its path with /");
        }
        return print(context, &assignment);
    };

    let rows = path_lists::assignments(&file)?;
    let mut known = HashSet::new();
    for row in rows.iter().filter(|row| known.insert(&row.agent)) {
        client.agent(&row.agent).await.map_err(|why| row.flaw(why))?;
    }
    let handovers = rows.into_iter().map(|row| {
        let options = match row.from {
            Some(owner) => options.clone().expect_owner(owner),
            None => options.clone(),
        };
        Handover::new(row.path, row.agent, options)
    });
    let assign = async |part: &[Handover]| client.assign_all(part.to_vec()).await;
    let assigned =
        table::in_parts(context.json, &handovers.collect::<Vec<_>>(), limits::BULK_PATHS, assign)
            .await?;
    output::sentence(context.json, &format!("{} assigned", output::counted(assigned.len(), "path")))
}

pub fn print(context: &Context, assignment: &Assignment) -> Result<()> {
    let kind = if assignment.path.ends_with('/') { "folder" } else { "page" };
    let owner = assignment.owner.as_deref().unwrap_or("nobody");
    let sentence = format!("The {kind} {} now belongs to {owner}", assignment.path);
    output::result(context.json, assignment, &sentence)
}
