//! Where bytes live: a [`Folder`] on a disk or in a bucket.
//!
//! [`Folder::create`], put-if-absent, is the only coordination that Levee uses. The table logs and the catalog both
//! stand on it.

mod cloud;
mod disk;
mod folder;
mod location;
mod location_policy;
mod probe;
mod time_and_ids;

pub use disk::DurableDisk;
pub use folder::{CreateOutcome, Folder};
pub use location::parse_location;
pub use location_policy::LocationPolicy;
pub use object_store::ObjectMeta;
pub use object_store::path::Path;
pub use time_and_ids::{new_id, now_micros, now_millis, simulate};
