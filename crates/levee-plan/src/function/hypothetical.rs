//! `rank(3) WITHIN GROUP (ORDER BY x)` and its like: where one more row with these values would stand in its group.

use datafusion::logical_expr::{Expr, lit};
use levee_error::{Result, refuse};
use levee_query::functions::{Arithmetic, Comparison};
use levee_schema::DataType;

use crate::binder::Binder;
use crate::scope::Modifiers;
use crate::typed::{Ordered, Typed};

impl Binder<'_> {
    pub(super) fn hypothetical(&mut self, name: &str, values: Vec<Typed>, mut modifiers: Modifiers) -> Result<Typed> {
        let order = std::mem::take(&mut modifiers.order);
        if values.len() != order.len() || !matches!(name, "rank" | "dense_rank" | "percent_rank" | "cume_dist") {
            refuse!(InvalidQuery, "`{name}` does not take this WITHIN GROUP.");
        }
        // From the last key to the first: whether a row comes before the new one, or for `cume_dist` ties with it.
        let mut precedes = lit(name == "cume_dist");
        for (Ordered { value: key, ascending, nulls_first }, value) in order.iter().zip(values).rev() {
            let comparison = if *ascending { Comparison::Less } else { Comparison::Greater };
            let (null, other) = if *nulls_first { (key, &value) } else { (&value, key) };
            let by_null = null.expr.clone().is_null().and(other.expr.clone().is_not_null());
            let decided = self.compare(key.clone(), comparison, value.clone())?.or(by_null);
            precedes = decided.or(self.same_value(key.clone(), value)?.and(precedes));
        }
        let filter = Some(modifiers.filter.clone().into_iter().fold(precedes, Expr::and));
        let distinct = name == "dense_rank";
        let counted =
            if distinct { self.call("row", order.into_iter().map(|key| key.value).collect())? } else { Typed::long(1) };
        let before = self.count(vec![counted], Modifiers { filter, distinct, ..modifiers.clone() })?;
        if matches!(name, "percent_rank" | "cume_dist") {
            let all = self.count(vec![Typed::long(1)], modifiers)?;
            let before = self.cast(before, &DataType::Double)?;
            return self.call(&format!("_{name}"), vec![before, all]);
        }
        self.arithmetic(before, Arithmetic::Add, Typed::long(1))
    }
}
