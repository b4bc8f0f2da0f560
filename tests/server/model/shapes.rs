//! The model of an online table. A value is kept under the number of its column, whatever that is called.

use std::collections::BTreeMap;

use rand::prelude::*;
use serde_json::Value;

/// The values by column number. A struct that is not NULL has one too, which means nothing.
pub(super) type Row = BTreeMap<u32, i64>;

/// The number of `id`, which nothing alters.
pub(super) const ID: u32 = 0;
/// Each struct keeps a field of this name: delta_kernel reads a struct as NULL from a file that has none of its fields.
const LASTING: &str = "z";

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub number: u32,
    pub name: String,
    pub aliases: Vec<String>,
    /// None for an integer.
    pub fields: Vec<Column>,
}

impl Column {
    pub(super) fn integer(number: u32, name: &str) -> Self {
        Self { number, name: name.to_owned(), aliases: Vec::new(), fields: Vec::new() }
    }

    /// A struct takes three numbers.
    pub(super) fn of_struct(number: u32, name: &str) -> Self {
        Self {
            fields: vec![Self::integer(number + 1, "a"), Self::integer(number + 2, LASTING)],
            ..Self::integer(number, name)
        }
    }

    pub(super) fn is_fixed(&self) -> bool {
        self.number == ID || self.name == LASTING
    }

    pub(super) fn declared(&self) -> String {
        let fields: Vec<_> = self.fields.iter().map(|field| format!("{}: {}", field.name, field.declared())).collect();
        if fields.is_empty() { "INT".to_owned() } else { format!("STRUCT<{}>", fields.join(", ")) }
    }

    pub(super) fn any_name(&self, random: &mut StdRng) -> &str {
        self.aliases.iter().chain([&self.name]).choose(random).unwrap()
    }

    /// Itself and all inside it, each with the positions that lead there.
    pub(super) fn walk(&self) -> Vec<(Vec<usize>, &Self)> {
        let inside = self.fields.iter().enumerate().flat_map(|(at, field)| {
            field.walk().into_iter().map(move |(positions, inner)| ([vec![at], positions].concat(), inner))
        });
        [(Vec::new(), self)].into_iter().chain(inside).collect()
    }

    pub(super) fn has(&self, number: u32) -> bool {
        self.number == number || self.fields.iter().any(|field| field.has(number))
    }

    /// The columns that some positions lead through.
    pub(super) fn along(&self, positions: &[usize]) -> Vec<&Self> {
        positions
            .iter()
            .scan(self, |parent, at| {
                *parent = &parent.fields[*at];
                Some(*parent)
            })
            .collect()
    }

    pub(super) fn at(&mut self, positions: &[usize]) -> &mut Self {
        positions.iter().fold(self, |parent, at| &mut parent.fields[*at])
    }

    /// Its value in a row, where the table is as `today` has it.
    pub(super) fn value(&self, row: &Row, today: &Self) -> Value {
        match row.get(&self.number).filter(|_| today.has(self.number)) {
            None => Value::Null,
            Some(value) if self.fields.is_empty() => (*value).into(),
            Some(_) => self.object(row, today),
        }
    }

    pub(super) fn object(&self, row: &Row, today: &Self) -> Value {
        self.fields.iter().map(|field| (field.name.clone(), field.value(row, today))).collect()
    }

    /// Draws a value, and gives it as SQL. `drawn` gets each part, with nothing for a NULL.
    pub(super) fn draw(&self, today: &Self, random: &mut StdRng, drawn: &mut Vec<(u32, Option<i64>)>) -> String {
        let value = (today.has(self.number) && random.random_bool(0.8)).then(|| random.random_range(1..1000));
        drawn.extend(today.has(self.number).then_some((self.number, value)));
        let mut field =
            |field: &Self| format!("'{}', {}", field.any_name(random).to_owned(), field.draw(today, random, drawn));
        match value {
            None => "NULL".to_owned(),
            Some(value) if self.fields.is_empty() => value.to_string(),
            Some(_) => format!("named_struct({})", self.fields.iter().map(&mut field).collect::<Vec<_>>().join(", ")),
        }
    }
}
