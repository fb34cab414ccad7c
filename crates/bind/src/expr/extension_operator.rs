//! Binding the operators of extensions. The catalog has each as a function, so the search path,
//! stored SQL and DROP EXTENSION treat it as they treat one.

use std::sync::LazyLock;

use pg_query::NodeEnum;
use pg_query::protobuf::{self as ast, AExprKind};
use tarn_types::{
    Error, Function, Resolved, Result, Type, extension_functions, operators, resolve_operator,
};

use crate::binder::{Binder, OperatorForm, OperatorUse};
use crate::parse::{child, contents, inner};

static OPERATORS: LazyLock<Vec<&Function>> = LazyLock::new(|| {
    extension_functions()
        .filter(|function| !function.name.starts_with(char::is_alphabetic))
        .collect()
});

/// The few that an ordinary comparison could mean, so that it seldom needs the catalog.
static ON_BUILT_IN_TYPES: LazyLock<Vec<&Function>> = LazyLock::new(|| {
    OPERATORS
        .iter()
        .copied()
        .filter(|operator| operator.signature.arguments.iter().all(|ty| ty.is_built_in()))
        .collect()
});

impl Binder<'_> {
    /// Returns the operator of an extension that an operation means, if it means one.
    pub(super) fn extension_operator(
        &mut self,
        operation: &ast::AExpr,
        types: &[Type],
    ) -> Result<Option<(&'static Function, Resolved)>> {
        let symbol = operation.name.last().map_or(Ok(""), crate::parse::string)?;
        let is_ordinary = operation.name.len() == 1
            && types.iter().all(|ty| ty.extension().is_none())
            && !operators(symbol).is_empty();
        let possible = if is_ordinary { &*ON_BUILT_IN_TYPES } else { &*OPERATORS };
        if !possible.iter().any(|operator| operator.name == symbol) {
            return Ok(None);
        }
        let name = self.object_name(&operation.name)?;
        let built_in = if name.schema.is_none() { operators(symbol) } else { &[] };
        if built_in.iter().any(|operator| operator.signature.arguments == types) {
            return Ok(None);
        }

        let mut stored = self.user_functions(&name)?;
        stored.retain(|function| function.is_operator() && function.is_native);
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
        self.note_spelling(operation, function)?;
        Ok(Some((natives[resolved.index], resolved)))
    }

    /// Notes an operator that a shown text may have to name with its schema.
    pub(super) fn note_spelling(
        &mut self,
        operation: &ast::AExpr,
        function: &tarn_catalog::Function,
    ) -> Result<()> {
        if self.mode.shows() {
            let right = child(&operation.rexpr)?;
            let form = match (operation.kind(), inner(right)?) {
                (AExprKind::AexprSimilar, NodeEnum::FuncCall(call)) => OperatorForm::Similar(
                    call.args.iter().map(|arg| self.expr_text(arg)).collect::<Result<_>>()?,
                ),
                (AExprKind::AexprOpAny | AExprKind::AexprOpAll, _) => OperatorForm::Plain,
                (_, NodeEnum::AExpr(_)) => OperatorForm::Compound(self.expr_text(right)?),
                _ => OperatorForm::Plain,
            };
            self.show_operator(
                operation.location,
                self.env.catalog().function_name(function)?,
                form,
            );
        }
        Ok(())
    }

    /// Notes an IN or an ANY, whose operator a shown text may have to name.
    pub(super) fn note_membership(
        &mut self,
        location: i32,
        symbol: &str,
        types: &[Type],
        has_list: bool,
    ) -> Result<()> {
        let Some(name) = self.hidden_operator(symbol, types)? else { return Ok(()) };
        let form = match has_list {
            true => OperatorForm::List(self.env.catalog().type_text(types[0], -1)?),
            false => OperatorForm::Subquery,
        };
        self.show_operator(location, name, form);
        Ok(())
    }

    /// Notes a BETWEEN on a column, which can be shown as two comparisons.
    pub(super) fn note_between(&mut self, operation: &ast::AExpr, types: &[Type]) -> Result<()> {
        let subject = child(&operation.lexpr)?;
        // In a query a column keeps its name, so its text can be repeated.
        let is_plain = self.mode.shown().is_some_and(|shown| shown.opened.is_some())
            && matches!(operation.kind(), AExprKind::AexprBetween | AExprKind::AexprNotBetween)
            && matches!(inner(subject)?, NodeEnum::ColumnRef(_));
        if is_plain
            && let Some(name) = self.hidden_operator(">=", types)?
            && let Some(at_most) = self.hidden_operator("<=", types)?
            && let [low, high] = &contents!(child(&operation.rexpr)?, List)?.items[..]
        {
            let [subject, low, high] = [subject, low, high].map(|node| self.expr_text(node));
            let form = OperatorForm::Between { subject: subject?, low: low?, high: high?, at_most };
            self.show_operator(operation.location, name, form);
        }
        Ok(())
    }

    /// Returns the name of the extension's comparison for some operands, if a text is being shown and
    /// PostgreSQL would not find that on the search path.
    fn hidden_operator(&self, symbol: &str, types: &[Type]) -> Result<Option<String>> {
        let catalog = self.env.catalog();
        let ty = types[0];
        let is_uniform = ty.element().is_none()
            && types.iter().all(|&other| other == ty || other == Type::UNKNOWN);
        let name = ty.extension().filter(|_| is_uniform && self.mode.shows());
        let Some(extension) = name.map_or(Ok(None), |name| catalog.newest().extension(name))?
        else {
            return Ok(None);
        };
        let qualified = catalog.member_name(&extension, symbol)?;
        Ok((qualified != symbol).then(|| format!("OPERATOR({qualified})")))
    }

    fn show_operator(&mut self, location: i32, name: String, form: OperatorForm) {
        let place = self.place_in_shown_text(location).try_into().ok();
        if let Some((shown, place)) = self.mode.shown().zip(place) {
            shown.operators.push(OperatorUse { place, name, form });
        }
    }
}
