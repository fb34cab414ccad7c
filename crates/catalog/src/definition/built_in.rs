//! The declarations of the tables and functions that the program itself supplies.
//!
//! The catalog and the binder need only their names and types. How they run is the executor's
//! business, so each declaration carries an [`Implementation`] that only the executor can open.

use std::any::Any;
use std::fmt;

use tarn_types::{Signature, Type, Volatility};

use super::relation::RelationKind;
use crate::oid::Oid;

pub type Implementation = &'static (dyn Any + Send + Sync);

/// A table of a built-in schema. It is not stored: each scan makes its rows.
pub struct SystemTable {
    pub name: &'static str,
    pub oid: Oid,
    pub schema: Oid,
    /// The kind of relation that the table is in PostgreSQL.
    pub kind: RelationKind,
    pub columns: &'static [(&'static str, Type)],
    /// The columns, by name, whose values a scan can look up.
    pub keys: &'static [(&'static str, SystemKey)],
    /// A query over other system tables, if that gives its rows. Its results fill the columns of their names, and
    /// the other columns are null.
    pub query: Option<&'static str>,
    pub implementation: Implementation,
}

/// What a column of a system table holds. The kinds that narrow a scan most come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SystemKey {
    /// The OID of the object that the row is about, or of a part of that object.
    Object,
    /// The name of that object, or of one of its indexes.
    Name,
    /// The OID of an object that the row's object depends on.
    Referenced,
    Schema,
    SchemaName,
}

/// A built-in function that needs a session, a transaction or the catalog.
#[derive(Debug)]
pub struct SessionFunction {
    pub name: &'static str,
    /// One of the built-in schemas.
    pub schema: Oid,
    pub signature: Signature<'static>,
    /// The names of the parameters, if a call may use them.
    pub parameters: &'static [&'static str],
    /// The defaults of the last parameters, as text.
    pub defaults: &'static [&'static str],
    pub volatility: Volatility,
    /// Whether a null argument gives null without a call.
    pub strict: bool,
    /// The columns of a function that returns a table, and so is called only in FROM.
    pub columns: Option<&'static [(&'static str, Type)]>,
    pub implementation: Implementation,
}

impl SessionFunction {
    /// Returns the columns of a call that returns a table. An `anyelement` has the type of the
    /// elements of the first argument.
    pub fn columns_for(
        &self,
        arguments: &[Type],
    ) -> impl Iterator<Item = (&'static str, Type)> + use<> {
        let element = arguments.first().and_then(|ty| ty.element());
        let resolved = move |ty| element.filter(|_| ty == Type::ANYELEMENT).unwrap_or(ty);
        self.columns.unwrap_or_default().iter().map(move |&(name, ty)| (name, resolved(ty)))
    }

    /// Declares a function of `pg_catalog` that has no declared parameters and is given nulls too.
    pub const fn new(
        name: &'static str,
        returns: Type,
        volatility: Volatility,
        implementation: Implementation,
    ) -> SessionFunction {
        SessionFunction {
            name,
            schema: Oid::PG_CATALOG,
            signature: Signature { arguments: &[], variadic: false, returns },
            parameters: &[],
            defaults: &[],
            volatility,
            strict: false,
            columns: None,
            implementation,
        }
    }
}

/// The functions that have no name in SQL, and that only the binder calls.
#[derive(Clone, Copy)]
pub enum Intrinsic {
    SetElement,
    SetSlice,
    /// `LastValue` and `IsCalled` give the columns of a sequence that is read as a table.
    LastValue,
    IsCalled,
    NextIdentity,
    /// The `ctid` of the row that a cursor is on.
    CurrentRow,
    /// Returns a value, or fails if a domain does not allow it.
    CheckDomain,
}

/// The program's own tables and functions, which are the same in every database.
pub trait BuiltIns: Sync {
    fn table_named(&self, schema: Oid, name: &str) -> Option<&'static SystemTable>;

    fn table(&self, oid: Oid) -> Option<&'static SystemTable>;

    /// Returns whether, at a point, a table shows the definitions that the database had then.
    fn shows_definitions(&self, table: &SystemTable) -> bool;

    /// Returns the overloads of a name.
    fn functions(&self, name: &str) -> Vec<&'static SessionFunction>;

    fn intrinsic(&self, which: Intrinsic) -> &'static SessionFunction;
}

impl fmt::Debug for SystemTable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}
