//! What the recorded cases cannot show: refusals, the session, and calls that only a binder makes.

use tarn_types::*;

use crate::eval::answer;
use crate::{SESSION, Session};

#[test]
fn what_is_not_built_is_refused_rather_than_misread() {
    for query in ["'P1e2Y'::interval", "'0x10'::float8", "'9223372036854775808'::xid8"] {
        assert!(answer(query).starts_with("0A000 "), "{query}: {}", answer(query));
    }
}

#[test]
fn the_session_gives_the_time_and_the_float_digits() {
    assert_eq!(answer("now()"), "timestamptz <2000-01-02 01:00:00+00>");
    assert_eq!(answer("'now'::timestamp"), "timestamp <2000-01-02 01:00:00>");
    assert_eq!(answer("'yesterday'::date"), "date <2000-01-01>");
    let third = |extra_float_digits| {
        Type::FLOAT8.to_text(&(1.0 / 3.0).into(), &Session { extra_float_digits }).unwrap()
    };
    assert_eq!([third(0), third(-12)], ["0.333333333333333", "0.333"]);
}

#[test]
fn assignment_cuts_only_spaces() {
    let typmod = Type::VARCHAR.typmod(&[2]).unwrap();
    assert_eq!(Type::VARCHAR.apply_typmod("éa  ".into(), typmod, false), Ok("éa".into()));
    let error = Type::VARCHAR.apply_typmod("abc".into(), typmod, false).unwrap_err();
    assert_eq!(
        error,
        err!(STRING_DATA_RIGHT_TRUNCATION, "value too long for type character varying(2)")
    );
}

#[test]
fn text_from_a_client_is_utf8_without_nul() {
    for (bytes, shown) in [(&b"a\0"[..], "0x00"), (b"\xC3(", "0xc3 0x28")] {
        assert_eq!(
            Type::TEXT.read(bytes, Format::Text, &SESSION),
            Err(err!(
                CHARACTER_NOT_IN_REPERTOIRE,
                "invalid byte sequence for encoding \"UTF8\": {shown}"
            ))
        );
    }
}

#[test]
fn binary_input_has_exactly_the_right_length() {
    let code = |bytes| Type::INT2.read(bytes, Format::Binary, &SESSION).unwrap_err().code;
    assert_eq!(code(&[1]), SqlState::PROTOCOL_VIOLATION);
    assert_eq!(code(&[1, 2, 3]), SqlState::INVALID_BINARY_REPRESENTATION);
}

#[test]
fn common_types() {
    let common = |types: &[Type]| common_type("UNION", types.iter().copied());
    assert_eq!(common(&[Type::UNKNOWN]), Ok(Type::TEXT));
    assert_eq!(common(&[Type::INT4, Type::UNKNOWN, Type::NUMERIC, Type::INT8]), Ok(Type::NUMERIC));
    assert_eq!(common(&[Type::VARCHAR, Type::TEXT]), Ok(Type::VARCHAR));
    assert_eq!(common(&[Type::INT2_ARRAY, Type::INT8_ARRAY]), Ok(Type::INT8_ARRAY));
    let mismatch = err!(DATATYPE_MISMATCH, "UNION types integer and text cannot be matched");
    assert_eq!(common(&[Type::INT4, Type::TEXT]), Err(mismatch));
}

#[test]
fn subscripts_follow_the_bounds() {
    let value = Type::INT4_ARRAY.parse("[0:1][5:6]={{1,2},{3,4}}", &SESSION).unwrap();
    let array = value.as_array().unwrap();
    assert_eq!(array.get(&[1, 5]), 3.into());
    for outside in [&[1, 4][..], &[2, 5], &[1], &[i64::MIN, 5]] {
        assert_eq!(array.get(outside), Value::Null);
    }
}

#[test]
fn like_takes_neither_deep_recursion_nor_exponential_time() {
    assert_eq!(answer("repeat('a', '100000') ~~ repeat('%a', '50000')"), "bool <t>");
    assert_eq!(answer("repeat('a', '200') ~~ concat(repeat('%a', '50'), 'b')"), "bool <f>");
}

#[test]
fn stored_forms_do_not_change() {
    let values = [Value::Null, true.into(), 5.into(), (-300).into(), "ab".into()];
    let mut stored = Vec::new();
    let mut keys = Vec::new();
    row::encode(&values, &mut stored);
    values.iter().for_each(|value| key::encode(value, key::Order::ASCENDING, &mut keys));
    assert_eq!(stored, [0, 2, 69, 49, 0xD4, 0xFE, 130, b'a', b'b']);
    assert_eq!(keys, [3, 2, 1, 2, 0x81, 5, 2, 0x7D, 0xFE, 0xD4, 2, b'a', b'b', 0]);
}
