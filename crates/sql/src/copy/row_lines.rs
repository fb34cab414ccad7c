//! The line that each loaded row came from. A large load finds a duplicate key only at its end.

use crate::table::RowId;

/// Runs of rows whose ids and lines both rise by one. A plain file that is loaded alone has one run.
#[derive(Default)]
pub(super) struct RowLines(Vec<Run>);

struct Run {
    first_row: u64,
    first_line: u64,
    rows: u64,
}

/// Later rows get no line, so that a load's memory does not grow with its size.
const RUNS_MAX: usize = 1 << 18;

impl RowLines {
    /// The ids must rise.
    pub fn push(&mut self, RowId(row): RowId, line: u64) {
        if let Some(run) = self.0.last_mut()
            && (run.first_row + run.rows, run.first_line + run.rows) == (row, line)
        {
            run.rows += 1;
        } else if self.0.len() < RUNS_MAX {
            self.0.push(Run { first_row: row, first_line: line, rows: 1 });
        }
    }

    pub fn line_of(&self, RowId(row): RowId) -> Option<u64> {
        let run = self.0[..self.0.partition_point(|run| run.first_row <= row)].last()?;
        (row - run.first_row < run.rows).then(|| run.first_line + (row - run.first_row))
    }
}
