//! A table's definition at an earlier point, for `SCHEMA AS OF`.
//!
//! That fits today's rows only if no commit since has replaced the columns. So each commit since is looked at, but only
//! once: the table's handle remembers how far it has looked.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use levee_delta::{AsOf, Continuity, Snapshot, Version, replaced_at};
use levee_error::{Result, refuse};
use levee_schema::Definition;

use crate::table::Earlier;
use crate::{Participant, Point, Table};

const REMEMBERED: usize = 8;
/// Up to so many commits are taken one by one, since they are likely to be in memory.
const FEW_COMMITS: u64 = 64;

impl Table {
    /// A version's definition in the shape that the table had at a time. Nothing if it did not exist yet.
    ///
    /// Fails with `VersionNotFound` if the log does not reach back so far, and with `ShapeReplaced` if the columns were
    /// replaced since.
    pub async fn shape_of(&self, version: &Snapshot, millis: i64) -> Result<Option<Definition>> {
        let then = self.definition_at(Point::Millis(millis), version).await?;
        then.map(|then| version.definition.in_shape_of(&then)).transpose()
    }

    /// The definition at a point up to `latest`.
    async fn definition_at(&self, point: Point, latest: &Snapshot) -> Result<Option<Arc<Definition>>> {
        let known = self.earlier.lock().iter().find(|known| known.point == point && known.id == latest.id()).cloned();
        let mut earlier = match (point, known.filter(|known| known.version <= latest.version)) {
            (Point::Millis(time), _) if latest.created_at().is_some_and(|created| created > time) => return Ok(None),
            (Point::Millis(time), _) if latest.timestamp <= time => return Ok(Some(latest.definition.clone())),
            (_, Some(known)) => known,
            (Point::Millis(time), None) => match self.log.as_of(time, latest.version).await? {
                AsOf::During(version) => self.earlier_at(point, version, latest).await?,
                AsOf::After(_) => return Ok(Some(latest.definition.clone())),
                AsOf::Before(_) if self.log.read_commit(Version(0)).await.is_ok_and(|first| first.is_some()) => {
                    return Ok(None);
                }
                AsOf::Before(_) => refuse!(VersionNotFound, "The table's log no longer reaches back to that time."),
            },
            (Point::Version(number), None) => match u64::try_from(number) {
                Ok(number) => self.earlier_at(point, Version(number), latest).await?,
                Err(_) => refuse!(VersionNotFound, "There is no version {number}."),
            },
        };
        if earlier.replaced_at.is_none() && earlier.checked < latest.version {
            earlier.replaced_at = self.first_replacement(earlier.checked, latest.version).await?;
            earlier.checked = latest.version;
        }
        let mut remembered = self.earlier.lock();
        remembered.retain(|other| other.point != point);
        remembered.truncate(REMEMBERED - 1);
        remembered.insert(0, earlier.clone());
        match earlier.replaced_at.filter(|version| *version <= latest.version) {
            Some(version) => Err(replaced_at(version)),
            None => Ok(Some(earlier.definition)),
        }
    }

    async fn earlier_at(&self, point: Point, version: Version, latest: &Snapshot) -> Result<Earlier> {
        let definition = self.snapshot_at(version, latest.version).await?.definition.clone();
        Ok(Earlier { point, id: latest.id().to_owned(), version, definition, checked: version, replaced_at: None })
    }

    async fn first_replacement(&self, after: Version, last: Version) -> Result<Option<Version>> {
        let recent = (after.0 + 1).max(last.0.saturating_sub(FEW_COMMITS));
        let mut older = self.log.read_commits(after.0 + 1..=recent - 1).boxed();
        while let Some((version, commit)) = older.try_next().await? {
            if commit.continuity() == Continuity::Broken {
                return Ok(Some(version));
            }
        }
        for version in (recent..=last.0).map(Version) {
            match self.commit_at(version).await? {
                Some(commit) if commit.continuity() == Continuity::Broken => return Ok(Some(version)),
                Some(_) => {}
                None => refuse!(VersionNotFound, "Version {version} is no longer in the table's log."),
            }
        }
        Ok(None)
    }
}

impl Participant {
    /// The table as the transaction sees it, in the shape that it had at a point. Nothing if it did not exist yet.
    ///
    /// Fails as [`Table::shape_of`] does.
    pub async fn shape_at(&self, point: Point) -> Result<Option<Definition>> {
        if self.draft.base().is_none() && matches!(point, Point::Millis(_)) {
            return Ok(None);
        }
        let (_, pinned) = self.committed()?;
        let Some(then) = self.table.definition_at(point, &pinned).await? else { return Ok(None) };
        if self.draft.replaces_columns() {
            return Err(replaced_at(pinned.version.next()));
        }
        self.draft.definition().in_shape_of(&then).map(Some)
    }
}
