//! The state of one binding, which every part of the grammar works on.

mod cte;
mod draft;
mod locking;
mod mode;
mod names;
mod nesting;
mod privilege;
mod scope;
mod signature;
mod text;

use pg_query::{Node, protobuf as ast};
use tarn_catalog::{Name, Relation};
use tarn_mvcc::View;
use tarn_plan::{Expr, Label, Plan, Slot};
use tarn_types::{Error, Result};

pub(crate) use self::cte::{BoundCte, Cte, CteState, CteTerm, WithClause};
use self::draft::Draft;
pub(crate) use self::draft::Shape;
pub(crate) use self::locking::{LockSource, LockSourceKind, Locking};
pub(crate) use self::mode::{BindMode, OperatorForm, OperatorUse, Shown};
pub(crate) use self::names::{NameResolution, add};
use self::nesting::Nesting;
pub(crate) use self::scope::{
    EnclosingClause, FromItem, NamedWindow, RowField, Scope, TargetEntry, before_star,
    check_target_count, unambiguous,
};
pub use self::signature::Signature;
pub(crate) use self::text::{EXPR_PREFIX, parse_expr};
use crate::env::BinderEnv;
use crate::parse::{qualified_name, string};

/// Binds one statement. Each part of the grammar adds its methods in its own module.
pub(crate) struct Binder<'a> {
    pub env: &'a dyn BinderEnv,
    pub text: &'a str,
    pub signature: &'a mut Signature,
    /// The view whose storage the plan reads. Without one it reads the newest.
    pub view: Option<&'a View>,
    pub mode: BindMode,
    pub names: NameResolution,
    /// One for each enclosing query, outermost first.
    pub scopes: Vec<Scope>,
    pub nesting: Nesting,
    pub draft: Draft,
}

/// A query whose result columns have not been computed yet, so their types may still be open.
pub(crate) struct Selected {
    pub plan: Plan,
    pub targets: Vec<TargetEntry>,
}

impl Selected {
    pub fn exprs(&self) -> Vec<Expr> {
        self.targets.iter().map(|target| target.expr.clone()).collect()
    }
}

impl<'a> Binder<'a> {
    pub fn new(
        env: &'a dyn BinderEnv,
        text: &'a str,
        signature: &'a mut Signature,
        view: Option<&'a View>,
    ) -> Binder<'a> {
        let names = match &signature.function {
            Some((function, _)) if function.is_atomic => {
                NameResolution::Recorded(function.body.resolutions.clone())
            }
            _ => NameResolution::Current,
        };
        Binder {
            env,
            text,
            signature,
            view,
            mode: BindMode::Run,
            names,
            scopes: Vec::new(),
            nesting: Nesting::default(),
            draft: Draft::default(),
        }
    }

    pub fn count(&self, bytes: usize) -> Result<()> {
        self.draft.memory.borrow_mut().add(bytes, "the statement's plan", self.env.memory())
    }

    /// Returns the table column that a slot holds.
    pub fn column_in(&self, slot: Slot) -> Option<(&Relation, usize)> {
        self.draft.uses.iter().find_map(|source| Some((&*source.table, source.position_of(slot)?)))
    }

    pub fn next_slot(&self) -> Slot {
        Slot(self.draft.labels.len())
    }

    pub fn new_slot(&mut self, relation: &str, column: &str) -> Slot {
        self.draft.labels.push(Label { relation: relation.into(), column: column.into() });
        Slot(self.draft.labels.len() - 1)
    }

    /// Points an error at a place in the text, unless the error already has a position.
    pub fn locate(&self, mut error: Error, location: i32) -> Error {
        if error.position.is_none() {
            let before = usize::try_from(location).ok().and_then(|end| self.text.get(..end));
            error.position = before.map(|before| before.chars().count() + 1);
        }
        error
    }

    pub fn relation_name(&self, name: &ast::RangeVar) -> Result<Name> {
        let parts = [&*name.catalogname, &name.schemaname, &name.relname];
        let given = parts.iter().position(|part| !part.is_empty()).unwrap_or(2);
        qualified_name(&parts[given..], &self.env.catalog().database().name)
    }

    pub fn object_name(&self, parts: &[Node]) -> Result<Name> {
        let parts: Vec<_> = parts.iter().map(string).collect::<Result<_>>()?;
        qualified_name(&parts, &self.env.catalog().database().name)
    }
}
