//! From what has been seen of some files to the columns that they are read as.
//!
//! A column that has a type is read as that. Any other gets one that changes none of its values: `7` is an INT and
//! `007` a STRING, and a number that a DOUBLE would not give back makes its column a DECIMAL. Where the values of text
//! files disagree, the column is a STRING. Files that declare types which disagree are refused.

use levee_error::{Result, error};
use levee_schema::{AliasUse, ColumnPath, DataType, Field, widens_by_evolution};

use crate::ReadOptions;
use crate::dates::Order;
use crate::seen::Seen;

pub(crate) struct Inference<'a> {
    pub reading: &'a ReadOptions,
    /// Whether every row was seen that could have another column.
    pub is_complete: bool,
    /// Whether to give STRING for each number whose type is not known yet.
    pub is_provisional: bool,
    /// The columns and fields that are left out because they have no value.
    pub waiting: Vec<ColumnPath>,
    /// The first that a file has called by an alias.
    pub alias: Option<AliasUse>,
}

impl Inference<'_> {
    /// The columns of a row or the fields of a struct: those that were met in that order, and then the absent ones.
    pub(crate) fn fields(&mut self, parent: &Seen, path: &ColumnPath) -> Result<Vec<Field>> {
        let is_listed = |Seen { demand, is_present, .. }: &&Seen| {
            let is_taken = demand.is_hinted || !path.0.is_empty() || (demand.is_optional && !self.is_complete);
            !is_present && demand.to.is_some() && is_taken
        };
        let absent: Vec<_> = parent.parts.iter().filter(is_listed).collect();
        let mut fields = Vec::new();
        for part in parent.met.iter().map(|position| &parent.parts[*position]).chain(absent) {
            let (path, earlier) = (path.child(&part.field.name), self.waiting.len());
            self.alias = self.alias.take().or(part.alias.as_ref().and_then(|alias| part.field.alias_use(alias)));
            match self.data_type(part, &path)? {
                None if part.demand.may_wait => drop(self.waiting.splice(earlier.., [path])),
                found => fields.push(Field { data_type: found.unwrap_or(DataType::String), ..part.field.clone() }),
            }
        }
        Ok(fields)
    }

    /// Nothing if no value has shown one.
    fn data_type(&mut self, seen: &Seen, path: &ColumnPath) -> Result<Option<DataType>> {
        if seen.demand.to.is_none()
            && !self.reading.format.is_text()
            && let Some([earlier, later]) = &seen.clash
        {
            return Err(error!(
                FailedToMergeFields,
                "`{path}` is {later} in one file, and {earlier} in an earlier one."
            )
            .with_hint("Give it a type by the option schemaHints."));
        }
        Ok(Some(match seen.kind() {
            kind if kind.is_nested() && seen.demand.to.is_none() && seen.numbers.has_non_finite => DataType::String,
            DataType::Struct(_) => {
                return Ok(Some(self.fields(seen, path)?).filter(|fields| !fields.is_empty()).map(DataType::Struct));
            }
            DataType::Array(_) => DataType::array(self.held(seen, "element", path)?),
            DataType::Map(_) => DataType::map(self.held(seen, "key", path)?, self.held(seen, "value", path)?),
            _ if let Some(to) = &seen.demand.to => {
                // Text is parsed straight into a DECIMAL or a DATE, since its own type would be a guess.
                let is_declared = !self.reading.format.is_text() || to.is_float() || to.integer_digits().is_some();
                let widens = seen.demand.may_widen && is_declared && widens_by_evolution(to, &seen.found);
                if widens { seen.found.clone() } else { to.clone() }
            }
            _ if !seen.has_value => return Ok(None),
            _ => self.inferred(seen, path)?,
        }))
    }

    /// The type of a part of an array or a map. An empty one is a value, so this cannot wait.
    fn held(&mut self, holder: &Seen, name: &str, path: &ColumnPath) -> Result<DataType> {
        let earlier = self.waiting.len();
        let found = holder.position_of(name).map(|at| self.data_type(&holder.parts[at], &path.child(name)));
        Ok(found.transpose()?.flatten().unwrap_or_else(|| {
            self.waiting.truncate(earlier);
            DataType::String
        }))
    }

    fn inferred(&self, seen: &Seen, path: &ColumnPath) -> Result<DataType> {
        let Seen { found, numbers, missing_word, .. } = seen;
        Ok(match missing_word {
            Some(word) if found.is_number() => {
                return Err(error!(CastInvalidInput, "`{path}` has '{word}' among its numbers.").with_hint(format!(
                    "If it stands for NULL, set the option nullValue to '{word}'. To keep it, set schemaHints to '{path} STRING'."
                )));
            }
            None if self.is_provisional && seen.needs_numbers() => DataType::String,
            None if seen.is_wide && *found == DataType::Double => numbers.exact_type(),
            None if *found == DataType::Double || (found.is_number() && numbers.has_non_finite) => {
                numbers.fraction_type()
            }
            None if *found != DataType::Void && !numbers.has_non_finite => found.clone(),
            _ => DataType::String,
        })
    }
}

/// The order of day and month in each temporal column or field of one file. Fails if its values leave one open.
pub(crate) fn settle_dates(
    parent: &mut Seen,
    path: &ColumnPath,
    reading: &ReadOptions,
    orders: &mut Vec<(Vec<String>, Order)>,
) -> Result<()> {
    for part in &mut parent.parts {
        let (path, is_inferred) = (path.child(&part.field.name), part.demand.to.is_none());
        settle_dates(part, &path, reading, orders)?;
        if !reading.spelling.leaves_dates_open(part.kind()) || (is_inferred && part.missing_word.is_some()) {
            continue;
        } else if is_inferred && part.dates.conflict().is_some() {
            part.found = DataType::String;
        } else if !reading.is_lenient() {
            part.dates.check(&path, *part.kind() == DataType::Date)?;
        }
        orders.extend(part.dates.order().map(|order| (path.0, order)));
    }
    Ok(())
}
