//! Pieces of a plan that Levee builds itself.
//!
//! DataFusion has no hook for literals or casts, but offers every binary operator to an [`ExprPlanner`]. So an
//! intrinsic stands in the tree as `operand <n> NULL`, where the made-up operator `<n>` is its number here.

use std::collections::{BTreeMap, HashMap};

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType as ArrowType, Field as ArrowField};
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::{Column, DFSchema, ScalarValue, TableReference};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, GetFieldAccess, lit};
use levee_error::{Result, refuse};
use levee_pgcatalog::{needs_showing, shown};
use levee_query::functions::{OnFailure, StructField, array_of_rows, cast_to, element_at, from_literal, is_zero_based};
use levee_query::{HIDDEN, Planned};
use levee_schema::{DataType, Field, fold};
use levee_sql::tree::{self, BinaryOperator, Value};
use levee_values::{Zone, arrow_type};
use parking_lot::Mutex;

use super::Parameters;
use super::refine::comparable;
use super::rewrite::null;

type Planning<T> = datafusion::common::Result<PlannerResult<T>>;

/// The metadata that marks a NULL as standing for a parameter of unknown type.
const PARAMETER: &str = "parameter";

#[derive(Clone, Debug)]
pub(super) enum Intrinsic {
    Literal(ScalarValue),
    UntypedParameter(usize),
    Cast(DataType, OnFailure),
    AtTimeZone(Zone),
    /// `ARRAY(subquery)`
    ArrayOfRows,
    /// The operand as it is compared: a `regclass` as its OID.
    Comparable,
    /// The array of `x = ANY (…)`, with `x` as a second operand to give it a type.
    ArrayLike,
    /// The operand as DataFusion planned it, then passed through [`Intrinsics::refine`].
    Refine,
}

#[derive(Debug)]
pub(super) struct Intrinsics {
    pub zone: Zone,
    table: Mutex<Vec<Intrinsic>>,
    parameters: Mutex<Parameters>,
    /// For each column name in the statement's tables, its length if every such column is a CHAR of that length.
    pub padding: Mutex<HashMap<String, Option<u32>>>,
}

fn parameter_index(name: &str) -> Option<usize> {
    name.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)
}

impl Intrinsics {
    pub(super) fn new(zone: Zone, parameters: Parameters) -> Self {
        Self { zone, table: Mutex::default(), parameters: Mutex::new(parameters), padding: Mutex::default() }
    }

    pub(super) fn node(&self, intrinsic: Intrinsic, operand: tree::Expr) -> tree::Expr {
        self.node_of_two(intrinsic, operand, null())
    }

    pub(super) fn node_of_two(&self, intrinsic: Intrinsic, operand: tree::Expr, second: tree::Expr) -> tree::Expr {
        let mut table = self.table.lock();
        let op = BinaryOperator::Custom(format!("{HIDDEN}{}", table.len()));
        table.push(intrinsic);
        // In parentheses, since DataFusion expects no bare operator in some places.
        tree::Expr::Nested(Box::new(tree::Expr::BinaryOp { left: Box::new(operand), op, right: Box::new(second) }))
    }

    /// A parameter is planned as the literal that it is bound to, or as a NULL of its type.
    pub(super) fn parameter(&self, name: &str) -> Result<tree::Expr> {
        let index = parameter_index(name).unwrap_or(usize::MAX);
        let intrinsic = match &*self.parameters.lock() {
            Parameters::Bound(values) if let Some(value) = values.get(index) => {
                Intrinsic::Literal(ScalarValue::try_from_array(value, 0).classified()?)
            }
            Parameters::Declared(types) if let Some(declared) = types.get(index) => match declared {
                Some(known) => {
                    Intrinsic::Literal(ScalarValue::try_new_null(&arrow_type(known, &self.zone)).classified()?)
                }
                None => Intrinsic::UntypedParameter(index),
            },
            _ => refuse!(UnboundParameter, "There is no parameter {name}."),
        };
        Ok(self.node(intrinsic, null()))
    }

    pub(super) fn bound(&self, name: &str) -> Option<ArrayRef> {
        let Parameters::Bound(values) = &*self.parameters.lock() else { return None };
        values.get(parameter_index(name)?).cloned()
    }

    pub(super) fn parameter_types(&self) -> Vec<Option<DataType>> {
        if let Parameters::Declared(types) = &*self.parameters.lock() { types.clone() } else { Vec::new() }
    }

    /// Gives an untyped parameter the type that its place calls for.
    pub(super) fn infer(&self, expression: &Expr, data_type: &DataType) {
        if let Expr::Literal(_, Some(metadata)) = expression {
            self.settle(metadata.inner().get(PARAMETER).and_then(|index| index.parse().ok()), data_type);
        }
    }

    pub(super) fn infer_written(&self, expression: &tree::Expr, data_type: &DataType) {
        if let tree::Expr::Value(tree::ValueWithSpan { value: Value::Placeholder(name), .. }) = expression {
            self.settle(parameter_index(name), data_type);
        }
    }

    fn settle(&self, index: Option<usize>, data_type: &DataType) {
        if let (Parameters::Declared(types), Some(index)) = (&mut *self.parameters.lock(), index)
            && let Some(unknown @ None) = types.get_mut(index).filter(|_| *data_type != DataType::Void)
        {
            let holds_oids = data_type.contains(&|inner| *inner == DataType::Oid);
            *unknown = Some(if holds_oids { data_type.clone() } else { data_type.plain() });
        }
    }

    pub(super) fn note_columns(&self, columns: &[Field]) {
        let mut padding = self.padding.lock();
        for column in columns {
            let length = if let DataType::Char(length) = column.data_type { Some(length) } else { None };
            padding
                .entry(fold(&column.name))
                .and_modify(|known| *known = known.filter(|_| *known == length))
                .or_insert(length);
        }
    }

    pub(super) fn cast(&self, value: Expr, to: &DataType) -> Expr {
        cast_to(value, to, &self.zone, OnFailure::Refuse)
    }

    fn plan(&self, intrinsic: Intrinsic, raw: RawBinaryExpr, schema: &DFSchema) -> datafusion::common::Result<Expr> {
        let operand = raw.left;
        Ok(match intrinsic {
            Intrinsic::Literal(value) => lit(value),
            Intrinsic::UntypedParameter(index) => {
                let mark = BTreeMap::from([(PARAMETER.to_owned(), index.to_string())]);
                Expr::Literal(ScalarValue::Null, Some(FieldMetadata::from(mark)))
            }
            Intrinsic::Cast(to, on_failure) => {
                self.infer(&operand, &to);
                match operand.get_type(schema) {
                    Ok(from) if to.is_text() && needs_showing(&from) => shown(operand),
                    Ok(from)
                        if from.is_string() && matches!(to, DataType::Array(_)) && on_failure == OnFailure::Refuse =>
                    {
                        from_literal(operand, &to, &self.zone)
                    }
                    _ => cast_to(comparable(operand, schema), &to, &self.zone, on_failure),
                }
            }
            Intrinsic::ArrayOfRows => array_of_rows(operand),
            Intrinsic::Comparable => comparable(operand, schema),
            Intrinsic::ArrayLike => self.array_like(comparable(operand, schema), &raw.right, schema),
            // An instant becomes the wall clock there, and a wall clock the instant.
            Intrinsic::AtTimeZone(zone) => {
                let is_wall_clock = matches!(operand.get_type(schema)?, ArrowType::Timestamp(_, None));
                let instant = if is_wall_clock { operand } else { self.cast(operand, &DataType::Timestamp) };
                let there = cast_to(instant, &DataType::Timestamp, &zone, OnFailure::Refuse);
                self.cast(there, if is_wall_clock { &DataType::Timestamp } else { &DataType::TimestampNtz })
            }
            Intrinsic::Refine => self.refine(operand, schema)?,
        })
    }
}

impl ExprPlanner for Intrinsics {
    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> Planning<RawBinaryExpr> {
        let number = if let BinaryOperator::Custom(name) = &raw.op { name.strip_prefix(HIDDEN) } else { None };
        let intrinsic = number.and_then(|number| self.table.lock().get(number.parse::<usize>().ok()?).cloned());
        match intrinsic {
            Some(intrinsic) => self.plan(intrinsic, raw, schema).map(PlannerResult::Planned),
            None => Ok(self.refine_operator(raw, schema)),
        }
    }

    fn plan_field_access(&self, raw: RawFieldAccessExpr, schema: &DFSchema) -> Planning<RawFieldAccessExpr> {
        let is_map = matches!(raw.expr.get_type(schema), Ok(ArrowType::Map(..)));
        Ok(PlannerResult::Planned(match raw.field_access {
            GetFieldAccess::NamedStructField { name } if is_map => element_at(raw.expr, lit(name)),
            GetFieldAccess::ListIndex { key } if is_map => element_at(raw.expr, *key),
            GetFieldAccess::ListIndex { key } if raw.expr.get_type(schema).is_ok_and(|array| is_zero_based(&array)) => {
                element_at(raw.expr, *key + lit(1))
            }
            GetFieldAccess::NamedStructField { name } => StructField::call(raw.expr, &name.to_string()),
            _ => return Ok(PlannerResult::Original(raw)),
        }))
    }

    fn plan_compound_identifier(
        &self,
        field: &ArrowField,
        table: Option<&TableReference>,
        path: &[String],
    ) -> Planning<Vec<Expr>> {
        let column = Expr::Column(Column::new(table.cloned(), field.name()));
        Ok(PlannerResult::Planned(path.iter().fold(column, |parent, name| StructField::call(parent, name))))
    }
}
