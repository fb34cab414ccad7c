//! The step that computes window functions.

use super::SortKey;
use crate::expr::{Expr, Slot};

/// The step's input is sorted by the partition and then by the order.
#[derive(Clone, Default)]
pub struct Window {
    pub partition: Vec<Expr>,
    pub order: Vec<SortKey>,
    pub calls: Vec<(Slot, WindowCall)>,
    pub carried: Vec<Slot>,
}

#[derive(Clone, PartialEq)]
pub struct WindowCall {
    pub function: WindowFunction,
    pub args: Vec<Expr>,
    pub filter: Option<Expr>,
    pub frame: Frame,
}

#[derive(Clone, PartialEq)]
pub enum WindowFunction {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile,
    Lag,
    Lead,
    FirstValue,
    LastValue,
    NthValue,
    /// The call, without its arguments.
    Aggregate(Box<Expr>),
}

#[derive(Clone, PartialEq)]
pub struct Frame {
    pub unit: FrameUnit,
    /// The start and the end.
    pub bounds: [FrameBound; 2],
    pub exclusion: Exclusion,
    /// For RANGE with an offset: the sort key, in the type of the edges.
    pub key: Option<Expr>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FrameUnit {
    Rows,
    Range,
    Groups,
}

#[derive(Clone, PartialEq)]
pub enum FrameBound {
    Unbounded,
    Current,
    Offset(Box<FrameOffset>),
}

#[derive(Clone, PartialEq)]
pub struct FrameOffset {
    pub distance: Expr,
    pub follows: bool,
    /// For RANGE: the current row's key, moved by the distance.
    pub edge: Option<Expr>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exclusion {
    Nothing,
    CurrentRow,
    Group,
    Ties,
}

impl Window {
    pub fn exprs(&self) -> Vec<&Expr> {
        let mut exprs: Vec<_> = self.partition.iter().collect();
        exprs.extend(self.order.iter().map(|key| &key.expr));
        exprs.extend(self.calls.iter().flat_map(|(_, call)| call.exprs()));
        exprs
    }

    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        let mut exprs: Vec<_> = self.partition.iter_mut().collect();
        exprs.extend(self.order.iter_mut().map(|key| &mut key.expr));
        for (_, WindowCall { args, filter, frame, .. }) in &mut self.calls {
            exprs.extend(args.iter_mut().chain(filter).chain(&mut frame.key));
            for bound in &mut frame.bounds {
                if let FrameBound::Offset(offset) = bound {
                    exprs.extend(&mut offset.edge);
                }
            }
        }
        exprs
    }
}

impl WindowCall {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let offsets = self.frame.bounds.iter().filter_map(FrameBound::offset);
        let offsets = offsets.flat_map(|offset| [&offset.distance].into_iter().chain(&offset.edge));
        self.args.iter().chain(&self.filter).chain(&self.frame.key).chain(offsets)
    }
}

impl FrameBound {
    pub fn offset(&self) -> Option<&FrameOffset> {
        if let FrameBound::Offset(offset) = self { Some(offset) } else { None }
    }
}
