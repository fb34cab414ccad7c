//! The view that shows how well the cache serves each cached view.

use tarn_mvcc::View;
use tarn_types::{Result, Type};

use super::{object_name, stored};
use crate::cluster::Uses;
use crate::transaction::Context;

system_table!(CACHED_VIEWS: View cached_views 14003 in TARN, for (name, uses) in cached_views {
    name: TEXT = name,
    hits: INT8 = uses.hits,
    misses: INT8 = uses.misses,
});

fn cached_views(context: &Context, view: &View) -> Result<Vec<(String, Uses)>> {
    let views =
        stored(context, view).relations()?.into_iter().filter(|relation| relation.is_cached());
    let rows = views.map(|view| {
        let name = object_name(context.catalog(), Type::REGCLASS, view.oid)?;
        let uses = context.connection.cluster.0.cache_uses.of(&view);
        Ok((name.unwrap_or(view.name), uses))
    });
    rows.collect()
}
