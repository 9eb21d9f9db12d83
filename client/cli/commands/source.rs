//! `memhold source`: uploads, reads and shares transcripts and documents. `memhold_dream` reads
//! their formats.

use std::path::PathBuf;

use bytesize::ByteSize;
use memhold_client::{Client, Source, SourceTurn};
use memhold_dream::Uploaded;
use serde_json::json;

use crate::output::{self, counted, inline};
use crate::table::{self, Limit, Row};
use crate::{Context, Error, Result, parse};

/// Upload and read the transcripts and documents that evidence can quote
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Args)]
struct Sharing {
    /// Let this agent read it too, such as the one that dreams; give it again for more
    #[arg(long, value_name = "AGENT")]
    reader: Vec<String>,
    /// Let every agent read it
    #[arg(long)]
    public: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Upload coding agents', ATIF or chat transcripts, or plain text; only what is new is added
    Add {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// [default: the transcript's session id, or the file's name]
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        sharing: Sharing,
    },
    /// List the sources that you may read
    Ls {
        #[command(flatten)]
        limit: Limit,
    },
    /// Show one, by its id or name
    Show {
        source: String,
        /// Print its turns, from this one on; without --json they are printed anyway
        #[arg(long, value_name = "FIRST", num_args = 0..=1, default_missing_value = "0")]
        turns: Option<u64>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Find the turns that hold every word and "quoted phrase", in any case
    Search {
        #[arg(allow_hyphen_values = true, value_parser = parse::text)]
        query: String,
        /// Only in this source
        #[arg(long = "in", value_name = "SOURCE")]
        source: Option<String>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Say who else may read one, in place of whoever could; with no flag, nobody
    Share {
        source: String,
        #[command(flatten)]
        sharing: Sharing,
    },
    /// Erase one, and proposals' quotes of it, from the data folder, for good; only for admin
    Purge { source: String },
}

fn audience(source: &Source) -> String {
    match source {
        Source { purged: true, .. } => "(erased)".into(),
        Source { public: true, .. } => "everyone".into(),
        _ => output::or_dash(Some(source.readers.join(", ")).filter(|readers| !readers.is_empty())),
    }
}

impl Row for Source {
    const HEADINGS: &[&str] = &["ID", "FORMAT", "TURNS", "SIZE", "UPLOADER", "SHARED WITH", "NAME"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.id.to_string(),
            self.format.clone(),
            self.turns.to_string(),
            ByteSize(self.size).to_string(),
            self.uploader.clone(),
            audience(self),
            self.name.clone(),
        ]
    }
}

impl Row for SourceTurn {
    const HEADINGS: &[&str] = &["SOURCE", "TURN", "KIND", "TEXT"];

    fn cells(&self) -> Vec<String> {
        let Self { source, number, turn, .. } = self;
        vec![source.to_string(), number.to_string(), turn.kind.to_string(), turn.text.clone()]
    }
}

fn describe(file: &str, Uploaded { source, added_turns, counts }: &Uploaded) -> String {
    let count = |count: u64, noun: &str| counted(count as usize, noun);
    let calls = count(counts.tool_calls, "tool call");
    let unpaired = count(counts.unpaired_results, "result");
    let skipped = count(counts.skipped_records, "record");
    let notes = [
        (counts.tool_calls, format!("{calls}, {} with a result", counts.paired_results)),
        (counts.unpaired_results, format!("{unpaired} without a call")),
        (counts.skipped_records, format!("{skipped} not understood")),
        (counts.masked, format!("keys masked in {}", count(counts.masked, "turn"))),
        (counts.is_cut.into(), "its last record is unfinished".into()),
    ];
    let notes: String =
        notes.iter().filter(|(count, _)| *count > 0).map(|(_, note)| format!("; {note}")).collect();
    let turns = count(source.turns, "turn");
    format!("{file} is source {} ({}): {turns}, {added_turns} new{notes}", source.id, source.format)
}

async fn add(
    client: &Client,
    file: &std::path::Path,
    name: Option<&str>,
    sharing: &Sharing,
) -> memhold_client::Result<Uploaded> {
    let mut uploaded = memhold_dream::upload(client, file, name).await?;
    let source = &uploaded.source;
    let mut readers = uploaded.source.readers.clone();
    readers.extend(sharing.reader.iter().filter(|agent| !source.readers.contains(agent)).cloned());
    if readers != source.readers || (sharing.public && !source.public) {
        uploaded.source =
            client.share_source(source.id, readers, sharing.public || source.public).await?;
    }
    Ok(uploaded)
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let client = context.client()?;
    let json = context.json;
    match args.command {
        Command::Add { files, name, sharing } => {
            if let Some(file) = files.iter().find(|file| !file.is_file()) {
                let hint = "name files, such as DIR/*.jsonl; a pipe cannot be read twice";
                return Err(Error::usage(format!("{} is not a file", file.display()), hint));
            }
            let progress = output::progress(json, files.len());
            let mut refused = None;
            for file in progress.wrap_iter(files.iter()) {
                let shown = file.display().to_string();
                match add(&client, file, name.as_deref(), &sharing).await {
                    Ok(uploaded) => {
                        let mut fields = json!(uploaded);
                        fields["file"] = json!(shown);
                        let sentence = describe(&shown, &uploaded);
                        progress.suspend(|| output::result(json, &fields, &sentence))?;
                    }
                    Err(why) if why.stops_everything() => return Err(why.into()),
                    // One bad file does not stop the others.
                    Err(why) => {
                        let message = format!("{shown}: {}", why.message);
                        let why = Error::refused(why.reason, message, &why.hint);
                        if let Some(earlier) = refused.replace(why) {
                            earlier.report(json);
                        }
                    }
                }
            }
            refused.map_or(Ok(()), Err)
        }
        Command::Ls { limit } => {
            table::list(json, client.sources().await?, &limit, "No sources.").await
        }
        Command::Show { source, turns: first, limit } => {
            let source = client.source(&source).await?;
            if json && first.is_none() {
                return output::json(&source);
            }
            if !json {
                let names: Vec<_> = Source::HEADINGS.iter().map(|it| it.to_lowercase()).collect();
                let fields = names.iter().map(String::as_str).zip(source.cells());
                output::fields(&fields.collect::<Vec<_>>())?;
            }
            let mut turns = client.turns(&source.id.to_string(), first.unwrap_or(0)).await?;
            let mut count = 0;
            while count < limit.get()
                && let Some(found) = turns.next().await?
            {
                let bold = anstyle::Style::new().bold();
                let turn = &found.turn;
                let label = format!("{} {} {} {}", found.number, turn.kind, turn.tool, turn.time);
                output::line(&if json {
                    output::to_json(&found)
                } else {
                    let text = turn.text.replace("\r\n", "\n");
                    let text = output::lines(text.trim_end());
                    format!("\n{bold}{}{bold:#}\n{text}", inline(label.trim_end()))
                })?;
                count += 1;
            }
            Ok(())
        }
        Command::Search { query, source, limit } => {
            let turns = client.search_sources(&query, source.as_deref()).await?;
            table::list(json, turns, &limit, "No turn matches.").await
        }
        Command::Share { source, sharing } => {
            let id = client.source(&source).await?.id;
            let source = client.share_source(id, sharing.reader, sharing.public).await?;
            let sentence = format!("Source {} is shared with: {}", source.id, audience(&source));
            output::result(json, &source, &sentence)
        }
        Command::Purge { source } => {
            let id = client.source(&source).await?.id;
            let fields =
                json!({"id": id, "purged": true, "revision": client.purge_source(id).await?});
            output::result(json, &fields, &format!("Source {id} is erased."))
        }
    }
}
