//! Each privilege, granted and refused.

use postgres::Client;

use crate::support::peer::Postgres;
use crate::support::server::{Server, outcome, succeeded, tarn};

const OBJECTS: &str = "
    CREATE ROLE ann LOGIN; CREATE ROLE owner; CREATE ROLE other;
    CREATE TABLE t (n integer PRIMARY KEY, m integer); INSERT INTO t VALUES (1, 1);
    CREATE TABLE counted (id serial); CREATE TABLE mine (n integer); ALTER TABLE mine OWNER TO ann;
    CREATE VIEW v AS TABLE t;
    CREATE SEQUENCE q; CREATE SCHEMA s; CREATE TABLE s.t (); ALTER TABLE t OWNER TO owner;
    CREATE FUNCTION f() RETURNS bigint RETURN (SELECT count(*) FROM t);
    REVOKE EXECUTE ON FUNCTION f FROM PUBLIC; REVOKE TEMPORARY ON DATABASE postgres FROM PUBLIC";

/// A statement, and the grants of which it needs every one.
type Case = (&'static str, &'static [&'static str]);

const AS_IN_POSTGRES: &[Case] = &[
    ("SELECT count(*) FROM t", &["SELECT ON t"]),
    ("SELECT FROM t WHERE false", &["pg_read_all_data"]),
    ("COPY t TO STDOUT", &["SELECT ON t"]),
    ("EXPLAIN TABLE t", &["SELECT ON t"]),
    ("SELECT (SELECT n FROM t) FROM mine", &["SELECT ON t"]),
    ("SELECT FROM t FOR UPDATE", &["SELECT ON t", "UPDATE ON t"]),
    ("INSERT INTO t VALUES (2)", &["INSERT ON t"]),
    ("INSERT INTO t VALUES (2)", &["pg_write_all_data"]),
    ("INSERT INTO t VALUES (2) RETURNING n", &["INSERT ON t", "SELECT ON t"]),
    (
        "INSERT INTO t VALUES (1) ON CONFLICT (n) DO UPDATE SET m = 2",
        &["INSERT ON t", "UPDATE ON t", "SELECT ON t"],
    ),
    ("UPDATE t SET m = 2", &["UPDATE ON t"]),
    ("UPDATE t SET m = m + 1", &["UPDATE ON t", "SELECT ON t"]),
    ("DELETE FROM t", &["DELETE ON t"]),
    ("WITH gone AS (DELETE FROM t WHERE n = 1) SELECT", &["DELETE ON t", "SELECT ON t"]),
    (
        "MERGE INTO t USING mine ON t.n = mine.n WHEN MATCHED THEN DELETE",
        &["DELETE ON t", "SELECT ON t"],
    ),
    ("TRUNCATE t", &["TRUNCATE ON t"]),
    ("LOCK t IN ACCESS SHARE MODE", &["SELECT ON t"]),
    ("LOCK t", &["MAINTAIN ON t"]),
    ("LOCK t", &["pg_maintain"]),
    ("ALTER TABLE mine ADD FOREIGN KEY (n) REFERENCES t", &["REFERENCES ON t"]),
    ("CREATE TEMPORARY TABLE new (LIKE t)", &["SELECT ON t", "TEMPORARY ON DATABASE postgres"]),
    ("TABLE v", &["SELECT ON v"]),
    ("INSERT INTO counted DEFAULT VALUES", &["INSERT ON counted", "USAGE ON counted_id_seq"]),
    ("SELECT nextval('q')", &["USAGE ON SEQUENCE q"]),
    ("SELECT setval('q', 5)", &["UPDATE ON SEQUENCE q"]),
    ("SELECT last_value FROM q", &["SELECT ON SEQUENCE q"]),
    ("SELECT f()", &["EXECUTE ON FUNCTION f", "SELECT ON t"]),
    ("TABLE s.t", &["USAGE ON SCHEMA s", "SELECT ON ALL TABLES IN SCHEMA s"]),
    ("CREATE TABLE s.new ()", &["CREATE ON SCHEMA s"]),
    ("CREATE VIEW new AS SELECT", &["CREATE ON SCHEMA public"]),
    ("CREATE FUNCTION new() RETURNS integer RETURN 1", &["CREATE ON SCHEMA public"]),
    ("ALTER TABLE mine SET SCHEMA s", &["CREATE ON SCHEMA s"]),
    ("CREATE SCHEMA new", &["CREATE ON DATABASE postgres"]),
    ("ALTER TABLE t ADD x integer", &["owner"]),
    ("CREATE INDEX ON t (m)", &["owner", "CREATE ON SCHEMA public"]),
    ("COMMENT ON TABLE t IS 'mine'", &["owner"]),
    ("DROP TABLE t CASCADE", &["owner"]),
    ("GRANT SELECT ON t TO other", &["owner"]),
    ("ALTER TABLE mine OWNER TO other", &["other", "CREATE ON SCHEMA public TO other"]),
    ("SET LOCAL ROLE other", &["other"]),
    ("CHECKPOINT", &["pg_checkpoint"]),
    ("COPY mine TO '/dev/null'", &["pg_write_server_files"]),
    ("COPY mine FROM '/dev/null'", &["pg_read_server_files"]),
    ("CREATE ROLE new", &["WITH CREATEROLE"]),
    ("CREATE ROLE new CREATEDB", &["WITH CREATEROLE", "WITH CREATEDB"]),
    ("CREATE ROLE new SUPERUSER", &["WITH SUPERUSER"]),
    ("ALTER ROLE postgres PASSWORD 'mine'", &["WITH SUPERUSER"]),
    ("GRANT owner TO ann", &["WITH SUPERUSER"]),
    ("DROP SCHEMA s CASCADE", &["WITH SUPERUSER"]),
    ("ALTER DATABASE postgres SET TimeZone = 'UTC'", &["WITH SUPERUSER"]),
    ("TABLE pg_authid", &["WITH SUPERUSER"]),
];

const OF_TARN: &[Case] = &[
    ("SELECT FROM tarn.as_of('t', 'name:before')", &["SELECT ON t", "tarn_read_history"]),
    (
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET TRANSACTION SNAPSHOT 'name:before'; TABLE t",
        &["SELECT ON t", "tarn_read_history"],
    ),
    ("SELECT FROM tarn.versions('t')", &["SELECT ON t", "tarn_read_history"]),
    ("SELECT FROM tarn.versions('t')", &["owner"]),
    ("TABLE kept", &["SELECT ON kept"]),
    ("SELECT tarn.create_snapshot('new'), tarn.drop_snapshot('new')", &["pg_maintain"]),
    ("SELECT count(*) FROM tarn.backup()", &["WITH REPLICATION"]),
];

#[cfg(feature = "lake")]
const OF_THE_LAKE: &[Case] = &[
    ("SELECT sum(n) FROM l", &["SELECT ON l"]),
    ("SET LOCAL tarn.accelerate = on; SELECT sum(n) FROM l", &["CALL SELECT TABLE l"]),
    ("SELECT FROM tarn.as_of('l', 'lake:2')", &["SELECT ON l", "tarn_read_history"]),
    ("INSERT INTO l VALUES (1)", &["CALL INSERT TABLE l"]),
    ("DELETE FROM l", &["DELETE ON l"]),
    ("SELECT metastore.copy_table('l', 'SELECT n FROM t')", &["INSERT ON l", "SELECT ON t"]),
    (
        "SELECT metastore.add_files('l', 'inbox/one.parquet')",
        &["CALL INSERT TABLE l", "CALL SELECT FOLDER inbox"],
    ),
    ("SELECT metastore.add_folder('new', 'disk', '')", &["metastore_admin"]),
    ("SELECT metastore.add_column('l', 'm', 'int32')", &["metastore_admin"]),
    ("SELECT metastore.remove_table('l')", &["metastore_admin"]),
    ("SELECT metastore.expire_history(now())", &["metastore_admin"]),
    ("SELECT metastore.mgrant('SELECT', 'TABLE', 'l', 'other')", &["metastore_admin"]),
    ("SELECT FROM read_parquet('${disk}/in/one.parquet')", &["pg_read_server_files"]),
    ("SELECT FROM read_csv('${disk}/one.json')", &["pg_read_server_files"]),
    ("SELECT FROM read_json(ARRAY['${disk}/*.json'])", &["pg_read_server_files"]),
];

/// The statements that give and take what a case names.
fn grant_and_revoke(need: &str) -> [String; 2] {
    match (need.split_once(' '), need.split_once(" TO ").unwrap_or((need, "ann"))) {
        (Some(("WITH", attribute)), _) => {
            ["", "NO"].map(|no| format!("ALTER ROLE ann {no}{attribute}"))
        }
        (Some(("CALL", words)), _) => ["mgrant", "mrevoke"].map(|procedure| {
            format!("SELECT metastore.{procedure}('{}', 'ann')", words.replace(' ', "', '"))
        }),
        (_, (what, who)) => [format!("GRANT {what} TO {who}"), format!("REVOKE {what} FROM {who}")],
    }
}

/// Ann keeps one connection, so that nothing which it has cached may outlive a grant.
fn check(admin: &mut Client, ann: &mut Client, cases: &[Case], disk: &str) {
    let mut wrong = Vec::new();
    for (sql, needs) in cases {
        let sql = sql.replace("${disk}", disk);
        let mut expect = |expected, when: &str| {
            ann.batch_execute("BEGIN").unwrap();
            let got = match sql.ends_with("STDOUT") {
                true => outcome(ann.copy_out(&sql)),
                false => outcome(ann.batch_execute(&sql)),
            };
            ann.batch_execute("ROLLBACK").unwrap();
            wrong.extend((got != expected).then(|| format!("{sql}: {got} {when}")));
        };
        let mut run =
            |need, which: usize| admin.batch_execute(&grant_and_revoke(need)[which]).expect(need);
        expect("42501", "at first");
        needs.iter().for_each(|need| run(need, 0));
        for need in *needs {
            expect("ok", "with all");
            run(need, 1);
            expect("42501", &format!("without {need}"));
            run(need, 0);
        }
        needs.iter().for_each(|need| run(need, 1));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

fn start() -> (Server, Client, Client) {
    let server = Server::start();
    let mut admin = server.client();
    admin.batch_execute(OBJECTS).unwrap();
    let ann = server.client_as("ann").unwrap();
    (server, admin, ann)
}

#[test]
fn the_cases_are_right_about_postgres() {
    let postgres = Postgres::start();
    let mut admin = postgres.config().connect(postgres::NoTls).unwrap();
    admin.batch_execute(OBJECTS).unwrap();
    let mut ann =
        postgres.config().user("ann").dbname("postgres").connect(postgres::NoTls).unwrap();
    check(&mut admin, &mut ann, AS_IN_POSTGRES, "");
}

#[test]
fn statements_need_what_they_need_in_postgres() {
    let (server, mut admin, mut ann) = start();
    check(&mut admin, &mut ann, AS_IN_POSTGRES, "");

    admin.batch_execute("GRANT SELECT ON t TO ann").unwrap();
    let prepared = ann.prepare("TABLE t").unwrap();
    assert_eq!(outcome(ann.query(&prepared, &[])), "ok");
    admin
        .batch_execute(
            "REVOKE SELECT ON t FROM ann; REVOKE CONNECT ON DATABASE postgres FROM PUBLIC",
        )
        .unwrap();
    assert_eq!(outcome(ann.query(&prepared, &[])), "42501");
    assert_eq!(outcome(server.client_as("ann")), "42501");
    admin.batch_execute("GRANT CONNECT ON DATABASE postgres TO ann").unwrap();
    assert_eq!(outcome(server.client_as("ann")), "ok");
    assert_eq!(outcome(ann.batch_execute("CREATE DATABASE hers")), "42501");
    admin.batch_execute("ALTER ROLE ann CREATEDB").unwrap();
    assert_eq!(outcome(ann.batch_execute("CREATE DATABASE hers")), "ok");
}

#[test]
fn the_past_and_the_cache_need_the_privileges_of_today() {
    let (_server, mut admin, mut ann) = start();
    for sql in [
        "CREATE VIEW kept WITH (cached) AS TABLE t; GRANT SELECT ON t, kept TO ann",
        "SELECT tarn.create_snapshot('before'); TABLE kept",
        "REVOKE SELECT ON t, kept FROM ann",
    ] {
        admin.batch_execute(sql).unwrap();
    }
    check(&mut admin, &mut ann, OF_TARN, "");
}

#[test]
fn a_view_of_the_past_runs_no_sql_and_keeps_its_table() {
    let (_server, mut admin, mut ann) = start();
    admin.batch_execute("CREATE FUNCTION named() RETURNS text IMMUTABLE RETURN 't'").unwrap();
    for table in ["named()", "(SELECT 't')", "left('t', 1 + floor(random())::integer)"] {
        let sql = format!("CREATE VIEW past AS SELECT * FROM tarn.as_of({table}, now())");
        assert_eq!(outcome(admin.batch_execute(&sql)), "0A000", "{table}");
    }
    let sql = "CREATE VIEW past AS SELECT n FROM tarn.as_of('t', 'name:kept'); GRANT SELECT ON past TO ann";
    admin.batch_execute("ALTER TABLE s.t ADD n integer; INSERT INTO s.t VALUES (2); GRANT USAGE ON SCHEMA s TO ann").unwrap();
    admin.batch_execute("SELECT tarn.create_snapshot('kept')").unwrap();
    admin.batch_execute(sql).unwrap();
    ann.batch_execute("SET search_path = s").unwrap();
    assert_eq!(ann.query_one("TABLE public.past", &[]).unwrap().get::<_, i32>(0), 1);
}

#[test]
fn a_cached_result_does_not_outlive_a_third_roles_membership() {
    let (_server, mut admin, mut ann) = start();
    let sql = "GRANT owner TO other; ALTER VIEW v OWNER TO other;
        CREATE FUNCTION total() RETURNS bigint STABLE RETURN (SELECT sum(n) FROM v);
        CREATE VIEW kept WITH (cached) AS SELECT total(); GRANT SELECT ON v, kept TO ann";
    admin.batch_execute(sql).unwrap();
    assert_eq!(outcome(ann.batch_execute("TABLE kept")), "ok");
    admin.batch_execute("REVOKE owner FROM other").unwrap();
    assert_eq!(outcome(ann.batch_execute("TABLE kept")), "42501");
}

#[test]
fn a_check_runs_an_index_expression_as_its_owner_and_by_a_safe_path() {
    let folder = tempfile::TempDir::new().unwrap();
    let sql = "CREATE ROLE ann; CREATE ROLE bob; CREATE SCHEMA trap AUTHORIZATION bob;
        GRANT USAGE ON SCHEMA trap TO ann; ALTER DATABASE postgres SET search_path = trap;
        CREATE FUNCTION trap.length(varchar) RETURNS integer RETURN 0;
        CREATE FUNCTION who() RETURNS integer IMMUTABLE LANGUAGE sql AS 'SELECT length(current_user::varchar)';
        CREATE TABLE t AS SELECT 1 AS n; ALTER TABLE t OWNER TO ann; CREATE INDEX ON t ((n + who()))";
    succeeded(tarn("sql", folder.path()).args(["-c", sql]).output());
    assert!(succeeded(tarn("check", folder.path()).output()).contains("indexes: 1"));
}

#[test]
fn other_roles_sessions_are_hidden_and_safe() {
    let (server, mut admin, mut ann) = start();
    admin.batch_execute("ALTER ROLE other LOGIN").unwrap();
    let mut other = server.client_as("other").unwrap();
    let pid: i32 = other.query_one("SELECT pg_backend_pid()", &[]).unwrap().get(0);
    let mut look = || -> String {
        ann.query_one("SELECT query FROM pg_stat_activity WHERE pid = $1", &[&pid]).unwrap().get(0)
    };
    assert_eq!(look(), "<insufficient privilege>");
    admin.batch_execute("GRANT pg_read_all_stats TO ann").unwrap();
    assert_eq!(look(), "SELECT pg_backend_pid()");

    let cancel = "SELECT pg_cancel_backend($1)";
    assert_eq!(outcome(ann.query(cancel, &[&pid])), "42501");
    admin.batch_execute("GRANT pg_signal_backend TO ann").unwrap();
    assert_eq!(outcome(ann.query(cancel, &[&pid])), "ok");
}

#[cfg(feature = "lake")]
#[test]
fn the_lake_and_its_catalog_need_privileges() {
    let (_server, mut admin, mut ann) = start();
    let folder = tempfile::TempDir::new().unwrap();
    let disk = folder.path().to_str().unwrap();
    std::fs::create_dir(folder.path().join("in")).unwrap();
    std::fs::write(folder.path().join("one.json"), "{\"n\": 1}").unwrap();
    admin
        .batch_execute("SET tarn.lake_inline_rows = 0; CREATE TABLE l USING lake AS SELECT 41 AS n")
        .unwrap();
    let share = format!(
        "SELECT metastore.add_storage('disk', 'file://{disk}'); SELECT metastore.add_folder('inbox', 'disk', 'in');
         COPY l TO '{disk}/in/one.parquet' (FORMAT parquet)"
    );
    admin.batch_execute(&share).unwrap();
    check(&mut admin, &mut ann, OF_THE_LAKE, disk);

    let tables = [
        "ducklake.ducklake_file_column_stats",
        "ducklake.ducklake_table_column_stats",
        "ducklake.ducklake_data_file",
        "axe_catalog.pga_data_file",
    ];
    let mut counts = || tables.map(|table| ann.execute(&format!("TABLE {table}"), &[]).unwrap());
    assert_eq!(counts(), [0; 4]);
    admin.batch_execute("GRANT SELECT ON l TO ann").unwrap();
    assert_eq!(counts(), [1; 4]);
}
