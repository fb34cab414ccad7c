//! Reading CREATE SCHEMA, and the statements inside it.

use pg_query::{NodeEnum, protobuf as ast};
use tarn_types::{Result, bail};

use super::access;
use crate::binder::Binder;
use crate::command::{Ddl, RoleRef};
use crate::parse::{Subtree, inner, malformed, named};

impl Binder<'_> {
    pub(super) fn create_schema(&self, create: &ast::CreateSchemaStmt) -> Result<Ddl> {
        let owner = create.authrole.as_ref().map_or(RoleRef::Current, access::role);
        let auth = self.env.auth();
        let schema = match (named(&create.schemaname), &owner) {
            (Some(name), _) => name,
            (None, RoleRef::Named(role)) => role.clone(),
            (None, RoleRef::Session) => auth.roles()?.name(self.env.identity().session),
            (None, _) => auth.roles()?.name(auth.role()),
        };
        let mut elements = Vec::new();
        for element in &create.schema_elts {
            let mut statement = Subtree::copy(element, self.text);
            // Each kind may refer to the kinds before it, wherever they are written.
            let (turn, name) = match statement.node.as_mut().ok_or_else(malformed)? {
                NodeEnum::CreateSeqStmt(create) => (0, create.sequence.as_mut()),
                NodeEnum::CreateStmt(create) => (1, create.relation.as_mut()),
                NodeEnum::ViewStmt(create) => (2, create.view.as_mut()),
                NodeEnum::IndexStmt(create) => (3, create.relation.as_mut()),
                NodeEnum::CreateTrigStmt(create) => (4, create.relation.as_mut()),
                _ => (5, None),
            };
            if let Some(ast::RangeVar { schemaname: given, .. }) = name {
                if !given.is_empty() && *given != schema {
                    bail!(
                        INVALID_SCHEMA_DEFINITION,
                        "CREATE specifies a schema ({given}) different from the one being created ({schema})"
                    );
                }
                given.clone_from(&schema);
            }
            elements.push((turn, self.source_text(inner(&statement)?)?));
        }
        elements.sort_by_key(|(turn, _)| *turn);
        Ok(Ddl::CreateSchema {
            name: named(&create.schemaname),
            owner,
            if_not_exists: create.if_not_exists,
            elements: elements.into_iter().map(|(_, sql)| sql).collect(),
        })
    }
}
