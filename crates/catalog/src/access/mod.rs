//! Roles, passwords and grants, as the catalog stores them.

mod acl;
mod column;
mod password;
mod role;
mod saslprep;

use tarn_types::{Error, err};

pub use self::acl::{
    Access, AccessChange, DefaultAccess, Grant, ObjectKind, Privileges, merge_grant,
};
pub use self::column::COLUMN_PRIVILEGES;
pub use self::password::Verifier;
pub use self::role::{Authority, Identity, Membership, Role, RoleAttributes, Roles};
pub use self::saslprep::saslprep;

/// What a statement needs of a relation.
#[derive(Clone, Copy)]
pub enum Requirement {
    Nothing,
    AnyOf(Privileges),
    /// The same, but one column is enough.
    OnAColumn(Privileges),
    Ownership,
    /// Ownership of the relation, or of its schema.
    OwnershipToDrop,
}

pub fn denied_to(action: &str, lacking: std::fmt::Arguments) -> Error {
    err!(INSUFFICIENT_PRIVILEGE, "permission denied to {action}")
        .with_detail(format!("Only roles with {lacking} may do so."))
}

pub fn denied(noun: &str, name: &str) -> Error {
    err!(INSUFFICIENT_PRIVILEGE, "permission denied for {noun} {name}")
}
