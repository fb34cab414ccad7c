//! The functions and operators of extensions, and the code of `pgcrypto` and `uuid-ossp`. CREATE
//! EXTENSION gives them names in a schema.

use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use uuid::{Timestamp, Uuid};

use super::{Call, Function, Registry};
use crate::bail;
use crate::charset::utf8;
use crate::crypto::{Digest, cipher, fill_random, password, pgp, random_bytes};
use crate::error::Result;
use crate::resolve::{Resolved, resolve_operator};
use crate::ty::Type as T;
use crate::value::Value;

const RANDOM_BYTES_MAX: usize = 1024;

/// Lists the functions by name. The operators are among them, each named by its symbol.
pub fn extension_functions() -> impl Iterator<Item = &'static Function> {
    static ALL: LazyLock<Vec<Function>> = LazyLock::new(|| {
        let mut all = Vec::new();
        for (name, register) in [
            ("citext", super::citext::register as fn(&mut Registry)),
            ("hstore", super::hstore::register),
            ("ltree", super::ltree::register),
            ("pg_trgm", super::trigram::register),
            ("pgcrypto", pgcrypto),
            ("unaccent", super::search::unaccent),
            ("uuid-ossp", uuid_ossp),
        ] {
            let mut registry = Registry::default();
            register(&mut registry);
            let functions =
                registry.functions.into_values().chain(registry.operators.into_values()).flatten();
            all.extend(functions.map(|function| Function { extension: Some(name), ..function }));
        }
        all.sort_by_key(|function| function.name);
        all
    });
    ALL.iter()
}

/// Returns the operator that an extension has for its own types, if that fits best. Like the
/// equality of groups and keys, it does not depend on the search path.
pub fn operator_of_types(symbol: &str, types: &[T]) -> Option<(&'static Function, Resolved)> {
    let extension = Some(types.iter().find_map(|ty| ty.extension())?);
    let own: Vec<_> = extension_functions()
        .filter(|operator| operator.name == symbol && operator.extension == extension)
        .collect();
    let signatures: Vec<_> = own
        .iter()
        .copied()
        .chain(super::operators(symbol))
        .map(|operator| operator.signature)
        .collect();
    let resolved = resolve_operator(&signatures, types).ok()?;
    Some((own.get(resolved.index)?, resolved))
}

fn pgcrypto(r: &mut Registry) {
    const B: T = T::BYTEA;
    const S: T = T::TEXT;
    for ty in [S, B] {
        r.scalar("digest", &[ty, S], B, |c| Ok(Digest::named(c.str(1)?)?.of(c.octets(0)?).into()));
        r.scalar("hmac", &[ty, ty, S], B, |c| {
            Digest::named(c.str(2)?)?.hmac(c.octets(0)?, c.octets(1)?).map(Value::from)
        });
    }
    r.scalar("crypt", &[S, S], S, |c| password::crypt(c.str(0)?, c.str(1)?).map(Value::from));
    for arguments in [&[S][..], &[S, T::INT4]] {
        r.scalar("gen_salt", arguments, S, |c| {
            password::salt(c.str(0)?, c.optional(1, Value::as_int)?.unwrap_or(0)).map(Value::from)
        })
        .volatile();
    }
    r.scalar("gen_random_bytes", &[T::INT4], B, random).volatile();
    r.scalar("gen_random_uuid", &[], T::UUID, super::uuid::random_uuid).volatile();
    r.scalar("fips_mode", &[], T::BOOL, |_| Ok(false.into())).volatile();

    r.scalar("encrypt", &[B, B, S], B, |c| raw(c, cipher::encrypt));
    r.scalar("decrypt", &[B, B, S], B, |c| raw(c, cipher::decrypt));
    r.scalar("encrypt_iv", &[B, B, B, S], B, |c| raw(c, cipher::encrypt));
    r.scalar("decrypt_iv", &[B, B, B, S], B, |c| raw(c, cipher::decrypt));

    for options in [&[][..], &[S]] {
        let with = |arguments: &[T]| [arguments, options].concat();
        r.scalar("pgp_sym_encrypt", &with(&[S, S]), B, seal).volatile();
        r.scalar("pgp_sym_encrypt_bytea", &with(&[B, S]), B, seal).volatile();
        r.scalar("pgp_sym_decrypt", &with(&[B, S]), S, |c| utf8(&open(c, true)?).map(Value::text));
        r.scalar("pgp_sym_decrypt_bytea", &with(&[B, S]), B, |c| open(c, false).map(Value::from));
        r.missing("pgp_pub_encrypt", &with(&[S, B]), B);
        r.missing("pgp_pub_encrypt_bytea", &with(&[B, B]), B);
        r.missing("pgp_pub_decrypt", &with(&[B, B]), S);
        r.missing("pgp_pub_decrypt_bytea", &with(&[B, B]), B);
    }
    r.missing("pgp_key_id", &[B], S);
    r.scalar("armor", &[B], S, |c| pgp::armor(c.bytes(0)?).map(Value::from));
    r.scalar("dearmor", &[S], B, |c| pgp::dearmor(c.str(0)?).map(Value::from));
}

fn random(call: &Call) -> Result<Value> {
    let Ok(length @ 1..=RANDOM_BYTES_MAX) = usize::try_from(call.int(0)?) else {
        bail!(EXTERNAL_ROUTINE_INVOCATION_EXCEPTION, "Length not in range");
    };
    let mut bytes = vec![0; length];
    fill_random(&mut bytes).map(|()| bytes.into())
}

fn raw(call: &Call, apply: cipher::Operation) -> Result<Value> {
    let last = call.args.len() - 1;
    let vector = if last == 3 { call.bytes(2)? } else { &[] };
    apply(call.bytes(0)?, call.bytes(1)?, vector, call.str(last)?).map(Value::from)
}

fn seal(call: &Call) -> Result<Value> {
    let options = pgp::Options::parse(call.optional(2, Value::as_str)?.unwrap_or_default())?;
    pgp::encrypt(call.octets(0)?, call.types[0] == T::TEXT, call.octets(1)?, &options)
        .map(Value::from)
}

fn open(call: &Call, as_text: bool) -> Result<Vec<u8>> {
    pgp::Options::parse(call.optional(2, Value::as_str)?.unwrap_or_default())?;
    pgp::decrypt(call.bytes(0)?, as_text, call.octets(1)?)
}

fn uuid_ossp(r: &mut Registry) {
    r.scalar("uuid_nil", &[], T::UUID, |_| value(Uuid::nil()));
    r.scalar("uuid_ns_dns", &[], T::UUID, |_| value(Uuid::NAMESPACE_DNS));
    r.scalar("uuid_ns_url", &[], T::UUID, |_| value(Uuid::NAMESPACE_URL));
    r.scalar("uuid_ns_oid", &[], T::UUID, |_| value(Uuid::NAMESPACE_OID));
    r.scalar("uuid_ns_x500", &[], T::UUID, |_| value(Uuid::NAMESPACE_X500));
    for name in ["uuid_generate_v1", "uuid_generate_v1mc"] {
        r.scalar(name, &[], T::UUID, time_based).volatile();
    }
    r.scalar("uuid_generate_v4", &[], T::UUID, super::uuid::random_uuid).volatile();
    r.scalar("uuid_generate_v3", &[T::UUID, T::TEXT], T::UUID, |c| {
        value(Uuid::new_v3(&namespace(c)?, c.octets(1)?))
    })
    .named(&["namespace", "name"]);
    r.scalar("uuid_generate_v5", &[T::UUID, T::TEXT], T::UUID, |c| {
        value(Uuid::new_v5(&namespace(c)?, c.octets(1)?))
    })
    .named(&["namespace", "name"]);
}

fn value(uuid: Uuid) -> Result<Value> {
    Ok(Value::Uuid(uuid.into_bytes()))
}

fn namespace(call: &Call) -> Result<Uuid> {
    call.args[0].as_uuid().map(Uuid::from_bytes)
}

/// The node is always a random multicast address, so no UUID tells which machine made it.
fn time_based(_: &Call) -> Result<Value> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let clock = u16::from_be_bytes(random_bytes()?);
    let mut node: [u8; 6] = random_bytes()?;
    node[0] |= 1;
    value(Uuid::new_v1(
        Timestamp::from_unix_time(now.as_secs(), now.subsec_nanos(), clock.into(), 14),
        &node,
    ))
}
