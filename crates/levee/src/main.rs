//! The `levee` command.

mod allocator;
mod config;
mod http;
mod serve;

use std::process::ExitCode;

use clap::Parser;

/// A table server: Delta Lake tables behind the Postgres wire.
#[derive(Parser)]
#[command(name = "levee", version)]
enum Command {
    /// Serve a warehouse until interrupted.
    Serve(Box<config::Flags>),
    /// Read a password from standard input, and print its hash for the configuration file.
    HashPassword,
    /// Ask a running server whether it is healthy.
    Health {
        /// The server's --http address
        #[arg(long, env = "LEVEE_HTTP", value_name = "ADDRESS")]
        http: String,
    },
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Serve(flags) => config::Settings::resolve(*flags).and_then(serve::run),
        Command::HashPassword => hash_password(),
        Command::Health { http } => http::ask_health(&http),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(line) => {
            eprintln!("levee: {line}");
            ExitCode::FAILURE
        }
    }
}

fn hash_password() -> Result<(), String> {
    let line =
        std::io::stdin().lines().next().transpose().map_err(|cause| format!("cannot read the password: {cause}"))?;
    let password =
        line.filter(|password| !password.is_empty()).ok_or("give the password as a line on standard input")?;
    println!("{}", String::from(levee_catalog::Verifier::of_password(&password)));
    Ok(())
}
