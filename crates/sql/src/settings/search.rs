//! The settings of text search and of `pg_trgm`.

use tarn_types::{Config, Similarity};

use super::Settings;
use super::definitions::index_of;

impl Settings {
    pub fn text_search_config(&self) -> Config {
        let setting = &self.current().built_in[const { index_of("default_text_search_config") }];
        let name = setting.text().trim_start_matches("pg_catalog.");
        Config::all().find(|config| config.name() == name).unwrap_or(Config::ENGLISH)
    }

    pub fn threshold(&self, similarity: Similarity) -> f64 {
        let index = match similarity {
            Similarity::Whole => const { index_of("pg_trgm.similarity_threshold") },
            Similarity::Word => const { index_of("pg_trgm.word_similarity_threshold") },
            Similarity::StrictWord => {
                const { index_of("pg_trgm.strict_word_similarity_threshold") }
            }
        };
        self.current().built_in[index].text().parse().unwrap_or_default()
    }
}
