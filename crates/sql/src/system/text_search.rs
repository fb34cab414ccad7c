//! The system tables that list the configurations and dictionaries of text search.

use tarn_catalog::{Catalog, Oid};
use tarn_types::{Config, Dictionary, Result, TokenKind, UNACCENT_DICTIONARY, bail};

use crate::exec::Request;

const DEFAULT_PARSER: u32 = 3722;
const SIMPLE_TEMPLATE: u32 = 3727;
const SNOWBALL_TEMPLATE: u32 = 13269;
pub(super) const UNACCENT_TEMPLATE: u32 = UNACCENT_DICTIONARY - 1;
pub(super) const UNACCENT: &str = "unaccent";

system_table!(PG_TS_CONFIG: Table pg_ts_config 3602, for config in configs {
    oid: OID = config.oid(),
    cfgname: NAME = config.name(),
    cfgnamespace: OID = Oid::PG_CATALOG,
    cfgowner: OID = Oid::POSTGRES_ROLE,
    cfgparser: OID = DEFAULT_PARSER,
});

fn configs(_: &Request) -> Result<impl Iterator<Item = Config>> {
    Ok(Config::all())
}

system_table!(PG_TS_CONFIG_MAP: Table pg_ts_config_map 3603, for (config, kind, dictionary) in mappings {
    mapcfg: OID = config.oid(),
    maptokentype: INT4 = kind.id(),
    mapseqno: INT4 = 1,
    mapdict: OID = dictionary.oid(),
});

fn mappings(_: &Request) -> Result<impl Iterator<Item = (Config, TokenKind, Dictionary)>> {
    Ok(Config::all().flat_map(|config| {
        TokenKind::ALL
            .iter()
            .filter_map(move |&kind| Some((config, kind, config.dictionary_for(kind)?)))
    }))
}

struct ListedDictionary {
    oid: u32,
    name: String,
    schema: Oid,
    template: u32,
    options: Option<String>,
}

system_table!(PG_TS_DICT: Table pg_ts_dict 3600, for dictionary in listed_dictionaries {
    oid: OID = dictionary.oid,
    dictname: NAME = dictionary.name,
    dictnamespace: OID = dictionary.schema,
    dictowner: OID = Oid::POSTGRES_ROLE,
    dicttemplate: OID = dictionary.template,
    dictinitoption: TEXT = dictionary.options,
});

fn listed_dictionaries(request: &Request) -> Result<Vec<ListedDictionary>> {
    Ok(dictionaries(request.stored().extension(UNACCENT)?.map(|extension| extension.schema)))
}

/// `unaccent` is the schema of that extension, if the database has it.
fn dictionaries(unaccent: Option<Oid>) -> Vec<ListedDictionary> {
    let built_in = Dictionary::all().map(|dictionary| ListedDictionary {
        oid: dictionary.oid(),
        name: dictionary.name(),
        schema: Oid::PG_CATALOG,
        template: dictionary.language().map_or(SIMPLE_TEMPLATE, |_| SNOWBALL_TEMPLATE),
        options: dictionary.language().map(|language| match dictionary.has_stop_words() {
            true => format!("language = '{language}', stopwords = '{language}'"),
            false => format!("language = '{language}'"),
        }),
    });
    let of_extension = unaccent.map(|schema| ListedDictionary {
        oid: UNACCENT_DICTIONARY,
        name: UNACCENT.into(),
        schema,
        template: UNACCENT_TEMPLATE,
        options: Some("rules = 'unaccent'".into()),
    });
    built_in.chain(of_extension).collect()
}

pub(super) fn dictionary_name(catalog: Catalog, oid: Oid) -> Result<Option<String>> {
    if oid.0 == UNACCENT_DICTIONARY {
        let extension = catalog.newest().extension(UNACCENT)?;
        return extension.map(|extension| catalog.member_name(&extension, UNACCENT)).transpose();
    }
    Ok(Dictionary::all().find(|dictionary| dictionary.oid() == oid.0).map(Dictionary::name))
}

pub(super) fn dictionary_oid(catalog: Catalog, text: &str) -> Result<Oid> {
    let name = catalog.parse_name(text)?;
    let schemas = catalog.schemas_for(&name)?;
    let all = dictionaries(catalog.newest().extension(UNACCENT)?.map(|extension| extension.schema));
    match all.iter().find(|known| known.name == name.name && schemas.contains(&known.schema)) {
        Some(dictionary) => Ok(Oid(dictionary.oid)),
        None => bail!(UNDEFINED_OBJECT, "text search dictionary \"{name}\" does not exist"),
    }
}

system_table!(PG_TS_PARSER: Table pg_ts_parser 3601, for (oid, name) in parsers {
    oid: OID = oid,
    prsname: NAME = name,
    prsnamespace: OID = Oid::PG_CATALOG,
    prsstart: REGPROC = 0,
    prstoken: REGPROC = 0,
    prsend: REGPROC = 0,
    prsheadline: REGPROC = 0,
    prslextype: REGPROC = 0,
});

fn parsers(_: &Request) -> Result<[(u32, &'static str); 1]> {
    Ok([(DEFAULT_PARSER, "default")])
}

system_table!(PG_TS_TEMPLATE: Table pg_ts_template 3764, for (oid, name, schema) in templates {
    oid: OID = oid,
    tmplname: NAME = name,
    tmplnamespace: OID = schema,
    tmplinit: REGPROC = 0,
    tmpllexize: REGPROC = 0,
});

fn templates(request: &Request) -> Result<Vec<(u32, &'static str, Oid)>> {
    let mut all = vec![
        (SIMPLE_TEMPLATE, "simple", Oid::PG_CATALOG),
        (SNOWBALL_TEMPLATE, "snowball", Oid::PG_CATALOG),
    ];
    let unaccent = request.stored().extension(UNACCENT)?;
    all.extend(unaccent.map(|extension| (UNACCENT_TEMPLATE, UNACCENT, extension.schema)));
    Ok(all)
}

/// Returns whether the search path finds an object of text search, if there is one with the OID.
pub(crate) fn is_search_object_visible(catalog: Catalog, oid: Oid) -> Result<Option<bool>> {
    let dictionary = if oid.0 == UNACCENT_TEMPLATE { Oid(UNACCENT_DICTIONARY) } else { oid };
    let is_built_in = [DEFAULT_PARSER, SIMPLE_TEMPLATE, SNOWBALL_TEMPLATE].contains(&oid.0)
        || Config::all().any(|config| config.oid() == oid.0);
    let name = dictionary_name(catalog, dictionary)?;
    Ok(name.map(|name| !name.contains('.')).or(is_built_in.then_some(true)))
}
