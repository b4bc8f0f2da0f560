//! What a name in FROM stands for: a table as it is or was, its changes, a view, loose files or a stream.

mod files;
mod history;
mod options;
mod reference;
mod shape;
mod stream;
mod usage;
mod view;

pub(crate) use files::hints_of;
pub(crate) use reference::{Reference, qualifier};
