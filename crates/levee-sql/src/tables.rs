//! The tables that a statement seems to name, before anything is known of them.

use std::ops::ControlFlow;

use sqlparser::ast::{ObjectNamePart, visit_relations};

use crate::{Name, Statement};

impl Statement {
    /// The table that it writes, or those that a query reads. A name may turn out to be no table's.
    pub fn tables(&self) -> Vec<Name> {
        match self {
            Self::Query(query) | Self::CopyTo { query, .. } => {
                let mut names = Vec::new();
                let _ = visit_relations(query, |written| {
                    let name = Name::of(written.0.iter().filter_map(ObjectNamePart::as_ident));
                    names.extend((!names.contains(&name)).then_some(name));
                    ControlFlow::<()>::Continue(())
                });
                names
            }
            Self::Insert(insert) => vec![insert.table.clone()],
            Self::Merge(merge) => vec![merge.target.table.clone()],
            Self::Modify(modify) => vec![modify.target.table.clone()],
            Self::AlterTable { table, .. } => vec![table.clone()],
            Self::Returning { write, .. } => write.tables(),
            _ => Vec::new(),
        }
    }
}
