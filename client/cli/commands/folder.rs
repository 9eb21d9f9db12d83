//! `memhold folder`: sets or shows a folder's settings. Either way it prints those in force.

use clap::builder::BoolishValueParser;
use memhold_client::{Folder, FolderSettings, Reason};
use serde_json::json;

use crate::{Context, Result, output};

/// Set or show the rules for a folder's pages
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Change a folder's settings, which hold in its subfolders unless they have their own
    Set {
        folder: String,
        #[command(flatten)]
        settings: SettingFlags,
    },
    /// Show a folder's owner and the settings in force
    Show { folder: String },
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
struct SettingFlags {
    /// Refuse changes that are not made under a lease
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    require_leases: Option<bool>,
    /// Refuse to let a page grow past this
    #[arg(long, value_name = "N")]
    max_page_bytes: Option<u32>,
    /// Take page text that holds what looks like a key
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    allow_secrets: Option<bool>,
    /// Hide it from all but its owner, the owner's own agents and admin, whatever the grants
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    private: Option<bool>,
    /// Let any agent with `write` here append to pages that it does not own
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    accept_appends: Option<bool>,
    /// First drop all of the folder's own settings
    #[arg(long)]
    reset: bool,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let client = context.client()?;
    let (Command::Set { folder, .. } | Command::Show { folder }) = &args.command;
    if let Command::Set { settings: flags, .. } = &args.command {
        let settings = FolderSettings::default()
            .require_leases(flags.require_leases)
            .max_page_bytes(flags.max_page_bytes)
            .allow_secrets(flags.allow_secrets)
            .private(flags.private)
            .accept_appends(flags.accept_appends);
        if flags.reset {
            client.reset_folder(folder, settings).await
        } else {
            client.set_folder(folder, settings).await
        }?;
    }
    let was_hidden =
        matches!(&args.command, Command::Set { settings, .. } if settings.private == Some(true));
    let folder = match client.folder(folder).await {
        Err(why) if was_hidden && why.reason == Reason::Forbidden => {
            let sentence =
                format!("{folder} is now private. It is another's, so you can no longer read it.");
            return output::result(
                context.json,
                &json!({"folder": folder, "private": true}),
                &sentence,
            );
        }
        folder => folder?,
    };
    if context.json {
        return output::json(&folder);
    }
    let Folder { folder, owner, effective, own, .. } = folder;
    output::fields(&[
        ("folder", folder),
        ("owner", output::or_dash(owner)),
        ("require leases", setting(effective.require_leases, own.require_leases)),
        ("max page bytes", setting(effective.max_page_bytes, own.max_page_bytes)),
        ("allow secrets", setting(effective.allow_secrets, own.allow_secrets)),
        ("private", setting(effective.private, own.private)),
        ("accept appends", setting(effective.accept_appends, own.accept_appends)),
    ])
}

fn setting<T: ToString>(effective: Option<T>, own: Option<T>) -> String {
    output::or_dash(effective) + if own.is_some() { " (set here)" } else { "" }
}
