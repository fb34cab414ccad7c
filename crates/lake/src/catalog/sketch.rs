//! Estimating the number of a column's distinct values.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};
use tarn_types::Value;

const REGISTER_BITS: u32 = 8;
const REGISTERS: usize = 1 << REGISTER_BITS;

/// A HyperLogLog, which counts distinct values to within about 7%. It is stored as a letter for
/// each register.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub struct Sketch([u8; REGISTERS]);

impl Default for Sketch {
    fn default() -> Sketch {
        Sketch([0; REGISTERS])
    }
}

impl From<Sketch> for String {
    fn from(sketch: Sketch) -> String {
        sketch.0.iter().map(|&register| char::from(b'A' + register)).collect()
    }
}

impl From<String> for Sketch {
    fn from(text: String) -> Sketch {
        Sketch(std::array::from_fn(|at| {
            text.as_bytes().get(at).map_or(0, |byte| byte.saturating_sub(b'A') & 63)
        }))
    }
}

impl Sketch {
    pub fn add(&mut self, values: &[Value]) {
        values.iter().filter(|value| !value.is_null()).for_each(|value| self.add_one(value));
    }

    /// Adds a value, or what hashes as it does.
    #[inline]
    pub fn add_one(&mut self, value: impl Hash) {
        let hash = FixedState::default().hash_one(value);
        let register = &mut self.0[hash as usize % REGISTERS];
        *register = (*register).max((hash | (REGISTERS as u64 - 1)).leading_zeros() as u8 + 1);
    }

    pub fn include(&mut self, other: &Sketch) {
        self.0.iter_mut().zip(other.0).for_each(|(ours, theirs)| *ours = theirs.max(*ours));
    }

    pub fn count(&self) -> f64 {
        let registers = REGISTERS as f64;
        let empty = self.0.iter().filter(|&&register| register == 0).count();
        let sum: f64 = self.0.iter().map(|&register| 0.5_f64.powi(register.into())).sum();
        match 0.7213 / (1.0 + 1.079 / registers) * registers * registers / sum {
            // Few values are counted better by the registers that they have left empty.
            count if count < 2.5 * registers && empty > 0 => {
                registers * (registers / empty as f64).ln()
            }
            count => count,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sketch_counts_roughly_and_survives_its_stored_form() {
        for count in [3, 200, 100_000] {
            let mut sketch = Sketch::default();
            let mut twice = Sketch::default();
            sketch.add(&(0..count).map(Value::Int).collect::<Vec<_>>());
            twice.include(&sketch);
            twice.include(&Sketch::from(String::from(sketch)));
            assert!((twice.count() / count as f64 - 1.0).abs() < 0.2, "{count}: {}", twice.count());
        }
    }
}
