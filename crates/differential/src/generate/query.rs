//! Whole queries. Their columns are canonical, so that any query can be used in another.

use super::from::{Relation, column_names};
use super::{Case, Column, Generator, list};
use crate::grammar::Type;

pub(super) struct Query {
    pub sql: String,
    pub types: Vec<Type>,
}

/// The types that a query must have, if any.
pub(super) type Wanted<'w> = Option<&'w [Type]>;

impl Generator<'_> {
    pub(super) fn outermost(&mut self, case: &mut Case, generate: fn(&mut Self, Wanted) -> Query) {
        case.queries.push(generate(self, None).sql);
    }

    /// As `outermost`, but often with an order, which is then compared too.
    pub(super) fn sorted(&mut self, case: &mut Case, generate: fn(&mut Self, Wanted) -> Query) {
        let query = generate(self, None);
        case.is_ordered = self.chance(40);
        case.queries.push(if case.is_ordered { self.order(query).sql } else { query.sql });
    }

    pub(super) fn query(&mut self, wanted: Wanted) -> Query {
        let query = match self.random.usize(..20) {
            0..10 => self.plain(wanted),
            10..15 => self.grouped(wanted),
            15 => self.grouping_sets(wanted),
            16 | 17 => self.windowed(wanted),
            18 => return self.distinct_on(wanted),
            _ => self.set_operation(wanted),
        };
        if self.chance(20) { self.order(query) } else { query }
    }

    /// Sorts by all the columns, and perhaps takes only some rows.
    fn order(&mut self, Query { sql, types }: Query) -> Query {
        let mut positions: Vec<_> = (1..=types.len()).collect();
        self.random.shuffle(&mut positions);
        let keys = list(positions.iter().map(|position| format!("{position}{}", self.direction())));
        let (count, skipped) = (self.random.usize(1..8), self.random.usize(..3));
        let limit = match self.random.usize(..6) {
            0 | 1 => format!(" LIMIT {count}"),
            2 => format!(" LIMIT {count} OFFSET {skipped}"),
            3 => format!(" FETCH FIRST {count} ROWS WITH TIES"),
            _ => String::new(),
        };
        Query { sql: format!("{sql} ORDER BY {keys}{limit}"), types }
    }

    /// A select list over the innermost scope.
    pub(super) fn targets(&mut self, wanted: Wanted) -> (Vec<String>, Vec<Type>) {
        let near = |g: &mut Self| g.near_column().map_or("int4", |column| column.ty);
        let types = wanted.map_or_else(|| self.some(4, near), <[_]>::to_vec);
        (types.iter().map(|ty| self.key(ty, 2)).collect(), types)
    }

    /// A select list that includes the `shown` columns, unless its types are `wanted`.
    pub(super) fn showing(&mut self, shown: &[Column], wanted: Wanted) -> (Vec<String>, Vec<Type>) {
        let (mut targets, mut types) = self.targets(wanted);
        if wanted.is_none() {
            targets
                .extend(shown.iter().map(|column| self.canonical(column.sql.clone(), column.ty)));
            types.extend(shown.iter().map(|column| column.ty));
        }
        (targets, types)
    }

    pub(super) fn plain(&mut self, wanted: Wanted) -> Query {
        let from = self.relation();
        let distinct = if self.chance(15) { "DISTINCT " } else { "" };
        self.within(from.columns, |g| {
            let (targets, types) = g.targets(wanted);
            let filter = g.filter(50);
            let sql = format!("SELECT {distinct}{} FROM {}{filter}", list(targets), from.sql);
            Query { sql, types }
        })
    }

    pub(super) fn with_subquery(&mut self, wanted: Wanted) -> Query {
        self.subqueries_left -= 1;
        let from = if self.chance(70) { self.table() } else { self.relation() };
        self.within(from.columns, |g| {
            let ty = g.ordered_type();
            let (shown, filter) = match g.random.usize(..5) {
                0 | 1 => (vec![Column { sql: g.subquery(ty), ty, is_plain: false }], g.filter(30)),
                2 => (vec![], format!(" WHERE {} >= {}", g.expr(ty, 0), g.subquery(ty))),
                _ => {
                    let test = g.subquery("bool");
                    let other = g.condition();
                    let rest =
                        g.pick(&[String::new(), format!(" AND {other}"), format!(" OR {other}")]);
                    (vec![], format!(" WHERE {test}{rest}"))
                }
            };
            let (targets, types) = g.showing(&shown, wanted);
            Query { sql: format!("SELECT {} FROM {}{filter}", list(targets), from.sql), types }
        })
    }

    /// A subquery in an expression.
    pub(super) fn subquery(&mut self, ty: Type) -> String {
        let outer = self.scopes.last().into_iter().flatten().filter(|column| column.is_plain);
        let outer: Vec<_> = outer.cloned().collect();
        let rows = |g: &mut Self, types: &[Type]| match g.chance(70) {
            true => g.correlated(&outer, |g| list(g.targets(Some(types)).0)),
            false => g.within(outer.clone(), |g| g.query(Some(types)).sql),
        };
        let not = self.pick(&["", "NOT "]);
        match (ty, self.random.usize(..8)) {
            ("json", _) => self.literal(ty),
            ("bool", 0..3) => format!("({not}EXISTS ({}))", rows(self, &["int4"])),
            ("bool", 3..6) => {
                let types = self.some(2, Self::ordered_type);
                let left = list(types.iter().map(|ty| self.expr(ty, 0)));
                format!("(({left}) {not}IN ({}))", rows(self, &types))
            }
            ("bool", 6..) => {
                let test = self.pick(&["= ANY", "<> ALL", "< ANY", ">= ALL", "<> ANY", "> ALL"]);
                let ty = self.ordered_type();
                format!("({} {test} ({}))", self.expr(ty, 0), rows(self, &[ty]))
            }
            ("ints", ..4) => format!("ARRAY(({}) ORDER BY 1 LIMIT 4)", self.wrapped(rows, "int4")),
            (_, ..5) if self.production_for("aggregates", ty).is_some() => {
                format!("({})", self.correlated(&outer, |g| g.aggregate(Some(ty)).sql))
            }
            _ => format!("(({}) ORDER BY 1{} LIMIT 1)", self.wrapped(rows, ty), self.direction()),
        }
    }

    /// A query with no ORDER BY of its own, so that one can be added.
    fn wrapped(&mut self, rows: impl Fn(&mut Self, &[Type]) -> String, ty: Type) -> String {
        let sql = rows(self, &[ty]);
        if sql.contains("ORDER BY") { format!("SELECT * FROM ({sql}) _") } else { sql }
    }

    /// A correlated subquery, of the shape that planners turn into a join.
    fn correlated(
        &mut self,
        outer: &[Column],
        targets: impl FnOnce(&mut Self) -> String,
    ) -> String {
        let from = if self.chance(80) { self.table() } else { self.relation() };
        let link = self.equality(&from.columns, outer).filter(|_| self.chance(80));
        self.within(from.columns, |g| {
            let other = (link.is_none() || g.chance(35)).then(|| g.condition());
            let filter = link.into_iter().chain(other).collect::<Vec<_>>().join(" AND ");
            format!("SELECT {} FROM {} WHERE {filter}", targets(g), from.sql)
        })
    }

    pub(super) fn distinct_on(&mut self, wanted: Wanted) -> Query {
        let from = self.relation();
        self.within(from.columns, |g| {
            let (targets, types) = g.targets(wanted);
            let ty = g.ordered_type();
            let key = g.key(ty, 1);
            let filter = g.filter(30);
            let order = list(
                [&key].into_iter().chain(&targets).map(|target| target.clone() + g.direction()),
            );
            let targets = list(targets);
            let from = from.sql;
            let sql = format!(
                "SELECT DISTINCT ON ({key}) {targets} FROM {from}{filter} ORDER BY {order}"
            );
            Query { sql, types }
        })
    }

    pub(super) fn set_operation(&mut self, wanted: Wanted) -> Query {
        let types = wanted.map_or_else(|| self.some(2, Self::ordered_type), <[_]>::to_vec);
        let side = |g: &mut Self| match g.spend_subquery(30) {
            true => format!("({})", g.query(Some(&types)).sql),
            false => g.plain(Some(&types)).sql,
        };
        let first = side(self);
        let others = self.some(2, |g| {
            let operator = g.pick(&["UNION", "UNION", "INTERSECT", "EXCEPT"]);
            format!(" {operator}{} {}", g.pick(&["", " ALL"]), side(g))
        });
        Query { sql: first + &others.concat(), types }
    }

    pub(super) fn with_sets(&mut self, wanted: Wanted) -> Query {
        let from = self.table();
        self.within(from.columns, |g| {
            let calls = g.some(2, Self::set_function).into_iter();
            let calls: Vec<_> =
                calls.map(|(sql, ty)| Column { sql, ty, is_plain: false }).collect();
            let (targets, types) = g.showing(&calls, wanted);
            let filter = g.filter(30);
            Query { sql: format!("SELECT {} FROM {}{filter}", list(targets), from.sql), types }
        })
    }

    pub(super) fn with(&mut self, wanted: Wanted) -> Query {
        self.subqueries_left -= 1;
        let definitions = self.some(2, |g| {
            let query = g.query(None);
            let how = g.pick(&["", "MATERIALIZED ", "NOT MATERIALIZED "]);
            format!("{} AS {how}({})", g.name(&query.types), query.sql)
        });
        self.after_with(list(definitions), wanted)
    }

    pub(super) fn recursive(&mut self, wanted: Wanted) -> Query {
        self.subqueries_left = 0;
        let ty = self.ordered_type();
        let start = self.table();
        let joined = self.table();
        let name = self.grammar.sql_name(ty);
        let (first, filter) = self.within(start.columns.clone(), |g| (g.key(ty, 1), g.filter(50)));
        let head = self.name(&["int4", "int4", ty]);
        let id = &start.columns[0].sql;
        let mut last = self.named[0].clone();
        if self.chance(60) {
            let kind = self.pick(&["", "LEFT "]);
            let link = &joined.columns[0].sql;
            last.sql += &format!(" {kind}JOIN {} ON {link} = {}", joined.sql, last.columns[1].sql);
            last.columns.extend(joined.columns);
        }
        let (link, next) = self.within(last.columns, |g| (g.key("int4", 1), g.key(ty, 1)));
        let all = self.pick(&["", " ALL"]);
        let depth = self.random.usize(2..5);
        let definition = format!(
            "RECURSIVE {head} AS (SELECT 1, {id}, ({first})::{name} FROM {}{filter} UNION{all} \
             SELECT c1 + 1, {link}, ({next})::{name} FROM {} WHERE c1 < {depth})",
            start.sql, last.sql
        );
        self.after_with(definition, wanted)
    }

    fn after_with(&mut self, definitions: String, wanted: Wanted) -> Query {
        let query = if self.chance(70) { self.plain(wanted) } else { self.grouped(wanted) };
        Query { sql: format!("WITH {definitions} {}", query.sql), ..query }
    }

    /// Lets later FROM clauses use a new relation. Returns its name and its columns' names.
    pub(super) fn name(&mut self, types: &[Type]) -> String {
        let name = self.alias('w');
        self.named.push(Relation::numbered(name.clone(), &name, types));
        format!("{name}({})", column_names(types.len()))
    }

    /// Reads a view or a table that a query defines.
    pub(super) fn stored(&mut self, case: &mut Case, kind: &str) {
        let query = self.query(None);
        case.setup.push(format!("CREATE {kind} {} AS {}", self.name(&query.types), query.sql));
        self.sorted(case, Self::plain);
    }

    pub(super) fn prepared(&mut self, case: &mut Case) {
        let types = self.some(3, Self::ordered_type);
        let parameter = |(n, &ty)| Column { sql: format!("${n}"), ty, is_plain: true };
        let query = self.within((1..).zip(&types).map(parameter).collect(), |g| {
            let from = g.table();
            let link = g.equality(&from.columns, &g.scopes[0].clone()).unwrap_or("true".into());
            let (targets, other) = g.within(from.columns, |g| (g.targets(None).0, g.condition()));
            let joint = g.pick(&["OR", "OR", "AND"]);
            format!("SELECT {} FROM {} WHERE {link} {joint} {other}", list(targets), from.sql)
        });
        let names = list(types.iter().map(|ty| self.grammar.sql_name(ty)));
        case.setup.push(format!("PREPARE p({names}) AS {query}"));
        case.queries =
            self.some(2, |g| format!("EXECUTE p({})", list(types.iter().map(|ty| g.literal(ty)))));
    }
}
