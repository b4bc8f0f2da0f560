//! A bucket in memory, and one server's unreliable way to it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio_util::sync::CancellationToken;

/// A put that was given up on may still land, this long after.
pub(crate) const LATEST_LANDING: Duration = Duration::from_secs(8);

#[derive(Debug)]
pub(crate) struct Bucket {
    files: Mutex<BTreeMap<Path, (Bytes, ObjectMeta)>>,
    /// Every entry that a table's log ever had.
    history: Mutex<BTreeMap<Path, Bytes>>,
    /// Entries that were written again after they were deleted. A panic here would end only the task that put one.
    doubled: Mutex<Vec<Path>>,
    /// And the share of requests that go wrong.
    random: Mutex<(StdRng, f64)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Works,
    Fails,
    LandsAndFails,
    FailsAndLands,
    /// The server dies with the request on its way, or lost.
    Crashes {
        lands: bool,
    },
}

impl Bucket {
    pub(crate) fn new(seed: u64) -> Arc<Self> {
        Arc::new(Self {
            files: Mutex::default(),
            history: Mutex::default(),
            doubled: Mutex::default(),
            random: Mutex::new((StdRng::seed_from_u64(seed), 0.0)),
        })
    }

    pub(crate) fn misbehave(&self, share: f64) {
        self.random.lock().1 = share;
    }

    pub(crate) fn history(&self) -> BTreeMap<Path, Bytes> {
        assert_eq!(*self.doubled.lock(), [], "these were written twice");
        self.history.lock().clone()
    }

    fn delay(&self) -> Duration {
        let (random, share) = &mut *self.random.lock();
        let longest = if random.random_bool(*share / 4.0) { LATEST_LANDING.as_millis() as u64 } else { 30 };
        Duration::from_millis(random.random_range(0..longest))
    }

    fn fate(&self, is_put: bool) -> Fate {
        let (random, share) = &mut *self.random.lock();
        match random.random_bool(if is_put { *share } else { *share / 5.0 }).then(|| random.random_range(0..8)) {
            None => Fate::Works,
            Some(0 | 1) => Fate::Fails,
            Some(2 | 3) => Fate::LandsAndFails,
            Some(4 | 5) => Fate::FailsAndLands,
            Some(draw) => Fate::Crashes { lands: draw == 6 },
        }
    }

    fn put(&self, path: &Path, bytes: Bytes, mode: &PutMode) -> Result<PutResult> {
        let mut files = self.files.lock();
        if *mode == PutMode::Create && files.contains_key(path) {
            return Err(Error::AlreadyExists { path: path.to_string(), source: "taken".into() });
        }
        let erases = String::from_utf8_lossy(&bytes).contains(r#""operation":"ERASED""#);
        if path.as_ref().contains("_delta_log") && path.extension() == Some("json") && !erases {
            let earlier = self.history.lock().insert(path.clone(), bytes.clone());
            // A late copy of a put may bring back the first entry of a table that was given up before it had a name.
            let is_first = path.filename() == Some("00000000000000000000.json");
            self.doubled.lock().extend(earlier.filter(|earlier| !is_first || *earlier != bytes).map(|_| path.clone()));
        }
        let last_modified = chrono::DateTime::from_timestamp_micros(levee_store::now_micros()).unwrap();
        let meta =
            ObjectMeta { location: path.clone(), last_modified, size: bytes.len() as u64, e_tag: None, version: None };
        files.insert(path.clone(), (bytes, meta));
        Ok(PutResult { e_tag: None, version: None })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub bucket: Arc<Bucket>,
    pub crashed: CancellationToken,
}

impl Link {
    /// Nothing that a dead server's tasks ask for is ever done or answered.
    async fn request<T: Send + 'static>(
        &self,
        is_put: bool,
        act: impl FnOnce(&Bucket) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (bucket, fate) = (self.bucket.clone(), self.bucket.fate(is_put));
        if self.crashed.is_cancelled() {
            return std::future::pending().await;
        }
        tokio::time::sleep(bucket.delay()).await;
        let mut outcome = Err(Error::Generic { store: "simulated", source: "timed out".into() });
        match fate {
            Fate::Works => outcome = act(&bucket),
            Fate::LandsAndFails => drop(act(&bucket)),
            Fate::FailsAndLands | Fate::Crashes { lands: true } => drop(tokio::spawn(async move {
                tokio::time::sleep(bucket.delay()).await;
                act(&bucket).ok();
            })),
            Fate::Fails | Fate::Crashes { lands: false } => {}
        }
        if matches!(fate, Fate::Crashes { .. }) {
            self.crashed.cancel();
        }

        tokio::time::sleep(self.bucket.delay()).await;
        if self.crashed.is_cancelled() { std::future::pending().await } else { outcome }
    }
}

impl std::fmt::Display for Link {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("simulated")
    }
}

#[async_trait]
impl ObjectStore for Link {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let path = path.clone();
        self.request(true, move |bucket| bucket.put(&path, payload.into(), &options.mode)).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let wanted = path.clone();
        let found = self.request(false, move |bucket| Ok(bucket.files.lock().get(&wanted).cloned())).await?;
        let (bytes, meta) = found.ok_or_else(|| Error::NotFound { path: path.to_string(), source: "absent".into() })?;
        let range = options.range.map_or(0..meta.size, |range| range.as_range(meta.size).unwrap());
        let payload =
            GetResultPayload::Stream(stream::iter([Ok(bytes.slice(range.start as usize..range.end as usize))]).boxed());
        Ok(GetResult { payload, meta, range, attributes: Default::default() })
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (link, prefix) = (self.clone(), prefix.cloned().unwrap_or_default());
        let under = move |bucket: &Bucket| {
            let files = bucket.files.lock();
            Ok(files
                .values()
                .filter(|(_, meta)| meta.location.prefix_matches(&prefix))
                .map(|(_, meta)| Ok(meta.clone()))
                .collect::<Vec<_>>())
        };
        stream::once(async move { link.request(false, under).await.map(stream::iter) }).try_flatten().boxed()
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let link = self.clone();
        let delete = move |path: Path| {
            let link = link.clone();
            async move {
                link.request(true, move |bucket| {
                    Ok(bucket.files.lock().remove_entry(&path).map_or(path, |(path, _)| path))
                })
                .await
            }
        };
        paths.and_then(delete).boxed()
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        panic!("Levee lists whole folders")
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        panic!("Levee puts whole files")
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        panic!("Levee copies nothing")
    }
}
