//! Variance, covariance and regression.

use super::Total;
use crate::bail;
use crate::codec::float::check;
use crate::error::Result;
use crate::function::{Accumulator, Call, Registry};
use crate::numeric::Numeric;
use crate::ty::Type as T;
use crate::value::Value;

pub(super) fn register(r: &mut Registry) {
    register_steps(r);
    register_spread::<0, false>(r, "var_pop");
    register_spread::<1, false>(r, "var_samp");
    register_spread::<1, false>(r, "variance");
    register_spread::<0, true>(r, "stddev_pop");
    register_spread::<1, true>(r, "stddev_samp");
    register_spread::<1, true>(r, "stddev");
    for ty in [T::FLOAT4, T::FLOAT8] {
        r.aggregate("avg", &[ty], T::FLOAT8, || moments(|m| Some(m.y.sum / m.count)));
    }

    r.aggregate("regr_count", &[T::FLOAT8; 2], T::INT8, super::count);
    let mut pairs = |name, start| _ = r.aggregate(name, &[T::FLOAT8; 2], T::FLOAT8, start);
    pairs("regr_avgx", || moments(|m| Some(m.x.sum / m.count)));
    pairs("regr_avgy", || moments(|m| Some(m.y.sum / m.count)));
    pairs("regr_sxx", || moments(|m| Some(m.x.squares)));
    pairs("regr_syy", || moments(|m| Some(m.y.squares)));
    pairs("regr_sxy", || moments(|m| Some(m.products)));
    pairs("covar_pop", || moments(|m| Some(m.products / m.count)));
    pairs("covar_samp", || moments(|m| quotient(m.products, m.count - 1.0)));
    pairs("regr_slope", || moments(|m| quotient(m.products, m.x.squares)));
    pairs("regr_intercept", || {
        moments(|m| Some((m.y.sum - quotient(m.x.sum * m.products, m.x.squares)?) / m.count))
    });
    pairs("corr", || {
        moments(|m| {
            let varies = m.x.squares != 0.0 && m.y.squares != 0.0;
            varies.then(|| m.products / (m.x.squares * m.y.squares).sqrt())
        })
    });
    pairs("regr_r2", || {
        moments(|m| match (m.x.squares, m.y.squares) {
            (0.0, _) => None,
            (_, 0.0) => Some(1.0),
            (x, y) => Some(m.products * m.products / (x * y)),
        })
    });
}

/// `LOST` is the degrees of freedom lost: one for a sample. `ROOT` gives the standard deviation.
fn register_spread<const LOST: i64, const ROOT: bool>(r: &mut Registry, name: &'static str) {
    for ty in [T::INT2, T::INT4, T::INT8, T::NUMERIC] {
        r.aggregate(name, &[ty], T::NUMERIC, || Box::<ExactSpread<LOST, ROOT>>::default());
    }
    for ty in [T::FLOAT4, T::FLOAT8] {
        r.aggregate(name, &[ty], T::FLOAT8, || {
            moments(|m| {
                let variance = quotient(m.y.squares, m.count - LOST as f64)?;
                Some(if ROOT { variance.sqrt() } else { variance })
            })
        });
    }
}

fn quotient(a: f64, b: f64) -> Option<f64> {
    (b != 0.0).then(|| a / b)
}

#[derive(Default)]
struct ExactSpread<const LOST: i64, const ROOT: bool> {
    sum: Total,
    squares: Total,
}

impl<const LOST: i64, const ROOT: bool> Accumulator for ExactSpread<LOST, ROOT> {
    fn add(&mut self, call: &Call) -> Result<()> {
        let x = if let Value::Int(n) = call.args[0] { &n.into() } else { call.numeric(0)? };
        self.sum.add(x)?;
        self.squares.add(&x.multiply(x)?)
    }

    fn finish(&mut self) -> Result<Value> {
        if self.sum.count <= LOST {
            return Ok(Value::Null);
        }
        let count = Numeric::from(self.sum.count);
        let sum = self.sum.value()?;
        let excess = count.multiply(&self.squares.value()?)?.subtract(&sum.multiply(&sum)?)?;
        if excess <= 0.into() {
            return Ok(Numeric::from(0).into());
        }
        let variance = excess.divide(&count.multiply(&(self.sum.count - LOST).into())?)?;
        Ok((if ROOT { variance.sqrt_to(variance.scale().unwrap_or(0))? } else { variance }).into())
    }

    fn heap_bytes(&self) -> usize {
        self.sum.heap_bytes() + self.squares.heap_bytes()
    }
}

/// Youngs and Cramer's running sums, which lose less to rounding than sums of squares do.
/// `y` is the first argument, and `x` the second if there is one.
struct Moments {
    count: f64,
    y: Variable,
    x: Variable,
    products: f64,
    result: fn(&Moments) -> Option<f64>,
}

#[derive(Clone, Copy, Default)]
struct Variable {
    sum: f64,
    /// The sum of the squared distances from the mean.
    squares: f64,
}

fn moments(result: fn(&Moments) -> Option<f64>) -> Box<dyn Accumulator> {
    let none = Variable::default();
    Box::new(Moments { count: 0.0, y: none, x: none, products: 0.0, result })
}

impl Variable {
    /// Adds the value numbered `count`, and returns its distance from the mean, times that count.
    fn add(&mut self, value: f64, count: f64, weigh: impl Fn(f64) -> f64) -> Result<f64> {
        let was_finite = self.sum.is_finite() && value.is_finite();
        self.sum += value;
        let distance = value * count - self.sum;
        self.squares += if count > 1.0 { weigh(distance * distance) } else { 0.0 };
        check(self.sum, !was_finite, true).and(check(self.squares, !was_finite, true))?;
        if !was_finite {
            self.squares = f64::NAN;
        }
        Ok(distance)
    }
}

/// Registers the steps of `avg`, which PostgreSQL's manual has users build on.
fn register_steps(r: &mut Registry) {
    r.scalar("float8_accum", &[T::FLOAT8_ARRAY, T::FLOAT8], T::FLOAT8_ARRAY, |c| {
        let (count, mut seen) = state_of(c)?;
        seen.add(c.float(1)?, count + 1.0, |term| term / (count * (count + 1.0)))?;
        Ok(Value::array([count + 1.0, seen.sum, seen.squares].map(Value::from).into()))
    });
    r.scalar("float8_avg", &[T::FLOAT8_ARRAY], T::FLOAT8, |c| {
        let (count, seen) = state_of(c)?;
        Ok((count != 0.0).then(|| seen.sum / count).into())
    });
}

fn state_of(call: &Call) -> Result<(f64, Variable)> {
    match *call.array(0)?.elements() {
        [Value::Float(count), Value::Float(sum), Value::Float(squares)] => {
            Ok((count, Variable { sum, squares }))
        }
        _ => bail!(INVALID_PARAMETER_VALUE, "expected 3-element float8 array"),
    }
}

impl Accumulator for Moments {
    fn add(&mut self, call: &Call) -> Result<()> {
        let pairs = self.count * (self.count + 1.0);
        self.count += 1.0;
        // PostgreSQL divides in one case and multiplies in the other, which shows in the last digit.
        let Some(x) = call.optional(1, Value::as_float)? else {
            return self.y.add(call.float(0)?, self.count, |term| term / pairs).map(drop);
        };
        let weigh = |term: f64| term * (1.0 / pairs);
        let product =
            self.x.add(x, self.count, weigh)? * self.y.add(call.float(0)?, self.count, weigh)?;
        self.products += if self.count > 1.0 { weigh(product) } else { 0.0 };
        if self.x.squares.is_nan() || self.y.squares.is_nan() {
            self.products = f64::NAN;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<Value> {
        Ok((self.result)(self).filter(|_| self.count > 0.0).into())
    }

    fn heap_bytes(&self) -> usize {
        0
    }
}
