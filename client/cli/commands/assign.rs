use memhold_client::{AssignOptions, Assignment, Beneath};

use crate::{Context, Result, output};

/// Give a page, or a folder that ends in /, to an agent
#[derive(clap::Args)]
pub struct Args {
    path: String,
    agent: String,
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
    options = args.from.into_iter().fold(options, AssignOptions::expect_owner);
    if args.from_nobody {
        options = options.expect_no_owner();
    }
    print(context, &context.client()?.assign(&args.path, &args.agent, options).await?)
}

pub fn print(context: &Context, assignment: &Assignment) -> Result<()> {
    let kind = if assignment.path.ends_with('/') { "folder" } else { "page" };
    let owner = assignment.owner.as_deref().unwrap_or("nobody");
    output::result(
        context.json,
        assignment,
        &format!("The {kind} {} now belongs to {owner}", assignment.path),
    )
}
