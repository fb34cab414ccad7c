//! Reading PARTITION BY, PARTITION OF, ATTACH and DETACH.

use pg_query::protobuf::AlterTableType;
use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_catalog::PartitionStrategy;
use tarn_types::Result;

use crate::binder::Binder;
use crate::command::{
    BoundSpec, KeySpec, PartitionChange, Partitioning, RangeDatumSpec, TableName,
};
use crate::parse::{child, contents, inner, malformed, required, string};

impl Binder<'_> {
    pub(crate) fn table_name(&self, name: &ast::RangeVar) -> Result<TableName> {
        Ok(TableName { name: self.relation_name(name)?, is_only: !name.inh })
    }

    pub(crate) fn table_names(&self, nodes: &[Node]) -> Result<Vec<TableName>> {
        nodes.iter().map(|node| self.table_name(contents!(node, RangeVar)?)).collect()
    }

    pub(super) fn partitioning(&self, create: &ast::CreateStmt) -> Result<Partitioning> {
        let mut partitioning = Partitioning::default();
        if let Some(spec) = &create.partspec {
            let strategy = match spec.strategy() {
                ast::PartitionStrategy::List => PartitionStrategy::List,
                ast::PartitionStrategy::Hash => PartitionStrategy::Hash,
                _ => PartitionStrategy::Range,
            };
            let columns = spec
                .part_params
                .iter()
                .map(|node| self.partition_column(contents!(node, PartitionElem)?));
            partitioning.key = Some((strategy, columns.collect::<Result<_>>()?));
        }
        if let Some(bound) = &create.partbound {
            let parent = self.relation_names(&create.inh_relations)?.pop().ok_or_else(malformed)?;
            partitioning.parent = Some((parent, self.bound_spec(bound)?));
        }
        Ok(partitioning)
    }

    fn partition_column(&self, element: &ast::PartitionElem) -> Result<KeySpec> {
        Ok(KeySpec {
            expr: element.expr.as_deref().map(|expr| self.expr_text(expr)).transpose()?,
            operator_class: (!element.opclass.is_empty())
                .then(|| self.object_name(&element.opclass))
                .transpose()?,
            collation: self.given_collation(&element.collation)?,
            ..KeySpec::column(element.name.clone())
        })
    }

    fn bound_spec(&self, bound: &ast::PartitionBoundSpec) -> Result<BoundSpec> {
        let end = |datums: &[Node]| {
            datums.iter().map(|datum| self.range_datum(datum)).collect::<Result<_>>()
        };
        Ok(match &*bound.strategy {
            _ if bound.is_default => BoundSpec::Default,
            "h" => BoundSpec::Hash { modulus: bound.modulus, remainder: bound.remainder },
            "l" => BoundSpec::List(
                bound
                    .listdatums
                    .iter()
                    .map(|datum| self.expr_text(datum))
                    .collect::<Result<_>>()?,
            ),
            _ => BoundSpec::Range { from: end(&bound.lowerdatums)?, to: end(&bound.upperdatums)? },
        })
    }

    /// To the grammar, MINVALUE and MAXVALUE are the names of columns.
    fn range_datum(&self, datum: &Node) -> Result<RangeDatumSpec> {
        let word = match inner(datum)? {
            NodeEnum::ColumnRef(column) if let [only] = &column.fields[..] => string(only).ok(),
            _ => None,
        };
        Ok(match word {
            Some("minvalue") => RangeDatumSpec::MinValue,
            Some("maxvalue") => RangeDatumSpec::MaxValue,
            _ => RangeDatumSpec::Value(self.expr_text(datum)?),
        })
    }

    pub(super) fn partition_change(&self, command: &ast::AlterTableCmd) -> Result<PartitionChange> {
        let clause = contents!(child(&command.def)?, PartitionCmd)?;
        let partition = self.relation_name(required(&clause.name)?)?;
        Ok(match (command.subtype(), &clause.bound) {
            (AlterTableType::AtAttachPartition, Some(bound)) => {
                PartitionChange::Attach(partition, self.bound_spec(bound)?)
            }
            (AlterTableType::AtAttachPartition, None) => PartitionChange::AttachIndex(partition),

            (AlterTableType::AtDetachPartition, _) => {
                PartitionChange::Detach { partition, concurrently: clause.concurrent }
            }
            _ => PartitionChange::Finalize(partition),
        })
    }
}
