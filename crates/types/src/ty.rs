//! The table of types.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::codec::{
    Codec, array, boolean, bytea, datetime, float, integer, interval, json, numeric, oid, pseudo,
    record, snapshot, text, time, uuid,
};
use crate::names::is_postgres_type;
use crate::{Error, Result, bail};

/// A SQL type, identified by PostgreSQL's OID for it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Type(u32);

/// Which comparisons a type has for sorting and grouping.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Compares {
    Never,
    Equality,
    Order,
}

struct Definition {
    name: &'static str,
    sql_name: &'static str,
    size: i16,
    category: char,
    compares: Compares,
    codec: &'static dyn Codec,
    array: Option<Type>,
    element: Option<Type>,
}

macro_rules! types {
    ($($ty:ident $oid:literal $([$array:ident $array_oid:literal])? $(of $element:ident)?:
       $name:literal, $sql:literal, $size:literal, $category:literal,
       $compares:ident, $codec:expr;)*
    ) => {
        impl Type {
            $(pub const $ty: Type = Type($oid); $(pub const $array: Type = Type($array_oid);)?)*

            pub fn all() -> impl Iterator<Item = Type> {
                [$(Type::$ty, $(Type::$array,)?)*].into_iter()
            }

            #[inline]
            fn definition(self) -> &'static Definition {
                match self {
                    $(Type::$ty => &Definition {
                        name: $name,
                        sql_name: $sql,
                        size: $size,
                        category: $category,
                        compares: Compares::$compares,
                        codec: &$codec,
                        array: types!(@optional $($array)?),
                        element: types!(@optional $($element)?),
                    },
                    $(Type::$array => &Definition {
                        name: concat!("_", $name),
                        sql_name: concat!($sql, "[]"),
                        size: -1,
                        category: 'A',
                        compares: Compares::$compares,
                        codec: &array::Braces,
                        array: None,
                        element: Some(Type::$ty),
                    },)?)*
                    _ => unreachable!("every Type is one of the constants"),
                }
            }
        }
    };
    (@optional) => { None };
    (@optional $ty:ident) => { Some(Type::$ty) };
}

// A row is: constant, OID, [array type]: typname, SQL name, typlen, category, comparisons, codec.
types! {
    BOOL 16 [BOOL_ARRAY 1000]: "bool", "boolean", 1, 'B', Order, boolean::Bool;
    INT2 21 [INT2_ARRAY 1005]: "int2", "smallint", 2, 'N', Order, integer::Integer;
    INT4 23 [INT4_ARRAY 1007]: "int4", "integer", 4, 'N', Order, integer::Integer;
    INT8 20 [INT8_ARRAY 1016]: "int8", "bigint", 8, 'N', Order, integer::Integer;
    FLOAT4 700 [FLOAT4_ARRAY 1021]: "float4", "real", 4, 'N', Order, float::Float;
    FLOAT8 701 [FLOAT8_ARRAY 1022]: "float8", "double precision", 8, 'N', Order, float::Float;
    NUMERIC 1700 [NUMERIC_ARRAY 1231]: "numeric", "numeric", -1, 'N', Order, numeric::Decimal;

    TEXT 25 [TEXT_ARRAY 1009]: "text", "text", -1, 'S', Order, text::Text;
    VARCHAR 1043 [VARCHAR_ARRAY 1015]: "varchar", "character varying", -1, 'S', Order, text::Text;
    BPCHAR 1042 [BPCHAR_ARRAY 1014]: "bpchar", "character", -1, 'S', Order, text::Text;
    NAME 19 [NAME_ARRAY 1003]: "name", "name", 64, 'S', Order, text::Text;
    CHAR 18 [CHAR_ARRAY 1002]: "char", "\"char\"", 1, 'Z', Order, text::Byte;
    BYTEA 17 [BYTEA_ARRAY 1001]: "bytea", "bytea", -1, 'U', Order, bytea::Bytea;
    UUID 2950 [UUID_ARRAY 2951]: "uuid", "uuid", 16, 'U', Order, uuid::Uuid;
    JSON 114 [JSON_ARRAY 199]: "json", "json", -1, 'U', Never, json::Json;
    JSONB 3802 [JSONB_ARRAY 3807]: "jsonb", "jsonb", -1, 'U', Order, json::Json;
    JSONPATH 4072 [JSONPATH_ARRAY 4073]: "jsonpath", "jsonpath", -1, 'U', Never, json::Json;

    TIME 1083 [TIME_ARRAY 1183]: "time", "time without time zone", 8, 'D', Order, time::Time;
    TIMETZ 1266 [TIMETZ_ARRAY 1270]: "timetz", "time with time zone", 12, 'D', Order, time::Time;
    DATE 1082 [DATE_ARRAY 1182]: "date", "date", 4, 'D', Order, datetime::Date;
    TIMESTAMP 1114 [TIMESTAMP_ARRAY 1115]:
        "timestamp", "timestamp without time zone", 8, 'D', Order, datetime::Timestamp;
    TIMESTAMPTZ 1184 [TIMESTAMPTZ_ARRAY 1185]:
        "timestamptz", "timestamp with time zone", 8, 'D', Order, datetime::Timestamp;
    INTERVAL 1186 [INTERVAL_ARRAY 1187]: "interval", "interval", 16, 'T', Order, interval::Span;

    OID 26 [OID_ARRAY 1028]: "oid", "oid", 4, 'N', Order, oid::Id;
    REGCLASS 2205 [REGCLASS_ARRAY 2210]: "regclass", "regclass", 4, 'N', Order, oid::Named;
    REGTYPE 2206 [REGTYPE_ARRAY 2211]: "regtype", "regtype", 4, 'N', Order, oid::Named;
    REGNAMESPACE 4089 [REGNAMESPACE_ARRAY 4090]:
        "regnamespace", "regnamespace", 4, 'N', Order, oid::Named;
    REGROLE 4096 [REGROLE_ARRAY 4097]: "regrole", "regrole", 4, 'N', Order, oid::Named;
    REGPROC 24 [REGPROC_ARRAY 1008]: "regproc", "regproc", 4, 'N', Order, oid::Named;
    REGPROCEDURE 2202 [REGPROCEDURE_ARRAY 2207]:
        "regprocedure", "regprocedure", 4, 'N', Order, oid::Named;
    INT2VECTOR 22 [INT2VECTOR_ARRAY 1006] of INT2:
        "int2vector", "int2vector", -1, 'A', Order, array::Vector;
    // PostgreSQL sorts this one by length first, which is not the order of its values here.
    OIDVECTOR 30 [OIDVECTOR_ARRAY 1013] of OID:
        "oidvector", "oidvector", -1, 'A', Equality, array::Vector;

    XID 28 [XID_ARRAY 1011]: "xid", "xid", 4, 'U', Equality, oid::Id;
    XID8 5069 [XID8_ARRAY 271]: "xid8", "xid8", 8, 'U', Order, oid::Id;
    CID 29 [CID_ARRAY 1012]: "cid", "cid", 4, 'U', Equality, oid::Id;
    PG_SNAPSHOT 5038 [PG_SNAPSHOT_ARRAY 5039]:
        "pg_snapshot", "pg_snapshot", -1, 'U', Never, snapshot::Snapshot;
    TXID_SNAPSHOT 2970 [TXID_SNAPSHOT_ARRAY 2949]:
        "txid_snapshot", "txid_snapshot", -1, 'U', Never, snapshot::Snapshot;

    RECORD 2249 [RECORD_ARRAY 2287]: "record", "record", -1, 'P', Order, record::Parentheses;
    UNKNOWN 705: "unknown", "unknown", -2, 'X', Never, text::Text;
    VOID 2278: "void", "void", 4, 'P', Never, pseudo::Void;
    ANY 2276: "any", "\"any\"", 4, 'P', Never, pseudo::Placeholder;
    ANYELEMENT 2283: "anyelement", "anyelement", 4, 'P', Never, pseudo::Placeholder;
    ANYARRAY 2277: "anyarray", "anyarray", -1, 'P', Never, pseudo::Placeholder;
    ANYNONARRAY 2776: "anynonarray", "anynonarray", 4, 'P', Never, pseudo::Placeholder;
    ANYMULTIRANGE 4537: "anymultirange", "anymultirange", -1, 'P', Never, pseudo::Placeholder;
    ANYCOMPATIBLE 5077: "anycompatible", "anycompatible", 4, 'P', Never, pseudo::Placeholder;
    ANYCOMPATIBLEARRAY 5078:
        "anycompatiblearray", "anycompatiblearray", -1, 'P', Never, pseudo::Placeholder;
}

impl Type {
    pub fn from_oid(oid: u32) -> Option<Type> {
        Type::all().find(|ty| ty.0 == oid)
    }

    /// Finds a type by its name in `pg_type`, such as `int4` or `_text`.
    pub fn from_name(name: &str) -> Result<Type> {
        match Type::all().find(|ty| ty.name() == name) {
            Some(ty) => Ok(ty),
            None if is_postgres_type(name) => Err(Error::unsupported(format!("type {name}"))),
            None => bail!(UNDEFINED_OBJECT, "type \"{name}\" does not exist"),
        }
    }

    pub fn oid(self) -> u32 {
        self.0
    }

    pub fn name(self) -> &'static str {
        self.definition().name
    }

    /// `pg_type.typlen`: the size in bytes, or negative if it varies.
    pub fn size(self) -> i16 {
        self.definition().size
    }

    pub fn category(self) -> char {
        self.definition().category
    }

    /// Whether overload resolution favours this type within its category.
    pub fn is_preferred(self) -> bool {
        [Type::BOOL, Type::FLOAT8, Type::OID, Type::TEXT, Type::TIMESTAMPTZ, Type::INTERVAL]
            .contains(&self)
    }

    /// Whether it is an OID that is shown as its object's name.
    pub fn is_named_oid(self) -> bool {
        self.name().starts_with("reg")
    }

    /// Reads a type as SQL writes it, such as `character varying(10)[]`.
    pub fn from_sql(text: &str) -> Result<Type> {
        oid::type_named(text)
    }

    /// Whether no column can have this type.
    pub fn is_pseudo(self) -> bool {
        matches!(self.element().unwrap_or(self).category(), 'P' | 'X')
    }

    pub fn array(self) -> Option<Type> {
        self.definition().array
    }

    pub fn element(self) -> Option<Type> {
        self.definition().element
    }

    /// Whether ORDER BY and indexes accept it.
    pub fn is_ordered(self) -> bool {
        self.definition().compares >= Compares::Order
    }

    /// Whether GROUP BY and DISTINCT accept it.
    pub fn has_equality(self) -> bool {
        self.definition().compares >= Compares::Equality
    }

    #[inline]
    pub(crate) fn codec(self) -> &'static dyn Codec {
        self.definition().codec
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.definition().sql_name)
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Serialize for Type {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u32(self.0)
    }
}

impl<'de> Deserialize<'de> for Type {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Type, D::Error> {
        let oid = u32::deserialize(deserializer)?;
        Type::from_oid(oid).ok_or_else(|| de::Error::custom(format!("unknown type OID {oid}")))
    }
}
