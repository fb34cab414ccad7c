//! Checking the key of a partitioned table, and the bound of a new partition.

use tarn_bind::{BoundSpec, ExprPurpose, IndexSpec, KeySpec, RangeDatumSpec};
use tarn_catalog::{
    Attribute, Datum, Index, IndexColumn, IndexKind, IndexMethod, PartitionBound, PartitionKey,
    PartitionStrategy, RangeDatum, Relation, is_system_column,
};
use tarn_types::{Error, Result, bail, err, has_partition_hash};

use super::DdlExecutor;
use crate::table::DomainTest;

const KEY_COLUMNS_MAX: usize = 32;

impl DdlExecutor<'_> {
    pub(super) fn partition_key(
        self,
        table: &Relation,
        strategy: PartitionStrategy,
        specs: &[KeySpec],
    ) -> Result<PartitionKey> {
        if specs.len() > KEY_COLUMNS_MAX {
            bail!(TOO_MANY_COLUMNS, "cannot partition using more than {KEY_COLUMNS_MAX} columns");
        }
        if strategy == PartitionStrategy::List && specs.len() > 1 {
            bail!(
                INVALID_OBJECT_DEFINITION,
                "cannot use \"list\" partition strategy with more than one column"
            );
        }
        let columns = specs.iter().map(|spec| self.partition_column(table, strategy, spec));
        Ok(PartitionKey { strategy, columns: columns.collect::<Result<_>>()? })
    }

    fn partition_column(
        self,
        table: &Relation,
        strategy: PartitionStrategy,
        spec: &KeySpec,
    ) -> Result<IndexColumn> {
        let name = &spec.name;
        match &spec.expr {
            None if is_system_column(name) => bail!(
                INVALID_OBJECT_DEFINITION,
                "cannot use system column \"{name}\" in partition key"
            ),
            None if table.find_column(name).is_none() => {
                bail!(UNDEFINED_COLUMN, "column \"{name}\" named in partition key does not exist")
            }
            None => {}
            Some(sql) => {
                let (_, expr) =
                    tarn_bind::record_expr(&**self.context, table, sql, ExprPurpose::PartitionKey)?;
                if expr.slots().next().is_none() {
                    bail!(
                        INVALID_OBJECT_DEFINITION,
                        "cannot use constant expression as partition key"
                    );
                }
            }
        }
        let as_index = IndexSpec {
            kind: IndexKind::Plain,
            keys: Vec::new(),
            included: Vec::new(),
            predicate: None,
            nulls_not_distinct: false,
            parameters: Default::default(),
            method: IndexMethod::Btree,
            exclusion: Vec::new(),
        };
        let column = self.index_column(table, &as_index, spec)?;
        column.check_ordered()?;
        let is_loose =
            column.collation.is_some_and(|collation| !collation.locale.is_deterministic());
        match strategy {
            PartitionStrategy::Hash if is_loose => {
                Err(Error::unsupported("partitioning by hash under a nondeterministic collation"))
            }
            PartitionStrategy::Hash if !has_partition_hash(column.ty) => Err(Error::unsupported(
                format_args!("partitioning by a hash of type {}", column.ty),
            )),
            // Such values are rewritten when their type changes, and the bounds would not be.
            _ if column.ty.innermost().is_composite() => {
                Err(Error::unsupported("partitioning by a composite value"))
            }
            _ => Ok(column),
        }
    }

    /// Works out the values of a bound, and checks it against those of the other partitions.
    pub(super) fn new_bound(
        self,
        parent: &Relation,
        name: &str,
        spec: &BoundSpec,
    ) -> Result<PartitionBound> {
        let Some(key) = &parent.partition_key else {
            bail!(INVALID_OBJECT_DEFINITION, "\"{}\" is not partitioned", parent.name);
        };
        let bound = match (key.strategy, spec) {
            (PartitionStrategy::Hash, BoundSpec::Default) => bail!(
                INVALID_TABLE_DEFINITION,
                "a hash-partitioned table may not have a default partition"
            ),
            (_, BoundSpec::Default) => PartitionBound::Default,
            (PartitionStrategy::Hash, &BoundSpec::Hash { modulus, remainder }) => {
                hash_bound(modulus, remainder)?
            }
            (PartitionStrategy::List, BoundSpec::List(texts)) => {
                let mut values = Vec::new();
                for sql in texts {
                    let value = self.datum(parent, &key.columns[0], sql)?;
                    if !values.contains(&value) {
                        values.push(value);
                    }
                }
                PartitionBound::List(values)
            }
            (PartitionStrategy::Range, BoundSpec::Range { from, to }) => PartitionBound::Range {
                from: self.range_end(parent, key, "FROM", from)?,
                to: self.range_end(parent, key, "TO", to)?,
            },
            (strategy, _) => bail!(
                INVALID_TABLE_DEFINITION,
                "invalid bound specification for a {} partition",
                strategy.name()
            ),
        };
        self.check_overlap(parent, name, &key.comparable(&bound)?).map(|()| bound)
    }

    fn range_end(
        self,
        parent: &Relation,
        key: &PartitionKey,
        clause: &str,
        specs: &[RangeDatumSpec],
    ) -> Result<Vec<RangeDatum>> {
        if specs.len() != key.columns.len() {
            bail!(
                INVALID_TABLE_DEFINITION,
                "{clause} must specify exactly one value per partitioning column"
            );
        }
        let mut end = Vec::new();
        for (spec, column) in specs.iter().zip(&key.columns) {
            let datum = match spec {
                RangeDatumSpec::MinValue => RangeDatum::MinValue,
                RangeDatumSpec::MaxValue => RangeDatum::MaxValue,
                RangeDatumSpec::Value(sql) => match self.datum(parent, column, sql)? {
                    datum if datum.0.is_null() => {
                        bail!(INVALID_OBJECT_DEFINITION, "cannot specify NULL in range bound")
                    }
                    datum => RangeDatum::Value(datum),
                },
            };
            if let Some(last @ (RangeDatum::MinValue | RangeDatum::MaxValue)) = end.last()
                && *last != datum
            {
                let word = if *last == RangeDatum::MinValue { "MINVALUE" } else { "MAXVALUE" };
                bail!(DATATYPE_MISMATCH, "every bound following {word} must also be {word}");
            }
            end.push(datum);
        }
        Ok(end)
    }

    fn datum(self, parent: &Relation, column: &IndexColumn, sql: &str) -> Result<Datum> {
        let attribute = column.position().map_or_else(
            || Attribute::new("the key", column.ty, -1),
            |at| parent.columns[at].bare(),
        );
        let (_, expr) =
            tarn_bind::record_expr(&**self.context, parent, sql, ExprPurpose::Bound(&attribute))?;
        let value = match expr.as_const() {
            Some(value) if attribute.domain.is_none() => return Ok(Datum(value.clone())),
            _ => self.evaluator(parent)?.eval(&expr, &[])?,
        };
        attribute
            .domain
            .map_or(Ok(()), |domain| DomainTest::new(self.context, domain)?.check(&value))?;
        Ok(Datum(value))
    }

    fn check_overlap(self, parent: &Relation, name: &str, bound: &PartitionBound) -> Result<()> {
        if matches!(bound, PartitionBound::Range { from, to } if from >= to) {
            bail!(
                INVALID_OBJECT_DEFINITION,
                "empty range bound specified for partition \"{name}\""
            );
        }
        let partitions = self.catalog.partitions(parent)?;
        let name_of = |oid| {
            Ok::<_, Error>(
                self.catalog.table(oid)?.map(|table| table.name.clone()).unwrap_or_default(),
            )
        };
        for (other, oid) in partitions.members() {
            if let (
                &PartitionBound::Hash { modulus: ours, .. },
                &PartitionBound::Hash { modulus: theirs, .. },
            ) = (bound, other)
                && !ours.max(theirs).is_multiple_of(ours.min(theirs))
            {
                let relation = if ours < theirs { "a factor of" } else { "divisible by" };
                return Err(err!(INVALID_OBJECT_DEFINITION, "every hash partition modulus must be a factor of the next larger modulus")
                    .with_detail(format!("The new modulus {ours} is not {relation} {theirs}, the modulus of existing partition \"{}\".", name_of(*oid)?)));
            }
        }
        let Some((_, oid)) = partitions.members().iter().find(|(other, _)| bound.overlaps(other))
        else {
            return Ok(());
        };
        let clash = if *bound == PartitionBound::Default {
            "conflicts with existing default"
        } else {
            "would overlap"
        };
        bail!(
            INVALID_OBJECT_DEFINITION,
            "partition \"{name}\" {clash} partition \"{}\"",
            name_of(*oid)?
        )
    }
}

fn hash_bound(modulus: i32, remainder: i32) -> Result<PartitionBound> {
    if modulus <= 0 {
        bail!(
            INVALID_TABLE_DEFINITION,
            "modulus for hash partition must be an integer value greater than zero"
        );
    }
    if !(0..modulus).contains(&remainder) {
        bail!(INVALID_TABLE_DEFINITION, "remainder for hash partition must be less than modulus");
    }
    Ok(PartitionBound::Hash { modulus: modulus as u32, remainder: remainder as u32 })
}

/// A row is routed before its generated columns are computed.
pub(super) fn check_key_is_given(table: &Relation) -> Result<()> {
    let positions = table.partition_key.iter().flat_map(|key| key.positions(table.oid));
    match positions.map(|at| &table.columns[at]).find(|column| column.is_generated()) {
        Some(column) => {
            Err(err!(INVALID_OBJECT_DEFINITION, "cannot use generated column in partition key")
                .with_detail(format!("Column \"{}\" is a generated column.", column.name)))
        }
        None => Ok(()),
    }
}

/// Each partition enforces a key for itself. So two rows that conflict must be in one partition.
pub(super) fn check_covers_key(table: &Relation, index: &Index) -> Result<()> {
    let constraint = match index.kind {
        IndexKind::PrimaryKey => "PRIMARY KEY",
        IndexKind::Plain if index.excludes() => "EXCLUDE",
        IndexKind::Plain => return Ok(()),
        IndexKind::Unique | IndexKind::UniqueConstraint => "UNIQUE",
    };
    for column in table.partition_key.iter().flat_map(|key| &key.columns) {
        let Some(position) = column.position() else {
            return Err(err!(
                FEATURE_NOT_SUPPORTED,
                "unsupported {constraint} constraint with partition key definition"
            )
            .with_detail(format!(
                "{constraint} constraints cannot be used when partition keys include expressions."
            )));
        };
        let is_equal = |(at, own): (usize, &IndexColumn)| {
            own.position() == Some(position)
                && own.collation == column.collation
                && index.exclusion.get(at).is_none_or(|operator| operator == "=")
        };
        if !index.columns.iter().enumerate().any(is_equal) {
            return Err(err!(FEATURE_NOT_SUPPORTED, "unique constraint on partitioned table must include all partitioning columns")
                .with_detail(format!("{constraint} constraint on table \"{}\" lacks column \"{}\" which is part of the partition key.", table.name, table.columns[position].name)));
        }
    }
    Ok(())
}
