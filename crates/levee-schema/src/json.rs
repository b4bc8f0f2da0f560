//! Schemas in the JSON form of Delta's `schemaString`.
//!
//! Delta has no VARCHAR or CHAR. As Spark does, such a column is stored as `string`, and its declared type as text
//! in the column's metadata. A time, an interval, a `json`, a `jsonb` or a `uuid` is stored likewise, under a key of
//! Levee's own, since Spark parses what it finds under the first.

use levee_error::{Result, error, refuse};
use serde_json::{Value, json};

use crate::{DataType, Field};

const DECLARED_TYPE: &str = "__CHAR_VARCHAR_TYPE_STRING";
const LEVEE_TYPE: &str = "levee.type";

/// The `schemaString` of these columns.
pub fn schema_to_json(columns: &[Field]) -> String {
    let declare = |column: &Field| {
        let mut column = column.clone();
        if column.data_type.contains(&|leaf| matches!(leaf, DataType::Varchar(_) | DataType::Char(_))) {
            column.set_text(DECLARED_TYPE, Some(&column.data_type.nearest_in_delta().to_string()));
        }
        if column.data_type.contains(&DataType::is_stored_as_text) {
            column.set_text(LEVEE_TYPE, Some(&column.data_type.to_string()));
        }
        column
    };
    type_to_json(&DataType::Struct(columns.iter().map(declare).collect())).to_string()
}

impl DataType {
    /// The type with each part that Delta lacks replaced: a number by a wider one, and anything else by a string.
    pub fn nearest_in_delta(&self) -> Self {
        let mut nearest = match self {
            Self::Oid => Self::Long,
            Self::Time | Self::Interval | Self::Json | Self::Jsonb | Self::Uuid | Self::Reg(_) => Self::String,
            Self::Vector(element) => Self::array((**element).clone()),
            other => other.clone(),
        };
        nearest.parts_mut().iter_mut().for_each(|part| part.data_type = part.data_type.nearest_in_delta());
        nearest
    }
}

pub(crate) fn type_to_json(data_type: &DataType) -> Value {
    match data_type {
        DataType::Byte => "byte".into(),
        DataType::Short => "short".into(),
        DataType::Int => "integer".into(),
        DataType::Long | DataType::Oid => "long".into(),
        text if text.is_text() || text.is_stored_as_text() => "string".into(),
        DataType::Struct(fields) => {
            let field = |f: &Field| json!({"name": f.name, "type": type_to_json(&f.data_type), "nullable": f.nullable, "metadata": f.metadata});
            json!({"type": "struct", "fields": fields.iter().map(field).collect::<Vec<_>>()})
        }
        DataType::Array(element) => {
            json!({"type": "array", "elementType": type_to_json(&element.data_type), "containsNull": element.nullable})
        }
        DataType::Map(parts) => json!({
            "type": "map",
            "keyType": type_to_json(&parts[0].data_type),
            "valueType": type_to_json(&parts[1].data_type),
            "valueContainsNull": parts[1].nullable,
        }),
        other => other.to_string().into(),
    }
}

/// The columns in a `schemaString`. Fails with `Corrupt` if it is malformed, and with `UnreadableFeature` if it has a
/// type that Levee lacks.
pub fn schema_from_json(text: &str) -> Result<Vec<Field>> {
    let value =
        serde_json::from_str(text).map_err(|cause| error!(Corrupt, "The table's schema is not JSON: {cause}."))?;
    fields_from_json(&value)
}

fn fields_from_json(value: &Value) -> Result<Vec<Field>> {
    let Some(fields) = value["fields"].as_array() else { refuse!(Corrupt, "A struct in the schema has no fields.") };
    fields.iter().map(field_from_json).collect()
}

fn field_from_json(value: &Value) -> Result<Field> {
    let Some(name) = value["name"].as_str() else { refuse!(Corrupt, "A field in the schema has no name.") };
    let mut field = part(name, &value["type"], &value["nullable"])?;
    field.metadata = value["metadata"].as_object().cloned().unwrap_or_default();
    let [sparks, levees] = [DECLARED_TYPE, LEVEE_TYPE].map(|key| field.metadata.shift_remove(key));
    if let Some(Value::String(declared)) = levees.or(sparks) {
        restore_declared(&mut field.data_type, &declared);
    }
    Ok(field)
}

fn part(name: &str, data_type: &Value, nullable: &Value) -> Result<Field> {
    Ok(Field { nullable: nullable.as_bool().unwrap_or(true), ..Field::new(name, type_from_json(data_type)?) })
}

pub(crate) fn type_from_json(value: &Value) -> Result<DataType> {
    let name = value.as_str().or(value["type"].as_str()).unwrap_or_default();
    Ok(match name {
        "void" => DataType::Void,
        "boolean" => DataType::Boolean,
        "byte" => DataType::Byte,
        "short" => DataType::Short,
        "integer" => DataType::Int,
        "long" => DataType::Long,
        "float" => DataType::Float,
        "double" => DataType::Double,
        "string" => DataType::String,
        "binary" => DataType::Binary,
        "date" => DataType::Date,
        "timestamp" => DataType::Timestamp,
        "timestamp_ntz" => DataType::TimestampNtz,
        "variant" => DataType::Variant,
        "struct" => DataType::Struct(fields_from_json(value)?),
        "array" => DataType::Array(Box::new(part("element", &value["elementType"], &value["containsNull"])?)),
        "map" => DataType::Map(Box::new([
            part("key", &value["keyType"], &false.into())?,
            part("value", &value["valueType"], &value["valueContainsNull"])?,
        ])),
        _ => decimal(name)
            .ok_or_else(|| error!(UnreadableFeature, "The table has a column of type {value}, which Levee lacks."))?,
    })
}

fn decimal(name: &str) -> Option<DataType> {
    let (precision, scale) = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
    let precision = precision.trim().parse().ok()?;
    let scale = scale.trim().parse().ok()?;
    ((1..=DataType::MAX_PRECISION).contains(&precision) && scale <= precision)
        .then_some(DataType::Decimal(precision, scale))
}

/// Reads the declared type in step with the stored one, so that no field name has to be parsed. Returns the rest.
fn restore_declared<'a>(stored: &mut DataType, declared: &'a str) -> Option<&'a str> {
    let sized = |prefix: &str| {
        let (length, rest) = declared.strip_prefix(prefix)?.split_once(')')?;
        Some((length.parse::<u32>().ok()?, rest))
    };
    if stored.is_nested() {
        let named = stored.is_struct();
        let mut rest = declared.split_once('<')?.1;
        for part in stored.parts_mut() {
            if named {
                rest = rest.strip_prefix(part.name.as_str()).unwrap_or(rest).split_once(':')?.1;
            }
            rest = restore_declared(&mut part.data_type, rest)?.strip_prefix([',', '>'])?;
        }
        Some(rest)
    } else if let Some((length, rest)) = sized("varchar(").filter(|_| stored.is_text()) {
        *stored = DataType::Varchar(length);
        Some(rest)
    } else if let Some((length, rest)) = sized("char(").filter(|_| stored.is_text()) {
        *stored = DataType::Char(length);
        Some(rest)
    } else {
        let name = declared.split([',', '>']).next()?;
        let own = [DataType::Time, DataType::Interval, DataType::Json, DataType::Jsonb, DataType::Uuid];
        if let Some(own) = own.into_iter().find(|own| stored.is_text() && own.to_string() == name) {
            *stored = own;
        }
        declared.strip_prefix(stored.to_string().as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declared_types_survive_at_any_depth_under_any_name() {
        let inner = vec![
            Field::new("a:b,>", DataType::Decimal(5, 2)),
            Field::new("char(9)", DataType::Varchar(3)),
            Field::new("json", DataType::Jsonb),
            Field::new("t", DataType::Time),
        ];
        let columns = vec![Field::new("m", DataType::map(DataType::Char(2), DataType::array(DataType::Struct(inner))))];
        let stored = schema_to_json(&columns);
        assert!(stored.contains(r#""keyType":"string""#));
        assert_eq!(schema_from_json(&stored).unwrap(), columns);
    }
}
