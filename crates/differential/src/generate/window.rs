//! Window functions.

use super::query::{Query, Wanted};
use super::{Column, Generator, list};
use crate::grammar::Type;

impl Generator<'_> {
    pub(super) fn windowed(&mut self, wanted: Wanted) -> Query {
        let from = self.relation();
        self.within(from.columns.clone(), |g| {
            let filter = g.filter(30);
            let mut named = Vec::new();
            let mut call = |g: &mut Self, ty| g.window_call(from.key.as_deref(), ty, &mut named);
            let (targets, types) = match wanted {
                Some(types) => {
                    let calls = types.iter().map(|&ty| call(g, Some(ty))).collect();
                    g.within(calls, |g| g.targets(wanted))
                }
                None => {
                    let calls = g.some(3, |g| call(g, None));
                    g.showing(&calls, None)
                }
            };
            let windows =
                if named.is_empty() { String::new() } else { format!(" WINDOW {}", list(named)) };
            Query {
                sql: format!("SELECT {} FROM {}{filter}{windows}", list(targets), from.sql),
                types,
            }
        })
    }

    /// Without a unique `key` to break ties, nothing may depend on the order of peers.
    fn window_call(
        &mut self,
        key: Option<&[String]>,
        wanted: Option<Type>,
        named: &mut Vec<String>,
    ) -> Column {
        let key = key.filter(|_| self.chance(55));
        let section = match (key, self.random.usize(..10)) {
            (Some(_), ..6) => "row functions",
            (None, ..3) => "ranks",
            _ => "aggregates",
        };
        let call = self.call(section, wanted);
        let partition = self.maybe(50, |g| {
            let ty = g.pick(&["bool", "int2", "int4", "text", "date"]);
            format!("PARTITION BY {} ", g.key(ty, 1))
        });
        let ty = self.ordered_type();
        let mut order = vec![self.key(ty, 1) + self.direction()];
        order.extend(key.into_iter().flatten().map(|column| column.clone() + self.direction()));
        let frame = match (key, self.random.usize(..4)) {
            (_, 0) => String::new(),
            (Some(_), _) => self.frame("ROWS", "count"),
            (None, 1) => self.frame("GROUPS", "count"),
            (None, _) => self.frame("RANGE", ty),
        };
        let mut window = format!("{partition}ORDER BY {}", list(order));
        if key.is_none() && self.chance(15) {
            return Column { sql: format!("{} OVER ({partition})", call.sql), ..call };
        }
        if self.chance(20) {
            let name = self.alias('o');
            named.push(format!("{name} AS ({window})"));
            window = name;
        }
        Column { sql: format!("{} OVER ({window}{frame})", call.sql), ..call }
    }

    fn frame(&mut self, unit: &str, measure: &'static str) -> String {
        let offsets = self.grammar.list("offsets", measure);
        let mut bound = |position| match position {
            0 => "UNBOUNDED PRECEDING".to_owned(),
            1 if !offsets.is_empty() => format!("{} PRECEDING", self.pick(offsets)),
            3 if !offsets.is_empty() => format!("{} FOLLOWING", self.pick(offsets)),
            4 => "UNBOUNDED FOLLOWING".to_owned(),
            _ => "CURRENT ROW".to_owned(),
        };
        let bounds: Vec<_> = (0..5).map(|position| [bound(position), bound(position)]).collect();
        let start = self.random.usize(..4);
        let end = self.random.usize(start.max(1)..5);
        let exclusion = self.maybe(30, |g| {
            format!(" EXCLUDE {}", g.pick(&["CURRENT ROW", "GROUP", "TIES", "NO OTHERS"]))
        });
        format!(" {unit} BETWEEN {} AND {}{exclusion}", bounds[start][0], bounds[end][1])
    }
}
