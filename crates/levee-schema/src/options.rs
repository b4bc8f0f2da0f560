//! A statement's options: keys that ignore case, each given at most once.

use levee_error::{Result, refuse, suggestion};

use crate::{fold, same_name};

#[derive(Clone, Copy)]
pub struct OptionList<'a>(&'a [(String, String)]);

impl<'a> OptionList<'a> {
    /// Refuses a key that is not `known`. `owner` says whose options these are.
    pub fn new(pairs: &'a [(String, String)], known: &[&str], owner: &str) -> Result<Self> {
        if let Some((key, _)) = pairs.iter().find(|(key, _)| !known.iter().any(|known| same_name(known, key))) {
            refuse!(IllegalOption, "{owner} has no option `{key}`.{}", suggestion(key, known));
        }
        if let Some(key) = crate::types::repeated(pairs.iter().map(|(key, _)| key.as_str())) {
            refuse!(IllegalOption, "The option `{key}` is given twice.");
        }
        Ok(Self(pairs))
    }

    pub fn text(self, key: &str) -> Option<&'a str> {
        self.0.iter().find(|(given, _)| same_name(given, key)).map(|(_, value)| value.as_str())
    }

    /// Whether an option has the second of two values.
    pub fn choice(self, key: &str, [no, yes]: [&str; 2]) -> Result<Option<bool>> {
        match self.text(key).map(fold) {
            Some(value) if value != no && value != yes => {
                refuse!(IllegalOption, "`{key}` must be {yes} or {no}, not '{value}'.")
            }
            value => Ok(value.map(|value| value == yes)),
        }
    }

    pub fn flag(self, key: &str) -> Result<Option<bool>> {
        self.choice(key, ["false", "true"])
    }

    pub fn count(self, key: &str) -> Result<Option<u64>> {
        let parse = |value: &str| {
            value
                .parse()
                .map_err(|_| levee_error::error!(IllegalOption, "`{key}` must be a whole number, not '{value}'."))
        };
        self.text(key).map(parse).transpose()
    }
}
