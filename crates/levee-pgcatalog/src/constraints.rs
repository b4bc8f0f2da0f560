//! Clients expect a table's keys and CHECKs as Postgres's constraints, each with an OID and a definition in SQL. This
//! file derives them from the table's properties, and numbers them upward from the table's own OID.

use levee_catalog::{OID_STRIDE, Oid};
use levee_schema::{Definition, Key, KeyKind, find_field, quote_identifier};

use crate::Catalog;
use crate::catalog::Relation;

pub(crate) struct Constraint {
    /// For a primary or unique key, also its index's.
    pub oid: Oid,
    pub name: String,
    pub columns: Vec<String>,
    pub rule: Rule,
}

pub(crate) enum Rule {
    Primary,
    Unique,
    Foreign(Box<Referenced>),
    Check(String),
}

pub(crate) struct Referenced {
    pub table: Relation,
    pub columns: Vec<String>,
    pub numbers: Vec<usize>,
    /// The key that has those columns, if one does.
    pub key: Option<(Oid, String)>,
}

/// The `attnum` of each of these columns.
pub(crate) fn numbers(columns: &[String], table: &Definition) -> Vec<usize> {
    columns.iter().filter_map(|name| Some(find_field(&table.columns, name)? + 1)).collect()
}

fn listed(columns: &[String]) -> String {
    columns.iter().map(|name| quote_identifier(name)).collect::<Vec<_>>().join(", ")
}

impl Catalog {
    /// Primary and unique keys come first, as in the summary. A foreign key is left out once its target is gone.
    pub(crate) fn constraints(&self, table: &Relation, definition: &Definition) -> Vec<Constraint> {
        let mut keys: Vec<_> = definition.properties.keys().collect();
        keys.sort_by_key(|key| matches!(key.kind, KeyKind::Foreign(_)));
        let keys = keys.into_iter().filter_map(|key| Some((key.name.clone(), self.rule(&key)?, key.columns)));
        let checks = definition.properties.checks().map(|(name, text)| {
            let paths =
                levee_sql::parse_stored(text).map(|parsed| levee_sql::mentioned_paths(&parsed)).unwrap_or_default();
            let mentioned = |column: &&str| paths.iter().any(|path| levee_schema::same_name(&path.0[0], column));
            let columns = levee_schema::Field::names(&definition.columns).filter(mentioned).map(str::to_owned);
            (name.to_owned(), Rule::Check(text.to_owned()), columns.collect())
        });
        let numbered = keys.chain(checks).zip(table.oid + 1..table.oid + OID_STRIDE);
        numbered.map(|((name, rule, columns), oid)| Constraint { oid, name, columns, rule }).collect()
    }

    fn rule(&self, key: &Key) -> Option<Rule> {
        let KeyKind::Foreign(reference) = &key.kind else {
            return Some(if key.kind == KeyKind::Primary { Rule::Primary } else { Rule::Unique });
        };
        let table = self.relation(reference.oid)?;
        let (definition, columns) = (self.open(&table).ok()?, reference.columns.clone());
        let numbers = Some(numbers(&columns, &definition)).filter(|found| found.len() == columns.len())?;
        let has_them =
            |index: &Relation| definition.properties.keys().any(|key| key.name == index.name && key.columns == columns);
        let key = table.indexes().find(has_them).map(|index| (index.oid, index.name));
        Some(Rule::Foreign(Box::new(Referenced { table, columns, numbers, key })))
    }

    pub(crate) fn constraint_text(&self, constraint: &Constraint) -> String {
        let (keywords, columns) = (constraint.keywords(), listed(&constraint.columns));
        match &constraint.rule {
            Rule::Check(expression) => format!("{keywords} ({expression})"),
            Rule::Foreign(to) => {
                format!("{keywords} ({columns}) REFERENCES {}({})", self.spelled(&to.table), listed(&to.columns))
            }
            Rule::Primary | Rule::Unique => format!("{keywords} ({columns})"),
        }
    }
}

impl Constraint {
    pub(crate) fn keywords(&self) -> &'static str {
        match self.rule {
            Rule::Primary => "PRIMARY KEY",
            Rule::Unique => "UNIQUE",
            Rule::Foreign(_) => "FOREIGN KEY",
            Rule::Check(_) => "CHECK",
        }
    }

    pub(crate) fn has_index(&self) -> bool {
        matches!(self.rule, Rule::Primary | Rule::Unique)
    }

    pub(crate) fn referenced(&self) -> Option<&Referenced> {
        if let Rule::Foreign(referenced) = &self.rule { Some(referenced) } else { None }
    }

    pub(crate) fn index_text(&self, table: &Relation) -> String {
        let [index, schema, table] = [&self.name, &table.schema, &table.name].map(|name| quote_identifier(name));
        format!("CREATE UNIQUE INDEX {index} ON {schema}.{table} USING btree ({})", listed(&self.columns))
    }
}
