//! This file parses INSERT, MERGE, UPDATE, DELETE and TRUNCATE, and the COPY that exchanges rows with the client.
//!
//! Rules that need no catalog are checked here, such as that only a MERGE's last clause of a kind may lack a condition.

use levee_error::{Class, Error, Result, error, refuse};
use levee_schema::{ColumnPath, Matching};
use sqlparser::ast::{Expr, Query};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::Cursor;
use crate::build::select_columns;
use crate::tokens::Syntax;
use crate::{
    Action, Assignment, Clause, ConflictTarget, Insert, Merge, Modify, OnConflict, Options, Statement, Target, Verb,
    When,
};

impl Cursor {
    pub(super) fn insert(&mut self) -> Result<Statement> {
        let evolve = self.eat("WITH SCHEMA EVOLUTION");
        let overwrite = self.eat("OVERWRITE");
        if !overwrite && !self.eat("INTO") {
            return Err(self.expected("INTO or OVERWRITE"));
        }
        self.eat_before_name("TABLE");
        let (table, shape) = (self.name()?, self.shape()?);
        let alias = self.after("AS", Self::word)?;
        let options = if self.sees("WITH (") { self.after("WITH", Self::options)? } else { None };
        let value = |cursor: &mut Self| Ok((cursor.word()?, cursor.after("=", Self::expression)?));
        let partition = self.after("PARTITION", |cursor| cursor.list(value))?.unwrap_or_default();
        let matching = match self.sees("(") && !self.sees_query() {
            true => Matching::Columns(self.list(Self::word)?),
            false if self.eat("BY NAME") => Matching::Name,
            false => Matching::Position,
        };
        let replace_where = if overwrite { None } else { self.after("REPLACE WHERE", Self::expression)? };
        self.refuse_any(&["OVERRIDING USER VALUE"])?;
        let overrides_identity = self.eat("OVERRIDING SYSTEM VALUE");
        let query =
            (matching != Matching::Position || !self.eat("DEFAULT VALUES")).then(|| self.query()).transpose()?;
        let on_conflict =
            if overwrite || replace_where.is_some() { None } else { self.after("ON CONFLICT", Self::on_conflict)? };
        let options = options.unwrap_or_default();
        Ok(Statement::Insert(Box::new(Insert {
            with: None,
            table,
            shape,
            evolve,
            overwrite,
            options,
            partition,
            matching,
            replace_where,
            query,
            alias,
            overrides_identity,
            on_conflict,
        })))
    }

    fn on_conflict(&mut self) -> Result<OnConflict> {
        let target = match self.after("ON CONSTRAINT", Self::word)? {
            Some(name) => Some(ConflictTarget::Constraint(name)),
            None => self.sees("(").then(|| self.list(Self::word).map(ConflictTarget::Columns)).transpose()?,
        };
        // This would choose among partial indexes, and a key holds for every row.
        self.after("WHERE", Self::expression)?;
        if self.eat("DO NOTHING") {
            return Ok(OnConflict { target, assignments: Vec::new(), condition: None });
        } else if target.is_none() {
            return Err(self.expected("DO NOTHING, or the key that DO UPDATE is for"));
        }
        self.expect("DO UPDATE SET")?;
        Ok(OnConflict { target, assignments: self.assignments()?, condition: self.after("WHERE", Self::expression)? })
    }

    fn target(&mut self) -> Result<Target> {
        if !["SET", "USING", "WHERE", "RETURNING", "AS"].iter().any(|next| self.sees(&format!("ONLY {next}"))) {
            self.eat_before_name("ONLY");
        }
        let (table, shape) = (self.name()?, self.shape()?);
        let bare = matches!(self.peek(), Token::Word(_))
            && !["SET", "USING", "WHERE", "RETURNING"].iter().any(|w| self.sees(w));
        Ok(Target { table, shape, alias: (self.eat("AS") || bare).then(|| self.word()).transpose()? })
    }

    fn assignments(&mut self) -> Result<Vec<Assignment>> {
        Ok(self.separated(",", Self::assignment)?.concat())
    }

    /// `a = 1`, or `(a, b) = (1, 2)`, which is two.
    fn assignment(&mut self) -> Result<Vec<Assignment>> {
        if self.sees("(") {
            let paths = self.list(Self::path)?;
            self.expect("=")?;
            self.eat("ROW");
            if self.sees_query() && !self.sees("( (") {
                return Err(self
                    .here(error!(Unsupported, "Several columns cannot be set from one subquery; give each its own.")));
            }
            return self.paired(paths, "SET");
        }
        let path = self.path()?;
        if self.sees("[") {
            return Err(self.here(error!(AssignmentInCollection, "The array or map {path} is assigned only whole.")));
        }
        self.expect("=")?;
        Ok(vec![Assignment { path, value: self.expression()? }])
    }

    /// Reads a list of values, one for each path.
    fn paired(&mut self, paths: Vec<ColumnPath>, clause: &str) -> Result<Vec<Assignment>> {
        let values: Vec<Expr> = self.list(Self::expression)?;
        if paths.len() != values.len() {
            let class = if values.len() > paths.len() { Class::TooManyColumns } else { Class::NotEnoughColumns };
            return Err(Error::new(
                class,
                format!("{clause} names {} columns, and has {} values.", paths.len(), values.len()),
            ));
        }
        Ok(paths.into_iter().zip(values).map(|(path, value)| Assignment { path, value }).collect())
    }

    fn modify(&mut self, verb: Verb, target: Target, joining: &str) -> Result<Statement> {
        let tables = |cursor: &mut Self| cursor.parser.parse_comma_separated(Parser::parse_table_and_joins).syntax();
        let joined = self.after(joining, tables)?.unwrap_or_default();
        let condition = self.after("WHERE", Self::expression)?;
        Ok(Statement::Modify(Box::new(Modify { with: None, verb, target, joined, condition })))
    }

    pub(super) fn update(&mut self) -> Result<Statement> {
        let target = self.target()?;
        self.expect("SET")?;
        let assignments = self.assignments()?;
        self.modify(Verb::Update(assignments), target, "FROM")
    }

    pub(super) fn delete(&mut self) -> Result<Statement> {
        self.expect("FROM")?;
        let target = self.target()?;
        self.modify(Verb::Delete, target, "USING")
    }

    pub(super) fn truncate(&mut self) -> Result<Statement> {
        self.eat_before_name("TABLE");
        let tables = self.separated(",", Self::own_table)?;
        self.refuse_any(&["PARTITION"])?;
        let restarts = !self.eat("CONTINUE IDENTITY") && self.eat("RESTART IDENTITY");
        Ok(Statement::Truncate { tables, restarts, cascade: self.cascades() })
    }

    pub(super) fn merge(&mut self) -> Result<Statement> {
        let evolve = self.eat("WITH SCHEMA EVOLUTION");
        self.expect("INTO")?;
        let target = self.target()?;
        self.expect("USING")?;
        let source = self.parser.parse_table_factor().syntax()?;
        self.expect("ON")?;
        let on = self.expression()?;
        let mut clauses: Vec<Clause> = Vec::new();
        while self.eat("WHEN") {
            let clause = self.clause()?;
            if clauses.iter().any(|earlier| earlier.when == clause.when && earlier.condition.is_none()) {
                let class = match clause.when {
                    When::Matched => Class::NonLastMatched,
                    When::NotMatched => Class::NonLastNotMatched,
                    When::NotMatchedBySource => Class::NonLastNotMatchedBySource,
                };
                return Err(Error::new(class, "Only the last clause of its kind may be without a condition."));
            }
            clauses.push(clause);
        }
        if clauses.is_empty() && self.at_end() {
            refuse!(MergeMissingWhen, "MERGE needs at least one WHEN clause.");
        }
        Ok(Statement::Merge(Box::new(Merge { with: None, target, evolve, source, on, clauses })))
    }

    fn clause(&mut self) -> Result<Clause> {
        let when = if self.eat("MATCHED") {
            When::Matched
        } else if self.eat("NOT MATCHED BY SOURCE") {
            When::NotMatchedBySource
        } else {
            self.expect("NOT MATCHED")?;
            self.eat("BY TARGET");
            When::NotMatched
        };
        let condition = self.after("AND", Self::expression)?;
        self.expect("THEN")?;
        let action = match when {
            _ if self.eat("DO NOTHING") => Action::Nothing,
            When::NotMatched => self.expect("INSERT").and_then(|()| self.insert_action())?,
            _ if self.eat("DELETE") => Action::Delete,
            When::Matched if self.eat("UPDATE SET *") => self.star()?,
            _ if self.eat("UPDATE SET") => Action::Assign(self.assignments()?),
            _ => return Err(self.expected("UPDATE SET or DELETE")),
        };
        Ok(Clause { when, condition, action })
    }

    fn star(&mut self) -> Result<Action> {
        Ok(Action::Star { except: self.after("EXCEPT", |cursor| cursor.list(Self::word))?.unwrap_or_default() })
    }

    fn insert_action(&mut self) -> Result<Action> {
        if self.eat("*") {
            return self.star();
        }
        let paths = self.sees("(").then(|| self.list(Self::path)).transpose()?;
        self.expect("VALUES")?;
        match paths {
            Some(paths) => self.paired(paths, "INSERT").map(Action::Assign),
            None => self.list(Self::expression).map(Action::Positional),
        }
    }

    pub(super) fn copy(&mut self) -> Result<Statement> {
        if self.sees("(") {
            let query = self.enclosed(Self::query)?;
            return self.copy_to(query);
        }
        let (table, shape) = (self.name()?, self.shape()?);
        let columns = if self.sees("(") { self.list(Self::word)? } else { Vec::new() };
        if self.eat("FROM") {
            if !self.eat("STDIN") {
                return Err(self
                    .here(error!(Unsupported, "COPY FROM takes its rows from STDIN."))
                    .with_hint("psql's \\copy loads a file on the client's side, and COPY INTO one on the server's."));
            }
            return Ok(Statement::CopyFrom {
                table,
                shape: shape.map(Box::new),
                columns,
                options: self.copy_options()?,
            });
        }
        self.copy_to(select_columns(&table, shape, &columns)?)
    }

    fn copy_to(&mut self, query: Box<Query>) -> Result<Statement> {
        self.expect("TO")?;
        self.refuse_any(&["PROGRAM"])?;
        if self.eat("STDOUT") {
            return Ok(Statement::CopyTo { query, options: self.copy_options()? });
        }
        Ok(Statement::Export { query, location: self.string()?, options: self.copy_options()? })
    }

    /// Both `(FORMAT csv, HEADER)` and the older `CSV HEADER`. A key alone means true.
    fn copy_options(&mut self) -> Result<Options> {
        self.eat("WITH");
        if self.sees("(") {
            return self.list(|cursor| {
                let key = cursor.word()?.to_lowercase();
                Ok((
                    key,
                    match cursor.peek() {
                        Token::Comma | Token::RParen => "true".to_owned(),
                        Token::LParen | Token::Mul => refuse!(Unsupported, "COPY has no option that lists columns."),
                        _ => cursor.scalar()?,
                    },
                ))
            });
        }
        let mut options = Options::new();
        while !self.at_end() {
            self.refuse_any(&["FORCE", "WHERE"])?;
            options.push(match self.word()?.to_lowercase() {
                format if format == "csv" || format == "binary" => ("format".to_owned(), format),
                flag if flag == "header" => (flag, "true".to_owned()),
                key => {
                    self.eat("AS");
                    (key, self.string()?)
                }
            });
        }
        Ok(options)
    }
}
