//! CREATE, DROP and COMMENT ON CAST.

use tarn_bind::{CastRef, Dropping};
use tarn_catalog::{Dependency, Oid, UserCast};
use tarn_mvcc::{LockMode, Wait};
use tarn_types::{Result, SqlState, bail, err};

use super::DdlExecutor;

impl DdlExecutor<'_> {
    pub(super) fn create_cast(self, cast: &UserCast) -> Result<()> {
        let types = CastRef { source: cast.source, target: cast.target };
        self.require_either_type(types)?;
        if !self.catalog.add_cast(&UserCast { oid: self.catalog.new_oid()?, ..cast.clone() })? {
            bail!(DUPLICATE_OBJECT, "{} already exists", self.cast_words(types)?);
        }
        Ok(())
    }

    pub(super) fn drop_cast(self, types: &Result<CastRef>, dropping: Dropping) -> Result<()> {
        let absent = [SqlState::UNDEFINED_OBJECT, SqlState::INVALID_SCHEMA_NAME];
        match types.clone().and_then(|types| self.open_cast(types)) {
            Err(error) if absent.contains(&error.code) => self.skip_if(dropping.if_exists, error),
            cast => self.drop_objects(&[Dependency::Cast(cast?.oid)], dropping.cascade),
        }
    }

    /// Finds and locks a cast, which must exist and be the current role's to change.
    pub(super) fn open_cast(self, types: CastRef) -> Result<UserCast> {
        let words = self.cast_words(types)?;
        let missing = || err!(UNDEFINED_OBJECT, "{words} does not exist");
        let casts = self.catalog.casts()?;
        let found =
            casts.iter().find(|cast| (cast.source, cast.target) == (types.source, types.target));
        let oid = found.ok_or_else(missing)?.oid;
        self.require_either_type(types)?;
        self.catalog.lock_oid(oid, LockMode::AccessExclusive, Wait::Block)?;
        self.catalog.cast_with(oid)?.ok_or_else(missing)
    }

    /// A cast has no owner, but belongs to those of its types.
    fn require_either_type(self, CastRef { source, target }: CastRef) -> Result<()> {
        let authority = self.context.auth().authority()?;
        let owns = |ty: Oid| {
            let found = self.catalog.element_or_type(ty)?;
            Ok::<_, tarn_types::Error>(
                found.is_some_and(|found| authority.includes(found.access.owner)),
            )
        };
        if !authority.is_superuser && !owns(source)? && !owns(target)? {
            let [source, target] = [source, target]
                .map(|ty| self.catalog.type_name(ty).map(Option::unwrap_or_default));
            bail!(INSUFFICIENT_PRIVILEGE, "must be owner of type {} or type {}", source?, target?);
        }
        Ok(())
    }

    fn cast_words(self, CastRef { source, target }: CastRef) -> Result<String> {
        let name = |ty| self.catalog.type_name(ty).map(Option::unwrap_or_default);
        Ok(format!("cast from type {} to type {}", name(source)?, name(target)?))
    }
}
