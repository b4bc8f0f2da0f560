//! What all statements of a server share.

use std::sync::Arc;

use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::optimizer::OptimizerRule;
use datafusion::prelude::SessionConfig;
use levee_error::Result;
use levee_memory::{BUDGET, Share};
use levee_store::Folder;
use levee_values::Zone;

use crate::memory::Pool;
use crate::optimizer::{Simplifier, logical_rules, physical_rules};
use crate::spill::SpillFiles;
use crate::spread::{SinkReader, Spreader};
use crate::{Evaluator, Executor, Interrupt, Planned};

/// A sort merges at most so many spilled runs at once.
const MERGED_RUNS: usize = 32;

/// The optimizer, the workers if there are any, and the folder that operators spill to.
#[derive(Debug)]
pub struct Runtime {
    /// It holds no function, since a bound plan brings its own. So it is cheap to copy.
    in_utc: Arc<SessionState>,
    spreader: Option<Arc<Spreader>>,
}

impl Runtime {
    /// `join_rule` runs once the joins of a plan have their keys, and its scans their filters.
    pub fn new(join_rule: Arc<dyn OptimizerRule + Send + Sync>) -> Result<Self> {
        let disk = DiskManagerBuilder::default()
            .with_temp_file_factory(Arc::new(SpillFiles))
            .with_max_spill_merge_fan_in(MERGED_RUNS);
        let shared = RuntimeEnvBuilder::new().with_disk_manager_builder(disk).build().classified()?;
        let environment = Pool::environment(&shared, Share::unqueued());
        let mut config = SessionConfig::new();
        let options = config.options_mut();
        options.optimizer.max_passes = 1;
        options.optimizer.join_reordering = false;
        // To the binder every column is nullable, and an operator may know better.
        options.execution.skip_physical_aggregate_schema_check = true;
        options.execution.sort_spill_reservation_bytes =
            options.execution.sort_spill_reservation_bytes.min(BUDGET.turn_size() / 32);
        let state = (SessionStateBuilder::new().with_config(config).with_runtime_env(environment))
            .with_analyzer_rules(Vec::new())
            .with_optimizer_rules(logical_rules(join_rule))
            .with_physical_optimizer_rules(physical_rules())
            .build();
        Ok(Self { in_utc: in_zone(&state, &Zone::utc()), spreader: None })
    }

    /// Makes this server one of a cluster on that warehouse.
    pub fn join(&mut self, options: levee_cluster::Options, warehouse: Folder, read_sink: SinkReader) -> Result<()> {
        let memory = self.in_utc.runtime_env().clone();
        self.spreader = Some(Arc::new(Spreader::start(options, warehouse, memory, read_sink)?));
        Ok(())
    }

    /// An executor for one statement.
    pub fn executor(&self, zone: Zone, interrupt: Interrupt) -> Executor {
        let state = if zone == Zone::utc() { self.in_utc.clone() } else { in_zone(&self.in_utc, &zone) };
        let evaluator = Evaluator { simplifier: Simplifier(state.config_options().clone()), zone, interrupt };
        Executor { evaluator, memory: Share::queued(), state, spreader: self.spreader.clone() }
    }
}

fn in_zone(state: &SessionState, zone: &Zone) -> Arc<SessionState> {
    let mut state = state.clone();
    state.config_mut().options_mut().execution.time_zone = Some(zone.label().to_string());
    state.mark_start_execution();
    Arc::new(state)
}
