//! Paths such as `$.items[*].name`, for Databricks's `get_json_object` and Postgres's `jsonb_path_query`.

use std::sync::LazyLock;

use arrow::array::{ArrayRef, StringArray};
use levee_error::{Result, error};
use levee_values::parse_json;
use regex_automata::meta::Regex;
use serde_json::Value;

use super::node::{Node, unquoted};
use crate::functions::call::{Body, Cached, Call};

pub(super) const FUNCTIONS: &[(&str, Body)] = &[("get_json_object", get_json_object), ("jsonb_path_query", query)];

enum Step {
    Member(String),
    Element(i64),
    Members,
    Elements,
}

/// Nothing if the text is no such path. `is_name` tells which names need no quotes.
fn steps(path: &str, is_name: fn(&str) -> bool) -> Option<Vec<Step>> {
    static STEP: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"^(?:\."[^"\\]*"|\.[^.\[]+|\['[^']*'\]|\[(?:\d+|\*)\])"#).ok());
    let (mut rest, mut steps) = (path.trim().strip_prefix('$')?, Vec::new());
    while !rest.is_empty() {
        let step;
        (step, rest) = rest.split_at(STEP.as_ref()?.find(rest)?.end());
        steps.push(match step.as_bytes() {
            b".*" => Step::Members,
            b"[*]" => Step::Elements,
            [b'.', b'"', .., b'"'] => Step::Member(step[2..step.len() - 1].to_owned()),
            [b'.', ..] => Step::Member(Some(&step[1..]).filter(|name| is_name(name))?.to_owned()),
            [b'[', b'\'', ..] => Step::Member(step[2..step.len() - 2].to_owned()),
            _ => Step::Element(step[1..step.len() - 1].parse().ok()?),
        });
    }
    Some(steps)
}

impl Step {
    fn taken<'a>(&self, node: &Node<'a>) -> Vec<&'a str> {
        match (self, node) {
            (Self::Member(name), _) => node.member(name).into_iter().collect(),
            (Self::Element(position), _) => node.element(*position).into_iter().collect(),
            (Self::Members, Node::Object(_)) | (Self::Elements, Node::Array(_)) => node.children(),
            _ => Vec::new(),
        }
    }

    /// In Postgres's lax mode, a member is looked for in each element of an array, and what is no array counts as one.
    fn taken_laxly<'a>(&self, value: &'a str) -> Vec<&'a str> {
        match (self, Node::of(value)) {
            (Self::Member(_) | Self::Members, array @ Node::Array(_)) => {
                array.children().into_iter().flat_map(|item| self.taken(&Node::of(item))).collect()
            }
            (Self::Element(0) | Self::Elements, Node::Object(_) | Node::Scalar(_)) => vec![value],
            (_, node) => self.taken(&node),
        }
    }
}

fn query(call: &Call<'_>) -> Result<ArrayRef> {
    let read = |path: &str| {
        steps(path, |name| name.chars().all(|sign| sign.is_alphanumeric() || sign == '_')).ok_or_else(|| {
            error!(Unsupported, "Levee takes a JSON path of members and subscripts, such as $.a[*].b, and not {path}.")
        })
    };
    let mut paths = Cached::new();
    call.lists(|row| {
        let next = |values: Vec<_>, step: &Step| values.into_iter().flat_map(|value| step.taken_laxly(value)).collect();
        let found = paths.get(call.text(1, row), read)?.iter().fold(vec![call.text(0, row)], next);
        Ok(Some(found.into_iter().map(Some).collect()))
    })
}

/// NULL if the text or the path is malformed. Several values come as an array.
fn get_json_object(call: &Call<'_>) -> Result<ArrayRef> {
    let mut paths = Cached::new();
    call.map::<StringArray, _>(|row| {
        let path = paths.get(call.text(1, row), |path| Ok(steps(path, |_| true)))?;
        let Some((steps, whole)) = path.as_ref().zip(parse_json(call.text(0, row)).ok()) else { return Ok(None) };
        let next =
            |values: Vec<_>, step: &Step| values.into_iter().flat_map(|value| step.taken(&Node::of(value))).collect();
        let mut found = steps.iter().fold(vec![whole.get()], next);
        found.retain(|value| *value != "null" || !matches!(steps.last(), Some(Step::Member(_))));
        let compact = |text: &str| serde_json::from_str::<Value>(text).ok().map(|value| value.to_string());
        Ok(match found[..] {
            [] => None,
            [only] if only.starts_with('"') && !steps.iter().any(|step| matches!(step, Step::Elements)) => {
                unquoted(only)
            }
            [only] => compact(only),
            _ => compact(&format!("[{}]", found.join(","))),
        })
    })
}
