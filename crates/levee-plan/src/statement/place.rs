//! From a place in a row as a statement sees it to the place as it is stored.
//!
//! The two differ if the statement sees an old shape, or if it rewrites rows with their hidden columns:
//!
//! ```text
//! seen      id int      name     mail (gone: takes only NULL)
//! stored    id bigint   title                                  note (hidden: gets its default, or keeps its value)
//! ```

use std::sync::Arc;

use levee_error::Result;
use levee_schema::{Definition, Field, Shape, Tracked, pair_parts};

use crate::binder::Binder;
use crate::rows::{Assignment, Placement, Supply};
use crate::writes::Redefinition;

/// The two definitions of a write's table.
#[derive(Clone)]
pub(super) struct Places {
    pub seen: Arc<Definition>,
    pub stored: Arc<Definition>,
}

impl Places {
    /// For a write that only adds rows.
    pub(super) fn of(target: &Redefinition) -> Self {
        Self { seen: target.seen().clone(), stored: target.new.clone() }
    }

    /// For one that writes old rows again. `now` is in microseconds.
    pub(super) fn rewriting(target: &Redefinition, now: i64) -> Self {
        let stored = target.new.with_hidden(now / 1000).map_or_else(|| target.new.clone(), Arc::new);
        Self { stored, ..Self::of(target) }
    }

    /// The place at some positions as it is seen, and if it is stored, its positions and itself there.
    fn follow(&self, positions: &[usize]) -> (&Field, Option<(Vec<usize>, &Field)>) {
        let mut seen = &self.seen.columns[positions[0]];
        let mut stored = counterpart(&self.stored.columns, positions[0], seen).map(|(at, field)| (vec![at], field));
        for position in &positions[1..] {
            seen = &seen.data_type.parts()[*position];
            stored = stored.and_then(|(path, parent)| {
                let (at, field) = counterpart(parent.data_type.parts(), *position, seen)?;
                Some(([path, vec![at]].concat(), field))
            });
        }
        (seen, stored)
    }
}

fn counterpart<'a>(fields: &'a [Field], likely: usize, seen: &Field) -> Option<(usize, &'a Field)> {
    let in_place = fields.get(likely).map(|field| (likely, field));
    in_place.into_iter().chain(fields.iter().enumerate()).find(|(_, field)| field.is_same_column(seen))
}

impl Binder<'_> {
    /// An assignment to the place that the statement sees at these positions.
    pub(super) fn placed(&self, places: &Places, positions: &[usize], supply: Supply, shape: Shape) -> Assignment {
        let (seen, stored) = places.follow(positions);
        let placement = |seen: Field, stored: &Field| Placement {
            shape: pair_parts(&seen.data_type, &stored.data_type),
            to: self.arrow(&stored.data_type),
            seen,
        };
        let (path, placement) = match stored {
            Some((path, stored)) => {
                (path, (stored.data_type != seen.data_type).then(|| placement(seen.clone(), stored)))
            }
            None => (Vec::new(), Some(placement(seen.gone(), seen))),
        };
        Assignment { placement, ..self.assignment(path, seen, supply, shape) }
    }

    /// Adds the assignment by which an update's rows get the version that commits them.
    pub(super) fn renew_version(&self, places: &Places, assignments: &mut Vec<Assignment>) {
        let mut columns = places.stored.columns.iter().enumerate();
        let version = columns.find(|(_, column)| column.tracked() == Some(Tracked::CommitVersion));
        assignments.extend(version.map(|(at, column)| self.assignment(vec![at], column, Supply::Null, Shape::Cast)));
    }

    /// Adds an assignment for each stored column that an insert leaves out.
    pub(super) fn fill_the_rest(&mut self, places: &Places, assignments: &mut Vec<Assignment>) -> Result<()> {
        let mut is_assigned = vec![false; places.stored.columns.len()];
        assignments.iter().filter_map(|assignment| assignment.path.first()).for_each(|at| is_assigned[*at] = true);
        for (position, column) in places.stored.columns.iter().enumerate().filter(|(at, _)| !is_assigned[*at]) {
            assignments.push(self.filled(position, column)?);
        }
        Ok(())
    }
}
