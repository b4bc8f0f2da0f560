//! From a location as a user writes it to a URL that can be compared, and to the store that holds it.

use std::path::{Component, PathBuf};
use std::sync::Arc;

use levee_error::{Result, error, refuse};
use object_store::ObjectStore;
use url::Url;

use crate::DurableDisk;

/// A folder's URL, ending in `/`. A local path is made absolute, with `..` and links resolved.
///
/// Fails with `InvalidValue` for a URL that holds a password or a query, since a location is shown to every user.
pub fn parse_location(location: &str) -> Result<Url> {
    let invalid =
        |cause: &dyn std::fmt::Display| error!(InvalidValue, "The location '{location}' is unusable: {cause}.");
    let local = match Url::parse(location) {
        Ok(url) if url.scheme() == "file" => url.to_file_path().map_err(|()| invalid(&"it names another host"))?,
        Ok(url) if url.password().is_some() || (url.has_host() && url.query().is_some()) => {
            refuse!(
                InvalidValue,
                "A location holds no password and no `?`; credentials come from the server's variables."
            )
        }
        Ok(mut url) if url.has_host() => {
            url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
            return Ok(url);
        }
        _ => PathBuf::from(location),
    };
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(local).map_err(|cause| invalid(&cause))?.components() {
        if component == Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(component);
        if resolved.is_symlink() {
            resolved = resolved.canonicalize().map_err(|cause| invalid(&cause))?;
        }
    }
    Url::from_directory_path(resolved).map_err(|()| invalid(&"it is not a path"))
}

pub(crate) fn store_for(url: &Url) -> Result<Arc<dyn ObjectStore>> {
    if url.scheme() == "file" { Ok(Arc::new(DurableDisk::default())) } else { crate::cloud::client(url) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parents_and_links_are_resolved_even_where_nothing_exists_yet() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().canonicalize().unwrap();
        std::fs::create_dir_all(root.join("out/side")).unwrap();
        std::os::unix::fs::symlink(root.join("out/side"), root.join("link")).unwrap();
        let resolved = parse_location(root.join("new/../link/../x").to_str().unwrap()).unwrap();
        assert_eq!(resolved, Url::from_directory_path(root.join("out/x")).unwrap());
    }
}
