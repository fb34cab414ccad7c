//! FROM clauses.

use super::query::Query;
use super::tables::TAME_TABLES;
use super::{Column, Generator, list};
use crate::grammar::Type;

#[derive(Clone)]
pub(super) struct Relation {
    pub sql: String,
    pub columns: Vec<Column>,
    /// The columns that tell all the rows apart, if there are any.
    pub key: Option<Vec<String>>,
}

impl Relation {
    /// A relation whose columns are `c1`, `c2` and so on.
    pub fn numbered(sql: String, alias: &str, types: &[Type]) -> Relation {
        let column = |(n, &ty)| Column { sql: format!("{alias}.c{n}"), ty, is_plain: true };
        Relation { sql, columns: (1..).zip(types).map(column).collect(), key: None }
    }

    pub fn types(&self) -> Vec<Type> {
        self.columns.iter().map(|column| column.ty).collect()
    }
}

pub(super) fn column_names(count: usize) -> String {
    list((1..=count).map(|n| format!("c{n}")))
}

impl Generator<'_> {
    pub(super) fn relation(&mut self) -> Relation {
        let most = if self.aliases == 0 { 4 } else { 2 };
        let count = self.random.usize(1..=most).min(self.random.usize(1..=most + 1));
        self.joined(count)
    }

    pub(super) fn table(&mut self) -> Relation {
        let (name, _) = self.pick(&TAME_TABLES);
        let alias = self.alias('t');
        let columns = self.table_columns(&alias);
        let key = Some(vec![format!("{alias}.id")]);
        Relation { sql: format!("{name} {alias}"), columns, key }
    }

    fn joined(&mut self, count: usize) -> Relation {
        if count == 1 {
            return self.item("");
        }
        let kind = self.pick(&["", "", "", "LEFT ", "LEFT ", "RIGHT ", "FULL "]);
        let on_right = if count > 2 && self.chance(25) { 2 } else { 1 };
        let left = self.joined(count - on_right);
        let is_lateral = on_right == 1 && ["", "LEFT "].contains(&kind) && self.chance(25);
        let right = match (on_right, is_lateral) {
            (1, true) => self.within(left.columns.clone(), |g| g.item("LATERAL ")),
            (1, false) => self.item(""),
            _ => {
                let inner = self.joined(on_right);
                Relation { sql: format!("({})", inner.sql), ..inner }
            }
        };
        let mut columns = [&left.columns[..], &right.columns].concat();
        let key = left.key.clone().zip(right.key.clone()).map(|(a, b)| [a, b].concat());
        let a = &left.sql;
        let b = &right.sql;
        let is_pair = count == 2;
        let sql = if is_pair && key.is_some() && self.chance(20) {
            let shared = self.pick(self.grammar.variable("T"));
            let alias = self.alias('j');
            columns.push(Column { sql: format!("{alias}.c_{shared}"), ty: shared, is_plain: true });
            format!("{a} {kind}JOIN {b} USING (c_{shared}) AS {alias}")
        } else if is_pair && key.is_none() && kind.is_empty() && self.chance(40) {
            format!("{a} CROSS JOIN {b}")
        } else {
            // PostgreSQL needs an equality for FULL, and only an equality keeps a large join small.
            let equality = self.equality(&left.columns, &right.columns);
            let other = |g: &mut Self| g.within(columns.clone(), Self::condition);
            let on = match equality {
                Some(equality) if kind == "FULL " || !is_pair || self.chance(80) => {
                    equality + &self.maybe(30, |g| format!(" AND {}", other(g)))
                }
                None if kind == "FULL " => "false".into(),
                _ => other(self),
            };
            format!("{a} {kind}JOIN {b} ON {on}")
        };
        Relation { sql, columns, key }
    }

    /// An equality between a column of each side. Integers of different sizes are compared too.
    pub(super) fn equality(&mut self, left: &[Column], right: &[Column]) -> Option<String> {
        let is_integer = |column: &Column| self.grammar.variable("I").contains(&column.ty);
        let pairs = left.iter().flat_map(|a| right.iter().map(move |b| (a, b)));
        let pairs = pairs.filter(|(a, b)| a.ty == b.ty || is_integer(a) && is_integer(b));
        let pairs: Vec<_> = pairs.filter(|(a, _)| !["json", "bool"].contains(&a.ty)).collect();
        self.random.choice(pairs).map(|(a, b)| format!("{} = {}", a.sql, b.sql))
    }

    fn item(&mut self, lateral: &str) -> Relation {
        if !self.named.is_empty() && self.chance(60) {
            let named = self.pick(&self.named.clone());
            let alias = self.alias('r');
            return Relation::numbered(format!("{} {alias}", named.sql), &alias, &named.types());
        }
        if !self.spend_subquery(if lateral.is_empty() { 22 } else { 90 }) {
            return self.table();
        }
        let alias = self.alias('s');
        let (sql, types) = match self.random.usize(..10) {
            0 => self.values(),
            1 | 2 => {
                let (call, ty) = self.set_function();
                match self.chance(40) {
                    true => (format!("{call} WITH ORDINALITY"), vec![ty, "int8"]),
                    false => (call, vec![ty]),
                }
            }
            _ => {
                let Query { sql, types } = self.query(None);
                (format!("({sql})"), types)
            }
        };
        let sql = format!("{lateral}{sql} {alias}({})", column_names(types.len()));
        Relation::numbered(sql, &alias, &types)
    }

    fn values(&mut self) -> (String, Vec<Type>) {
        let types = self.some(3, Self::ordered_type);
        let rows = self.some(4, |g| format!("({})", list(types.iter().map(|ty| g.key(ty, 0)))));
        (format!("(VALUES {})", list(rows)), types)
    }

    pub(super) fn set_function(&mut self) -> (String, Type) {
        let production = self.pick(self.grammar.productions("sets"));
        self.expand(production, None, &mut |g, ty| g.expr(ty, 0))
    }
}
