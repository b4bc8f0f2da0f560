//! The three ways to spell a value, and how each spells a float.

use std::fmt::{Display, LowerExp, Write};

/// Whose spelling a value gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// As `CAST(… AS STRING)` gives it on Databricks: `3.0`, `true`, `[1, 2]`.
    Cast,
    /// As Postgres sends it: `3`, `t`, `{1,2}`. What Postgres has no type for is JSON.
    Postgres,
    /// As a value of JSON.
    Json,
}

pub(crate) fn put(value: impl Display, out: &mut String) {
    // Writing to a String cannot fail.
    write!(out, "{value}").ok();
}

/// A float as Spark writes it in JSON.
pub(crate) fn json_float<F: Into<f64> + Copy + Display + LowerExp>(value: F, out: &mut String) {
    float(value, 0, if value.into().is_finite() { Style::Cast } else { Style::Json }, out);
}

/// The shortest digits that read back as the same value. Postgres turns to an exponent past `digits`, Java past 7.
pub(crate) fn float<F: Into<f64> + Copy + Display + LowerExp>(value: F, digits: i32, style: Style, out: &mut String) {
    let wide: f64 = value.into();
    if !wide.is_finite() {
        let word = if wide.is_nan() { "NaN" } else { ["Infinity", "-Infinity"][usize::from(wide < 0.0)] };
        return if style == Style::Json { put(format_args!("\"{word}\""), out) } else { out.push_str(word) };
    }
    if style != Style::Cast && (0.001..100_000.0).contains(&wide.abs()) {
        return put(value, out);
    }
    let scientific = format!("{value:e}");
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    let exponent: i32 = exponent.parse().unwrap_or(0);
    let point = |number: &str| if number.contains('.') { "" } else { ".0" };
    match style {
        Style::Cast if (-3..7).contains(&exponent) => put(format_args!("{value}{}", point(&value.to_string())), out),
        Style::Cast => put(format_args!("{mantissa}{}E{exponent}", point(mantissa)), out),
        _ if (-4..digits).contains(&exponent) => put(value, out),
        _ => put(format_args!("{mantissa}e{exponent:+03}"), out),
    }
}
