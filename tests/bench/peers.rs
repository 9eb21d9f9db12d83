//! Runs the same work in turn on memhold and its peers: `cargo bench --bench peers`.
//! `docs/performance.md` gives the method.

mod ceiling;
mod etcd;
#[path = "../../client/cli/commands/bench/load.rs"]
mod load;
mod memhold;
mod postgres;
mod python;
mod report;
mod server;
mod valkey;
mod work;

use std::time::Duration;

use clap::Parser;

use self::load::{Measured, Tried};
use self::report::Runs;
use self::work::{Kind, WORKS, Work};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How long each client set-up is tried, to pick the best.
const TRIAL: Duration = Duration::from_secs(1);

#[derive(Parser)]
struct Args {
    /// Run only the works with these names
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
            Self::Etcd => etcd::version(),
            Self::Postgres => server::version(&postgres::program("postgres")?),
            Self::Valkey => server::version(&valkey::program()?),
            Self::Ceiling => Ok("the tonic that memhold is built with".into()),
        }
    }

    fn does(self, work: Work) -> bool {
        let is_aged = !work.warm_up.is_zero();
        match self {
            Self::Memhold => true,
            Self::MemholdOnPostgres => !is_aged && !work.is_in_python,
            Self::Etcd => !is_aged,
            Self::Postgres | Self::Valkey => !is_aged && work.kind != Kind::Watch,
            Self::Ceiling => !is_aged && work.kind != Kind::Watch && !work.is_in_python,
        }
    }

    /// On a new server with an empty store.
    async fn run(self, work: Work, connections: usize, span: Duration) -> Tried<Measured> {
        let measured = match self {
            Self::Memhold if work.is_in_python => memhold::run_python(work, connections, span),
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
        let choices = work.connections();
        if let [only] = choices[..] {
            return Ok(only);
        }
        let mut best = (1, 0.0);
        for connections in choices {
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
    let names = WORKS.map(|work| work.name);
    if let Some(unknown) = args.works.iter().find(|name| !names.contains(&name.as_str())) {
        return Err(format!("there is no work {unknown}, only {}", names.join(", ")).into());
    }
    let is_wanted =
        |work: &Work| args.works.is_empty() || args.works.iter().any(|it| it == work.name);
    let mut works = Vec::from_iter(WORKS.into_iter().filter(is_wanted));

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
    if works.iter().any(|work| work.is_in_python) {
        let versions = python::versions().inspect_err(|_| works.retain(|work| !work.is_in_python));
        println!("- Python: {}", versions.unwrap_or_else(|why| format!("MISSING, {why}")));
    }
    for work in works.into_iter().filter(|work| systems.first().is_some_and(|it| it.does(*work))) {
        let mut all = Vec::new();
        for &system in systems.iter().filter(|system| system.does(work)) {
            let connections = system.set_up(work, span).await?;
            all.push(Runs { system, connections, runs: Vec::new() });
        }
        // Taking turns spreads the machine's moods over all of them.
        for _ in 0..if work.warm_up.is_zero() { args.rounds } else { 1 } {
            for each in &mut all {
                each.runs.push(each.system.run(work, each.connections, span).await?);
            }
        }
        report::print(work.name, &all);
    }
    Ok(())
}
