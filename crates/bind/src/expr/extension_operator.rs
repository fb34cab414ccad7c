//! Binding the operators of extensions. The catalog has each as a function, so the search path,
//! stored SQL and DROP EXTENSION treat it as they treat one.

use std::sync::LazyLock;

use pg_query::protobuf as ast;
use tarn_types::{
    Error, Function, Resolved, Result, Type, extension_functions, operators, resolve_operator,
};

use crate::binder::Binder;

static OPERATORS: LazyLock<Vec<&Function>> = LazyLock::new(|| {
    extension_functions()
        .filter(|function| !function.name.starts_with(char::is_alphabetic))
        .collect()
});

/// Returns the operator that an extension has for its own types, if that fits best. Like the
/// equality of groups and keys, it does not depend on the search path.
pub(super) fn operator_of_types(
    symbol: &str,
    types: &[Type],
) -> Option<(&'static Function, Resolved)> {
    let extension = Some(types.iter().find_map(|ty| ty.extension())?);
    let own: Vec<_> = OPERATORS
        .iter()
        .copied()
        .filter(|operator| operator.name == symbol && operator.extension == extension)
        .collect();
    let signatures: Vec<_> =
        own.iter().copied().chain(operators(symbol)).map(|operator| operator.signature).collect();
    let resolved = resolve_operator(&signatures, types).ok()?;
    Some((own.get(resolved.index)?, resolved))
}

impl Binder<'_> {
    /// Returns the operator of an extension that an operation means, if it means one.
    pub(super) fn extension_operator(
        &mut self,
        operation: &ast::AExpr,
        types: &[Type],
    ) -> Result<Option<(&'static Function, Resolved)>> {
        let symbol = operation.name.last().map_or(Ok(""), crate::parse::string)?;
        if !OPERATORS.iter().any(|operator| operator.name == symbol) {
            return Ok(None);
        }
        let name = self.object_name(&operation.name)?;
        let built_in = if name.schema.is_none() { operators(symbol) } else { &[] };
        if built_in.iter().any(|operator| operator.signature.arguments == types) {
            return Ok(None);
        }
        // Only an extension's own types have its comparisons, so ordinary queries skip the look-up.
        let is_of_types = |operator: &&Function| {
            operator.signature.arguments.iter().any(|ty| ty.extension().is_some())
        };
        if types.iter().all(|ty| ty.extension().is_none())
            && name.schema.is_none()
            && OPERATORS.iter().filter(|operator| operator.name == symbol).all(is_of_types)
            && !built_in.is_empty()
        {
            return Ok(None);
        }
        let mut stored = self.user_functions(&name)?;
        stored.retain(|function| function.is_operator());
        if stored.is_empty() {
            return Ok(None);
        }
        let natives = stored.iter().map(|function| {
            let mut all = OPERATORS.iter().copied();
            all.find(|native| {
                native.name == symbol && native.signature.arguments == function.parameter_types
            })
            .ok_or_else(|| Error::internal("an extension lacks its operator"))
        });
        let natives: Vec<_> = natives.collect::<Result<_>>()?;
        let candidates = natives.iter().copied().chain(built_in);
        let signatures: Vec<_> = candidates.map(|operator| operator.signature).collect();
        let resolved = resolve_operator(&signatures, types).ok();
        let Some(resolved) = resolved.filter(|resolved| resolved.index < natives.len()) else {
            return Ok(None);
        };
        let function = &stored[resolved.index];
        self.note_function(&name, function)?;
        if let Ok(place) = self.place_in_shown_text(operation.location).try_into() {
            let text = self.env.catalog().function_name(function)?;
            self.mode
                .shown()
                .into_iter()
                .for_each(|shown| shown.operators.push((place, text.clone())));
        }
        Ok(Some((natives[resolved.index], resolved)))
    }
}
