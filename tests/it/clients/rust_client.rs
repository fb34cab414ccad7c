//! The `postgres` crate, which uses the extended protocol and binary values throughout.

use std::io::{Read, Write};
use std::time::{Duration, UNIX_EPOCH};

use postgres::error::{ErrorPosition, SqlState};
use postgres::types::Type;

use crate::support::server::Server;

#[test]
fn binary_values_come_back_unchanged() {
    let server = Server::start();
    let mut client = server.client();
    let table = "CREATE TABLE t (a smallint, b bigint, c float8, d bool, e text, f timestamptz)";
    client.batch_execute(table).unwrap();
    let time = UNIX_EPOCH + Duration::from_micros(1_700_000_000_123_456);
    let insert = "INSERT INTO t VALUES ($1, $2, $3, $4, $5, $6) RETURNING *";
    let row = client.query_one(insert, &[&-2i16, &i64::MAX, &0.1, &None::<bool>, &"湖", &time]);
    let row = row.unwrap();
    assert_eq!(
        (row.get(0), row.get(1), row.get(2), row.get(3), row.get(4), row.get(5)),
        (-2i16, i64::MAX, 0.1, None::<bool>, "湖", time)
    );
}

#[test]
fn a_declared_parameter_type_wins() {
    let server = Server::start();
    let mut client = server.client();
    let statement = client.prepare_typed("SELECT $1 + 1, $2 + 1", &[Type::INT8]).unwrap();
    assert_eq!(statement.params(), [Type::INT8, Type::INT4]);
    let row = client.query_one(&statement, &[&(1i64 << 40), &1]).unwrap();
    assert_eq!((row.get(0), row.get(1)), ((1i64 << 40) + 1, 2));
}

#[test]
fn errors_carry_their_fields() {
    let server = Server::start();
    let mut client = server.client();
    client.batch_execute("CREATE TABLE t (n integer PRIMARY KEY)").unwrap();

    let error = client.execute("INSERT INTO t VALUES (1), (1)", &[]).unwrap_err();
    let error = error.as_db_error().unwrap();
    assert_eq!(error.code(), &SqlState::UNIQUE_VIOLATION);
    assert_eq!(error.detail(), Some("Key (n)=(1) already exists."));
    assert_eq!(
        (error.schema(), error.table(), error.constraint()),
        (Some("public"), Some("t"), Some("t_pkey"))
    );

    let error = client.execute("SELECT 'é', missing FROM t", &[]).unwrap_err();
    assert_eq!(error.as_db_error().unwrap().position(), Some(&ErrorPosition::Original(13)));
}

#[test]
fn two_portals_take_turns() {
    let server = Server::start();
    let mut client = server.client();
    let mut transaction = client.transaction().unwrap();
    let series = transaction.prepare("SELECT n FROM generate_series($1::int, 99) AS n").unwrap();
    let portals = [10, 20].map(|first| transaction.bind(&series, &[&first]).unwrap());
    let mut seen: Vec<i32> = Vec::new();
    for portal in portals.iter().cycle().take(4) {
        let rows = transaction.query_portal(portal, 2).unwrap();
        seen.extend(rows.iter().map(|row| row.get::<_, i32>(0)));
    }
    assert_eq!(seen, [10, 11, 20, 21, 12, 13, 22, 23]);
}

#[test]
fn copy_streams_in_and_out() {
    let server = Server::start();
    let mut client = server.client();
    client.batch_execute("CREATE TABLE t (n integer, note text)").unwrap();
    let data: String = (0..20_000).map(|n| format!("{n},\"a, \"\"b\"\"\n{n}\"\n")).collect();

    let mut writer = client.copy_in("COPY t FROM STDIN (FORMAT csv)").unwrap();
    data.as_bytes().chunks(5000).for_each(|piece| writer.write_all(piece).unwrap());
    assert_eq!(writer.finish().unwrap(), 20_000);

    let mut copied = String::new();
    let query = "COPY (SELECT * FROM t ORDER BY n) TO STDOUT (FORMAT csv)";
    client.copy_out(query).unwrap().read_to_string(&mut copied).unwrap();
    assert!(copied == data);
}

#[test]
fn binary_copy_goes_in_and_out() {
    use std::io::Write;

    use postgres::binary_copy::{BinaryCopyInWriter, BinaryCopyOutIter};
    use postgres::fallible_iterator::FallibleIterator;
    use postgres::types::Type;

    let server = Server::start();
    let mut client = server.client();
    let types = [Type::INT4, Type::TEXT];
    client.batch_execute("CREATE TABLE t (n integer, note text)").unwrap();
    let rows = [(1, Some("é".repeat(100_000))), (2, None)];
    let mut writer =
        BinaryCopyInWriter::new(client.copy_in("COPY t FROM STDIN BINARY").unwrap(), &types);
    rows.iter().for_each(|(n, note)| writer.write(&[n, note]).unwrap());
    assert_eq!(writer.finish().unwrap(), 2);

    let reader =
        BinaryCopyOutIter::new(client.copy_out("COPY t TO STDOUT BINARY").unwrap(), &types);
    let read: Vec<(i32, Option<String>)> =
        reader.map(|row| Ok((row.get(0), row.get(1)))).collect().unwrap();
    assert_eq!(read, rows);

    let header = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
    for rest in [&b"\0\x01"[..], b"\0\x02\0\0\0\x04\0", b"\0\x02\xff\xff\xff\xfe", b"\xff\xffx"] {
        let mut writer = client.copy_in("COPY t FROM STDIN BINARY").unwrap();
        writer.write_all(&[header, rest].concat()).unwrap();
        assert_eq!(writer.finish().unwrap_err().code().unwrap().code(), "22P04");
    }
}
