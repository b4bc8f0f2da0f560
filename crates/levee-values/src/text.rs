//! Values as text. The type is looked at once for a column, not once for a cell.

use arrow::array::{Array, ArrayRef, AsArray, StringArray, StringBuilder};
use arrow::datatypes::*;
use chrono::Timelike;
use chrono::{Datelike, NaiveDate};
use levee_error::Result;

use crate::entries;
use crate::interval::{interval_text, time_text};
use crate::standard::standard;
use crate::style::{Style, float, put};
use crate::time::{rules, wall_clock};

/// Appends the text of the value in a row, which must not be NULL.
pub type Writer = Box<dyn Fn(usize, &mut String) + Send>;

/// One value, for a message.
pub fn render(array: &ArrayRef, row: usize, style: Style) -> Result<String> {
    let mut text = String::new();
    or_null(&array.slice(row, 1), style, "NULL")?(0, &mut text);
    Ok(text)
}

/// Each value of an array. A NULL stays NULL.
pub fn render_all(array: &ArrayRef, style: Style) -> Result<StringArray> {
    let (write, mut texts, mut text) = (writer(array, style)?, StringBuilder::new(), String::new());
    let nulls = array.logical_nulls();
    for row in 0..array.len() {
        text.clear();
        texts.append_option(
            nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| write(row, &mut text)).map(|()| &text),
        );
    }
    Ok(texts.finish())
}

/// Prepares to write the values of an array.
pub fn writer(array: &ArrayRef, style: Style) -> Result<Writer> {
    let array = standard(array)?;
    let bare = match array.data_type() {
        DataType::Null => return Ok(Box::new(|_, _| ())),
        DataType::Struct(_) if crate::is_variant(array.data_type()) => {
            let texts = crate::variant::variant_texts(&array)?;
            return Ok(Box::new(move |row, out| out.push_str(texts.value(row))));
        }
        DataType::Struct(_) => return structs(&array, style),
        DataType::Map(..) => return maps(&array, style),
        nested if nested.is_nested() => return lists(&array, style),
        DataType::Boolean => {
            let (values, words) = (array.as_boolean().clone(), ["false", "true", "f", "t"]);
            let words = if style == Style::Postgres { [words[2], words[3]] } else { [words[0], words[1]] };
            return Ok(Box::new(move |row, out| out.push_str(words[usize::from(values.value(row))])));
        }
        DataType::Int8 => return Ok(each::<Int8Type>(&array, whole)),
        DataType::Int16 => return Ok(each::<Int16Type>(&array, whole)),
        DataType::Int32 => return Ok(each::<Int32Type>(&array, whole)),
        DataType::Int64 => return Ok(each::<Int64Type>(&array, whole)),
        DataType::Float32 => return Ok(each::<Float32Type>(&array, move |v, out| float(v, 6, style, out))),
        DataType::Float64 => return Ok(each::<Float64Type>(&array, move |v, out| float(v, 15, style, out))),
        &DataType::Decimal128(_, scale) => {
            return Ok(each::<Decimal128Type>(&array, move |v, out| decimal(v, scale, out)));
        }
        DataType::Date32 => each::<Date32Type>(&array, |days, out| match NaiveDate::from_epoch_days(days) {
            Some(day) => date(day, out),
            None => out.push_str(if days < 0 { "-infinity" } else { "infinity" }),
        }),
        DataType::Timestamp(_, zone) => timestamps(&array, zone.as_deref(), style)?,
        DataType::Time64(_) => {
            each::<Time64MicrosecondType>(&array, |micros, out| out.push_str(&time_text(micros.unsigned_abs())))
        }
        DataType::Interval(_) => {
            each::<IntervalMonthDayNanoType>(&array, |span, out| out.push_str(&interval_text(span)))
        }
        DataType::Binary => {
            let values = array.as_binary::<i32>().clone();
            Box::new(move |row, out: &mut String| match style {
                Style::Cast => out.push_str(&String::from_utf8_lossy(values.value(row))),
                _ => {
                    out.push_str("\\x");
                    values.value(row).iter().for_each(|byte| put(format_args!("{byte:02x}"), out));
                }
            })
        }
        _ => {
            let values = array.as_string::<i32>().clone();
            Box::new(move |row, out: &mut String| out.push_str(values.value(row)))
        }
    };
    Ok(if style == Style::Json { json_string(bare) } else { bare })
}

fn whole(value: impl itoa::Integer, out: &mut String) {
    out.push_str(itoa::Buffer::new().format(value));
}

fn two_digits(before: char, value: u32, out: &mut String) {
    out.push(before);
    out.push(char::from(b'0' + (value / 10 % 10) as u8));
    out.push(char::from(b'0' + (value % 10) as u8));
}

fn decimal(unscaled: i128, scale: i8, out: &mut String) {
    let (Ok(small), Ok(places @ 1..)) = (u64::try_from(unscaled.unsigned_abs()), usize::try_from(scale)) else {
        return out.push_str(&Decimal128Type::format_decimal(unscaled, 39, scale));
    };
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(small);
    let (before, after) = digits.split_at(digits.len().saturating_sub(places));
    if unscaled < 0 {
        out.push('-');
    }
    out.push_str(if before.is_empty() { "0" } else { before });
    out.push('.');
    (after.len()..places).for_each(|_| out.push('0'));
    out.push_str(after);
}

fn date(day: NaiveDate, out: &mut String) {
    if !(1000..=9999).contains(&day.year()) {
        return put(day, out);
    }
    whole(day.year(), out);
    two_digits('-', day.month(), out);
    two_digits('-', day.day(), out);
}

fn each<T: ArrowPrimitiveType>(array: &ArrayRef, write: impl Fn(T::Native, &mut String) + Send + 'static) -> Writer {
    let values = array.as_primitive::<T>().clone();
    Box::new(move |row, out| write(values.value(row), out))
}

fn or_null(array: &ArrayRef, style: Style, null: &'static str) -> Result<Writer> {
    let (write, nulls) = (writer(array, style)?, array.logical_nulls());
    Ok(Box::new(move |row, out| match &nulls {
        Some(nulls) if nulls.is_null(row) => out.push_str(null),
        _ => write(row, out),
    }))
}

fn json_string(write: Writer) -> Writer {
    Box::new(move |row, out| {
        let mut text = String::new();
        write(row, &mut text);
        put(serde_json::Value::String(text), out);
    })
}

fn timestamps(array: &ArrayRef, zone: Option<&str>, style: Style) -> Result<Writer> {
    let zone = zone.map(rules).transpose()?;
    Ok(each::<TimestampMicrosecondType>(array, move |micros, out| {
        let Some((local, offset)) = wall_clock(micros, zone.as_ref()) else {
            return out.push_str(if micros < 0 { "-infinity" } else { "infinity" });
        };
        let separator = if style == Style::Json { 'T' } else { ' ' };
        date(local.date(), out);
        two_digits(separator, local.hour(), out);
        two_digits(':', local.minute(), out);
        two_digits(':', local.second(), out);
        if local.nanosecond() > 0 {
            out.push_str(format!(".{:09}", local.nanosecond()).trim_end_matches('0'));
        }
        if zone.is_some() && style != Style::Cast {
            let (sign, seconds) = (if offset < 0 { '-' } else { '+' }, offset.unsigned_abs());
            two_digits(sign, seconds / 3600, out);
            if seconds % 3600 != 0 || style == Style::Json {
                two_digits(':', seconds / 60 % 60, out);
            }
            if seconds % 60 != 0 {
                two_digits(':', seconds % 60, out);
            }
        }
    }))
}

/// The style of what lies inside a struct, a map or an array that Postgres has no type for.
fn inner(style: Style) -> Style {
    if style == Style::Cast { Style::Cast } else { Style::Json }
}

fn separated(count: std::ops::Range<usize>, style: Style, out: &mut String, item: impl Fn(usize, &mut String)) {
    for index in count.clone() {
        if index > count.start {
            out.push_str(if style == Style::Cast { ", " } else { "," });
        }
        item(index, out);
    }
}

fn structs(array: &ArrayRef, style: Style) -> Result<Writer> {
    let (style, array) = (inner(style), array.as_struct());
    let label =
        |name: &str| if style == Style::Json { format!("{}:", serde_json::Value::from(name)) } else { String::new() };
    let labels: Vec<_> = array.column_names().into_iter().map(label).collect();
    let fields = array.columns().iter().map(|field| or_null(field, style, "null")).collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |row, out| {
        out.push('{');
        separated(0..fields.len(), style, out, |index, out| {
            out.push_str(&labels[index]);
            fields[index](row, out);
        });
        out.push('}');
    }))
}

fn enclosed(array: &ArrayRef, style: Style, [open, close]: [char; 2], item: Writer) -> Result<Writer> {
    let (offsets, _) = entries(array)?;
    Ok(Box::new(move |row, out| {
        out.push(open);
        separated(offsets[row].as_usize()..offsets[row + 1].as_usize(), style, out, &item);
        out.push(close);
    }))
}

fn maps(array: &ArrayRef, style: Style) -> Result<Writer> {
    let (style, (_, pairs)) = (inner(style), entries(array)?);
    let (keys, value) = (pairs.as_struct().column(0), or_null(pairs.as_struct().column(1), style, "null")?);
    let key = match style {
        Style::Json if keys.data_type().is_numeric() || keys.data_type().is_nested() => {
            json_string(writer(keys, Style::Postgres)?)
        }
        Style::Json if *keys.data_type() == DataType::Boolean => json_string(writer(keys, style)?),
        _ => writer(keys, style)?,
    };
    let pair = move |index, out: &mut String| {
        key(index, out);
        out.push_str(if style == Style::Cast { " -> " } else { ":" });
        value(index, out);
    };
    enclosed(array, style, ['{', '}'], Box::new(pair))
}

fn lists(array: &ArrayRef, style: Style) -> Result<Writer> {
    let (_, items) = entries(array)?;
    if style != Style::Postgres || items.data_type().is_nested() {
        return enclosed(array, style, ['[', ']'], or_null(&items, inner(style), "null")?);
    }
    let (write, nulls) = (writer(&items, style)?, items.logical_nulls());
    let item = move |index, out: &mut String| {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(index)) {
            return out.push_str("NULL");
        }
        let mut text = String::new();
        write(index, &mut text);
        let special = |c: char| c.is_ascii_whitespace() || "{},\"\\".contains(c);
        if text.is_empty() || text.eq_ignore_ascii_case("null") || text.contains(special) {
            text = format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
        }
        out.push_str(&text);
    };
    enclosed(array, style, ['{', '}'], Box::new(item))
}
