//! `pg_advisory_lock` and its relatives. The words in a function's name say what it does.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringArray};
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use datafusion::logical_expr::{ScalarUDF, Volatility};
use levee_error::{Result, refuse};
use levee_query::functions::{Call, closure};
use levee_txn::{LockKey, LockMode, LockScope};

use crate::holdings::Holdings;

/// Each row's key, unless a part of it is NULL.
fn keys<'a>(call: &'a Call<'_>, catalog: &'a str) -> impl Iterator<Item = Option<LockKey>> + 'a {
    (0..call.rows).map(move |row| {
        let half = |values: &ArrayRef| values.as_primitive::<Int32Type>().value(row);
        let (number, is_pair) = match call.arguments {
            arguments if arguments.iter().any(|argument| argument.is_null(row)) => return None,
            [high, low] => (i64::from(half(high)) << 32 | i64::from(half(low).cast_unsigned()), true),
            arguments => (arguments.first()?.as_primitive::<Int64Type>().value(row), false),
        };
        Some(LockKey { catalog: catalog.to_owned(), number, is_pair })
    })
}

/// The function of a name, if it is one of them. One that waits gives up after `timeout`.
pub(crate) fn lock_function(
    name: &str,
    holdings: Arc<Holdings>,
    catalog: String,
    timeout: Option<Duration>,
) -> Option<Arc<ScalarUDF>> {
    let has = |word| name.split('_').any(|own| own == word);
    let mode = if has("shared") { LockMode::Shared } else { LockMode::Exclusive };
    let scope = if has("xact") { LockScope::Transaction } else { LockScope::Connection };
    let (unlocks, tries) = (has("unlock"), has("try"));
    if !has("advisory") {
        return None;
    } else if has("all") {
        return Some(closure(name, DataType::Utf8, Volatility::Volatile, move |call| {
            holdings.locks.give_up(LockScope::Connection);
            holdings.interrupt.wait_for(holdings.locks.release_unwanted())?;
            Ok(Arc::new(StringArray::from(vec![""; call.rows])))
        }));
    }
    let patience = if tries { Duration::ZERO } else { timeout.unwrap_or(Duration::MAX) };
    let act = move |key: LockKey| match unlocks {
        true => holdings.interrupt.wait_for(holdings.locks.unlock(&key, mode)),
        false => holdings.interrupt.wait_for(holdings.locks.lock(&key, mode, scope, patience)),
    };
    if unlocks || tries {
        return Some(closure(name, DataType::Boolean, Volatility::Volatile, move |call| {
            Ok(Arc::new(keys(call, &catalog).map(|key| key.map(&act).transpose()).collect::<Result<BooleanArray>>()?))
        }));
    }
    Some(closure(name, DataType::Utf8, Volatility::Volatile, move |call| {
        let wait = |key| {
            if act(key)? { Ok("") } else { refuse!(LockNotAvailable, "The lock was not free within lock_timeout.") }
        };
        Ok(Arc::new(keys(call, &catalog).map(|key| key.map(wait).transpose()).collect::<Result<StringArray>>()?))
    }))
}
