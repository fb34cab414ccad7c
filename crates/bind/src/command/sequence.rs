//! The options of a sequence, and the definition that they make.

use tarn_catalog::{Name, Sequence, SequencePosition};
use tarn_types::{Result, Type, bail};

/// An inner `None` is NO MINVALUE, NO MAXVALUE, a bare RESTART or OWNED BY NONE.
#[derive(Clone, Default)]
pub struct SequenceOptions {
    pub ty: Option<Type>,
    pub increment: Option<i64>,
    pub start: Option<i64>,
    pub cache: Option<i64>,
    pub cycles: Option<bool>,
    pub min: Option<Option<i64>>,
    pub max: Option<Option<i64>>,
    pub restart: Option<Option<i64>>,
    pub owner: Option<Option<(Name, String)>>,
    /// `name` and `always` are only for identity columns.
    pub name: Option<Name>,
    pub always: Option<bool>,
}

impl SequenceOptions {
    pub fn like(sequence: &Sequence) -> SequenceOptions {
        SequenceOptions {
            increment: Some(sequence.increment),
            start: Some(sequence.start),
            cache: Some(sequence.cache),
            cycles: Some(sequence.cycles),
            min: Some(Some(sequence.min)),
            max: Some(Some(sequence.max)),
            ..SequenceOptions::default()
        }
    }

    /// Makes a new definition, or changes an old one.
    pub fn apply(&self, old: Option<Sequence>) -> Result<Sequence> {
        let old = old.as_ref();
        let ty = self.ty.or(old.map(|old| old.ty)).unwrap_or(Type::INT8);
        let Some((lowest, highest)) = range_of(ty) else {
            bail!(INVALID_PARAMETER_VALUE, "sequence type must be smallint, integer, or bigint");
        };
        let increment = self.increment.or(old.map(|old| old.increment)).unwrap_or(1);
        if increment == 0 {
            bail!(INVALID_PARAMETER_VALUE, "INCREMENT must not be zero");
        }
        // A bound that was the limit of the old type becomes the limit of the new type.
        let kept = old.and_then(|old| Some((old, range_of(old.ty)?))).map(|(old, (low, high))| {
            (
                if old.min == low { lowest } else { old.min },
                if old.max == high { highest } else { old.max },
            )
        });
        let min = self.min.unwrap_or(kept.map(|bounds| bounds.0)).unwrap_or(if increment > 0 {
            1
        } else {
            lowest
        });
        let max = self.max.unwrap_or(kept.map(|bounds| bounds.1)).unwrap_or(if increment > 0 {
            highest
        } else {
            -1
        });
        for (name, bound) in [("MAXVALUE", max), ("MINVALUE", min)] {
            if !(lowest..=highest).contains(&bound) {
                bail!(
                    INVALID_PARAMETER_VALUE,
                    "{name} ({bound}) is out of range for sequence data type {ty}"
                );
            }
        }
        if min >= max {
            bail!(INVALID_PARAMETER_VALUE, "MINVALUE ({min}) must be less than MAXVALUE ({max})");
        }
        let start = self.start.or(old.map(|old| old.start)).unwrap_or(if increment > 0 {
            min
        } else {
            max
        });
        let initial = match (self.restart, old) {
            (None, Some(old)) => old.initial,
            (restart, _) => {
                SequencePosition { value: restart.flatten().unwrap_or(start), is_called: false }
            }
        };
        for (name, value) in [("START", start), ("RESTART", initial.value)] {
            if value < min {
                bail!(
                    INVALID_PARAMETER_VALUE,
                    "{name} value ({value}) cannot be less than MINVALUE ({min})"
                );
            }
            if value > max {
                bail!(
                    INVALID_PARAMETER_VALUE,
                    "{name} value ({value}) cannot be greater than MAXVALUE ({max})"
                );
            }
        }
        let cache = self.cache.or(old.map(|old| old.cache)).unwrap_or(1);
        if cache <= 0 {
            bail!(INVALID_PARAMETER_VALUE, "CACHE ({cache}) must be greater than zero");
        }
        let cycles = self.cycles.or(old.map(|old| old.cycles)).unwrap_or(false);
        let (owner, is_identity) = old.map_or((None, false), |old| (old.owner, old.is_identity));
        Ok(Sequence { ty, start, increment, min, max, cache, cycles, initial, owner, is_identity })
    }
}

pub fn range_of(ty: Type) -> Option<(i64, i64)> {
    match ty {
        Type::INT2 => Some((i16::MIN.into(), i16::MAX.into())),
        Type::INT4 => Some((i32::MIN.into(), i32::MAX.into())),
        Type::INT8 => Some((i64::MIN, i64::MAX)),
        _ => None,
    }
}
