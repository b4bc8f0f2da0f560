//! The `levee` command.

mod config;
mod serve;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A table server: Delta Lake tables behind the Postgres wire.
#[derive(Parser)]
#[command(name = "levee", version)]
enum Command {
    /// Serve a warehouse until interrupted.
    Serve(config::Flags),
}

fn main() -> ExitCode {
    let Command::Serve(flags) = Command::parse();
    match config::Settings::resolve(flags).and_then(serve::run) {
        Ok(()) => ExitCode::SUCCESS,
        Err(line) => {
            eprintln!("levee: {line}");
            ExitCode::FAILURE
        }
    }
}
