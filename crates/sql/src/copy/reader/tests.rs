//! Every input is read in pieces of every size, which must make no difference.

use super::*;
use crate::copy::fixtures::{columns, options};

/// Shows each row as `a|b`, and an error as its line number and message.
fn read(clause: &str, data: &str) -> Vec<String> {
    let options = options(&format!("FROM STDIN {clause}")).unwrap();
    let read_in_pieces = |size| {
        let mut pieces = data.as_bytes().chunks(size);
        let mut reader = Reader::new(&options, &columns());
        let mut rows = Vec::new();
        loop {
            match reader.next(&mut |buffer| Ok(pieces.next().map(|p| buffer.extend(p)).is_some())) {
                Ok(true) => {
                    let show = |i| reader.field(i).map_or("NULL".into(), String::from_utf8_lossy);
                    rows.push(format!("{}|{}", show(0), show(1)));
                }
                Ok(false) => break assert_eq!(pieces.next(), None),
                Err(error) => break rows.push(format!("{}: {error}", reader.line_number())),
            }
        }
        rows
    };
    let rows = read_in_pieces(usize::MAX);
    for size in 1..data.len() {
        assert_eq!(read_in_pieces(size), rows, "pieces of {size}");
    }
    rows
}

#[test]
fn text_escapes() {
    assert_eq!(read("", "\\N\t\\\\N\n\t\n"), ["NULL|\\N", "|"]);
    assert_eq!(read("", "\\101\\x42\\xg\\303\\251\t\\t\\\t\\\n\\q\\"), ["ABxgé|\t\t\nq"]);
    assert_eq!(read("(delimiter ';', null 'nil')", "nil;\\N\n"), ["NULL|N"]);
}

#[test]
fn csv_quotes() {
    assert_eq!(read("CSV", ",\"\"\n\"a,\"\"\r\n\",b\"c\"d"), ["NULL|", "a,\"\r\n|bcd"]);
    assert_eq!(read("CSV ESCAPE '\\'", "\"\\\"\\x\\\\\",\\.\n"), ["\"\\x\\|\\."]);
    assert_eq!(
        read("(format csv, force_not_null (a), force_null (b))", ",\"\"\n\"\",\n"),
        ["|NULL", "|NULL"]
    );
    assert_eq!(read("CSV", "a,b\n\"c\n"), ["a|b", "3: unterminated CSV quoted field"]);
}

#[test]
fn line_endings_must_agree() {
    for format in ["(delimiter ',')", "CSV"] {
        for ending in ["\n", "\r\n", "\r"] {
            assert_eq!(read(format, &format!("\u{feff}a,b{ending}c,d{ending}")), ["a|b", "c|d"]);
        }
    }
    assert_eq!(read("", "a\tb\nc\r\n")[1], "2: literal carriage return found in data");
    assert_eq!(read("CSV", "a,b\r\nc\n")[1], "2: unquoted newline found in data");
}

#[test]
fn end_marker() {
    assert_eq!(read("", "a\tb\r\n\\.\r\nignored"), ["a|b"]);
    assert_eq!(read("(header)", "\\.\nignored"), [""; 0]);
    assert_eq!(read("", "a\\.\n"), ["1: end-of-copy marker is not alone on its line"]);
    assert_eq!(
        read("", "a\tb\r\n\\.\n")[1],
        "2: end-of-copy marker does not match previous newline style"
    );
}

#[test]
fn field_counts() {
    assert_eq!(read("", "a\n"), ["1: missing data for column \"b\""]);
    assert_eq!(read("CSV", "a,b,\n"), ["1: extra data after last expected column"]);
}

#[test]
fn headers() {
    assert_eq!(read("CSV HEADER", "any\n1,2\n"), ["1|2"]);
    assert_eq!(read("(header match)", "a\tb\n1\t2\n"), ["1|2"]);
    assert_eq!(
        read("(header match)", "a\tb\tc\n"),
        ["1: wrong number of fields in header line: got 3, expected 2"]
    );
    assert_eq!(
        read("(header match)", "a\tB\n"),
        ["1: column name mismatch in header line field 2: got \"B\", expected \"b\""]
    );
}
