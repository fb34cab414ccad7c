//! Turning a part of a parse tree back into text, for the catalog to store.
//!
//! A misplaced parenthesis would change a view's answers for good, so no text is trusted until it
//! has been parsed again into the same tree.

use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_types::{Error, Result};

use super::Binder;
use crate::parse::{Statement, malformed, parse, with_stack_for};

/// Makes a statement of an expression.
pub(crate) const EXPR_PREFIX: &str = "SELECT ";

/// How many tokens before the first of a tree's located nodes, and after the last, can be its own.
const REACH: [usize; 2] = [12, 32];

impl Binder<'_> {
    pub fn expr_text(&self, expr: &Node) -> Result<String> {
        with_stack_for(self.text, || {
            let target = ast::ResTarget { val: Some(Box::new(expr.clone())), ..Default::default() };
            let select = ast::SelectStmt {
                target_list: vec![Node { node: Some(NodeEnum::ResTarget(Box::new(target))) }],
                op: ast::SetOperation::SetopNone.into(),
                limit_option: ast::LimitOption::Default.into(),
                ..Default::default()
            };
            self.text_after(EXPR_PREFIX, &NodeEnum::SelectStmt(Box::new(select)))
        })
    }

    pub fn source_text(&self, statement: &NodeEnum) -> Result<String> {
        with_stack_for(self.text, || self.text_after("", statement))
    }

    /// Returns a text that is the same for statements that are written alike.
    pub fn statement_text(&self, statement: &NodeEnum) -> Result<String> {
        let text = with_stack_for(self.text, || statement.deparse(Default::default()));
        text.map_err(|error| Error::internal(error.to_string()))
    }

    /// Returns what must follow `start` to make `tree`: the library's rendering, or if that is
    /// wrong, a slice of the client's own text.
    fn text_after(&self, start: &str, tree: &NodeEnum) -> Result<String> {
        let (wanted, mut places) = shape(tree);
        let is_right = |text: &&str| match parse(&format!("{start}{text}")).as_deref() {
            Ok([statement]) => shape(&statement.tree).0 == wanted,
            _ => false,
        };
        let rendered = self.statement_text(tree).unwrap_or_default();
        if let Some(text) = rendered.strip_prefix(start).filter(is_right) {
            return Ok(text.to_owned());
        }
        places.retain(|&place| place > 0);
        let tokens = pg_query::scan_tokens(self.text).unwrap_or_default();
        let token_at =
            |place: Option<&i32>| tokens.partition_point(|token| Some(&token.start) < place);
        let first = token_at(places.iter().min());
        let last = token_at(places.iter().max());
        for end in tokens.iter().skip(last).take(REACH[1]) {
            for begin in tokens.iter().take(first + 1).rev().take(REACH[0]) {
                self.env.check()?;
                let slice = self.text.get(begin.start as usize..end.end as usize);
                if let Some(text) = slice.filter(is_right) {
                    return Ok(text.to_owned());
                }
            }
        }
        Err(Error::unsupported("keeping this expression in the catalog"))
    }
}

/// Splits a tree into its shape, which has no locations, and those locations.
fn shape(tree: &NodeEnum) -> (String, Vec<i32>) {
    let json = serde_json::to_string(tree).unwrap_or_default();
    let mut shape = String::new();
    let mut places = Vec::new();
    let mut is_place = false;
    for mut piece in json.split_inclusive("\":") {
        if is_place {
            let end = piece.find([',', '}']).unwrap_or_default();
            places.extend(piece[..end].parse::<i32>());
            piece = &piece[end..];
        }
        shape.push_str(piece);
        is_place =
            ["location\":", "list_start\":", "list_end\":"].iter().any(|key| piece.ends_with(key));
    }
    (shape, places)
}

pub(crate) fn parse_expr(sql: &str) -> Result<Statement> {
    parse(&format!("{EXPR_PREFIX}{sql}"))?.pop().ok_or_else(malformed)
}
