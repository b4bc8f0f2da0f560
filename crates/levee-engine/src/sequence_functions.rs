//! `nextval`, `currval`, `lastval` and `setval`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type, UInt32Type};
use datafusion::logical_expr::{ScalarUDF, Volatility};
use levee_catalog::{Access, Authority, Names, Oid, SchemaName, TableEntry, User};
use levee_error::{Result, error, refuse};
use levee_query::functions::{Call, closure};
use levee_schema::Privilege;
use levee_txn::{Position, Transaction, Warehouse};

use crate::holdings::Holdings;

/// A connection's way to the sequences, for one statement.
pub(crate) struct Sequences {
    pub warehouse: Arc<Warehouse>,
    pub holdings: Arc<Holdings>,
    pub user: Arc<User>,
    pub is_read_only: bool,
}

fn find(names: &[Names; 2], oid: Oid) -> Result<&TableEntry> {
    let entry = names.iter().find_map(|names| names.by_oid(oid)).filter(|entry| entry.sequence().is_some());
    entry.ok_or_else(|| error!(WrongObjectType, "The relation with the OID {oid} is not a sequence."))
}

impl Sequences {
    /// `nextval` of one sequence.
    pub(crate) fn numbers_of(self, sequence: TableEntry) -> Arc<ScalarUDF> {
        closure(format!("nextval_{}", sequence.oid), DataType::Int64, Volatility::Volatile, move |call| {
            Ok(Arc::new(Int64Array::from(self.take(&sequence, call.rows)?)))
        })
    }

    /// The function of a name, if it is one of the four.
    pub(crate) fn function(self, name: &str, transaction: &Transaction) -> Option<Arc<ScalarUDF>> {
        let body = match name {
            "nextval" => Self::next_values,
            "currval" => Self::current_values,
            "lastval" => Self::last_values,
            "setval" => Self::set_values,
            _ => return None,
        };
        let names = [transaction.names_of(&SchemaName::temporary()).clone(), transaction.names().clone()];
        Some(closure(name, DataType::Int64, Volatility::Volatile, move |call| {
            body(&self, call, &names).map(|values| Arc::new(values) as ArrayRef)
        }))
    }

    fn check_may_change(&self, sequence: &TableEntry) -> Result<()> {
        match sequence.name.schema.is_temporary() {
            true => Ok(()),
            false if self.is_read_only => {
                refuse!(ReadOnlyTransaction, "This transaction is READ ONLY, and so cannot move a sequence.")
            }
            false => Ok(()),
        }
    }

    /// Which sequence a call means may differ from row to row, so it is authorized only here.
    fn allowed<'n>(&self, names: &'n [Names; 2], oid: Oid, privilege: Privilege) -> Result<&'n TableEntry> {
        let sequence = find(names, oid)?;
        Authority::new(&self.user, &names[1]).require(&Access::new(sequence.into(), privilege)).map(|()| sequence)
    }

    fn take(&self, sequence: &TableEntry, count: usize) -> Result<Vec<i64>> {
        self.check_may_change(sequence)?;
        let values = self.holdings.interrupt.wait_for(self.warehouse.counter(sequence)?.take(sequence, count))?;
        if let Some(last) = values.last() {
            let mut numbers = self.holdings.numbers.lock();
            numbers.by_sequence.insert(sequence.oid, *last);
            numbers.last = Some(sequence.oid);
        }
        Ok(values)
    }

    fn next_values(&self, call: &Call<'_>, names: &[Names; 2]) -> Result<Int64Array> {
        let (oids, mut values): (Vec<_>, _) =
            (call.arguments[0].as_primitive::<UInt32Type>().iter().collect(), Vec::new());
        for run in oids.chunk_by(|a, b| a == b) {
            match run[0] {
                Some(oid) => values
                    .extend(self.take(self.allowed(names, oid, Privilege::Usage)?, run.len())?.into_iter().map(Some)),
                None => values.extend(run.iter().map(|_| None)),
            }
        }
        Ok(values.into())
    }

    fn current_values(&self, call: &Call<'_>, names: &[Names; 2]) -> Result<Int64Array> {
        let current = |oid| {
            let (sequence, value) = (find(names, oid)?, self.holdings.numbers.lock().by_sequence.get(&oid).copied());
            value.ok_or_else(|| error!(WrongState, "This connection has not taken a value from {} yet.", sequence.name))
        };
        call.arguments[0].as_primitive::<UInt32Type>().iter().map(|oid| oid.map(current).transpose()).collect()
    }

    fn last_values(&self, call: &Call<'_>, _: &[Names; 2]) -> Result<Int64Array> {
        let numbers = self.holdings.numbers.lock();
        let last = numbers.last.and_then(|oid| numbers.by_sequence.get(&oid));
        let last =
            last.ok_or_else(|| error!(WrongState, "This connection has not taken a value from any sequence yet."))?;
        Ok(Int64Array::from_value(*last, call.rows))
    }

    fn set_values(&self, call: &Call<'_>, names: &[Names; 2]) -> Result<Int64Array> {
        let set = |row| {
            if call.arguments.iter().any(|argument| argument.is_null(row)) {
                return Ok(None);
            }
            let oid = call.arguments[0].as_primitive::<UInt32Type>().value(row);
            let sequence = self.allowed(names, oid, Privilege::Update)?;
            let value = call.arguments[1].as_primitive::<Int64Type>().value(row);
            let is_taken = call.arguments.get(2).is_none_or(|flags| flags.as_boolean().value(row));
            self.check_may_change(sequence)?;
            self.holdings
                .interrupt
                .wait_for(self.warehouse.counter(sequence)?.set(sequence, Position { value, is_taken }))?;
            self.holdings.numbers.lock().by_sequence.extend(is_taken.then_some((sequence.oid, value)));
            Ok(Some(value))
        };
        (0..call.rows).map(set).collect()
    }
}
