//! A small value that all servers share and change in turn, such as how far a sequence has counted.
//!
//! Each new value is the next numbered file in the register's folder, and is written only if absent. Old files are
//! deleted, so a writer that has paused for long may put its file in the hole that they leave. It therefore lists the
//! folder again, and its change counts only if its file is the last. The last file is never deleted.

use std::marker::PhantomData;

use levee_error::{Class, Result, error};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{CreateOutcome, Folder, Path, new_id};

/// So many files stay, which lets a listing that runs beside other writers find a recent one.
const KEPT: u64 = 8;

/// A value in a folder of its own. It has none until it is first changed.
#[derive(Debug)]
pub struct Register<T> {
    folder: Folder,
    value: PhantomData<fn() -> T>,
}

#[derive(Serialize, Deserialize)]
struct Entry<T> {
    /// Makes the file's bytes unique.
    id: Uuid,
    value: T,
}

impl<T: Serialize + DeserializeOwned> Register<T> {
    /// The register in this folder. This makes no request.
    pub fn new(folder: Folder) -> Self {
        Self { folder, value: PhantomData }
    }

    /// The value after every change that was acknowledged before this call.
    pub async fn read(&self) -> Result<Option<T>> {
        Ok(self.latest().await?.1)
    }

    /// Replaces the value with what `change` makes of it, or with `None` leaves it.
    ///
    /// `change` is called until one of its results is sure to count. An earlier result may have counted too, and so
    /// may the last if this fails.
    pub async fn update(&self, mut change: impl FnMut(Option<T>) -> Result<Option<T>>) -> Result<()> {
        loop {
            let (next, present) = self.latest().await?;
            let Some(value) = change(present)? else { return Ok(()) };
            let bytes =
                serde_json::to_vec(&Entry { id: new_id(), value }).map_err(|cause| error!(Internal, "{cause}"))?;
            let put = self.folder.create(&self.path(next), bytes.into()).await;
            if put.map_err(|cause| cause.reclassify(Class::CommitUnknown, Class::Storage))? != CreateOutcome::Created {
                continue;
            }
            let numbers = self.numbers().await?;
            if numbers.last() == Some(&next) {
                let old = numbers.into_iter().filter(|number| next.is_multiple_of(KEPT) && number + KEPT < next);
                // What is left now goes the next time.
                self.folder.delete(old.map(|number| self.path(number)).collect()).await.ok();
                return Ok(());
            }
        }
    }

    /// The number of the next file, and the value in the one before it.
    async fn latest(&self) -> Result<(u64, Option<T>)> {
        while let Some(last) = self.numbers().await?.pop() {
            let path = self.path(last);
            if let Some(bytes) = self.folder.get_if_present(&path).await? {
                let damaged = |cause| error!(Corrupt, "{} is damaged: {cause}.", self.folder.location_of(&path));
                return Ok((last + 1, Some(serde_json::from_slice::<Entry<T>>(&bytes).map_err(damaged)?.value)));
            }
        }
        Ok((0, None))
    }

    async fn numbers(&self) -> Result<Vec<u64>> {
        let number = |path: &Path| path.filename()?.strip_suffix(".json")?.parse().ok();
        Ok(self.folder.list().await?.iter().filter_map(|file| number(&file.location)).collect())
    }

    fn path(&self, number: u64) -> Path {
        self.folder.file(&format!("{number:020}.json"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn register(directory: &tempfile::TempDir) -> Register<u64> {
        Register::new(Folder::open(crate::parse_location(directory.path().to_str().unwrap()).unwrap()).unwrap())
    }

    async fn next(register: &Register<u64>) -> u64 {
        let mut taken = 0;
        let count = |present: Option<u64>| {
            taken = present.unwrap_or(0) + 1;
            Ok(Some(taken))
        };
        register.update(count).await.map(|()| taken).unwrap()
    }

    #[tokio::test]
    async fn racing_writers_each_get_a_value_of_their_own_and_few_files_stay() {
        let directory = tempfile::tempdir().unwrap();
        let register = register(&directory);
        let taken = futures::future::join_all((0..40).map(|_| next(&register))).await;
        assert_eq!(std::collections::BTreeSet::from_iter(taken).len(), 40);
        for _ in 0..KEPT {
            next(&register).await;
        }
        assert!(register.numbers().await.unwrap().len() as u64 <= 2 * KEPT);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_put_in_the_hole_that_old_files_leave_does_not_count() {
        let directory = tempfile::tempdir().unwrap();
        let (paused, busy) = (register(&directory), register(&directory));
        let overtake = async || {
            for _ in 0..3 * KEPT {
                next(&busy).await;
            }
        };
        let count = |present: Option<u64>| {
            if present.is_none() {
                tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(overtake()));
            }
            Ok(Some(present.unwrap_or(0) + 1))
        };
        paused.update(count).await.unwrap();
        assert_eq!(busy.read().await.unwrap(), Some(3 * KEPT + 1));
    }
}
