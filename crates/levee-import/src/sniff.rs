//! How a CSV file separates its values and escapes its quotes, where the options do not say.
//!
//! A reading that is plainly right is taken: one under which the header names the wanted columns, or the only one that
//! cuts the first records evenly. If two cut them evenly, the file is refused. If none does, as when a title or a bad
//! row is among them, `csv-nose` finds the likeliest.

use levee_error::{Result, error};
use levee_schema::Field;

use crate::header::{Sample, title_lines};
use crate::{Dialect, Layout, Quoting, Records};

/// So many records have to be even.
const EVEN_RECORDS: usize = 10;
const SNIFFED_BYTES: usize = 16 << 10;
/// `csv-nose` would try these too, as delimiters or as a quote.
const NO_CANDIDATES: [char; 8] = [' ', '^', '~', '#', '&', '§', '/', '\''];

/// What is known of a file beforehand.
#[derive(Clone, Copy)]
pub struct Clues<'a> {
    /// Whether its first record names its columns.
    pub has_header: bool,
    /// The columns that it may name.
    pub columns: &'a [Field],
    /// Whether a first record with a value for each of them puts the options beyond doubt, as in Postgres's COPY.
    pub trusts_width: bool,
}

/// A dialect that the file may have, and its first records in that.
struct Reading {
    dialect: Dialect,
    spelled: &'static str,
    sample: Sample,
}

/// The dialect of a file that starts with `head`. Fails if it can be read in two.
pub fn sniff(head: &str, layout: &Layout, clues: Clues<'_>) -> Result<Dialect> {
    let escaped = |dialect: Dialect| if layout.guesses_escape { with_escape(head, dialect) } else { dialect };
    let reading = |(dialect, spelled)| {
        let mut dialect = escaped(dialect);
        dialect.is_padded |= layout.guesses_padding && clues.has_header && has_padded_header(head, &dialect);
        Reading { sample: Sample::of(head, 1, &dialect), dialect, spelled }
    };
    let start = &head[..head.floor_char_boundary(SNIFFED_BYTES)];
    let occurs = |(other, _): &(Dialect, _)| layout.guesses_delimiter && start.as_bytes().contains(&other.delimiter);
    let own = reading((layout.dialect.clone(), "','"));
    if clues.trusts_width && own.sample.widths().next() == Some(clues.columns.len()) {
        return Ok(own.dialect);
    }
    let rivals: Vec<_> = layout.dialect.lookalikes().filter(occurs).map(reading).collect();
    Ok(likeliest((&own, &rivals), start, layout, clues)?.dialect.clone())
}

fn likeliest<'r>(
    (own, rivals): (&'r Reading, &'r [Reading]),
    start: &str,
    layout: &Layout,
    clues: Clues<'_>,
) -> Result<&'r Reading> {
    let named = |reading: &&Reading| if clues.has_header { reading.sample.named_in_first(clues.columns) } else { 0 };
    // Of those that name equally many, the last is taken.
    if let Some(best) = rivals.iter().chain([own]).max_by_key(named).filter(|best| named(best) > 0) {
        return Ok(best);
    }
    let own_width = own.even_width();
    let mut even = rivals.iter().filter(|rival| rival.even_width() >= own_width.or(Some(2)));
    match (own_width.map(|_| own).or_else(|| even.next()), even.next()) {
        (Some(one), Some(other)) => {
            let (one, other) = (one.spelled, other.spelled);
            Err(error!(BadCopyData, "The values may be separated by {one} or by {other}.")
                .with_hint(format!("Set the option DELIMITER to {other} or to {one}.")))
        }
        (Some(only), None) => Ok(only),
        (None, _) if rivals.is_empty() => Ok(own),
        (None, _) => {
            let sniffed = csv_nose::Sniffer::new().sniff_bytes(start.replace(NO_CANDIDATES, "_").as_bytes());
            let is_sniffed = |rival: &&Reading| {
                sniffed.as_ref().is_ok_and(|found| found.dialect.delimiter == rival.dialect.delimiter)
            };
            Ok(rivals.iter().find(is_sniffed).filter(|rival| rival.is_a_table(layout, clues)).unwrap_or(own))
        }
    }
}

impl Reading {
    /// The number of values in each of the first records, if they have the same and that is more than one.
    fn even_width(&self) -> Option<usize> {
        let mut widths = self.sample.widths().take(EVEN_RECORDS);
        widths.next().filter(|first| *first > 1 && widths.all(|width| width == *first))
    }

    /// Whether it makes more of the file than a single column in which the delimiter happens to occur.
    fn is_a_table(&self, layout: &Layout, clues: Clues<'_>) -> bool {
        let is_cut = |width: usize| width > 1;
        match clues.has_header {
            true => {
                let has_title = || layout.skip_rows.is_none() && title_lines(&self.sample, clues.columns).is_some();
                self.sample.widths().next().is_some_and(is_cut) || has_title()
            }
            false => is_cut(self.sample.usual_width()),
        }
    }
}

/// The same dialect with a backslash before a quote, if fewer records are malformed so.
fn with_escape(head: &str, dialect: Dialect) -> Dialect {
    let Quoting::Quotes { quote, .. } = dialect.quoting else { return dialect };
    let malformed = |dialect: &Dialect| {
        let mut records = Records::new(head, 1, dialect);
        std::iter::from_fn(|| records.advance().then(|| records.fault.is_some())).filter(|is_bad| *is_bad).count()
    };
    let other = Dialect { quoting: Quoting::Quotes { quote, escape: b'\\' }, ..dialect.clone() };
    let may_escape = memchr::memmem::find(head.as_bytes(), &[b'\\', quote]).is_some();
    if may_escape && malformed(&other) < malformed(&dialect) { other } else { dialect }
}

/// Whether a space follows each delimiter of the header. No name starts with one, so it is how the file is written.
fn has_padded_header(head: &str, dialect: &Dialect) -> bool {
    let mut header = Records::new(head, 1, dialect);
    let is_padded = |name: &str| name.starts_with(' ');
    header.advance_to_row(false)
        && header.fields.len() > 1
        && header.written.split(char::from(dialect.delimiter)).skip(1).all(is_padded)
}
