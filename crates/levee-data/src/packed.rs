//! Decoded values in little memory, from which any of them are had again at the cost of a copy.
//!
//! ```text
//! 9131, 9140, 9133      ──▶  9131 + [0, 9, 2]              one byte each, for four
//! "AIR", "RAIL", "AIR"  ──▶  ["AIR", "RAIL"] at [0, 1, 0]  one byte each, for seven
//! ```

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, PrimitiveArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{FilterPredicate, max, min, take};
use arrow::datatypes::*;
use levee_error::Result;
use levee_values::Arrow;

/// Some values of one column.
#[derive(Debug)]
pub(crate) struct Packed {
    /// One item for each value, which is NULL where that is.
    items: ArrayRef,
    form: Form,
}

/// What the items are.
#[derive(Debug)]
enum Form {
    Values,
    /// How far each value lies above the one in this array.
    Distances(ArrayRef),
    /// Positions in this array, as bytes.
    Codes(ArrayRef),
}

/// Calls a generic function with the type of some whole numbers, or gives nothing for another.
macro_rules! for_whole_numbers {
    ($values:expr, $function:ident $(, $argument:expr)?) => {
        match $values.data_type() {
            DataType::Int32 => $function::<Int32Type>($values.as_primitive() $(, $argument)?),
            DataType::Int64 => $function::<Int64Type>($values.as_primitive() $(, $argument)?),
            DataType::Date32 => $function::<Date32Type>($values.as_primitive() $(, $argument)?),
            DataType::Decimal128(..) => $function::<Decimal128Type>($values.as_primitive() $(, $argument)?),
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                $function::<TimestampMicrosecondType>($values.as_primitive() $(, $argument)?)
            }
            _ => None,
        }
    };
}

impl Packed {
    /// Values as the Parquet reader gives them. Those of a dictionary come back as plain ones.
    pub(crate) fn new(values: ArrayRef) -> Result<Self> {
        let Some(coded) = values.as_dictionary_opt::<Int32Type>() else {
            return Ok(Self { items: values, form: Form::Values });
        };
        if coded.values().len() > usize::from(u8::MAX) {
            return Self::new(take(coded.values(), coded.keys(), None).or_internal()?);
        }
        let codes = coded.keys().unary::<_, UInt8Type>(|code| code as u8);
        Ok(Self { items: Arc::new(codes), form: Form::Codes(coded.values().clone()) })
    }

    /// The same values in less memory, which is worth the time only if they are kept.
    pub(crate) fn shrunk(mut self) -> Self {
        for_whole_numbers!(self.items, as_distances).unwrap_or_else(|| {
            self.items.shrink_to_fit();
            self
        })
    }

    pub(crate) fn bytes(&self) -> usize {
        let shared = match &self.form {
            Form::Values => 0,
            Form::Distances(values) | Form::Codes(values) => values.get_array_memory_size(),
        };
        self.items.get_array_memory_size() + shared
    }

    /// The values of some rows, or of all.
    pub(crate) fn values(&self, rows: Option<&FilterPredicate>) -> Result<ArrayRef> {
        let items = self.items_of(rows)?;
        match &self.form {
            Form::Values => Ok(items),
            Form::Distances(least) => Ok(for_whole_numbers!(least, above, &items).unwrap_or(items)),
            Form::Codes(values) => take(values, &items, None).or_internal(),
        }
    }

    /// The same for texts, as a [dictionary](in_dictionary).
    pub(crate) fn coded_values(&self, rows: Option<&FilterPredicate>) -> Result<ArrayRef> {
        let Form::Codes(values) = &self.form else { return in_dictionary(self.values(rows)?) };
        let codes = self.items_of(rows)?.as_primitive::<UInt8Type>().unary::<_, Int32Type>(i32::from);
        Ok(Arc::new(DictionaryArray::try_new(codes, values.clone()).or_internal()?))
    }

    fn items_of(&self, rows: Option<&FilterPredicate>) -> Result<ArrayRef> {
        rows.map_or_else(|| Ok(self.items.clone()), |rows| rows.filter(&self.items)).or_internal()
    }

    /// Which rows pass a test, if that follows from testing each of a few distinct values.
    pub(crate) fn test_distinct(
        &self,
        test: impl FnOnce(ArrayRef) -> Result<BooleanBuffer>,
    ) -> Result<Option<BooleanBuffer>> {
        let (Form::Codes(values), 0) = (&self.form, self.items.null_count()) else { return Ok(None) };
        let mut passes = [false; 256];
        test(values.clone())?.set_indices().for_each(|code| passes[code] = true);
        let codes = self.items.as_primitive::<UInt8Type>().values();
        Ok(Some(BooleanBuffer::collect_bool(codes.len(), |row| passes[usize::from(codes[row])])))
    }
}

/// A schema in which some columns of texts are in dictionaries.
pub fn coded_schema(plain: &Schema, columns: &[usize]) -> SchemaRef {
    let mut fields = plain.fields().to_vec();
    for column in columns {
        let coded = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
        Arc::make_mut(&mut fields[*column]).set_data_type(coded);
    }
    Arc::new(Schema::new_with_metadata(fields, plain.metadata().clone()))
}

/// Texts as a [`coded_schema`] has them. Plain ones become a dictionary that has an entry for each row.
pub(crate) fn in_dictionary(texts: ArrayRef) -> Result<ArrayRef> {
    if texts.as_any_dictionary_opt().is_some() {
        return Ok(texts);
    }
    let rows = PrimitiveArray::<Int32Type>::from_iter_values_with_nulls(0..texts.len() as i32, texts.nulls().cloned());
    Ok(Arc::new(DictionaryArray::try_new(rows, texts).or_internal()?))
}

/// Nothing if that would save no memory.
fn as_distances<T: ArrowNumericType>(values: &PrimitiveArray<T>) -> Option<Packed> {
    fn narrowed<T: ArrowNumericType, D: ArrowNumericType>(values: &PrimitiveArray<T>, least: T::Native) -> ArrayRef {
        Arc::new(values.unary::<_, D>(|value| D::Native::usize_as(value.sub_wrapping(least).as_usize())))
    }
    let least = min(values)?;
    let items = match (max(values)?.sub_checked(least).ok()?.to_usize()?, size_of::<T::Native>()) {
        (..=0xff, _) => narrowed::<T, UInt8Type>(values, least),
        (..=0xffff, _) => narrowed::<T, UInt16Type>(values, least),
        (..=0xffff_ffff, 8..) => narrowed::<T, UInt32Type>(values, least),
        (_, 16..) => narrowed::<T, UInt64Type>(values, least),
        _ => return None,
    };
    let least = PrimitiveArray::<T>::from_value(least, 1).with_data_type(values.data_type().clone());
    Some(Packed { items, form: Form::Distances(Arc::new(least)) })
}

fn above<T: ArrowNumericType>(least: &PrimitiveArray<T>, distances: &ArrayRef) -> Option<ArrayRef> {
    fn widened<T: ArrowNumericType, D: ArrowNumericType>(distances: &ArrayRef, least: T::Native) -> PrimitiveArray<T> {
        distances.as_primitive::<D>().unary(|distance| least.add_wrapping(T::Native::usize_as(distance.as_usize())))
    }
    let values = match distances.data_type() {
        DataType::UInt8 => widened::<T, UInt8Type>(distances, least.value(0)),
        DataType::UInt16 => widened::<T, UInt16Type>(distances, least.value(0)),
        DataType::UInt32 => widened::<T, UInt32Type>(distances, least.value(0)),
        _ => widened::<T, UInt64Type>(distances, least.value(0)),
    };
    Some(Arc::new(values.with_data_type(least.data_type().clone())))
}

#[cfg(test)]
mod tests {
    use arrow::array::{BooleanArray, Decimal128Array, Int32Array, Int64Array, StringArray};
    use arrow::compute::{FilterBuilder, cast};

    use super::*;

    fn comes_back(values: ArrayRef, plain: &ArrayRef) {
        let packed = Packed::new(values).unwrap().shrunk();
        let odd = FilterBuilder::new(&(0..plain.len()).map(|row| Some(row % 2 == 1)).collect::<BooleanArray>()).build();
        assert_eq!(&packed.values(None).unwrap(), plain);
        assert_eq!(&packed.values(Some(&odd)).unwrap(), &odd.filter(plain).unwrap());
    }

    #[test]
    fn numbers_come_back_at_each_width_and_at_the_ends_of_their_types() {
        let spans = [0, 0xff, 0x100, 0xffff, 0x1_0000, 0xffff_ffff, 0x1_0000_0000, u64::MAX.into(), 1 << 64];
        for least in [i128::from(i64::MIN), i32::MIN.into(), -1, 0, 7, -(10_i128.pow(38) - 1)] {
            for span in spans {
                let values = [Some(least + span), None, Some(least), Some(least + span / 2)];
                let arrays: [ArrayRef; 3] = [
                    Arc::new(Decimal128Array::from(values.to_vec()).with_precision_and_scale(38, 4).unwrap()),
                    Arc::new(values.iter().map(|value| i64::try_from((*value)?).ok()).collect::<Int64Array>()),
                    Arc::new(values.iter().map(|value| i32::try_from((*value)?).ok()).collect::<Int32Array>()),
                ];
                arrays.iter().for_each(|array| comes_back(array.clone(), array));
            }
        }
    }

    #[test]
    fn texts_come_back_from_a_small_a_large_and_an_empty_dictionary() {
        for distinct in [0, 3, 255, 256, 300] {
            let text = |row: usize| (!row.is_multiple_of(7) && distinct > 0).then(|| (row % distinct).to_string());
            let plain: ArrayRef = Arc::new((0..3000).map(text).collect::<StringArray>());
            let coded = cast(&plain, &DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())).unwrap();
            assert!(coded.as_any().is::<DictionaryArray<Int32Type>>());
            comes_back(coded, &plain);
        }
    }
}
