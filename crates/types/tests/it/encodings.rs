//! Seeded tests that every form of a value keeps its meaning.

use std::hash::{BuildHasher, RandomState};

use fastrand::Rng;
use tarn_types::key::{self, Order};
use tarn_types::{Array, Cut, Format, Interval, PgSnapshot, Range, SqlState, Type, Value, row};

use crate::SESSION;

/// An integer of at most `bits` bits, with each magnitude about as likely.
fn integer(rng: &mut Rng, bits: u32) -> i64 {
    rng.i64(..) >> rng.u32(64 - bits..64)
}

/// Mostly short and from few characters, so that prefixes and equal strings are common.
fn string(rng: &mut Rng) -> String {
    let length = if rng.u8(..20) == 0 { 300 } else { rng.usize(..4) };
    let alphabet = ['\u{1}', '\u{2}', ' ', ' ', '"', '\\', ',', '{', 'a', 'é'];
    (0..length).map(|_| rng.choice(alphabet).unwrap()).collect()
}

fn pieces(rng: &mut Rng, choices: &[&str], separator: &str) -> String {
    Vec::from_iter((0..rng.u8(..4)).map(|_| *rng.choice(choices).unwrap())).join(separator)
}

fn json(rng: &mut Rng, depth: u8) -> String {
    const STRINGS: [&str; 5] = [r#""""#, r#""a""#, r#""b""#, r#""aa""#, r#""\u0001\"é""#];
    let count = rng.u8(..3);
    match rng.u8(..if depth == 0 { 3 } else { 7 }) {
        0 => rng.choice(["null", "true", "false", "1", "1.0"]).unwrap().into(),
        1 => format!("{}e{}", integer(rng, 64), integer(rng, 5)),
        2 => rng.choice(STRINGS).unwrap().into(),
        3 | 4 => {
            let elements: Vec<_> = (0..count).map(|_| json(rng, depth - 1)).collect();
            format!("[{}]", elements.join(", "))
        }
        _ => {
            let member = |_| format!("{}:{}", rng.choice(STRINGS).unwrap(), json(rng, depth - 1));
            format!("{{{}}}", (0..count).map(member).collect::<Vec<_>>().join(","))
        }
    }
}

fn path(rng: &mut Rng, depth: u8) -> String {
    let Some(depth) = depth.checked_sub(1) else {
        return rng.choice(["$", "$v", "-1.5", r#""a\n""#, "null"]).unwrap().into();
    };
    let forms = [
        "(A) * (B)",
        "(A) - (B)",
        "-(A)",
        "(A).k.*.size()",
        "(A).keyvalue().decimal(4,-1).time(2).datetime(\"HH24\")",
        "(A)[B to last, 0].**{1}",
        "(A) ? (!(@ < B) && (exists(@[*]) || @ like_regex \"a\" flag \"i\"))",
    ];
    let (before, after) = rng.choice(forms).unwrap().split_once('A').unwrap();
    format!("{before}{}{}", path(rng, depth), after.replace('B', &path(rng, depth)))
}

fn value(rng: &mut Rng, ty: Type) -> Value {
    let parse = |text: &str| ty.parse(text, &SESSION).unwrap();
    match ty {
        Type::BOOL => rng.bool().into(),
        Type::INT2 | Type::INT4 | Type::INT8 => integer(rng, 8 * ty.size() as u32).into(),
        Type::FLOAT4 | Type::FLOAT8 | Type::NUMERIC if rng.u8(..4) == 0 => parse(
            rng.choice(["NaN", "inf", "-inf", "0", "-0.0", "1", "1.00", "10", "1e1"]).unwrap(),
        ),
        Type::FLOAT4 => f64::from(f32::from_bits(rng.u32(..))).into(),
        Type::FLOAT8 => f64::from_bits(rng.u64(..)).into(),
        Type::NUMERIC if rng.u8(..4) == 0 => {
            parse(&format!("{}{}e{}", integer(rng, 64), rng.u128(..), integer(rng, 10)))
        }
        Type::NUMERIC => parse(&format!("{}e{}", integer(rng, 64), integer(rng, 7))),
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME | Type::REFCURSOR => {
            parse(&string(rng))
        }
        Type::CHAR => i64::from(rng.u8(..)).into(),
        Type::BYTEA => {
            Value::Bytes((0..rng.u8(..4)).map(|_| rng.u8(..5).wrapping_sub(2)).collect())
        }
        Type::DATE | Type::TIMESTAMP | Type::TIMESTAMPTZ if rng.u8(..10) == 0 => {
            parse(if rng.bool() { "infinity" } else { "-infinity" })
        }
        Type::DATE => integer(rng, 31).max(-2_451_545).into(),
        Type::TIMESTAMP | Type::TIMESTAMPTZ => {
            integer(rng, 63).max(-211_813_488_000_000_000).into()
        }
        Type::INTERVAL => {
            let (months, days) = (integer(rng, 32) as i32, integer(rng, 32) as i32);
            Interval { months, days, micros: integer(rng, 64) }.into()
        }
        Type::TIME => rng.i64(0..=86_400_000_000).into(),
        Type::TIMETZ => {
            let hour = rng.u8(..24);
            let micros = integer(rng, 20).abs();
            let offset = rng.i8(-15..16);
            parse(&format!("{hour}:30:00.{micros:06}{offset:+}:{}", 15 * rng.u8(..4)))
        }
        Type::UUID => Value::Uuid((rng.u128(..) >> rng.u32(..128)).to_be_bytes()),
        Type::JSON | Type::JSONB => parse(&json(rng, 3)),
        Type::JSONPATH => {
            parse(&format!("{} {}", rng.choice(["", "strict"]).unwrap(), path(rng, 3)))
        }
        Type::XID8 => integer(rng, 63).abs().into(),
        Type::INET => parse(&format!(
            "{}/{}",
            std::net::Ipv4Addr::from_bits(rng.u32(..) & 0x8300_0081),
            rng.u8(..=32)
        )),
        Type::CIDR => parse(&format!("{}::/{}", rng.u8(..3), rng.u8(16..=128))),
        Type::MACADDR | Type::MACADDR8 => {
            Value::Bytes((0..ty.size()).map(|_| rng.u8(..2).wrapping_sub(1)).collect())
        }
        Type::BIT | Type::VARBIT => parse(&String::from_iter(
            (0..rng.u8(..18)).map(|_| if rng.u8(..4) == 0 { '1' } else { '0' }),
        )),
        Type::TSVECTOR => {
            parse(rng.choice(["", "a", "a:1", "a:2A,3 b", "ab:1", "'é b':9"]).unwrap())
        }
        Type::TSQUERY => parse(rng.choice(["", "a", "a:*B", "!a & b", "a <2> (b | c)"]).unwrap()),
        Type::CITEXT => parse(&if rng.bool() { string(rng) } else { string(rng).to_uppercase() }),
        Type::HSTORE => parse(&pieces(rng, &["a=>1", "a=>NULL", r#""b \""=>"""#, "aa=>é"], ",")),
        Type::LTREE => parse(&pieces(rng, &["a", "a-", "a_b", "B"], ".")),
        Type::LQUERY => {
            parse(&format!("{}*", pieces(rng, &["a.", "!a|b@*{1,}.", "*{,2}.", "c%."], "")))
        }
        Type::LTXTQUERY => parse(&format!("{}z", pieces(rng, &["a&", "b@|", "!", "(a|!b*)&"], ""))),
        Type::MONEY => integer(rng, 64).into(),
        _ if ty.is_range() => range(rng, ty).into(),
        _ if ty.is_multirange() => {
            Range::multirange((0..rng.u8(..4)).map(|_| range(rng, ty)).collect()).unwrap()
        }
        Type::ACLITEM => parse(rng.choice(["ann=r/bob", "=X*/ann"]).unwrap()),
        Type::PG_NODE_TREE | Type::PG_NDISTINCT | Type::PG_DEPENDENCIES | Type::PG_MCV_LIST => {
            Value::text(&string(rng))
        }
        Type::PG_SNAPSHOT | Type::TXID_SNAPSHOT => {
            let (xmin, xmax) = (rng.u64(1..4), rng.u64(4..8));
            PgSnapshot { xmin, xmax, xip: (xmin..xmax).filter(|_| rng.bool()).collect() }.into()
        }
        Type::INT2VECTOR | Type::OIDVECTOR => {
            Array::vector((0..rng.u8(..3)).map(|_| value(rng, ty.element().unwrap())).collect())
        }
        _ => match ty.element() {
            None => rng.u32(..).into(),
            Some(element) => {
                let row = Value::array((0..rng.u8(..4)).map(|_| nullable(rng, element)).collect());
                if rng.bool() { row } else { Array::stack(vec![row; rng.usize(1..3)]).unwrap() }
            }
        },
    }
}

fn range(rng: &mut Rng, ty: Type) -> Range {
    let family = ty.range_family().unwrap();
    let mut bound = || nullable(rng, family.subtype);
    let (lower, upper) = (bound(), bound());
    Range::new(family, Cut::lower(lower, rng.bool()), Cut::upper(upper, rng.bool()))
        .unwrap_or(Range::EMPTY)
}

fn nullable(rng: &mut Rng, ty: Type) -> Value {
    if rng.u8(..8) == 0 { Value::Null } else { value(rng, ty) }
}

fn column_types() -> impl Iterator<Item = Type> {
    Type::all().filter(|ty| !ty.is_pseudo()).chain(Type::OF_EXTENSIONS)
}

/// Unlike `==`, tells 1.0 from 1.00 and `'a'` from `'a '`.
fn assert_same(a: &Value, b: &Value) {
    assert_eq!(format!("{a:?}"), format!("{b:?}"));
}

#[test]
fn keys_sort_as_values_do() {
    let mut rng = Rng::with_seed(1);
    let hasher = RandomState::new();
    for ty in column_types() {
        for _ in 0..1000 {
            let (a, b) = (nullable(&mut rng, ty), nullable(&mut rng, ty));
            let order = Order { descending: rng.bool(), nulls_first: rng.bool() };
            let [a_key, b_key] = [&a, &b].map(|value| {
                let mut bytes = Vec::new();
                key::encode(value, order, &mut bytes);
                bytes
            });
            let reversed =
                if a.is_null() || b.is_null() { order.nulls_first } else { order.descending };
            let expected = if reversed { b.cmp(&a) } else { a.cmp(&b) };
            assert_eq!(a_key.cmp(&b_key), expected, "{a:?} and {b:?} in {order:?}");
            assert_eq!(a_key.starts_with(&b_key), a == b, "{a:?} and {b:?}");
            assert!(a != b || hasher.hash_one(&a) == hasher.hash_one(&b), "{a:?} and {b:?}");
        }
    }
}

#[test]
fn text_and_binary_forms_read_back() {
    let mut rng = Rng::with_seed(2);
    for ty in column_types() {
        for format in [Format::Text, Format::Binary].repeat(200) {
            let written = value(&mut rng, ty);
            let mut bytes = Vec::new();
            ty.write(&written, format, &SESSION, &mut bytes).unwrap();
            assert_same(&ty.read(&bytes, format, &SESSION).unwrap(), &written);
        }
    }
}

fn stored_row(rng: &mut Rng) -> (Vec<Value>, Vec<u8>) {
    let values: Vec<_> = column_types().map(|ty| nullable(rng, ty)).collect();
    let mut bytes = Vec::new();
    row::encode(&values, &mut bytes);
    (values, bytes)
}

#[test]
fn rows_read_back_whichever_values_are_skipped() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..300 {
        let (values, bytes) = stored_row(&mut rng);
        let mut reader = row::Reader::new(&bytes);
        for value in &values {
            match rng.bool() {
                true => assert!(reader.skip().unwrap()),
                false => assert_same(&reader.next().unwrap().unwrap(), value),
            }
        }
        assert_eq!((reader.skip(), reader.next()), (Ok(false), Ok(None)));
    }
}

#[test]
fn damaged_rows_are_errors() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..500 {
        let (_, mut bytes) = stored_row(&mut rng);
        let at = rng.usize(..bytes.len());
        bytes[at] = rng.u8(..);
        let mut reader = row::Reader::new(&bytes[..rng.usize(at..bytes.len())]);
        if let Some(error) = std::iter::from_fn(|| reader.next().transpose()).find_map(Result::err)
        {
            assert_eq!(error.code, SqlState::DATA_CORRUPTED);
        }
    }
}

#[test]
fn damaged_input_is_the_clients_fault() {
    let mut rng = Rng::with_seed(5);
    for ty in column_types() {
        for format in [Format::Text, Format::Binary].repeat(200) {
            let mut bytes = Vec::new();
            ty.write(&value(&mut rng, ty), format, &SESSION, &mut bytes).unwrap();
            let at = rng.usize(..=bytes.len());
            let end = rng.usize(at..=bytes.len().min(at + 2));
            bytes.splice(at..end, rng.choice(*b"\0\x7F\xFF09-+.:e {}[,\"\\"));
            let read = ty.read(&bytes, format, &SESSION);
            if let Err(error) = read.and_then(|value| ty.to_text(&value, &SESSION)) {
                assert_ne!(error.code, SqlState::INTERNAL_ERROR, "{ty}: {bytes:?}");
            }
        }
    }
}
