//! Looking into JSON: its parts, its keys, and whether it contains another value.

use arrow::array::{ArrayRef, BinaryArray, BooleanArray, Int32Array, StringArray};
use arrow::datatypes::DataType;
use levee_error::Result;
use levee_values::jsonb_key;

use super::node::{Node, unquoted};
use super::order::order_key;
use crate::functions::call::{Body, Call};

pub(super) const FUNCTIONS: &[(&str, Body)] = &[
    ("json_part", part),
    ("jsonb_element", element),
    ("jsonb_order", |call| call.map::<BinaryArray, _>(|row| order_key(call.text(0, row)).map(Some))),
    ("json_text", |call| call.map::<StringArray, _>(|row| Ok(unquoted(call.text(0, row))))),
    ("json_typeof", |call| call.map::<StringArray, _>(|row| Ok(Some(node(call, row).kind())))),
    ("json_array_length", |call| {
        call.map::<Int32Array, _>(|row| Ok(i32::try_from(node(call, row).into_items()?.len()).ok()))
    }),
    ("json_elements", |call| call.lists(|row| Ok(Some(node(call, row).into_items()?.into_iter().map(Some).collect())))),
    ("json_keys", |call| {
        call.lists(|row| Ok(Some(node(call, row).into_members()?.into_iter().map(|(name, _)| Some(name)).collect())))
    }),
    ("json_values", |call| {
        call.lists(|row| Ok(Some(node(call, row).into_members()?.into_iter().map(|(_, value)| Some(value)).collect())))
    }),
    ("jsonb_exists", |call| call.map::<BooleanArray, _>(|row| Ok(Some(has(&node(call, row), call.text(1, row)))))),
    ("jsonb_contains", jsonb_contains),
];

fn node<'a>(call: &'a Call<'_>, row: usize) -> Node<'a> {
    Node::of(call.text(0, row))
}

/// An object's member by its name, an array's element by its position, or what a path of both leads to.
fn part(call: &Call<'_>) -> Result<ArrayRef> {
    call.map::<StringArray, _>(|row| {
        Ok(match call.arguments[1].data_type() {
            DataType::Utf8 => node(call, row).member(call.text(1, row)),
            DataType::Int64 => node(call, row).element(call.long(1, row)),
            _ => call.texts(1, row).into_iter().try_fold(call.text(0, row), |value, step| {
                let node = Node::of(value);
                node.member(step?).or_else(|| node.element(step?.parse().ok()?))
            }),
        })
    })
}

/// To `jsonb`, a scalar is an array of itself.
fn element(call: &Call<'_>) -> Result<ArrayRef> {
    call.map::<StringArray, _>(|row| {
        Ok(match (node(call, row), call.long(1, row)) {
            (Node::Scalar(value), 0 | -1) => Some(value),
            (node, position) => node.element(position),
        })
    })
}

/// Whether a text is a key of an object, a string in an array, or the value itself.
fn has(node: &Node<'_>, text: &str) -> bool {
    let is_it = |value: &str| value.starts_with('"') && unquoted(value).is_some_and(|own| own == text);
    match node {
        Node::Object(_) => node.member(text).is_some(),
        Node::Array(items) => items.iter().any(|item| is_it(item)),
        Node::Scalar(value) => is_it(value),
    }
}

/// At the top, an array also contains each of its scalars.
fn jsonb_contains(call: &Call<'_>) -> Result<ArrayRef> {
    call.map::<BooleanArray, _>(|row| {
        let (whole, part) = (call.text(0, row), call.text(1, row));
        let is_scalar_in_array = whole.starts_with('[') && !part.starts_with(['[', '{']);
        Ok(Some(if is_scalar_in_array { contains(whole, &format!("[{part}]")) } else { contains(whole, part) }))
    })
}

fn contains(whole: &str, part: &str) -> bool {
    match (Node::of(whole), Node::of(part)) {
        (object @ Node::Object(_), Node::Object(wanted)) => {
            wanted.iter().all(|(name, value)| object.member(name).is_some_and(|own| contains(own, value)))
        }
        (Node::Array(own), Node::Array(wanted)) => wanted.iter().all(|item| own.iter().any(|own| contains(own, item))),
        (Node::Scalar(own), Node::Scalar(wanted)) => {
            own == wanted || !own.starts_with('"') && jsonb_key(own) == jsonb_key(wanted)
        }
        _ => false,
    }
}
