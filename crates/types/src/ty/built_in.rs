//! The table of built-in types.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::{Compares, Definition, Io, Type, TypeKind};
use crate::bail;
use crate::error::{Error, Result};
use crate::names::is_postgres_type;

macro_rules! types {
    ($($ty:ident $oid:literal $([$array:ident $array_oid:literal])? $(of $element:ident)?:
       $name:literal, $sql:literal, $size:literal, $category:literal, $compares:ident, $io:ident;)*
    ) => {
        /// Numbers the types in the order of [`DEFINITIONS`].
        #[expect(non_camel_case_types, clippy::upper_case_acronyms, reason = "as the constants")]
        enum Index {
            $($ty, $($array,)?)*
        }

        pub(super) const COUNT: usize = [$($oid, $($array_oid,)?)*].len();

        pub(super) static DEFINITIONS: [Definition; COUNT] = [$(
            Definition {
                oid: $oid,
                name: $name,
                sql_name: $sql,
                size: $size,
                category: $category,
                compares: Compares::$compares,
                io: Io::$io,
                kind: &TypeKind::Base,
                array: types!(@optional $($array)?),
                element: types!(@optional $($element)?),
            },
            $(Definition::array(
                Type::$ty,
                Compares::$compares,
                $array_oid,
                concat!("_", $name),
                concat!($sql, "[]"),
            ),)?
        )*];

        impl Type {
            $(
                pub const $ty: Type = Type(Index::$ty as u32);
                $(pub const $array: Type = Type(Index::$array as u32);)?
            )*

            /// Finds a built-in type. Only a catalog knows what another OID stands for.
            pub fn from_oid(oid: u32) -> Option<Type> {
                let found = match oid {
                    $($oid => Type::$ty, $($array_oid => Type::$array,)?)*
                    _ => return None,
                };
                found.is_built_in().then_some(found)
            }
        }
    };
    (@optional) => { None };
    (@optional $ty:ident) => { Some(Type::$ty) };
}

// A row is: constant, OID, [array type]: typname, SQL name, typlen, category, comparisons, I/O.
types! {
    BOOL 16 [BOOL_ARRAY 1000]: "bool", "boolean", 1, 'B', Order, Bool;
    INT2 21 [INT2_ARRAY 1005]: "int2", "smallint", 2, 'N', Order, Integer;
    INT4 23 [INT4_ARRAY 1007]: "int4", "integer", 4, 'N', Order, Integer;
    INT8 20 [INT8_ARRAY 1016]: "int8", "bigint", 8, 'N', Order, Integer;
    FLOAT4 700 [FLOAT4_ARRAY 1021]: "float4", "real", 4, 'N', Order, Float;
    FLOAT8 701 [FLOAT8_ARRAY 1022]: "float8", "double precision", 8, 'N', Order, Float;
    NUMERIC 1700 [NUMERIC_ARRAY 1231]: "numeric", "numeric", -1, 'N', Order, Numeric;

    TEXT 25 [TEXT_ARRAY 1009]: "text", "text", -1, 'S', Order, Text;
    VARCHAR 1043 [VARCHAR_ARRAY 1015]: "varchar", "character varying", -1, 'S', Order, Text;
    BPCHAR 1042 [BPCHAR_ARRAY 1014]: "bpchar", "character", -1, 'S', Order, Text;
    NAME 19 [NAME_ARRAY 1003]: "name", "name", 64, 'S', Order, Text;
    CHAR 18 [CHAR_ARRAY 1002]: "char", "\"char\"", 1, 'Z', Order, Byte;
    BYTEA 17 [BYTEA_ARRAY 1001]: "bytea", "bytea", -1, 'U', Order, Bytea;
    UUID 2950 [UUID_ARRAY 2951]: "uuid", "uuid", 16, 'U', Order, Uuid;
    JSON 114 [JSON_ARRAY 199]: "json", "json", -1, 'U', Never, Json;
    JSONB 3802 [JSONB_ARRAY 3807]: "jsonb", "jsonb", -1, 'U', Order, Json;
    JSONPATH 4072 [JSONPATH_ARRAY 4073]: "jsonpath", "jsonpath", -1, 'U', Never, Json;

    TIME 1083 [TIME_ARRAY 1183]: "time", "time without time zone", 8, 'D', Order, Time;
    TIMETZ 1266 [TIMETZ_ARRAY 1270]: "timetz", "time with time zone", 12, 'D', Order, Time;
    DATE 1082 [DATE_ARRAY 1182]: "date", "date", 4, 'D', Order, Date;
    TIMESTAMP 1114 [TIMESTAMP_ARRAY 1115]:
        "timestamp", "timestamp without time zone", 8, 'D', Order, Timestamp;
    TIMESTAMPTZ 1184 [TIMESTAMPTZ_ARRAY 1185]:
        "timestamptz", "timestamp with time zone", 8, 'D', Order, Timestamp;
    INTERVAL 1186 [INTERVAL_ARRAY 1187]: "interval", "interval", 16, 'T', Order, Interval;

    OID 26 [OID_ARRAY 1028]: "oid", "oid", 4, 'N', Order, Id;
    REGCLASS 2205 [REGCLASS_ARRAY 2210]: "regclass", "regclass", 4, 'N', Order, NamedOid;
    REGTYPE 2206 [REGTYPE_ARRAY 2211]: "regtype", "regtype", 4, 'N', Order, NamedOid;
    REGNAMESPACE 4089 [REGNAMESPACE_ARRAY 4090]:
        "regnamespace", "regnamespace", 4, 'N', Order, NamedOid;
    REGROLE 4096 [REGROLE_ARRAY 4097]: "regrole", "regrole", 4, 'N', Order, NamedOid;
    REGPROC 24 [REGPROC_ARRAY 1008]: "regproc", "regproc", 4, 'N', Order, NamedOid;
    REGPROCEDURE 2202 [REGPROCEDURE_ARRAY 2207]:
        "regprocedure", "regprocedure", 4, 'N', Order, NamedOid;
    INT2VECTOR 22 [INT2VECTOR_ARRAY 1006] of INT2:
        "int2vector", "int2vector", -1, 'A', Order, Vector;
    // PostgreSQL sorts `oidvector` by length first, which is not the order of its values here.
    OIDVECTOR 30 [OIDVECTOR_ARRAY 1013] of OID:
        "oidvector", "oidvector", -1, 'A', Equality, Vector;

    XID 28 [XID_ARRAY 1011]: "xid", "xid", 4, 'U', Equality, Id;
    XID8 5069 [XID8_ARRAY 271]: "xid8", "xid8", 8, 'U', Order, Id;
    CID 29 [CID_ARRAY 1012]: "cid", "cid", 4, 'U', Equality, Id;
    PG_SNAPSHOT 5038 [PG_SNAPSHOT_ARRAY 5039]:
        "pg_snapshot", "pg_snapshot", -1, 'U', Never, Snapshot;
    TXID_SNAPSHOT 2970 [TXID_SNAPSHOT_ARRAY 2949]:
        "txid_snapshot", "txid_snapshot", -1, 'U', Never, Snapshot;

    TID 27 [TID_ARRAY 1010]: "tid", "tid", 6, 'U', Order, Address;
    PG_LSN 3220 [PG_LSN_ARRAY 3221]: "pg_lsn", "pg_lsn", 8, 'U', Order, Address;
    INET 869 [INET_ARRAY 1041]: "inet", "inet", -1, 'I', Order, Network;
    CIDR 650 [CIDR_ARRAY 651]: "cidr", "cidr", -1, 'I', Order, Network;
    MACADDR 829 [MACADDR_ARRAY 1040]: "macaddr", "macaddr", 6, 'U', Order, Mac;
    MACADDR8 774 [MACADDR8_ARRAY 775]: "macaddr8", "macaddr8", 8, 'U', Order, Mac;
    BIT 1560 [BIT_ARRAY 1561]: "bit", "bit", -1, 'V', Order, Bits;
    VARBIT 1562 [VARBIT_ARRAY 1563]: "varbit", "bit varying", -1, 'V', Order, Bits;
    MONEY 790 [MONEY_ARRAY 791]: "money", "money", 8, 'N', Order, Money;

    INT4RANGE 3904 [INT4RANGE_ARRAY 3905]: "int4range", "int4range", -1, 'R', Order, Range;
    NUMRANGE 3906 [NUMRANGE_ARRAY 3907]: "numrange", "numrange", -1, 'R', Order, Range;
    TSRANGE 3908 [TSRANGE_ARRAY 3909]: "tsrange", "tsrange", -1, 'R', Order, Range;
    TSTZRANGE 3910 [TSTZRANGE_ARRAY 3911]: "tstzrange", "tstzrange", -1, 'R', Order, Range;
    DATERANGE 3912 [DATERANGE_ARRAY 3913]: "daterange", "daterange", -1, 'R', Order, Range;
    INT8RANGE 3926 [INT8RANGE_ARRAY 3927]: "int8range", "int8range", -1, 'R', Order, Range;
    INT4MULTIRANGE 4451 [INT4MULTIRANGE_ARRAY 6150]:
        "int4multirange", "int4multirange", -1, 'R', Order, Multirange;
    NUMMULTIRANGE 4532 [NUMMULTIRANGE_ARRAY 6151]:
        "nummultirange", "nummultirange", -1, 'R', Order, Multirange;
    TSMULTIRANGE 4533 [TSMULTIRANGE_ARRAY 6152]:
        "tsmultirange", "tsmultirange", -1, 'R', Order, Multirange;
    TSTZMULTIRANGE 4534 [TSTZMULTIRANGE_ARRAY 6153]:
        "tstzmultirange", "tstzmultirange", -1, 'R', Order, Multirange;
    DATEMULTIRANGE 4535 [DATEMULTIRANGE_ARRAY 6155]:
        "datemultirange", "datemultirange", -1, 'R', Order, Multirange;
    INT8MULTIRANGE 4536 [INT8MULTIRANGE_ARRAY 6157]:
        "int8multirange", "int8multirange", -1, 'R', Order, Multirange;

    REGOPER 2203 [REGOPER_ARRAY 2208]: "regoper", "regoper", 4, 'N', Order, NamedOid;
    REGOPERATOR 2204 [REGOPERATOR_ARRAY 2209]: "regoperator", "regoperator", 4, 'N', Order, NamedOid;
    REGCOLLATION 4191 [REGCOLLATION_ARRAY 4192]: "regcollation", "regcollation", 4, 'N', Order, NamedOid;
    REGCONFIG 3734 [REGCONFIG_ARRAY 3735]: "regconfig", "regconfig", 4, 'N', Order, NamedOid;
    REGDICTIONARY 3769 [REGDICTIONARY_ARRAY 3770]:
        "regdictionary", "regdictionary", 4, 'N', Order, NamedOid;
    TSVECTOR 3614 [TSVECTOR_ARRAY 3643]: "tsvector", "tsvector", -1, 'U', Order, TsVector;
    TSQUERY 3615 [TSQUERY_ARRAY 3645]: "tsquery", "tsquery", -1, 'U', Order, TsQuery;
    // Values of these types are only shown by the catalogs, and are held as text.
    ACLITEM 1033 [ACLITEM_ARRAY 1034]: "aclitem", "aclitem", 16, 'U', Equality, Text;
    PG_NODE_TREE 194: "pg_node_tree", "pg_node_tree", -1, 'Z', Order, Text;
    PG_NDISTINCT 3361: "pg_ndistinct", "pg_ndistinct", -1, 'Z', Order, Text;
    PG_DEPENDENCIES 3402: "pg_dependencies", "pg_dependencies", -1, 'Z', Order, Text;
    PG_MCV_LIST 5017: "pg_mcv_list", "pg_mcv_list", -1, 'Z', Order, Text;
    REFCURSOR 1790 [REFCURSOR_ARRAY 2201]: "refcursor", "refcursor", -1, 'U', Never, Text;
    RECORD 2249 [RECORD_ARRAY 2287]: "record", "record", -1, 'P', Order, Record;
    UNKNOWN 705: "unknown", "unknown", -2, 'X', Never, Text;
    VOID 2278: "void", "void", 4, 'P', Never, Void;
    CSTRING 2275 [CSTRING_ARRAY 1263]: "cstring", "cstring", -2, 'P', Never, Placeholder;
    INTERNAL 2281: "internal", "internal", 8, 'P', Never, Placeholder;
    TRIGGER 2279: "trigger", "trigger", 4, 'P', Never, Placeholder;
    ANY 2276: "any", "\"any\"", 4, 'P', Never, Placeholder;
    ANYELEMENT 2283: "anyelement", "anyelement", 4, 'P', Never, Placeholder;
    ANYARRAY 2277: "anyarray", "anyarray", -1, 'P', Never, Placeholder;
    ANYENUM 3500: "anyenum", "anyenum", 4, 'P', Never, Placeholder;
    ANYNONARRAY 2776: "anynonarray", "anynonarray", 4, 'P', Never, Placeholder;
    ANYRANGE 3831: "anyrange", "anyrange", -1, 'P', Never, Placeholder;
    ANYMULTIRANGE 4537: "anymultirange", "anymultirange", -1, 'P', Never, Placeholder;
    ANYCOMPATIBLE 5077: "anycompatible", "anycompatible", 4, 'P', Never, Placeholder;
    ANYCOMPATIBLEARRAY 5078:
        "anycompatiblearray", "anycompatiblearray", -1, 'P', Never, Placeholder;
    ANYCOMPATIBLENONARRAY 5079:
        "anycompatiblenonarray", "anycompatiblenonarray", 4, 'P', Never, Placeholder;
    ANYCOMPATIBLERANGE 5080:
        "anycompatiblerange", "anycompatiblerange", -1, 'P', Never, Placeholder;
    ANYCOMPATIBLEMULTIRANGE 4538:
        "anycompatiblemultirange", "anycompatiblemultirange", -1, 'P', Never, Placeholder;

    // The types of extensions. A database knows one only once its catalog lists it.
    CITEXT 0x2FFF_FF00 [CITEXT_ARRAY 0x6FFF_FF00]: "citext", "citext", -1, 'S', Order, Caseless;
    HSTORE 0x2FFF_FF01 [HSTORE_ARRAY 0x6FFF_FF01]: "hstore", "hstore", -1, 'U', Order, Hstore;
    LTREE 0x2FFF_FF02 [LTREE_ARRAY 0x6FFF_FF02]: "ltree", "ltree", -1, 'U', Order, Ltree;
    LQUERY 0x2FFF_FF03 [LQUERY_ARRAY 0x6FFF_FF03]: "lquery", "lquery", -1, 'U', Never, Ltree;
    LTXTQUERY 0x2FFF_FF04 [LTXTQUERY_ARRAY 0x6FFF_FF04]: "ltxtquery", "ltxtquery", -1, 'U', Never, Ltree;
}

static BY_NAME: LazyLock<HashMap<&str, Type>> =
    LazyLock::new(|| Type::all().map(|ty| (ty.name(), ty)).collect());

impl Type {
    /// The built-in types.
    pub fn all() -> impl Iterator<Item = Type> {
        (0..COUNT as u32).map(Type).filter(|ty| ty.is_built_in())
    }

    /// The OIDs that are set aside for the types of extensions, which have the same in every database.
    pub const EXTENSION_OIDS: std::ops::Range<u32> = 0x2FFF_FF00..0x3000_0000;

    /// The types of extensions, without their array types.
    pub const OF_EXTENSIONS: [Type; 5] =
        [Type::CITEXT, Type::HSTORE, Type::LTREE, Type::LQUERY, Type::LTXTQUERY];

    /// Returns the extension that has this type, or the type of its elements.
    pub fn extension(self) -> Option<&'static str> {
        match self.element().unwrap_or(self).io() {
            Io::Caseless => Some("citext"),
            Io::Hstore => Some("hstore"),
            Io::Ltree => Some("ltree"),
            _ => None,
        }
    }

    /// Whether builds from before ranges, bit strings, MAC addresses and `money` lack the type.
    pub fn needs_more_types(self) -> bool {
        matches!(
            self.element().unwrap_or(self).io(),
            Io::Bits | Io::Mac | Io::Money | Io::Multirange | Io::Range
        )
    }

    /// Whether the type came with text search.
    pub fn is_of_text_search(self) -> bool {
        let base = self.element().unwrap_or(self);
        matches!(base, Type::TSVECTOR | Type::TSQUERY | Type::REGCONFIG | Type::REGDICTIONARY)
    }

    /// Finds a built-in type by its name in `pg_type`, such as `int4` or `_text`.
    pub fn from_name(name: &str) -> Result<Type> {
        match BY_NAME.get(name) {
            Some(&ty) => Ok(ty),
            None if is_postgres_type(name) => Err(Error::unsupported(format!("type {name}"))),
            None => bail!(UNDEFINED_OBJECT, "type \"{name}\" does not exist"),
        }
    }
}
