//! Dropping objects: what stands in the way, and what goes with them.

use std::collections::BTreeSet;
use tarn_catalog::CollationDefinition;
use tarn_catalog::Extension;
use tarn_catalog::StatisticsObject;
use tarn_catalog::UserType;

use foldhash::HashMap;
use tarn_catalog::{ConstraintKind, Dependency, Edge, Function, IntoSql, Oid, Relation};
use tarn_mvcc::{LockMode, Wait};
use tarn_types::{Error, Result, err};

use super::DdlExecutor;

/// As in PostgreSQL, a message lists no more objects than this.
const LISTED_MAX: usize = 100;

/// The objects that are to be dropped.
#[derive(Default)]
struct DropSet {
    set: BTreeSet<Dependency>,
    /// The objects whose dependents have not been looked for yet.
    unvisited: Vec<Dependency>,
}

impl DropSet {
    fn includes(&self, object: Dependency) -> bool {
        self.set.contains(&object) || self.includes_whole_of(object)
    }

    fn includes_whole_of(&self, part: Dependency) -> bool {
        let table = Dependency::Table(part.owner());
        (part != table && self.set.contains(&table))
            || (matches!(part, Dependency::Constraint(..))
                && self.set.contains(&Dependency::Type(part.owner())))
            || matches!(part, Dependency::Default(table, at) if self.set.contains(&Dependency::Column(table, at)))
    }

    fn add(&mut self, object: Dependency) -> bool {
        let is_new = !self.includes(object);
        if is_new {
            self.set.insert(object);
            self.unvisited.push(object);
        }
        is_new
    }
}

impl DdlExecutor<'_> {
    /// Drops objects and all their dependents. Without `cascade`, it fails unless every dependent
    /// is of a kind that goes automatically.
    pub(super) fn drop_objects(self, targets: &[Dependency], cascade: bool) -> Result<()> {
        self.drop_reporting(targets, |cascaded| self.report_cascade(targets, cascaded, cascade))
    }

    /// Drops objects and all their dependents, and tells the client nothing.
    pub(super) fn drop_quietly(self, targets: &[Dependency]) -> Result<()> {
        self.drop_reporting(targets, |_| Ok(()))
    }

    fn drop_reporting(
        self,
        targets: &[Dependency],
        report: impl FnOnce(&[(Dependency, Dependency)]) -> Result<()>,
    ) -> Result<()> {
        // What comes to depend on a type must be seen below, so the locks come first.
        for target in targets {
            self.catalog.lock_oid(target.owner(), LockMode::AccessExclusive, Wait::Block)?;
        }
        let stored = self.catalog.newest();
        let functions = stored.functions()?;
        let collations = stored.collations()?;
        let extensions = stored.extensions()?;
        let types = stored.user_types()?;
        let statistics = stored.statistics_objects()?;
        let casts = stored.casts()?;
        let mut other_edges = HashMap::<Oid, Vec<Edge>>::default();
        let in_schemas = collations
            .iter()
            .map(CollationDefinition::edge)
            .chain(extensions.iter().map(Extension::edge));
        for edge in functions
            .iter()
            .flat_map(Function::edges)
            .chain(in_schemas)
            .chain(casts.iter().flat_map(tarn_catalog::UserCast::edges))
            .chain(types.iter().flat_map(UserType::edges))
            .chain(statistics.iter().flat_map(StatisticsObject::edges))
        {
            other_edges.entry(edge.on.owner()).or_default().push(edge);
        }
        let mut doomed = DropSet::default();
        let mut others = Vec::new();
        let mut cascaded = Vec::new();
        let mut inherited = BTreeSet::new();
        targets.iter().for_each(|&target| _ = doomed.add(target));
        // Automatic dependencies are followed first, so that their objects are never taken for
        // obstacles.
        loop {
            while let Some(object) = doomed.unvisited.pop() {
                let of_others = other_edges.get(&object.owner()).into_iter().flatten().copied();
                let edges = self.edges_near(object)?.into_iter().chain(of_others);
                let (automatic, rest): (Vec<_>, Vec<_>) =
                    edges.filter(|edge| object.covers(edge.on)).partition(|edge| edge.is_automatic);
                automatic.iter().for_each(|edge| _ = doomed.add(edge.object));
                let heirs = automatic.iter().filter(|edge| {
                    matches!(edge.on, Dependency::Constraint(..) | Dependency::Trigger(..))
                });
                inherited.extend(heirs.map(|edge| edge.object));
                others.extend(rest.iter().rev().map(|edge| (edge.object, object)));
            }
            let Some((object, on)) = others.pop() else { break };
            if doomed.add(object) {
                cascaded.push((object, on));
            }
        }
        cascaded.retain(|(object, _)| !doomed.includes_whole_of(*object));
        // A partition's copy of a constraint or a trigger is not listed beside the original.
        cascaded.retain(|(object, _)| !inherited.contains(object));
        if !cascaded.is_empty() {
            report(&cascaded)?;
        }
        // In this order a schema is the last to go.
        let objects =
            || doomed.set.iter().rev().filter(|object| !doomed.includes_whole_of(**object));
        for &object in objects() {
            if let Dependency::Column(oid, _) = object {
                self.require_unnamed(oid, &[Dependency::Fields(oid)], &|user| {
                    doomed.includes(user)
                })?;
            }
        }
        objects().try_for_each(|&object| match object {
            Dependency::Column(oid, _) => self.reshape(oid, || self.remove(object, &functions)),
            _ => self.remove(object, &functions),
        })
    }

    /// Locks an object, and returns the edges of the tables that may depend on it.
    fn edges_near(self, object: Dependency) -> Result<Vec<Edge>> {
        self.context.check()?;
        self.catalog.lock_oid(object.owner(), LockMode::AccessExclusive, Wait::Block)?;
        let stored = self.catalog.newest();
        let tables =
            stored.table(object.owner())?.into_iter().chain(stored.dependents(object.owner())?);
        let mut edges: Vec<_> = tables.flat_map(|table| table.edges()).collect();
        if let Some(table) = self.catalog.table(object.owner())? {
            self.add_partition_edges(&table, &mut edges)?;
        }
        Ok(edges)
    }

    /// Adds what depends on a table because it is partitioned, or a partition.
    fn add_partition_edges(self, table: &Relation, edges: &mut Vec<Edge>) -> Result<()> {
        let whole = Dependency::Table(table.oid);
        for position in table.partition_key.iter().flat_map(|key| key.positions(table.oid)) {
            edges.push(Edge {
                object: whole,
                on: Dependency::Column(table.oid, position),
                is_automatic: false,
            });
        }
        for partition in self.catalog.lock_partitions(table, LockMode::AccessExclusive)? {
            edges.extend(partition.edges_to_parent(table));
        }
        if let Some(parent) = table.parent().map_or(Ok(None), |oid| self.catalog.table(oid))? {
            let keys = self.foreign_keys_into(&parent)?.into_iter();
            edges.extend(keys.map(|(child, key)| Edge {
                object: Dependency::Constraint(child, key.oid),
                on: whole,
                is_automatic: false,
            }));
        }
        Ok(())
    }

    /// Tells the client what else is dropped. Without `cascade`, fails with that list instead.
    fn report_cascade(
        self,
        targets: &[Dependency],
        found: &[(Dependency, Dependency)],
        cascade: bool,
    ) -> Result<()> {
        let line = |&(object, on): &(Dependency, Dependency)| match cascade {
            true => Ok(format!("drop cascades to {}", self.catalog.describe(object)?)),
            false => Ok::<_, Error>(format!(
                "{} depends on {}",
                self.catalog.describe(object)?,
                self.catalog.describe(on)?
            )),
        };
        let mut lines: Vec<_> = found.iter().take(LISTED_MAX).map(line).collect::<Result<_>>()?;
        if found.len() > LISTED_MAX {
            lines.push(format!("and {} other objects", found.len() - LISTED_MAX));
        }
        if cascade {
            self.context.connection.notice(match &lines[..] {
                [line] => err!(SUCCESSFUL_COMPLETION, "{line}"),
                _ => err!(SUCCESSFUL_COMPLETION, "drop cascades to {} other objects", found.len())
                    .with_detail(lines.join("\n")),
            });
            return Ok(());
        }
        let (what, pronoun) = match targets {
            [target] => (self.catalog.describe(*target)?, "it"),
            _ => ("desired object(s)".to_owned(), "them"),
        };
        Err(err!(
            DEPENDENT_OBJECTS_STILL_EXIST,
            "cannot drop {what} because other objects depend on {pronoun}"
        )
        .with_detail(lines.join("\n"))
        .with_hint("Use DROP ... CASCADE to drop the dependent objects too."))
    }

    /// Removes one object, unless another session removed it during the wait for its lock.
    fn remove(self, object: Dependency, functions: &[Function]) -> Result<()> {
        let catalog = self.catalog;
        let oid = object.owner();
        let mut table = match (object, catalog.newest().table(oid)?) {
            (Dependency::Schema(_), _) => {
                for default in catalog
                    .newest()
                    .default_accesses()?
                    .iter()
                    .filter(|access| access.schema == Some(oid))
                {
                    catalog.remove_default_access(default.oid)?;
                }
                return catalog
                    .newest()
                    .schema(oid)?
                    .map_or(Ok(()), |schema| catalog.remove_schema(&schema));
            }
            (Dependency::Function(_), _) => {
                let known = functions.iter().find(|function| function.oid == oid);
                let function = known.map_or(Ok(None), |function| self.lock_function(function))?;
                return function
                    .filter(|function| function.oid == oid)
                    .map_or(Ok(()), |function| catalog.remove_function(&function));
            }
            (Dependency::Type(_), _) => {
                return catalog
                    .newest()
                    .user_type(oid)?
                    .map_or(Ok(()), |ty| catalog.remove_type(&ty));
            }
            (Dependency::Constraint(_, check), None) => {
                return self.remove_domain_check(oid, check);
            }
            (Dependency::Statistics(_), _) => {
                return catalog
                    .statistics_object(oid)?
                    .map_or(Ok(()), |found| catalog.remove_statistics_object(&found));
            }
            (Dependency::Cast(_), _) => {
                return catalog.cast_with(oid)?.map_or(Ok(()), |cast| catalog.remove_cast(&cast));
            }
            (Dependency::Collation(_), _) => {
                return catalog
                    .collation_with(oid)?
                    .map_or(Ok(()), |found| catalog.remove_collation(&found));
            }
            (Dependency::Extension(_), _) => {
                return self
                    .catalog
                    .extension_with(oid)?
                    .map_or(Ok(()), |found| catalog.remove_extension(&found));
            }
            (_, Some(table)) => table,
            (_, None) => return Ok(()),
        };
        for constraint in &table.constraints {
            // The parent's writers enforce a foreign key too.
            if let Some(key) = constraint.foreign_key()
                && object.covers(Dependency::Constraint(oid, constraint.oid))
            {
                catalog.lock_oid(key.parent, LockMode::AccessExclusive, Wait::Block)?;
            }
        }
        match object {
            Dependency::Column(_, position) => {
                table.columns[position].mark_dropped();
                table.access.forget_column(position);
            }
            Dependency::Policy(_, doomed) => {
                table.security.policies.retain(|policy| policy.oid != doomed)
            }
            Dependency::Default(_, position) => table.columns[position].default = None,
            Dependency::Constraint(_, doomed) => {
                table.constraints.retain(|constraint| constraint.oid != doomed)
            }
            Dependency::Trigger(_, doomed) => table.remove_trigger(doomed),
            Dependency::Index(_, doomed) => {
                table.constraints.retain(
                    |constraint| !matches!(constraint.kind, ConstraintKind::Key(index) if index == doomed),
                );
                table.tuning.clustered_on.take_if(|index| *index == doomed);
                let index = table.index_position(doomed).map(|at| table.indexes.remove(at));
                index.map_or(Ok(()), |index| self.discard_index(&table, &index))?;
            }
            _ => return self.remove_table(&table),
        }
        catalog.put_table(&table)
    }

    fn remove_table(self, table: &Relation) -> Result<()> {
        self.require_unused("DROP TABLE", table.oid, &table.name)?;
        if let Some(parent) = table.parent() {
            self.catalog.lock_oid(parent, LockMode::AccessExclusive, Wait::Block)?;
        }
        self.context.note_write_to(table)?;
        if table.as_sequence().is_some() {
            self.context.note_sequence_space(table);
        }
        table.indexes.iter().try_for_each(|index| self.discard_index(table, index))?;
        self.context.transaction.drop_space(table.space).sql()?;
        self.catalog.free_name(table.schema, &table.name)?;
        self.catalog.remove_table(table.oid)
    }
}
