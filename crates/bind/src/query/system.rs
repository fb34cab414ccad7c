//! Binding a system table in FROM.

use std::sync::Arc;

use pg_query::{NodeEnum, protobuf as ast};
use tarn_catalog::{Collation, Oid, RelationKind, SystemTable};
use tarn_plan::{Derivation, Expr, Plan, Step, SystemScan};
use tarn_types::{Result, Type};

use super::from::alias_name;
use crate::binder::{Binder, FromItem, LockSource, NameResolution, Selected, TargetEntry};
use crate::parse::{malformed, parse};

impl Binder<'_> {
    pub(super) fn system_item(
        &mut self,
        table: &'static SystemTable,
        name: &ast::RangeVar,
    ) -> Result<Plan> {
        let alias = alias_name(&name.alias, &name.relname);
        if self.env.built_ins().shows_definitions(table) && self.checks_privileges() {
            self.env.auth().require_past_catalog(table.name)?;
        }
        if let NameResolution::Recording(resolutions) = &mut self.names {
            if tarn_catalog::INLINED_TABLE_OIDS.contains(&table.oid.0) {
                return Err(tarn_types::Error::unsupported(
                    "a stored query over a table of inlined data",
                ));
            }
            resolutions.knows_catalog_types = true;
        }
        // A text that is only recorded or shown does not run, and needs only the columns.
        let Selected { plan, mut targets } = match table.query {
            Some(query) if !self.is_recording() && !self.mode.shows() => {
                self.system_view(table, query)?
            }
            _ => {
                let step = Step::System(Arc::new(SystemScan::new(table, self.next_slot())));
                let columns =
                    table.columns.iter().map(|&(name, ty)| self.new_column(alias, name, ty, -1));
                Selected { plan: Plan::leaf(step), targets: columns.collect() }
            }
        };
        let knows_types =
            !matches!(&self.names, NameResolution::Recorded(record) if !record.knows_catalog_types);
        let is_stored = table.kind == RelationKind::Table;
        for TargetEntry { expr, .. } in &mut targets {
            if let Some(ty) = former_type(expr.ty).filter(|_| !knows_types) {
                let value = if expr.ty == Type::INET {
                    self.builtin("host", vec![expr.take()])?
                } else {
                    expr.take()
                };
                *expr = self.explicit(value, ty, -1)?;
            }
            // PostgreSQL's catalogs are shared between databases, so their text sorts by bytes.
            let is_c = is_stored || table.schema == Oid::INFORMATION_SCHEMA;
            expr.collation = Derivation::of_column(expr.ty, is_c.then_some(Collation::C));
        }
        if is_stored {
            targets.push(TargetEntry {
                name: "tableoid".into(),
                expr: Expr::constant(table.oid, Type::OID),
            });
        }
        let plan = self.with_own_slots(plan, alias, &mut targets);
        let system_columns = targets.split_off(table.columns.len());
        let relation = FromItem {
            schema: name.alias.is_none().then_some(table.schema),
            row_type: Some(table.oid),
            system_columns,
            ..FromItem::new(alias, targets)
        };
        self.add_item(relation, &name.alias, LockSource::unlockable(alias, "a system catalog"))?;
        Ok(plan)
    }

    fn system_view(&mut self, table: &SystemTable, query: &str) -> Result<Selected> {
        let statement = parse(query)?.pop().ok_or_else(malformed)?;
        let NodeEnum::SelectStmt(select) = &statement.tree else { return Err(malformed()) };
        let names = std::mem::replace(&mut self.names, NameResolution::BuiltIn);
        let bound = self.in_isolation(|binder| binder.select(select));
        self.names = names;
        let Selected { plan, targets: mut given } = bound?;
        let mut targets = Vec::new();
        for &(name, ty) in table.columns {
            let position = given.iter().position(|target| target.name == name);
            let value = position.map_or(Expr::null(ty), |at| given.swap_remove(at).expr);
            targets.push(TargetEntry { name: name.into(), expr: self.explicit(value, ty, -1)? });
        }
        // A result that is left over is a misspelt column.
        if given.is_empty() { Ok(Selected { plan, targets }) } else { Err(malformed()) }
    }
}

/// Returns the type that stood in for another in the system tables of the first release.
fn former_type(ty: Type) -> Option<Type> {
    match ty {
        Type::INET | Type::PG_LSN | Type::PG_NODE_TREE => Some(Type::TEXT),
        Type::ACLITEM_ARRAY | Type::ANYARRAY => Some(Type::TEXT_ARRAY),
        _ => None,
    }
}
