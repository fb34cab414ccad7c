//! What a binding is for.

use std::collections::BTreeSet;
use std::sync::Arc;

use pg_query::protobuf as ast;
use tarn_catalog::{Oid, RelationLayout, Resolutions, StoredSql};
use tarn_plan::Expr;

use super::Binder;
use super::names::NameResolution;

#[derive(Default)]
pub(crate) enum BindMode {
    /// The result is run, or stored.
    #[default]
    Run,
    /// A stored text's record is brought up to date. The variant gathers the literals that the
    /// record lacks.
    PinLiterals(Resolutions),
    /// The result is printed in PostgreSQL's words, so nothing is folded and no cast is left out.
    Reword,
    /// A stored text is printed in its author's words.
    Show(Shown),
}

/// What binding a stored text finds that must be written otherwise to mean the same today.
pub(crate) struct Shown {
    /// Tells the shown text apart from other texts that binding it leads to, such as a default.
    pub resolutions: Arc<Resolutions>,
    /// The places of literals, each with a text that has its value under any settings.
    pub literals: Vec<(usize, String)>,
    pub operators: Vec<OperatorUse>,
    /// The relations whose whole row the text reads.
    pub whole_rows: BTreeSet<Oid>,
    /// The places of the names of users' types.
    pub types: Vec<(usize, Oid)>,
    /// The places of the calls that mean a built-in function, though another may have its name.
    pub built_in_calls: Vec<usize>,
    /// The places of the calls in FROM that return a table's rows, with that table's old columns,
    /// and whether the call has an alias.
    pub calls: Vec<(usize, RelationLayout, bool)>,
    /// The places of the results that have no AS, each with the name that it gets.
    pub unnamed_results: Vec<(usize, String)>,
    /// The same for the calls in FROM that have no alias.
    pub unnamed_calls: Vec<(usize, String)>,
    /// For a query, the relations that its own text names. `None` for an expression.
    pub opened: Option<Vec<(ast::RangeVar, Oid)>>,
}

impl BindMode {
    pub fn show_expr(source: &StoredSql) -> BindMode {
        BindMode::show(source, None)
    }

    pub fn show_query(source: &StoredSql) -> BindMode {
        BindMode::show(source, Some(Vec::new()))
    }

    fn show(source: &StoredSql, opened: Option<Vec<(ast::RangeVar, Oid)>>) -> BindMode {
        BindMode::Show(Shown {
            resolutions: source.resolutions.clone(),
            literals: Vec::new(),
            operators: Vec::new(),
            whole_rows: BTreeSet::new(),
            types: Vec::new(),
            built_in_calls: Vec::new(),
            calls: Vec::new(),
            unnamed_results: Vec::new(),
            unnamed_calls: Vec::new(),
            opened,
        })
    }

    pub fn keeps_syntax(&self) -> bool {
        matches!(self, BindMode::Reword)
    }

    pub fn pins_literals(&self) -> bool {
        matches!(self, BindMode::PinLiterals(_))
    }

    pub fn shows(&self) -> bool {
        matches!(self, BindMode::Show(_))
    }

    pub fn shows_query(&self) -> bool {
        matches!(self, BindMode::Show(Shown { opened: Some(_), .. }))
    }

    pub fn shown(&mut self) -> Option<&mut Shown> {
        if let BindMode::Show(shown) = self { Some(shown) } else { None }
    }
}

impl Binder<'_> {
    /// Returns -1 unless the place is in the text that is to be printed. A quoted literal has no
    /// other use for its typmod, and carries its place there until it gets a type.
    pub fn place_in_shown_text(&self, location: i32) -> i32 {
        match (&self.mode, &self.names) {
            (BindMode::Show(shown), NameResolution::Recorded(bound))
                if Arc::ptr_eq(&shown.resolutions, bound) =>
            {
                location
            }
            _ => -1,
        }
    }

    pub fn respell(&mut self, quoted: &Expr, text: String) {
        if let Some((shown, place)) = self.mode.shown().zip(quoted.typmod.try_into().ok()) {
            shown.literals.push((place, text));
        }
    }
}

/// A place where a text has an extension's operator.
pub(crate) struct OperatorUse {
    pub place: usize,
    /// What finds the operator on this search path.
    pub name: String,
    pub form: OperatorForm,
}

/// What stands to the right of an operator.
pub(crate) enum OperatorForm {
    /// An operand that holds together, whatever the operator's precedence.
    Plain,
    /// The text of an operand that has operators of its own.
    Compound(String),
    /// The texts of the pattern of SIMILAR TO, and of its escape if it has one.
    Similar(Vec<String>),
    /// The list of IN, with the name of its items' type.
    List(String),
    Subquery,
    /// The texts of the operands of BETWEEN, and the name of `<=`. The operator is `>=`.
    Between {
        subject: String,
        low: String,
        high: String,
        at_most: String,
    },
}
