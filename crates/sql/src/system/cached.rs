//! The view that shows how well the cache serves each cached view.

use crate::exec::Request;
use tarn_types::{Result, Type};

use super::object_name;
use crate::cluster::Uses;

system_table!(CACHED_VIEWS: View cached_views 14003 in TARN, for (name, uses) in cached_views {
    name: TEXT = name,
    hits: INT8 = uses.hits,
    misses: INT8 = uses.misses,
});

fn cached_views(request: &Request) -> Result<Vec<(String, Uses)>> {
    let &Request { context, .. } = request;
    let views = request.stored().relations()?.into_iter().filter(|relation| relation.is_cached());
    let rows = views.map(|view| {
        let name = object_name(context.catalog(), Type::REGCLASS, view.oid)?;
        let uses = context.connection.cluster.0.cache_uses.of(&view);
        Ok((name.unwrap_or(view.name), uses))
    });
    rows.collect()
}
