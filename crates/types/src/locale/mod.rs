//! Locales: the order of text, its cases and its classes of characters.
//!
//! Values always compare by their bytes. A linguistic order is had by comparing their
//! [sort keys](Locale::sort_key) instead, so indexes, sorts and joins need to know nothing of it.

mod case;
mod class;
mod tag;

use crate::Error;
use crate::Jsonb;
use crate::encoding::key;
use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::{LazyLock, Mutex, PoisonError};

use icu_collator::CollatorBorrowed;
use icu_locale_core::LanguageIdentifier;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub(crate) use self::class::{Ranges, complement};
pub use self::tag::language_tag;
use crate::error::Result;
use crate::size::check_size;
use crate::value::{Value, unpadded};
use crate::{bail, err};

/// Names the tables behind sort keys, cases and classes. An index records it, and is rebuilt when
/// it changes. A test fails if the tables change while it does not.
pub const UNICODE_TABLES: &str = "icu4x-2.4";

/// Whose names and rules a locale has. ICU4X supplies the orders of both `Libc` and `Icu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Provider {
    Builtin,
    Libc,
    Icu,
}

/// A locale as CREATE COLLATION and CREATE DATABASE describe it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LocaleSpec {
    pub provider: Provider,
    /// Names the order.
    pub collate: String,
    /// Names the cases and classes. Only under `Libc` can it differ from `collate`.
    pub ctype: String,
    /// Whether only identical texts are equal.
    pub is_deterministic: bool,
}

/// A handle to a locale's rules, which are never freed.
#[derive(Clone, Copy)]
pub struct Locale(Option<&'static Rules>);

struct Rules {
    spec: LocaleSpec,
    ctype: Ctype,
    language: LanguageIdentifier,
    /// `None` for the order of bytes.
    collator: Option<CollatorBorrowed<'static>>,
}

/// Which characters have cases and classes, and by which rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Ctype {
    #[default]
    Ascii,
    /// Each character maps to one other, and digits and punctuation are as POSIX has them.
    Simple,
    /// A mapping may change the length, as from `ß` to `SS`.
    Full,
    /// As `Full`, with the language's own mappings and with classes by general category.
    Icu,
}

impl LocaleSpec {
    pub fn new(provider: Provider, name: &str) -> LocaleSpec {
        LocaleSpec { provider, collate: name.into(), ctype: name.into(), is_deterministic: true }
    }

    fn rules(&self) -> Result<Rules> {
        let LocaleSpec { provider, collate, ctype, is_deterministic } = self;
        if !is_deterministic && *provider != Provider::Icu {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "nondeterministic collations not supported with this provider"
            );
        }
        let mut rules = Rules {
            spec: self.clone(),
            ctype: Ctype::Ascii,
            language: LanguageIdentifier::UNKNOWN,
            collator: None,
        };
        match provider {
            Provider::Builtin => {
                rules.ctype = match collate.as_str() {
                    "C" => Ctype::Ascii,
                    "C.UTF-8" | "C.UTF8" => Ctype::Simple,
                    "PG_UNICODE_FAST" => Ctype::Full,
                    _ => bail!(
                        WRONG_OBJECT_TYPE,
                        "invalid locale name \"{collate}\" for builtin provider"
                    ),
                };
            }
            Provider::Libc => {
                tag::of_libc_name(ctype)?;
                if !matches!(ctype.as_str(), "C" | "POSIX") {
                    rules.ctype = Ctype::Simple;
                }
                rules.collator =
                    tag::of_libc_name(collate)?.as_ref().map(tag::collator).transpose()?;
            }
            Provider::Icu => {
                let parsed = tag::parse(collate)?;
                rules.ctype = Ctype::Icu;
                rules.collator = Some(tag::collator(&parsed)?);
                rules.language = parsed.id;
            }
        }
        Ok(rules)
    }
}

impl Locale {
    /// The order of bytes, with cases and classes only for ASCII.
    pub const C: Locale = Locale(None);

    pub fn new(spec: &LocaleSpec) -> Result<Locale> {
        static KNOWN: LazyLock<Mutex<HashMap<LocaleSpec, Locale>>> = LazyLock::new(Mutex::default);
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&locale) = known.get(spec) {
            return Ok(locale);
        }
        let rules = spec.rules()?;
        let is_c = rules.ctype == Ctype::Ascii && rules.collator.is_none();
        let locale = Locale((!is_c).then(|| &*Box::leak(Box::new(rules))));
        known.insert(spec.clone(), locale);
        Ok(locale)
    }

    /// Returns whether the order is another than that of bytes.
    #[inline]
    pub fn is_linguistic(self) -> bool {
        self.collator().is_some()
    }

    #[inline]
    pub fn is_deterministic(self) -> bool {
        self.0.is_none_or(|rules| rules.spec.is_deterministic)
    }

    #[inline]
    pub(crate) fn ctype(self) -> Ctype {
        self.0.map_or(Ctype::Ascii, |rules| rules.ctype)
    }

    #[inline]
    fn collator(self) -> Option<&'static CollatorBorrowed<'static>> {
        self.0?.collator.as_ref()
    }

    /// Returns a value that compares as `value` does in this locale. Each text in it becomes a
    /// `bytea`. Sort keys are stored in indexes.
    pub fn sort_key(self, value: &Value) -> Result<Cow<'_, Value>> {
        let Some(collator) = self.collator() else { return Ok(Cow::Borrowed(value)) };
        let text = match value {
            Value::Text(text) => text,
            Value::Char(text) => unpadded(text),
            Value::Caseless(caseless) => &caseless.lower,
            Value::Array(array) => {
                let key = |element| self.sort_key(&element).map(Cow::into_owned);
                return array.map(key).map(Cow::Owned);
            }
            Value::Jsonb(document) => {
                let mut key = Vec::new();
                key::encode(
                    &Value::Jsonb(self.collated_json(document)?.into()),
                    key::Order::ASCENDING,
                    &mut key,
                );
                return Ok(Cow::Owned(key.into()));
            }
            Value::Record(record) => {
                let keys =
                    record.values().iter().map(|field| Ok(self.sort_key(field)?.into_owned()));
                return Ok(Cow::Owned(record.with_values(keys.collect::<Result<_>>()?)?.into()));
            }
            _ => return Ok(Cow::Borrowed(value)),
        };
        // A key takes several times the bytes of its text.
        check_size(text.len().saturating_mul(KEY_GROWTH))?;
        let mut key = Vec::with_capacity(KEY_GROWTH * text.len());
        let Ok(()) = collator.write_sort_key_to(text, &mut key);
        if self.is_deterministic() {
            // Texts that the language takes for equal go by their bytes.
            key.push(0);
            key.extend(text.as_bytes());
        }
        Ok(Cow::Owned(key.into()))
    }

    /// Replaces each string of a document with its sort key. The members keep their places.
    fn collated_json(self, document: &Jsonb) -> Result<Jsonb> {
        let text = |text: &str| {
            Ok::<_, Error>(
                self.sort_key(&text.into())?.as_bytes()?.iter().copied().map(char::from).collect(),
            )
        };
        Ok(match document {
            Jsonb::String(string) => Jsonb::String(text(string)?),
            Jsonb::Array(elements) => Jsonb::Array(
                elements
                    .iter()
                    .map(|element| self.collated_json(element))
                    .collect::<Result<_>>()?,
            ),
            Jsonb::Object(members) => Jsonb::Object(
                members
                    .iter()
                    .map(|(name, value)| Ok((text(name)?, self.collated_json(value)?)))
                    .collect::<Result<_>>()?,
            ),
            scalar => scalar.clone(),
        })
    }

    /// Returns a value that is equal to another's exactly if the two are equal in this locale.
    pub fn equality_key(self, value: &Value) -> Result<Cow<'_, Value>> {
        if self.is_deterministic() { Ok(Cow::Borrowed(value)) } else { self.sort_key(value) }
    }

    /// Returns the lengths of the starts of `text` that equal `wanted`, shortest first.
    pub(crate) fn equal_starts<'a>(
        self,
        text: &'a str,
        wanted: &'a str,
    ) -> impl Iterator<Item = usize> {
        // No start is looked for beyond this, which bounds the time for each place in a text.
        let reach = EXPANSION_MAX * (wanted.len() + 1);
        let ends = (0..=text.len().min(reach)).filter(|&end| text.is_char_boundary(end));
        ends.filter(move |&end| match self.collator() {
            Some(collator) => collator.compare(&text[..end], wanted).is_eq(),
            None => text[..end] == *wanted,
        })
    }

    /// Finds the first, and there the longest, part of `text` that equals `wanted`.
    pub(crate) fn find(
        self,
        text: &str,
        wanted: &str,
        check: impl Fn() -> Result<()>,
    ) -> Result<Option<Range<usize>>> {
        if self.is_deterministic() || wanted.is_empty() {
            return Ok(text.find(wanted).map(|start| start..start + wanted.len()));
        }
        for (start, _) in text.char_indices() {
            check()?;
            if let Some(length @ 1..) = self.equal_starts(&text[start..], wanted).last() {
                return Ok(Some(start..start + length));
            }
        }
        Ok(None)
    }

    pub(crate) fn require_deterministic(self, purpose: &str) -> Result<()> {
        match self.is_deterministic() {
            true => Ok(()),
            false => Err(err!(
                FEATURE_NOT_SUPPORTED,
                "nondeterministic collations are not supported for {purpose}"
            )),
        }
    }
}

const KEY_GROWTH: usize = 4;

/// How many times longer than a text another that equals it is taken to be, at most.
const EXPANSION_MAX: usize = 32;

impl PartialEq for Locale {
    fn eq(&self, other: &Locale) -> bool {
        self.0.map(std::ptr::from_ref) == other.0.map(std::ptr::from_ref)
    }
}

impl Eq for Locale {}

impl std::hash::Hash for Locale {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.map(std::ptr::from_ref).hash(state);
    }
}

impl std::fmt::Debug for Locale {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.0.map_or("C", |rules| &rules.spec.collate))
    }
}

impl Serialize for Locale {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.map(|rules| &rules.spec).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Locale {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Locale, D::Error> {
        let spec = Option::<LocaleSpec>::deserialize(deserializer)?;
        spec.map_or(Ok(Locale::C), |spec| Locale::new(&spec).map_err(serde::de::Error::custom))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tables_are_those_that_indexes_were_made_with() {
        let mut digest = crc32fast::Hasher::new();
        for name in ["und", "sv", "de-u-co-phonebk", "tr", "zh", "ja"] {
            let locale = Locale::new(&LocaleSpec::new(Provider::Icu, name)).unwrap();
            let text: String =
                ('!'..'\u{600}').chain(('\u{600}'..'\u{20000}').step_by(37)).collect();
            digest.update(locale.lower(&text).unwrap().as_bytes());
            digest.update(locale.upper(&text).unwrap().as_bytes());
            digest.update(locale.sort_key(&text.into()).unwrap().as_bytes().unwrap());
        }
        digest.update(format!("{:?}", Ctype::Simple.class("alpha")).as_bytes());
        assert_eq!((UNICODE_TABLES, digest.finalize()), ("icu4x-2.4", 2112577261));
    }
}
