//! The system catalogs say what a real PostgreSQL's say.

use crate::support::peer::{Postgres, psql};
use crate::support::server::Server;

#[test]
fn each_type_has_postgres_layout_and_functions() {
    let server = Server::start();
    let postgres = Postgres::start();
    // A system table's row type has the table's OID, which is not PostgreSQL's for that type.
    let oids = psql(&server.url(), &["SELECT array_agg(oid) FROM pg_type WHERE typrelid = 0"]);
    let types = format!(
        "SELECT t.oid, typname, typlen, typbyval, typtype, typcategory, typalign, typstorage,
            typinput::regprocedure, typoutput::regprocedure, typreceive::regprocedure,
            typsend::regprocedure, typmodin::regprocedure, typmodout::regprocedure,
            typanalyze::regprocedure, prorettype::regtype,
            CASE WHEN typname <> 'name' THEN typsubscript END
        FROM pg_type t JOIN pg_proc p ON p.oid = typinput WHERE t.oid = ANY ('{}') ORDER BY t.oid",
        oids.trim()
    );
    let ours = psql(&server.url(), &[&types]);
    let theirs = psql(&postgres.url(), &[&types]);
    assert_eq!(ours.lines().count(), oids.split(',').count());
    let differing: Vec<_> = ours.lines().zip(theirs.lines()).filter(|(a, b)| a != b).collect();
    assert_eq!(differing, []);
    assert_eq!(ours.lines().count(), theirs.lines().count());
}

#[test]
fn keywords_hints_and_expanded_arrays_are_postgres() {
    let server = Server::start();
    let postgres = Postgres::start();
    for query in [
        "SELECT * FROM pg_get_keywords()",
        "SELECT name FROM pg_settings WHERE name ~ '^(enable_|geqo|jit.*_cost|vacuum_)' ORDER BY 1",
        "SELECT x, n, pg_typeof(x) FROM information_schema._pg_expandarray('[3:4]={a,b}'::name[])",
        "SELECT (key).x, (key).n, again
        FROM (SELECT information_schema._pg_expandarray(keys) AS key,
            (information_schema._pg_expandarray(keys)).n AS again
            FROM CAST('4 2' AS int2vector) keys) t",
    ] {
        assert_eq!(psql(&server.url(), &[query]), psql(&postgres.url(), &[query]), "{query}");
    }
}

/// Returns the lines of PostgreSQL's answer that Tarn's lacks.
fn lacking(server: &Server, postgres: &Postgres, query: &str) -> Vec<String> {
    let ours = psql(&server.url(), &[query]);
    let theirs = psql(&postgres.url(), &[query]);
    assert!(!theirs.trim().is_empty(), "{query}");
    theirs.lines().filter(|line| !ours.lines().any(|own| own == *line)).map(Into::into).collect()
}

const SYSTEM_RELATIONS: &str = "pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    AND nspname IN ('pg_catalog', 'information_schema') AND relkind IN ('r', 'v')";

#[test]
fn every_relation_setting_and_role_of_postgresql_exists() {
    let server = Server::start();
    let postgres = Postgres::start();
    // Tarn has no array of a table's row type.
    let columns = format!(
        "SELECT nspname, relname, relkind, attnum, attname,
            CASE WHEN attname <> 'stxdexpr' THEN coalesce(nullif(typbasetype, 0), atttypid) END
        FROM {SYSTEM_RELATIONS} JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
        JOIN pg_type t ON t.oid = atttypid"
    );
    for query in [&columns, "SELECT name FROM pg_settings", "SELECT oid, rolname FROM pg_roles"] {
        assert_eq!(lacking(&server, &postgres, query), [""; 0]);
    }
}

#[test]
fn every_relation_can_be_read_and_a_look_up_finds_what_a_scan_finds() {
    let server = Server::start();
    let url = server.url();
    server.wire().run(include_str!("../../clients/shop.sql"));
    server.wire().run("ANALYZE");
    let names = psql(&url, &[&format!("SELECT c.oid::regclass FROM {SYSTEM_RELATIONS}")]);
    let scans: Vec<_> =
        names.lines().map(|name| format!("SELECT count(t.*::text) FROM {name} t")).collect();
    psql(&url, &scans.iter().map(String::as_str).collect::<Vec<_>>());
    for (table, keys) in [
        ("pg_class", "oid relname relnamespace"),
        ("pg_attribute", "attrelid"),
        ("pg_attrdef", "oid adrelid"),
        ("pg_constraint", "oid conrelid confrelid connamespace"),
        ("pg_index", "indexrelid indrelid"),
        ("pg_indexes", "schemaname tablename indexname"),
        ("pg_depend", "objid refobjid"),
        ("pg_description", "objoid"),
        ("pg_rewrite", "oid ev_class"),
        ("pg_stats", "schemaname tablename"),
        ("information_schema.tables", "table_schema table_name"),
        ("information_schema.key_column_usage", "constraint_schema table_name"),
    ] {
        for key in keys.split(' ') {
            let differing = format!("SELECT k FROM (SELECT {key} AS k, count(*) AS n FROM {table} GROUP BY 1) scanned
                WHERE n <> (SELECT count(*) FROM {table} WHERE {key} = k AND k IS NOT NULL LIMIT 1)");
            assert_eq!(psql(&url, &[&differing]), "", "{table}.{key}");
        }
    }
}
