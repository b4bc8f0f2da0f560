//! Postgres's patterns for numbers, such as `FM9,990.00`, for `to_char` and `to_number`.

use levee_error::{Result, error, refuse};

use super::postgres::{Case, take_text, take_word};
use crate::calendar::{ordinal_suffix, roman};
use crate::digits::{Rounding, rounded};
use crate::json::number_text;

const WORDS: &str = ", . 0 9 D EEEE FM G L MI PL PR RN SG S TH V";

#[derive(Clone, Debug, PartialEq)]
enum Part {
    /// A place for a digit. A `0` shows one even where the number has none.
    Digit {
        is_forced: bool,
    },
    Point,
    Group,
    Currency,
    /// MI, PL or SG: what it shows for a number that is not negative, and for one that is.
    Sign([char; 2]),
    Ordinal(Case),
    Text(char),
}

/// How the sign is shown that moves with the digits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Floating {
    #[default]
    Minus,
    Before,
    After,
    Brackets,
    None,
}

/// A pattern that has been read.
#[derive(Clone, Debug, Default)]
pub struct NumberPattern {
    parts: Vec<Part>,
    /// The places before the point, and after it.
    whole: usize,
    places: usize,
    /// The digits after a V, by which the number is shifted.
    shift: usize,
    floating: Floating,
    /// Whether FM drops the padding.
    is_tight: bool,
    has_exponent: bool,
    roman: Option<Case>,
}

impl NumberPattern {
    /// Fails if the pattern has two points, or signs that exclude each other.
    pub fn read(mut text: &str) -> Result<Self> {
        let (mut pattern, mut is_shifted, mut signs) = (Self::default(), false, Vec::new());
        while !text.is_empty() {
            let Some(word) = take_word(&mut text, WORDS) else {
                pattern.parts.extend(take_text(&mut text).0.chars().map(Part::Text));
                continue;
            };
            let has_point = pattern.parts.contains(&Part::Point);
            match &word.to_uppercase()[..] {
                digit @ ("0" | "9") => {
                    *if has_point { &mut pattern.places } else { &mut pattern.whole } += 1;
                    pattern.shift += usize::from(is_shifted);
                    pattern.parts.push(Part::Digit { is_forced: digit == "0" });
                }
                "." | "D" | "V" if has_point || is_shifted => refuse!(Syntax, "A number's pattern has one point or V."),
                "." | "D" => pattern.parts.push(Part::Point),
                "," | "G" => pattern.parts.push(Part::Group),
                "L" => pattern.parts.push(Part::Currency),
                "TH" => pattern.parts.push(Part::Ordinal(Case::of(word))),
                "V" => is_shifted = true,
                "FM" => pattern.is_tight = true,
                "EEEE" => pattern.has_exponent = true,
                "RN" => pattern.roman = Some(Case::of(word)),
                "S" => signs.push((Floating::Before, if has_point { usize::MAX } else { pattern.whole })),
                "PR" => signs.push((Floating::Brackets, 0)),
                "PL" => pattern.parts.push(Part::Sign(['+', ' '])),
                fixed => {
                    pattern.parts.push(Part::Sign([if fixed == "SG" { '+' } else { ' ' }, '-']));
                    signs.push((Floating::None, 0));
                }
            }
        }
        signs.dedup_by_key(|(kind, _)| *kind);
        pattern.floating = match signs[..] {
            [] => Floating::Minus,
            [(Floating::Before, digits_before)] if digits_before >= pattern.whole => Floating::After,
            [(only, _)] => only,
            _ => refuse!(Syntax, "A number's pattern takes only one of S, PR and MI or SG."),
        };
        Ok(pattern)
    }

    /// The digits that it reads after the point.
    pub fn places(&self) -> usize {
        self.places
    }

    /// A number, given as its text, by the pattern. Digits that do not fit show as `#`.
    pub fn print(&self, number: &str) -> Result<String> {
        if !number.ends_with(|last: char| last.is_ascii_digit()) {
            refuse!(InvalidValue, "{number} has no digits for a pattern.");
        }
        let plain = number_text(number, self.shift.cast_signed())?;
        let (whole, fraction) = rounded(&plain, self.places, Rounding::HalfUp);
        let is_negative = plain.starts_with('-') && !format!("{whole}{fraction}").trim_matches('0').is_empty();
        if let Some(case) = self.roman {
            let known = whole.parse().ok().filter(|number| (1..4000).contains(number) && !is_negative);
            let text = known.map_or("#".repeat(15), |number| case.spell(&roman(number)));
            return Ok(format!("{text:>0$}", if self.is_tight { 0 } else { 15 }));
        } else if self.has_exponent {
            return self.scientific(&plain);
        }
        let (mut cells, mut text, mut after_digit) =
            (self.cells(&whole, &fraction, is_negative).into_iter(), String::new(), false);
        let blank = if self.is_tight { "" } else { " " };
        for part in &self.parts {
            match part {
                Part::Digit { .. } | Part::Point => {
                    let cell = cells.next().unwrap_or_default();
                    after_digit = cell.contains(|sign: char| sign.is_ascii_digit() || sign == '#');
                    text += &cell;
                }
                Part::Group => text += if after_digit { "," } else { blank },
                Part::Currency => text.push(' '),
                Part::Sign(signs) if signs[usize::from(is_negative)] == ' ' => text += blank,
                Part::Sign(signs) => text.push(signs[usize::from(is_negative)]),
                Part::Ordinal(_) if is_negative || whole.len() > self.whole || self.parts.contains(&Part::Point) => {}
                Part::Ordinal(case) => text += &case.spell(ordinal_suffix(&whole)),
                Part::Text(sign) => text.push(*sign),
            }
        }
        Ok(text)
    }

    /// What stands in each place for a digit, and in that of the point. The floating sign is in the cell beside it.
    fn cells(&self, whole: &str, fraction: &str, is_negative: bool) -> Vec<String> {
        let places = self.parts.iter().filter(|part| matches!(part, Part::Digit { .. } | Part::Point));
        let forced: Vec<_> = places.map(|part| *part == Part::Digit { is_forced: true }).collect();
        let point = if self.parts.contains(&Part::Point) { "." } else { "" };
        let first_forced = forced[..self.whole].iter().position(|is_forced| *is_forced);
        let kept = forced.iter().rposition(|is_forced| *is_forced).map_or(0, |last| last.saturating_sub(self.whole));
        let kept = if self.is_tight { kept.max(fraction.trim_end_matches('0').len()) } else { self.places };
        let digits = match first_forced.map_or(usize::from(kept == 0), |first| self.whole - first) {
            _ if whole.len() > self.whole => format!("{}{point}{}", "#".repeat(self.whole), "#".repeat(self.places)),
            least => format!("{whole:0>0$}{point}{1}", least.min(self.whole), &fraction[..kept]),
        };
        let blanks = self.whole - digits.find('.').unwrap_or(digits.len());
        let blank = if self.is_tight { "" } else { " " };
        let mut cells: Vec<_> =
            std::iter::repeat_n(blank.to_owned(), blanks).chain(digits.chars().map(String::from)).collect();
        let [before, after] = match (self.floating, is_negative) {
            (Floating::Minus | Floating::Before, true) => ["-", ""],
            (Floating::Minus, false) => [blank, ""],
            (Floating::Before, false) => ["+", ""],
            (Floating::After, _) => ["", if is_negative { "-" } else { "+" }],
            (Floating::Brackets, _) => {
                if is_negative {
                    ["<", ">"]
                } else {
                    [blank, blank]
                }
            }
            (Floating::None, _) => ["", ""],
        };
        cells.get_mut(blanks).into_iter().for_each(|first| first.insert_str(0, before));
        cells.last_mut().into_iter().for_each(|last| last.push_str(after));
        cells
    }

    fn scientific(&self, plain: &str) -> Result<String> {
        let unsigned = plain.trim_start_matches('-');
        let point = unsigned.find('.').unwrap_or(unsigned.len()).cast_signed();
        let first = unsigned.find(|digit| !matches!(digit, '0' | '.')).map_or(point - 1, usize::cast_signed);
        let exponent = point - first - isize::from(first < point);
        let (whole, fraction) = rounded(&number_text(unsigned, -exponent)?, self.places, Rounding::HalfUp);
        let (sign, point) = (if plain.starts_with('-') { '-' } else { ' ' }, if self.places > 0 { "." } else { "" });
        Ok(format!("{sign}{whole:0>1}{point}{fraction}e{exponent:+03}"))
    }

    /// The number that a text shows, as plain digits. Each place of the pattern reads at most one.
    pub fn parse(&self, text: &str) -> Result<String> {
        if self.roman.is_some() || self.has_exponent {
            refuse!(Unsupported, "RN and EEEE are only for printing.");
        }
        let (mut signs, mut digits, mut is_negative) = (text.chars().peekable(), String::new(), false);
        let is_sign = |sign: &char| matches!(sign, '+' | '-') || *sign == '<' && self.floating == Floating::Brackets;
        let is_data = |sign: &char| sign.is_ascii_digit() || ".,+-".contains(*sign);
        for part in &self.parts {
            let mut sign = None;
            match part {
                Part::Digit { .. } | Part::Point => {
                    signs.next_if_eq(&' ');
                    sign = signs.next_if(|next| is_sign(next) && !digits.contains(char::is_numeric));
                    let places = digits.split_once('.').map(|(_, fraction)| fraction.len());
                    let is_point = |next: &char| *next == '.' && places.is_none() && self.parts.contains(&Part::Point);
                    let Some(next) = signs.next() else { break };
                    digits.extend(
                        Some(next)
                            .filter(|next| next.is_ascii_digit() && places != Some(self.places) || is_point(next)),
                    );
                    // A sign may follow the last digit, or stand in the place of one.
                    let may_follow = self.floating != Floating::Brackets && digits.contains(char::is_numeric);
                    let following = if is_sign(&next) {
                        Some(next)
                    } else {
                        signs.peek().copied().filter(|_| matches!(self.floating, Floating::Before | Floating::After))
                    };
                    sign = sign.or(following.filter(|next| may_follow && is_sign(next)));
                }
                Part::Group => _ = signs.next_if_eq(&','),
                Part::Sign(_) => sign = signs.next_if(|next| is_sign(next) || !is_data(next)),
                Part::Currency => _ = signs.next_if(|next| !is_data(next)),
                Part::Ordinal(_) => (0..2).for_each(|_| _ = signs.next_if(|next| !is_data(next))),
                Part::Text(_) => _ = signs.next(),
            }
            is_negative |= matches!(sign, Some('-' | '<'));
        }
        let digits = Some(digits).filter(|digits| digits.contains(char::is_numeric));
        let digits = digits.ok_or_else(|| error!(CastInvalidInput, "'{text}' has no digit where the pattern does."))?;
        number_text(&format!("{}0{digits}", if is_negative { "-" } else { "" }), -self.shift.cast_signed())
    }
}
