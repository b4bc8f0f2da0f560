//! Carrying out a SYNC IDENTITY.

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use levee_delta::Marks;
use levee_error::Result;
use levee_plan::IdentitySync;
use levee_query::Executor;

/// Moves the column's sequence if it has one, and else gives its new mark. Neither ever goes back.
pub(crate) async fn sync(
    IdentitySync { column, furthest, sequence }: IdentitySync,
    executor: &Executor,
) -> Result<Marks> {
    let rows: Vec<_> = executor.run(&furthest).await?.try_collect().await?;
    let furthest = rows.iter().find_map(|rows| rows.column(0).as_primitive::<Int64Type>().iter().next()?);
    if let Some(((counter, entry), value)) = sequence.zip(furthest) {
        counter.skip_to(&entry, value).await?;
    }
    let mark = column.delta_identity().zip(furthest).and_then(|(identity, value)| identity.reaching(value));
    Ok(mark.map(|mark| (column.physical_name().to_owned(), mark)).into_iter().collect())
}
