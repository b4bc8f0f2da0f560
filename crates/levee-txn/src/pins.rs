//! What open transaction blocks see of a table, so that compaction can go on without making one of them fail.
//!
//! Compaction moves rows to other files, and a block that has read them would conflict with that. But the rows are the
//! same. So if a block sees either all the files of a merge or none, it can take the merged file for its own:
//!
//! ```text
//! block pins        a  b  c
//! another appends            d  e
//! compaction        a+b+c    d+e        never c+d, of which the block sees half
//! block adopts      a+b+c
//! ```
//!
//! A block adopts before it first rewrites files, and from then on compaction leaves the files that it sees alone.
//!
//! Where conflicts go [by rows](crate::rows), compaction is in the way only of a block that changes the definition. So
//! it waits for no other, and those adopt what they can.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use levee_delta::{DataFile, Snapshot, Version};
use parking_lot::Mutex;

/// Some files, and those that have the same rows.
#[derive(Clone, Debug)]
pub(crate) struct Merge {
    pub removed: Vec<Arc<DataFile>>,
    pub added: Vec<Arc<DataFile>>,
}

impl Merge {
    pub(crate) fn is_seen_whole_by(&self, snapshot: &Snapshot) -> bool {
        self.removed.iter().all(|file| snapshot.contains(file))
    }

    fn is_unseen_by(&self, snapshot: &Snapshot) -> bool {
        self.removed.iter().all(|file| snapshot.file_like(file).is_none())
    }

    pub(crate) fn apply_to(&self, snapshot: &mut Snapshot) {
        self.removed.iter().for_each(|file| snapshot.remove_file(file));
        self.added.iter().for_each(|file| snapshot.add_file(file.clone()));
    }
}

/// One block's view of one table.
#[derive(Debug)]
pub(crate) struct Pin(Mutex<View>);

#[derive(Debug)]
struct View {
    /// The pinned snapshot, with every merge in `compactions`.
    snapshot: Snapshot,
    compactions: Vec<(Version, Vec<Merge>)>,
    rewrites: bool,
}

/// A table's pins. Its lock is held while a compaction commits.
#[derive(Debug, Default)]
pub(crate) struct Pins {
    open: Vec<Weak<Pin>>,
    pub last_compaction: Version,
}

impl Pins {
    pub(crate) fn add(&mut self, snapshot: &Snapshot) -> Arc<Pin> {
        let pin =
            Arc::new(Pin(Mutex::new(View { snapshot: snapshot.clone(), compactions: Vec::new(), rewrites: false })));
        self.open.retain(|other| other.strong_count() > 0);
        self.open.push(Arc::downgrade(&pin));
        pin
    }

    fn open(&self) -> impl Iterator<Item = Arc<Pin>> {
        self.open.iter().filter_map(Weak::upgrade)
    }

    /// Sorts files into groups that may each be merged. Those that a rewriting block sees are in none.
    pub(crate) fn mergeable(&self, files: Vec<Arc<DataFile>>, by_rows: bool) -> Vec<Vec<Arc<DataFile>>> {
        let view = |pin: Arc<Pin>| {
            let view = pin.0.lock();
            (view.snapshot.clone(), view.rewrites)
        };
        let views: Vec<_> = self.open().map(view).filter(|(_, rewrites)| *rewrites || !by_rows).collect();
        let mut groups: BTreeMap<Vec<bool>, Vec<_>> = BTreeMap::new();
        for file in files {
            let seen_by: Vec<_> = views.iter().map(|(snapshot, _)| snapshot.contains(&file)).collect();
            if views.iter().zip(&seen_by).all(|((_, rewrites), sees)| !(*rewrites && *sees)) {
                groups.entry(seen_by).or_default().push(file);
            }
        }
        groups.into_values().collect()
    }

    /// Whether no block would fail if these merges were committed.
    pub(crate) fn allow(&self, merges: &[Merge], by_rows: bool) -> bool {
        let allows = |view: &View, merge: &Merge| {
            (!view.rewrites && (by_rows || merge.is_seen_whole_by(&view.snapshot)))
                || merge.is_unseen_by(&view.snapshot)
        };
        self.open().all(|pin| merges.iter().all(|merge| allows(&pin.0.lock(), merge)))
    }

    /// Tells each block of the merges that it sees, now that they are committed.
    pub(crate) fn announce(&mut self, version: Version, merges: &[Merge]) {
        self.last_compaction = version;
        for pin in self.open() {
            let mut view = pin.0.lock();
            let (seen, rest): (Vec<_>, Vec<_>) =
                merges.iter().cloned().partition(|merge| merge.is_seen_whole_by(&view.snapshot));
            if !rest.iter().all(|merge| merge.is_unseen_by(&view.snapshot)) {
                continue;
            }
            seen.iter().for_each(|merge| merge.apply_to(&mut view.snapshot));
            view.compactions.extend((!seen.is_empty()).then_some((version, seen)));
        }
    }

    /// Keeps compaction off the files that a block sees. Returns the compactions that it has to adopt, in order.
    pub(crate) fn freeze(&self, pin: &Pin) -> Vec<(Version, Vec<Merge>)> {
        let mut view = pin.0.lock();
        view.rewrites = true;
        view.compactions.clone()
    }
}
