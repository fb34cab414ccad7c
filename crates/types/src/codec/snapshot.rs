//! `pg_snapshot`, and its older twin `txid_snapshot`.

use super::oid::xid8;
use super::{Codec, Input, print_int};
use crate::ascii::is_space;
use crate::env::Env;
use crate::err;
use crate::error::{Error, Result};
use crate::ty::Type;
use crate::value::{PgSnapshot, Value};

impl PgSnapshot {
    fn checked(xmin: u64, xmax: u64, mut xip: Vec<u64>) -> Option<PgSnapshot> {
        xip.dedup();
        let is_valid = (1..=xmax).contains(&xmin)
            && xip.is_sorted()
            && xip.iter().all(|xid| (xmin..xmax).contains(xid));
        is_valid.then_some(PgSnapshot { xmin, xmax, xip })
    }

    fn parse(text: &str) -> Option<PgSnapshot> {
        let xid = |text: &str| text.trim_start_matches(is_space).parse().ok();
        let (xmin, rest) = text.split_once(':')?;
        let (xmax, xip) = rest.split_once(':')?;
        let xip = xip.split_terminator(',').map(xid).collect::<Option<_>>()?;
        PgSnapshot::checked(xid(xmin)?, xid(xmax)?, xip)
    }

    fn into_value(self) -> Result<Value> {
        xid8(self.xmax)?;
        Ok(self.into())
    }
}

pub(super) struct SnapshotCodec;

impl Codec for SnapshotCodec {
    fn parse(&self, _: Type, text: &str, _: &dyn Env) -> Result<Value> {
        PgSnapshot::parse(text)
            .ok_or_else(|| Error::invalid_syntax(Type::PG_SNAPSHOT, text))?
            .into_value()
    }

    fn print(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let snapshot = value.as_snapshot()?;
        for bound in [snapshot.xmin, snapshot.xmax] {
            print_int(bound, out);
            out.push(b':');
        }
        for (index, &xid) in snapshot.xip.iter().enumerate() {
            out.extend((index > 0).then_some(b','));
            print_int(xid, out);
        }
        Ok(())
    }

    fn receive(&self, _: Type, input: &mut Input, _: &dyn Env) -> Result<Value> {
        let count = input.i32()? as u32;
        let mut xid = || Ok(input.int(8)? as u64);
        let xmin = xid()?;
        let xmax = xid()?;
        let xip = (0..count).map(|_| xid()).collect::<Result<_>>()?;
        let invalid = || err!(INVALID_BINARY_REPRESENTATION, "invalid external pg_snapshot data");
        PgSnapshot::checked(xmin, xmax, xip).ok_or_else(invalid)?.into_value()
    }

    fn send(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let snapshot = value.as_snapshot()?;
        out.extend((snapshot.xip.len() as u32).to_be_bytes());
        for xid in [snapshot.xmin, snapshot.xmax].iter().chain(&snapshot.xip) {
            out.extend(xid.to_be_bytes());
        }
        Ok(())
    }
}
