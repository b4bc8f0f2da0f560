//! What the clients were told, and what may therefore be seen.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};

use bytes::Bytes;
use levee_error::{Class, Result};
use object_store::path::Path;
use parking_lot::Mutex;
use serde_json::Value;

/// A write's number, and the amount that it puts in one table.
pub(crate) type Row = (i64, i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Answer {
    /// Still running, cut off by a crash, or told 08007.
    Unknown,
    Acknowledged,
    Refused,
}

#[derive(Debug)]
struct Write {
    tables: Vec<&'static str>,
    answer: Answer,
    /// Whether any reader has seen it.
    seen: bool,
    /// If it is serializable, the writes that it has read, in all the tables.
    read: Option<BTreeSet<i64>>,
}

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    writes: Mutex<Vec<Write>>,
    audits: AtomicUsize,
    /// How many are erasing a table's past, and until when the last one's requests may land.
    pub erasing: AtomicUsize,
    pub erased_at: AtomicI64,
}

impl Ledger {
    /// Numbers a write that puts one row in each of these tables.
    pub(crate) fn begin(&self, tables: &[&'static str]) -> i64 {
        let mut writes = self.writes.lock();
        writes.push(Write { tables: tables.to_vec(), answer: Answer::Unknown, seen: false, read: None });
        writes.len() as i64 - 1
    }

    /// Notes what a write was told, and passes that on.
    pub(crate) fn answer(&self, number: i64, outcome: Result<()>) -> Result<()> {
        let write = &mut self.writes.lock()[number as usize];
        write.answer = match &outcome {
            Ok(()) => Answer::Acknowledged,
            Err(cause) if cause.class == Class::CommitUnknown => Answer::Unknown,
            Err(_) => Answer::Refused,
        };
        assert!(!(write.seen && write.answer == Answer::Refused), "write {number} was seen, and then refused");
        outcome
    }

    pub(crate) fn note_read(&self, number: i64, read: BTreeSet<i64>) {
        self.writes.lock()[number as usize].read = Some(read);
    }

    /// Serializable writes that each read every table form one line: of any two, one has seen the other.
    pub(crate) fn check_serial(&self) {
        let writes = self.writes.lock();
        let stored = (0..).zip(&*writes).filter(|(_, write)| write.seen);
        let serializable: Vec<_> = stored.filter_map(|(number, write)| Some((number, write.read.as_ref()?))).collect();
        for (index, (one, read_by_one)) in serializable.iter().enumerate() {
            for (other, read_by_other) in &serializable[..index] {
                assert!(
                    read_by_one.contains(other) || read_by_other.contains(one),
                    "writes {other} and {one} are skewed"
                );
            }
        }
    }

    /// The writes that a read which begins now must see.
    pub(crate) fn due(&self) -> BTreeSet<i64> {
        let writes = self.writes.lock();
        (0..)
            .zip(&*writes)
            .filter(|(_, write)| write.answer == Answer::Acknowledged || write.seen)
            .map(|(number, _)| number)
            .collect()
    }

    /// Judges what one transaction has read.
    pub(crate) fn check(&self, due: &BTreeSet<i64>, read: &BTreeMap<&str, Vec<Row>>) {
        self.audits.fetch_add(1, Ordering::Relaxed);
        for (number, write) in (0..).zip(&mut *self.writes.lock()) {
            let copies = |table: &&str| Some(read.get(table)?.iter().filter(|(id, _)| *id == number).count());
            let copies: Vec<_> = write.tables.iter().filter_map(copies).collect();
            let (somewhere, everywhere) = (copies.contains(&1), !copies.contains(&0));
            assert!(copies.iter().all(|count| *count <= 1), "write {number} is doubled: {write:?}");
            assert!(everywhere || !somewhere, "write {number} is seen in part: {write:?}");
            assert!(everywhere || !due.contains(&number), "write {number} is lost: {write:?}");
            assert!(!somewhere || write.answer != Answer::Refused, "the refused write {number} is seen");
            write.seen |= somewhere;
        }
        if read.len() == crate::TABLES.len() {
            assert_eq!(read.values().flatten().map(|(_, amount)| amount).sum::<i64>(), 0, "the sum has moved");
        }
    }

    /// The writes that were acknowledged, refused and unknown, and the audits.
    pub(crate) fn tally(&self) -> [usize; 4] {
        let count = |answer| self.writes.lock().iter().filter(|write| write.answer == answer).count();
        [
            count(Answer::Acknowledged),
            count(Answer::Refused),
            count(Answer::Unknown),
            self.audits.load(Ordering::Relaxed),
        ]
    }
}

/// Each write notes in its commit how many columns it saw. That must be how many the table had where it landed.
pub(crate) fn check_logs(entries: &BTreeMap<Path, Bytes>) {
    let (mut width, mut next) = (0, 0);
    for (path, bytes) in entries {
        let version: u64 = path.filename().unwrap().trim_end_matches(".json").parse().unwrap();
        assert!(version == 0 || version == next, "there is a hole before {path}");
        next = version + 1;
        let actions: Vec<Value> = serde_json::Deserializer::from_slice(bytes).into_iter().map(Result::unwrap).collect();
        let metric = |name: &str| {
            actions[0]["commitInfo"]["operationMetrics"][name].as_str().map_or(0, |count| count.parse().unwrap())
        };
        assert_eq!(
            metric("columnsSeen"),
            metric("writes") * width,
            "{path} landed past a schema change that it did not see"
        );
        if let Some(schema) = actions.iter().find_map(|action| action["metaData"]["schemaString"].as_str()) {
            width = levee_schema::schema_from_json(schema).unwrap().len();
        }
    }
}
