//! The extended protocol: Parse, Bind, Describe, Execute and Sync.
//!
//! The empty name is that of the unnamed statement or portal. Outside a transaction block, all
//! that comes before a Sync is one transaction.

use crate::cluster::CursorEntry;
use crate::cluster::StatementEntry;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;
use tarn_catalog::Oid;
use tarn_types::Env;

use tarn_bind::{Bound, Command, Motion, Signature};
use tarn_catalog::IntoSql;
use tarn_mvcc::Reservation;
use tarn_plan::{Column, Verb};
use tarn_types::{Error, Format, Result, Severity, SqlState, Type, Value, bail, err};

use super::perform::Output;
use super::transaction::Block;
use super::{Phase, Progress, Session};
use crate::client::Client;
use crate::cluster::start_of;
use crate::portal::{self, Portal, PortalLifetime, PortalState};
use crate::portal::{BufferedRows, Cursor};
use crate::transaction::{Context, Prepared};
use crate::utility::Tag;

/// The memory that a prepared statement takes besides its tree and its plan.
const STATEMENT_BYTES: usize = 1 << 10;

/// A prepared statement, as Parse or PREPARE leaves it.
pub(super) struct Parsed {
    pub text: Arc<str>,
    /// `None` if the text held no statement.
    pub prepared: Option<Arc<Prepared>>,
    /// The columns with the formats of the last Bind. A client seldom changes its formats.
    pub formatted: Option<Arc<[Column]>>,
    /// Set if only a volatile call can tell the statement's columns. Each Bind then prepares it
    /// anew.
    pub late: Option<Signature>,
    /// Named statements count against the memory budget, since a session can keep any number.
    _memory: Option<Reservation>,
    entry: Option<Arc<StatementEntry>>,
}

impl Parsed {
    pub fn new(text: Arc<str>, prepared: Option<Arc<Prepared>>, late: Option<Signature>) -> Parsed {
        Parsed { text, prepared, formatted: None, late, _memory: None, entry: None }
    }

    pub fn count_run(&self) {
        self.entry.iter().for_each(|entry| _ = entry.runs.fetch_add(1, Relaxed));
    }
}

impl Session {
    /// Prepares a statement. A parameter's type is inferred if its OID is zero or missing.
    pub fn parse(&mut self, statement: &str, sql: &str, parameter_oids: &[u32]) -> Result<()> {
        self.attempt(|session| {
            if statement.is_empty() {
                session.close_statement(statement);
            }
            let parsed = session.prepare(statement, sql, parameter_oids)?;
            session.keep_statement(statement, parsed, false)
        })
    }

    pub(super) fn keep_statement(
        &mut self,
        name: &str,
        mut parsed: Parsed,
        is_from_sql: bool,
    ) -> Result<()> {
        if self.statements.contains_key(name) {
            bail!(DUPLICATE_PSTATEMENT, "prepared statement \"{name}\" already exists");
        }
        if !name.is_empty() {
            let own = parsed.prepared.as_deref().map_or(parsed.text.len(), Prepared::bytes);
            let bytes = STATEMENT_BYTES + name.len() + own;
            parsed._memory =
                Some(self.connection.memory.reserve("the prepared statements", bytes)?);
            let prepared = parsed.prepared.as_deref();
            let columns = prepared.and_then(|prepared| prepared.columns.as_deref());
            parsed.entry = Some(self.connection.statements.add(StatementEntry {
                name: name.to_owned(),
                text: parsed.text.clone(),
                created: SystemTime::now(),
                parameter_types:
                    prepared.map_or(Vec::new(), |prepared| prepared.parameter_types.clone()),
                result_types:
                    columns.map(|columns| columns.iter().map(|column| column.ty).collect()),
                is_from_sql,
                runs: 0.into(),
            }));
        }
        self.statements.insert(name.into(), parsed);
        Ok(())
    }

    fn prepare(&mut self, name: &str, sql: &str, parameter_oids: &[u32]) -> Result<Parsed> {
        let mut statements = self.parse_text(sql)?;
        let text =
            statements.first().map_or_else(|| start_of(sql).into(), |first| first.text.clone());
        if statements.len() > 1 {
            bail!(SYNTAX_ERROR, "cannot insert multiple commands into a prepared statement");
        }
        let mut prepared = None;
        let mut late = None;
        if let Some(statement) = statements.pop() {
            let context = self.context_for(&statement)?;
            let types = parameter_oids.iter().map(|&oid| declared_type(&context, oid));
            let signature = Signature::of_client(types.collect::<Result<_>>()?);
            match Prepared::new(&context, statement, signature.clone()) {
                Err(error) if tarn_bind::needs_execution(&error) => late = Some(signature),
                outcome if name.is_empty() => prepared = Some(Arc::new(outcome?)),
                outcome => prepared = Some(Arc::new(outcome?.compacted())),
            }
        }
        Ok(Parsed::new(text, prepared, late))
    }

    /// Returns the statement that a Bind is to run, or `None` if the text held no statement.
    fn prepared_for_bind(&mut self, name: &str) -> Result<Option<Arc<Prepared>>> {
        let Parsed { text, prepared, late, .. } = self.parsed(name)?;
        let Some(signature) = late.clone() else { return Ok(prepared.clone()) };
        let statement = tarn_bind::parse_counted(text, &self.connection.memory)?.remove(0);
        let context = self.context_for(&statement)?;
        self.statements.get_mut(name).into_iter().for_each(|parsed| parsed.formatted = None);
        Ok(Some(Arc::new(Prepared::new(&context, statement, signature.executed())?)))
    }

    /// Makes a portal. Each list of formats is empty for text, has one format for all values, or
    /// has one for each value.
    pub fn bind(
        &mut self,
        portal: &str,
        statement: &str,
        parameter_formats: &[Format],
        parameters: &[Option<&[u8]>],
        result_formats: &[Format],
    ) -> Result<()> {
        self.attempt(|session| {
            let parsed = session.parsed(statement)?;
            parsed.count_run();
            let text = parsed.text.clone();
            session.start_statement(&text)?;
            let prepared = session.prepared_for_bind(statement)?;
            let types = prepared.as_ref().map_or(&[][..], |prepared| &prepared.parameter_types);
            check_counts(statement, types.len(), parameter_formats.len(), parameters.len())?;
            session.portals.vacate(portal)?;
            let reserve = || {
                let given: usize = parameters.iter().flatten().map(|value| value.len()).sum();
                let bytes = prepared.as_deref().map_or(0, Prepared::bytes);
                portal::reserve(&session.connection, portal.len() + given + bytes)
            };
            let _memory = (!portal.is_empty()).then(reserve).transpose()?;
            let (state, columns) = match prepared {
                None => (PortalState::Empty, None),
                Some(prepared) => {
                    let context = session.context_for(&prepared.statement)?;
                    let types = prepared.current_parameter_types(&context)?;
                    let values = read(portal, &types, parameter_formats, parameters, &context)?;
                    let mut bound = prepared.last_bound();
                    // The labels of an enum in the result must be today's.
                    if has_user_types(bound.columns.as_deref().unwrap_or_default()) {
                        bound = prepared.bound(&context)?;
                    }
                    let columns = session.format_columns(statement, &bound, result_formats)?;
                    (open(prepared, &bound, values, &context)?, columns)
                }
            };
            let lifetime = PortalLifetime::Transaction(session.portals.next_serial());
            let entry = (!portal.is_empty())
                .then(|| session.connection.cursors.add(CursorEntry::new(portal, text.clone())));
            session
                .portals
                .insert(portal, Portal { entry, text, columns, state, lifetime, _memory });
            Ok(())
        })
    }

    fn format_columns(
        &mut self,
        statement: &str,
        bound: &Bound,
        formats: &[Format],
    ) -> Result<Option<Arc<[Column]>>> {
        let Some(columns) = self.columns_of(bound) else { return Ok(None) };
        if formats.len() > 1 && formats.len() != columns.len() {
            let formats = formats.len();
            let columns = columns.len();
            bail!(
                PROTOCOL_VIOLATION,
                "bind message has {formats} result formats but query has {columns} columns"
            );
        }
        let fits = |columns: &&Arc<[Column]>| {
            columns.iter().enumerate().all(|(at, column)| column.format == format_at(formats, at))
        };
        if fits(&&columns) {
            return Ok(Some(columns));
        }
        let parsed = self.statements.get_mut(statement).ok_or_else(|| no_statement(statement))?;
        // The columns of a FETCH change with its cursor.
        if bound.columns.is_none()
            || has_user_types(&columns)
            || parsed.formatted.as_ref().filter(fits).is_none()
        {
            let format = |(at, column): (_, &Column)| Column {
                format: format_at(formats, at),
                ..column.clone()
            };
            parsed.formatted = Some(columns.iter().enumerate().map(format).collect());
        }
        Ok(parsed.formatted.clone())
    }

    /// Returns the types of a statement's parameters, and its columns if it returns rows.
    #[expect(clippy::type_complexity)]
    pub fn describe_statement(
        &mut self,
        statement: &str,
    ) -> Result<(Vec<Type>, Option<Arc<[Column]>>)> {
        self.attempt(|session| {
            if session.parsed(statement)?.late.is_some() {
                return Err(tarn_bind::not_executed());
            }
            let Some(prepared) = &session.parsed(statement)?.prepared else {
                return Ok((Vec::new(), None));
            };
            let columns = session.columns_of(&prepared.last_bound());
            Ok((prepared.parameter_types.clone(), session.describe(columns)?))
        })
    }

    /// Returns a portal's columns if it returns rows.
    pub fn describe_portal(&mut self, portal: &str) -> Result<Option<Arc<[Column]>>> {
        self.attempt(|session| {
            let columns = session.portal(portal, |portal| portal.columns.clone())?;
            session.describe(columns)
        })
    }

    /// A failed transaction can still describe the statements that end it, which have no columns.
    fn describe(&self, columns: Option<Arc<[Column]>>) -> Result<Option<Arc<[Column]>>> {
        columns.map(|columns| self.refuse_if_failed().map(|()| columns)).transpose()
    }

    /// Runs a portal until it has returned `max_rows` more rows, or to its end if that is zero.
    pub fn execute(
        &mut self,
        portal: &str,
        max_rows: u64,
        client: &mut dyn Client,
    ) -> Result<Progress> {
        let outcome = self.advance(portal, max_rows, client);
        if self.phase == Phase::InStatement {
            self.phase = Phase::BetweenStatements;
        }
        self.conclude(outcome, client)
    }

    fn advance(&mut self, name: &str, max_rows: u64, client: &mut dyn Client) -> Result<Progress> {
        let (text, columns) =
            self.portal(name, |portal| (portal.text.clone(), portal.columns.clone()))?;
        self.start_statement(&text)?;
        let unstarted = self.portal(name, |portal| match portal.state {
            PortalState::Empty => Some(PortalState::Empty),
            PortalState::Ready(..) => {
                Some(std::mem::replace(&mut portal.state, PortalState::Spent))
            }
            _ => None,
        })?;
        let tag = match unstarted {
            Some(PortalState::Empty) => return client.empty().map(|()| Progress::Done),
            Some(PortalState::Ready(prepared, parameters)) => {
                let context = &self.context_for(&prepared.statement)?;
                let bound = prepared.bound(context)?;
                // Only a SELECT can stop half way. Anything else runs to its end at once.
                let is_limited = max_rows > 0 && columns.is_some();
                let buffered = is_limited.then(|| BufferedRows::new(context));
                let shown = columns.as_deref().unwrap_or_default();
                let mut output = Output { client, context, columns: shown, buffered };
                // The portal of a procedure outlasts the transactions that the procedure ends.
                let is_call = matches!(bound.command, Command::Call(_));
                if is_call {
                    self.portal(name, |portal| portal.state = PortalState::Active(bound.clone()))?;
                }
                let tag = self.perform(&prepared, &bound, parameters, &mut output);
                if is_call {
                    self.portal(name, |portal| portal.state = PortalState::Spent)?;
                }
                let tag = tag?;
                if columns.is_some() {
                    let cursor = Cursor::finished(output.buffered);
                    self.portal(name, |portal| {
                        portal.state = PortalState::Open { cursor, bound, tag }
                    })?;
                }
                if is_limited { self.send_rows(name, max_rows, client)? } else { Some(tag) }
            }
            _ => self.send_rows(name, max_rows, client)?,
        };
        let Some(tag) = tag else {
            return self.send_notices(client).map(|()| Progress::Suspended);
        };
        if let Some(current) = &mut self.current {
            current.widen(Block::Implicit);
        }
        self.complete(&text, tag, client).map(|()| Progress::Done)
    }

    /// Sends the next rows of an open portal. Returns the command tag if the portal has come to its
    /// end.
    fn send_rows(
        &mut self,
        name: &str,
        max_rows: u64,
        client: &mut dyn Client,
    ) -> Result<Option<Tag>> {
        self.refuse_if_failed()?;
        let context = &self.current().context.clone();
        let columns = self.portal(name, |portal| portal.columns.clone())?;
        let columns = columns.as_deref().unwrap_or_default();
        let mut output = Output { client, context, columns, buffered: None };
        let limit = i64::try_from(max_rows).ok().filter(|&limit| limit > 0).unwrap_or(i64::MAX);
        self.portals.with_cursor(name, |cursor, tag| {
            let count = cursor.fetch(Motion::Over(limit), |row| output.row(row))?;
            Ok((count < limit.unsigned_abs()).then(|| tag.recounted(count)))
        })
    }

    pub fn close_statement(&mut self, statement: &str) {
        self.statements.remove(statement);
    }

    pub fn close_portal(&mut self, portal: &str) {
        self.portals.close(portal);
    }

    /// Ends a pipeline, and commits it unless it is inside a transaction block.
    pub fn sync(&mut self) -> Result<()> {
        let outcome = self.attempt(|session| match session.connection.backend.check().sql() {
            Err(error) if error.severity == Severity::Fatal => Err(error),
            // No statement is left to cancel.
            _ => session.commit_implicit(),
        });
        self.rest();
        outcome
    }

    pub(super) fn parsed(&self, statement: &str) -> Result<&Parsed> {
        self.statements.get(statement).ok_or_else(|| no_statement(statement))
    }

    fn portal<T>(&self, name: &str, look: impl FnOnce(&mut Portal) -> T) -> Result<T> {
        // A failed transaction closes its portals at once, so the failure is the better error for a
        // missing portal.
        let missing = || self.refuse_if_failed().and(Err(portal::missing("portal", name)));
        self.portals.with(name, look).map_or_else(missing, Ok)
    }
}

/// Starts a SELECT, which takes its snapshot here. Any other statement waits for Execute.
fn open(
    prepared: Arc<Prepared>,
    last_bound: &Bound,
    parameters: Vec<Value>,
    context: &Arc<Context>,
) -> Result<PortalState> {
    if !matches!(&last_bound.command, Command::Query(program) if !program.changes_rows()) {
        return Ok(PortalState::Ready(prepared, parameters));
    }
    let bound = prepared.bound(context)?;
    let cursor = Cursor::new(prepared.start(&bound, context, parameters, None)?, Some(false));
    Ok(PortalState::Open { cursor, bound, tag: Tag::of_verb(Verb::Select, 0) })
}

pub(super) fn has_user_types(columns: &[Column]) -> bool {
    columns.iter().any(|column| !column.ty.is_built_in())
}

fn declared_type(context: &Context, oid: u32) -> Result<Option<Type>> {
    if oid == 0 || oid == Type::UNKNOWN.oid() {
        return Ok(None);
    }
    let unsupported = || Error::unsupported(format_args!("a parameter of the type with OID {oid}"));
    context.catalog().type_with(Oid(oid))?.map(Some).ok_or_else(unsupported)
}

fn check_counts(statement: &str, required: usize, formats: usize, given: usize) -> Result<()> {
    if formats > 1 && formats != given {
        bail!(
            PROTOCOL_VIOLATION,
            "bind message has {formats} parameter formats but {given} parameters"
        );
    }
    if given != required {
        bail!(
            PROTOCOL_VIOLATION,
            "bind message supplies {given} parameters, but prepared statement \"{statement}\" \
             requires {required}"
        );
    }
    Ok(())
}

/// Turns the parameters of a Bind into values.
pub(super) fn read(
    portal: &str,
    types: &[Type],
    formats: &[Format],
    parameters: &[Option<&[u8]>],
    context: &Context,
) -> Result<Vec<Value>> {
    let mut values = Vec::with_capacity(types.len());
    for (at, (ty, bytes)) in types.iter().zip(parameters).enumerate() {
        let value = match (bytes, format_at(formats, at)) {
            (None, _) => Ok(Value::Null),
            (Some(bytes), Format::Text) if !bytes.is_ascii() => context
                .client_encoding()
                .decode(bytes)
                .and_then(|text| ty.read(text.as_bytes(), Format::Text, context)),
            (Some(bytes), format) => ty.read(bytes, format, context),
        };
        values.push(value.map_err(|error| about_parameter(error, portal, at + 1))?);
    }
    Ok(values)
}

fn about_parameter(mut error: Error, portal: &str, number: usize) -> Error {
    if error.code == SqlState::INVALID_BINARY_REPRESENTATION {
        error.message += &format!(" in bind parameter {number}");
    }
    error.with_context(match portal {
        "" => format!("unnamed portal parameter ${number}"),
        _ => format!("portal \"{portal}\" parameter ${number}"),
    })
}

fn format_at(formats: &[Format], at: usize) -> Format {
    formats.get(at).or(formats.first()).copied().unwrap_or(Format::Text)
}

pub(super) fn no_statement(name: &str) -> Error {
    let error = match name {
        "" => err!(UNDEFINED_PSTATEMENT, "unnamed prepared statement does not exist"),
        _ => err!(UNDEFINED_PSTATEMENT, "prepared statement \"{name}\" does not exist"),
    };
    error.with_routine("FetchPreparedStatement")
}
