//! `mgrant` and `mrevoke`. On a table they change the same grants as GRANT and REVOKE.

use tarn_catalog::{Access, AccessChange, ObjectKind, Privileges, denied};
use tarn_mvcc::LockMode;
use tarn_sql::lake::Host;
use tarn_types::{Result, Value, bail};

use super::arguments::open_table;
use super::folder::edit_folder_access;

pub fn grant(host: &Host, args: &[Value]) -> Result<()> {
    change(host, args, true)
}

pub fn revoke(host: &Host, args: &[Value]) -> Result<()> {
    change(host, args, false)
}

fn change(host: &Host, args: &[Value], is_grant: bool) -> Result<()> {
    let privileges = Some(match &*args[0].as_str()?.to_uppercase() {
        "SELECT" => Privileges::SELECT,
        "INSERT" => Privileges::INSERT,
        "ALL" => Privileges::SELECT | Privileges::INSERT,
        other => bail!(
            INVALID_PARAMETER_VALUE,
            "the privilege must be SELECT, INSERT or ALL, not \"{other}\""
        ),
    });
    let kind = match &*args[1].as_str()?.to_uppercase() {
        "TABLE" => ObjectKind::Table,
        "FOLDER" => ObjectKind::Folder,
        other => bail!(
            INVALID_PARAMETER_VALUE,
            "the object type must be TABLE or FOLDER, not \"{other}\""
        ),
    };
    let name = args[2].as_str()?;
    let grantees = vec![host.grantee(args[3].as_str()?)?];
    let change = AccessChange {
        is_grant,
        privileges,
        grantees,
        is_of_option: args[4].as_bool()?,
        cascade: true,
    };
    let edit = |access: &mut Access| {
        let authority = if host.is_administrator()? {
            host.authority_of(access.owner)
        } else {
            host.authority()
        };
        match access.change(kind, &change, &*authority?)?.is_empty() {
            true => Ok(()),
            false => Err(denied(&kind.noun(), name)),
        }
    };
    match kind {
        ObjectKind::Folder => edit_folder_access(host, name, edit),
        _ => {
            let table = open_table(host, &args[2], LockMode::AccessShare)?;
            host.command("changing a table's privileges")?.edit_access(table.oid, edit)
        }
    }
}
