//! The tables. Each has an id and a column of every type.

use super::{Column, Generator, list};

pub(super) const WILD_ROWS: usize = 200;
pub(super) const TAME_TABLES: [(&str, usize); 3] = [("large", 24), ("medium", 14), ("small", 5)];

const TYPES: [&str; 4] = [
    "CREATE TYPE mood AS ENUM ('sad', 'so so', 'ok', 'happy')",
    "CREATE DOMAIN digit AS int4 CHECK (VALUE BETWEEN 0 AND 9)",
    "CREATE DOMAIN word AS varchar(4) NOT NULL",
    "CREATE TYPE pair AS (n int4, label text, mood mood)",
];

const COLLATIONS: [&str; 2] = [
    "CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
    "CREATE COLLATION numbered (provider = icu, locale = 'en-u-kn')",
];

impl Generator<'_> {
    /// The statements that make and fill the tables, whose text has a collation if one is given.
    pub fn tables(&mut self, collation: &str) -> Vec<String> {
        let types = self.grammar.variable("A");
        let collated =
            |ty| if matches!(ty, "text" | "varchar" | "bpchar" | "texts") { collation } else { "" };
        let columns = list(
            types
                .iter()
                .map(|ty| format!("c_{ty} {} {}", self.grammar.sql_name(ty), collated(*ty))),
        );
        let mut statements = Vec::from(COLLATIONS.map(String::from));
        statements.extend(TYPES.map(String::from));
        statements
            .extend(["citext", "hstore", "ltree"].map(|name| format!("CREATE EXTENSION {name}")));
        for (table, count) in TAME_TABLES.into_iter().chain([("wild", WILD_ROWS)]) {
            self.is_wild = table == "wild";
            let rows = list((1..=count).map(|id| {
                let value = |ty| if self.chance(10) { "NULL".into() } else { self.literal(ty) };
                format!("({id}, {})", list(types.iter().copied().map(value)))
            }));
            statements.push(format!("CREATE TABLE {table} (id int4 PRIMARY KEY, {columns})"));
            statements.push(format!("INSERT INTO {table} VALUES {rows}"));
        }
        for table in ["large", "wild"] {
            for ty in self.grammar.variable("T") {
                statements.push(format!("CREATE INDEX ON {table} (c_{ty}{})", self.direction()));
            }
        }
        statements.extend(
            [
                "CREATE INDEX ON medium (c_int4, c_text DESC)",
                "CREATE INDEX ON medium (c_int8) WHERE c_bool",
                "CREATE INDEX ON medium (lower(c_text))",
                "ANALYZE large, medium",
            ]
            .map(Into::into),
        );
        statements
    }

    pub(super) fn table_columns(&self, alias: &str) -> Vec<Column> {
        let typed = self.grammar.variable("A").iter().map(|&ty| (format!("c_{ty}"), ty));
        let all = [("id".to_owned(), "int4")].into_iter().chain(typed);
        all.map(|(name, ty)| Column { sql: format!("{alias}.{name}"), ty, is_plain: true })
            .collect()
    }
}
