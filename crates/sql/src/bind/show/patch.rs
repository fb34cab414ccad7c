//! Bringing the names in a kept text up to date, and leaving the rest of it as it is.

use std::collections::BTreeMap;
use std::sync::Arc;

use pg_query::protobuf::{self as ast, ScanToken, Token};
use serde_json::Value as Json;
use tarn_types::{Error, Result, Type, quote_identifier, quote_literal, row};

use crate::bind::column::{EXPR_PREFIX, parse_expr};
use crate::bind::parse;
use crate::bind::syntax::{malformed, with_stack_for};
use crate::bind::{Binder, Signature};
use crate::catalog::Function;
use crate::catalog::{Layout, Oid, Source, Table, TableKind, system};
use crate::context::Context;
use crate::settings::split_identifiers;

struct Patch<'a> {
    context: &'a Context,
    source: &'a Source,
    tokens: Vec<ScanToken>,
    /// What replaces the text from each offset up to another.
    edits: BTreeMap<usize, (usize, String)>,
}

pub(super) fn expression(context: &Context, table: &Table, source: &Source) -> Result<String> {
    let (mut patch, statement) = (Patch::new(context, source)?, parse_expr(&source.sql)?);
    let tree = with_stack_for(&source.sql, || serde_json::to_value(&statement.tree))
        .map_err(|_| malformed())?;
    let columns = source.meanings.layouts.first().map_or(&[][..], |layout| &layout.columns);
    let mut unvisited = vec![tree];
    while let Some(node) = unvisited.pop() {
        if let Some(location) = node["ColumnRef"]["location"].as_u64() {
            let first = patch.token_at(location as usize - EXPR_PREFIX.len());
            let (last, parts) = patch.name_at(first);
            let column = columns.iter().find(|(_, name)| Some(name) == parts.last());
            let name = column.map_or(&table.name, |(at, _)| &table.columns[*at].name);
            patch.replace(first, last, quote_identifier(name).into_owned());
        }
        match node {
            Json::Array(items) => unvisited.extend(items),
            Json::Object(fields) => unvisited.extend(fields.into_iter().map(|(_, field)| field)),
            _ => {}
        }
    }
    Ok(format!("({})", patch.finish()))
}

pub(super) fn view(context: &Context, view: &Arc<Table>) -> Result<String> {
    let TableKind::View { query, .. } = &view.kind else { return Err(malformed()) };
    let (mut patch, mut signature) = (Patch::new(context, query)?, Signature::default());
    let mut binder = Binder::new(context, "", &mut signature, None);
    binder.opened = Some(Vec::new());
    let selected = binder.within_view(view, |binder, select| binder.select(select))?;
    for (name, oid) in binder.opened.take().unwrap_or_default() {
        patch.relation(&name, oid)?;
    }
    let text = patch.finish();
    if selected.targets.iter().map(|it| it.name.as_str()).eq(view.columns.iter().map(|it| &it.name))
    {
        return Ok(text);
    }
    let names = list(view.columns.iter().map(|column| &column.name));
    Ok(format!("SELECT {names} FROM ({text}) {}({names})", quote_identifier(&view.name)))
}

pub(super) fn body(context: &Context, function: &Function) -> Result<String> {
    let mut signature = Signature::of_function(Arc::new(function.clone()), false);
    let mut binder = Binder::new(context, &function.body.sql, &mut signature, None);
    // The function stands where a view would.
    (binder.opened, binder.views) = (Some(Vec::new()), vec![function.oid]);
    parse(&function.body.sql)?.iter().try_for_each(|it| binder.statement(&it.tree).map(drop))?;
    let mut patch = Patch::new(context, &function.body)?;
    for (name, oid) in binder.opened.take().unwrap_or_default() {
        patch.relation(&name, oid)?;
    }
    Ok(patch.finish())
}

impl<'a> Patch<'a> {
    /// Starts with the edits for functions and for literals.
    fn new(context: &'a Context, source: &'a Source) -> Result<Patch<'a>> {
        let tokens =
            pg_query::scan_tokens(&source.sql).map_err(|it| Error::internal(it.to_string()))?;
        let (mut patch, catalog) =
            (Patch { context, source, tokens, edits: BTreeMap::new() }, context.catalog());
        let mut first = 0;
        while first < patch.tokens.len() {
            let (last, parts) = patch.name_at(first);
            let is_call = patch.text(last + 1) == "(";
            for (name, schema, oid) in source.meanings.functions.iter().filter(|_| is_call) {
                let overloads = catalog.overloads(*schema, &name.name)?;
                let is_named = parts.iter().eq(name.schema.iter().chain([&name.name]));
                if let Some(function) = overloads.iter().find(|it| is_named && it.oid == *oid) {
                    patch.replace(first, last, catalog.function_name(function)?);
                }
            }
            let is_cast =
                patch.tokens.get(first + 1).is_some_and(|it| it.token() == Token::Typecast);
            let is_argument =
                first >= 2 && ["nextval", "currval", "setval"].contains(&patch.text(first - 2));
            for (text, ty, stored) in
                source.meanings.literals.iter().filter(|it| it.1 == Type::REGCLASS)
            {
                if patch.text(first) == quote_literal(text)
                    && (is_argument || (is_cast && patch.text(first + 2) == "regclass"))
                {
                    let value = row::Reader::new(stored).next()?.unwrap_or_default();
                    patch.replace(first, first, quote_literal(&ty.to_text(&value, context)?));
                }
            }
            first = last + 1;
        }
        Ok(patch)
    }

    /// Makes an item of FROM name its relation as it is called now, and show the columns that it had.
    fn relation(&mut self, name: &ast::RangeVar, oid: Oid) -> Result<()> {
        let catalog = self.context.catalog();
        let mut text = system::object_name(catalog, Type::REGCLASS, oid)?.unwrap_or_default();
        let mut alias = None;
        let layout = self.source.meanings.layouts.iter().find(|layout| layout.relation == oid);
        if let Some((Layout { name: old_name, columns, .. }, table)) =
            layout.zip(catalog.table(oid)?)
        {
            let now = Layout::of(&table, catalog)?;
            let has_star = (0..self.tokens.len()).any(|at| match self.tokens[at].token() {
                Token::Natural | Token::Table => true,
                _ => {
                    self.text(at) == "*"
                        && (self.text(at - 1) == "."
                            || [",", "from"].contains(&&*self.text(at + 1).to_lowercase()))
                }
            });
            let is_mentioned = |column: &str| {
                (0..self.tokens.len()).any(|at| self.name_at(at).1.iter().any(|it| it == column))
            };
            let is_unnoticed = |column: &(usize, String)| !has_star && !is_mentioned(&column.1);
            let differing = now.columns.iter().filter(|it| !columns.contains(it));
            let mut differing =
                differing.chain(columns.iter().filter(|it| !now.columns.contains(it))).peekable();
            let has_aliases = name.alias.as_ref().is_some_and(|it| !it.colnames.is_empty());
            if differing.peek().is_some() && (has_aliases || !differing.all(is_unnoticed)) {
                let column = |(at, old): &(usize, String)| match &table.columns[*at] {
                    column if column.dropped => {
                        format!("NULL::{} AS {}", column.ty, quote_identifier(old))
                    }
                    column if column.name == *old => quote_identifier(old).into_owned(),
                    column => {
                        format!("{} AS {}", quote_identifier(&column.name), quote_identifier(old))
                    }
                };
                text = format!(
                    "(SELECT {} FROM {text})",
                    columns.iter().map(column).collect::<Vec<_>>().join(", ")
                );
                alias = Some(old_name);
            }
            alias = alias.or((now.name != *old_name).then_some(old_name));
        }
        if let Some(alias) = alias.filter(|_| name.alias.is_none()) {
            text += &format!(" {}", quote_identifier(alias));
        }
        let first = self.token_at(name.location as usize);
        self.replace(first, self.name_at(first).0, text);
        Ok(())
    }

    fn text(&self, token: usize) -> &'a str {
        self.tokens.get(token).map_or("", |it| &self.source.sql[it.start as usize..it.end as usize])
    }

    fn token_at(&self, offset: usize) -> usize {
        self.tokens.partition_point(|token| (token.start as usize) < offset)
    }

    /// Reads a dotted name, and returns its last token and its parts.
    fn name_at(&self, first: usize) -> (usize, Vec<String>) {
        let last = (first..).step_by(2).find(|&at| self.text(at + 1) != ".").unwrap_or(first);
        let parts = (first..=last)
            .step_by(2)
            .flat_map(|at| split_identifiers(self.text(at), '.').unwrap_or_default());
        (last, parts.collect())
    }

    fn replace(&mut self, first: usize, last: usize, text: String) {
        if let Some((first, last)) = self.tokens.get(first).zip(self.tokens.get(last)) {
            self.edits.insert(first.start as usize, (last.end as usize, text));
        }
    }

    fn finish(self) -> String {
        let (mut text, mut done) = (String::new(), 0);
        for (start, (end, replacement)) in self.edits {
            text += self.source.sql.get(done..start).unwrap_or_default();
            text += &replacement;
            done = end;
        }
        text + &self.source.sql[done..]
    }
}

fn list<'a>(names: impl Iterator<Item = &'a String>) -> String {
    names.map(|name| quote_identifier(name)).collect::<Vec<_>>().join(", ")
}
