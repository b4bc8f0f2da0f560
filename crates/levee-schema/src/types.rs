//! Types and fields. A schema is a list of [`Field`]s.
//!
//! One enum serves tables and queries. Both can hold a few types that Delta lacks. A table stores an interval or a
//! `jsonb` as a string, and has no column for a `regclass`; [`DataType::plain`] says what it gets for that.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{ColumnPath, quote_name, same_name};

const COMMENT: &str = "comment";
const DEFAULT: &str = "CURRENT_DEFAULT";
/// In a field's metadata, this says that its name was made up for a `ROW(…)`.
const ANONYMOUS: &str = "anonymous";
/// Marks the fields of a struct that stands for a whole row. It is true if that is a table's.
const OF_ROW: &str = "row";

/// The type of a column or of an expression.
#[expect(missing_docs, reason = "most names say it all")]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DataType {
    /// The type of an untyped NULL.
    Void,
    Boolean,
    Byte,
    Short,
    Int,
    Long,
    /// Postgres's object id, of 32 bits without a sign. Only a query holds one; a table gets a BIGINT.
    Oid,
    Float,
    Double,
    /// Precision and scale.
    Decimal(u8, u8),
    String,
    Varchar(u32),
    Char(u32),
    Binary,
    Date,
    Timestamp,
    TimestampNtz,
    Struct(Vec<Field>),
    /// Its one part is named `element`.
    Array(Box<Field>),
    /// Its parts are named `key` and `value`.
    Map(Box<[Field; 2]>),
    /// A value that brings its own shape, in Parquet's variant encoding.
    Variant,
    /// A time of day. Files hold this type and the next four as strings.
    Time,
    Interval,
    Json,
    Jsonb,
    Uuid,
    /// An OID that shows as its object's name, such as a `regclass`. Only a query holds this type and the next.
    Reg(Object),
    /// An array in Postgres's catalog whose first subscript is 0: an `int2vector` or an `oidvector`.
    Vector(Box<DataType>),
}

/// What a [`DataType::Reg`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names are Postgres's")]
pub enum Object {
    Class,
    Type,
    Procedure,
    Namespace,
    Role,
}

impl Object {
    /// The kind of object that a type such as `regclass` stands for. The name must be in lower case.
    pub fn of_type(name: &str) -> Option<Self> {
        Some(match name {
            "regclass" => Self::Class,
            "regtype" => Self::Type,
            "regproc" | "regprocedure" => Self::Procedure,
            "regnamespace" => Self::Namespace,
            "regrole" => Self::Role,
            _ => return None,
        })
    }
}

/// A column, a struct's field, or a part of an array or map.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    /// As it was spelled. Names compare without case.
    pub name: String,
    /// The type of its values.
    pub data_type: DataType,
    /// False for NOT NULL.
    pub nullable: bool,
    /// Delta's column metadata: the comment, the default, the physical name and the like.
    pub metadata: Map<String, Value>,
}

impl DataType {
    /// The most digits that a decimal has.
    pub const MAX_PRECISION: u8 = 38;

    /// `ARRAY<element>`
    pub fn array(element: Self) -> Self {
        Self::Array(Box::new(Field::new("element", element)))
    }

    /// The type of `ROW(…)`: a struct whose fields have only positions.
    pub fn record(fields: impl IntoIterator<Item = Self>) -> Self {
        let field = |(position, data_type)| {
            let metadata = Map::from_iter([(ANONYMOUS.to_owned(), true.into())]);
            Field { metadata, ..Field::new(format!("c{position}"), data_type) }
        };
        Self::Struct(fields.into_iter().enumerate().map(field).collect())
    }

    /// The same struct as a whole row: a table's, or else a query's or a function's.
    pub fn into_row(mut self, is_of_table: bool) -> Self {
        for field in self.parts_mut() {
            field.metadata.insert(OF_ROW.to_owned(), is_of_table.into());
        }
        self
    }

    /// If [`Self::into_row`] made it, whether it is a table's.
    pub fn as_row(&self) -> Option<bool> {
        self.parts().first().filter(|_| self.is_struct())?.metadata.get(OF_ROW)?.as_bool()
    }

    /// Whether [`Self::record`] made it.
    pub fn is_record(&self) -> bool {
        matches!(self, Self::Struct(fields) if fields.first().is_some_and(|first| first.metadata.contains_key(ANONYMOUS)))
    }

    /// The type of an array's elements.
    pub fn element(&self) -> Option<&Self> {
        match self {
            Self::Array(element) => Some(&element.data_type),
            Self::Vector(element) => Some(element),
            _ => None,
        }
    }

    /// `MAP<key, value>`
    pub fn map(key: Self, value: Self) -> Self {
        Self::Map(Box::new([Field { nullable: false, ..Field::new("key", key) }, Field::new("value", value)]))
    }

    /// What a path can name directly inside this type.
    pub fn parts(&self) -> &[Field] {
        match self {
            Self::Struct(fields) => fields,
            Self::Array(element) => std::slice::from_ref(element),
            Self::Map(parts) => parts.as_slice(),
            _ => &[],
        }
    }

    /// The same, to change.
    pub fn parts_mut(&mut self) -> &mut [Field] {
        match self {
            Self::Struct(fields) => fields,
            Self::Array(element) => std::slice::from_mut(element),
            Self::Map(parts) => parts.as_mut_slice(),
            _ => &mut [],
        }
    }

    /// The same kind of type around other parts. Unless it is a struct, they must be as many.
    pub(crate) fn with_parts(&self, parts: Vec<Field>) -> Self {
        if self.is_struct() {
            return Self::Struct(parts);
        }
        let mut built = self.clone();
        built.parts_mut().iter_mut().zip(parts).for_each(|(place, part)| *place = part);
        built
    }

    /// Whether it is a STRUCT.
    pub fn is_struct(&self) -> bool {
        matches!(self, Self::Struct(_))
    }

    /// Whether it is an ARRAY or a MAP.
    pub fn is_collection(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(_))
    }

    /// Whether it is a STRUCT, an ARRAY or a MAP.
    pub fn is_nested(&self) -> bool {
        self.is_struct() || self.is_collection()
    }

    /// Whether both are structs, both arrays or both maps.
    pub fn nests_like(&self, other: &Self) -> bool {
        self.is_nested() && std::mem::discriminant(self) == std::mem::discriminant(other)
    }

    /// Whether it is `json` or `jsonb`.
    pub fn is_json(&self) -> bool {
        matches!(self, Self::Json | Self::Jsonb)
    }

    /// Whether it is one of Postgres's types that is held as text, but is none: `json`, `jsonb` or `uuid`.
    pub fn is_formatted_text(&self) -> bool {
        self.is_json() || *self == Self::Uuid
    }

    /// Whether Delta knows it only as a string, although it is none.
    pub fn is_stored_as_text(&self) -> bool {
        self.is_formatted_text() || matches!(self, Self::Time | Self::Interval)
    }

    /// Whether it is STRING, VARCHAR or CHAR.
    pub fn is_text(&self) -> bool {
        matches!(self, Self::String | Self::Varchar(_) | Self::Char(_))
    }

    /// Whether it is FLOAT or DOUBLE.
    pub fn is_float(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    /// For an integer or a decimal, how many digits lie before the point, and how many after.
    pub fn digits(&self) -> Option<(u8, u8)> {
        match self {
            Self::Decimal(precision, scale) => Some((precision - scale, *scale)),
            other => Some((other.integer_digits()?, 0)),
        }
    }

    /// Whether it is an integer, a float or a decimal.
    pub fn is_number(&self) -> bool {
        self.integer_digits().is_some() || matches!(self, Self::Float | Self::Double | Self::Decimal(..))
    }

    /// Whether it is a date or a timestamp.
    pub fn is_temporal(&self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::TimestampNtz)
    }

    /// For an integer type, the decimal digits that hold any of its values.
    pub fn integer_digits(&self) -> Option<u8> {
        match self {
            Self::Byte => Some(3),
            Self::Short => Some(5),
            Self::Int | Self::Oid => Some(10),
            Self::Long => Some(20),
            _ => None,
        }
    }

    /// Whether this type, or any inside it, passes the test.
    pub fn contains(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.parts().iter().any(|part| part.data_type.contains(test))
    }

    /// The type as a write brings it into a table: no length limits, NOT NULLs or metadata at any depth.
    pub fn plain(&self) -> Self {
        match self {
            Self::Varchar(_) | Self::Char(_) | Self::Reg(_) | Self::Vector(_) => Self::String,
            Self::Json | Self::Jsonb | Self::Uuid => Self::String,
            Self::Oid => Self::Long,
            Self::Struct(fields) => Self::Struct(fields.iter().map(Field::plain).collect()),
            Self::Array(element) => Self::array(element.data_type.plain()),
            Self::Map(parts) => Self::map(parts[0].data_type.plain(), parts[1].data_type.plain()),
            other => other.clone(),
        }
    }
}

/// As DESCRIBE spells it. The alternate form, `{:#}`, quotes field names so that it can be parsed again.
impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Void => "void",
            Self::Boolean => "boolean",
            Self::Byte => "tinyint",
            Self::Short => "smallint",
            Self::Int => "int",
            Self::Long => "bigint",
            Self::Oid => "oid",
            Self::Float => "float",
            Self::Double => "double",
            Self::String => "string",
            Self::Binary => "binary",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::TimestampNtz => "timestamp_ntz",
            Self::Variant => "variant",
            Self::Time => "time",
            Self::Interval => "interval",
            Self::Json => "json",
            Self::Jsonb => "jsonb",
            Self::Uuid => "uuid",
            Self::Reg(Object::Class) => "regclass",
            Self::Reg(Object::Type) => "regtype",
            Self::Reg(Object::Procedure) => "regproc",
            Self::Reg(Object::Namespace) => "regnamespace",
            Self::Reg(Object::Role) => "regrole",
            Self::Vector(element) if **element == Self::Oid => "oidvector",
            Self::Vector(_) => "int2vector",
            Self::Decimal(precision, scale) => return write!(f, "decimal({precision},{scale})"),
            Self::Varchar(length) => return write!(f, "varchar({length})"),
            Self::Char(length) => return write!(f, "char({length})"),
            Self::Array(_) => "array<",
            Self::Map(_) => "map<",
            Self::Struct(_) => "struct<",
        })?;
        for (index, part) in self.parts().iter().enumerate() {
            f.write_str(if index > 0 { "," } else { "" })?;
            if self.is_struct() {
                let name = if f.alternate() { quote_name(&part.name) } else { part.name.clone() };
                write!(f, "{name}:")?;
            }
            part.data_type.fmt(f)?;
        }
        f.write_str(if self.is_nested() { ">" } else { "" })
    }
}

impl Field {
    /// A nullable field without metadata.
    pub fn new(name: impl Into<String>, data_type: DataType) -> Self {
        Self { name: name.into(), data_type, nullable: true, metadata: Map::new() }
    }

    /// The same name with the [plain](DataType::plain) type, and nothing else.
    pub fn plain(&self) -> Self {
        Self::new(&self.name, self.data_type.plain())
    }

    /// What `COMMENT` has said of it.
    pub fn comment(&self) -> Option<&str> {
        self.text(COMMENT)
    }

    /// Sets or removes the comment.
    pub fn set_comment(&mut self, comment: Option<&str>) {
        self.set_text(COMMENT, comment);
    }

    /// The SQL expression that fills this column when a write leaves it out.
    pub fn default(&self) -> Option<&str> {
        self.text(DEFAULT)
    }

    /// Sets or removes the default.
    pub fn set_default(&mut self, expression: Option<&str>) {
        self.set_text(DEFAULT, expression);
    }

    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        self.metadata.get(key).and_then(Value::as_str)
    }

    pub(crate) fn set_text(&mut self, key: &str, text: Option<&str>) {
        match text {
            Some(text) => self.metadata.insert(key.to_owned(), text.into()),
            None => self.metadata.shift_remove(key),
        };
    }

    /// Every field and collection part under `fields`, parents first, with its path.
    pub fn walk(fields: &[Self]) -> Vec<(ColumnPath, &Self)> {
        fn visit<'a>(fields: &'a [Field], parent: &ColumnPath, found: &mut Vec<(ColumnPath, &'a Field)>) {
            for field in fields {
                let path = parent.child(&field.name);
                found.push((path.clone(), field));
                visit(field.data_type.parts(), &path, found);
            }
        }
        let mut found = Vec::new();
        visit(fields, &ColumnPath::default(), &mut found);
        found
    }

    /// The field at a path under `fields`.
    pub fn at<'a>(fields: &'a [Self], path: &[String]) -> Option<&'a Self> {
        let (name, rest) = path.split_first()?;
        let field = &fields[find_field(fields, name)?];
        if rest.is_empty() { Some(field) } else { Self::at(field.data_type.parts(), rest) }
    }

    /// `(id int, name string)`, for messages.
    pub fn list(fields: &[Self]) -> String {
        let fields: Vec<_> = fields.iter().map(|field| format!("{} {}", field.name, field.data_type)).collect();
        format!("({})", fields.join(", "))
    }

    /// The names of these fields.
    pub fn names(fields: &[Self]) -> impl Iterator<Item = &str> {
        fields.iter().map(|field| field.name.as_str())
    }
}

/// The position of the field with this name, in any case.
pub fn find_field(fields: &[Field], name: &str) -> Option<usize> {
    fields.iter().position(|field| same_name(&field.name, name))
}

/// The first name that repeats an earlier one.
pub fn repeated<'a>(names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let mut seen = std::collections::HashSet::new();
    names.into_iter().find(|name| !seen.insert(crate::fold(name)))
}
