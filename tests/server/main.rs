//! Tests of the whole server. Each starts its own, on a new warehouse.

#![allow(clippy::unwrap_used, clippy::panic)]

mod binding;
mod bucket;
mod cluster;
mod copy;
mod declarations;
mod durability;
mod erasing;
mod export;
mod features;
mod files;
mod foreign;
mod functions;
mod harness;
mod kernel;
mod kills;
mod large_files;
mod leftovers;
mod maintenance;
mod memory;
mod model;
mod online;
mod power_cuts;
mod protocol;
mod quarantine;
mod released;
mod requests;
mod slt;
mod startup;
mod stored;
mod streams;
mod structure;
mod transcripts;
