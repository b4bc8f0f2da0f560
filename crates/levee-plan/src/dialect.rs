//! The points at which one text has different meanings.
//!
//! The binder asks its [`Dialect`] at each of them, and nowhere else tests which SQL it reads.

/// One meaning for each such point.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dialect {
    /// The subscript of an array's first element.
    pub first_subscript: i64,
    /// Whether NULL sorts as less than any value, unless ORDER BY says where it goes.
    pub null_is_least: bool,
    /// Whether a CHAR keeps its padding when it is used as a string, as in Spark. Postgres takes it off.
    pub keeps_padding: bool,
    /// Whether a negative subscript counts from the end, and a slice may have a step.
    pub counts_backwards: bool,
    /// Whether a subquery's second `id` is `id:1`, and one without an alias answers to the names of its tables.
    pub has_loose_names: bool,
    /// Whether `7 / 2` is 3.5.
    pub divides_exactly: bool,
    /// Whether a function that both systems have is Databricks's.
    pub has_databricks_functions: bool,
}

impl Dialect {
    /// What clients speak: Postgres's meaning wherever both systems have one.
    pub(crate) const MIXED: Self = Self {
        first_subscript: 1,
        null_is_least: false,
        keeps_padding: false,
        counts_backwards: false,
        has_loose_names: false,
        divides_exactly: false,
        has_databricks_functions: false,
    };

    /// A view that names no dialect.
    pub(crate) const LENIENT: Self = Self { counts_backwards: true, has_loose_names: true, ..Self::MIXED };

    /// A CHECK or a default that Levee has put in a table's log.
    pub(crate) const STORED: Self = Self { keeps_padding: true, counts_backwards: true, ..Self::MIXED };

    /// One that another program has.
    pub(crate) const SPARK: Self = Self {
        first_subscript: 0,
        null_is_least: true,
        keeps_padding: true,
        divides_exactly: true,
        has_databricks_functions: true,
        ..Self::MIXED
    };

    /// What the SQL that defines a function means, where the function is called in this dialect.
    pub(crate) fn of_definitions(self) -> Self {
        Self { keeps_padding: self.keeps_padding, ..Self::MIXED }
    }
}
