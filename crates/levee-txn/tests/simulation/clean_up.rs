//! A log clean-up at each moment of a read by a server that has long been idle.

use std::sync::Arc;
use std::time::Duration;

use levee_store::Folder;
use levee_txn::{TableChange, TransactionScope, Warehouse};
use object_store::ObjectStore;
use object_store::memory::InMemory;
use object_store::throttle::{ThrottleConfig, ThrottledStore};
use tokio::time::sleep;

use crate::client::{batch, begin, create, name, read};
use crate::rules::Rules;

async fn open(store: impl ObjectStore) -> Arc<Warehouse> {
    Warehouse::open(Folder::in_store(Arc::new(store), "memory://bucket/".parse().unwrap()).unwrap(), &[]).await.unwrap()
}

async fn append(server: &Arc<Warehouse>) {
    let mut transaction = begin(server.clone(), TransactionScope::Block, &[]).await.unwrap();
    let draft = &mut transaction.table(&name("a")).await.unwrap().draft;
    let rows = Some(batch(&draft.definition(), &[(1, 0)]));
    draft.stage(TableChange { rows, ..TableChange::default() }).await.unwrap();
    transaction.commit(Arc::new(Rules)).await.unwrap();
}

async fn count(server: &Arc<Warehouse>) -> usize {
    let mut transaction = begin(server.clone(), TransactionScope::Block, &[]).await.unwrap();
    read(&mut transaction.table(&name("a")).await.unwrap().draft).await.unwrap().len()
}

#[tokio::test(start_paused = true)]
async fn a_deleted_entry_is_not_taken_for_one_that_was_never_written() {
    for moment in 0..20 {
        levee_store::simulate(moment);
        let store = Arc::new(InMemory::new());
        let slowly = ThrottleConfig { wait_get_per_call: Duration::from_secs(2), ..ThrottleConfig::default() };
        let (writer, reader) = (open(store.clone()).await, open(ThrottledStore::new(store, slowly)).await);
        let mut transaction = begin(writer.clone(), TransactionScope::Block, &[]).await.unwrap();
        create(&mut transaction, "a", &[]).await.unwrap();
        transaction.commit(Arc::new(Rules)).await.unwrap();
        assert_eq!(count(&reader).await, 0);
        for _ in 0..3 {
            append(&writer).await;
        }
        sleep(Duration::from_hours(2)).await;
        // The fourth version gets a checkpoint, and the entries before it go.
        let clean_up = async {
            sleep(Duration::from_millis(500 * moment + 1)).await;
            append(&writer).await;
        };
        assert!(tokio::join!(count(&reader), clean_up).0 >= 3, "at moment {moment}");
    }
}
