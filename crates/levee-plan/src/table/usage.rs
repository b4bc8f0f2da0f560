//! Which columns and fields of its table a stream's query uses. A change to any other lets the stream go on.

use std::collections::HashMap;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use levee_query::functions::Operation;
use levee_schema::{ColumnPath, Field};

use crate::typed::ColumnId;

/// For each column of a plan that is needed, the positions that lead to each part of it that is.
type Needs = HashMap<ColumnId, Vec<Vec<usize>>>;

/// The paths under `columns`, which are those of the plan's one scan, that its rows depend on.
pub(super) fn used_paths(plan: &LogicalPlan, columns: &[Field]) -> Vec<ColumnPath> {
    let mut needs: Needs = plan.schema().columns().into_iter().map(|column| (column, vec![Vec::new()])).collect();
    let mut node = plan;
    while let [input] = node.inputs()[..] {
        match node {
            LogicalPlan::Projection(projection) => {
                let above = std::mem::take(&mut needs);
                for (column, value) in node.schema().columns().iter().zip(&projection.expr) {
                    above.get(column).into_iter().flatten().for_each(|inside| note(value, inside, &mut needs));
                }
            }
            other => other.expressions().iter().for_each(|value| note(value, &[], &mut needs)),
        }
        node = input;
    }
    let scanned = node.schema().columns();
    let paths = |(column, id): (&Field, ColumnId)| -> Vec<_> {
        needs.get(&id).into_iter().flatten().map(|inside| path_in(column, inside)).collect()
    };
    columns.iter().zip(scanned).flat_map(paths).collect()
}

/// Notes what it takes to know the part of a value that is at these positions.
fn note(value: &Expr, inside: &[usize], needs: &mut Needs) {
    match (value, Operation::of(value)) {
        (Expr::Column(column), _) => needs.entry(column.clone()).or_default().push(inside.to_vec()),
        (Expr::Alias(alias), _) => note(&alias.expr, inside, needs),
        (_, Some((Operation::Field(position), [parent]))) => note(parent, &[&[*position], inside].concat(), needs),
        // The closure never fails.
        _ => drop(value.apply_children(|part| {
            note(part, &[], needs);
            Ok(TreeNodeRecursion::Continue)
        })),
    }
}

/// An array or a map counts whole.
fn path_in(mut field: &Field, positions: &[usize]) -> ColumnPath {
    let mut path = ColumnPath::of(&field.name);
    for position in positions {
        let Some(part) = field.data_type.parts().get(*position).filter(|_| field.data_type.is_struct()) else { break };
        (field, path) = (part, path.child(&part.name));
    }
    path
}
