//! The files in `tests/parquet`, which other programs wrote.

use std::fs;

use parquet::data_type::ByteArrayType;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use tempfile::TempDir;

use super::failure;
use crate::support::server::Server;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/parquet");
const PLAIN: &str = "(1,é) (,\"\") (3,)";
const DECIMALS: &str =
    "(-99.99,-9999999999999999.99,-999999999999999999999999999999999999.99) (0.01,0.01,0.01)";
const ROUNDED: &str = r#"("1970-01-01 00:00:00") ("1970-01-01 00:00:00") ("1970-01-01 00:00:00.000002") ("1970-01-01 00:00:00.000003") ("1970-01-01 00:00:00") ("1969-12-31 23:59:59.999998")"#;

/// Each with its rows.
const FILES: &[(&str, &str)] = &[
    ("codec_none", PLAIN),
    ("codec_snappy", PLAIN),
    ("codec_gzip", PLAIN),
    ("codec_brotli", PLAIN),
    ("codec_lz4", PLAIN),
    ("codec_zstd", PLAIN),
    ("codec_v2", PLAIN),
    ("no_statistics", PLAIN),
    ("no_rows", "NULL"),
    ("nanos", ROUNDED),
    ("int96", ROUNDED),
    ("int96_far", r#"("0001-01-01 00:00:00") ("9999-12-31 23:59:59.999999")"#),
    ("decimal_bytes", DECIMALS),
    ("decimal_integers", DECIMALS),
    ("unsigned", "(255,65535,4294967295,18446744073709551615) (0,0,0,0)"),
    ("odd", r#"(-128,1.5,01:02:03.004,"\\x7477656c7665206279746573","1970-01-01 00:00:00+00",a,)"#),
    (
        "duckdb",
        r#"("1 mon 2 days 00:00:03.004","{""a"": 1}",a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11,infinity,-infinity,NaN,1.5)"#,
    ),
];

#[test]
fn they_are_read_as_they_are_and_after_compaction() {
    let server = Server::start();
    let disk = TempDir::new().unwrap();
    let mut wire = server.wire();
    wire.run(&format!(
        "SELECT metastore.add_storage('disk', 'file://{}'), metastore.add_folder('in', 'disk', '.')",
        disk.path().display()
    ));
    for (name, rows) in FILES {
        let path = format!("{FOLDER}/{name}.parquet");
        fs::copy(&path, disk.path().join("next.parquet")).unwrap();
        let all = |from: &str| format!("SELECT string_agg(r::text, ' ') FROM {from} r");
        assert_eq!(wire.run(&all(&format!("read_parquet('{path}')"))), *rows, "{name}");

        let add = format!("SELECT metastore.add_files('{name}', 'in/next.parquet')");
        wire.run(&format!(
            "SELECT metastore.add_table('{name}', 'default', 'file://{path}'); {add}"
        ));
        assert_eq!(wire.run(&all(&format!("main.{name}"))), *rows, "{name}");

        wire.run(&add);
        wire.run(&format!("SELECT metastore.compact('{name}')"));
        let twice = if *rows == "NULL" { rows.to_string() } else { format!("{rows} {rows}") };
        assert_eq!(wire.run(&all(&format!("main.{name}"))), twice, "{name}");
    }
}

#[test]
fn their_statistics_hide_no_row() {
    let server = Server::start();
    for (name, condition) in [
        ("unsigned", "u32 > 4000000000 AND u64 > 0 AND u8 = 255"),
        ("nanos", "t >= '1970-01-01 00:00:00.000003'"),
        ("int96", "t < '1970-01-01'"),
        ("decimal_bytes", "p4 < 0 AND p38 < -1"),
        ("duckdb", "f > 1e300 AND d > '3000-01-01' AND t < '1000-01-01'"),
        ("no_statistics", "n IS NULL AND s = ''"),
    ] {
        let count = format!(
            "SELECT count(*) FROM read_parquet('{FOLDER}/{name}.parquet') WHERE {condition}"
        );
        assert_eq!(server.wire().run(&count), "1", "{name}");
    }
}

#[test]
fn what_tarn_cannot_hold_is_named() {
    let server = Server::start();
    let read = |name| {
        failure(
            &mut server.client(),
            &format!("SELECT * FROM read_parquet('{FOLDER}/{name}.parquet')"),
        )
    };

    let (code, message) = read("nul_byte");
    assert!(code == "22021" && message.contains("nul_byte.parquet\", column s"), "{message}");
}

#[test]
fn damage_anywhere_is_an_error_or_an_answer_and_never_a_crash() {
    let server = Server::start();
    let folder = TempDir::new().unwrap();
    let mut client = server.client();
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..400 {
        let mut bytes =
            fs::read(format!("{FOLDER}/{}.parquet", FILES[round % FILES.len()].0)).unwrap();
        let at = random.usize(..bytes.len());
        bytes[at] = random.u8(..);
        let path = folder.path().join(format!("{round}.parquet"));
        fs::write(&path, bytes).unwrap();
        if let Err(error) =
            client.batch_execute(&format!("SELECT * FROM read_parquet('{}')", path.display()))
        {
            assert!(
                error.code().is_some_and(|code| code.code() != "XX000"),
                "round {round}: {error:?}"
            );
        }
    }
}

#[test]
fn statistics_that_cannot_be_decoded_are_damage() {
    let server = Server::start();
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("long.parquet");
    let schema = parse_message_type("message m { required binary d (DECIMAL(5, 2)); }").unwrap();
    let file = fs::File::create(&path).unwrap();
    let mut writer = SerializedFileWriter::new(file, schema.into(), Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<ByteArrayType>().write_batch(&[vec![1; 17].into()], None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.close().unwrap();

    let sql = format!("SELECT * FROM read_parquet('{}') WHERE d > 0", path.display());
    let (code, message) = failure(&mut server.client(), &sql);
    assert_eq!(code, "XX001");
    assert!(message.contains("long.parquet"), "{message}");
}
