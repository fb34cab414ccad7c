//! Functions that ask about roles and privileges.

use crate::lake::Rows;
use crate::system::parse_acl_item;
use tarn_catalog::{Access, Authority, CatalogReader, ObjectKind, Oid, Privileges};
use tarn_catalog::{COLUMN_PRIVILEGES, is_system_column};
use tarn_types::{Error, Result, Type as T, Value, bail, err};

use super::Registry;
use crate::cluster::no_database;
use crate::exec::Execution;
use crate::system::{Routine, acl_of, by_oid, object_oid};
use crate::transaction::Context;

/// The role may be left out, and it and the object can each be given by name or by OID.
const FORMS: [&[T]; 6] = [
    &[T::TEXT, T::TEXT],
    &[T::OID, T::TEXT],
    &[T::NAME, T::TEXT, T::TEXT],
    &[T::NAME, T::OID, T::TEXT],
    &[T::OID, T::TEXT, T::TEXT],
    &[T::OID, T::OID, T::TEXT],
];

/// The same, with a column by its name or its number after the table.
const COLUMN_FORMS: [&[T]; 12] = [
    &[T::TEXT, T::TEXT, T::TEXT],
    &[T::TEXT, T::INT2, T::TEXT],
    &[T::OID, T::TEXT, T::TEXT],
    &[T::OID, T::INT2, T::TEXT],
    &[T::NAME, T::TEXT, T::TEXT, T::TEXT],
    &[T::NAME, T::TEXT, T::INT2, T::TEXT],
    &[T::NAME, T::OID, T::TEXT, T::TEXT],
    &[T::NAME, T::OID, T::INT2, T::TEXT],
    &[T::OID, T::TEXT, T::TEXT, T::TEXT],
    &[T::OID, T::TEXT, T::INT2, T::TEXT],
    &[T::OID, T::OID, T::TEXT, T::TEXT],
    &[T::OID, T::OID, T::INT2, T::TEXT],
];

pub(super) fn register(r: &mut Registry) {
    r.stable("current_user", &[], T::NAME, |ex, _| {
        Ok(ex.context.auth().roles()?.name(ex.context.auth().role()).into())
    });
    r.stable("session_user", &[], T::NAME, |ex, _| {
        Ok(ex.context.auth().roles()?.name(ex.context.identity().session).into())
    });
    r.stable("pg_get_userbyid", &[T::OID], T::NAME, |ex, args| {
        Ok(ex.context.auth().roles()?.name(Oid::of(&args[0])?).into())
    });
    r.stable("acldefault", &[T::CHAR, T::OID], T::ACLITEM_ARRAY, default_acl);
    let columns = &[
        ("grantor", T::OID),
        ("grantee", T::OID),
        ("privilege_type", T::TEXT),
        ("is_grantable", T::BOOL),
    ];
    r.table("aclexplode", &[T::ACLITEM_ARRAY], columns, explode);
    for argument in [&[T::OID], &[T::TEXT]] {
        r.stable("row_security_active", argument, T::BOOL, |ex, args| {
            let table = ex.context.catalog().table(relation_of(&ex.context, &args[0])?)?;
            Ok(table.map_or(Ok(false), |table| ex.context.auth().hides_rows(&table))?.into())
        });
    }
    for form in COLUMN_FORMS {
        r.stable("has_column_privilege", form, T::BOOL, has_column);
    }
    for form in FORMS {
        r.stable("has_table_privilege", form, T::BOOL, |ex, args| has(ex, args, ObjectKind::Table));
        r.stable("has_any_column_privilege", form, T::BOOL, |ex, args| {
            has_on_column(ex, args, None)
        });
        r.stable("has_sequence_privilege", form, T::BOOL, |ex, args| {
            has(ex, args, ObjectKind::Sequence)
        });
        r.stable("has_function_privilege", form, T::BOOL, |ex, args| {
            has(ex, args, ObjectKind::Function)
        });
        r.stable("has_schema_privilege", form, T::BOOL, |ex, args| {
            has(ex, args, ObjectKind::Schema)
        });
        r.stable("has_database_privilege", form, T::BOOL, |ex, args| {
            has(ex, args, ObjectKind::Database)
        });
        r.stable("has_type_privilege", form, T::BOOL, |ex, args| has(ex, args, ObjectKind::Type));
        // Everybody may use the languages, and only a superuser the tablespaces.
        r.stable("has_language_privilege", form, T::BOOL, |ex, args| {
            has_fixed(ex, args, "USAGE", true)
        });
        r.stable("has_tablespace_privilege", form, T::BOOL, |ex, args| {
            has_fixed(ex, args, "CREATE", false)
        });
        for name in ["has_server_privilege", "has_foreign_data_wrapper_privilege"] {
            r.stable(name, form, T::BOOL, |_, _| Ok(Value::Null));
        }
        r.stable("pg_has_role", form, T::BOOL, has_role);
    }
}

fn default_acl(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let kind = match args[0].as_int()? as u8 {
        b'r' => ObjectKind::Table,
        b's' => ObjectKind::Sequence,
        b'f' => ObjectKind::Function,
        b'n' => ObjectKind::Schema,
        b'd' => ObjectKind::Database,
        b'T' => ObjectKind::Type,
        // Nothing can be granted on the other kinds.
        _ => return Ok(Value::array(Vec::new())),
    };
    Ok(acl_of(&*ex.context.auth().roles()?, &kind.default_grants(Oid::of(&args[1])?)))
}

/// Returns the role, the object and the words that are asked about.
fn question<'a>(context: &Context, args: &'a [Value]) -> Result<(Oid, &'a Value, Vec<String>)> {
    let role = match args {
        [role, _, _] if *role == "public".into() => Oid::PUBLIC_ROLE,
        [role, _, _] => role_of(context, role)?,
        _ => context.auth().role(),
    };
    let words = args[args.len() - 1].as_str()?.split(',').map(|part| part.trim().to_uppercase());
    Ok((role, &args[args.len() - 2], words.collect()))
}

fn role_of(context: &Context, role: &Value) -> Result<Oid> {
    if let Value::Int(_) = role {
        Oid::of(role)
    } else {
        Ok(context.auth().roles()?.named(role.as_str()?)?.oid)
    }
}

fn has(ex: &Execution, args: &[Value], kind: ObjectKind) -> Result<Value> {
    let (role, object, words) = question(&ex.context, args)?;
    let authority = ex.context.auth().authority_of(role)?;
    let Some((held, grantable)) = privileges(&ex.context, &authority, kind, object)? else {
        return Ok(Value::Null);
    };
    answer(&words, kind.privileges(), held, grantable)
}

/// Returns whether any of the words names a privilege that is held, or may be granted.
fn answer(
    words: &[String],
    possible: Privileges,
    held: Privileges,
    grantable: Privileges,
) -> Result<Value> {
    let mut has_any = false;
    for word in words {
        let (name, among) = word
            .strip_suffix(" WITH GRANT OPTION")
            .map_or((&**word, held), |name| (name, grantable));
        let privilege = Privileges::named(name).filter(|&privilege| possible.contains(privilege));
        has_any |= among.contains(privilege.ok_or_else(|| unrecognized(word))?);
    }
    Ok(has_any.into())
}

/// Returns the privileges that are held and those that can be granted, unless an OID names nothing.
fn privileges(
    context: &Context,
    authority: &Authority,
    kind: ObjectKind,
    object: &Value,
) -> Result<Option<(Privileges, Privileges)>> {
    let catalog = context.catalog();
    let oid = |ty| {
        if let Value::Int(_) = object {
            Oid::of(object)
        } else {
            object_oid(catalog, ty, object.as_str()?)
        }
    };
    let access = match kind {
        ObjectKind::Table | ObjectKind::Sequence => {
            let oid = oid(T::REGCLASS)?;
            let Some(table) = catalog.table(oid)? else {
                let held =
                    if authority.is_superuser { kind.privileges() } else { Privileges::SELECT };
                return Ok(by_oid(oid).map(|_| (held, Privileges::empty())));
            };
            if kind == ObjectKind::Sequence && table.as_sequence().is_none() {
                bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a sequence", table.name);
            }
            let grantable = context.auth().access_to(&table)?.grantable_by(authority, kind);
            return Ok(Some((context.auth().privileges_on(&table, authority)?, grantable)));
        }
        ObjectKind::Function => {
            let routine = Routine::find(catalog, oid(T::REGPROCEDURE)?)?;
            routine
                .map(|routine| context.auth().access_to_function(&routine.function))
                .transpose()?
        }
        ObjectKind::Schema => {
            let oid = if let Value::Int(_) = object {
                Oid::of(object)?
            } else {
                catalog.schema(object.as_str()?)?
            };
            catalog.schema_name(oid)?.map(|_| context.auth().access_to_schema(oid)).transpose()?
        }
        ObjectKind::Type => {
            let oid = Oid::of(&if let Value::Int(_) = object {
                object.clone()
            } else {
                T::REGTYPE.parse(object.as_str()?, context)?
            })?;
            let user = catalog.element_or_type(oid)?;
            user.map(|ty| ty.access.clone())
                .or(T::from_oid(oid.0).map(|_| Access::of(Oid::POSTGRES_ROLE)))
        }
        ObjectKind::Database => database_access(context, object)?,
        ObjectKind::Folder
        | ObjectKind::Collation
        | ObjectKind::Extension
        | ObjectKind::Statistics => None,
    };
    Ok(access.map(|access| (access.held_by(authority, kind), access.grantable_by(authority, kind))))
}

fn database_access(context: &Context, database: &Value) -> Result<Option<Access>> {
    let cluster = CatalogReader::of_cluster(&context.transaction.newest_view());
    let found = match database {
        Value::Int(_) => {
            cluster.databases()?.into_iter().find(|known| *database == known.oid.into())
        }
        name => Some(cluster.database(name.as_str()?)?.ok_or(no_database(name.as_str()?))?),
    };
    Ok(found.map(|database| database.access))
}

fn has_role(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let (role, other, words) = question(&ex.context, args)?;
    let roles = ex.context.auth().roles()?;
    let other = role_of(&ex.context, other)?;
    let authority = roles.authority(role);
    let mut has_any = false;
    for word in words {
        has_any |= match &*word {
            "USAGE" => authority.includes(other),
            "MEMBER" => authority.is_superuser || roles.is_member(role, other),
            "SET" => roles.can_become(role, other),
            _ if word.ends_with(" WITH ADMIN OPTION") => roles.administers(role, other),
            _ => return Err(unrecognized(&word)),
        };
    }
    Ok(has_any.into())
}

fn unrecognized(word: &str) -> Error {
    err!(INVALID_PARAMETER_VALUE, "unrecognized privilege type: \"{word}\"")
}

fn relation_of(context: &Context, relation: &Value) -> Result<Oid> {
    match relation {
        Value::Int(_) => Oid::of(relation),
        name => object_oid(context.catalog(), T::REGCLASS, name.as_str()?),
    }
}

fn has_column(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let mut args = args.to_vec();
    let column = args.remove(args.len() - 2);
    has_on_column(ex, &args, Some(&column))
}

/// Answers for one column, or for any.
fn has_on_column(ex: &Execution, args: &[Value], column: Option<&Value>) -> Result<Value> {
    let context = &ex.context;
    let (role, object, words) = question(context, args)?;
    let authority = context.auth().authority_of(role)?;
    let Some((mut held, mut grantable)) =
        privileges(context, &authority, ObjectKind::Table, object)?
    else {
        return Ok(Value::Null);
    };
    let oid = relation_of(context, object)?;
    if let Some(table) = context.catalog().built_ins().table(oid) {
        match column {
            None | Some(Value::Int(-6..0)) => {}
            Some(Value::Int(number)) if (1..=table.columns.len() as i64).contains(number) => {}
            Some(Value::Int(_)) => return Ok(Value::Null),
            Some(name) => {
                let name = name.as_str()?;
                if !is_system_column(name) && table.columns.iter().all(|column| column.0 != name) {
                    bail!(
                        UNDEFINED_COLUMN,
                        "column \"{name}\" of relation \"{}\" does not exist",
                        table.name
                    );
                }
            }
        }
    } else if let Some(table) = context.catalog().table(oid)? {
        let position = match column {
            None => None,
            // A system column has no grants of its own.
            Some(Value::Int(-6..0)) => Some(usize::MAX),
            Some(Value::Text(name)) if is_system_column(name) => Some(usize::MAX),
            Some(&Value::Int(number)) => {
                match table.live_columns().find(|(at, _)| *at as i64 + 1 == number) {
                    Some((position, _)) => Some(position),
                    None => return Ok(Value::Null),
                }
            }
            Some(name) => Some(table.column(name.as_str()?)?),
        };
        for grant in context.auth().access_to(&table)?.on_column(&authority, position) {
            held |= grant.privileges;
            grantable |= grant.grantable;
        }
    }
    answer(&words, COLUMN_PRIVILEGES, held, grantable)
}

fn has_fixed(ex: &Execution, args: &[Value], privilege: &str, is_public: bool) -> Result<Value> {
    let (role, _, words) = question(&ex.context, args)?;
    if let Some(word) = words
        .iter()
        .find(|word| word.strip_suffix(" WITH GRANT OPTION").unwrap_or(word) != privilege)
    {
        return Err(unrecognized(word));
    }
    Ok((ex.context.auth().authority_of(role)?.is_superuser
        || (is_public && words.iter().any(|word| word == privilege)))
    .into())
}

fn explode(ex: &mut Execution, args: &[Value]) -> Result<Rows> {
    let roles = ex.context.auth().roles()?;
    let mut rows = Vec::new();
    for item in args[0].as_array()?.elements() {
        let (grantee, grantor, letters) = parse_acl_item(&roles, item.as_str()?)?;
        for (at, letter) in letters.char_indices() {
            for (name, _) in Privileges::of_letter(letter).iter().flat_map(Privileges::iter_names) {
                rows.push(Ok(vec![
                    grantor.into(),
                    grantee.into(),
                    name.into(),
                    letters[at + 1..].starts_with('*').into(),
                ]));
            }
        }
    }
    Ok(Box::new(rows.into_iter()))
}
