//! Index methods and their operator classes.
//!
//! A method is kept as it was declared. What is stored is an ordered index, unless the method is
//! GIN or the class of some column has an [`Inversion`].

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use tarn_types::{Inversion, Result, Type, bail, err};

use super::tuning::StorageParameters;
use crate::oid::Oid;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum IndexMethod {
    #[default]
    Btree,
    Hash,
    Gist,
    Gin,
    Spgist,
    Brin,
}

use IndexMethod::{Brin, Btree, Gin, Gist, Hash, Spgist};

impl IndexMethod {
    pub const ALL: [IndexMethod; 6] = [Btree, Hash, Gist, Gin, Spgist, Brin];

    pub fn named(name: &str) -> Result<IndexMethod> {
        let found = IndexMethod::ALL.into_iter().find(|method| method.name() == name);
        found.ok_or_else(|| err!(UNDEFINED_OBJECT, "access method \"{name}\" does not exist"))
    }

    pub fn name(self) -> &'static str {
        ["btree", "hash", "gist", "gin", "spgist", "brin"][self as usize]
    }

    pub fn oid(self) -> Oid {
        Oid([403, 405, 783, 2742, 4000, 3580][self as usize])
    }

    pub fn has_many_columns(self) -> bool {
        !matches!(self, Hash | Spgist)
    }

    pub fn can_include(self) -> bool {
        matches!(self, Btree | Gist | Spgist)
    }

    pub fn can_exclude(self) -> bool {
        !matches!(self, Gin | Brin)
    }

    /// Checks storage parameters as PostgreSQL would, so that a dump restores there.
    pub fn check_parameters(self, parameters: &StorageParameters) -> Result<()> {
        for (name, value) in &parameters.0 {
            let limits = match (self, &**name) {
                (Btree | Hash | Gist | Spgist, "fillfactor") => 10..=100,
                (Gin, "gin_pending_list_limit") => 64..=i32::MAX,
                (Brin, "pages_per_range") => 1..=131_072,
                (Btree, "deduplicate_items") | (Gist, "buffering") => continue,
                (Gin, "fastupdate") | (Brin, "autosummarize") => continue,
                _ => bail!(INVALID_PARAMETER_VALUE, "unrecognized parameter \"{name}\""),
            };
            if !value.parse().is_ok_and(|number| limits.contains(&number)) {
                bail!(INVALID_PARAMETER_VALUE, "value {value} out of bounds for option \"{name}\"");
            }
        }
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub struct OperatorClass {
    /// It is shown, but never stored.
    pub oid: Oid,
    pub method: IndexMethod,
    pub name: String,
    pub input: Type,
    pub is_default: bool,
    /// The extension that has it, unless it is in `pg_catalog`.
    pub extension: Option<&'static str>,
    pub inversion: Option<Inversion>,
}

const FIRST_CLASS_OID: u32 = 5000;

const NUMBERS_AND_TIMES: &str = "int2 int4 int8 float4 float8 numeric oid date time timetz timestamp \
                                 timestamptz interval macaddr macaddr8 uuid";

/// Classes that differ only in their types. In the name, `*` stands for each type's.
struct Family(
    IndexMethod,
    &'static str,
    &'static [&'static str],
    Usage,
    Option<&'static str>,
    Option<Inversion>,
);

#[derive(PartialEq)]
enum Usage {
    ByDefault,
    ByName,
}

#[rustfmt::skip]
const FAMILIES: &[Family] = {
    use Inversion::*;
    use Usage::{ByDefault, ByName};
    &[
        Family(Hash, "*_ops", &[NUMBERS_AND_TIMES, "aclitem bool bpchar bytea char cid inet jsonb name oidvector pg_lsn record"], ByDefault, None, None),
        Family(Hash, "*_ops", &["text tid xid xid8 anyarray anyenum anymultirange anyrange"], ByDefault, None, None),
        Family(Hash, "*_ops", &["cidr varchar"], ByName, None, None),
        Family(Hash, "*_pattern_ops", &["bpchar text varchar"], ByName, None, None),

        Family(Brin, "*_minmax_ops", &[NUMBERS_AND_TIMES, "bit bpchar bytea char name pg_lsn text tid varbit"], ByDefault, None, None),
        Family(Brin, "*_minmax_ops", &["inet"], ByName, None, None),
        Family(Brin, "*_minmax_multi_ops", &[NUMBERS_AND_TIMES, "inet pg_lsn tid"], ByName, None, None),
        Family(Brin, "*_bloom_ops", &[NUMBERS_AND_TIMES, "bpchar bytea char inet name pg_lsn text tid"], ByName, None, None),
        Family(Brin, "*_inclusion_ops", &["inet"], ByDefault, None, Some(Networks)),
        Family(Brin, "*_inclusion_ops", &["anyrange"], ByDefault, None, Some(Ranges)),

        Family(Spgist, "*_ops", &["text"], ByDefault, None, None),
        Family(Spgist, "*_ops", &["inet"], ByDefault, None, Some(Networks)),
        Family(Spgist, "*_ops", &["anyrange"], ByDefault, None, Some(Ranges)),

        Family(Gist, "*_ops", &["tsquery"], ByDefault, None, None),
        Family(Gist, "*_ops", &["tsvector"], ByDefault, None, Some(Lexemes)),
        Family(Gist, "*_ops", &["inet"], ByName, None, Some(Networks)),
        Family(Gist, "*_ops", &["anymultirange anyrange"], ByDefault, None, Some(Ranges)),
        Family(Gist, "gist_trgm_ops", &["text"], ByName, Some("pg_trgm"), Some(Trigrams)),
        Family(Gist, "gist_*_ops", &[NUMBERS_AND_TIMES, "bit bool bpchar bytea cidr inet text anyenum"], ByDefault, Some("btree_gist"), None),
        Family(Gist, "gist_cash_ops", &["money"], ByDefault, Some("btree_gist"), None),
        Family(Gist, "gist_vbit_ops", &["varbit"], ByDefault, Some("btree_gist"), None),

        Family(Gin, "*_ops", &["anyarray"], ByDefault, None, Some(Elements)),
        Family(Gin, "*_ops", &["jsonb"], ByDefault, None, Some(JsonbKeysAndPaths)),
        Family(Gin, "*_path_ops", &["jsonb"], ByName, None, Some(JsonbPaths)),
        Family(Gin, "*_ops", &["tsvector"], ByDefault, None, Some(Lexemes)),
        Family(Gin, "gin_trgm_ops", &["text"], ByName, Some("pg_trgm"), Some(Trigrams)),
        Family(Gin, "*_ops", &[NUMBERS_AND_TIMES, "bit bool bpchar bytea char cidr inet money name text varbit varchar anyenum"], ByDefault, Some("btree_gin"), Some(Scalar)),

        Family(Hash, "*_ops", &["citext"], ByDefault, Some("citext"), None),
        Family(Hash, "hash_*_ops", &["hstore"], ByDefault, Some("hstore"), None),
        Family(Gin, "gin_*_ops", &["hstore"], ByDefault, Some("hstore"), Some(JsonbKeysAndPaths)),
        Family(Gist, "gist_*_ops", &["hstore"], ByDefault, Some("hstore"), Some(JsonbKeysAndPaths)),
        Family(Hash, "hash_*_ops", &["ltree"], ByDefault, Some("ltree"), None),
        Family(Gist, "gist_*_ops", &["ltree"], ByDefault, Some("ltree"), Some(Labels)),
        Family(Gist, "gist_*_ops", &["_ltree"], ByDefault, Some("ltree"), None),
    ]
};

impl OperatorClass {
    /// The classes of every method but B-tree, which has one for each type that has an order.
    pub fn all() -> &'static [OperatorClass] {
        static ALL: LazyLock<Vec<OperatorClass>> = LazyLock::new(|| {
            let mut all = Vec::new();
            for Family(method, pattern, types, usage, extension, inversion) in FAMILIES {
                for input in
                    types.iter().flat_map(|list| list.split_whitespace()).filter_map(input_type)
                {
                    all.push(OperatorClass {
                        oid: Oid(FIRST_CLASS_OID + all.len() as u32),
                        method: *method,
                        name: pattern.replace('*', input.name().trim_start_matches("any")),
                        input,
                        is_default: *usage == Usage::ByDefault,
                        extension: *extension,
                        inversion: *inversion,
                    });
                }
            }
            all
        });
        &ALL
    }

    /// Finds a class by its name, or else the default for a type. Its extension may be missing.
    pub fn find(
        method: IndexMethod,
        name: Option<&str>,
        ty: Type,
    ) -> Result<&'static OperatorClass> {
        let of_method = || OperatorClass::all().iter().filter(|class| class.method == method);
        let found = match name {
            Some(name) => of_method().find(|class| class.name == name),
            None => [ty, general(ty)].into_iter().find_map(|input| {
                of_method().find(|class| class.is_default && class.input == input)
            }),
        };
        match found {
            Some(class) if class.input == ty || general(class.input) == general(ty) => Ok(class),
            Some(OperatorClass { name, .. }) => {
                bail!(DATATYPE_MISMATCH, "operator class \"{name}\" does not accept data type {ty}")
            }
            None => Err(OperatorClass::missing(method, name, ty)),
        }
    }

    pub fn missing(method: IndexMethod, name: Option<&str>, ty: Type) -> tarn_types::Error {
        let method = method.name();
        match name {
            Some(name) => err!(
                UNDEFINED_OBJECT,
                "operator class \"{name}\" does not exist for access method \"{method}\""
            ),
            None => err!(
                UNDEFINED_OBJECT,
                "data type {ty} has no default operator class for access method \"{method}\""
            )
            .with_hint("You must specify an operator class for the index or define a default operator class for the data type."),
        }
    }

    /// Checks the parameters of the class, which tune PostgreSQL's pages and nothing here.
    pub fn check_parameters(&self, parameters: &StorageParameters) -> Result<()> {
        for (name, value) in &parameters.0 {
            let limits = match (&**name, self.inversion) {
                ("siglen", Some(Inversion::Lexemes | Inversion::Trigrams))
                    if self.method == Gist =>
                {
                    1.0..=2024.0
                }
                ("siglen", Some(Inversion::Labels))
                    if value.parse::<u32>().is_ok_and(|length| length % 4 != 0) =>
                {
                    bail!(INVALID_PARAMETER_VALUE, "siglen value must be a multiple of 4")
                }
                ("siglen", _) if self.method == Gist && self.input.extension().is_some() => {
                    1.0..=2024.0
                }
                ("values_per_range", _) if self.name.ends_with("_multi_ops") => 8.0..=256.0,
                ("n_distinct_per_range", _) if self.name.ends_with("_bloom_ops") => {
                    -1.0..=i32::MAX.into()
                }
                ("false_positive_rate", _) if self.name.ends_with("_bloom_ops") => 0.0001..=0.25,
                _ => bail!(INVALID_PARAMETER_VALUE, "unrecognized parameter \"{name}\""),
            };
            if !value.parse::<f64>().is_ok_and(|number| limits.contains(&number)) {
                bail!(INVALID_PARAMETER_VALUE, "value {value} out of bounds for option \"{name}\"");
            }
        }
        Ok(())
    }
}

fn input_type(name: &str) -> Option<Type> {
    let mut of_extensions =
        Type::OF_EXTENSIONS.into_iter().flat_map(|ty| ty.array().into_iter().chain([ty]));
    Type::from_name(name).ok().or_else(|| of_extensions.find(|ty| ty.name() == name))
}

/// Returns the type whose classes also serve a type.
fn general(ty: Type) -> Type {
    match ty {
        Type::VARCHAR | Type::CITEXT => Type::TEXT,
        Type::CIDR => Type::INET,
        _ if ty.is_named_oid() => Type::OID,
        _ if ty.is_range() => Type::ANYRANGE,
        _ if ty.is_multirange() => Type::ANYMULTIRANGE,
        _ if ty.element().is_some_and(Type::has_equality) => Type::ANYARRAY,
        _ if ty.category() == 'E' => Type::ANYENUM,
        _ if ty.is_composite() && ty.has_equality() => Type::RECORD,
        _ => ty,
    }
}
