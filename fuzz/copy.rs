//! Any bytes, in each format of COPY, are rows or an error. The first two choose the format and the columns.
#![no_main]

use std::sync::LazyLock;

use bytes::Bytes;
use futures::{StreamExt, stream};
use levee_pgtypes::CopyFormat;
use levee_schema::Field;
use levee_sql::Statement;
use levee_values::Zone;
use tokio::runtime::{Builder, Runtime};

const OPTIONS: [&str; 7] = [
    "FORMAT text",
    "FORMAT csv",
    "FORMAT binary",
    "FORMAT csv, HEADER, quarantine 'bad'",
    "FORMAT csv, HEADER, DELIMITER ';', ESCAPE '\\', decimalSeparator ','",
    "FORMAT csv, skipRows 1, ENCODING 'utf-16le'",
    "FORMAT csv, dateFormat 'dd/MM/yyyy', timestampFormat 'dd/MM/yyyy HH:mm'",
];
const TYPES: &str = "INT|STRING|DECIMAL(9,2)|DOUBLE|BOOLEAN|DATE|TIMESTAMP|TIMESTAMP_NTZ|BINARY|ARRAY<INT>|ARRAY<STRING>\
                     |MAP<STRING,DATE>|STRUCT<a:INT,b:ARRAY<DOUBLE>>|DECIMAL(38,30)|TINYINT|FLOAT";
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().build().unwrap());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [format, types, ref data @ ..] = *input else { return };
    let statement = format!("COPY t FROM STDIN ({})", OPTIONS[usize::from(format) % OPTIONS.len()]);
    let Statement::CopyFrom { options, .. } = &levee_sql::parse(&statement, &levee_sql::Dialect::MIXED).unwrap()[0].statement else { return };
    let column =
        |name, kind: u8| Field::new(name, levee_sql::parse_type(TYPES.split('|').nth(kind.into()).unwrap()).unwrap());
    let mut columns = vec![column("a", types % 16)];
    columns.extend((format >= 128).then(|| column("b", types / 16)));
    let pieces = stream::iter(data.chunks(7).map(|piece| Ok(Bytes::copy_from_slice(piece))));
    let mut notices = Vec::new();
    let rows = CopyFormat::of(options, Zone::parse("Europe/Oslo").unwrap()).unwrap().read(columns, pieces.boxed(), &mut notices);
    RUNTIME.block_on(futures::TryStreamExt::try_collect::<Vec<_>>(rows)).ok();
});
