//! Reading CREATE, ALTER, DROP and COMMENT ON TRIGGER.

use pg_query::protobuf::ObjectType;
use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_catalog::{TriggerEvent, TriggerTiming};
use tarn_types::Result;

use super::constraint::timing;
use crate::binder::Binder;
use crate::command::{Dropping, NewTrigger, Transition, TriggerDdl, TriggerRef};
use crate::parse::{child, contents, malformed, named, required, string, strings};

impl Binder<'_> {
    pub(super) fn trigger_ddl(&self, tree: &NodeEnum) -> Result<Option<TriggerDdl>> {
        const TRIGGER: ObjectType = ObjectType::ObjectTrigger;
        Ok(Some(match tree {
            NodeEnum::CreateTrigStmt(create) => {
                TriggerDdl::Create(self.new_trigger(create)?.into())
            }
            NodeEnum::RenameStmt(rename) if rename.rename_type() == TRIGGER => {
                let table = self.relation_name(required(&rename.relation)?)?;
                let name = rename.subname.clone();
                TriggerDdl::Rename(TriggerRef { table, name }, rename.newname.clone())
            }
            NodeEnum::CommentStmt(comment) if comment.objtype() == TRIGGER => {
                let trigger = self.trigger_ref(child(&comment.object)?)?;
                TriggerDdl::Comment(trigger, named(&comment.comment))
            }
            NodeEnum::DropStmt(drop) if drop.remove_type() == TRIGGER => {
                let [object] = &drop.objects[..] else { return Err(malformed()) };
                let cascade = drop.behavior() == ast::DropBehavior::DropCascade;
                let dropping = Dropping { if_exists: drop.missing_ok, cascade };
                TriggerDdl::Drop(self.trigger_ref(object)?, dropping)
            }
            _ => return Ok(None),
        }))
    }

    fn trigger_ref(&self, object: &Node) -> Result<TriggerRef> {
        let (name, table) = contents!(object, List)?.items.split_last().ok_or_else(malformed)?;
        Ok(TriggerRef { table: self.object_name(table)?, name: string(name)?.to_owned() })
    }

    fn new_trigger(&self, create: &ast::CreateTrigStmt) -> Result<NewTrigger> {
        let transition = |node: &Node| {
            let ast::TriggerTransition { name, is_new, is_table } =
                contents!(node, TriggerTransition)?;
            Ok(Transition { name: name.clone(), is_new: *is_new, is_table: *is_table })
        };
        let mut timings = [TriggerTiming::Before, TriggerTiming::InsteadOf].into_iter();
        let events = TriggerEvent::ALL.into_iter().filter(|event| create.events & event.bit() != 0);
        let referenced = create.constrrel.as_ref().map(|name| self.relation_name(name));
        Ok(NewTrigger {
            table: self.relation_name(required(&create.relation)?)?,
            name: create.trigname.clone(),
            replace: create.replace,
            timing: timings.find(|own| own.bit() == create.timing).unwrap_or(TriggerTiming::After),
            events: events.collect(),
            is_per_row: create.row,
            columns: strings(&create.columns)?,
            condition: create
                .when_clause
                .as_deref()
                .map(|node| self.expr_text(node))
                .transpose()?,
            function: self.object_name(&create.funcname)?,
            arguments: strings(&create.args)?,
            transitions: create.transition_rels.iter().map(transition).collect::<Result<_>>()?,
            deferral: create.isconstraint.then(|| timing(create.deferrable, create.initdeferred)),
            referenced: referenced.transpose()?,
        })
    }
}
