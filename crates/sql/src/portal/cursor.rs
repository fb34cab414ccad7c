//! A position in the rows of a statement.
//!
//! The executor runs only forward, and so does a cursor until it is first asked to go back. The
//! cursor then starts the program again, on the same view, and buffers every row from there on.

use tarn_bind::Motion;
use tarn_plan::{Program, Query};
use tarn_types::{Result, Value, err};

use crate::exec::{Execution, RowStore, Running};
use crate::transaction::Context;

pub(crate) struct Cursor {
    /// The running program. `None` once it has run out, unless the cursor may have to run it again.
    source: Option<Running>,
    scrolls: bool,
    /// Zero before the first row, and one more than the number of rows after the last.
    position: u64,
    /// The number of rows, once the end has been met.
    length: Option<u64>,
    /// The row that the cursor is on, if it is on one.
    row: Vec<Value>,
    buffered: Option<BufferedRows>,
    /// Whether it has been made ready to outlive its transaction.
    is_held: bool,
}

/// The rows that a cursor holds.
pub(crate) struct BufferedRows {
    /// How many rows came before the first buffered row.
    skipped: u64,
    rows: RowStore,
}

impl BufferedRows {
    pub fn new(context: &Context) -> BufferedRows {
        BufferedRows {
            skipped: 0,
            rows: RowStore::new(&context.connection, "the rows of a cursor"),
        }
    }

    pub fn push(&mut self, row: &[Value]) -> Result<()> {
        self.rows.push(row.iter().cloned())
    }
}

impl Cursor {
    /// Makes a cursor over a program that has not started. `scroll` is DECLARE's SCROLL or NO
    /// SCROLL, if given.
    pub fn new(execution: Execution, scroll: Option<bool>) -> Cursor {
        Cursor {
            scrolls: scroll.unwrap_or_else(|| can_repeat(&execution.program)),
            buffered: (scroll == Some(true)).then(|| BufferedRows::new(&execution.context)),
            source: Some(Running::new(execution)),
            position: 0,
            length: None,
            row: Vec::new(),
            is_held: false,
        }
    }

    /// Makes a cursor over the rows of a statement that has run to its end.
    pub fn finished(buffered: Option<BufferedRows>) -> Cursor {
        let length = Some(buffered.as_ref().map_or(0, |buffered| buffered.rows.len() as u64));
        Cursor {
            source: None,
            scrolls: false,
            position: 0,
            length,
            row: Vec::new(),
            buffered,
            is_held: false,
        }
    }

    /// Returns whether the cursor still reads its tables, through its snapshot.
    pub fn is_reading(&self) -> bool {
        self.source.is_some()
    }

    pub fn is_held(&self) -> bool {
        self.is_held
    }

    /// Buffers all the rows that can still be asked for, so that the cursor can outlive its
    /// transaction.
    pub fn materialize(&mut self) -> Result<()> {
        self.is_held = true;
        self.start_buffering();
        self.read_to(u64::MAX)?;
        self.buffered.as_mut().map_or(Ok(()), |buffered| buffered.rows.set_aside())
    }

    /// Moves as FETCH does. Passes each fetched row to `found`, and returns how many there were.
    pub fn fetch(
        &mut self,
        motion: Motion,
        mut found: impl FnMut(&[Value]) -> Result<()>,
    ) -> Result<u64> {
        let target = match motion {
            Motion::Over(0) | Motion::Relative(0) if !self.is_on_row() => return Ok(0),
            Motion::Over(0) => self.position,
            Motion::Over(distance) => {
                let mut count = 0;
                while count < distance.unsigned_abs()
                    && self.seek(self.position.saturating_add_signed(distance.signum()))?
                {
                    found(self.row())?;
                    count += 1;
                }
                return Ok(count);
            }
            Motion::Relative(distance) => self.position.saturating_add_signed(distance),
            Motion::Absolute(0) if self.position == 0 => return Ok(0),
            Motion::Absolute(number @ 0..) => number.unsigned_abs(),
            Motion::Absolute(from_end) => {
                self.seek(u64::MAX)?;
                self.position.saturating_add_signed(from_end)
            }
        };
        if !self.seek(target)? {
            return Ok(0);
        }
        found(self.row()).map(|()| 1)
    }

    /// Moves as MOVE does, which unlike FETCH need not go back to count the current row.
    pub fn skip(&mut self, motion: Motion) -> Result<u64> {
        match motion {
            Motion::Over(0) | Motion::Relative(0) => Ok(self.is_on_row().into()),
            // Any cursor may be rewound before it has moved.
            Motion::Over(distance) if distance == -i64::MAX && self.position == 0 => Ok(0),
            _ => self.fetch(motion, |_| Ok(())),
        }
    }

    /// Goes to a position, or to the end if that comes first. Returns whether there is a row.
    fn seek(&mut self, target: u64) -> Result<bool> {
        if target <= self.position {
            if !self.scrolls {
                return Err(err!(OBJECT_NOT_IN_PREREQUISITE_STATE, "cursor can only scan forward")
                    .with_hint("Declare it with SCROLL option to enable backward scan."));
            }
            self.start_buffering();
        }
        self.read_to(target)?;
        self.position = self.length.map_or(target, |length| target.min(length + 1));
        let is_on_row = self.is_on_row();
        if let Some(BufferedRows { skipped, rows }) = self.buffered.as_mut().filter(|_| is_on_row) {
            rows.row((self.position - *skipped - 1) as usize)?.clone_into(&mut self.row);
        }
        Ok(is_on_row)
    }

    fn start_buffering(&mut self) {
        let (Some(source), None) = (&mut self.source, &self.buffered) else { return };
        if self.scrolls {
            source.restart();
        }
        self.buffered = Some(BufferedRows {
            skipped: source.count,
            ..BufferedRows::new(&source.execution.context)
        });
    }

    /// Runs the source until it has given `count` rows, or all that it has.
    fn read_to(&mut self, count: u64) -> Result<()> {
        let mut ahead = Vec::new();
        while let Some(source) = self.source.as_mut().filter(|source| source.count < count) {
            let row = if self.buffered.is_some() { &mut ahead } else { &mut self.row };
            if !source.next(row)? {
                self.length = Some(source.count);
                if self.buffered.is_some() || !self.scrolls {
                    self.source = None;
                }
                break;
            }
            if let Some(buffered) = &mut self.buffered {
                buffered.rows.push(ahead.drain(..))?;
            }
        }
        Ok(())
    }

    fn is_on_row(&self) -> bool {
        self.position > 0 && self.length.is_none_or(|length| self.position <= length)
    }

    /// Returns the row that the last `seek` found.
    fn row(&self) -> &[Value] {
        &self.row
    }
}

/// Returns whether a second run would give the same rows and do nothing else.
fn can_repeat(program: &Program) -> bool {
    program.locks_rows.is_none() && !program.queries().any(Query::is_volatile)
}
