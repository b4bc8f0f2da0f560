//! A folder in a store, and the few requests that Levee makes of one.
//!
//! Every request passes through here, so this is where requests are counted, the location policy is applied, and a
//! store's errors become Levee's. A missing file is `FileNotFound`, a full disk is `DiskFull`, and any other failure is
//! `Storage`, with credentials removed from its text.

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use levee_error::{Result, error};
use levee_metrics::METRICS;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tokio::sync::OnceCell;
use url::Url;

use crate::LocationPolicy;
use crate::failure::{absent_as_none, store_error};
use crate::location::store_for;
use crate::probe::{Probed, Probes};

/// A probe does not fetch a file that is larger than this.
const MAX_PROBED_BYTES: u64 = 4 << 20;

/// A folder on a disk or in a bucket. Clones share the store's client.
///
/// A request fails with `FileNotFound` if its file is missing, and with `Storage` if the store fails. Under a
/// [`LocationPolicy`], it fails with `InsufficientPermissions` if a link leads where the policy does not allow.
#[derive(Clone, Debug)]
pub struct Folder {
    store: Arc<dyn ObjectStore>,
    root: Path,
    url: Url,
    /// Set for a folder that others write to, where a link may lead anywhere.
    pub(crate) policy: Option<Arc<LocationPolicy>>,
    probes: Arc<Probes>,
    /// Set once the store has refused a second create here.
    pub(crate) verified: Arc<OnceCell<()>>,
}

/// Another server reaches it with its own credentials, and under the same policy.
impl Serialize for Folder {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let texts = |urls: &[Url]| urls.iter().map(Url::to_string).collect::<Vec<_>>();
        (self.url.as_str(), self.policy.as_ref().map(|policy| (texts(&policy.allowed), texts(&policy.denied))))
            .serialize(out)
    }
}

impl<'de> Deserialize<'de> for Folder {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let (url, policy): (String, Option<[Vec<String>; 2]>) = Deserialize::deserialize(from)?;
        let parse = |text: &String| Url::parse(text).map_err(D::Error::custom);
        let all = |texts: &[String]| texts.iter().map(parse).collect::<Result<_, _>>();
        let folder = Self::open(parse(&url)?).map_err(D::Error::custom)?;
        let Some([allowed, denied]) = policy else { return Ok(folder) };
        Ok(folder.with_policy(Arc::new(LocationPolicy { allowed: all(&allowed)?, denied: all(&denied)? })))
    }
}

impl Folder {
    /// The folder at a URL from [`crate::parse_location`]. This makes no request, and the folder need not exist.
    ///
    /// Fails if there is no store for the URL's scheme, or if the store's variables are incomplete.
    pub fn open(url: Url) -> Result<Self> {
        Self::in_store(store_for(&url)?, url)
    }

    /// The folder at a URL's path in a given store. Fails if that path is not a valid object name.
    pub fn in_store(store: Arc<dyn ObjectStore>, url: Url) -> Result<Self> {
        let root = Path::from_url_path(url.path()).map_err(|cause| error!(InvalidValue, "{cause}"))?;
        Ok(Self { store, root, url, policy: None, probes: Arc::default(), verified: Arc::default() })
    }

    /// Limits this folder, and all that are derived from it, to what a policy allows.
    pub fn with_policy(self, policy: Arc<LocationPolicy>) -> Self {
        Self { policy: Some(policy), ..self }
    }

    /// Refuses a relative path that the policy does not allow.
    pub fn check_allowed(&self, relative: &str) -> Result<()> {
        let url = crate::parse_location(&format!("{}/{relative}", self.location()))?;
        self.policy.iter().try_for_each(|policy| policy.check(&url, &relative))
    }

    /// The store for one request, unless a link leads to a place that the policy does not allow.
    pub(crate) fn store_for_request(&self, kind: &str, path: &Path) -> Result<&dyn ObjectStore> {
        METRICS.store_requests.with_label_values(&[kind]).inc();
        if let Some(policy) = self.policy.as_ref().filter(|_| self.is_local()) {
            let file = format!("/{path}");
            policy.check(&crate::parse_location(&file)?, &file)?;
        }
        Ok(&*self.store)
    }

    /// Another folder, through this one's store if that holds it.
    pub fn sibling(&self, url: Url) -> Result<Self> {
        let sibling = if self.is_same_store(&url) { Self::in_store(self.store.clone(), url) } else { Self::open(url) };
        Ok(Self { policy: self.policy.clone(), ..sibling? })
    }

    fn is_same_store(&self, url: &Url) -> bool {
        url.scheme() == self.url.scheme() && url.authority() == self.url.authority()
    }

    /// The folder at a relative path of plain names.
    pub fn child(&self, relative: &str) -> Result<Self> {
        self.sibling(self.url.join(&format!("{relative}/")).map_err(|cause| error!(InvalidValue, "{cause}"))?)
    }

    /// Whether the folder is on this machine's file system, where requests are cheap and never in flight.
    pub fn is_local(&self) -> bool {
        self.url.scheme() == "file"
    }

    /// The folder's URL, which ends in `/`.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The location as other programs take it: a plain path, or a URL.
    pub fn location(&self) -> String {
        let local = self.url.to_file_path().ok().filter(|_| self.is_local());
        local.map_or_else(|| self.url.to_string(), |path| path.display().to_string()).trim_end_matches('/').to_owned()
    }

    /// A file of this folder's store as other programs take it: a plain path, or a URL.
    pub fn location_of(&self, path: &Path) -> String {
        format!("{}/{path}", if self.is_local() { "" } else { &self.url[..url::Position::BeforePath] })
    }

    /// The file that has the folder's own name, if there is one: a location may name either.
    ///
    /// An empty object does not count, since some programs keep one for each folder.
    pub async fn as_file(&self) -> Result<Option<ObjectMeta>> {
        let found = if self.root.is_root() { None } else { self.head(&self.root).await? };
        Ok(found.filter(|file| file.size > 0 || self.is_local()))
    }

    pub(crate) fn own_path(&self) -> &Path {
        &self.root
    }

    /// The folders that hold this one, from the nearest on, as far as its policy allows.
    pub fn ancestors(&self) -> Vec<Self> {
        let urls =
            std::iter::successors(Some(self.url.clone()), |url| url.join("..").ok().filter(|parent| parent != url));
        let is_allowed = |url: &Url| self.policy.iter().all(|policy| policy.check(url, url).is_ok());
        urls.skip(1).take_while(is_allowed).filter_map(|url| self.sibling(url).ok()).collect()
    }

    /// The file at a relative path of plain names.
    pub fn file(&self, relative: &str) -> Path {
        self.root.parts().chain(relative.split('/').map(Into::into)).collect()
    }

    /// The file that a log names by a URI. One outside this folder is refused, so that a log cannot reach further
    /// than its table's location may.
    pub fn resolve(&self, uri: &str) -> Result<Path> {
        let absolute = Url::parse(uri).ok().filter(|url| !url.cannot_be_a_base());
        let path = match absolute {
            Some(url) if self.is_same_store(&url) => Path::from_url_path(url.path()).ok(),
            Some(_) => None,
            None if uri.starts_with('/') => Path::from_url_path(uri).ok(),
            None => Path::from_url_path(format!("{}{uri}", self.url.path())).ok(),
        };
        path.filter(|path| path.prefix_matches(&self.root))
            .ok_or_else(|| error!(Unsupported, "The log names {uri}, which is outside {}.", self.location()))
    }

    /// The names that lead from this folder to a file in it.
    pub fn relative(&self, path: &Path) -> Vec<String> {
        path.prefix_match(&self.root).into_iter().flatten().map(|part| part.as_ref().to_owned()).collect()
    }

    /// A file's whole content.
    pub async fn get(&self, path: &Path) -> Result<Bytes> {
        self.store_for_request("get", path)?.get(path).await.map_err(store_error)?.bytes().await.map_err(store_error)
    }

    /// Only "not found" means absent: a refusal or a timeout is an error.
    pub async fn get_if_present(&self, path: &Path) -> Result<Option<Bytes>> {
        absent_as_none(self.get(path).await)
    }

    /// Looks for a file, and fetches it if it is small. Concurrent callers share requests to a remote store, but the
    /// answer is never older than the call.
    pub async fn probe(&self, path: &Path) -> Result<Probed> {
        if self.is_local() {
            return self.probe_alone(path).await;
        }
        let request = || {
            let folder = self.clone();
            let path = path.clone();
            Box::pin(async move { folder.probe_alone(&path).await }) as _
        };
        self.probes.join(path, request).await
    }

    async fn probe_alone(&self, path: &Path) -> Result<Probed> {
        match absent_as_none(self.store_for_request("get", path)?.get(path).await.map_err(store_error))? {
            None => Ok(Probed::Absent),
            Some(found) if found.meta.size > MAX_PROBED_BYTES => Ok(Probed::Large),
            Some(found) => found.bytes().await.map(Probed::Small).map_err(store_error),
        }
    }

    /// Makes durable the files that can be seen directly in this folder.
    ///
    /// On a disk a file is visible just before its writer has synced its name. Whoever builds on it elsewhere must not
    /// get ahead of that.
    pub async fn sync(&self) -> Result<()> {
        if self.is_local() { self.make_durable(&self.root).await } else { Ok(()) }
    }

    /// Syncs a file or a directory of a disk.
    pub(crate) async fn make_durable(&self, path: &Path) -> Result<()> {
        let mut options = GetOptions { head: true, ..GetOptions::default() };
        options.extensions.insert(crate::disk::MakeDurable);
        absent_as_none(self.store.get_opts(path, options).await.map_err(store_error)).map(drop)
    }

    /// The bytes in each of these ranges of a file, in the same order.
    pub async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.store_for_request("get", path)?.get_ranges(path, ranges).await.map_err(store_error)
    }

    /// A file's size and time, or nothing if it is absent.
    pub async fn head(&self, path: &Path) -> Result<Option<ObjectMeta>> {
        absent_as_none(self.store_for_request("head", path)?.head(path).await.map_err(store_error))
    }

    /// Writes a file atomically, in place of any that is there.
    pub async fn put(&self, path: &Path, bytes: Bytes) -> Result<()> {
        self.store_for_request("put", path)?.put(path, bytes.into()).await.map(drop).map_err(store_error)
    }

    /// Every file at any depth, in order of path.
    pub async fn list(&self) -> Result<Vec<ObjectMeta>> {
        self.list_after(&self.root).await
    }

    /// The files at any depth whose paths sort after `offset`, in order of path.
    pub async fn list_after(&self, offset: &Path) -> Result<Vec<ObjectMeta>> {
        let mut files: Vec<_> = self.scan_after(offset).try_collect().await?;
        files.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(files)
    }

    /// The same files in any order, as they are found.
    pub fn scan_after(&self, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        METRICS.store_requests.with_label_values(&["list"]).inc();
        self.store.list_with_offset(Some(&self.root), offset).map_err(store_error).boxed()
    }

    /// The names of the folders directly in this one.
    pub async fn subfolders(&self) -> Result<Vec<String>> {
        METRICS.store_requests.with_label_values(&["list"]).inc();
        let listing = self.store.list_with_delimiter(Some(&self.root)).await.map_err(store_error)?;
        Ok(listing.common_prefixes.iter().filter_map(|folder| folder.filename().map(str::to_owned)).collect())
    }

    /// On a disk, removes what no listing shows: empty folders, this one included, and the hidden files of writes that
    /// began before a moment and never ended.
    pub async fn remove_unlisted(&self, before: SystemTime) -> Result<()> {
        let Some(root) = self.url.to_file_path().ok().filter(|root| self.is_local() && root.is_dir()) else {
            return Ok(());
        };
        let removed = tokio::task::spawn_blocking(move || crate::steps::remove_unlisted(&root, before)).await;
        let removed = removed.map_err(std::io::Error::from).flatten();
        removed.map_err(|cause| error!(Storage, "Cannot tidy {}: {cause}.", self.location()))
    }

    /// Deletes files. One that is already gone is no error.
    pub async fn delete(&self, paths: Vec<Path>) -> Result<()> {
        paths.iter().try_for_each(|path| self.store_for_request("delete", path).map(drop))?;
        let mut outcomes = self.store.delete_stream(stream::iter(paths).map(Ok).boxed());
        while let Some(outcome) = outcomes.next().await {
            absent_as_none(outcome.map_err(store_error))?;
        }
        Ok(())
    }
}

/// How far a file has been streamed.
#[cfg(test)]
mod tests {
    use super::*;

    fn folder(directory: &tempfile::TempDir) -> Folder {
        Folder::open(crate::parse_location(directory.path().join("a b%").to_str().unwrap()).unwrap()).unwrap()
    }

    #[test]
    fn a_log_cannot_name_a_file_outside_its_table() {
        let directory = tempfile::tempdir().unwrap();
        let folder = folder(&directory);
        assert_eq!(folder.relative(&folder.resolve("p=a%253Ab/x").unwrap()), ["p=a%3Ab", "x"]);
        assert!(folder.resolve(&format!("{}x", folder.url())).is_ok());
        for outside in ["../x", "%2E%2E/x", "/etc/passwd", "file:///etc/passwd", "s3://bucket/x"] {
            assert!(folder.resolve(outside).is_err(), "{outside}");
        }
    }
}
