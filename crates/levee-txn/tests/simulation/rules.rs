//! Constraints and defaults without a binder. A CHECK is `amount % 16 <> n`, and a default is a number.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use levee_error::{Result, refuse};
use levee_schema::Definition;
use levee_txn::{Authorship, RowStep, RuleBinder};
use levee_values::{Zone, cast};

/// An amount is a remainder below this, plus this for each time that its table was converted.
pub(crate) const STEP: i64 = 16;

#[derive(Debug)]
pub(crate) struct Rules;

pub(crate) fn forbidding(remainder: i64) -> String {
    format!("amount % {STEP} <> {remainder}")
}

/// The amount is always the second column.
pub(crate) fn check(definition: &Definition, rows: &RecordBatch) -> Result<()> {
    for amount in rows.column(1).as_primitive::<Int64Type>().values() {
        if definition.properties.checks().any(|(_, text)| text == forbidding(amount % STEP)) {
            refuse!(CheckViolated, "{amount} is forbidden.");
        }
    }
    Ok(())
}

impl RuleBinder for Rules {
    fn bind(&self, definition: &Arc<Definition>, defaults: &[usize], _: Option<Authorship>) -> Result<RowStep> {
        let (definition, defaults) = (definition.clone(), defaults.to_vec());
        let apply = move |rows: &RecordBatch| {
            let mut columns = rows.columns().to_vec();
            for position in &defaults {
                let default = definition.columns[*position].default().unwrap().parse().unwrap();
                let values: ArrayRef = Arc::new(Int64Array::from_value(default, rows.num_rows()));
                columns[*position] = cast(&values, columns[*position].data_type())?;
            }
            check(&definition, rows).map(|()| RecordBatch::try_new(rows.schema(), columns).unwrap())
        };
        Ok(RowStep { zone: Zone::utc(), apply: Arc::new(apply) })
    }
}
