//! The cache of decoded blocks. It lives in [memory that nothing else wants](levee_memory::Budget::spare).

use std::ops::Range;
use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, Instant};

use levee_memory::BUDGET;
use parking_lot::Mutex;
use quick_cache::sync::Cache;

use crate::footers::KnownFile;
use crate::packed::Packed;

/// How often the blocks of files that have left their tables are looked for.
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
const TYPICAL_BLOCK_BYTES: usize = 32 << 10;

/// The file's number, the column's position in it, and the positions of the rows.
type Key = (u64, usize, Range<u64>);
type Entry = (Arc<Packed>, Weak<KnownFile>);

static BLOCKS: LazyLock<Cache<Key, Entry, BlockSize>> = LazyLock::new(|| {
    BUDGET.reclaim_spare_with(fit_in);
    Cache::with_weighter(BUDGET.most_spare() / TYPICAL_BLOCK_BYTES, BUDGET.most_spare() as u64, BlockSize)
});

#[derive(Clone)]
struct BlockSize;

impl quick_cache::Weighter<Key, Entry> for BlockSize {
    fn weight(&self, _: &Key, (values, _): &Entry) -> u64 {
        (values.bytes() + size_of::<(Key, Entry, Packed)>()) as u64
    }
}

fn fit_in(bytes: usize) {
    if BLOCKS.capacity() != bytes as u64 {
        BLOCKS.set_capacity(bytes as u64);
    }
    BUDGET.hold_spare(BLOCKS.weight() as usize);
}

/// Call this before each row group. The cache takes the room that has become free, and drops what is of no more use.
pub(crate) fn tidy() {
    static SWEPT: LazyLock<Mutex<Instant>> = LazyLock::new(|| Mutex::new(Instant::now()));
    if let Some(mut swept) = SWEPT.try_lock().filter(|swept| swept.elapsed() > SWEEP_INTERVAL) {
        BLOCKS.retain(|_, (_, file)| file.upgrade().is_some_and(|file| file.is_in_a_table()));
        *swept = Instant::now();
    }
    fit_in(BUDGET.spare());
}

pub(crate) fn find(file: &KnownFile, column: usize, rows: &Range<u64>) -> Option<Arc<Packed>> {
    BLOCKS.get(&(file.number, column, rows.clone())).map(|(values, _)| values)
}

pub(crate) fn keep(file: &Arc<KnownFile>, column: usize, rows: &Range<u64>, values: Packed) -> Arc<Packed> {
    let values = Arc::new(values.shrunk());
    BLOCKS.insert((file.number, column, rows.clone()), (values.clone(), Arc::downgrade(file)));
    values
}
