//! The results of pure functions: finding one that fits a view, or computing it.

mod check;

use std::hash::Hash;
use std::sync::Arc;

use self::check::{sees_inputs, with_stack};
use crate::cache::inputs::{Inputs, ReuseScope};
use crate::cache::recorder::Recorder;
use crate::cache::results::{AnyValue, CallKey, Derived};
use crate::cache::single_flight::Computation;
use crate::error::{Error, Result};
use crate::ids::{CommitSeq, SpaceId};
use crate::read::view::View;
use crate::transaction::Transaction;

/// How deeply results may use one another.
const DEPTH_MAX: usize = 100_000;

/// The first computation that is awaited may be for other inputs. The second is then for the same
/// snapshot.
const WAITS_MAX: usize = 2;

/// A result, or the function's own error. An error is never cached, but it follows from its inputs
/// as a value does.
struct Evaluation<E> {
    value: Result<AnyValue, E>,
    inputs: Arc<Inputs>,
    reuse: ReuseScope,
}

impl Derived {
    fn evaluation<E>(&self, reuse: ReuseScope) -> Evaluation<E> {
        Evaluation { value: Ok(self.value.clone()), inputs: self.inputs.clone(), reuse }
    }
}

impl Transaction {
    /// Returns the result of a pure function at one of this transaction's views.
    ///
    /// `call` stands for the function and its arguments. `compute` runs unless a result is known
    /// that was made from just what the view sees. `compute` must read only through the view that
    /// it gets, and return the size of its result and of `call`.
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
        let call = Arc::new(call);
        let key = CallKey::new(self.0.database, call.clone());
        let compute = |view| {
            let (value, bytes) = with_stack(|| compute(view, &call))?;
            Ok((Arc::new(value) as AnyValue, bytes))
        };
        // A caller that carries on after a cycle, a fault or a panic has not read all the causes,
        // so its result must not be cached.
        let mut guard = UncacheableGuard(Some(view));
        let Evaluation { value, inputs, reuse } = self.find_or_compute(view, &key, compute)?;
        guard.0 = None;
        if let Some(caller) = &view.recorder {
            caller.narrow(reuse);
            caller.include(&inputs);
        }
        let mistyped = |_| Error::Internal("a derived value has two types".into());
        value
            .map_or_else(|error| Ok(Err(error)), |value| value.downcast().map(Ok).map_err(mistyped))
    }

    fn find_or_compute<E>(
        &self,
        view: &View,
        key: &CallKey,
        compute: impl FnOnce(View) -> Result<(AnyValue, usize), E>,
    ) -> Result<Evaluation<E>> {
        let caches = &view.path.caches;
        let identity = self.identity(view);
        if let Some(derived) = self.0.private_results.lock().at(identity).get(key) {
            return Ok(derived.evaluation(ReuseScope::Transaction));
        }
        let bytes_max = caches.memory.value_cache_bytes();
        let recorder = Arc::new(Recorder::new(view.recorder.clone(), bytes_max / 8));
        if recorder.depth > DEPTH_MAX {
            return Err(Error::DerivedTooDeep(DEPTH_MAX));
        }
        let backend = self.0.backend.clone();
        let commit = identity.commit;
        let computation = Computation { recorder: recorder.clone(), backend, commit };

        let mut waits = 0;
        let _running = loop {
            let known = caches.derived.get(key).map(|(results, _)| results);
            if let Some(derived) = self.choose(view, known.as_deref().unwrap_or_default())? {
                if view.serializable {
                    derived
                        .inputs
                        .report_reads(&view.path.concurrency.ssi, view.visibility.transaction)?;
                }
                return Ok(derived.evaluation(ReuseScope::Anyone));
            }
            let mut in_flight = caches.single_flight.lock();
            let now_known = caches.derived.peek(key).map(|(results, _)| results);
            let has_news = now_known.as_ref().map(Arc::as_ptr) != known.as_ref().map(Arc::as_ptr);
            waits += 1;
            if waits > WAITS_MAX
                || !(has_news || caches.single_flight.wait(&mut in_flight, key, &computation)?)
            {
                break caches.single_flight.start(&mut in_flight, key, computation);
            }
        };

        let computed = compute(View { recorder: Some(recorder.clone()), ..view.clone() });
        let record = std::mem::take(&mut *recorder.record.lock());
        let reuse = record.reuse;
        let inputs = Arc::new(Inputs::new(record, commit, &caches.memory));
        let (value, bytes) = match computed {
            Ok(computed) => computed,
            Err(error) => return Ok(Evaluation { value: Err(error), inputs, reuse }),
        };
        let derived = Derived { value, bytes: bytes + inputs.bytes, inputs };
        let evaluation = derived.evaluation(reuse);
        match reuse {
            ReuseScope::Anyone => share(view, key, derived),
            ReuseScope::Transaction => {
                self.0.private_results.lock().add(identity, key, derived, bytes_max);
            }
            ReuseScope::Nobody => {}
        }
        Ok(evaluation)
    }

    /// Notes that the computation behind a view is about to read the newest state of a catalog,
    /// which is outside that view.
    pub fn record_newest(&self, view: &View, catalog: SpaceId) {
        let Some(recorder) = &view.recorder else { return };
        let space = view.path.versions.spaces.open(catalog);
        let last_change = space.last_change();
        recorder.record.lock().add_newest(&space, last_change);
        if last_change > view.visibility.commit || self.has_written(catalog) {
            recorder.narrow(ReuseScope::Transaction);
        }
    }

    /// Finds a result that fits the view. `results` are in the order of their snapshots, and only
    /// the two nearest to the view are worth a look.
    fn choose<'a>(&self, view: &View, results: &'a [Derived]) -> Result<Option<&'a Derived>> {
        let commit = view.visibility.commit;
        let (earlier, later) =
            results.split_at(results.partition_point(|result| result.inputs.at <= commit));
        let known = results.iter().find(|derived| derived.inputs.are_known_at(commit));
        for derived in known.into_iter().chain(earlier.last()).chain(later.first()) {
            if sees_inputs(&derived.inputs, self, view)? {
                return Ok(Some(derived));
            }
        }
        Ok(None)
    }
}

/// Adds a result to the others of its call, and drops the results that no snapshot in use would
/// choose.
fn share(view: &View, key: &CallKey, derived: Derived) {
    let caches = &view.path.caches;
    let at = derived.inputs.at;
    let snapshots = view.path.versions.timeline.retention(key.database).snapshots;
    let _in_flight = caches.single_flight.lock();
    let mut results = caches.derived.peek(key).map_or_else(Vec::new, |(known, _)| known.to_vec());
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
        results.iter().enumerate().filter(is_needed).map(|(_, derived)| derived.clone()).collect();
    let bytes = kept.iter().map(|derived| derived.bytes).sum();
    caches.derived.insert(key.clone(), (kept, bytes));
    caches.account();
}

/// Keeps a computation's result out of the cache, unless the guard is disarmed first.
struct UncacheableGuard<'a>(Option<&'a View>);

impl Drop for UncacheableGuard<'_> {
    fn drop(&mut self) {
        self.0.into_iter().for_each(View::mark_uncacheable);
    }
}
