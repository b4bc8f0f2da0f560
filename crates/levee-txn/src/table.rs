//! One table as this server knows it: its latest snapshot, kept fresh by one probe of the store.
//!
//! The server caches the last version that it has seen, the *tip*. If the entry after the tip is absent, the tip is
//! current; otherwise that entry is applied and the next is probed for. The cost does not grow with the table's
//! history.
//!
//! An absent entry proves that only if log clean-up cannot have deleted it. So a tip is *trusted* for a few minutes
//! after it was last confirmed, and after that the log is listed again.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use levee_catalog::Journal;
use levee_delta::{Checkpointer, Commit, Log, Snapshot, Version};
use levee_error::{Class, Result, error};
use levee_memory::Cached;
use levee_schema::Definition;
use levee_store::now_millis;
use parking_lot::Mutex;
use uuid::Uuid;

use crate::Counter;
use crate::authorship::{Authors, Authorship};
use crate::pins::Pins;
use crate::queue::Queue;

/// Log clean-up can delete the entry after a tip that has not been seen for long, and then its absence lies.
/// This is far below [`Log::MIN_ENTRY_AGE`].
const MAX_TIP_AGE: Duration = Duration::from_secs(5 * 60);
/// After this many entries, a remote log is listed. One at a time, a reader might never catch up with a busy writer.
const MAX_PROBES: usize = 3;
const RECENT_COMMITS: usize = 256;
const RECENT_BYTES: usize = 16 << 20;
/// What a table takes in memory before it has a column or a file.
const HANDLE_BYTES: usize = 12 << 10;

/// A server's handle on one Delta table: its cached snapshot and its committer.
///
/// A statement gets its snapshot from [`crate::Transaction::table`]. Work outside a transaction chooses one of three:
///
/// | Method | Shows | Costs |
/// |---|---|---|
/// | [`Self::cached_snapshot`] | What this server last saw | No request |
/// | [`Self::committed_snapshot`] | Every committed transaction | A probe of the catalog and of the log |
/// | [`Self::resolved_snapshot`] | The same, with no prepare pending | A probe, and perhaps a wait |
#[derive(Debug)]
pub struct Table {
    /// The table's log. Only the committer may write entries to it.
    pub log: Log,
    /// VACUUM holds this exclusively. Compaction and RESTORE share it, since they are about to commit files that no
    /// current version names.
    pub vacuum_lock: Arc<tokio::sync::RwLock<()>>,
    /// Whether other programs may delete the table and make another in its place.
    pub(crate) external: bool,
    pub(crate) journal: Arc<Journal>,
    tip: Mutex<Option<Tip>>,
    /// How many puts of an entry this server has started.
    puts: AtomicU64,
    loading: tokio::sync::Mutex<()>,
    pub(crate) queue: Mutex<Queue>,
    /// Held by the job whose turn at the log it is.
    pub(crate) put_lock: Arc<tokio::sync::Mutex<()>>,
    pub(crate) pins: tokio::sync::Mutex<Pins>,
    /// The counts of the identity columns that Databricks has made.
    pub(crate) counters: Mutex<HashMap<Uuid, Arc<Counter>>>,
    /// The memory that the handle and its tip take.
    pub(crate) memory: Cached,
    pub(crate) checkpointer: Arc<tokio::sync::Mutex<Checkpointer>>,
    authors: Authors,
    /// The earlier definitions that were asked for last.
    pub(crate) earlier: Mutex<Vec<Earlier>>,
    /// Told whenever this server learns of a new version.
    pub(crate) new_version: tokio::sync::watch::Sender<()>,
}

#[derive(Debug)]
struct Tip {
    snapshot: Arc<Snapshot>,
    /// When nothing came after it, in milliseconds.
    confirmed: i64,
    /// The number of this server's last put that won. When that started, nothing came after the snapshot.
    last_won: u64,
    /// The commits up to the snapshot's, for judging drafts, each with the snapshot before it.
    recent: VecDeque<(Arc<Snapshot>, Arc<Commit>)>,
    recent_bytes: usize,
}

/// A point in a table's history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Point {
    /// As a client has given it, so it may be negative.
    Version(i64),
    /// Milliseconds since 1970.
    Millis(i64),
}

/// The definition at a point, and what is known of the commits since.
#[derive(Clone, Debug)]
pub(crate) struct Earlier {
    pub point: Point,
    /// The table's id.
    pub id: String,
    pub version: Version,
    pub definition: Arc<Definition>,
    /// The last commit that was looked at.
    pub checked: Version,
    pub replaced_at: Option<Version>,
}

pub(crate) struct PutStart {
    number: u64,
    at: i64,
}

impl Table {
    pub(crate) fn new(log: Log, journal: Arc<Journal>, external: bool) -> Arc<Self> {
        let memory = Cached::default();
        memory.set(HANDLE_BYTES);
        Arc::new(Self {
            log,
            vacuum_lock: Arc::default(),
            external,
            tip: Mutex::default(),
            puts: AtomicU64::new(0),
            loading: Default::default(),
            queue: Mutex::default(),
            pins: Default::default(),
            counters: Mutex::default(),
            memory,
            checkpointer: Arc::default(),
            put_lock: Arc::default(),
            journal,
            authors: Authors::default(),
            earlier: Mutex::default(),
            new_version: Default::default(),
        })
    }

    /// The snapshot with every commit that was acknowledged before this call, by any writer.
    pub(crate) async fn probe_tip(self: &Arc<Self>) -> Result<Arc<Snapshot>> {
        match self.catch_up().await {
            // The entries after the tip were erased, and a checkpoint has taken their place.
            Err(gone) if gone.class == Class::VersionNotFound => {
                self.forget_tip();
                Box::pin(self.catch_up()).await
            }
            outcome => outcome,
        }
    }

    /// Has the next use load the table anew.
    pub(crate) fn forget_tip(&self) {
        self.tip.lock().take();
        self.memory.set(HANDLE_BYTES);
    }

    async fn catch_up(self: &Arc<Self>) -> Result<Arc<Snapshot>> {
        let earlier_puts = self.puts.load(Ordering::SeqCst);
        let mut snapshot = self.trusted_tip().await?;
        for _ in 0..if self.log.table.is_local() { usize::MAX } else { MAX_PROBES } {
            let asked = now_millis();
            let Some(commit) = self.log.read_commit(snapshot.version.next()).await? else {
                self.tip.lock().iter_mut().for_each(|tip| tip.confirmed = tip.confirmed.max(asked));
                return Ok(snapshot);
            };
            snapshot = self.advance(&snapshot, commit)?;
            if let Some(tip) = self.tip.lock().as_ref().filter(|tip| tip.last_won > earlier_puts) {
                return Ok(tip.snapshot.clone());
            }
        }
        self.read_up_to(self.log.last_version(snapshot.version).await?, snapshot).await
    }

    async fn read_up_to(&self, end: Version, mut snapshot: Arc<Snapshot>) -> Result<Arc<Snapshot>> {
        let mut commits = self.log.read_commits(snapshot.version.next().0..=end.0).boxed();
        while let Some((_, commit)) = commits.try_next().await? {
            snapshot = self.advance(&snapshot, commit)?;
        }
        Ok(snapshot)
    }

    /// Call this just before a put, and [`Self::confirm`] with its result if that wins.
    pub(crate) fn start_put(&self) -> PutStart {
        PutStart { number: self.puts.fetch_add(1, Ordering::SeqCst) + 1, at: now_millis() }
    }

    /// A put that wins tells as much as a probe that finds nothing.
    pub(crate) fn confirm(&self, start: PutStart, won: Version) {
        if let Some(tip) = self.tip.lock().as_mut().filter(|tip| tip.snapshot.version >= won) {
            (tip.last_won, tip.confirmed) = (tip.last_won.max(start.number), tip.confirmed.max(start.at));
        }
    }

    /// A snapshot whose next entry, if it is absent, was never written.
    pub(crate) async fn trusted_tip(self: &Arc<Self>) -> Result<Arc<Snapshot>> {
        if let Some((snapshot, true)) = self.cached() {
            if !self.external || self.log.contains_snapshot(&snapshot).await? {
                return Ok(snapshot);
            }
            self.forget_tip();
        }
        // In a task of its own, so that the lock's holder goes on even while the statement that asked does not.
        let loading = tokio::spawn(self.clone().load());
        loading
            .await
            .unwrap_or_else(|fault| Err(error!(Internal, "Cannot load {}: {fault}", self.log.table.location())))
    }

    async fn load(self: Arc<Self>) -> Result<Arc<Snapshot>> {
        let _loading = self.loading.lock().await;
        let confirmed = now_millis();
        match self.cached() {
            Some((snapshot, true)) => return Ok(snapshot),
            // The entries between are old, and a clean-up may take them at any moment. So none of them is probed for.
            Some((old, false)) if let Some(end) = self.log.last_contiguous_version(&old).await? => {
                match self.read_up_to(end, old).await {
                    Err(gone) if gone.class == Class::VersionNotFound => {}
                    caught_up => return caught_up,
                }
            }
            _ => {}
        }
        self.forget_tip();
        let snapshot = self.log.load().await?;
        let gone = || error!(FileNotFound, "There is no Delta log at {}.", self.log.table.location());
        let snapshot = Arc::new(snapshot.ok_or_else(gone)?);
        *self.tip.lock() =
            Some(Tip { snapshot: snapshot.clone(), confirmed, last_won: 0, recent: VecDeque::new(), recent_bytes: 0 });
        self.memory.set(HANDLE_BYTES + snapshot.memory_size());
        Ok(snapshot)
    }

    /// The latest snapshot that this server has seen, without asking the store.
    pub fn cached_snapshot(&self) -> Option<Arc<Snapshot>> {
        self.cached().map(|(snapshot, _)| snapshot)
    }

    /// The cached snapshot, and whether it was confirmed recently enough.
    fn cached(&self) -> Option<(Arc<Snapshot>, bool)> {
        let tip = self.tip.lock();
        let Tip { snapshot, confirmed, .. } = tip.as_ref()?;
        // Another writer may honour a retention shorter than Levee's own floor.
        let long_retention = snapshot.definition.properties.log_retention() >= Log::MIN_ENTRY_AGE;
        Some((
            snapshot.clone(),
            long_retention && (0..MAX_TIP_AGE.as_millis() as i64).contains(&(now_millis() - confirmed)),
        ))
    }

    /// The snapshot after `before`, which is shared if it is the newest that this server has seen.
    pub(crate) fn advance(&self, before: &Snapshot, commit: Commit) -> Result<Arc<Snapshot>> {
        let after = Arc::new(before.after_commit(before.version.next(), &commit)?);
        if let Some(tip) = self
            .tip
            .lock()
            .as_mut()
            .filter(|tip| tip.snapshot.version == before.version && tip.snapshot.id() == before.id())
        {
            tip.recent_bytes += commit.memory_size();
            tip.recent.push_back((std::mem::replace(&mut tip.snapshot, after.clone()), Arc::new(commit)));
            self.new_version.send_replace(());
            while (tip.recent.len() > RECENT_COMMITS || tip.recent_bytes > RECENT_BYTES)
                && let Some((_, oldest)) = tip.recent.pop_front()
            {
                tip.recent_bytes -= oldest.memory_size();
            }
            self.memory.set(HANDLE_BYTES + after.memory_size() + tip.recent_bytes);
        }
        Ok(after)
    }

    /// Who has written its expressions as of a version. Nothing unless it is external: Levee has then written them all.
    pub fn authorship(&self, at: Version) -> Option<Authorship> {
        self.external.then(|| Authorship { log: self.log.clone(), at, known: self.authors.clone() })
    }

    fn recent_commit(&self, is_wanted: impl Fn(Version) -> bool) -> Option<(Arc<Snapshot>, Arc<Commit>)> {
        self.tip.lock().as_ref()?.recent.iter().rfind(|(before, _)| is_wanted(before.version)).cloned()
    }

    pub(crate) async fn snapshot_at(&self, version: Version, latest: Version) -> Result<Arc<Snapshot>> {
        match self.recent_commit(|at| at == version) {
            Some((snapshot, _)) => Ok(snapshot),
            None => self.log.load_version(version, latest).await.map(Arc::new),
        }
    }

    pub(crate) async fn commit_at(&self, version: Version) -> Result<Option<Arc<Commit>>> {
        match self.recent_commit(|before| before.next() == version) {
            Some((_, commit)) => Ok(Some(commit)),
            None => Ok(self.log.read_commit(version).await?.map(Arc::new)),
        }
    }
}
