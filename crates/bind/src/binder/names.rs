//! Binding stored SQL: once to record what its names mean, and from then on by that record.

use std::sync::Arc;

use pg_query::{NodeEnum, protobuf as ast};
use tarn_catalog::{
    BUILT_IN_SCHEMAS, Dependency, Function, Name, Oid, Relation, RelationLayout, RelationRef,
    Resolutions, StoredSql, no_relation,
};
use tarn_mvcc::{LockMode, Wait};
use tarn_plan::{Expr, TableUse};
use tarn_types::{Result, bail};

use super::Binder;
use super::mode::{BindMode, Shown};
use super::scope::{FromItem, TargetEntry};
use crate::parse::{Statement, malformed};

/// How names are resolved.
pub(crate) enum NameResolution {
    Current,
    Recording(Box<Resolutions>),
    Recorded(Arc<Resolutions>),
    /// The text is the query of a system view, and names only built-in objects.
    BuiltIn,
}

impl Binder<'_> {
    pub fn is_recording(&self) -> bool {
        matches!(self.names, NameResolution::Recording(_))
    }

    /// Returns `sql`, which is what `bind` binds, as the catalog is to store it.
    pub fn recording<T>(
        &mut self,
        sql: &str,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(StoredSql, T)> {
        self.names = NameResolution::Recording(Box::default());
        let bound = bind(self)?;
        let NameResolution::Recording(resolutions) =
            std::mem::replace(&mut self.names, NameResolution::Current)
        else {
            return Err(malformed());
        };
        let resolutions = Arc::from(resolutions);
        let depends_on = std::mem::take(&mut self.draft.depends_on);
        Ok((StoredSql { sql: sql.to_owned(), resolutions, depends_on }, bound))
    }

    /// Binds the query in `statement`, which comes from `source`, apart from all that is around it.
    pub fn replaying<T>(
        &mut self,
        source: &StoredSql,
        Statement { tree, .. }: &Statement,
        bind: impl FnOnce(&mut Self, &ast::SelectStmt) -> Result<T>,
    ) -> Result<T> {
        let NodeEnum::SelectStmt(select) = tree else { return Err(malformed()) };
        let names = std::mem::replace(
            &mut self.names,
            NameResolution::Recorded(source.resolutions.clone()),
        );
        let depends_on = std::mem::take(&mut self.draft.depends_on);
        let bound = self.in_isolation(|binder| bind(binder, select));
        (self.names, self.draft.depends_on) = (names, depends_on);
        bound.map_err(|mut error| {
            // The position would point into the stored text, not the client's.
            error.position = None;
            error
        })
    }

    /// Finds and locks a relation that must exist.
    pub fn open(&mut self, written: &ast::RangeVar, mode: LockMode) -> Result<RelationRef> {
        let catalog = self.env.catalog();
        let name = self.relation_name(written)?;
        let relation = match &self.names {
            NameResolution::Recorded(resolutions) => {
                let oid = resolutions
                    .relations
                    .iter()
                    .find(|relation| relation.0 == name)
                    .map(|relation| relation.1);
                let found = oid.map_or(Ok(None), |oid| catalog.lock_relation(oid, mode))?;
                // Of an old lake snapshot only the lake's names are left, and not what they meant.
                if self.checks_privileges() && !matches!(found, Some(RelationRef::System(_))) {
                    self.env.point().require_whole()?;
                }
                found.ok_or_else(|| no_relation(&name))
            }
            NameResolution::BuiltIn => {
                let schema =
                    if name.schema.is_some() { Oid::INFORMATION_SCHEMA } else { Oid::PG_CATALOG };
                let found = catalog.built_ins().table_named(schema, &name.name);
                found.map(RelationRef::System).ok_or_else(|| no_relation(&name))
            }
            _ => match self.env.point().lake_past() {
                Some((snapshot, view)) => catalog.find_in_lake(view, *snapshot, &name),
                None => catalog.open(&name, mode),
            },
        };
        let relation = relation.map_err(|error| self.locate(error, written.location))?;
        if let Some(alias) =
            relation.definition().filter(|definition| definition.alias_of.is_some())
        {
            self.draft.depends_on.insert(Dependency::Table(alias.oid));
        }
        let relation = catalog.behind_alias(relation, mode)?;
        if let BindMode::Show(Shown { opened: Some(opened), .. }) = &mut self.mode
            && self.nesting.views.len() == 1
        {
            opened.push((written.clone(), relation.oid()));
        }
        if let NameResolution::Recording(resolutions) = &mut self.names {
            add(&mut resolutions.relations, (name, relation.oid()));
        }
        Ok(relation)
    }

    /// Gives the table of `tarn.as_of` the schema that it had at first, so that a reader's search
    /// path cannot aim a view's privileges at another table.
    pub fn qualify_past_table(&mut self, name: Name) -> Result<Name> {
        let catalog = self.env.catalog();
        let qualified = match &mut self.names {
            _ if name.schema.is_some() => return Ok(name),
            NameResolution::Current | NameResolution::BuiltIn => return Ok(name),
            NameResolution::Recorded(resolutions) => {
                resolutions.past_tables.iter().find(|table| table.name == name.name).cloned()
            }
            NameResolution::Recording(resolutions) => {
                let found = catalog.find(&name)?;
                let table = found.as_ref().and_then(RelationRef::definition);
                let schema = table.map_or(Ok(None), |table| catalog.schema_name(table.schema))?;
                let qualified =
                    schema.map(|found| Name { schema: Some(found.to_string()), ..name.clone() });
                resolutions.past_tables.extend(qualified.clone());
                qualified
            }
        };
        qualified.ok_or_else(|| no_relation(&name).with_hint("Name its schema too."))
    }

    /// Returns the names by which the text knows a table and its columns, unless they are today's.
    pub fn layout(&mut self, table: &Relation) -> Result<Option<RelationLayout>> {
        match &mut self.names {
            NameResolution::Current | NameResolution::BuiltIn => Ok(None),
            NameResolution::Recording(resolutions) => {
                add(&mut resolutions.layouts, self.env.catalog().layout_of(table)?);
                Ok(None)
            }
            NameResolution::Recorded(resolutions) => {
                Ok(resolutions.layouts.iter().find(|layout| layout.relation == table.oid).cloned())
            }
        }
    }

    /// Returns the positions and names of the columns that the text can see.
    pub fn visible_columns(&mut self, table: &Relation) -> Result<Vec<(usize, String)>> {
        let current =
            || table.live_columns().map(|(at, column)| (at, column.name.clone())).collect();
        Ok(self.layout(table)?.map_or_else(current, |layout| layout.columns))
    }

    /// Gives a table in FROM the names by which the text knows it.
    pub fn apply_layout(&mut self, source: &TableUse, relation: &mut FromItem) -> Result<()> {
        if let Some(layout) = self.layout(&source.table)? {
            relation.schema = (relation.name == layout.name).then_some(layout.schema.1);
            relation.keep_row(source.table.live_columns().map(|(at, _)| at), Some(&layout));
            let target = |(at, name): (usize, String)| {
                let column = &source.table.columns[at];
                let expr = Expr::column(source.column(at), column);
                TargetEntry { name: name.into(), expr }
            };
            relation.columns = layout.columns.into_iter().map(target).collect();
        }
        Ok(())
    }

    /// Finds the schema that qualifies a column.
    pub fn qualifying_schema(&self, name: &str) -> Result<Option<Oid>> {
        if let NameResolution::Recorded(resolutions) = &self.names
            && let Some(layout) = resolutions.layouts.iter().find(|layout| layout.schema.0 == name)
        {
            return Ok(Some(layout.schema.1));
        }
        self.env.catalog().find_schema(name)
    }

    /// Returns the schemas whose built-in functions a name can stand for.
    pub fn function_schemas(&self, name: &Name) -> Result<Vec<Oid>> {
        if !matches!(self.names, NameResolution::Recorded(_) | NameResolution::BuiltIn) {
            return self.env.catalog().schemas_for(name);
        }
        let is_meant =
            |schema: &&(&str, Oid)| name.schema.as_ref().is_none_or(|name| name == schema.0);
        Ok(BUILT_IN_SCHEMAS.iter().filter(is_meant).map(|schema| schema.1).collect())
    }

    /// Returns the functions of users that a name can stand for.
    pub fn user_functions(&self, name: &Name) -> Result<Vec<Arc<Function>>> {
        let catalog = self.env.catalog();
        let resolutions = match &self.names {
            NameResolution::Recorded(resolutions) => resolutions,
            NameResolution::BuiltIn => return Ok(Vec::new()),
            _ => return catalog.functions(name),
        };
        let mut found = Vec::new();
        for (_, schema, oid) in resolutions.functions.iter().filter(|function| function.0 == *name)
        {
            found.extend(catalog.callable(*oid, *schema, &name.name)?);
        }
        Ok(found)
    }

    pub fn note_function(&mut self, name: &Name, function: &Function) -> Result<()> {
        if let NameResolution::Recording(resolutions) = &mut self.names {
            add(&mut resolutions.functions, (name.clone(), function.schema, function.oid));
            self.depend_on(Dependency::Function(function.oid))?;
            let overloads = self.env.catalog().overloads(function.schema, &function.name)?;
            if !overloads.iter().any(|overload| overload.oid == function.oid) {
                bail!(
                    UNDEFINED_FUNCTION,
                    "function {} has just been dropped",
                    function.signature()
                );
            }
        }
        Ok(())
    }

    /// The lock makes a DROP wait, and then find what has come to depend on the object.
    pub fn depend_on(&mut self, object: Dependency) -> Result<()> {
        self.draft.depends_on.insert(object);
        self.env.catalog().lock_oid(object.owner(), LockMode::AccessShare, Wait::Block).map(drop)
    }
}

pub(crate) fn add<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}
