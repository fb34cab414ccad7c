//! The system tables that list extensions.

use tarn_catalog::{Access, Extension, Oid};
use tarn_types::Result;
use tarn_types::Value::Null;

use crate::ddl::{AVAILABLE_EXTENSIONS, AvailableExtension, TARN_EXTENSION};
use crate::exec::Request;

system_table!(PG_EXTENSION: Table pg_extension 3079, for extension in installed {
    oid: OID = extension.oid,
    extname: NAME = extension.name,
    extowner: OID = extension.access.owner,
    extnamespace: OID = extension.schema,
    extrelocatable: BOOL = false,
    extversion: TEXT = extension.version,
    extconfig: OID_ARRAY = Null,
    extcondition: TEXT_ARRAY = Null,
});

pub(super) fn installed(request: &Request) -> Result<Vec<Extension>> {
    let lists_own = request.lists_own_objects()?;
    let built_in = AVAILABLE_EXTENSIONS.iter().filter_map(|known| {
        Some(Extension {
            oid: known.built_in.filter(|&oid| lists_own || oid != TARN_EXTENSION)?,
            name: known.name.into(),
            schema: Oid::PG_CATALOG,
            version: known.version.into(),
            access: Access::of(Oid::POSTGRES_ROLE),
            comment: Some(known.comment.into()),
        })
    });
    Ok(built_in.chain(request.stored().extensions()?).collect())
}

system_table!(PG_AVAILABLE_EXTENSION_VERSIONS: View pg_available_extension_versions 12085,
    for (extension, is_installed) in available {
    name: NAME = extension.name,
    version: TEXT = extension.version,
    installed: BOOL = is_installed,
    superuser: BOOL = true,
    trusted: BOOL = extension.is_trusted,
    relocatable: BOOL = false,
    schema: NAME = extension.built_in.map(|_| "pg_catalog"),
    requires: NAME_ARRAY = Null,
    comment: TEXT = extension.comment,
});

fn available(request: &Request) -> Result<Vec<(&'static AvailableExtension, bool)>> {
    let installed = installed(request)?;
    Ok(AVAILABLE_EXTENSIONS
        .iter()
        .map(|known| (known, installed.iter().any(|extension| extension.name == known.name)))
        .collect())
}
