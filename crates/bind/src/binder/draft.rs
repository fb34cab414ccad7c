//! The plan that is being built, apart from its steps.

use crate::code::VariableId;
use foldhash::HashMap;
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;
use tarn_catalog::Collation;
use tarn_catalog::Partitions;

use tarn_catalog::{Dependency, Privileges, Relation, Transient};
use tarn_mvcc::{LockMode, RowLock};
use tarn_plan::{Expr, Label, Query, Slot, TableUse, Verb};
use tarn_types::{Field, Type};

#[derive(Default)]
pub(crate) struct Draft {
    /// The label of each slot.
    pub labels: Vec<Label>,
    pub subqueries: Vec<Query>,
    /// The writes in WITH, by their positions among the subqueries.
    pub writes: Vec<(usize, Verb)>,
    /// The shapes of the statement's records. A record's typmod is its place here.
    pub shapes: indexmap::IndexSet<Shape, foldhash::fast::RandomState>,
    pub uses: Vec<TableUse>,
    /// The relations that have been locked.
    pub tables: Vec<(Arc<Relation>, LockMode)>,
    /// The partitioned tables that are read, each with the partitions that the plan assumes.
    pub partitions: Vec<(Arc<Relation>, Arc<Partitions>)>,
    /// Whether the partitions to read are left to be chosen by the arguments of each run.
    pub awaits_arguments: bool,
    /// The strongest row lock that the statement asks for by name.
    pub locks_rows: Option<RowLock>,
    pub depends_on: BTreeSet<Dependency>,
    pub row_uses: RowUses,
    /// The variables of PL/pgSQL that the statement reads.
    pub variables: BTreeSet<VariableId>,
    /// Whether an assignment that has no cast goes by way of text, as PL/pgSQL's does.
    pub assigns_by_text: bool,
    /// The slots that stand for columns which their reader may not see, each with its relation.
    /// Nothing fills them, and a statement that reads one is refused.
    pub forbidden: Vec<(Slot, Arc<Relation>)>,
    /// The slots of the columns that the statement names in order to write them.
    pub written: Vec<(Slot, Privileges)>,
    pub applies_policies: bool,
    /// The items of each `ROW(..)` that had no type, by the address of the row's fields.
    pub untyped_items: HashMap<usize, UntypedItems>,
    /// The parameters that only such a row has made text.
    pub guessed_parameters: BTreeSet<usize>,
    /// Whether a literal such as `'now'` has been read that the next run must read again.
    pub reads_clock: bool,
    /// Whether a call has given a value too large to keep in a plan. No more calls are folded then.
    pub stops_folding: Cell<bool>,
    /// What the plan takes beyond the statement's own text: for views, and for folded constants.
    pub memory: RefCell<Transient>,
}

/// The fields keep their address from being used again. Each item comes with its position.
type UntypedItems = (Arc<[Field]>, Vec<(usize, Expr)>);

/// The name, type, typmod and collation of each field.
pub(crate) type Shape = Vec<(String, Type, i32, Option<Collation>)>;

/// What the text that is being recorded does with rows.
#[derive(Default)]
pub(crate) struct RowUses {
    /// The fields of each whole row that the text reads, which are told apart by their address.
    pub whole: Vec<Arc<[Field]>>,
    /// The column behind a field, with the number of the row's shape and the field's position.
    pub fields: Vec<(i32, usize, Dependency)>,
    /// The column behind a slot that a function in FROM fills.
    pub slots: Vec<(Slot, Dependency)>,
}
