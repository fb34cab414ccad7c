//! Where the shell's lines come from. Statements and COPY data share one source.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use tarn_types::{Result, Severity};

use crate::could_not;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Input {
    source: Source,
    line_number: u64,
}

enum Source {
    Terminal(Box<DefaultEditor>),
    Script(Box<dyn BufRead>),
}

pub enum Line {
    Read,
    /// The user pressed Ctrl-C.
    Abandoned,
    End,
}

impl Input {
    pub fn terminal() -> Result<Self> {
        let editor = DefaultEditor::new().map_err(could_not("set up the terminal"))?;
        Ok(Self::new(Source::Terminal(Box::new(editor))))
    }

    pub fn file(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(could_not(&format!("open {}", path.display())))?;
        Ok(Self::new(Source::Script(Box::new(BufReader::new(file)))))
    }

    pub fn stdin() -> Self {
        Self::new(Source::Script(Box::new(io::stdin().lock())))
    }

    fn new(source: Source) -> Self {
        Self { source, line_number: 0 }
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self.source, Source::Terminal(_))
    }

    pub fn line_number(&self) -> u64 {
        self.line_number
    }

    /// Appends the next line, with its ending.
    pub fn read_line(&mut self, prompt: &str, buffer: &mut Vec<u8>) -> Result<Line> {
        match &mut self.source {
            Source::Terminal(editor) => match editor.readline(prompt) {
                Ok(line) => buffer.extend(line.bytes().chain([b'\n'])),
                Err(ReadlineError::Interrupted) => return Ok(Line::Abandoned),
                Err(ReadlineError::Eof) => return Ok(Line::End),
                Err(error) => {
                    return Err(could_not("read a line")(error).with_severity(Severity::Fatal));
                }
            },
            Source::Script(script) => {
                if script.read_until(b'\n', buffer).map_err(could_not("read the script"))? == 0 {
                    return Ok(Line::End);
                }
                if self.line_number == 0 && buffer.starts_with(BYTE_ORDER_MARK) {
                    buffer.drain(..BYTE_ORDER_MARK.len());
                }
            }
        }
        self.line_number += 1;
        Ok(Line::Read)
    }

    /// Adds a whole statement to the terminal's history.
    pub fn remember(&mut self, statement: &str) -> Result<()> {
        if let Source::Terminal(editor) = &mut self.source {
            editor.add_history_entry(statement).map_err(could_not("add to the history"))?;
        }
        Ok(())
    }
}
