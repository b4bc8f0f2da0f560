//! Java's date patterns, as Spark has them. A field is a run of one letter, whose length picks its form.

use std::fmt::Write;

use chrono::format::{Item, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{Datelike, NaiveDateTime, Timelike};
use levee_error::{Result, error, refuse};

use crate::Place;
use crate::zones::offset_seconds;

/// The fields that strftime has, each with its letter there.
const STRFTIME: &str = "y=Y yy=y yyy=Y yyyy=Y M=-m MM=m MMM=b MMMM=B L=-m LL=m LLL=b LLLL=B d=-d dd=d D=-j DDD=j E=a \
                        EE=a EEE=a EEEE=A H=-H HH=H h=-I hh=I m=-M mm=M s=-S ss=S a=p";

#[derive(Clone, Debug)]
pub(super) enum Part {
    Strftime(Vec<Item<'static>>),
    /// Any other field: its letter, and how often that is written.
    Own(char, usize),
}

pub(super) fn parts(pattern: &str) -> Result<Vec<Part>> {
    let (mut parts, mut rest) = (Vec::new(), pattern);
    let literal = |text: &str| Part::Strftime(vec![Item::OwnedLiteral(text.into())]);
    while let Some(letter) = rest.chars().next() {
        let (run, after) = rest.split_at(rest.len() - rest.trim_start_matches(letter).len());
        let known = STRFTIME.split_whitespace().find_map(|pair| pair.strip_prefix(run)?.strip_prefix('='));
        let part;
        (part, rest) = match (letter, run.len()) {
            ('\'', 2..) => (literal("'"), &rest[2..]),
            ('\'', _) => after.split_once('\'').map_or((literal(after), ""), |(text, after)| (literal(text), after)),
            (' ', _) => (Part::Strftime(vec![Item::OwnedSpace(run.into())]), after),
            _ if let Some(field) = known => {
                let items = StrftimeItems::new(&format!("%{field}")).parse_to_owned();
                (Part::Strftime(items.map_err(|cause| error!(Internal, "{cause}"))?), after)
            }
            ('S', ..=9) | ('Q' | 'q' | 'X' | 'x' | 'Z' | 'G' | 'z', ..=3) | ('k' | 'K', ..=2) | ('F', 1) => {
                (Part::Own(letter, run.len()), after)
            }
            _ if letter.is_ascii_alphabetic() || "[]{}#".contains(letter) => {
                refuse!(Unsupported, "Levee knows no date pattern that starts like `{rest}`.")
            }
            _ => (literal(run), after),
        };
        parts.push(part);
    }
    Ok(parts)
}

pub(super) fn print(parts: &[Part], local: NaiveDateTime, zone: Option<(i32, Option<String>)>) -> Result<String> {
    let mut text = String::new();
    for part in parts {
        let written = match (part, &zone) {
            (Part::Strftime(items), _) => write!(text, "{}", local.format_with_items(items.iter())),
            (Part::Own('S', digits), _) => text.write_str(&format!("{:09}", local.nanosecond())[..*digits]),
            (Part::Own('Q' | 'q', 3), _) => write!(text, "Q{}", local.quarter()),
            (&Part::Own('Q' | 'q', width), _) => write!(text, "{:0width$}", local.quarter()),
            (&Part::Own('k', width), _) => write!(text, "{:0width$}", (local.hour() + 23) % 24 + 1),
            (&Part::Own('K', width), _) => write!(text, "{:0width$}", local.hour() % 12),
            (Part::Own('F', _), _) => write!(text, "{}", local.day0() % 7 + 1),
            (Part::Own('G', _), _) => text.write_str(if local.year() > 0 { "AD" } else { "BC" }),
            (Part::Own('z', _), Some((_, Some(name)))) => text.write_str(name),
            (Part::Own('X', _), Some((0, _))) => text.write_str("Z"),
            (&Part::Own(letter, length), Some((east, _))) => {
                let (sign, hours, minutes) =
                    (if *east < 0 { '-' } else { '+' }, east.abs() / 3600, east.abs() / 60 % 60);
                match (letter, length) {
                    ('X' | 'x', 3) | ('z', _) => write!(text, "{sign}{hours:02}:{minutes:02}"),
                    ('X' | 'x', 1) if minutes == 0 => write!(text, "{sign}{hours:02}"),
                    _ => write!(text, "{sign}{hours:02}{minutes:02}"),
                }
            }
            (Part::Own(letter, _), None) => {
                refuse!(InvalidValue, "A wall clock has no zone for the pattern `{letter}`.")
            }
        };
        written.map_err(|cause| error!(InvalidValue, "{cause}"))?;
    }
    Ok(text)
}

pub(super) fn parse(parts: &[Part], mut text: &str) -> Result<(NaiveDateTime, Option<Place>), String> {
    let (mut parsed, mut place) = (Parsed::new(), None);
    let failed = |cause: chrono::ParseError| cause.to_string();
    for part in parts {
        let mut take = |most: usize, fits: fn(char) -> bool| {
            let length = text.chars().take(most).take_while(|sign| sign.is_ascii() && fits(*sign)).count();
            let taken;
            (taken, text) = text.split_at(length);
            taken
        };
        match *part {
            Part::Strftime(ref items) => text = parse_and_remainder(&mut parsed, text, items.iter()).map_err(failed)?,
            Part::Own('S', most) => {
                let digits = Some(take(most, char::is_numeric)).filter(|digits| !digits.is_empty());
                let nanos = digits.and_then(|digits| format!("{digits:0<9}").parse().ok());
                parsed.set_nanosecond(nanos.ok_or("a fraction of a second is missing")?).map_err(failed)?;
            }
            Part::Own(letter @ ('k' | 'K'), _) => {
                let hour: i64 = take(2, char::is_numeric).parse().map_err(|_| "the hour is missing")?;
                match (letter, hour) {
                    ('k', 1..=24) => parsed.set_hour(hour % 24).map_err(failed)?,
                    ('K', 0..12) => parsed.set_hour12((hour + 11) % 12 + 1).map_err(failed)?,
                    _ => return Err("the hour is out of range".into()),
                }
            }
            Part::Own('X' | 'x' | 'Z', _) => {
                let written = take(6, |sign| "Z+-:0123456789".contains(sign));
                let east = if written == "Z" { Some(0) } else { offset_seconds(written) };
                place = Some(Place::Offset(east.ok_or("the offset is missing")?));
            }
            Part::Own(letter, _) => return Err(format!("`{letter}` is only for printing")),
        }
    }
    if !text.is_empty() {
        return Err(format!("'{text}' is left over"));
    }
    // What the pattern leaves out is the first of its kind. Setting a field that it gave fails, and changes nothing.
    let _ = (parsed.set_minute(0), parsed.set_second(0), parsed.hour_mod_12().is_none().then(|| parsed.set_hour(0)));
    let _ = (parsed.set_ampm(false), parsed.ordinal().is_none().then(|| (parsed.set_month(1), parsed.set_day(1))));
    let _ = parsed.year_mod_100().is_none().then(|| parsed.set_year(1970));
    Ok((parsed.to_naive_datetime_with_offset(0).map_err(failed)?, place))
}
