//! CREATE, ALTER and DROP ROLE, and granting one role to another.

use tarn_bind::{Assignment, MembershipOptions, RoleOptions, RoleRef};
use tarn_catalog::{Membership, Oid, Role, RoleAttributes, Verifier, denied_to};
use tarn_mvcc::LockMode;
use tarn_types::{Result, SqlState, Type, bail, err};

use super::DdlExecutor;
use super::database::assign;

/// The attributes that a role can give to others only if it has them itself.
const POWERS: RoleAttributes = RoleAttributes::SUPERUSER
    .union(RoleAttributes::CREATEDB)
    .union(RoleAttributes::REPLICATION)
    .union(RoleAttributes::BYPASSRLS);

impl DdlExecutor<'_> {
    pub(super) fn create_role(self, name: &str, options: &RoleOptions) -> Result<()> {
        self.context.auth().require_attribute(
            RoleAttributes::CREATEROLE | (options.attributes & POWERS),
            "create role",
        )?;
        self.take_turn()?;
        self.check_role_name(name)?;
        let mut role = Role::new(self.catalog.new_oid()?, name);
        self.apply_options(&mut role, options)?;
        self.catalog.put_role(&role)?;
        if !self.context.auth().authority()?.is_superuser {
            let admin =
                Membership { grantor: Oid::POSTGRES_ROLE, admin: true, inherit: false, set: false };
            self.edit_role(self.context.auth().role(), |creator| {
                creator.member_of.insert(role.oid, admin);
                Ok(())
            })?;
        }
        let plain = MembershipOptions::default();
        let new = &[role.oid];
        self.change_memberships(true, &self.roles(&options.member_of)?, new, plain)?;
        self.change_memberships(true, new, &self.roles(&options.members)?, plain)?;
        let admin = MembershipOptions { admin: Some(true), ..plain };
        self.change_memberships(true, new, &self.roles(&options.admins)?, admin)
    }

    pub(super) fn alter_role(self, role: &RoleRef, options: &RoleOptions) -> Result<()> {
        let oid = self.find_role(role)?;
        let is_only_password = options.given.is_empty()
            && options.connection_limit.is_none()
            && options.valid_until.is_none();
        if !(is_only_password && oid == self.context.auth().role()) {
            self.require_admin(oid, "alter role")?;
            self.context.auth().require_attribute(options.given & POWERS, "alter role")?;
        }
        if oid == Oid::POSTGRES_ROLE
            && (options.given - options.attributes).contains(RoleAttributes::SUPERUSER)
        {
            return Err(err!(FEATURE_NOT_SUPPORTED, "permission denied to alter role")
                .with_detail("The bootstrap superuser must have the SUPERUSER attribute."));
        }
        self.edit_role(oid, |role| self.apply_options(role, options))
    }

    pub(super) fn rename_role(self, old: &str, new: &str) -> Result<()> {
        let oid = self.context.auth().roles()?.named(old)?.oid;
        if oid == self.context.auth().role() || oid == self.context.identity().session {
            bail!(FEATURE_NOT_SUPPORTED, "current user cannot be renamed");
        }
        self.require_admin(oid, "rename role")?;
        self.edit_role(oid, |role| self.check_role_name(new).map(|()| role.name = new.to_owned()))
    }

    pub(super) fn set_for_role(
        self,
        role: &RoleRef,
        assignment: &Option<Assignment>,
    ) -> Result<()> {
        let oid = self.find_role(role)?;
        if oid != self.context.auth().role() {
            self.require_admin(oid, "alter role")?;
        }
        let authority = self.context.auth().authority()?;
        self.edit_role(oid, |role| assign(&mut role.settings, assignment, &authority))
    }

    pub(super) fn comment_on_role(self, name: &str, comment: Option<String>) -> Result<()> {
        let oid = self.context.auth().roles()?.named(name)?.oid;
        self.require_admin(oid, "comment on role")?;
        self.edit_role(oid, |role| {
            role.comment = comment;
            Ok(())
        })
    }

    pub(super) fn drop_role(self, role: &RoleRef, if_exists: bool) -> Result<()> {
        self.context.auth().require_attribute(RoleAttributes::CREATEROLE, "drop role")?;
        let oid = match self.find_role(role) {
            Err(error) if error.code == SqlState::UNDEFINED_OBJECT => {
                return self.skip_if(if_exists, error);
            }
            oid => oid?,
        };
        let name = self.context.auth().roles()?.name(oid);
        let context = self.context;
        if [context.auth().role(), context.identity().session, context.connection.login]
            .contains(&oid)
        {
            bail!(OBJECT_IN_USE, "current user cannot be dropped");
        }
        self.require_admin(oid, "drop role")?;
        if oid == Oid::POSTGRES_ROLE || oid.is_predefined_role() {
            bail!(
                DEPENDENT_OBJECTS_STILL_EXIST,
                "cannot drop role {name} because it is required by the database system"
            );
        }
        context.auth().lock_role(oid, LockMode::AccessExclusive)?;
        self.take_turn()?;
        self.require_unmentioned(oid, &name)?;
        let is_involved =
            |role: &&Role| role.member_of.iter().any(|(&of, how)| of == oid || how.grantor == oid);
        for mut other in context.auth().roles()?.all().filter(is_involved).cloned() {
            other.member_of.remove(&oid);
            let granted =
                other.member_of.values_mut().filter(|membership| membership.grantor == oid);
            granted.for_each(|membership| membership.grantor = Oid::POSTGRES_ROLE);
            self.catalog.put_role(&other)?;
        }
        self.catalog.remove_role(oid)
    }

    pub(super) fn change_memberships(
        self,
        is_grant: bool,
        roles: &[Oid],
        members: &[Oid],
        options: MembershipOptions,
    ) -> Result<()> {
        self.take_turn()?;
        for (&role, &member) in
            roles.iter().flat_map(|role| members.iter().map(move |member| (role, member)))
        {
            let all = self.context.auth().roles()?;
            let grantor = self.context.auth().role();
            let name = all.name(role);
            let member_name = all.name(member);
            if !all.administers(grantor, role) {
                let action =
                    format!("{} role \"{name}\"", if is_grant { "grant" } else { "revoke" });
                return Err(denied_to(
                    &action,
                    format_args!("the ADMIN option on role \"{name}\""),
                ));
            }
            if is_grant && role == Oid::DATABASE_OWNER {
                bail!(FEATURE_NOT_SUPPORTED, "role \"{name}\" cannot have explicit members");
            }
            if is_grant && all.is_member(role, member) {
                bail!(
                    INVALID_GRANT_OPERATION,
                    "role \"{name}\" is a member of role \"{member_name}\""
                );
            }
            self.edit_role(member, |member| {
                let inherit = member.attributes.contains(RoleAttributes::INHERIT);
                let new =
                    is_grant.then_some(Membership { grantor, admin: false, inherit, set: true });
                match member.member_of.remove(&role).or(new) {
                    None => {
                        let warning = err!(
                            WARNING,
                            "role \"{member_name}\" is not a member of role \"{name}\""
                        );
                        self.context.connection.warn(warning);
                    }
                    Some(_) if !is_grant && options == MembershipOptions::default() => {}
                    Some(old) => _ = member.member_of.insert(role, options.applied_to(old)),
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Takes the one lock that all changes to roles share. Such changes are rare, and taking turns
    /// keeps names unique and memberships free of cycles.
    fn take_turn(self) -> Result<()> {
        self.context.auth().lock_role(Oid::PUBLIC_ROLE, LockMode::Exclusive)
    }

    fn edit_role(self, oid: Oid, edit: impl FnOnce(&mut Role) -> Result<()>) -> Result<()> {
        self.take_turn()?;
        let Some(mut role) = self.context.auth().roles()?.get(oid).cloned() else {
            bail!(UNDEFINED_OBJECT, "role {oid} was concurrently dropped");
        };
        let before = role.clone();
        edit(&mut role)?;
        // pg_dumpall takes Tarn's own predefined roles for ordinary ones, and alters them.
        if oid == Oid::READ_HISTORY && role == before {
            return Ok(());
        }
        if oid.is_predefined_role() && oid != Oid::METASTORE_ADMIN {
            return Err(err!(RESERVED_NAME, "role name \"{}\" is reserved", before.name)
                .with_detail("Cannot alter reserved roles."));
        }
        self.catalog.put_role(&role)
    }

    fn require_admin(self, role: Oid, action: &str) -> Result<()> {
        let roles = self.context.auth().roles()?;
        let actor = self.context.auth().role();
        if roles.has(actor, RoleAttributes::CREATEROLE) && roles.administers(actor, role) {
            return Ok(());
        }
        let name = roles.name(role);
        Err(denied_to(
            action,
            format_args!("the CREATEROLE attribute and the ADMIN option on role \"{name}\""),
        ))
    }

    fn check_role_name(self, name: &str) -> Result<()> {
        if name.starts_with("pg_") || matches!(name, "public" | "none") {
            bail!(RESERVED_NAME, "role name \"{name}\" is reserved");
        }
        if self.context.auth().roles()?.find(name).is_some() {
            bail!(DUPLICATE_OBJECT, "role \"{name}\" already exists");
        }
        Ok(())
    }

    fn apply_options(self, role: &mut Role, options: &RoleOptions) -> Result<()> {
        role.attributes = (role.attributes - options.given) | options.attributes;
        role.connection_limit = options.connection_limit.unwrap_or(role.connection_limit);
        if let Some(until) = &options.valid_until {
            role.valid_until = Some(Type::TIMESTAMPTZ.parse(until, &**self.context)?.as_int()?);
        }
        if let Some(password) = &options.password {
            let stored = password
                .as_deref()
                .map(|given| Verifier::text_for(given, &|| self.context.check()));
            role.password = stored.transpose()?.flatten();
            if password.is_some() && role.password.is_none() {
                let notice = err!(
                    SUCCESSFUL_COMPLETION,
                    "empty string is not a valid password, clearing password"
                );
                self.context.connection.notice(notice);
            }
        }
        Ok(())
    }
}
