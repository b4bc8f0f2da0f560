//! The rescued column: what did not fit a row, as one JSON object.
//!
//! A row whose `n` is no number, and whose `address` has a field too many, gets
//! `{"n":"five","address":{"floor":3},"_file_path":"/in/1.json"}`.

use std::collections::{BTreeMap, HashMap};

use arrow::array::StringArray;
use serde_json::Value;

use crate::converted::Misfit;

const FILE_PATH: &str = "_file_path";

/// The names that lead to a value, the outermost last, and its JSON.
type Member<'a> = (&'a [String], &'a str);

/// An object for each row that has a misfit, and NULL for the others.
pub(crate) fn rescued(misfits: &[Misfit], rows: usize, file: &str) -> StringArray {
    let mut by_row = BTreeMap::<_, Vec<Member<'_>>>::new();
    misfits.iter().for_each(|misfit| by_row.entry(misfit.row).or_default().push((&misfit.keys, &misfit.json)));
    let (keys, path) = ([FILE_PATH.to_owned()], Value::from(file).to_string());
    by_row.values_mut().for_each(|members| members.push((&keys, &path)));
    (0..rows).map(|row| by_row.get(&row).map(|members| object(members))).collect()
}

/// Of members with one name the first is kept, and so a file's own `_file_path`.
fn object(members: &[Member<'_>]) -> String {
    let (mut names, mut by_name) = (Vec::new(), HashMap::<_, Vec<Member<'_>>>::new());
    for (keys, json) in members {
        let Some((name, inside)) = keys.split_last() else { continue };
        names.extend((!by_name.contains_key(name)).then_some(name));
        by_name.entry(name).or_default().push((inside, json));
    }
    let member = |name: &String| {
        let value = match by_name[name][..] {
            [([], whole), ..] => whole.to_owned(),
            ref inside => object(inside),
        };
        format!("{}:{value}", Value::from(name.as_str()))
    };
    format!("{{{}}}", names.into_iter().map(member).collect::<Vec<_>>().join(","))
}
