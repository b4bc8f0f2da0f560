//! The difference between two schemas. EXPLAIN SCHEMA, the schema history, notices and error details all show this.
//!
//! Fields are paired by physical name, so under column mapping a rename is told from a drop and an add. Of the fields
//! that are in both schemas, the fewest possible count as moved: from `a, b, c` to `c, a, b`, only `c` is.

use std::fmt;

use crate::{ColumnPath, Field, pair_columns};

/// What happened to a column or field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    /// It is new.
    Add,
    /// It is gone.
    Drop,
    /// It has another name, and the same data.
    Rename,
    /// It has another place among its siblings.
    Move,
    /// It has another type. A change within a nested type is reported for the part that changed.
    Retype,
    /// Its comment was set, changed or removed.
    Comment,
    /// It became NOT NULL, or stopped being so.
    Nullability,
}

/// One difference between two schemas. It displays as `retype id from int to bigint`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// What happened.
    pub kind: ChangeKind,
    /// The path after the change, or the last one of what was dropped.
    pub path: ColumnPath,
    /// The path before the change, or the first one of what was added.
    pub old_path: ColumnPath,
    /// The type before, or for a rename the name. Nothing for what was added.
    pub old: Option<String>,
    /// The type after, or for a rename the name. Nothing for what was dropped.
    pub new: Option<String>,
}

impl ChangeKind {
    /// The word by which the schema history shows it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Add => "add",
            Self::Drop => "drop",
            Self::Rename => "rename",
            Self::Move => "move",
            Self::Retype => "retype",
            Self::Comment => "comment",
            Self::Nullability => "nullability",
        }
    }
}

impl Change {
    /// Whether it takes away, or gives another name or type to, what an expression reads by this older path.
    pub fn affects_readers_of(&self, path: &ColumnPath) -> bool {
        matches!(self.kind, ChangeKind::Drop | ChangeKind::Rename | ChangeKind::Retype) && path.overlaps(&self.old_path)
    }

    pub(crate) fn list(changes: &[Self]) -> String {
        format!("Changes: {}", changes.iter().map(Self::to_string).collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.kind.name();
        let path = &self.path;
        match (&self.old, &self.new) {
            (Some(old), Some(new)) if matches!(self.kind, ChangeKind::Rename | ChangeKind::Retype) => {
                write!(f, "{kind} {path} from {old} to {new}")
            }
            (None, Some(new)) => write!(f, "{kind} {path} {new}"),
            _ => write!(f, "{kind} {path}"),
        }
    }
}

/// The changes that lead from `old` to `new`: within each struct the drops first, then the rest in the new order.
pub fn diff(old: &[Field], new: &[Field]) -> Vec<Change> {
    let mut changes = Vec::new();
    compare(old, new, &ColumnPath::default(), &ColumnPath::default(), &mut changes);
    changes
}

fn compare(old: &[Field], new: &[Field], old_parent: &ColumnPath, parent: &ColumnPath, changes: &mut Vec<Change>) {
    let origins: Vec<_> = new.iter().map(|field| old.iter().position(|before| before.is_same_column(field))).collect();
    let typed = |field: &Field| Some(field.data_type.to_string());
    for (_, gone) in old.iter().enumerate().filter(|(index, _)| !origins.contains(&Some(*index))) {
        let path = old_parent.child(&gone.name);
        changes.push(Change { kind: ChangeKind::Drop, old_path: path.clone(), path, old: typed(gone), new: None });
    }
    let unmoved = longest_increasing_subsequence(&origins.iter().flatten().copied().collect::<Vec<_>>());
    for (field, origin) in new.iter().zip(origins) {
        let path = parent.child(&field.name);
        let Some(origin) = origin else {
            changes.push(Change { kind: ChangeKind::Add, old_path: path.clone(), path, old: None, new: typed(field) });
            continue;
        };
        let before = &old[origin];
        let old_path = old_parent.child(&before.name);
        let nested = before.data_type.nests_like(&field.data_type);
        let differences = [
            (ChangeKind::Rename, before.name != field.name),
            (ChangeKind::Move, !unmoved.contains(&origin)),
            (ChangeKind::Retype, !nested && before.data_type != field.data_type),
            (ChangeKind::Comment, before.comment() != field.comment()),
            (ChangeKind::Nullability, before.nullable != field.nullable),
        ];
        for (kind, _) in differences.into_iter().filter(|(_, differs)| *differs) {
            let show = |field: &Field| if kind == ChangeKind::Rename { Some(field.name.clone()) } else { typed(field) };
            changes.push(Change {
                kind,
                path: path.clone(),
                old_path: old_path.clone(),
                old: show(before),
                new: show(field),
            });
        }
        if nested {
            compare(before.data_type.parts(), field.data_type.parts(), &old_path, &path, changes);
        }
    }
}

/// For each of the `old` fields of one struct, whether it counts as moved in `new`.
pub(crate) fn moved(old: &[Field], new: &[Field]) -> Vec<bool> {
    let origins: Vec<_> = pair_columns(old, new).into_iter().flatten().map(|(origin, _)| origin).collect();
    let mut moved = vec![false; old.len()];
    origins.iter().for_each(|origin| moved[*origin] = true);
    longest_increasing_subsequence(&origins).into_iter().for_each(|origin| moved[origin] = false);
    moved
}

/// A longest increasing subsequence: the fields that stayed in order, so that the fewest count as moved.
fn longest_increasing_subsequence(positions: &[usize]) -> Vec<usize> {
    let mut ends: Vec<usize> = Vec::new();
    let mut previous = vec![None; positions.len()];
    for (index, position) in positions.iter().enumerate() {
        let length = ends.partition_point(|&end| positions[end] < *position);
        previous[index] = length.checked_sub(1).map(|shorter| ends[shorter]);
        match ends.get_mut(length) {
            Some(end) => *end = index,
            None => ends.push(index),
        }
    }
    std::iter::successors(ends.last().copied(), |&index| previous[index]).map(|index| positions[index]).collect()
}
