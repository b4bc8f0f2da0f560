//! Several servers as one, over datafusion-distributed. This knows no table.
//!
//! - `members`: which of the peers are workers right now.
//! - `channels`: connections to them, which carry the secret.
//! - `port`: the worker's side, which demands it.

mod channels;
mod members;
mod options;
mod port;

pub use members::{Cluster, Members};
pub use options::{Options, Tls};
pub use port::Port;
pub use tonic::codegen::http::HeaderMap;
