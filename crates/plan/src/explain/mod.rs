//! EXPLAIN: a plan in PostgreSQL's layout and, where the steps are alike, its words.

mod expr;
mod step;

use std::time::Duration;

use serde_json::json;
use tarn_types::{Env, Error, Result, Value};

use crate::stack::check_stack;
use crate::tree::{Estimate, Plan, Program, Step};

#[derive(Clone, Copy, Default)]
pub struct ExplainOptions {
    pub analyze: bool,
    pub costs: bool,
    pub timing: bool,
    pub summary: bool,
    pub verbose: bool,
    pub is_json: bool,
    pub planning_time: Duration,
    /// Whether the plan depends on a volatile call, which has not been made.
    pub is_unplanned: bool,
}

struct Explainer<'a> {
    env: &'a dyn Env,
    program: &'a Program,
    options: ExplainOptions,
    /// By the number of the step, if the program has run.
    measurements: Vec<Measurement>,
    /// Whether columns need the names of their tables.
    qualify: bool,
}

/// One step, in words.
#[derive(Default)]
struct ExplainNode {
    /// The line above a subquery's root.
    heading: Option<String>,
    title: String,
    /// What the title is made of, for JSON.
    facts: Vec<(&'static str, String)>,
    details: Vec<(&'static str, String)>,
    estimate: Estimate,
    measurement: Option<Measurement>,
    inputs: Vec<ExplainNode>,
}

/// What running a program under EXPLAIN ANALYZE has shown.
pub struct Analysis {
    /// By the number of the step.
    pub steps: Vec<Measurement>,
    pub time: Duration,
}

/// Over all the runs of one step. The time includes that of its inputs.
#[derive(Clone, Default)]
pub struct Measurement {
    pub runs: u64,
    pub rows: u64,
    pub until_first_row: Duration,
    pub time: Duration,
    /// What each worker did for the step.
    pub workers: Vec<String>,
}

/// Returns the lines that describe a program.
pub fn explain(
    env: &dyn Env,
    program: &Program,
    options: ExplainOptions,
    analysis: Option<Analysis>,
) -> Result<Vec<Value>> {
    let mut times = vec![("Planning Time", options.planning_time)];
    times.extend(analysis.as_ref().map(|analysis| ("Execution Time", analysis.time)));
    times.retain(|_| options.summary);
    let measurements = analysis.map(|analysis| analysis.steps).unwrap_or_default();
    let steps = program.queries().flat_map(|query| query.plan.steps());
    let scans = steps.filter(|step| matches!(step, Step::Scan(_) | Step::System(_))).count();
    let qualify = scans > 1 || options.verbose;
    let explainer = Explainer { env, program, options, measurements, qualify };
    let root = explainer.root()?;
    if options.is_json {
        let mut report = json!({ "Plan": explainer.json(&root)? });
        times.into_iter().for_each(|(name, time)| report[name] = milliseconds(time, 1).into());
        let text = serde_json::to_string_pretty(&[report]);
        return Ok(vec![text.map_err(|error| Error::internal(error.to_string()))?.into()]);
    }
    let mut lines = Vec::new();
    explainer.write(&root, None, &mut lines)?;
    lines.extend(
        times.iter().map(|(name, time)| format!("{name}: {:.3} ms", milliseconds(*time, 1))),
    );
    Ok(lines.into_iter().map(Value::from).collect())
}

/// Returns the time of one of several runs.
fn milliseconds(total: Duration, runs: u64) -> f64 {
    (total.as_micros() as f64 / runs.max(1) as f64).round() / 1000.0
}

impl Explainer<'_> {
    fn root(&self) -> Result<ExplainNode> {
        if self.options.is_unplanned {
            return Ok(ExplainNode {
                title: "Planned When Executed".into(),
                ..ExplainNode::default()
            });
        }
        let program = self.program;
        let mut root = self.node(&program.query.plan)?;
        if self.options.verbose {
            root.details.insert(0, ("Output", self.list(&program.query.outputs, ", ")?));
        }
        let mut headings = vec![None; program.subqueries.len()];
        let writes = program.writes.iter().map(|(index, _)| *index);
        for index in program.queries().flat_map(|query| query.subqueries()).chain(writes) {
            headings[index] = Some(format!("SubPlan {}", index + 1));
        }
        for step in program.queries().flat_map(|query| query.plan.steps()) {
            if let Step::CteScan(scan) = step {
                headings[scan.index] = Some(format!("CTE {}", scan.name));
            }
        }
        for (query, heading) in
            program.subqueries.iter().zip(headings).filter(|pair| pair.1.is_some())
        {
            root.inputs.push(ExplainNode { heading, ..self.node(&query.plan)? });
        }
        Ok(root)
    }

    fn node(&self, plan: &Plan) -> Result<ExplainNode> {
        check_stack()?;
        let measurement = self.measurements.get(plan.number).cloned();
        let workers =
            measurement.as_ref().map(|measured| measured.workers.join("; ")).unwrap_or_default();
        let mut node = match &plan.step {
            Step::Compute(_) | Step::With(_) => return self.node(&plan.inputs[0]),
            step => ExplainNode { estimate: plan.estimate, measurement, ..self.step(step)? },
        };
        node.details.push(("Workers", workers));
        node.details.retain(|(_, text)| !text.is_empty());
        for input in &plan.inputs {
            if !matches!((&plan.step, &input.step), (Step::Expand(_), Step::Values(values)) if values.slots.is_empty())
            {
                node.inputs.push(self.node(input)?);
            }
        }
        Ok(node)
    }

    /// `arrow` is the column of the step's arrow. The root has none.
    fn write(
        &self,
        node: &ExplainNode,
        mut arrow: Option<usize>,
        lines: &mut Vec<String>,
    ) -> Result<()> {
        check_stack()?;
        if let (Some(heading), Some(arrow)) = (&node.heading, &mut arrow) {
            lines.push(" ".repeat(*arrow) + heading);
            *arrow += 2;
        }
        let mut line =
            arrow.map_or(String::new(), |arrow| " ".repeat(arrow) + "->  ") + &node.title;
        if self.options.costs {
            line += &format!("  (cost={:.2} rows={:.0})", node.estimate.cost, node.estimate.rows);
        }
        match node.measurement {
            None => {}
            Some(Measurement { runs: 0, .. }) => line += " (never executed)",
            Some(Measurement { runs, rows, until_first_row, time, .. }) => {
                let [first, all] = [until_first_row, time].map(|total| milliseconds(total, runs));
                let time = if self.options.timing {
                    format!("time={first:.3}..{all:.3} ")
                } else {
                    String::new()
                };
                line +=
                    &format!(" (actual {time}rows={:.2} loops={runs})", rows as f64 / runs as f64);
            }
        }
        lines.push(line);
        let indent = arrow.map_or(2, |arrow| arrow + 6);
        lines.extend(
            node.details.iter().map(|(name, text)| format!("{:indent$}{name}: {text}", "")),
        );
        node.inputs.iter().try_for_each(|input| self.write(input, Some(indent), lines))
    }

    fn json(&self, node: &ExplainNode) -> Result<serde_json::Value> {
        check_stack()?;
        let mut object = json!({ "Node Type": node.title });
        for (name, text) in node.facts.iter().chain(&node.details) {
            object[name] = text.as_str().into();
        }
        if let Some(heading) = &node.heading {
            object["Subplan Name"] = heading.as_str().into();
        }
        if self.options.costs {
            object["Total Cost"] = ((node.estimate.cost * 100.0).round() / 100.0).into();
            object["Plan Rows"] = (node.estimate.rows.round() as u64).into();
        }
        if let Some(Measurement { runs, rows, until_first_row, time, .. }) = node.measurement {
            object["Actual Rows"] = (rows as f64 / runs.max(1) as f64).into();
            object["Actual Loops"] = runs.into();
            if self.options.timing {
                object["Actual Startup Time"] = milliseconds(until_first_row, runs).into();
                object["Actual Total Time"] = milliseconds(time, runs).into();
            }
        }
        if !node.inputs.is_empty() {
            object["Plans"] =
                node.inputs.iter().map(|input| self.json(input)).collect::<Result<_>>()?;
        }
        Ok(object)
    }
}
