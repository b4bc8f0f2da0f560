//! Keys in the order of their fingerprints, and the merge that finds them among a file's.

use std::sync::Arc;

use arrow::array::ArrayRef;
use levee_error::{Result, error};
use levee_schema::Field;

use super::fingerprint::{Entry, Fingerprint, add_entries, fingerprint_of, position_of};
use super::range::KeyRange;

/// Work on fewer entries than this is not worth another thread.
const MANY_ENTRIES: usize = 1 << 16;

/// Some distinct keys, without NULLs.
#[derive(Clone, Debug, Default)]
pub struct Keys {
    pub(super) sorted: Arc<Vec<Fingerprint>>,
    pub(super) range: KeyRange,
}

impl Keys {
    /// The keys in some rows' values of `columns`.
    pub fn of_values(values: &[ArrayRef], columns: &[Field]) -> Result<Self> {
        let mut entries = Vec::new();
        add_entries(&mut entries, (values, columns), |_| 0)?;
        Ok(Self::of_entries(entries, KeyRange::of_values(values, columns)))
    }

    pub(super) fn of_entries(mut entries: Vec<Entry>, range: KeyRange) -> Self {
        // This sort makes use of the runs that are in order already.
        entries.sort();
        entries.iter_mut().for_each(|entry| *entry = fingerprint_of(*entry));
        entries.dedup();
        Self { sorted: Arc::new(entries), range }
    }

    /// Their fingerprints, in order.
    pub fn fingerprints(&self) -> &[Fingerprint] {
        &self.sorted
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.sorted.is_empty()
    }

    /// Those at the positions that pass a test.
    pub fn filtered(&self, test: impl Fn(usize) -> bool) -> Self {
        let kept = (0..self.sorted.len()).filter(|at| test(*at)).map(|at| self.sorted[at]);
        Self { sorted: Arc::new(kept.collect()), range: self.range.clone() }
    }
}

/// Does some work on so many entries, on another thread if they are many.
pub(super) async fn computed<T: Send + 'static>(
    entries: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    if entries < MANY_ENTRIES {
        return Ok(work());
    }
    tokio::task::spawn_blocking(work).await.map_err(|fault| error!(Internal, "Cannot compare keys: {fault}"))
}

/// For each entry that has one of the keys, that key's position among them and the position of the entry's row.
pub(super) fn matches(keys: &[Fingerprint], entries: &[Entry]) -> Vec<(u32, u32)> {
    let (mut key, mut entry, mut found) = (0, 0, Vec::new());
    while let (Some(wanted), Some(held)) = (keys.get(key), entries.get(entry)) {
        match fingerprint_of(*held).cmp(wanted) {
            std::cmp::Ordering::Less => entry += leading(&entries[entry..], |held| fingerprint_of(held) < *wanted),
            std::cmp::Ordering::Greater => key += leading(&keys[key..], |wanted| wanted < fingerprint_of(*held)),
            std::cmp::Ordering::Equal => {
                found.push((key as u32, position_of(*held)));
                entry += 1;
            }
        }
    }
    found
}

/// How many of the first values pass a test, which the very first does. The fewer they are, the less this costs.
fn leading(values: &[u128], test: impl Fn(u128) -> bool) -> usize {
    let mut bound = 1;
    while values.get(bound).is_some_and(|value| test(*value)) {
        bound *= 2;
    }
    let passed = bound / 2 + 1;
    passed + values[passed..bound.min(values.len())].partition_point(|value| test(*value))
}
