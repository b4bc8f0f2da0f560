//! Remembers what each key of some JSON objects stands for, since names are costly to compare in any case.

use std::collections::HashMap;

/// Objects mostly keep their members in one order, so the key after the last one found is tried first.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lookup {
    keys: Vec<(String, Option<usize>)>,
    positions: HashMap<String, usize>,
    next: usize,
}

impl Lookup {
    /// What was remembered for this very spelling.
    pub(crate) fn get(&mut self, key: &str) -> Option<Option<usize>> {
        let guess = if self.next < self.keys.len() { self.next } else { 0 };
        let position = if self.keys.get(guess)?.0 == key { guess } else { *self.positions.get(key)? };
        self.next = position + 1;
        Some(self.keys[position].1)
    }

    pub(crate) fn remember(&mut self, key: &str, meaning: Option<usize>) -> Option<usize> {
        self.positions.insert(key.to_owned(), self.keys.len());
        self.keys.push((key.to_owned(), meaning));
        meaning
    }
}
