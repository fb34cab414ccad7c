//! Binding EXPLAIN.

use std::sync::Arc;
use std::time::Instant;

use pg_query::protobuf as ast;
use tarn_plan::{ExplainOptions, Program};
use tarn_types::{Error, Result, bail};

use crate::binder::Binder;
use crate::command::{Command, Executed};
use crate::parse::{child, contents, flag, literal, options};
use crate::query::needs_execution;

impl Binder<'_> {
    pub fn explain(&mut self, explain: &ast::ExplainStmt) -> Result<Command> {
        let mut chosen = ExplainOptions { costs: true, ..ExplainOptions::default() };
        let mut timing = None;
        let mut summary = None;
        for option in options(&explain.options) {
            match option? {
                ("analyze", option) => chosen.analyze = flag(option)?,
                ("costs", option) => chosen.costs = flag(option)?,
                ("verbose", option) => chosen.verbose = flag(option)?,
                ("timing", option) => timing = Some(flag(option)?),
                ("summary", option) => summary = Some(flag(option)?),
                // There are no shared buffers, and so none to count.
                ("buffers", option) => drop(flag(option)?),
                ("format", option) => chosen.is_json = is_json(&literal(child(&option.arg)?)?)?,
                (name @ ("settings" | "wal" | "memory" | "generic_plan" | "serialize"), option) => {
                    if !matches!(flag(option), Ok(false)) {
                        let name = name.to_uppercase();
                        return Err(Error::unsupported(format_args!("EXPLAIN {name}")));
                    }
                }
                (name, _) => bail!(SYNTAX_ERROR, "unrecognized EXPLAIN option \"{name}\""),
            }
        }
        if timing == Some(true) && !chosen.analyze {
            bail!(INVALID_PARAMETER_VALUE, "EXPLAIN option TIMING requires ANALYZE");
        }
        (chosen.timing, chosen.summary) =
            (timing.unwrap_or(chosen.analyze), summary.unwrap_or(chosen.analyze));
        if let Ok(execute) = contents!(child(&explain.query)?, ExecuteStmt) {
            return Ok(Command::Execute(execute.name.clone(), Executed::Explained(chosen)));
        }
        let began = Instant::now();
        if !chosen.analyze {
            self.signature.volatile_arguments = None;
        }
        let program = match self.inner_program(&explain.query) {
            Err(error) if !chosen.analyze && needs_execution(&error) => {
                chosen.is_unplanned = true;
                Arc::new(Program::of_slots(0))
            }
            program => program?,
        };
        chosen.planning_time = began.elapsed();
        Ok(Command::Explain { program, options: chosen })
    }
}

fn is_json(format: &str) -> Result<bool> {
    match format {
        "text" | "json" => Ok(format == "json"),
        "xml" | "yaml" => Err(Error::unsupported(format_args!("EXPLAIN in the format {format}"))),
        _ => bail!(
            INVALID_PARAMETER_VALUE,
            "unrecognized value for EXPLAIN option \"format\": \"{format}\""
        ),
    }
}
