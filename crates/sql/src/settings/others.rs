//! The settings of PostgreSQL that steer nothing in Tarn, as `others.txt` lists them. Monitors and
//! drivers read them, so each shows the value that comes closest to what Tarn does.
//!
//! A line has a name, a context, a kind with its unit or its words, and a value. The context `hint`
//! stands for a setting that takes any valid value. Any other accepts only the value that it has.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use tarn_types::{Error, Result, bail};

use super::kind::{SettingKind, UNITS};
use super::{Settings, text};

pub(super) struct OtherSetting {
    pub name: &'static str,
    context: &'static str,
    pub kind: SettingKind,
    pub value: &'static str,
}

static ALL: LazyLock<BTreeMap<&str, OtherSetting>> = LazyLock::new(|| {
    let read = |line: &'static str| {
        let mut fields = line.splitn(4, ' ');
        let [name, context, kind, value] =
            std::array::from_fn(|_| fields.next().unwrap_or_default());
        let kind = match kind.split_once(':').unwrap_or((kind, "")) {
            ("bool", _) => SettingKind::Bool,
            ("integer", unit) => SettingKind::Integer {
                min: -2,
                max: i32::MAX,
                unit: UNITS.into_iter().find(|known| known.name == unit),
            },
            ("real", _) => SettingKind::Real { min: -1.0, max: f64::MAX },
            ("enum", words) => {
                let words = Vec::from_iter(words.split(',')).leak();
                SettingKind::Choice { honoured: words.len(), words }
            }
            _ => SettingKind::Text(text::any),
        };
        (name, OtherSetting { name, context, kind, value })
    };
    include_str!("others.txt").lines().map(read).collect()
});

pub(super) fn find(name: &str) -> Option<&'static OtherSetting> {
    ALL.get(&*name.to_ascii_lowercase())
}

pub(super) fn all() -> impl Iterator<Item = &'static OtherSetting> {
    ALL.values()
}

impl OtherSetting {
    pub fn context(&self) -> &'static str {
        if self.context == "hint" { "user" } else { self.context }
    }

    pub fn description(&self) -> &'static str {
        if self.context == "hint" {
            "Accepted as a hint; has no effect."
        } else {
            "Cannot be changed."
        }
    }

    pub fn show(&self, given: Option<&String>) -> Result<String> {
        Ok(self.kind.show(&self.kind.parse(self.name, given.map_or(self.value, |text| text))?))
    }
}

impl Settings {
    /// Returns a value of one of these settings as SHOW gives it.
    pub fn spelled(name: &str, value: &str) -> Result<String> {
        find(name).map_or(Ok(value.to_owned()), |other| other.show(Some(&value.to_owned())))
    }

    pub(super) fn set_other(
        &mut self,
        other: &OtherSetting,
        value: Option<&str>,
        local: bool,
    ) -> Result<()> {
        let name = other.name;
        if !matches!(other.context(), "user" | "superuser") {
            bail!(CANT_CHANGE_RUNTIME_PARAM, "parameter \"{name}\" cannot be changed");
        }
        let value = value.map(str::to_owned).or_else(|| self.initial.custom.get(name).cloned());
        let shown = other.show(value.as_ref())?;
        if other.context != "hint" && shown != other.show(None)? {
            return Err(Error::unsupported(format_args!("setting {name} to \"{shown}\"")));
        }
        self.change(local, |values| drop(values.custom.insert(name.to_owned(), shown.clone())));
        Ok(())
    }
}
