//! The keys that one side of a hash join has, by which scans on its other side drop rows that cannot match.
//!
//! They are whole numbers in a bitmap: a bit for each number from the least to the greatest, or for each hash if those
//! lie too far apart. So a row without a partner may be kept, and one with a partner always is.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType, Int64Type};
use levee_data::Test;
use levee_error::Result;
use levee_values::Arrow;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// A side with more rows than this has no bitmap.
const MAX_KEYS: usize = 4 << 20;
/// A bitmap may always have so many bits.
const MIN_BITS: u64 = 8 << 20;
const BITS_FOR_A_KEY: u64 = 16;
/// After so many rows, a scan stops testing if more than three quarters have passed.
const TRIAL_ROWS: usize = 128 << 10;

/// One column of a join's keys, which are known once each partition of its side has ended.
#[derive(Debug)]
pub(crate) struct JoinKeys {
    gathered: Mutex<Gathered>,
    bitmap: OnceLock<Bitmap>,
    /// Is cancelled when the bitmap is there or never will be, or at once if nothing may wait for it.
    settled: CancellationToken,
}

#[derive(Debug)]
struct Gathered {
    /// Nothing once there are too many, or some are lost.
    keys: Option<Vec<Int64Array>>,
    rows: usize,
    open_partitions: usize,
}

#[derive(Debug)]
struct Bitmap {
    least: i64,
    /// How far the greatest key lies above the least.
    span: u64,
    /// A key's distance from the least, times the first and shifted by the second, is its bit.
    spread: (u64, u32),
    words: Vec<u64>,
}

/// Whether a type's values can be keys.
pub(crate) fn is_key_type(data_type: &DataType) -> bool {
    data_type.is_signed_integer() || *data_type == DataType::Date32
}

fn numbers(values: &ArrayRef) -> Result<Int64Array> {
    Ok(cast(values, &DataType::Int64).or_internal()?.as_primitive::<Int64Type>().clone())
}

impl Bitmap {
    fn of(keys: &[Int64Array], rows: usize) -> Self {
        let least = keys.iter().filter_map(min).min().unwrap_or(0);
        let span = keys.iter().filter_map(max).max().unwrap_or(0).abs_diff(least);
        let hashes = (rows as u64 * BITS_FOR_A_KEY).max(64).next_power_of_two();
        let (bits, spread) = match span < hashes.max(MIN_BITS) {
            true => (span + 1, (1, 0)),
            false => (hashes, (0x9e37_79b9_7f4a_7c15, 64 - hashes.ilog2())),
        };
        let mut bitmap = Self { least, span, spread, words: vec![0; bits.div_ceil(64) as usize] };
        for key in keys.iter().flatten().flatten() {
            let bit = bitmap.bit(key.abs_diff(least));
            bitmap.words[bit / 64] |= 1 << (bit % 64);
        }
        bitmap
    }

    fn bit(&self, distance: u64) -> usize {
        (distance.wrapping_mul(self.spread.0) >> self.spread.1) as usize
    }

    fn may_have(&self, key: i64) -> bool {
        let distance = key.wrapping_sub(self.least).cast_unsigned();
        let bit = self.bit(distance.min(self.span));
        (distance <= self.span) & (self.words[bit / 64] >> (bit % 64) & 1 == 1)
    }
}

impl JoinKeys {
    /// Those of a side with so many partitions. Scans wait only for one that the join itself reads to its end.
    pub(crate) fn new(partitions: usize, is_awaited: bool) -> Arc<Self> {
        let gathered = Mutex::new(Gathered { keys: Some(Vec::new()), rows: 0, open_partitions: partitions });
        let keys = Self { gathered, bitmap: OnceLock::new(), settled: CancellationToken::new() };
        if !is_awaited {
            keys.settled.cancel();
        }
        Arc::new(keys)
    }

    pub(crate) fn add(&self, values: &ArrayRef) -> Result<()> {
        let gathered = &mut *self.gathered.lock();
        gathered.rows += values.len();
        match &mut gathered.keys {
            Some(keys) if gathered.rows <= MAX_KEYS => keys.push(numbers(values)?),
            _ => gathered.keys = None,
        }
        Ok(())
    }

    /// Notes that a partition has ended. Unless it `is_complete`, there will be no bitmap.
    pub(crate) fn end_partition(&self, is_complete: bool) {
        let gathered = &mut *self.gathered.lock();
        gathered.keys.take_if(|_| !is_complete);
        gathered.open_partitions = gathered.open_partitions.saturating_sub(1);
        if gathered.open_partitions == 0 {
            if let Some(keys) = gathered.keys.take() {
                self.bitmap.get_or_init(|| Bitmap::of(&keys, gathered.rows));
            }
            self.settled.cancel();
        }
    }

    pub(crate) async fn wait(&self) {
        self.settled.cancelled().await;
    }

    /// Which values may have a partner. NULL may, since some joins match it.
    pub(crate) fn may_match(&self, values: &ArrayRef) -> Result<BooleanBuffer> {
        let Some(bitmap) = self.bitmap.get() else { return Ok(BooleanBuffer::new_set(values.len())) };
        let values = numbers(values)?;
        let keys: &[i64] = values.values();
        let found = BooleanBuffer::collect_bool(keys.len(), |row| bitmap.may_have(keys[row]));
        Ok(values.nulls().map_or_else(|| found.clone(), |known| &found | &!known.inner()))
    }
}

/// The test that one column of a scan is among a join's keys.
#[derive(Debug)]
pub(crate) struct AmongKeys {
    pub keys: Arc<JoinKeys>,
    column: [usize; 1],
    tested: AtomicUsize,
    passed: AtomicUsize,
    is_given_up: AtomicBool,
}

impl AmongKeys {
    pub(crate) fn new(keys: Arc<JoinKeys>, column: usize) -> Arc<Self> {
        Arc::new(Self { keys, column: [column], tested: 0.into(), passed: 0.into(), is_given_up: false.into() })
    }
}

impl Test for AmongKeys {
    fn columns(&self) -> &[usize] {
        &self.column
    }

    fn passes(&self, columns: Vec<ArrayRef>) -> Result<BooleanBuffer> {
        let passing = self.keys.may_match(&columns[0])?;
        let tested = self.tested.fetch_add(passing.len(), Relaxed);
        let passed = self.passed.fetch_add(passing.count_set_bits(), Relaxed);
        self.is_given_up.fetch_or(tested > TRIAL_ROWS && passed > tested / 4 * 3, Relaxed);
        Ok(passing)
    }

    fn is_worthwhile(&self) -> bool {
        !self.is_given_up.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(keys: Vec<Option<i64>>, values: Vec<Option<i64>>) -> Vec<bool> {
        let known = JoinKeys::new(1, true);
        known.add(&(Arc::new(Int64Array::from(keys)) as ArrayRef)).unwrap();
        known.end_partition(true);
        known.may_match(&(Arc::new(Int64Array::from(values)) as ArrayRef)).unwrap().iter().collect()
    }

    #[test]
    fn near_keys_are_told_exactly_and_null_always_passes() {
        let values = [Some(i64::MIN), Some(-4), Some(-3), Some(0), Some(70), Some(71), Some(i64::MAX), None];
        let found = matches(vec![Some(70), None, Some(-3)], values.into());
        assert_eq!(found, [false, false, true, false, true, false, false, true]);
        assert_eq!(matches(Vec::new(), vec![Some(0), None]), [false, true]);
    }

    #[test]
    fn far_keys_all_pass_and_few_others_do() {
        let keys: Vec<_> = (-500..500).map(|n| n * 1_000_000_007).chain([i64::MIN, i64::MAX]).map(Some).collect();
        assert!(matches(keys.clone(), keys.clone()).into_iter().all(|passes| passes));
        assert!(matches(keys, (1..1000).map(Some).collect()).into_iter().filter(|passes| *passes).count() < 150);
    }

    #[test]
    fn a_partition_that_did_not_end_well_lets_every_row_pass() {
        let (known, one) = (JoinKeys::new(2, false), Arc::new(Int64Array::from(vec![1])) as ArrayRef);
        known.end_partition(false);
        known.end_partition(true);
        assert!(known.may_match(&one).unwrap().value(0));
    }
}
