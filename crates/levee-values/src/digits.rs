//! Rounding a number by the digits of its text, so that the float 2.675 rounds as it is written.

use levee_error::Result;

use crate::json::number_text;

/// Where a number between two others goes.
#[derive(Clone, Copy, Debug)]
pub enum Rounding {
    /// To the nearer, and of two to that further from zero.
    HalfUp,
    /// To the nearer, and of two to the even one.
    HalfEven,
    /// To the greater.
    Ceiling,
    /// To the lesser.
    Floor,
}

/// The digits before and after the point of a number such as `-1.005`, rounded to so many places.
pub(crate) fn rounded(number: &str, places: usize, rounding: Rounding) -> (String, String) {
    let unsigned = number.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let mut digits = format!("0{whole}{fraction}{}", "0".repeat(places + 1)).into_bytes();
    let dropped = digits.split_off(1 + whole.len() + places);
    let has_any = |digits: &[u8]| digits.iter().any(|digit| *digit != b'0');
    let grows = match rounding {
        Rounding::HalfEven if dropped[0] == b'5' && !has_any(&dropped[1..]) => digits[digits.len() - 1] % 2 == 1,
        Rounding::HalfUp | Rounding::HalfEven => dropped[0] >= b'5',
        Rounding::Ceiling => has_any(&dropped) && !number.starts_with('-'),
        Rounding::Floor => has_any(&dropped) && number.starts_with('-'),
    };
    if let Some(last) = digits.iter().rposition(|digit| *digit != b'9').filter(|_| grows) {
        digits[last] += 1;
        digits[last + 1..].fill(b'0');
    }
    let (whole, fraction) = digits.split_at(digits.len() - places);
    (String::from_utf8_lossy(whole).trim_start_matches('0').into(), String::from_utf8_lossy(fraction).into())
}

/// A number with exactly so many places, or with so many zeros before its point if that is negative. NaN and the
/// infinities stay.
pub fn round_text(number: &str, places: i16, rounding: Rounding) -> Result<String> {
    if !number.ends_with(|last: char| last.is_ascii_digit()) {
        return Ok(number.to_owned());
    }
    let (whole, _) = rounded(&number_text(number, places.into())?, 0, rounding);
    number_text(&format!("{}0{whole}", if number.starts_with('-') { "-" } else { "" }), -isize::from(places))
}

/// Microseconds, with their seconds rounded to so many places.
pub fn round_micros(micros: i64, places: u32) -> i64 {
    let step = 10_i64.pow(6_u32.saturating_sub(places));
    micros.saturating_add(step / 2).div_euclid(step).saturating_mul(step)
}
