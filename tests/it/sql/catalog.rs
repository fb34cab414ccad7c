//! The system catalogs say what a real PostgreSQL's say.

use crate::support::peer::{Postgres, psql};
use crate::support::server::Server;

#[test]
fn each_type_has_postgres_layout_and_functions() {
    let server = Server::start();
    let postgres = Postgres::start();
    let oids = psql(&server.url(), &["SELECT array_agg(oid) FROM pg_type"]);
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
