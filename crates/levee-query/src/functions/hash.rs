//! Databricks's `hash`: Murmur3 of 32 bits, with each value's hash as the seed of the next.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array};
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type};
use levee_error::{Result, refuse};
use levee_values::{Arrow, entries};

use super::call::{Body, Call};

pub(super) const FUNCTIONS: &[(&str, Body)] = &[("hash", hash)];

const FIRST_SEED: u32 = 42;

/// From a row and a seed to a hash.
type Hasher = Box<dyn Fn(usize, u32) -> u32>;

fn hash(call: &Call<'_>) -> Result<ArrayRef> {
    let all = chained(call.arguments)?;
    Ok(Arc::new((0..call.rows).map(|row| all(row, FIRST_SEED).cast_signed()).collect::<Int32Array>()))
}

/// Unlike other Murmur3s, Spark's takes each byte after the last whole word as a word of its own.
fn murmur(bytes: &[u8], seed: u32) -> u32 {
    let (words, rest) = bytes.as_chunks::<4>();
    let words =
        words.iter().map(|word| u32::from_le_bytes(*word)).chain(rest.iter().map(|byte| byte.cast_signed() as u32));
    let mixed = words.fold(seed, |hash, word| {
        let word = word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        (hash ^ word).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    });
    let steps = [(16, 0x85eb_ca6b), (13, 0xc2b2_ae35), (16, 1)];
    steps
        .into_iter()
        .fold(mixed ^ bytes.len() as u32, |hash, (shift, factor)| (hash ^ (hash >> shift)).wrapping_mul(factor))
}

fn chained(columns: &[ArrayRef]) -> Result<Hasher> {
    let hashers = columns.iter().map(hasher).collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |row, seed| hashers.iter().fold(seed, |seed, hasher| hasher(row, seed))))
}

/// A NULL leaves the seed as it is.
fn hasher(values: &ArrayRef) -> Result<Hasher> {
    let (own, nulls) = (values.clone(), values.logical_nulls());
    let cast = |to| arrow::compute::cast(values, &to).or_internal();
    let present: Hasher = match *values.data_type() {
        DataType::Null => Box::new(|_, seed| seed),
        DataType::Boolean | DataType::Int8 | DataType::Int16 | DataType::Date32 => hasher(&cast(DataType::Int32)?)?,
        DataType::Timestamp(..) => hasher(&cast(DataType::Int64)?)?,
        DataType::Utf8 => hasher(&cast(DataType::Binary)?)?,
        DataType::Binary => Box::new(move |row, seed| murmur(own.as_binary::<i32>().value(row), seed)),
        DataType::Int32 => {
            Box::new(move |row, seed| murmur(&own.as_primitive::<Int32Type>().value(row).to_le_bytes(), seed))
        }
        DataType::Int64 => {
            Box::new(move |row, seed| murmur(&own.as_primitive::<Int64Type>().value(row).to_le_bytes(), seed))
        }
        DataType::Float32 => {
            Box::new(move |row, seed| murmur(&(own.as_primitive::<Float32Type>().value(row) + 0.0).to_le_bytes(), seed))
        }
        DataType::Float64 => {
            Box::new(move |row, seed| murmur(&(own.as_primitive::<Float64Type>().value(row) + 0.0).to_le_bytes(), seed))
        }
        DataType::Decimal128(precision, _) => Box::new(move |row, seed| {
            let unscaled = own.as_primitive::<Decimal128Type>().value(row);
            // A long one is hashed as Java's BigInteger has it: big-endian, in the fewest bytes that keep its sign.
            let spare =
                (if unscaled < 0 { unscaled.leading_ones() } else { unscaled.leading_zeros() } as usize - 1) / 8;
            if precision <= 18 {
                murmur(&unscaled.to_le_bytes()[..8], seed)
            } else {
                murmur(&unscaled.to_be_bytes()[spare..], seed)
            }
        }),
        DataType::Struct(_) => chained(values.as_struct().columns())?,
        DataType::List(_) => {
            let (offsets, items) = entries(values)?;
            let item = hasher(&items)?;
            Box::new(move |row, seed| (offsets[row]..offsets[row + 1]).fold(seed, |seed, at| item(at as usize, seed)))
        }
        _ => refuse!(TypeMismatch, "`hash` takes no map, time or interval."),
    };
    Ok(Box::new(
        move |row, seed| if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) { seed } else { present(row, seed) },
    ))
}
