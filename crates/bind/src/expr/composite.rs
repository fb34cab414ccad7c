//! Binding the values of composite types: their members, and the rows that become them.
//!
//! A table's whole row is a record that is declared as the table's row type. It becomes a value of
//! that type only where the type matters, since most whole rows go straight to `to_json`.
//!
//! Stored SQL names a member by its text alone. So it depends on the names of the members that it
//! picks, and on their number where it lists them all, and ALTER refuses to change those.

use std::sync::Arc;

use pg_query::protobuf as ast;
use tarn_catalog::{Collation, Dependency, Oid, TypeBody};
use tarn_plan::{Derivation, Expr, Op};
use tarn_types::{Cast, Coercion, Composite, Error, Member, Result, Type, check_field_count, err};

use crate::binder::{Binder, TargetEntry};

impl Binder<'_> {
    /// Binds `ROW(..)`. A quoted literal or a parameter in it is text, unless the row is then cast.
    pub(super) fn row_constructor(&mut self, row: &ast::RowExpr) -> Result<Expr> {
        let items = self.row_items(row)?;
        let untyped: Vec<_> = items
            .iter()
            .enumerate()
            .filter(|(_, item)| item.ty == Type::UNKNOWN)
            .map(|(at, item)| (at, item.clone()))
            .collect();
        for (_, item) in &untyped {
            if let Op::Parameter(index) = item.op
                && self.signature.types[index].is_none()
            {
                self.draft.guessed_parameters.insert(index);
            }
        }
        let row = self.row(items)?;
        if let Op::Row(fields) = &row.op
            && !untyped.is_empty()
        {
            self.draft.untyped_items.insert(Arc::as_ptr(fields).addr(), (fields.clone(), untyped));
        }
        Ok(row)
    }

    /// Casts a record to a composite type.
    pub(super) fn record_as(
        &mut self,
        mut record: Expr,
        to: Type,
        coercion: Coercion,
    ) -> Result<Expr> {
        if record.declared != Some(Oid(to.oid())) {
            self.note_all_members(to)?;
            if let (Op::Row(_), Some(composite)) = (&record.op, to.as_composite()) {
                check_field_count(record.args.len(), to)?;
                let mut items = Vec::new();
                for ((item, member), number) in
                    self.items_as_written(record).into_iter().zip(&composite.members).zip(1..)
                {
                    let mismatch = |from| {
                        err!(CANNOT_COERCE, "cannot cast type record to {to}").with_detail(format!(
                            "Cannot cast type {from} to {} in column {number}.",
                            member.ty
                        ))
                    };
                    let item = self.literal_for(item, member.ty, member.typmod)?;
                    let item = self.coerce(item, member.ty, coercion, mismatch)?;
                    items.push(self.fit(item, member.typmod, coercion == Coercion::Explicit));
                }
                record = self.row(items)?;
            }
        }
        let cast = Cast::find(Type::RECORD, to, coercion)
            .ok_or_else(|| Error::internal("a record casts to any composite type"))?;
        Ok(Expr::new(Op::Cast(cast, [Type::RECORD, to]), vec![record], to))
    }

    /// Returns the items of a row, with those that had no type as they were before they became text.
    fn items_as_written(&mut self, row: Expr) -> Vec<Expr> {
        let Expr { op, mut args, .. } = row;
        let Op::Row(fields) = op else { return args };
        let Some((_, untyped)) = self.draft.untyped_items.remove(&Arc::as_ptr(&fields).addr())
        else {
            return args;
        };
        for (at, item) in untyped {
            match item.op {
                Op::Parameter(index) if self.draft.guessed_parameters.remove(&index) => {
                    self.signature.types[index] = None;
                    args[at] = item;
                }
                // Something else has used the parameter as text.
                Op::Parameter(index) if self.signature.types[index].is_some() => {}
                _ => args[at] = item,
            }
        }
        args
    }

    /// Gives a table's whole row its row type, and leaves anything else as it is.
    pub fn typed_row(&mut self, expr: Expr) -> Result<Expr> {
        let (Type::RECORD, Some(table)) = (expr.ty, expr.declared) else { return Ok(expr) };
        let Some(found) = self.env.catalog().user_type(table)? else { return Ok(expr) };
        let ty = found.column()?.ty;
        // A row from the past may have other columns.
        let shape = usize::try_from(expr.typmod)
            .ok()
            .and_then(|number| self.draft.shapes.get_index(number));
        let fits = shape.zip(ty.as_composite()).is_some_and(|(shape, composite)| {
            shape
                .iter()
                .map(|field| field.1.oid())
                .eq(composite.members.iter().map(|member| member.ty.oid()))
        });
        if fits { self.record_as(expr, ty, Coercion::Implicit) } else { Ok(expr) }
    }

    pub(super) fn members(&self, value: &Expr, composite: &Composite) -> Vec<TargetEntry> {
        let entry = |(index, member): (usize, &Member)| {
            let field =
                Expr::typed(Op::Field(index), vec![value.clone()], member.ty, member.typmod);
            let collation =
                Derivation::of_column(member.ty, self.member_collation(value.ty, member));
            TargetEntry {
                name: member.name.as_str().into(),
                expr: field.collated(collation).declared_as(member.domain.map(Oid)),
            }
        };
        composite.members.iter().enumerate().map(entry).collect()
    }

    fn member_collation(&self, ty: Type, member: &Member) -> Option<Collation> {
        let found =
            member.is_collated.then(|| self.env.catalog().user_type(Oid(ty.oid())))?.ok()??;
        let TypeBody::Row(columns) = &found.body else { return None };
        columns.get(member.position)?.collation
    }

    /// Records that the text names a member of a type, if that is a composite type.
    pub(super) fn note_member(&mut self, ty: Type, index: usize) -> Result<()> {
        match ty.as_composite() {
            Some(composite) if self.is_recording() && !ty.is_anonymous() => {
                self.depend_on(Dependency::Field(Oid(ty.oid()), composite.members[index].position))
            }
            _ => Ok(()),
        }
    }

    /// Records that the text lists all the members of a type, if that is a composite type.
    pub(super) fn note_all_members(&mut self, ty: Type) -> Result<()> {
        if !self.is_recording() || !ty.is_composite() || ty.is_anonymous() {
            return Ok(());
        }
        self.env.catalog().require_user_types()?;
        self.depend_on(Dependency::Fields(Oid(ty.oid())))
    }
}
