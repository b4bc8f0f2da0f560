//! This file parses DESCRIBE and SHOW, and the maintenance statements OPTIMIZE, REORG, VACUUM, ANALYZE, RESTORE,
//! CONVERT and UNDROP.

use levee_error::Result;
use levee_schema::{ColumnPath, Field};

use super::Cursor;
use crate::tokens::Syntax;
use crate::{Control, Inspect, Level, Maintenance, Moment, Name, Naming, Statement};

fn maintain(table: Name, task: Maintenance) -> Result<Statement> {
    Ok(Statement::Maintain { table, task: Box::new(task) })
}

impl Cursor {
    pub(super) fn describe(&mut self) -> Result<Statement> {
        Ok(Statement::Inspect(if self.eat_before_name("HISTORY") {
            let table = self.name()?;
            Inspect::History {
                table,
                limit: self.after("LIMIT", |cursor| cursor.parser.parse_literal_uint().syntax())?,
            }
        } else if self.eat_before_name("SCHEMA HISTORY") {
            Inspect::SchemaHistory(self.name()?)
        } else if self.eat_before_name("DETAIL") {
            Inspect::Detail(self.name()?)
        } else {
            self.eat_before_name("TABLE");
            let is_extended = self.eat_before_name("EXTENDED") || self.eat_before_name("FORMATTED");
            let table = self.name()?;
            match (!is_extended).then(|| self.shape()).transpose()?.flatten() {
                None if !self.at_end() => Inspect::Column(table, self.path()?),
                None if is_extended => Inspect::Extended(table),
                shape => Inspect::Columns(table, shape.map(Box::new)),
            }
        }))
    }

    pub(super) fn show(&mut self) -> Result<Statement> {
        if self.eat_any(&["CREATE TABLE", "CREATE VIEW"]) {
            return Ok(Statement::Inspect(Inspect::Creation(self.name()?)));
        } else if self.eat_before_name("PARTITIONS") {
            let table = self.name()?;
            return self.refuse_any(&["PARTITION"]).map(|()| Statement::Partitions(table));
        }
        if self.eat_any(&["GRANTS", "GRANT"]) {
            return self.show_grants();
        } else if self.eat("TOKENS") {
            return Ok(Statement::Inspect(Inspect::Tokens));
        }
        let (built_in, stored) = (!self.sees("USER"), !self.sees("SYSTEM"));
        if self.eat_any(&["FUNCTIONS", "ALL FUNCTIONS", "SYSTEM FUNCTIONS", "USER FUNCTIONS"]) {
            let like = self.after("LIKE", Self::string)?;
            return Ok(Statement::Inspect(Inspect::Functions { built_in, stored, like }));
        }
        if self.eat("TABLES DROPPED") {
            return Ok(Statement::Inspect(Inspect::Dropped(
                self.eat_any(&["IN", "FROM"]).then(|| self.name()).transpose()?,
            )));
        }
        let level = if self.eat("TABLES") {
            Level::Table
        } else if self.eat("VIEWS") {
            Level::View
        } else if self.eat("SCHEMAS") || (self.dialect.database_is_schema && self.eat("DATABASES")) {
            Level::Schema
        } else if self.eat_any(&["CATALOGS", "DATABASES"]) {
            Level::Catalog
        } else if self.eat("TBLPROPERTIES") {
            let table = self.name()?;
            let key = self.sees("(").then(|| self.enclosed(Self::scalar)).transpose()?;
            return Ok(Statement::Inspect(Inspect::Properties { table, key }));
        } else if self.eat_any(&["COLUMNS IN", "COLUMNS FROM"]) {
            let (table, shape) = (self.name()?, self.shape()?.map(Box::new));
            let schema = self.eat_any(&["IN", "FROM"]).then(|| self.name()).transpose()?.unwrap_or_default();
            return Ok(Statement::Inspect(Inspect::ColumnNames(Name([schema.0, table.0].concat()), shape)));
        } else if self.eat_any(&["ALIASES IN", "ALIASES FROM"]) {
            return Ok(Statement::Inspect(Inspect::Aliases(self.name()?)));
        } else {
            return Ok(Statement::Control(Control::Show(self.setting_or_all()?)));
        };
        let within = (level != Level::Catalog && self.eat_any(&["IN", "FROM"])).then(|| self.name()).transpose()?;
        Ok(Statement::Inspect(Inspect::List { level, within, like: self.after("LIKE", Self::string)? }))
    }

    pub(super) fn optimize(&mut self) -> Result<Statement> {
        let (table, is_full, condition) = (self.name()?, self.eat("FULL"), self.after("WHERE", Self::expression)?);
        let zorder = self.after("ZORDER BY", Self::paths)?.unwrap_or_default();
        maintain(table, Maintenance::Optimize { condition, zorder, is_full })
    }

    /// Some paths, with or without parentheses around them.
    pub(super) fn paths(&mut self) -> Result<Vec<ColumnPath>> {
        if self.sees("(") { self.list(Self::path) } else { self.separated(",", Self::path) }
    }

    /// The actions of ALTER TABLE that work on its files, and so stand alone.
    pub(super) fn alter_files(&mut self, table: &Name) -> Result<Option<Statement>> {
        let word = |ahead| self.parser.peek_nth_token_ref(ahead).to_string().to_uppercase();
        let syncs = (self.sees("ALTER") || self.sees("CHANGE"))
            && [2, 3].into_iter().any(|ahead| word(ahead) == "SYNC" && word(ahead + 1) == "IDENTITY");
        let drops = self.sees("DROP FEATURE") && !["EOF", ";", ",", ".", "CASCADE", "RESTRICT"].contains(&&*word(2));
        let task = if syncs {
            self.parser.advance_token();
            self.eat("COLUMN");
            let column = self.word()?;
            self.expect("SYNC IDENTITY").map(|()| Maintenance::SyncIdentity(column))?
        } else if drops && self.eat("DROP FEATURE") {
            let feature = self.scalar()?;
            let unneeded = "Leave it out: older readers can open the table at once.";
            self.refuse_any(&["TRUNCATE HISTORY"]).map_err(|refusal| refusal.with_hint(unneeded))?;
            Maintenance::DropFeature(feature)
        } else {
            return Ok(None);
        };
        maintain(table.clone(), task).map(Some)
    }

    pub(super) fn convert(&mut self) -> Result<Statement> {
        self.expect("TO DELTA")?;
        let table = self.name()?;
        self.refuse_any(&["NO STATISTICS"])?;
        let column = |cursor: &mut Self| Ok(Field::new(cursor.word()?, cursor.data_type()?));
        Ok(Statement::Convert(table, self.after("PARTITIONED BY", |cursor| cursor.list(column))?))
    }

    /// `VERSION AS OF n` or `TIMESTAMP AS OF time`, if one comes next.
    pub(super) fn moment(&mut self) -> Result<Option<Moment>> {
        match self.after("VERSION AS OF", Self::expression)? {
            Some(version) => Ok(Some(Moment::Version(version))),
            None => Ok(self.after("TIMESTAMP AS OF", Self::expression)?.map(Moment::Timestamp)),
        }
    }

    pub(super) fn reorg(&mut self) -> Result<Statement> {
        self.eat_before_name("TABLE");
        let (table, condition) = (self.name()?, self.after("WHERE", Self::expression)?);
        if self.eat("APPLY ( ERASE )") {
            if condition.is_some() {
                levee_error::refuse!(Unsupported, "ERASE takes no WHERE, since it erases the past of the whole table.");
            }
            return maintain(table, Maintenance::Erase);
        }
        self.expect("APPLY ( PURGE )")?;
        maintain(table, Maintenance::Purge { condition })
    }

    pub(super) fn analyze(&mut self) -> Result<Statement> {
        self.eat_before_name("TABLE");
        let tables = self.analyzed_tables()?;
        self.eat_any(&["COMPUTE STATISTICS FOR ALL COLUMNS", "COMPUTE STATISTICS NOSCAN", "COMPUTE STATISTICS"]);
        Ok(Statement::Tidy { tables, vacuums: false })
    }

    fn analyzed_tables(&mut self) -> Result<Vec<Name>> {
        if self.at_end() { Ok(Vec::new()) } else { self.separated(",", Self::name) }
    }

    pub(super) fn vacuum(&mut self) -> Result<Statement> {
        if self.eat_before_name("FULL") {
            return Err(self.here(
                levee_error::error!(Unsupported, "Levee does not support VACUUM FULL.")
                    .with_hint("OPTIMIZE rewrites a table."),
            ));
        }
        let lists_files = self.dialect.vacuum_lists_files;
        let analyzes = if lists_files { self.eat_before_name("ANALYZE") } else { self.eat("ANALYZE") };
        let analyzes = analyzes || self.eat("( ANALYZE )");
        let mut tables = self.analyzed_tables()?;
        let is_deltas = tables.len() == 1 && !analyzes && (lists_files || !self.at_end());
        let Some(table) = tables.pop_if(|_| is_deltas) else { return Ok(Statement::Tidy { tables, vacuums: true }) };
        let retain_hours = self.after("RETAIN", |cursor| {
            let unexpected = cursor.expected("a number of hours");
            let hours = cursor.scalar()?.parse::<f64>().ok().filter(|hours| hours.is_finite()).ok_or(unexpected)?;
            if cursor.eat_any(&["HOURS", "HOUR"]) { Ok(hours) } else { Err(cursor.expected("HOURS")) }
        })?;
        maintain(table, Maintenance::Vacuum { retain_hours, dry_run: self.eat("DRY RUN") })
    }

    pub(super) fn restore(&mut self) -> Result<Statement> {
        self.eat_before_name("TABLE");
        let table = self.name()?;
        let keeps_rows = self.eat("SCHEMA");
        self.eat("TO");
        let moment = self.moment()?.ok_or_else(|| self.expected("VERSION AS OF or TIMESTAMP AS OF"))?;
        maintain(
            table,
            if keeps_rows {
                Maintenance::RestoreSchema { moment, force: self.eat("FORCE") }
            } else {
                Maintenance::Restore(moment)
            },
        )
    }

    pub(super) fn undrop(&mut self) -> Result<Statement> {
        self.expect("TABLE")?;
        Ok(Statement::Naming(match self.after("WITH ID", Self::string)? {
            Some(id) => Naming::UndropById(id),
            None => Naming::Undrop(self.name()?),
        }))
    }
}
