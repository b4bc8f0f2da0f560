//! This file parses CREATE and DROP for tables, views, schemas and catalogs. Other kinds of object, such as types,
//! are refused by name, so that the client does not get a mere syntax error.

use levee_error::{Result, error};

use super::Cursor;
use super::keys::Constraint;
use crate::{CreateTable, IfExists, Level, Lifetime, Naming, Original, Statement};

const OTHER_OBJECTS: &[&str] =
    &["MATERIALIZED VIEW", "RECURSIVE VIEW", "UNLOGGED", "EXTENSION", "TRIGGER", "DOMAIN", "TYPE"];

impl Cursor {
    pub(super) fn level(&mut self) -> Result<Level> {
        self.refuse_any(OTHER_OBJECTS)?;
        if self.eat_any(&["TABLE", "EXTERNAL TABLE"]) {
            Ok(Level::Table)
        } else if self.eat("VIEW") {
            Ok(Level::View)
        } else if self.eat("FUNCTION") {
            Ok(Level::Function)
        } else if self.eat("SEQUENCE") {
            Ok(Level::Sequence)
        } else if self.eat("INDEX") {
            Ok(Level::Index)
        } else if self.eat("SCHEMA") || (self.dialect.database_is_schema && self.eat("DATABASE")) {
            Ok(Level::Schema)
        } else if self.eat_any(&["CATALOG", "DATABASE"]) {
            Ok(Level::Catalog)
        } else {
            Err(self.expected("TABLE, VIEW, FUNCTION, INDEX, SEQUENCE, SCHEMA or CATALOG"))
        }
    }

    pub(super) fn create(&mut self) -> Result<Statement> {
        if let Some(kind) = ["INDEX", "UNIQUE INDEX"].into_iter().find(|words| self.eat(words)) {
            return self.create_index(kind != "INDEX");
        }
        let replace = self.eat("OR REPLACE");
        let temporary = self.eat_any(&["TEMPORARY", "TEMP", "LOCAL TEMPORARY", "LOCAL TEMP"]);
        let lifetime = if temporary { Lifetime::Connection } else { Lifetime::Lasting };
        let external = self.sees("EXTERNAL");
        let level = self.level()?;
        let if_not_exists = self.eat("IF NOT EXISTS");
        if level == Level::Sequence && !replace {
            return self.name().and_then(|name| self.sequence(name, Some(lifetime), if_not_exists));
        } else if (replace && if_not_exists)
            || ((replace || temporary) && !matches!(level, Level::Table | Level::View | Level::Function))
        {
            let rule =
                "OR REPLACE and TEMPORARY are for a table, view or function, and OR REPLACE excludes IF NOT EXISTS.";
            return Err(self.here(error!(Syntax, "{rule}")));
        }
        let name = self.name()?;
        let if_exists = match level {
            Level::Catalog => return Ok(Statement::Naming(Naming::CreateCatalog { name, if_not_exists })),
            Level::Schema => return Ok(Statement::Naming(Naming::CreateSchema { name, if_not_exists })),
            _ if replace => IfExists::Replace,
            _ if if_not_exists => IfExists::Skip,
            _ => IfExists::Refuse,
        };
        if level == Level::View {
            return self.create_view(name, if_exists, lifetime);
        } else if level == Level::Function {
            return self.create_function(name, if_exists, lifetime);
        }
        let mut create = CreateTable { table: name, if_exists, lifetime, ..CreateTable::default() };
        if self.sees("(") {
            self.list(|cursor| cursor.table_element(&mut create))?;
        } else if self.eat("LIKE") {
            create.original = Some(Original::Like(self.name()?));
        } else if self.eat_any(&["DEEP CLONE", "CLONE"]) {
            create.original = Some(Original::Clone(self.name()?, self.moment()?.map(Box::new)));
        }
        while self.table_clause(&mut create)? {}
        if external && create.location.is_none() {
            return Err(self.expected("LOCATION"));
        }
        create.numbered = std::mem::take(&mut self.numbered);
        create.query = self.after("AS", Self::query)?;
        if create.query.is_some() && !create.columns.is_empty() {
            return Err(error!(Syntax, "CREATE TABLE takes a list of columns or a query, and not both."));
        }
        let lays_out = !create.partition_columns.is_empty() || !create.clustering.is_empty();
        if create.original.is_some() && (create.query.is_some() || create.format.is_some() || lays_out) {
            return Err(error!(Syntax, "After LIKE or CLONE come only COMMENT, TBLPROPERTIES and LOCATION."));
        }
        Ok(Statement::CreateTable(Box::new(create)))
    }

    fn table_element(&mut self, create: &mut CreateTable) -> Result<()> {
        self.refuse_any(&["LIKE"]).map_err(|refusal| refusal.with_hint("Write CREATE TABLE a LIKE b."))?;
        let table = create.table.last();
        let (unnamed, constraints) = if self.sees_constraint() {
            (format!("{table}_check"), vec![self.constraint(None)?])
        } else {
            let mut column = self.word().and_then(|name| self.column(name))?;
            let own = (format!("{table}_{}_check", column.name), self.column_constraints(&mut column)?);
            create.columns.push(column);
            own
        };
        for constraint in constraints {
            match constraint {
                Constraint::Key(key) => create.keys.push(key),
                Constraint::Check(name, expression) => {
                    let taken = create.checks.iter().filter(|(name, _)| name.starts_with(&unnamed)).count();
                    let numbered = if taken == 0 { unnamed.clone() } else { format!("{unnamed}{taken}") };
                    create.checks.push((name.unwrap_or(numbered), expression));
                }
            }
        }
        Ok(())
    }

    fn table_clause(&mut self, create: &mut CreateTable) -> Result<bool> {
        self.refuse_any(&[
            "CLUSTER BY AUTO",
            "CLUSTERED BY",
            "SHALLOW CLONE",
            "WITH OIDS",
            "INHERITS",
            "PARTITION BY",
            "ON COMMIT DELETE ROWS",
        ])?;
        if self.eat("USING") {
            create.format = (!self.eat("DELTA")).then(|| self.word()).transpose()?;
        } else if self.eat("OPTIONS") {
            if create.format.is_none() {
                return Err(self.here(error!(Unsupported, "A Delta table takes TBLPROPERTIES, and no OPTIONS.")));
            }
            create.format_options.extend(self.options()?);
        } else if self.eat("PARTITIONED BY") {
            let names = self.list(|cursor| {
                let name = cursor.word()?;
                if !cursor.sees(",") && !cursor.sees(")") {
                    create.columns.push(cursor.column(name.clone())?);
                }
                Ok(name)
            })?;
            create.partition_columns.extend(names);
        } else if create.clustering.is_empty() && self.eat("CLUSTER BY") {
            create.clustering = if self.eat("NONE") { Vec::new() } else { self.paths()? };
        } else if create.comment.is_none() && self.eat("COMMENT") {
            create.comment = Some(self.string()?);
        } else if create.location.is_none() && self.eat("LOCATION") {
            create.location = Some(self.string()?);
        } else if create.lifetime == Lifetime::Connection && self.eat("ON COMMIT") {
            if !self.eat("PRESERVE ROWS") {
                create.lifetime = self.expect("DROP").map(|()| Lifetime::Transaction)?;
            }
        } else if self.eat("TBLPROPERTIES") {
            create.properties.extend(self.options()?);
        } else {
            return self.storage_parameters();
        }
        Ok(true)
    }

    pub(super) fn drop(&mut self) -> Result<Statement> {
        let level = self.level()?;
        if level == Level::Index {
            self.eat_before_name("CONCURRENTLY");
        }
        let if_exists = self.eat("IF EXISTS");
        Ok(Statement::Naming(if level == Level::Function {
            let functions = self.separated(",", Self::signature)?;
            Naming::DropFunctions { functions, if_exists, cascade: self.cascades() }
        } else {
            Naming::Drop { level, names: self.separated(",", Self::name)?, if_exists, cascade: self.cascades() }
        }))
    }

    /// `[RESTRICT | CASCADE]`
    pub(super) fn cascades(&mut self) -> bool {
        !self.eat("RESTRICT") && self.eat("CASCADE")
    }
}
