//! This file parses CREATE VIEW, and shows a view's text with the names that its tables have now.

use std::ops::{ControlFlow, Range};

use levee_error::{Result, error};
use levee_schema::{FUNCTION_MARK, quote_identifier, same_name};
use sqlparser::ast::{Expr, ObjectName, ObjectNamePart, Query, TableFactor, Visit, Visitor};

use super::Cursor;
use crate::tokens::tokenize;
use crate::{CreateView, Dialect, IfExists, Lifetime, Name, Statement};

impl Cursor {
    pub(super) fn create_view(&mut self, view: Name, if_exists: IfExists, lifetime: Lifetime) -> Result<Statement> {
        let column = |cursor: &mut Self| Ok((cursor.word()?, cursor.after("COMMENT", Self::string)?));
        let columns = if self.sees("(") { self.list(column)? } else { Vec::new() };
        let comment = self.after("COMMENT", Self::string)?;
        let option = |cursor: &mut Self| cursor.dialect_name().and_then(|named| cursor.expect(")").map(|()| named));
        let dialect = self.after("WITH ( DIALECT =", option)?.unwrap_or(self.dialect);
        self.refuse_any(&["WITH", "TBLPROPERTIES"])?;
        self.expect("AS")?;
        let (mut query, text) = self.as_written(Self::query)?;
        if dialect != self.dialect {
            query = Self::whole(&text, &dialect, Self::query)?;
        }
        Ok(Statement::CreateView(Box::new(CreateView {
            view,
            if_exists,
            lifetime,
            columns,
            comment,
            query,
            text,
            dialect,
        })))
    }

    pub(super) fn dialect_name(&mut self) -> Result<Dialect> {
        let unknown = self.here(error!(InvalidSetting, "A dialect is mixed, postgres or databricks."));
        Dialect::named(&self.scalar()?).ok_or(unknown)
    }
}

/// Where a query names its tables and functions.
#[derive(Default)]
struct Mentions {
    /// Each name, the characters that it takes, and whether an alias could follow it.
    tables: Vec<(Name, Range<u64>, bool)>,
    /// For each query around the present place, the names of its WITH queries that are in sight.
    in_sight: Vec<Vec<String>>,
    /// The WITH queries, each with its name, which comes in sight after it.
    awaited: Vec<(*const Query, String)>,
}

impl Visitor for Mentions {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let own = query.with.iter().flat_map(|with| &with.cte_tables);
        let own = own.map(|table| (std::ptr::from_ref(&*table.query), table.alias.name.value.clone()));
        let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        self.in_sight.push(own.clone().filter(|_| is_recursive).map(|(_, name)| name).collect());
        self.awaited.extend(own);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        self.in_sight.pop();
        let passed =
            self.awaited.iter().filter(|(awaited, _)| std::ptr::eq(*awaited, query)).map(|(_, name)| name.clone());
        self.in_sight.last_mut().into_iter().for_each(|names| names.extend(passed.clone()));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        match factor {
            TableFactor::Table { name, alias, args: None, version, .. } => {
                self.add(name, false, alias.is_none() && version.is_none());
            }
            TableFactor::Table { name, .. } | TableFactor::Function { name, .. } => self.add(name, true, false),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &Expr) -> ControlFlow<()> {
        if let Expr::Function(call) = expression {
            self.add(&call.name, true, false);
        }
        ControlFlow::Continue(())
    }
}

impl Mentions {
    fn add(&mut self, written: &ObjectName, is_call: bool, takes_alias: bool) {
        let parts: Vec<_> = written.0.iter().filter_map(ObjectNamePart::as_ident).collect();
        let (Some(first), Some(last)) = (parts.first(), parts.last()) else { return };
        let is_with_query = parts.len() == 1 && self.in_sight.iter().flatten().any(|name| same_name(name, &last.value));
        let (name, span) = (Name::of(parts.iter().copied()), first.span.start.column..last.span.end.column);
        if !span.is_empty() && (is_call || !is_with_query) {
            let name = if is_call { name.of_function() } else { name };
            self.tables.push((name, span.start - 1..span.end - 1, takes_alias));
        }
    }
}

/// A query's text in which each table and function has the name that `renamed` gives it, if that gives one. The rest of the query
/// still calls it by its old name. Text that does not parse stays as it is.
pub fn qualify_tables(text: &str, dialect: &Dialect, renamed: impl Fn(&Name) -> Option<Name>) -> String {
    let parse = |tokens| Cursor::over(text.into(), tokens, dialect).query();
    let mut mentions = Mentions::default();
    let _ = tokenize(dialect, text, 0).and_then(parse).map(|query| query.visit(&mut mentions));
    mentions.tables.sort_by_key(|(_, characters, _)| std::cmp::Reverse(characters.start));
    let quoted = |name: &str| match quote_identifier(name) {
        quoted if dialect.has_spark_strings && quoted != name => format!("`{}`", name.replace('`', "``")),
        quoted => quoted,
    };
    let mut letters: Vec<_> = text.chars().collect();
    for (old, characters, takes_alias) in mentions.tables {
        let Some(new) = renamed(&old) else { continue };
        let mut spelled =
            new.0.iter().map(|part| quoted(part.trim_end_matches(FUNCTION_MARK))).collect::<Vec<_>>().join(".");
        if takes_alias && !same_name(old.last(), new.last()) {
            spelled = format!("{spelled} AS {}", quoted(old.last()));
        }
        letters.splice(characters.start as usize..characters.end as usize, spelled.chars());
    }
    letters.into_iter().collect()
}
