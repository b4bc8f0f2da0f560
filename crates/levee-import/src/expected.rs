//! What a statement knows of its files' columns before it has seen one.

use levee_schema::{ColumnPath, DataType, Field};

use crate::seen::{Demand, Seen};

/// What becomes of a column or field that the statement does not know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Others {
    /// It is read as its values suggest, and as STRING if it has none.
    #[default]
    Read,
    /// The same, but one with no value waits for a later load.
    Added,
    /// It is an error, so the survey need not look for more than the first.
    Refused,
    /// It is not read as a column. Its values are rescued, or not wanted.
    Passed,
}

/// The columns that a statement wants of its files.
#[derive(Clone, Debug, Default)]
pub struct Expected {
    /// Those that have a type to be read as, unless that is void. They are also known by their aliases.
    pub known: Vec<Field>,
    /// Those that an expression uses, which are read as their values suggest.
    pub computed: Vec<String>,
    /// Types that the user has fixed, at any depth.
    pub hints: Vec<(ColumnPath, DataType)>,
    /// About any other.
    pub others: Others,
    /// Whether a select list names the known ones, so that it matters which of them the files have.
    pub selects: bool,
    /// Whether that list wants no other column.
    pub is_closed: bool,
    /// Whether a known type may be widened to hold the values.
    pub widens: bool,
    /// Whether a CSV file's values go to the known columns by position.
    pub by_position: bool,
    /// Whether rows that cannot be read will be set aside.
    pub keeps_faults: bool,
}

impl Expected {
    /// A row of which nothing has been seen yet.
    pub(crate) fn root(&self) -> Seen {
        let inferred = Demand { admits_others: true, may_wait: self.others == Others::Added, ..Demand::default() };
        let admits_others = self.others != Others::Passed;
        let mut root = Seen::new(
            Field::new("", DataType::Void),
            Demand { admits_others: admits_others && !self.is_closed, ..inferred.clone() },
        );
        for column in &self.known {
            let mut part = self.known_part(column);
            // A column that no file has is NULL too, unless it has a default or must not be.
            part.demand.is_optional = !self.selects && column.nullable && !column.has_default();
            root.parts.push(part);
        }
        let computed =
            |name| Seen::new(Field::new(name, DataType::Void), Demand { may_wait: false, ..inferred.clone() });
        root.parts.extend(self.computed.iter().map(computed));
        for (path, to) in &self.hints {
            self.fix(&mut root, &path.0, to);
        }
        root
    }

    fn known_part(&self, field: &Field) -> Seen {
        let (to, is_void) = (field.data_type.plain(), field.data_type == DataType::Void);
        let demand = Demand {
            to: Some(Seen::kind_of(&to)).filter(|_| !is_void),
            may_widen: self.widens,
            may_wait: is_void || self.others == Others::Added,
            admits_others: is_void || self.others != Others::Passed,
            ..Demand::default()
        };
        let mut seen = Seen::new(Field { data_type: DataType::Void, ..field.clone() }.plain_with_aliases(), demand);
        seen.parts = field.data_type.parts().iter().map(|part| self.known_part(part)).collect();
        seen
    }

    /// Gives the field at a path its type. What lies on the way there is a struct, or by its name an array or a map.
    fn fix(&self, parent: &mut Seen, path: &[String], to: &DataType) {
        let Some((name, inside)) = path.split_first() else { return };
        let index = parent.position_of(name).unwrap_or_else(|| {
            parent.parts.push(self.known_part(&Field::new(name, DataType::Void)));
            parent.parts.len() - 1
        });
        let part = &mut parent.parts[index];
        let is_hinted = part.demand.is_hinted || part.demand.to.is_none();
        let holder = match inside.first().map(String::as_str) {
            None => Some(to.clone()),
            Some(_) if part.demand.to.as_ref().is_some_and(DataType::is_nested) => None,
            Some("element") => Some(DataType::array(DataType::Void)),
            Some(_) => Some(DataType::Struct(Vec::new())),
        };
        if let Some(data_type) = holder {
            let fixed =
                Self { others: self.others, ..Self::default() }.known_part(&Field { data_type, ..part.field.clone() });
            *part = Seen::new(fixed.field, Demand { is_hinted, is_optional: part.demand.is_optional, ..fixed.demand });
            part.parts = fixed.parts;
        }
        self.fix(part, inside, to);
    }
}
