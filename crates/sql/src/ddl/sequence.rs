//! CREATE and ALTER SEQUENCE, and the sequences of serial and identity columns.

use tarn_bind::{NewRelation, SequenceOptions, range_of};
use tarn_catalog::{
    Attribute, IntoSql, Name, NameEntry, Oid, OnCommit, Persistence, Relation, RelationBody,
    Requirement, Sequence,
};
use tarn_mvcc::LockMode;
use tarn_types::{Result, Type, bail};

use super::DdlExecutor;
use crate::transaction::definition;

impl DdlExecutor<'_> {
    pub(super) fn create_sequence(
        self,
        new: &NewRelation,
        options: &SequenceOptions,
    ) -> Result<()> {
        let body = RelationBody::Sequence(options.apply(None)?);
        let Some(mut table) = self.new_relation(new, body)? else { return Ok(()) };
        self.set_owner(&mut table, options)?;
        self.put_new_sequence(table)
    }

    /// Makes the sequence of a serial or an identity column.
    pub(super) fn column_sequence(
        self,
        table: &Relation,
        position: usize,
        options: &SequenceOptions,
        is_identity: bool,
    ) -> Result<Oid> {
        let column = &table.columns[position];
        check_identity_type(column)?;
        let sequence = SequenceOptions { ty: Some(column.ty), ..options.clone() }.apply(None)?;
        let sequence = Sequence { owner: Some((table.oid, position)), is_identity, ..sequence };
        if let Some(Name { schema: Some(schema), .. }) = &options.name {
            check_same_schema(self.catalog.schema(schema)?, table)?;
        }
        let oid = self.catalog.new_oid()?;
        let given = options.name.as_ref().map(|name| &*name.name);
        let name =
            self.claim_name(table, NameEntry { oid, table: oid }, given, (&[&column.name], "seq"))?;
        let persistence = match table.persistence {
            Persistence::Temporary(_) => Persistence::Temporary(OnCommit::PreserveRows),
            other => other,
        };
        let body = RelationBody::Sequence(sequence);
        self.put_new_sequence(self.blank(
            (oid, table.access.owner),
            table.schema,
            &name,
            body,
            persistence,
        )?)
        .map(|()| oid)
    }

    fn put_new_sequence(self, mut table: Relation) -> Result<()> {
        for (name, ty) in
            [("last_value", Type::INT8), ("log_cnt", Type::INT8), ("is_called", Type::BOOL)]
        {
            table.columns.push(Attribute { not_null: true, ..Attribute::new(name, ty, -1) });
        }
        self.context.note_sequence_space(&table);
        self.catalog.put_table(&table)
    }

    /// Alters a sequence. It moves to a new space, so that a rollback brings back its position too.
    pub(super) fn alter_sequence(self, oid: Oid, options: &SequenceOptions) -> Result<()> {
        self.edit_table(oid, |table| {
            let initial = self.context.sequence_position(table)?;
            let old = Sequence { initial, ..definition(table)?.clone() };
            table.body = RelationBody::Sequence(options.apply(Some(old))?);
            self.set_owner(table, options)?;
            self.context.note_sequence_space(table);
            self.context.transaction.drop_space(table.space).sql()?;
            table.space = self.context.transaction.create_space().sql()?;
            self.context.note_sequence_space(table);
            Ok(())
        })
    }

    fn set_owner(self, table: &mut Relation, options: &SequenceOptions) -> Result<()> {
        let (RelationBody::Sequence(sequence), Some(owner)) = (&mut table.body, &options.owner)
        else {
            return Ok(());
        };
        if sequence.is_identity {
            bail!(FEATURE_NOT_SUPPORTED, "cannot change ownership of identity sequence");
        }
        sequence.owner = None;
        if let Some((name, column)) = owner {
            let relation =
                self.open_relation(name, LockMode::AccessShare, Requirement::Ownership)?;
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
        let is_owned = |relation: &Relation| {
            relation
                .as_sequence()
                .and_then(|sequence| sequence.owner)
                .is_some_and(|owner| owner.0 == table)
        };
        Ok(self
            .catalog
            .newest()
            .dependents(table)?
            .into_iter()
            .filter(is_owned)
            .map(|dependent| dependent.oid)
            .collect())
    }
}

pub(super) fn check_identity_type(column: &Attribute) -> Result<()> {
    if range_of(column.ty).is_none() || column.domain.is_some() {
        bail!(INVALID_PARAMETER_VALUE, "identity column type must be smallint, integer, or bigint");
    }
    Ok(())
}

fn check_same_schema(schema: Oid, owner: &Relation) -> Result<()> {
    if schema != owner.schema {
        bail!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "sequence must be in same schema as table it is linked to"
        );
    }
    Ok(())
}
