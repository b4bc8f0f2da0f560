//! This file parses the statements that act on the connection: transaction control, cursors and settings.

use levee_error::Result;
use levee_schema::{DataType, Isolation, fold};
use sqlparser::tokenizer::Token;

use super::Cursor;
use crate::build::select_values;
use crate::tokens::Syntax;
use crate::{Control, Level, Modes, Name, Statement, cast_type};

const UNDOINGS: [(&str, &str); 5] = [
    ("UNLISTEN *", "UNLISTEN"),
    ("SET SESSION AUTHORIZATION DEFAULT", "SET"),
    ("SET ROLE NONE", "SET"),
    ("RESET ROLE", "RESET"),
    ("DISCARD PLANS", "DISCARD PLANS"),
];

impl Cursor {
    pub(super) fn control(&mut self) -> Result<Option<Control>> {
        Ok(Some(if self.eat_any(&["BEGIN", "START TRANSACTION"]) {
            self.eat_any(&["TRANSACTION", "WORK"]);
            Control::Begin(self.modes()?)
        } else if self.eat_any(&["COMMIT", "END"]) {
            self.eat_any(&["TRANSACTION", "WORK"]);
            Control::Commit
        } else if self.eat_any(&["ROLLBACK", "ABORT"]) {
            self.eat_any(&["TRANSACTION", "WORK"]);
            self.after("TO", Self::savepoint)?.map_or(Control::Rollback, Control::RollbackTo)
        } else if self.eat("SAVEPOINT") {
            Control::Savepoint(fold(&self.word()?))
        } else if self.eat("RELEASE") {
            Control::Release(self.savepoint()?)
        } else if self.eat("SET TRANSACTION") {
            Control::SetTransaction(self.modes()?)
        } else if self.eat("SET SESSION CHARACTERISTICS AS TRANSACTION") {
            Control::SetDefaultModes(self.modes()?)
        } else if let Some((_, tag)) = UNDOINGS.iter().find(|(words, _)| self.eat(words)) {
            Control::Undo(tag)
        } else if self.eat_any(&["DISCARD TEMP", "DISCARD TEMPORARY"]) {
            Control::DiscardTemporary
        } else if self.eat("DISCARD SEQUENCES") {
            Control::DiscardSequences
        } else if self.eat_before_name("SET CONSTRAINTS") {
            let name = |cursor: &mut Self| Ok(cursor.name()?.last().to_owned());
            let names = if self.eat("ALL") { Vec::new() } else { self.separated(",", name)? };
            let is_deferred = self.eat("DEFERRED") || self.expect("IMMEDIATE").map(|()| false)?;
            Control::SetConstraints { names, is_deferred }
        } else if self.eat("SET") {
            self.set()?
        } else if self.eat("RESET") {
            Control::Reset(self.setting_or_all()?)
        } else if self.eat("USE") {
            let catalog = self.eat_before_name("CATALOG")
                || (self.eat_before_name("DATABASE") && !self.dialect.database_is_schema);
            self.eat_before_name("SCHEMA");
            Control::Use { level: if catalog { Level::Catalog } else { Level::Schema }, name: self.name()? }
        } else if self.eat("DEALLOCATE") {
            self.eat_before_name("PREPARE");
            Control::Deallocate((!self.eat("ALL")).then(|| self.name()).transpose()?.map(|name| name.last().to_owned()))
        } else if self.eat("FETCH") {
            self.fetch().map(|(cursor, rows)| Control::Fetch { cursor, rows })?
        } else if self.eat("MOVE") {
            self.fetch().map(|(cursor, rows)| Control::Move { cursor, rows })?
        } else if self.eat("CLOSE") {
            Control::Close((!self.eat("ALL")).then(|| self.cursor_name()).transpose()?)
        } else if self.eat("DISCARD ALL") {
            Control::DiscardAll
        } else {
            return Ok(None);
        }))
    }

    fn cursor_name(&mut self) -> Result<String> {
        Ok(Name::of([&self.identifier()?]).last().to_owned())
    }

    /// What stands between PREPARE and its statement.
    pub(super) fn prepared_head(&mut self) -> Result<(String, Vec<DataType>)> {
        self.refuse_any(&["TRANSACTION"])?;
        let data_type = |cursor: &mut Self| cast_type(&cursor.parser.parse_data_type().syntax()?, &cursor.dialect);
        let (name, types) = (self.cursor_name()?, self.sees("(").then(|| self.list(data_type)).transpose()?);
        self.expect("AS")?;
        if !self.sees_query() && !["INSERT", "UPDATE", "DELETE", "MERGE"].iter().any(|verb| self.sees(verb)) {
            return Err(self.expected("a query, INSERT, UPDATE, DELETE or MERGE"));
        }
        Ok((name, types.unwrap_or_default()))
    }

    pub(super) fn execute(&mut self) -> Result<Statement> {
        self.refuse_any(&["IMMEDIATE"])?;
        let (name, values) = (self.cursor_name()?, self.sees("(").then(|| self.list(Self::expression)).transpose()?);
        Ok(Statement::Execute(name, values.map(select_values).transpose()?))
    }

    pub(super) fn lock(&mut self) -> Result<Statement> {
        self.eat_before_name("TABLE");
        let tables = self.separated(",", Self::own_table)?;
        let weak = ["ACCESS SHARE", "ROW SHARE", "ROW EXCLUSIVE", "SHARE UPDATE EXCLUSIVE"];
        let strong = ["SHARE ROW EXCLUSIVE", "SHARE", "EXCLUSIVE", "ACCESS EXCLUSIVE"];
        let mode = |cursor: &mut Self| match () {
            () if cursor.eat_any(&weak) => cursor.expect("MODE").map(|()| false),
            () if cursor.eat_any(&strong) => cursor.expect("MODE").map(|()| true),
            () => Err(cursor.expected("a mode, such as EXCLUSIVE")),
        };
        let excludes_writers = self.after("IN", mode)?.unwrap_or(true);
        // Nobody ever waits.
        self.eat("NOWAIT");
        Ok(Statement::Lock { tables, excludes_writers })
    }

    pub(super) fn declare(&mut self) -> Result<Statement> {
        let cursor = self.cursor_name()?;
        self.refuse_any(&["BINARY", "SCROLL"])?;
        self.eat("NO SCROLL");
        self.expect("CURSOR")?;
        let hold = !self.eat("WITHOUT HOLD") && self.eat("WITH HOLD");
        self.expect("FOR")?;
        Ok(Statement::Declare { cursor, hold, query: self.query()? })
    }

    fn fetch(&mut self) -> Result<(String, u64)> {
        self.refuse_any(&["BACKWARD", "PRIOR", "FIRST", "LAST", "ABSOLUTE", "RELATIVE", "0", "FORWARD 0"])?;
        self.eat_any(&["FORWARD", "NEXT"]);
        let rows = match self.peek() {
            Token::Number(..) => self.parser.parse_literal_uint().syntax()?,
            _ if self.sees("ALL") => u64::MAX,
            _ => 1,
        };
        self.eat("ALL");
        self.eat_any(&["FROM", "IN"]);
        Ok((self.cursor_name()?, rows))
    }

    fn savepoint(&mut self) -> Result<String> {
        self.eat_before_name("SAVEPOINT");
        Ok(fold(&self.word()?))
    }

    fn modes(&mut self) -> Result<Modes> {
        let mut modes = Modes::default();
        while !self.at_end() {
            if self.eat("ISOLATION LEVEL SERIALIZABLE") {
                modes.isolation = Some(Isolation::Serializable);
            } else if self.eat("ISOLATION LEVEL") {
                // Every transaction reads a snapshot, which is at least what these ask for.
                if !self.eat_any(&["REPEATABLE READ", "READ COMMITTED", "READ UNCOMMITTED"]) {
                    return Err(self.expected("an isolation level"));
                }
                modes.isolation = Some(Isolation::WriteSerializable);
            } else if self.eat("READ ONLY") {
                modes.read_only = Some(true);
            } else if self.eat("READ WRITE") {
                modes.read_only = Some(false);
            } else if !self.eat_any(&[",", "DEFERRABLE", "NOT DEFERRABLE"]) {
                return Err(self.expected("ISOLATION LEVEL, READ ONLY or READ WRITE"));
            }
        }
        Ok(modes)
    }

    fn set(&mut self) -> Result<Control> {
        self.refuse_any(&["SESSION AUTHORIZATION", "ROLE"])?;
        let local = !self.eat_before_name("SESSION") && self.eat_before_name("LOCAL");
        let spelled_out = ["TIME ZONE", "NAMES", "SCHEMA"].iter().any(|phrase| self.sees(phrase));
        let name = self.setting()?;
        if !spelled_out && self.at_end() {
            return Ok(Control::Show(Some(name)));
        }
        if !spelled_out && !self.eat_any(&["=", "TO"]) {
            return Err(self.expected("= or TO"));
        }
        if name == "TimeZone" && self.eat("INTERVAL") {
            let offset = self.string()?;
            self.eat("HOUR TO MINUTE");
            return Ok(Control::Set { name, value: Some(offset), local });
        }
        let value = (!self.eat("DEFAULT")).then(|| self.separated(",", Self::scalar)).transpose()?;
        let mut value = value.map(|values| values.join(", "));
        if let Some(zone) = value.as_mut().filter(|_| name.eq_ignore_ascii_case("TimeZone")) {
            if let Ok(hours) = zone.parse::<i8>() {
                *zone = format!("{hours:+03}:00");
            } else if self.dialect.has_postgres_functions && zone.starts_with(['+', '-']) {
                // In Postgres, an offset with a colon counts westwards.
                zone.insert_str(0, "GMT");
            }
        }
        Ok(Control::Set { name, value, local })
    }

    fn setting(&mut self) -> Result<String> {
        let phrases = [
            ("TIME ZONE", "TimeZone"),
            ("NAMES", "client_encoding"),
            ("SCHEMA", "search_path"),
            ("SESSION AUTHORIZATION", "session_authorization"),
            ("TRANSACTION ISOLATION LEVEL", "transaction_isolation"),
        ];
        match phrases.iter().find(|(phrase, _)| self.eat(phrase)) {
            Some((_, name)) => Ok((*name).to_owned()),
            None => Ok(self.path()?.0.join(".")),
        }
    }

    pub(super) fn setting_or_all(&mut self) -> Result<Option<String>> {
        (!self.eat("ALL")).then(|| self.setting()).transpose()
    }
}
