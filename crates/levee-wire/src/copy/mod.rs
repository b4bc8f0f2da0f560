//! COPY to and from the client, as text, CSV or binary.

mod binary;
mod lines;
mod options;
mod transfer;
mod write;
