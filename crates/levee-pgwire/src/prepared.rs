//! A connection's prepared statements, which the protocol's Parse and SQL's PREPARE both make.

use std::sync::Arc;

use arrow::array::ArrayRef;
use futures::TryStreamExt;
use levee_engine::{Description, Outcome, Request, Sequence};
use levee_error::{Result, error, refuse};
use levee_pgtypes::types::type_oid;
use levee_pgtypes::{UNKNOWN, argument, declared_type};
use levee_sql::tree::Query;
use levee_sql::{Parsed, Statement};

use crate::connection::Connection;
use crate::portal::Prepared;

impl Connection<'_> {
    /// `oids` has the types of the first parameters, with 0 for one that is to be inferred.
    pub(crate) async fn prepare(&mut self, name: String, parsed: Option<Parsed>, oids: &[u32]) -> Result<()> {
        if self.statements.contains_key(&name) {
            refuse!(StatementExists, "The prepared statement `{name}` already exists.");
        }
        let description = match parsed.as_ref().map(|parsed| (parsed, &parsed.statement)) {
            None | Some((_, Statement::Prepare { .. })) => Description::default(),
            Some((_, Statement::Execute(other, _))) => {
                Description { parameters: Vec::new(), ..self.statement(other)?.description.clone() }
            }
            Some((parsed, _)) => {
                self.session.start(parsed);
                self.session
                    .describe(parsed, oids.iter().map(|oid| declared_type(*oid)).collect::<Result<_>>()?)
                    .await?
            }
        };
        let on_wire = |index: usize| oids.get(index).copied().filter(|oid| ![0, UNKNOWN].contains(oid));
        let typed = description.parameters.iter().enumerate();
        let oids = typed.map(|(index, inferred)| on_wire(index).unwrap_or(type_oid(inferred))).collect();
        self.statements.insert(name, Arc::new(Prepared { parsed, description, oids }));
        Ok(())
    }

    pub(crate) fn statement(&self, name: &str) -> Result<Arc<Prepared>> {
        let missing = || error!(UnknownStatement, "There is no prepared statement `{name}`.");
        self.statements.get(name).cloned().ok_or_else(missing)
    }

    /// The parameters that an EXECUTE gives a statement. `values` is its query for them.
    pub(crate) async fn arguments(
        &mut self,
        execute: &Parsed,
        values: Option<&Query>,
        prepared: &Prepared,
    ) -> Result<Vec<ArrayRef>> {
        let mut given = Vec::new();
        if let Some(values) = values {
            let parsed = &Parsed { statement: Statement::Query(values.clone().into()), ..execute.clone() };
            let request = Request { parsed, parameters: &[], described: None, sequence: Sequence::Last };
            if let Outcome::Rows(rows) = self.session.execute(request).await? {
                match &rows.stream.try_collect::<Vec<_>>().await?[..] {
                    [row] if row.num_rows() == 1 => given = row.columns().to_vec(),
                    _ => refuse!(InvalidQuery, "EXECUTE takes one value for each parameter."),
                }
            }
        }
        let (wanted, zone) = (&prepared.description.parameters, self.session.zone());
        if wanted.len() != given.len() {
            refuse!(Syntax, "The statement has {} parameters, and {} are given.", wanted.len(), given.len());
        }
        given.iter().zip(wanted).map(|(value, data_type)| argument(value, data_type, &zone)).collect()
    }
}
