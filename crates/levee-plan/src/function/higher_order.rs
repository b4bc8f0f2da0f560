//! Functions that take a lambda, such as `transform(a, x -> x + 1)`.

use datafusion::logical_expr::{Expr, lit};
use levee_error::{Result, error, refuse};
use levee_query::functions::{Comparison, Lambda, Operation};
use levee_schema::DataType;
use levee_sql::tree::{Expr as Sql, LambdaFunction};

use super::registry::find_function;
use crate::binder::Binder;
use crate::scope::Variable;
use crate::typed::Typed;
use crate::types::Text;

fn element_of(array: &Typed) -> Result<DataType> {
    let element = array.data_type.element().cloned();
    element.ok_or_else(|| error!(TypeMismatch, "The lambda needs an array, not {}.", array.data_type))
}

impl Binder<'_> {
    pub(super) fn higher_order(&mut self, name: &str, written: &[&Sql]) -> Result<Typed> {
        let lambdas: Vec<_> =
            written.iter().filter_map(|one| if let Sql::Lambda(lambda) = one { Some(lambda) } else { None }).collect();
        let mut values = self.expressions(written[..written.len() - lambdas.len()].iter().copied())?;
        let is_for_maps = name.starts_with("map_") || name.starts_with("transform_");
        if let Some(first) = values.first_mut().filter(|first| first.data_type == DataType::Void && !is_for_maps) {
            *first = self.null(&DataType::array(DataType::Void))?;
        }
        self.once(values, |binder, values| match (name, &values[..], &lambdas[..]) {
            ("transform", [_], [lambda]) | ("zip_with", [_, _], [lambda]) => binder.mapped(values, lambda, None),
            ("filter", [array], [lambda]) => {
                let flags = binder.mapped(values.clone(), lambda, Some(DataType::Boolean))?;
                binder.call("_kept", vec![array.clone(), flags])
            }
            ("exists" | "forall", [_], [lambda]) => {
                let flags = binder.mapped(values, lambda, Some(DataType::Boolean))?;
                let decided = binder.any_element(Typed::boolean(lit(name == "exists")), Comparison::Equal, flags)?;
                Ok(binder.negated(decided, name == "forall"))
            }
            ("aggregate" | "reduce", [array, start], [merge, finish @ ..]) if finish.len() <= 1 => {
                let outcome = binder.folded(array.clone(), start.clone(), merge)?;
                let outcome =
                    finish.first().map_or(Ok(outcome.clone()), |finish| binder.mapped(vec![outcome], finish, None))?;
                binder.call("try_element_at", vec![outcome, Typed::long(1)])
            }
            ("array_sort", [array], [lambda]) => {
                let pair = [binder.stand_in(&element_of(array)?), binder.stand_in(&element_of(array)?)];
                let order = binder.lambda(lambda, &pair, 2).and_then(|order| binder.call("_order", vec![order]))?;
                binder.with_lambda(
                    ("array_sort", Lambda::sort),
                    values.clone(),
                    (&pair, order.expr),
                    array.data_type.clone(),
                )
            }
            ("transform_keys" | "transform_values" | "map_filter", [map], [lambda]) => {
                binder.of_entries(name, map, lambda)
            }
            ("map_zip_with", [_, _], [lambda]) => {
                let keys =
                    values.iter().map(|map| binder.call("map_keys", vec![map.clone()])).collect::<Result<_>>()?;
                let mut sides = vec![binder.call("array_union", keys)?];
                for map in values {
                    sides.push(
                        binder.each(vec![sides[0].clone()], |binder, key| binder.subscript(map, key[0].clone()))?,
                    );
                }
                let merged = binder.mapped(sides.clone(), lambda, None)?;
                binder.call("map_from_arrays", vec![sides.remove(0), merged])
            }
            _ => Err(error!(TypeMismatch, "The function `{name}` does not take these arguments.")
                .with_hint(format!("Its signatures are {}.", find_function(name)?.signatures().join("; ")))),
        })
    }

    /// Refuses a call that is made once for a row or a group, if it needs a lambda's parameter.
    pub(super) fn check_is_of_row(&self, call: &Expr) -> Result<()> {
        let is_used =
            |variable: &&Variable| variable.value.expr.try_as_col().is_some_and(|id| call.column_refs().contains(id));
        match self.lexical.variables.iter().filter(|variable| variable.is_element).find(is_used) {
            Some(Variable { name, .. }) => {
                refuse!(InvalidQuery, "No aggregate, window or generator can take the lambda's `{name}`.")
            }
            None => Ok(()),
        }
    }

    /// Binds a lambda's body. It names at least so many of these parameters.
    fn lambda(&mut self, lambda: &LambdaFunction, parameters: &[Typed], least: usize) -> Result<Typed> {
        if !(least..=parameters.len()).contains(&lambda.params.len()) {
            refuse!(TypeMismatch, "The lambda has {} parameters, and is given {least}.", lambda.params.len());
        }
        let (depth, earlier) = (self.lexical.scopes.len().saturating_sub(1), self.lexical.variables.len());
        self.lexical.variables.extend(lambda.params.iter().zip(parameters).map(|(parameter, value)| Variable {
            name: parameter.name.value.clone(),
            value: value.clone(),
            depth,
            is_element: true,
        }));
        let body = self.expression(&lambda.body);
        self.lexical.variables.truncate(earlier);
        body
    }

    /// The array of what `body` makes of the arrays' elements at each position, and of that position from 0.
    pub(crate) fn each(
        &mut self,
        arrays: Vec<Typed>,
        body: impl FnOnce(&mut Self, &[Typed]) -> Result<Typed>,
    ) -> Result<Typed> {
        let types = arrays.iter().map(element_of).chain([Ok(DataType::Int)]).collect::<Result<Vec<_>>>()?;
        let parameters: Vec<_> = types.iter().map(|data_type| self.stand_in(data_type)).collect();
        let value = body(self, &parameters)?;
        self.with_lambda(
            ("transform", Lambda::each),
            arrays,
            (&parameters, value.expr),
            DataType::array(value.data_type),
        )
    }

    /// The same for a lambda, whose value must be of a type if one is given. Only with one array can it take the position.
    fn mapped(&mut self, arrays: Vec<Typed>, lambda: &LambdaFunction, to: Option<DataType>) -> Result<Typed> {
        let count = arrays.len();
        self.each(arrays, |binder, parameters| match (binder.lambda(lambda, &parameters[..count.max(2)], count)?, to) {
            (value, Some(to)) if value.is_untyped() => binder.cast(value, &to),
            (value, Some(to)) if value.data_type != to => {
                refuse!(TypeMismatch, "The lambda gives {}, not {to}.", value.data_type)
            }
            (value, _) => Ok(value),
        })
    }

    fn of_entries(&mut self, name: &str, map: &Typed, lambda: &LambdaFunction) -> Result<Typed> {
        let mut sides = vec![self.call("map_keys", vec![map.clone()])?, self.call("map_values", vec![map.clone()])?];
        let outcomes = self.mapped(sides.clone(), lambda, (name == "map_filter").then_some(DataType::Boolean))?;
        if name == "map_filter" {
            let kept =
                self.call("map_entries", vec![map.clone()]).and_then(|all| self.call("_kept", vec![all, outcomes]))?;
            return self.call("map_from_entries", vec![kept]);
        }
        sides[usize::from(name == "transform_values")] = outcomes;
        self.call("map_from_arrays", sides)
    }

    /// What the lambda has made of the whole array, in an array of one. The start is widened once to what the lambda gives.
    fn folded(&mut self, array: Typed, mut start: Typed, merge: &LambdaFunction) -> Result<Typed> {
        let bind = |binder: &mut Self, start: &Typed| {
            let parameters = [binder.stand_in(&start.data_type), binder.stand_in(&element_of(&array)?)];
            Result::Ok((binder.lambda(merge, &parameters, 2)?, parameters))
        };
        let first = bind(self, &start)?.0;
        let to = match self.common([&start, &first], Text::Yields)? {
            DataType::Decimal(_, scale) if scale > 0 => {
                DataType::Decimal(DataType::MAX_PRECISION.min(scale + 27), scale)
            }
            other => other,
        };
        start = self.cast(start, &to)?;
        let (next, parameters) = bind(self, &start)?;
        if next.data_type.digits().zip(to.digits()).is_some_and(|((_, places), (_, kept))| places > kept) {
            refuse!(
                TypeMismatch,
                "The lambda gives {} for {to}. Start from a DOUBLE, or cast its value.",
                next.data_type
            );
        }
        let next = self.cast(next, &to)?;
        self.with_lambda(("aggregate", Lambda::fold), vec![array, start], (&parameters, next.expr), DataType::array(to))
    }

    /// `stack(n, …)`: the other arguments in turn, as so many rows. NULLs fill the last.
    pub(super) fn stacked(&mut self, mut values: Vec<Typed>) -> Result<Typed> {
        const MAX_ROWS: usize = 10_000;
        let count =
            values.remove(0).constant().and_then(|count| usize::try_from(i32::try_from(count.clone()).ok()?).ok());
        let Some(rows @ 1..=MAX_ROWS) = count else {
            refuse!(TypeMismatch, "`stack` takes a constant from 1 to {MAX_ROWS} first.")
        };
        let (width, mut structs) = (values.len().div_ceil(rows), vec![Vec::new(); rows]);
        values.resize(rows * width, self.null(&DataType::Void)?);
        for column in 0..width {
            let (cells, _) = self.unify(values.iter().skip(column).step_by(width).cloned().collect(), Text::Yields)?;
            structs.iter_mut().zip(cells).for_each(|(fields, cell)| fields.push((format!("col{column}"), cell)));
        }
        let structs = structs.into_iter().map(|fields| self.make_struct(fields)).collect::<Result<Vec<_>>>()?;
        let array = DataType::array(structs[0].data_type.clone());
        Ok(self.apply(Operation::Array, structs, array))
    }
}
