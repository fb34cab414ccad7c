//! Files with the faults and oddities of other writers, made here.

use std::fs;

use parquet::data_type::{DataType, FixedLenByteArrayType, Int32Type, Int96, Int96Type};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, ParquetMetaDataWriter};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::Type;
use tempfile::TempDir;

use super::failure;
use crate::support::server::Server;

fn encode<T: DataType>(schema: Type, writer: &str, columns: &[&[T::T]]) -> Vec<u8> {
    let properties = WriterProperties::builder().set_created_by(writer.into());
    let properties = properties.set_dictionary_enabled(false).build();
    let mut file = SerializedFileWriter::new(Vec::new(), schema.into(), properties.into()).unwrap();
    let mut group = file.next_row_group().unwrap();
    for values in columns {
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<T>().write_batch(values, None, None).unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    file.into_inner().unwrap()
}

fn schema(column: &str) -> Type {
    parse_message_type(&format!("message m {{ required {column}; }}")).unwrap()
}

fn save(folder: &TempDir, name: &str, bytes: &[u8]) -> String {
    let path = folder.path().join(format!("{name}.parquet"));
    fs::write(&path, bytes).unwrap();
    path.display().to_string()
}

#[test]
fn only_the_statistics_of_sound_writers_are_believed() {
    let server = Server::start();
    let folder = TempDir::new().unwrap();
    for (number, (writer, found)) in [
        ("parquet-cpp version 1.5.1-SNAPSHOT", "1"),
        ("parquet-cpp-arrow version 4.0.1", "1"),
        ("parquet-mr version 1.8.1 (build 4aba4da)", "1"),
        ("parquet-rs version 6.2.0", "1"),
        ("somebody's script", "1"),
        ("parquet-mr version 1.13.1 (build db41831)", "0"),
        ("parquet-cpp-arrow version 21.0.0", "0"),
    ]
    .into_iter()
    .enumerate()
    {
        let values = [1000_i32, 0x7777, 100_000].map(|cents| cents.to_be_bytes().to_vec().into());
        let price = schema("fixed_len_byte_array(4) price (DECIMAL(9, 2))");
        let mut bytes = encode::<FixedLenByteArrayType>(price, writer, &[&values]);
        // The middle value is now below the minimum.
        let at = bytes.windows(4).position(|word| word == [0, 0, 0x77, 0x77]).unwrap();
        bytes[at..at + 4].copy_from_slice(&100_i32.to_be_bytes());
        let path = save(&folder, &number.to_string(), &bytes);
        let count = format!("SELECT count(*) FROM read_parquet('{path}') WHERE price = 1");
        assert_eq!(server.wire().run(&count), found, "{writer}");
    }
}

#[test]
fn any_column_names_become_distinct_identifiers() {
    let server = Server::start();
    let folder = TempDir::new().unwrap();
    let stem = "é".repeat(40);
    let (late, early) = (format!("{stem} 2025"), format!("{stem} 2024"));
    let file = |name, columns: &[(&str, i32)]| {
        let field = |(name, _): &(&str, _)| {
            let field = Type::primitive_type_builder(name, parquet::basic::Type::INT32);
            field.with_repetition(parquet::basic::Repetition::REQUIRED).build().unwrap().into()
        };
        let schema = Type::group_type_builder("m").with_fields(columns.iter().map(field).collect());
        let values = Vec::from_iter(columns.iter().map(|(_, value)| std::slice::from_ref(value)));
        save(&folder, name, &encode::<Int32Type>(schema.build().unwrap(), "", &values))
    };
    let first = file("1", &[("", 1), ("a", 2), ("a", 3), ("a_1", 4), (&late, 5), (&early, 6)]);
    let second = file("2", &[(&early, 6), (&late, 5), ("a_1", 4), ("a", 2), ("a", 3), ("", 1)]);

    let mut wire = server.wire();
    let folder = folder.path().display();
    wire.run(&format!("CREATE TABLE t USING lake AS SELECT * FROM read_parquet('{first}')"));
    let names = "SELECT string_agg(attname, ' ' ORDER BY attnum) FROM pg_attribute
        WHERE attrelid = 't'::regclass AND attnum > 0";
    assert_eq!(wire.run(names), format!("column_1 a a_2 a_1 {0}_2 {0}_1", "é".repeat(30)));
    wire.run(&format!(
        "COPY t FROM '{second}' (FORMAT parquet); INSERT INTO t SELECT * FROM read_parquet('{folder}');
         SELECT metastore.add_storage('disk', 'file://{folder}'), metastore.add_folder('in', 'disk', '.'),
             metastore.add_files('t', 'in/')"
    ));
    assert_eq!(wire.run("SELECT count(*) FROM t WHERE t::text = '(1,2,3,4,5,6)'"), "6");
}

#[test]
fn an_encrypted_file_is_unsupported_and_not_damaged() {
    let server = Server::start();
    let folder = TempDir::new().unwrap();
    let plain = encode::<Int32Type>(schema("int32 n"), "", &[&[1]]);
    let (body, tail) = plain.split_at(plain.len() - 8);
    let footer_bytes = u32::from_le_bytes(*tail.first_chunk().unwrap());
    let sealed = [body, &tail[..4], b"PARE"].concat();
    let signed = [body, &[7; 28], &(footer_bytes + 28).to_le_bytes(), b"PAR1"].concat();
    for (name, bytes) in [("sealed", sealed), ("signed", signed)] {
        let read = format!("SELECT * FROM read_parquet('{}')", save(&folder, name, &bytes));
        let (code, message) = failure(&mut server.client(), &read);
        assert!(code == "0A000" && message.contains("encrypted"), "{code} {message}");
    }
}

#[test]
fn a_file_with_too_many_row_groups_is_not_called_damaged() {
    let server = Server::start();
    let folder = TempDir::new().unwrap();
    let mut bytes = encode::<Int32Type>(schema("int32 n"), "", &[&[1]]);
    let plain = fs::File::open(save(&folder, "one", &bytes)).unwrap();
    let one = ParquetMetaDataReader::new().parse_and_finish(&plain).unwrap();
    let many =
        ParquetMetaData::new(one.file_metadata().clone(), vec![one.row_group(0).clone(); 33_000]);
    ParquetMetaDataWriter::new(&mut bytes, &many).finish().unwrap();
    let read = format!("SELECT * FROM read_parquet('{}')", save(&folder, "many", &bytes));
    assert_eq!(failure(&mut server.client(), &read).0, "54000");
}

#[test]
fn a_column_of_no_type_takes_that_of_the_other_files() {
    let server = Server::start();
    let folder = TempDir::new().unwrap();
    let untyped = parse_message_type("message m { optional int32 n (UNKNOWN); }").unwrap();
    let mut file =
        SerializedFileWriter::new(Vec::new(), untyped.into(), Default::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int32Type>().write_batch(&[], Some(&[0]), None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    let nulls = file.into_inner().unwrap();
    save(&folder, "1", &nulls);
    save(&folder, "2", &encode::<Int32Type>(schema("int32 n"), "", &[&[7]]));
    save(&folder, "3", &nulls);

    let mut wire = server.wire();
    let folder = folder.path().display();
    wire.run(&format!(
        "CREATE TABLE t USING lake AS SELECT * FROM read_parquet('{folder}');
         SELECT metastore.add_storage('disk', 'file://{folder}'), metastore.add_folder('in', 'disk', '.'),
             metastore.add_files('t', 'in/'), metastore.add_files('t', 'in/1.parquet')"
    ));
    assert_eq!(wire.run("SELECT count(*) || ' ' || sum(n) FROM t"), "7 14");
}

#[test]
fn a_timestamp_that_overflowed_in_spark_is_read_as_it_was_meant() {
    const DAY: i64 = 86_400_000_000;
    let server = Server::start();
    let folder = TempDir::new().unwrap();
    let unix_days = "SELECT date '290000-12-30' - date '1970-01-01'";
    let unix_micros = server.wire().run(unix_days).parse::<i64>().unwrap() * DAY + 5;
    let julian = unix_micros.wrapping_add(2_440_588 * DAY);
    let mut value = Int96::new();
    let nanos = julian % DAY * 1000;
    value.set_data(nanos as u32, (nanos >> 32) as u32, (julian / DAY) as u32);
    let path = save(&folder, "far", &encode::<Int96Type>(schema("int96 t"), "", &[&[value]]));
    let read = format!("SELECT t FROM read_parquet('{path}')");
    assert_eq!(server.wire().run(&read), "290000-12-30 00:00:00.000005");
}
