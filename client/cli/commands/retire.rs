//! `memhold agent retire`: says what a retirement does, and does it.

use memhold_client::{Client, Reason, Retire, Retirement};
use serde_json::json;

use crate::{Context, Result, output};

/// How many paths people are shown. JSON has more.
const SHOWN_PATHS: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    name: String,
    /// Who gets its pages and folders, but for its private ones
    #[arg(long, value_name = "AGENT")]
    to: String,
    /// Leave the agents that it added with only what they own
    #[arg(long)]
    lock_out: bool,
    /// Only say what would happen
    #[arg(long)]
    dry_run: bool,
}

fn effects(plan: &Retirement, heir: &str) -> Vec<String> {
    let shown = plan.paths.iter().take(SHOWN_PATHS);
    let mut lines = Vec::from_iter(shown.map(|path| format!("{path} goes to {heir}")));
    if let Some(more @ 1..) = plan.paths.len().checked_sub(SHOWN_PATHS) {
        lines.push(format!("so do {}{more} more", if plan.more_paths { "over " } else { "" }));
    }
    let counted = |count: u32, noun| output::counted(count as usize, noun);
    if plan.private_folders > 0 {
        let folders = counted(plan.private_folders, "private folder");
        lines.push(format!("only admin can read its {folders}"));
    }
    lines.extend(
        plan.adopted
            .iter()
            .map(|it| format!("{} keeps its rights, with {} as its parent", it.name, it.parent)),
    );
    lines.push(format!(
        "it loses {} and {}",
        counted(plan.tokens, "token"),
        counted(plan.leases, "lease")
    ));
    lines
}

pub async fn run(context: &Context, client: &Client, args: Args) -> Result<()> {
    let Args { name, to, lock_out, dry_run } = args;
    let retire = Retire::new(&name, &to).lock_out(lock_out);
    let plan = match client.preview_retirement(retire.clone()).await {
        // The retirement itself gives the refusal, and logs it. An older daemon has no preview.
        Err(why) if !dry_run && why.reason != Reason::Unavailable => None,
        plan => Some(plan?),
    };
    let revision = if dry_run { None } else { Some(client.retire(retire).await?) };
    let mut lines = vec![match revision {
        Some(at) => format!("{name} was retired at revision {at}, and what it owned goes to {to}"),
        None => format!("If {name} is retired to {to}:"),
    }];
    lines.extend(plan.iter().flat_map(|plan| effects(plan, &to)).map(|line| format!("  {line}")));
    let fields = json!({"name": name, "to": to, "revision": revision, "effects": plan});
    output::result_in_lines(context.json, &fields, &lines)
}
