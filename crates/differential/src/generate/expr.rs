//! Expressions of a given type.

use std::collections::BTreeMap;

use super::{Column, Generator};
use crate::grammar::{Production, Type};

type Operand<'o, 'a> = &'o mut dyn FnMut(&mut Generator<'a>, Type) -> String;

impl<'a> Generator<'a> {
    /// An expression that cannot fail on the values in use.
    pub(super) fn expr(&mut self, ty: Type, depth: usize) -> String {
        if depth > 0 && self.spend_subquery(6) {
            return self.subquery(ty);
        }
        let section = if !self.is_wild && self.chance(50) { "tame" } else { "total" };
        let percent = if self.is_wild {
            15
        } else if ty == "bool" {
            90
        } else {
            45
        };
        match self.production_for(section, ty).filter(|_| depth > 0 && self.chance(percent)) {
            Some(production) => {
                self.expand(production, Some(ty), &mut |g, ty| g.expr(ty, depth - 1)).0
            }
            None => self.leaf(ty),
        }
    }

    /// An expression that has a single form for equal values.
    pub(super) fn key(&mut self, ty: Type, depth: usize) -> String {
        let sql = self.expr(ty, depth);
        let is_column =
            self.scopes.iter().flatten().any(|column| column.is_plain && column.sql == sql);
        if is_column { sql } else { self.canonical(sql, ty) }
    }

    pub(super) fn canonical(&mut self, sql: String, ty: Type) -> String {
        match self.production_for("canonical", ty) {
            Some(production) => self.expand(production, Some(ty), &mut |_, _| sql.clone()).0,
            None => sql,
        }
    }

    /// A condition that tends to leave some rows.
    pub(super) fn condition(&mut self) -> String {
        let condition = self.expr("bool", 2);
        match self.random.usize(..4) {
            0 => condition,
            1 => format!("({condition} OR {})", self.expr("bool", 1)),
            2 => format!("({condition} IS NOT FALSE)"),
            _ => {
                let Some(Column { sql, ty, .. }) = self.near_column() else { return condition };
                format!("({sql} {} {})", self.pick(&["<=", ">=", "<>", "="]), self.literal(ty))
            }
        }
    }

    pub(super) fn filter(&mut self, percent: usize) -> String {
        self.maybe(percent, |g| format!(" WHERE {}", g.condition()))
    }

    /// Any column of the innermost scope that can be compared.
    pub(super) fn near_column(&mut self) -> Option<Column> {
        self.ordered_column(&self.scopes.last()?.clone())
    }

    pub(super) fn ordered_column(&mut self, columns: &[Column]) -> Option<Column> {
        let ty = self.ordered_type();
        let typed =
            self.random.choice(columns.iter().filter(|column| column.ty == ty).collect::<Vec<_>>());
        let any = self
            .random
            .choice(columns.iter().filter(|column| column.ty != "json").collect::<Vec<_>>());
        typed.or(any).cloned()
    }

    fn leaf(&mut self, ty: Type) -> String {
        let reach = if self.chance(30) { self.scopes.len() } else { 1 };
        let scopes = self.scopes.iter().rev().take(reach).enumerate();
        let near = scopes
            .flat_map(|(up, all)| all.iter().filter(move |column| up == 0 || column.is_plain));
        let columns: Vec<_> =
            near.filter(|column| column.ty == ty).map(|column| column.sql.clone()).collect();
        match !columns.is_empty() && self.chance(if self.is_wild { 30 } else { 75 }) {
            true => self.pick(&columns),
            false => self.literal(ty),
        }
    }

    pub(super) fn literal(&mut self, ty: Type) -> String {
        let value = if self.chance(4) { "NULL".into() } else { self.string(ty) };
        format!("{value}::{}", self.grammar.sql_name(ty))
    }

    /// A quoted value of a type, or one of the other strings.
    pub(super) fn string(&mut self, name: &'static str) -> String {
        let section = if self.is_wild && self.chance(65) { "wild" } else { "tame" };
        let lists = [section, "tame", "strings"].map(|section| self.grammar.list(section, name));
        let list = lists.iter().find(|list| !list.is_empty());
        let value = self.pick(list.unwrap_or_else(|| panic!("the grammar has no {name}")));
        let digits = value.chars().map(|c| if c == '#' { self.random.char('1'..='9') } else { c });
        let value = digits.collect::<String>().replace('\'', "''");
        format!("'{}'", value.replace('∅', "").replace('␣', " ").replace('⏎', "\n"))
    }

    pub(super) fn production_for(&mut self, section: &'static str, ty: Type) -> Option<Production> {
        let all = self.grammar.productions(section).iter();
        self.random
            .choice(
                all.filter(|production| self.grammar.can_yield(production, ty)).collect::<Vec<_>>(),
            )
            .copied()
    }

    /// Fills in a production's choices and operands. Also returns the type of its result.
    pub(super) fn expand(
        &mut self,
        production: Production,
        wanted: Option<Type>,
        operand: Operand<'_, 'a>,
    ) -> (String, Type) {
        let mut bound: BTreeMap<_, _> =
            wanted.map(|ty| (production.result, ty)).into_iter().collect();
        let mut resolve = |g: &mut Self, name| match g.grammar.variable(name) {
            [] => name,
            types => *bound.entry(name).or_insert_with(|| g.pick(types)),
        };
        let mut sql = String::new();
        let mut first = None;
        for (position, part) in production.sql.split('`').enumerate() {
            let is_choice = position % 2 == 1;
            let part =
                if is_choice { self.pick(&part.split('|').collect::<Vec<_>>()) } else { part };
            let mut pieces = part.split('$');
            sql.extend(pieces.next());
            for piece in pieces {
                let (sigil, piece) =
                    piece.split_at(usize::from(piece.starts_with(['?', ':', '.'])));
                let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
                let (name, rest) =
                    piece.split_at(piece.find(|c| !is_name(c)).unwrap_or(piece.len()));
                let name = resolve(self, name);
                let filled = match sigil {
                    ":" => self.grammar.sql_name(name).to_owned(),
                    "." => format!("c_{name}"),
                    _ if name == "1" => first.clone().expect("$1 follows an operand"),
                    "" if self.grammar.variable("A").contains(&name) => operand(self, name),
                    _ => self.string(name),
                };
                sql = sql + &filled + rest;
                first.get_or_insert(filled);
            }
        }
        (sql, resolve(self, production.result))
    }
}
