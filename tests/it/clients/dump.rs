//! pg_dump and pg_restore, between Tarn and PostgreSQL.

use std::path::Path;
use std::process::Stdio;

use tempfile::TempDir;

use crate::support::peer::{Postgres, psql, tool};
use crate::support::server::{Server, eventually, succeeded};

const SHOP: &str = include_str!("../../clients/shop.sql");
/// A dump of one database leaves them out.
const ROLES: &str = r#"CREATE ROLE clerk; CREATE ROLE "Back Office" LOGIN"#;

fn dump(url: &str, folder: &Path) {
    succeeded(tool("pg_dump").args([url, "-Fd", "--jobs", "2", "-f"]).arg(folder).output());
}

fn restore(url: &str, folder: &Path, flags: &[&str]) {
    succeeded(
        tool("pg_restore")
            .args(["-d", url, "--jobs", "2", "--exit-on-error"])
            .args(flags)
            .arg(folder)
            .output(),
    );
}

fn copy(from: &str, to: &str, flags: &[&str]) {
    let folder = TempDir::new().unwrap();
    dump(from, folder.path());
    restore(to, folder.path(), flags);
}

fn script(url: &str) -> String {
    succeeded(tool("pg_dump").args([url, "--restrict-key", "key"]).output())
}

const SEARCHES: &str = "
    CREATE SCHEMA tools;
    CREATE EXTENSION pg_trgm SCHEMA tools;
    CREATE EXTENSION unaccent;
    CREATE EXTENSION btree_gist;
    CREATE TABLE visits (
        guide integer,
        hours int4range,
        note text CHECK (NOT note OPERATOR(tools.%) 'skua'),
        words tsvector GENERATED ALWAYS AS (to_tsvector('english', note)) STORED,
        query tsquery DEFAULT 'a <-> b:*',
        PRIMARY KEY (guide, hours WITHOUT OVERLAPS),
        EXCLUDE USING gist (note WITH =, hours WITH &&) WHERE (guide > 0) DEFERRABLE
    );
    CREATE INDEX ON visits USING gin (words) WITH (fastupdate = off);
    CREATE INDEX ON visits USING gist (note tools.gist_trgm_ops (siglen = 32));
    CREATE INDEX ON visits USING hash (note);
    CREATE VIEW near AS SELECT unaccent('unaccent', note) FROM visits WHERE note OPERATOR(tools.<%) 'terns';
    INSERT INTO visits VALUES (1, '[1,)', 'Two terns')";

const TYPES: &str = "
    CREATE EXTENSION citext;
    CREATE EXTENSION hstore;
    CREATE EXTENSION ltree;
    CREATE TYPE hours AS RANGE (subtype = time, multirange_type_name = opening);
    CREATE TABLE shops (
        name citext PRIMARY KEY CHECK (name NOT IN ('none', 'all')),
        tags hstore DEFAULT '' CHECK (NOT tags ? 'closed'),
        place ltree,
        open opening DEFAULT opening(hours('09:00', '17:00')),
        days bit(7) DEFAULT 124::bit(7),
        rent money
    );
    CREATE INDEX ON shops (name citext_pattern_ops);
    CREATE INDEX ON shops USING gin (tags);
    CREATE INDEX ON shops USING gist (place);
    CREATE VIEW matches AS
    SELECT name, name LIKE 'b' || '%' AS a, name NOT LIKE 'B%' AS b, name IN ('BAKER', 'x') AS c,
        name NOT IN (SELECT 'BAKER'::citext) AS d, name SIMILAR TO 'b#%|b%' ESCAPE '#' AS e,
        tags = tags || ''::hstore AS f, place <@ 'north' AS g, replace(name, 'B', '') AS h,
        replace(name::text, 'b', '') AS i, name BETWEEN 'BAA' AND 'baz' AS j,
        shops.name NOT BETWEEN 'BAA' AND 'BAZ' AS k
    FROM shops;
    INSERT INTO shops (name, tags, place, rent) VALUES ('Baker', 'a=>1', 'north.high', 12.5)";

const PARTITIONS: &str = "
    CREATE TABLE sales (
        id bigint GENERATED ALWAYS AS IDENTITY,
        day date,
        shop text DEFAULT 'north' CHECK (shop <> ''),
        PRIMARY KEY (day, id)
    ) PARTITION BY RANGE (day);
    CREATE TABLE sales_old PARTITION OF sales FOR VALUES FROM (MINVALUE) TO ('2024-01-01');
    CREATE TABLE sales_new PARTITION OF sales (shop DEFAULT 'south') DEFAULT PARTITION BY HASH (id);
    CREATE TABLE sales_0 PARTITION OF sales_new FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE sales_1 PARTITION OF sales_new FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    CREATE INDEX ON sales (lower(shop)) WHERE id > 1;
    CREATE INDEX unfinished ON ONLY sales (shop);
    CREATE TRIGGER quiet BEFORE UPDATE OF shop ON sales FOR EACH ROW WHEN (old.id > 0)
        EXECUTE FUNCTION suppress_redundant_updates_trigger();
    CREATE TABLE refunds (reason text, day date, id bigint, FOREIGN KEY (day, id) REFERENCES sales)
        PARTITION BY LIST ((reason || '') COLLATE \"C\");
    CREATE TABLE refunds_late (id bigint, day date, reason text);
    ALTER TABLE refunds ATTACH PARTITION refunds_late FOR VALUES IN ('it''s late', NULL);
    INSERT INTO sales (day) SELECT date '2023-12-28' + n FROM generate_series(1, 20) AS n;
    INSERT INTO refunds SELECT NULL, day, id FROM sales";

#[test]
fn partitions_go_through_tarn_unchanged() {
    let postgres = Postgres::start();
    let (made, restored) = (Server::start(), Server::start());
    psql(&postgres.url(), &[PARTITIONS, "CREATE DATABASE back"]);
    psql(&made.url(), &[PARTITIONS]);
    copy(&postgres.url(), &restored.url(), &[]);
    let back = postgres.url().replace("/postgres?", "/back?");
    copy(&restored.url(), &back, &[]);
    assert_eq!(script(&back), script(&postgres.url()));
    let shown = |url: &str| {
        psql(
            url,
            &[
                r"\d+ sales",
                r"\d sales_new",
                r"\d sales_1",
                r"\d refunds_late",
                r"\d sales_pkey",
                r"\dP",
            ],
        )
    };
    assert_eq!(shown(&made.url()), shown(&postgres.url()));
    assert_eq!(shown(&restored.url()), shown(&postgres.url()));
}

const CODE: &str = "
    CREATE SCHEMA tools;
    CREATE TYPE mood AS ENUM ('calm', 'cross');
    CREATE FUNCTION tools.near(a numeric, b numeric) RETURNS boolean LANGUAGE sql AS 'SELECT abs(a - b) < 1';
    CREATE OPERATOR tools.~=~ (
        function = tools.near, leftarg = numeric, rightarg = numeric,
        commutator = OPERATOR(tools.~=~), restrict = eqsel, join = eqjoinsel
    );
    CREATE OPERATOR !! (function = factorial, rightarg = bigint);
    CREATE AGGREGATE total (n numeric) (
        sfunc = numeric_add, stype = numeric, initcond = '0', combinefunc = numeric_add,
        msfunc = numeric_add, minvfunc = numeric_sub, mstype = numeric, parallel = safe
    );
    CREATE AGGREGATE gather (anycompatible) (sfunc = array_append, stype = anycompatiblearray);
    CREATE FUNCTION is_much(numeric) RETURNS boolean LANGUAGE sql AS 'SELECT $1 > 9';
    CREATE CAST (numeric AS boolean) WITH FUNCTION is_much AS ASSIGNMENT;
    CREATE CAST (varchar AS mood) WITH INOUT AS IMPLICIT;
    CREATE TABLE nets (size numeric CHECK (NOT size OPERATOR(tools.~=~) 0), label text);
    CREATE VIEW sizes AS SELECT total(size), gather(label), !! count(*) AS orders FROM nets;
    CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
    CREATE TRIGGER a BEFORE INSERT OR UPDATE OF size ON nets FOR EACH ROW
        WHEN (NEW.size > 1.5) EXECUTE FUNCTION pass('it''s', 2);
    CREATE TRIGGER b AFTER UPDATE ON nets REFERENCING OLD TABLE o NEW TABLE n EXECUTE FUNCTION pass();
    CREATE CONSTRAINT TRIGGER c AFTER DELETE ON nets INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION pass();
    CREATE TRIGGER d INSTEAD OF INSERT ON sizes FOR EACH ROW EXECUTE FUNCTION pass();
    ALTER TABLE nets DISABLE TRIGGER a, ENABLE REPLICA TRIGGER b;
    COMMENT ON TRIGGER a ON nets IS 'A trigger';
    COMMENT ON AGGREGATE total (numeric) IS 'An aggregate';
    COMMENT ON OPERATOR !! (NONE, bigint) IS 'An operator';
    COMMENT ON CAST (varchar AS mood) IS 'A cast';
    REVOKE ALL ON FUNCTION total FROM PUBLIC";

#[test]
fn the_types_of_extensions_keep_their_operators_in_a_dump() {
    let postgres = Postgres::start();
    let server = Server::start();
    psql(&server.url(), &[TYPES]);
    psql(&postgres.url(), &[TYPES, "CREATE DATABASE back"]);
    let back = postgres.url().replace("/postgres?", "/back?");
    copy(&server.url(), &back, &[]);
    let contents = |url: &str| psql(url, &["TABLE shops", "TABLE matches"]);
    assert_eq!(contents(&server.url()), contents(&postgres.url()));
    assert_eq!(contents(&back), contents(&postgres.url()));
    assert!(!script(&server.url()).contains("CREATE FUNCTION"));
}

#[test]
fn index_methods_and_their_extensions_go_through_tarn_unchanged() {
    assert_goes_through_unchanged(SEARCHES);
}

#[test]
fn triggers_aggregates_operators_and_casts_go_through_tarn_unchanged() {
    assert_goes_through_unchanged(CODE);
}

fn assert_goes_through_unchanged(schema: &str) {
    let postgres = Postgres::start();
    let server = Server::start();
    psql(&postgres.url(), &[schema, "CREATE DATABASE back"]);
    copy(&postgres.url(), &server.url(), &[]);
    let back = postgres.url().replace("/postgres?", "/back?");
    copy(&server.url(), &back, &[]);
    assert_eq!(script(&back), script(&postgres.url()));
}

#[test]
fn a_database_goes_from_postgres_through_tarn_and_back_unchanged() {
    let postgres = Postgres::start();
    let first = Server::start();
    let second = Server::start();
    // Tarn does not keep this hint.
    psql(
        &postgres.url(),
        &[SHOP, "ALTER TABLE shop.orders RESET (fillfactor)", "CREATE DATABASE back"],
    );
    psql(&first.url(), &[ROLES]);
    psql(&second.url(), &[ROLES]);

    copy(&postgres.url(), &first.url(), &[]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, script(&first.url())).unwrap();
    psql(&second.url(), &[&format!("\\i {}", file.path().display())]);
    let back = postgres.url().replace("/postgres?", "/back?");
    copy(&second.url(), &back, &[]);
    assert_eq!(script(&back), script(&postgres.url()));

    let goes_on = [
        "INSERT INTO shop.orders (customer, net) VALUES (1, 5) RETURNING *",
        "TABLE shop.totals ORDER BY 1",
    ];
    assert_eq!(psql(&second.url(), &goes_on), psql(&postgres.url(), &goes_on));
}

#[test]
fn policies_and_column_grants_survive_a_dump_after_renames() {
    let postgres = Postgres::start();
    let (from, to) = (Server::start(), Server::start());
    [postgres.url(), from.url(), to.url()].iter().for_each(|url| _ = psql(url, &[ROLES]));
    let schema = "
        CREATE TABLE notes (id integer, tenant text, body text);
        CREATE TABLE members AS SELECT 'clerk'::name AS member, 'a' AS tenant;
        INSERT INTO notes VALUES (1, 'a', ''), (2, 'b', ''), (3, 'a', '');
        ALTER TABLE notes ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY own ON notes TO clerk
            USING (EXISTS (SELECT FROM members m WHERE member = current_user AND m.tenant = notes.tenant));
        CREATE POLICY low ON notes AS RESTRICTIVE FOR SELECT USING (id < 3);
        COMMENT ON POLICY low ON notes IS 'No more';
        CREATE VIEW ids WITH (security_barrier, security_invoker) AS SELECT id FROM notes;
        GRANT SELECT (id) ON notes TO clerk;
        GRANT SELECT ON members, ids TO clerk;
        ALTER TABLE notes RENAME tenant TO team;
        ALTER TABLE members RENAME TO crew";
    psql(&from.url(), &[schema]);
    let queries = [
        "SELECT obj_description(oid, 'pg_policy') FROM pg_policy WHERE polname = 'low'",
        "SET ROLE clerk",
        "SELECT id, has_column_privilege('notes', 'body', 'SELECT') FROM ids",
    ];
    for url in [postgres.url(), to.url()] {
        copy(&from.url(), &url, &[]);
        assert_eq!(psql(&url, &queries), psql(&from.url(), &queries));
    }
    assert!(psql(&to.url(), &queries).ends_with("\n1|f\n"));
}

#[test]
fn roles_move_with_their_passwords() {
    let (from, to) = (Server::start(), Server::start());
    psql(
        &from.url(),
        &[
            "CREATE ROLE crew; CREATE ROLE ann LOGIN PASSWORD 'oar' IN ROLE crew; ALTER ROLE ann SET TimeZone = 'Asia/Tokyo'",
        ],
    );
    let script = succeeded(tool("pg_dumpall").args(["--globals-only", "-d", &from.url()]).output());
    let file = tempfile::NamedTempFile::new().unwrap();
    // Every folder has these.
    let script = ["postgres", "metastore_admin", "tarn_read_history"]
        .iter()
        .fold(script, |script, role| script.replace(&format!("CREATE ROLE {role};"), ""));
    std::fs::write(&file, script).unwrap();
    psql(&to.url(), &[&format!("\\i {}", file.path().display())]);
    let url = format!("postgresql://ann:oar@{}/postgres", to.address);
    assert_eq!(
        psql(&url, &["SELECT pg_has_role('crew', 'usage')", "SHOW TimeZone"]),
        "t\nAsia/Tokyo\n"
    );
}

#[test]
fn a_parallel_dump_under_load_has_one_snapshot() {
    let server = Server::start();
    let folder = TempDir::new().unwrap();
    succeeded(tool("pgbench").args(["-i", &server.url()]).output());
    let mut load = tool("pgbench");
    load.args(["-c", "2", "-T", "600", "--rate", "200", "-n", &server.url()]);
    let mut load = load.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let count = || server.wire().run("SELECT count(*) FROM pgbench_history");
    eventually("pgbench is under way", || count() != "0");
    dump(&server.url(), folder.path());
    let count_after = count();
    load.kill().and_then(|()| load.wait()).unwrap();

    let tarn = Server::start();
    let postgres = Postgres::start();
    let queries = [
        "SELECT count(*) FROM pgbench_history",
        "SELECT sum(delta) FROM pgbench_history",
        "SELECT sum(abalance) FROM pgbench_accounts",
        "SELECT sum(tbalance) FROM pgbench_tellers",
        "SELECT sum(bbalance) FROM pgbench_branches",
        "SELECT md5(string_agg(aid || ':' || abalance, '' ORDER BY aid)) FROM pgbench_accounts",
    ];
    let [in_tarn, in_postgres] = [tarn.url(), postgres.url()].map(|url| {
        restore(&url, folder.path(), &[]);
        psql(&url, &queries)
    });
    assert_eq!(in_tarn, in_postgres);
    let lines: Vec<_> = in_tarn.lines().collect();
    assert_ne!(lines[0], count_after, "nothing was written during the dump");
    assert_eq!(lines[1..5], [lines[1]; 4]);
}

#[cfg(feature = "lake")]
#[test]
fn a_lake_table_is_dumped_with_its_rows() {
    let from = Server::start();
    let to = Server::start();
    let postgres = Postgres::start();
    let setup = [
        "CREATE SCHEMA old; CREATE TABLE old.sales (id integer NOT NULL, net numeric(9, 2) DEFAULT 1) USING lake",
        "INSERT INTO old.sales SELECT n, n / 3.0 FROM generate_series(1, 3000) n",
        "DELETE FROM old.sales WHERE id % 7 = 0",
        "CREATE VIEW total WITH (cached) AS SELECT count(*), sum(net) FROM old.sales",
    ];
    psql(&from.url(), &setup);
    copy(&from.url(), &to.url(), &[]);
    copy(&from.url(), &postgres.url(), &["--no-table-access-method"]);

    assert_eq!(script(&to.url()), script(&from.url()));
    assert_eq!(
        psql(&to.url(), &["SELECT sum(record_count) FROM ducklake.ducklake_data_file"]),
        "2572\n"
    );
    assert_eq!(psql(&postgres.url(), &["TABLE total"]), psql(&from.url(), &["TABLE total"]));
}

#[cfg(feature = "lake")]
#[test]
fn a_lake_table_of_users_types_is_dumped_exactly() {
    let from = Server::start();
    let to = Server::start();
    let setup = [
        "CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE TYPE line AS (price numeric, moods mood[])",
        "CREATE TABLE t USING lake AS SELECT sum(1.25), ARRAY[(1.0 / 3, '{ok}')::line] AS lines",
    ];
    psql(&from.url(), &setup);
    copy(&from.url(), &to.url(), &[]);
    assert_eq!(psql(&to.url(), &["TABLE t"]), "1.25|{\"(0.33333333333333333333,{ok})\"}\n");
}
