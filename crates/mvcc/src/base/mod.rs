//! What the engine stores in the base file. All of it is part of the data format.
//!
//! `layout` names the trees and gives the stored form of a version. `layer` groups the versions
//! that have ended. `outcome` and `times` record which xids committed, and when.

pub(crate) mod layer;
pub(crate) mod layout;
pub(crate) mod outcome;
pub(crate) mod times;
