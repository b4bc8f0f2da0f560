//! CREATE and DROP.

use levee_schema::{Result, error};

use super::Cursor;
use crate::{CreateTable, IfExists, Level, Naming, Statement};

const OTHER_OBJECTS: &[&str] = &[
    "VIEW",
    "MATERIALIZED VIEW",
    "TEMPORARY",
    "TEMP",
    "INDEX",
    "UNIQUE INDEX",
    "SEQUENCE",
    "FUNCTION",
    "TYPE",
    "ROLE",
    "USER",
];

impl Cursor {
    fn level(&mut self) -> Result<Level> {
        self.refuse_any(OTHER_OBJECTS)?;
        if self.eat_any(&["TABLE", "EXTERNAL TABLE"]) {
            Ok(Level::Table)
        } else if self.eat("SCHEMA") {
            Ok(Level::Schema)
        } else if self.eat_any(&["CATALOG", "DATABASE"]) {
            Ok(Level::Catalog)
        } else {
            Err(self.expected("TABLE, SCHEMA or CATALOG"))
        }
    }

    pub(super) fn create(&mut self) -> Result<Statement> {
        let replace = self.eat("OR REPLACE");
        let external = self.sees("EXTERNAL");
        let level = self.level()?;
        let if_not_exists = self.eat("IF NOT EXISTS");
        if replace && (if_not_exists || level != Level::Table) {
            return Err(self.here(error!(Syntax, "OR REPLACE is for a table, and without IF NOT EXISTS.")));
        }
        let name = self.name()?;
        let if_exists = match level {
            Level::Catalog => return Ok(Statement::Naming(Naming::CreateCatalog { name, if_not_exists })),
            Level::Schema => return Ok(Statement::Naming(Naming::CreateSchema { name, if_not_exists })),
            Level::Table if replace => IfExists::Replace,
            Level::Table if if_not_exists => IfExists::Skip,
            Level::Table => IfExists::Refuse,
        };
        let (columns, checks, partition_columns, properties) = Default::default();
        let (comment, location, query) = (None, None, None);
        let mut create = CreateTable {
            table: name,
            if_exists,
            columns,
            checks,
            partition_columns,
            comment,
            properties,
            location,
            query,
        };
        if self.sees("(") {
            self.list(|cursor| cursor.table_element(&mut create))?;
        }
        while self.table_clause(&mut create)? {}
        if external && create.location.is_none() {
            return Err(self.expected("LOCATION"));
        }
        create.query = self.after("AS", Self::query)?;
        if create.query.is_some() && !create.columns.is_empty() {
            return Err(error!(Syntax, "CREATE TABLE takes a list of columns or a query, and not both."));
        }
        Ok(Statement::CreateTable(Box::new(create)))
    }

    fn table_element(&mut self, create: &mut CreateTable) -> Result<()> {
        self.refuse_any(&["LIKE"])?;
        let mut unnamed = format!("{}_check", create.table.last());
        if !self.sees_constraint() {
            let name = self.word()?;
            unnamed = format!("{}_{name}_check", create.table.last());
            create.columns.push(self.column(name)?);
        }
        while self.sees_constraint() {
            let (name, expression) = self.check()?;
            let taken = create.checks.iter().filter(|(name, _)| name.starts_with(&unnamed)).count();
            let numbered = if taken == 0 { unnamed.clone() } else { format!("{unnamed}{taken}") };
            create.checks.push((name.unwrap_or(numbered), expression));
            create.columns.last_mut().map_or(Ok(()), |column| self.column_attributes(column))?;
        }
        Ok(())
    }

    fn table_clause(&mut self, create: &mut CreateTable) -> Result<bool> {
        self.refuse_any(&[
            "CLUSTER BY",
            "CLUSTERED BY",
            "OPTIONS",
            "LIKE",
            "SHALLOW CLONE",
            "DEEP CLONE",
            "CLONE",
            "WITH",
        ])?;
        if self.eat("USING") {
            if !self.eat("DELTA") {
                return Err(self.here(error!(Unsupported, "Levee's tables are Delta tables, not {}.", self.peek())));
            }
        } else if self.eat("PARTITIONED BY") {
            let names = self.list(|cursor| {
                let name = cursor.word()?;
                if !cursor.sees(",") && !cursor.sees(")") {
                    create.columns.push(cursor.column(name.clone())?);
                }
                Ok(name)
            })?;
            create.partition_columns.extend(names);
        } else if create.comment.is_none() && self.eat("COMMENT") {
            create.comment = Some(self.string()?);
        } else if create.location.is_none() && self.eat("LOCATION") {
            create.location = Some(self.string()?);
        } else if self.eat("TBLPROPERTIES") {
            create.properties.extend(self.options()?);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    pub(super) fn drop(&mut self) -> Result<Statement> {
        let (level, if_exists) = (self.level()?, self.eat("IF EXISTS"));
        let names = self.separated(",", Self::name)?;
        let cascade = !self.eat("RESTRICT") && self.eat("CASCADE");
        Ok(Statement::Naming(Naming::Drop { level, names, if_exists, cascade }))
    }
}
