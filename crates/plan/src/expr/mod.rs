//! Typed expressions.
//!
//! Every column of every table in a statement, and every computed value that outlives its
//! expression, has a [`Slot`] of its own. The steps of a plan fill slots and expressions read
//! them. So a correlated subquery simply reads the outer query's slots, and the planner can
//! reorder joins without renumbering anything.

mod call;
mod collation;
mod formats;
mod portable;

use smallvec::SmallVec;
use std::collections::BTreeSet;
use std::sync::Arc;
use tarn_catalog::{Attribute, Oid};

use serde::{Deserialize, Serialize};
use tarn_types::{Cast, Coercion, Comparison, Field, Type, Value, Volatility, key, row};

pub use self::call::{Callee, call_builtin};
pub use self::collation::Derivation;
pub use self::formats::{DefaultFormats, formats_are_overridden};
use self::portable::PortableOrdering;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slot(pub usize);

pub type Slots = BTreeSet<Slot>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Expr {
    pub op: Op,
    pub args: Vec<Expr>,
    /// A cast that changes no value changes only this type, so no operation may depend on it.
    pub ty: Type,
    /// PostgreSQL's `atttypmod`, or -1. The typmod of a record means something only to the binder.
    pub typmod: i32,
    /// Read it through [`Expr::collation`].
    #[serde(skip)]
    pub collation: Derivation,
    /// The type that SQL gives the value, where that is not `ty`: a domain, the array type of one, or
    /// for a record the row type of a table. Only the binder reads this.
    #[serde(skip)]
    pub declared: Option<Oid>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Op {
    Const(Value),
    /// A parameter, numbered from zero.
    Parameter(usize),
    Slot(Slot),
    /// A call, with the types of its arguments.
    Call(Callee, Box<[Type]>),
    Compare(Comparison),
    /// A cast, with its source and target types.
    Cast(Cast, [Type; 2]),
    /// Pads, rounds or checks the argument for a typmod.
    Fit {
        ty: Type,
        typmod: i32,
        explicit: bool,
    },
    /// IS NOT DISTINCT FROM.
    Same,
    And,
    Or,
    Not,
    IsNull,
    /// IS TRUE or IS FALSE.
    Is(bool),
    /// Conditions and results in turn, then the default.
    Case,
    Coalesce,
    /// GREATEST or LEAST: the argument that has this ordering to all the others.
    Extreme(#[serde(with = "PortableOrdering")] std::cmp::Ordering),
    /// Evaluates the first argument once, to be the `Subject` of the second.
    With,
    Subject,
    /// `stacked` if the arguments are arrays themselves.
    Array {
        stacked: bool,
    },
    Subscript,
    /// The array, and then the lower and the upper bound of each dimension.
    Slice,
    #[serde(skip)]
    Row(Arc<[Field]>),
    Field(usize),
    /// Checks that a record has the fields of a column definition list.
    #[serde(skip)]
    Conform(Arc<[Field]>),
    /// IS NULL or IS NOT NULL on a record. Neither is the negation of the other.
    FieldsAreNull(bool),
    CompareRows(Comparison),
    /// `row op ANY (rows)` or `ALL`.
    QuantifiedRows {
        all: bool,
        comparison: Comparison,
    },
    /// Takes a group's sorted rows, which have these orders, and then the direct arguments.
    #[serde(skip)]
    OrderedSet(OrderedSet, Box<[key::Order]>),
    /// `a = ANY (b)`, by binary search if the elements are `sorted`.
    In {
        sorted: bool,
    },
    /// An array's elements in order. They are the same for a whole statement, and kept in the slot.
    Sorted(Slot),
    /// Any other `a op ANY (b)` or `a op ALL (b)`, with the types of `a` and of an element.
    Quantified {
        all: bool,
        test: Callee,
        types: [Type; 2],
    },
    /// The arguments are the outer slots that the subquery reads.
    #[serde(skip)]
    Subquery {
        index: usize,
        kind: SubqueryKind,
        volatile: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SubqueryKind {
    Scalar,
    Exists,
    Array,
    /// An array of rows that are arrays themselves.
    StackedArray,
    /// The values that ANY or ALL tests in turn.
    UnsortedArray,
    SortedArray,
    /// A sorted array of records. The records with a null field come last.
    SortedRows,
}

impl SubqueryKind {
    /// Returns whether the result is only what IN, ANY or ALL tests against, and so need never be
    /// one value.
    pub fn is_list(self) -> bool {
        matches!(self, Self::UnsortedArray | Self::SortedArray | Self::SortedRows)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OrderedSet {
    Continuous,
    Discrete,
    Mode,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
}

impl Expr {
    pub fn new(op: Op, args: Vec<Expr>, ty: Type) -> Expr {
        Expr::typed(op, args, ty, -1)
    }

    pub fn typed(op: Op, args: Vec<Expr>, ty: Type, typmod: i32) -> Expr {
        Expr { op, args, ty, typmod, collation: Derivation::None, declared: None }
    }

    pub fn constant(value: impl Into<Value>, ty: Type) -> Expr {
        Expr::new(Op::Const(value.into()), Vec::new(), ty)
    }

    pub fn null(ty: Type) -> Expr {
        Expr::constant(Value::Null, ty)
    }

    pub fn slot(slot: Slot, ty: Type, typmod: i32) -> Expr {
        Expr::typed(Op::Slot(slot), Vec::new(), ty, typmod)
    }

    /// Reads the slot that holds a column of a relation.
    pub fn column(slot: Slot, column: &Attribute) -> Expr {
        let collation = Derivation::of_column(column.ty, column.collation);
        Expr::slot(slot, column.ty, column.typmod).collated(collation).declared_as(column.domain)
    }

    /// Reads the slot that holds this expression's value.
    pub fn stored_in(&self, slot: Slot) -> Expr {
        Expr::slot(slot, self.ty, self.typmod).collated(self.collation()).declared_as(self.declared)
    }

    pub fn declared_as(self, declared: Option<Oid>) -> Expr {
        Expr { declared, ..self }
    }

    /// Makes this expression read a slot, and returns what must be computed into that slot.
    pub fn move_to(&mut self, slot: Slot) -> (Slot, Expr) {
        let stored = self.stored_in(slot);
        (slot, std::mem::replace(self, stored))
    }

    /// Moves the expression out, for a caller that puts another in its place.
    pub fn take(&mut self) -> Expr {
        std::mem::replace(self, Expr::null(Type::UNKNOWN))
    }

    pub fn boolean(op: Op, args: Vec<Expr>) -> Expr {
        Expr::new(op, args, Type::BOOL)
    }

    pub fn negated(self) -> Expr {
        Expr::boolean(Op::Not, vec![self])
    }

    pub fn null_test(self) -> Expr {
        Expr::boolean(Op::IsNull, vec![self])
    }

    /// Joins conditions with AND.
    pub fn all(mut conditions: Vec<Expr>) -> Option<Expr> {
        if conditions.len() > 1 {
            Some(Expr::boolean(Op::And, conditions))
        } else {
            conditions.pop()
        }
    }

    /// Returns the parts of a condition between its ANDs.
    pub fn terms(&self) -> impl Iterator<Item = &Expr> {
        let mut pending = SmallVec::<[&Expr; 8]>::from_slice(&[self]);
        std::iter::from_fn(move || {
            loop {
                match pending.pop()? {
                    Expr { op: Op::And, args, .. } => pending.extend(args.iter().rev()),
                    term => return Some(term),
                }
            }
        })
    }

    pub fn as_equality(&self) -> Option<[&Expr; 2]> {
        match (&self.op, &self.args[..]) {
            (Op::Compare(Comparison::Eq), [a, b]) => Some([a, b]),
            _ => None,
        }
    }

    pub fn is_of_records(&self) -> bool {
        self.ty.element().unwrap_or(self.ty).is_row()
    }

    /// Returns the typmod that a client or the catalog may see.
    pub fn declared_typmod(&self) -> i32 {
        if self.is_of_records() { -1 } else { self.typmod }
    }

    #[inline]
    pub fn as_slot(&self) -> Option<Slot> {
        if let Op::Slot(slot) = self.op { Some(slot) } else { None }
    }

    pub fn as_const(&self) -> Option<&Value> {
        if let Op::Const(value) = &self.op { Some(value) } else { None }
    }

    /// Returns whether the value is at hand, with nothing to compute.
    #[inline]
    pub fn is_leaf(&self) -> bool {
        matches!(self.op, Op::Const(_) | Op::Parameter(_) | Op::Slot(_))
    }

    /// Returns this expression and all those inside it.
    pub fn parts(&self) -> impl Iterator<Item = &Expr> {
        let mut pending = SmallVec::<[&Expr; 8]>::from_slice(&[self]);
        std::iter::from_fn(move || {
            let part = pending.pop()?;
            pending.extend(part.args.iter().rev());
            Some(part)
        })
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.parts().filter_map(Expr::as_slot)
    }

    pub fn reads_any(&self, slots: &Slots) -> bool {
        self.slots().any(|slot| slots.contains(&slot))
    }

    pub fn reads_only(&self, slots: &Slots) -> bool {
        self.slots().all(|slot| slots.contains(&slot))
    }

    /// Returns the subqueries in the expression, each with its position in the program.
    pub fn subqueries(&self) -> impl Iterator<Item = (usize, &Expr)> {
        self.parts().filter_map(|part| match part.op {
            Op::Subquery { index, .. } => Some((index, part)),
            _ => None,
        })
    }

    /// Returns the volatility of the operation alone, whatever its arguments.
    pub fn own_volatility(&self) -> Volatility {
        match &self.op {
            // These functions take a value of any type, and have the volatility of its cast to
            // text.
            Op::Call(Callee::Builtin(function), types)
                if matches!(function.name, "||" | "quote_literal" | "quote_nullable")
                    && function.volatility == Volatility::Stable =>
            {
                let casts =
                    types.iter().filter_map(|&ty| Cast::find(ty, Type::TEXT, Coercion::Explicit));
                casts.map(|cast| cast.volatility()).max().unwrap_or(Volatility::Stable)
            }
            Op::Call(callee, _) | Op::Quantified { test: callee, .. } => callee.volatility(),
            Op::Cast(cast, _) => cast.volatility(),
            // A subquery that reads no outer slot runs only once.
            Op::Subquery { volatile: true, .. } if !self.args.is_empty() => Volatility::Volatile,
            Op::Parameter(_) | Op::Slot(_) | Op::Subject | Op::Subquery { .. } => {
                Volatility::Stable
            }
            _ => Volatility::Immutable,
        }
    }

    /// Returns whether the value is the same wherever in its statement it is asked for.
    pub fn is_constant(&self) -> bool {
        self.parts().all(|part| match part.op {
            Op::Slot(_) | Op::Subject | Op::Subquery { volatile: true, .. } => false,
            _ => part.own_volatility() != Volatility::Volatile,
        })
    }

    /// Returns whether the expression calls a user's function, outside any subquery.
    pub fn calls_sql(&self) -> bool {
        self.parts().any(|part| matches!(part.op, Op::Call(Callee::Sql(_), _)))
    }

    pub fn is_volatile(&self) -> bool {
        self.parts().any(|part| part.own_volatility() == Volatility::Volatile)
    }
}

/// Expressions are equal if they are written alike, as GROUP BY and ORDER BY require.
impl PartialEq for Expr {
    fn eq(&self, other: &Expr) -> bool {
        let same_op = match (&self.op, &other.op) {
            (Op::Slot(a), Op::Slot(b)) => a == b,
            // As values, 1.0 and 1.00 are equal.
            (Op::Const(a), Op::Const(b)) => is_identical(a, b),
            (Op::Parameter(a), Op::Parameter(b)) => a == b,
            (Op::Call(a, a_types), Op::Call(b, b_types)) => a == b && a_types == b_types,
            (Op::Compare(a), Op::Compare(b)) | (Op::CompareRows(a), Op::CompareRows(b)) => a == b,
            (Op::Row(a), Op::Row(b)) | (Op::Conform(a), Op::Conform(b)) => a == b,
            (Op::Field(a), Op::Field(b)) => a == b,
            (Op::OrderedSet(f, a), Op::OrderedSet(g, b)) => (f, a) == (g, b),
            (
                Op::QuantifiedRows { all: a, comparison: f },
                Op::QuantifiedRows { all: b, comparison: g },
            ) => (a, f) == (b, g),
            (Op::Cast(_, a), Op::Cast(_, b)) => a == b,
            (Op::Fit { ty: a, typmod: m, .. }, Op::Fit { ty: b, typmod: n, .. }) => {
                (a, m) == (b, n)
            }
            (Op::Is(a), Op::Is(b)) | (Op::FieldsAreNull(a), Op::FieldsAreNull(b)) => a == b,
            (Op::Extreme(a), Op::Extreme(b)) => a == b,
            (Op::Quantified { all: a, test: f, .. }, Op::Quantified { all: b, test: g, .. }) => {
                a == b && f == g
            }
            (Op::Subquery { index: a, .. }, Op::Subquery { index: b, .. }) => a == b,
            (a, b) => std::mem::discriminant(a) == std::mem::discriminant(b),
        };
        same_op && self.args == other.args
    }
}

/// Returns whether two values are stored alike. Some equal values are stored differently, such as
/// 2.5 and 2.50.
pub fn is_identical(a: &Value, b: &Value) -> bool {
    let stored = |value| {
        let mut bytes = Vec::new();
        row::encode(std::slice::from_ref(value), &mut bytes);
        bytes
    };
    a == b
        && (matches!(a, Value::Null | Value::Int(_) | Value::Text(_) | Value::Uuid(_))
            || stored(a) == stored(b))
}

/// Stands for a bound that a slice leaves out.
pub const OMITTED: i64 = i64::MIN;
