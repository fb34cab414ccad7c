//! Binding WITH.

use pg_query::protobuf as ast;
use tarn_types::Result;

use super::{Binder, Selected};
use crate::error::refuse;

impl Binder<'_> {
    pub fn with(
        &mut self,
        clause: &Option<ast::WithClause>,
        body: impl FnOnce(&mut Self) -> Result<Selected>,
    ) -> Result<Selected> {
        refuse([(clause.is_some(), "WITH")])?;
        body(self)
    }
}
