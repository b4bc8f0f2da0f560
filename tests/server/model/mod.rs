//! Random statements against a plain in-memory model. After each, Levee and delta_kernel must agree with it.
//!
//! `SEEDS=200` runs more histories, and `SEED=7` that one alone.

mod check;
mod online;
mod shapes;
mod steps;
mod types;
