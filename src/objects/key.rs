//! The keys of maps, as bytes that sort as the keys do. This is part of the data format.

use super::reference::Ref;
use crate::address::{Address, PartitionId};

/// A type that can be the key of a [`Map`](crate::Map): an integer, `bool`, `String`, `Vec<u8>`,
/// a [`Ref`], or a tuple of two to four keys. Entries are in the order of its `Ord`.
pub trait Key: Ord + Encode + Decode + 'static {}

/// No encoding is empty, or a prefix of another of the same type.
pub trait Encode {
    fn encode(&self, out: &mut Vec<u8>);
}

pub trait Decode: Sized {
    /// The name of the key's type, which is stored with a map.
    fn name() -> String;

    fn decode(bytes: &mut &[u8]) -> Option<Self>;
}

impl<K: Ord + Encode + Decode + 'static> Key for K {}

macro_rules! integers {
    ($($ty:ty),+) => {$(
        impl Encode for $ty {
            fn encode(&self, out: &mut Vec<u8>) {
                out.extend((self ^ <$ty>::MIN).to_be_bytes());
            }
        }

        impl Decode for $ty {
            fn name() -> String {
                stringify!($ty).into()
            }

            fn decode(bytes: &mut &[u8]) -> Option<$ty> {
                let own;
                (own, *bytes) = bytes.split_first_chunk()?;
                Some(<$ty>::from_be_bytes(*own) ^ <$ty>::MIN)
            }
        }
    )+};
}

integers!(u8, u16, u32, u64, u128, i8, i16, i32, i64, i128);

impl Encode for bool {
    fn encode(&self, out: &mut Vec<u8>) {
        out.push((*self).into());
    }
}

impl Decode for bool {
    fn name() -> String {
        "bool".into()
    }

    fn decode(bytes: &mut &[u8]) -> Option<bool> {
        Some(u8::decode(bytes)? != 0)
    }
}

/// A zero byte is escaped as `0, 1`, and `0, 0` ends the key.
impl Encode for [u8] {
    fn encode(&self, out: &mut Vec<u8>) {
        for &byte in self {
            out.push(byte);
            out.extend((byte == 0).then_some(1));
        }
        out.extend([0, 0]);
    }
}

impl Encode for Vec<u8> {
    fn encode(&self, out: &mut Vec<u8>) {
        self[..].encode(out);
    }
}

impl Decode for Vec<u8> {
    fn name() -> String {
        "Vec<u8>".into()
    }

    fn decode(bytes: &mut &[u8]) -> Option<Vec<u8>> {
        let mut decoded = Vec::new();
        loop {
            match u8::decode(bytes)? {
                0 if !bool::decode(bytes)? => return Some(decoded),
                byte => decoded.push(byte),
            }
        }
    }
}

impl Encode for str {
    fn encode(&self, out: &mut Vec<u8>) {
        self.as_bytes().encode(out);
    }
}

impl Encode for String {
    fn encode(&self, out: &mut Vec<u8>) {
        self.as_bytes().encode(out);
    }
}

impl Decode for String {
    fn name() -> String {
        "String".into()
    }

    fn decode(bytes: &mut &[u8]) -> Option<String> {
        String::from_utf8(Vec::decode(bytes)?).ok()
    }
}

impl<T> Encode for Ref<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        let Address(PartitionId(partition), id) = self.address;
        (partition, id).encode(out);
    }
}

impl<T> Decode for Ref<T> {
    fn name() -> String {
        "Ref".into()
    }

    fn decode(bytes: &mut &[u8]) -> Option<Ref<T>> {
        let (partition, id) = Decode::decode(bytes)?;
        Some(Ref::at(Address(PartitionId(partition), id)))
    }
}

macro_rules! tuples {
    ($(($($part:ident $at:tt),+)),+) => {$(
        impl<$($part: Encode),+> Encode for ($($part),+) {
            fn encode(&self, out: &mut Vec<u8>) {
                $(self.$at.encode(out);)+
            }
        }

        impl<$($part: Decode),+> Decode for ($($part),+) {
            fn name() -> String {
                format!("({})", [$($part::name()),+].join(", "))
            }

            fn decode(bytes: &mut &[u8]) -> Option<Self> {
                Some(($($part::decode(bytes)?),+))
            }
        }
    )+};
}

tuples!((A 0, B 1), (A 0, B 1, C 2), (A 0, B 1, C 2, D 3));
