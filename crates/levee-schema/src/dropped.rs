//! Dropped columns whose values an online table keeps for a while, so that the drop can be undone.
//!
//! DROP COLUMN touches no file, but the next UPDATE or OPTIMIZE would write its rows again without the column. So the
//! table's properties remember each dropped column or field, and whoever rewrites a file does so under a wider
//! definition:
//!
//! ```text
//! definition           id   address<city>
//! with_hidden          id   address<city, (zip)>   (mail)      each goes last in its struct, so no position changes
//! ```

use serde::{Deserialize, Serialize};

use crate::pairing::counterpart;
use crate::{DataType, Definition, Field, Mapping, same_name, schema_from_json, schema_to_json};

const DROPPED: &str = "levee.dropped.";
/// Starts the name of a hidden field. No client can send it.
const MARK: char = '\0';

/// A column or field that a change has taken away.
#[derive(Clone, Debug)]
pub struct Dropped {
    /// The physical names that lead to the struct that held it.
    pub parent: Vec<String>,
    /// As it last was.
    pub field: Field,
}

/// The value of a `levee.dropped.<id>` property.
#[derive(Serialize, Deserialize)]
struct Record {
    /// When it was dropped, in milliseconds.
    at: i64,
    parent: Vec<String>,
    /// A schema of the one field.
    schema: serde_json::Value,
}

impl Dropped {
    /// All that `old` has and `new` lacks.
    pub fn between(old: &[Field], new: &[Field]) -> Vec<Self> {
        let mut found = Vec::new();
        for field in old {
            let Some(kept) = counterpart(new, field) else {
                found.push(Self { parent: Vec::new(), field: field.clone() });
                continue;
            };
            for mut inner in Self::between(field.data_type.parts(), kept.data_type.parts()) {
                inner.parent.insert(0, field.physical_name().to_owned());
                found.push(inner);
            }
        }
        found
    }

    /// The fields that lead to it among some columns, if they have it.
    pub fn find_in<'a>(&self, mut fields: &'a [Field]) -> Option<Vec<&'a Field>> {
        let step = |name: &str| {
            let field = fields.iter().find(|field| same_name(field.physical_name(), name))?;
            fields = field.data_type.parts();
            Some(field)
        };
        self.parent.iter().map(String::as_str).chain([self.field.physical_name()]).map(step).collect()
    }

    /// What of it these columns lack: itself, or if it is back, the fields that have not come with it.
    pub fn missing_from(self, columns: &[Field]) -> Vec<Self> {
        let Some(back) = self.find_in(columns).and_then(|mut along| along.pop()) else { return vec![self] };
        let mut inside = Self::between(std::slice::from_ref(&self.field), std::slice::from_ref(back));
        inside.iter_mut().for_each(|inner| inner.parent = [&self.parent[..], &inner.parent].concat());
        inside
    }

    /// Puts each last in its struct, unless it is there already or the struct is not.
    pub(crate) fn put_back(mut dropped: Vec<Self>, columns: &mut Vec<Field>) {
        dropped.sort_by_key(|dropped| dropped.parent.len());
        let mut root = DataType::Struct(std::mem::take(columns));
        for Self { parent, field } in dropped {
            let holder = parent.iter().try_fold(&mut root, |outer, name| {
                let part = outer.parts_mut().iter_mut().find(|part| same_name(part.physical_name(), name))?;
                Some(&mut part.data_type)
            });
            if let Some(DataType::Struct(fields)) = holder
                && counterpart(fields, &field).is_none()
            {
                fields.push(field);
            }
        }
        if let DataType::Struct(fields) = root {
            *columns = fields;
        }
    }
}

impl Field {
    /// Whether [`Definition::with_hidden`] has added it.
    pub fn is_hidden(&self) -> bool {
        self.name.starts_with(MARK)
    }
}

impl Definition {
    /// Notes what this has dropped from `old`, if the table is online, and forgets what is back or has been kept long
    /// enough. `now` is in milliseconds.
    pub fn remember_dropped(&mut self, old: &Self, now: i64) {
        if !self.properties.is_online() || self.properties.mapping() == Mapping::None {
            return self.forget_dropped();
        }
        let mut kept = self.kept_dropped(now);
        kept.extend(Dropped::between(&old.columns, &self.columns).into_iter().map(|dropped| (now, dropped)));
        self.forget_dropped();
        let missing =
            |(at, dropped): (i64, Dropped)| dropped.missing_from(&self.columns).into_iter().map(move |part| (at, part));
        for (at, dropped) in kept.into_iter().flat_map(missing).collect::<Vec<_>>() {
            let key = format!("{DROPPED}{}", dropped.field.id().unwrap_or_default());
            let schema = serde_json::from_str(&schema_to_json(&[dropped.field.as_stored()])).unwrap_or_default();
            self.properties.0.insert(key, serde_json::json!(Record { at, parent: dropped.parent, schema }).to_string());
        }
    }

    /// Has rewrites leave out all that was dropped so far.
    pub fn forget_dropped(&mut self) {
        self.properties.0.retain(|key, _| !key.starts_with(DROPPED));
    }

    fn kept_dropped(&self, now: i64) -> Vec<(i64, Dropped)> {
        let retention = i64::try_from(self.properties.file_retention().as_millis()).unwrap_or(i64::MAX);
        let parse = |text: &String| {
            let Record { at, parent, schema } = serde_json::from_str(text).ok()?;
            let field = schema_from_json(&schema.to_string()).ok()?.pop()?;
            (at.saturating_add(retention) > now).then_some((at, Dropped { parent, field }))
        };
        self.properties
            .0
            .iter()
            .filter(|(key, _)| key.starts_with(DROPPED))
            .filter_map(|(_, text)| parse(text))
            .collect()
    }

    /// The definition under which files are rewritten, if that has more than this one's own fields: dropped ones, and
    /// those of [row tracking](Self::with_tracking).
    pub fn with_hidden(&self, now: i64) -> Option<Self> {
        let marked = |(_, mut dropped): (i64, Dropped)| {
            dropped.field.name = format!("{MARK}{}", dropped.field.physical_name());
            dropped
        };
        let kept: Vec<_> =
            self.kept_dropped(now).into_iter().filter(|_| self.properties.is_online()).map(marked).collect();
        (self.properties.row_tracking() || !kept.is_empty()).then(|| {
            let mut wider = self.clone();
            Dropped::put_back(kept, &mut wider.columns);
            wider.with_tracking()
        })
    }

    /// The table's own definition, if this is one [with hidden columns](Self::with_hidden).
    pub fn without_hidden(&self) -> Option<Self> {
        fn strip(fields: &[Field]) -> Vec<Field> {
            let own = |field: &Field| Field {
                data_type: field.data_type.with_parts(strip(field.data_type.parts())),
                ..field.clone()
            };
            fields.iter().filter(|field| !field.is_hidden()).map(own).collect()
        }
        fn has_hidden(fields: &[Field]) -> bool {
            fields.iter().any(|field| field.is_hidden() || has_hidden(field.data_type.parts()))
        }
        has_hidden(&self.columns).then(|| Self { columns: strip(&self.columns), ..self.clone() })
    }
}
