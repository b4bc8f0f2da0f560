//! Skipping files. Terms on partition columns alone are evaluated exactly; the others are judged by statistics.
//!
//! The same judgement says what a transaction has read, so it errs only towards keeping a file.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use levee_data::{Side, bounds, null_counts, partition_values};
use levee_delta::{DataFile, FileFilter, RowFilter};
use levee_error::Result;
use levee_schema::{DataType, Definition, Field, find_field};
use levee_values::{Zone, batch_of};

use crate::expressions::{all_of, is_immutable};
use crate::functions::Operation;
use crate::row_test::RowTest;
use crate::{Compiled, Evaluator, Planned, folded_schema};

/// A condition on a table, as far as its files' partition values and statistics can judge it.
#[derive(Debug)]
pub struct Pruner {
    zone: Zone,
    partition_columns: Vec<Field>,
    on_partitions: Option<Compiled>,
    /// Whether `on_partitions` is the whole condition.
    exact: bool,
    on_statistics: Option<(Arc<PruningPredicate>, Vec<Vec<Field>>)>,
    /// Only where conflicts go by rows.
    on_rows: Option<RowTest>,
}

impl Pruner {
    /// Judges files by all of `conditions`, which must name only the table's columns.
    pub fn new(evaluator: &Evaluator, definition: &Definition, conditions: &[Expr]) -> Self {
        let zone = evaluator.zone.clone();
        let partition_columns: Vec<_> =
            definition.partition_indices().iter().map(|&i| definition.columns[i].clone()).collect();
        let terms = conditions.iter().flat_map(split_conjunction).cloned().map(unnormalize_col);
        let (usable, unusable): (Vec<_>, Vec<_>) = terms.partition(is_immutable);
        let by_rows = definition.properties.conflicts_by_row();
        let on_rows = by_rows.then(|| RowTest::new(evaluator, definition, &usable)).flatten();
        let (partition_terms, other_terms): (Vec<_>, Vec<_>) = (usable.into_iter())
            .partition(|term| term.column_refs().iter().all(|column| definition.is_partition_column(&column.name)));
        let compile =
            |term| evaluator.compile(term, &DFSchema::try_from(folded_schema(&partition_columns, &zone)).classified()?);
        let on_partitions = all_of(partition_terms).map(compile).transpose();
        Self {
            exact: unusable.is_empty() && other_terms.is_empty() && on_partitions.is_ok(),
            on_partitions: on_partitions.ok().flatten(),
            on_statistics: all_of(other_terms).and_then(|term| statistics_test(evaluator, definition, term)),
            on_rows,
            partition_columns,
            zone,
        }
    }

    /// Whether a file's partition alone decides the condition for all its rows.
    pub fn is_exact(&self) -> bool {
        self.exact
    }

    pub(crate) fn uses_statistics(&self) -> bool {
        self.on_statistics.is_some()
    }

    /// The files in the partitions that the condition selects.
    pub fn select_partitions(&self, files: &[Arc<DataFile>]) -> Result<Vec<Arc<DataFile>>> {
        let Some(condition) = &self.on_partitions else { return Ok(files.to_vec()) };
        let values = self.partition_columns.iter().map(|column| partition_values(files, column, &self.zone));
        let schema = folded_schema(&self.partition_columns, &self.zone);
        let selected = condition.holds(&batch_of(schema, values.collect::<Result<_>>()?, files.len())?)?;
        Ok(files
            .iter()
            .zip(selected.values())
            .filter(|(_, selected)| *selected)
            .map(|(file, _)| file.clone())
            .collect())
    }
}

impl FileFilter for Pruner {
    fn select(&self, files: Vec<Arc<DataFile>>) -> Vec<Arc<DataFile>> {
        let files = self.select_partitions(&files).unwrap_or(files);
        let Some((test, paths)) = &self.on_statistics else { return files };
        match test.prune(&FileStatistics { files: &files, paths, zone: &self.zone }) {
            Ok(kept) => files.into_iter().zip(kept).filter_map(|(file, kept)| kept.then_some(file)).collect(),
            Err(_) => files,
        }
    }

    fn on_rows(&self) -> Option<&dyn RowFilter> {
        self.on_rows.as_ref().map(|test| test as &dyn RowFilter)
    }
}

/// DataFusion prunes by top-level columns only, so each path in the condition becomes a column named by its number.
fn statistics_test(
    evaluator: &Evaluator,
    table: &Definition,
    term: Expr,
) -> Option<(Arc<PruningPredicate>, Vec<Vec<Field>>)> {
    let mut paths: Vec<Vec<Field>> = Vec::new();
    let numbered = term.transform_down(|part| {
        let Some(path) = path_of(&part, &table.columns) else { return Ok(Transformed::no(part)) };
        let number = paths.iter().position(|known| *known == path).unwrap_or(paths.len());
        paths.extend((number == paths.len()).then_some(path));
        Ok(Transformed::yes(Expr::Column(Column::from_name(number.to_string()))))
    });
    let numbered = numbered.ok()?.data;
    let leaves = paths.iter().filter_map(|path| path.last()).enumerate();
    let columns: Vec<_> = leaves.map(|(number, leaf)| Field::new(number.to_string(), leaf.data_type.clone())).collect();
    let schema = folded_schema(&columns, &evaluator.zone);
    let compiled = evaluator.compile(numbered, &DFSchema::try_from(schema.clone()).ok()?).ok()?;
    Some((PruningPredicateBuilder::new().with_file_schema(schema).build(compiled.tree)?, paths))
}

/// The fields that lead to what `s.a.b` names. A float's key orders as the float does.
fn path_of(expression: &Expr, columns: &[Field]) -> Option<Vec<Field>> {
    if let Expr::Column(column) = expression {
        return Some(vec![columns[find_field(columns, &column.name)?].clone()]);
    }
    let (operation, [operand]) = Operation::of(expression)? else { return None };
    let mut path = path_of(operand, columns)?;
    match (operation, &path.last()?.data_type) {
        (Operation::Field(index), DataType::Struct(fields)) => path.push(fields.get(*index)?.clone()),
        (Operation::Key, DataType::Float | DataType::Double) => {}
        _ => return None,
    }
    Some(path)
}

struct FileStatistics<'a> {
    files: &'a [Arc<DataFile>],
    paths: &'a [Vec<Field>],
    zone: &'a Zone,
}

impl FileStatistics<'_> {
    fn path(&self, column: &Column) -> Option<&[Field]> {
        self.paths.get(column.name.parse::<usize>().ok()?).map(Vec::as_slice)
    }
}

impl PruningStatistics for FileStatistics<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        bounds(self.files, self.path(column)?, Side::Min, self.zone)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        bounds(self.files, self.path(column)?, Side::Max, self.zone)
    }

    fn num_containers(&self) -> usize {
        self.files.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::new(null_counts(self.files, self.path(column)?)))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(self.files.iter().map(|file| file.stored_rows()).collect::<UInt64Array>()))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
