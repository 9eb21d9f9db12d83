//! `memhold log`: shows the audit log. With `--last` and `--follow` together, no event is missed or
//! shown twice.

use memhold_client::{Client, EventFilter, EventKind, Moment, Order};

use crate::table::{self, Limit, Table};
use crate::{Context, Result, output, parse};

const IF_EMPTY: &str = "No events match, at the paths that you manage.";

/// Show everything that happened: writes, owners, leases, refusals and agents; needs `manage`
///
/// T is a revision, an age such as 8h, or a time such as 2026-03-01T09:30. Times are
/// read and shown in the local time zone.
#[derive(clap::Args)]
pub struct Args {
    /// A page or a folder
    path: Option<String>,
    /// Only where this agent acted, held the lease, or is the subject
    #[arg(long, value_name = "AGENT")]
    of_agent: Option<String>,
    /// Only where this session acted or held the lease
    #[arg(long, value_name = "ID")]
    of_session: Option<String>,
    /// Only this kind, such as append or refusal, or this group: page, owner, lease, pool, proposal, source or agent
    #[arg(long, value_name = "K", value_delimiter = ',', value_parser = kinds)]
    kind: Vec<Kinds>,
    /// After this revision, or from this time on
    #[arg(long, value_name = "T", value_parser = parse::moment)]
    since: Option<Moment>,
    /// Up to and including this revision or time
    #[arg(long, value_name = "T", value_parser = parse::moment, conflicts_with = "follow")]
    until: Option<Moment>,
    /// Only the latest N
    #[arg(long, value_name = "N", conflicts_with = "limit")]
    last: Option<usize>,
    /// Go on printing events as they happen
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    limit: Limit,
}

#[derive(Clone)]
struct Kinds(Vec<EventKind>);

fn kinds(word: &str) -> std::result::Result<Kinds, String> {
    EventKind::named(word.trim()).map(Kinds).ok_or_else(|| {
        let known = EventKind::ALL.iter().filter(|kind| **kind != EventKind::Unknown);
        let known = known.map(|kind| kind.as_str()).collect::<Vec<_>>().join(", ");
        let groups = "page, owner, lease, pool, proposal, source and agent";
        format!("the kinds are {known}; the groups are {groups}")
    })
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    if context.session.is_some() && args.of_session.is_none() && !context.json {
        output::note("--session only labels this call. To filter by session, use --of-session.");
    }
    let client = if args.follow { context.long_lived_client().await? } else { context.client()? };
    let mut filter = EventFilter::default()
        .path(args.path.unwrap_or_default())
        .agent(args.of_agent.unwrap_or_default())
        .session(args.of_session.unwrap_or_default())
        .kinds(args.kind.into_iter().flat_map(|kinds| kinds.0))
        .since(args.since)
        .until(args.until);
    if !args.follow && args.last.is_none() {
        let events = client.events(filter, Order::OldestFirst).await?;
        return table::list(context.json, events, &args.limit, IF_EMPTY).await;
    }

    let mut table = Table::new(context.json);
    if let Some(count) = args.last {
        let shown = add_last(&client, &filter, count, &mut table).await?;
        filter = filter.since(shown);
    }
    if !args.follow {
        return table.finish(IF_EMPTY);
    }
    let mut follow = client.follow_events(filter);
    while table.rows < args.limit.get() {
        table.flush()?;
        let room = args.limit.get() - table.rows;
        follow.next_events().await?.iter().take(room).try_for_each(|event| table.add(event))?;
    }
    table.flush()
}

/// Returns the moment up to which it looked.
async fn add_last(
    client: &Client,
    filter: &EventFilter,
    count: usize,
    table: &mut Table,
) -> Result<Moment> {
    let mut events = client.events(filter.clone(), Order::NewestFirst).await?;
    let mut last = Vec::new();
    while last.len() < count
        && let Some(event) = events.next().await?
    {
        last.push(event);
    }
    last.iter().rev().try_for_each(|event| table.add(event))?;
    Ok(Moment::Revision(events.revision()))
}
