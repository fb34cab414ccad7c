//! Backups: every space as one snapshot sees it, as a stream from which a new folder is made.
//!
//! The stream is the new base file, tree by tree. Its windows begin at the backup's commit, and its
//! only history is what named snapshots see. Each named snapshot gets a held layer, with the
//! versions that the next snapshot no longer sees. Those versions are stored as having ended at
//! that next snapshot.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tarn_store::{Disk, Draft, FORMAT_VERSION, Feature, TreeId};

use crate::backend::{Backend, SnapshotUse};
use crate::base::layer::{Layer, LayerId};
use crate::base::layout::{
    self, Begin, End, HORIZONS, LAYERS, Lifespan, OUTCOMES, TIMES, decode, encoded,
};
use crate::base::outcome::RecentCommits;
use crate::base::times;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::history::snapshot::{Snapshot, SnapshotGuard};
use crate::history::window::Horizons;
use crate::ids::{CommitSeq, DatabaseId, SpaceId};
use crate::read::scan::Scan;
use crate::read::view::View;
use crate::version::visibility::{Entry, Stamps, Visibility};

const PART_BYTES: usize = 256 << 10;
/// How much of a copy goes into each write to its base.
const WRITE_BYTES: usize = 16 << 20;

type Entries = Vec<(ByteBuf, ByteBuf)>;

#[derive(Serialize, Deserialize)]
enum Part {
    Start {
        format: u32,
    },
    /// Entries of one tree, in key order.
    Entries {
        tree: u64,
        entries: Entries,
    },
    End {
        commit: CommitSeq,
    },
    /// The copy needs this feature. The first release cannot decode the part, and so refuses it.
    Feature {
        name: String,
    },
}

impl Part {
    fn of(tree: TreeId, entries: impl IntoIterator<Item = (Vec<u8>, Vec<u8>)>) -> Part {
        let entries = entries.into_iter().map(|(key, value)| (key.into(), value.into()));
        Part::Entries { tree: tree.0, entries: entries.collect() }
    }
}

/// Reads a backup, part by part. It holds its snapshot until it is dropped.
pub struct Backup {
    view: View,
    /// The views of the named snapshots, by database and then by commit.
    named: Vec<(DatabaseId, View)>,
    ready: VecDeque<Part>,
    /// What is still to be copied, with the next task last.
    tasks: Vec<Task>,
    ended: bool,
    pub keys_done: u64,
    /// An estimate of how many keys the backup has.
    pub keys_total: u64,
}

/// The copying of what one snapshot sees of one space.
struct Task {
    space: SpaceId,
    scan: Scan,
    /// For all but the space's newest snapshot: the layer to fill, and the next snapshot.
    history: Option<(Layer, View)>,
}

impl Engine {
    pub fn backup(&self, backend: &Arc<Backend>) -> Result<Backup> {
        let parts = &self.parts;
        // No checkpoint may add later outcomes to the base before the saved outcomes have been
        // read.
        let (snapshot, named, outcomes, time) = parts.maintenance.take_turn(backend, |_| {
            let mut timeline = parts.versions.timeline.lock();
            let snapshot = timeline.snapshot(DatabaseId::SHARED);
            let recent = timeline.recent_commits.clone();
            let named = timeline.named_snapshots();
            drop(timeline);
            let outcomes: RecentCommits =
                parts.versions.base.read(|base| recent.with_saved(base))?;
            let time = parts.versions.time_of(snapshot.commit())?;
            Ok((snapshot, named, outcomes, time))
        })?;
        let commit = snapshot.commit();

        let view_of = |snapshot: Snapshot| {
            let visibility = Visibility::at(snapshot.commit());
            let guard = SnapshotGuard::for_backend(
                &*parts.versions.clock,
                snapshot,
                backend,
                SnapshotUse::Backup,
            );
            View::bare(parts.reads.clone(), guard, visibility)
        };
        let view = view_of(snapshot);
        let named =
            named.into_iter().map(|(database, snapshot)| (database, view_of(snapshot))).collect();
        let horizons: Horizons =
            view.histories()?.into_keys().map(|database| (database, commit)).collect();
        let mut ready = VecDeque::from([Part::Start { format: FORMAT_VERSION }]);
        // A feature is required before it is used, so these features cover all that the snapshot
        // sees. Overlays and pending changes are merged as they are read.
        let features = parts.versions.base.features().in_use().into_iter();
        let features = features
            .filter(|feature| ![Feature::OVERLAYS, Feature::PENDING_CHANGES].contains(feature));
        ready.extend(features.map(|feature| Part::Feature { name: feature.name().into() }));
        ready.push_back(Part::of(HORIZONS, [(Vec::new(), encoded(&horizons))]));
        ready.push_back(Part::of(TIMES, times::pages(time.map(|time| (time, commit)).as_slice())));
        ready.push_back(Part::of(OUTCOMES, outcomes.into_pages()));

        let tasks = Vec::new();
        let keys_done = 0;
        let keys_total = 0;
        let mut backup = Backup { view, named, ready, tasks, ended: false, keys_done, keys_total };
        let fixed =
            SpaceId::fixed().filter(|space| ![SpaceId::DROPPED, SpaceId::LOCAL].contains(space));
        let made = backup.view.spaces()?.into_iter().flat_map(|space| [space, space.annex()]);
        for space in made.chain(fixed) {
            let views = backup.past_views(space).chain([&backup.view]).cloned().collect();
            backup.plan(self, space, views)?;
        }
        backup.plan_dropped(self)?;
        Ok(backup)
    }
}

impl Backup {
    pub fn view(&self) -> &View {
        &self.view
    }

    /// The earlier points of a database that the copy can read, oldest first.
    pub fn named_views(&self, database: DatabaseId) -> impl Iterator<Item = &View> {
        self.named.iter().filter(move |(own, _)| *own == database).map(|(_, view)| view)
    }

    fn past_views(&self, space: SpaceId) -> impl Iterator<Item = &View> {
        self.named_views(space.database_id()).filter(move |_| !space.is_temporary())
    }

    /// Makes the copy list these spaces, but hold none of their keys.
    pub fn leave_empty(&mut self, spaces: impl Iterator<Item = SpaceId>) {
        let spaces: HashSet<_> = spaces.collect();
        self.tasks.retain(|task| !spaces.contains(&task.space.owner()));
    }

    /// Returns the next part to give to a [`Restore`].
    pub fn advance(&mut self) -> Result<Option<Vec<u8>>> {
        if let Some(part) = self.ready.pop_front() {
            return Ok(Some(encoded(&part)));
        }
        let Some(task) = self.tasks.last_mut() else {
            let end = Part::End { commit: self.view.snapshot().commit() };
            return Ok((!std::mem::replace(&mut self.ended, true)).then(|| encoded(&end)));
        };
        let mut entries = Entries::new();
        let mut bytes = 0;
        while bytes < PART_BYTES
            && let Some(entry) = task.scan.advance()?
        {
            self.keys_done += 1;
            bytes += entry.key.len() + entry.value.len() + 1;
            let stored = match &mut task.history {
                None => Some(current_entry(entry)),
                Some((layer, next)) => history_entry(entry, layer, next)?,
            };
            entries.extend(stored.map(|(key, value)| (key.into(), value.into())));
        }
        self.keys_total = self.keys_total.max(self.keys_done);
        let tree =
            if task.history.is_some() { layout::history } else { layout::current }(task.space);
        if bytes < PART_BYTES
            && let Some((layer, _)) = self.tasks.pop().and_then(|task| task.history)
            && layer.bytes > 0
        {
            self.ready.push_back(Part::of(LAYERS, [layer.directory_entry()]));
        }
        Ok(Some(encoded(&Part::Entries { tree: tree.0, entries })))
    }

    /// Plans to copy what some snapshots, oldest first, see of a space.
    fn plan(&mut self, engine: &Engine, space: SpaceId, views: Vec<View>) -> Result<()> {
        let size = engine.size(space)?;
        for (position, view) in views.iter().enumerate() {
            let id = LayerId::Held(view.snapshot().commit());
            let history =
                views.get(position + 1).map(|next| (Layer::empty(space, id), next.clone()));
            if history.is_none() || size.chains + size.pending + size.history > 0 {
                self.tasks.push(Task { space, scan: view.scan_all(space), history });
                self.keys_total += size.chains + size.current;
            }
        }
        Ok(())
    }

    /// Plans to copy the dropped spaces that named snapshots see.
    fn plan_dropped(&mut self, engine: &Engine) -> Result<()> {
        let mut scan = self.view.scan_all(SpaceId::DROPPED);
        while let Some(entry) = scan.advance()? {
            let space = engine.parts.versions.space_of(entry.key)?;
            let end = entry.stamps.begin;
            let (begin, _) = decode::<Option<CommitSeq>>(&engine.parts.versions.base, entry.value)?;
            let sees =
                |view: &&View| (begin.or(end)..end).contains(&Some(view.snapshot().commit()));
            let views: Vec<_> = self.past_views(space).filter(sees).cloned().collect();
            if !views.is_empty() {
                self.ready
                    .push_back(Part::of(layout::current(SpaceId::DROPPED), [current_entry(entry)]));
                self.plan(engine, space, views)?;
            }
        }
        Ok(())
    }
}

fn current_entry(Entry { key, value, stamps }: Entry) -> (Vec<u8>, Vec<u8>) {
    let Stamps { xmin: xid, command, begin: commit, .. } = stamps;
    (key.to_vec(), layout::entry(&Begin { xid, command, commit }, value))
}

/// Returns `None` for a version that the next snapshot sees too.
fn history_entry(
    entry: Entry,
    layer: &mut Layer,
    next: &View,
) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
    let Stamps { xmin, xmax, command, begin } = entry.stamps;
    if next.get(layer.space, entry.key, |later| later.stamps.begin)? == Some(begin) {
        return Ok(None);
    }
    let end = End { xid: xmax, command, commit: next.snapshot().commit() };
    let lifespan = Lifespan { begin: Begin { xid: xmin, command, commit: begin }, end };
    let place = layer.id.place(entry.key, lifespan.begin_commit());
    let stored = layout::entry(&lifespan, entry.value);
    layer.include(&lifespan, place.len() + stored.len());
    Ok(Some((place, stored)))
}

/// Makes a data folder from the parts of a backup. Nothing opens the folder until this has
/// finished.
pub struct Restore {
    draft: Draft,
    waiting: Vec<(TreeId, Entries)>,
    waiting_bytes: usize,
    end: Option<CommitSeq>,
}

impl Restore {
    /// Starts a folder on an empty disk.
    pub fn begin(disk: Arc<dyn Disk>) -> Result<Restore> {
        Ok(Restore {
            draft: Draft::create(disk)?,
            waiting: Vec::new(),
            waiting_bytes: 0,
            end: None,
        })
    }

    pub fn add(&mut self, part: &[u8]) -> Result<()> {
        let invalid = |reason| Err(Error::InvalidBackup(reason));
        match postcard::from_bytes(part) {
            Ok(Part::Start { format: FORMAT_VERSION }) => {}
            Ok(Part::Start { format }) => {
                return invalid(format!("it has format {format}, not {FORMAT_VERSION}"));
            }
            Ok(Part::Entries { tree, entries }) if entries.is_sorted_by(|a, b| a.0 < b.0) => {
                self.waiting.push((TreeId(tree), entries));
                self.waiting_bytes += part.len();
            }
            Ok(Part::Entries { .. }) => return invalid("its keys are out of order".into()),
            Ok(Part::End { commit }) => self.end = Some(commit),
            Ok(Part::Feature { name }) => match Feature::named(&name) {
                Some(feature) => self.draft.base().features().require(feature)?,
                None => {
                    return invalid(format!(
                        "it has the feature \"{name}\", which needs a newer Tarn"
                    ));
                }
            },
            Err(error) => return invalid(error.to_string()),
        }
        if self.waiting_bytes >= WRITE_BYTES { self.write() } else { Ok(()) }
    }

    /// Returns the commit that was copied.
    pub fn finish(mut self) -> Result<CommitSeq> {
        let commit = self.end.ok_or_else(|| Error::InvalidBackup("it ends too early".into()))?;
        self.write()?;
        self.draft.finish(commit.0)?;
        Ok(commit)
    }

    fn write(&mut self) -> Result<()> {
        self.waiting_bytes = 0;
        self.draft.base().write(|base| {
            for (tree, entries) in self.waiting.drain(..) {
                base.tree(tree)?
                    .put_sorted(entries.iter().map(|(key, value)| (&key[..], &value[..])))?;
            }
            Ok(())
        })
    }
}
