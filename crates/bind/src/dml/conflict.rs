//! Binding ON CONFLICT.

use pg_query::protobuf as ast;
use tarn_catalog::Oid;
use tarn_catalog::{ConstraintKind, IndexKind, operator_class};
use tarn_plan::{ConflictUpdate, Expr, OnConflict, implies};
use tarn_types::{Error, Result, SqlState, bail, err};

use super::Destination;
use crate::binder::{Binder, EnclosingClause};
use crate::expr::require_collatable;
use crate::parse::contents;

impl Binder<'_> {
    pub(crate) fn on_conflict(
        &mut self,
        clause: &ast::OnConflictClause,
        to: &Destination,
    ) -> Result<OnConflict> {
        let indexes = &to.source.table.indexes;
        let updates = clause.action() == ast::OnConflictAction::OnconflictUpdate;
        let names_arbiters = clause.infer.is_some();
        let arbiters = match &clause.infer {
            Some(infer) if infer.conname.is_empty() => self.inferred(infer, to)?,
            Some(infer) => {
                let position = index_of_constraint(to, &infer.conname)?;
                let readable = self.readable(to)?;
                let is_key = |column: &Expr| {
                    to.stored_in(column)
                        .is_some_and(|at| indexes[position].positions().any(|key| key == at))
                };
                let columns = to.relation.columns.iter().zip(&readable.columns);
                self.require_readable(
                    columns.filter(|(own, _)| is_key(&own.expr)).map(|(_, seen)| &seen.expr),
                )?;
                vec![position]
            }
            None if updates => {
                bail!(
                    SYNTAX_ERROR,
                    "ON CONFLICT DO UPDATE requires inference specification or constraint name"
                )
            }
            None => (0..indexes.len())
                .filter(|&at| indexes[at].kind > IndexKind::Plain || indexes[at].excludes())
                .collect(),
        };
        if clause.infer.is_some() && arbiters.iter().all(|&at| indexes[at].is_incomplete) {
            return Err(no_arbiter());
        }
        if arbiters.iter().any(|&at| indexes[at].is_deferrable) {
            bail!(
                OBJECT_NOT_IN_PREREQUISITE_STATE,
                "ON CONFLICT does not support deferrable unique constraints/exclusion constraints as arbiters"
            );
        }
        if !updates {
            return Ok(OnConflict { arbiters, names_arbiters, update: None });
        }
        if arbiters.iter().any(|&at| indexes[at].excludes()) {
            bail!(
                WRONG_OBJECT_TYPE,
                "ON CONFLICT DO UPDATE not supported with exclusion constraints"
            );
        }
        let Destination { source: excluded, mut relation, .. } = self.duplicate(to, "excluded")?;
        relation.system_columns.clear();
        // The table may have this name too, which is an error only if the name is used.
        self.scope().relations.push(relation);
        let assignments = self.assignments(&clause.target_list, to)?;
        let condition = self.where_clause(&clause.where_clause)?;
        self.scope().relations.pop();
        Ok(OnConflict {
            arbiters,

            names_arbiters,
            update: Some(ConflictUpdate { excluded, assignments, condition }),
        })
    }

    /// Returns the unique indexes that have the listed keys, and list every row that meets WHERE.
    fn inferred(&mut self, infer: &ast::InferClause, to: &Destination) -> Result<Vec<usize>> {
        let mut keys = Vec::new();
        let mut classes = Vec::new();
        let mut collations = Vec::new();
        for element in &infer.index_elems {
            let element = contents!(element, IndexElem)?;
            if element.ordering() > ast::SortByDir::SortbyDefault {
                bail!(INVALID_COLUMN_REFERENCE, "ASC/DESC is not allowed in ON CONFLICT clause");
            }
            if element.nulls_ordering() > ast::SortByNulls::SortbyNullsDefault {
                bail!(
                    INVALID_COLUMN_REFERENCE,
                    "NULLS FIRST/LAST is not allowed in ON CONFLICT clause"
                );
            }
            let name = &element.name;
            let key = match &element.expr {
                Some(node) => self
                    .in_clause(EnclosingClause::plain("index expressions"), |binder| {
                        binder.expr(node)
                    })?,
                None => self
                    .scope()
                    .column(name)?
                    .ok_or_else(|| err!(UNDEFINED_COLUMN, "column \"{name}\" does not exist"))?,
            };
            if !element.collation.is_empty() {
                let collation = self.recorded_collation(self.object_name(&element.collation)?)?;
                require_collatable(key.ty).map_err(|_| no_arbiter())?;
                collations.push((key.clone(), collation.oid));
            }
            if let Some(name) = self.operator_class_name(&element.opclass)? {
                let class = operator_class(&name, key.ty).map_err(|error| {
                    if error.code == SqlState::DATATYPE_MISMATCH { no_arbiter() } else { error }
                })?;
                classes.push((key.clone(), is_for_patterns(&class)));
            }
            keys.push(key);
        }
        let known = self.where_clause(&infer.where_clause)?;
        self.require_readable(keys.iter().chain(&known))?;
        let table = &to.source.table;
        let table_exprs = self.env.table_exprs(&to.source.table)?;
        let fits = |&position: &usize| {
            let index_exprs = table_exprs.indexes[position].over(&to.source);
            let has_class = |(key, for_patterns): &(Expr, bool)| {
                let mut columns = index_exprs.keys.iter().zip(&table.indexes[position].columns);
                columns.any(|(own, column)| {
                    own == key && is_for_patterns(&column.operator_class) == *for_patterns
                })
            };
            let has_collation = |(key, oid): &(Expr, Oid)| {
                let mut columns = index_exprs.keys.iter().zip(&table.indexes[position].columns);
                columns.any(|(own, column)| {
                    own == key && column.collation.is_none_or(|own| own.oid == *oid)
                })
            };
            table.indexes[position].kind > IndexKind::Plain
                && !table.indexes[position].excludes()
                && collations.iter().all(has_collation)
                && classes.iter().all(has_class)
                && index_exprs.keys.iter().all(|key| keys.contains(key))
                && keys.iter().all(|key| index_exprs.keys.contains(key))
                && index_exprs.predicate.is_none_or(|predicate| {
                    known.as_ref().is_some_and(|known| implies(known, &predicate))
                })
        };
        let fitting: Vec<_> = (0..table.indexes.len()).filter(fits).collect();
        if fitting.is_empty() { Err(no_arbiter()) } else { Ok(fitting) }
    }
}

fn no_arbiter() -> Error {
    err!(
        INVALID_COLUMN_REFERENCE,
        "there is no unique or exclusion constraint matching the ON CONFLICT specification"
    )
}

/// A type's other operator classes are all of one family.
fn is_for_patterns(class: &Option<String>) -> bool {
    class.as_ref().is_some_and(|name| name.ends_with("_pattern_ops"))
}

fn index_of_constraint(to: &Destination, name: &str) -> Result<usize> {
    let table = &to.source.table;
    let index = match table.find_constraint(name).ok_or_else(|| table.lacks_constraint(name))?.kind
    {
        ConstraintKind::Key(index) => table.index_position(index),
        _ => None,
    };
    index.ok_or_else(|| {
        err!(WRONG_OBJECT_TYPE, "constraint in ON CONFLICT clause has no associated index")
    })
}
