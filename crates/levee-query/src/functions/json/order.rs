//! The order of `jsonb` values, as bytes that sort the same way.
//!
//! Postgres puts `null` first, then strings, numbers, booleans, arrays and objects. Of two arrays or objects the longer
//! is the greater, and those of one length go by their parts in turn.

use levee_error::Result;
use levee_values::jsonb_key;

use super::node::{Node, unquoted};

pub(super) fn order_key(value: &str) -> Result<Vec<u8>> {
    let (value, mut key) = (jsonb_key(value)?, Vec::new());
    // Only at the top does an empty array come before all else.
    if value != "[]" {
        push_value(&value, &mut key);
    }
    Ok(key)
}

fn push_value(value: &str, key: &mut Vec<u8>) {
    match Node::of(value) {
        Node::Scalar("null") => key.push(0),
        Node::Scalar(text) if text.starts_with('"') => push_string(&unquoted(text).unwrap_or_default(), key),
        Node::Scalar(truth @ ("false" | "true")) => key.extend([4, u8::from(truth == "true")]),
        Node::Scalar(number) => match number.strip_prefix('-') {
            Some(size) => key.extend([2].into_iter().chain(magnitude(size).map(|byte| !byte))),
            None => key.extend([3].into_iter().chain(magnitude(number))),
        },
        Node::Array(items) => {
            key.extend([5].into_iter().chain(items.len().to_be_bytes()));
            items.iter().for_each(|item| push_value(item, key));
        }
        Node::Object(members) => {
            key.extend([6].into_iter().chain(members.len().to_be_bytes()));
            for (name, value) in members {
                push_string(&name, key);
                push_value(&value, key);
            }
        }
    }
}

/// No byte of UTF-8 is 255, so each can make room for the 0 that ends the text.
fn push_string(text: &str, key: &mut Vec<u8>) {
    key.extend([1].into_iter().chain(text.bytes().map(|byte| byte + 1)).chain([0]));
}

/// Of a number without a sign, an exponent or needless zeros.
fn magnitude(number: &str) -> impl Iterator<Item = u8> {
    let whole_digits = number.find('.').unwrap_or(number.len());
    whole_digits.to_be_bytes().into_iter().chain(number.bytes()).chain([0])
}
