//! Reading the statements about roles, owners and privileges.

use super::function::routine_kind;
use pg_query::protobuf::{DropBehavior, ObjectType, RoleSpecType};
use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_catalog::{ObjectKind, Privileges, RoleAttributes};
use tarn_types::{Error, Result, bail, err};

use super::object_noun;
use crate::binder::Binder;
use crate::command::{AccessDdl, GrantSpec, MembershipOptions, RoleOptions, RoleRef, Securable};
use crate::parse::{child, contents, flag, literal, options, refuse, required, string, strings};
use crate::utility::assignment;

impl Binder<'_> {
    pub(crate) fn access_ddl(&self, tree: &NodeEnum) -> Result<Option<AccessDdl>> {
        Ok(Some(match tree {
            NodeEnum::CreateRoleStmt(create) => {
                let mut options = role_options(&create.options)?;
                if create.stmt_type() == ast::RoleStmtType::RolestmtUser
                    && !options.given.contains(RoleAttributes::LOGIN)
                {
                    options.attributes |= RoleAttributes::LOGIN;
                }
                AccessDdl::CreateRole(create.role.clone(), options)
            }
            NodeEnum::AlterRoleStmt(alter) => {
                let options = role_options(&alter.options)?;
                refuse([(!options.members.is_empty(), "ALTER GROUP")])?;
                AccessDdl::AlterRole(role(required(&alter.role)?), options)
            }
            NodeEnum::AlterRoleSetStmt(alter) => {
                refuse([
                    (alter.role.is_none(), "ALTER ROLE ALL"),
                    (!alter.database.is_empty(), "ALTER ROLE .. IN DATABASE"),
                ])?;
                AccessDdl::SetForRole(
                    role(required(&alter.role)?),
                    assignment(required(&alter.setstmt)?)?,
                )
            }
            NodeEnum::RenameStmt(rename) if rename.rename_type() == ObjectType::ObjectRole => {
                AccessDdl::RenameRole(rename.subname.clone(), rename.newname.clone())
            }
            NodeEnum::DropRoleStmt(drop) => {
                AccessDdl::DropRoles { roles: roles(&drop.roles)?, if_exists: drop.missing_ok }
            }
            NodeEnum::GrantRoleStmt(grant) => membership(grant)?,
            NodeEnum::GrantStmt(grant) => {
                let target = |node| match grant.targtype() {
                    ast::GrantTargetType::AclTargetAllInSchema
                        if let Some(kind) = routine_kind(grant.objtype()) =>
                    {
                        Ok(Securable::RoutinesInSchema(kind, string(node)?.to_owned()))
                    }
                    ast::GrantTargetType::AclTargetAllInSchema => Ok(Securable::AllInSchema(
                        object_kind(grant.objtype())?,
                        string(node)?.to_owned(),
                    )),
                    _ => self.securable(grant.objtype(), node),
                };
                AccessDdl::Grant(
                    grant.objects.iter().map(target).collect::<Result<_>>()?,
                    grant_spec(grant)?,
                )
            }
            NodeEnum::AlterDefaultPrivilegesStmt(alter) => default_privileges(alter)?,
            NodeEnum::AlterOwnerStmt(alter) => {
                object_kind(alter.object_type())?;
                let target = self.securable(alter.object_type(), child(&alter.object)?)?;
                AccessDdl::SetOwner(target, role(required(&alter.newowner)?))
            }
            NodeEnum::DropOwnedStmt(drop) => AccessDdl::DropOwned {
                roles: roles(&drop.roles)?,
                cascade: drop.behavior() == DropBehavior::DropCascade,
            },
            NodeEnum::ReassignOwnedStmt(reassign) => AccessDdl::ReassignOwned(
                roles(&reassign.roles)?,
                role(required(&reassign.newrole)?),
            ),
            _ => return Ok(None),
        }))
    }

    fn securable(&self, kind: ObjectType, node: &Node) -> Result<Securable> {
        Ok(match object_kind(kind)? {
            ObjectKind::Sequence => {
                Securable::Sequence(self.relation_name(contents!(node, RangeVar)?)?)
            }
            ObjectKind::Function => {
                Securable::Function(self.routine_ref(kind, contents!(node, ObjectWithArgs)?)?)
            }
            ObjectKind::Type => Securable::Type(self.name_of_type(node)?),
            ObjectKind::Schema => Securable::Schema(string(node)?.to_owned()),
            ObjectKind::Database => Securable::Database(string(node)?.to_owned()),
            _ => Securable::Table(self.relation_name(contents!(node, RangeVar)?)?),
        })
    }
}

pub(crate) fn role(role: &ast::RoleSpec) -> RoleRef {
    match role.roletype() {
        RoleSpecType::RolespecCstring | RoleSpecType::Undefined => {
            RoleRef::Named(role.rolename.clone())
        }
        RoleSpecType::RolespecCurrentRole | RoleSpecType::RolespecCurrentUser => RoleRef::Current,
        RoleSpecType::RolespecSessionUser => RoleRef::Session,
        RoleSpecType::RolespecPublic => RoleRef::Public,
    }
}

pub(super) fn roles(nodes: &[Node]) -> Result<Vec<RoleRef>> {
    nodes.iter().map(|node| contents!(node, RoleSpec).map(role)).collect()
}

fn list(option: &ast::DefElem) -> Result<&[Node]> {
    Ok(&contents!(child(&option.arg)?, List)?.items)
}

fn role_options(given: &[Node]) -> Result<RoleOptions> {
    let mut all = RoleOptions::default();
    let mut seen = Vec::new();
    for option in options(given) {
        let (name, option) = option?;
        if seen.contains(&name) {
            bail!(SYNTAX_ERROR, "conflicting or redundant options");
        }
        seen.push(name);
        match name {
            "password" => all.password = Some(option.arg.as_deref().map(literal).transpose()?),
            "validUntil" => all.valid_until = Some(literal(child(&option.arg)?)?),
            "connectionlimit" => {
                all.connection_limit = Some(match &*literal(child(&option.arg)?)? {
                    "-1" => None,
                    limit => Some(limit.parse().map_err(|_| {
                        err!(INVALID_PARAMETER_VALUE, "invalid connection limit: {limit}")
                    })?),
                });
            }
            "addroleto" => all.member_of = roles(list(option)?)?,
            "rolemembers" => all.members = roles(list(option)?)?,
            "adminmembers" => all.admins = roles(list(option)?)?,
            _ => {
                let name = name.trim_start_matches("can").trim_start_matches("is").to_uppercase();
                let attribute =
                    RoleAttributes::from_name(&name).ok_or_else(|| Error::unsupported(name))?;
                all.given |= attribute;
                all.attributes.set(attribute, flag(option)?);
            }
        }
    }
    Ok(all)
}

fn membership(grant: &ast::GrantRoleStmt) -> Result<AccessDdl> {
    let mut chosen = MembershipOptions::default();
    for option in options(&grant.opt) {
        match option? {
            ("admin", option) => chosen.admin = Some(flag(option)?),
            ("inherit", option) => chosen.inherit = Some(flag(option)?),
            ("set", option) => chosen.set = Some(flag(option)?),
            (other, _) => bail!(SYNTAX_ERROR, "unrecognized role option \"{other}\""),
        }
    }
    let granted = grant.granted_roles.iter().map(|node| match contents!(node, AccessPriv)? {
        ast::AccessPriv { priv_name, cols } if cols.is_empty() => {
            Ok(RoleRef::Named(priv_name.clone()))
        }
        _ => bail!(INVALID_GRANT_OPERATION, "column names cannot be included in GRANT/REVOKE ROLE"),
    });
    Ok(AccessDdl::Membership {
        grantor: grant.grantor.as_ref().map(role),
        is_grant: grant.is_grant,
        roles: granted.collect::<Result<_>>()?,
        members: roles(&grant.grantee_roles)?,
        options: chosen,
    })
}

fn grant_spec(grant: &ast::GrantStmt) -> Result<GrantSpec> {
    let mut privileges = (!grant.privileges.is_empty()).then(Privileges::empty);
    let mut columns = Vec::new();
    for node in &grant.privileges {
        let ast::AccessPriv { priv_name, cols } = contents!(node, AccessPriv)?;
        let unknown = || err!(SYNTAX_ERROR, "unrecognized privilege type \"{priv_name}\"");
        let privilege = (!priv_name.is_empty())
            .then(|| Privileges::named(priv_name).ok_or_else(unknown))
            .transpose()?;
        match cols.is_empty() {
            true => privileges = privileges.zip(privilege).map(|(others, one)| others | one),
            false => columns.push((privilege, strings(cols)?)),
        }
    }
    Ok(GrantSpec {
        is_grant: grant.is_grant,
        privileges,
        columns,
        grantor: grant.grantor.as_ref().map(role),
        grantees: roles(&grant.grantees)?,
        is_of_option: grant.grant_option,
        cascade: grant.behavior() == DropBehavior::DropCascade,
    })
}

fn default_privileges(alter: &ast::AlterDefaultPrivilegesStmt) -> Result<AccessDdl> {
    let mut owners = Vec::new();
    let mut schemas = Vec::new();
    let action = required(&alter.action)?;
    for option in options(&alter.options) {
        match option? {
            ("schemas", option) => schemas.extend(strings(list(option)?)?),
            (_, option) => owners.extend(roles(list(option)?)?),
        }
    }
    Ok(AccessDdl::DefaultPrivileges {
        owners,
        schemas,
        kind: object_kind(action.objtype())?,
        spec: grant_spec(action)?,
    })
}

fn object_kind(kind: ObjectType) -> Result<ObjectKind> {
    Ok(match kind {
        ObjectType::ObjectTable => ObjectKind::Table,
        ObjectType::ObjectSequence => ObjectKind::Sequence,
        _ if routine_kind(kind).is_some() => ObjectKind::Function,
        ObjectType::ObjectSchema => ObjectKind::Schema,
        ObjectType::ObjectType | ObjectType::ObjectDomain => ObjectKind::Type,
        ObjectType::ObjectDatabase => ObjectKind::Database,
        other => {
            return Err(Error::unsupported(format_args!(
                "an owner or a privilege of {}",
                object_noun(other)
            )));
        }
    })
}
