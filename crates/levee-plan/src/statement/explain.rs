//! EXPLAIN of a write: what it does to which table, and the plans that find its rows.

use levee_error::{Result, refuse};
use levee_query::Source;

use crate::bound::{Action, Explained};
use crate::writes::{Input, Load, Replaced, Work, Write};

fn of_load(Load { input, .. }: Load) -> Explained {
    match input {
        Input::Source(Source::Query(plan) | Source::Stream(plan, _)) => Explained::Plan(plan),
        Input::Source(Source::Batch(rows)) => Explained::Line(format!("Values: rows={}", rows.num_rows())),
        Input::Client(_) => Explained::Line("Copy: from the client".to_owned()),
    }
}

pub(super) fn explained_write(action: Action) -> Result<Vec<Explained>> {
    let Write { target, work, replaced, operation, on_conflict, .. } = match action {
        Action::Write(write, _) => *write,
        Action::AddFile(insert) => {
            return Ok(vec![
                Explained::Line(format!("WRITE a file in {}", insert.folder.location())),
                of_load(insert.load),
            ]);
        }
        _ => refuse!(Internal, "The statement is no write."),
    };
    let mut steps = vec![Explained::Line(format!("{} on {}", operation.name, target.table))];
    match work {
        Work::Load(load) => steps.push(of_load(*load)),
        Work::Change(change) => steps.push(Explained::Plan(change.rows.into())),
        _ => {}
    }
    let replacing = |what: &str| Explained::Line(format!("Replacing {what}"));
    match replaced {
        Replaced::Nothing => {}
        Replaced::Everything => steps.push(replacing("all rows")),
        Replaced::Partitions(_) => steps.push(replacing("the partitions that it names")),
        Replaced::Written => steps.push(replacing("the partitions that it writes")),
        Replaced::Where(delete) => steps.extend([replacing("the rows of"), Explained::Plan(delete.rows.into())]),
    }
    let checked = on_conflict.map(|on_conflict| on_conflict.arbiters.join(", "));
    steps.extend(checked.map(|keys| Explained::Line(format!("On conflict: keys=[{keys}]"))));
    Ok(steps)
}
