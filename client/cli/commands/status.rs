//! `memhold status`: shows the daemon, and who the caller is to it.

use bytesize::ByteSize;
use memhold_client::Daemon;
use serde_json::json;

use super::agent;
use crate::{Context, Result, output};

/// Check that the daemon serves, and show who you are to it
#[derive(clap::Args)]
pub struct Args {}

pub async fn run(context: &Context, Args {}: Args) -> Result<()> {
    let client = context.client()?;
    let status = client.status().await?;
    let address = client.address().await?;
    if context.json {
        let mut fields = json!({
            "address": address,
            "version": status.version,
            "revision": status.revision,
            "started": humantime::format_rfc3339_micros(status.started).to_string(),
            "agent": status.agent.name,
            "grants": status.agent.grants,
            "rights": status.agent.rights,
            "jump": status.jump,
            "proposals": status.proposals,
            "decisions": status.decisions.items,
            "more_decisions": status.decisions.more,
            "log_bytes": status.log_bytes,
            "quota_bytes": status.quota_bytes,
            "full": status.full,
            "log": status.log,
            "daemons": status.daemons,
        });
        if let Some(pages) = status.unembedded_pages {
            fields["unembedded_pages"] = json!(pages);
            fields["embedding_trouble"] = json!(status.embedding_trouble);
        }
        return output::json(&fields);
    }
    let mut fields = vec![
        ("daemon", format!("{address}, version {}", status.version)),
        ("started", output::local_time(status.started)),
        ("revision", status.revision.to_string()),
        ("agent", status.agent.name.clone()),
        ("grants", agent::grants(&status.agent)),
    ];
    if status.proposals > 0 {
        let open = format!("{} open for pages that you own or manage", status.proposals);
        fields.push(("proposals", open));
    }
    fields.extend(status.decisions.text.lines().map(|line| ("decided", line.to_owned())));
    fields.extend(status.log_bytes.map(|bytes| ("log", ByteSize(bytes).to_string())));
    fields.extend(status.quota_bytes.map(|bytes| ("quota", ByteSize(bytes).to_string())));
    if let Some(pages) = status.unembedded_pages {
        let why = status.embedding_trouble.as_ref().map_or(String::new(), |why| format!(": {why}"));
        fields.push(("unembedded", output::counted(pages as usize, "page") + &why));
    }
    if status.full {
        fields.push(("full", "the last change was refused for room".into()));
    }
    fields.extend(status.jump.map(|jump| {
        let time = output::local_time(jump.time);
        let restored = jump.restored_revision;
        ("restored", format!("{time}, as of revision {restored}; went on from {}", jump.revision))
    }));
    fields.extend(status.log.map(|name| ("store", format!("the log {name}, in PostgreSQL"))));
    for each in &status.daemons {
        fields.push(daemon(each));
        fields.extend(
            troubles(each).map(|trouble| ("warning", format!("{} {trouble}", each.address))),
        );
    }
    output::fields(&fields)
}

fn troubles(daemon: &Daemon) -> impl Iterator<Item = String> {
    let unreached =
        daemon.leader_trouble.iter().map(|why| format!("cannot reach the leader: {why}"));
    let disk = daemon.disk_failing.then(|| "cannot write its data folder".to_owned());
    let differs = |name| format!("has another {name} than the leader");
    // The followers that cannot reach a leader are named themselves.
    let others = daemon.unreached_by.filter(|_| !daemon.leader);
    let walled_in = others.map(|others| format!("cannot be reached by {others} of the others"));
    unreached.chain(walled_in).chain(disk).chain(daemon.differing_settings.iter().map(differs))
}

fn daemon(daemon: &Daemon) -> (&'static str, String) {
    let address =
        format!("{}{}", daemon.address, if daemon.answering { " (this one)" } else { "" });
    let lag = output::counted(daemon.lag as usize, "revision");
    match daemon {
        Daemon { leader: true, .. } => ("leader", address),
        Daemon { live: true, .. } => ("follower", format!("{address}, {lag} behind")),
        _ => ("silent", format!("{address}, since {}", output::local_time(daemon.last_seen))),
    }
}
