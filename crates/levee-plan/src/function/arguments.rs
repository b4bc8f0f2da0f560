//! A call's arguments as they were written, brought into the order of its parameters.

use arrow::array::Array;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use levee_error::{Result, error, refuse};
use levee_query::Planned;
use levee_query::functions::{Operation, library};
use levee_schema::{DataType, same_name};
use levee_sql::marked;
use levee_sql::tree::{Expr as Sql, FunctionArg, FunctionArgExpr};

use super::registry::Function;
use crate::binder::Binder;
use crate::typed::Typed;

/// Those that take a unit as a bare word, where they have three arguments.
const WITH_UNIT: [&str; 7] =
    ["timestampadd", "timestampdiff", "timediff", "dateadd", "date_add", "datediff", "date_diff"];
/// The words that are units there. Any other is a column's name.
const UNITS: [&str; 11] =
    ["year", "quarter", "month", "week", "day", "dayofyear", "hour", "minute", "second", "millisecond", "microsecond"];

/// Arguments that have no names and are no `*`.
pub(crate) fn plain_arguments(arguments: &[FunctionArg]) -> Result<Vec<&Sql>> {
    let plain = arguments.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Ok(value),
        other => Err(error!(Syntax, "{other} is not a plain argument.")),
    });
    plain.collect()
}

/// The arguments before the first that has a name, and the rest.
pub(super) fn split_named(arguments: &[FunctionArg]) -> (&[FunctionArg], &[FunctionArg]) {
    arguments.split_at(arguments.iter().take_while(|argument| matches!(argument, FunctionArg::Unnamed(_))).count())
}

/// For each of these parameters up to the last that is named, the argument that has its name. Nothing if an argument
/// is left over.
pub(super) fn by_name<'a, 'n>(
    named: &'a [FunctionArg],
    parameters: impl Iterator<Item = &'n str>,
) -> Option<Vec<Option<&'a Sql>>> {
    let argument = |parameter: &str| {
        named.iter().find_map(|argument| match argument {
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } if same_name(&name.value, parameter) => {
                Some(value)
            }
            _ => None,
        })
    };
    let mut found: Vec<_> = parameters.map(argument).collect();
    while found.pop_if(|last| last.is_none()).is_some() {}
    (found.iter().flatten().count() == named.len()).then_some(found)
}

impl Binder<'_> {
    /// Nothing if VARIADIC stands before a NULL, which makes the call's value NULL.
    pub(crate) fn arguments(&mut self, function: &Function, written: &[FunctionArg]) -> Result<Option<Vec<Typed>>> {
        let (name, (plain, named), mut values) = (function.names[0], split_named(written), Vec::new());
        for argument in plain {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if name == "struct" => {
                    let fields = self.all_columns()?.into_iter().map(|item| (item.name, item.value)).collect();
                    values.push(self.make_struct(fields)?);
                }
                FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table)) => {
                    let (depth, table) = self.table_in_sight(table)?;
                    match name {
                        "row" => values.extend(table.columns.visible().map(|column| self.reference(column, depth))),
                        _ => values.push(self.whole_row(&table, depth)?),
                    }
                }
                FunctionArg::Unnamed(FunctionArgExpr::Expr(Sql::Identifier(unit)))
                    if values.is_empty()
                        && plain.len() == 3
                        && WITH_UNIT.contains(&name)
                        && UNITS.contains(&&*unit.value.to_lowercase()) =>
                {
                    values.push(Typed::text(&unit.value));
                }
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) if let Some(array) = marked("VARIADIC", value) => {
                    match self.spread(array)? {
                        None if name != "format" => return Ok(None),
                        elements => values.extend(elements.into_iter().flatten()),
                    }
                }
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => values.push(self.expression(value)?),
                other => refuse!(Syntax, "{other} is not a plain argument."),
            }
        }
        if !named.is_empty() {
            values.extend(self.named_arguments(function, plain.len(), named)?);
        }
        Ok(Some(values))
    }

    /// Those after the first `given`. Some of the libraries' functions have names of their own for their parameters.
    fn named_arguments(&mut self, function: &Function, given: usize, named: &[FunctionArg]) -> Result<Vec<Typed>> {
        let name = function.names[0];
        let unfit = || error!(Unsupported, "`{name}` does not take these arguments by name.");
        for parameters in function.overloads.iter().filter_map(|signature| signature.parameters.get(given..)) {
            let Some(found) = by_name(named, parameters.iter().map(|parameter| parameter.name.unwrap_or_default()))
            else {
                continue;
            };
            let bind = |(value, parameter): (Option<&Sql>, &super::signature::Parameter)| match value {
                Some(value) => self.expression(value),
                None => self.by_definition(parameter.default.as_ref().ok_or_else(unfit)?, Vec::new()),
            };
            return found.into_iter().zip(parameters).map(bind).collect();
        }
        let names = library().scalar_functions().get(name).and_then(|known| known.signature().parameter_names.as_ref());
        let found = names.and_then(|names| by_name(named, names.iter().skip(given).map(String::as_str)));
        self.expressions(found.and_then(|found| found.into_iter().collect::<Option<Vec<_>>>()).ok_or_else(unfit)?)
    }

    /// The elements of an array whose length is known.
    fn spread(&mut self, written: &Sql) -> Result<Option<Vec<Typed>>> {
        let array = self.expression(written)?;
        let array = if array.is_untyped() { self.cast(array, &DataType::array(DataType::String))? } else { array };
        let typed = |value| Typed::new(value, array.data_type.element().cloned().unwrap_or(DataType::Void));
        match (array.constant(), Operation::of(&array.expr)) {
            (Some(ScalarValue::List(list)), _) if list.is_null(0) => Ok(None),
            (Some(ScalarValue::List(list)), _) => {
                let items = list.value(0);
                let item = |at| Ok(typed(lit(ScalarValue::try_from_array(&items, at).classified()?)));
                (0..items.len()).map(item).collect::<Result<_>>().map(Some)
            }
            (_, Some((Operation::Array, items))) => Ok(Some(items.iter().cloned().map(typed).collect())),
            _ => refuse!(Unsupported, "Levee takes VARIADIC only before a constant array or ARRAY[…]."),
        }
    }
}
