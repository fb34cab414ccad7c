//! Bringing the names and literals in stored SQL up to date, and leaving the rest of it as it is.

use std::collections::BTreeMap;
use std::sync::Arc;

use pg_query::protobuf as ast;
use pg_query::protobuf::{ScanToken, Token};
use serde_json::Value as Json;
use tarn_catalog::{Function, Oid, Relation, RelationLayout, StoredSql, split_identifiers};
use tarn_types::{Error, Result, quote_identifier, quote_literal};

use crate::binder::parse_expr;
use crate::binder::{BindMode, Binder, EXPR_PREFIX, Signature};
use crate::env::BinderEnv;
use crate::parse::{malformed, parse, scan_tokens, with_stack_for};
use crate::stored::row_expr::ExprPurpose;
use tarn_mvcc::LockMode;

mod operator;
mod renamed;

struct Patch<'a> {
    env: &'a dyn BinderEnv,
    source: &'a StoredSql,
    tokens: Vec<ScanToken>,
    /// What replaces the text from each offset up to another.
    edits: BTreeMap<usize, (usize, String)>,
    /// What is put in at each offset, just after a token.
    suffixes: BTreeMap<usize, String>,
    /// The names in the text of the functions that have other names now.
    old_names: Vec<&'a str>,
}

pub(crate) fn expression(
    env: &dyn BinderEnv,
    table: &Relation,
    source: &StoredSql,
    purpose: ExprPurpose,
) -> Result<String> {
    let mut patch = Patch::new(env, source)?;
    let statement = parse_expr(&source.sql)?;
    let mut signature = Signature::default();
    let mut binder = Binder::new(env, "", &mut signature, None);
    binder.mode = BindMode::show_expr(source);
    let bind = |binder: &mut Binder, select: &_| binder.over_row(Some(table), select, purpose);
    binder.replaying(source, &statement, bind)?;
    patch.follow(binder, EXPR_PREFIX.len())?;
    let tree = with_stack_for(&source.sql, || serde_json::to_value(&statement.tree))
        .map_err(|_| malformed())?;
    let columns = source.resolutions.layouts.first().map_or(&[][..], |layout| &layout.columns);
    let mut unvisited = vec![tree];
    while let Some(node) = unvisited.pop() {
        if let Some(location) = node["ColumnRef"]["location"].as_u64() {
            let first = patch.token_at(location as usize - EXPR_PREFIX.len());
            let (last, parts) = patch.name_at(first);
            let column = columns.iter().find(|(_, name)| Some(name) == parts.last());
            let name = column.map_or(&table.name, |(at, _)| &table.columns[*at].name);
            let is_call = column.is_none() && parts.len() > 1 && patch.text(last + 1) != ".";
            let last = if is_call { last - 2 } else { last };
            match purpose {
                // OLD and NEW keep their names.
                ExprPurpose::TriggerCondition if column.is_none() || parts.len() == 1 => {}
                ExprPurpose::TriggerCondition => {
                    patch.replace(last, last, quote_identifier(name).into_owned())
                }
                _ => patch.replace(first, last, quote_identifier(name).into_owned()),
            }
        }
        match node {
            Json::Array(items) => unvisited.extend(items),
            Json::Object(fields) => unvisited.extend(fields.into_iter().map(|(_, field)| field)),
            _ => {}
        }
    }
    Ok(format!("({})", patch.finish()))
}

pub(crate) fn view(env: &dyn BinderEnv, view: &Arc<Relation>) -> Result<String> {
    let query = view.query().ok_or_else(malformed)?;
    let mut patch = Patch::new(env, query)?;
    let mut signature = Signature::default();
    let mut binder = Binder::new(env, "", &mut signature, None);
    binder.mode = BindMode::show_query(query);
    let selected = binder.within_view(view, |binder, select| binder.select(select))?;
    patch.follow(binder, 0)?;
    let text = patch.finish();
    if selected
        .targets
        .iter()
        .map(|target| target.name.as_str())
        .eq(view.columns.iter().map(|column| &column.name))
    {
        return Ok(text);
    }
    let names = list(view.columns.iter().map(|column| &column.name));
    Ok(format!("SELECT {names} FROM ({text}) {}({names})", quote_identifier(&view.name)))
}

pub(crate) fn policy(
    env: &dyn BinderEnv,
    table: &Arc<Relation>,
    stored: &StoredSql,
) -> Result<String> {
    let query = StoredSql { sql: format!("{EXPR_PREFIX}{}", stored.sql), ..stored.clone() };
    let mut signature = Signature::default();
    let mut binder = Binder::new(env, "", &mut signature, None);
    let (source, _) = binder.use_table(table.clone(), LockMode::AccessShare, &table.name)?;
    // The table stands where a view would.
    binder.nesting.views = vec![Oid(0)];
    binder.mode = BindMode::show_query(&query);
    let bind = |binder: &mut Binder, select: &_| binder.policy_condition(&source, select);
    binder.replaying(&query, &parse_expr(&stored.sql)?, bind)?;
    let mut patch = Patch::new(env, &query)?;
    patch.follow(binder, 0)?;
    let text = patch.finish();
    let mut layouts = stored.resolutions.layouts.iter();
    let layout = layouts.find(|layout| layout.relation == table.oid).ok_or_else(malformed)?;
    let mut used = layout.columns.clone();
    used.retain(|(at, _)| stored.columns_of(table.oid).any(|read| read == *at));
    if layout.name == table.name && used.iter().all(|(at, old)| table.columns[*at].name == *old) {
        return Ok(format!("({})", &text[EXPR_PREFIX.len()..]));
    }
    // A subquery gives the row its old names back.
    let columns = old_columns(table, &used);
    Ok(format!("({text} FROM (SELECT {columns}) {})", quote_identifier(&layout.name)))
}

pub(crate) fn body(env: &dyn BinderEnv, function: &Function) -> Result<String> {
    let mut signature = Signature::of_function(Arc::new(function.clone()), false);
    let mut binder = Binder::new(env, &function.body.sql, &mut signature, None);
    // The function stands where a view would.
    binder.nesting.views = vec![function.oid];
    binder.mode = BindMode::show_query(&function.body);
    binder.atomic_body(&parse(&function.body.sql)?)?;
    let mut patch = Patch::new(env, &function.body)?;
    patch.follow(binder, 0)?;
    Ok(patch.finish())
}

impl<'a> Patch<'a> {
    /// Starts with the edits for functions and collations.
    fn new(env: &'a dyn BinderEnv, source: &'a StoredSql) -> Result<Patch<'a>> {
        let tokens =
            scan_tokens(&source.sql).map_err(|error| Error::internal(error.to_string()))?;
        let mut patch = Patch {
            env,
            source,
            tokens,
            edits: BTreeMap::new(),
            suffixes: BTreeMap::new(),
            old_names: Vec::new(),
        };
        let catalog = env.catalog();
        let mut first = 0;
        while first < patch.tokens.len() {
            let (last, parts) = patch.name_at(first);
            let is_call = patch.text(last + 1) == "(";
            for (name, schema, oid) in source.resolutions.functions.iter().filter(|_| is_call) {
                let is_named = parts.iter().eq(name.schema.iter().chain([&name.name]));
                if is_named
                    && let Some(function) = catalog.callable(*oid, *schema, &name.name)?
                    && !function.is_operator()
                {
                    patch.replace(first, last, catalog.function_name(&function)?);
                    patch.old_names.extend((function.name != name.name).then_some(&*name.name));
                }
            }
            if first > 0 && patch.tokens[first - 1].token() == Token::Collate {
                let mut collations = source.resolutions.collations.iter();
                let named = collations
                    .find(|(name, _)| parts.iter().eq(name.schema.iter().chain([&name.name])));
                if let Some(name) =
                    named.map_or(Ok(None), |(_, found)| catalog.collation_name(found.oid))?
                {
                    patch.replace(first, last, name);
                }
            }
            first = last + 1;
        }
        Ok(patch)
    }

    /// Adds the edits that binding the text has called for. The text was bound with `prefix` bytes
    /// before it.
    fn follow(&mut self, binder: Binder, prefix: usize) -> Result<()> {
        let BindMode::Show(shown) = binder.mode else { return Err(malformed()) };
        for place in shown.built_in_calls {
            self.edits.remove(&(place - prefix));
        }
        for (place, text) in shown.literals {
            let token = self.token_at(place - prefix);
            self.replace(token, token, quote_literal(&text));
        }
        // An inner operator is bound first, and its closing parenthesis comes first.
        for used in shown.operators {
            self.operator(self.token_at(used.place - prefix), used)?;
        }

        for (place, oid) in shown.types {
            let first = self.token_at(place - prefix);
            let name = self.env.catalog().type_name(oid)?.unwrap_or_default();
            self.replace(first, self.name_at(first).0, name);
        }
        for (name, oid) in shown.opened.unwrap_or_default() {
            self.relation(&name, oid, shown.whole_rows.contains(&oid))?;
        }
        for (place, layout, has_alias) in &shown.calls {
            self.call(*place, layout, *has_alias)?;
        }
        for (place, name) in &shown.unnamed_results {
            self.name_result(self.token_at(place - prefix), name);
        }
        for (place, name) in &shown.unnamed_calls {
            self.name_call(self.token_at(place - prefix), name);
        }
        Ok(())
    }

    /// Makes a call in FROM that returns a table's rows show the columns that the table had.
    fn call(&mut self, place: usize, layout: &RelationLayout, has_alias: bool) -> Result<()> {
        let catalog = self.env.catalog();
        let Some(table) = catalog.table(layout.relation)? else { return Ok(()) };
        if catalog.layout_of(&table)?.columns == layout.columns {
            return Ok(());
        }
        let first = self.token_at(place);
        let (name_end, parts) = self.name_at(first);
        let mut depth = 0;
        let close = (name_end + 1..self.tokens.len()).find(|&token| {
            depth += i32::from(self.text(token) == "(") - i32::from(self.text(token) == ")");
            depth == 0
        });
        let (close, name) = close.zip(parts.last()).ok_or_else(malformed)?;
        let written = &self.source.sql[place..self.tokens[name_end].end as usize];
        let function = self.edits.get(&place).map_or(written, |edit| &edit.1);
        let lateral =
            if self.text(first - 1).eq_ignore_ascii_case("lateral") { "" } else { "LATERAL " };
        let columns = old_columns(&table, &layout.columns);
        self.replace(first, name_end, format!("{lateral}(SELECT {columns} FROM {function}"));
        let alias = if has_alias { String::new() } else { format!(" {}", quote_identifier(name)) };
        self.replace(close, close, format!(")){alias}"));
        Ok(())
    }

    /// Makes an item of FROM name its relation as it is called now, and show the columns that it
    /// had.
    fn relation(&mut self, name: &ast::RangeVar, oid: Oid, is_read_whole: bool) -> Result<()> {
        let catalog = self.env.catalog();
        let mut text = catalog.relation_name(oid)?.unwrap_or_default();
        let mut alias = None;
        let mut renamed = None;
        let layout = self.source.resolutions.layouts.iter().find(|layout| layout.relation == oid);
        if let Some((RelationLayout { name: old_name, columns, .. }, table)) =
            layout.zip(catalog.table(oid)?)
        {
            let now = catalog.layout_of(&table)?;
            let has_star = (0..self.tokens.len()).any(|at| match self.tokens[at].token() {
                Token::Natural | Token::Table => true,
                _ => {
                    let is_argument = self.text(at + 1) == ")" && is_read_whole;
                    self.text(at) == "*"
                        && !is_argument
                        && (self.text(at - 1) == "."
                            || [",", "from"].contains(&&*self.text(at + 1).to_lowercase()))
                }
            });
            let is_mentioned = |column: &str| {
                (0..self.tokens.len())
                    .any(|at| self.name_at(at).1.iter().any(|part| part == column))
            };
            let is_unnoticed = |column: &(usize, String)| !has_star && !is_mentioned(&column.1);
            let differing = now.columns.iter().filter(|column| !columns.contains(column));
            let mut differing = differing
                .chain(columns.iter().filter(|column| !now.columns.contains(column)))
                .peekable();
            let has_aliases = name.alias.as_ref().is_some_and(|alias| !alias.colnames.is_empty());
            let is_noticed =
                differing.peek().is_some() && (has_aliases || !differing.all(is_unnoticed));
            if is_noticed && is_read_whole && !has_star && !has_aliases {
                // A subquery's whole row would not be the table's, but aliases leave that as it is.
                let known_as =
                    |(at, new): &(usize, String)| match columns.iter().find(|old| old.0 == *at) {
                        Some((_, old)) => old.clone(),
                        None if is_mentioned(new) => format!("{new}_{at}"),
                        None => new.clone(),
                    };
                renamed = Some(list(now.columns.iter().map(known_as).collect::<Vec<_>>().iter()));
                alias = Some(old_name);
            } else if is_noticed {
                text = format!("(SELECT {} FROM {text})", old_columns(&table, columns));
                alias = Some(old_name);
            }
            alias = alias.or((now.name != *old_name).then_some(old_name));
        }
        if let Some(alias) = alias.filter(|_| name.alias.is_none()) {
            text += &format!(" {}", quote_identifier(alias));
        }
        let first = self.token_at(name.location as usize);
        let mut last = self.name_at(first).0;
        if let Some(columns) = renamed {
            if let Some(alias) = &name.alias {
                last += 1 + usize::from(self.text(last + 1).eq_ignore_ascii_case("as"));
                text += &format!(" {}", quote_identifier(&alias.aliasname));
            }
            text += &format!("({columns})");
        }
        self.replace(first, last, text);
        Ok(())
    }

    fn text(&self, token: usize) -> &'a str {
        self.tokens
            .get(token)
            .map_or("", |token| &self.source.sql[token.start as usize..token.end as usize])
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
        let mut text = String::new();
        let mut done = 0;
        let mut edits = Vec::from_iter(
            self.suffixes.into_iter().map(|(at, suffix)| (at, (at, suffix))).chain(self.edits),
        );
        edits.sort_by_key(|&(start, (end, _))| (start, end));
        for (start, (end, replacement)) in edits {
            text += self.source.sql.get(done..start).unwrap_or_default();
            text += &replacement;
            done = end;
        }
        text + &self.source.sql[done..]
    }
}

/// Returns a select list that gives a table's columns as they were.
fn old_columns(table: &Relation, columns: &[(usize, String)]) -> String {
    let column = |(at, old): &(usize, String)| match &table.columns[*at] {
        column if column.dropped => format!("NULL::{} AS {}", column.ty, quote_identifier(old)),
        column if column.name == *old => quote_identifier(old).into_owned(),
        column => format!("{} AS {}", quote_identifier(&column.name), quote_identifier(old)),
    };
    columns.iter().map(column).collect::<Vec<_>>().join(", ")
}

fn list<'a>(names: impl Iterator<Item = &'a String>) -> String {
    names.map(|name| quote_identifier(name)).collect::<Vec<_>>().join(", ")
}
