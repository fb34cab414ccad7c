//! A walk over any serde value, which estimates its size and finds what could not be stored.

use std::fmt::{self, Display};

use serde::{Serialize, Serializer, ser};
use tarn_types::err;

use crate::error::{Error, Result};

/// Decoding recurses as deeply as a value is nested, so the depth is bounded.
const DEPTH_MAX: usize = 128;
/// What a string or a collection costs beyond its contents.
const ALLOCATION_BYTES: usize = 32;

pub(crate) fn size_in_memory<T: Serialize>(value: &T) -> Result<usize> {
    Ok(size_of::<T>() + walk(value)?.bytes)
}

pub(crate) fn require_storable<T: Serialize>(value: &T) -> Result<()> {
    if walk(value)?.is_ambiguous {
        let error = err!(FEATURE_NOT_SUPPORTED, "Some(None) and Some(()) cannot be stored");
        return Err(Error::of(
            error.with_detail("They would be loaded as None.").with_hint("Use an enum."),
        ));
    }
    Ok(())
}

fn walk<T: Serialize>(value: &T) -> Result<Walk> {
    let mut walk = Walk::default();
    match walk.visit(value) {
        Ok(()) => Ok(walk),
        Err(WalkError(cause)) => {
            Err(Error::of(err!(DATA_EXCEPTION, "the value cannot be used: {cause}")))
        }
    }
}

#[derive(Default)]
struct Walk {
    bytes: usize,
    depth: usize,
    /// Whether nothing has been written since the last `Some`.
    is_in_some: bool,
    is_ambiguous: bool,
}

#[derive(Debug)]
struct WalkError(String);

type Step<T = ()> = Result<T, WalkError>;

impl Walk {
    fn visit<T: Serialize + ?Sized>(&mut self, value: &T) -> Step {
        if self.depth == DEPTH_MAX {
            return Err(WalkError(format!("it is nested more than {DEPTH_MAX} levels deep")));
        }
        self.depth += 1;
        value.serialize(&mut *self)?;
        self.depth -= 1;
        Ok(())
    }

    fn add(&mut self, bytes: usize) -> Step<&mut Walk> {
        self.bytes += bytes;
        self.is_in_some = false;
        Ok(self)
    }
}

macro_rules! scalars {
    ($($method:ident($ty:ty)),+) => {$(
        fn $method(self, _: $ty) -> Step {
            self.add(size_of::<$ty>()).map(drop)
        }
    )+};
}

macro_rules! containers {
    ($($method:ident($($ty:ty),*) = $bytes:expr),+) => {$(
        fn $method(self, $(_: $ty),*) -> Step<Self> {
            self.add($bytes)
        }
    )+};
}

impl Serializer for &mut Walk {
    type Ok = ();
    type Error = WalkError;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    scalars! {
        serialize_bool(bool), serialize_char(char), serialize_f32(f32), serialize_f64(f64),
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64),
        serialize_i128(i128), serialize_u128(u128), serialize_unit_struct(&'static str)
    }

    containers! {
        serialize_seq(Option<usize>) = ALLOCATION_BYTES,
        serialize_map(Option<usize>) = 2 * ALLOCATION_BYTES,
        serialize_tuple(usize) = 0,
        serialize_tuple_struct(&'static str, usize) = 0,
        serialize_struct(&'static str, usize) = 0,
        serialize_tuple_variant(&'static str, u32, &'static str, usize) = size_of::<usize>(),
        serialize_struct_variant(&'static str, u32, &'static str, usize) = size_of::<usize>()
    }

    fn serialize_str(self, text: &str) -> Step {
        self.serialize_bytes(text.as_bytes())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Step {
        self.add(ALLOCATION_BYTES + bytes.len()).map(drop)
    }

    fn serialize_none(self) -> Step {
        self.serialize_unit()
    }

    fn serialize_unit(self) -> Step {
        self.is_ambiguous |= self.is_in_some;
        self.add(size_of::<usize>()).map(drop)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Step {
        self.is_in_some = true;
        self.visit(value)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, _: &'static str) -> Step {
        self.add(size_of::<usize>()).map(drop)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Step {
        self.visit(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        value: &T,
    ) -> Step {
        self.add(size_of::<usize>())?.visit(value)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

macro_rules! parts {
    ($($container:ident: $($method:ident($($name:ty)?)),+;)+) => {$(
        impl ser::$container for &mut Walk {
            type Ok = ();
            type Error = WalkError;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> Step {
                self.visit(value)
            })+

            fn end(self) -> Step {
                Ok(())
            }
        }
    )+};
}

parts! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key(), serialize_value();
    SerializeStruct: serialize_field(&'static str);
    SerializeStructVariant: serialize_field(&'static str);
}

impl Display for WalkError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::error::Error for WalkError {}

impl ser::Error for WalkError {
    fn custom<T: Display>(cause: T) -> WalkError {
        WalkError(cause.to_string())
    }
}
