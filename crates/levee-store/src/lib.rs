//! Where bytes live: a [`Folder`] on a disk or in a bucket.
//!
//! [`Folder::create`], put-if-absent, is the only coordination that Levee uses. The table logs and the catalog both
//! stand on it.

mod cloud;
mod create;
mod disk;
mod download;
mod failure;
mod folder;
mod location;
mod location_policy;
mod probe;
mod register;
mod steps;
mod syncing;
mod temporary;
mod time_and_ids;
mod upload;

pub use create::CreateOutcome;
pub use disk::DurableDisk;
pub use failure::{disk_full, temporary_file_error};
pub use folder::Folder;
pub use location::parse_location;
pub use location_policy::LocationPolicy;
pub use object_store::ObjectMeta;
pub use object_store::path::Path;
pub use probe::Probed;
pub use register::Register;
pub use steps::{Step, StepRunner};
pub use syncing::Syncing;
pub use temporary::{TemporaryFile, remove_abandoned_temporary_folders, remove_temporary_folder, temporary_folder};
pub use time_and_ids::{millis_ago, new_id, now_micros, now_millis, simulate};
pub use upload::Upload;
