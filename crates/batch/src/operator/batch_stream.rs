//! An operator together with the meaning of its columns.

use tarn_plan::Slot;

use super::Operator;
use crate::column::form::Form;
use crate::kernel::Kernel;

/// The batches of an operator, with the slot and the form of each column.
pub struct BatchStream {
    pub operator: Operator,
    pub layout: Vec<(Slot, Form)>,
}

impl BatchStream {
    pub fn project(self, columns: Vec<(Slot, Kernel)>) -> BatchStream {
        let layout = columns.iter().map(|(slot, kernel)| (*slot, kernel.form)).collect();
        let kernels = columns.into_iter().map(|(_, kernel)| kernel).collect();
        BatchStream { operator: self.operator.project(kernels), layout }
    }
}
