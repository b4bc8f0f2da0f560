//! Aggregates: which clauses each takes, and those that pick or collect values.

use std::rc::Rc;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};
use levee_error::{Result, refuse};
use levee_pgtypes::types::Label;
use levee_query::expressions::all_of;
use levee_schema::DataType;

use super::overload::Resolved;
use super::registry::{find_function, function_in};
use super::signature::{Implementation, Template};
use crate::binder::{Binder, Lexical, refuse_any};
use crate::expression::when;
use crate::scope::Modifiers;
use crate::typed::{Column, Ordered, Origin, Typed};
use crate::types::Use;

/// The OID of `name[]`.
const NAME_ARRAY: u32 = 1003;

/// Those whose result depends on the order of their rows.
const ORDERED: [&str; 6] = ["array_agg", "collect_list", "string_agg", "first_value", "last_value", "nth_value"];
/// Those that take their values from WITHIN GROUP.
const PERCENTILES: [&str; 2] = ["approx_percentile_cont", "approx_percentile_cont_with_weight"];
/// The same, but their definitions are also told whether the order ascends.
const ORDERED_SETS: [&str; 3] = ["percentile_cont", "percentile_disc", "mode"];
/// Those for which a repeated value changes nothing.
const IDEMPOTENT: [&str; 9] =
    ["min", "max", "bool_and", "bool_or", "bit_and", "bit_or", "approx_distinct", "collect_set", "any_value"];
/// Those that honour DISTINCT. Any other would pass over it.
const DEDUPLICATING: [&str; 12] = [
    "count",
    "sum",
    "avg",
    "array_agg",
    "collect_list",
    "string_agg",
    "bit_xor",
    "median",
    "stddev",
    "stddev_pop",
    "var",
    "var_pop",
];

impl Binder<'_> {
    pub(super) fn aggregate(
        &mut self,
        called: &str,
        mut arguments: Vec<Typed>,
        mut modifiers: Modifiers,
    ) -> Result<Typed> {
        let function = find_function(called)?;
        match &modifiers.order[..] {
            // Databricks's second argument only asks for the least of several, which is what it gets anyway.
            _ if !modifiers.within_group && called == "mode" && arguments.len() == 2 => drop(arguments.pop()),
            _ if !modifiers.within_group => {}
            [only] if PERCENTILES.contains(&function.names[0]) => arguments.insert(0, only.value.clone()),
            [only] if ORDERED_SETS.contains(&function.names[0]) => {
                arguments = [vec![only.value.clone()], arguments, vec![Typed::boolean(lit(only.ascending))]].concat();
                modifiers.order.clear();
            }
            _ if function.names[0] == "string_agg" => modifiers.within_group = false,
            _ => refuse!(InvalidQuery, "`{called}` does not take this WITHIN GROUP."),
        }
        let Resolved { signature, arguments, result } = self.resolve(called, function, arguments)?;
        let name = match &signature.implementation {
            Implementation::Binder("string_agg") if arguments[1].constant().is_none_or(ScalarValue::is_null) => {
                let internal = function_in(&self.lexical.dialect, "_string_agg", true)?;
                let Implementation::Sql(definition) = &internal.overloads[0].implementation else {
                    refuse!(Internal, "Levee has no code for `{called}`.")
                };
                return self.of_aggregates(definition, arguments, modifiers);
            }
            Implementation::Binder("array_agg") if self.lexical.dialect.has_databricks_functions => "collect_list",
            Implementation::Library(name) | Implementation::Binder(name) => *name,
            Implementation::Sql(definition) => {
                let value = self.of_aggregates(definition, arguments, modifiers)?;
                let to = result.unwrap_or_else(|| value.data_type.clone());
                return self.cast(value, &to);
            }
            _ => refuse!(Internal, "Levee has no code for `{called}`."),
        };
        modifiers.distinct &= !IDEMPOTENT.contains(&name);
        if modifiers.distinct
            && !(DEDUPLICATING.contains(&name) && (modifiers.window.is_none() || matches!(name, "count" | "sum")))
        {
            refuse!(Unsupported, "Levee does not support DISTINCT in this call of `{called}`.");
        } else if !ORDERED.contains(&name) && !modifiers.within_group {
            modifiers.order.clear();
        } else if modifiers.order.is_empty() && modifiers.window.is_none() && !modifiers.distinct {
            modifiers.order = self.order_of_rows(&arguments[0])?;
        }
        let is_of_names = name == "array_agg" && arguments[0].is_name();
        let value = match name {
            "count" => self.count(arguments, modifiers)?,
            "count_if" => {
                let truth = self.call("nullif", [arguments, vec![Typed::boolean(lit(false))]].concat())?;
                self.count(vec![truth], modifiers)?
            }
            "grouping" => self.grouping(arguments, &modifiers)?,
            "first_value" | "last_value" | "any_value" => self.pick(name, arguments, modifiers)?,
            "nth_value" if modifiers.window.is_some() => {
                self.library_window(name, arguments, &modifiers, result.clone())?
            }
            "nth_value" if modifiers.ignores_nulls || modifiers.filter.is_some() => {
                refuse!(Unsupported, "`nth_value` takes no such clause.")
            }
            "array_agg" | "collect_list" | "collect_set" | "string_agg" => self.collect(name, arguments, modifiers)?,
            // All the others skip NULLs of themselves.
            _ => self.statistic(name, arguments, Modifiers { ignores_nulls: false, ..modifiers }, result.clone())?,
        };
        let to = result.unwrap_or_else(|| value.data_type.clone());
        let mut value = self.cast(value, &to)?;
        // Some programs rely on getting `name[]`, which their driver leaves as text.
        if let Some(id) = value.expr.try_as_col().filter(|_| is_of_names) {
            let label = Some(Label { type_oid: NAME_ARRAY, table: 0, number: 0 });
            value.origin = Origin::Column(Rc::new(Column { label, ..Column::new(name, id.clone(), to) }));
        }
        Ok(value)
    }

    /// Binds the definition of an aggregate by others, each of which takes over the call's clauses.
    fn of_aggregates(&mut self, definition: &Template, arguments: Vec<Typed>, modifiers: Modifiers) -> Result<Typed> {
        let lexical = Lexical {
            arguments,
            is_definition: true,
            inherited: Some(modifiers),
            scopes: std::mem::take(&mut self.lexical.scopes),
            variables: self.lexical.variables.clone(),
            ..Lexical::new(self.lexical.dialect.of_definitions(), None)
        };
        let (value, scopes) = self.apart(lexical, |binder| {
            let value = definition.parsed().and_then(|definition| binder.expression(definition));
            Ok((value, std::mem::take(&mut binder.lexical.scopes)))
        })?;
        self.lexical.scopes = scopes;
        value
    }

    /// The order that the subquery in FROM gives to the rows of an aggregate.
    fn order_of_rows(&self, argument: &Typed) -> Result<Vec<Ordered>> {
        Ok(self.lexical.scopes[self.owner(&argument.expr)?].input_order.clone())
    }

    /// A library's aggregate, under the type that is wanted or else its own.
    pub(super) fn aggregate_of(
        &mut self,
        name: &str,
        arguments: Vec<Typed>,
        modifiers: &Modifiers,
        result: Option<DataType>,
    ) -> Result<Typed> {
        let column = self.library_aggregate(name, self.raw(arguments), modifiers)?;
        self.conformed(column, result)
    }

    /// Several values count as one, in the rows where none is NULL.
    pub(crate) fn count(&mut self, arguments: Vec<Typed>, modifiers: Modifiers) -> Result<Typed> {
        let mut values = Vec::new();
        for value in arguments {
            let value = if value.data_type == DataType::Void { self.null(&DataType::Boolean)? } else { value };
            values.push(if modifiers.distinct { self.key(value, Use::Equality)? } else { value });
        }
        if values.len() > 1 {
            let are_present = all_of(values.iter().map(|value| value.expr.clone().is_not_null())).unwrap_or(lit(true));
            let row = self.call("row", values)?;
            values = vec![Typed::new(when(are_present, row.expr), row.data_type)];
        }
        self.aggregate_of("count", values, &Modifiers { ignores_nulls: false, ..modifiers }, Some(DataType::Long))
    }

    fn grouping(&mut self, arguments: Vec<Typed>, modifiers: &Modifiers) -> Result<Typed> {
        const MAX_ARGUMENTS: usize = 31;
        refuse_any([(
            modifiers.filter.is_some() || modifiers.window.is_some() || arguments.len() > MAX_ARGUMENTS,
            "this call of GROUPING",
        )])?;
        let (depth, arrow) =
            (self.owner(arguments.first().map_or(&lit(0), |first| &first.expr))?, self.arrow(&DataType::Int));
        let keys: Vec<_> = arguments.into_iter().map(|argument| argument.expr).collect();
        let known =
            self.lexical.scopes[depth].groupings.iter().find(|(_, known)| *known == keys).map(|(id, _)| id.clone());
        let id = known.unwrap_or_else(|| {
            let id = self.new_column("grouping", arrow.clone());
            self.lexical.scopes[depth].groupings.push((id.clone(), keys));
            id
        });
        self.known.insert(id.clone(), (depth, arrow));
        Ok(Typed::new(Expr::Column(id), DataType::Int))
    }

    /// `first(x, true)` is `first(x) IGNORE NULLS`. Postgres's `any_value` always ignores them.
    fn pick(&mut self, name: &str, mut arguments: Vec<Typed>, mut modifiers: Modifiers) -> Result<Typed> {
        modifiers.ignores_nulls |= match arguments.split_off(1).pop().map(|flag| flag.expr) {
            None => name == "any_value" && !self.lexical.dialect.has_databricks_functions,
            Some(flag) if flag == lit(true) || flag == lit(false) || self.is_dry => flag == lit(true),
            Some(_) => refuse!(TypeMismatch, "The second argument of `{name}` must be the constant true or false."),
        };
        let (name, result) =
            (if name == "last_value" { name } else { "first_value" }, Some(arguments[0].data_type.clone()));
        match modifiers.window {
            Some(_) => self.library_window(name, arguments, &modifiers, result),
            None => self.aggregate_of(name, arguments, &modifiers, result),
        }
    }

    /// Under DISTINCT the values come in their own order, as in Postgres. Databricks's functions leave NULLs out.
    fn collect(&mut self, name: &str, mut arguments: Vec<Typed>, mut modifiers: Modifiers) -> Result<Typed> {
        let is_databricks = name.starts_with("collect_");
        let mut value = self.presented(arguments.remove(0))?;
        if is_databricks || modifiers.ignores_nulls {
            modifiers = modifiers.skipping_nulls(&value);
        }
        let deduplicates_later = name == "collect_set" && modifiers.window.is_some();
        modifiers.distinct |= name == "collect_set" && !deduplicates_later;
        if modifiers.distinct {
            value = self.distinct_value(value, &mut modifiers)?;
        }
        if name == "string_agg" {
            return self.aggregate_of(name, [vec![value], arguments].concat(), &modifiers, Some(DataType::String));
        }
        let array = DataType::array(value.data_type.clone());
        let mut collected = self.aggregate_of("array_agg", vec![value], &modifiers, Some(array.clone()))?;
        if deduplicates_later {
            collected = self.call("array_distinct", vec![collected])?;
        }
        let none = self.apply(levee_query::functions::Operation::Array, [], array);
        if is_databricks { self.coalesce(vec![collected, none]) } else { Ok(collected) }
    }

    /// The value whose repeats are dropped, which must also be the only key of the order.
    fn distinct_value(&mut self, value: Typed, modifiers: &mut Modifiers) -> Result<Typed> {
        let key = self.key(value.clone(), Use::Equality)?;
        refuse_any([(
            key.expr != value.expr && !value.data_type.is_float(),
            &format!("DISTINCT over {} here", value.data_type),
        )])?;
        modifiers.order = match &modifiers.order[..] {
            [] if self.key(value.clone(), Use::Order).is_err() => Vec::new(),
            [] => vec![Ordered::ascending(value.clone())],
            [only] if only.value.expr == value.expr => vec![only.clone()],
            _ => refuse!(InvalidQuery, "An aggregate with DISTINCT can be ordered only by its argument."),
        };
        Ok(key)
    }
}
