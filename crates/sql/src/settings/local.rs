//! The settings of code: those that it reads, and a function's own, which last for one call.

use super::definitions::find;
use super::kind::Setting;
use super::{IDENTITY, SettingValues, Settings, SettingsMark};

const PLAN_VERSIONS_MAX: usize = 8;

/// The numbers that the last few sets of values had. A function's settings come and go with each call, and
/// neither its plans nor its caller's would last if the same values got a new number each time.
#[derive(Clone, Default)]
pub(super) struct PlanVersions(Vec<(Vec<Setting>, u64)>);

impl PlanVersions {
    /// Returns the number of the new values, which is `unused` unless they have had one.
    pub fn after_change(
        &mut self,
        old: (Vec<Setting>, u64),
        new: &SettingValues,
        unused: u64,
    ) -> u64 {
        if self.0.iter().all(|(_, version)| *version != old.1) {
            self.0.insert(0, old);
            self.0.truncate(PLAN_VERSIONS_MAX);
        }
        let known = self.0.iter().find(|(values, _)| new.seen_by_plans().eq(values));
        known.map_or(unused, |(_, version)| *version)
    }
}

impl Settings {
    /// Returns a setting that Tarn does not define, by its name in lower case, if it has been set.
    pub fn custom(&self, name: &str) -> Option<&str> {
        self.current().custom.get(name).map(String::as_str)
    }

    /// Gives some settings the values that they had at a mark. One that has since been set for the session
    /// gets that value instead.
    pub fn restore<'n>(&mut self, names: impl Iterator<Item = &'n str>, mark: &SettingsMark) {
        let Some(lasting) = self.pending.as_ref().map(|pending| pending.lasting.clone()) else {
            return;
        };
        let [before, lasted] = match &mark.0 {
            Some(pending) => [pending.current.clone(), pending.lasting.clone()],
            None => [self.committed.clone(), self.committed.clone()],
        };
        for name in names {
            let key = name.to_ascii_lowercase();
            let index = find(name);
            let is_unchanged = match index {
                Some(index) => lasted.built_in[index] == lasting.built_in[index],
                None => lasted.custom.get(&key) == lasting.custom.get(&key),
            };
            let source = if is_unchanged { &before } else { &lasting };
            self.change(true, |values| match (index, source.custom.get(&key)) {
                (Some(index), _) if IDENTITY.contains(&index) => {
                    values.identity = source.identity;
                    IDENTITY
                        .iter()
                        .for_each(|&index| values.built_in[index] = source.built_in[index].clone());
                }
                (Some(index), _) => values.built_in[index] = source.built_in[index].clone(),
                (None, Some(value)) => _ = values.custom.insert(key.clone(), value.clone()),
                (None, None) => _ = values.custom.remove(&key),
            });
        }
    }
}
