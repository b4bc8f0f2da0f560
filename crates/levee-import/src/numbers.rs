//! The digits of written numbers, which tell the types that would give them back unchanged.

use levee_schema::DataType;

/// A DOUBLE gives back any number of so many significant digits.
const SAFE_DIGITS: usize = 15;
/// And does so up to this power of ten, either way.
const SAFE_EXPONENT: i64 = 300;

/// A number such as `-12.50` or `3e-2`, without its sign.
pub(crate) struct Literal<'a> {
    whole: &'a str,
    fraction: &'a str,
    exponent: i64,
}

/// What the numbers of a column need.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Needs {
    whole_digits: i64,
    scale: i64,
    /// Whether a DOUBLE would change one of them.
    is_beyond_double: bool,
    /// Whether one is NaN or infinite.
    pub has_non_finite: bool,
}

/// Whether a text is NaN or an infinity, in any language's spelling.
pub(crate) fn is_non_finite(text: &str) -> bool {
    let word = text.trim_start_matches(['-', '+']);
    ["nan", "inf", "infinity"].iter().any(|known| word.eq_ignore_ascii_case(known))
}

impl<'a> Literal<'a> {
    pub(crate) fn of(text: &'a str) -> Option<Self> {
        let digits = |text: &'a str| text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let (whole, rest) = digits(text.strip_prefix(['-', '+']).unwrap_or(text));
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), digits);
        let exponent = if rest.is_empty() { 0 } else { rest.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into() };
        (whole.len() + fraction.len() > 0).then_some(Self { whole, fraction, exponent })
    }

    fn digits(&self) -> impl DoubleEndedIterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes())
    }

    /// Whether it is written as `007` is.
    pub(crate) fn is_padded(&self) -> bool {
        self.whole.len() > 1 && self.whole.starts_with('0')
    }

    pub(crate) fn is_zero(&self) -> bool {
        self.digits().all(|digit| digit == b'0')
    }

    /// Whether it has no digit but zeros after so many decimal places.
    pub(crate) fn fits_scale(&self, scale: u8) -> bool {
        let excess = self.scale() - i64::from(scale);
        excess <= 0 || self.digits().rev().take(excess as usize).all(|digit| digit == b'0')
    }

    fn scale(&self) -> i64 {
        self.fraction.len() as i64 - self.exponent
    }

    /// The digits before the point, from the first that is not zero. It is negative for a number below 0.1.
    fn magnitude(&self) -> i64 {
        self.whole.len() as i64 + self.exponent - self.digits().take_while(|digit| *digit == b'0').count() as i64
    }

    fn significant_digits(&self) -> Vec<u8> {
        let mut digits: Vec<_> = self.digits().skip_while(|digit| *digit == b'0').collect();
        digits.truncate(digits.iter().rposition(|digit| *digit != b'0').map_or(0, |last| last + 1));
        digits
    }
}

impl Needs {
    /// `text` is the literal as it is written.
    pub(crate) fn observe(&mut self, number: &Literal<'_>, text: &str) {
        let magnitude = number.magnitude();
        self.whole_digits = self.whole_digits.max(magnitude);
        self.scale = self.scale.max(number.scale());
        let is_safe = number.whole.len() + number.fraction.len() <= SAFE_DIGITS && magnitude.abs() <= SAFE_EXPONENT;
        if !is_safe && !self.is_beyond_double {
            let printed = format!("{:e}", text.parse::<f64>().unwrap_or(f64::NAN));
            self.is_beyond_double =
                Literal::of(&printed).is_none_or(|back| back.significant_digits() != number.significant_digits());
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.whole_digits = self.whole_digits.max(other.whole_digits);
        self.scale = self.scale.max(other.scale);
        self.is_beyond_double |= other.is_beyond_double;
        self.has_non_finite |= other.has_non_finite;
    }

    /// DOUBLE if that changes none of the numbers, and else an exact type.
    pub(crate) fn fraction_type(&self) -> DataType {
        if self.is_beyond_double { self.exact_type() } else { DataType::Double }
    }

    pub(crate) fn exact_type(&self) -> DataType {
        match self.whole_digits + self.scale <= DataType::MAX_PRECISION.into() && !self.has_non_finite {
            true => DataType::Decimal(DataType::MAX_PRECISION, self.scale as u8),
            false => DataType::String,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_is_double_only_if_that_gives_each_number_back() {
        let cases: [(&[&str], DataType); 6] = [
            (&["0.30000000000000004", "1e300", "1.50000000000000000000", "0.0"], DataType::Double),
            (&["0.5", "9007199254740993"], DataType::Decimal(38, 1)),
            (&["99999999999999.99"], DataType::Decimal(38, 2)),
            (&["0.10000000000000001", "1e2"], DataType::Decimal(38, 17)),
            (&["0.10000000000000001", "1e30"], DataType::String),
            (&["1e400"], DataType::String),
        ];
        for (texts, expected) in cases {
            let mut needs = Needs::default();
            texts.iter().for_each(|text| needs.observe(&Literal::of(text).unwrap(), text));
            assert_eq!(needs.fraction_type(), expected, "{texts:?}");
        }
    }
}
