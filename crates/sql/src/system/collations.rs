//! The system table that lists collations.

use std::borrow::Cow;

use tarn_catalog::{Collation, CollationDefinition};
use tarn_types::Value::Null;
use tarn_types::{Charset, LocaleSpec, Provider, Result, Value};

use super::letter;
use crate::exec::Request;

system_table!(PG_COLLATION: Table pg_collation 3456, for (collation, is_default) in collations
    by oid: Object, collname: Name, collnamespace: Schema {
    oid: OID = collation.oid,
    collname: NAME = collation.name.as_str(),
    collnamespace: OID = collation.schema,
    collowner: OID = collation.access.owner,
    collprovider: CHAR = if is_default { letter('d') } else { provider_letter(&collation.spec) },
    collisdeterministic: BOOL = collation.spec.is_deterministic,
    collencoding: INT4 = if suits_any_encoding(&collation.spec) { -1 } else { Charset::UTF8.number() },
    collcollate: TEXT = libc_spec(&collation, is_default).map(|spec| spec.collate.as_str()),
    collctype: TEXT = libc_spec(&collation, is_default).map(|spec| spec.ctype.as_str()),
    colllocale: TEXT = own_name(&collation.spec),
    collicurules: TEXT = Null,
    collversion: TEXT = Null,
});

fn collations(request: &Request) -> Result<Vec<(Cow<'static, CollationDefinition>, bool)>> {
    let built_in = request.built_in(CollationDefinition::built_in().iter(), |known| {
        (known.oid, &known.name, known.schema)
    })?;
    let all = built_in
        .into_iter()
        .map(Cow::Borrowed)
        .chain(request.stored().collations()?.into_iter().map(Cow::Owned));
    Ok(all
        .map(|collation| {
            let is_default = collation.oid == Collation::DEFAULT_OID;
            (collation, is_default)
        })
        .collect())
}

fn libc_spec(collation: &CollationDefinition, is_default: bool) -> Option<&LocaleSpec> {
    (collation.spec.provider == Provider::Libc && !is_default).then_some(&collation.spec)
}

fn suits_any_encoding(spec: &LocaleSpec) -> bool {
    spec.provider == Provider::Icu
        || (spec.provider == Provider::Libc && matches!(&*spec.ctype, "C" | "POSIX"))
}

/// Returns the name of a locale that is not the C library's.
pub(super) fn own_name(spec: &LocaleSpec) -> Option<&str> {
    (spec.provider != Provider::Libc).then_some(&spec.collate)
}

pub(super) fn provider_letter(spec: &LocaleSpec) -> Value {
    letter(match spec.provider {
        Provider::Builtin => 'b',
        Provider::Libc => 'c',
        Provider::Icu => 'i',
    })
}
