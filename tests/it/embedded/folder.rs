//! Opening, sharing and closing a data folder.

use tarn::Database;
use tempfile::TempDir;

use crate::support::wire::Wire;

#[test]
fn threads_and_clients_share_one_database_that_lasts() {
    let folder = TempDir::new().unwrap();
    let database = Database::open(&folder).unwrap();
    database.connect().unwrap().run("CREATE TABLE t (n integer)").unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| database.connect().unwrap().run("INSERT INTO t VALUES (1)").unwrap());
        }
    });
    let server = database.serve("127.0.0.1:0".parse().unwrap()).unwrap();
    let mut client = Wire::connect(server.address(), "postgres", "postgres").unwrap();
    client.run("INSERT INTO t VALUES (10)");
    drop(server);
    assert_eq!(client.answer(), "FATAL 57P01, closed");
    database.close().unwrap();

    let mut connection = Database::open(&folder).unwrap().connect().unwrap();
    let result = connection.run("SELECT 0; SELECT sum(n) FROM t").unwrap();
    assert_eq!((result.rows(), result.tag()), (&[vec![Some("14".into())]][..], "SELECT 1"));
}

#[test]
fn closing_too_early_is_an_error_that_harms_nothing() {
    let folder = TempDir::new().unwrap();
    let database = Database::open(&folder).unwrap();
    let mut connection = database.connect().unwrap();
    assert_eq!(database.close().unwrap_err().sqlstate(), "55006");
    assert_eq!(connection.run("CREATE TABLE t (n integer)").unwrap().tag(), "CREATE TABLE");
    assert_eq!(connection.run("COPY t TO STDOUT").unwrap_err().sqlstate(), "0A000");
}
