//! Databricks's patterns for numbers, such as `$9,990.00MI`. Unlike Postgres's, a text must fit one exactly.

use std::sync::LazyLock;

use levee_error::{Result, error};
use regex::Regex;

use crate::json::number_text;

/// A pattern that has been read.
#[derive(Clone, Debug)]
pub struct SparkNumberPattern {
    written: String,
    /// The signs and the `$` before the digits, and those after.
    before: String,
    after: String,
    /// The places before the point: `0`, `9` and `,`.
    whole: String,
    /// How many there are after it, if it has a point.
    places: Option<usize>,
}

impl SparkNumberPattern {
    /// Fails unless it is `[S | MI] [$] digits [. digits] [S | MI | PR]`, with `G` or `,` among the first digits.
    pub fn read(written: &str) -> Result<Self> {
        static FORM: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r"^((?:S|M)?\$?)((?:[09]+(?:,[09]+)*)?)(\.[09]*)?((?:S|M|P)?)$").ok());
        let plain = written.to_uppercase().replace('G', ",").replace('D', ".").replace("MI", "M").replace("PR", "P");
        let parts = FORM.as_ref().and_then(|form| form.captures(&plain)).filter(|_| plain.contains(['0', '9']));
        let parts = parts.ok_or_else(|| error!(InvalidValue, "'{written}' is no pattern for a number."))?;
        let [before, whole, after] = [1, 2, 4].map(|group| parts[group].to_owned());
        Ok(Self { written: written.to_owned(), before, after, whole, places: parts.get(3).map(|part| part.len() - 1) })
    }

    /// The digits that it has in all, and after the point.
    pub fn digits(&self) -> (usize, usize) {
        let places = self.places.unwrap_or(0);
        (self.whole.matches(['0', '9']).count() + places, places)
    }

    /// A number, given as its text, by the pattern. Digits that do not fit show as `#`.
    pub fn print(&self, number: &str) -> Result<String> {
        let (plain, (all, places)) = (number_text(number, 0)?, self.digits());
        let (is_negative, unsigned) = (plain.starts_with('-'), plain.trim_start_matches('-'));
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
        let (whole, fraction) = match whole.len() > all - places || fraction.len() > places {
            true => ("#".repeat(all - places), "#".repeat(places)),
            false if places == 0 => (format!("{whole:0>1}"), String::new()),
            false => (format!("{whole:0>0$}", usize::from(all > places)), format!("{fraction:0<places$}")),
        };
        let mut digits = format!("{whole:>0$}", all - places).into_bytes().into_iter();
        let mut body = String::new();
        for group in self.whole.split(',').filter(|group| !group.is_empty()) {
            body.extend(body.chars().last().map(|last| if last == ' ' { ' ' } else { ',' }));
            let pad = if group.starts_with('0') { '0' } else { ' ' };
            body.extend(digits.by_ref().take(group.len()).map(|digit| if digit == b' ' { pad } else { digit.into() }));
        }
        body.extend(self.places.map(|_| format!("{}{fraction}", if places == 0 { ' ' } else { '.' })));
        let spell = |marks: &str| -> String {
            let sign = |mark| match (mark, is_negative) {
                ('S' | 'M', true) => "-",
                ('S', false) => "+",
                ('M', false) => " ",
                ('P', _) => {
                    if is_negative {
                        ">"
                    } else {
                        "  "
                    }
                }
                _ => "$",
            };
            marks.chars().map(sign).collect()
        };
        // A sign moves up to the first digit, unless a `$` lies between.
        let mut before = spell(&self.before);
        before.insert_str(0, if self.after == "P" && is_negative { "<" } else { "" });
        let (blanks, digits) =
            body.split_at(if before.contains('$') { 0 } else { body.len() - body.trim_start().len() });
        let (digits, tail) = digits.split_at(if is_negative { digits.trim_end().len() } else { digits.len() });
        Ok(format!("{blanks}{before}{digits}{}{tail}", spell(&self.after)))
    }

    /// The number that a text shows, as plain digits.
    pub fn parse(&self, text: &str) -> Result<String> {
        let misfit = || error!(CastInvalidInput, "'{text}' does not fit the pattern '{}'.", self.written);
        self.digits_of(&text.replace(char::is_whitespace, "")).ok_or_else(misfit)
    }

    fn digits_of(&self, mut text: &str) -> Option<String> {
        let mut is_negative = false;
        if self.after == "P" && text.starts_with('<') {
            (text, is_negative) = (text[1..].strip_suffix('>')?, true);
        }
        let signs = |marks: &str| -> &[char] {
            if marks.contains('S') {
                &['-', '+']
            } else if marks.contains('M') {
                &['-']
            } else {
                &[]
            }
        };
        if let Some(rest) = text.strip_prefix(signs(&self.before)) {
            (is_negative, text) = (is_negative ^ text.starts_with('-'), rest);
        }
        if let Some(rest) = text.strip_suffix(signs(&self.after)) {
            (is_negative, text) = (is_negative ^ text.ends_with('-'), rest);
        }
        text = if self.before.contains('$') { text.strip_prefix('$')? } else { text };
        let (whole, fraction) = text.split_once('.').filter(|_| self.places.is_some()).unwrap_or((text, ""));
        let (mut given, mut digits) = (whole.rsplit(','), String::new());
        for group in self.whole.rsplit(',') {
            let own = given.next().unwrap_or_default();
            let fits = if group.starts_with('0') { own.len() == group.len() } else { own.len() <= group.len() };
            digits.insert_str(0, Some(own).filter(|_| fits)?);
        }
        let all = format!("{digits}{fraction}");
        let fits = given.next().is_none() && fraction.len() <= self.places.unwrap_or(0);
        (fits && !all.is_empty() && all.bytes().all(|digit| digit.is_ascii_digit()))
            .then(|| format!("{}0{digits}.{fraction}", if is_negative { "-" } else { "" }))
    }
}
