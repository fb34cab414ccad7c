//! Writes queries that have one right answer, whatever plan a server picks.
//!
//! | What a plan could change | What rules it out |
//! |---|---|
//! | Which error is met, or whether one is | Only the root of a one-expression query may fail |
//! | The rounding of a sum of floats | Tame floats are small multiples of a quarter |
//! | Which of equal values, like 1.0 and 1.00, stands for a group | Keys are made canonical |
//! | The order of ties | An ORDER BY that matters has all the columns, or a unique key |
//!
//! So there are two kinds of data. *Wild* values go to the edges of their types, and test single
//! expressions and indexes. *Tame* values are small and often equal, and test the forms of queries.

mod change;
mod expr;
mod from;
mod group;
mod query;
mod tables;
mod window;

use fastrand::Rng;

use self::from::Relation;
use self::tables::WILD_ROWS;
use crate::grammar::{Grammar, Type};

pub(crate) struct Case {
    pub form: &'static str,
    /// What the case has in common with the cases that are likely to share its faults.
    pub kind: &'static str,
    /// The statements before the queries. If there are any, they run in a transaction that is
    /// rolled back.
    pub setup: Vec<String>,
    pub queries: Vec<String>,
    pub is_ordered: bool,
    pub is_binary: bool,
}

/// Something that an expression can name.
#[derive(Clone)]
struct Column {
    sql: String,
    ty: Type,
    /// A real column, rather than an aggregate or a grouped expression.
    is_plain: bool,
}

pub(crate) struct Generator<'a> {
    grammar: &'a Grammar,
    random: Rng,
    is_wild: bool,
    /// The columns in reach, with the innermost scope last.
    scopes: Vec<Vec<Column>>,
    /// The WITH queries in reach.
    named: Vec<Relation>,
    /// Bounds the size of the query, and so of its result.
    subqueries_left: usize,
    aliases: usize,
}

type Form = (&'static str, usize, fn(&mut Generator, &mut Case));

const FORMS: &[Form] = &[
    ("expression", 90, |g, case| g.expression(case)),
    ("index", 10, |g, case| g.index(case)),
    ("join", 18, |g, case| g.sorted(case, Generator::plain)),
    ("subquery", 12, |g, case| g.sorted(case, Generator::with_subquery)),
    ("distinct on", 3, |g, case| g.outermost(case, Generator::distinct_on)),
    ("group", 14, |g, case| g.sorted(case, Generator::grouped)),
    ("grouping sets", 5, |g, case| g.sorted(case, Generator::grouping_sets)),
    ("window", 14, |g, case| g.sorted(case, Generator::windowed)),
    ("set operation", 6, |g, case| g.sorted(case, Generator::set_operation)),
    ("set function", 4, |g, case| g.sorted(case, Generator::with_sets)),
    ("with", 5, |g, case| g.sorted(case, Generator::with)),
    ("with recursive", 3, |g, case| g.sorted(case, Generator::recursive)),
    ("with writes", 2, |g, case| g.writing_with(case)),
    ("view", 3, |g, case| g.stored(case, "VIEW")),
    ("create table as", 1, |g, case| g.stored(case, "TABLE")),
    ("prepare", 2, |g, case| g.prepared(case)),
    ("insert", 2, |g, case| g.changing(case, Generator::insert)),
    ("update", 2, |g, case| g.changing(case, Generator::update)),
    ("delete", 2, |g, case| g.changing(case, Generator::delete)),
    ("merge", 2, |g, case| g.changing(case, Generator::merge)),
];

impl<'a> Generator<'a> {
    pub fn new(grammar: &'a Grammar, seed: u64) -> Generator<'a> {
        Generator {
            grammar,
            // Neighbouring seeds would give related sequences.
            random: Rng::with_seed(seed).fork(),
            is_wild: false,
            scopes: Vec::new(),
            named: Vec::new(),
            subqueries_left: 3,
            aliases: 0,
        }
    }

    pub fn case(&mut self) -> Case {
        let forms: Vec<_> =
            FORMS.iter().flat_map(|form| std::iter::repeat_n(form, form.1)).collect();
        let &(form, _, generate) = self.pick(&forms);
        let setup = Vec::new();
        let queries = Vec::new();
        let is_binary = self.chance(20);
        let mut case = Case { form, kind: form, setup, queries, is_ordered: false, is_binary };
        generate(self, &mut case);
        if !case.setup.is_empty() {
            case.setup.insert(0, "BEGIN".into());
        }
        case
    }

    /// One operator or function, on a few wild rows.
    fn expression(&mut self, case: &mut Case) {
        self.is_wild = true;
        let production = self.pick(self.grammar.productions("root"));
        let sql = self.within(self.table_columns("wild"), |g| {
            g.expand(production, None, &mut |g, ty| g.expr(ty, 1)).0
        });
        let first = self.random.usize(1..WILD_ROWS);
        case.queries.push(format!("SELECT {sql} FROM wild WHERE id IN ({first}, {})", first + 1));
        case.kind = production.sql;
        if sql.contains("timestamptz") && self.chance(50) {
            case.setup.push(format!("SET LOCAL TIME ZONE {}", self.string("zone")));
        }
    }

    /// A look-up or a sort in the wild table, of which every column has an index.
    fn index(&mut self, case: &mut Case) {
        self.is_wild = true;
        let production = self.pick(self.grammar.productions("index"));
        let ty = self.ordered_type();
        let (condition, _) = self.expand(production, None, &mut |g, ty| g.literal(ty));
        let direction = self.direction();
        let limit = self.random.usize(1..20);
        case.queries.push(match self.random.usize(..3) {
            0 => format!("SELECT id FROM wild ORDER BY c_{ty}{direction}, id LIMIT {limit}"),
            _ => format!("SELECT id FROM wild WHERE {condition} ORDER BY id"),
        });
        (case.kind, case.is_ordered) = (production.sql, true);
    }

    fn within<T>(&mut self, columns: Vec<Column>, generate: impl FnOnce(&mut Self) -> T) -> T {
        self.scopes.push(columns);
        let generated = generate(self);
        self.scopes.pop();
        generated
    }

    /// Hides all columns but these.
    fn only<T>(&mut self, columns: Vec<Column>, generate: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.scopes, vec![columns]);
        let generated = generate(self);
        self.scopes = outer;
        generated
    }

    fn spend_subquery(&mut self, percent: usize) -> bool {
        let spends = !self.is_wild && self.subqueries_left > 0 && self.chance(percent);
        self.subqueries_left -= usize::from(spends);
        spends
    }

    fn alias(&mut self, prefix: char) -> String {
        self.aliases += 1;
        format!("{prefix}{}", self.aliases)
    }

    fn chance(&mut self, percent: usize) -> bool {
        self.random.usize(..100) < percent
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())].clone()
    }

    /// Generates from one to `most` things.
    fn some<T>(&mut self, most: usize, mut generate: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.random.usize(1..=most)).map(|_| generate(self)).collect()
    }

    fn maybe(&mut self, percent: usize, generate: impl FnOnce(&mut Self) -> String) -> String {
        if self.chance(percent) { generate(self) } else { String::new() }
    }

    fn ordered_type(&mut self) -> Type {
        if self.chance(30) { "int4" } else { self.pick(self.grammar.variable("T")) }
    }

    fn direction(&mut self) -> &'static str {
        self.pick(&["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"])
    }
}

fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.as_ref().to_owned()).collect::<Vec<_>>().join(", ")
}
