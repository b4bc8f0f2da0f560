//! Where plans run: on threads apart from those that serve sockets and commit, so that a busy query delays no
//! login, cancel request or commit.

use std::sync::OnceLock;

use arrow::array::RecordBatch;
use futures::future::{BoxFuture, OptionFuture};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use levee_error::{Result, error};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

/// Batches of rows as they are computed.
pub type RowStream<'a> = BoxStream<'a, Result<RecordBatch>>;

/// Planning recurses as deep as a statement nests. Only the part of a stack that is used takes memory.
pub const STACK_BYTES: usize = 256 << 20;

pub(crate) fn threads() -> Result<&'static Runtime> {
    static THREADS: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    let start = || {
        // More than the cores, since an operator may hold its thread for long, and short queries must get past it.
        let count = *levee_memory::CORES * 4;
        Builder::new_multi_thread()
            .worker_threads(count)
            .thread_name("compute")
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()
    };
    THREADS.get_or_init(start).as_ref().map_err(|cause| error!(Internal, "Cannot start threads: {cause}"))
}

/// Starts work, which stops when the guard is dropped. `ended` gets its outcome otherwise.
fn spawn<T: Send, F: Future<Output = Result<T>> + Send + 'static>(
    work: impl FnOnce(CancellationToken) -> F,
    ended: impl FnOnce(Result<T>) -> BoxFuture<'static, ()> + Send + 'static,
) -> Result<DropGuard> {
    let abandoned = CancellationToken::new();
    let (work, on_drop) =
        (std::panic::AssertUnwindSafe(work(abandoned.clone())).catch_unwind(), abandoned.clone().drop_guard());
    threads()?.spawn(async move {
        if let Some(outcome) = abandoned.run_until_cancelled(work).await {
            ended(outcome.unwrap_or_else(|_| Err(fault()))).await;
        }
    });
    Ok(on_drop)
}

fn fault() -> levee_error::Error {
    error!(Internal, "The query hit a fault in Levee; the server's log has more.")
}

/// Runs work to its end.
pub(crate) async fn compute<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
    work: impl FnOnce(CancellationToken) -> F,
) -> Result<T> {
    let (sender, outcome) = oneshot::channel();
    let _on_drop = spawn(work, |ended| async { drop(sender.send(ended)) }.boxed())?;
    outcome.await.unwrap_or_else(|_| Err(fault()))
}

/// Runs a stream as far as its first rows. It stays one batch ahead of its reader, and stops when that is dropped.
pub(crate) async fn compute_rows<F: Future<Output = Result<RowStream<'static>>> + Send + 'static>(
    start: impl FnOnce(CancellationToken) -> F + Send + 'static,
) -> Result<RowStream<'static>> {
    let (sender, mut receiver) = mpsc::channel(1);
    let failures = sender.clone();
    let produce = |abandoned| async move {
        let mut batches = start(abandoned).await?;
        while let Some(batch) = batches.try_next().await? {
            sender.send(Ok(batch)).await.ok();
        }
        Ok(())
    };
    let report = |ended: Result<()>| {
        async move { drop(OptionFuture::from(ended.err().map(|cause| failures.send(Err(cause)))).await) }.boxed()
    };
    let on_drop = spawn(produce, report)?;
    let first = receiver.recv().await.transpose()?;
    let rest = stream::poll_fn(move |context| {
        let _held = &on_drop;
        receiver.poll_recv(context)
    });
    Ok(stream::iter(first.map(Ok)).chain(rest).boxed())
}
