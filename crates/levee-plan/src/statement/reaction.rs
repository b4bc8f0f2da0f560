//! ON DELETE and ON UPDATE of a foreign key: an UPDATE or a DELETE of the child, joined with the parent's old keys.

use arrow::array::RecordBatch;
use levee_catalog::Actor;
use levee_delta::Operation;
use levee_error::{Result, error, refuse};
use levee_query::{buffered, folded_schema};
use levee_schema::{ColumnPath, Field, Reaction, same_name};
use levee_sql::tree::{BinaryOperator, Expr as Sql, Ident, Value};
use levee_sql::{Assignment, Verb};
use levee_txn::Referrer;

use super::modify::{Joined, chained, column_of, history_of};
use crate::binder::Binder;
use crate::connection::Environment;
use crate::names::full_name;
use crate::parameters::Parameters;
use crate::scope::Namespace;
use crate::writes::{Work, Write};

const CHILD: &str = "child";
const PARENT: &str = "parent";

/// Some columns of the rows that a statement has deleted from a table, or has updated.
#[derive(Clone)]
pub struct Departed {
    /// Those columns.
    pub columns: Vec<Field>,
    /// Their old values, and after those their new ones if the rows were updated.
    pub rows: Vec<RecordBatch>,
    /// Whether they were.
    pub is_update: bool,
}

/// What a foreign key does to its table once some parents have departed. Nothing if it changes no rows.
pub fn bind_reaction(
    environment: Environment<'_>,
    Referrer { table, key }: &Referrer,
    departed: Departed,
) -> Result<Option<Write>> {
    let Some(reference) = key.reference() else { refuse!(Internal, "`{}` is no foreign key.", key.name) };
    let Departed { columns, rows, is_update } = departed;
    let reaction = if is_update { reference.on_update } else { reference.on_delete };
    if !reaction.changes_rows() || rows.is_empty() {
        return Ok(None);
    }
    let mut binder = Binder::new(environment, Parameters::Values(Vec::new()));
    (binder.schema_as_of, binder.actor) = (None, Actor::System);
    let target = binder.target(&full_name(table), None)?;

    let sides: &[_] = if is_update { &["old", "new"] } else { &["old"] };
    let named = |side| {
        columns.iter().enumerate().map(move |(at, column)| Field::new(format!("{side}{at}"), column.data_type.clone()))
    };
    let fields: Vec<_> = sides.iter().flat_map(named).collect();
    let parents = binder.scan(
        PARENT,
        buffered(folded_schema(&fields, &binder.executor.zone), std::future::ready(Ok(rows)))?,
        &fields,
    )?;
    let position = |physical: &String| columns.iter().position(|column| same_name(column.physical_name(), physical));
    let positions: Option<Vec<_>> = reference.physical.iter().map(position).collect();
    let positions =
        positions.ok_or_else(|| error!(Internal, "The columns that `{}` refers to were not kept.", key.name))?;
    let value = |side: &str, at: &usize| column_of(PARENT, &format!("{side}{at}"));

    let refers = key
        .columns
        .iter()
        .zip(&positions)
        .filter_map(|(own, at)| chained([column_of(CHILD, own), value("old", at)], BinaryOperator::Eq));
    let differs = positions
        .iter()
        .filter(|_| is_update)
        .map(|at| Sql::IsDistinctFrom(value("old", at).into(), value("new", at).into()));
    let condition = chained(refers.chain(chained(differs, BinaryOperator::Or)), BinaryOperator::And);
    let assignment = |(own, at): (&String, &usize)| {
        let value = match reaction {
            Reaction::Cascade => value("new", at),
            Reaction::SetDefault => Sql::Identifier(Ident::new("DEFAULT")),
            _ => Sql::value(Value::Null),
        };
        Assignment { path: ColumnPath(vec![CHILD.to_owned(), own.clone()]), value }
    };
    let verb = match reaction {
        Reaction::Cascade if !is_update => Verb::Delete,
        _ => Verb::Update(key.columns.iter().zip(&positions).map(assignment).collect()),
    };
    let joined = Joined::Rows(parents.plan.into(), Namespace::of(vec![PARENT.to_owned()], parents.columns), None);
    let change = binder.change_where(&target, Some(CHILD), &verb, joined, condition.as_ref())?;
    let (name, metrics) = history_of(&verb);
    Ok(Some(Write::new(
        target,
        Work::Change(change.into()),
        Operation::new(name).with_parameter("foreignKey", &key.name),
        metrics,
    )))
}
