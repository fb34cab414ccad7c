//! Parsing with PostgreSQL's own grammar, and small readers for its tree.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use pg_query::protobuf::a_const::Val;
use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_catalog::{Name, Transient};
use tarn_types::{Error, Result, bail, err};

use super::grammar_error::parse_error_code;
use super::stack::{drop_tree, with_stack_for};

/// How the messages start with which the parser's stages give up on deep nesting.
const TOO_DEEP: [&str; 3] =
    ["stack depth limit", "memory exhausted", "parse tree is nested too deeply"];

/// One parsed statement.
pub struct Statement {
    pub(crate) tree: NodeEnum,
    /// All the text that was parsed with it, which the tree's locations point into.
    pub text: Arc<str>,
    /// Where the statement is in that text.
    pub(crate) position: StatementPosition,
    /// The bytes of that text that are its own.
    pub span: Range<usize>,
    /// Whether the tree has been given up, and only stands for a query.
    pub(crate) is_shed: bool,
    /// The statement's share of the memory that was counted for that text.
    pub bytes: usize,
    /// Counts the trees of all that text.
    pub(crate) memory: Option<Arc<Transient>>,
}

/// Where a statement is among those that were parsed with it.
#[derive(Clone, Copy)]
pub(crate) enum StatementPosition {
    /// The statement at this position.
    Whole(usize),
    /// What follows the PREPARE at this position.
    Body(usize),
}

impl Drop for Statement {
    fn drop(&mut self) {
        drop_tree(std::mem::replace(&mut self.tree, NodeEnum::AStar(ast::AStar {})), &self.text);
    }
}

/// Parses Tarn's own text, or one that was counted when the function was stored.
pub fn parse(text: &str) -> Result<Vec<Statement>> {
    let parsed =
        with_stack_for(text, || pg_query::parse(text, 0)).map_err(|error| match error {
            pg_query::Error::Parse(message)
                if TOO_DEEP.iter().any(|start| message.starts_with(start)) =>
            {
                err!(STATEMENT_TOO_COMPLEX, "stack depth limit exceeded")
            }
            pg_query::Error::Parse(message) => Error::new(parse_error_code(&message), message),
            pg_query::Error::Conversion(_) => {
                err!(
                    CHARACTER_NOT_IN_REPERTOIRE,
                    "invalid byte sequence for encoding \"UTF8\": 0x00"
                )
            }
            error => Error::internal(error.to_string()),
        })?;
    let text: Arc<str> = text.into();
    let trees = parsed.protobuf.stmts.into_iter().filter_map(|raw| {
        let start = raw.stmt_location as usize;
        // A length of zero means the rest of the text.
        let end = if raw.stmt_len == 0 { text.len() } else { start + raw.stmt_len as usize };
        Some((raw.stmt?.node?, start..end))
    });
    let statement = |(position, (tree, span))| Statement {
        tree,
        span,
        text: text.clone(),
        position: StatementPosition::Whole(position),
        is_shed: false,
        bytes: 0,
        memory: None,
    };
    Ok(trees.enumerate().map(statement).collect())
}

impl Statement {
    /// Returns the statement that follows PREPARE.
    pub fn body(&self) -> Result<Statement> {
        let NodeEnum::PrepareStmt(prepare) = &self.tree else { return Err(malformed()) };
        let tree = with_stack_for(&self.text, || inner(child(&prepare.query)?).cloned())?;
        let (StatementPosition::Whole(position) | StatementPosition::Body(position)) =
            self.position;
        let text = self.text.clone();
        let memory = self.memory.clone();
        Ok(Statement {
            tree,
            text,
            position: StatementPosition::Body(position),
            memory,
            span: self.span.clone(),
            ..*self
        })
    }

    /// Returns whether the statement is a query or a write.
    pub fn is_query(&self) -> bool {
        is_query(&self.tree)
    }

    /// Returns whether running the statement fixes a transaction's snapshot.
    pub fn needs_snapshot(&self) -> bool {
        !matches!(
            self.tree,
            NodeEnum::TransactionStmt(_)
                | NodeEnum::LockStmt(_)
                | NodeEnum::ConstraintsSetStmt(_)
                | NodeEnum::VariableSetStmt(_)
                | NodeEnum::VariableShowStmt(_)
                | NodeEnum::FetchStmt(_)
                | NodeEnum::ListenStmt(_)
                | NodeEnum::NotifyStmt(_)
                | NodeEnum::UnlistenStmt(_)
                | NodeEnum::CheckPointStmt(_)
        )
    }

    /// Returns whether the statement may run in a failed transaction.
    pub fn ends_failure(&self) -> bool {
        use ast::TransactionStmtKind::{TransStmtCommit, TransStmtRollback, TransStmtRollbackTo};
        matches!(&self.tree, NodeEnum::TransactionStmt(statement)
            if matches!(statement.kind(), TransStmtCommit | TransStmtRollback | TransStmtRollbackTo))
    }
}

pub(crate) fn is_query(tree: &NodeEnum) -> bool {
    match tree {
        NodeEnum::SelectStmt(select) => select.into_clause.is_none(),
        _ => matches!(
            tree,
            NodeEnum::InsertStmt(_)
                | NodeEnum::UpdateStmt(_)
                | NodeEnum::DeleteStmt(_)
                | NodeEnum::MergeStmt(_)
        ),
    }
}

/// Returns the tokens of a text, which may have none. The library cannot return an empty list, so it is
/// given one token more.
pub(crate) fn scan_tokens(text: &str) -> pg_query::Result<Vec<ast::ScanToken>> {
    let mut tokens = pg_query::scan_tokens(&format!("{text}\n;"))?;
    tokens.pop();
    Ok(tokens)
}

pub(crate) fn malformed() -> Error {
    Error::internal("the parse tree has an unexpected shape")
}

pub(crate) fn inner(node: &Node) -> Result<&NodeEnum> {
    node.node.as_ref().ok_or_else(malformed)
}

/// Returns a child that the grammar always supplies.
pub(crate) fn child(node: &Option<Box<Node>>) -> Result<&Node> {
    node.as_deref().ok_or_else(malformed)
}

pub(crate) fn required<T>(part: &Option<T>) -> Result<&T> {
    part.as_ref().ok_or_else(malformed)
}

/// Returns the contents of a node whose kind the grammar fixes.
macro_rules! contents {
    ($node:expr, $kind:ident) => {
        match &$node.node {
            Some(pg_query::NodeEnum::$kind(inner)) => Ok(inner),
            _ => Err($crate::parse::malformed()),
        }
    };
}
pub(crate) use contents;

pub(crate) fn string(node: &Node) -> Result<&str> {
    Ok(&contents!(node, String)?.sval)
}

pub(crate) fn strings(nodes: &[Node]) -> Result<Vec<String>> {
    nodes.iter().map(|node| string(node).map(str::to_owned)).collect()
}

/// The tree has an empty string where a name was left out.
pub(crate) fn named(name: &str) -> Option<String> {
    (!name.is_empty()).then(|| name.to_owned())
}

/// Returns the options in a list, each with its name.
pub(crate) fn options(nodes: &[Node]) -> impl Iterator<Item = Result<(&str, &ast::DefElem)>> {
    nodes.iter().map(|node| contents!(node, DefElem).map(|option| (&*option.defname, &**option)))
}

/// Returns a constant or a bare word as text.
pub(crate) fn literal(node: &Node) -> Result<String> {
    use ast::AConst;
    Ok(match inner(node)? {
        NodeEnum::String(text) | NodeEnum::AConst(AConst { val: Some(Val::Sval(text)), .. }) => {
            text.sval.clone()
        }
        NodeEnum::Integer(number)
        | NodeEnum::AConst(AConst { val: Some(Val::Ival(number)), .. }) => number.ival.to_string(),
        NodeEnum::Float(number) | NodeEnum::AConst(AConst { val: Some(Val::Fval(number)), .. }) => {
            number.fval.clone()
        }
        NodeEnum::Boolean(truth) => truth.boolval.to_string(),
        // Only SET TIME ZONE INTERVAL has a cast.
        NodeEnum::TypeCast(cast) if is_interval(cast) => {
            format!("INTERVAL '{}'", literal(child(&cast.arg)?)?)
        }
        other => {
            return Err(Error::unsupported(format_args!(
                "{} as an option's value",
                describe(other)
            )));
        }
    })
}

fn is_interval(cast: &ast::TypeCast) -> bool {
    let name = cast.type_name.as_ref().and_then(|name| name.names.last());
    name.is_some_and(|name| string(name) == Ok("interval"))
        && matches!(child(&cast.arg).and_then(inner), Ok(NodeEnum::AConst(_)))
}

/// Reads an option that is on unless it says otherwise.
pub(crate) fn flag(option: &ast::DefElem) -> Result<bool> {
    match option.arg.as_deref().map(literal).transpose()?.map(|text| text.to_lowercase()).as_deref()
    {
        None | Some("true" | "on" | "1") => Ok(true),
        Some("false" | "off" | "0") => Ok(false),
        Some(_) => bail!(SYNTAX_ERROR, "{} requires a Boolean value", option.defname),
    }
}

/// Reads a name of up to three parts, of which the first must be the current database.
pub(crate) fn qualified_name(parts: &[&str], database: &str) -> Result<Name> {
    match *parts {
        [name] => Ok(Name { schema: None, name: name.into() }),
        [catalog, _, _] if catalog != database => {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "cross-database references are not implemented: {}",
                parts.join(".")
            )
        }
        [schema, name] | [_, schema, name] => {
            Ok(Name { schema: Some(schema.into()), name: name.into() })
        }
        _ => bail!(
            SYNTAX_ERROR,
            "improper qualified name (too many dotted names): {}",
            parts.join(".")
        ),
    }
}

/// Names a kind of node for a message, in SQL's words: `CreateSeqStmt` is "CREATE SEQUENCE".
pub(crate) fn describe(node: &NodeEnum) -> String {
    match variant_name(node).as_str() {
        "ViewStmt" => "CREATE VIEW".into(),
        "RuleStmt" => "CREATE RULE".into(),
        "RenameStmt" => "ALTER .. RENAME".into(),
        "CompositeTypeStmt" | "CreateEnumStmt" | "CreateRangeStmt" => "CREATE TYPE".into(),
        "DefineStmt" => "CREATE of a base type or a text search object".into(),
        name => keywords(name.strip_suffix("Stmt").unwrap_or(name)),
    }
}

/// Turns the name of a node or of a variant into keywords.
pub(crate) fn keywords(name: &str) -> String {
    let mut words: Vec<String> = Vec::new();
    for letter in name.chars() {
        match words.last_mut() {
            Some(word) if !letter.is_uppercase() => word.push(letter.to_ascii_uppercase()),
            _ => words.push(letter.into()),
        }
    }
    let spelled = words.iter().map(|word| match word.as_str() {
        "SEQ" => "SEQUENCE",
        "TRIG" => "TRIGGER",
        "STATS" => "STATISTICS",
        "EXPR" => "expression",
        word => word,
    });
    spelled.collect::<Vec<_>>().join(" ")
}

/// Returns the name of a node's variant, without visiting the tree below it.
fn variant_name(node: &NodeEnum) -> String {
    struct FirstWrite(String);
    impl fmt::Write for FirstWrite {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.push_str(text);
            Err(fmt::Error)
        }
    }
    let mut first = FirstWrite(String::new());
    let _stopped = fmt::write(&mut first, format_args!("{node:?}"));
    first.0
}

/// Returns where an expression starts in the text, in bytes.
pub(crate) fn location(node: &NodeEnum) -> i32 {
    match node {
        NodeEnum::AConst(constant) => constant.location,
        NodeEnum::AExpr(expr) => expr.location,
        NodeEnum::ColumnRef(column) => column.location,
        NodeEnum::FuncCall(call) => call.location,
        NodeEnum::ParamRef(parameter) => parameter.location,
        NodeEnum::SubLink(link) => link.location,
        NodeEnum::TypeCast(cast) => cast.location,
        _ => -1,
    }
}

/// Returns the value of an option in WITH, which may be a word or a literal.
pub(crate) fn option_text(option: &ast::DefElem) -> Result<String> {
    match option.arg.as_deref().map(inner).transpose()? {
        Some(NodeEnum::TypeName(word)) => Ok(strings(&word.names)?.concat()),
        _ => Ok(option.arg.as_deref().map(literal).transpose()?.unwrap_or_default()),
    }
}

/// Fails with 0A000, naming the first feature that is used.
pub(crate) fn refuse<const N: usize>(features: [(bool, &str); N]) -> Result<()> {
    match features.into_iter().find(|(is_used, _)| *is_used) {
        Some((_, feature)) => Err(Error::unsupported(feature)),
        None => Ok(()),
    }
}
