//! Reading quoted literals whose value depends on the moment or on the session's settings.
//!
//! Such a literal keeps the meaning that it had when its definition was created, or its statement
//! prepared. Stored SQL is never read by the settings of the session that binds it: a literal that
//! its record lacks is read by the defaults.

use std::sync::Arc;

use tarn_catalog::{Dependency, Oid, Resolutions};
use tarn_plan::{Expr, Op};
use tarn_types::{Cast, Coercion, Env, Neutral, Result, Type, Value, bail, row};

use crate::binder::{BindMode, Binder, NameResolution, add};

/// What the value of a literal depends on, besides its text.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LiteralDependency {
    Fixed,
    /// `DateStyle`, `TimeZone` and the clock.
    DateTime,
    /// `IntervalStyle`.
    Interval,
    /// The search path and the catalog, which has users' types.
    Name,
}

impl LiteralDependency {
    fn of(ty: Type) -> LiteralDependency {
        let base = ty.innermost();
        match base.category() {
            'D' => LiteralDependency::DateTime,
            'T' => LiteralDependency::Interval,
            'C' | 'E' => LiteralDependency::Name,
            _ if base.is_named_oid() && base != Type::REGCONFIG => LiteralDependency::Name,
            _ => LiteralDependency::Fixed,
        }
    }
}

impl Binder<'_> {
    /// Gives a type to a quoted literal, which is a constant of the type `unknown`.
    pub fn literal(&mut self, quoted: &Expr, ty: Type, typmod: i32) -> Result<Expr> {
        let text = quoted.as_const().map_or(Ok(""), Value::as_str)?;
        let value = self.read_literal(text, ty, typmod)?;
        match LiteralDependency::of(ty) {
            _ if !self.mode.shows() => {}
            LiteralDependency::Fixed => {}
            LiteralDependency::Name => self.respell(quoted, ty.to_text(&value, self.env)?),
            LiteralDependency::DateTime | LiteralDependency::Interval => {
                self.respell(quoted, ty.to_text(&value, &Neutral)?)
            }
        }
        Ok(Expr::constant(value, ty))
    }

    /// Makes a `timestamptz` of the point `'time:..'`, so that the point keeps its meaning as any
    /// such literal does.
    pub fn time_point(&mut self, point: Expr) -> Result<Expr> {
        let (Op::Const(Value::Text(text)), Type::UNKNOWN | Type::TEXT) = (&point.op, point.ty)
        else {
            return Ok(point);
        };
        let time =
            text.strip_prefix("time:").map(|time| self.read_literal(time, Type::TIMESTAMPTZ, -1));
        // An error in any other point is reported when the point is opened.
        let Some(Ok(time)) = time else { return Ok(point) };
        if self.mode.shows() {
            self.respell(&point, format!("time:{}", Type::TIMESTAMPTZ.to_text(&time, &Neutral)?));
        }
        Ok(Expr::constant(time, Type::TIMESTAMPTZ))
    }

    fn read_literal(&mut self, text: &str, ty: Type, typmod: i32) -> Result<Value> {
        // A label cannot follow its column to another type: its text may be one that it no longer has.
        if self.mode.pins_literals()
            && let NameResolution::Recorded(resolutions) = &self.names
        {
            let types = || {
                resolutions
                    .literals
                    .iter()
                    .filter(|literal| literal.0 == text)
                    .map(|literal| literal.1)
            };
            if let Some(old) = types().find(|old| !old.is_built_in())
                && !types().any(|old| old.is_version_of(ty))
            {
                bail!(UNDEFINED_FUNCTION, "operator does not exist: {ty} = {old}");
            }
        }
        match &mut self.names {
            _ if LiteralDependency::of(ty) == LiteralDependency::Fixed => {
                ty.parse_for(text, typmod, self.env)
            }
            NameResolution::Current | NameResolution::BuiltIn => {
                self.statement_literal(text, ty, typmod)
            }
            NameResolution::Recording(resolutions) => {
                let value = ty.parse_for(text, typmod, self.env)?;
                record(resolutions, (text, ty, typmod), &value);
                let named = if ty == Type::REGTYPE {
                    self.env.catalog().element_or_type(Oid::of(&value)?)?.map(|found| found.oid)
                } else {
                    Oid::of_user_type(ty)
                };
                if let Some(oid) = named {
                    self.depend_on(Dependency::Type(oid))?;
                }
                ty.composites().into_iter().try_for_each(|row| self.note_all_members(row))?;
                if ty == Type::REGCLASS {
                    self.depend_on_named(Oid::of(&value)?, text)?;
                }
                Ok(value)
            }
            NameResolution::Recorded(resolutions) => {
                let resolutions = resolutions.clone();
                self.stored_literal(&resolutions, text, ty, typmod)
            }
        }
    }

    /// As in PostgreSQL, the names in a prepared statement follow the search path.
    fn statement_literal(&mut self, text: &str, ty: Type, typmod: i32) -> Result<Value> {
        let env = self.env;
        if LiteralDependency::of(ty) == LiteralDependency::Name {
            return ty.parse_for(text, typmod, env);
        }
        if !self.signature.is_open {
            // A quoted body is text that each call reads anew, though its plan is kept.
            let impure_calls = env.impure_calls();
            let value = ty.parse_for(text, typmod, env)?;
            self.draft.reads_clock |=
                self.signature.function.is_some() && env.impure_calls() != impure_calls;
            return Ok(value);
        }
        let key = (text.to_owned(), ty, typmod);
        if let Some(value) = self.signature.literals.get(&key) {
            return Ok(value.clone());
        }
        let value = ty.parse_for(text, typmod, env)?;
        Arc::make_mut(&mut self.signature.literals).insert(key, value.clone());
        Ok(value)
    }

    fn stored_literal(
        &mut self,
        resolutions: &Resolutions,
        text: &str,
        ty: Type,
        typmod: i32,
    ) -> Result<Value> {
        let same_text = || resolutions.literals.iter().filter(|literal| literal.0 == text);
        if let Some((.., stored)) = same_text().find(|literal| literal.1.is_version_of(ty)) {
            return decode(stored);
        }
        match LiteralDependency::of(ty) {
            LiteralDependency::Interval => {
                let mut intervals = resolutions.intervals.iter();
                let found =
                    intervals.find(|entry| (&*entry.0, entry.1, entry.2) == (text, ty, typmod));
                return found.map_or_else(
                    || ty.parse_for(text, typmod, &Neutral),
                    |entry| decode(&entry.3),
                );
            }
            LiteralDependency::Name if !self.mode.pins_literals() => {
                return ty.parse(text, self.env);
            }
            _ => {}
        }
        // A column has changed its type. The literal follows it as the column's values did.
        let env: &dyn Env = if self.mode.pins_literals() { self.env } else { &Neutral };
        let convertible = same_text().find_map(|(_, from, stored)| {
            Some((Cast::find(*from, ty, Coercion::Assignment)?, stored))
        });
        let value = match convertible {
            Some((cast, stored)) => cast.apply(decode(stored)?, env)?,
            None => ty.parse_for(text, typmod, env)?,
        };
        if let BindMode::PinLiterals(unpinned) = &mut self.mode {
            record(unpinned, (text, ty, typmod), &value);
        }
        Ok(value)
    }

    fn depend_on_named(&mut self, oid: Oid, name: &str) -> Result<()> {
        if self.env.catalog().table(oid)?.is_some() {
            self.depend_on(Dependency::Table(oid))?;
            if self.env.catalog().table(oid)?.is_none() {
                bail!(UNDEFINED_TABLE, "relation \"{name}\" has just been dropped");
            }
        }
        Ok(())
    }
}

fn record(resolutions: &mut Resolutions, (text, ty, typmod): (&str, Type, i32), value: &Value) {
    let stored = encode(value);
    if LiteralDependency::of(ty) != LiteralDependency::Interval {
        add(&mut resolutions.literals, (text.to_owned(), ty, stored));
    } else if !ty.parse_for(text, typmod, &Neutral).is_ok_and(|usual| encode(&usual) == stored) {
        add(&mut resolutions.intervals, (text.to_owned(), ty, typmod, stored));
    }
}

fn encode(value: &Value) -> Vec<u8> {
    let mut stored = Vec::new();
    row::encode(std::slice::from_ref(value), &mut stored);
    stored
}

fn decode(stored: &[u8]) -> Result<Value> {
    Ok(row::Reader::new(stored).next()?.unwrap_or_default())
}
