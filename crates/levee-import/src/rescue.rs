//! The rescued column: what did not fit a row, as one JSON object.
//!
//! A row whose `n` is no number, and whose `address` has a field too many, gets
//! `{"n":"five","address":{"floor":3},"_file_path":"/in/1.json"}`.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use arrow::array::StringArray;
use serde_json::Value;

use crate::converted::Misfit;

/// The names that lead to a value, the outermost last, and its JSON.
type Member<'a> = (&'a [String], &'a str);

/// An object for each row that has a misfit, and NULL for the others.
pub(crate) fn rescued(misfits: &[Misfit], rows: usize, file: &str) -> StringArray {
    let mut by_row = BTreeMap::<_, Vec<Member<'_>>>::new();
    misfits.iter().for_each(|misfit| by_row.entry(misfit.row).or_default().push((&misfit.keys, &misfit.json)));
    let ending = format!("\"_file_path\":{}}}", Value::from(file));
    (0..rows).map(|row| by_row.get(&row).map(|members| open_object(members) + &ending)).collect()
}

/// An object without its closing brace, and with a comma after each member.
fn open_object(members: &[Member<'_>]) -> String {
    let (mut names, mut by_name) = (Vec::new(), HashMap::<_, Vec<Member<'_>>>::new());
    for (keys, json) in members {
        let Some((name, inside)) = keys.split_last() else { continue };
        names.extend((!by_name.contains_key(name)).then_some(name));
        by_name.entry(name).or_default().push((inside, json));
    }
    let mut text = "{".to_owned();
    for name in names {
        let value = match by_name[name].iter().find(|(inside, _)| inside.is_empty()) {
            Some((_, whole)) => (*whole).to_owned(),
            None => open_object(&by_name[name]).trim_end_matches(',').to_owned() + "}",
        };
        write!(text, "{}:{value},", Value::from(name.as_str())).ok();
    }
    text
}
