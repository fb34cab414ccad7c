//! What `pg_settings` tells of a setting, beyond what SHOW does.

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
    pub is_read_only: bool,
}

impl Settings {
    pub fn details(&self, name: &str) -> Result<SettingDetails> {
        let index = find(name).ok_or_else(|| unrecognized(name))?;
        let definition = &DEFINITIONS[index];
        let value = &self.current().built_in[index];
        let initial = &self.initial.built_in[index];
        let default = &definition.kind.parse(name, definition.default)?;
        let bare = |setting: &Setting| match setting {
            Setting::Integer(number) => number.to_string(),
            other => definition.kind.show(other),
        };
        let (kind, unit, range, words) = match definition.kind {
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
                (false, _) => "session",
                (true, false) => "client",
                (true, true) => "default",
            },
            range,
            words,
            is_read_only: definition.is_read_only,
        })
    }
}
