//! This file parses ALTER and COMMENT ON.
//!
//! Postgres and Databricks spell many actions differently, and both spellings become the same [`Alteration`].

use levee_error::{Result, error};
use levee_schema::{Alteration, ColumnPath, NewColumn, Position};

use super::Cursor;
use super::keys::Constraint;
use crate::{AlterTable, Level, Name, Naming, Statement};

/// What can start an action, to tell the comma between two actions from one inside a list.
const ACTIONS: &[&str] = &[
    "ADD",
    "DROP",
    "ALTER",
    "CHANGE",
    "RENAME",
    "REPLACE COLUMNS",
    "SET TBLPROPERTIES",
    "UNSET TBLPROPERTIES",
    "VALIDATE CONSTRAINT",
];

impl Cursor {
    pub(super) fn alter(&mut self) -> Result<Statement> {
        let level = self.level()?;
        let if_exists = self.eat("IF EXISTS");
        self.eat_before_name("ONLY");
        let (table, parameters) = if level == Level::Function { self.signature()? } else { (self.name()?, None) };
        if self.sees("SCHEMA AS OF") {
            return Err(self.here(error!(OldShape, "ALTER TABLE changes today's schema, and takes no SCHEMA AS OF.")));
        }
        if self.eat_any(&["OWNER TO", "SET OWNER TO"]) {
            let user = self.grantee()?;
            return Ok(Statement::Naming(Naming::Owner { level, name: table, parameters, if_exists, user }));
        } else if matches!(level, Level::Catalog | Level::Schema) {
            return Err(self.here(error!(Unsupported, "ALTER {} takes only OWNER TO.", level.keyword())));
        }
        let moved = |cursor: &mut Self| Ok(Name([cursor.name()?.0, vec![table.last().to_owned()]].concat()));
        if let Some(new) = self.after("RENAME TO", Self::name)?.or(self.after("SET SCHEMA", moved)?) {
            return Ok(Statement::Naming(Naming::Rename { level, table, if_exists, new }));
        }
        match level {
            Level::Sequence => return self.sequence(table, None, if_exists),
            Level::Index => return Err(self.expected("RENAME TO")),
            Level::Function => return Err(self.expected("OWNER TO")),
            Level::View => {
                return Err(self
                    .expected("RENAME TO or SET SCHEMA")
                    .with_hint("CREATE OR REPLACE VIEW changes its query."));
            }
            _ => {}
        }
        if !if_exists && let Some(statement) = self.alter_files(&table)? {
            return Ok(statement);
        }
        let alterations = self.separated(",", |cursor| cursor.action(&table))?.concat();
        let (conversions, numbered) = (std::mem::take(&mut self.conversions), std::mem::take(&mut self.numbered));
        Ok(Statement::AlterTable(Box::new(AlterTable {
            table,
            if_exists,
            alterations,
            conversions,
            numbered,
            cascade: self.cascade,
        })))
    }

    /// What may follow a DROP.
    fn drop_behaviour(&mut self) {
        self.cascade |= self.cascades();
    }

    fn action(&mut self, table: &Name) -> Result<Vec<Alteration>> {
        self.refuse_any(&[
            "CLUSTER BY AUTO",
            "DISABLE TRIGGER",
            "ENABLE TRIGGER",
            "SET LOCATION",
            "ADD PARTITION",
            "DROP PARTITION",
        ])?;
        Ok(vec![if self.eat("ADD") {
            return self.add(table);
        } else if self.eat("DROP CONSTRAINT") {
            let (if_exists, name) = (self.eat("IF EXISTS"), self.word()?);
            self.drop_behaviour();
            Alteration::DropConstraint { name, if_exists }
        } else if self.eat_before_name("VALIDATE CONSTRAINT") {
            Alteration::ValidateConstraint(self.word()?)
        } else if !self.sees("RENAME CONSTRAINT TO") && self.eat("RENAME CONSTRAINT") {
            let old = self.word()?;
            self.expect("TO")?;
            Alteration::RenameConstraint(old, self.word()?)
        } else if !self.sees("DROP ALIAS RESTRICT")
            && !self.sees("DROP ALIAS CASCADE")
            && self.eat_before_name("DROP ALIAS")
        {
            Alteration::DropAlias { if_exists: self.eat("IF EXISTS"), path: self.path()? }
        } else if self.eat("DROP") {
            self.eat_any(&["COLUMNS", "COLUMN"]);
            let (if_exists, paths) = (self.eat("IF EXISTS"), self.items(Self::path)?);
            self.drop_behaviour();
            Alteration::Drop { paths, if_exists }
        } else if self.eat_any(&["ALTER", "CHANGE"]) {
            self.eat_before_name("COLUMN");
            return Ok(self.unenclosed_items(Self::column_changes)?.concat());
        } else if self.eat("RENAME") {
            self.eat("COLUMN");
            let path = self.path()?;
            self.expect("TO")?;
            Alteration::Rename(path, self.word()?)
        } else if self.eat("REPLACE COLUMNS") {
            Alteration::Replace(self.list(|cursor| cursor.word().and_then(|name| cursor.column(name)))?)
        } else if self.eat("CLUSTER BY") {
            Alteration::ClusterBy(if self.eat("NONE") { Vec::new() } else { self.list(Self::path)? })
        } else if self.eat("SET TBLPROPERTIES") {
            Alteration::SetProperties(self.options()?)
        } else if self.eat("UNSET TBLPROPERTIES") {
            self.eat("IF EXISTS");
            Alteration::UnsetProperties(self.list(Self::scalar)?)
        } else {
            return Err(self.expected("ADD, ALTER, DROP, RENAME, REPLACE COLUMNS, SET or UNSET TBLPROPERTIES"));
        }])
    }

    fn items<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.sees("(") { self.list(item) } else { self.unenclosed_items(item) }
    }

    fn unenclosed_items<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while !ACTIONS.iter().any(|action| self.sees(&format!(", {action}"))) && self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn add(&mut self, table: &Name) -> Result<Vec<Alteration>> {
        let adding = |constraint, owner: &str| match constraint {
            Constraint::Key(key) => Alteration::AddKey(key),
            Constraint::Check(name, expression) => {
                Alteration::AddCheck { name: name.unwrap_or(format!("{owner}_check")), expression }
            }
        };
        if self.sees_constraint() {
            return Ok(vec![adding(self.constraint(None)?, table.last())]);
        }
        // A new column may be called `alias` too.
        let third = self.parser.peek_nth_token_ref(2).to_string();
        if (third.eq_ignore_ascii_case("FOR") || third == ".") && self.eat_before_name("ALIAS") {
            return Ok(vec![self.alias()?]);
        }
        self.eat_any(&["COLUMNS", "COLUMN"]);
        let (if_not_exists, mut constraints) = (self.eat("IF NOT EXISTS"), Vec::new());
        let columns = self.items(|cursor| {
            let path = cursor.path()?;
            let numbered = cursor.numbered.len();
            let mut field = cursor.column(path.name().to_owned())?;
            if path.0.len() > 1 && cursor.numbered.len() > numbered {
                return Err(error!(InvalidDefault, "Only a column can have a sequence, and {path} is a field."));
            } else if path.0.len() == 1 {
                let owner = format!("{}_{}", table.last(), field.name);
                constraints.extend(cursor.column_constraints(&mut field)?.into_iter().map(|own| adding(own, &owner)));
            }
            Ok(NewColumn { parent: path.parent(), field, position: cursor.position()?.unwrap_or(Position::Last) })
        })?;
        Ok([vec![Alteration::Add { columns, if_not_exists }], constraints].concat())
    }

    /// `old FOR s.new`, or `s.old FOR s.new`.
    fn alias(&mut self) -> Result<Alteration> {
        let alias = self.path()?;
        self.expect("FOR")?;
        let path = self.path()?;
        if alias.0.len() > 1 && !(alias.0.len() == path.0.len() && alias.parent().overlaps(&path)) {
            return Err(
                self.here(error!(InvalidFieldName, "{alias} cannot be an alias of {path}, which lies elsewhere."))
            );
        }
        Ok(Alteration::AddAlias(path, alias.name().to_owned()))
    }

    fn position(&mut self) -> Result<Option<Position>> {
        if self.eat("FIRST") {
            Ok(Some(Position::First))
        } else {
            Ok(self.after("AFTER", Self::word)?.map(Position::After))
        }
    }

    fn column_changes(&mut self) -> Result<Vec<Alteration>> {
        let path = self.path()?;
        let (mut changes, numbered) = (Vec::new(), self.numbered.len());
        loop {
            match self.column_change(path.clone())? {
                Some(change) => changes.push(change),
                None if path.0.len() == 1 && self.identity_change(path.name())? => {}
                None => break,
            }
        }
        if changes.is_empty() && self.numbered.len() == numbered {
            return Err(self.expected("TYPE, COMMENT, FIRST, AFTER, or SET or DROP with NOT NULL or DEFAULT"));
        }
        Ok(changes)
    }

    fn column_change(&mut self, path: ColumnPath) -> Result<Option<Alteration>> {
        Ok(Some(if self.eat_any(&["TYPE", "SET DATA TYPE"]) {
            let data_type = self.data_type()?;
            let Some(conversion) = self.after("USING", Self::expression)? else {
                return Ok(Some(Alteration::Retype(path, data_type)));
            };
            self.conversions.push(conversion);
            Alteration::Convert(path, data_type)
        } else if self.eat("COMMENT") {
            Alteration::Comment(path, self.comment()?)
        } else if self.eat("SET NOT NULL") {
            Alteration::SetNotNull(path)
        } else if self.eat("DROP NOT NULL") {
            Alteration::DropNotNull(path)
        } else if self.eat("SET DEFAULT") {
            Alteration::Default(path, Some(self.default_expression()?))
        } else if self.eat("DROP DEFAULT") {
            Alteration::Default(path, None)
        } else {
            return Ok(self.position()?.map(|position| Alteration::Move(path, position)));
        }))
    }

    fn comment(&mut self) -> Result<Option<String>> {
        (!self.eat("NULL")).then(|| self.string()).transpose()
    }

    pub(super) fn comment_on(&mut self) -> Result<Statement> {
        self.expect("ON")?;
        if let Some(function) = self.after("FUNCTION", Self::signature)? {
            self.expect("IS")?;
            return Ok(Statement::Naming(Naming::CommentOnFunction { function, comment: self.comment()? }));
        }
        let column = self.eat("COLUMN");
        if !column && !self.eat_any(&["TABLE", "VIEW"]) {
            return Err(self.expected("TABLE, VIEW, FUNCTION or COLUMN"));
        }
        let names = self.dotted()?;
        self.expect("IS")?;
        let comment = self.comment()?;
        Ok(match column {
            true => Statement::CommentOnColumn { names, comment },
            false => {
                let alterations = vec![Alteration::TableComment(comment)];
                Statement::AlterTable(Box::new(AlterTable {
                    table: Name::of(&names),
                    alterations,
                    ..AlterTable::default()
                }))
            }
        })
    }
}
