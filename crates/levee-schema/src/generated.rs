//! Columns whose values Delta's own metadata prescribes: generated columns, and Databricks's identity columns.
//!
//! An identity column's high-water mark is in that metadata too. But it moves with each insert, and so is no part of a
//! [`Definition`](crate::Definition).

use serde_json::Value;

use crate::Field;

const GENERATION: &str = "delta.generationExpression";
const START: &str = "delta.identity.start";
const STEP: &str = "delta.identity.step";
const TAKES_VALUES: &str = "delta.identity.allowExplicitInsert";

/// The key in a column's metadata for the furthest number that it was given.
pub const HIGH_WATER_MARK: &str = "delta.identity.highWaterMark";

/// How an identity column counts that the table's log declares, with no sequence in the catalog.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeltaIdentity {
    /// The first value.
    pub start: i64,
    /// Never 0.
    pub step: i64,
    /// Whether a write may give it a value.
    pub takes_values: bool,
}

impl DeltaIdentity {
    /// The one of two values that the count reaches later.
    pub fn further(&self, a: i64, b: i64) -> i64 {
        if self.step > 0 { a.max(b) } else { a.min(b) }
    }

    /// The first of its values that is at least as far as a given one. Nothing if that comes before its start.
    pub fn reaching(&self, value: i64) -> Option<i64> {
        let (start, step) = (i128::from(self.start), i128::from(self.step));
        let distance = u128::try_from((i128::from(value) - start) * step.signum()).ok()?;
        let reached = start + distance.div_ceil(step.unsigned_abs()).cast_signed() * step;
        Some(i64::try_from(reached).unwrap_or(value))
    }
}

impl Field {
    /// The SQL expression over the other columns that this one always equals.
    pub fn generation(&self) -> Option<&str> {
        self.text(GENERATION)
    }

    /// Sets or removes that.
    pub fn set_generation(&mut self, expression: Option<&str>) {
        self.set_text(GENERATION, expression);
    }

    /// How it counts, if it is an identity column as Databricks makes them.
    pub fn delta_identity(&self) -> Option<DeltaIdentity> {
        let number = |key| self.metadata.get(key).and_then(Value::as_i64);
        let (start, step) = (number(START)?, number(STEP).filter(|step| *step != 0)?);
        Some(DeltaIdentity { start, step, takes_values: self.metadata.get(TAKES_VALUES) == Some(&Value::Bool(true)) })
    }

    /// The field as its table's author has declared it, without what the table's past has added: ids, physical names,
    /// earlier types and aliases.
    pub fn declared(&self) -> Self {
        let mut field = Self { nullable: self.nullable, ..Self::new(&self.name, self.data_type.clone()) };
        field.data_type.parts_mut().iter_mut().for_each(|part| *part = part.declared());
        field.set_comment(self.comment());
        field.set_default(self.default());
        field.set_numbering(self.numbering());
        let own =
            [GENERATION, START, STEP, TAKES_VALUES].into_iter().filter_map(|key| self.metadata.get_key_value(key));
        field.metadata.extend(own.map(|(key, value)| (key.clone(), value.clone())));
        field
    }

    /// Whether a write may leave it out even where `*` asks for every column.
    pub fn is_computed(&self) -> bool {
        self.generation().is_some() || self.identity().is_some()
    }
}
