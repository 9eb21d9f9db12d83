//! The command line, and its commands. Each command has a file with its `Args` and a `run`
//! function, and a line in the table below, whose order is that of the help. Comments on `Args` are
//! that help, so changing one changes what users see.

use crate::{Context, Result};

/// Shared memory for fleets of AI agents: one owner per page, and no write lost in silence.
///
/// Exit codes: 0 done; 1 refused, or a check failed; 2 wrong usage; 3 unreachable, or outcome
/// unknown.
#[derive(clap::Parser)]
#[command(name = "memhold", version, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub context: Context,
}

macro_rules! commands {
    ($($variant:ident => $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub enum Command { $($variant($module::Args),)* }

        impl Command {
            pub async fn run(self, context: &Context) -> Result<()> {
                match self { $(Self::$variant(args) => $module::run(context, args).await,)* }
            }
        }
    };
}

mod agent;
mod append;
mod assign;
mod backup;
mod bench;
mod blame;
mod brief;
mod changes;
mod commit;
mod completions;
mod console;
mod demo;
mod demote;
mod diff;
mod dream;
mod edit;
mod export;
mod folder;
mod get;
mod grep;
mod history;
mod hook;
mod import;
mod invite;
mod join;
mod lease;
mod links;
mod log;
mod ls;
mod mcp;
mod mv;
mod owners;
mod pool;
mod pool_work;
mod promote;
mod promotions;
mod proposal;
mod propose;
mod purge;
mod put;
mod quiz;
mod restore;
mod retire;
mod revert;
mod rm;
mod run;
mod search;
mod serve;
mod setup;
mod source;
mod status;
mod stop;
mod sync;
mod table;
mod trace;
mod unassign;
mod undo;
mod verify;
mod watch;

commands! {
    Serve => serve,
    Stop => stop,
    Status => status,
    Console => console,
    Demo => demo,
    Agent => agent,
    Invite => invite,
    Join => join,
    Run => run,
    Assign => assign,
    Unassign => unassign,
    Owners => owners,
    Folder => folder,
    Pool => pool,
    Get => get,
    Ls => ls,
    Put => put,
    Append => append,
    Edit => edit,
    Mv => mv,
    Rm => rm,
    Revert => revert,
    Commit => commit,
    Lease => lease,
    Watch => watch,
    Log => log,
    Changes => changes,
    History => history,
    Diff => diff,
    Blame => blame,
    Import => import,
    Export => export,
    Sync => sync,
    Search => search,
    Grep => grep,
    Links => links,
    Brief => brief,
    Promote => promote,
    Demote => demote,
    Promotions => promotions,
    Table => table,
    Trace => trace,
    Undo => undo,
    Purge => purge,
    Propose => propose,
    Proposal => proposal,
    Source => source,
    Dream => dream,
    Quiz => quiz,
    Mcp => mcp,
    Hook => hook,
    Setup => setup,
    Backup => backup,
    Restore => restore,
    Verify => verify,
    Bench => bench,
    Completions => completions,
}

impl Command {
    pub fn needs_threads(&self) -> bool {
        matches!(self, Self::Serve(_) | Self::Demo(_))
    }
}
