//! `tarn sql`: a shell, and a runner of scripts.

mod console;
mod input;
mod interrupt;
mod table;

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::Args;
use tarn_sql::{Session, Splitter, TransactionStatus};
use tarn_types::{Error, Result, Severity, err, utf8};

use self::console::Console;
use self::input::{Input, Line};
use self::interrupt::Interrupt;
use crate::{FolderArguments, report};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    folder: FolderArguments,
    /// The database within the folder
    #[arg(short, long, value_name = "NAME", default_value = "postgres")]
    database: String,
    /// Run these statements as one transaction, and exit
    #[arg(short, long, value_name = "SQL", conflicts_with = "file")]
    command: Option<String>,
    /// Run this script up to its first error, and exit
    #[arg(short, long)]
    file: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let input = match &arguments.file {
        Some(path) => Input::file(path)?,
        None if arguments.command.is_none() && io::stdin().is_terminal() => Input::terminal()?,
        None => Input::stdin(),
    };
    let cluster = arguments.folder.open()?;
    let settings = [("application_name".to_owned(), "tarn sql".to_owned())];
    let session = cluster.connect_locally(&arguments.database, &settings)?;
    let console = Console::new(input, Interrupt::watch(session.handle())?);
    let mut shell = Shell { session, console };
    let outcome = match &arguments.command {
        Some(sql) => shell.execute(sql),
        None => shell.read_and_execute(&arguments.database),
    };
    drop(shell);
    outcome.and(cluster.close())
}

struct Shell {
    session: Session,
    console: Console,
}

impl Shell {
    /// At a terminal an error is reported and the shell goes on. A script ends at its first error.
    fn read_and_execute(&mut self, database: &str) -> Result<()> {
        let mut splitter = Splitter::default();
        loop {
            let prompt = self.prompt(database, &splitter);
            match self.step(&prompt, &mut splitter) {
                Ok(true) => {}
                Ok(false) => return Ok(()),
                Err(error) if !self.console.input.is_terminal() => return Err(self.locate(error)),
                Err(error) if error.severity == Severity::Fatal => return Err(error),
                Err(error) => {
                    report(&error);
                    splitter = Splitter::default();
                }
            }
        }
    }

    /// Reads a line and runs the statements that it completes. Returns whether to go on.
    fn step(&mut self, prompt: &str, splitter: &mut Splitter) -> Result<bool> {
        let is_terminal = self.console.input.is_terminal();
        let mut line = Vec::new();
        match self.console.input.read_line(prompt, &mut line)? {
            Line::Read if is_terminal => self.console.interrupt.clear(),
            Line::Read => {}
            Line::Abandoned => *splitter = Splitter::default(),
            Line::End => {
                if let Some(last) = splitter.unfinished().filter(|_| !is_terminal) {
                    self.execute(last)?;
                }
                return Ok(false);
            }
        }
        let line = utf8(&line)?;
        match line.trim() {
            _ if splitter.unfinished().is_some() => {}
            "\\q" | "quit" | "exit" => return Ok(false),
            command if command.starts_with('\\') => {
                return Err(err!(SYNTAX_ERROR, "invalid command {command}").with_hint(
                    "This shell knows only \\q. For more, use psql with `tarn serve`.",
                ));
            }
            _ => {}
        }
        splitter.push(line);
        while let Some(statement) = splitter.next_statement() {
            self.console.input.remember(statement)?;
            self.execute(statement)?;
        }
        Ok(true)
    }

    fn execute(&mut self, sql: &str) -> Result<()> {
        self.console.interrupt.check()?;
        let outcome = self.session.run(sql, &mut self.console);
        outcome.and(self.console.flush())
    }

    fn prompt(&self, database: &str, splitter: &Splitter) -> String {
        let progress = if splitter.unfinished().is_some() { '-' } else { '=' };
        let status = match self.session.status() {
            TransactionStatus::Idle => "",
            TransactionStatus::InTransaction => "*",
            TransactionStatus::Failed => "!",
        };
        format!("{database}{progress}{status}# ")
    }

    /// Adds how far the script had been read.
    fn locate(&self, mut error: Error) -> Error {
        let within = error.context.take().map(|context| context + "\n").unwrap_or_default();
        error.with_context(format!("{within}script, line {}", self.console.input.line_number()))
    }
}
