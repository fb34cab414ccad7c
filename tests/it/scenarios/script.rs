//! Reads a scenario file.

pub struct Scenario {
    pub title: String,
    /// The name and the value of the variable that the title sets.
    pub variable: Option<(String, String)>,
    pub steps: Vec<Step>,
}

#[derive(Clone)]
pub struct Step {
    pub line: usize,
    pub action: Action,
    pub expectations: Vec<Expectation>,
}

#[derive(Clone)]
pub enum Action {
    Send { who: String, sql: String, wait: Wait },
    Resume(String),
    Disconnect(String),
    StayOutside(String),
    Sleep(f64),
    MakeFolder(String),
}

/// What to wait for after sending a statement.
#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    Reply,
    Blocks,
    Background,
}

/// Each holds the rest of its line, in which variables are not expanded yet.
#[derive(Clone)]
pub enum Expectation {
    Row(String),
    NoRows,
    Columns(String),
    Tag(String),
    Error(String),
    Save(String),
}

/// An error starts with its line number.
pub fn parse(text: &str) -> Result<Vec<Scenario>, String> {
    let mut opening = Vec::new();
    let mut sections: Vec<(&str, Vec<Step>)> = Vec::new();
    for (line, text) in (1..).zip(text.lines()) {
        let content = text.trim();
        if content.is_empty() || content.starts_with('#') {
            continue;
        }
        if let Some(title) = text.strip_prefix("== ") {
            sections.push((title.trim(), Vec::new()));
            continue;
        }
        let steps = sections.last_mut().map_or(&mut opening, |(_, steps)| steps);
        let understood = if text.starts_with(char::is_whitespace) {
            steps.last_mut().and_then(|step| extend(step, content))
        } else {
            action(content).map(|action| steps.push(Step { line, action, expectations: vec![] }))
        };
        understood.ok_or_else(|| format!("{line}: cannot understand `{content}` here"))?;
    }
    if sections.is_empty() {
        sections.push(("the whole file", std::mem::take(&mut opening)));
    }

    let mut scenarios = Vec::new();
    for (title, steps) in sections {
        if steps.is_empty() {
            return Err(format!("1: `{title}` has no steps"));
        }
        scenarios.extend(variants(title).into_iter().map(|(title, variable)| Scenario {
            title,
            variable,
            steps: [&opening[..], &steps[..]].concat(),
        }));
    }
    Ok(scenarios)
}

/// Expands a title that ends in `[name: A, B]`.
fn variants(title: &str) -> Vec<(String, Option<(String, String)>)> {
    let expanded = title.strip_suffix(']').and_then(|title| {
        let (title, list) = title.rsplit_once(" [")?;
        let (name, values) = list.split_once(": ")?;
        let variant =
            |value: &str| (format!("{title} [{value}]"), Some((name.into(), value.into())));
        Some(values.split(", ").map(variant).collect())
    });
    expanded.unwrap_or_else(|| vec![(title.to_owned(), None)])
}

fn action(line: &str) -> Option<Action> {
    let (first, rest) = line.split_once(' ')?;
    if let Some(who) = first.strip_suffix('>') {
        return Some(Action::Send { who: who.into(), sql: rest.trim().into(), wait: Wait::Reply });
    }
    match (first, rest) {
        (who, "resumes") => Some(Action::Resume(who.into())),
        (who, "disconnects") => Some(Action::Disconnect(who.into())),
        (who, "stays outside") => Some(Action::StayOutside(who.into())),
        ("sleep", seconds) => seconds.parse().ok().map(Action::Sleep),
        ("mkdir", name) => Some(Action::MakeFolder(name.into())),
        _ => None,
    }
}

/// Adds an indented line to the step above it.
fn extend(step: &mut Step, line: &str) -> Option<()> {
    let is_bare = step.expectations.is_empty();
    let Action::Send { sql, wait: wait @ Wait::Reply, .. } = &mut step.action else {
        let expectation = expectation(line).filter(|_| matches!(step.action, Action::Resume(_)));
        return expectation.map(|expectation| step.expectations.push(expectation));
    };
    match (line, line.strip_prefix('>')) {
        (_, Some(more)) if is_bare => sql.extend(["\n", more]),
        ("blocks", _) if is_bare => *wait = Wait::Blocks,
        ("background", _) if is_bare => *wait = Wait::Background,
        _ => step.expectations.push(expectation(line)?),
    }
    Some(())
}

fn expectation(line: &str) -> Option<Expectation> {
    if let Some(row) = line.strip_prefix('|') {
        return Some(Expectation::Row(row.into()));
    }
    match line.split_once(' ')? {
        ("no", "rows") => Some(Expectation::NoRows),
        ("columns", columns) => Some(Expectation::Columns(columns.into())),
        ("tag", tag) => Some(Expectation::Tag(tag.into())),
        ("error", error) => Some(Expectation::Error(error.into())),
        ("save", names) => Some(Expectation::Save(names.into())),
        _ => None,
    }
}

#[test]
fn a_misplaced_line_is_an_error() {
    for (script, line) in [
        ("  tag BEGIN", 1),
        ("ann> SELECT 1\n  rows 1", 2),
        ("ann> SELECT 1\n  blocks\n  | 1", 3),
        ("ann> SELECT 1\n  | 1\n  > + 1", 3),
        ("sleep 1\n  no rows", 2),
        ("ann> SELECT 1\n== empty", 1),
    ] {
        assert!(parse(script).err().unwrap().starts_with(&format!("{line}: ")), "{script}");
    }
}
