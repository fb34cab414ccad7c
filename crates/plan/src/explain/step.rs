//! Steps as EXPLAIN shows them.

use crate::tree::InvertedAccess;
use tarn_catalog::IndexKey;
use tarn_mvcc::Direction;
use tarn_types::{Result, quote_identifier};

use super::{ExplainNode, Explainer};
use crate::expr::Expr;
use crate::tree::{
    Action, Change, IndexAccess, Join, JoinKind, Probe, RowAccess, Scan, SetKind, Step, TableUse,
};

fn node(title: impl Into<String>, details: Vec<(&'static str, String)>) -> ExplainNode {
    ExplainNode { title: title.into(), details, ..ExplainNode::default() }
}

fn plain(title: impl Into<String>) -> ExplainNode {
    node(title, Vec::new())
}

/// `how` is what the title has between the kind of step and its table.
fn on_table(kind: &str, how: &str, source: &TableUse) -> ExplainNode {
    let table = &source.table.name;
    let alias = &source.alias;
    let mut title = format!("{kind}{how} on {}", quote_identifier(table));
    if alias != table {
        title += &format!(" {}", quote_identifier(alias));
    }
    let facts = vec![
        ("Node Type", kind.into()),
        ("Relation Name", table.clone()),
        ("Alias", alias.to_string()),
    ];
    ExplainNode { facts, ..plain(title) }
}

impl Explainer<'_> {
    pub(super) fn step(&self, step: &Step) -> Result<ExplainNode> {
        Ok(match step {
            Step::Scan(scan) => self.scan(scan)?,
            Step::System(scan) => match &scan.narrowing {
                None => plain(format!("Seq Scan on {}", scan.table.name)),
                Some(narrowing) => node(
                    format!("Catalog Lookup on {}", scan.table.name),
                    vec![("Key", self.expr(&narrowing.value)?)],
                ),
            },
            Step::Append(append) if append.order.is_empty() => plain("Append"),
            Step::Append(append) => {
                let keys: Result<Vec<_>> =
                    append.order.iter().map(|key| self.sort_key(key)).collect();
                node("Merge Append", vec![("Sort Key", keys?.join(", "))])
            }
            Step::Values(values) if values.rows.len() > 1 => plain("Values Scan"),
            Step::Values(_) | Step::Compute(_) | Step::With(_) => plain("Result"),
            Step::CteScan(scan) => plain(format!("CTE Scan on {}", scan.name)),
            Step::CachedScan(scan) => {
                plain(format!("Cached Scan on {}", quote_identifier(&scan.view.name)))
            }
            Step::TransitionScan(scan) => plain(format!("Named Tuplestore Scan on {}", scan.name)),
            Step::WorkScan(scan) => plain(format!("WorkTable Scan on {}", scan.name)),
            Step::Recursion(_) => plain("Recursive Union"),
            Step::Window(_) => plain("WindowAgg"),
            Step::Filter(condition) => node("Result", vec![("Filter", self.expr(condition)?)]),
            Step::Expand(expand) => {
                let calls = self.list(expand.calls.iter().map(|(_, call)| call), ", ")?;
                node("Function Scan", vec![("Function Call", calls)])
            }
            Step::Join(join) => self.join(join)?,
            Step::Lookup(lookup) => {
                node("Hash Lookup", vec![("Hash Cond", self.equalities(&lookup.keys)?)])
            }
            Step::Aggregate(aggregate) if aggregate.keys.is_empty() => plain("Aggregate"),
            Step::Aggregate(aggregate) => {
                let keys = self.list(aggregate.keys.iter().map(|(_, key)| key), ", ")?;
                node("HashAggregate", vec![("Group Key", keys)])
            }
            Step::Distinct(distinct) => {
                node("Unique", vec![("Key", self.list(&distinct.keys, ", ")?)])
            }
            Step::Sort(sort) => {
                let keys: Result<Vec<_>> = sort.keys.iter().map(|key| self.sort_key(key)).collect();
                let method = if sort.limit.is_some() { "top-N" } else { "" };
                node("Sort", vec![("Sort Key", keys?.join(", ")), ("Sort Method", method.into())])
            }
            Step::Limit(_) => plain("Limit"),
            Step::SetOperation(operation) if operation.kind == SetKind::Union => plain("Append"),
            Step::SetOperation(operation) => plain(format!("HashSetOp {:?}", operation.kind)),
            Step::Accelerate(_) => plain("Accelerate"),
            Step::Feed => plain("Feed"),
            Step::Barrier => plain("Barrier"),
            Step::Lock(_) => plain("LockRows"),
            Step::Modify(modify) => {
                let verb = match modify.action {
                    Action::Insert(..) => "Insert",
                    Action::Change(Change::Update(_)) => "Update",
                    Action::Change(Change::Delete) => "Delete",
                    Action::Merge(_) => "Merge",
                };
                on_table(verb, "", &modify.target)
            }
        })
    }

    fn join(&self, Join { kind, keys, condition, .. }: &Join) -> Result<ExplainNode> {
        let keys = self.equalities(keys.as_deref().unwrap_or_default())?;
        let (method, short) =
            if keys.is_empty() { ("Nested Loop", "Nested Loop") } else { ("Hash Join", "Hash") };
        let kind_name = format!("{kind:?}").replace("Right", "Right ").trim_end().to_owned();
        let title = if *kind == JoinKind::Inner {
            method.into()
        } else {
            format!("{short} {kind_name} Join")
        };
        let details = vec![("Hash Cond", keys), ("Join Filter", self.list(condition, "")?)];
        let facts = vec![("Node Type", method.into()), ("Join Type", kind_name)];
        Ok(ExplainNode { facts, ..node(title, details) })
    }

    fn equalities(&self, pairs: &[(Expr, Expr)]) -> Result<String> {
        let equality =
            |(a, b): &(Expr, Expr)| Ok(format!("({} = {})", self.expr(a)?, self.expr(b)?));
        Ok(all(pairs.iter().map(equality).collect::<Result<_>>()?))
    }

    fn scan(&self, scan: &Scan) -> Result<ExplainNode> {
        let Scan { source, gate, index, rows, filter, .. } = scan;
        let gate = ("One-Time Filter", self.list(gate, "")?);
        let filter = ("Filter", self.list(filter, "")?);
        if let Some(RowAccess::Union(arms)) = rows {
            let mut searches = Vec::new();
            for access in arms.iter().flat_map(|arm| &arm.index) {
                let index = quote_identifier(&source.table.indexes[access.index].name);
                let search = format!("{index} {}", self.index_condition(source, access)?);
                searches.push(search.trim_end().to_owned());
            }
            for access in arms.iter().filter_map(|arm| arm.inverted()) {
                searches.push(self.inverted_search(source, access)?);
            }
            let details = vec![gate, ("BitmapOr", searches.join(", ")), filter];
            return Ok(ExplainNode { details, ..on_table("Bitmap Heap Scan", "", source) });
        }
        if let Some(access) = scan.inverted() {
            let rest = access.trusting.as_ref().map_or(&scan.filter, |trusting| &trusting.filter);
            let search = ("Bitmap Index Scan", self.inverted_search(source, access)?);
            let details = vec![gate, search, ("Filter", self.list(rest, "")?)];
            return Ok(ExplainNode { details, ..on_table("Bitmap Heap Scan", "", source) });
        }
        let Some(access) = index else {
            return Ok(ExplainNode {
                details: vec![gate, filter],
                ..on_table("Seq Scan", "", source)
            });
        };
        let direction = if access.direction == Direction::Backward { " Backward" } else { "" };
        let index = &source.table.indexes[access.index].name;
        let how = format!("{direction} using {}", quote_identifier(index));
        let mut node = on_table("Index Scan", &how, source);
        node.facts.push(("Index Name", index.clone()));
        node.details = vec![gate, ("Index Cond", self.index_condition(source, access)?), filter];
        Ok(node)
    }

    fn inverted_search(&self, source: &TableUse, access: &InvertedAccess) -> Result<String> {
        let conditions = access.terms.iter().map(|term| self.expr(&term.condition));
        let index = quote_identifier(&source.table.indexes[access.index].name);
        Ok(format!("{index} {}", all(conditions.collect::<Result<_>>()?)))
    }

    fn index_condition(&self, source: &TableUse, access: &IndexAccess) -> Result<String> {
        let columns = &source.table.indexes[access.index].columns;
        let column = |at: usize| match &columns[at].key {
            IndexKey::Column(position) => quote_identifier(&source.table.columns[*position].name),
            IndexKey::Expression(expression) => expression.sql.as_str().into(),
        };
        let mut parts = Vec::new();
        for (at, probe) in access.prefix.iter().enumerate() {
            parts.push(match probe {
                Probe::Equal(value) => format!("({} = {})", column(at), self.expr(value)?),
                Probe::Any(list) => format!("({} = ANY ({}))", column(at), self.expr(list)?),
                Probe::Null => format!("({} IS NULL)", column(at)),
            });
        }
        for (bound, symbol) in [(&access.lower, ">"), (&access.upper, "<")] {
            if let Some((value, inclusive)) = bound {
                let column = column(access.prefix.len());
                let equal = if *inclusive { "=" } else { "" };
                parts.push(format!("({column} {symbol}{equal} {})", self.expr(value)?));
            }
        }
        Ok(all(parts))
    }
}

fn all(conditions: Vec<String>) -> String {
    if conditions.len() > 1 {
        format!("({})", conditions.join(" AND "))
    } else {
        conditions.concat()
    }
}
