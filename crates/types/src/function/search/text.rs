//! The functions that find the words in text, or in the strings of JSON.

use std::borrow::Cow;

use tarn_search::{Dictionary, Document, HeadlineOptions, QueryStyle, Token, TokenKind, Vector};

use super::{Q, V, records};
use crate::error::Result;
use crate::function::{Call, Function, Registry, Rows};
use crate::json::{Document as _, JsonText};
use crate::search::{Config, UNACCENT_DICTIONARY, config_with, in_session};
use crate::size::check_size;
use crate::ty::Type as T;
use crate::value::{JsonKind, Jsonb, Value};
use crate::{bail, err};

const DEFAULT_PARSER: i64 = 3722;

const TOKEN_COLUMNS: &[(&str, T)] = &[("tokid", T::INT4), ("token", T::TEXT)];
const KIND_COLUMNS: &[(&str, T)] =
    &[("tokid", T::INT4), ("alias", T::TEXT), ("description", T::TEXT)];
const DEBUG_COLUMNS: &[(&str, T)] = &[
    ("alias", T::TEXT),
    ("description", T::TEXT),
    ("token", T::TEXT),
    ("dictionaries", T::REGDICTIONARY_ARRAY),
    ("dictionary", T::REGDICTIONARY),
    ("lexemes", T::TEXT_ARRAY),
];

pub(super) fn register(r: &mut Registry) {
    for config in [&[][..], &[T::REGCONFIG]] {
        let with = |arguments: &[T]| [config, arguments].concat();
        let mut add = |name, arguments: &[T], returns, body| {
            r.scalar(name, &with(arguments), returns, body).configured();
        };
        add("to_tsquery", &[T::TEXT], Q, |c| query(c, QueryStyle::Operators));
        add("plainto_tsquery", &[T::TEXT], Q, |c| query(c, QueryStyle::Plain));
        add("phraseto_tsquery", &[T::TEXT], Q, |c| query(c, QueryStyle::Phrase));
        add("websearch_to_tsquery", &[T::TEXT], Q, |c| query(c, QueryStyle::WebSearch));
        for ty in [T::TEXT, T::JSON, T::JSONB] {
            add("to_tsvector", &[ty], V, vector);
            add("ts_headline", &[ty, Q], ty, headline);
            add("ts_headline", &[ty, Q, T::TEXT], ty, headline);
        }
        add("json_to_tsvector", &[T::JSON, T::JSONB], V, vector);
        add("jsonb_to_tsvector", &[T::JSONB, T::JSONB], V, vector);
        r.set("ts_debug", &with(&[T::TEXT]), T::RECORD, debug).columns(DEBUG_COLUMNS).stable();
    }
    r.scalar("@@", &[T::TEXT, Q], T::BOOL, matches).stable();
    r.scalar("@@", &[T::TEXT, T::TEXT], T::BOOL, matches).stable();
    r.scalar("get_current_ts_config", &[], T::REGCONFIG, |c| {
        Ok(c.env.text_search_config().oid().into())
    })
    .stable();
    r.scalar("ts_lexize", &[T::REGDICTIONARY, T::TEXT], T::TEXT_ARRAY, lexize);
    for parser in [T::TEXT, T::OID] {
        r.set("ts_parse", &[parser, T::TEXT], T::RECORD, parse).columns(TOKEN_COLUMNS);
        r.set("ts_token_type", &[parser], T::RECORD, token_kinds).columns(KIND_COLUMNS);
    }
}

/// The extension `unaccent`.
pub(in crate::function) fn unaccent(r: &mut Registry) {
    r.scalar("unaccent", &[T::TEXT], T::TEXT, |c| unaccented(c.str(0)?)).stable();
    r.scalar("unaccent", &[T::REGDICTIONARY, T::TEXT], T::TEXT, |c| {
        Ok(match &lexize(c)? {
            Value::Array(lexemes) if let [first] = lexemes.elements() => first.clone(),
            _ => c.args[1].clone(),
        })
    })
    .stable();
}

fn unaccented(text: &str) -> Result<Value> {
    let plain = tarn_search::unaccent(text);
    check_size(plain.len()).map(|()| plain.into())
}

impl Function {
    /// Makes the function stable unless it is given its configuration.
    fn configured(&mut self) -> &mut Function {
        if self.signature.arguments[0] == T::REGCONFIG { self } else { self.stable() }
    }
}

/// Returns the configuration of a call, and the call without it.
fn configured<'a>(call: &Call<'a>) -> Result<(Config, Call<'a>)> {
    if call.types[0] != T::REGCONFIG {
        return Ok((call.env.text_search_config(), *call));
    }
    let rest = Call { args: &call.args[1..], types: &call.types[1..], ..*call };
    Ok((config_with(call.int(0)? as u32)?, rest))
}

fn query(call: &Call, style: QueryStyle) -> Result<Value> {
    let (config, call) = configured(call)?;
    let text = call.str(0)?;
    Value::tsquery(in_session(call.env, |env| config.query(text, style, env))?)
}

fn vector(call: &Call) -> Result<Value> {
    let (config, call) = configured(call)?;
    Value::tsvector(words(config, &call)?)
}

fn words(config: Config, call: &Call) -> Result<Vector<'static>> {
    let mut document = Document::new(config);
    let mut add = |text: &str| in_session(call.env, |env| document.add(text, env));
    if call.types[0] == T::TEXT {
        add(call.str(0)?)?;
    } else {
        let kinds = call
            .optional(1, Value::as_jsonb)?
            .map_or(Ok(vec![Some(JsonKind::String)]), json_kinds)?;
        map_scalars(&call.args[0], |kind, text| {
            if kinds.contains(&kind) { add(text).map(|()| None) } else { Ok(None) }
        })?;
    }
    Ok(document.finish())
}

/// Reads which parts of a document have words. No kind stands for the keys.
fn json_kinds(filter: &Jsonb) -> Result<Vec<Option<JsonKind>>> {
    const ALL: [(&str, Option<JsonKind>); 4] = [
        ("key", None),
        ("string", Some(JsonKind::String)),
        ("numeric", Some(JsonKind::Number)),
        ("boolean", Some(JsonKind::Boolean)),
    ];
    let flags = match filter {
        Jsonb::Object(_) => {
            bail!(INVALID_PARAMETER_VALUE, "wrong flag type, only arrays and scalars are allowed")
        }
        Jsonb::Array(flags) => flags,
        scalar => std::slice::from_ref(scalar),
    };
    let mut kinds = Vec::new();
    for flag in flags {
        let Jsonb::String(flag) = flag else {
            bail!(INVALID_PARAMETER_VALUE, "flag array element is not a string")
        };
        let is_named =
            |name: &str| flag.eq_ignore_ascii_case(name) || flag.eq_ignore_ascii_case("all");
        if !ALL.iter().any(|(name, _)| is_named(name)) {
            bail!(INVALID_PARAMETER_VALUE, "wrong flag in flag array: \"{flag}\"");
        }
        kinds.extend(ALL.iter().filter(|(name, _)| is_named(name)).map(|(_, kind)| *kind));
    }
    Ok(kinds)
}

fn map_scalars(
    document: &Value,
    mut visit: impl FnMut(Option<JsonKind>, &str) -> Result<Option<String>>,
) -> Result<String> {
    let text = match document {
        Value::Jsonb(document) => Cow::Owned(Value::from(document.printed()?)),
        text => Cow::Borrowed(text),
    };
    JsonText::of(&text)?.map_scalars(&mut visit)
}

fn matches(call: &Call) -> Result<Value> {
    let config = call.env.text_search_config();
    let query = match &call.args[1] {
        Value::Text(text) => {
            in_session(call.env, |env| config.query(text, QueryStyle::Plain, env))?
        }
        query => query.as_tsquery()?,
    };
    Ok(query.matches(&words(config, call)?)?.into())
}

fn headline(call: &Call) -> Result<Value> {
    let (config, call) = configured(call)?;
    let query = call.query(1)?;
    let options = HeadlineOptions::parse(call.optional(2, Value::as_str)?.unwrap_or_default())?;
    let headline =
        |text: &str| in_session(call.env, |env| config.headline(text, &query, &options, env));
    let text = match call.types[0] {
        T::TEXT => headline(call.str(0)?)?,
        _ => map_scalars(&call.args[0], |kind, text| {
            (kind == Some(JsonKind::String)).then(|| headline(text)).transpose()
        })?,
    };
    call.types[0].parse(&text, call.env)
}

fn lexemes(dictionary: Dictionary, token: &str, env: &dyn tarn_search::Env) -> Value {
    Value::array(dictionary.lexeme(token, env).into_iter().map(Value::from).collect())
}

fn lexize(call: &Call) -> Result<Value> {
    let oid = call.int(0)? as u32;
    let token = call.str(1)?;
    if oid == UNACCENT_DICTIONARY {
        let plain = unaccented(token)?;
        return Ok((plain != call.args[1]).then(|| Value::array(vec![plain])).into());
    }
    let dictionary = Dictionary::all()
        .find(|dictionary| dictionary.oid() == oid)
        .ok_or_else(|| err!(UNDEFINED_OBJECT, "text search dictionary {oid} does not exist"))?;
    in_session(call.env, |env| Ok(lexemes(dictionary, token, env)))
}

fn require_default_parser(call: &Call) -> Result<()> {
    match &call.args[0] {
        Value::Int(DEFAULT_PARSER) => Ok(()),
        Value::Text(name)
            if matches!(&*name.to_ascii_lowercase(), "default" | "pg_catalog.default") =>
        {
            Ok(())
        }
        other => bail!(
            UNDEFINED_OBJECT,
            "text search parser \"{}\" does not exist",
            call.types[0].to_text(other, call.env)?
        ),
    }
}

fn token_kinds(call: &Call) -> Result<Rows> {
    require_default_parser(call)?;
    let row = |kind: &TokenKind| {
        Ok(vec![kind.id().into(), kind.alias().into(), kind.description().into()])
    };
    records(KIND_COLUMNS, TokenKind::ALL.iter().map(row))
}

fn token_rows(
    call: &Call,
    text: &str,
    columns: &[(&str, T)],
    row: impl Fn(Token, &dyn tarn_search::Env) -> Vec<Value>,
) -> Result<Rows> {
    in_session(call.env, |env| {
        let rows =
            tarn_search::tokens(text, env).map(|token| call.env.check().map(|()| row(token, env)));
        Ok(records(columns, rows))
    })?
}

fn parse(call: &Call) -> Result<Rows> {
    require_default_parser(call)?;
    token_rows(call, call.str(1)?, TOKEN_COLUMNS, |token, _| {
        vec![token.kind.id().into(), token.text.into()]
    })
}

fn debug(call: &Call) -> Result<Rows> {
    let (config, call) = configured(call)?;
    token_rows(&call, call.str(0)?, DEBUG_COLUMNS, |Token { kind, text }, env| {
        let dictionary = config.dictionary_for(kind);
        let oid = dictionary.map(|dictionary| Value::from(dictionary.oid()));
        vec![
            kind.alias().into(),
            kind.description().into(),
            text.into(),
            Value::array(oid.iter().cloned().collect()),
            oid.into(),
            dictionary.map(|dictionary| lexemes(dictionary, text, env)).into(),
        ]
    })
}
