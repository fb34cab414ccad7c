//! Changing the case of text.

use icu_casemap::options::TitlecaseOptions;
use icu_casemap::{CaseMapper, CaseMapperBorrowed, TitlecaseMapper};
use icu_locale_core::LanguageIdentifier;
use unicode_segmentation::UnicodeSegmentation;

use super::{Ctype, Locale};
use crate::error::Result;
use crate::size::check_size;

const MAPPER: CaseMapperBorrowed = CaseMapper::new();

impl Ctype {
    pub fn lower(self, c: char) -> char {
        match self == Ctype::Ascii || c.is_ascii() {
            true => c.to_ascii_lowercase(),
            false => MAPPER.simple_lowercase(c),
        }
    }

    pub fn upper(self, c: char) -> char {
        match self == Ctype::Ascii || c.is_ascii() {
            true => c.to_ascii_uppercase(),
            false => MAPPER.simple_uppercase(c),
        }
    }
}

impl Locale {
    pub(crate) fn lower(self, text: &str) -> Result<String> {
        sized(match self.ctype_for(text) {
            Ctype::Ascii => text.to_ascii_lowercase(),
            Ctype::Simple => text.chars().map(|c| Ctype::Simple.lower(c)).collect(),
            Ctype::Full | Ctype::Icu => MAPPER.lowercase_to_string(text, self.language()).into(),
        })
    }

    pub(crate) fn upper(self, text: &str) -> Result<String> {
        sized(match self.ctype_for(text) {
            Ctype::Ascii => text.to_ascii_uppercase(),
            Ctype::Simple => text.chars().map(|c| Ctype::Simple.upper(c)).collect(),
            Ctype::Full | Ctype::Icu => MAPPER.uppercase_to_string(text, self.language()).into(),
        })
    }

    pub(crate) fn casefold(self, text: &str) -> Result<String> {
        let is_turkic = matches!(self.language().language.as_str(), "tr" | "az");
        sized(match self.ctype_for(text) {
            Ctype::Ascii => text.to_ascii_lowercase(),
            Ctype::Simple => text.chars().map(|c| MAPPER.simple_fold(c)).collect(),
            Ctype::Icu if is_turkic => MAPPER.fold_turkic_string(text).into(),
            Ctype::Full | Ctype::Icu => MAPPER.fold_string(text).into(),
        })
    }

    pub(crate) fn initcap(self, text: &str) -> Result<String> {
        let ctype = self.ctype_for(text);
        let title = |word: &str| {
            let options = TitlecaseOptions::default();
            let mapper = TitlecaseMapper::new();
            mapper.titlecase_segment_to_string(word, self.language(), options).into_owned()
        };
        let mut was_in_word = false;
        let mut starts_word = |c: char| {
            let is_in_word = ctype.is_alphanumeric(c);
            !std::mem::replace(&mut was_in_word, is_in_word) && is_in_word
        };
        sized(match ctype {
            Ctype::Ascii | Ctype::Simple => {
                let recase = |c| if starts_word(c) { ctype.upper(c) } else { ctype.lower(c) };
                text.chars().map(recase).collect()
            }
            Ctype::Full => {
                let starts = text.char_indices().filter(|&(_, c)| starts_word(c)).map(|(at, _)| at);
                let mut done = 0;
                let words = starts
                    .chain([text.len()])
                    .map(|end| &text[std::mem::replace(&mut done, end)..end]);
                words.map(title).collect()
            }
            Ctype::Icu => text.split_word_bounds().map(title).collect(),
        })
    }

    /// Returns the simplest rules that do for a text. Only a language has its own cases for ASCII.
    #[inline]
    fn ctype_for(self, text: &str) -> Ctype {
        match self.ctype() {
            Ctype::Simple | Ctype::Full if text.is_ascii() => Ctype::Ascii,
            ctype => ctype,
        }
    }

    fn language(self) -> &'static LanguageIdentifier {
        static ROOT: LanguageIdentifier = LanguageIdentifier::UNKNOWN;
        self.0.map_or(&ROOT, |rules| &rules.language)
    }
}

fn sized(text: String) -> Result<String> {
    check_size(text.len()).map(|()| text)
}
