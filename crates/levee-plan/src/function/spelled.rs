//! Functions whose type depends on a constant argument, such as a pattern or a number of places.

use levee_error::{Result, error, refuse};
use levee_query::functions::Operation;
use levee_schema::DataType;
use levee_values::{NumberPattern, SparkNumberPattern};

use super::forms::constant_text;
use crate::binder::Binder;
use crate::typed::Typed;
use crate::types::number;

fn decimal(digits: usize, places: usize) -> DataType {
    let [digits, places] = [digits.max(1), places].map(|count| count.min(DataType::MAX_PRECISION.into()) as u8);
    DataType::Decimal(digits, places)
}

impl Binder<'_> {
    pub(super) fn spelled_form(&mut self, name: &str, mut arguments: Vec<Typed>) -> Result<Typed> {
        match name {
            "to_number" => {
                let pattern = constant_text(&arguments[1], "The pattern")?;
                let (kernel, to) = match self.lexical.dialect.has_databricks_functions || arguments.len() > 2 {
                    true => ("spark_number", SparkNumberPattern::read(pattern).map(|known| known.digits())?),
                    false => ("postgres_number", (usize::MAX, NumberPattern::read(pattern)?.places())),
                };
                let digits = self.apply_named(kernel, arguments.into_iter().take(2), DataType::String)?;
                self.cast(digits, &decimal(to.0, to.1))
            }
            "round_to" => self.rounded_to(arguments),
            "trim_scale" => {
                let text = self.call("_trimmed_digits", arguments.clone())?;
                match text.constant() {
                    Some(_) => text.constant_text().map_or(Ok(arguments.remove(0)), number),
                    None => refuse!(Unsupported, "All values of a DECIMAL have one scale. Round or cast the column."),
                }
            }
            // Databricks's `concat_ws` takes an array's elements as arguments.
            "joined" => {
                let separator = arguments.remove(0);
                let listed = |value: Typed| {
                    let array =
                        if value.data_type.element().is_some() { value } else { self.call("array", vec![value])? };
                    self.cast(array, &DataType::array(DataType::String))
                };
                let mut arrays = arguments.into_iter().map(listed).collect::<Result<Vec<_>>>()?;
                arrays.push(self.apply(Operation::Array, [], DataType::array(DataType::String)));
                self.call("array_cat", arrays).and_then(|all| self.call("array_join", vec![all, separator]))
            }
            // The result after the first of the values that equals the first argument, or else any last one.
            _ => {
                let (tested, has_last) = (arguments.remove(0), arguments.len() % 2 == 1);
                let otherwise = arguments.pop_if(|_| has_last);
                self.once(vec![tested], |binder, tested| {
                    let equal = |value: &Typed| binder.same_value(tested[0].clone(), value.clone());
                    let conditions = arguments.iter().step_by(2).map(equal).collect::<Result<_>>()?;
                    binder.choose(conditions, arguments.into_iter().skip(1).step_by(2).chain(otherwise).collect())
                })
            }
        }
    }

    /// The arguments are the name of a way to round, a number, and the places to round it to.
    fn rounded_to(&mut self, arguments: Vec<Typed>) -> Result<Typed> {
        let (way, value) = (constant_text(&arguments[0], "The way")?, &arguments[1]);
        let places =
            arguments[2].constant().and_then(|places| i32::try_from(places.clone()).ok().or(self.is_dry.then_some(0)));
        let places = places.ok_or_else(|| error!(TypeMismatch, "`{way}` takes a constant number of places."))?;
        let to = match (&value.data_type, value.data_type.digits().unwrap_or((15, 15))) {
            (own, _) if way == "bround" && !matches!(own, DataType::Decimal(..)) => own.clone(),
            (_, (whole, scale)) => {
                let kept = usize::try_from(places).unwrap_or(0).min(scale.into());
                decimal((usize::from(whole) + 1 + kept).max(usize::try_from(1 - i64::from(places)).unwrap_or(0)), kept)
            }
        };
        let text = self.cast(value.clone(), &DataType::String)?;
        let rounded = self.apply_named(way, [text, arguments[2].clone()], DataType::String)?;
        let rounded =
            if to.integer_digits().is_some() { self.cast(rounded, &decimal(usize::MAX, 0))? } else { rounded };
        self.cast(rounded, &to)
    }
}
