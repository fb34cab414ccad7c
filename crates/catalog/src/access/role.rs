//! Roles, and what follows from their memberships.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tarn_types::{Result, err};

use crate::oid::Oid;

/// Defines the roles that every data folder has, and that are not stored. All but the last two
/// are PostgreSQL's.
macro_rules! predefined {
    ($($constant:ident = $oid:literal, $name:literal;)+) => {
        impl Oid {
            $(pub const $constant: Oid = Oid($oid);)+
        }

        const PREDEFINED: &[(Oid, &str)] = &[$((Oid::$constant, $name)),+];
    };
}

predefined! {
    MONITOR = 3373, "pg_monitor";
    READ_ALL_SETTINGS = 3374, "pg_read_all_settings";
    READ_ALL_STATS = 3375, "pg_read_all_stats";
    STAT_SCAN_TABLES = 3377, "pg_stat_scan_tables";
    SIGNAL_BACKEND = 4200, "pg_signal_backend";
    CHECKPOINT = 4544, "pg_checkpoint";
    USE_RESERVED_CONNECTIONS = 4550, "pg_use_reserved_connections";
    READ_SERVER_FILES = 4569, "pg_read_server_files";
    WRITE_SERVER_FILES = 4570, "pg_write_server_files";
    EXECUTE_SERVER_PROGRAM = 4571, "pg_execute_server_program";
    DATABASE_OWNER = 6171, "pg_database_owner";
    READ_ALL_DATA = 6181, "pg_read_all_data";
    WRITE_ALL_DATA = 6182, "pg_write_all_data";
    CREATE_SUBSCRIPTION = 6304, "pg_create_subscription";
    MAINTAIN = 6337, "pg_maintain";
    SIGNAL_AUTOVACUUM_WORKER = 6392, "pg_signal_autovacuum_worker";
    METASTORE_ADMIN = 15005, "metastore_admin";
    READ_HISTORY = 15006, "tarn_read_history";
}

impl Oid {
    /// Stands for every role in a grant.
    pub const PUBLIC_ROLE: Oid = Oid(0);

    pub fn is_predefined_role(self) -> bool {
        PREDEFINED.iter().any(|role| role.0 == self)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RoleAttributes(u8);

bitflags::bitflags! {
    // The bits are stored.
    impl RoleAttributes: u8 {
        const SUPERUSER = 1;
        const INHERIT = 1 << 1;
        const CREATEROLE = 1 << 2;
        const CREATEDB = 1 << 3;
        const LOGIN = 1 << 4;
        const REPLICATION = 1 << 5;
        const BYPASSRLS = 1 << 6;
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Role {
    pub oid: Oid,
    pub name: String,
    pub attributes: RoleAttributes,
    pub connection_limit: Option<u32>,
    /// A SCRAM-SHA-256 verifier, as PostgreSQL writes one.
    pub password: Option<String>,
    /// The `timestamptz` at which the password expires.
    pub valid_until: Option<i64>,
    pub member_of: BTreeMap<Oid, Membership>,
    /// The defaults of its sessions, by names in lower case.
    pub settings: BTreeMap<String, String>,
    pub comment: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    pub grantor: Oid,
    /// Whether the member may grant the role to others.
    pub admin: bool,
    pub inherit: bool,
    /// Whether the member may SET ROLE to the role.
    pub set: bool,
}

impl Role {
    fn predefined(oid: Oid, name: &str) -> Role {
        let mut role = Role::new(oid, name);
        if oid == Oid::MONITOR {
            let membership =
                Membership { grantor: Oid::POSTGRES_ROLE, admin: false, inherit: true, set: true };
            let groups = [Oid::READ_ALL_SETTINGS, Oid::READ_ALL_STATS, Oid::STAT_SCAN_TABLES];
            role.member_of.extend(groups.map(|group| (group, membership)));
        }
        role
    }

    pub fn new(oid: Oid, name: &str) -> Role {
        Role {
            oid,
            name: name.to_owned(),
            attributes: RoleAttributes::INHERIT,
            connection_limit: None,
            password: None,
            valid_until: None,
            member_of: BTreeMap::new(),
            settings: BTreeMap::new(),
            comment: None,
        }
    }
}

/// All the roles, as seen from one database.
pub struct Roles {
    by_oid: BTreeMap<Oid, Role>,
    database_owner: Option<Oid>,
}

/// The roles whose privileges a role has without SET ROLE.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Authority {
    pub role: Oid,
    pub is_superuser: bool,
    roles: BTreeSet<Oid>,
}

impl Authority {
    pub fn includes(&self, role: Oid) -> bool {
        self.is_superuser || self.roles.contains(&role)
    }

    /// Returns the authority that every role has.
    pub fn of_public() -> Authority {
        Authority { role: Oid::PUBLIC_ROLE, is_superuser: false, roles: BTreeSet::new() }
    }
}

impl Roles {
    /// Adds the predefined roles to the stored ones.
    pub(crate) fn new(stored: Vec<Role>, database_owner: Option<Oid>) -> Roles {
        // A user's role may be older than the predefined one of the same name. The user's role
        // keeps the name and gains nothing, and the predefined role takes a prefix that no user's
        // role can have.
        let predefined = PREDEFINED.iter().map(|&(oid, name)| {
            match stored.iter().any(|role| role.name == name && role.oid != oid) {
                true => Role::predefined(oid, &format!("pg_{name}")),
                false => Role::predefined(oid, name),
            }
        });
        let predefined: Vec<_> = predefined.collect();
        Roles {
            by_oid: predefined.into_iter().chain(stored).map(|role| (role.oid, role)).collect(),
            database_owner,
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Role> {
        self.by_oid.values()
    }

    pub fn get(&self, oid: Oid) -> Option<&Role> {
        self.by_oid.get(&oid)
    }

    pub fn find(&self, name: &str) -> Option<&Role> {
        self.all().find(|role| role.name == name)
    }

    pub fn named(&self, name: &str) -> Result<&Role> {
        self.find(name).ok_or_else(|| err!(UNDEFINED_OBJECT, "role \"{name}\" does not exist"))
    }

    /// Returns a placeholder for an unknown role, since a role can be dropped while it has
    /// sessions.
    pub fn name(&self, oid: Oid) -> String {
        self.get(oid).map_or_else(|| format!("unknown (OID={oid})"), |role| role.name.clone())
    }

    /// Attributes are never inherited. A superuser counts as having them all.
    pub fn has(&self, oid: Oid, attribute: RoleAttributes) -> bool {
        self.get(oid)
            .is_some_and(|role| role.attributes.intersects(attribute | RoleAttributes::SUPERUSER))
    }

    pub fn authority(&self, role: Oid) -> Authority {
        let is_superuser = self.has(role, RoleAttributes::SUPERUSER);
        Authority { role, is_superuser, roles: self.reach(role, |membership| membership.inherit) }
    }

    pub fn can_become(&self, role: Oid, other: Oid) -> bool {
        self.has(role, RoleAttributes::SUPERUSER)
            || self.reach(role, |membership| membership.set).contains(&other)
    }

    pub fn is_member(&self, role: Oid, of: Oid) -> bool {
        self.reach(role, |_| true).contains(&of)
    }

    /// Returns whether a role may grant, change and drop another.
    pub fn administers(&self, role: Oid, other: Oid) -> bool {
        let is_admin = |oid| {
            self.get(oid)
                .and_then(|member| member.member_of.get(&other))
                .is_some_and(|membership| membership.admin)
        };
        self.has(role, RoleAttributes::SUPERUSER)
            || (!self.has(other, RoleAttributes::SUPERUSER)
                && self.reach(role, |_| true).into_iter().any(is_admin))
    }

    fn reach(&self, role: Oid, follows: fn(&Membership) -> bool) -> BTreeSet<Oid> {
        let mut reached = BTreeSet::new();
        let mut pending = vec![role];
        while let Some(oid) = pending.pop() {
            if reached.insert(oid) {
                let memberships = self.get(oid).into_iter().flat_map(|role| &role.member_of);
                pending.extend(memberships.filter(|entry| follows(entry.1)).map(|entry| *entry.0));
                pending.extend((Some(oid) == self.database_owner).then_some(Oid::DATABASE_OWNER));
            }
        }
        reached
    }
}

/// The role that a session logged in as, and the role that it acts as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub session: Oid,
    /// What SET ROLE has chosen.
    pub chosen: Option<Oid>,
}
