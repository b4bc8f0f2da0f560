//! A function in FROM. A generator gives its rows, and any other function one row.

use std::rc::Rc;

use datafusion::catalog::TableFunctionArgs;
use datafusion::common::NullHandling;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, lit};
use levee_error::{Result, error, refuse};
use levee_query::Planned;
use levee_query::functions::{Operation, library};
use levee_schema::{DataType, Field};
use levee_sql::tree::FunctionArg;

use crate::binder::{Binder, refuse_any};
use crate::function::{FunctionKind, function_in};
use crate::plans::{Output, extend, one_row, project, unnest};
use crate::typed::{Column, Relation, Typed};

/// A guess at the size of a row that a query makes of each number of a series.
const SERIES_ROW_BYTES: usize = 32;

impl Binder<'_> {
    pub(super) fn function_rows(
        &mut self,
        name: &str,
        arguments: &[FunctionArg],
        column: &str,
        ordinality: bool,
    ) -> Result<Relation> {
        let function = function_in(&self.lexical.dialect, name, false)?;
        let (arguments, mut gives_columns) = (self.arguments(function, arguments)?.unwrap_or_default(), false);
        let is_count = |value: &Typed| {
            value.constant().is_some_and(|count| !count.is_null()) && value.data_type.integer_digits().is_some()
        };
        let arrays = match function.kind {
            _ if matches!(name, "generate_series" | "range")
                && !ordinality
                && (1..=3).contains(&arguments.len())
                && arguments.iter().all(is_count) =>
            {
                return self.streamed_series(name, arguments, column);
            }
            _ if name == "unnest" && arguments.len() > 1 => {
                arguments.into_iter().map(|array| self.call(name, vec![array])).collect::<Result<_>>()?
            }
            FunctionKind::Scalar if name != "range" => {
                let value = self.call(name, arguments)?;
                let array = DataType::array(value.data_type.clone());
                vec![self.apply(Operation::Array, [value], array)]
            }
            FunctionKind::Scalar | FunctionKind::Generator => {
                let rows;
                (rows, gives_columns) = self.call_with_columns(name, arguments)?;
                vec![rows]
            }
            FunctionKind::Aggregate | FunctionKind::Window => {
                refuse!(MisplacedAggregate, "FROM cannot hold an aggregate or a window function.")
            }
        };
        let column = if arrays.len() > 1 { name } else { column };
        let mut named: Vec<_> = arrays.into_iter().map(|array| (column.to_owned(), array)).collect();
        if let Some((_, rows)) = named.pop_if(|_| gives_columns) {
            refuse_any([(rows.expr.is_volatile(), &format!("`{name}` of a function such as random() in FROM"))])?;
            let Some(DataType::Struct(fields)) = rows.data_type.element() else {
                refuse!(TypeMismatch, "`{name}` takes an array of structs, not {}.", rows.data_type)
            };
            for (at, field) in fields.iter().enumerate() {
                let values = self.apply(Operation::Field(at), [rows.clone()], DataType::array(field.data_type.clone()));
                named.push((field.name.clone(), values));
            }
        }
        let (mut outputs, mut columns) = (Vec::new(), Vec::new());
        for (column, array) in &named {
            let element = array.data_type.element().cloned().unwrap_or(DataType::Void);
            outputs.push(self.output(column, array.clone()));
            columns.extend(outputs.last().map(|output| Rc::new(Column::new(column, output.id.clone(), element))));
        }
        let positions =
            ordinality.then(|| self.positions(&outputs.iter().map(Output::column).collect::<Vec<_>>())).transpose()?;
        columns.extend(
            positions.iter().map(|position| Rc::new(Column::new("ordinality", position.id.clone(), DataType::Long))),
        );
        let arrays = extend(project(one_row(), outputs)?, Vec::from_iter(positions))?;
        Ok(Relation::unordered(
            unnest(arrays, columns.iter().map(|column| column.id.clone()).collect(), NullHandling::Drop)?,
            columns,
        ))
    }

    /// A series of integers between constants is made a batch at a time, so it may be of any length.
    fn streamed_series(&mut self, name: &str, arguments: Vec<Typed>, column: &str) -> Result<Relation> {
        let bounds = arguments
            .into_iter()
            .map(|bound| Ok(self.cast(bound, &DataType::Long)?.expr))
            .collect::<Result<Vec<Expr>>>()?;
        if bounds.get(2) == Some(&lit(0_i64)) {
            refuse!(InvalidValue, "The step of a series cannot be zero.");
        }
        let numbers: Vec<_> = bounds.iter().filter_map(|bound| bound.as_literal()?.clone().try_into().ok()).collect();
        let length = match numbers[..] {
            [last] => i64::unsigned_abs(last),
            [first, last] => i64::abs_diff(first, last),
            [first, last, step] => i64::abs_diff(first, last) / step.unsigned_abs(),
            _ => 0,
        };
        self.executor.memory.expect(usize::try_from(length).unwrap_or(usize::MAX).saturating_mul(SERIES_ROW_BYTES));
        let function =
            library().table_functions().get(name).ok_or_else(|| error!(Internal, "The library has no `{name}`."))?;
        let series =
            function.create_table_provider_with_args(TableFunctionArgs::new(&bounds, library())).classified()?;
        let Relation { plan, columns, order } =
            self.scan(name, provider_as_source(series), &[Field::new("value", DataType::Long)])?;
        let columns =
            columns.iter().map(|value| Rc::new(Column { name: column.to_owned(), ..(**value).clone() })).collect();
        Ok(Relation { plan, columns, order })
    }
}
