//! Applying collations. What is sorted or compared under a linguistic collation is replaced by its
//! sort key, and a function that depends on a collation by its variant for that locale.

use tarn_catalog::{Attribute, Collation, Dependency, Name, Oid, no_collation};
use tarn_plan::{Callee, Derivation, Expr, Op, SortKey};
use tarn_types::{Body, Error, Function, Locale, Result, Sensitivity, Type, bail, err, key};

use pg_query::{Node, protobuf as ast};

use super::keyword::collate_clause;
use crate::binder::{Binder, NameResolution, add};
use crate::parse::required;

impl Binder<'_> {
    pub fn collate(&mut self, expr: Expr, name: &[Node]) -> Result<Expr> {
        require_collatable(expr.ty)?;
        let collation = self.recorded_collation(self.object_name(name)?)?;
        let expr = match self.mode.keeps_syntax() {
            true => {
                let name = self.env.catalog().collation_name(collation.oid)?;
                collate_clause(self.known(expr)?, name.unwrap_or_default())
            }
            false => expr,
        };
        Ok(expr.collated(Derivation::Explicit(collation)))
    }

    /// Returns a column with only its name, its type and its collation.
    pub fn column_type(&self, column: &ast::ColumnDef) -> Result<Attribute> {
        let declared = self.declared_type(required(&column.type_name)?)?;
        self.env.catalog().require_usage(&declared)?;
        self.collated_column(column, declared)
    }

    /// Gives a nameless column of the right type the name and the collation of its definition.
    pub fn collated_column(
        &self,
        column: &ast::ColumnDef,
        declared: Attribute,
    ) -> Result<Attribute> {
        if required(&column.type_name)?.setof {
            bail!(
                INVALID_TABLE_DEFINITION,
                "column \"{}\" cannot be declared SETOF",
                column.colname
            );
        }
        let ty = declared.ty;
        let collation = self
            .given_collation(column.coll_clause.as_ref().map_or(&[], |clause| &clause.collname))?;
        collation.map_or(Ok(()), |_| require_collatable(ty))?;
        let collation =
            collation.or(declared.collation).filter(|own| own.oid != Collation::oid_for(ty, None));
        Ok(Attribute { name: column.colname.clone(), collation, ..declared })
    }

    /// Returns the collation that a column or a key names, if it names one.
    pub fn given_collation(&self, name: &[Node]) -> Result<Option<Collation>> {
        (!name.is_empty())
            .then(|| self.env.catalog().collation(&self.object_name(name)?))
            .transpose()
    }

    pub fn recorded_collation(&mut self, name: Name) -> Result<Collation> {
        let catalog = self.env.catalog();
        let built_in =
            || catalog.collation(&Name { schema: Some("pg_catalog".into()), ..name.clone() });
        let collation = match &self.names {
            NameResolution::Recorded(resolutions) => {
                let found = resolutions.collations.iter().find(|known| known.0 == name);
                // A record that lacks the name is from a time when all collations were built in.
                return found.map_or_else(built_in, |known| Ok(known.1));
            }
            NameResolution::BuiltIn => built_in()?,
            NameResolution::Current | NameResolution::Recording(_) => catalog.collation(&name)?,
        };
        if let NameResolution::Recording(resolutions) = &mut self.names {
            add(&mut resolutions.collations, (name.clone(), collation));
            if collation.locale != Locale::C {
                catalog.require_locales()?;
            }
            if !collation.oid.is_built_in() {
                self.depend_on(Dependency::Collation(collation.oid))?;
                catalog.collation_with(collation.oid)?.ok_or_else(|| no_collation(&name))?;
            }
        }
        Ok(collation)
    }

    /// Returns the collation of some inputs together.
    pub fn common_collation<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<Derivation> {
        let mut common = Derivation::None;
        for next in exprs.into_iter().map(Expr::collation) {
            if let (Derivation::Explicit(first), Derivation::Explicit(second)) = (common, next)
                && first.oid != second.oid
            {
                let [first, second] =
                    [first.oid, second.oid].map(|oid| self.bare_collation_name(oid));
                bail!(
                    COLLATION_MISMATCH,
                    "collation mismatch between explicit collations \"{}\" and \"{}\"",
                    first?,
                    second?
                );
            }
            common = common.merge(next);
        }
        Ok(common)
    }

    fn bare_collation_name(&self, oid: Oid) -> Result<String> {
        Ok(self.env.catalog().collation_with(oid)?.map(|found| found.name).unwrap_or_default())
    }

    /// Returns the locale in which some inputs are compared or changed, or C if it makes no
    /// difference to them.
    pub fn locale_for(&self, exprs: &[Expr], part: Sensitivity) -> Result<Locale> {
        let locale = match self.common_collation(exprs)? {
            _ if self.mode.keeps_syntax() || !exprs.iter().any(may_hold_text) => Locale::C,
            Derivation::None | Derivation::Default => self.env.catalog().database().locale.rules,
            Derivation::Implicit(collation) | Derivation::Explicit(collation) => collation.locale,
            // Both collations agree on which texts are equal.
            Derivation::Conflict { is_deterministic: true } if part == Sensitivity::Equality => {
                Locale::C
            }
            Derivation::Conflict { .. } => {
                let error =
                    err!(INDETERMINATE_COLLATION, "could not determine which collation to use");
                return Err(
                    error.with_hint("Use the COLLATE clause to set the collation explicitly.")
                );
            }
        };
        Ok(if part.is_affected_by(locale) { locale } else { Locale::C })
    }

    /// Makes the call of a built-in function or operator, whose arguments have their types.
    pub fn collated_call(
        &mut self,
        function: &'static Function,
        mut args: Vec<Expr>,
        returns: Type,
    ) -> Result<Expr> {
        let collation = self.common_collation(&args)?;
        let function = match (function.body, function.sensitivity) {
            (Body::Compare(comparison), part) => {
                part.map_or(Ok(()), |part| self.compare_by_keys(&mut args, part))?;
                return Ok(Expr::boolean(Op::Compare(comparison), args));
            }
            (_, Some(part)) if args.iter().any(|arg| self.has_collated_fields(arg, part)) => {
                if returns != Type::BOOL || args[0].ty != Type::RECORD {
                    return Err(collated_fields());
                }
                self.compare_by_keys(&mut args, part).map(|()| function)?
            }
            (_, Some(part)) => function.under(self.locale_for(&args, part)?),
            (_, None) => function,
        };
        let types = args.iter().map(|arg| arg.ty).collect();
        Ok(Expr::new(Op::Call(Callee::Builtin(function), types), args, returns).collated(collation))
    }

    /// Replaces values that are compared with each other by their keys, where those differ.
    pub fn compare_by_keys(&mut self, exprs: &mut [Expr], part: Sensitivity) -> Result<()> {
        let locale = self.locale_for(exprs, part)?;
        let by_fields = exprs.iter().any(|expr| self.has_collated_fields(expr, part));
        for expr in exprs {
            if by_fields {
                *expr = self
                    .with_subject(expr.take(), |binder, record| binder.record_key(record, part))?;
            } else if locale != Locale::C {
                *expr = self.fold(expr.take().sort_key(locale));
            }
        }
        Ok(())
    }

    pub fn key_for(&mut self, expr: Expr, part: Sensitivity) -> Result<Expr> {
        let mut exprs = [expr];
        self.compare_by_keys(&mut exprs, part)?;
        let [key] = exprs;
        Ok(key)
    }

    pub fn sort_key(&mut self, expr: Expr, order: key::Order) -> Result<SortKey> {
        Ok(SortKey { expr: self.key_for(expr, Sensitivity::Order)?, order })
    }

    /// Returns what tells values apart for DISTINCT, groups and partitions.
    pub fn equality_keys(&mut self, exprs: Vec<Expr>) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.key_for(expr, Sensitivity::Equality)).collect()
    }

    /// Returns whether the database's locale will not do for all the fields of a record. A record
    /// whose shape is not known may be any of those that the statement makes.
    pub fn has_collated_fields(&self, expr: &Expr, part: Sensitivity) -> bool {
        if !expr.is_of_records() || self.mode.keeps_syntax() {
            return false;
        }
        let effect = |locale| part.is_affected_by(locale).then_some(locale);
        let usual = effect(self.env.catalog().database().locale.rules);
        let differs = |own: Option<Collation>| own.is_some_and(|own| effect(own.locale) != usual);
        let record =
            Expr::typed(Op::Subject, Vec::new(), expr.ty.element().unwrap_or(expr.ty), expr.typmod);
        match self.fields(&record) {
            Some(fields) => fields.iter().any(|field| {
                differs(field.expr.collation().named())
                    || self.has_collated_fields(&field.expr, part)
            }),
            None => self.draft.shapes.iter().flatten().any(|field| differs(field.3)),
        }
    }

    fn record_key(&mut self, record: &Expr, part: Sensitivity) -> Result<Expr> {
        let fields = self.fields(record).ok_or_else(collated_fields)?;
        let keys = fields.into_iter().map(|field| self.key_for(field.expr, part));
        let keys = keys.collect::<Result<_>>()?;
        let args = vec![record.clone().null_test(), Expr::null(Type::RECORD), self.row(keys)?];
        Ok(Expr::new(Op::Case, args, Type::RECORD))
    }
}

fn may_hold_text(expr: &Expr) -> bool {
    Collation::applies_to(expr.ty)
        || expr.is_of_records()
        || matches!(expr.ty, Type::JSONB | Type::JSONB_ARRAY)
}

fn collated_fields() -> Error {
    Error::unsupported("this use of records whose fields have collations of their own")
}

pub fn require_collatable(ty: Type) -> Result<()> {
    if ty != Type::UNKNOWN && !Collation::applies_to(ty) {
        bail!(DATATYPE_MISMATCH, "collations are not supported by type {ty}");
    }
    Ok(())
}
