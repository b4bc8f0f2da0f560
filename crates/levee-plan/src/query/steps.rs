//! The steps of a SELECT that add columns: plain expressions, window functions and generators.

use std::collections::HashSet;

use arrow::datatypes::DataType as ArrowType;
use datafusion::common::NullHandling;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, LogicalPlan, WindowFrame, WindowFrameUnits, cast};
use levee_error::{Result, error};
use levee_query::functions::library;
use levee_schema::DataType;

use super::items::Item;
use crate::binder::Binder;
use crate::plans::{Output, extend, project, unnest, window};
use crate::typed::{ColumnId, Ordered, Relation, Typed};
use crate::types::Use;

impl Binder<'_> {
    /// A plan in which each of these values is a column, and each value is changed to name it. Each comes with a hint
    /// for its column's id. The input's other columns stay only if it `keeps_all`.
    pub(crate) fn computed(
        &mut self,
        input: LogicalPlan,
        mut values: Vec<(&str, &mut Typed)>,
        keeps_all: bool,
    ) -> Result<LogicalPlan> {
        let input = self.decorrelated(input, values.iter_mut().map(|(_, value)| &mut value.expr))?;
        let present: HashSet<_> = input.schema().iter().map(|(table, field)| (table, field.name())).collect();
        let (mut outputs, mut passed) = (Vec::with_capacity(values.len()), HashSet::new());
        for (hint, value) in values {
            match value.expr.try_as_col().filter(|id| present.contains(&(id.relation.as_ref(), &id.name))) {
                Some(id) if keeps_all || !passed.insert(id.clone()) => {}
                Some(id) => outputs.push(Output::passing(id.clone(), self.arrow(&value.data_type))),
                None => {
                    let output =
                        self.output(hint, Typed::new(std::mem::take(&mut value.expr), value.data_type.clone()));
                    value.expr = output.column();
                    outputs.push(output);
                }
            }
        }
        if keeps_all { extend(input, outputs) } else { project(input, outputs) }
    }

    /// A relation of these values, each under its name.
    pub(crate) fn named_columns(
        &mut self,
        input: LogicalPlan,
        mut values: Vec<(&str, &mut Typed)>,
        order: Vec<Ordered>,
    ) -> Result<Relation> {
        let plan =
            self.computed(input, values.iter_mut().map(|(name, value)| (*name, &mut **value)).collect(), true)?;
        let column = |(name, value): (&str, &mut Typed)| {
            Item { name: name.to_owned(), value: value.clone() }.into_column(value.clone())
        };
        Ok(Relation { plan, columns: values.into_iter().map(column).collect::<Result<_>>()?, order })
    }

    pub(super) fn calls_as_outputs(&self, calls: Vec<(ColumnId, Expr)>) -> Result<Vec<Output>> {
        let output = |(id, value)| {
            let (_, arrow) = self.known.get(&id).ok_or_else(|| error!(Internal, "The column {id} has no type."))?;
            Ok(Output { id, value, arrow: arrow.clone() })
        };
        calls.into_iter().map(output).collect()
    }

    /// Computes the scope's window functions. One without an order of its own follows that of its input.
    pub(super) fn windowed(&mut self, mut plan: LogicalPlan, input_order: &[Ordered]) -> Result<LogicalPlan> {
        let calls = std::mem::take(&mut self.scope()?.windows.list);
        let mut nodes: Vec<(_, Vec<Output>)> = Vec::new();
        for mut output in self.calls_as_outputs(calls)? {
            let Expr::WindowFunction(call) = &mut output.value else { continue };
            let sees_ties = matches!(call.fun.name(), "rank" | "dense_rank" | "percent_rank" | "cume_dist");
            if call.params.order_by.is_empty() && call.params.window_frame.units == WindowFrameUnits::Rows && !sees_ties
            {
                call.params.order_by = self.sort_keys(input_order)?;
            }
            let rows = (call.params.partition_by.clone(), call.params.order_by.clone());
            match nodes.iter_mut().find(|(known, _)| *known == rows) {
                Some((_, calls)) => calls.push(output),
                None => nodes.push((rows, vec![output])),
            }
        }
        for (_, calls) in nodes {
            plan = window(plan, calls)?;
        }
        Ok(plan)
    }

    /// Numbers the rows that have the same values, from 1 and in an order.
    pub(super) fn numbered(
        &mut self,
        input: LogicalPlan,
        values: Vec<Typed>,
        order: &[Ordered],
    ) -> Result<(LogicalPlan, Typed)> {
        self.ranked("row_number", input, values, order)
    }

    /// The same by any of the library's functions that number rows.
    pub(super) fn ranked(
        &mut self,
        name: &str,
        input: LogicalPlan,
        values: Vec<Typed>,
        order: &[Ordered],
    ) -> Result<(LogicalPlan, Typed)> {
        let function =
            library().window_functions().get(name).ok_or_else(|| error!(Internal, "The library has no `{name}`."))?;
        let mut call = WindowFunction::new(function.clone(), Vec::new());
        call.params.partition_by =
            values.into_iter().map(|value| Ok(self.key(value, Use::Equality)?.expr)).collect::<Result<_>>()?;
        (call.params.order_by, call.params.window_frame) = (self.sort_keys(order)?, WindowFrame::new(None));
        let number =
            Output { id: self.new_column(name, ArrowType::UInt64), value: call.into(), arrow: ArrowType::UInt64 };
        let position = Typed::new(cast(number.column(), ArrowType::Int64), DataType::Long);
        Ok((window(input, vec![number])?, position))
    }

    /// Makes the rows of generators. Those that do not need each other run side by side, as in Postgres.
    ///
    /// If it `keeps_order`, it also gives the keys that put one input row's new rows in their order.
    pub(super) fn generated(
        &mut self,
        mut plan: LogicalPlan,
        calls: Vec<(ColumnId, Expr)>,
        keeps_order: bool,
    ) -> Result<(LogicalPlan, Vec<Ordered>)> {
        let (mut pending, mut order) = (self.calls_as_outputs(calls)?, Vec::new());
        while !pending.is_empty() {
            let waiting: HashSet<_> = pending.iter().map(|array| array.id.clone()).collect();
            let ready =
                pending.extract_if(.., |array| !array.value.column_refs().iter().any(|id| waiting.contains(id)));
            let arrays: Vec<_> =
                ready.map(|array| Output { arrow: ArrowType::new_list(array.arrow, true), ..array }).collect();
            let positions = arrays
                .iter()
                .filter(|_| keeps_order)
                .map(|array| self.positions(&[array.column()]))
                .collect::<Result<Vec<_>>>()?;
            order.extend(
                positions.iter().map(|position| Ordered::ascending(Typed::new(position.column(), DataType::Long))),
            );
            let ids = arrays.iter().chain(&positions).map(|array| array.id.clone()).collect();
            plan = unnest(extend(extend(plan, arrays)?, positions)?, ids, NullHandling::Drop)?;
        }
        Ok((plan, order))
    }

    /// The array of the positions in the longest of these arrays, from 1.
    pub(super) fn positions(&mut self, arrays: &[Expr]) -> Result<Output> {
        let size = |array: &Expr| self.apply_named("size", [Typed::new(array.clone(), DataType::Void)], DataType::Int);
        let longest = self.call("greatest", arrays.iter().map(size).collect::<Result<_>>()?)?;
        let positions = self.call("sequence", vec![Typed::long(1), longest, Typed::long(1)])?;
        Ok(self.output("position", positions))
    }
}
