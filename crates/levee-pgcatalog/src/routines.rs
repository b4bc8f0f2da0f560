//! A stored function in Postgres's words, which `\df`, `\sf` and `pg_dump` ask for.

use levee_catalog::{Routine, View};
use levee_pgtypes::types::{Label, format_type, postgres_name};
use levee_schema::{Field, quote_identifier};
use levee_sql::{Dialect, Printer};

use crate::Catalog;
use crate::catalog::Relation;

/// The parts of a function's entry.
#[derive(Clone, Copy)]
pub(crate) struct Function<'a> {
    pub catalog: &'a Catalog,
    pub relation: &'a Relation,
    pub view: &'a View,
    pub routine: &'a Routine,
}

impl<'a> Function<'a> {
    /// Nothing if the relation is no function.
    pub(crate) fn of(catalog: &'a Catalog, relation: &'a Relation) -> Option<Self> {
        let view = relation.view()?;
        Some(Self { catalog, relation, view, routine: view.routine.as_ref()? })
    }

    pub(crate) fn name(self) -> &'a str {
        self.relation.entry().map_or("", |entry| entry.own_name())
    }

    /// Its one value, or its columns.
    pub(crate) fn results(self) -> &'a [Field] {
        if self.routine.returns.is_empty() { &self.view.columns } else { &self.routine.returns }
    }

    /// Whether its rows have named columns, unlike those of `SETOF type`.
    pub(crate) fn gives_table(self) -> bool {
        self.routine.gives_rows && !matches!(self.results(), [only] if only.name == self.name())
    }

    /// Its body's dialect, unless that is the viewer's.
    pub(crate) fn other_dialect(self) -> Option<&'static str> {
        self.view.dialect.name().filter(|name| *name != self.catalog.viewer.dialect.name)
    }

    fn type_text(self, field: &Field) -> String {
        let (dialect, labelled) = (&self.catalog.viewer.dialect, Label::of(field).type_oid);
        let is_postgres = self.view.dialect.name() == Some(Dialect::POSTGRES.name);
        let bare = format_type(labelled, -1);
        match postgres_name(&field.data_type) {
            Some(_) if is_postgres || labelled != levee_pgtypes::types::type_oid(&field.data_type) => bare,
            exact => exact,
        }
        .unwrap_or_else(|| Printer(dialect).data_type(&field.data_type))
    }

    fn listed(self, fields: &[Field], with_defaults: bool) -> String {
        let spelled = |field: &Field| {
            let name = (!field.name.is_empty()).then(|| quote_identifier(&field.name));
            let default = field.default().filter(|_| with_defaults).map(|default| format!("DEFAULT {default}"));
            name.into_iter().chain([self.type_text(field)]).chain(default).collect::<Vec<_>>().join(" ")
        };
        fields.iter().map(spelled).collect::<Vec<_>>().join(", ")
    }

    /// What stands in the parentheses after its name.
    pub(crate) fn arguments(self, with_defaults: bool) -> String {
        self.listed(&self.routine.parameters, with_defaults)
    }

    /// What follows RETURNS.
    pub(crate) fn result(self) -> String {
        match self.results() {
            [only] if !self.routine.gives_rows => self.type_text(only),
            [only] if !self.gives_table() => format!("SETOF {}", self.type_text(only)),
            columns => format!("TABLE({})", self.listed(columns, false)),
        }
    }

    /// The statement that creates it.
    pub(crate) fn definition(self) -> String {
        let [schema, name] = [&self.relation.schema, self.name()].map(quote_identifier);
        let (arguments, result, body) = (self.arguments(true), self.result(), self.catalog.view_text(self.view));
        let strict = if self.routine.is_strict { " STRICT\n" } else { "" };
        let dialect = self.other_dialect().map(|name| format!(" SET levee.dialect TO '{name}'\n")).unwrap_or_default();
        let mut quote = "$function".to_owned();
        while body.contains(&quote) {
            quote.push('x');
        }
        format!(
            "CREATE OR REPLACE FUNCTION {schema}.{name}({arguments})\n RETURNS {result}\n LANGUAGE sql\n\
             {strict}{dialect}AS {quote}${body}{quote}$\n"
        )
    }
}
