//! Objects, writes and partitions.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;

use serde::{Deserialize, Serialize};
use tarn::{Database, Error, Object, Point, Read, Ref, Result, Root};
use tempfile::TempDir;

use super::{Cell, Sheet, sheet, sqlstate, sum};

macro_rules! root {
    ($name:literal, $ty:ident $fields:tt) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        struct $ty $fields

        impl Object for $ty {
            const NAME: &str = $name;
        }

        impl Root for $ty {}
    };
}

#[test]
fn an_object_loaded_late_is_from_the_same_state() {
    let database = Database::temporary().unwrap();
    let (partition, Sheet { cells, .. }) = sheet(&database, "a", &[1, 2]);
    let outcome = database.read(|read| {
        assert_eq!(cells[0].load(read)?.0, 1);
        database.write(&partition, |write| {
            cells[0].set(write, &Cell(10))?;
            cells[1].delete(write)?;
            partition.root().update(write, |sheet| sheet.cells.pop())
        })?;
        database.connect()?.run("ALTER DATABASE postgres SET tarn.history_retention = 0")?;
        database.connect()?.run("VACUUM")?;
        assert_eq!(database.read(|newer| cells[0].load(newer))?.0, 10);
        sum(read, &cells)
    });
    assert_eq!(outcome.unwrap(), 3);
    assert_eq!(sqlstate(database.read(|read| cells[1].load(read))), "42704");
    assert_eq!(
        sqlstate(database.write(&partition, |write| cells[1].set(write, &Cell(0)))),
        "42704"
    );
}

#[test]
fn an_error_or_a_panic_changes_nothing() {
    let database = Database::temporary().unwrap();
    let (partition, Sheet { cells, .. }) = sheet(&database, "a", &[1]);
    database.connect().unwrap().run("CREATE TABLE log (n integer)").unwrap();
    let change = |end: fn() -> Result<()>| {
        database.write(&partition, |write| {
            cells[0].set(write, &Cell(2))?;
            write.execute("INSERT INTO log VALUES (2)", &[])?;
            assert_eq!((sum(write, &cells)?, database.read(|read| sum(read, &cells))?), (2, 1));
            end()
        })
    };
    let state = || {
        database.read(|read| Ok((sum(read, &cells)?, read.query("TABLE log", &[])?.len()))).unwrap()
    };

    let error = change(|| Err(Error::custom(std::fmt::Error))).unwrap_err();
    assert_eq!(error.downcast_ref(), Some(&std::fmt::Error));
    assert!(catch_unwind(AssertUnwindSafe(|| change(|| panic!("on purpose")))).is_err());
    assert_eq!(state(), (1, 0));
    change(|| Ok(())).unwrap();
    assert_eq!(state(), (2, 1));
}

#[test]
fn two_withdrawals_that_pass_snapshot_isolation_cannot_both_commit() {
    let database = Database::temporary().unwrap();
    let both_have_read = Barrier::new(2);
    let at_once = |withdraw: &(dyn Fn(usize) -> Result<()> + Sync)| {
        std::thread::scope(|scope| {
            let threads = [0, 1].map(|who| scope.spawn(move || withdraw(who)));
            threads
                .map(|thread| thread.join().unwrap())
                .iter()
                .filter(|outcome| outcome.is_ok())
                .count()
        })
    };

    let mut connection = database.connect().unwrap();
    connection
        .run("CREATE TABLE accounts AS SELECT generate_series(0, 1) AS id, 50 AS balance")
        .unwrap();
    let committed = at_once(&|who| {
        let mut connection = database.connect()?;
        connection.run("BEGIN ISOLATION LEVEL REPEATABLE READ")?;
        connection.execute(
            "UPDATE accounts SET balance = balance - 80 WHERE id = $1",
            &[&(who as i32)],
        )?;
        assert_eq!(
            connection.query_one("SELECT sum(balance) FROM accounts", &[])?.get::<i64>(0)?,
            20
        );
        both_have_read.wait();
        connection.run("COMMIT").map(drop)
    });
    assert_eq!(committed, 2);

    let (partition, Sheet { cells, .. }) = sheet(&database, "couple", &[50, 50]);
    let committed = at_once(&|who| {
        database.read(|read| {
            assert_eq!(sum(read, &cells)?, 100);
            both_have_read.wait();
            database.write(&partition, |write| cells[who].update(write, |cell| cell.0 -= 80))
        })
    });
    assert_eq!((committed, database.read(|read| sum(read, &cells)).unwrap()), (1, 20));
}

#[test]
fn invariants_see_only_the_final_state() {
    let database = Database::temporary().unwrap();
    let (partition, Sheet { cells, .. }) = sheet(&database, "a", &[0, 0]);
    let outcome = database.write(&partition, |write| {
        cells[0].set(write, &Cell(-5))?;
        cells[1].set(write, &Cell(5))
    });
    outcome.unwrap();
    assert_eq!(sqlstate(database.write(&partition, |write| cells[1].delete(write))), "42704");
    assert_eq!(
        sqlstate(database.write(&partition, |write| partition.root().delete(write))),
        "42704"
    );
}

#[test]
fn a_write_and_its_invariants_stay_inside_their_partition() {
    let database = Database::temporary().unwrap();
    let ((mine, _), (_, theirs)) = (sheet(&database, "a", &[1]), sheet(&database, "b", &[1]));
    let foreign = theirs.cells[0];
    let outcome = database.write(&mine, |write| {
        assert_eq!(foreign.load(write)?.0, 1);
        let refusals = [
            sqlstate(foreign.set(write, &Cell(2))),
            sqlstate(foreign.update(write, |cell| cell.0 = 2)),
            sqlstate(foreign.delete(write)),
            sqlstate(theirs.notes.insert(write, &1, &1)),
            sqlstate(theirs.notes.remove(write, &1)),
            sqlstate(theirs.notes.delete(write)),
        ];
        assert_eq!(refusals, ["42501"; 6]);
        assert_eq!(sqlstate(database.write(&mine, |_| Ok(()))), "25001");
        mine.root().update(write, |sheet| sheet.cells.push(foreign))
    });
    assert_eq!(outcome.unwrap_err().to_string(), "an invariant can read only its partition");

    fn peek(read: &Read, cell: Ref<Cell>) -> Result<i64> {
        Ok(cell.load(read)?.0)
    }
    #[derive(Serialize, Deserialize)]
    struct Nosy(Option<Ref<Cell>>);
    impl Object for Nosy {
        const NAME: &str = "Nosy";
    }
    impl Root for Nosy {
        fn check(&self, read: &Read) -> Result<()> {
            match self.0 {
                Some(cell) => read.derive(peek, cell).map(drop),
                None => read.query("SELECT 1", &[]).map(drop),
            }
        }
    }
    database.read(|read| read.derive(peek, foreign)).unwrap();
    for cell in [Some(foreign), None] {
        assert_eq!(sqlstate(database.partition("nosy", |_| Ok(Nosy(cell)))), "42501");
    }
}

#[test]
fn partitions_run_in_parallel_and_their_deadlocks_with_rows_are_retried() {
    let database = Database::temporary().unwrap();
    let mut connection = database.connect().unwrap();
    connection.run("CREATE TABLE t AS SELECT generate_series(0, 1) AS id, 0 AS n").unwrap();
    connection.run("ALTER DATABASE postgres SET deadlock_timeout = '20ms'").unwrap();
    let both_hold_a_row = Barrier::new(2);
    let write = |who: i32| {
        let mut attempts = 0;
        let (partition, Sheet { cells, .. }) = sheet(&database, &who.to_string(), &[0]);
        database.write(&partition, |write| {
            attempts += 1;
            cells[0].update(write, |cell| cell.0 += 1)?;
            write.execute("UPDATE t SET n = n + 1 WHERE id = $1", &[&who])?;
            if attempts == 1 {
                both_hold_a_row.wait();
            }
            // Ignoring a conflict does not hide it.
            let _ = write.execute("UPDATE t SET n = n + 1 WHERE id <> $1", &[&who]);
            Ok(())
        })?;
        database.read(|read| sum(read, &cells))
    };
    std::thread::scope(|scope| {
        for thread in [0, 1].map(|who| scope.spawn(move || write(who))) {
            assert_eq!(thread.join().unwrap().unwrap(), 1);
        }
    });
    assert_eq!(
        connection.query_one("SELECT sum(n) FROM t", &[]).unwrap().get::<i64>(0).unwrap(),
        4
    );
}

#[test]
fn objects_outlast_a_restart_and_a_change_of_their_struct() {
    root!("Note", Old { text: String, dropped: u8, this: Option<Ref<Old>> });
    root!("Note", New { due: Option<i64>, text: String, this: Option<Ref<New>> });
    root!("Note", Strict { text: String, required: i64 });
    let folder = TempDir::new().unwrap();
    let database = Database::open(&folder).unwrap();
    let old = |text: &str, this| Old { text: text.into(), dropped: 1, this: Some(this) };
    let made = database.partition("note", |write| {
        Ok(old("root", Ref::new_cyclic(write, |_, this| Ok(old("loop", this)))?))
    });
    let made = made.unwrap();
    database.connect().unwrap().run("SELECT tarn.create_snapshot('first')").unwrap();
    database
        .write(&made, |write| made.root().update(write, |note| note.text = "edited".into()))
        .unwrap();
    database.close().unwrap();

    let database = Database::open(&folder).unwrap();
    let root = |read: &Read| read.partition::<New>("note")?.unwrap().root().load(read);
    assert_eq!(database.read_at(Point::Name("first"), root).unwrap().text, "root");
    let new = database.read(root).unwrap();
    assert_eq!((new.text.as_str(), new.due), ("edited", None));
    assert_eq!(database.read(|read| new.this.unwrap().load(read)).unwrap().this, new.this);

    let error = database.read(|read| read.partition::<Strict>("note")).unwrap_err();
    assert!(error.to_string().ends_with("Strict: missing field `required`"), "{error}");
    let error = database.read(|read| read.partition::<Sheet>("note")).unwrap_err();
    assert_eq!(error.to_string(), r#"the object is of type "Note", not "Sheet""#);
}

#[test]
fn what_would_not_load_as_it_was_is_refused() {
    root!("Odd", Odd { maybe: Option<Option<u8>>, inner: Option<Box<Odd>> });
    let database = Database::temporary().unwrap();
    let store = |odd: &Odd| {
        let partition = database.partition("odd", |_| Ok(odd.clone()))?;
        assert_eq!(*database.read(|read| partition.root().load(read))?, *odd);
        database.delete_partition(partition)
    };
    let nested = |depth| {
        (0..depth)
            .fold(None, |inner, _| Some(Box::new(Odd { maybe: Some(Some(0)), inner })))
            .unwrap()
    };
    store(&nested(60)).unwrap();
    assert_eq!(sqlstate(store(&nested(70))), "22000");
    assert_eq!(sqlstate(store(&Odd { maybe: Some(None), inner: None })), "0A000");
}

#[test]
fn a_link_leads_nowhere_in_another_database_or_after_its_partition() {
    let [first, second] = [(); 2].map(|()| Database::temporary().unwrap());
    let (old, Sheet { cells, .. }) = sheet(&first, "a", &[1]);
    sheet(&second, "a", &[2]);
    assert_eq!(sqlstate(second.read(|read| cells[0].load(read))), "42704");

    sheet(&first, "b", &[]);
    first.delete_partition(old.clone()).unwrap();
    assert_eq!(first.read(Read::partition_names).unwrap(), ["b"]);
    sheet(&first, "a", &[3]);
    assert_eq!(sqlstate(first.read(|read| cells[0].load(read))), "42704");
    assert_eq!(sqlstate(first.write(&old, |write| Ref::new(write, &Cell(0)))), "42704");
    assert_eq!(sqlstate(first.delete_partition(old)), "42704");
    assert_eq!(first.read(Read::partition_names).unwrap(), ["a", "b"]);
}
