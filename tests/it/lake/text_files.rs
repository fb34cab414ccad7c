//! `read_csv` and `read_json`, and how all the readers find their files.

use std::fs;
use std::io::Write;

use tempfile::TempDir;

use super::s3::S3;
use super::{failure, files_in};
use crate::support::server::{Server, eventually};

struct Files {
    client: postgres::Client,
    folder: TempDir,
    _server: Server,
}

impl Files {
    fn new() -> Files {
        let server = Server::start();
        Files { client: server.client(), folder: TempDir::new().unwrap(), _server: server }
    }

    fn save(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    /// `~` stands for the folder.
    fn sql(&self, sql: &str) -> String {
        sql.replace('~', &self.folder.path().display().to_string())
    }

    #[track_caller]
    fn run(&mut self, sql: &str) -> String {
        let messages = self.client.simple_query(&self.sql(sql));
        let messages = messages.unwrap_or_else(|error| panic!("{sql}: {error:?}"));
        let rows = messages.iter().filter_map(|message| {
            let postgres::SimpleQueryMessage::Row(row) = message else { return None };
            Some(Vec::from_iter((0..row.len()).map(|at| row.get(at).unwrap_or("∅"))).join("|"))
        });
        rows.collect::<Vec<_>>().join("; ").replace(&self.sql("~"), "~")
    }

    /// Returns the columns of a call, and then its rows, which both executors must agree on.
    #[track_caller]
    fn read(&mut self, call: &str) -> String {
        let columns = self.run(&format!(
            "DROP TABLE IF EXISTS shape; CREATE TABLE shape AS SELECT * FROM {call} LIMIT 0;
             SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
             FROM pg_attribute WHERE attrelid = 'shape'::regclass AND attnum > 0"
        ));
        let rows = self.run(&format!("SET TimeZone = 'UTC'; SELECT * FROM {call}"));
        let in_batches = format!(
            "SET tarn.accelerate_min_rows = 0; SELECT * FROM {call} f WHERE f::text <> '';
             RESET tarn.accelerate_min_rows"
        );
        assert_eq!(self.run(&in_batches), rows);
        format!("{columns}: {rows}")
    }

    #[track_caller]
    fn fails(&mut self, sql: &str, code: &str, part: &str) {
        let sql = self.sql(sql);
        let (found, message) = failure(&mut self.client, &sql);
        assert!(found == code && message.contains(&self.sql(part)), "{sql}: {found} {message}");
    }
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn csv_is_read_however_it_was_saved() {
    let mut files = Files::new();
    let plain =
        "zip,name,paid,day\n01234,\"Ré, \"\"A\"\"\",1.50,2026-01-31\n99999,,20,2026-02-01\n";
    let semicolons =
        "zip;name;paid;day\n01234;\"Ré, \"\"A\"\"\";1,5;31.01.2026\n99999;;20,00;1.2.2026";
    let utf16 = "\u{feff}".encode_utf16().chain(plain.encode_utf16()).flat_map(u16::to_le_bytes);
    let (first, second) = plain.split_at(30);
    for (number, bytes) in [
        plain.into(),
        plain.replace('\n', "\r\n").into(),
        plain.replace('\n', "\r").into(),
        plain.replace('\n', "\n\n").into(),
        format!("\u{feff}{plain}").into(),
        format!("Payments\n\n{plain}").into(),
        format!("Payments,,,\n,,,\n{plain}").into(),
        plain.replace("\"\"A\"\"", "\\\"A\\\"").into(),
        semicolons.into(),
        format!("sep=;\n{semicolons}").into(),
        semicolons.replace(';', "\t").into(),
        "zip|name|paid|day\n01234|Ré, \"A\"|1.50|1/31/2026\n99999||20|2/1/2026\n".into(),
        utf16.collect(),
        [gzip(first), gzip(second)].concat(),
        [first, second].map(|part| zstd::encode_all(part.as_bytes(), 1).unwrap()).concat(),
    ]
    .iter()
    .enumerate()
    {
        files.save("t", bytes);
        assert_eq!(
            files.read("read_csv('~/t')"),
            "zip text, name text, paid numeric(18,2), day date: \
             01234|Ré, \"A\"|1.50|2026-01-31; 99999|∅|20.00|2026-02-01",
            "{number}"
        );
    }
}

#[test]
fn a_guess_changes_no_value() {
    let mut files = Files::new();
    for (values, expected) in [
        ("1\n-9223372036854775808", "bigint: 1; -9223372036854775808"),
        ("1\n9223372036854775808", "numeric(38,0): 1; 9223372036854775808"),
        ("7\n007", "text: 7; 007"),
        ("+4930123\n1", "text: +4930123; 1"),
        ("1e3\nNaN\n0.30000000000000004", "double precision: 1000; NaN; 0.30000000000000004"),
        (
            "1.5\n0.1234567890123456789",
            "numeric(38,19): 1.5000000000000000000; 0.1234567890123456789",
        ),
        ("1e3\n1e999", "text: 1e3; 1e999"),
        ("\"1,234\"\n5", "text: 1,234; 5"),
        ("TRUE\n\nfalse", "boolean: t; ∅; f"),
        ("\"\"\n\nNew York", "text: ; ∅; New York"),
        ("2026-02-30", "text: 2026-02-30"),
        ("01/02/26", "text: 01/02/26"),
        (
            "1/13/2026 1:05 PM\n1/2/2026",
            "timestamp without time zone: 2026-01-13 13:05:00; 2026-01-02 00:00:00",
        ),
        ("2026-01-02T03:04:05.5+01:30", "timestamp with time zone: 2026-01-02 01:34:05.5+00"),
        ("2026-01-02 03:04Z\n2026-01-02 03:04", "text: 2026-01-02 03:04Z; 2026-01-02 03:04"),
        ("23:59:01", "time without time zone: 23:59:01"),
    ] {
        files.save("t", format!("v\n{values}\n"));
        assert_eq!(files.read("read_csv('~/t')"), format!("v {expected}"));
    }
}

#[test]
fn options_override_the_guesses() {
    let mut files = Files::new();
    files.save("t", b"junk\na:b\n007:N/A\n8:'caf\xe9:'\n");
    assert_eq!(
        files.read(
            "read_csv('~/t', skip => 1, delim => ':', quote => '''', nullstr => 'N/A',
                encoding => 'win1252', types => 'a smallint', filename => true)"
        ),
        "a smallint, b text, filename text: 7|∅|~/t; 8|café:|~/t"
    );
    files.save("t", "1,x\n2,y\n");
    assert_eq!(files.read("read_csv('~/t')"), "column1 bigint, column2 text: 1|x; 2|y");
    assert_eq!(
        files.read("read_csv('~/t', header => true, all_varchar => true)"),
        "1 text, x text: 2|y"
    );
    files.fails("SELECT * FROM read_csv('~/t', colour => 1)", "22023", "colour");
    files.fails("SELECT * FROM read_csv('~/t', types => 'z int')", "42703", "\"z\"");
    files.fails("SELECT * FROM read_csv('~/t', types => 'a int); SELECT (1')", "22023", "types");
    files.fails("SELECT * FROM read_csv('~/t', true)", "42883", "options by name");

    files.save("t", "Due;n\n01/02/2026;1.234\n");
    files.fails("SELECT * FROM read_csv('~/t')", "22007", "column \"Due\"");
    files.fails("SELECT * FROM read_csv('~/t', types => 'due date')", "22007", "column \"Due\"");
    files.fails("SELECT * FROM read_csv('~/t', date_order => 'dmy')", "22P02", "column \"n\"");
    assert_eq!(
        files.read("read_csv('~/t', date_order => 'dmy', decimal_separator => '.')"),
        "Due date, n numeric(18,3): 2026-02-01|1.234"
    );
}

#[test]
fn a_bad_row_is_named_by_file_and_line() {
    let mut files = Files::new();
    // The rows fill more than one block, and each takes two lines.
    let good =
        "1,2.5,2026-01-02,\"two\nlines, and some more words to fill the row\"\n".repeat(20_000);
    for (row, code, column) in [
        (&b"007,2.5,2026-01-02,x"[..], "22P02", ", column a"),
        (b"1.5,2.5,2026-01-02,x", "22P02", ", column a"),
        (b"1,2.55,2026-01-02,x", "22P02", ", column b"),
        (b"1,2.5,01/02/2026,x", "22P02", ", column c"),
        (b"1,2.5,2026-01-02 03:04,x", "22P02", ", column c"),
        (b"1,2.5,2026-01-02", "22P04", ""),
        (b"1,2.5,2026-01-02,x,y", "22P04", ""),
        (b"1,2.5,2026-01-02,\"x", "22P04", ""),
        (b"1,2.5,2026-01-02,\"x\"y", "22P04", ""),
        (b"1,2.5,2026-01-02,\xe9", "22021", ""),
    ] {
        files.save("t", [b"a,b,c,d\n", good.as_bytes(), row, b"\n"].concat());
        let sql = "SET tarn.accelerate_min_rows = 0;
            SELECT sum(a), sum(b), max(c) FROM read_csv('~/t', sample_size => 10)";
        files.fails(sql, code, &format!("file \"~/t\", line 40002{column}"));
    }
    files.save("t", format!("a,b,c,d\n{good}007,2.55,,\n"));
    let sql = "SELECT min(a), sum(b), count(d) FROM read_csv('~/t', sample_size => -1)";
    assert_eq!(files.run(sql), "007|50002.55|20000");
    for packed in [gzip(&good), zstd::encode_all(good.as_bytes(), 1).unwrap()] {
        files.save("t", &packed[..packed.len() - 5]);
        files.fails("SELECT count(*) FROM read_csv('~/t')", "XX001", "~/t");
    }
    files.save("t", format!("a\n1\n2\n\"{}", "x".repeat(33 << 20)));
    files.fails("SELECT * FROM read_csv('~/t')", "54000", "line 4");
    files.save("t", "a,".repeat(1600));
    files.fails("SELECT * FROM read_csv('~/t')", "54011", "~/t");
    files.save("t", "name\nSmith, John\nDoe, Jane\n");
    files.fails("SELECT * FROM read_csv('~/t')", "22P04", "line 2");
}

#[test]
fn json_is_read_as_lines_or_as_an_array() {
    let mut files = Files::new();
    let first =
        r#"{"id": 1, "zip": "12", "paid": 0.10, "on": "2026-01-31", "tags": ["}"], "any": 1}"#;
    let second =
        r#"{"zip": "a\"\u00e9", "id": 9007199254740993, "tags": null, "any": "x", "ok": true}"#;
    for text in [
        format!("{first}\r\n\r\n{second}").into(),
        format!("\u{feff}[\n{},\n{second}\n]\n", first.replace(", ", ",\n")).into(),
        gzip(&format!("[{first},{second}]")),
    ] {
        files.save("t", text);
        assert_eq!(
            files.read("read_json('~/t')"),
            "id bigint, zip text, paid numeric(18,2), on date, tags jsonb, any jsonb, ok boolean: \
             1|12|0.10|2026-01-31|[\"}\"]|1|∅; 9007199254740993|a\"é|∅|∅|∅|\"x\"|t"
        );
    }
    for bad in [r#"{"a": "2"}"#, r#"{"b": 2}"#, r#"{"a": 2"#, r#"{"a": 2,}"#, "2", "["] {
        files.save("t", format!("{{\"a\": 1}}\n{bad}"));
        files.fails("SELECT * FROM read_json('~/t', sample_size => 1)", "22P02", "\"~/t\", line 2");
    }
    files.save("t", r#"{"a": 1} {"a": "2", "b": 3}"#);
    let call = "read_json('~/t', sample_size => 1, types => 'a int, b real')";
    assert_eq!(files.read(call), "a integer, b real: 1|∅; 2|3");
}

#[test]
fn globs_lists_and_folders_make_one_table() {
    let mut files = Files::new();
    files.save("in/year=2025/a.csv", "n,s\n1,x\n");
    files.save("in/year=2026/b.csv.gz", gzip("t;n\ny;2.5\n"));
    files.save("in/year=2026/empty.csv", "");
    files.save("in/_temporary/c.csv", "n\n9\n");
    for path in [
        "'~/in'",
        "'~/in/**/*'",
        "'~/in/*/[ab].csv*'",
        "ARRAY['~/in/year=2025/a.csv', '~/in/year=2026']",
    ] {
        assert_eq!(
            files.read(&format!("read_csv({path})")),
            "n numeric(18,1), s text, t text, year bigint: 1.0|x|∅|2025; 2.5|∅|y|2026"
        );
    }
    assert_eq!(files.read("read_csv('~/in/year=2025')"), "n bigint, s text: 1|x");
    let sql = "SELECT year FROM read_csv('~/in/year=2025', hive_partitioning => true)";
    assert_eq!(files.run(sql), "2025");
    files.fails("SELECT * FROM read_csv('~/in/*.csv')", "58P01", "no files match");

    // A file that a condition rules out is not read beyond its sample.
    files.save("in/year=2027/c.csv", "n\n1\nbad\n");
    let sql = "SELECT sum(n) FROM read_csv('~/in', sample_size => 1) WHERE year";
    assert_eq!(files.run(&format!("{sql} < 2027")), "3.5");
    files.fails(&format!("{sql} = 2027"), "22P02", "c.csv\", line 3");
}

const PARTS: &str = "CREATE TABLE t (k text, n int, day date);
    INSERT INTO t VALUES ('../a b/é%', 1, '2026-01-02'), (NULL, 2, NULL), ('NULL', 3, '2026-01-02'),
        ('', 4, '2026-01-02'), ('../a b/é%', 5, '2026-01-02')";

/// Writes the table `t` in partitions below `root`, and reads it back.
fn copy_in_partitions(files: &mut Files, root: &str) {
    let all = files.run("SELECT k, n, day FROM t ORDER BY n");
    for (format, options) in [("parquet", ""), ("csv", ", HEADER")] {
        let copy = format!(
            "COPY t TO '{root}/{format}' (FORMAT {format}, PARTITION_BY (day, k){options})"
        );
        files.run(&copy);
        files.fails(&copy, "58P02", "not empty");
        for rows in [0, 1000] {
            files.run(&format!("SET tarn.accelerate_min_rows = {rows}"));
            let call = format!("read_{format}('{root}/{format}/*/*/*.{format}')");
            assert_eq!(files.run(&format!("SELECT k, n, day FROM {call} ORDER BY n")), all);
            let sql =
                format!("SELECT sum(n) FROM {call} WHERE k = '../a b/é%' AND day > '2026-01-01'");
            assert_eq!(files.run(&sql), "6");
        }
    }
    files.run(&format!("TRUNCATE t; COPY t FROM '{root}/parquet' (FORMAT parquet)"));
    assert_eq!(files.run("SELECT k, n, day FROM t ORDER BY n"), all);
}

#[test]
fn copy_writes_a_folder_for_each_partition() {
    let mut files = Files::new();
    files.run(PARTS);
    copy_in_partitions(&mut files, "~");
    let root = files.folder.path().join("csv");
    let written = files_in(&root);
    assert_eq!(
        Vec::from_iter(
            written.iter().map(|path| path.strip_prefix(&root).unwrap().to_str().unwrap())
        ),
        [
            "day=2026-01-02/k=/data_0.csv",
            "day=2026-01-02/k=%4EULL/data_0.csv",
            "day=2026-01-02/k=..%2Fa%20b%2F%C3%A9%25/data_0.csv",
            "day=__HIVE_DEFAULT_PARTITION__/k=__HIVE_DEFAULT_PARTITION__/data_0.csv",
        ]
    );
    assert_eq!(fs::read_to_string(&written[2]).unwrap(), "n\n1\n5\n");
    files.fails("COPY t TO STDOUT (PARTITION_BY k)", "22023", "needs a folder");
    files.fails("COPY t TO '~/x' (PARTITION_BY (k, n, day))", "22023", "must leave a column");
    files.fails("COPY t TO '~/x' (PARTITION_BY (z))", "42P10", "\"z\"");
}

#[test]
fn copy_goes_to_and_from_s3() {
    let s3 = S3::start();
    let mut files = Files::new();
    files.run(&s3.secret());
    files.run(PARTS);
    copy_in_partitions(&mut files, "s3://lake/out");

    // This file takes two parts. A COPY that fails leaves it as it was, and no parts.
    let rows = "SELECT 'x' || repeat(md5(n::text), 300), n + 0 / (1000 - n) FROM generate_series";
    files.run(&format!("COPY ({rows}(1, 999) n) TO 's3://lake/big.csv' (FORMAT csv)"));
    let copy = format!("COPY ({rows}(2, 1000) n) TO 's3://lake/big.csv' (FORMAT csv)");
    files.fails(&copy, "22012", "division");
    eventually("the parts are discarded", || s3.counts().1 == 0);
    files.run("TRUNCATE t; COPY t (k, n) FROM 's3://lake/big.csv' (FORMAT csv)");
    assert_eq!(files.run("SELECT sum(n), min(length(k)) FROM t"), "499500|9601");
    assert_eq!(files.run("SELECT sum(column2) FROM read_csv('s3://lake/b*.csv')"), "499500");
    files.fails("COPY t FROM 's3://lake/none.csv'", "58P01", "none.csv");
}

#[test]
fn a_direct_load_stores_what_a_load_by_rows_does() {
    let mut files = Files::new();
    files.run(
        "CREATE TABLE source AS SELECT n::bigint, nullif(n % 7, 0)::int2 AS small, (n / 8.0 - 99)::numeric(18, 3) AS paid,
            CASE n WHEN 5000 THEN 'NaN' ELSE 1 / n::float8 END AS x, nullif(repeat(md5(n::text), n % 3), '') AS s,
            date '2026-01-01' - n AS day, timestamp '2026-01-01' + n * interval '1 s' AS at, n % 2 = 0 AS even
         FROM generate_series(1, 9000) n;
         COPY source TO '~/t.parquet' (FORMAT parquet, ROW_GROUP_SIZE 2500);
         COPY source TO '~/t.csv' (FORMAT csv, HEADER)",
    );
    let digest = |table: &str| format!("SELECT md5(string_agg(t::text, ',')) FROM {table} t");
    let expected = files.run(&digest("source"));
    let create = "CREATE TABLE t (LIKE source) USING lake WITH (row_group_size = 2048);";
    let mut statistics = Vec::new();
    for load in [
        format!("{create} INSERT INTO t TABLE source"),
        format!("{create} COPY t FROM '~/t.parquet' (FORMAT parquet)"),
        format!(
            "{create} INSERT INTO t SELECT * FROM read_csv('~/t.csv', types => 'small int2, even bool')"
        ),
        "CREATE TABLE t USING lake AS SELECT * FROM read_parquet('~/t.parquet')".into(),
    ] {
        let load = files.sql(&format!("SET tarn.accelerate_min_rows = 0; {load}"));
        let tags = files.client.simple_query(&load).unwrap();
        assert!(
            matches!(tags.last(), Some(postgres::SimpleQueryMessage::CommandComplete(9000))),
            "{load}"
        );
        assert_eq!(files.run(&digest("t")), expected, "{load}");
        statistics.push(files.run(
            "SELECT column_id, value_count, null_count, min_value, max_value, contains_nan
             FROM ducklake.ducklake_file_column_stats JOIN ducklake.ducklake_data_file USING (data_file_id)
             WHERE end_snapshot IS NULL ORDER BY 1",
        ));
        assert_eq!(statistics.last(), statistics.first(), "{load}");
        files.run("DROP TABLE t");
    }
    assert!(statistics[0].starts_with("1|9000|0|1|9000|"), "{}", statistics[0]);

    files.run("CREATE TABLE t (s text NOT NULL, n bigint) USING lake");
    files.fails("INSERT INTO t SELECT s, n FROM read_parquet('~/t.parquet')", "23502", "\"s\"");
    files.run("ALTER TABLE t ALTER s DROP NOT NULL, ADD CHECK (n < 9000)");
    files.fails("INSERT INTO t SELECT s, n FROM read_parquet('~/t.parquet')", "23514", "check");
    files.save("bad.csv", format!("n\n{}x\n", "1\n".repeat(3000)));
    let create = "CREATE TABLE u USING lake WITH (row_group_size = 2048) AS";
    files.fails(
        &format!("{create} SELECT * FROM read_csv('~/bad.csv', sample_size => 9)"),
        "22P02",
        "line 3002",
    );
    assert_eq!(files.run("SELECT count(*) FROM t; SELECT count(*) FROM metastore.check()"), "0; 0");
}
