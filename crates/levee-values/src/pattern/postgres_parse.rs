//! Postgres's `to_timestamp` by a pattern.
//!
//! Unless the pattern has `FX`, spaces around a field are passed over, and any separator stands for any other or none.

use std::collections::BTreeMap;

use chrono::{Days, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Weekday};

use super::postgres::{Field, Part};
use crate::Place;
use crate::calendar::{MONTHS, WEEKDAYS, of_julian_day, roman};

type Outcome<T> = Result<T, String>;

const WORDS: [&str; 14] =
    ["MONTH", "MON", "DAY", "DY", "RM", "AM", "PM", "A.M.", "P.M.", "AD", "BC", "A.D.", "B.C.", "FX"];

struct Reader<'t> {
    whole: &'t str,
    rest: &'t str,
    is_exact: bool,
    /// How many more characters were passed over since the last field than the pattern has there.
    spare: isize,
    /// What the fields have said, each under the usual name of its kind.
    said: BTreeMap<&'static str, i64>,
}

fn is_separator(sign: char) -> bool {
    sign.is_whitespace() || sign.is_ascii_punctuation()
}

pub(super) fn parse(parts: &[Part], text: &str, lenient: bool) -> Outcome<(NaiveDateTime, Option<Place>)> {
    let mut reader = Reader { whole: text, rest: text, is_exact: false, spare: 0, said: BTreeMap::new() };
    for (at, part) in parts.iter().enumerate() {
        let is_field = matches!(part, Part::Field(_));
        reader.is_exact |= matches!(part, Part::Field(field) if field.name == "FX");
        if reader.rest.is_empty() && is_field && !lenient {
            return Err("it ends too soon".into());
        } else if reader.rest.is_empty() {
            continue;
        } else if is_field || at == 0 {
            reader.skip_spaces();
        }
        match part {
            Part::Text(sign, is_quoted) => reader.skip(is_separator(*sign) && !is_quoted),
            Part::Field(field) => {
                let runs_on = match parts.get(at + 1) {
                    Some(Part::Field(next)) => !WORDS.contains(&&next.name[..]) && next.name != "TZH",
                    Some(Part::Text(sign, _)) => sign.is_ascii_digit(),
                    None => false,
                };
                reader.field(field, runs_on && !field.is_tight && field.ordinal.is_none())?;
                reader.spare = 0;
                reader.skip_spaces();
            }
        }
    }
    if !lenient && !reader.rest.trim().is_empty() {
        return Err(format!("'{}' is left over", reader.rest));
    }
    let local =
        reader.date().zip(reader.time()).and_then(|(day, time)| day.and_time(NaiveTime::MIN).checked_add_signed(time));
    Ok((local.ok_or("a field is out of range")?, reader.place()?))
}

impl<'t> Reader<'t> {
    fn advance(&mut self, bytes: usize) -> &'t str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.ceil_char_boundary(bytes));
        taken
    }

    fn skip_spaces(&mut self) {
        while !self.is_exact && self.rest.starts_with(char::is_whitespace) {
            self.advance(1);
            self.spare += 1;
        }
    }

    /// Passes what stands in the place of one character of the pattern.
    fn skip(&mut self, is_a_separator: bool) {
        let is_absent = if is_a_separator { !self.rest.starts_with(is_separator) } else { self.spare > 0 };
        if is_absent && !self.is_exact {
            self.spare -= 1;
        } else {
            self.advance(1);
        }
    }

    fn say(&mut self, what: &'static str, value: i64) -> Outcome<()> {
        match self.said.insert(what, value) {
            Some(earlier) if earlier != value && earlier != 0 => Err(format!("it has two values for {what}")),
            _ => Ok(()),
        }
    }

    /// The position of the word that comes next, among these.
    fn one_of<W: AsRef<str>>(&mut self, name: &str, words: impl IntoIterator<Item = W>) -> Outcome<i64> {
        let is_next = |word: &str| self.rest.get(..word.len()).is_some_and(|next| next.eq_ignore_ascii_case(word));
        let found =
            (0..).zip(words).filter(|(_, word)| is_next(word.as_ref())).max_by_key(|(_, word)| word.as_ref().len());
        let (position, word) = found.ok_or_else(|| format!("'{}' is no value for {name}", self.rest))?;
        self.advance(word.as_ref().len());
        Ok(position)
    }

    /// A number and its length. If another `runs_on` from it, it has exactly its width.
    fn number(&mut self, name: &str, width: usize, runs_on: bool) -> Outcome<(i64, usize)> {
        self.rest = self.rest.trim_start();
        let sign = usize::from(self.rest.starts_with(['+', '-']));
        let length = sign + self.rest[sign..].bytes().take_while(u8::is_ascii_digit).count();
        let taken = if runs_on && length < width { "" } else { self.advance(if runs_on { width } else { length }) };
        let value: i32 = taken.parse().map_err(|_| format!("'{taken}{}' is no value for {name}", self.rest))?;
        Ok((value.into(), taken.len()))
    }

    fn field(&mut self, field: &Field, runs_on: bool) -> Outcome<()> {
        let name = &field.name[..];
        let (what, value) = match name {
            "FX" => return Ok(()),
            "TZ" | "OF" => return Err(format!("{name} is only for printing")),
            "MONTH" => ("MM", self.one_of(name, MONTHS)? + 1),
            "MON" => ("MM", self.one_of(name, MONTHS.map(|month| &month[..3]))? + 1),
            "RM" => ("MM", self.one_of(name, (1..=12).map(roman))? + 1),
            "DAY" => ("D", self.one_of(name, WEEKDAYS)? + 1),
            "DY" => ("D", self.one_of(name, WEEKDAYS.map(|day| &day[..3]))? + 1),
            "AM" | "PM" => ("PM", self.one_of(name, ["AM", "PM"])?),
            "A.M." | "P.M." => ("PM", self.one_of(name, ["A.M.", "P.M."])?),
            "AD" | "BC" => ("BC", self.one_of(name, ["AD", "BC"])?),
            "A.D." | "B.C." => ("BC", self.one_of(name, ["A.D.", "B.C."])?),
            "TZH" => {
                // The minus may have been passed over as a separator.
                let was_minus = self.spare > 0 && self.whole[..self.whole.len() - self.rest.len()].ends_with('-');
                let sign = self.one_of(name, ["+", "-"]).unwrap_or(was_minus.into());
                self.say("west", sign)?;
                ("TZH", self.number(name, 2, runs_on)?.0)
            }
            "Y,YYY" => {
                let thousands = self.number(name, 0, false)?.0;
                self.one_of(name, [","])?;
                ("YYYY", thousands * 1000 + self.number(name, 3, true)?.0)
            }
            _ => self.numeric_field(name, runs_on)?,
        };
        self.advance(if field.ordinal.is_some() { 2 } else { 0 });
        self.say(what, value)
    }

    fn numeric_field(&mut self, name: &str, runs_on: bool) -> Outcome<(&'static str, i64)> {
        const PLAIN: [&str; 13] = ["CC", "Q", "MM", "WW", "IW", "W", "DDD", "IDDD", "DD", "D", "MI", "SS", "J"];
        let places = name.strip_prefix("FF").and_then(|digit| digit.parse().ok());
        let width = match name {
            "ID" => 1,
            "HH24" | "HH12" | "TZM" => 2,
            "MS" | "IDDD" => 3,
            "US" => 6,
            _ => places.unwrap_or(name.len()),
        };
        let (value, length) = self.number(name, width, runs_on)?;
        Ok(match name {
            _ if let Some(plain) = PLAIN.iter().find(|plain| **plain == name) => (plain, value),
            "ID" => ("D", value % 7 + 1),
            "HH24" => ("HH24", value),
            "HH12" | "HH" => ("HH12", value),
            "SSSS" | "SSSSS" => ("SSSS", value),
            "TZM" => ("TZM", value),
            "MS" => ("MS", value * 10_i64.pow(3 - length.min(3) as u32)),
            _ if name == "US" || places.is_some() => {
                let step = 10_i64.pow(6 - places.unwrap_or(6) as u32);
                ("US", (value * 10_i64.pow(6 - length.min(6) as u32) + step / 2) / step * step)
            }
            // A year of few digits is the one nearest to 2020.
            _ if width < 4 && length < 4 => {
                self.say("short year", 1)?;
                let is_recent = value < 70 || (100..520).contains(&value);
                (
                    "YYYY",
                    value
                        + if is_recent {
                            2000
                        } else if value < 100 {
                            1900
                        } else {
                            1000
                        },
                )
            }
            _ => ("YYYY", value),
        })
    }

    /// A field that has said more than nothing.
    fn get(&self, what: &str) -> Option<i64> {
        self.said.get(what).copied().filter(|value| *value != 0)
    }

    fn year(&self) -> i64 {
        let sign = if self.get("BC").is_some() { -1 } else { 1 };
        match (self.get("YYYY"), self.get("CC").map(|century| century * sign)) {
            (Some(year), Some(century)) if self.get("short year").is_some() => match year % 100 {
                0 => century * 100 + i64::from(century < 0),
                within if century > 0 => (century - 1) * 100 + within,
                within => (century + 1) * 100 - within + 1,
            },
            (Some(year), _) => year * sign + i64::from(year * sign < 0),
            (None, Some(century)) => (century - i64::from(century > 0)) * 100 + 1,
            (None, None) => 0,
        }
    }

    fn date(&self) -> Option<NaiveDate> {
        let (year, get) = (self.year().try_into().ok()?, |what| self.get(what).map(|value| value as u32));
        let of_iso_year = |days: u32| {
            NaiveDate::from_isoywd_opt(year, 1, Weekday::Mon)?
                .checked_add_days(Days::new(Some(days).filter(|days| *days < 371)?.into()))
        };
        let first_of = |week: u32| (week - 1).saturating_mul(7);
        match (get("J"), get("IW"), get("IDDD"), get("DDD").or(get("WW").map(|week| first_of(week).saturating_add(1))))
        {
            (Some(number), ..) => of_julian_day(number.cast_signed()),
            (_, Some(week), ..) => {
                of_iso_year(first_of(week).checked_add(get("D").map_or(0, |day| (day % 7 + 5) % 7))?)
            }
            (_, _, Some(day), _) => of_iso_year(day - 1),
            (.., Some(day)) if get("MM").is_none() || get("DD").is_none() => NaiveDate::from_yo_opt(year, day),
            _ => {
                let day = get("W").map(|week| first_of(week).saturating_add(1)).or(get("DD"));
                NaiveDate::from_ymd_opt(year, get("MM").unwrap_or(1), day.unwrap_or(1))
            }
        }
    }

    fn time(&self) -> Option<TimeDelta> {
        let since_midnight = self.get("SSSS").unwrap_or(0);
        let mut hour = self.get("HH24").or(self.get("HH12")).unwrap_or(since_midnight / 3600);
        if self.said.contains_key("HH12") || self.said.contains_key("PM") {
            hour = Some(hour).filter(|hour| (1..=12).contains(hour))? % 12 + self.get("PM").map_or(0, |_| 12);
        }
        let minute = self.get("MI").unwrap_or(since_midnight / 60 % 60);
        let second = self.get("SS").unwrap_or(since_midnight % 60);
        let micros = self.get("MS").unwrap_or(0) * 1000 + self.get("US").unwrap_or(0);
        let limits = [(hour, 24), (minute, 60), (second, 60), (micros, 1_000_001)];
        let whole = TimeDelta::microseconds(micros) + TimeDelta::seconds((hour * 60 + minute) * 60 + second);
        limits.iter().all(|(value, limit)| (0..*limit).contains(value)).then_some(whole)
    }

    fn place(&self) -> Outcome<Option<Place>> {
        let (hours @ 0..16, minutes @ 0..60) = (self.get("TZH").unwrap_or(0), self.get("TZM").unwrap_or(0)) else {
            return Err("the offset is out of range".into());
        };
        let east = (hours * 60 + minutes) as i32 * if self.get("west").is_some() { -60 } else { 60 };
        Ok(["TZH", "TZM"].iter().any(|field| self.said.contains_key(field)).then_some(Place::Offset(east)))
    }
}
