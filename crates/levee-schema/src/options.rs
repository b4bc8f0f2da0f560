//! A statement's options: keys that ignore case, each given at most once.

use levee_error::{Result, refuse, suggestion};

use crate::{fold, same_name};

/// Options whose keys have been checked. Each getter returns nothing for an option that was not given.
#[derive(Clone, Copy)]
pub struct OptionList<'a>(&'a [(String, String)]);

impl<'a> OptionList<'a> {
    /// Fails with `IllegalOption` if a key is repeated or is not `known`. `owner` says whose options these are.
    pub fn new(pairs: &'a [(String, String)], known: &[&str], owner: &str) -> Result<Self> {
        if let Some((key, _)) = pairs.iter().find(|(key, _)| !known.iter().any(|known| same_name(known, key))) {
            refuse!(IllegalOption, "{owner} has no option `{key}`.{}", suggestion(key, known));
        }
        if let Some(key) = crate::types::repeated(pairs.iter().map(|(key, _)| key.as_str())) {
            refuse!(IllegalOption, "The option `{key}` is given twice.");
        }
        Ok(Self(pairs))
    }

    /// For options whose keys someone else checks.
    pub fn among_others(pairs: &'a [(String, String)]) -> Self {
        Self(pairs)
    }

    /// An option's value as it was written.
    pub fn text(self, key: &str) -> Option<&'a str> {
        self.0.iter().find(|(given, _)| same_name(given, key)).map(|(_, value)| value.as_str())
    }

    /// Whether an option has the second of two values. Fails if it has neither.
    pub fn choice(self, key: &str, [no, yes]: [&str; 2]) -> Result<Option<bool>> {
        match self.text(key).map(fold) {
            Some(value) if value != no && value != yes => {
                refuse!(IllegalOption, "`{key}` must be {yes} or {no}, not '{value}'.")
            }
            value => Ok(value.map(|value| value == yes)),
        }
    }

    /// An option that is `true` or `false`, in any case. Fails for any other value.
    pub fn flag(self, key: &str) -> Result<Option<bool>> {
        self.choice(key, ["false", "true"])
    }

    /// An option that is a whole number from 0. Fails for any other value.
    pub fn count(self, key: &str) -> Result<Option<u64>> {
        let parse = |value: &str| {
            value
                .parse()
                .map_err(|_| levee_error::error!(IllegalOption, "`{key}` must be a whole number, not '{value}'."))
        };
        self.text(key).map(parse).transpose()
    }
}
