//! Runs the same work in turn on memhold and its peers: `cargo bench --bench peers`.
//! `docs/performance.md` gives the method.

mod ceiling;
mod etcd;
#[path = "../../client/cli/commands/bench/load.rs"]
mod load;
mod memhold;
mod postgres;
mod report;
mod server;
mod valkey;

use std::time::Duration;

use clap::Parser;

use self::load::{Measured, Tried};
use self::report::Runs;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How long each client set-up is tried, to pick the best.
const TRIAL: Duration = Duration::from_secs(1);
const WATCHERS: usize = 1000;
const WATCHED_WRITES_PER_SECOND: u32 = 100;

#[derive(Parser)]
struct Args {
    /// Run only the works whose names contain one of these
    works: Vec<String>,
    /// The length of each run
    #[arg(long, default_value_t = 10.0)]
    seconds: f64,
    /// How many runs each median is taken over
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Compare memhold on PostgreSQL with PostgreSQL alone, and leave the others out
    #[arg(long)]
    on_postgres: bool,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
    #[arg(long, hide = true)]
    serve_nothing: Option<u16>,
}

#[derive(Clone, Copy, PartialEq)]
enum Work {
    Write { writers: usize, bytes: usize, is_unary: bool },
    Read { readers: usize, bytes: usize },
    Watch,
}

const WORKS: [(&str, Work); 6] = [
    ("write-1k", Work::Write { writers: 64, bytes: 1024, is_unary: false }),
    ("write-8k", Work::Write { writers: 64, bytes: 8192, is_unary: false }),
    ("write-unary", Work::Write { writers: 64, bytes: 1024, is_unary: true }),
    ("write-alone", Work::Write { writers: 1, bytes: 1024, is_unary: false }),
    ("read", Work::Read { readers: 64, bytes: 1024 }),
    ("watch", Work::Watch),
];

impl Work {
    fn workers(self) -> usize {
        match self {
            Self::Write { writers: workers, .. } | Self::Read { readers: workers, .. } => workers,
            Self::Watch => WATCHERS,
        }
    }

    /// Writes or reads.
    async fn on(self, stores: &[impl load::Store], span: Duration) -> Tried<Measured> {
        match self {
            Self::Write { writers, bytes, .. } => load::writes(stores, writers, bytes, span).await,
            Self::Read { readers, bytes } => load::reads(stores, readers, bytes, span).await,
            Self::Watch => Err("it has no watch".into()),
        }
    }

    /// Higher is better.
    fn score(self, measured: &Measured) -> f64 {
        if self == Self::Watch { 1.0 / measured.p99_us as f64 } else { measured.per_second as f64 }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum System {
    Memhold,
    Etcd,
    Postgres,
    Valkey,
    Ceiling,
    MemholdOnPostgres,
}

impl System {
    const ALL: [Self; 5] = [Self::Memhold, Self::Etcd, Self::Postgres, Self::Valkey, Self::Ceiling];

    fn name(self) -> &'static str {
        [
            "memhold",
            "etcd",
            "PostgreSQL",
            "Valkey or Redis",
            "tonic doing nothing",
            "memhold on PostgreSQL",
        ][self as usize]
    }

    /// An error if it is not installed.
    fn version(self) -> Tried<String> {
        match self {
            Self::Memhold | Self::MemholdOnPostgres => server::version(memhold::PROGRAM.as_ref()),
            Self::Etcd => server::version(&etcd::program()?),
            Self::Postgres => server::version(&postgres::program("postgres")?),
            Self::Valkey => server::version(&valkey::program()?),
            Self::Ceiling => Ok("the tonic that memhold is built with".into()),
        }
    }

    fn does(self, work: Work) -> bool {
        let is_for_grpc = matches!(work, Work::Watch | Work::Write { is_unary: true, .. });
        match self {
            Self::Memhold | Self::MemholdOnPostgres | Self::Etcd => true,
            Self::Postgres | Self::Valkey => !is_for_grpc,
            Self::Ceiling => work != Work::Watch,
        }
    }

    /// On a new server with an empty store.
    async fn run(self, work: Work, connections: usize, span: Duration) -> Tried<Measured> {
        let measured = match self {
            Self::Memhold => memhold::run(work, connections, span, ""),
            Self::MemholdOnPostgres => postgres::run_under(work, connections, span).await,
            Self::Etcd => etcd::run(work, connections, span).await,
            Self::Postgres => postgres::run(work, connections, span).await,
            Self::Valkey => valkey::run(work, connections, span).await,
            Self::Ceiling => ceiling::run(work, connections, span).await,
        };
        // The next run is not to pay for this one's dirty pages.
        rustix::fs::sync();
        measured.map_err(|failure| format!("{}: {failure}", self.name()).into())
    }

    /// The number of connections on which it does the work best.
    async fn set_up(self, work: Work, span: Duration) -> Tried<usize> {
        let choices = [1, 4, 16, 64].into_iter().filter(|count| *count <= work.workers());
        let mut best = (1, 0.0);
        for connections in choices.filter(|_| work.workers() > 1) {
            let score = work.score(&self.run(work, connections, span.min(TRIAL)).await?);
            best = if score > best.1 { (connections, score) } else { best };
        }
        Ok(best.0)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Tried<()> {
    let args = Args::parse();
    if let Some(port) = args.serve_nothing {
        return ceiling::serve(port).await;
    }
    let span = Duration::try_from_secs_f64(args.seconds)?;
    let is_wanted =
        |name: &str| args.works.is_empty() || args.works.iter().any(|w| name.contains(w));
    if !WORKS.iter().any(|(name, _)| is_wanted(name)) {
        return Err(format!("the works are {}", WORKS.map(|(name, _)| name).join(", ")).into());
    }

    println!(
        "{} cores; medians of {} runs of {span:?}\n",
        std::thread::available_parallelism()?,
        args.rounds
    );
    let mut systems = Vec::new();
    let pair = [System::MemholdOnPostgres, System::Postgres];
    for &system in if args.on_postgres { &pair[..] } else { &System::ALL } {
        let version = system.version().inspect(|_| systems.push(system));
        println!(
            "- {}: {}",
            system.name(),
            version.unwrap_or_else(|why| format!("MISSING, {why}"))
        );
    }
    for (name, work) in WORKS.into_iter().filter(|(name, _)| is_wanted(name)) {
        let mut all = Vec::new();
        for &system in systems.iter().filter(|system| system.does(work)) {
            let connections = system.set_up(work, span).await?;
            all.push(Runs { system, connections, runs: Vec::new() });
        }
        // Taking turns spreads the machine's moods over all of them.
        for _ in 0..args.rounds {
            for each in &mut all {
                each.runs.push(each.system.run(work, each.connections, span).await?);
            }
        }
        report::print(name, &all);
    }
    Ok(())
}
