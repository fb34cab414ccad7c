//! The system table that lists the policies of row security.

use std::sync::Arc;

use tarn_bind::show_policy;
use tarn_catalog::{Policy, PolicyCommand, Relation, StoredSql};
use tarn_types::Result;

use super::{letter, texts};
use crate::exec::Request;

system_table!(PG_POLICY: Table pg_policy 3256, for (table, policy) in policies(request) by polrelid: Object {
    oid: OID = policy.oid,
    polname: NAME = policy.name.as_str(),
    polrelid: OID = table.oid,
    polcmd: CHAR = letter(match policy.command {
        PolicyCommand::All => '*',
        PolicyCommand::Select => 'r',
        PolicyCommand::Insert => 'a',
        PolicyCommand::Update => 'w',
        PolicyCommand::Delete => 'd',
    }),
    polpermissive: BOOL = policy.is_permissive,
    polroles: OID_ARRAY = texts(policy.roles.iter().copied()),
    polqual: PG_NODE_TREE = shown(request, &table, &policy.using)?,
    polwithcheck: PG_NODE_TREE = shown(request, &table, &policy.check)?,
});

fn policies(request: &Request) -> Result<Vec<(Arc<Relation>, Policy)>> {
    let mut all = Vec::new();
    for table in request.tables()? {
        all.extend(table.security.policies.iter().map(|policy| (table.clone(), policy.clone())));
    }
    Ok(all)
}

fn shown(
    request: &Request,
    table: &Arc<Relation>,
    condition: &Option<StoredSql>,
) -> Result<Option<String>> {
    condition.as_ref().map(|stored| show_policy(request.context, table, stored)).transpose()
}
