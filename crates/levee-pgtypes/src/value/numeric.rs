//! Postgres's binary `numeric`: a count of digits, a weight, a sign and a scale, then digits in base 10,000.

use bytes::{BufMut, BytesMut};

const NEGATIVE: u16 = 0x4000;

pub(super) fn write(unscaled: i128, scale: i8, out: &mut BytesMut) {
    let scale = usize::from(scale.unsigned_abs());
    let text = format!("{:0>scale$}", unscaled.unsigned_abs());
    let (whole, fraction) = text.split_at(text.len() - scale);
    let (whole_width, fraction_width) = (whole.len().next_multiple_of(4), scale.next_multiple_of(4));
    let aligned = format!("{whole:0>whole_width$}{fraction:0<fraction_width$}");
    let digit = |chunk: &[u8]| chunk.iter().fold(0, |digit, figure| digit * 10 + u16::from(figure - b'0'));
    let digits: Vec<_> = aligned.as_bytes().chunks(4).map(digit).collect();
    let first = digits.iter().position(|digit| *digit != 0).unwrap_or(0);
    let significant = &digits[first..digits.iter().rposition(|digit| *digit != 0).map_or(0, |last| last + 1)];
    out.put_u16(significant.len() as u16);
    out.put_i16(if unscaled == 0 { 0 } else { (whole_width / 4) as i16 - 1 - first as i16 });
    out.put_u16(if unscaled < 0 { NEGATIVE } else { 0 });
    out.put_u16(scale as u16);
    significant.iter().for_each(|digit| out.put_u16(*digit));
}

/// The number as text. NaN and the infinities, which a DECIMAL cannot hold, are nothing.
pub(super) fn read(bytes: &[u8]) -> Option<String> {
    let (words, []) = bytes.as_chunks() else { return None };
    let words: Vec<_> = words.iter().map(|word| u16::from_be_bytes(*word)).collect();
    let [count, weight, sign @ (0 | NEGATIVE), scale, ref digits @ ..] = words[..] else { return None };
    if usize::from(count) != digits.len() || digits.iter().any(|digit| *digit > 9999) {
        return None;
    }
    let weight = i32::from(weight.cast_signed());
    let at = |power: i32| {
        format!("{:04}", usize::try_from(weight - power).ok().and_then(|index| digits.get(index)).unwrap_or(&0))
    };
    let whole: String = (0..=weight.max(0)).rev().map(at).collect();
    let fraction: String = (1..=i32::from(scale.div_ceil(4))).map(|place| at(-place)).collect();
    let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty()).unwrap_or("0");
    let (sign, point) = (if sign == NEGATIVE { "-" } else { "" }, if scale > 0 { "." } else { "" });
    Some(format!("{sign}{whole}{point}{}", &fraction[..usize::from(scale)]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_have_postgres_bytes_and_read_back() {
        let cases: [(i128, i8, &[u16], &str); 5] = [
            (0, 2, &[0, 0, 0, 2], "0.00"),
            (123_456_789, 3, &[3, 1, 0, 3, 12, 3456, 7890], "123456.789"),
            (-5, 6, &[1, 0xFFFE, NEGATIVE, 6, 500], "-0.000005"),
            (100_000_000, 0, &[1, 2, 0, 0, 1], "100000000"),
            (15, 1, &[2, 0, 0, 1, 1, 5000], "1.5"),
        ];
        for (unscaled, scale, words, text) in cases {
            let mut out = BytesMut::new();
            write(unscaled, scale, &mut out);
            assert_eq!(out, words.iter().flat_map(|word| word.to_be_bytes()).collect::<Vec<_>>(), "{text}");
            assert_eq!(read(&out).as_deref(), Some(text));
        }
    }
}
