//! SQL types as the engine and the lake name them.

use std::fmt;

use serde::{Deserialize, Serialize};
use tarn_types::Type;

pub const DECIMAL_DIGITS_MAX: u8 = 38;

/// A SQL type with its modifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SqlType {
    pub ty: Type,
    pub typmod: i32,
}

impl SqlType {
    #[inline]
    pub fn plain(ty: Type) -> SqlType {
        SqlType { ty, typmod: -1 }
    }

    pub fn decimal(precision: u8, scale: u8) -> SqlType {
        SqlType { ty: Type::NUMERIC, typmod: (i32::from(precision) << 16 | i32::from(scale)) + 4 }
    }

    /// Returns the precision and the scale of a `numeric` whose values all fit in 128 bits.
    #[inline]
    pub fn as_decimal(self) -> Option<(u8, u8)> {
        let packed = (self.ty == Type::NUMERIC && self.typmod >= 4).then(|| self.typmod - 4)?;
        let precision = (packed >> 16).try_into().ok()?;
        let scale = (packed & 0xFFFF).try_into().ok()?;
        (scale <= precision && precision <= DECIMAL_DIGITS_MAX).then_some((precision, scale))
    }
}

impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.ty.format(self.typmod))
    }
}
