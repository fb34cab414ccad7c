//! Finding users' casts.

use std::sync::Arc;

use tarn_types::Result;

use super::Catalog;
use crate::definition::UserCast;
use crate::oid::Oid;

impl Catalog<'_> {
    pub fn casts(self) -> Result<Arc<[UserCast]>> {
        self.cached(|cache| &mut cache.casts, (), || Ok(self.newest().casts()?.into()))
    }

    pub fn cast_with(self, oid: Oid) -> Result<Option<UserCast>> {
        Ok(self.casts()?.iter().find(|cast| cast.oid == oid).cloned())
    }

    /// Returns `from a to b`, for messages.
    pub fn cast_name(self, source: Oid, target: Oid) -> Result<String> {
        let name = |ty| self.type_name(ty).map(Option::unwrap_or_default);
        Ok(format!("from {} to {}", name(source)?, name(target)?))
    }
}
