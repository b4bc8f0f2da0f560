//! Dates and times in any of the spellings that Postgres reads, such as `Feb 10 5:32PM 1997 PST`.
//!
//! Where the order of a date's numbers is open, the month comes first, as under Postgres's default DateStyle.

use std::sync::LazyLock;

use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use regex::Regex;

use crate::calendar::{DAY_MICROS, MONTHS, WEEKDAYS, of_julian_day};
use crate::zones::{Place, offset_seconds};

/// The pieces of a text, tried in this order. Only `date` is passed over once there is one.
const PIECES: [(Piece, &str); 8] = [
    (Piece::Julian, r"j\d+(\.\d+)?"),
    (Piece::Clock, r"t?\d+:\d+(:\d+)?(\.\d*)?"),
    (Piece::Number, r"t\d+(\.\d+)?"),
    (Piece::Date, r"([a-z]+|\d+)(-([a-z]+|\d+)-|/([a-z]+|\d+)/|\.([a-z]+|\d+)\.)([a-z]+|\d+)|\d{4}\.\d{3}\b"),
    (Piece::Offset, r"[+-]\s*\d+(:\d+){0,2}"),
    (Piece::Number, r"\d+(\.\d+)?"),
    (Piece::Zone, r"[a-z]+[/_][a-z0-9/_+-]+|[a-z]{3,}[+-]\d+(:\d+)?|[a-z]{3}\d[a-z]{3}"),
    (Piece::Word, r"[a-z]+"),
];

#[derive(Clone, Copy, PartialEq)]
enum Piece {
    Julian,
    Clock,
    Date,
    Offset,
    Number,
    Zone,
    Word,
}

/// What a text says of a moment.
#[derive(Default)]
pub struct LooseMoment {
    /// With the number of digits that it was written in.
    year: Option<(i32, usize)>,
    month: Option<u32>,
    has_month_name: bool,
    day: Option<u32>,
    whole_date: Option<NaiveDate>,
    is_before_era: bool,
    micros: Option<i64>,
    is_afternoon: Option<bool>,
    /// The zone that it names.
    pub place: Option<Place>,
}

/// Sets what must be said only once.
fn once<T>(slot: &mut Option<T>, value: T) -> Option<()> {
    slot.replace(value).is_none().then_some(())
}

fn name_position(names: &[&str], word: &str) -> Option<usize> {
    names.iter().position(|name| word.len() >= 3 && name.to_ascii_lowercase().starts_with(word))
}

impl LooseMoment {
    /// Nothing if some piece of the text means nothing, or says again what another has.
    pub fn read(text: &str, wants_date: bool) -> Option<Self> {
        static PATTERNS: LazyLock<Vec<(Piece, Regex)>> = LazyLock::new(|| {
            PIECES
                .iter()
                .filter_map(|(piece, text)| Some((*piece, Regex::new(&format!("^(?:{text})")).ok()?)))
                .collect()
        });
        let (text, mut moment) = (text.to_ascii_lowercase(), Self::default());
        let mut rest = text.trim();
        while !rest.is_empty() {
            let mut open = PATTERNS.iter().filter(|(piece, _)| *piece != Piece::Date || !moment.has_date());
            let (piece, found) = open.find_map(|(piece, pattern)| Some((*piece, pattern.find(rest)?.as_str())))?;
            moment.take(piece, found, wants_date)?;
            rest = rest[found.len()..].trim_start_matches([' ', '\t', '\n', ',']);
        }
        Some(moment)
    }

    fn has_date(&self) -> bool {
        self.whole_date.is_some() || self.year.is_some() && self.month.is_some() && self.day.is_some()
    }

    fn take(&mut self, piece: Piece, text: &str, wants_date: bool) -> Option<()> {
        let untagged = text.trim_start_matches(['j', 't']);
        let (digits, fraction) = untagged.split_at(untagged.find('.').unwrap_or(untagged.len()));
        match piece {
            Piece::Julian => {
                let part = format!("0{fraction}").parse::<f64>().ok()? * DAY_MICROS as f64;
                self.micros = self.micros.or((!fraction.is_empty()).then_some(part as i64));
                once(&mut self.whole_date, of_julian_day(digits.parse().ok()?)?)
            }
            Piece::Clock => match digits.split(':').collect::<Vec<_>>()[..] {
                [hour, minute] if fraction.is_empty() => self.clock([hour, minute, "0"], fraction),
                [minute, second] => self.clock(["0", minute, second], fraction),
                ref all => self.clock(all.try_into().ok()?, fraction),
            },
            Piece::Number if self.has_date() || !wants_date || text.starts_with('t') => match digits.len() {
                4 => self.clock([&digits[..2], &digits[2..], "0"], fraction),
                6 => self.clock([&digits[..2], &digits[2..4], &digits[4..]], fraction),
                _ => None,
            },
            Piece::Number if !fraction.is_empty() => None,
            Piece::Number if digits.len() >= 6 && (self.year, self.month) == (None, None) => {
                let (year, rest) = digits.split_at(digits.len() - 4);
                self.year = Some((year.parse().ok()?, year.len()));
                (self.month, self.day) = (rest[..2].parse().ok(), rest[2..].parse().ok());
                Some(())
            }
            Piece::Number => self.date_number(digits),
            Piece::Date => {
                let (words, numbers): (Vec<_>, Vec<_>) =
                    text.split(['-', '/', '.']).partition(|part| part.starts_with(char::is_alphabetic));
                words.into_iter().try_for_each(|word| self.month_name(name_position(&MONTHS, word)?))?;
                numbers.into_iter().try_for_each(|number| self.date_number(number))
            }
            Piece::Offset => once(&mut self.place, Place::Offset(offset_seconds(text)?)),
            Piece::Zone => once(&mut self.place, Place::named(text)?),
            Piece::Word => self.word(text),
        }
    }

    fn clock(&mut self, parts: [&str; 3], fraction: &str) -> Option<()> {
        let [Ok(hour @ 0..=24), Ok(minute @ 0..60), Ok(second @ 0..=60)] = parts.map(str::parse::<i64>) else {
            return None;
        };
        let fraction = (format!("0{fraction}").parse::<f64>().ok()? * 1e6).round_ties_even() as i64;
        let micros = ((hour * 60 + minute) * 60 + second) * 1_000_000 + fraction;
        once(&mut self.micros, Some(micros).filter(|micros| *micros <= DAY_MICROS)?)
    }

    /// A number is whichever part of the date is still open. One of three digits or more is the year.
    fn date_number(&mut self, digits: &str) -> Option<()> {
        let (number, is_long) = (digits.parse::<u32>().ok()?, digits.len() >= 3);
        let year = (number.try_into().ok()?, digits.len());
        match (self.year, self.month, self.day) {
            (Some((year, _)), None, None) if digits.len() == 3 => {
                once(&mut self.whole_date, NaiveDate::from_yo_opt(year, number)?)
            }
            (None, None, None) if is_long => once(&mut self.year, year),
            (_, None, _) => once(&mut self.month, number),
            (None, _, None) if is_long && self.has_month_name => once(&mut self.year, year),
            (_, _, None) => once(&mut self.day, number),
            _ => once(&mut self.year, year),
        }
    }

    /// A number that was taken for the month was the day.
    fn month_name(&mut self, position: usize) -> Option<()> {
        if let Some(day) = self.month.replace(position as u32 + 1) {
            once(&mut self.day, Some(day).filter(|_| !self.has_month_name)?)?;
        }
        self.has_month_name = true;
        Some(())
    }

    fn word(&mut self, word: &str) -> Option<()> {
        match (word, self.place) {
            ("am" | "pm", _) => return once(&mut self.is_afternoon, word == "pm"),
            ("ad" | "bc", _) => self.is_before_era = word == "bc",
            ("at" | "on" | "t", _) => {}
            ("dst", Some(Place::Offset(seconds))) => self.place = Some(Place::Offset(seconds + 3600)),
            ("allballs", _) => return once(&mut self.micros, 0).and(once(&mut self.place, Place::Offset(0))),
            ("epoch", _) if !self.has_date() => {
                return once(&mut self.whole_date, NaiveDate::from_epoch_days(0)?).and(self.word("allballs"));
            }
            _ if let Some(month) = name_position(&MONTHS, word) => return self.month_name(month),
            _ if name_position(&WEEKDAYS, word).is_some() => {}
            _ => return once(&mut self.place, Place::named(word)?),
        }
        Some(())
    }

    /// The day, if the text has a whole one that exists.
    pub fn date(&self) -> Option<NaiveDate> {
        let year = |(year, digits): (i32, usize)| match year {
            1.. if self.is_before_era => Some(1 - year),
            _ if digits <= 2 && !self.is_before_era => Some(year + if year < 70 { 2000 } else { 1900 }),
            _ => Some(year).filter(|year| *year > 0),
        };
        match self.whole_date {
            Some(_) if self.is_before_era || self.month.is_some() => None,
            Some(whole) => Some(whole),
            None => NaiveDate::from_ymd_opt(year(self.year?)?, self.month?, self.day?),
        }
    }

    /// The microseconds since midnight, if the text has a time.
    pub fn time(&self) -> Option<i64> {
        const HALF: i64 = DAY_MICROS / 2;
        let micros = self.micros?;
        let of_half = |is_late: bool| (micros < HALF + HALF / 12).then_some(micros % HALF + i64::from(is_late) * HALF);
        self.is_afternoon.map_or(Some(micros), of_half)
    }

    /// The wall clock.
    pub fn local(&self) -> Option<NaiveDateTime> {
        let time = if self.micros.is_some() { self.time()? } else { 0 };
        self.date()?.and_time(NaiveTime::MIN).checked_add_signed(TimeDelta::microseconds(time))
    }
}
