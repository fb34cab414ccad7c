//! Reading the statements that name locales: CREATE DATABASE and those on collations.

use std::collections::HashMap;
use tarn_types::Type;

use pg_query::{Node, protobuf as ast};
use tarn_catalog::{Collation, DatabaseLocale, Name, no_collation};
use tarn_types::{Charset, Error, Locale, LocaleSpec, Provider, Result, bail, err, language_tag};

use crate::binder::Binder;
use crate::command::{CollationDdl, Ddl, RoleRef};
use crate::parse::{child, contents, flag, option_text, options};

impl Binder<'_> {
    pub(super) fn create_collation(&self, define: &ast::DefineStmt) -> Result<CollationDdl> {
        let mut given = HashMap::new();
        let mut is_deterministic = true;
        let mut model = None;
        for option in options(&define.definition) {
            match option? {
                ("from", option) if define.definition.len() == 1 => {
                    model = Some(self.collation_name(child(&option.arg)?)?);
                }
                ("deterministic", option) => {
                    is_deterministic = Type::BOOL
                        .parse(&option_text(option)?, self.env)
                        .map_or_else(|_| flag(option), |truth| truth.as_bool())?
                }
                ("rules", _) => return Err(Error::unsupported("RULES for a collation")),
                (
                    name @ ("provider" | "locale" | "lc_collate" | "lc_ctype" | "version"),
                    option,
                ) => {
                    if given.insert(name, option_text(option)?).is_some() {
                        bail!(SYNTAX_ERROR, "conflicting or redundant options");
                    }
                }
                (name, _) => bail!(SYNTAX_ERROR, "collation attribute \"{name}\" not recognized"),
            }
        }
        let spec = match model {
            Some(name) => match self
                .env
                .catalog()
                .find_collation(&name)?
                .ok_or_else(|| no_collation(&name))?
            {
                found if found.oid == Collation::DEFAULT_OID => {
                    bail!(INVALID_OBJECT_DEFINITION, "collation \"default\" cannot be copied")
                }
                found => found.spec,
            },
            None => {
                let provider =
                    given.get("provider").map_or(Ok(Provider::Libc), |name| provider(name))?;
                let named = |part: &str| {
                    let part = if provider == Provider::Libc { part } else { "locale" };
                    let missing = || {
                        err!(INVALID_OBJECT_DEFINITION, "parameter \"{part}\" must be specified")
                    };
                    standard_name(
                        provider,
                        given.get(part).or(given.get("locale")).ok_or_else(missing)?,
                    )
                };
                LocaleSpec {
                    provider,
                    collate: named("lc_collate")?,
                    ctype: named("lc_ctype")?,
                    is_deterministic,
                }
            }
        };
        Locale::new(&spec)?;
        let name = self.object_name(&define.defnames)?;
        Ok(CollationDdl::Create { name, spec, if_not_exists: define.if_not_exists })
    }

    pub(super) fn collation_name(&self, list: &Node) -> Result<Name> {
        self.object_name(&contents!(list, List)?.items)
    }
}

pub(super) fn create_database(create: &ast::CreatedbStmt) -> Result<Ddl> {
    let mut given = HashMap::new();
    for option in options(&create.options) {
        let (name, option) = option?;
        if option.arg.is_none() {
            continue;
        }
        let value = option_text(option)?;
        let is_possible = match name {
            "owner" | "locale" | "lc_collate" | "lc_ctype" | "locale_provider"
            | "builtin_locale" | "icu_locale" => true,
            "encoding" => {
                Charset::named(&value) == Some(Charset::UTF8)
                    || value == Charset::UTF8.number().to_string()
            }
            "template" => matches!(&*value, "template0" | "template1"),
            "tablespace" => value == "pg_default",
            "connection_limit" => value == "-1",
            "allow_connections" => flag(option)?,
            "is_template" => !flag(option)?,
            // There is nothing to copy, by either strategy.
            "strategy" => matches!(&*value.to_lowercase(), "wal_log" | "file_copy"),
            _ => false,
        };
        if !is_possible {
            return Err(Error::unsupported(format_args!(
                "CREATE DATABASE with {name} \"{value}\""
            )));
        }
        if given.insert(name, value).is_some() {
            bail!(SYNTAX_ERROR, "conflicting or redundant options");
        }
    }
    let owner = given.remove("owner").map_or(RoleRef::Current, RoleRef::Named);
    Ok(Ddl::CreateDatabase { name: create.dbname.clone(), owner, locale: database_locale(&given)? })
}

/// A statement that names a locale of the C library and no provider means that library's rules.
fn database_locale(given: &HashMap<&str, String>) -> Result<DatabaseLocale> {
    let named = |part: &str| given.get(part).or(given.get("locale")).map(String::as_str);
    let provider = match given.get("locale_provider") {
        Some(name) => provider(name)?,
        None if named("lc_collate").or(named("lc_ctype")).is_some() => Provider::Libc,
        None => Provider::Builtin,
    };
    for (option, own) in [("icu_locale", Provider::Icu), ("builtin_locale", Provider::Builtin)] {
        if given.contains_key(option) && provider != own {
            bail!(
                INVALID_OBJECT_DEFINITION,
                "{option} cannot be specified with this locale provider"
            );
        }
    }
    let collate = named("lc_collate").unwrap_or("C");
    let ctype = named("lc_ctype").unwrap_or(if provider == Provider::Libc { collate } else { "C" });
    let spec = match provider {
        Provider::Libc => LocaleSpec { ctype: ctype.into(), ..LocaleSpec::new(provider, collate) },
        Provider::Builtin => {
            LocaleSpec::new(provider, named("builtin_locale").unwrap_or("C.UTF-8"))
        }
        Provider::Icu => {
            let missing =
                || err!(INVALID_PARAMETER_VALUE, "LOCALE or ICU_LOCALE must be specified");
            LocaleSpec::new(provider, &language_tag(named("icu_locale").ok_or_else(missing)?)?)
        }
    };
    DatabaseLocale::new(spec, collate, ctype)
}

fn provider(name: &str) -> Result<Provider> {
    match &*name.to_lowercase() {
        "builtin" => Ok(Provider::Builtin),
        "icu" => Ok(Provider::Icu),
        "libc" => Ok(Provider::Libc),
        _ => bail!(INVALID_OBJECT_DEFINITION, "unrecognized collation provider: {name}"),
    }
}

fn standard_name(provider: Provider, name: &str) -> Result<String> {
    if provider == Provider::Icu { language_tag(name) } else { Ok(name.to_owned()) }
}
