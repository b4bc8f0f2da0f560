//! The functions of DataFusion and datafusion-spark, by name.

use std::sync::LazyLock;

use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults};

use super::framed::framed;

/// A session that holds every library function, and is the same on every server.
///
/// Where both libraries have a name, it means DataFusion's. SQL reaches none of them except through the registry.
pub fn library() -> &'static SessionState {
    static LIBRARY: LazyLock<SessionState> = LazyLock::new(|| {
        let scalars =
            [datafusion_spark::all_default_scalar_functions(), SessionStateDefaults::default_scalar_functions()];
        let aggregates =
            [datafusion_spark::all_default_aggregate_functions(), SessionStateDefaults::default_aggregate_functions()];
        let aggregates = aggregates.concat();
        let over_windows = aggregates.iter().cloned().map(framed).collect();
        SessionStateBuilder::new()
            .with_scalar_functions(scalars.concat())
            .with_aggregate_functions([aggregates, over_windows].concat())
            .with_window_functions(SessionStateDefaults::default_window_functions())
            .with_table_function_list(SessionStateDefaults::default_table_functions())
            .build()
    });
    &LIBRARY
}
