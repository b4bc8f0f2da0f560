//! Numbering the distinct values of a column that has few.
//!
//! ```text
//! "AIR", "RAIL", "AIR", NULL  ──▶  codes 0, 1, 0, 2   values "AIR", "RAIL", NULL
//! ```
//!
//! Each value becomes a key of 128 bits, so a short text costs no more to look up than a number.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, UInt32Array, new_empty_array};
use arrow::buffer::NullBuffer;
use arrow::compute::{concat, take};
use arrow::datatypes::{ArrowNativeType, DataType};
use foldhash::fast::RandomState;
use levee_error::Result;

use crate::Arrow;

/// The most values that a coder tells apart.
const MAX_CODES: usize = 4096;
/// And the most bytes of long texts that it holds.
const MAX_LONG_BYTES: usize = 256 << 10;
/// With a quarter of them in use, most searches end at the first.
const SLOTS: usize = 4 * MAX_CODES;
const FREE: u16 = u16::MAX;

/// A shorter text is its own key, with its length in the last byte.
const LONG_TEXT_BYTES: usize = 16;
/// The keys of longer ones count up from this.
const LONG_KEY: u128 = (LONG_TEXT_BYTES as u128) << 120;
/// No text is so long, and no decimal so low.
const NULL_KEY: u128 = 1 << 127;

/// Gives each distinct value a code, counting from 0 in the order in which they first come. NULL gets one too.
#[derive(Debug)]
pub struct Coder {
    codes: Codes,
    long_texts: HashMap<Box<[u8]>, u128, RandomState>,
    long_bytes: usize,
    values: ArrayRef,
}

/// A hash table from keys to their positions.
#[derive(Debug)]
struct Codes {
    keys: Vec<u128>,
    slots: Vec<u16>,
}

impl Coder {
    /// Whether it takes values of a type. Such values are equal only if their bytes are.
    pub fn takes(data_type: &DataType) -> bool {
        use DataType::*;
        data_type.is_integer() || matches!(data_type, Utf8 | Date32 | Timestamp(..) | Decimal128(..))
    }

    /// A coder for a type that it [takes](Self::takes).
    pub fn new(data_type: &DataType) -> Self {
        let codes = Codes { keys: Vec::new(), slots: vec![FREE; SLOTS] };
        Self { codes, long_texts: HashMap::default(), long_bytes: 0, values: new_empty_array(data_type) }
    }

    /// The value of each code that it has given.
    pub fn values(&self) -> &ArrayRef {
        &self.values
    }

    /// The code of each value. Nothing if too many differ, and then it must not be asked again.
    pub fn code(&mut self, values: &ArrayRef) -> Result<Option<Vec<u16>>> {
        let codes = match values.data_type().primitive_width() {
            Some(1) => self.code_numbers::<u8>(values, u128::from),
            Some(2) => self.code_numbers::<u16>(values, u128::from),
            Some(4) => self.code_numbers::<u32>(values, u128::from),
            Some(8) => self.code_numbers::<u64>(values, u128::from),
            Some(_) => self.code_numbers::<i128>(values, i128::cast_unsigned),
            None => self.code_texts(values.as_string()),
        };
        if let Some(codes) = codes.as_ref().filter(|_| self.codes.keys.len() > self.values.len()) {
            let mut first_rows = Vec::new();
            for (row, code) in (0..).zip(codes) {
                if usize::from(*code) == self.values.len() + first_rows.len() {
                    first_rows.push(row);
                }
            }
            let new = take(values, &UInt32Array::from(first_rows), None).or_internal()?;
            self.values = concat(&[&self.values, &new]).or_internal()?;
        }
        Ok(codes)
    }

    fn code_numbers<T: ArrowNativeType>(&mut self, values: &ArrayRef, key: impl Fn(T) -> u128) -> Option<Vec<u16>> {
        let data = values.to_data();
        self.codes.of_rows(data.buffer::<T>(0)[..values.len()].iter(), values.nulls(), |number| Some(key(*number)))
    }

    fn code_texts(&mut self, texts: &StringArray) -> Option<Vec<u16>> {
        let bytes = texts.value_data();
        self.codes.of_rows(texts.value_offsets().windows(2), texts.nulls(), |ends| {
            let (start, length) = (ends[0].as_usize(), (ends[1] - ends[0]).as_usize());
            if length < LONG_TEXT_BYTES {
                return Some(short_key(&bytes[start..], length));
            }
            let text = &bytes[start..start + length];
            self.long_texts.get(text).copied().or_else(|| {
                let key = LONG_KEY + self.long_texts.len() as u128;
                self.long_bytes += length;
                (self.long_bytes <= MAX_LONG_BYTES).then(|| *self.long_texts.entry(text.into()).or_insert(key))
            })
        })
    }
}

/// The key of the text that `bytes` start with.
fn short_key(bytes: &[u8], length: usize) -> u128 {
    let word = match bytes.first_chunk() {
        Some(word) => u128::from_le_bytes(*word),
        None => bytes.iter().rev().fold(0, |word, byte| word << 8 | u128::from(*byte)),
    };
    word & ((1 << (8 * length)) - 1) | (length as u128) << 120
}

impl Codes {
    fn of_rows<T>(
        &mut self,
        rows: impl ExactSizeIterator<Item = T>,
        nulls: Option<&NullBuffer>,
        mut key: impl FnMut(T) -> Option<u128>,
    ) -> Option<Vec<u16>> {
        let mut codes = vec![0; rows.len()];
        for (row, (code, value)) in codes.iter_mut().zip(rows).enumerate() {
            *code = self.of(if nulls.is_some_and(|nulls| nulls.is_null(row)) { NULL_KEY } else { key(value)? })?;
        }
        Some(codes)
    }

    #[inline(always)]
    fn of(&mut self, key: u128) -> Option<u16> {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let hash = (key as u64 ^ ((key >> 64) as u64).rotate_left(29)).wrapping_mul(GOLDEN_RATIO);
        let mut slot = (hash >> (u64::BITS - SLOTS.ilog2())) as usize;
        while let Some(known) = self.keys.get(usize::from(self.slots[slot])) {
            if *known == key {
                return Some(self.slots[slot]);
            }
            slot = (slot + 1) % SLOTS;
        }
        (self.keys.len() < MAX_CODES).then(|| {
            self.slots[slot] = self.keys.len() as u16;
            self.keys.push(key);
            self.slots[slot]
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::Arc;

    use arrow::array::{Decimal128Array, Int64Array, UInt16Array};
    use arrow::compute::cast;

    use super::*;

    /// In slices, so that codes have to hold from one to the next.
    fn comes_back(values: ArrayRef, distinct: usize) {
        let mut coder = Coder::new(values.data_type());
        let slices = (0..values.len()).step_by(7).map(|start| values.slice(start, 7.min(values.len() - start)));
        let codes: Vec<_> = slices.flat_map(|slice| coder.code(&slice).unwrap().unwrap()).collect();
        assert_eq!(coder.values().len(), distinct);
        assert_eq!(&take(coder.values(), &UInt16Array::from(codes), None).unwrap(), &values);
    }

    #[test]
    fn texts_that_differ_only_in_their_length_or_last_byte_are_told_apart() {
        let texts = (0..20).flat_map(|length| {
            ["", "\0", "a", "\u{10}", "é"]
                .into_iter()
                .flat_map(move |last| ["\0", "a"].map(|c| c.repeat(length) + last))
        });
        let texts: Vec<_> = texts.map(Some).chain([None]).collect();
        let distinct = texts.iter().collect::<HashSet<_>>().len();
        comes_back(Arc::new(texts.iter().chain(texts.iter().rev()).cloned().collect::<StringArray>()), distinct);
    }

    #[test]
    fn numbers_of_each_width_are_told_apart_from_each_other_and_from_null() {
        let small: ArrayRef = Arc::new((0..900).map(|n| (n % 9 > 0).then_some(n % 256 - 128)).collect::<Int64Array>());
        for data_type in [DataType::Int8, DataType::Int16, DataType::Int32, DataType::Int64] {
            comes_back(cast(&small, &data_type).unwrap(), 257);
        }
        let most = 10_i128.pow(38) - 1;
        let wide = [Some(0), None, Some(most), Some(-most), Some(1 << 64), Some(-1), Some(u64::MAX.into()), Some(0)];
        comes_back(Arc::new(Decimal128Array::from(wide.to_vec())), 7);
    }

    #[test]
    fn it_gives_up_past_its_limits_and_keeps_the_values_that_it_had() {
        let numbers = |range: std::ops::Range<i64>| Arc::new(Int64Array::from_iter_values(range)) as ArrayRef;
        let mut coder = Coder::new(&DataType::Int64);
        assert!(coder.code(&numbers(0..4095)).unwrap().is_some());
        assert_eq!(coder.code(&numbers(4090..4097)).unwrap(), None);
        assert_eq!(coder.values(), &numbers(0..4095));
        let long: ArrayRef = Arc::new(StringArray::from(vec!["a".repeat(200_000), "b".repeat(200_000)]));
        assert_eq!(Coder::new(&DataType::Utf8).code(&long).unwrap(), None);
    }
}
