//! `pg_sleep(seconds)`, by which clients test cancelling and timeouts.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};

use crate::{Executor, external};

impl Executor {
    pub fn sleep_function(&self) -> ScalarUDF {
        let interrupt = self.interrupt.clone();
        let sleep = move |arguments: &[ColumnarValue]| {
            let seconds = arguments[0].to_array(1)?;
            let total = seconds.as_primitive::<Float64Type>().iter().flatten().map(|each| each.max(0.0)).sum();
            let pause = async {
                tokio::time::sleep(Duration::try_from_secs_f64(total).unwrap_or(Duration::MAX)).await;
                Ok(())
            };
            interrupt.wait_for(pause).map_err(external)?;
            Ok(match &arguments[0] {
                ColumnarValue::Scalar(_) => ColumnarValue::Scalar("".into()),
                ColumnarValue::Array(rows) => ColumnarValue::Array(Arc::new(StringArray::from(vec![""; rows.len()]))),
            })
        };
        create_udf("pg_sleep", vec![DataType::Float64], DataType::Utf8, Volatility::Volatile, Arc::new(sleep))
    }
}
