//! The collation of an expression, by the rules of PostgreSQL's chapter "Collation Support".

use tarn_catalog::Collation;
use tarn_types::{Locale, Type, functions};

use super::{Callee, Expr, Op};

const SORT_KEY: &str = "SORT key";

/// A collation, and how strongly an expression has it. Only the binder reads this: it leaves the
/// planner and the executors sort keys, and functions [under a locale](tarn_types::Function::under).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Derivation {
    /// The expression has none, or has that of its arguments.
    #[default]
    None,
    /// The database's own.
    Default,
    Implicit(Collation),
    /// Two implicit collations have met.
    Conflict {
        is_deterministic: bool,
    },
    Explicit(Collation),
}

impl Derivation {
    /// Returns the collation of a column.
    pub fn of_column(ty: Type, own: Option<Collation>) -> Derivation {
        match own.or(Collation::of_type(ty)) {
            _ if !Collation::applies_to(ty) => Derivation::None,
            Some(collation) if collation.oid != Collation::DEFAULT_OID => {
                Derivation::Implicit(collation)
            }
            _ => Derivation::Default,
        }
    }

    /// Of two explicit collations this takes the first. The binder refuses two that differ.
    pub fn merge(self, other: Derivation) -> Derivation {
        use Derivation::{Conflict, Default, Explicit, Implicit, None};
        match (self, other) {
            (Explicit(_), _) | (_, None) => self,
            (_, Explicit(_)) | (None | Default, _) => other,
            (_, Default) => self,
            (Implicit(first), Implicit(second)) if first.oid == second.oid => self,
            _ => Conflict { is_deterministic: self.is_deterministic() && other.is_deterministic() },
        }
    }

    /// Returns the collation that a query's result has as a column of FROM.
    pub fn as_column(self) -> Derivation {
        match self {
            Derivation::Explicit(collation) => Derivation::of_column(Type::TEXT, Some(collation)),
            _ => self,
        }
    }

    /// Returns `None` for the database's collation, and for none.
    pub fn named(self) -> Option<Collation> {
        if let Derivation::Implicit(collation) = self.as_column() { Some(collation) } else { None }
    }

    fn is_deterministic(self) -> bool {
        match self {
            Derivation::Conflict { is_deterministic } => is_deterministic,
            _ => self.named().is_none_or(|collation| collation.locale.is_deterministic()),
        }
    }
}

impl Expr {
    pub fn collation(&self) -> Derivation {
        if self.collation != Derivation::None || !Collation::applies_to(self.ty) {
            return self.collation;
        }
        let inputs = if let Op::With = self.op { &self.args[1..] } else { &self.args[..] };
        match inputs.iter().map(Expr::collation).fold(Derivation::None, Derivation::merge) {
            Derivation::None => Derivation::of_column(self.ty, None),
            merged => merged,
        }
    }

    /// Gives the expression a collation, if its type can have one.
    pub fn collated(self, collation: Derivation) -> Expr {
        let applies = Collation::applies_to(self.ty) || self.ty == Type::UNKNOWN;
        Expr { collation: if applies { collation } else { Derivation::None }, ..self }
    }

    /// Returns the expression whose values compare as this one's do in a linguistic locale.
    pub fn sort_key(self, locale: Locale) -> Expr {
        let ty = match self.ty {
            ty if self.is_of_records() => ty,
            ty if ty.element().is_some() || ty == Type::ANYARRAY => Type::BYTEA_ARRAY,
            _ => Type::BYTEA,
        };
        let callee = Callee::Builtin(functions(SORT_KEY)[0].under(locale));
        Expr::new(Op::Call(callee, [self.ty].into()), vec![self], ty)
    }

    /// Undoes [`sort_key`](Self::sort_key).
    pub fn as_sort_key(&self) -> Option<(&Expr, Locale)> {
        match (&self.op, &self.args[..]) {
            (Op::Call(Callee::Builtin(function), _), [value]) if function.name == SORT_KEY => {
                Some((value, function.locale))
            }
            _ => None,
        }
    }
}
