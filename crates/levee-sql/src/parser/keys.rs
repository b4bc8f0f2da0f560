//! This file parses constraints, whether they follow a column or stand alone.
//!
//! A CHECK is enforced, so a clause that would switch it off is refused. A key may be enforced or only recorded,
//! and a recorded one is refused a clause that would need it enforced.

use levee_error::{Result, error};
use levee_schema::{Key, KeyKind, Reaction, Reference, Timing};

use super::Cursor;
use crate::stored::stored_condition;

pub(super) enum Constraint {
    /// Its name if it has one, and its expression.
    Check(Option<String>, String),
    Key(Key),
}

impl Cursor {
    /// Whether a constraint comes next where a column could.
    pub(super) fn sees_constraint(&self) -> bool {
        ["CONSTRAINT", "CHECK (", "PRIMARY KEY", "UNIQUE (", "UNIQUE NULLS", "FOREIGN KEY"]
            .iter()
            .any(|start| self.sees(start))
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
            let expression = self.enclosed(|cursor| {
                let condition = cursor.expression()?;
                Ok(cursor.stored(stored_condition(condition, &cursor.dialect)))
            })?;
            self.eat("ENFORCED");
            self.refuse_any(&["NOT VALID", "NOT ENFORCED"])?;
            return Ok(Constraint::Check(name, expression));
        }
        let kind = [("PRIMARY KEY", KeyKind::Primary), ("UNIQUE", KeyKind::Unique)];
        let kind = kind.into_iter().find(|(words, _)| self.eat(words)).map(|(_, kind)| kind);
        if kind.is_none() && !self.eat("FOREIGN KEY") && !self.sees("REFERENCES") {
            return Err(self.expected("CHECK, PRIMARY KEY, UNIQUE or FOREIGN KEY"));
        }
        self.refuse_any(&["NULLS NOT DISTINCT", "USING INDEX"])?;
        self.eat("NULLS DISTINCT");
        let columns = column.map_or_else(|| self.list(Self::word), |column| Ok(vec![column.to_owned()]))?;
        let kind = kind.map_or_else(|| self.reference().map(KeyKind::Foreign), Ok)?;
        let key =
            Key { name: name.unwrap_or_default(), enforced: self.dialect.enforces_keys, ..Key::new(kind, columns) };
        self.key_options(key).map(Constraint::Key)
    }

    fn reference(&mut self) -> Result<Reference> {
        self.expect("REFERENCES")?;
        let table = self.name()?.0;
        let columns = if self.sees("(") { self.list(Self::word)? } else { Vec::new() };
        Ok(Reference { table, columns, ..Reference::default() })
    }

    fn key_options(&mut self, mut key: Key) -> Result<Key> {
        let (mut action, mut full_match) = (None, None);
        loop {
            let place = crate::position(self.parser.peek_token_ref().span);
            if self.sees("ENFORCED") || self.eat("NOT ENFORCED") {
                key.enforced = self.eat("ENFORCED");
            } else if self.eat("NOT VALID") {
                key.not_valid = true;
            } else if self.eat("DEFERRABLE") {
                key.timing = if key.timing == Timing::Deferred { key.timing } else { Timing::Deferrable };
            } else if self.eat("INITIALLY DEFERRED") {
                key.timing = Timing::Deferred;
            } else if self.eat("MATCH FULL") {
                full_match = place.filter(|_| key.columns.len() > 1);
            } else if let KeyKind::Foreign(reference) = &mut key.kind
                && let Some(event) = ["ON DELETE", "ON UPDATE"].into_iter().find(|words| self.eat(words))
            {
                let reaction = Reaction::ALL.into_iter().find(|reaction| self.eat(reaction.keywords()));
                let reaction =
                    reaction.ok_or_else(|| self.expected("NO ACTION, RESTRICT, CASCADE, SET NULL or SET DEFAULT"))?;
                *(if event == "ON DELETE" { &mut reference.on_delete } else { &mut reference.on_update }) = reaction;
                action = action.or(place.filter(|_| reaction.changes_rows()));
            } else if !self.eat_any(&["RELY", "NORELY", "NOT DEFERRABLE", "INITIALLY IMMEDIATE", "MATCH SIMPLE"]) {
                break;
            }
        }
        match (key.enforced, action, full_match) {
            (false, Some(_), _) => {
                Err(error!(Unsupported, "A foreign key that is only recorded cannot change other rows.")
                    .at(action)
                    .with_hint("Write ENFORCED after it, or leave the action out."))
            }
            (true, _, Some(_)) => {
                Err(error!(Unsupported, "Levee cannot enforce MATCH FULL on several columns.").at(full_match))
            }
            (true, ..) if key.not_valid && key.is_unique() => {
                Err(error!(Unsupported, "Only a foreign key can be NOT VALID."))
            }
            (enforced, ..) => Ok(Key { not_valid: key.not_valid && enforced, ..key }),
        }
    }
}
