//! The names of locales: BCP 47 tags, ICU's older names, and those of C libraries.

use icu_collator::CollatorBorrowed;
use icu_collator::options::{AlternateHandling, CaseLevel, CollatorOptions, MaxVariable, Strength};
use icu_locale_core::Locale as Tag;

use crate::err;
use crate::error::{Error, Result};

/// The keywords of a name such as `de@collation=phonebook`, with their keys in a tag.
const KEYWORDS: [(&str, &str); 8] = [
    ("colalternate", "ka"),
    ("colbackwards", "kb"),
    ("colcasefirst", "kf"),
    ("colcaselevel", "kc"),
    ("collation", "co"),
    ("colnormalization", "kk"),
    ("colnumeric", "kn"),
    ("colstrength", "ks"),
];

const VALUES: [(&str, &str); 11] = [
    ("dictionary", "dict"),
    ("identical", "identic"),
    ("no", "false"),
    ("non-ignorable", "noignore"),
    ("phonebook", "phonebk"),
    ("primary", "level1"),
    ("quaternary", "level4"),
    ("secondary", "level2"),
    ("tertiary", "level3"),
    ("traditional", "trad"),
    ("yes", "true"),
];

/// Returns the standard form of an ICU locale's name.
pub fn language_tag(name: &str) -> Result<String> {
    Ok(parse(name)?.to_string())
}

pub(super) fn parse(name: &str) -> Result<Tag> {
    let (language, keywords) = name.split_once('@').unwrap_or((name, ""));
    let mut tag = match language.split('.').next().unwrap_or_default() {
        "" | "root" => "und".to_owned(),
        language => language.replace('_', "-"),
    };
    for (position, keyword) in keywords.split_terminator(';').enumerate() {
        let keyword = keyword.to_ascii_lowercase();
        let (key, value) = keyword.split_once('=').ok_or_else(|| invalid(name))?;
        tag += if position == 0 { "-u" } else { "" };
        tag += &format!("-{}-{}", shortened(&KEYWORDS, key), shortened(&VALUES, value));
    }
    Tag::try_from_str(&tag).map_err(|_| invalid(name))
}

fn shortened<'a>(table: &[(&str, &'a str)], word: &'a str) -> &'a str {
    table.iter().find(|(long, _)| *long == word).map_or(word, |(_, short)| short)
}

/// Reads a name such as `en_US.UTF-8`. Returns `None` for one that sorts by bytes.
pub(super) fn of_libc_name(name: &str) -> Result<Option<Tag>> {
    let (language, encoding) = name.split_once('.').unwrap_or((name, "utf8"));
    if !["utf8", "utf-8"].contains(&&*encoding.to_ascii_lowercase()) {
        return Err(err!(
            INVALID_PARAMETER_VALUE,
            "encoding \"UTF8\" does not match locale \"{name}\""
        ));
    }
    match language {
        "C" | "POSIX" => Ok(None),
        _ if !language.contains(['_', '-']) => Err(invalid(name)),
        _ => parse(language).map(Some).map_err(|_| invalid(name)),
    }
}

pub(super) fn collator(tag: &Tag) -> Result<CollatorBorrowed<'static>> {
    let mut options = CollatorOptions::default();
    for (key, value) in tag.extensions.unicode.keywords.iter() {
        match (key.as_str(), value.to_string().as_str()) {
            ("ks", "level1") => options.strength = Some(Strength::Primary),
            ("ks", "level2") => options.strength = Some(Strength::Secondary),
            ("ks", "level3") => options.strength = Some(Strength::Tertiary),
            ("ks", "level4") => options.strength = Some(Strength::Quaternary),
            ("ks", "identic") => options.strength = Some(Strength::Identical),
            ("ka", "shifted") => options.alternate_handling = Some(AlternateHandling::Shifted),
            ("ka", "noignore") => {
                options.alternate_handling = Some(AlternateHandling::NonIgnorable)
            }
            ("kc", "" | "true") => options.case_level = Some(CaseLevel::On),
            ("kc", "false") => options.case_level = Some(CaseLevel::Off),
            ("kv", "space") => options.max_variable = Some(MaxVariable::Space),
            ("kv", "punct") => options.max_variable = Some(MaxVariable::Punctuation),
            ("kv", "symbol") => options.max_variable = Some(MaxVariable::Symbol),
            ("kv", "currency") => options.max_variable = Some(MaxVariable::Currency),
            // The collator reads these from the tag, and it always normalizes.
            ("kf", "upper" | "lower" | "false") | ("kn" | "kk", "" | "true" | "false") => {}
            ("kb", "false") => {}
            ("kb" | "kr", _) => {
                return Err(Error::unsupported(format_args!("the collation setting \"{key}\"")));
            }
            (key, _) if key.starts_with('k') => return Err(invalid(&tag.to_string())),
            _ => {}
        }
    }
    CollatorBorrowed::try_new(tag.into(), options).map_err(|_| invalid(&tag.to_string()))
}

fn invalid(name: &str) -> Error {
    err!(INVALID_PARAMETER_VALUE, "invalid locale name: \"{name}\"")
}
