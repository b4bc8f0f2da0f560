//! This file parses constraints, whether they follow a column or stand alone.
//!
//! A CHECK is enforced, so a clause that would switch it off is refused. A key is only recorded, so a clause that would
//! need it enforced is refused.

use levee_error::{Result, error};
use levee_schema::{Key, KeyKind, Reference};

use super::Cursor;
use crate::stored::to_stored;

pub(super) enum Constraint {
    /// Its name if it has one, and its expression.
    Check(Option<String>, String),
    Key(Key),
}

impl Cursor {
    /// Whether a constraint comes next where a column could.
    pub(super) fn sees_constraint(&self) -> bool {
        ["CONSTRAINT", "CHECK (", "PRIMARY KEY", "UNIQUE (", "FOREIGN KEY"].iter().any(|start| self.sees(start))
    }

    /// The constraints and other attributes that follow a column's first ones.
    pub(super) fn column_constraints(&mut self, column: &mut levee_schema::Field) -> Result<Vec<Constraint>> {
        let mut constraints = Vec::new();
        while self.sees_constraint() || self.sees("UNIQUE") || self.sees("REFERENCES") {
            constraints.push(self.constraint(Some(&column.name))?);
            self.column_attributes(column)?;
        }
        Ok(constraints)
    }

    /// A constraint of the table, or of the column that it follows.
    pub(super) fn constraint(&mut self, column: Option<&str>) -> Result<Constraint> {
        let name = self.after("CONSTRAINT", Self::word)?;
        if self.eat("CHECK") {
            let expression = self.enclosed(Self::expression)?;
            self.eat("ENFORCED");
            self.refuse_any(&["NOT VALID", "NOT ENFORCED"])?;
            return Ok(Constraint::Check(name, to_stored(expression)));
        }
        let kind = [("PRIMARY KEY", KeyKind::Primary), ("UNIQUE", KeyKind::Unique)];
        let kind = kind.into_iter().find(|(words, _)| self.eat(words)).map(|(_, kind)| kind);
        if kind.is_none() && !self.eat("FOREIGN KEY") && !self.sees("REFERENCES") {
            return Err(self.expected("CHECK, PRIMARY KEY, UNIQUE or FOREIGN KEY"));
        }
        let columns = column.map_or_else(|| self.list(Self::word), |column| Ok(vec![column.to_owned()]))?;
        let kind = kind.map_or_else(|| self.reference().map(KeyKind::Foreign), Ok)?;
        self.key_options()?;
        Ok(Constraint::Key(Key { name: name.unwrap_or_default(), kind, columns }))
    }

    fn reference(&mut self) -> Result<Reference> {
        self.expect("REFERENCES")?;
        let table = self.name()?.0;
        Ok(Reference { table, oid: 0, columns: if self.sees("(") { self.list(Self::word)? } else { Vec::new() } })
    }

    /// These only say how and when a key is checked, and it never is. An action that would change rows is refused.
    fn key_options(&mut self) -> Result<()> {
        let checking = [
            "NOT ENFORCED",
            "NOT VALID",
            "RELY",
            "NORELY",
            "DEFERRABLE",
            "NOT DEFERRABLE",
            "INITIALLY DEFERRED",
            "INITIALLY IMMEDIATE",
            "MATCH FULL",
            "MATCH SIMPLE",
        ];
        loop {
            self.refuse_any(&["ENFORCED"])?;
            if self.eat_any(&["ON DELETE", "ON UPDATE"]) {
                if !self.eat_any(&["NO ACTION", "RESTRICT"]) {
                    return Err(self
                        .here(error!(Unsupported, "A foreign key is only recorded, so it cannot change other rows."))
                        .with_hint("Leave the action out."));
                }
            } else if !self.eat_any(&checking) {
                return Ok(());
            }
        }
    }
}
