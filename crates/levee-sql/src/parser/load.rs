//! This file parses COPY INTO, which loads files that the server can reach, and REPAIR TABLE.

use levee_error::{Result, refuse};
use levee_schema::Matching;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use crate::tokens::Syntax;
use crate::{CopyInto, Statement, Validation};

impl Cursor {
    pub(super) fn copy_into(&mut self) -> Result<Statement> {
        let mut copy = CopyInto { table: self.name()?, shape: self.shape()?, ..CopyInto::default() };
        if self.eat("BY POSITION") {
            copy.matching = Matching::Position;
        } else if self.sees("(") {
            copy.matching = Matching::Columns(self.list(Self::word)?);
        }
        self.expect("FROM")?;
        if self.eat("( SELECT") {
            self.refuse_any(&["DISTINCT"])?;
            copy.items = self.parser.parse_comma_separated(Parser::parse_select_item).syntax()?;
            self.expect("FROM")?;
            copy.location = self.string()?;
            self.expect(")")?;
        } else {
            copy.location = self.string()?;
        }
        self.expect("FILEFORMAT")?;
        self.eat("=");
        copy.format = self.scalar()?;
        loop {
            if copy.validation.is_none() && self.eat("VALIDATE") {
                copy.validation = Some(self.validation()?);
            } else if copy.files.is_none() && self.eat("FILES =") {
                copy.files = Some(self.list(Self::string)?);
            } else if copy.pattern.is_none() && self.eat("PATTERN =") {
                copy.pattern = Some(self.string()?);
            } else if self.eat("FORMAT_OPTIONS") {
                copy.format_options.extend(self.options()?);
            } else if self.eat("COPY_OPTIONS") {
                copy.copy_options.extend(self.options()?);
            } else if copy.files.is_some() && copy.pattern.is_some() {
                refuse!(FilesAndPattern, "COPY INTO takes FILES or PATTERN, and not both.");
            } else {
                return Ok(Statement::CopyInto(Box::new(copy)));
            }
        }
    }

    fn validation(&mut self) -> Result<Validation> {
        if self.eat("ALL") || !matches!(self.peek(), Token::Number(..)) {
            return Ok(Validation::All);
        }
        let wrong = self.expected("a whole number of rows");
        let rows = self.scalar()?.parse().map_err(|_| wrong)?;
        self.expect("ROWS").map(|()| Validation::First(rows))
    }

    pub(super) fn repair(&mut self) -> Result<Statement> {
        self.expect("TABLE")?;
        let table = self.name()?;
        self.expect("SYNC METADATA").map(|()| Statement::SyncMetadata(table))
    }
}
