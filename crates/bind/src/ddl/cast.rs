//! Reading CREATE, DROP and COMMENT ON CAST.

use pg_query::protobuf::{CoercionContext, ObjectType};
use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_catalog::{Attribute, CastContext, Oid, RoutineId, UserCast};
use tarn_types::{Cast, Result, Type, bail};

use crate::binder::Binder;
use crate::command::{CastRef, Dropping, OperatorDdl};
use crate::parse::{child, contents, malformed, named, refuse, required};

impl Binder<'_> {
    pub(super) fn cast_ddl(&self, tree: &NodeEnum) -> Result<Option<OperatorDdl>> {
        Ok(Some(match tree {
            NodeEnum::CreateCastStmt(create) => OperatorDdl::CreateCast(self.new_cast(create)?),
            NodeEnum::CommentStmt(comment) if comment.objtype() == ObjectType::ObjectCast => {
                OperatorDdl::CommentOnCast(
                    self.cast_ref(child(&comment.object)?)?,
                    named(&comment.comment),
                )
            }
            NodeEnum::DropStmt(drop) if drop.remove_type() == ObjectType::ObjectCast => {
                let cascade = drop.behavior() == ast::DropBehavior::DropCascade;
                let cast = self.cast_ref(drop.objects.first().ok_or_else(malformed)?);
                OperatorDdl::DropCast(cast, Dropping { if_exists: drop.missing_ok, cascade })
            }
            _ => return Ok(None),
        }))
    }

    fn cast_ref(&self, object: &Node) -> Result<CastRef> {
        let [source, target] = &contents!(object, List)?.items[..] else { return Err(malformed()) };
        let oid =
            |node: &Node| self.declared_type(contents!(node, TypeName)?).map(|ty| ty.type_oid());
        Ok(CastRef { source: oid(source)?, target: oid(target)? })
    }

    fn new_cast(&self, create: &ast::CreateCastStmt) -> Result<UserCast> {
        let source = self.usable_type(required(&create.sourcetype)?)?;
        let target = self.usable_type(required(&create.targettype)?)?;
        for (side, ty) in [("source", source.ty), ("target", target.ty)] {
            if ty.is_pseudo() {
                bail!(WRONG_OBJECT_TYPE, "{side} data type {ty} is a pseudo-type");
            }
        }
        refuse([
            (source.domain.or(target.domain).is_some(), "a cast from or to a domain"),
            (create.func.is_none() && !create.inout, "a cast WITHOUT FUNCTION"),
        ])?;
        let function =
            create.func.as_ref().map(|function| self.cast_function(function, &source, &target));
        let function = function.transpose()?;
        if source.ty == target.ty {
            bail!(INVALID_OBJECT_DEFINITION, "source data type and target data type are the same");
        }
        if Cast::is_predefined(source.ty, target.ty) {
            bail!(
                DUPLICATE_OBJECT,
                "cast from type {} to type {} already exists",
                source.ty,
                target.ty
            );
        }
        Ok(UserCast {
            oid: Oid(0),
            source: source.type_oid(),
            target: target.type_oid(),
            context: match create.context() {
                CoercionContext::CoercionImplicit => CastContext::Implicit,
                CoercionContext::CoercionAssignment => CastContext::Assignment,
                _ => CastContext::Explicit,
            },
            function,
            comment: None,
        })
    }

    fn cast_function(
        &self,
        function: &ast::ObjectWithArgs,
        source: &Attribute,
        target: &Attribute,
    ) -> Result<RoutineId> {
        let function = self.function_ref(function)?;
        let parameters = function.types.unwrap_or(vec![source.type_oid()]);
        let component = self.exact_component(&function.name, &parameters)?;
        // The two have the same values.
        let is_alike = |a: Oid, b: Oid| {
            a == b
                || [a, b]
                    .iter()
                    .all(|oid| [Type::TEXT, Type::VARCHAR].iter().any(|ty| ty.oid() == oid.0))
        };
        match parameters[..] {
            [only] if is_alike(only, source.type_oid()) => {}
            [_] => bail!(
                INVALID_OBJECT_DEFINITION,
                "argument of cast function must match or be binary-coercible from source data type"
            ),
            [] => {
                bail!(INVALID_OBJECT_DEFINITION, "cast function must take one to three arguments")
            }
            _ => refuse([(true, "a cast function that takes a type modifier")])?,
        }
        if !is_alike(Oid(component.returns.oid()), target.type_oid()) {
            bail!(
                INVALID_OBJECT_DEFINITION,
                "return data type of cast function must match or be binary-coercible to target data type"
            );
        }
        Ok(component.id)
    }
}
