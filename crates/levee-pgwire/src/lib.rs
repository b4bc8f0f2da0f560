//! The Postgres protocol, over pgwire's messages.
//!
//! [`serve`] gives each client a `Connection`, which reads one message at a time: `simple` and `extended` handle the
//! two ways of sending a statement, and `copy` the third.

mod connection;
mod copy;
mod extended;
mod listener;
mod login;
mod portal;
mod results;
mod server;
mod simple;
mod socket;
mod startup;
mod tls;

pub use listener::serve;
pub use login::{Account, Accounts, Verifier};
pub use server::Options;
pub use tls::Tls;
