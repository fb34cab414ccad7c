//! Storing users' casts, and keeping the functions that they and their kin are made of.

use tarn_mvcc::{Feature, LockMode, Wait};
use tarn_types::{Result, bail};

use crate::definition::{Dependency, UserCast};
use crate::error::IntoSql;
use crate::lookup::Catalog;
use crate::stored::{KeyKind, oid_key};

impl Catalog<'_> {
    /// Returns false if there is a cast between the two types.
    pub fn add_cast(self, cast: &UserCast) -> Result<bool> {
        self.keep_types(cast.edges())?;
        self.keep_components(cast.edges().map(|edge| edge.on))?;
        self.insert(self.space(), &key_of(cast), cast)
    }

    pub fn put_cast(self, cast: &UserCast) -> Result<()> {
        self.put(&key_of(cast), cast)
    }

    pub fn remove_cast(self, cast: &UserCast) -> Result<()> {
        self.delete(self.space(), &key_of(cast))
    }

    /// The locks make a DROP of one of the functions wait, and then find what is made of it.
    pub(super) fn keep_components(
        self,
        components: impl Iterator<Item = Dependency>,
    ) -> Result<()> {
        self.session().engine.require_feature(Feature::USER_OPERATORS).sql()?;
        for component in components {
            let Dependency::Function(oid) = component else { continue };
            self.lock_oid(oid, LockMode::AccessShare, Wait::Block)?;
            if self.function(oid)?.is_none() {
                bail!(UNDEFINED_FUNCTION, "function {oid} was concurrently dropped");
            }
        }
        Ok(())
    }
}

fn key_of(cast: &UserCast) -> Vec<u8> {
    [&oid_key(KeyKind::Cast, cast.source)[..], &cast.target.0.to_be_bytes()].concat()
}
