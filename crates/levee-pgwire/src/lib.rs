//! The Postgres protocol, over pgwire's messages.
//!
//! ```text
//! listener ──▶ startup: TLS, login ──▶ connection ──▶ simple, extended or copy ──▶ results
//! ```
//!
//! [`serve`] gives each client a task that reads one message at a time and calls its session in the engine. Results are
//! sent batch by batch, so a slow client holds up its own query and does not fill the server's memory.

mod connection;
mod copy;
mod extended;
mod listener;
mod login;
mod portal;
mod prepared;
mod results;
mod server;
mod simple;
mod socket;
mod startup;
mod tls;

pub use listener::serve;
pub use server::Options;
pub use tls::Tls;
