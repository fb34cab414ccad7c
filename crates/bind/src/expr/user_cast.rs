//! Applying users' casts.

use std::sync::Arc;

use tarn_catalog::{Oid, UserCast};
use tarn_plan::{Expr, Op, Plan, Program, Verb};
use tarn_types::{Cast, Coercion, Error, Result, Signature, Type, resolve_function};

use crate::binder::{Binder, NameResolution, Selected, TargetEntry, add};
use crate::env::BinderEnv;

/// Returns a program that casts its parameter, if a user has made a cast that an assignment may apply.
pub fn assignment_cast(env: &dyn BinderEnv, from: Type, to: Type) -> Result<Option<Arc<Program>>> {
    if Cast::is_predefined(from, to) || env.catalog().casts()?.is_empty() {
        return Ok(None);
    }
    let mut signature = crate::binder::Signature::default();
    let mut binder = Binder::new(env, "", &mut signature, None);
    let value = Expr::new(Op::Parameter(0), Vec::new(), from);
    let Some(cast) =
        binder.user_cast(&value, to)?.filter(|cast| cast.is_allowed(Coercion::Assignment))
    else {
        return Ok(None);
    };
    let expr = binder.in_scope(|binder| binder.apply_user_cast(cast, value, to))?;
    let targets = vec![TargetEntry { name: "".into(), expr }];
    binder.finish(Verb::Select, Selected { plan: Plan::unit(), targets }).map(Some)
}

impl Binder<'_> {
    /// Returns whether users' operators and casts count. They must not change what Tarn's own
    /// statements mean, such as those of a foreign key.
    pub(super) fn minds_users(&self) -> bool {
        match self.names {
            NameResolution::BuiltIn => false,
            NameResolution::Current => !self.signature.is_trusted,
            _ => true,
        }
    }

    /// A stored text knows only the casts that it applied when it was written.
    fn user_casts(&self) -> Result<Arc<[UserCast]>> {
        match &self.names {
            NameResolution::Recorded(resolutions) => Ok(resolutions.casts[..].into()),
            _ if self.minds_users() => self.env.catalog().casts(),
            _ => Ok(Arc::default()),
        }
    }

    /// Returns the user's cast that takes the place of the built-in ones for a value.
    pub(super) fn user_cast(&self, value: &Expr, to: Type) -> Result<Option<UserCast>> {
        let from = value.ty;
        if from == Type::UNKNOWN || Cast::is_predefined(from, to) {
            return Ok(None);
        }
        let casts = self.user_casts()?;
        let between = |source, to: Type| {
            casts.iter().find(|cast| (cast.source, cast.target.0) == (source, to.oid()))
        };
        if let Some(cast) = between(source_of(value), to) {
            return Ok(Some(cast.clone()));
        }
        match from.element().zip(to.element()) {
            Some((from, to))
                if between(Oid(from.oid()), to).is_some_and(|cast| cast.function.is_some()) =>
            {
                Err(Error::unsupported("a user's cast of each element of an array"))
            }
            _ => Ok(None),
        }
    }

    pub(super) fn apply_user_cast(
        &mut self,
        cast: UserCast,
        value: Expr,
        to: Type,
    ) -> Result<Expr> {
        let value = self.typed_row(value)?;
        let from = value.ty;
        let converted = match &cast.function {
            Some(function) => self.component_call(function, vec![value])?,
            None => self.fold(Expr::new(
                Op::Cast(Cast::by_text_form(from, to), [from, to]),
                vec![value],
                to,
            )),
        };
        if let NameResolution::Recording(resolutions) = &mut self.names {
            let function = cast.function.as_ref().and_then(|function| function.dependency());
            add(&mut resolutions.casts, UserCast { comment: None, ..cast });
            function.map_or(Ok(()), |function| self.depend_on(function))?;
        }
        self.implicit(converted, to)
    }

    /// Applies the users' implicit casts that make arguments fit one of some signatures, which none
    /// fits as they are. Returns false if there are no such casts, or no best choice of them.
    pub(super) fn cast_to_fit(
        &mut self,
        signatures: &[Signature],
        args: &mut [Expr],
    ) -> Result<bool> {
        let casts = self.user_casts()?;
        let leads = |value: &Expr, to: Type| {
            let mut implicit = casts.iter().filter(|cast| cast.is_allowed(Coercion::Implicit));
            implicit.any(|cast| (cast.source, cast.target.0) == (source_of(value), to.oid()))
        };
        let mut fits = Vec::new();
        for signature in
            signatures.iter().filter(|own| !casts.is_empty() && own.arguments.len() == args.len())
        {
            let pairs = || args.iter().zip(signature.arguments.iter().copied());
            let types: Vec<_> =
                pairs().map(|(arg, ty)| if leads(arg, ty) { ty } else { arg.ty }).collect();
            if pairs().any(|(arg, ty)| leads(arg, ty))
                && resolve_function(&[*signature], &types).is_ok()
            {
                let exact = pairs().filter(|(arg, ty)| arg.ty == *ty).count();
                let preferred = pairs()
                    .filter(|(arg, ty)| ty.is_preferred() && ty.category() == arg.ty.category());
                fits.push(((exact, preferred.count()), types));
            }
        }
        let best = fits.iter().map(|fit| fit.0).max();
        fits.retain(|fit| Some(fit.0) == best);
        fits.dedup();
        let [(_, types)] = &fits[..] else { return Ok(false) };
        for (arg, &ty) in args.iter_mut().zip(types) {
            *arg = self.implicit(arg.take(), ty)?;
        }
        Ok(true)
    }
}

/// A table's whole row is a record until it is given its type.
fn source_of(value: &Expr) -> Oid {
    value.declared.filter(|_| value.ty == Type::RECORD).unwrap_or(Oid(value.ty.oid()))
}
