//! Testing values against the constraints of a domain.

use std::sync::Arc;

use tarn_catalog::{Oid, Relation};
use tarn_plan::Expr;
use tarn_types::{Error, Result, Value, err};

use super::RowEvaluator;
use crate::transaction::Context;

/// The name of the call that tests a value, whose second argument is the domain's OID.
pub(crate) const DOMAIN_CHECK: &str = "DOMAIN check";

pub(crate) struct DomainTest {
    /// Evaluates the checks over the domain's row.
    evaluator: RowEvaluator,
    /// Whether the values are arrays, whose elements are tested.
    by_element: bool,
    /// The test of the domain that this one is over.
    base: Option<Box<DomainTest>>,
}

impl DomainTest {
    /// `domain` may be the OID of a domain's array type.
    pub fn new(context: &Arc<Context>, domain: Oid) -> Result<DomainTest> {
        let element = domain.element_type();
        let row = context.catalog().domain(element.unwrap_or(domain))?;
        let base = row.columns[0]
            .domain
            .map(|base| DomainTest::new(context, base).map(Box::new))
            .transpose()?;
        Ok(DomainTest { base, ..DomainTest::of_row(context, row, element.is_some())? })
    }

    /// Tests only the constraints of one row, and not those of a domain beneath it.
    pub fn of_row(
        context: &Arc<Context>,
        row: Arc<Relation>,
        by_element: bool,
    ) -> Result<DomainTest> {
        let exprs = context.table_exprs(&row)?;
        let evaluator =
            RowEvaluator::new(context.clone(), context.transaction.newest_view(), row, exprs);
        Ok(DomainTest { evaluator, by_element, base: None })
    }

    pub fn calls_sql(&self) -> bool {
        self.evaluator.table_exprs.exprs().any(Expr::calls_sql)
            || self.base.as_ref().is_some_and(|base| base.calls_sql())
    }

    pub fn check(&mut self, value: &Value) -> Result<()> {
        self.check_as(self.evaluator.table.oid, value)
    }

    /// An error names the domain `named`, whichever domain beneath it has the constraint.
    fn check_as(&mut self, named: Oid, value: &Value) -> Result<()> {
        match value {
            _ if !self.by_element => self.check_one(named, value),
            Value::Null => Ok(()),
            array => {
                let own = self.evaluator.table.oid;
                array
                    .as_array()?
                    .elements()
                    .iter()
                    .try_for_each(|element| self.check_one(own, element))
            }
        }
    }

    fn check_one(&mut self, named: Oid, value: &Value) -> Result<()> {
        self.base.iter_mut().try_for_each(|base| base.check_as(named, value))?;
        if value.is_null() && self.evaluator.table.columns[0].not_null {
            return Err(err!(
                NOT_NULL_VIOLATION,
                "domain {} does not allow null values",
                self.name(named)?
            ));
        }
        for (name, condition) in &self.evaluator.table_exprs.clone().checks {
            if self.evaluator.eval_table_expr(condition, std::slice::from_ref(value))?
                == Value::Bool(false)
            {
                let mut error: Error = err!(
                    CHECK_VIOLATION,
                    "value for domain {} violates check constraint \"{name}\"",
                    self.name(named)?
                );
                error.constraint = Some(name.clone());
                return Err(error);
            }
        }
        Ok(())
    }

    fn name(&self, domain: Oid) -> Result<String> {
        Ok(self.evaluator.context.catalog().type_name(domain)?.unwrap_or_default())
    }
}
