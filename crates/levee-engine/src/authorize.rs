//! Holding a bound statement to its user's rights: before it runs, while its rows are read, and in its errors.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use levee_catalog::{Access, Authority, Need, User};
use levee_error::{Error, Result};
use levee_query::RowStream;
use levee_schema::Privilege;
use levee_txn::{Transaction, Warehouse};

/// Fails with `InsufficientPermissions` unless the transaction's user may make all these uses.
pub(crate) fn authorize(transaction: &Transaction, accesses: &[Access]) -> Result<()> {
    let authority = transaction.authority();
    accesses.iter().try_for_each(|access| authority.require(access))
}

/// A stream has no last row, so each of its batches is allowed anew.
pub(crate) fn while_allowed(
    rows: RowStream<'static>,
    (warehouse, user): (Arc<Warehouse>, Arc<User>),
    accesses: Arc<[Access]>,
) -> RowStream<'static> {
    let checked = rows.and_then(move |batch| {
        let (warehouse, user, accesses) = (warehouse.clone(), user.clone(), accesses.clone());
        async move {
            let names = warehouse.names().await?;
            let authority = Authority::new(&user, &names);
            authority.check_exists()?;
            accesses.iter().try_for_each(|access| authority.require(access)).map(|()| batch)
        }
    });
    checked.boxed()
}

/// Whether a statement works on rows that were there before it.
pub(crate) fn changes_rows(accesses: &[Access]) -> bool {
    accesses.iter().any(|access| matches!(access.need, Need::Privilege(Privilege::Update | Privilege::Delete)))
}

/// Whether a transaction has used a table that its user may not read.
pub(crate) fn reads_unseen(transaction: &Transaction) -> bool {
    let authority = transaction.authority();
    authority.is_restricted() && transaction.pinned().any(|table| !authority.holds(&table.into(), Privilege::Select))
}

/// An error about a row, without that row's values if they `are_hidden`.
pub(crate) fn discreet(cause: Error, are_hidden: bool) -> Error {
    const WHY: &str = "The values are not shown, since that takes SELECT.";
    match cause.class.sqlstate().get(..2).filter(|_| are_hidden) {
        Some("23") => cause.without_detail().with_detail(WHY),
        Some("22") => Error::new(cause.class, "A value of a row could not be computed or stored.").with_detail(WHY),
        _ => cause,
    }
}
