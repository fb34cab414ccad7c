//! The system tables that list types and the labels of enums.

use std::collections::BTreeSet;
use std::sync::Arc;
use tarn_catalog::CatalogReader;
use tarn_catalog::STANDARD_DOMAINS;
use tarn_catalog::SystemTable;
use tarn_types::TypeNames;

use tarn_bind::{Style, show_default};
use tarn_catalog::{Attribute, Collation, EnumLabel, Oid, SystemKey, TypeBody, UserType};
use tarn_types::Value::Null;
use tarn_types::{Result, Type};

use super::letter;
use super::roles::acl;
use super::routines::Routine;
use super::type_support::{DOMAIN_IN, DOMAIN_RECV, Support, array_element};
use crate::exec::{KeyValues, Request};

system_table!(PG_TYPE: Table pg_type 1247, for row in types(request)
    by oid: Object, typname: Name {
    oid: OID = row.oid,
    typname: NAME = row.name.as_str(),
    typnamespace: OID = row.schema,
    typowner: OID = row.user.as_ref().map_or(Oid::POSTGRES_ROLE, |user| user.access.owner),
    typlen: INT2 = row.ty.size(),
    typbyval: BOOL = is_by_value(row.ty),
    typtype: CHAR = letter(row.letter()),
    typcategory: CHAR = letter(category(row.ty)),
    typispreferred: BOOL = row.user.is_none() && row.ty.is_preferred(),
    typisdefined: BOOL = true,
    typdelim: CHAR = letter(','),
    typrelid: OID = if row.is_row() { row.oid } else { Oid(0) },
    typsubscript: REGPROC = row.support(Support::Subscript, request)?,
    typelem: OID = row.element(),
    typarray: OID = row.array(),
    typinput: REGPROC = row.support(Support::Input, request)?,
    typoutput: REGPROC = row.support(Support::Output, request)?,
    typreceive: REGPROC = row.support(Support::Receive, request)?,
    typsend: REGPROC = row.support(Support::Send, request)?,
    typmodin: REGPROC = row.support(Support::TypmodInput, request)?,
    typmodout: REGPROC = row.support(Support::TypmodOutput, request)?,
    typanalyze: REGPROC = row.support(Support::Analyze, request)?,
    typalign: CHAR = letter(alignment(row.ty)),
    typstorage: CHAR = letter(storage(row.ty)),
    typnotnull: BOOL = row.base().is_some_and(|base| base.not_null),
    typbasetype: OID = row.base().map_or(Oid(0), Attribute::type_oid),
    typtypmod: INT4 = row.base().map_or(-1, Attribute::declared_typmod),
    typndims: INT4 = i32::from(row.base().is_some_and(|base| base.ty.element().is_some() && base.domain.is_none_or(|oid| oid.element_type().is_some()))),
    typcollation: OID = Collation::oid_for(row.ty, row.user.as_ref().and_then(|user| user.as_domain()?.columns[0].collation)),
    typdefaultbin: PG_NODE_TREE = row.default(request)?,
    typdefault: TEXT = row.default(request)?,
    typacl: ACLITEM_ARRAY = match row.own() {
        Some(user) => acl(&*request.context.auth().roles()?, &user.access),
        None => Null,
    },
});

struct TypeRow {
    oid: Oid,
    name: String,
    schema: Oid,
    /// The type of its values, or one that has the same layout.
    ty: Type,
    /// The user's type that this is, or is the array type of.
    user: Option<Arc<UserType>>,
}

impl TypeRow {
    fn own(&self) -> Option<&UserType> {
        self.user.as_deref().filter(|user| user.oid == self.oid)
    }

    fn is_row(&self) -> bool {
        self.own().is_some_and(UserType::is_row) || self.is_of_system_table()
    }

    fn is_of_system_table(&self) -> bool {
        self.user.is_none() && !self.ty.is_built_in()
    }

    fn base(&self) -> Option<&Attribute> {
        self.own()?.as_domain()?.columns.first()
    }

    fn default(&self, request: &Request) -> Result<Option<String>> {
        self.own()
            .and_then(UserType::as_domain)
            .map_or(Ok(None), |row| show_default(request.context, row, 0, Style::Exact))
    }

    fn letter(&self) -> char {
        match category(self.ty) {
            _ if self.base().is_some() => 'd',
            'P' | 'X' => 'p',
            'E' => 'e',
            'C' => 'c',
            _ if self.ty.is_range() => 'r',
            _ if self.ty.is_multirange() => 'm',
            _ => 'b',
        }
    }

    fn element(&self) -> Oid {
        match &self.user {
            Some(user) if user.oid != self.oid => user.oid,
            Some(_) => Oid(0),
            None => Oid(self.ty.element().map_or(0, Type::oid)),
        }
    }

    fn array(&self) -> Oid {
        match &self.user {
            Some(_) => self.own().map_or(Oid(0), |user| user.oid.array_type()),
            None if self.is_of_system_table() => Oid(0),
            None => Oid(self.ty.array().map_or(0, Type::oid)),
        }
    }

    fn support(&self, support: Support, request: &Request) -> Result<Oid> {
        if let Some(UserType { body: TypeBody::Extension(_), schema, .. }) = self.own()
            && let Some(function) = support.of(self.ty)
        {
            let overloads = request.context.catalog().overloads(*schema, &function.name)?;
            return Ok(overloads
                .iter()
                .find(|member| member.is_native)
                .map_or(Oid(0), |member| member.oid));
        }
        Ok(match support {
            Support::TypmodInput | Support::TypmodOutput if self.user.is_some() => Oid(0),
            Support::Subscript if self.base().is_some() => Oid(0),
            Support::Input if self.base().is_some() => routine_oid(DOMAIN_IN),
            Support::Receive if self.base().is_some() => routine_oid(DOMAIN_RECV),
            _ => support_oid(self.ty, support),
        })
    }
}

fn types(request: &Request) -> Result<Vec<TypeRow>> {
    let mut all = Vec::new();
    for ty in Type::all() {
        if request.admits(Oid(ty.oid()), ty.name(), Oid::PG_CATALOG)? {
            let (oid, schema) = (Oid(ty.oid()), Oid::PG_CATALOG);
            all.push(TypeRow { oid, name: ty.name().into(), schema, ty, user: None });
        }
    }
    for &SystemTable { oid, name, schema, .. } in request.system_tables()? {
        all.push(TypeRow { oid, name: name.into(), schema, ty: stand_in()?, user: None });
    }
    let own = user_types(request)?.into_iter().chain(row_types(request)?).map(Arc::new);
    for user in STANDARD_DOMAINS.iter().cloned().chain(own) {
        // Defining the row type of every table would keep them all in memory for good.
        let ty = if user.is_row() { stand_in()? } else { user.column()?.ty };
        let array = ty.array().unwrap_or(ty);
        let schema = user.schema;
        all.push(TypeRow {
            oid: user.oid,
            name: user.name.clone(),
            schema,
            ty,
            user: Some(user.clone()),
        });
        all.push(TypeRow {
            oid: user.oid.array_type(),
            name: user.array_name(),
            schema,
            ty: array,
            user: Some(user),
        });
    }
    Ok(all)
}

/// Drivers read these tables on their own. So at a point, a role that may not read the catalogs of the
/// past is shown today's types.
fn shown(request: &Request) -> CatalogReader {
    match request.context.auth().require_past_catalog("pg_type") {
        Ok(()) => request.stored(),
        Err(_) => request.context.catalog().today().newest(),
    }
}

fn stand_in() -> Result<Type> {
    Type::define_composite(
        TypeNames { oid: 0, name: "record".into(), array_oid: 0, array_name: "_record".into() },
        Vec::new(),
    )
}

/// Returns the OIDs of the users' types that a key names, by their own OID or name or by their array type's.
fn wanted_oids(request: &Request) -> Result<Option<BTreeSet<Oid>>> {
    if let Some((SystemKey::Name, KeyValues::Listed(names))) = &request.key {
        let stored = shown(request);
        let mut found = BTreeSet::new();
        for schema in stored.schemas()? {
            for name in names {
                let name = name.as_str()?;
                for name in [name].into_iter().chain(name.strip_prefix('_')) {
                    found.extend(stored.type_named(schema.oid, name)?);
                }
            }
        }
        return Ok(Some(found));
    }
    let oids = request.oids(SystemKey::Object)?;
    Ok(oids.map(|oids| {
        oids.into_iter()
            .map(|oid| oid.element_type().unwrap_or(oid))
            .filter(|oid| !oid.is_built_in())
            .collect()
    }))
}

/// Lists the types that are neither built in nor row types.
fn user_types(request: &Request) -> Result<Vec<UserType>> {
    let stored = shown(request);
    let Some(oids) = wanted_oids(request)? else { return stored.user_types() };
    oids.into_iter().filter_map(|oid| stored.stored_type(oid).transpose()).collect()
}

fn row_types(request: &Request) -> Result<Vec<UserType>> {
    let stored = shown(request);
    let relations = match wanted_oids(request)? {
        Some(oids) => oids
            .into_iter()
            .filter_map(|oid| stored.table(oid).transpose())
            .collect::<Result<_>>()?,
        None => stored.relations()?,
    };
    Ok(relations.iter().filter_map(UserType::of_relation).collect())
}

system_table!(PG_ENUM: Table pg_enum 3501, for (ty, label) in labels by enumtypid: Object {
    oid: OID = label.oid,
    enumtypid: OID = ty,
    enumsortorder: FLOAT4 = f64::from(label.sort_order),
    enumlabel: NAME = label.name,
});

fn labels(request: &Request) -> Result<Vec<(Oid, EnumLabel)>> {
    let mut all = Vec::new();
    for ty in user_types(request)? {
        if let TypeBody::Enum(labels) = ty.body {
            all.extend(labels.into_iter().map(|label| (ty.oid, label)));
        }
    }
    Ok(all)
}

// The rest describes PostgreSQL's layout, by which some drivers choose their codecs.

fn category(ty: Type) -> char {
    if ty == Type::RECORD_ARRAY { 'P' } else { ty.category() }
}

pub(super) fn is_by_value(ty: Type) -> bool {
    matches!(ty.size(), 1 | 2 | 4 | 8) && ty != Type::MACADDR8
}

pub(super) fn alignment(ty: Type) -> char {
    match ty {
        _ if array_element(ty).is_some_and(|element| alignment(element) == 'd') => 'd',
        Type::BOOL | Type::CHAR | Type::NAME | Type::UNKNOWN | Type::CSTRING | Type::UUID => 'c',
        Type::INT2 | Type::TID => 's',
        Type::ACLITEM => 'd',
        _ if ty.is_composite() => 'd',
        Type::RECORD | Type::ANYRANGE | Type::ANYMULTIRANGE => 'd',
        Type::ANYCOMPATIBLERANGE | Type::ANYCOMPATIBLEMULTIRANGE => 'd',
        Type::MACADDR8 => 'i',
        _ if ty.range_family().is_some_and(|family| alignment(family.subtype) == 'd') => 'd',
        Type::PG_SNAPSHOT | Type::TXID_SNAPSHOT | Type::ANYARRAY | Type::ANYCOMPATIBLEARRAY => 'd',
        _ if ty.size() >= 8 => 'd',
        _ => 'i',
    }
}

pub(super) fn storage(ty: Type) -> char {
    match ty {
        Type::NUMERIC | Type::INET | Type::CIDR => 'm',
        Type::INT2VECTOR | Type::OIDVECTOR | Type::TSQUERY => 'p',
        _ if ty.size() == -1 => 'x',
        _ => 'p',
    }
}

fn support_oid(ty: Type, support: Support) -> Oid {
    support.of(ty).map_or(Oid(0), |function| routine_oid(&function.name))
}

fn routine_oid(name: &str) -> Oid {
    Routine::built_in_named(name).map_or(Oid(0), |routine| routine.function.oid)
}
