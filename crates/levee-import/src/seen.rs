//! What has been seen of a column's values, and of each part of them.
//!
//! The tree starts from what the statement [expects](crate::Expected), and grows a node for each further name that is
//! met. Chunks and files are observed apart, and their trees are merged.

use arrow::array::{ArrayRef, AsArray};
use levee_error::{Result, refuse};
use levee_schema::{DataType, Field, MAX_DEPTH, MAX_FIELDS, common_type, same_name};
use levee_values::{entries, field_of, parse_moment};

use crate::ReadOptions;
use crate::dates::Evidence;
use crate::lookup::Lookup;
use crate::numbers::{Literal, Needs, is_non_finite};
use crate::objects::{Members, elements, split_object, unquoted};
use crate::value_format::means_missing;

/// What the statement says of a column or field.
#[derive(Clone, Debug, Default)]
pub(crate) struct Demand {
    /// The [kind](Seen::kind_of) of type to read it as, unless its values decide.
    pub to: Option<DataType>,
    pub may_widen: bool,
    /// Whether it is a column even if no file has it.
    pub is_hinted: bool,
    /// Whether it may be taken for one without having been seen.
    pub is_optional: bool,
    /// Whether it, and each new part of it, is left out as long as it has no value.
    pub may_wait: bool,
    /// Whether a new name inside it becomes a part.
    pub admits_others: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Seen {
    /// Its name and its aliases.
    pub field: Field,
    pub demand: Demand,
    /// An alias by which a file has called it.
    pub alias: Option<String>,
    pub is_present: bool,
    pub has_value: bool,
    /// The kind of type that holds its values so far. It is STRING if they disagree.
    pub found: DataType,
    /// The first two types that have disagreed.
    pub clash: Option<[DataType; 2]>,
    pub numbers: Needs,
    /// Whether it has numbers of a declared type that a DOUBLE might change.
    pub has_long_numbers: bool,
    /// Whether their declared type has more digits than a DECIMAL.
    pub is_wide: bool,
    pub dates: Evidence,
    /// A value such as `NA`.
    pub missing_word: Option<String>,
    pub parts: Vec<Seen>,
    /// The parts that are present, in the order in which they were met.
    pub met: Vec<usize>,
    lookup: Lookup,
}

fn integer_type(digits: &str) -> DataType {
    match digits.parse::<i64>() {
        Ok(_) => DataType::Long,
        Err(_) if digits.trim_start_matches('-').len() <= DataType::MAX_PRECISION.into() => {
            DataType::Decimal(DataType::MAX_PRECISION, 0)
        }
        Err(_) => DataType::Double,
    }
}

impl Seen {
    pub(crate) fn new(field: Field, demand: Demand) -> Self {
        Self {
            field,
            demand,
            alias: None,
            is_present: false,
            has_value: false,
            found: DataType::Void,
            clash: None,
            numbers: Needs::default(),
            has_long_numbers: false,
            is_wide: false,
            dates: Evidence::default(),
            missing_word: None,
            parts: Vec::new(),
            met: Vec::new(),
            lookup: Lookup::default(),
        }
    }

    /// A type without what it has inside, for which the parts stand.
    pub(crate) fn kind_of(data_type: &DataType) -> DataType {
        match data_type {
            DataType::Struct(_) => DataType::Struct(Vec::new()),
            DataType::Array(_) => DataType::array(DataType::Void),
            DataType::Map(_) => DataType::map(DataType::Void, DataType::Void),
            scalar => scalar.clone(),
        }
    }

    /// The kind that it will be read as, but for widening.
    pub(crate) fn kind(&self) -> &DataType {
        self.demand.to.as_ref().unwrap_or(&self.found)
    }

    pub(crate) fn position_of(&self, name: &str) -> Option<usize> {
        let by_alias = || self.parts.iter().position(|part| part.field.has_alias(name));
        self.parts.iter().position(|part| same_name(&part.field.name, name)).or_else(by_alias)
    }

    /// Notes that a name is present, and returns its part unless that is not wanted.
    pub(crate) fn meet(&mut self, name: &str) -> Result<Option<usize>> {
        if let Some(known) = self.lookup.get(name) {
            return Ok(known);
        }
        let mut position = self.position_of(name);
        if position.is_none() && (self.demand.admits_others || self.kind().is_collection()) {
            if self.parts.len() == MAX_FIELDS {
                refuse!(LimitExceeded, "The objects have over {MAX_FIELDS} different keys.");
            }
            let demand = Demand { may_wait: self.demand.may_wait, admits_others: true, ..Demand::default() };
            position = Some(self.parts.len());
            self.parts.push(Self::new(Field::new(name, DataType::Void), demand));
        }
        if let Some((position, part)) = position.map(|position| (position, &mut self.parts[position])) {
            self.met.extend((!std::mem::replace(&mut part.is_present, true)).then_some(position));
            part.alias = part.alias.take().or(part.field.has_alias(name).then(|| name.to_owned()));
        }
        Ok(self.lookup.remember(name, position))
    }

    fn part(&mut self, name: &str) -> Result<Option<&mut Self>> {
        Ok(self.meet(name)?.map(|position| &mut self.parts[position]))
    }

    /// Whether there is anything to learn from its values.
    pub(crate) fn depends_on_values(&self) -> bool {
        self.demand.to.as_ref().is_none_or(|to| to.is_temporal() || (self.demand.may_widen && to.is_number()))
    }

    /// Widens the type that is found to hold one more kind of value. Returns whether that value's parts matter.
    pub(crate) fn note(&mut self, kind: &DataType) -> bool {
        if self.found != *kind {
            let common = common_type(&self.found, kind);
            self.clash = self.clash.take().or(common.is_none().then(|| [self.found.clone(), kind.clone()]));
            self.found = common.unwrap_or(DataType::String);
        }
        kind.is_nested() && self.kind().nests_like(kind)
    }

    /// `whole` is the type of the number if it has no point or exponent.
    fn note_number(&mut self, number: &Literal<'_>, text: &str, whole: impl FnOnce() -> DataType) {
        self.numbers.observe(number, text);
        self.note(&if text.contains(['.', 'e', 'E']) { DataType::Double } else { whole() });
    }

    /// Observes a CSV value that is not NULL.
    pub(crate) fn observe_cell(&mut self, text: &str, reading: &ReadOptions) {
        let text = text.trim();
        match &self.demand.to {
            None if !reading.infers_types => (self.has_value, self.found) = (true, DataType::String),
            _ if text.is_empty() => self.has_value |= self.demand.to.is_none(),
            Some(to) if to.is_temporal() => {
                self.has_value = true;
                self.dates.observe(text);
            }
            _ if !reading.infers_types || self.found == DataType::String => {}
            _ if !reading.states_null && means_missing(text) => {
                self.has_value = true;
                self.missing_word.get_or_insert_with(|| text.to_owned());
            }
            _ => self.observe_text(text, reading),
        }
    }

    /// Finds the narrowest type that holds a value and loses nothing of it. `007` and `+47` are more likely codes.
    fn observe_text(&mut self, text: &str, reading: &ReadOptions) {
        self.has_value = true;
        let (spelling, pointed) = (&reading.spelling, reading.spelling.pointed(text).unwrap_or_default());
        let number = Literal::of(&pointed).filter(|number| !number.is_padded() && !text.starts_with('+'));
        match number {
            _ if let Some(patterned) = spelling.patterned_type(text) => drop(self.note(&patterned)),
            Some(number) => {
                self.note_number(&number, &pointed, || {
                    text.parse::<i32>().map_or_else(|_| integer_type(text), |_| DataType::Int)
                });
            }
            None if is_non_finite(text) => self.numbers.has_non_finite = true,
            None if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => {
                self.note(&DataType::Boolean);
            }
            None => {
                self.note(&spelling.temporal_type(text).unwrap_or(DataType::String));
                self.dates.observe(text);
            }
        }
    }

    /// Observes the name and value of a `name=value` folder. One value shows no order of day and month.
    pub(crate) fn observe_folder(&mut self, name: &str, value: Option<&str>, reading: &ReadOptions) -> Result<()> {
        let (Some(part), Some(text)) = (self.part(name)?, value) else { return Ok(()) };
        part.observe_text(text, reading);
        if part.found.is_temporal() && parse_moment(text).is_none() && reading.spelling.patterned_type(text).is_none() {
            part.found = DataType::String;
        }
        Ok(())
    }

    /// Observes a JSON object, which lies inside so many others.
    pub(crate) fn observe_members(&mut self, members: &Members<'_>, depth: usize) -> Result<()> {
        let is_map = matches!(self.kind(), DataType::Map(_));
        for (name, value) in members {
            if let (Some(part), Some(value)) = (self.part(if is_map { "value" } else { name })?, value) {
                part.observe_json(value, depth + 1)?;
            }
        }
        Ok(())
    }

    fn observe_json(&mut self, value: &str, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            refuse!(LimitExceeded, "A value is nested over {MAX_DEPTH} deep.");
        }
        self.has_value = true;
        match value.as_bytes()[0] {
            b'"' if self.kind().is_temporal() => self.dates.observe(unquoted(value).unwrap_or_default().trim()),
            _ if *self.kind() == DataType::String => {}
            b'"' if ["\"NaN\"", "\"Infinity\"", "\"-Infinity\""].contains(&value) => self.numbers.has_non_finite = true,
            b'"' => drop(self.note(&DataType::String)),
            b't' | b'f' => drop(self.note(&DataType::Boolean)),
            b'{' if self.note(&DataType::Struct(Vec::new())) || matches!(self.kind(), DataType::Map(_)) => {
                let mut members = Members::new();
                if split_object(value, &mut members).is_ok() {
                    self.observe_members(&members, depth)?;
                }
            }
            b'[' if self.note(&DataType::array(DataType::Void)) => {
                if let Some(element) = self.part("element")? {
                    elements(value)
                        .into_iter()
                        .flatten()
                        .flatten()
                        .try_for_each(|item| element.observe_json(item, depth + 1))?;
                }
            }
            b'{' | b'[' => {}
            _ if let Some(number) = Literal::of(value) => self.note_number(&number, value, || integer_type(value)),
            _ => drop(self.note(&DataType::String)),
        }
        Ok(())
    }

    /// Observes a column or field of a file that declares its type.
    pub(crate) fn observe_declared(&mut self, declared: &Field) -> Result<()> {
        let Some(part) = self.part(&declared.name)? else { return Ok(()) };
        let digits = declared.data_type.digits().map_or(0, |(whole, scale)| whole + scale);
        let is_wide = digits > DataType::MAX_PRECISION;
        part.has_value |= declared.data_type != DataType::Void;
        part.has_long_numbers |= u32::from(digits) > f64::DIGITS;
        part.is_wide |= is_wide;
        if part.note(&if is_wide { DataType::Double } else { Self::kind_of(&declared.data_type) }) {
            declared.data_type.parts().iter().try_for_each(|inside| part.observe_declared(inside))?;
        }
        Ok(())
    }

    /// Whether only its values can tell which type holds them, although each file declares one.
    pub(crate) fn needs_numbers(&self) -> bool {
        self.demand.to.is_none() && self.found == DataType::Double && self.has_long_numbers
    }

    /// Observes the values of one of its parts, in which those that [need it](Self::needs_numbers) are text.
    pub(crate) fn observe_numbers(&mut self, field: &Field, values: &ArrayRef) -> Result<()> {
        let Some(part) = self.part(&field.name)? else { return Ok(()) };
        let holder = if field.data_type.is_collection() { entries(values)?.1 } else { values.clone() };
        match &field.data_type {
            DataType::Array(element) => part.observe_numbers(element, &holder)?,
            DataType::String if part.needs_numbers() => {
                for text in values.as_string::<i32>().iter().flatten() {
                    Literal::of(text).inspect(|number| part.numbers.observe(number, text));
                    part.numbers.has_non_finite |= is_non_finite(text);
                }
            }
            other => {
                let mut inside = other.parts().iter().enumerate();
                inside.try_for_each(|(index, field)| part.observe_numbers(field, &field_of(&holder, index)?))?;
            }
        }
        Ok(())
    }

    /// Adds what another tree of the same origin has seen.
    pub(crate) fn merge(&mut self, other: Self) -> Result<()> {
        self.note(&other.found);
        self.clash = other.clash.or(self.clash.take());
        self.alias = self.alias.take().or(other.alias);
        self.missing_word = self.missing_word.take().or(other.missing_word);
        self.has_value |= other.has_value;
        self.has_long_numbers |= other.has_long_numbers;
        self.is_wide |= other.is_wide;
        self.numbers.merge(other.numbers);
        self.dates.merge(other.dates);
        let mut theirs: Vec<_> = other.parts.into_iter().map(Some).collect();
        for part in other.met.into_iter().filter_map(|position| theirs[position].take()) {
            if let Some(own) = self.part(&part.field.name)? {
                own.merge(part)?;
            }
        }
        Ok(())
    }
}
