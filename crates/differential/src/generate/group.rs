//! Aggregates, GROUP BY and grouping sets.

use super::query::{Query, Wanted};
use super::{Column, Generator, list};
use crate::grammar::Type;

impl Generator<'_> {
    pub(super) fn aggregate(&mut self, wanted: Option<Type>) -> Column {
        let section = self.pick(&["aggregates", "sorting aggregates"]);
        self.call(section, wanted)
    }

    /// An aggregate or a window function, of the wanted type if there is one.
    pub(super) fn call(&mut self, section: &'static str, wanted: Option<Type>) -> Column {
        let mut found = wanted.and_then(|ty| self.production_for(section, ty));
        if section == "sorting aggregates" {
            found = found.or_else(|| self.production_for("aggregates", wanted?));
        }
        let wanted = wanted.filter(|_| found.is_some());
        let production = found.unwrap_or_else(|| self.pick(self.grammar.productions(section)));
        // With only outer columns in it, an aggregate would belong to the outer query.
        self.only(self.scopes.last().cloned().unwrap_or_default(), |g| {
            let (mut sql, ty) = g.expand(production, wanted, &mut |g, ty| g.key(ty, 1));
            if section.ends_with("aggregates") && g.chance(20) {
                sql += &format!(" FILTER (WHERE {})", g.condition());
            }
            Column { sql, ty, is_plain: false }
        })
    }

    pub(super) fn grouped(&mut self, wanted: Wanted) -> Query {
        self.group_by(wanted, |g| {
            let keys = match g.chance(80) {
                true => g.some(2, Self::group_key),
                false => Vec::new(),
            };
            let clause = list(keys.iter().map(|key| &key.sql));
            (keys, if clause.is_empty() { "()".into() } else { clause })
        })
    }

    pub(super) fn grouping_sets(&mut self, wanted: Wanted) -> Query {
        self.group_by(wanted, |g| {
            let mut keys = g.some(3, Self::group_key);
            let names: Vec<_> = keys.iter().map(|key| key.sql.clone()).collect();
            let all = list(&names);
            let first = &names[0];
            let rest = list(&names[names.len() / 2..]);
            let clause = match g.random.usize(..5) {
                0 => format!("ROLLUP ({all})"),
                1 => format!("CUBE ({all})"),
                2 => format!("{}{first}, ROLLUP ({all})", g.pick(&["", "DISTINCT "])),
                3 => format!("GROUPING SETS (({all}), ({first}), ())"),
                _ => format!("GROUPING SETS (({first}), CUBE ({rest}))"),
            };
            keys.push(Column { sql: format!("GROUPING({all})"), ty: "int4", is_plain: false });
            (keys, clause)
        })
    }

    /// A column, or an expression that depends on a column.
    fn group_key(&mut self) -> Column {
        let column = self.near_column().expect("every relation has a column with an order");
        match self.production_for("groups", column.ty).filter(|_| self.chance(30)) {
            Some(production) => {
                let (sql, ty) =
                    self.expand(production, Some(column.ty), &mut |_, _| column.sql.clone());
                Column { sql, ty, is_plain: false }
            }
            None => column,
        }
    }

    /// `keys` returns what may be used outside aggregates, and the clause.
    fn group_by(
        &mut self,
        wanted: Wanted,
        keys: impl FnOnce(&mut Self) -> (Vec<Column>, String),
    ) -> Query {
        let from = self.relation();
        let (filter, clause, columns) = self.within(from.columns, |g| {
            let filter = g.filter(30);
            let (mut columns, clause) = keys(g);
            columns.extend(match wanted {
                Some(types) => types.iter().map(|&ty| g.aggregate(Some(ty))).collect(),
                None => g.some(3, |g| g.aggregate(None)),
            });
            (filter, clause, columns)
        });
        self.within(columns.clone(), |g| {
            let (targets, types) = g.showing(&columns, wanted);
            let having = g.maybe(20, |g| format!(" HAVING {}", g.condition()));
            let targets = list(targets);
            let from = from.sql;
            Query {
                sql: format!("SELECT {targets} FROM {from}{filter} GROUP BY {clause}{having}"),
                types,
            }
        })
    }
}
