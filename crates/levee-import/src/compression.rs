//! gzip and zstd. A file that is read shows them by its first bytes, and one that is written by its name.

use std::io;

use async_compression::tokio::bufread::{GzipDecoder, GzipEncoder, ZstdDecoder, ZstdEncoder};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use levee_error::{Error, Result, error};
use levee_schema::fold;
use tokio::io::{AsyncBufRead, AsyncRead};
use tokio_util::io::{ReaderStream, StreamReader};

const PIECE_BYTES: usize = 256 << 10;
const GZIP: &[u8] = b"\x1F\x8B";
const ZSTD: &[u8] = b"\x28\xB5\x2F\xFD";
const TEXT_HINT: &str = "Unpack it first. Levee reads text that is plain, or compressed by gzip or zstd.";
/// How the files start that are taken for text by mistake: what each is, and what to do.
const OTHERS: [(&[u8], &str, &str); 8] = [
    (b"\xFD7zXZ\0", "compressed by xz", TEXT_HINT),
    (b"BZh91AY&SY", "compressed by bzip2", TEXT_HINT),
    (b"\x04\x22\x4D\x18", "compressed by lz4", TEXT_HINT),
    (b"\xFF\x06\0\0sNaPpY", "compressed by snappy", TEXT_HINT),
    (b"7z\xBC\xAF", "compressed by 7-Zip", TEXT_HINT),
    (b"PK\x03\x04", "a compressed zip archive or a workbook", "Unpack an archive first. Save a workbook as CSV."),
    (b"PAR1\x15", "a Parquet file", "Give its format as PARQUET."),
    (b"Obj\x01", "an Avro file", "Give its format as AVRO."),
];

type Pieces<'a> = BoxStream<'a, Result<Bytes>>;

/// A name without the ending that says how it is compressed, in lower case.
pub(crate) fn without_ending(name: &str) -> String {
    let name = fold(name);
    [".gz", ".zst", ".zstd"].iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name).to_owned()
}

/// A text file's bytes, unpacked. Fails if it is compressed in another way.
pub(crate) async fn decompressed(mut stored: Pieces<'static>) -> Result<Pieces<'static>> {
    let start = stored.try_next().await?.unwrap_or_default();
    let stored = stream::iter([Ok(start.clone())]).chain(stored).boxed();
    if let Some((_, what, hint)) = OTHERS.iter().find(|(signature, ..)| start.starts_with(signature)) {
        return Err(error!(BadCopyData, "The file is {what}, and not text.").with_hint(*hint));
    }
    Ok(if start.starts_with(GZIP) {
        let mut decoder = GzipDecoder::new(reader(stored));
        decoder.multiple_members(true);
        pieces(decoder, "gzip")
    } else if start.starts_with(ZSTD) {
        let mut decoder = ZstdDecoder::new(reader(stored));
        decoder.multiple_members(true);
        pieces(decoder, "zstd")
    } else {
        stored
    })
}

/// The bytes of a text file of this name.
pub(crate) fn compressed<'a>(plain: Pieces<'a>, name: &str) -> Pieces<'a> {
    match &fold(name)[without_ending(name).len()..] {
        "" => plain,
        ".gz" => pieces(GzipEncoder::new(reader(plain)), "gzip"),
        _ => pieces(ZstdEncoder::new(reader(plain)), "zstd"),
    }
}

fn reader(bytes: Pieces<'_>) -> impl AsyncBufRead + Send + '_ {
    StreamReader::new(bytes.map_err(io::Error::other))
}

fn pieces<'a>(codec: impl AsyncRead + Send + 'a, name: &'static str) -> Pieces<'a> {
    let own_error = move |cause: io::Error| {
        let damaged = |cause| error!(BadCopyData, "The {name} data is damaged or cut short: {cause}.");
        cause.downcast::<Error>().unwrap_or_else(damaged)
    };
    ReaderStream::with_capacity(codec, PIECE_BYTES).map_err(own_error).boxed()
}
