//! One level of a JSON value. The levels below it stay text, so a function reads only as deep as it has to.

use std::borrow::Cow;
use std::fmt;

use levee_error::{Result, refuse};
use levee_values::json_members;
use serde_json::Value;
use serde_json::value::RawValue;

pub(super) type Part<'a> = Cow<'a, str>;

pub(super) enum Node<'a> {
    /// In the order in which they are written.
    Object(Vec<(String, Part<'a>)>),
    Array(Vec<Part<'a>>),
    Scalar(&'a str),
}

/// A string without its quotes, nothing for `null`, and any other value as it is written.
pub(super) fn unquoted(value: &str) -> Option<String> {
    serde_json::from_str::<Option<String>>(value).unwrap_or_else(|_| Some(value.trim().to_owned()))
}

/// Where a position lies among so many elements. A negative one counts from the end.
pub(super) fn place(position: i64, length: usize) -> Option<usize> {
    usize::try_from(if position < 0 { position + length as i64 } else { position }).ok().filter(|at| *at < length)
}

impl<'a> Node<'a> {
    /// The text must be JSON.
    pub(super) fn of(text: &'a str) -> Self {
        let text = text.trim();
        let array = || serde_json::from_str::<Vec<&RawValue>>(text).ok();
        match text.as_bytes().first() {
            Some(b'{') if let Ok(members) = json_members(text) => {
                Self::Object(members.into_iter().map(|(name, value)| (name, value.get().into())).collect())
            }
            Some(b'[') if let Some(items) = array() => {
                Self::Array(items.iter().map(|item| item.get().into()).collect())
            }
            _ => Self::Scalar(text),
        }
    }

    /// Its name in `json_typeof`.
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Object(_) => "object",
            Self::Array(_) => "array",
            Self::Scalar("null") => "null",
            Self::Scalar("true" | "false") => "boolean",
            Self::Scalar(text) if text.starts_with('"') => "string",
            Self::Scalar(_) => "number",
        }
    }

    pub(super) fn into_members(self) -> Result<Vec<(String, Part<'a>)>> {
        match self {
            Self::Object(members) => Ok(members),
            other => refuse!(InvalidValue, "This takes a JSON object, and the value's type is {}.", other.kind()),
        }
    }

    pub(super) fn into_items(self) -> Result<Vec<Part<'a>>> {
        match self {
            Self::Array(items) => Ok(items),
            other => refuse!(InvalidValue, "This takes a JSON array, and the value's type is {}.", other.kind()),
        }
    }

    /// The last member of a name.
    pub(super) fn member(&self, name: &str) -> Option<&'a str> {
        let Self::Object(members) = self else { return None };
        members.iter().rfind(|(own, _)| own == name).and_then(|(_, value)| borrowed(value))
    }

    pub(super) fn element(&self, position: i64) -> Option<&'a str> {
        let Self::Array(items) = self else { return None };
        borrowed(&items[place(position, items.len())?])
    }

    /// Its members' values, or its elements.
    pub(super) fn children(&self) -> Vec<&'a str> {
        match self {
            Self::Object(members) => members.iter().filter_map(|(_, value)| borrowed(value)).collect(),
            Self::Array(items) => items.iter().filter_map(borrowed).collect(),
            Self::Scalar(_) => Vec::new(),
        }
    }
}

/// A part that has not been changed.
fn borrowed<'a>(part: &Part<'a>) -> Option<&'a str> {
    if let Cow::Borrowed(text) = part { Some(text) } else { None }
}

/// With no space at its own level.
impl fmt::Display for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let member = |(name, value): &(String, Part<'_>)| format!("{}:{value}", Value::from(name.as_str()));
        match self {
            Self::Object(members) => write!(f, "{{{}}}", members.iter().map(member).collect::<Vec<_>>().join(",")),
            Self::Array(items) => write!(f, "[{}]", items.join(",")),
            Self::Scalar(text) => f.write_str(text),
        }
    }
}
