//! This file parses CREATE FUNCTION, for a function whose body is an expression or a query.

use levee_error::{Result, error, refuse};
use levee_schema::{DataType, Field, same_name};

use super::Cursor;
use crate::{CreateFunction, Dialect, IfExists, Lifetime, Name, Statement};

/// What a function says of itself that always holds, or that Levee finds out from its body anyway.
const HINTS: [&str; 14] = [
    "LANGUAGE SQL",
    "DETERMINISTIC",
    "NOT DETERMINISTIC",
    "CONTAINS SQL",
    "READS SQL DATA",
    "IMMUTABLE",
    "STABLE",
    "VOLATILE",
    "PARALLEL SAFE",
    "PARALLEL UNSAFE",
    "PARALLEL RESTRICTED",
    "CALLED ON NULL INPUT",
    "SECURITY INVOKER",
    "SQL SECURITY INVOKER",
];

const TWO_WORD_TYPES: [&str; 5] =
    ["DOUBLE PRECISION", "CHARACTER VARYING", "TIMESTAMP WITH", "TIMESTAMP WITHOUT", "TIME WITHOUT"];

/// Which way a parameter's value goes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    In,
    Out,
    Both,
}

impl Cursor {
    pub(super) fn create_function(&mut self, name: Name, if_exists: IfExists, lifetime: Lifetime) -> Result<Statement> {
        let listed = self.parameters()?;
        let (parameters, outputs) = (without(&listed, Mode::Out), without(&listed, Mode::In));
        let mut create = CreateFunction { name, if_exists, lifetime, parameters, ..CreateFunction::default() };
        while !self.at_end() {
            if self.eat_any(&["STRICT", "RETURNS NULL ON NULL INPUT"]) {
                create.is_strict = true;
            } else if self.eat("RETURNS") {
                self.result(&mut create, !outputs.is_empty())?;
            } else if self.eat("COMMENT") {
                create.comment = Some(self.string()?);
            } else if self.eat("SET") {
                create.dialect = Some(self.body_dialect()?);
            } else if create.body.is_empty()
                && let Some(body) = self.body(create.gives_rows)?
            {
                create.body = body;
            } else if self.sees("SECURITY DEFINER") || self.sees("SQL SECURITY DEFINER") {
                let refusal = error!(Unsupported, "A function always reads with its caller's rights.");
                return Err(self.here(refusal.with_hint("A view reads with its owner's.")));
            } else if !self.eat_any(&HINTS) {
                let other = self.here(error!(Unsupported, "Levee's functions are written in SQL alone."));
                return Err(if self.sees("LANGUAGE") { other } else { self.expected("RETURNS or RETURN") });
            }
        }
        if create.body.is_empty() {
            return Err(self.expected("RETURN"));
        } else if outputs.len() > 1 && !create.gives_rows {
            refuse!(Unsupported, "With several OUT parameters, Levee needs RETURNS SETOF record.");
        } else if !outputs.is_empty() {
            create.returns = outputs;
        }
        // Postgres pays no heed to the digits that a function declares for a number.
        let dialect = create.dialect.unwrap_or(self.dialect);
        for passed in create.parameters.iter_mut().chain(&mut create.returns) {
            if dialect.casts_as_postgres && matches!(passed.data_type, DataType::Decimal(..)) {
                passed.data_type = DataType::Decimal(dialect.numeric.0, dialect.numeric.1);
            }
        }
        Ok(Statement::CreateFunction(create.into()))
    }

    /// What follows RETURNS. A word that is no type names a table.
    fn result(&mut self, create: &mut CreateFunction, has_outputs: bool) -> Result<()> {
        self.refuse_any(&["TRIGGER", "VOID"])?;
        if !has_outputs && self.eat("TABLE") {
            let columns = self.sees("(").then(|| self.list(Self::parameter)).transpose()?.unwrap_or_default();
            (create.gives_rows, create.returns) = (true, without(&columns, Mode::Out));
            return Ok(());
        }
        create.gives_rows = self.eat("SETOF");
        if has_outputs && self.eat("RECORD") {
            return Ok(());
        }
        let start = self.parser.index();
        match self.data_type() {
            Ok(data_type) => create.returns = vec![Field::new(create.name.last(), data_type)],
            Err(_) if create.gives_rows && !has_outputs => {
                while self.parser.index() > start {
                    self.parser.prev_token();
                }
                while self.parser.index() < start {
                    self.parser.advance_token();
                }
                create.returns_like = Some(self.name()?);
            }
            Err(cause) => return Err(cause),
        }
        Ok(())
    }

    fn body(&mut self, gives_rows: bool) -> Result<Option<String>> {
        if self.eat("AS") {
            return Ok(Some(self.string()?.trim().trim_end_matches(';').to_owned()));
        }
        let is_atomic = self.eat("BEGIN ATOMIC");
        let body = match self.eat("RETURN") {
            true if !gives_rows && !self.sees("SELECT") && !self.sees("WITH") => {
                format!("SELECT {}", self.as_written(Self::expression)?.1)
            }
            false if !is_atomic => return Ok(None),
            _ => self.as_written(Self::query)?.1,
        };
        if is_atomic { self.expect("; END").map(|()| Some(body)) } else { Ok(Some(body)) }
    }

    /// What follows SET.
    fn body_dialect(&mut self) -> Result<Dialect> {
        let other = self.here(error!(Unsupported, "A function can SET only levee.dialect."));
        if !same_name(&self.path()?.0.join("."), "levee.dialect") || !self.eat_any(&["=", "TO"]) {
            return Err(other);
        }
        self.dialect_name()
    }

    /// `[IN | OUT | INOUT] [name] type [DEFAULT e] [COMMENT 'c']`. One without a name is called for its position, as
    /// `$1`.
    fn parameter(&mut self) -> Result<(Mode, Field)> {
        self.refuse_any(&["VARIADIC"])?;
        let modes = [("IN", Mode::In), ("OUT", Mode::Out), ("INOUT", Mode::Both)];
        let mode = modes.into_iter().find(|(word, _)| self.eat_before_name(word)).map_or(Mode::In, |(_, mode)| mode);
        let is_named = matches!(self.parser.peek_nth_token_ref(1).token, sqlparser::tokenizer::Token::Word(_))
            && !TWO_WORD_TYPES.iter().any(|name| self.sees(name))
            && !self.parser.peek_nth_token_ref(1).to_string().eq_ignore_ascii_case("DEFAULT");
        let mut field = Field::new(if is_named { self.word()? } else { String::new() }, self.data_type()?);
        if self.eat_any(&["DEFAULT", "="]) {
            field.set_default(Some(&self.as_written(Self::expression)?.1));
        }
        field.set_comment(self.after("COMMENT", Self::string)?.as_deref());
        Ok((mode, field))
    }

    fn parameters(&mut self) -> Result<Vec<(Mode, Field)>> {
        if self.eat("( )") { Ok(Vec::new()) } else { self.list(Self::parameter) }
    }

    /// `name [(type, …)]`
    pub(super) fn signature(&mut self) -> Result<(Name, Option<Vec<Field>>)> {
        let (name, listed) = (self.name()?, self.sees("(").then(|| self.parameters()).transpose()?);
        Ok((name, listed.map(|listed| without(&listed, Mode::Out))))
    }
}

fn without(parameters: &[(Mode, Field)], mode: Mode) -> Vec<Field> {
    parameters.iter().filter(|(own, _)| *own != mode).map(|(_, field)| field.clone()).collect()
}
