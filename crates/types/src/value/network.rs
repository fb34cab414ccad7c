//! The values of `inet` and `cidr`.

use super::Value;
use crate::error::{Error, Result};

/// An address, and how many of its leading bits name its network.
#[derive(Clone, Copy)]
pub(crate) struct Network {
    pub address: u128,
    pub prefix: u8,
    /// The bits of an address: 32 or 128.
    pub width: u8,
}

impl Network {
    pub fn all_ones(self) -> u128 {
        u128::MAX >> (128 - self.width)
    }

    pub fn host_mask(self) -> u128 {
        self.all_ones().checked_shr(self.prefix.into()).unwrap_or(0)
    }

    pub fn without_host(self) -> Network {
        Network { address: self.address & !self.host_mask(), ..self }
    }

    /// Returns whether the other's network is this one, or is inside it.
    pub fn covers(self, other: Network) -> bool {
        self.width == other.width
            && self.prefix <= other.prefix
            && (self.address ^ other.address) & !self.host_mask() == 0
    }

    pub fn bytes(self) -> Vec<u8> {
        self.address.to_be_bytes()[usize::from(16 - self.width / 8)..].to_vec()
    }

    pub fn of(value: &Value) -> Result<Network> {
        let bytes = value.as_bytes()?;
        match bytes.split_at(bytes.len() / 2) {
            ([width @ (32 | 128), ..], [prefix, address @ ..]) => {
                let address =
                    address.iter().fold(0, |number, &byte| number << 8 | u128::from(byte));
                Ok(Network { address, prefix: *prefix, width: *width })
            }
            _ => Err(Error::internal("a network address is malformed")),
        }
    }
}

/// The bytes sort as PostgreSQL's addresses do: by family, network, prefix and then host. They are
/// part of the on-disk format.
impl From<Network> for Value {
    fn from(network: Network) -> Value {
        let parts = [
            vec![network.width],
            network.without_host().bytes(),
            vec![network.prefix],
            network.bytes(),
        ];
        parts.concat().into()
    }
}
