//! Which locations clients may name.
//!
//! A LOCATION makes the server read and write with its own credentials, so it has to lie where the operator allows.
//! With `/data/` allowed and `/data/lake/tables/` denied, `/data/in/` passes. `/data/lake/` does not, since a VACUUM
//! there would reach the denied folder.

use levee_error::{Result, error};
use url::Url;

/// The folders that clients may use. All are URLs from [`crate::parse_location`], so `..` and links are resolved.
#[derive(Debug)]
pub struct LocationPolicy {
    /// A location must lie in one of these.
    pub allowed: Vec<Url>,
    /// These are refused even inside an allowed folder, and so is any folder that holds one.
    pub denied: Vec<Url>,
}

impl LocationPolicy {
    /// Fails with `InsufficientPermissions` unless the URL may be used. `written` is the client's own text for it.
    pub fn check(&self, url: &Url, written: &dyn std::fmt::Display) -> Result<()> {
        let inside = |inner: &Url, outer: &Url| inner.as_str().starts_with(outer.as_str());
        let overlaps = |denied: &Url| inside(url, denied) || inside(denied, url);
        if self.denied.iter().any(overlaps) || !self.allowed.iter().any(|allowed| inside(url, allowed)) {
            return Err(error!(InsufficientPermissions, "The location '{written}' is not open to Levee's clients.")
                .with_hint("Use external/ in the warehouse, or start the server with --allow-location PREFIX."));
        }
        Ok(())
    }
}
