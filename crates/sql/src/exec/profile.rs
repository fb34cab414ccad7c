//! Counting the rows and the time of each step, for EXPLAIN ANALYZE.

use std::time::Instant;

use tarn_plan::Measurement;
use tarn_types::Result;

use super::{Execution, Input, Operator, Running};

pub(super) struct Profile {
    steps: Vec<Measurement>,
    is_timed: bool,
}

/// Runs a program to its end, and returns the measurement of each step by its number.
pub(crate) fn profile(mut execution: Execution, is_timed: bool) -> Result<Vec<Measurement>> {
    let steps = vec![Measurement::default(); execution.program.step_count];
    execution.profile = Some(Profile { steps, is_timed });
    let mut running = Running::new(execution);
    let mut row = Vec::new();
    while running.next(&mut row)? {}
    Ok(running.execution.profile.take().map(|profile| profile.steps).unwrap_or_default())
}

impl Profile {
    /// Records the rows so far of a step that runs in batches. Such a step has no time of its own.
    pub fn count(&mut self, step: usize, rows: u64) {
        self.steps[step] = Measurement { runs: 1, rows, ..Measurement::default() };
    }

    pub fn show_workers(&mut self, step: usize, workers: Vec<String>) {
        self.steps[step].workers = workers;
    }

    pub fn watch(&self, step: usize, input: Input) -> Input {
        Box::new(ProfiledOperator { input, step, is_timed: self.is_timed, has_begun: false })
    }
}

struct ProfiledOperator {
    input: Input,
    step: usize,
    is_timed: bool,
    has_begun: bool,
}

impl Operator for ProfiledOperator {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        let start = self.is_timed.then(Instant::now);
        let found = self.input.next(ex)?;
        let time = start.map(|start| start.elapsed()).unwrap_or_default();
        if let Some(step) = ex.profile.as_mut().and_then(|profile| profile.steps.get_mut(self.step))
        {
            if !std::mem::replace(&mut self.has_begun, true) {
                step.runs += 1;
                step.until_first_row += time;
            }
            step.rows += u64::from(found);
            step.time += time;
        }
        Ok(found)
    }
}
