//! Where the locations that clients name may lie.

use levee_error::{Result, error};
use url::Url;

/// Folders as URLs from [`crate::parse_location`], so that `..` and links are already resolved.
#[derive(Debug)]
pub struct LocationPolicy {
    pub allowed: Vec<Url>,
    /// These stay closed even inside an open one, and so does any folder that holds one.
    pub denied: Vec<Url>,
}

impl LocationPolicy {
    /// `written` is how the client knows the place.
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
