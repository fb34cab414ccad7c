//! Reading CREATE and ALTER STATISTICS.

use pg_query::protobuf::{self as ast, ObjectType};
use pg_query::{Node, NodeEnum};
use tarn_catalog::StatisticsObject;
use tarn_types::{Result, bail};

use super::access::role;
use crate::binder::Binder;
use crate::command::{NewStatistics, StatisticsChange, StatisticsDdl};
use crate::parse::{child, contents, required, strings};

const TARGET_MAX: i32 = 10_000;
const KEYS_MAX: usize = 8;

impl Binder<'_> {
    pub(super) fn statistics_ddl(&self, tree: &NodeEnum) -> Result<Option<StatisticsDdl>> {
        const KIND: ObjectType = ObjectType::ObjectStatisticExt;
        let named = |object| self.object_name(&contents!(child(object)?, List)?.items);
        let (name, if_exists, change) = match tree {
            NodeEnum::CreateStatsStmt(create) => {
                return Ok(Some(StatisticsDdl::Create(self.new_statistics(create)?)));
            }
            NodeEnum::AlterStatsStmt(alter) => (
                self.object_name(&alter.defnames)?,
                alter.missing_ok,
                StatisticsChange::SetTarget(statistics_target(alter.stxstattarget.as_deref())?),
            ),
            NodeEnum::RenameStmt(rename) if rename.rename_type() == KIND => {
                (named(&rename.object)?, false, StatisticsChange::Rename(rename.newname.clone()))
            }
            NodeEnum::AlterObjectSchemaStmt(set) if set.object_type() == KIND => {
                (named(&set.object)?, false, StatisticsChange::SetSchema(set.newschema.clone()))
            }
            NodeEnum::AlterOwnerStmt(set) if set.object_type() == KIND => (
                named(&set.object)?,
                false,
                StatisticsChange::SetOwner(role(required(&set.newowner)?)),
            ),
            _ => return Ok(None),
        };
        Ok(Some(StatisticsDdl::Alter { name, if_exists, change }))
    }

    fn new_statistics(&self, create: &ast::CreateStatsStmt) -> Result<NewStatistics> {
        let [Node { node: Some(NodeEnum::RangeVar(table)) }] = &create.relations[..] else {
            bail!(FEATURE_NOT_SUPPORTED, "only a single relation is allowed in CREATE STATISTICS");
        };
        if create.exprs.len() > KEYS_MAX {
            bail!(TOO_MANY_COLUMNS, "cannot have more than {KEYS_MAX} columns in statistics");
        }
        let mut kinds = String::new();
        for given in strings(&create.stat_types)? {
            match StatisticsObject::KINDS.iter().find(|kind| kind.0 == given) {
                Some(kind) => kinds.push(kind.1),
                None => bail!(SYNTAX_ERROR, "unrecognized statistics kind \"{given}\""),
            }
        }
        let mut columns = Vec::new();
        let mut expressions = Vec::new();
        for node in &create.exprs {
            let key = contents!(node, StatsElem)?;
            match &key.expr {
                Some(expr) => expressions.push(self.expr_text(expr)?),
                None => columns.push(key.name.clone()),
            }
        }
        let name = (!create.defnames.is_empty())
            .then(|| self.object_name(&create.defnames))
            .transpose()?;
        Ok(NewStatistics {
            name,
            if_not_exists: create.if_not_exists,
            table: self.relation_name(table)?,
            kinds,
            columns,
            expressions,
        })
    }
}

/// Reads what follows SET STATISTICS. `None` is the default.
pub(super) fn statistics_target(target: Option<&Node>) -> Result<Option<i16>> {
    match target.map_or(Ok(-1), |target| contents!(target, Integer).map(|number| number.ival))? {
        -1 => Ok(None),
        target @ 0.. => Ok(Some(target.min(TARGET_MAX) as i16)),
        target => bail!(INVALID_PARAMETER_VALUE, "statistics target {target} is too low"),
    }
}
