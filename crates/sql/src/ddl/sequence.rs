//! CREATE and ALTER SEQUENCE, and the sequences of serial and identity columns.

use tarn_mvcc::LockMode;
use tarn_types::{Result, Type, bail};

use super::{Definer, NewRelation, SequenceOptions};
use crate::access::Need;
use crate::catalog::{
    Attribute, Name, Named, Oid, OnCommit, Persistence, Sequence, SequencePosition, Table,
    TableKind,
};
use crate::error::IntoSql;
use crate::sequence::definition;

impl Definer<'_> {
    pub(super) fn create_sequence(
        self,
        new: &NewRelation,
        options: &SequenceOptions,
    ) -> Result<()> {
        let kind = TableKind::Sequence(options.apply(None)?);
        let Some(mut table) = self.new_relation(new, kind)? else { return Ok(()) };
        self.set_owner(&mut table, options)?;
        self.put_new_sequence(table)
    }

    /// Makes the sequence of a serial or an identity column.
    pub(super) fn column_sequence(
        self,
        table: &Table,
        position: usize,
        options: &SequenceOptions,
        is_identity: bool,
    ) -> Result<Oid> {
        let column = &table.columns[position];
        check_identity_type(column.ty)?;
        let sequence = SequenceOptions { ty: Some(column.ty), ..options.clone() }.apply(None)?;
        let sequence = Sequence { owner: Some((table.oid, position)), is_identity, ..sequence };
        if let Some(Name { schema: Some(schema), .. }) = &options.name {
            check_same_schema(self.catalog.schema(schema)?, table)?;
        }
        let (oid, given) = (self.catalog.new_oid()?, options.name.as_ref().map(|it| &*it.name));
        let name =
            self.claim_name(table, Named { oid, table: oid }, given, (&[&column.name], "seq"))?;
        let persistence = match table.persistence {
            Persistence::Temporary(_) => Persistence::Temporary(OnCommit::PreserveRows),
            other => other,
        };
        let kind = TableKind::Sequence(sequence);
        self.put_new_sequence(self.blank(
            (oid, table.access.owner),
            table.schema,
            &name,
            kind,
            persistence,
        )?)
        .map(|()| oid)
    }

    fn put_new_sequence(self, mut table: Table) -> Result<()> {
        for (name, ty) in
            [("last_value", Type::INT8), ("log_cnt", Type::INT8), ("is_called", Type::BOOL)]
        {
            table.columns.push(Attribute { not_null: true, ..Attribute::new(name, ty, -1) });
        }
        self.context.note_sequence_space(&table);
        self.catalog.put_table(&table)
    }

    /// The sequence goes on in a new space, so that a rollback brings back its position too.
    pub(super) fn alter_sequence(self, oid: Oid, options: &SequenceOptions) -> Result<()> {
        self.edit_table(oid, |table| {
            let initial = self.context.sequence_position(table)?;
            let old = Sequence { initial, ..definition(table)?.clone() };
            table.kind = TableKind::Sequence(options.apply(Some(old))?);
            self.set_owner(table, options)?;
            self.context.note_sequence_space(table);
            self.context.transaction.drop_space(table.space).sql()?;
            table.space = self.context.transaction.create_space().sql()?;
            self.context.note_sequence_space(table);
            Ok(())
        })
    }

    fn set_owner(self, table: &mut Table, options: &SequenceOptions) -> Result<()> {
        let (TableKind::Sequence(sequence), Some(owner)) = (&mut table.kind, &options.owner) else {
            return Ok(());
        };
        if sequence.is_identity {
            bail!(FEATURE_NOT_SUPPORTED, "cannot change ownership of identity sequence");
        }
        sequence.owner = None;
        if let Some((name, column)) = owner {
            let relation = self.open_relation(name, LockMode::AccessShare, Need::Ownership)?;
            let owner = relation.changeable()?;
            if owner.oid != relation.oid() || owner.as_sequence().is_some() {
                return Err(relation.wrong_kind(format!(
                    "sequence cannot be owned by relation \"{}\"",
                    name.name
                )));
            }
            if owner.access.owner != table.access.owner {
                bail!(
                    OBJECT_NOT_IN_PREREQUISITE_STATE,
                    "sequence must have same owner as table it is linked to"
                );
            }
            check_same_schema(table.schema, owner)?;
            sequence.owner = Some((owner.oid, owner.column(column)?));
        }
        Ok(())
    }

    pub(super) fn owned_sequences(self, table: Oid) -> Result<Vec<Oid>> {
        let is_owned =
            |it: &Table| it.as_sequence().and_then(|it| it.owner).is_some_and(|it| it.0 == table);
        Ok(self
            .catalog
            .newest()
            .dependents(table)?
            .into_iter()
            .filter(is_owned)
            .map(|it| it.oid)
            .collect())
    }
}

impl SequenceOptions {
    pub(super) fn like(sequence: &Sequence) -> SequenceOptions {
        SequenceOptions {
            increment: Some(sequence.increment),
            start: Some(sequence.start),
            cache: Some(sequence.cache),
            cycles: Some(sequence.cycles),
            min: Some(Some(sequence.min)),
            max: Some(Some(sequence.max)),
            ..SequenceOptions::default()
        }
    }

    /// Makes a new definition, or changes an old one.
    fn apply(&self, old: Option<Sequence>) -> Result<Sequence> {
        let old = old.as_ref();
        let ty = self.ty.or(old.map(|it| it.ty)).unwrap_or(Type::INT8);
        let Some((lowest, highest)) = range_of(ty) else {
            bail!(INVALID_PARAMETER_VALUE, "sequence type must be smallint, integer, or bigint");
        };
        let increment = self.increment.or(old.map(|it| it.increment)).unwrap_or(1);
        if increment == 0 {
            bail!(INVALID_PARAMETER_VALUE, "INCREMENT must not be zero");
        }
        // A bound that was its type's follows the type.
        let kept = old.and_then(|it| Some((it, range_of(it.ty)?))).map(|(it, (low, high))| {
            (
                if it.min == low { lowest } else { it.min },
                if it.max == high { highest } else { it.max },
            )
        });
        let min = self.min.unwrap_or(kept.map(|it| it.0)).unwrap_or(if increment > 0 {
            1
        } else {
            lowest
        });
        let max = self.max.unwrap_or(kept.map(|it| it.1)).unwrap_or(if increment > 0 {
            highest
        } else {
            -1
        });
        for (name, bound) in [("MAXVALUE", max), ("MINVALUE", min)] {
            if !(lowest..=highest).contains(&bound) {
                bail!(
                    INVALID_PARAMETER_VALUE,
                    "{name} ({bound}) is out of range for sequence data type {ty}"
                );
            }
        }
        if min >= max {
            bail!(INVALID_PARAMETER_VALUE, "MINVALUE ({min}) must be less than MAXVALUE ({max})");
        }
        let start =
            self.start.or(old.map(|it| it.start)).unwrap_or(if increment > 0 { min } else { max });
        let initial = match (self.restart, old) {
            (None, Some(old)) => old.initial,
            (restart, _) => {
                SequencePosition { value: restart.flatten().unwrap_or(start), is_called: false }
            }
        };
        for (name, value) in [("START", start), ("RESTART", initial.value)] {
            if value < min {
                bail!(
                    INVALID_PARAMETER_VALUE,
                    "{name} value ({value}) cannot be less than MINVALUE ({min})"
                );
            }
            if value > max {
                bail!(
                    INVALID_PARAMETER_VALUE,
                    "{name} value ({value}) cannot be greater than MAXVALUE ({max})"
                );
            }
        }
        let cache = self.cache.or(old.map(|it| it.cache)).unwrap_or(1);
        if cache <= 0 {
            bail!(INVALID_PARAMETER_VALUE, "CACHE ({cache}) must be greater than zero");
        }
        let cycles = self.cycles.or(old.map(|it| it.cycles)).unwrap_or(false);
        let (owner, is_identity) = old.map_or((None, false), |it| (it.owner, it.is_identity));
        Ok(Sequence { ty, start, increment, min, max, cache, cycles, initial, owner, is_identity })
    }
}

fn range_of(ty: Type) -> Option<(i64, i64)> {
    match ty {
        Type::INT2 => Some((i16::MIN.into(), i16::MAX.into())),
        Type::INT4 => Some((i32::MIN.into(), i32::MAX.into())),
        Type::INT8 => Some((i64::MIN, i64::MAX)),
        _ => None,
    }
}

pub(super) fn check_identity_type(ty: Type) -> Result<()> {
    if range_of(ty).is_none() {
        bail!(INVALID_PARAMETER_VALUE, "identity column type must be smallint, integer, or bigint");
    }
    Ok(())
}

fn check_same_schema(schema: Oid, owner: &Table) -> Result<()> {
    if schema != owner.schema {
        bail!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "sequence must be in same schema as table it is linked to"
        );
    }
    Ok(())
}
