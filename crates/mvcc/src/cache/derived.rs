//! The results of pure functions: finding one that fits a view, or computing it.

use std::any::{Any, TypeId};
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use super::ENTRY_BYTES;
use super::flight::Flight;
use super::inputs::Inputs;
use super::recorder::{Audience, Recorder};
use crate::{CommandId, CommitSeq, Error, Realm, Result, Transaction, TransactionId, View};

/// How deeply results may use one another.
const DEPTH_MAX: usize = 100_000;
/// The first flight may be for other inputs, and the second is then for the same snapshot.
const WAITS_MAX: usize = 2;

/// What a result is the result of: a function and its arguments, as a value of any type.
#[derive(Clone)]
pub(super) struct Name {
    hash: u64,
    realm: Realm,
    call: Arc<dyn Call>,
}

trait Call: Any + Send + Sync {
    fn is(&self, other: &dyn Any) -> bool;
}

impl<C: Eq + Send + Sync + 'static> Call for C {
    fn is(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Name) -> bool {
        self.realm == other.realm && (*self.call).is(&*other.call)
    }
}

impl Eq for Name {}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

#[derive(Clone)]
pub(super) struct Derived {
    value: Value,
    inputs: Arc<Inputs>,
    bytes: usize,
}

type Value = Arc<dyn Any + Send + Sync>;

/// A function's own error is never kept, but follows from its inputs as a value does.
struct Outcome<E> {
    value: Result<Value, E>,
    inputs: Arc<Inputs>,
    audience: Audience,
}

impl Derived {
    fn outcome<E>(&self, audience: Audience) -> Outcome<E> {
        Outcome { value: Ok(self.value.clone()), inputs: self.inputs.clone(), audience }
    }
}

/// All that decides what a view sees.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Viewpoint {
    pub commit: CommitSeq,
    transaction: TransactionId,
    command: CommandId,
    changes: u64,
}

impl Viewpoint {
    pub fn at(commit: CommitSeq) -> Viewpoint {
        Viewpoint { commit, ..Viewpoint::default() }
    }
}

/// The results that only one transaction may reuse, and only until it changes something.
#[derive(Default)]
pub(crate) struct PrivateResults {
    viewpoint: Viewpoint,
    results: HashMap<Name, Derived>,
    bytes: usize,
}

/// Runs one more level of a recursion whose depth the data decides.
pub(super) fn with_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(1 << 20, 8 << 20, work)
}

impl Transaction {
    /// Returns the result of a pure function at one of this transaction's views.
    ///
    /// `call` stands for the function and its arguments. `compute` runs unless a result is known
    /// that was made from just what the view sees. It must read only through the view that it gets,
    /// and return the size of its result and of `call`.
    pub fn derive<C, V, E>(
        &self,
        view: &View,
        call: C,
        compute: impl FnOnce(View, &C) -> Result<(V, usize), E>,
    ) -> Result<Result<Arc<V>, E>>
    where
        C: Hash + Eq + Send + Sync + 'static,
        V: Send + Sync + 'static,
    {
        let hash = FixedState::default().hash_one((TypeId::of::<C>(), &call));
        let call = Arc::new(call);
        let name = Name { hash, realm: self.0.realm, call: call.clone() };
        let compute = |view| {
            let (value, bytes) = with_stack(|| compute(view, &call))?;
            Ok((Arc::new(value) as Value, bytes))
        };
        // A caller that carries on after a cycle, a fault or a panic has not read all that caused it.
        let mut spoiler = Spoiler(Some(view));
        let Outcome { value, inputs, audience } = self.find_or_compute(view, &name, compute)?;
        spoiler.0 = None;
        if let Some(caller) = &view.recorder {
            caller.narrow(audience);
            caller.include(&inputs);
        }
        let mistyped = |_| Error::Internal("a derived value has two types".into());
        value.map_or_else(|error| Ok(Err(error)), |it| it.downcast().map(Ok).map_err(mistyped))
    }

    fn find_or_compute<E>(
        &self,
        view: &View,
        name: &Name,
        compute: impl FnOnce(View) -> Result<(Value, usize), E>,
    ) -> Result<Outcome<E>> {
        let (caches, viewpoint) = (&view.shared.caches, self.viewpoint(view));
        if let Some(derived) = self.0.private_results.lock().at(viewpoint).get(name) {
            return Ok(derived.outcome(Audience::Transaction));
        }
        let bytes_max = caches.memory.value_cache_bytes();
        let recorder = Arc::new(Recorder::new(view.recorder.clone(), bytes_max / 8));
        if recorder.depth > DEPTH_MAX {
            return Err(Error::DerivedTooDeep(DEPTH_MAX));
        }
        let (backend, commit) = (self.0.backend.clone(), viewpoint.commit);
        let flight = Flight { recorder: recorder.clone(), backend, commit };

        let mut waits = 0;
        let _landing = loop {
            let known = caches.derived.get(name).map(|(results, _)| results);
            if let Some(derived) = self.choose(view, known.as_deref().unwrap_or_default())? {
                if view.serializable {
                    derived.inputs.report_reads(view)?;
                }
                return Ok(derived.outcome(Audience::Anyone));
            }
            let mut board = caches.flights.lock();
            let now_known = caches.derived.peek(name).map(|(results, _)| results);
            let has_news = now_known.as_ref().map(Arc::as_ptr) != known.as_ref().map(Arc::as_ptr);
            waits += 1;
            if waits > WAITS_MAX || !(has_news || caches.flights.wait(&mut board, name, &flight)?) {
                break caches.flights.take_off(&mut board, name, flight);
            }
        };

        let computed = compute(View { recorder: Some(recorder.clone()), ..view.clone() });
        let record = std::mem::take(&mut *recorder.record.lock());
        let audience = record.audience;
        let inputs = Arc::new(Inputs::new(record, commit, &caches.memory));
        let (value, bytes) = match computed {
            Ok(computed) => computed,
            Err(error) => return Ok(Outcome { value: Err(error), inputs, audience }),
        };
        let derived = Derived { value, bytes: bytes + inputs.bytes, inputs };
        let outcome = derived.outcome(audience);
        match audience {
            Audience::Anyone => share(view, name, derived),
            Audience::Transaction => {
                self.0.private_results.lock().add(viewpoint, name, derived, bytes_max);
            }
            Audience::Nobody => {}
        }
        Ok(outcome)
    }

    /// `results` are in the order of their snapshots. Only the two nearest are worth a look.
    fn choose<'a>(&self, view: &View, results: &'a [Derived]) -> Result<Option<&'a Derived>> {
        let commit = view.sight.commit;
        let (earlier, later) =
            results.split_at(results.partition_point(|it| it.inputs.at <= commit));
        let known = results.iter().find(|derived| derived.inputs.are_known_at(commit));
        for derived in known.into_iter().chain(earlier.last()).chain(later.first()) {
            if derived.inputs.are_seen_by(self, view)? {
                return Ok(Some(derived));
            }
        }
        Ok(None)
    }

    pub(super) fn viewpoint(&self, view: &View) -> Viewpoint {
        let (commit, command) = (view.sight.commit, view.sight.command);
        Viewpoint { commit, transaction: self.0.id, command, changes: self.0.state.lock().changes }
    }
}

/// Adds a result to the others of its name, and drops those that no snapshot in use would choose.
fn share(view: &View, name: &Name, derived: Derived) {
    let (caches, at) = (&view.shared.caches, derived.inputs.at);
    let snapshots = view.shared.timeline.retention(name.realm).snapshots;
    let _board = caches.flights.lock();
    let mut results = caches.derived.peek(name).map_or_else(Vec::new, |(known, _)| known.to_vec());
    results.retain(|other| other.inputs.at != at);
    results.insert(results.partition_point(|other| other.inputs.at < at), derived);
    let is_needed = |&(place, derived): &(usize, &Derived)| {
        results.get(place + 1).is_none_or(|next| {
            let is_for = |&commit: &CommitSeq| {
                (derived.inputs.at..next.inputs.at).contains(&commit)
                    || derived.inputs.are_known_at(commit)
            };
            snapshots.iter().any(is_for)
        })
    };
    let kept: Arc<[_]> =
        results.iter().enumerate().filter(is_needed).map(|it| it.1.clone()).collect();
    let bytes = kept.iter().map(|derived| derived.bytes).sum();
    caches.derived.insert(name.clone(), (kept, bytes));
    caches.account();
}

impl PrivateResults {
    fn at(&mut self, viewpoint: Viewpoint) -> &mut HashMap<Name, Derived> {
        if self.viewpoint != viewpoint {
            *self = PrivateResults { viewpoint, ..PrivateResults::default() };
        }
        &mut self.results
    }

    fn add(&mut self, viewpoint: Viewpoint, name: &Name, derived: Derived, bytes_max: usize) {
        let bytes = ENTRY_BYTES + derived.bytes;
        if self.bytes + bytes > bytes_max {
            *self = PrivateResults::default();
        }
        self.at(viewpoint).insert(name.clone(), derived);
        self.bytes += bytes;
    }
}

struct Spoiler<'a>(Option<&'a View>);

impl Drop for Spoiler<'_> {
    fn drop(&mut self) {
        self.0.into_iter().for_each(View::spoil);
    }
}
