//! Parsing a client's text, and keeping it, within the limits on its session.

use super::grammar_error::with_position;
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use pg_query::NodeEnum;
use tarn_catalog::{IntoSql, Transient, WorkingMemory};
use tarn_types::{Error, Result, err};

use super::split::count_tokens;
use super::stack::drop_tree;
use super::syntax::{Statement, StatementPosition, parse};

/// This allows 100,000 rows of 20 values.
const TOKENS_MAX: usize = 5_000_000;

/// What parsing and binding take.
const BYTES_PER_TOKEN: usize = 500;
/// The tree keeps a name in a list, which has room for four nodes.
const MORE_BYTES_PER_NAME: usize = 3000;
const COPIES_OF_TEXT: usize = 4;

/// A tree of this size takes long enough to make that a cancel should not wait for it.
const SLOW_BYTES: usize = 32 << 20;
/// The library looks at its thread's stack to choose how deep a tree may be.
const STACK_BYTES: usize = 8 << 20;
const CHECK_INTERVAL: Duration = Duration::from_millis(10);

/// Parses a text, if there is memory for it.
pub fn parse_counted(text: &str, session: &WorkingMemory) -> Result<Vec<Statement>> {
    const WHAT: &str = "the statement's parse tree";
    let mut memory = Transient::default();
    let text_bytes = text.len() * COPIES_OF_TEXT;
    memory.add(text_bytes, WHAT, session)?;
    let tokens = count_tokens(text);
    if tokens.all > TOKENS_MAX {
        let error = err!(PROGRAM_LIMIT_EXCEEDED, "a query can have at most {TOKENS_MAX} tokens");
        return Err(error.with_hint("Send it in parts, or use COPY or an array parameter."));
    }
    let tree_bytes = tokens.all * BYTES_PER_TOKEN + tokens.names * MORE_BYTES_PER_NAME;
    memory.add(tree_bytes, WHAT, session)?;

    let bytes = text_bytes + tree_bytes;
    let memory = Arc::new(memory);
    let parse = move |text: &str| {
        let mut statements = parse(text).map_err(|error| with_position(error, text))?;
        let share = bytes / statements.len().max(1);
        for statement in &mut statements {
            (statement.bytes, statement.memory) = (share, Some(memory.clone()));
        }
        Ok(statements)
    };
    if bytes < SLOW_BYTES {
        return parse(text);
    }
    let text = text.to_owned();
    run_aside(session, move || parse(&text))
}

impl Statement {
    /// Gives up the tree of a query that has been bound. The tree takes hundreds of times the
    /// text's memory, and only binding again needs it.
    pub fn shed_tree(&mut self) {
        drop_tree(
            std::mem::replace(&mut self.tree, NodeEnum::SelectStmt(Box::default())),
            &self.text,
        );
        (self.is_shed, self.bytes, self.memory) = (true, self.text.len(), None);
    }

    pub(crate) fn parse_again(&self, session: &WorkingMemory) -> Result<Statement> {
        let mut statements = parse_counted(&self.text, session)?;
        match self.position {
            StatementPosition::Whole(position) => Ok(statements.swap_remove(position)),
            StatementPosition::Body(position) => statements[position].body(),
        }
    }
}

/// The library cannot be interrupted. So it gets a thread, which a cancel leaves to finish alone.
fn run_aside<T: Send + 'static>(
    session: &WorkingMemory,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    let thread = std::thread::Builder::new().name("parser".into()).stack_size(STACK_BYTES);
    thread
        .spawn(move || drop(sender.send(work())))
        .map_err(|cause| err!(INSUFFICIENT_RESOURCES, "could not start a thread: {cause}"))?;
    loop {
        match receiver.recv_timeout(CHECK_INTERVAL) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) => session.backend().check().sql()?,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Error::internal("the parser has failed"));
            }
        }
    }
}
