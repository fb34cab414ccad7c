//! The options of a view.

use tarn_catalog::{CheckOption, RelationBody, StoredSql};

#[derive(Clone, Copy, Default)]
pub struct ViewOptions {
    /// What is not given stays as it is.
    pub check: Option<Option<CheckOption>>,
    pub is_cached: Option<bool>,
    pub is_barrier: Option<bool>,
    pub checks_invoker: Option<bool>,
}

impl ViewOptions {
    pub fn body(self, query: StoredSql) -> RelationBody {
        let mut body = RelationBody::View {
            query,
            check: None,
            is_cached: false,
            is_barrier: false,
            checks_invoker: false,
        };
        self.apply_to(&mut body);
        body
    }

    pub fn apply_to(self, view: &mut RelationBody) {
        if let RelationBody::View { check, is_cached, is_barrier, checks_invoker, .. } = view {
            *check = self.check.unwrap_or(*check);
            *is_cached = self.is_cached.unwrap_or(*is_cached);
            *is_barrier = self.is_barrier.unwrap_or(*is_barrier);
            *checks_invoker = self.checks_invoker.unwrap_or(*checks_invoker);
        }
    }
}
