//! The system tables that list roles and what has been granted. All but the defaults are the
//! newest, whatever the reader's snapshot.

use crate::exec::Request;
use std::collections::BTreeMap;
use tarn_types::err;

use tarn_catalog::{
    Access, CatalogReader, DefaultAccess, Grant, Membership, ObjectKind, Oid, Role, RoleAttributes,
    Roles, denied,
};
use tarn_types::{Result, Value};

use super::letter;

const HIDDEN: &str = "********";

system_table!(PG_ROLES: View pg_roles 12000, for role in roles {
    rolname: NAME = role.name,
    rolsuper: BOOL = role.attributes.contains(RoleAttributes::SUPERUSER),
    rolinherit: BOOL = role.attributes.contains(RoleAttributes::INHERIT),
    rolcreaterole: BOOL = role.attributes.contains(RoleAttributes::CREATEROLE),
    rolcreatedb: BOOL = role.attributes.contains(RoleAttributes::CREATEDB),
    rolcanlogin: BOOL = role.attributes.contains(RoleAttributes::LOGIN),
    rolreplication: BOOL = role.attributes.contains(RoleAttributes::REPLICATION),
    rolconnlimit: INT4 = role.connection_limit.map_or(-1, i64::from),
    rolpassword: TEXT = HIDDEN,
    rolvaliduntil: TIMESTAMPTZ = role.valid_until,
    rolbypassrls: BOOL = role.attributes.contains(RoleAttributes::BYPASSRLS),
    rolconfig: TEXT_ARRAY = settings_value(&role.settings),
    oid: OID = role.oid,
});

system_table!(PG_USER: View pg_user 12014, for role in users {
    usename: NAME = role.name,
    usesysid: OID = role.oid,
    usecreatedb: BOOL = role.attributes.contains(RoleAttributes::CREATEDB),
    usesuper: BOOL = role.attributes.contains(RoleAttributes::SUPERUSER),
    userepl: BOOL = role.attributes.contains(RoleAttributes::REPLICATION),
    usebypassrls: BOOL = role.attributes.contains(RoleAttributes::BYPASSRLS),
    passwd: TEXT = HIDDEN,
    valuntil: TIMESTAMPTZ = role.valid_until,
    useconfig: TEXT_ARRAY = settings_value(&role.settings),
});

system_table!(PG_AUTHID: Table pg_authid 1260, for role in roles_with_passwords {
    oid: OID = role.oid,
    rolname: NAME = role.name,
    rolsuper: BOOL = role.attributes.contains(RoleAttributes::SUPERUSER),
    rolinherit: BOOL = role.attributes.contains(RoleAttributes::INHERIT),
    rolcreaterole: BOOL = role.attributes.contains(RoleAttributes::CREATEROLE),
    rolcreatedb: BOOL = role.attributes.contains(RoleAttributes::CREATEDB),
    rolcanlogin: BOOL = role.attributes.contains(RoleAttributes::LOGIN),
    rolreplication: BOOL = role.attributes.contains(RoleAttributes::REPLICATION),
    rolbypassrls: BOOL = role.attributes.contains(RoleAttributes::BYPASSRLS),
    rolconnlimit: INT4 = role.connection_limit.map_or(-1, i64::from),
    rolpassword: TEXT = role.password,
    rolvaliduntil: TIMESTAMPTZ = role.valid_until,
});

fn roles(&Request { context, .. }: &Request) -> Result<Vec<Role>> {
    Ok(context.auth().roles()?.all().cloned().collect())
}

fn users(request: &Request) -> Result<Vec<Role>> {
    Ok(roles(request)?
        .into_iter()
        .filter(|role| role.attributes.contains(RoleAttributes::LOGIN))
        .collect())
}

fn roles_with_passwords(request: &Request) -> Result<Vec<Role>> {
    let &Request { context, .. } = request;
    if context.auth().authority()?.is_superuser {
        roles(request)
    } else {
        Err(denied("table", "pg_authid"))
    }
}

system_table!(PG_AUTH_MEMBERS: Table pg_auth_members 1261, for (number, (member, role, how)) in memberships {
    oid: OID = number,
    roleid: OID = role,
    member: OID = member,
    grantor: OID = how.grantor,
    admin_option: BOOL = how.admin,
    inherit_option: BOOL = how.inherit,
    set_option: BOOL = how.set,
});

fn memberships(
    request: &Request,
) -> Result<impl Iterator<Item = (u32, (Oid, Oid, Membership))> + use<>> {
    let of = |role: Role| role.member_of.into_iter().map(move |(of, how)| (role.oid, of, how));
    Ok((1..).zip(roles(request)?.into_iter().flat_map(of)))
}

system_table!(PG_DB_ROLE_SETTING: Table pg_db_role_setting 2964, for (database, role, settings) in settings {
    setdatabase: OID = database,
    setrole: OID = role,
    setconfig: TEXT_ARRAY = settings,
});

fn settings(request: &Request) -> Result<Vec<(Oid, Oid, Value)>> {
    let &Request { context, .. } = request;
    let databases = CatalogReader::of_cluster(&context.transaction.newest_view()).databases()?;
    let of_databases = databases
        .into_iter()
        .map(|database| (database.oid, Oid(0), settings_value(&database.settings)));
    let of_roles =
        roles(request)?.into_iter().map(|role| (Oid(0), role.oid, settings_value(&role.settings)));
    Ok(of_databases.chain(of_roles).filter(|row| !row.2.is_null()).collect())
}

fn settings_value(settings: &BTreeMap<String, String>) -> Value {
    let all = settings.iter().map(|(name, value)| format!("{name}={value}").into());
    (!settings.is_empty()).then(|| Value::array(all.collect())).into()
}

system_table!(PG_DEFAULT_ACL: Table pg_default_acl 826, for (default, acl) in defaults {
    oid: OID = default.oid,
    defaclrole: OID = default.access.owner,
    defaclnamespace: OID = default.schema.unwrap_or(Oid(0)),
    defaclobjtype: CHAR = letter(match default.kind {
        ObjectKind::Sequence => 'S',
        ObjectKind::Function => 'f',
        ObjectKind::Schema => 'n', ObjectKind::Type => 'T',
        _ => 'r',
    }),
    defaclacl: ACLITEM_ARRAY = acl,
});

fn defaults(request: &Request) -> Result<Vec<(DefaultAccess, Value)>> {
    let &Request { context, .. } = request;
    let roles = context.auth().roles()?;
    let all = request.stored().default_accesses()?;
    Ok(all
        .into_iter()
        .map(|default| {
            let acl = acl(&roles, &default.access);
            (default, acl)
        })
        .collect())
}

/// An object's grants as the catalogs show them: null until they have been changed.
pub fn acl(roles: &Roles, access: &Access) -> Value {
    access.grants.as_deref().map(|grants| acl_of(roles, grants)).into()
}

pub fn acl_of(roles: &Roles, grants: &[Grant]) -> Value {
    let name = |role| match roles.get(role).map(|role| &role.name) {
        _ if role == Oid::PUBLIC_ROLE => String::new(),
        None => role.to_string(),
        Some(name) if name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') => {
            name.clone()
        }
        Some(name) => format!("\"{}\"", name.replace('"', "\"\"")),
    };
    let item = |grant: &Grant| {
        format!("{}={}/{}", name(grant.grantee), grant.letters(), name(grant.grantor)).into()
    };
    Value::array(grants.iter().map(item).collect())
}

/// Reads an `aclitem` as its grantee, its grantor, and its letters.
pub fn parse_acl_item<'a>(roles: &Roles, item: &'a str) -> Result<(Oid, Oid, &'a str)> {
    let role = |name: &str| match name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(quoted) => roles.named(&quoted.replace("\"\"", "\"")).map(|role| role.oid),
        None if name.is_empty() => Ok(Oid::PUBLIC_ROLE),
        None => roles
            .named(name)
            .map(|role| role.oid)
            .or_else(|error| name.parse().map(Oid).map_err(|_| error)),
    };
    let mut is_quoted = false;
    let equals = item.find(|c| {
        is_quoted ^= c == '"';
        c == '=' && !is_quoted
    });
    let parts = equals.and_then(|at| Some((&item[..at], item[at + 1..].split_once('/')?)));
    let (grantee, (letters, grantor)) =
        parts.ok_or_else(|| err!(INVALID_TEXT_REPRESENTATION, "invalid aclitem: \"{item}\""))?;
    Ok((role(grantee)?, role(grantor)?, letters))
}
