//! Reading the statements about policies.

use pg_query::protobuf::ObjectType;
use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_catalog::PolicyCommand;
use tarn_types::Result;

use super::access::roles;
use crate::binder::Binder;
use crate::command::{Dropping, PolicyAction, PolicyDdl, PolicySpec};
use crate::parse::{child, contents, malformed, named, required, string};

impl Binder<'_> {
    pub(super) fn policy_ddl(&self, tree: &NodeEnum) -> Result<Option<PolicyDdl>> {
        let on = |table: &Option<ast::RangeVar>, name: &String, action| {
            Ok(PolicyDdl {
                table: self.relation_name(required(table)?)?,
                name: name.clone(),
                action,
            })
        };
        match tree {
            NodeEnum::CreatePolicyStmt(create) => {
                let command = match &*create.cmd_name {
                    "select" => PolicyCommand::Select,
                    "insert" => PolicyCommand::Insert,
                    "update" => PolicyCommand::Update,
                    "delete" => PolicyCommand::Delete,
                    _ => PolicyCommand::All,
                };
                let spec = self.policy_spec(&create.roles, &create.qual, &create.with_check)?;
                let action =
                    PolicyAction::Create { command, is_permissive: create.permissive, spec };
                on(&create.table, &create.policy_name, action)
            }
            NodeEnum::AlterPolicyStmt(alter) => {
                let spec = self.policy_spec(&alter.roles, &alter.qual, &alter.with_check)?;
                on(&alter.table, &alter.policy_name, PolicyAction::Alter(spec))
            }
            NodeEnum::RenameStmt(rename) if rename.rename_type() == ObjectType::ObjectPolicy => {
                on(&rename.relation, &rename.subname, PolicyAction::Rename(rename.newname.clone()))
            }
            NodeEnum::DropStmt(drop) if drop.remove_type() == ObjectType::ObjectPolicy => {
                let action =
                    PolicyAction::Drop(Dropping { if_exists: drop.missing_ok, cascade: false });
                self.on_policy(drop.objects.first().ok_or_else(malformed)?, action)
            }
            NodeEnum::CommentStmt(comment) if comment.objtype() == ObjectType::ObjectPolicy => self
                .on_policy(child(&comment.object)?, PolicyAction::Comment(named(&comment.comment))),
            _ => return Ok(None),
        }
        .map(Some)
    }

    /// `path` has the parts of the table's name, and then the policy's.
    fn on_policy(&self, path: &Node, action: PolicyAction) -> Result<PolicyDdl> {
        let (name, table) = contents!(path, List)?.items.split_last().ok_or_else(malformed)?;
        Ok(PolicyDdl { table: self.object_name(table)?, name: string(name)?.to_owned(), action })
    }

    fn policy_spec(
        &self,
        given: &[Node],
        using: &Option<Box<Node>>,
        check: &Option<Box<Node>>,
    ) -> Result<PolicySpec> {
        let text =
            |node: &Option<Box<Node>>| node.as_deref().map(|node| self.expr_text(node)).transpose();
        Ok(PolicySpec { roles: roles(given)?, using: text(using)?, check: text(check)? })
    }
}
