//! SET and SHOW, with the three settings that belong to the transaction.

use crate::settings::Settings;
use std::sync::atomic::Ordering;
use tarn_catalog::Oid;

use tarn_catalog::IntoSql;
use tarn_mvcc::{Isolation, Mode};
use tarn_plan::{DefaultFormats, formats_are_overridden};
use tarn_types::{Error, Result, Type, Value, bail, err};

use super::Context;
use crate::settings::{IsolationLevel, window};

/// What SET TRANSACTION sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Characteristics {
    pub isolation: IsolationLevel,
    pub read_only: bool,
    pub deferrable: bool,
}

impl Characteristics {
    pub fn mode(self) -> Mode {
        let isolation = match self.isolation {
            IsolationLevel::ReadUncommitted | IsolationLevel::ReadCommitted => {
                Isolation::ReadCommitted
            }
            IsolationLevel::RepeatableRead => Isolation::RepeatableRead,
            IsolationLevel::Serializable => Isolation::Serializable,
        };
        Mode { isolation, read_only: self.read_only, deferrable: self.deferrable }
    }
}

impl Context {
    pub fn mode(&self) -> Mode {
        self.characteristics.lock().mode()
    }

    pub fn require_writable(&self, statement: &str) -> Result<()> {
        if self.characteristics.lock().read_only {
            bail!(
                READ_ONLY_SQL_TRANSACTION,
                "cannot execute {statement} in a read-only transaction"
            );
        }
        Ok(())
    }

    pub fn set_characteristics(&self, characteristics: Characteristics) {
        *self.characteristics.lock() = characteristics;
        self.transaction.set_mode(characteristics.mode());
    }

    /// Changes a setting of the session, or one of the three that belong to the transaction.
    pub fn set(&self, name: &str, value: Option<&str>, local: bool) -> Result<()> {
        let name = &name.to_ascii_lowercase();
        let mut new = *self.characteristics.lock();
        let given = || value.ok_or_else(|| cannot_reset(name));
        let flag = || match Type::BOOL.parse(given()?, self) {
            Ok(Value::Bool(flag)) => Ok(flag),
            _ => {
                Err(err!(INVALID_PARAMETER_VALUE, "parameter \"{name}\" requires a Boolean value"))
            }
        };
        // What has already been read must stay valid, and a rollback must be able to undo the
        // change.
        let require_early = |subject: &str, verb: &str| {
            if self.transaction.has_snapshot() {
                bail!(ACTIVE_SQL_TRANSACTION, "{subject} must be {verb} before any query");
            }
            if self.under_savepoint.load(Ordering::Relaxed) {
                bail!(ACTIVE_SQL_TRANSACTION, "{subject} must not be {verb} in a subtransaction");
            }
            Ok::<_, Error>(())
        };
        match name.as_str() {
            "transaction_isolation" => {
                let value = given()?;
                let level = IsolationLevel::parse(value).ok_or_else(|| {
                    err!(
                        INVALID_PARAMETER_VALUE,
                        "invalid value for parameter \"{name}\": \"{value}\""
                    )
                })?;
                if std::mem::replace(&mut new.isolation, level) != level {
                    require_early("SET TRANSACTION ISOLATION LEVEL", "called")?;
                }
            }
            "transaction_read_only" => {
                if std::mem::replace(&mut new.read_only, flag()?) && !new.read_only {
                    if self.under_savepoint.load(Ordering::Relaxed) {
                        bail!(
                            ACTIVE_SQL_TRANSACTION,
                            "cannot set transaction read-write mode inside a read-only transaction"
                        );
                    }
                    require_early("transaction read-write mode", "set")?;
                }
            }
            "transaction_deferrable" => {
                new.deferrable = flag()?;
                require_early("SET TRANSACTION [NOT] DEFERRABLE", "called")?;
            }
            "role" | "session_authorization" => return self.set_identity(name, value, local),
            _ => {
                Settings::require_permitted(name, value, &*self.auth().authority()?)?;
                self.connection.settings.lock().set(name, value, local)?;
                self.connection.follow_lock_timeouts();
                return Ok(());
            }
        }
        self.set_characteristics(new);
        Ok(())
    }

    /// Does work under a function's settings. Afterwards each has its old value again, unless the work has
    /// set it for the session.
    pub fn with_settings<T>(
        &self,
        settings: &[(String, String)],
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if settings.is_empty() {
            return work();
        }
        let session = &self.connection.settings;
        let before = session.lock().mark();
        let characteristics = *self.characteristics.lock();
        let entered =
            settings.iter().try_for_each(|(name, value)| self.set(name, Some(value), true));
        let outcome = entered.and_then(|()| work());
        session.lock().restore(settings.iter().map(|(name, _)| name.as_str()), &before);
        self.connection.follow_lock_timeouts();
        if *self.characteristics.lock() != characteristics {
            self.set_characteristics(characteristics);
        }
        outcome
    }

    /// Returns a setting's name in its usual spelling, and its value.
    pub fn show(&self, name: &str) -> Result<(String, String)> {
        let own = self
            .transaction_settings()
            .into_iter()
            .find(|setting| setting.0.eq_ignore_ascii_case(name));
        let (name, value) = match own {
            Some((name, value, _)) => (name.to_owned(), value),
            None => self.connection.settings.lock().show(name)?,
        };
        let value = self.outer_setting(&name)?.unwrap_or(value);
        Ok((name, value))
    }

    /// Returns the value of a setting that belongs to the server or to the database.
    fn outer_setting(&self, name: &str) -> Result<Option<String>> {
        if let Some(fact) = self.connection.cluster.0.facts.lock().get(name).cloned() {
            let is_hidden = name == "data_directory"
                && !self.auth().authority()?.includes(Oid::READ_ALL_SETTINGS);
            return (!is_hidden).then(|| Settings::spelled(name, &fact)).transpose();
        }
        if name == window::LAKE_RETENTION {
            let Ok(lake) = self.lake() else { return Ok(None) };
            let retention =
                lake.retention(&self.transaction.newest_view(), self.connection.database())?;
            return Ok(Some(window::show_lake_retention(retention)));
        }
        if !window::is_setting(name) {
            return Ok(None);
        }
        let window =
            self.transaction.newest_view().window(self.connection.database().database_id());
        Ok(window::show(window.sql()?, name))
    }

    /// Lists the name, value and description of every setting.
    pub fn all_settings(&self) -> Result<Vec<(&'static str, String, &'static str)>> {
        let mut all = self.connection.settings.lock().all();
        for (name, value, _) in &mut all {
            *value = self.outer_setting(name)?.unwrap_or(std::mem::take(value));
        }
        all.extend(self.transaction_settings());
        all.sort_by_key(|setting| setting.0.to_ascii_lowercase());
        Ok(all)
    }

    fn transaction_settings(&self) -> [(&'static str, String, &'static str); 3] {
        let Characteristics { isolation, read_only, deferrable } = *self.characteristics.lock();
        let flag = |on| if on { "on" } else { "off" }.to_owned();
        [
            (
                "transaction_isolation",
                isolation.name().into(),
                "This transaction's isolation level.",
            ),
            ("transaction_read_only", flag(read_only), "Whether this transaction is read-only."),
            ("transaction_deferrable", flag(deferrable), "Whether it waits for a safe snapshot."),
        ]
    }

    pub fn has_default_formats(&self) -> bool {
        let settings = self.connection.settings.lock();
        formats_are_overridden()
            || (settings.extra_float_digits() > 0 && settings.bytea_output() == "hex")
    }

    /// Puts the default formats in force, for a table's own expressions, until the result is
    /// dropped.
    pub fn use_default_formats(&self) -> Option<DefaultFormats> {
        DefaultFormats::start(self.has_default_formats())
    }
}

fn cannot_reset(name: &str) -> Error {
    err!(FEATURE_NOT_SUPPORTED, "parameter \"{name}\" cannot be reset")
}
