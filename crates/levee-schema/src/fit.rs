//! Fitting incoming columns to a table's: which goes where, what is new, and what cannot be cast.
//!
//! A fit always works out the schema that the rows would need. Enforcement is then one comparison: with evolution
//! off, that schema must be the table's own.
//!
//! For example, fitting the query `(name, moons)` by name to the table `(id, name)` gives the columns `(id, name,
//! moons)`, filled from nothing, query column 0 and query column 1.

use levee_error::{Error, Notice, Result, error, refuse, suggestion};

use crate::types::repeated;
use crate::widen::widens_by_evolution;
use crate::{Change, ChangeKind, ColumnPath, DataType, Definition, Field, Shape, Source};
use crate::{can_cast, diff, find_by_any_name, find_field, same_name, supplied_twice};

/// Whether a write may change the table's schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evolution {
    /// Rows that need another schema are refused.
    Off,
    /// New columns and fields are added, and types are widened if the table allows that.
    On,
}

/// How an INSERT pairs its query's columns with the table's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Matching {
    /// The first goes to the first, and so on.
    Position,
    /// They go to the columns in the INSERT's own list, in order.
    Columns(Vec<String>),
    /// Each goes to the column of its name, as with BY NAME.
    #[default]
    Name,
}

/// How a query's rows become rows of a table.
#[derive(Debug)]
pub struct Fit {
    /// The table's columns, evolved if need be.
    pub columns: Vec<Field>,
    /// For each of them, the query column that fills it.
    pub sources: Vec<Source>,
    /// One for each query column that goes by position into a column of another name, while evolution is on.
    pub warnings: Vec<Notice>,
}

/// How struct fields pair up, and what may differ.
#[derive(Clone, Copy)]
struct Rules {
    by_name: bool,
    widen: bool,
}

/// Fits an INSERT's query to a table. The last `preset` query columns come from `PARTITION (p = v)` and go by name.
///
/// Fails if the columns do not pair up, if a value cannot be cast, if a NOT NULL column without a default gets no
/// value, or if the schema would have to change while evolution is off. `name` is the table's, for messages.
pub fn fit_insert(
    table: &Definition,
    name: &str,
    query: &[Field],
    preset: usize,
    matching: &Matching,
    evolution: Evolution,
) -> Result<Fit> {
    let (given, preset) = query.split_at(query.len() - preset);
    let open: Vec<_> =
        (0..table.columns.len()).filter(|&i| find_field(preset, &table.columns[i].name).is_none()).collect();
    let mut targets = match matching {
        Matching::Position => by_position(&open, given, &table.columns, name)?,
        Matching::Columns(listed) => by_list(&table.columns, listed, given, name)?,
        Matching::Name => by_name(&table.columns, given, &ColumnPath::default())?,
    };
    for column in preset {
        let target = find_field(&table.columns, &column.name);
        if targets.contains(&target) {
            refuse!(ColumnExists, "`{}` gets a value both from PARTITION and from the query.", column.name);
        }
        targets.push(target);
    }
    let mirrored = || open.iter().zip(given).all(|(&target, source)| has_same_names(source, &table.columns[target]));
    let rules = Rules {
        by_name: *matching == Matching::Name || (*matching == Matching::Position && mirrored()),
        widen: evolution == Evolution::On && table.properties.type_widening(),
    };
    let mut columns = table.columns.clone();
    let sources = rules.fit_fields(&mut columns, query, &targets, &ColumnPath::default())?;
    if evolution == Evolution::Off && columns != table.columns {
        return Err(mismatch(&table.columns, &columns, given, name));
    }
    let unsupplied = columns.iter().zip(&sources).filter(|(_, source)| source.is_none());
    if let Some((column, _)) = unsupplied.into_iter().find(|(column, _)| !column.nullable && !column.has_default()) {
        refuse!(InsertColumnMissing, "The NOT NULL column `{}` of {name} gets no value.", column.name);
    }
    let warn = evolution == Evolution::On && *matching == Matching::Position;
    let warnings = if warn { misnamed(&columns, given, &targets) } else { Vec::new() };
    Ok(Fit { columns, sources, warnings })
}

/// Fits a value that UPDATE or MERGE assigns. Fields go by name, and the target's type is already final.
///
/// Fails if the value cannot be cast or has a field that the target lacks. With evolution off, it also fails if the
/// value lacks one of the target's fields.
pub fn fit_assignment(target: &DataType, value: &DataType, path: &ColumnPath, evolution: Evolution) -> Result<Shape> {
    let mut needed = target.clone();
    let shape = Rules { by_name: true, widen: false }.fit(&mut needed, value, path)?;
    if needed != *target || (evolution == Evolution::Off && shape.has_gaps()) {
        refuse!(UpdateSchemaMismatch, "{path} is {target}, and the value assigned to it is {value}.");
    }
    Ok(shape)
}

impl Shape {
    fn has_gaps(&self) -> bool {
        let Self::Parts(sources) = self else { return false };
        sources.iter().any(|source| source.as_ref().is_none_or(|(_, shape)| shape.has_gaps()))
    }
}

impl Rules {
    /// Grows `target` to take `source`.
    fn fit(self, target: &mut DataType, source: &DataType, path: &ColumnPath) -> Result<Shape> {
        if *target == DataType::Void || (self.widen && widens_by_evolution(target, source)) {
            *target = source.plain();
        }
        if !target.nests_like(source) {
            if !can_cast(source, target) {
                refuse!(NoCast, "{path} is {target}, and a value of type {source} cannot be cast to that.");
            }
            return Ok(Shape::Cast);
        }
        let given = source.parts();
        let DataType::Struct(fields) = target else {
            let parts = target.parts_mut().iter_mut().zip(given).enumerate();
            let fit = |(index, (part, given)): (usize, (&mut Field, &Field))| {
                Ok(Some((index, self.fit(&mut part.data_type, &given.data_type, &path.child(&part.name))?)))
            };
            return parts.map(fit).collect::<Result<_>>().map(Shape::Parts);
        };
        let targets = match self.by_name {
            true => by_name(fields, given, path)?,
            false => by_position(&(0..fields.len()).collect::<Vec<_>>(), given, fields, &path.to_string())?,
        };
        self.fit_fields(fields, given, &targets, path).map(Shape::Parts)
    }

    /// Fits each given field to its target, or appends it where it has none.
    fn fit_fields(
        self,
        fields: &mut Vec<Field>,
        given: &[Field],
        targets: &[Option<usize>],
        parent: &ColumnPath,
    ) -> Result<Vec<Source>> {
        let mut sources = vec![None; fields.len()];
        for (index, (source, target)) in given.iter().zip(targets).enumerate() {
            let target = match target {
                Some(target) => *target,
                None if find_by_any_name(fields, &source.name).is_some() => {
                    let path = parent.child(&source.name);
                    return Err(error!(DuplicateColumns, "By position, {path} is left over, but its name is taken.")
                        .with_hint("To match columns by their names, write BY NAME after the table's name."));
                }
                None => {
                    fields.push(source.plain());
                    sources.push(None);
                    fields.len() - 1
                }
            };
            let field = &mut fields[target];
            let shape = self.fit(&mut field.data_type, &source.data_type, &parent.child(&field.name))?;
            sources[target] = Some((index, shape));
        }
        Ok(sources)
    }
}

fn by_position(open: &[usize], given: &[Field], fields: &[Field], owner: &str) -> Result<Vec<Option<usize>>> {
    if given.len() < open.len() {
        return Err(error!(InsertArity, "{owner} takes {} values, and gets {}.", open.len(), given.len())
            .with_detail(format!("Target: {}\nQuery: {}", Field::list(fields), Field::list(given)))
            .with_hint("To leave columns out, list the ones that you give, or write BY NAME."));
    }
    Ok((0..given.len()).map(|index| open.get(index).copied()).collect())
}

fn by_name(fields: &[Field], given: &[Field], parent: &ColumnPath) -> Result<Vec<Option<usize>>> {
    if let Some(name) = repeated(Field::names(given)) {
        refuse!(DuplicateColumns, "The query has {} twice; names do not differ by case alone.", parent.child(name));
    }
    targets_named(fields, &Field::names(given).collect::<Vec<_>>())
}

/// The field that each of some different names means. Fails if two mean the same.
fn targets_named(fields: &[Field], names: &[&str]) -> Result<Vec<Option<usize>>> {
    let targets: Vec<_> = names.iter().map(|name| find_by_any_name(fields, name)).collect();
    let mut taken = vec![None; fields.len()];
    for (name, target) in names.iter().zip(&targets) {
        if let Some(earlier) = target.and_then(|target| taken[target].replace(name)) {
            return Err(supplied_twice(earlier, name));
        }
    }
    Ok(targets)
}

fn by_list(columns: &[Field], listed: &[String], given: &[Field], table: &str) -> Result<Vec<Option<usize>>> {
    if let Some(unknown) = listed.iter().find(|name| find_by_any_name(columns, name).is_none()) {
        return Err(no_column(unknown, columns, table));
    }
    if let Some(name) = repeated(listed.iter().map(String::as_str)) {
        refuse!(ColumnExists, "The column `{name}` is listed twice.");
    }
    let wanted = listed.len();
    let got = given.len();
    match got.cmp(&wanted) {
        std::cmp::Ordering::Greater => {
            refuse!(TooManyColumns, "The list names {wanted} columns, and the query has {got}.")
        }
        std::cmp::Ordering::Less => {
            refuse!(NotEnoughColumns, "The list names {wanted} columns, and the query has {got}.")
        }
        std::cmp::Ordering::Equal => targets_named(columns, &listed.iter().map(String::as_str).collect::<Vec<_>>()),
    }
}

/// Whether `source` has the name of `target`, and every struct in it has all the field names of its counterpart.
fn has_same_names(source: &Field, target: &Field) -> bool {
    let given = source.data_type.parts();
    let wanted = target.data_type.parts();
    (same_name(&source.name, &target.name) || target.has_alias(&source.name))
        && (!source.data_type.nests_like(&target.data_type)
            || wanted.iter().all(|part| given.iter().any(|candidate| has_same_names(candidate, part))))
}

/// A warning for each named query column that goes into a column of another name.
fn misnamed(columns: &[Field], given: &[Field], targets: &[Option<usize>]) -> Vec<Notice> {
    let warn = |(index, (source, target)): (usize, (&Field, &Option<usize>))| {
        let from = &source.name;
        let target = &columns[(*target)?];
        let into = &target.name;
        let unnamed = *from == format!("col{}", index + 1);
        (!unnamed && !same_name(from, into) && !target.has_alias(from)).then(|| {
            let hint = "To match columns by their names, write BY NAME after the table's name.";
            Notice::warning(format!("By position, the query's `{from}` goes into `{into}`."), Some(hint.to_owned()))
        })
    };
    given.iter().zip(targets).enumerate().filter_map(warn).collect()
}

fn mismatch(table: &[Field], needed: &[Field], query: &[Field], name: &str) -> Error {
    let changes = diff(table, needed);
    let message = match changes.first() {
        Some(Change { kind: ChangeKind::Add, path, .. }) => {
            let siblings = Field::at(table, &path.parent().0).map_or(table, |parent| parent.data_type.parts());
            format!("There is no column `{path}` in {name}.{}", suggestion(path.name(), Field::names(siblings)))
        }
        _ => format!("The rows do not fit the schema of {name}."),
    };
    error!(MetadataMismatch, "{message}")
        .with_detail(format!("Table: {}\nQuery: {}", Field::list(table), Field::list(query)))
        .with_detail(Change::list(&changes))
}

/// The error for a name that is not among the columns of `owner`.
pub fn no_column(name: &str, columns: &[Field], owner: &str) -> Error {
    error!(UnresolvedColumn, "There is no column `{name}` in {owner}.{}", suggestion(name, Field::names(columns)))
        .with_detail(format_args!("It has {}.", Field::list(columns)))
}
