//! A statement's text shows which tables it is likely to use, before any name has been looked up. This file collects
//! those names.

use std::ops::ControlFlow;

use levee_schema::OptionList;
use sqlparser::ast::{ObjectNamePart, visit_relations};

use crate::{Name, Statement};

impl Statement {
    /// Whether it is a load that names a quarantine, and so writes a second table.
    pub fn has_quarantine(&self) -> bool {
        let options = match self {
            Self::Insert(insert) => &insert.options,
            Self::CopyInto(copy) => &copy.copy_options,
            Self::CopyFrom { options, .. } => options,
            Self::Returning { write, .. } => return write.has_quarantine(),
            _ => return false,
        };
        OptionList::among_others(options).text("quarantine").is_some()
    }

    /// Whether its text may hold a password or a token.
    pub fn may_hold_secret(&self) -> bool {
        use crate::AccessControl::{Create, DropToken, SetPassword};
        matches!(self, Self::Access(Create { password: Some(_), .. } | SetPassword(..) | DropToken(_)))
    }

    /// Whether it is an INSERT with a `txnAppId`, which may find that it has nothing to do.
    pub fn is_idempotent(&self) -> bool {
        match self {
            Self::Insert(insert) => OptionList::among_others(&insert.options).text("txnAppId").is_some(),
            Self::Returning { write, .. } => write.is_idempotent(),
            _ => false,
        }
    }

    /// Whether it goes back to an old version, or deletes those. Such a statement runs only on its own.
    pub fn is_administrative(&self) -> bool {
        matches!(self, Self::Tidy { vacuums: true, .. })
            || matches!(self, Self::Maintain { task, .. } if task.is_administrative())
    }

    /// The table that an INSERT, MERGE, UPDATE, DELETE, TRUNCATE or ALTER TABLE changes, or those that a query reads.
    ///
    /// Other statements give none. A name may turn out to be no table's, as that of a WITH query is.
    pub fn tables(&self) -> Vec<Name> {
        match self {
            Self::Query(query) | Self::CopyTo { query, .. } | Self::Export { query, .. } => {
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
            Self::AlterTable(alter) => vec![alter.table.clone()],
            Self::Truncate { tables, .. } => tables.clone(),
            Self::Returning { write, .. } => write.tables(),
            _ => Vec::new(),
        }
    }
}
