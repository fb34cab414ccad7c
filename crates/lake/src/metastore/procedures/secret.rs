//! The procedures for S3's keys, which AXE has in the schema `duckdb`.

use tarn_sql::lake::Host;
use tarn_types::{Error, Result, Type, Value, bail, err};

use crate::lake::Lake;
use crate::storage::s3::route::AccessKeys;
use crate::storage::secrets::Secret;

pub const COLUMNS: &[(&str, Type)] = &[
    ("name", Type::TEXT),
    ("scope", Type::TEXT),
    ("provider", Type::TEXT),
    ("region", Type::TEXT),
    ("endpoint", Type::TEXT),
];

const GIVEN: &str = "config";
const SEARCHED: &str = "credential_chain";

/// Replaces the secret that has the same scope, and returns the name.
pub fn create(host: &Host, args: &[Value]) -> Result<Value> {
    host.require_writable("duckdb.create_simple_secret()")?;
    let args: Vec<_> = args.iter().map(Value::as_str).collect::<Result<_>>()?;
    let [ty, id, secret, token, region, style, provider, endpoint, scope, validation, use_ssl] =
        args[..]
    else {
        return Err(Error::internal("a secret has 11 parts"));
    };
    let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    // The message leaves the value out, since arguments in the wrong order would put a key in it.
    let invalid = |name, choices| err!(INVALID_PARAMETER_VALUE, "{name} must be {choices}");
    if !ty.eq_ignore_ascii_case("s3") {
        return Err(Error::unsupported("a secret of another type than S3"));
    }
    if !matches!(validation, "" | "none") {
        return Err(Error::unsupported("validation of a secret"));
    }
    let keys = match (provider, given(id).zip(given(secret))) {
        ("" | GIVEN, Some((id, secret))) => {
            Some(AccessKeys { id, secret, session_token: given(token) })
        }
        ("" | GIVEN, None) => bail!(INVALID_PARAMETER_VALUE, "a secret needs key_id and secret"),
        (SEARCHED, None) => None,
        _ => return Err(invalid("provider", "config, or credential_chain with no keys")),
    };
    let is_path_style = match style {
        "" => None,
        "path" | "vhost" => Some(style == "path"),
        _ => return Err(invalid("url_style", "path or vhost")),
    };
    let scheme = match given(use_ssl).map(|text| Type::BOOL.parse(&text, host.env())) {
        None | Some(Ok(Value::Bool(true))) => "https",
        Some(Ok(_)) => "http",
        Some(Err(_)) => return Err(invalid("use_ssl", "true or false")),
    };
    if !scope.is_empty() && !scope.starts_with("s3://") {
        return Err(invalid("scope", "the start of a URI, such as s3://bucket/"));
    }
    let endpoint = given(endpoint).map(|address| {
        if address.contains("://") { address } else { format!("{scheme}://{address}") }
    });
    Lake::of(host)?.folders.secrets.edit(|all| {
        all.retain(|other| other.scope != scope);
        let names = (0..).map(|n| {
            format!("simple_s3_secret{}", if n > 0 { format!("_{n}") } else { "".into() })
        });
        let name = names
            .into_iter()
            .find(|name| all.iter().all(|other| other.name != *name))
            .unwrap_or_default();
        let scope = scope.to_owned();
        let region = given(region);
        all.push(Secret { name: name.clone(), scope, keys, region, endpoint, is_path_style });
        Ok(name.into())
    })
}

pub fn remove(host: &Host, args: &[Value]) -> Result<()> {
    host.require_writable("duckdb.drop_simple_secret()")?;
    let name = args[0].as_str()?;
    Lake::of(host)?.folders.secrets.edit(|all| {
        let found = all.iter().position(|secret| secret.name == name);
        all.remove(
            found.ok_or_else(|| err!(UNDEFINED_OBJECT, "secret \"{name}\" does not exist"))?,
        );
        Ok(())
    })
}

pub fn rows(host: &Host) -> Result<Vec<Vec<Value>>> {
    let row = |secret: Secret| {
        let provider = if secret.keys.is_some() { GIVEN } else { SEARCHED };
        vec![
            secret.name.into(),
            secret.scope.into(),
            provider.into(),
            secret.region.into(),
            secret.endpoint.into(),
        ]
    };
    Ok(Lake::of(host)?.folders.secrets.list().into_iter().map(row).collect())
}
