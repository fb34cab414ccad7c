//! What tables, views and sequences have in common: being made, renamed, moved and dropped.

use super::temporary::OnCommitActions;
use tarn_bind::{Dropping, NewRelation};
use tarn_catalog::type_exists;
use tarn_catalog::{
    Dependency, IntoSql, Name, NameEntry, ObjectKind, Oid, OnCommit, Persistence, Relation,
    RelationBody, RelationKind, RelationRef, Requirement, TEMPORARY_ALIAS, default_name,
    no_relation,
};
use tarn_mvcc::{LockMode, Wait};
use tarn_types::{Error, Result, SqlState, bail, err, quote_identifier};

use super::DdlExecutor;

impl DdlExecutor<'_> {
    /// Returns, and locks, the schema that a new relation goes in.
    pub(super) fn schema_for(self, new: &NewRelation) -> Result<Oid> {
        let is_temporary = matches!(new.persistence, Persistence::Temporary(_));
        if is_temporary && new.name.schema.is_none() {
            return self.catalog.temporary_schema();
        }
        let schema = match new.lake.is_some()
            && self.context.auth().authority()?.includes(Oid::METASTORE_ADMIN)
        {
            true => self.catalog.intended_schema(&new.name)?,
            false => self.catalog.creation_schema(&new.name)?,
        };
        if is_temporary && !self.catalog.is_own_temporary(schema)? {
            bail!(
                INVALID_TABLE_DEFINITION,
                "cannot create temporary relation in non-temporary schema"
            );
        }
        Ok(schema)
    }

    /// Claims a relation's name and returns its definition, which has no columns and is not yet
    /// stored. Returns `None` if IF NOT EXISTS skips the relation.
    pub(super) fn new_relation(
        self,
        new: &NewRelation,
        body: RelationBody,
    ) -> Result<Option<Relation>> {
        self.provide_main_schema(new)?;
        let schema = self.schema_for(new)?;
        let name = &new.name.name;
        if !matches!(body, RelationBody::Sequence(_)) {
            self.require_no_type(schema, name)?;
        }
        // Looking the name up first means that a skipped statement takes no xid.
        if self.catalog.named(schema, name)?.is_none() {
            let oid = match new.lake {
                Some(_) => self.context.lake()?.new_oid(&self.context.newest_host()?)?,
                None => self.catalog.new_oid()?,
            };
            if self.catalog.claim_name(schema, name, NameEntry { oid, table: oid })? {
                let mut relation = self.blank(
                    (oid, self.context.auth().role()),
                    schema,
                    name,
                    body,
                    new.persistence,
                )?;
                relation.tuning.parameters = new.parameters.clone();
                return Ok(Some(relation));
            }
        }
        self.skip_if(new.if_not_exists, name_taken(name)).map(|()| None)
    }

    pub(super) fn blank(
        self,
        (oid, owner): (Oid, Oid),
        schema: Oid,
        name: &str,
        body: RelationBody,
        mut persistence: Persistence,
    ) -> Result<Relation> {
        if !matches!(persistence, Persistence::Temporary(_))
            && self.catalog.is_own_temporary(schema)?
        {
            persistence = Persistence::Temporary(OnCommit::PreserveRows);
        }
        if let Persistence::Temporary(OnCommit::Drop | OnCommit::DeleteRows) = persistence {
            OnCommitActions::list(&self.context.connection, oid);
        }
        self.catalog.lock_oid(oid, LockMode::AccessExclusive, Wait::Block)?;
        let object_kind = body.object_kind();
        let space = match (persistence, object_kind) {
            (Persistence::Temporary(_), ObjectKind::Table) => {
                self.context.transaction.create_temporary_space()
            }
            _ => self.context.transaction.create_space(),
        };
        let access = self.new_access(owner, object_kind, Some(schema))?;
        Ok(Relation {
            persistence,
            space: space.sql()?,
            ..Relation::new(oid, schema, name, body, access)
        })
    }

    /// Claims a name for a part of a table: the given name, or else the first free one like
    /// `t_a_key`.
    pub(super) fn claim_name(
        self,
        table: &Relation,
        named: NameEntry,
        given: Option<&str>,
        (columns, label): (&[&str], &str),
    ) -> Result<String> {
        if let Some(name) = given {
            return self.take_name(table.schema, name, named).map(|()| name.to_owned());
        }
        let mut attempt = 0;
        loop {
            let name = default_name(&table.name, columns, label, attempt);
            if table.find_constraint(&name).is_none()
                && self.catalog.claim_name(table.schema, &name, named)?
            {
                return Ok(name);
            }
            attempt += 1;
        }
    }

    /// Fails if an enum or a domain has the name that a relation's row type is to have.
    fn require_no_type(self, schema: Oid, name: &str) -> Result<()> {
        self.catalog
            .newest()
            .stored_type_named(schema, name)?
            .map_or(Ok(()), |_| Err(type_exists(name)))
    }

    fn take_name(self, schema: Oid, name: &str, named: NameEntry) -> Result<()> {
        if self.catalog.claim_name(schema, name, named)? { Ok(()) } else { Err(name_taken(name)) }
    }

    /// Renames a table, or the one of its indexes that has the OID `oid`.
    pub(super) fn rename(self, table: &mut Relation, oid: Oid, name: &str) -> Result<()> {
        self.take_name(table.schema, name, NameEntry { oid, table: table.oid })?;
        if oid == table.oid && table.as_sequence().is_none() {
            self.require_no_type(table.schema, name)?;
        }
        if let Some(old) = table.constraint_of(oid).map(|constraint| constraint.oid) {
            table.rename_constraint(old, name)?;
        }
        let own =
            table.index_position(oid).map_or(&mut table.name, |at| &mut table.indexes[at].name);
        let old = std::mem::replace(own, name.to_owned());
        self.catalog.free_name(table.schema, &old)
    }

    /// Moves a relation to another schema, with its indexes and the sequences that it owns.
    pub(super) fn set_schema(self, table: &Relation, name: &str) -> Result<()> {
        if table.is_temporary() || name.starts_with(TEMPORARY_ALIAS) {
            bail!(FEATURE_NOT_SUPPORTED, "cannot move objects into or out of temporary schemas");
        }
        if table.as_sequence().is_some_and(|sequence| sequence.owner.is_some()) {
            bail!(FEATURE_NOT_SUPPORTED, "cannot move an owned sequence into another schema");
        }
        let target = Name { schema: Some(name.to_owned()), name: table.name.clone() };
        let schema = self.catalog.creation_schema(&target)?;
        if schema == table.schema {
            return Ok(());
        }
        if table.as_sequence().is_none() {
            self.require_no_type(schema, &table.name)?;
        }
        for oid in [table.oid].into_iter().chain(self.owned_sequences(table.oid)?) {
            self.catalog.lock_oid(oid, LockMode::AccessExclusive, Wait::Block)?;
            self.edit_table(oid, |table| {
                let indexes = table.indexes.iter().map(|index| (index.oid, &index.name));
                for (part, part_name) in [(oid, &table.name)].into_iter().chain(indexes) {
                    if !self.catalog.claim_name(
                        schema,
                        part_name,
                        NameEntry { oid: part, table: oid },
                    )? {
                        bail!(
                            DUPLICATE_TABLE,
                            "relation \"{part_name}\" already exists in schema \"{name}\""
                        );
                    }
                    self.catalog.free_name(table.schema, part_name)?;
                }
                table.schema = schema;
                Ok(())
            })?;
        }
        Ok(())
    }

    pub(super) fn drop_relations(
        self,
        kind: RelationKind,
        names: &[Name],
        dropping: Dropping,
    ) -> Result<()> {
        let mut targets = Vec::new();
        for name in names {
            let mut missing =
                err!(UNDEFINED_TABLE, "{} \"{}\" does not exist", kind.noun(), name.name);
            if kind == RelationKind::Index {
                missing.code = SqlState::UNDEFINED_OBJECT;
            }
            self.lock_parent_first(name)?;
            let mode = (LockMode::AccessExclusive, Requirement::OwnershipToDrop);
            let Some(relation) = self.lock_or_skip(name, mode, dropping.if_exists, missing)? else {
                continue;
            };
            relation.changeable()?;
            let table = relation.require(kind).map_err(|error| {
                let verb = relation.kind().noun().trim_start_matches("composite ").to_uppercase();
                let noun = relation.kind().with_article();
                error.with_hint(format!("Use DROP {verb} to remove {noun}."))
            })?;
            let oid = relation.oid();
            self.require_no_member(Dependency::Table(oid), table.extension)?;
            let owner = table
                .as_sequence()
                .filter(|sequence| sequence.is_identity)
                .and_then(|sequence| sequence.owner);
            let original = table
                .index_position(oid)
                .and_then(|at| table.parent().zip(table.indexes[at].inherited_from));
            let holder = match (table.constraint_of(oid), owner) {
                _ if let Some((parent, index)) = original => Some(Dependency::Index(parent, index)),
                (Some(_), _) => Some(Dependency::Index(table.oid, oid)),
                (_, owner) => owner.map(|(table, position)| Dependency::Column(table, position)),
            };
            if let Some(holder) = holder {
                let name = quote_identifier(relation.name());
                let holder = self.catalog.describe(holder)?;
                let message =
                    format!("cannot drop {} {name} because {holder} requires it", kind.noun());
                return Err(err!(DEPENDENT_OBJECTS_STILL_EXIST, "{message}")
                    .with_hint(format!("You can drop {holder} instead.")));
            }
            if kind == RelationKind::Index {
                self.require_unused("DROP INDEX", table.oid, relation.name())?;
            }
            targets.push(if oid == table.oid {
                Dependency::Table(oid)
            } else {
                Dependency::Index(table.oid, oid)
            });
        }
        self.drop_objects(&targets, dropping.cascade)
    }

    /// Locks the parent of a partition that is to be dropped. Queries lock the two in this order too.
    fn lock_parent_first(self, name: &Name) -> Result<()> {
        if let Some(RelationRef::Table(table)) = self.catalog.find(name)?
            && let Some(parent) = table.parent()
        {
            self.context.auth().require(&table, Requirement::OwnershipToDrop)?;
            self.catalog.lock_table(parent, LockMode::AccessExclusive)?;
        }
        Ok(())
    }

    /// Finds and locks a relation that must exist. Unlike a query, DDL reports a missing schema as
    /// such.
    pub(super) fn open_relation(
        self,
        name: &Name,
        mode: LockMode,
        requirement: Requirement,
    ) -> Result<RelationRef> {
        self.lock_or_skip(name, (mode, requirement), false, no_relation(name))?
            .ok_or_else(|| no_relation(name))
    }
}

pub(super) fn name_taken(name: &str) -> Error {
    err!(DUPLICATE_TABLE, "relation \"{name}\" already exists")
}
