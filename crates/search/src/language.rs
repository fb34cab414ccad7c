//! Dictionaries, which turn a token into a lexeme, and configurations, which choose a dictionary for
//! each kind of token. There is one of each for every language, and `simple`.
//!
//! Their OIDs are stored in rows, so they never change.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::OnceLock;

use rust_stemmers::Algorithm as Snowball2;
use waken_snowball::Algorithm as Snowball3;

use crate::env::Env;
use crate::parser::TokenKind;

/// Names the stemmers and the stop words. An index records it, and is rebuilt when it changes. A
/// test fails if they change while it does not.
pub const STEMMERS: &str = "snowball-1";

/// A longer token is no word of any language, and is not stemmed.
const WORD_BYTES_MAX: usize = 1000;

/// PostgreSQL 18 has the algorithms of a day between Snowball's releases 2 and 3. Each language
/// uses the release that is nearer to that.
#[derive(Clone, Copy)]
enum Stemmer {
    None,
    Two(Snowball2),
    Three(Snowball3),
}

struct Language {
    name: &'static str,
    config: u32,
    dictionary: u32,
    stemmer: Stemmer,
    stop_words: Option<StopWords>,
}

/// NLTK's list for a language code, which began as PostgreSQL's, and the changes that undo its own.
struct StopWords {
    code: &'static str,
    without: &'static str,
    with: &'static str,
}

impl Language {
    const fn new(name: &'static str, config: u32, stemmer: Stemmer) -> Language {
        Language { name, config, dictionary: config - 1, stemmer, stop_words: None }
    }

    const fn stops(
        self,
        code: &'static str,
        without: &'static str,
        with: &'static str,
    ) -> Language {
        Language { stop_words: Some(StopWords { code, without, with }), ..self }
    }
}

const CONTRACTIONS: &str = "ain aren couldn d didn doesn hadn hasn haven isn ll m ma mightn mustn \
                            needn o re shan shouldn ve wasn weren won wouldn y";

#[rustfmt::skip]
static LANGUAGES: [Language; 29] = {
    use Stemmer::{Three, Two};
    [
        Language { dictionary: 3765, ..Language::new("simple", 3748, Stemmer::None) },
        Language::new("english", 13283, Two(Snowball2::English)).stops("en", CONTRACTIONS, ""),
        Language::new("arabic", 13271, Three(Snowball3::Arabic)),
        Language::new("armenian", 13273, Three(Snowball3::Armenian)),
        Language::new("basque", 13275, Three(Snowball3::Basque)),
        Language::new("catalan", 13277, Three(Snowball3::Catalan)),
        Language::new("danish", 13279, Three(Snowball3::Danish)).stops("da", "", ""),
        Language::new("dutch", 13281, Three(Snowball3::DutchPorter)).stops("nl", "", ""),
        Language::new("estonian", 13285, Three(Snowball3::Estonian)),
        Language::new("finnish", 13287, Three(Snowball3::Finnish)).stops("fi", "", ""),
        Language::new("french", 13289, Three(Snowball3::French)).stops("fr", "ils les", ""),
        Language::new("german", 13291, Three(Snowball3::German))
            .stops("de", "dass unsere unserem unseren unseres", "unse unsem unsen unses"),
        Language::new("greek", 13293, Three(Snowball3::Greek)),
        Language::new("hindi", 13295, Three(Snowball3::Hindi)),
        Language::new("hungarian", 13297, Three(Snowball3::Hungarian))
            .stops("hu", "elsõ elõ elõször elõtt õ õk õket", "első elő először előtt ő ők őket"),
        Language::new("indonesian", 13299, Three(Snowball3::Indonesian)),
        Language::new("irish", 13301, Three(Snowball3::Irish)),
        Language::new("italian", 13303, Three(Snowball3::Italian)).stops("it", "", ""),
        Language::new("lithuanian", 13305, Three(Snowball3::Lithuanian)),
        Language::new("norwegian", 13309, Two(Snowball2::Norwegian)).stops("no", "", ""),
        Language::new("portuguese", 13311, Three(Snowball3::Portuguese)).stops("pt", "estar haver ser é", ""),
        Language::new("romanian", 13313, Three(Snowball3::Romanian)),
        Language::new("russian", 13315, Three(Snowball3::Russian)).stops("ru", "", ""),
        Language::new("serbian", 13317, Three(Snowball3::Serbian)),
        Language::new("spanish", 13319, Two(Snowball2::Spanish))
            .stops("es", "vosotras vosotros", "vosostras vosostros"),
        Language::new("swedish", 13321, Two(Snowball2::Swedish)).stops("sv", "", ""),
        Language::new("tamil", 13323, Three(Snowball3::Tamil)),
        Language::new("turkish", 13325, Three(Snowball3::Turkish)).stops("tr", "", ""),
        Language::new("yiddish", 13327, Three(Snowball3::Yiddish)),
    ]
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dictionary(usize);

impl Config {
    pub const SIMPLE: Config = Config(0);
    pub const ENGLISH: Config = Config(1);

    pub fn all() -> impl Iterator<Item = Config> {
        (0..LANGUAGES.len()).map(Config)
    }

    pub fn name(self) -> &'static str {
        LANGUAGES[self.0].name
    }

    pub fn oid(self) -> u32 {
        LANGUAGES[self.0].config
    }

    /// Returns `None` for a kind of token that is no word.
    pub fn dictionary_for(self, kind: TokenKind) -> Option<Dictionary> {
        use TokenKind::*;
        Some(Dictionary(match kind {
            Blank | Tag | Protocol | Entity => return None,
            AsciiWord | AsciiPart | AsciiCompound if matches!(self.name(), "hindi" | "russian") => {
                Config::ENGLISH.0
            }
            AsciiWord | AsciiPart | AsciiCompound | Word | Part | Compound => self.0,
            _ => Config::SIMPLE.0,
        }))
    }
}

impl Dictionary {
    pub fn all() -> impl Iterator<Item = Dictionary> {
        (0..LANGUAGES.len()).map(Dictionary)
    }

    pub fn name(self) -> String {
        self.language().map_or("simple".into(), |language| format!("{language}_stem"))
    }

    pub fn oid(self) -> u32 {
        LANGUAGES[self.0].dictionary
    }

    /// The language that it stems, unless it is `simple`.
    pub fn language(self) -> Option<&'static str> {
        (self.0 != Config::SIMPLE.0).then_some(LANGUAGES[self.0].name)
    }

    pub fn has_stop_words(self) -> bool {
        LANGUAGES[self.0].stop_words.is_some()
    }

    pub(crate) fn stop_words(self) -> &'static HashSet<&'static str> {
        static SETS: [OnceLock<HashSet<&str>>; LANGUAGES.len()] = [const { OnceLock::new() }; _];
        SETS[self.0].get_or_init(|| {
            let Some(StopWords { code, without, with }) = &LANGUAGES[self.0].stop_words else {
                return HashSet::new();
            };
            let is_kept = |word: &&str| {
                !word.contains('\'') && !without.split(' ').any(|other| other == *word)
            };
            stop_words::get(code)
                .iter()
                .copied()
                .filter(is_kept)
                .chain(with.split_whitespace())
                .collect()
        })
    }

    /// Returns `None` for a stop word.
    pub fn lexeme(self, token: &str, env: &dyn Env) -> Option<String> {
        let word = env.lower(token);
        if word.is_empty() || self.stop_words().contains(&*word) {
            return None;
        }
        let stem = match LANGUAGES[self.0].stemmer {
            _ if token.len() > WORD_BYTES_MAX => return Some(word),
            Stemmer::None => return Some(word),
            Stemmer::Two(Snowball2::English) => english_stem(&word),
            Stemmer::Two(algorithm) => rust_stemmers::Stemmer::create(algorithm).stem(&word),
            Stemmer::Three(algorithm) => waken_snowball::stem(algorithm, &word),
        };
        Some(if stem.is_empty() { word } else { stem.into_owned() })
    }
}

/// Adds the one rule that PostgreSQL has beyond release 2: "added" and "erring" keep their doubles.
fn english_stem(word: &str) -> Cow<'_, str> {
    let stem = rust_stemmers::Stemmer::create(Snowball2::English).stem(word);
    match (stem.as_bytes(), word.as_bytes()) {
        ([b'a' | b'e' | b'o', last], [_, _, next, b'e' | b'i', _, ..])
            if last == next && b"bdfgmnprt".contains(last) =>
        {
            word[..3].into()
        }
        _ => stem,
    }
}
