//! Realms and their history windows.
//!
//! A window keeps every commit from its *horizon* on readable. The horizon only moves forward: as
//! time passes, and when the window outgrows its size. Every write that leaves something out of
//! the base saves the horizons too, so a restart never offers a point that is no longer whole.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tarn_store::Writer;

use crate::engine::Shared;
use crate::stored::{HORIZONS, decode, encoded};
use crate::timeline::{Effect, Past};
use crate::{CommitSeq, Counter, Error, Realm, Result, SpaceId, Transaction, View};

/// How much of a realm's past stays readable. Whichever bound is tighter applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub duration: Duration,
    pub bytes: u64,
}

impl Window {
    pub const CLOSED: Window = Window { duration: Duration::ZERO, bytes: 0 };

    pub fn is_open(self) -> bool {
        !self.duration.is_zero() && self.bytes > 0
    }
}

/// A value in [`SpaceId::REALMS`]. This is part of the data format.
#[derive(Serialize, Deserialize)]
struct Saved {
    window: Window,
    /// The horizon when this was written. It stands until a checkpoint saves a later one.
    horizon: CommitSeq,
}

pub(crate) type Horizons = BTreeMap<Realm, CommitSeq>;

impl Transaction {
    /// Makes a realm, and returns its first space.
    pub fn create_realm(&self, window: Window) -> Result<SpaceId> {
        let realm = Realm::new(self.0.shared.counters.take(&self.0.shared, Counter::Realm)?)?;
        self.set_window(realm, window)?;
        self.create_space_in(realm)
    }

    /// Takes effect at the commit. A wider window brings nothing back.
    pub fn set_window(&self, realm: Realm, window: Window) -> Result<()> {
        let saved = Saved { window, horizon: self.0.shared.timeline.lock().horizon(realm) };
        self.put(&self.newest_view(), SpaceId::REALMS, &encoded(&realm), &encoded(&saved))?;
        self.on_commit(Effect::Window(realm, Some(window)))
    }

    /// Drops a realm with all its spaces and named snapshots. Nothing else may be using it.
    pub fn drop_realm(&self, realm: Realm) -> Result<()> {
        let view = self.newest_view();
        for space in view.spaces()?.into_iter().filter(|space| space.realm() == realm) {
            self.drop_space(space)?;
        }
        for named in view.named_snapshots(realm)? {
            self.drop_named(realm, &named.name)?;
        }
        self.delete(&view, SpaceId::REALMS, &encoded(&realm))?;
        self.on_commit(Effect::Window(realm, None))
    }
}

impl View {
    /// Returns a realm's window as this view sees it.
    pub fn window(&self, realm: Realm) -> Result<Window> {
        let saved = self.untracked().get(SpaceId::REALMS, &encoded(&realm), |entry| {
            decode::<Saved>(&self.shared.base, entry.value).map(|(saved, _)| saved.window)
        })?;
        saved.unwrap_or(Ok(Window::CLOSED))
    }

    /// Returns each realm's window, with no names and a horizon that may be out of date.
    pub(crate) fn pasts(&self) -> Result<BTreeMap<Realm, Past>> {
        let (base, mut scan) = (&self.shared.base, self.scan_all(SpaceId::REALMS));
        let mut pasts = BTreeMap::new();
        while let Some(entry) = scan.advance()? {
            let (Saved { window, horizon }, _) = decode(base, entry.value)?;
            let past = Past { window, horizon, names: BTreeMap::new() };
            pasts.insert(decode(base, entry.key)?.0, past);
        }
        Ok(pasts)
    }
}

impl Shared {
    /// Ends recovery's keeping of everything.
    pub(crate) fn resume_pasts(self: &Arc<Self>) -> Result<()> {
        let saved = self.base.read(|base| {
            base.get(HORIZONS, &[], |bytes| Ok::<_, Error>(decode(&self.base, bytes)?.0))
        })?;
        let saved: Horizons = saved.transpose()?.unwrap_or_default();
        let view = View::newest(self.clone(), Realm::SHARED);
        let mut pasts = view.pasts()?;
        for (realm, past) in &mut pasts {
            past.horizon = past.horizon.max(saved.get(realm).copied().unwrap_or_default());
            let named = view.named_snapshots(*realm)?;
            past.names = named.into_iter().map(|named| (named.name, named.commit)).collect();
        }
        self.timeline.lock().pasts = Some(pasts);
        Ok(())
    }

    /// Returns `None` during recovery.
    pub(crate) fn horizons(&self) -> Option<Horizons> {
        let timeline = self.timeline.lock();
        let realms = timeline.pasts.as_ref()?.keys();
        Some(realms.map(|&realm| (realm, timeline.horizon(realm))).collect())
    }

    /// Ends a write that left versions out. It comes last, since horizons move meanwhile.
    pub(crate) fn save_horizons(&self, base: &Writer) -> Result<()> {
        // A commit that met a failed log has had no effect here, yet recovery may find that it
        // named a snapshot or committed an extent.
        self.committer.check()?;
        let Some(horizons) = self.horizons() else { return Ok(()) };
        Ok(base.tree(HORIZONS)?.put(&[], &encoded(&horizons))?)
    }

    /// Moves every horizon past the commits that have become too old.
    pub(crate) fn age_windows(&self) -> Result<()> {
        self.horizons().unwrap_or_default().into_keys().try_for_each(|realm| self.age_window(realm))
    }

    pub(crate) fn age_window(&self, realm: Realm) -> Result<()> {
        let window = self.window(realm);
        if window.is_open()
            && let Some((_, commit)) =
                self.last_commit_by(self.clock.now().minus(window.duration))?
        {
            self.advance_horizon(realm, window, commit);
        }
        Ok(())
    }

    pub(crate) fn window(&self, realm: Realm) -> Window {
        self.timeline.lock().past(realm).map_or(Window::CLOSED, |past| past.window)
    }

    /// Does nothing if the window is no longer the one that called for this.
    pub(crate) fn advance_horizon(&self, realm: Realm, window: Window, horizon: CommitSeq) {
        let mut timeline = self.timeline.lock();
        let past = timeline.pasts.as_mut().and_then(|pasts| pasts.get_mut(&realm));
        if let Some(past) = past.filter(|past| past.window == window) {
            past.horizon = past.horizon.max(horizon);
        }
    }
}
