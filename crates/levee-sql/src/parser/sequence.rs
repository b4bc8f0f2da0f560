//! This file parses CREATE and ALTER SEQUENCE, and what makes a column a serial or an identity column.

use levee_error::Result;
use levee_schema::{DataType, Field, Identity};

use super::Cursor;
use crate::{Counting, DefineSequence, Lifetime, Name, SequenceOptions, Statement};

const SERIALS: [(&[&str], DataType); 3] = [
    (&["SMALLSERIAL", "SERIAL2"], DataType::Short),
    (&["SERIAL", "SERIAL4"], DataType::Int),
    (&["BIGSERIAL", "SERIAL8"], DataType::Long),
];

impl Cursor {
    pub(super) fn sequence(&mut self, name: Name, creates: Option<Lifetime>, may_skip: bool) -> Result<Statement> {
        let options = self.sequence_options()?;
        if options.name.is_some() || (creates.is_none() && options == SequenceOptions::default()) {
            return Err(self.expected("an option of the sequence"));
        }
        Ok(Statement::Sequence(Box::new(DefineSequence { name, creates, may_skip, options })))
    }

    fn sequence_options(&mut self) -> Result<SequenceOptions> {
        let mut options = SequenceOptions::default();
        while self.sequence_option(&mut options)? {}
        Ok(options)
    }

    fn sequence_option(&mut self, options: &mut SequenceOptions) -> Result<bool> {
        if self.eat("AS") {
            options.data_type = Some(self.data_type()?);
        } else if self.eat_any(&["INCREMENT BY", "INCREMENT"]) {
            options.increment = Some(self.integer()?);
        } else if self.sees("MINVALUE") || self.eat("NO MINVALUE") {
            options.min = Some(self.after("MINVALUE", Self::integer)?);
        } else if self.sees("MAXVALUE") || self.eat("NO MAXVALUE") {
            options.max = Some(self.after("MAXVALUE", Self::integer)?);
        } else if self.eat_any(&["START WITH", "START"]) {
            options.start = Some(self.integer()?);
        } else if self.eat("RESTART") {
            let has_value =
                self.eat("WITH") || self.sees("-") || matches!(self.peek(), sqlparser::tokenizer::Token::Number(..));
            options.restart = Some(has_value.then(|| self.integer()).transpose()?);
        } else if self.eat("CACHE") {
            options.cache = Some(self.integer()?);
        } else if self.sees("CYCLE") || self.eat("NO CYCLE") {
            options.cycles = Some(self.eat("CYCLE"));
        } else if self.eat("OWNED BY") {
            options.owner = Some(self.owning_column()?);
        } else if self.eat("SEQUENCE NAME") {
            options.name = Some(self.name()?);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn integer(&mut self) -> Result<i64> {
        let wrong = self.expected("a whole number that fits a BIGINT");
        self.scalar()?.parse().map_err(|_| wrong)
    }

    fn owning_column(&mut self) -> Result<Option<(Name, String)>> {
        let wrong = self.expected("table.column or NONE");
        match &self.dotted()?[..] {
            [only] if only.value.eq_ignore_ascii_case("none") => Ok(None),
            [table @ .., column] if !table.is_empty() => Ok(Some((Name::of(table), column.value.clone()))),
            _ => Err(wrong),
        }
    }

    /// The column, if `serial` or its like comes in place of its type.
    pub(super) fn serial(&mut self, name: &str) -> Option<Field> {
        let (_, data_type) = SERIALS.into_iter().find(|(words, _)| self.eat_any(words))?;
        self.numbered.push((name.to_owned(), Counting::Add(None, SequenceOptions::default())));
        Some(Field { nullable: false, ..Field::new(name, data_type) })
    }

    fn generated(&mut self) -> Result<Identity> {
        self.expect("GENERATED")?;
        if self.eat("ALWAYS") { Ok(Identity::Always) } else { self.expect("BY DEFAULT").map(|()| Identity::ByDefault) }
    }

    /// `GENERATED … AS IDENTITY [(option …)]`
    pub(super) fn identity(&mut self, column: &str) -> Result<()> {
        let identity = self.generated()?;
        self.expect("AS IDENTITY")?;
        let options = self.sees("(").then(|| self.enclosed(Self::sequence_options)).transpose()?;
        self.numbered.push((column.to_owned(), Counting::Add(Some(identity), options.unwrap_or_default())));
        Ok(())
    }

    /// An action of ALTER COLUMN on an identity. Returns whether one has come.
    pub(super) fn identity_change(&mut self, column: &str) -> Result<bool> {
        let sets_option = ["INCREMENT", "MINVALUE", "MAXVALUE", "START", "CACHE", "CYCLE", "NO"];
        let change = if self.sees("ADD GENERATED") && self.eat("ADD") {
            return self.identity(column).map(|()| true);
        } else if self.eat("DROP IDENTITY") {
            Counting::Drop(self.eat("IF EXISTS"))
        } else if self.sees("SET GENERATED") && self.eat("SET") {
            Counting::Set(self.generated()?)
        } else if self.sees("RESTART")
            || (sets_option.iter().any(|word| self.sees(&format!("SET {word}"))) && self.eat("SET"))
        {
            let mut options = SequenceOptions::default();
            if !self.sequence_option(&mut options)? {
                return Err(self.expected("an option of the sequence"));
            }
            Counting::Alter(options)
        } else {
            return Ok(false);
        };
        self.numbered.push((column.to_owned(), change));
        Ok(true)
    }
}
