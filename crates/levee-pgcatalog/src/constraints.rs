//! Clients expect a table's keys, indexes and CHECKs as Postgres's, each with an OID and a definition in SQL. This file
//! derives them from the table's properties, and numbers them upward from the table's own OID.

use levee_catalog::{OID_STRIDE, Oid};
use levee_schema::{Definition, Field, Key, KeyKind, Reaction, Reference, Timing, find_field, quote_identifier};
use levee_sql::{shown_check, shown_expression};

use crate::Catalog;
use crate::catalog::Relation;
use crate::index_parts::{Part, parts};

/// A constraint or an index.
pub(crate) struct Constraint {
    /// For a primary or unique key, also its index's.
    pub oid: Oid,
    pub name: String,
    pub columns: Vec<String>,
    pub rule: Rule,
}

pub(crate) enum Rule {
    /// A primary or unique key, or an index.
    Indexed(Box<Key>),
    Foreign(Box<Key>, Box<Referenced>),
    /// Its condition as the viewer would write it.
    Check(String),
}

pub(crate) struct Referenced {
    pub reference: Reference,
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
    /// Those that have an index come first, as in the summary. A foreign key is left out once its target is gone.
    pub(crate) fn constraints_and_indexes(&self, table: &Relation, definition: &Definition) -> Vec<Constraint> {
        let mut keys: Vec<_> = definition.properties.keys().collect();
        keys.sort_by_key(|key| key.reference().is_some());
        let keys = keys.into_iter().filter_map(|key| Some((key.name.clone(), key.columns.clone(), self.rule(key)?)));
        let checks = definition.properties.checks().map(|(name, text)| {
            let paths = levee_sql::stored_paths(text).unwrap_or_default();
            let mentioned = |column: &&str| paths.iter().any(|path| levee_schema::same_name(&path.0[0], column));
            let columns = Field::names(&definition.columns).filter(mentioned).map(str::to_owned);
            (name.to_owned(), columns.collect(), Rule::Check(shown_check(text, &self.viewer.dialect)))
        });
        let numbered = keys.chain(checks).zip(table.oid + 1..table.oid + OID_STRIDE);
        numbered.map(|((name, columns, rule), oid)| Constraint { oid, name, columns, rule }).collect()
    }

    /// The same without what CREATE INDEX has made.
    pub(crate) fn constraints(&self, table: &Relation, definition: &Definition) -> Vec<Constraint> {
        let all = self.constraints_and_indexes(table, definition).into_iter();
        all.filter(|constraint| constraint.key().is_none_or(|key| key.index.is_none())).collect()
    }

    fn rule(&self, key: Key) -> Option<Rule> {
        let Some(reference) = key.reference().cloned() else { return Some(Rule::Indexed(key.into())) };
        let table = self.relation(reference.oid)?;
        let definition = self.open(&table).ok()?;
        let columns: Vec<_> = Field::names(&definition.referenced_columns(&reference)?).map(str::to_owned).collect();
        let has_them = |index: &Relation| {
            definition
                .properties
                .key(&index.name)
                .is_some_and(|key| key.is_unique() && key.has_columns(columns.iter().map(String::as_str)))
        };
        let (index, numbers) =
            (table.indexes().find(has_them).map(|index| (index.oid, index.name)), numbers(&columns, &definition));
        Some(Rule::Foreign(key.into(), Box::new(Referenced { reference, table, columns, numbers, key: index })))
    }

    pub(crate) fn constraint_text(&self, constraint: &Constraint) -> String {
        let (keywords, columns) = (constraint.keywords(), listed(&constraint.columns));
        let mut words = vec![match &constraint.rule {
            Rule::Check(expression) => return format!("{keywords} ({expression})"),
            Rule::Foreign(_, to) => {
                format!("{keywords} ({columns}) REFERENCES {}({})", self.spelled(&to.table), listed(&to.columns))
            }
            Rule::Indexed(_) => format!("{keywords} ({columns})"),
        }];
        let reactions =
            constraint.referenced().map(|to| [("UPDATE", to.reference.on_update), ("DELETE", to.reference.on_delete)]);
        let reactions = reactions.into_iter().flatten().filter(|(_, reaction)| *reaction != Reaction::NoAction);
        words.extend(reactions.map(|(event, reaction)| format!("ON {event} {}", reaction.keywords())));
        let Some(Key { timing, enforced, not_valid, .. }) = constraint.key() else { return words.join(" ") };
        let options = [
            (*timing != Timing::Immediate, "DEFERRABLE"),
            (*timing == Timing::Deferred, "INITIALLY DEFERRED"),
            (*enforced != self.viewer.dialect.enforces_keys, if *enforced { "ENFORCED" } else { "NOT ENFORCED" }),
            (*not_valid, "NOT VALID"),
        ];
        words.extend(options.into_iter().filter(|(is_there, _)| *is_there).map(|(_, option)| option.to_owned()));
        words.join(" ")
    }

    /// A column's name or an expression.
    pub(crate) fn part_text(&self, part: &Part<'_>) -> String {
        match &part.form.expression {
            Some(expression) => format!("({})", shown_expression(expression, &self.viewer.dialect)),
            None => part.column.map(|name| quote_identifier(name)).unwrap_or_default(),
        }
    }

    /// What follows an index's WHERE.
    pub(crate) fn predicate_text(&self, key: &Key) -> Option<String> {
        Some(shown_expression(key.index.as_ref()?.predicate.as_ref()?, &self.viewer.dialect))
    }

    pub(crate) fn index_text(&self, key: &Key, table: &Relation) -> String {
        let part = |part: &Part<'_>| {
            let form = &part.form;
            let nulls = (form.nulls_first != form.descending).then_some(if form.nulls_first {
                "NULLS FIRST"
            } else {
                "NULLS LAST"
            });
            let words = [Some(self.part_text(part)), form.class.as_deref().map(quote_identifier)].into_iter().flatten();
            words
                .chain([form.descending.then_some("DESC"), nulls].into_iter().flatten().map(str::to_owned))
                .collect::<Vec<_>>()
                .join(" ")
        };
        let [index, schema, table] = [&key.name, &table.schema, &table.name].map(|name| quote_identifier(name));
        let (unique, method) =
            (if key.is_unique() { "UNIQUE " } else { "" }, key.index.as_ref().map_or("btree", |index| &index.method));
        let parts = parts(key).iter().map(part).collect::<Vec<_>>().join(", ");
        let predicate = self.predicate_text(key).map(|predicate| format!(" WHERE ({predicate})")).unwrap_or_default();
        format!("CREATE {unique}INDEX {index} ON {schema}.{table} USING {method} ({parts}){predicate}")
    }
}

impl Constraint {
    pub(crate) fn keywords(&self) -> &'static str {
        self.key().map_or("CHECK", |key| key.kind.keywords())
    }

    /// Nothing for a CHECK.
    pub(crate) fn key(&self) -> Option<&Key> {
        match &self.rule {
            Rule::Indexed(key) | Rule::Foreign(key, _) => Some(key),
            Rule::Check(_) => None,
        }
    }

    /// Its key, if that has an index.
    pub(crate) fn indexed(&self) -> Option<&Key> {
        self.key().filter(|key| !matches!(key.kind, KeyKind::Foreign(_)))
    }

    pub(crate) fn timing(&self) -> Timing {
        self.key().map_or(Timing::Immediate, |key| key.timing)
    }

    pub(crate) fn referenced(&self) -> Option<&Referenced> {
        if let Rule::Foreign(_, referenced) = &self.rule { Some(referenced) } else { None }
    }
}
