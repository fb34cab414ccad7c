//! Functions on `inet` and `cidr`.

use std::net::Ipv6Addr;

use super::{Call, Registry};
use crate::bail;
use crate::err;
use crate::error::{Error, Result};
use crate::ty::Type as T;
use crate::value::{Network, Value};

pub(super) fn register(r: &mut Registry) {
    const ONE: &[T] = &[T::INET];
    const TWO: &[T] = &[T::INET; 2];
    r.scalar(">>=", TWO, T::BOOL, |c| Ok(at(c, 0)?.covers(at(c, 1)?).into()));
    r.scalar("<<=", TWO, T::BOOL, |c| Ok(at(c, 1)?.covers(at(c, 0)?).into()));
    r.scalar(">>", TWO, T::BOOL, |c| Ok(encloses(at(c, 0)?, at(c, 1)?).into()));
    r.scalar("<<", TWO, T::BOOL, |c| Ok(encloses(at(c, 1)?, at(c, 0)?).into()));
    r.scalar("&&", TWO, T::BOOL, |c| {
        Ok((at(c, 0)?.covers(at(c, 1)?) || at(c, 1)?.covers(at(c, 0)?)).into())
    });
    r.scalar("~", ONE, T::INET, |c| change(c, |network| network.address ^ network.all_ones()));
    r.scalar("&", TWO, T::INET, |c| combine(c, "AND", |a, b| a & b));
    r.scalar("|", TWO, T::INET, |c| combine(c, "OR", |a, b| a | b));
    r.scalar("+", &[T::INET, T::INT8], T::INET, |c| shift(at(c, 0)?, c.int(1)?.into()));
    r.scalar("+", &[T::INT8, T::INET], T::INET, |c| shift(at(c, 1)?, c.int(0)?.into()));
    r.scalar("-", &[T::INET, T::INT8], T::INET, |c| shift(at(c, 0)?, -i128::from(c.int(1)?)));
    r.scalar("-", TWO, T::INT8, distance);

    r.scalar("host", ONE, T::TEXT, |c| Ok(at(c, 0)?.host().into()));
    r.scalar("abbrev", ONE, T::TEXT, |c| T::INET.to_text(&c.args[0], c.env).map(Value::from));
    r.scalar("abbrev", &[T::CIDR], T::TEXT, |c| Ok(abbreviate(at(c, 0)?).into()));
    r.scalar("family", ONE, T::INT4, |c| Ok(if at(c, 0)?.width == 32 { 4 } else { 6 }.into()));
    r.scalar("masklen", ONE, T::INT4, |c| Ok(i32::from(at(c, 0)?.prefix).into()));
    r.scalar("network", ONE, T::CIDR, |c| Ok(at(c, 0)?.without_host().into()));
    r.scalar("broadcast", ONE, T::INET, |c| {
        change(c, |network| network.address | network.host_mask())
    });
    r.scalar("hostmask", ONE, T::INET, |c| mask(c, Network::host_mask));
    r.scalar("netmask", ONE, T::INET, |c| {
        mask(c, |network| network.all_ones() ^ network.host_mask())
    });
    r.scalar("set_masklen", &[T::INET, T::INT4], T::INET, |c| with_prefix(c).map(Value::from));
    r.scalar("set_masklen", &[T::CIDR, T::INT4], T::CIDR, |c| {
        Ok(with_prefix(c)?.without_host().into())
    });
    r.scalar("inet_same_family", TWO, T::BOOL, |c| Ok((at(c, 0)?.width == at(c, 1)?.width).into()));
    r.scalar("inet_merge", TWO, T::CIDR, merge);
}

fn at(call: &Call, position: usize) -> Result<Network> {
    Network::of(&call.args[position])
}

fn of_one_family(call: &Call, verb: &str) -> Result<(Network, Network)> {
    let first = at(call, 0)?;
    let second = at(call, 1)?;
    if first.width != second.width {
        bail!(INVALID_PARAMETER_VALUE, "cannot {verb} inet values of different sizes");
    }
    Ok((first, second))
}

fn encloses(outer: Network, inner: Network) -> bool {
    outer.covers(inner) && outer.prefix < inner.prefix
}

fn change(call: &Call, address: fn(Network) -> u128) -> Result<Value> {
    at(call, 0).map(|network| Network { address: address(network), ..network }.into())
}

fn mask(call: &Call, bits: fn(Network) -> u128) -> Result<Value> {
    at(call, 0)
        .map(|network| Network { address: bits(network), prefix: network.width, ..network }.into())
}

fn combine(call: &Call, verb: &str, bits: fn(u128, u128) -> u128) -> Result<Value> {
    let (first, second) = of_one_family(call, verb)?;
    let address = bits(first.address, second.address);
    Ok(Network { address, prefix: first.prefix.max(second.prefix), ..first }.into())
}

fn shift(network: Network, steps: i128) -> Result<Value> {
    let address =
        network.address.checked_add_signed(steps).filter(|&moved| moved <= network.all_ones());
    Ok(Network { address: address.ok_or_else(out_of_range)?, ..network }.into())
}

fn distance(call: &Call) -> Result<Value> {
    let (first, second) = of_one_family(call, "subtract")?;
    let difference = first.address.wrapping_sub(second.address) as i128;
    i64::try_from(difference).map(Value::Int).map_err(|_| out_of_range())
}

fn with_prefix(call: &Call) -> Result<Network> {
    let network = at(call, 0)?;
    match call.int(1)? {
        -1 => Ok(Network { prefix: network.width, ..network }),
        bits if (0..=network.width.into()).contains(&bits) => {
            Ok(Network { prefix: bits as u8, ..network })
        }
        bits => bail!(INVALID_PARAMETER_VALUE, "invalid mask length: {bits}"),
    }
}

fn merge(call: &Call) -> Result<Value> {
    let first = at(call, 0)?;
    let second = at(call, 1)?;
    if first.width != second.width {
        bail!(INVALID_PARAMETER_VALUE, "cannot merge addresses from different families");
    }
    let shared = (first.address ^ second.address).leading_zeros() as u8 - (128 - first.width);
    Ok(Network { prefix: shared.min(first.prefix).min(second.prefix), ..first }
        .without_host()
        .into())
}

fn out_of_range() -> Error {
    err!(NUMERIC_VALUE_OUT_OF_RANGE, "result is out of range")
}

/// Writes a network without the parts of its address that lie beyond its prefix.
fn abbreviate(network: Network) -> String {
    let bytes = network.bytes();
    let byte_count = usize::from(network.prefix.div_ceil(8));
    let dotted = |bytes: &[u8]| bytes.iter().map(u8::to_string).collect::<Vec<_>>().join(".");
    if network.width == 32 {
        return format!("{}/{}", dotted(&bytes[..byte_count.max(1)]), network.prefix);
    }
    let words = Ipv6Addr::from(network.address).segments();
    let words = &words[..byte_count.div_ceil(2).max(2)];
    let hex =
        |words: &[u16]| words.iter().map(|word| format!("{word:x}")).collect::<Vec<_>>().join(":");
    let zeros_from = |start: usize| words[start..].iter().take_while(|&&word| word == 0).count();
    let start = (0..words.len()).rev().max_by_key(|&start| zeros_from(start)).unwrap_or(0);
    let embedded = || dotted(&bytes[12..byte_count.max(14)]);
    let address = match (start, zeros_from(start), words) {
        (_, 0, _) => hex(words),
        (0, 6, [_, _, _, _, _, _, _, ..]) => format!("::{}", embedded()),
        (0, 5, [_, _, _, _, _, 0xFFFF, _, ..]) => format!("::ffff:{}", embedded()),

        (_, zeros, _) => format!("{}::{}", hex(&words[..start]), hex(&words[start + zeros..])),
    };
    format!("{address}/{}", network.prefix)
}
