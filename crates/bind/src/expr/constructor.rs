//! Binding a call that has the name of a range type or of an extension's type: a constructor, or
//! another way to write a cast.

use pg_query::protobuf as ast;
use tarn_catalog::{Name, TypeBody};
use tarn_plan::Expr;
use tarn_types::{Cast, Coercion, Result, Signature, Type, resolve_function};

use super::arguments::CallArguments;
use crate::binder::Binder;
use crate::parse::refuse;

impl Binder<'_> {
    pub(super) fn has_constructors(&self, name: &Name) -> bool {
        matches!(self.user_type(name), Ok(Some((found, oid))) if oid == found.oid && matches!(found.body, TypeBody::Range(_) | TypeBody::Extension(_)))
    }

    /// Returns `None` if the type has nothing that takes these arguments.
    pub(super) fn constructor(
        &mut self,
        call: &ast::FuncCall,
        mut args: CallArguments,
    ) -> Result<Option<Expr>> {
        let name = ast::TypeName {
            names: call.funcname.clone(),
            location: call.location,
            ..Default::default()
        };
        let ty = self.recorded_type(&name)?.ty;
        refuse([(
            call.func_variadic || !args.names.is_empty(),
            "VARIADIC or a named argument in this constructor",
        )])?;
        let types = args.types();
        if let [from] = types[..]
            && Cast::find(from, ty, Coercion::Explicit).is_some()
        {
            return self.explicit(args.values.remove(0), ty, -1).map(Some);
        }
        let Some(family) = ty.range_family() else { return Ok(None) };
        let (function, parameters) = match (ty.is_range(), types.len()) {
            (true, count @ (2 | 3)) => {
                ("RANGE of", [family.subtype, family.subtype, Type::TEXT][..count].to_vec())
            }
            (true, _) => return Ok(None),
            (false, 0) => return Ok(Some(Expr::constant(ty.parse("{}", self.env)?, ty))),
            (false, count) => ("MULTIRANGE of", vec![family.range; count]),
        };
        let signature = Signature { arguments: &parameters, variadic: false, returns: ty };
        let Ok(resolved) = resolve_function(&[signature], &types) else { return Ok(None) };
        let mut values = vec![Expr::null(ty)];
        values.extend(self.coerce_arguments(args.values, &resolved)?);
        if ty.is_range() && types.len() == 2 {
            values.push(Expr::constant("[)", Type::TEXT));
        }
        self.builtin(function, values).map(Some)
    }
}
