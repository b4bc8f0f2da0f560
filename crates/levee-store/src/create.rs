//! Put-if-absent, and the proof that a store honours it.

use std::time::Duration;

use bytes::Bytes;
use levee_error::{Class, Result, error, refuse};
use object_store::path::Path;
use object_store::{PutMode, PutOptions};
use uuid::Uuid;

use crate::failure::store_error;
use crate::{Folder, Syncing};

const CREATE_ATTEMPTS: u32 = 5;
const CREATE_TIMEOUT: Duration = Duration::from_secs(15);

/// The result of a put-if-absent.
#[derive(Debug, PartialEq, Eq)]
pub enum CreateOutcome {
    /// This call wrote the file.
    Created,
    /// Another writer was first, and put these bytes there.
    Exists(Bytes),
}

impl Folder {
    /// Writes a file only if it is absent. `bytes` must be unique to this write.
    ///
    /// No answer but success can be trusted: a put may land and still report a failure, and a retry of it then
    /// finds "already exists". So every failure is settled by reading the file back. If that settles nothing,
    /// the error is `CommitUnknown`, and the caller must assume that the file may yet appear.
    ///
    /// A remote folder under a policy may be in any store, and so is [verified](Self::verify) before its first write.
    pub async fn create(&self, path: &Path, bytes: Bytes) -> Result<CreateOutcome> {
        self.create_after(path, bytes, Syncing::default()).await
    }

    /// The same for a file that may appear only once some `earlier` ones are durable.
    pub async fn create_after(&self, path: &Path, bytes: Bytes, earlier: Syncing) -> Result<CreateOutcome> {
        if self.policy.is_some() && !self.is_local() {
            self.verified.get_or_try_init(|| self.verify()).await?;
        }
        self.put_if_absent(path, bytes, earlier).await
    }

    async fn put_if_absent(&self, path: &Path, bytes: Bytes, mut earlier: Syncing) -> Result<CreateOutcome> {
        let mut options = PutOptions::from(PutMode::Create);
        if !self.is_local() {
            earlier.wait().await?;
        } else if earlier.pending() > 0 {
            options.extensions.insert(earlier.clone());
        }
        let mut attempt = 0;
        let started = tokio::time::Instant::now();
        loop {
            let Err(cause) =
                self.store_for_request("put", path)?.put_opts(path, bytes.clone().into(), options.clone()).await
            else {
                return Ok(CreateOutcome::Created);
            };
            earlier.wait().await?;
            let local = self.is_local();
            match self.get_if_present(path).await {
                Ok(Some(found)) if found != bytes => return Ok(CreateOutcome::Exists(found)),
                // On a disk this means that the last sync failed, so the file may not survive.
                Ok(Some(_)) if local => attempt = CREATE_ATTEMPTS,
                Ok(Some(_)) => return Ok(CreateOutcome::Created),
                // On a disk nothing is still in flight.
                Ok(None) if local => return Err(store_error(cause)),
                // S3 answers so while another's put of the key is under way, and asks that this one be sent again.
                Ok(None) if matches!(cause, object_store::Error::AlreadyExists { .. }) => {
                    attempt = (attempt + 1).min(CREATE_ATTEMPTS - 1);
                }
                Ok(None) | Err(_) => attempt += 1,
            }
            let cause = store_error(cause).message.clone();
            if attempt >= CREATE_ATTEMPTS || started.elapsed() > CREATE_TIMEOUT {
                return Err(error!(CommitUnknown, "It is not known whether the commit was stored. {cause}")
                    .with_hint("Look at DESCRIBE HISTORY before you run the statement again."));
            }
            tracing::warn!(%path, %cause, "sending a put again");
            tokio::time::sleep(Duration::from_millis(20 << attempt)).await;
        }
    }

    /// Proves that the store takes writes and refuses a second create, which some S3 look-alikes do not.
    pub async fn verify(&self) -> Result<()> {
        let probe = self.file(&format!(".probe-{}", Uuid::new_v4()));
        match self.put(&probe, Bytes::from_static(b"first")).await {
            // A full disk can still be read, and a VACUUM may be what makes room.
            Err(full) if full.class == Class::DiskFull => return Ok(()),
            put => put?,
        }
        let second = self.put_if_absent(&probe, Bytes::from_static(b"second"), Syncing::default()).await;
        if let Err(cause) = self.delete(vec![probe]).await {
            tracing::warn!(cause = cause.message, "the store refuses to delete, so VACUUM and log clean-up will fail");
        }
        if second
            .map_err(|cause| error!(Storage, "The store failed a test of its conditional writes. {}", cause.message))?
            == CreateOutcome::Created
        {
            refuse!(Storage, "The store ignores conditional writes, so commits could overwrite each other.");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn exactly_one_of_many_racing_creates_wins() {
        let directory = tempfile::tempdir().unwrap();
        let folder = Folder::open(crate::parse_location(directory.path().to_str().unwrap()).unwrap()).unwrap();
        let path = folder.file("log/0.json");
        let racers = (0..16).map(|n| folder.create(&path, Bytes::from(n.to_string())));
        let outcomes = futures::future::try_join_all(racers).await.unwrap();
        let winner = folder.get(&path).await.unwrap();
        assert_eq!(outcomes.iter().filter(|outcome| **outcome == CreateOutcome::Created).count(), 1);
        assert_eq!(outcomes.iter().filter(|outcome| **outcome == CreateOutcome::Exists(winner.clone())).count(), 15);
        assert_eq!(folder.list().await.unwrap().len(), 1);
    }
}
