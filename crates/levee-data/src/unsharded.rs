//! Caches whose entries may be large.

use std::hash::Hash;

use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, Weighter};

/// A cache of so many bytes. The library would split it into four shards for each core, and never keep an entry that
/// is larger than one of them.
pub(crate) fn unsharded<K: Eq + Hash, V: Clone, W: Weighter<K, V> + Clone>(
    expected_entries: usize,
    bytes: usize,
    size: W,
) -> Cache<K, V, W> {
    match OptionsBuilder::new()
        .shards(1)
        .estimated_items_capacity(expected_entries)
        .weight_capacity(bytes as u64)
        .build()
    {
        Ok(options) => Cache::with_options(options, size, Default::default(), Default::default()),
        Err(_) => Cache::with_weighter(expected_entries, bytes as u64, size),
    }
}
