//! This file parses CREATE FUNCTION, for a function whose body is an expression or a query.

use levee_error::{Result, error};
use levee_schema::{DataType, Field};

use super::Cursor;
use crate::{CreateFunction, IfExists, Lifetime, Name, Statement};

/// What a function says of itself that Levee finds out from its body anyway.
const HINTS: [&str; 11] = [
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
    "CALLED ON NULL INPUT",
];

impl Cursor {
    pub(super) fn create_function(&mut self, name: Name, if_exists: IfExists, lifetime: Lifetime) -> Result<Statement> {
        let parameters = self.parameters()?;
        let mut create = CreateFunction { name, if_exists, lifetime, parameters, ..CreateFunction::default() };
        while !self.at_end() {
            if self.eat_any(&["STRICT", "RETURNS NULL ON NULL INPUT"]) {
                create.is_strict = true;
            } else if self.eat("RETURNS TABLE") {
                create.gives_rows = true;
                create.returns = self.sees("(").then(|| self.list(Self::parameter)).transpose()?.unwrap_or_default();
            } else if self.eat("RETURNS") {
                self.refuse_any(&["SETOF", "TRIGGER"])?;
                create.returns = vec![Field::new(create.name.last(), self.passed_type()?)];
            } else if self.eat("COMMENT") {
                create.comment = Some(self.string()?);
            } else if create.body.is_empty() && self.eat("AS") {
                create.body = self.string()?.trim().trim_end_matches(';').to_owned();
            } else if create.body.is_empty() && self.eat("RETURN") {
                create.body = match create.gives_rows || self.sees("SELECT") || self.sees("WITH") {
                    true => self.as_written(Self::query)?.1,
                    false => format!("SELECT {}", self.as_written(Self::expression)?.1),
                };
            } else if !self.eat_any(&HINTS) {
                let other = self.here(error!(Unsupported, "Levee's functions are written in SQL alone."));
                return Err(if self.sees("LANGUAGE") { other } else { self.expected("RETURNS or RETURN") });
            }
        }
        if create.body.is_empty() { Err(self.expected("RETURN")) } else { Ok(Statement::CreateFunction(create.into())) }
    }

    /// `[name] type [DEFAULT e] [COMMENT 'c']`. One without a name is called for its position, as `$1`.
    fn parameter(&mut self) -> Result<Field> {
        self.refuse_any(&["OUT", "INOUT", "VARIADIC"])?;
        self.eat_before_name("IN");
        let is_named = matches!(self.parser.peek_nth_token_ref(1).token, sqlparser::tokenizer::Token::Word(_))
            && !["DOUBLE PRECISION", "CHARACTER VARYING", "TIMESTAMP WITH", "TIMESTAMP WITHOUT"]
                .iter()
                .any(|name| self.sees(name));
        let mut field = Field::new(if is_named { self.word()? } else { String::new() }, self.passed_type()?);
        if self.eat_any(&["DEFAULT", "="]) {
            field.set_default(Some(&self.as_written(Self::expression)?.1));
        }
        field.set_comment(self.after("COMMENT", Self::string)?.as_deref());
        Ok(field)
    }

    fn parameters(&mut self) -> Result<Vec<Field>> {
        if self.eat("( )") { Ok(Vec::new()) } else { self.list(Self::parameter) }
    }

    /// `name [(type, …)]`
    pub(super) fn signature(&mut self) -> Result<(Name, Option<Vec<Field>>)> {
        Ok((self.name()?, self.sees("(").then(|| self.parameters()).transpose()?))
    }

    /// Postgres pays no heed to the digits that a function declares for a number.
    fn passed_type(&mut self) -> Result<DataType> {
        let (precision, scale) = self.dialect.numeric;
        Ok(match self.data_type()? {
            DataType::Decimal(..) if self.dialect.casts_as_postgres => DataType::Decimal(precision, scale),
            other => other,
        })
    }
}
