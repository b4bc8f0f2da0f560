//! JSON values that are made of others, by adding, replacing and removing parts.

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::DataType;
use levee_error::{Result, error, refuse};
use levee_values::jsonb_text;

use super::node::{Node, Part, place, unquoted};
use crate::functions::call::{Body, Call};

pub(super) const FUNCTIONS: &[(&str, Body)] = &[
    ("jsonb_concat", |call| jsonb(call, |row| Ok(joined(Node::of(call.text(0, row)), Node::of(call.text(1, row)))))),
    ("jsonb_delete", |call| jsonb(call, |row| without(call, row))),
    ("jsonb_delete_path", |call| at_path(call, |_| Edit::Delete)),
    ("jsonb_set", |call| at_path(call, |row| Edit::Set { value: call.text(2, row), creates: call.flag(3, row) })),
    ("jsonb_insert", |call| at_path(call, |row| Edit::Insert { value: call.text(2, row), after: call.flag(3, row) })),
    ("json_strip_nulls", |call| call.map::<StringArray, _>(|row| stripped(call.text(0, row), 0).map(Some))),
];

#[derive(Clone, Copy)]
enum Edit<'a> {
    Delete,
    Set { value: &'a str, creates: bool },
    Insert { value: &'a str, after: bool },
}

fn jsonb<'a>(call: &'a Call<'_>, make: impl Fn(usize) -> Result<Node<'a>>) -> Result<ArrayRef> {
    call.map::<StringArray, _>(|row| jsonb_text(&make(row)?.to_string()).map(Some))
}

/// Two objects give one. Anything else gives an array.
fn joined<'a>(left: Node<'a>, right: Node<'a>) -> Node<'a> {
    let items = |node: Node<'a>| if let Node::Array(items) = node { items } else { vec![node.to_string().into()] };
    match (left, right) {
        (Node::Object(left), Node::Object(right)) => Node::Object([left, right].concat()),
        (left, right) => Node::Array([items(left), items(right)].concat()),
    }
}

/// Without the element at a position, or without the keys or the strings that are listed.
fn without<'a>(call: &'a Call<'_>, row: usize) -> Result<Node<'a>> {
    let mut node = Node::of(call.text(0, row));
    if *call.arguments[1].data_type() == DataType::Int32 {
        let mut items = node.into_items()?;
        place(call.int(1, row).into(), items.len()).map(|at| items.remove(at));
        return Ok(Node::Array(items));
    }
    let names = call.texts(1, row);
    match &mut node {
        Node::Object(members) => members.retain(|(name, _)| !names.contains(&Some(name))),
        Node::Array(items) => {
            items.retain(|item| !item.starts_with('"') || !names.contains(&unquoted(item).as_deref()))
        }
        Node::Scalar(_) => refuse!(InvalidValue, "Nothing can be deleted from a JSON scalar."),
    }
    Ok(node)
}

fn at_path<'a>(call: &'a Call<'_>, edit: impl Fn(usize) -> Edit<'a>) -> Result<ArrayRef> {
    jsonb(call, |row| match Node::of(call.text(0, row)) {
        Node::Scalar(_) => refuse!(InvalidValue, "No path leads into a JSON scalar."),
        Node::Array(items) if items.is_empty() && matches!(edit(row), Edit::Delete) => Ok(Node::Array(items)),
        node => edited(node, &call.texts(1, row), edit(row)),
    })
}

/// A path that leads nowhere changes nothing.
fn edited<'a>(mut node: Node<'a>, path: &[Option<&str>], edit: Edit<'a>) -> Result<Node<'a>> {
    let Some((step, rest)) = path.split_first() else { return Ok(node) };
    let step = step.ok_or_else(|| error!(InvalidValue, "A path into JSON cannot hold NULL."))?;
    let descend = |part: &mut Part<'a>| {
        *part = edited(Node::of(part), rest, edit)?.to_string().into();
        Result::Ok(())
    };
    match &mut node {
        Node::Scalar(_) => {}
        Node::Object(members) => match (members.iter().position(|(name, _)| name == step), edit) {
            (found, _) if !rest.is_empty() => found.map_or(Ok(()), |at| descend(&mut members[at].1))?,
            (Some(at), Edit::Delete) => drop(members.remove(at)),
            (Some(_), Edit::Insert { .. }) => {
                refuse!(InvalidValue, "The key `{step}` is there; jsonb_set replaces it.")
            }
            (None, Edit::Delete | Edit::Set { creates: false, .. }) => {}
            (_, Edit::Set { value, .. } | Edit::Insert { value, .. }) => members.push((step.to_owned(), value.into())),
        },
        Node::Array(items) => {
            let position: i64 = step
                .trim()
                .parse()
                .map_err(|_| error!(CastInvalidInput, "'{step}' is no position in a JSON array."))?;
            match (place(position, items.len()), edit) {
                (found, _) if !rest.is_empty() => found.map_or(Ok(()), |at| descend(&mut items[at]))?,
                (Some(at), Edit::Delete) => drop(items.remove(at)),
                (Some(at), Edit::Set { value, .. }) => items[at] = value.into(),
                (Some(at), Edit::Insert { value, after }) => items.insert(at + usize::from(after), value.into()),
                (None, Edit::Delete | Edit::Set { creates: false, .. }) => {}
                (None, Edit::Set { value, .. } | Edit::Insert { value, .. }) => {
                    items.insert(if position < 0 { 0 } else { items.len() }, value.into());
                }
            }
        }
    }
    Ok(node)
}

/// Without the members that are `null`, at any depth.
fn stripped(text: &str, depth: usize) -> Result<String> {
    const MAX_DEPTH: usize = 128;
    let (mut node, strip) =
        (Node::of(text), |part: &mut Part<'_>| stripped(part, depth + 1).map(|new| *part = new.into()));
    match &mut node {
        _ if depth > MAX_DEPTH => refuse!(LimitExceeded, "This takes JSON that nests at most {MAX_DEPTH} deep."),
        Node::Object(members) => {
            members.retain(|(_, value)| value != "null");
            members.iter_mut().try_for_each(|(_, value)| strip(value))?;
        }
        Node::Array(items) => items.iter_mut().try_for_each(strip)?,
        Node::Scalar(_) => {}
    }
    Ok(node.to_string())
}
