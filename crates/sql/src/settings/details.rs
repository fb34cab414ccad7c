//! What `pg_settings` tells of a setting, beyond what SHOW does.

use super::others;
use tarn_types::Result;

use super::definitions::{DEFINITIONS, find};
use super::kind::{Setting, SettingKind};
use super::{IsolationLevel, Settings, unrecognized};

/// The three values are bare numbers of `unit`, where there is one.
pub struct SettingDetails {
    pub value: String,
    /// What RESET returns to.
    pub initial: String,
    pub default: String,
    pub unit: Option<&'static str>,
    pub kind: &'static str,
    pub source: &'static str,
    pub range: Option<(i32, i32)>,
    pub words: Option<Vec<&'static str>>,
    pub context: &'static str,
}

impl Settings {
    /// `shown` is the setting's value as SHOW gives it.
    pub fn details(&self, name: &str, shown: &str) -> Result<SettingDetails> {
        let (form, default, initial, context) = match (find(name), others::find(name)) {
            (Some(index), _) => {
                let definition = &DEFINITIONS[index];
                (
                    &definition.kind,
                    definition.default,
                    self.initial.show(index),
                    if definition.is_read_only { "internal" } else { "user" },
                )
            }
            (None, Some(other)) => (
                &other.kind,
                other.value,
                other.show(self.initial.custom.get(other.name))?,
                other.context(),
            ),
            (None, None) => return Err(unrecognized(name)),
        };
        let value = &form.parse(name, shown)?;
        let initial = &form.parse(name, &initial)?;
        let default = &form.parse(name, default)?;
        let bare = |setting: &Setting| match setting {
            Setting::Integer(number) => number.to_string(),
            other => form.show(other),
        };
        let (kind, unit, range, words) = match *form {
            SettingKind::Bool | SettingKind::Always(_) => ("bool", None, None, None),
            SettingKind::Integer { min, max, unit } => ("integer", unit, Some((min, max)), None),
            SettingKind::Real { .. } => ("real", None, None, None),
            SettingKind::Choice { words, honoured } => {
                ("enum", None, None, Some(words[..honoured].to_vec()))
            }
            SettingKind::Isolation => {
                ("enum", None, None, Some(IsolationLevel::ALL.map(IsolationLevel::name).to_vec()))
            }
            SettingKind::Text(_)
            | SettingKind::Names
            | SettingKind::Zone
            | SettingKind::DateStyle => ("string", None, None, None),
        };
        Ok(SettingDetails {
            value: bare(value),
            initial: bare(initial),
            default: bare(default),
            unit: unit.map(|unit| unit.name),
            kind,
            source: match (value == initial, initial == default) {
                (false, _) if context != "user" => "override",
                (false, _) => "session",
                (true, false) => "client",
                (true, true) => "default",
            },
            range,
            words,
            context,
        })
    }
}
