//! `memhold proposal`: lists, shows, accepts, rejects and purges proposals. The daemon works out
//! each review, and this only prints it.

use std::time::Duration;

use anstyle::{AnsiColor, Style};
use memhold_client::{
    AcceptOptions, Client, Fact, Fence, Proposal, ProposalState, ProposedAction, ProposedPage,
    Review,
};
use memhold_model::markdown::one_line;

use crate::output::{self, counted, inline, local_time, or_dash, page_line};
use crate::table::{self, Limit, Row};
use crate::{Context, Error, Result, parse};

/// List, show, accept or reject proposals
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the proposals that are yours, or for pages that you own or manage
    Ls {
        #[arg(default_value = "/")]
        folder: String,
        /// The closed ones too
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        limit: Limit,
    },
    /// Show what one would change or has changed, what that loses, and its evidence
    Show {
        id: u64,
        /// Show only its changes to this page or folder, and what those alone would lose; give it again for more
        #[arg(long, value_name = "PATH")]
        only: Vec<String>,
    },
    /// Apply each as one commit; for a manager, or the owner of all its pages
    Accept {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<u64>,
        /// Accept only its changes to this page or folder, and reject the rest; give it again for more
        #[arg(long, value_name = "PATH")]
        only: Vec<String>,
        /// The digest that `show` printed: refuse if it would now do anything else
        #[arg(long, value_name = "DIGEST", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        shown: Option<String>,
        /// The fence of your own lease on one of its pages
        #[arg(long, value_name = "N")]
        fence: Vec<Fence>,
        /// Wait this long for a lease that is in the way
        #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
        wait: Option<Duration>,
        /// Why, for the history
        #[arg(short, long, allow_hyphen_values = true)]
        message: Option<String>,
    },
    /// Close each without applying it; its author can withdraw one this way
    Reject {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<u64>,
        /// Why, for its author
        #[arg(short, long, allow_hyphen_values = true)]
        message: Option<String>,
    },
    /// Erase one's text from the data folder, for good; only for admin
    Purge { id: u64 },
}

fn support(proposal: &Proposal) -> String {
    match proposal.supporting_sessions {
        0 => "no evidence".into(),
        count => format!("{count} of {}", counted(proposal.examined_sessions as usize, "session")),
    }
}

impl Row for Proposal {
    const HEADINGS: &[&str] = &["ID", "STATE", "BY", "PAGES", "SUPPORT", "CHANGE"];

    fn cells(&self) -> Vec<String> {
        let failed = if self.failed_checks > 0 { ", check failed" } else { "" };
        let pages = match &self.paths[..] {
            [only] => only.clone(),
            _ => counted(self.path_count as usize, "path"),
        };
        let change = match (one_line(&self.headline, 120), one_line(&self.reason, 120)) {
            (headline, reason) if headline == reason || headline.is_empty() => reason,
            (headline, reason) => format!("{headline} (reason: {reason})"),
        };
        vec![
            self.id.to_string(),
            or_dash(self.state) + failed,
            self.agent.clone(),
            pages,
            support(self),
            change,
        ]
    }
}

fn heading(text: &str) -> String {
    let bold = Style::new().bold();
    format!("\n{bold}{}{bold:#}\n", inline(text))
}

fn describe_page(page: &ProposedPage) -> String {
    let to = page.to.as_ref().map_or(String::new(), |to| format!(" to {to}"));
    let merged = if page.merged { " (merged with later changes)" } else { "" };
    let removed = page.removed.iter().map(|line| format!("-{line}"));
    let listed = removed.chain(page.added.iter().map(|line| format!("+{line}")));
    let lines: Vec<_> = if page.diff.is_empty() {
        listed.collect()
    } else {
        page.diff.lines().map(str::to_owned).collect()
    };
    let coloured = lines.iter().map(|line| {
        let style = match line.chars().next() {
            Some('-') => AnsiColor::Red.on_default(),
            Some('+') => AnsiColor::Green.on_default(),
            _ => Style::new(),
        };
        format!("  {style}{}{style:#}\n", page_line(line))
    });
    heading(&format!("{} {}{to}{merged}", or_dash(page.action), page.path))
        + &coloured.collect::<String>()
}

fn describe_facts(title: &str, facts: &[Fact], count: u32) -> String {
    if count == 0 {
        return String::new();
    }
    let mut text = heading(title);
    for fact in facts {
        let now = fact.replaced_by.as_ref().map_or(String::new(), |by| format!(", now {by}"));
        text +=
            &format!("  {:10}  {}\n", or_dash(fact.kind), inline(&format!("{}{now}", fact.text)));
    }
    if count as usize > facts.len() {
        text += &format!("  and {} more\n", count as usize - facts.len());
    }
    text
}

fn describe_warnings(review: &Review) -> String {
    let Review { lost, lost_count, unsupported, unsupported_count, .. } = review;
    let (lost, corrected) = lost.split_at(lost.partition_point(|fact| fact.replaced_by.is_none()));
    let corrected_count = review.corrected_count.unwrap_or_default();
    describe_facts("Lost: nowhere in these pages afterwards", lost, lost_count - corrected_count)
        + &describe_facts("Unsupported: new, and in no quote", unsupported, *unsupported_count)
        + &describe_facts("Corrected: the new value is in a quote", corrected, corrected_count)
}

fn show(review: &Review, only: &[String]) -> Result<()> {
    let proposal = &review.proposal;
    let count =
        |lines: fn(&ProposedPage) -> usize| counted(review.pages.iter().map(lines).sum(), "line");
    let removed = count(|page| page.removed.len());
    let added = count(|page| page.added.len());
    let paths = counted(proposal.path_count as usize, "path");
    let session = or_dash(proposal.session.as_ref());
    let time = local_time(proposal.time);
    let mut fields = vec![
        ("proposal", format!("{}, {}", proposal.id, or_dash(proposal.state))),
        ("by", format!("{}, in session {session}, at {time}", proposal.agent)),
        ("reason", proposal.reason.clone()),
        ("support", support(proposal)),
        ("changes", format!("{paths}: removes {removed}, adds {added}")),
    ];
    fields.extend(proposal.refused.map(|why| ("kept", format!("after a refusal with {why}"))));
    fields.extend(proposal.reviewer.as_ref().map(|agent| {
        ("closed", format!("by {agent}, at revision {}", or_dash(proposal.revision)))
    }));
    fields.extend(proposal.message.clone().map(|message| ("message", message)));
    if proposal.leaves_unclaimed
        && review.pages.iter().any(|it| it.action == Some(ProposedAction::Create))
    {
        fields.push((
            "new pages",
            "go to their folder's owner, or else to the first agent that changes them".into(),
        ));
    }
    if !proposal.left_out.is_empty() {
        fields.push(("left out", proposal.left_out.join(", ")));
    }
    if review.as_filed {
        fields.push(("shown", "as it was filed".to_owned()));
    }
    output::fields(&fields)?;

    let mut text: String = review.pages.iter().map(describe_page).collect();
    text += &describe_warnings(review);
    if !review.evidence.is_empty() {
        text += &heading("Evidence");
    }
    for found in &review.evidence {
        let name = found.source_name.as_ref().map_or(String::new(), |name| format!(" ({name})"));
        let quote = found.quote.as_ref().map_or("purged".into(), |quote| format!("\"{quote}\""));
        let also: String = found.also_in.iter().map(|kind| format!(" and {kind}")).collect();
        let place = format!("source {}{name}, turn {}", found.source, found.turn);
        let line = format!("{place}, {}{also}: {quote}", or_dash(found.kind));
        text += &format!("  {}\n", inline(&line));
    }
    for check in &review.checks {
        let verdict = if check.passed { "passed" } else { "FAILED" };
        text += &heading(&format!("Check by the author: {} {verdict}", check.name));
        text.extend(check.output.lines().map(|line| format!("  {}\n", page_line(line))));
    }
    if proposal.state == Some(ProposalState::Open) {
        let quoted = only.iter().map(|path| shlex::try_quote(path).unwrap_or_default());
        let only: String = quoted.map(|path| format!(" --only={}", inline(&path))).collect();
        let (id, digest) = (proposal.id, &review.digest);
        text += &format!(
            "\nTo accept just this: memhold proposal accept {id}{only} --shown {digest}\n"
        );
    }
    output::print(&text)
}

/// Closes each proposal. A refusal of one does not stop the others.
async fn close_each(
    json: bool,
    ids: &[u64],
    close: impl AsyncFn(u64) -> memhold_client::Result<Proposal>,
) -> Result<()> {
    let mut refused = None;
    for id in ids {
        match close(*id).await {
            Ok(closed) => {
                let state = or_dash(closed.state);
                let revision = or_dash(closed.revision);
                let sentence = format!("Proposal {id} is {state}, at revision {revision}");
                output::result(json, &closed, &sentence)?;
            }
            Err(why) => {
                if let Some(earlier) = refused.replace(Error::from(why)) {
                    earlier.report(json);
                }
            }
        }
    }
    refused.map_or(Ok(()), Err)
}

/// A part can lose what the whole did not, as when a deletion is taken without the page that its text
/// moves to. So this says what was lost, even if the reviewer has not asked before.
async fn accept_part(json: bool, client: &Client, id: u64, options: AcceptOptions) -> Result<()> {
    let closed = client.accept(id, options).await?;
    // The part is accepted, so a failure to read it back is no refusal.
    let review = client.review(id).await.ok().filter(|review| !review.as_filed);
    if json {
        let mut fields = serde_json::json!(closed);
        fields["lost"] = serde_json::json!(review.map(|review| review.lost));
        return output::json(&fields);
    }
    let revision = or_dash(closed.revision);
    let sentence = match &closed.left_out[..] {
        [] => format!("Proposal {id} is accepted, at revision {revision}"),
        paths => format!(
            "Proposal {id} is accepted in part, at revision {revision}, without {}",
            paths.join(", ")
        ),
    };
    output::line(&inline(&sentence))?;
    output::print(&review.as_ref().map(describe_warnings).unwrap_or_default())
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let client = context.client()?;
    let json = context.json;
    match args.command {
        Command::Ls { folder, all, limit } => {
            let listing = if all {
                client.all_proposals(&folder).await
            } else {
                client.proposals(&folder).await
            };
            table::list(json, listing?, &limit, "No proposals.").await
        }
        Command::Show { id, only } => {
            let review = client.review_part(id, &only).await?;
            if json { output::json(&review) } else { show(&review, &only) }
        }
        Command::Accept { ids, only, shown, fence, wait, message } => {
            let mut options = AcceptOptions::default()
                .shown(shown.unwrap_or_default())
                .message(message.unwrap_or_default())
                .wait(wait.unwrap_or_default());
            for fence in fence {
                options = options.fence(fence);
            }
            match ids[..] {
                _ if only.is_empty() => {
                    close_each(json, &ids, async |id| client.accept(id, options.clone()).await)
                        .await
                }
                [id] => {
                    accept_part(
                        json,
                        &client,
                        id,
                        only.into_iter().fold(options, AcceptOptions::only),
                    )
                    .await
                }
                _ => Err(Error::usage("--only is for one proposal", "give one ID")),
            }
        }
        Command::Reject { ids, message } => {
            let message = message.unwrap_or_default();
            close_each(json, &ids, async |id| client.reject(id, &message).await).await
        }
        Command::Purge { id } => {
            let fields = serde_json::json!({"id": id, "state": ProposalState::Purged, "revision": client.purge_proposal(id).await?});
            output::result(json, &fields, &format!("The text of proposal {id} is erased."))
        }
    }
}
