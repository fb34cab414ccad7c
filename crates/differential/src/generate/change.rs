//! Statements that write. Rows are matched by id, so that none is changed twice.

use super::from::Relation;
use super::query::Query;
use super::tables::TAME_TABLES;
use super::{Case, Generator, list};
use crate::grammar::Type;

/// Writes a statement on the named table, as `t`, up to its RETURNING.
type Change<'a> = fn(&mut Generator<'a>, &str) -> String;

impl<'a> Generator<'a> {
    pub(super) fn changing(&mut self, case: &mut Case, change: Change<'a>) {
        let (table, _) = self.pick(&TAME_TABLES);
        let statement = self.returning(table, change).sql;
        self.verify(case, table, statement);
    }

    pub(super) fn writing_with(&mut self, case: &mut Case) {
        let (table, _) = self.pick(&TAME_TABLES);
        let change = self.pick::<Change>(&[Self::insert, Self::update, Self::delete, Self::merge]);
        let Query { sql, types } = self.returning(table, change);
        let statement = format!("WITH {} AS ({sql}) {}", self.name(&types), self.plain(None).sql);
        self.verify(case, table, statement);
    }

    /// Reads the table after the statement, whole and through an index.
    fn verify(&mut self, case: &mut Case, table: &str, statement: String) {
        let ty = self.ordered_type();
        let lookup = format!("SELECT id FROM {table} WHERE c_{ty} >= {}", self.literal(ty));
        case.setup.push(format!("LOCK {table}"));
        case.queries.extend([statement, format!("TABLE {table}"), lookup]);
    }

    fn returning(&mut self, table: &str, change: Change<'a>) -> Query {
        let statement = change(self, table);
        let row = self.pick(&["t", "t", "t", "old", "new"]);
        let (targets, types) = self.within(self.table_columns(row), |g| g.targets(None));
        Query { sql: format!("{statement} RETURNING {}", list(targets)), types }
    }

    pub(super) fn insert(&mut self, table: &str) -> String {
        let from = self.table();
        let (names, types) = self.some_columns();
        let id = from.columns[0].sql.clone();
        let shift = self.random.usize(..20);
        let (values, filter) =
            self.within(from.columns, |g| (g.targets(Some(&types)).0, g.filter(50)));
        let columns = [self.table_columns("t"), self.table_columns("excluded")].concat();
        let action = match self.chance(30) {
            true => "NOTHING".into(),
            false => {
                self.within(columns, |g| format!("UPDATE SET {}{}", g.assignments(), g.filter(40)))
            }
        };
        format!(
            "INSERT INTO {table} AS t (id, {names}) SELECT {id} + {shift}, {} FROM {}{filter} \
             ON CONFLICT (id) DO {action}",
            list(values),
            from.sql
        )
    }

    pub(super) fn update(&mut self, table: &str) -> String {
        self.with_source("FROM", |g| format!("UPDATE {table} t SET {}", g.assignments()))
    }

    pub(super) fn delete(&mut self, table: &str) -> String {
        self.with_source("USING", |_| format!("DELETE FROM {table} t"))
    }

    fn with_source(&mut self, keyword: &str, head: impl FnOnce(&mut Self) -> String) -> String {
        let target = self.table_columns("t");
        if self.chance(40) {
            return self.within(target, |g| head(g) + &g.filter(80));
        }
        let (source, link) = self.source();
        self.within([target, source.columns].concat(), |g| {
            format!("{} {keyword} {} WHERE {link} AND {}", head(g), source.sql, g.condition())
        })
    }

    pub(super) fn merge(&mut self, table: &str) -> String {
        let (source, link) = self.source();
        let target = self.table_columns("t");
        let changes = |g: &mut Self, when: &str| {
            let condition = g.condition();
            let first = g.pick(&["DELETE", "DO NOTHING"]);
            let first = g.maybe(60, |_| format!(" WHEN {when} AND {condition} THEN {first}"));
            format!("{first} WHEN {when} THEN UPDATE SET {}", g.assignments())
        };
        let both = [&target[..], &source.columns].concat();
        let matched = self.within(both, |g| changes(g, "MATCHED"));
        let lone = self.maybe(40, |g| g.within(target, |g| changes(g, "NOT MATCHED BY SOURCE")));
        let new = self.maybe(70, |g| {
            let (names, types) = g.some_columns();
            let values = list(g.within(source.columns.clone(), |g| g.targets(Some(&types)).0));
            let id = &source.columns[0].sql;
            format!(" WHEN NOT MATCHED THEN INSERT (id, {names}) VALUES ({id} + 100, {values})")
        });
        format!("MERGE INTO {table} t USING {} ON {link}{matched}{new}{lone}", source.sql)
    }

    fn source(&mut self) -> (Relation, String) {
        let source = self.table();
        let link = format!("t.id = {} + {}", source.columns[0].sql, self.random.usize(..4));
        (source, link)
    }

    fn assignments(&mut self) -> String {
        let (names, types) = self.some_columns();
        let (values, _) = self.targets(Some(&types));
        match self.chance(25) {
            true => format!("({names}) = ROW({})", list(values)),
            false => list(types.iter().zip(values).map(|(ty, value)| format!("c_{ty} = {value}"))),
        }
    }

    fn some_columns(&mut self) -> (String, Vec<Type>) {
        let mut types = self.some(3, Self::ordered_type);
        types.sort();
        types.dedup();
        (list(types.iter().map(|ty| format!("c_{ty}"))), types)
    }
}
