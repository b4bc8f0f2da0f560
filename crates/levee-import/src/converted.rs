//! Values that have been brought to their column's type, with a note of each that could not be.
//!
//! A misfit inside a struct is known by the names that lead to it. Inside an array or a map nothing leads to it, so
//! there the whole collection stands for it.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, ListArray, MapArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::nullif;
use arrow::datatypes::{DataType as ArrowType, Field as ArrowField, FieldRef, Fields};
use levee_error::{Error, Result, error, refuse};
use levee_schema::ColumnPath;
use levee_values::{Arrow, check_distinct_keys, entries};

/// A column's values, which are NULL where they did not fit.
pub struct Converted {
    /// Of the wanted type.
    pub values: ArrayRef,
    pub(crate) misfits: Vec<Misfit>,
    /// The rows whose value was more exact than the type, in order.
    pub rounded: Vec<usize>,
}

/// A value that is not where it belongs.
pub(crate) struct Misfit {
    pub row: usize,
    /// The names that lead to it from the value that was converted, the outermost last.
    pub keys: Vec<String>,
    /// As the file has it.
    pub json: String,
    pub cause: Cause,
}

pub(crate) enum Cause {
    /// Its type does not hold it.
    Unfit(Error),
    /// There is no such column or field.
    Unknown(ColumnPath),
}

impl Misfit {
    pub(crate) fn unfit(row: usize, json: String, cause: Error) -> Self {
        Self { row, keys: Vec::new(), json, cause: Cause::Unfit(cause) }
    }

    /// For a member of the struct or row at `parent`.
    pub(crate) fn unknown(row: usize, parent: &ColumnPath, name: &str, json: String) -> Self {
        Self { row, keys: vec![name.to_owned()], json, cause: Cause::Unknown(parent.child(name)) }
    }

    /// The same, as the struct or row that has it under this name sees it.
    pub(crate) fn under(mut self, name: &str) -> Self {
        self.keys.push(name.to_owned());
        self
    }
}

impl Converted {
    pub(crate) fn fitting(values: ArrayRef) -> Self {
        Self { values, misfits: Vec::new(), rounded: Vec::new() }
    }

    /// The rows whose value did not fit, each with the reason.
    pub fn refusals(&self) -> impl Iterator<Item = (usize, Error)> {
        self.misfits.iter().filter_map(|misfit| match &misfit.cause {
            Cause::Unfit(cause) => Some((misfit.row, cause.clone())),
            Cause::Unknown(_) => None,
        })
    }

    pub(crate) fn with_misfits(mut self, mut more: Vec<Misfit>) -> Self {
        self.misfits.append(&mut more);
        self
    }

    pub(crate) fn of_structs(fields: Fields, parts: Vec<Self>, nulls: Option<NullBuffer>) -> Result<Self> {
        let (mut columns, mut misfits, mut rounded) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (field, part) in fields.iter().zip(parts) {
            columns.push(part.values);
            misfits.extend(part.misfits.into_iter().map(|misfit| misfit.under(field.name())));
            rounded.extend(part.rounded);
        }
        let values = Arc::new(StructArray::try_new(fields, columns, nulls).or_internal()?);
        Ok(Self { values, misfits, rounded: Vec::from_iter(rounded) })
    }

    /// An array with an element that does not fit is NULL. `json` gives a row's whole array.
    pub(crate) fn of_arrays(
        item: FieldRef,
        (offsets, nulls): (OffsetBuffer<i32>, Option<NullBuffer>),
        items: Self,
        json: impl Fn(usize) -> Result<String>,
    ) -> Result<Self> {
        let row_of = |item: usize| offsets.partition_point(|start| *start as usize <= item) - 1;
        let mut rounded: Vec<_> = items.rounded.iter().copied().map(row_of).collect();
        rounded.dedup();
        let misfits = as_wholes(items.misfits, row_of, json)?;
        let values = Arc::new(ListArray::try_new(item, offsets, items.values, nulls).or_internal()?);
        Self { values, misfits, rounded }.without_refused()
    }

    fn without_refused(self) -> Result<Self> {
        if self.misfits.is_empty() {
            return Ok(self);
        }
        let mut is_refused = vec![false; self.values.len()];
        self.refusals().for_each(|(row, _)| is_refused[row] = true);
        let rounded = self.rounded.into_iter().filter(|row| !is_refused[*row]).collect();
        Ok(Self { values: nullif(&self.values, &BooleanArray::from(is_refused)).or_internal()?, rounded, ..self })
    }

    /// A map with a key that does not fit, or that it has twice, is NULL. `json` gives a row's whole map.
    pub(crate) fn of_maps(
        entry: FieldRef,
        (offsets, nulls): (OffsetBuffer<i32>, Option<NullBuffer>),
        [keys, values]: [Self; 2],
        json: impl Fn(usize) -> Result<String>,
    ) -> Result<Self> {
        let ArrowType::Struct(pair) = entry.data_type() else { refuse!(Internal, "A map has no entries.") };
        let mut refusals = Vec::new();
        if keys.values.null_count() > 0 || check_distinct_keys(&keys.values, &offsets).is_err() {
            for (row, ends) in offsets.windows(2).enumerate() {
                let own = keys.values.slice(ends[0] as usize, (ends[1] - ends[0]) as usize);
                let verdict = match own.null_count() {
                    0 => check_distinct_keys(&own, &OffsetBuffer::from_lengths([own.len()])),
                    _ => Err(error!(NullMapKey, "A map's key cannot be NULL.")),
                };
                refusals.extend(verdict.err().map(|cause| (row, cause)));
            }
        }
        // They are arrays of pairs at first, since those may have NULL keys.
        let loose: Fields = pair.iter().map(|part| ArrowField::clone(part).with_nullable(true)).collect();
        let item = Arc::new(ArrowField::new_struct("pair", loose.clone(), true));
        let mut maps =
            Self::of_arrays(item, (offsets, nulls), Self::of_structs(loose, vec![keys, values], None)?, &json)?;
        for (row, cause) in refusals {
            maps.misfits.push(Misfit::unfit(row, json(row)?, cause));
        }
        let maps = maps.without_refused()?;
        let (offsets, pairs) = entries(&maps.values)?;
        let pairs = StructArray::try_new(pair.clone(), pairs.as_struct().columns().to_vec(), None).or_internal()?;
        let values = MapArray::try_new(entry, offsets, pairs, maps.values.nulls().cloned(), false).or_internal()?;
        Ok(Self { values: Arc::new(values), ..maps })
    }
}

/// Lets the whole value of a row stand for the misfits inside it, once for each kind of cause.
pub(crate) fn as_wholes(
    mut misfits: Vec<Misfit>,
    row_of: impl Fn(usize) -> usize,
    json: impl Fn(usize) -> Result<String>,
) -> Result<Vec<Misfit>> {
    let mut told = BTreeSet::new();
    misfits.retain(|misfit| told.insert((row_of(misfit.row), matches!(misfit.cause, Cause::Unfit(_)))));
    let whole =
        |Misfit { row, cause, .. }| Ok(Misfit { row: row_of(row), keys: Vec::new(), json: json(row_of(row))?, cause });
    misfits.into_iter().map(whole).collect()
}
