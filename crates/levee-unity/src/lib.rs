//! The reading half of Unity Catalog's REST API, by which other engines find a table's folder from its name.
//!
//! ```text
//! request ──▶ routes: limits ──▶ caller: token ──▶ answers: what the user may SELECT ──▶ shapes: JSON
//! ```
//!
//! It hands out no keys and no rows. A reader brings its own keys to the store, and opens the Delta log itself.

mod answers;
mod caller;
mod failure;
mod paging;
mod routes;
mod shapes;

pub use routes::{needs_tls, routes};
