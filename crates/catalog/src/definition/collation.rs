//! Collations, and the locale of a database.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use tarn_types::{Locale, LocaleSpec, Provider, Result, Type};

use crate::access::Access;
use crate::oid::Oid;

/// A collation, as a column, an index or an expression has it. It carries its rules, so it sorts
/// alike wherever its definition is not at hand, as in the past or on another node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Collation {
    pub oid: Oid,
    pub locale: Locale,
}

/// A row of `pg_collation`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CollationDefinition {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub spec: LocaleSpec,
    pub access: Access,
    pub comment: Option<String>,
}

/// What the collation `default` means in a database.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DatabaseLocale {
    pub spec: LocaleSpec,
    pub rules: Locale,
    /// These two are only shown, unless the provider is `Libc`.
    pub lc_collate: String,
    pub lc_ctype: String,
}

impl Collation {
    pub const DEFAULT_OID: Oid = Oid(100);
    pub const C: Collation = Collation { oid: Oid(950), locale: Locale::C };

    pub fn applies_to(ty: Type) -> bool {
        ty.element().unwrap_or(ty).category() == 'S'
    }

    /// Returns the collation that a type has, unless that is the database's or none.
    pub fn of_type(ty: Type) -> Option<Collation> {
        matches!(ty, Type::NAME | Type::NAME_ARRAY).then_some(Collation::C)
    }

    /// Returns the OID that the catalogs show for a column with this type and own collation.
    pub fn oid_for(ty: Type, own: Option<Collation>) -> Oid {
        match own.or(Collation::of_type(ty)) {
            _ if !Collation::applies_to(ty) => Oid(0),
            Some(collation) => collation.oid,
            None => Collation::DEFAULT_OID,
        }
    }
}

impl DatabaseLocale {
    /// Returns the locale of a new database: Unicode's cases and classes, in the order of bytes.
    pub fn unicode() -> Result<DatabaseLocale> {
        DatabaseLocale::new(LocaleSpec::new(Provider::Builtin, "C.UTF-8"), "C", "C")
    }

    pub fn new(spec: LocaleSpec, lc_collate: &str, lc_ctype: &str) -> Result<DatabaseLocale> {
        let rules = Locale::new(&spec)?;
        Ok(DatabaseLocale { spec, rules, lc_collate: lc_collate.into(), lc_ctype: lc_ctype.into() })
    }

    pub fn collation(&self) -> Collation {
        Collation { oid: Collation::DEFAULT_OID, locale: self.rules }
    }

    /// Returns the collation in force for a column with this type and own collation.
    pub fn collation_for(&self, ty: Type, own: Option<Collation>) -> Option<Collation> {
        let collation = own.or(Collation::of_type(ty)).unwrap_or(self.collation());
        Collation::applies_to(ty).then_some(collation)
    }
}

/// A database that records no locale has C, on which its indexes depend.
impl Default for DatabaseLocale {
    fn default() -> DatabaseLocale {
        let spec = LocaleSpec::new(Provider::Libc, "C");
        DatabaseLocale { spec, rules: Locale::C, lc_collate: "C".into(), lc_ctype: "C".into() }
    }
}

/// The collations that are not made from `locales.txt`. Most have PostgreSQL's OIDs.
const FIXED: [(u32, &str, Provider, &str); 10] = [
    (100, "default", Provider::Libc, "C"),
    (811, "pg_c_utf8", Provider::Builtin, "C.UTF-8"),
    (950, "C", Provider::Libc, "C"),
    (951, "POSIX", Provider::Libc, "POSIX"),
    (962, "ucs_basic", Provider::Builtin, "C"),
    (963, "unicode", Provider::Icu, "und"),
    (6411, "pg_unicode_fast", Provider::Builtin, "PG_UNICODE_FAST"),
    (7997, "C.utf8", Provider::Libc, "C.utf8"),
    (7998, "C.UTF-8", Provider::Libc, "C.UTF-8"),
    (7999, "en-US-u-va-posix-x-icu", Provider::Icu, "en-US-u-va-posix"),
];

/// Each tag in `locales.txt` has four OIDs, in turn from this one. Columns and indexes store them,
/// so a new tag goes at the end of that file.
const FIRST_OF_TAGS: u32 = 8000;

static BUILT_IN: LazyLock<Vec<CollationDefinition>> = LazyLock::new(|| {
    let define = |oid, name: &str, provider, locale: &str| CollationDefinition {
        oid: Oid(oid),
        schema: Oid::PG_CATALOG,
        name: name.to_owned(),
        spec: LocaleSpec::new(provider, locale),
        access: Access::of(Oid::POSTGRES_ROLE),
        comment: None,
    };
    let mut all =
        Vec::from(FIXED.map(|(oid, name, provider, locale)| define(oid, name, provider, locale)));
    for (tag, oid) in
        include_str!("locales.txt").split_whitespace().zip((FIRST_OF_TAGS..).step_by(4))
    {
        all.push(define(oid, &format!("{tag}-x-icu"), Provider::Icu, tag));
        if let Some((language, country)) = tag.split_once('-').filter(|parts| parts.1.len() == 2) {
            let plain = format!("{language}_{country}");
            let locale = format!("{plain}.utf8");
            all.push(define(oid + 1, &plain, Provider::Libc, &locale));
            all.push(define(oid + 2, &locale, Provider::Libc, &locale));
            all.push(define(oid + 3, &format!("{plain}.UTF-8"), Provider::Libc, &locale));
        }
    }
    all
});

impl CollationDefinition {
    /// Lists the collations of `pg_catalog`, in the order of their OIDs.
    pub fn built_in() -> &'static [CollationDefinition] {
        &BUILT_IN
    }

    pub fn built_in_named(name: &str) -> Option<&'static CollationDefinition> {
        static BY_NAME: LazyLock<HashMap<&str, &CollationDefinition>> =
            LazyLock::new(|| BUILT_IN.iter().map(|known| (&*known.name, known)).collect());
        BY_NAME.get(name).copied()
    }

    pub fn built_in_with(oid: Oid) -> Option<&'static CollationDefinition> {
        BUILT_IN.binary_search_by_key(&oid, |known| known.oid).ok().map(|at| &BUILT_IN[at])
    }
}
