//! Queries, with a file for each piece of their grammar.
//!
//! A bound query is a [`Relation`](crate::typed::Relation): a plan, its columns, and the order that its reader is owed.
//! `select` shows the steps of one SELECT. `decorrelate` and `lateral` turn subqueries into joins, by way of `pull_up`.

mod body;
mod decorrelate;
mod distinct;
mod from;
mod group;
mod grouping;
mod items;
mod join;
mod lateral;
mod order;
mod pivot;
mod pull_up;
mod rows;
mod select;
mod set_operation;
mod steps;
mod values;
mod with;

pub(crate) use items::{Item, UNNAMED};
