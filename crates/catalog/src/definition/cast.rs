//! Users' casts.

use serde::{Deserialize, Serialize};
use tarn_types::{Coercion, Type};

use super::dependency::{Dependency, Edge};
use super::operator::RoutineId;
use crate::oid::Oid;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserCast {
    pub oid: Oid,
    pub source: Oid,
    pub target: Oid,
    pub context: CastContext,
    /// `None` is WITH INOUT.
    pub function: Option<RoutineId>,
    pub comment: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CastContext {
    Implicit,
    Assignment,
    Explicit,
}

impl UserCast {
    pub fn is_allowed(&self, coercion: Coercion) -> bool {
        coercion
            >= match self.context {
                CastContext::Implicit => Coercion::Implicit,
                CastContext::Assignment => Coercion::Assignment,
                CastContext::Explicit => Coercion::Explicit,
            }
    }

    pub fn edges(&self) -> impl Iterator<Item = Edge> + use<> {
        let object = Dependency::Cast(self.oid);
        let types =
            [self.source, self.target].into_iter().filter(|oid| Type::from_oid(oid.0).is_none());
        let types = types.map(|oid| Dependency::Type(oid.element_type().unwrap_or(oid)));
        let function = self.function.as_ref().and_then(RoutineId::dependency);
        types.chain(function).map(move |on| Edge { object, on, is_automatic: false })
    }
}
