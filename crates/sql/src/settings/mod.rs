//! A session's settings: what SET, RESET and SHOW work on.
//!
//! Changes are transactional. All values form one immutable set, copied at the rare change, so
//! reading one is an index and undoing any number of changes is dropping a pointer.

mod datetime;
mod definitions;
mod details;
mod getters;
mod isolation;
mod kind;
mod local;
mod others;
mod search;
#[cfg(test)]
mod tests;
mod text;
pub mod window;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use tarn_catalog::Authority;

use tarn_catalog::{Identity, Oid, RoleAttributes, Roles};
use tarn_types::{Error, Result, bail, err};

use self::definitions::{DEFINITIONS, find, index_of};
pub use self::details::SettingDetails;
pub use self::isolation::IsolationLevel;
pub(crate) use self::kind::parse_bool;
use self::kind::{Setting, SettingKind};
use self::local::PlanVersions;

/// The settings that the result of a query without side effects may depend on.
const FORMATS: [&str; 10] = [
    "bytea_output",
    "datestyle",
    "default_text_search_config",
    "extra_float_digits",
    "intervalstyle",
    "pg_trgm.similarity_threshold",
    "pg_trgm.strict_word_similarity_threshold",
    "pg_trgm.word_similarity_threshold",
    "search_path",
    "timezone",
];

/// Settings are outside the memory budget, and a session has several copies of them.
const BUILT_IN_BYTES_MAX: usize = 1 << 20;
const ALL_BYTES_MAX: usize = 16 << 20;

/// The settings that show a session's identity.
const IDENTITY: [usize; 3] =
    [index_of("session_authorization"), index_of("role"), index_of("is_superuser")];

#[derive(Clone)]
pub struct Settings {
    /// What RESET returns to: the defaults, overridden at start-up.
    initial: Arc<SettingValues>,
    committed: Arc<SettingValues>,
    /// `None` until the transaction changes something.
    pending: Option<Pending>,
    /// The values that the client was last told about.
    reported: Option<Arc<SettingValues>>,
    /// Each custom name ever set, by its lower case. As in PostgreSQL, it outlives a rollback.
    custom_names: Arc<BTreeMap<String, String>>,
    version: u64,
    plan_versions: PlanVersions,
    /// The text that `formats` last returned, with the version that it was made from.
    formats: Option<(u64, Arc<str>)>,
}

#[derive(Clone)]
struct SettingValues {
    /// In the order of `DEFINITIONS`.
    built_in: Vec<Setting>,
    custom: BTreeMap<String, String>,
    identity: Identity,
    /// Values that have the same number here are the same to a plan.
    plan_version: u64,
}

#[derive(Clone)]
struct Pending {
    current: Arc<SettingValues>,
    /// What a commit keeps: `current` without SET LOCAL.
    lasting: Arc<SettingValues>,
}

/// The settings at a savepoint. Valid until its transaction ends.
#[derive(Clone)]
pub struct SettingsMark(Option<Pending>);

impl SettingsMark {
    /// Returns about how much memory the mark keeps that an earlier mark does not.
    pub fn bytes_beyond(&self, earlier: Option<&SettingsMark>) -> usize {
        let Some(Pending { current, .. }) = &self.0 else { return 0 };
        match earlier.and_then(|mark| mark.0.as_ref()) {
            Some(earlier) if Arc::ptr_eq(&earlier.current, current) => 0,
            _ => 2 * current.bytes(),
        }
    }
}

impl SettingValues {
    fn bytes(&self) -> usize {
        let custom = self.custom.iter().map(|(name, value)| entry_bytes(name, value));
        let built_in = self.built_in.iter().map(|setting| match setting {
            Setting::Text(text) | Setting::Names { text, .. } => 2 * text.len(),
            _ => 0,
        });
        size_of_val(&*self.built_in) + custom.chain(built_in).sum::<usize>()
    }

    /// Returns the values that binding and planning may depend on.
    fn seen_by_plans(&self) -> impl Iterator<Item = &Setting> {
        static INDEXES: LazyLock<Vec<usize>> = LazyLock::new(|| {
            (0..DEFINITIONS.len()).filter(|&index| DEFINITIONS[index].may_affect_plans()).collect()
        });
        INDEXES.iter().map(|&index| &self.built_in[index])
    }

    fn show(&self, index: usize) -> String {
        DEFINITIONS[index].kind.show(&self.built_in[index])
    }
}

fn entry_bytes(name: &str, value: &str) -> usize {
    2 * size_of::<String>() + name.len() + value.len()
}

impl Settings {
    /// Starts from the defaults and a client's start-up parameters.
    pub fn new(startup: &[(String, String)]) -> Result<Self> {
        let built_in = DEFINITIONS
            .iter()
            .map(|definition| definition.kind.parse(definition.name, definition.default));
        let identity = Identity { session: Oid::POSTGRES_ROLE, chosen: None };
        let defaults = SettingValues {
            built_in: built_in.collect::<Result<_>>()?,
            custom: [].into(),
            identity,
            plan_version: 0,
        };
        let defaults = Arc::new(defaults);
        let mut settings = Self {
            initial: defaults.clone(),
            committed: defaults,
            pending: None,
            reported: None,
            custom_names: Arc::default(),
            version: 0,
            plan_versions: PlanVersions::default(),
            formats: None,
        };
        for (name, value) in startup {
            settings.set(name, Some(value), false)?;
        }
        settings.commit();
        settings.initial = settings.committed.clone();
        Ok(settings)
    }

    /// Sets a value, or resets it if there is none. A `local` change ends with the transaction.
    pub fn set(&mut self, name: &str, value: Option<&str>, local: bool) -> Result<()> {
        let Some(index) = find(name) else {
            return match others::find(name) {
                Some(other) => self.set_other(other, value, local),
                None => self.set_custom(name, value, local),
            };
        };
        if value.is_some_and(|text| text.len() > BUILT_IN_BYTES_MAX) {
            let limit = BUILT_IN_BYTES_MAX >> 20;
            bail!(PROGRAM_LIMIT_EXCEEDED, "parameter \"{name}\" can take at most {limit} MiB");
        }
        let definition = &DEFINITIONS[index];
        if definition.is_read_only {
            let mut error =
                err!(CANT_CHANGE_RUNTIME_PARAM, "parameter \"{name}\" cannot be changed");
            error.hint = window::is_setting(name).then(|| "Use ALTER DATABASE .. SET.".into());
            return Err(error);
        }
        let setting = match value {
            Some(text) if matches!(definition.kind, SettingKind::DateStyle) => {
                datetime::date_style(text, Some(&self.current().built_in[index]))?
            }
            Some(text) => definition.kind.parse(definition.name, text)?,
            None => self.initial.built_in[index].clone(),
        };
        self.change(local, |values| values.built_in[index] = setting.clone());
        Ok(())
    }

    fn set_custom(&mut self, name: &str, value: Option<&str>, local: bool) -> Result<()> {
        let key = name.to_ascii_lowercase();
        // A misspelt setting of Tarn's own must not pass as a custom one.
        if !key.contains('.') || key.starts_with("tarn.") {
            return Err(unrecognized(name));
        }
        if !key.split('.').all(text::is_simple_identifier) {
            return Err(err!(INVALID_NAME, "invalid configuration parameter name \"{name}\"")
                .with_detail(
                    "Custom parameter names must be two or more simple identifiers separated by dots.",
                ));
        }
        let replaced = self.current().custom.get(&key).map_or(0, |old| entry_bytes(&key, old));
        let names: usize = self.custom_names.keys().map(|known| entry_bytes(known, known)).sum();
        let added = entry_bytes(&key, value.unwrap_or_default());
        if added > replaced && self.current().bytes() + names + added - replaced > ALL_BYTES_MAX {
            let limit = ALL_BYTES_MAX >> 20;
            bail!(PROGRAM_LIMIT_EXCEEDED, "a session's settings can take at most {limit} MiB");
        }
        let initial = self.initial.custom.get(&key).map(String::as_str);
        let value = value.or(initial).unwrap_or_default().to_owned();
        self.change(local, |values| drop(values.custom.insert(key.clone(), value.clone())));
        Arc::make_mut(&mut self.custom_names).entry(key).or_insert_with(|| name.to_owned());
        Ok(())
    }

    fn change(&mut self, local: bool, apply: impl Fn(&mut SettingValues)) {
        let pending = self.pending.get_or_insert_with(|| Pending::from(&self.committed));
        self.version += 1;
        let were_alike = pending.current.plan_version == pending.lasting.plan_version;
        let mut change = |values: &mut Arc<SettingValues>, next_version| {
            let values = Arc::make_mut(values);
            let version = values.plan_version;
            let before = Vec::from_iter(values.seen_by_plans().cloned());
            apply(values);
            values.plan_version = if values.seen_by_plans().eq(&before) {
                version
            } else {
                self.plan_versions.after_change((before, version), values, next_version)
            };
        };
        change(&mut pending.current, 2 * self.version);
        if !local {
            change(&mut pending.lasting, 2 * self.version + u64::from(!were_alike));
        }
    }

    /// As in PostgreSQL, this leaves the roles as they are.
    pub fn reset_all(&mut self) {
        let initial = self.initial.clone();
        self.change(false, |values| {
            let before = std::mem::replace(values, SettingValues::clone(&initial));
            values.identity = before.identity;
            IDENTITY
                .iter()
                .for_each(|&index| values.built_in[index] = before.built_in[index].clone());
        });
    }

    pub(crate) fn logged_in(mut self, role: Oid, roles: &Roles) -> Settings {
        self.set_identity(Identity { session: role, chosen: None }, roles, false);
        self.commit();
        Settings { initial: self.committed.clone(), ..self }
    }

    pub(crate) fn identity(&self) -> Identity {
        self.current().identity
    }

    pub(crate) fn set_identity(&mut self, identity: Identity, roles: &Roles, local: bool) {
        let Identity { session, chosen } = identity;
        let is_superuser = roles.has(chosen.unwrap_or(session), RoleAttributes::SUPERUSER);
        let shown = [
            roles.name(session),
            chosen.map_or("none".into(), |role| roles.name(role)),
            if is_superuser { "on" } else { "off" }.into(),
        ];
        self.change(local, |values| {
            values.identity = identity;
            for (index, text) in IDENTITY.into_iter().zip(&shown) {
                values.built_in[index] = Setting::Text(text.clone());
            }
        });
    }

    /// Returns a setting's name in its usual spelling, and its value.
    pub fn show(&self, name: &str) -> Result<(String, String)> {
        if let Some(index) = find(name) {
            return Ok((DEFINITIONS[index].name.to_owned(), self.current().show(index)));
        }
        if let Some(other) = others::find(name) {
            return Ok((other.name.to_owned(), other.show(self.current().custom.get(other.name))?));
        }
        let key = name.to_ascii_lowercase();
        let name = self.custom_names.get(&key).ok_or_else(|| unrecognized(name))?;
        Ok((name.clone(), self.current().custom.get(&key).cloned().unwrap_or_default()))
    }

    /// Lists the name, value and description of every setting but the custom ones, by name.
    pub fn all(&self) -> Vec<(&'static str, String, &'static str)> {
        let own = DEFINITIONS.iter().enumerate().map(|(index, definition)| {
            (definition.name, self.current().show(index), definition.description)
        });
        let others = others::all().map(|other| {
            (
                other.name,
                other.show(self.current().custom.get(other.name)).unwrap_or_default(),
                other.description(),
            )
        });
        let mut all: Vec<_> = own.chain(others).collect();
        all.sort_by_cached_key(|setting| setting.0.to_ascii_lowercase());
        all
    }

    pub fn mark(&self) -> SettingsMark {
        SettingsMark(self.pending.clone())
    }

    pub fn rollback_to(&mut self, mark: SettingsMark) {
        if self.pending.is_some() {
            self.pending = mark.0;
            self.version += 1;
        }
    }

    pub fn rollback(&mut self) {
        self.rollback_to(SettingsMark(None));
    }

    pub fn commit(&mut self) {
        if let Some(pending) = self.pending.take() {
            self.committed = pending.lasting;
            self.version += 1;
        }
    }

    /// Returns the reported settings that changed since the last call, or all at the first.
    pub fn take_changed(&mut self) -> Vec<(&'static str, String)> {
        if self.reported.as_ref().is_some_and(|reported| Arc::ptr_eq(reported, self.current())) {
            return Vec::new();
        }
        let current = self.current().clone();
        let before = self.reported.replace(current.clone());
        let differs = |i| before.as_ref().is_none_or(|old| old.built_in[i] != current.built_in[i]);
        (0..DEFINITIONS.len())
            .filter(|&index| DEFINITIONS[index].is_reported && differs(index))
            .map(|index| (DEFINITIONS[index].name, current.show(index)))
            .collect()
    }

    /// A number that differs whenever a value that a plan may depend on does.
    pub fn plan_version(&self) -> u64 {
        self.current().plan_version
    }

    /// A number that moves whenever a value may have changed.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Fails if only a superuser may give a setting this value, and the role is none.
    pub fn require_permitted(name: &str, value: Option<&str>, authority: &Authority) -> Result<()> {
        let name = name.to_ascii_lowercase();
        let is_guarded = name == "temp_file_limit"
            || (name == "session_replication_role"
                && value.is_some_and(|value| value.eq_ignore_ascii_case("replica")));
        if is_guarded && !authority.is_superuser {
            bail!(INSUFFICIENT_PRIVILEGE, "permission denied to set parameter \"{name}\"");
        }
        Ok(())
    }

    /// Returns whether no change has outlasted its transaction.
    pub fn is_initial(&self) -> bool {
        Arc::ptr_eq(&self.committed, &self.initial)
    }

    /// The settings by which values and names are read and written, as one text.
    pub fn formats(&mut self) -> Arc<str> {
        let known = self.formats.take().filter(|(version, _)| *version == self.version);
        let formats = known.unwrap_or_else(|| {
            (
                self.version,
                FORMATS.map(|name| self.current().show(index_of(name))).join("\0").into(),
            )
        });
        self.formats.insert(formats).1.clone()
    }

    pub fn with_formats(formats: &str) -> Result<Settings> {
        let pairs = FORMATS.into_iter().zip(formats.split('\0'));
        Settings::new(&Vec::from_iter(pairs.map(|(name, value)| (name.into(), value.into()))))
    }

    fn current(&self) -> &Arc<SettingValues> {
        self.pending.as_ref().map_or(&self.committed, |pending| &pending.current)
    }
}

impl From<&Arc<SettingValues>> for Pending {
    fn from(values: &Arc<SettingValues>) -> Self {
        Self { current: values.clone(), lasting: values.clone() }
    }
}

fn unrecognized(name: &str) -> Error {
    err!(UNDEFINED_OBJECT, "unrecognized configuration parameter \"{name}\"")
}
