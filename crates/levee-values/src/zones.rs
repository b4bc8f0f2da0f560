//! Time zones as Postgres reads them inside a value: a name in any case, an abbreviation, or POSIX's `GMT+8`.

use chrono::{DateTime, FixedOffset, NaiveDateTime, Offset, TimeDelta, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};

use crate::time::{Clock, Zone};

/// For each offset in minutes east, the abbreviations that always mean it.
const FIXED: [(i32, &str); 29] = [
    (-600, "hst"),
    (-540, "akst"),
    (-480, "akdt pst"),
    (-420, "mst pdt"),
    (-360, "cst mdt"),
    (-300, "cdt cot est pet"),
    (-240, "ast bot edt"),
    (-210, "nst"),
    (-180, "adt brt uyt"),
    (-150, "ndt"),
    (-120, "brst"),
    (0, "gmt uct ut utc wet z zulu"),
    (60, "bst cet met mez wat wetdst"),
    (120, "cest cetdst eet ist mest mesz metdst sast"),
    (180, "eat eest eetdst idt"),
    (210, "irt"),
    (240, "msd mut"),
    (270, "aft"),
    (300, "pkt"),
    (345, "npt"),
    (390, "mmt"),
    (420, "ict"),
    (480, "awst hkt myt pht"),
    (540, "jst kst"),
    (570, "acst"),
    (600, "aest"),
    (660, "aedt"),
    (720, "nzst"),
    (780, "nzdt"),
];

/// The abbreviations whose offset has changed, each with the zone that tells it.
const CHANGING: [(&str, Tz); 5] = [
    ("clt", Tz::America__Santiago),
    ("msk", Tz::Europe__Moscow),
    ("sgt", Tz::Asia__Singapore),
    ("vet", Tz::America__Caracas),
    ("vlat", Tz::Asia__Vladivostok),
];

/// A zone under Postgres's rules.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    /// So many seconds east of Greenwich.
    Offset(i32),
    /// One whose offset changes.
    Named(Tz),
    /// An abbreviation, which means the offset that this zone has just then.
    Current(Tz),
}

/// The seconds of `+8`, `-0800` or `+05:30:15`.
pub(crate) fn offset_seconds(text: &str) -> Option<i32> {
    let digits = text.trim_start_matches(['+', '-']).trim_start();
    let parts: Vec<i32> = digits.split(':').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let [hours, minutes, seconds] = match parts[..] {
        [both] if digits.len() > 2 => [both / 100, both % 100, 0],
        [hours] => [hours, 0, 0],
        [hours, minutes] => [hours, minutes, 0],
        _ => parts.try_into().ok()?,
    };
    let is_valid = (0..16).contains(&hours) && (0..60).contains(&minutes) && (0..60).contains(&seconds);
    is_valid.then(|| ((hours * 60 + minutes) * 60 + seconds) * if text.starts_with('-') { -1 } else { 1 })
}

impl Place {
    /// The zone of a name. An offset in a name counts westwards, as POSIX has it.
    pub fn named(name: &str) -> Option<Self> {
        let is_it = |other: &str| other.eq_ignore_ascii_case(name);
        let fixed =
            FIXED.iter().find(|(_, names)| names.split(' ').any(is_it)).map(|(east, _)| Self::Offset(east * 60));
        let changing = || CHANGING.iter().find(|(short, _)| is_it(short)).map(|(_, zone)| Self::Current(*zone));
        let named = || TZ_VARIANTS.iter().find(|zone| is_it(zone.name())).copied().map(Self::Named);
        let west = || offset_seconds(name.trim_start_matches(|letter: char| letter.is_ascii_alphabetic()));
        fixed.or_else(changing).or_else(named).or_else(|| Some(Self::Offset(-west()?)))
    }

    /// A connection's zone.
    pub fn of(zone: &Zone) -> Self {
        let offset = || Self::Offset(Clock::at(zone).ok().and_then(|clock| clock.offset(0)).unwrap_or(0));
        zone.label().parse().map_or_else(|_| offset(), Self::Named)
    }

    /// The instant that a wall clock shows. A repeated time is the later one; a skipped one counts from before the gap.
    pub fn micros(self, local: NaiveDateTime) -> Option<i64> {
        let offset = match self {
            Self::Offset(seconds) => FixedOffset::east_opt(seconds)?,
            Self::Current(zone) => {
                let instant = DateTime::from_timestamp_micros(Self::Named(zone).micros(local)?)?;
                zone.offset_from_utc_datetime(&instant.naive_utc()).fix()
            }
            Self::Named(zone) => {
                let at = |local| zone.offset_from_local_datetime(&local).latest();
                at(local).or_else(|| at(local.checked_sub_signed(TimeDelta::days(1))?))?.fix()
            }
        };
        Some(local.checked_sub_offset(offset)?.and_utc().timestamp_micros())
    }

    /// The seconds east at an instant, and the abbreviation then.
    pub fn at(self, utc: NaiveDateTime) -> (i32, Option<String>) {
        match self {
            Self::Offset(seconds) => (seconds, None),
            Self::Named(zone) | Self::Current(zone) => {
                let offset = zone.offset_from_utc_datetime(&utc);
                (offset.fix().local_minus_utc(), Some(offset.to_string()))
            }
        }
    }
}
