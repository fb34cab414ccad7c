//! PostgreSQL 18's own pgbench and psql.

use std::process::{Command, Stdio};

use crate::support::peer::{psql, tool};
use crate::support::server::{Server, eventually, succeeded};

fn pgbench(server: &Server, arguments: &str) -> Command {
    let mut command = tool("pgbench");
    command.args(arguments.split(' ')).arg(server.url());
    command
}

fn history_length(server: &Server) -> u64 {
    server.wire().run("SELECT count(*) FROM pgbench_history").parse().unwrap()
}

#[track_caller]
fn assert_sums_agree(server: &Server) {
    let queries = [
        "SELECT sum(abalance) FROM pgbench_accounts",
        "SELECT sum(tbalance) FROM pgbench_tellers",
        "SELECT sum(bbalance) FROM pgbench_branches",
        "SELECT sum(delta) FROM pgbench_history",
    ];
    let sums = psql(&server.url(), &queries);
    let sums: Vec<i64> = sums.lines().map(|sum| sum.parse().unwrap()).collect();
    assert_eq!(sums, [sums[0]; 4]);
}

#[test]
fn pgbench_keeps_its_sums_in_every_mode_and_through_a_kill() {
    let mut server = Server::start();
    succeeded(pgbench(&server, "-i -s 1").output());
    for mode in ["simple", "extended", "prepared"] {
        succeeded(pgbench(&server, &format!("-c 4 -j 2 -t 50 -M {mode} -n")).output());
        assert_sums_agree(&server);
    }
    assert_eq!(history_length(&server), 3 * 4 * 50);

    let mut load = pgbench(&server, "-c 4 -j 2 -T 600 -M prepared -n");
    let mut load = load.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut committed = 0;
    eventually("pgbench is under way", || {
        committed = history_length(&server);
        committed > 1000
    });
    server.restart();
    assert!(!load.wait().unwrap().success());
    assert!(history_length(&server) >= committed);
    assert_sums_agree(&server);
}

#[test]
fn psql_copies_a_file_in_and_out() {
    let server = Server::start();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "name,depth\r\n\"Red, Tarn\",25\r\nAngle,\r\n").unwrap();
    let commands = [
        "CREATE TABLE lakes (name text, depth integer)",
        &format!("\\copy lakes FROM '{}' csv header", file.path().display()),
        "\\copy (SELECT * FROM lakes ORDER BY name) TO STDOUT",
        "\\echo :SERVER_VERSION_NUM",
    ];
    assert_eq!(psql(&server.url(), &commands), "Angle\t\\N\nRed, Tarn\t25\n180000\n");
}

#[test]
fn psql_describes_relations() {
    let server = Server::start();
    server.wire().run(
        "CREATE TABLE boats (id serial PRIMARY KEY, name varchar(9) NOT NULL CHECK (name <> ''),
                             tender integer REFERENCES boats ON DELETE SET NULL);
         CREATE INDEX ON boats (lower(name)) WHERE tender IS NULL;
         CREATE VIEW names AS SELECT name FROM boats;
         CREATE FUNCTION twice(n integer) RETURNS integer RETURN 2 * n;
         CREATE ROLE ann CREATEDB; GRANT SELECT ON names TO ann",
    );
    server.wire().run("CREATE DATABASE harbour OWNER ann");
    let described = psql(
        &server.url(),
        &[
            "\\t off",
            "\\d boats",
            "\\d+ names",
            "\\d boats_id_seq",
            "\\dt",
            "\\di",
            "\\dv",
            "\\dn",
            "\\l",
            "\\du",
            "\\df",
            "\\dp",
        ],
    );
    for line in [
        "id|integer||not null|nextval('boats_id_seq'::regclass)",
        "\"boats_pkey\" PRIMARY KEY, btree (id)",
        "\"boats_lower_idx\" btree (lower(name::text)) WHERE tender IS NULL",
        "\"boats_name_check\" CHECK (name::text <> ''::text)",
        "TABLE \"boats\" CONSTRAINT \"boats_tender_fkey\" FOREIGN KEY (tender) REFERENCES boats(id) ON DELETE SET NULL",
        "SELECT name FROM boats;",
        "Owned by: public.boats.id",
        "public|boats|table|postgres",
        "public|boats_pkey|index|postgres|boats",
        "public|names|view|postgres",
        "public|pg_database_owner",
        "harbour|ann|UTF8|builtin|C|C|C.UTF-8||",
        "ann|Create DB, Cannot login",
        "public|twice|integer|n integer|func",
        "ann=r/postgres||",
    ] {
        assert!(
            described.lines().any(|shown| shown.trim() == line),
            "{line} is not in\n{described}"
        );
    }
}

#[test]
fn every_describe_command_of_psql_runs() {
    let server = Server::start();
    server.wire().run("CREATE TABLE boats (id serial PRIMARY KEY, name text COLLATE \"unicode\", tender integer REFERENCES boats);
         CREATE VIEW boats_named AS SELECT name FROM boats;
         CREATE FUNCTION boats() RETURNS integer RETURN 2;
         CREATE COLLATION boats FROM \"C\"; CREATE EXTENSION pgcrypto");
    let commands = "d da dA dAc dAf dAo dAp db dc dconfig dC dd dD ddp dE des det deu dew df dfa dfn dfp dft dfw dF dFd dFp dFt dg di dl dL dm dn do dO dp dP drds drg dRp dRs ds dt dT du dv dx dX dy l z";
    for command in commands.split(' ') {
        let forms = ["", "+", "S+ boats*", "+ pg*"].map(|rest| format!("\\{command}{rest}"));
        // Some commands take no letter after their name.
        let is_plain = ["dA", "dconfig", "de", "dF", "dP", "dR", "l", "z"]
            .iter()
            .any(|start| command.starts_with(start));
        let usable = forms.iter().filter(|form| {
            !(is_plain && form.contains('S')) && (command != "z" || !form.contains('+'))
        });
        // The exit status would not do: some commands fail when nothing matches.
        let mut describe = tool("psql");
        describe.args(["-Xq", &server.url()]).args(usable.flat_map(|form| ["-c", form]));
        let complaints = describe.output().unwrap().stderr;
        assert_eq!(String::from_utf8_lossy(&complaints), "", "\\{command}");
    }
    let shown = psql(&server.url(), &["\\sf boats", "\\sv boats_named", "\\dx+ pgcrypto"]);
    assert!(shown.contains("RETURN 2") && shown.contains("function digest(text,text)"), "{shown}");
}
