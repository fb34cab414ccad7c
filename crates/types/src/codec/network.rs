//! `inet` and `cidr`.

use std::net::{Ipv4Addr, Ipv6Addr};

use super::{Codec, Input};
use crate::env::Env;
use crate::error::{Error, Result};
use crate::ty::Type;
use crate::value::{Network, Value};
use crate::{bail, err};

/// PostgreSQL's numbers for the families, with the bits of their addresses.
const FAMILIES: [(u8, u8); 2] = [(2, 32), (3, 128)];

pub(super) struct NetworkCodec;

impl Codec for NetworkCodec {
    fn parse(&self, ty: Type, text: &str, _: &dyn Env) -> Result<Value> {
        let network =
            read(text, ty == Type::CIDR).ok_or_else(|| Error::invalid_syntax(ty, text))?;
        if ty == Type::CIDR && network.address & network.host_mask() != 0 {
            let error = err!(INVALID_TEXT_REPRESENTATION, "invalid cidr value: \"{text}\"");
            return Err(error.with_detail("Value has bits set to right of mask."));
        }
        Ok(network.into())
    }

    fn print(&self, ty: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let network = Network::of(value)?;
        let is_host = ty == Type::INET && network.prefix == network.width;
        out.extend(if is_host { network.host() } else { network.with_prefix() }.bytes());
        Ok(())
    }

    fn receive(&self, ty: Type, input: &mut Input, _: &dyn Env) -> Result<Value> {
        let &[family, prefix, _, length] = input.take(4)? else {
            return Err(Error::internal("a short header"));
        };
        let width = FAMILIES.into_iter().find(|known| known.0 == family).map_or(0, |known| known.1);
        let address = input
            .take(length.into())?
            .iter()
            .fold(0, |number, &byte| number << 8 | u128::from(byte));
        let network = Network { address, prefix, width };
        if width == 0
            || prefix > width
            || length != width / 8
            || (ty == Type::CIDR && address & network.host_mask() != 0)
        {
            bail!(INVALID_BINARY_REPRESENTATION, "invalid external \"{ty}\" value");
        }
        Ok(network.into())
    }

    fn send(&self, ty: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let network = Network::of(value)?;
        let (family, _) = FAMILIES[usize::from(network.width > 32)];
        out.extend([family, network.prefix, (ty == Type::CIDR).into(), network.width / 8]);
        out.extend(network.bytes());
        Ok(())
    }
}

impl Network {
    pub(crate) fn host(self) -> String {
        let four = Ipv4Addr::from(self.address as u32);
        match self.address >> 32 {
            _ if self.width == 32 => four.to_string(),
            0 if self.address > 0xFFFF => format!("::{four}"),
            _ => Ipv6Addr::from(self.address).to_string(),
        }
    }

    pub(crate) fn with_prefix(self) -> String {
        format!("{}/{}", self.host(), self.prefix)
    }
}

fn read(text: &str, is_cidr: bool) -> Option<Network> {
    let number = |digits: &str| digits.parse::<u8>().ok().filter(|_| !digits.starts_with('+'));
    let (address, prefix) = match text.split_once('/') {
        Some((address, prefix)) => (address, Some(number(prefix)?)),
        None => (text, None),
    };
    if address.contains(':') {
        let address = address.parse::<Ipv6Addr>().ok()?.into();
        return Some(Network { address, prefix: prefix.unwrap_or(128), width: 128 })
            .filter(|read| read.prefix <= 128);
    }
    // An address of version 4 may leave out its last bytes, if its prefix does not need them.
    let bytes: Vec<_> = address.splitn(4, '.').map(number).collect::<Option<_>>()?;
    let given = 8 * bytes.len() as u8;
    let prefix = match (prefix, bytes[0]) {
        (Some(prefix), _) if is_cidr || prefix / 8 <= given / 8 => prefix,
        (None, 224..240) if is_cidr && given == 8 => 4,
        (None, first) if is_cidr => given.max(match first {
            ..128 | 224..240 => 8,
            128..192 => 16,
            192..224 => 24,
            240.. => 32,
        }),
        (None, _) if given == 32 => 32,
        _ => return None,
    };
    let address =
        bytes.iter().fold(0, |number, &byte| number << 8 | u128::from(byte)) << (32 - given);
    (prefix <= 32).then_some(Network { address, prefix, width: 32 })
}
