//! A path into a variant, as `variant_get` takes it: `$.items[0]['unit price']`.

use levee_error::{Result, error};
use parquet_variant::Variant;

/// The keys and positions that lead to a part of a variant.
#[derive(Debug, Default)]
pub struct VariantPath<'a>(Vec<Step<'a>>);

#[derive(Debug)]
enum Step<'a> {
    Key(&'a str),
    Position(usize),
}

/// The first step of a text, and the rest.
fn step(text: &str) -> Option<(Step<'_>, &str)> {
    if let Some(rest) = text.strip_prefix('.') {
        let (key, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
        return (!key.is_empty()).then_some((Step::Key(key), rest));
    }
    let quoted = |(open, close)| text.strip_prefix(open)?.split_once(close).map(|(key, rest)| (Step::Key(key), rest));
    [("['", "']"), ("[\"", "\"]")].into_iter().find_map(quoted).or_else(|| {
        let (digits, rest) = text.strip_prefix('[')?.split_once(']')?;
        Some((Step::Position(digits.parse().ok()?), rest))
    })
}

impl<'a> VariantPath<'a> {
    /// Fails with `InvalidVariantPath` if the text is none.
    pub fn parse(text: &'a str) -> Result<Self> {
        let invalid = || {
            error!(InvalidVariantPath, "'{text}' is no path into a variant.")
                .with_hint("A path starts with $, and goes on with .key, ['key'] or [0].")
        };
        let (mut steps, mut rest) = (Vec::new(), text.strip_prefix('$').ok_or_else(invalid)?);
        while !rest.is_empty() {
            let (next, after) = step(rest).ok_or_else(invalid)?;
            steps.push(next);
            rest = after;
        }
        Ok(Self(steps))
    }

    /// The part that it leads to, if the variant has one. A key is matched in its own case.
    pub fn follow<'m, 'v>(&self, whole: Variant<'m, 'v>) -> Option<Variant<'m, 'v>> {
        self.0.iter().try_fold(whole, |value, step| match (step, &value) {
            (Step::Key(key), Variant::Object(object)) => object.get(key),
            (Step::Position(position), Variant::List(list)) => list.get(*position),
            _ => None,
        })
    }
}
