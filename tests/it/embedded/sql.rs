//! Statements with arguments, on their own and inside closures.

use postgres_types::private::BytesMut;
use postgres_types::{FromSql, IsNull, Kind, ToSql, Type};
use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use tarn::{Database, Point, Result};

use super::{Cell, Sheet, sheet, sqlstate, sum};

#[test]
fn arguments_and_rows_are_typed() -> Result<()> {
    let mut connection = Database::temporary()?.connect()?;
    let sql = "SELECT $1::text AS a, $2::int8[], $3::bytea, $4::float8";
    let row = connection.query_one(sql, &[&"'; --", &vec![1_i64, 2], &&b"\0"[..], &None::<f64>])?;
    assert_eq!(
        (row.get("a")?, row.get(1)?, row.get(2)?, row.get(3)?),
        ("'; --", vec![1_i64, 2], &b"\0"[..], None::<f64>)
    );
    assert_eq!(
        [sqlstate(row.get::<i32>(0)), sqlstate(row.get::<f64>(3)), sqlstate(row.get::<f64>("b"))],
        ["42804", "22000", "42703"]
    );

    assert_eq!(sqlstate(connection.query("SELECT $1::int8", &[&1_i32])), "42804");
    assert_eq!(sqlstate(connection.query("SELECT $1::int8", &[])), "42601");
    assert_eq!(sqlstate(connection.query("SELECT 1; SELECT 2", &[])), "42601");
    assert_eq!(sqlstate(connection.query_one("SELECT WHERE false", &[])), "P0002");
    assert_eq!(sqlstate(connection.query_one("VALUES (1), (2)", &[])), "P0003");

    assert_eq!(connection.execute("CREATE TABLE t AS VALUES (1), (2)", &[])?, 2);
    assert_eq!(connection.query("TABLE t", &[])?[0].columns().len(), 1);
    connection.execute("ALTER TABLE t ADD b integer", &[])?;
    assert_eq!(connection.query("TABLE t", &[])?[0].columns().len(), 2);
    Ok(())
}

/// A label of any enum, which must be one that the type lists.
#[derive(Debug, PartialEq)]
struct Label(String);

impl ToSql for Label {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Outcome<IsNull> {
        out.extend_from_slice(self.0.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(ty: &Type) -> bool {
        matches!(ty.kind(), Kind::Enum(_))
    }

    postgres_types::to_sql_checked!();
}

impl FromSql<'_> for Label {
    fn from_sql(ty: &Type, raw: &[u8]) -> Outcome<Label> {
        let label = String::from_utf8(raw.to_vec())?;
        assert!(matches!(ty.kind(), Kind::Enum(labels) if labels.contains(&label)));
        Ok(Label(label))
    }

    fn accepts(ty: &Type) -> bool {
        matches!(ty.kind(), Kind::Enum(_))
    }
}

/// The names and the types of a composite value's fields.
struct Fields(Vec<String>);

impl FromSql<'_> for Fields {
    fn from_sql(ty: &Type, _: &[u8]) -> Outcome<Fields> {
        let Kind::Composite(fields) = ty.kind() else { return Err("not composite".into()) };
        Ok(Fields(
            fields
                .iter()
                .map(|field| format!("{} {}", field.name(), field.type_().name()))
                .collect(),
        ))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

type Outcome<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[test]
fn users_types_have_their_kinds() -> Result<()> {
    let mut connection = Database::temporary()?.connect()?;
    connection.run("CREATE TYPE mood AS ENUM ('sad'); CREATE DOMAIN age AS int CHECK (VALUE >= 0); CREATE TABLE t (moods mood[], age age)")?;
    let insert = "INSERT INTO t VALUES ($1, $2) RETURNING moods, age, t";
    for label in ["ok", "happy"] {
        connection.run(&format!("ALTER TYPE mood ADD VALUE '{label}'"))?;
        let moods = vec![Label(label.into())];
        assert_eq!(sqlstate(connection.query(insert, &[&moods, &-1])), "23514");
        let row = connection.query_one(insert, &[&moods, &7])?;
        assert_eq!((row.get::<Vec<Label>>(0)?, row.get(1)?), (moods, 7));
        assert_eq!(row.get::<Fields>(2)?.0, ["moods _mood", "age int4"]);
    }
    Ok(())
}

#[test]
fn the_types_of_extensions_are_known_by_their_names() -> Result<()> {
    let mut connection = Database::temporary()?.connect()?;
    connection.run("CREATE EXTENSION citext; CREATE EXTENSION hstore; CREATE EXTENSION ltree")?;
    let pairs = HashMap::from([("a".to_owned(), Some("1".to_owned())), ("b".to_owned(), None)]);
    let row = connection.query_one(
        "SELECT nullif($1::citext, 'x'), $2::hstore, subpath($3, 1)",
        &[&"Tern", &pairs, &"a.b"],
    )?;
    assert_eq!((row.get(0)?, row.get(1)?, row.get(2)?), ("Tern", pairs, "b"));
    Ok(())
}

#[test]
fn a_transaction_is_retried_until_it_is_serializable() -> Result<()> {
    let database = Database::temporary()?;
    database.connect()?.run("CREATE TABLE tickets (number bigint)")?;
    let draw = || {
        database.transaction(|transaction| {
            transaction.execute("INSERT INTO tickets SELECT count(*) FROM tickets", &[])
        })
    };
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..25).for_each(|_| assert_eq!(draw().unwrap(), 1)));
        }
    });
    assert_eq!(database.connect()?.query("SELECT DISTINCT number FROM tickets", &[])?.len(), 100);
    Ok(())
}

#[test]
fn a_failed_statement_fails_its_closure_unless_a_savepoint_undoes_it() -> Result<()> {
    let database = Database::temporary()?;
    let (partition, Sheet { cells, .. }) = sheet(&database, "a", &[1]);
    for (sql, code) in [("SELECT 1 / 0", "22012"), ("COMMIT", "2D000"), ("ROLLBACK", "2D000")] {
        let outcome = database.write(&partition, |write| {
            cells[0].set(write, &Cell(2))?;
            assert_eq!(
                [sqlstate(write.execute(sql, &[])), sqlstate(cells[0].load(write))],
                [code; 2]
            );
            Ok(())
        });
        assert_eq!(sqlstate(outcome), code);
    }
    database.write(&partition, |write| {
        cells[0].update(write, |cell| cell.0 += 10)?;
        write.execute("SAVEPOINT s", &[])?;
        cells[0].update(write, |cell| cell.0 += 100)?;
        assert_eq!(sqlstate(write.execute("SELECT 1 / 0", &[])), "22012");
        write.execute("ROLLBACK TO s", &[])
    })?;
    assert_eq!(database.read(|read| sum(read, &cells))?, 11);
    assert_eq!(sqlstate(database.read(|read| read.query("CREATE TABLE t ()", &[]))), "25006");
    Ok(())
}

#[test]
fn one_closure_leaves_nothing_to_the_next() -> Result<()> {
    let database = Database::temporary()?;
    let probe = "SELECT current_setting('timezone'), to_regclass('t') IS NULL, (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory')";
    for sql in
        ["SET timezone = 'Asia/Tokyo'", "CREATE TEMP TABLE t ()", "SELECT pg_advisory_lock(1)"]
    {
        database.transaction(|transaction| transaction.execute(sql, &[]))?;
        let row = database.read(|read| read.query_one(probe, &[]))?;
        assert_eq!((row.get(0)?, row.get(1)?, row.get(2)?), ("UTC", true, 0_i64), "{sql}");
    }
    Ok(())
}

#[test]
fn rows_and_objects_share_each_snapshot_past_or_present() -> Result<()> {
    let database = Database::temporary()?;
    let (partition, Sheet { cells, .. }) = sheet(&database, "a", &[0]);
    database.connect()?.run("CREATE TABLE log ()")?;
    let state = |read: &tarn::Read| Ok((sum(read, &cells)?, read.query("TABLE log", &[])?.len()));
    let add = || {
        database.write(&partition, |write| {
            cells[0].update(write, |cell| cell.0 += 1)?;
            write.execute("INSERT INTO log DEFAULT VALUES", &[])
        })
    };
    add()?;
    let time = SystemTime::now();
    let commit = database.connect()?.query_one("SELECT tarn.current_commit()", &[])?.get(0)?;
    assert_eq!(database.read(|read| add().and_then(|_| state(read)))?, (1, 1));
    assert_eq!(database.read(state)?, (2, 2));
    assert_eq!(database.read_at(Point::Time(time), state)?, (1, 1));
    assert_eq!(database.read_at(Point::Commit(commit), state)?, (1, 1));
    assert_eq!(sqlstate(database.read_at(Point::Name("none"), state)), "42704");
    database.connect()?.run("ALTER DATABASE postgres SET tarn.history_retention = 0")?;
    assert_eq!(sqlstate(database.read_at(Point::Commit(commit), state)), "72000");
    Ok(())
}

#[test]
fn a_literal_now_is_read_each_time() -> Result<()> {
    let database = Database::temporary()?;
    for _ in 0..2 {
        let row = database.read(|read| read.query_one("SELECT timestamptz 'now' = now()", &[]))?;
        assert!(row.get::<bool>(0)?);
    }
    Ok(())
}

#[test]
fn waiting_for_the_enclosing_closure_is_an_error() -> Result<()> {
    let database = Database::temporary()?;
    let mut connection = database.connect()?;
    connection.run("CREATE TABLE t (); SET deadlock_timeout = '10ms'")?;
    database.read(|read| {
        read.query("TABLE t", &[])?;
        assert_eq!(sqlstate(connection.run("TRUNCATE t")), "55P03");
        assert_eq!(
            sqlstate(database.transaction(|transaction| transaction.execute("DROP TABLE t", &[]))),
            "55P03"
        );
        Ok(())
    })?;
    connection.run("DROP TABLE t").map(drop)
}

#[test]
fn objects_share_the_fate_of_what_triggers_do() -> Result<()> {
    let database = Database::temporary()?;
    let (partition, Sheet { cells, .. }) = sheet(&database, "a", &[1]);
    let mut listener = database.connect()?;
    listener.run(
        "CREATE TABLE t (n int8) PARTITION BY LIST (n);
         CREATE TABLE rest PARTITION OF t DEFAULT;
         CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql
             AS $$ BEGIN PERFORM pg_notify('t', (12 / NEW.n)::text); RETURN NULL; END $$;
         CREATE CONSTRAINT TRIGGER tell AFTER INSERT ON t INITIALLY DEFERRED
             FOR EACH ROW EXECUTE FUNCTION tell();
         LISTEN t",
    )?;
    let store = |n: i64, then: &str| {
        database.write(&partition, |write| {
            cells[0].set(write, &Cell(n))?;
            write.execute("INSERT INTO t VALUES ($1)", &[&n])?;
            write.execute(then, &[])
        })
    };
    assert_eq!(sqlstate(store(0, "SELECT")), "22012");
    assert_eq!(sqlstate(store(2, "DO 'BEGIN COMMIT; END'")), "2D000");
    // The partition's invariant fails after the trigger has run.
    assert!(store(-1, "SET CONSTRAINTS ALL IMMEDIATE").is_err());
    assert_eq!(database.read(|read| sum(read, &cells))?, 1);

    store(3, "SELECT")?;
    assert_eq!(database.read(|read| sum(read, &cells))?, 3);
    assert_eq!(listener.query_one("TABLE t", &[])?.get::<i64>(0)?, 3);
    assert_eq!(listener.notification(Duration::from_secs(5))?.unwrap().payload(), "4");
    assert_eq!(listener.notification(Duration::ZERO)?, None);
    Ok(())
}
