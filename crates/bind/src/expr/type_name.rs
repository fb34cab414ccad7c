//! Binding the name of a type, and a cast to a domain.

use std::sync::Arc;
use tarn_catalog::RelationRef;
use tarn_types::Error;

use pg_query::protobuf as ast;
use tarn_catalog::{Attribute, Dependency, Intrinsic, Name, Oid, UserType, no_type};
use tarn_plan::{Callee, Derivation, Expr, Op};
use tarn_types::{Cast, Coercion, Result, SqlState, Type, bail, err};

use super::coerce::array_of;
use crate::binder::{Binder, NameResolution, add};
use crate::parse::{literal, refuse};

/// What the name of a type stands for.
struct NamedType {
    /// A nameless column of the type.
    column: Attribute,
    /// The OID of a user's type, or of its array type if the name is such as `_mood`.
    oid: Option<Oid>,
}

impl Binder<'_> {
    /// Returns a nameless column of a type, which may be a domain.
    pub fn declared_type(&self, name: &ast::TypeName) -> Result<Attribute> {
        self.resolve_type(name).map(|named| named.column)
    }

    /// Returns a type and its typmod, where nothing could enforce a domain.
    pub fn type_name(&self, name: &ast::TypeName) -> Result<(Type, i32)> {
        let Attribute { ty, typmod, domain, .. } = self.declared_type(name)?;
        refuse([(domain.is_some(), "a domain in this place")])?;
        Ok((ty, typmod))
    }

    pub fn built_in_type(&self, name: &ast::TypeName) -> Result<(Type, i32)> {
        let (ty, typmod) = self.type_name(name)?;
        refuse([(!ty.is_built_in(), "a user's type in this place")]).map(|()| (ty, typmod))
    }

    /// Like [`declared_type`](Self::declared_type), in a text that may be stored.
    pub fn recorded_type(&mut self, name: &ast::TypeName) -> Result<Attribute> {
        let NamedType { column, oid } = self.resolve_type(name)?;
        let Some(oid) = oid else { return Ok(column) };
        let path = self.object_name(&name.names)?;
        if let NameResolution::Recording(resolutions) = &mut self.names {
            add(&mut resolutions.types, (path.clone(), oid));
            self.depend_on(Dependency::Type(oid.element_type().unwrap_or(oid)))?;
            self.env.catalog().require_usage(&column)?;
            self.env.catalog().require_user_types()?;
            self.env.catalog().element_or_type(oid)?.ok_or_else(|| no_type(&path))?;
        }
        let place = self.place_in_shown_text(name.location);
        if let Some((shown, place)) = self.mode.shown().zip(place.try_into().ok()) {
            shown.types.push((place, oid));
        }
        Ok(column)
    }

    fn resolve_type(&self, name: &ast::TypeName) -> Result<NamedType> {
        let resolve = || -> Result<_> {
            let path = self.object_name(&name.names)?;
            refuse([(name.pct_type, "%TYPE")])?;
            let NamedType { mut column, oid } = self.named_type(&path)?;
            let argument = |node| {
                let invalid =
                    || err!(SYNTAX_ERROR, "type modifiers must be simple constants or identifiers");
                literal(node).ok().and_then(|text| text.parse().ok()).ok_or_else(invalid)
            };
            let arguments: Vec<i32> = name.typmods.iter().map(argument).collect::<Result<_>>()?;
            if oid.is_none() {
                column.typmod = column.ty.typmod(&arguments)?;
            } else if !arguments.is_empty() {
                bail!(SYNTAX_ERROR, "type modifier is not allowed for type \"{path}\"");
            }
            if !name.array_bounds.is_empty() || oid.and_then(Oid::element_type).is_some() {
                refuse([(
                    column.domain.is_some() && column.ty.element().is_some(),
                    "an array of a domain over an array",
                )])?;
                column.ty = array_of(column.ty)?;
                column.domain = column.domain.map(Oid::array_type);
            }
            Ok(NamedType { column, oid })
        };
        resolve().map_err(|error| self.locate(error, name.location))
    }

    fn named_type(&self, path: &Name) -> Result<NamedType> {
        let built_in = match path.schema.as_deref() {
            None | Some("pg_catalog") => Type::from_name(&path.name),
            Some(_) => Err(no_type(path)),
        };
        // A stored text keeps its meaning though a later release builds in a type of the same name.
        let is_open = built_in.is_err() || matches!(self.names, NameResolution::Recorded(_));
        if is_open && let Some((found, oid)) = self.user_type(path)? {
            return Ok(NamedType {
                column: self.env.catalog().settled(found)?.column()?,
                oid: Some(oid),
            });
        }
        match built_in {
            Err(error)
                if error.code == SqlState::UNDEFINED_OBJECT
                    && matches!(
                        self.env.catalog().find(path),
                        Ok(Some(RelationRef::System(_)))
                    ) =>
            {
                Err(Error::unsupported("the row type of a system table"))
            }
            found => Ok(NamedType { column: Attribute::new("", found?, -1), oid: None }),
        }
    }

    pub(super) fn user_type(&self, name: &Name) -> Result<Option<(Arc<UserType>, Oid)>> {
        let catalog = self.env.catalog();
        Ok(match &self.names {
            NameResolution::Recorded(resolutions) => {
                match resolutions.types.iter().find(|known| known.0 == *name) {
                    Some(&(_, oid)) => catalog.element_or_type(oid)?.map(|found| (found, oid)),
                    None => None,
                }
            }
            NameResolution::BuiltIn => None,
            NameResolution::Current | NameResolution::Recording(_) => {
                match catalog.find_type(name)? {
                    Some(found) => Some((found.clone(), found.oid)),
                    None => catalog
                        .find_element_type(name)?
                        .map(|found| (found.clone(), found.oid.array_type())),
                }
            }
        })
    }

    /// Completes a cast whose value has the type and the typmod of `target` already.
    pub fn cast_to_declared(&mut self, value: Expr, target: &Attribute) -> Result<Expr> {
        let Some(domain) = target.domain else { return Ok(value.declared_as(None)) };
        let collation = target
            .collation
            .map_or(value.collation(), |own| Derivation::of_column(value.ty, Some(own)));
        let Expr { ty, typmod, .. } = value;
        let cast = match Cast::find(ty, ty, Coercion::Implicit) {
            Some(same) if self.mode.keeps_syntax() => {
                Expr::typed(Op::Cast(same, [ty; 2]), vec![value], ty, typmod)
                    .declared_as(Some(domain))
            }
            _ => self.in_domain(value, Some(domain))?,
        };
        Ok(cast.collated(collation))
    }

    /// Fits a value of a domain's base type to the domain, and tests it against the constraints that
    /// the domain has when the statement runs.
    pub fn in_domain(&mut self, value: Expr, domain: Option<Oid>) -> Result<Expr> {
        let Some(domain) = domain.filter(|_| !self.mode.keeps_syntax()) else { return Ok(value) };
        let row = self.env.catalog().domain(domain.element_type().unwrap_or(domain))?;
        let value = self.fit(value, row.columns[0].typmod, false);
        let Expr { ty, typmod, .. } = value;
        let collation = value.collation();
        let callee = Callee::Session(self.env.built_ins().intrinsic(Intrinsic::CheckDomain));
        let args = vec![value, Expr::constant(domain, Type::OID)];
        Ok(Expr::typed(Op::Call(callee, [ty, Type::OID].into()), args, ty, typmod)
            .collated(collation)
            .declared_as(Some(domain)))
    }
}

/// Returns the declared type that all of some expressions have, if they do.
pub(crate) fn common_declared<'e>(exprs: impl IntoIterator<Item = &'e Expr>) -> Option<Oid> {
    exprs.into_iter().map(|expr| expr.declared).reduce(|a, b| a.filter(|_| a == b)).flatten()
}
