//! This file parses column definitions and their types.
//!
//! Nested types are read here and not by sqlparser, because a struct's field in a table may carry NOT NULL and COMMENT.

use levee_error::{Result, refuse};
use levee_schema::{DataType, Field};
use sqlparser::dialect::{Dialect, Precedence};

use super::Cursor;
use crate::grammar::Levee;
use crate::tokens::Syntax;
use crate::types::resolve;

const MAX_TYPE_DEPTH: usize = 32;

impl Cursor {
    pub(super) fn data_type(&mut self) -> Result<DataType> {
        let data_type = self.nested_type(0)?;
        if self.half_closed { Err(self.expected("one > fewer")) } else { Ok(data_type) }
    }

    fn nested_type(&mut self, depth: usize) -> Result<DataType> {
        if depth > MAX_TYPE_DEPTH {
            refuse!(LimitExceeded, "A type may be nested {MAX_TYPE_DEPTH} deep.");
        }
        let data_type = if self.eat("ARRAY <") {
            DataType::array(self.nested_type(depth + 1)?)
        } else if self.eat("MAP <") {
            let key = self.nested_type(depth + 1)?;
            self.expect(",")?;
            DataType::map(key, self.nested_type(depth + 1)?)
        } else if self.eat("STRUCT <") {
            let mut fields = vec![self.struct_field(depth)?];
            while !self.half_closed && self.eat(",") {
                fields.push(self.struct_field(depth)?);
            }
            DataType::Struct(fields)
        } else {
            let start = crate::position(self.parser.peek_token_ref().span);
            let scalar =
                self.parser.parse_data_type().syntax().and_then(|sql| resolve(&sql, &self.dialect, &mut self.notices));
            let scalar = scalar.map_err(|refusal| refusal.at(start))?;
            return Ok(if self.eat("ARRAY") { DataType::array(scalar) } else { scalar });
        };
        if !std::mem::take(&mut self.half_closed) && !self.eat(">") {
            self.half_closed = self.eat(">>");
            if !self.half_closed {
                return Err(self.expected(">"));
            }
        }
        Ok(data_type)
    }

    fn struct_field(&mut self, depth: usize) -> Result<Field> {
        let name = self.word()?;
        self.eat(":");
        let mut field = Field::new(name, self.nested_type(depth + 1)?);
        while !self.half_closed && self.field_attribute(&mut field)? {}
        Ok(field)
    }

    fn field_attribute(&mut self, field: &mut Field) -> Result<bool> {
        if self.eat("NOT NULL") {
            field.nullable = false;
        } else if self.eat("COMMENT") {
            field.set_comment(Some(&self.string()?));
        } else {
            return Ok(self.eat("NULL"));
        }
        Ok(true)
    }

    /// What follows a column's name.
    pub(super) fn column(&mut self, name: String) -> Result<Field> {
        let mut column = self.serial(&name).map_or_else(|| Result::Ok(Field::new(name, self.data_type()?)), Ok)?;
        self.column_attributes(&mut column).map(|()| column)
    }

    pub(super) fn column_attributes(&mut self, column: &mut Field) -> Result<()> {
        loop {
            self.refuse_any(&["COLLATE", "MASK"])?;
            if self.eat("GENERATED ALWAYS AS (") {
                let value = self.expression()?;
                column.set_generation(Some(&self.stored(value)));
                self.expect(")")?;
                self.eat("STORED");
                self.refuse_any(&["VIRTUAL"])?;
            } else if self.sees("GENERATED") {
                self.identity(&column.name)?;
                column.nullable = false;
            } else if self.eat("DEFAULT") {
                column.set_default(Some(&self.default_expression()?));
            } else if !self.field_attribute(column)? {
                return Ok(());
            }
        }
    }

    /// Stops before `NOT NULL`, which sqlparser would read as `IS NOT NULL`.
    pub(super) fn default_expression(&mut self) -> Result<String> {
        let value = self.parser.parse_subexpr(Levee::Postgres.prec_value(Precedence::Is)).syntax()?;
        Ok(self.stored(value))
    }
}
