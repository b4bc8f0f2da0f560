//! Guessing how many rows conditions, groupings and joins give, from what the log says of each table.
//!
//! The log has counts and bounds, but not how many distinct values there are. So a column is taken to have as many as
//! its bounds and its table leave room for, evenly spread. A wrong guess costs time, and never changes an answer.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::compute::{cast, max, min};
use arrow::datatypes::DataType;
use datafusion::common::{Column, TableReference};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, Projection, TableScan};
use levee_data::{Side, bounds};
use levee_delta::DataFile;
use levee_schema::find_field;

use crate::{DeltaTable, FileSet};

/// The bounds of so many files stand for those of all.
const SAMPLED_FILES: usize = 32;
/// The bounds of a table with fewer rows are not worth reading.
const MIN_MEASURED_ROWS: f64 = 1000.0;
/// For a file that does not say how many rows it has.
const BYTES_FOR_A_ROW: f64 = 40.0;
/// The part of the rows that equal a value, and that pass any other test, where nothing more is known.
const EQUAL: f64 = 0.1;
const OTHER: f64 = 0.33;

/// The tables of one plan, as far as it has been walked.
#[derive(Default)]
pub(super) struct Estimator {
    tables: HashMap<TableReference, (Option<DeltaTable>, f64)>,
    /// The column of a scan that each renamed one comes from.
    renamed: HashMap<Column, Column>,
    domains: HashMap<Column, Option<Domain>>,
}

/// The values of a table's column.
#[derive(Clone, Copy)]
struct Domain {
    rows: f64,
    range: Option<(f64, f64)>,
    /// Known for whole numbers and dates.
    distinct: Option<f64>,
}

fn numbers(values: &ArrayRef) -> Option<Float64Array> {
    let values = match values.data_type() {
        temporal if temporal.is_temporal() => cast(values, &DataType::Int64).ok()?,
        other => other.is_numeric().then(|| values.clone())?,
    };
    Some(cast(&values, &DataType::Float64).ok()?.as_primitive().clone())
}

fn constant(value: &Expr) -> Option<f64> {
    numbers(&value.as_literal()?.to_array().ok()?)?.iter().next()?
}

fn rows_of(file: &Arc<DataFile>) -> f64 {
    file.live_rows().map_or(file.size() as f64 / BYTES_FOR_A_ROW, |rows| rows as f64)
}

impl Estimator {
    /// Notes a scan, and gives its rows unless it is of something whose size is not known.
    pub(super) fn scan(&mut self, scan: &TableScan) -> Option<f64> {
        let table = DeltaTable::of(&scan.source);
        let rows = match &table {
            Some(table) => table.files.iter().map(rows_of).sum(),
            None => {
                let provider = source_as_provider(&scan.source).ok()?;
                let files = &provider.downcast_ref::<FileSet>()?.source.files;
                files.iter().map(|file| file.meta.size as f64).sum::<f64>() / BYTES_FOR_A_ROW
            }
        };
        self.tables.insert(scan.table_name.clone(), (table, rows));
        Some(rows)
    }

    pub(super) fn note_names(&mut self, projection: &Projection) {
        for (name, value) in projection.schema.columns().into_iter().zip(&projection.expr) {
            if let Some(source) = self.source(value) {
                self.renamed.insert(name, source);
            }
        }
    }

    fn source(&self, value: &Expr) -> Option<Column> {
        match value {
            Expr::Alias(alias) => self.source(&alias.expr),
            Expr::Cast(cast) => self.source(&cast.expr),
            other => other.try_as_col().map(|column| self.renamed.get(column).unwrap_or(column).clone()),
        }
    }

    fn domain(&mut self, value: &Expr) -> Option<Domain> {
        let column = self.source(value)?;
        *self.domains.entry(column).or_insert_with_key(|column| {
            let (table, rows) = self.tables.get(column.relation.as_ref()?)?;
            let measured =
                table.as_ref().filter(|_| *rows >= MIN_MEASURED_ROWS).and_then(|table| measure(table, column));
            let distinct = measured.and_then(|((low, high), is_whole)| is_whole.then(|| rows.min(high - low + 1.0)));
            Some(Domain { rows: *rows, range: measured.map(|(range, _)| range), distinct })
        })
    }

    /// How many distinct values some expressions have together, if each is a column.
    pub(super) fn distinct<'a>(&mut self, values: impl IntoIterator<Item = &'a Expr>) -> Option<f64> {
        values.into_iter().map(|value| self.domain(value).map(|known| known.distinct.unwrap_or(known.rows))).product()
    }

    /// The rows of an inner join. Its keys are taken to refer to those of the smaller table.
    pub(super) fn matches(&mut self, (left, right): (f64, f64), keys: &[(Expr, Expr)]) -> f64 {
        let (mut combinations, mut referred) = (1.0, 1.0_f64);
        for (left_key, right_key) in keys {
            let [ours, theirs] = [(left_key, left), (right_key, right)].map(|(key, rows)| {
                self.domain(key).map_or((rows, rows), |known| (known.rows, known.distinct.unwrap_or(known.rows)))
            });
            combinations *= ours.1.max(theirs.1);
            referred = referred.max(ours.0.min(theirs.0));
        }
        left * right / referred.min(combinations).max(1.0)
    }

    /// The part of the rows for which a condition holds.
    pub(super) fn selectivity(&mut self, condition: &Expr) -> f64 {
        // For each column, the parts of its range that are cut off below and above.
        let mut cut: HashMap<&Expr, [f64; 2]> = HashMap::new();
        let mut part = 1.0;
        for term in split_conjunction(condition) {
            match self.cut_by(term) {
                Some((column, end, size)) => cut.entry(column).or_default()[end] = size,
                None => part *= self.of_term(term),
            }
        }
        cut.values().map(|[below, above]| (1.0 - below - above).max(1e-4)).product::<f64>() * part
    }

    fn cut_by<'a>(&mut self, term: &'a Expr) -> Option<(&'a Expr, usize, f64)> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = term else { return None };
        let (limit, (low, high)) = (constant(right)?, self.domain(left)?.range.filter(|(low, high)| low < high)?);
        let below = ((limit - low) / (high - low)).clamp(0.0, 1.0);
        match op {
            Operator::Gt | Operator::GtEq => Some((left, 0, below)),
            Operator::Lt | Operator::LtEq => Some((left, 1, 1.0 - below)),
            _ => None,
        }
    }

    fn of_term(&mut self, term: &Expr) -> f64 {
        let mut equal = |value| self.domain(value).and_then(|known| known.distinct).map_or(EQUAL, f64::recip);
        match term {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, .. }) => equal(left),
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::NotEq, .. }) => 1.0 - equal(left),
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
                (self.selectivity(left) + self.selectivity(right)).min(1.0)
            }
            Expr::InList(list) if !list.negated => (equal(&list.expr) * list.list.len() as f64).min(1.0),
            Expr::Like(like) if !like.negated => EQUAL,
            Expr::InList(_) | Expr::Like(_) | Expr::Not(_) | Expr::IsNotNull(_) => 1.0 - EQUAL,
            _ => OTHER,
        }
    }
}

/// A column's least and greatest value, and whether its values are whole.
fn measure(table: &DeltaTable, column: &Column) -> Option<((f64, f64), bool)> {
    let path = [table.definition.columns[find_field(&table.definition.columns, &column.name)?].clone()];
    let step = table.files.len().div_ceil(SAMPLED_FILES).max(1);
    let files: Vec<_> = table.files.iter().step_by(step).chain(table.files.last()).cloned().collect();
    let [least, greatest] = [Side::Min, Side::Max].map(|side| bounds(&files, &path, side, &table.evaluator.zone));
    let is_whole = least.as_ref()?.data_type().is_integer() || *least.as_ref()?.data_type() == DataType::Date32;
    Some(((min(&numbers(&least?)?)?, max(&numbers(&greatest?)?)?), is_whole))
}
