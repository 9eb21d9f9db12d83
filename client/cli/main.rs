//! The `memhold` binary. It only chooses the allocator: the command line itself is in `lib.rs`.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    memhold_cli::main()
}
