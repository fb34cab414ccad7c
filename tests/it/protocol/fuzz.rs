//! Damaged copies of good input, for the decoders of messages, binary values, COPY data and PL/pgSQL.
//! `TARN_FUZZ_ROUNDS` sets how many there are of each.

use crate::support::server::Server;
use crate::support::wire::{Message, PROTOCOL_3_0, Wire};

const TABLE: &str = r#"CREATE TABLE t AS SELECT 1.50 AS a, 'é"'::varchar(9) AS b, '\x00'::bytea AS c,
    '2026-01-02 03:04+05'::timestamptz AS d, '1 mon 2 s'::interval AS e, '{"a": [1.5, null]}'::jsonb AS f,
    '[2:3][1:1]={{1.5},{NULL}}'::numeric[] AS g, '2026-01-02'::date AS h, '23:59'::time AS i,
    '{"a,b"}'::text[] AS j, 0.1::real AS k, md5('')::uuid AS l, 'a:1A,2 b'::tsvector AS words,
    '!a:*B <2> (b | c)'::tsquery AS query, '[{}]'::json AS m"#;

fn rounds() -> u64 {
    std::env::var("TARN_FUZZ_ROUNDS").map_or(1500, |count| count.parse().unwrap())
}

fn damaged(good: &[u8], seed: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut bytes = good.to_vec();
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..bytes.len());
        let end = bytes.len().min(at + random.usize(1..9));
        match random.u8(..6) {
            0 => bytes[at] = random.u8(..),
            1 => bytes[at] = good[random.usize(..good.len())],
            2 => bytes[at..end].fill(*random.choice(&[0, 0x7f, 0x80, 0xff, b'9']).unwrap()),
            3 => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
            4 if at > 0 => drop(bytes.drain(at..end)),
            _ => bytes[at] ^= 1 << random.u8(..8),
        }
    }
    bytes
}

#[test]
fn damaged_copy_data_loads_or_is_refused() {
    let server = Server::start();
    let mut wire = server.wire();
    wire.run(TABLE);
    for format in ["binary", "text", "csv"] {
        wire.query(&format!("COPY t TO STDOUT (FORMAT {format})"));
        let messages = std::iter::repeat_with(|| wire.receive())
            .take_while(|message| !matches!(message, Message::Ready(_)));
        let good: Vec<u8> = messages
            .flat_map(
                |message| if let Message::Other('d', data) = message { data } else { Vec::new() },
            )
            .collect();
        let mut loaded = 0;
        for seed in 0..rounds() {
            wire.query(&format!("BEGIN; COPY t FROM STDIN (FORMAT {format}); TABLE t")).answer();
            let answer = wire.send('d', &damaged(&good, seed)).send('c', &[]).answer();
            assert!(
                !answer.contains("XX000") && !answer.ends_with("closed"),
                "{format} {seed}: {answer}"
            );
            loaded += u64::from(answer.ends_with("ready T"));
            wire.run("ROLLBACK");
        }
        assert!(loaded > 0 && loaded < rounds());
    }
}

#[test]
fn a_damaged_conversation_costs_only_its_connection() {
    let server = Server::start();
    server
        .wire()
        .run("CREATE TABLE t (n integer PRIMARY KEY, m integer); INSERT INTO t VALUES (1, 0)");
    let start =
        [&PROTOCOL_3_0.to_be_bytes()[..], b"user\0postgres\0options\0-c a.b=c\0\0"].concat();
    let messages: [(char, &[u8]); 11] = [
        ('Q', b"BEGIN; UPDATE t SET m = 1\0"),
        ('P', b"s\0SELECT $1, $2::int[]\0\0\x01\0\0\0\x17"),
        ('D', b"Ss\0"),
        ('B', b"p\0s\0\0\x02\0\x01\0\0\0\x02\0\0\0\x04\0\0\0\x07\0\0\0\x03{1}\0\x01\0\x01"),
        ('E', b"p\0\0\0\0\x01"),
        ('C', b"Pp\0"),
        ('S', b""),
        ('Q', b"COPY t FROM STDIN\0"),
        ('d', b"2\t2\n"),
        ('f', b"no\0"),
        ('H', b""),
    ];
    let frame = |body: &[u8]| [&(body.len() as u32 + 4).to_be_bytes(), body].concat();
    let good = messages
        .iter()
        .fold(frame(&start), |all, (tag, body)| [all, vec![*tag as u8], frame(body)].concat());
    for seed in 0..rounds() / 3 {
        let mut wire = Wire::open(server.address);
        wire.bytes(&damaged(&good, seed)).stop_sending();
        while !wire.answer().ends_with("closed") {}
    }
    // This would wait for a lock that was not freed.
    assert_eq!(server.wire().run("UPDATE t SET m = 7 WHERE n = 1 RETURNING m"), "7");
    assert!(!server.output().contains("panicked") && !server.output().contains("XX000"));
}

const CODE: &str = r#"#variable_conflict use_variable
    <<top>> DECLARE n CONSTANT int NOT NULL := 2; r record; a t.j%TYPE := '{x}'; w t%ROWTYPE; "é" text;
        c SCROLL CURSOR (k int) FOR SELECT k, b FROM t; m ALIAS FOR n;
    BEGIN
        SELECT * INTO STRICT w FROM t; w.j[n] := top.m; a[1:1] := w.j; a := a || 'y'::text;
        OPEN c (k := 1); FETCH ABSOLUTE 1 FROM c INTO r; MOVE BACKWARD ALL c; CLOSE c;
        <<each>> FOR i IN REVERSE 3..1 BY 2 LOOP CONTINUE each WHEN i > n; END LOOP each;
        FOREACH "é" SLICE 0 IN ARRAY a LOOP CASE r.k WHEN 1, 2 THEN NULL; ELSE EXIT; END CASE; END LOOP;
        FOR r IN EXECUTE 'SELECT $1' USING w LOOP IF found THEN PERFORM r.*; ELSIF n = 0 THEN RETURN; END IF; END LOOP;
        ASSERT w.a > 0, 'low'; RAISE 'a % b', r USING ERRCODE = '22012', HINT = n;
    EXCEPTION WHEN division_by_zero OR SQLSTATE '22003' THEN GET STACKED DIAGNOSTICS "é" = MESSAGE_TEXT;
    END top"#;

#[test]
fn damaged_code_runs_or_is_refused() {
    let server = Server::start();
    let mut wire = server.wire();
    wire.run(TABLE);
    wire.run("SET statement_timeout = '5s'");
    wire.run(&format!("DO $code${CODE}$code$"));
    let tokens: Vec<_> = CODE.split_inclusive([' ', ';', '(', ')', '.', ',']).collect();
    let mut finished = 0;
    for seed in 0..rounds() {
        // Damage to bytes seldom gets past the scanner, so every other round moves a whole token.
        let mut random = fastrand::Rng::with_seed(seed);
        let mut moved = tokens.clone();
        let other = tokens[random.usize(..tokens.len())];
        moved[random.usize(..tokens.len())] = if random.bool() { other } else { "" };
        let code = match seed % 2 {
            0 => String::from_utf8_lossy(&damaged(CODE.as_bytes(), seed)).replace('\0', " "),
            _ => moved.concat(),
        };
        let answer = wire.query(&format!("DO $code${code}$code$")).answer();
        assert!(
            !answer.contains("XX000") && !answer.ends_with("closed"),
            "{seed}: {answer}\n{code}"
        );
        finished += u64::from(answer.starts_with("DO"));
    }
    assert!(finished > 0 && finished < rounds());
}

#[cfg(feature = "lake")]
#[test]
fn damaged_csv_and_json_files_are_read_or_refused() {
    let server = Server::start();
    let mut wire = server.wire();
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("file");
    let csv = "Title\n\nn;\"é\"\"\";at;x\r\n-1,5;\"a\n\\\"\";13/1/2026 1:02:03.4 PM +01;1e5\r\n2;;;nan\r\n";
    let json =
        r#"[{"n": 1.50, "é": "\u00e9\"", "at": "2026-01-02T03:04Z"}, {"n": -1e5, "x": [{}]}]"#;
    for (function, good) in [("read_csv", csv), ("read_json", json)] {
        let mut read = 0;
        for seed in 0..rounds() / 2 {
            std::fs::write(&path, damaged(good.as_bytes(), seed)).unwrap();
            let sql = format!(
                "SELECT * FROM {function}('{}', sample_size => 1 + {seed} % 2)",
                path.display()
            );
            let answer = wire.query(&sql).answer();
            assert!(
                answer.ends_with("ready I") && !answer.contains("ERROR XX"),
                "{function} {seed}: {answer}"
            );
            read += u64::from(!answer.contains("ERROR"));
        }
        assert!(read > 0, "{function}");
    }
}
