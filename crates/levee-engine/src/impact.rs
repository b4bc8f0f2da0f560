//! The rows of EXPLAIN IMPACT. The binder has tried the views, and this tries the server's streams and transactions.

use levee_catalog::{Kind, TableEntry};
use levee_delta::StreamRules;
use levee_error::{Class, Result};
use levee_plan::{Cell, Fate, Impact, Prospect, cell};
use levee_txn::{Draft, Rehearsal, Transaction};

use crate::rules::Rules;

/// What depends on a table. They sort by kind and name.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Dependant {
    Feature(String),
    Stream(i32),
    Transaction(i32),
    View(String),
}

type Findings = Vec<(Dependant, Fate)>;

/// `asker` is the connection that asks, whose own transaction is left out.
pub(crate) async fn impact_rows(
    Impact { views, tables }: Impact,
    transaction: &mut Transaction,
    asker: &Rules,
) -> Result<Vec<Vec<Cell>>> {
    let mut findings: Findings =
        views.into_iter().map(|(view, fate)| (Dependant::View(view.to_string()), fate)).collect();
    for (entry, prospect) in tables.iter().filter(|(entry, _)| matches!(entry.kind, Kind::Managed | Kind::External(_)))
    {
        let mut rehearsal = None;
        if let Prospect::Written { definition: Some((definition, continuity)), .. } = prospect
            && let table = transaction.table(&entry.name).await?
            && table.draft.base().is_some()
        {
            rehearsal = Some(table.rehearse(definition.clone(), *continuity).await?);
        }
        let features = rehearsal.iter().flat_map(Rehearsal::new_features);
        findings.extend(
            features.map(|name| {
                (Dependant::Feature(name), Fate::Stops("Programs that lack it refuse the table.".to_owned()))
            }),
        );
        if !matches!(prospect, Prospect::Written { definition: None, removes_rows: false, .. }) {
            findings.extend(Trial { entry, prospect, rehearsal, asker }.of_connections().await?);
        }
    }
    // Of two findings for one dependant, the worse counts.
    findings.sort_by(|(a, a_fate), (b, b_fate)| a.cmp(b).then(b_fate.cmp(a_fate)));
    findings.dedup_by(|later, earlier| later.0 == earlier.0);
    Ok(findings.into_iter().map(row).collect())
}

fn row((dependant, fate): (Dependant, Fate)) -> Vec<Cell> {
    let (kind, name, effect) = match dependant {
        Dependant::Feature(name) => ("feature", name, "required"),
        Dependant::Stream(pid) => ("stream", pid.to_string(), "ends"),
        Dependant::Transaction(pid) => ("transaction", pid.to_string(), "aborts"),
        Dependant::View(name) => ("view", name, "breaks"),
    };
    match fate {
        Fate::Continues(caveat) => vec![cell(kind), Some(name), cell("continues"), caveat],
        Fate::Stops(why) => vec![cell(kind), Some(name), cell(effect), Some(why)],
    }
}

fn stops_if(reason: Option<String>) -> Fate {
    reason.map_or(Fate::Continues(None), Fate::Stops)
}

/// One table's prospect, as its streams and writers would meet it.
struct Trial<'a> {
    entry: &'a TableEntry,
    prospect: &'a Prospect,
    /// Of its new definition, if it would get one.
    rehearsal: Option<Rehearsal>,
    asker: &'a Rules,
}

impl Trial<'_> {
    async fn of_connections(&self) -> Result<Findings> {
        let mut findings = Findings::new();
        for backend in self.asker.engine.backends.all() {
            let streams: Vec<_> =
                backend.streams.lock().iter().filter_map(|open| open.rules_for(self.entry.id)).collect();
            findings.extend(streams.iter().map(|rules| (Dependant::Stream(backend.pid), stops_if(self.end_of(rules)))));
            // Whether a change of rows alone conflicts depends on the rows.
            let can_tell = !matches!(self.prospect, Prospect::Written { definition: None, .. });
            let draft = backend.writes.lock().draft_of(self.entry.id);
            if let Some(draft) = draft.filter(|_| can_tell && backend.pid != self.asker.holdings.pid) {
                findings.push((Dependant::Transaction(backend.pid), stops_if(self.refusal_of(draft).await?)));
            }
        }
        Ok(findings)
    }

    fn end_of(&self, stream: &StreamRules) -> Option<String> {
        match self.prospect {
            Prospect::Dropped => Some(format!("{} would be gone.", self.entry.name)),
            Prospect::Renamed => None,
            Prospect::Written { removes_rows, adds_files, .. } => {
                let by_schema = self.rehearsal.as_ref().and_then(|rehearsal| rehearsal.check_stream(stream).err());
                let by_rows = *removes_rows && stream.ends_at_removal(*adds_files);
                by_schema
                    .map(|end| end.message.clone())
                    .or(by_rows.then(|| "It ends if a row is changed or deleted.".to_owned()))
            }
        }
    }

    async fn refusal_of(&self, draft: Draft) -> Result<Option<String>> {
        let Some(rehearsal) = &self.rehearsal else {
            return Ok(Some(format!("It writes to {}, and that name would be gone.", self.entry.name)));
        };
        match rehearsal.check_draft(draft, self.asker).await {
            Err(cause) if cause.class == Class::Storage => Err(cause),
            outcome => Ok(outcome.err().map(|refusal| refusal.message.clone())),
        }
    }
}
