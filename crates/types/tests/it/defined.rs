//! Types that are defined at run time.

use std::sync::Barrier;

use tarn_types::key::{self, Order};
use tarn_types::*;

use crate::SESSION;

const OID: u32 = 16_384;
const MOODS: &[(&str, i64)] = &[("sad", 10), ("so so", 20), ("happy", 30)];

fn define(name: &str, labels: &[(&str, i64)]) -> Result<Type> {
    let array_name = format!("_{name}");
    let names = TypeNames { oid: OID, name: name.into(), array_oid: OID + 1, array_name };
    let labels = labels.iter().map(|&(name, sort_key)| Label { name: name.into(), sort_key });
    Type::define_enum(names, labels.collect())
}

#[test]
fn a_type_has_its_names_and_its_array_type() {
    let ty = define("Mood", MOODS).unwrap();
    assert_eq!((ty.oid(), ty.name(), &*ty.to_string()), (OID, "Mood", "\"Mood\""));
    assert!(ty.is_ordered() && !ty.is_pseudo() && !ty.is_built_in());
    let TypeKind::Enum(labels) = ty.kind() else { panic!("{:?}", ty.kind()) };
    assert!(labels.in_order().iter().map(|label| &label.name).eq(["sad", "so so", "happy"]));

    let array = ty.array().unwrap();
    assert_eq!((array.oid(), array.name(), &*array.format(-1)), (OID + 1, "_Mood", "\"Mood\"[]"));
    assert_eq!((array.kind(), array.element()), (&TypeKind::Array, Some(ty)));
}

#[test]
fn a_type_is_not_taken_for_a_built_in_one() {
    assert_ne!(define("int4", MOODS).unwrap(), Type::INT4);
    assert_eq!(Type::from_name("int4"), Ok(Type::INT4));
    assert_eq!(Type::from_oid(OID), None);
    assert!(!define("region", MOODS).unwrap().is_named_oid());
}

#[test]
fn built_in_types_are_found_by_oid_and_by_name() {
    assert_eq!(size_of::<Type>(), 4);
    for ty in Type::all() {
        assert!(ty.is_built_in());
        assert_eq!(Type::from_oid(ty.oid()), Some(ty));
        assert_eq!(Type::from_name(ty.name()), Ok(ty));
    }
}

#[test]
fn only_built_in_types_are_serialized() {
    assert_eq!(serde_json::to_string(&[Type::INT4, Type::TEXT_ARRAY]).unwrap(), "[23,1009]");
    assert_eq!(serde_json::from_str::<Type>("1009").unwrap(), Type::TEXT_ARRAY);
    assert!(serde_json::to_string(&define("mood", MOODS).unwrap()).is_err());
}

#[test]
fn values_read_back_and_sort_as_their_labels_do() {
    let ty = define("mood", MOODS).unwrap();
    let array = ty.array().unwrap();
    let text = r#"{sad,"so so",happy,NULL}"#;
    let value = array.parse(text, &SESSION).unwrap();
    assert_eq!(array.to_text(&value, &SESSION).unwrap(), text);
    let mut bytes = Vec::new();
    array.write(&value, Format::Binary, &SESSION, &mut bytes).unwrap();
    assert_eq!(array.read(&bytes, Format::Binary, &SESSION).unwrap(), value);
    assert_eq!(ty.read(b"sad", Format::Binary, &SESSION), ty.parse("sad", &SESSION));

    let elements = value.as_array().unwrap().elements();
    assert!(elements.is_sorted());
    assert!(elements.iter().is_sorted_by_key(|element| {
        let mut bytes = Vec::new();
        key::encode(element, Order::ASCENDING, &mut bytes);
        bytes
    }));
}

#[test]
fn a_type_casts_through_its_text_and_fits_polymorphic_functions() {
    let ty = define("mood", MOODS).unwrap();
    let cast = Cast::find(Type::TEXT, ty, Coercion::Explicit).unwrap();
    assert_eq!(cast.apply("happy".into(), &SESSION), ty.parse("happy", &SESSION));
    assert_eq!(cast.volatility(), Volatility::Stable);
    assert!(Cast::find(Type::INT8, ty, Coercion::Explicit).is_none());

    let overloads =
        Vec::from_iter(functions("array_agg").iter().map(|function| function.signature));
    assert_eq!(Some(resolve_function(&overloads, &[ty]).unwrap().returns), ty.array());
}

#[test]
fn bad_labels_are_refused() {
    let error = err!(INVALID_TEXT_REPRESENTATION, "invalid input value for enum mood: \"Sad\"");
    assert_eq!(define("mood", MOODS).unwrap().parse("Sad", &SESSION), Err(error));
    let error = err!(DUPLICATE_OBJECT, "enum label \"a\" already exists");
    assert_eq!(define("mood", &[("a", 1), ("b", 2), ("a", 3)]), Err(error));
    assert!(define("mood", &[("a", 1), ("b", 1)]).is_err());
}

#[test]
fn a_changed_definition_leaves_the_old_one_as_it_was() {
    let old = define("mood", MOODS).unwrap();
    let new = define("mood", &[("blue", 10), ("low", 15), ("so so", 20), ("happy", 30)]).unwrap();
    assert_ne!(old, new);
    assert_ne!(old, define("feeling", MOODS).unwrap());

    let stored = old.parse("sad", &SESSION).unwrap();
    assert_eq!(old.to_text(&stored, &SESSION).unwrap(), "sad");
    assert_eq!(new.to_text(&stored, &SESSION).unwrap(), "blue");
    let added = new.parse("low", &SESSION).unwrap();
    assert!(stored < added && added < old.parse("so so", &SESSION).unwrap());
    assert!(old.to_text(&added, &SESSION).is_err());
}

#[test]
fn equal_definitions_have_one_handle() {
    assert_eq!(define("pair", &[("a", 1), ("b", 2)]), define("pair", &[("b", 2), ("a", 1)]));

    let start = Barrier::new(2);
    let define_many = || {
        start.wait();
        Vec::from_iter((0..1000).map(|n| define(&format!("t{n}"), MOODS).unwrap()))
    };
    let (ours, theirs) = std::thread::scope(|scope| {
        let other = scope.spawn(define_many);
        (define_many(), other.join().unwrap())
    });
    assert_eq!(ours, theirs);
    for (n, ty) in ours.into_iter().enumerate() {
        assert_eq!(ty.name(), format!("t{n}"));
    }
}

#[test]
fn a_record_in_a_row_keeps_the_types_of_its_fields() {
    let types = [define("mood", MOODS).unwrap(), define("other", &[("x", 10)]).unwrap()];
    let record = Record::new(Field::numbered(types), vec![10.into(), 10.into()]).unwrap();
    let mut bytes = Vec::new();
    row::encode(&[record.into()], &mut bytes);
    let read = row::Reader::new(&bytes).next().unwrap().unwrap();
    assert_eq!(Type::RECORD.to_text(&read, &SESSION).unwrap(), "(sad,x)");
}

/// A type with a member of text, one of an enum's array type, and `inner` if that is given.
fn composite(inner: Option<Type>) -> Type {
    let types =
        [Type::TEXT, define("mood", MOODS).unwrap().array().unwrap()].into_iter().chain(inner);
    let member = |(position, ty)| Member {
        name: format!("f{position}"),
        ty,
        typmod: -1,
        position,
        domain: None,
        is_collated: false,
    };
    let names = TypeNames {
        oid: OID + 2,
        name: "row".into(),
        array_oid: OID + 3,
        array_name: "_row".into(),
    };
    Type::define_composite(names, types.enumerate().map(member).collect()).unwrap()
}

const NESTED: &str = r#"("a ""b"", \\c","{sad,NULL}","("""",)")"#;

#[test]
fn a_composite_value_reads_back_in_every_form() {
    let ty = composite(Some(composite(None)));
    let value = ty.parse(NESTED, &SESSION).unwrap();
    assert_eq!(ty.to_text(&value, &SESSION).unwrap(), NESTED);
    let mut bytes = Vec::new();
    ty.write(&value, Format::Binary, &SESSION, &mut bytes).unwrap();
    assert_eq!(ty.read(&bytes, Format::Binary, &SESSION).unwrap(), value);
    bytes.clear();
    row::encode(&[value], &mut bytes);
    let stored = row::Reader::new(&bytes).next().unwrap().unwrap();
    assert_eq!(ty.to_text(&stored, &SESSION).unwrap(), NESTED);
}

#[test]
fn a_damaged_composite_value_is_the_clients_fault() {
    let mut rng = fastrand::Rng::with_seed(1);
    let ty = composite(Some(composite(None)));
    let value = ty.parse(NESTED, &SESSION).unwrap();
    for format in [Format::Text, Format::Binary].repeat(2000) {
        let mut bytes = Vec::new();
        ty.write(&value, format, &SESSION, &mut bytes).unwrap();
        let at = rng.usize(..bytes.len());
        let end = rng.usize(at..=bytes.len().min(at + 3));
        bytes.splice(at..end, rng.choice(*b"\0\x7F\xFF(){},\"\\"));
        if let Err(error) =
            ty.read(&bytes, format, &SESSION).and_then(|read| ty.to_text(&read, &SESSION))
        {
            assert_ne!(error.code, SqlState::INTERNAL_ERROR, "{bytes:?}");
        }
    }
}
