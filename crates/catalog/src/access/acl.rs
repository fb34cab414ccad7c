//! Who owns an object, and who has been granted what on it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tarn_types::{Result, err};

use super::role::Authority;
use crate::oid::Oid;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Privileges(u16);

bitflags::bitflags! {
    // The bits are stored, and are in the order of `LETTERS`.
    impl Privileges: u16 {
        const INSERT = 1;
        const SELECT = 1 << 1;
        const UPDATE = 1 << 2;
        const DELETE = 1 << 3;
        const TRUNCATE = 1 << 4;
        const REFERENCES = 1 << 5;
        const TRIGGER = 1 << 6;
        const EXECUTE = 1 << 7;
        const USAGE = 1 << 8;
        const CREATE = 1 << 9;
        const TEMPORARY = 1 << 10;
        const CONNECT = 1 << 11;
        const MAINTAIN = 1 << 12;
    }
}

/// What PostgreSQL's catalogs show for each privilege.
const LETTERS: &str = "arwdDxtXUCTcm";

impl Privileges {
    pub fn named(name: &str) -> Option<Privileges> {
        match &*name.trim().to_uppercase() {
            "TEMP" => Some(Privileges::TEMPORARY),
            name => Privileges::from_name(name),
        }
    }

    pub fn of_letter(letter: char) -> Option<Privileges> {
        LETTERS.find(letter).map(|bit| Privileges(1 << bit))
    }

    fn of_letters(letters: &str) -> Privileges {
        letters.chars().filter_map(Privileges::of_letter).collect()
    }
}

/// What privileges can be granted on. A view counts as a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ObjectKind {
    Table,
    Sequence,
    Function,
    Schema,
    Database,
    /// A shared folder of the lake.
    Folder,
    Type,
    /// Nothing can be granted on these three.
    Collation,
    Extension,
    Statistics,
}

impl ObjectKind {
    pub fn privileges(self) -> Privileges {
        Privileges::of_letters(match self {
            ObjectKind::Table => "arwdDxtm",
            ObjectKind::Sequence => "rwU",
            ObjectKind::Function => "X",
            ObjectKind::Schema => "UC",
            ObjectKind::Database => "CTc",
            ObjectKind::Folder => "ar",
            ObjectKind::Type => "U",
            ObjectKind::Collation | ObjectKind::Extension | ObjectKind::Statistics => "",
        })
    }

    /// The grants that an object has until somebody changes them.
    pub fn default_grants(self, owner: Oid) -> Vec<Grant> {
        let of_public = match self {
            ObjectKind::Function => Some(Privileges::EXECUTE),
            ObjectKind::Type => Some(Privileges::USAGE),
            ObjectKind::Database => Some(Privileges::TEMPORARY | Privileges::CONNECT),
            _ => None,
        };
        let all = of_public
            .map(|privileges| (Oid::PUBLIC_ROLE, privileges))
            .into_iter()
            .chain([(owner, self.privileges())]);
        all.map(|(grantee, privileges)| Grant { privileges, ..Grant::nothing(grantee, owner) })
            .collect()
    }

    pub fn noun(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub grantee: Oid,
    pub grantor: Oid,
    pub privileges: Privileges,
    /// The privileges that the grantee may pass on.
    pub grantable: Privileges,
}

impl Grant {
    pub fn nothing(grantee: Oid, grantor: Oid) -> Grant {
        Grant { grantee, grantor, privileges: Privileges::empty(), grantable: Privileges::empty() }
    }

    pub fn reaches(self, authority: &Authority) -> bool {
        self.grantee == Oid::PUBLIC_ROLE || authority.includes(self.grantee)
    }

    /// Returns the privileges as letters, such as `r*w`, where the star is the grant option.
    pub fn letters(self) -> String {
        let each =
            LETTERS.chars().zip(Privileges::all()).filter(|pair| self.privileges.contains(pair.1));
        each.flat_map(|(letter, privilege)| {
            [letter].into_iter().chain(self.grantable.contains(privilege).then_some('*'))
        })
        .collect()
    }
}

/// The owner of an object, and its access control list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub owner: Oid,
    /// `None` stands for the default grants of the object's kind.
    pub grants: Option<Vec<Grant>>,
    /// Whether every past state of the object has this owner too. False where that is not known.
    #[serde(default)]
    pub is_first_owner: bool,
    /// The grants on single columns of a relation, by position.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<(usize, Vec<Grant>)>,
}

/// A GRANT or a REVOKE, apart from its objects.
#[derive(Clone)]
pub struct AccessChange {
    pub is_grant: bool,
    /// `None` is ALL.
    pub privileges: Option<Privileges>,
    pub grantees: Vec<Oid>,
    /// WITH GRANT OPTION, or GRANT OPTION FOR.
    pub is_of_option: bool,
    pub cascade: bool,
}

impl Access {
    pub fn of(owner: Oid) -> Access {
        Access { owner, grants: None, is_first_owner: true, columns: Vec::new() }
    }

    /// Returns the access to a schema whose objects anyone may name.
    pub fn of_open_schema(owner: Oid) -> Access {
        let mut grants = ObjectKind::Schema.default_grants(owner);
        grants.push(Grant {
            privileges: Privileges::USAGE,
            ..Grant::nothing(Oid::PUBLIC_ROLE, owner)
        });
        Access { grants: Some(grants), ..Access::of(owner) }
    }

    pub fn list(&self, kind: ObjectKind) -> Cow<'_, [Grant]> {
        self.grants.as_deref().map_or_else(|| kind.default_grants(self.owner).into(), Cow::Borrowed)
    }

    pub fn held_by(&self, authority: &Authority, kind: ObjectKind) -> Privileges {
        if authority.is_superuser {
            return kind.privileges();
        }
        let mut held: Privileges =
            self.reaching(authority, kind).map(|grant| grant.privileges).collect();
        let everywhere =
            [(Oid::READ_ALL_DATA, "r"), (Oid::WRITE_ALL_DATA, "awd"), (Oid::MAINTAIN, "m")];
        for (role, letters) in everywhere.into_iter().filter(|entry| authority.includes(entry.0)) {
            held |= match kind {
                ObjectKind::Table | ObjectKind::Sequence => Privileges::of_letters(letters),
                ObjectKind::Schema if role != Oid::MAINTAIN => Privileges::USAGE,
                _ => Privileges::empty(),
            };
        }
        held & kind.privileges()
    }

    pub fn grantable_by(&self, authority: &Authority, kind: ObjectKind) -> Privileges {
        match authority.includes(self.owner) {
            true => kind.privileges(),
            false => self.reaching(authority, kind).map(|grant| grant.grantable).collect(),
        }
    }

    fn reaching(&self, authority: &Authority, kind: ObjectKind) -> impl Iterator<Item = Grant> {
        self.list(kind).into_owned().into_iter().filter(|grant| grant.reaches(authority))
    }

    /// Returns whether a role owns the object, or is part of any grant.
    pub fn mentions(&self, role: Oid) -> bool {
        let of_columns = self.columns.iter().flat_map(|(_, grants)| grants);
        self.owner == role
            || (self.grants.iter().flatten().chain(of_columns))
                .any(|grant| grant.grantee == role || grant.grantor == role)
    }

    /// Makes as much of a change as the authority may, and returns the privileges that were left
    /// unchanged.
    pub fn change(
        &mut self,
        kind: ObjectKind,
        change: &AccessChange,
        by: &Authority,
    ) -> Result<Privileges> {
        let wanted = change.privileges.unwrap_or(kind.privileges());
        if let Some((name, _)) = (wanted - kind.privileges()).iter_names().next() {
            return Err(err!(
                INVALID_GRANT_OPERATION,
                "invalid privilege type {name} for {}",
                kind.noun()
            ));
        }
        let mut grants = self.list(kind).into_owned();
        let left = self.apply(&mut grants, &[], wanted, change, by)?;
        self.grants = Some(grants);
        if !change.is_grant {
            self.follow_revoke(wanted, change, by)?;
        }
        Ok(left)
    }

    /// Changes a list of grants, whose grantors may also have their options from `wider` grants.
    pub(super) fn apply(
        &self,
        grants: &mut Vec<Grant>,
        wider: &[Grant],
        wanted: Privileges,
        change: &AccessChange,
        by: &Authority,
    ) -> Result<Privileges> {
        if change.is_grant && change.is_of_option && change.grantees.contains(&Oid::PUBLIC_ROLE) {
            return Err(err!(
                INVALID_GRANT_OPERATION,
                "grant options can only be granted to roles"
            ));
        }
        let options =
            self.options(grants, wider).into_iter().filter(|(role, _)| by.includes(*role));
        let best = options.max_by_key(|&(role, grantable)| {
            (role == self.owner, (grantable & wanted).bits().count_ones(), role == by.role)
        });
        let (grantor, possible) =
            best.map_or((by.role, Privileges::empty()), |option| (option.0, option.1 & wanted));
        for &grantee in &change.grantees {
            let grant = entry(grants, grantee, grantor);
            if change.is_grant || !change.is_of_option {
                grant.privileges.set(possible, change.is_grant);
            }
            if !change.is_grant || change.is_of_option {
                grant.grantable.set(possible, change.is_grant);
            }
        }
        self.keep(grants, wider, change.cascade).map(|()| wanted - possible)
    }

    /// Takes away all that has been granted to a role, and all that it has passed on.
    pub fn forget(&mut self, role: Oid) -> Result<()> {
        if let Some(mut grants) = self.grants.clone() {
            grants.retain(|grant| grant.grantee != role);
            self.keep(&mut grants, &[], true)?;
            self.grants = Some(grants);
        }
        self.edit_columns(|access, grants, wider| {
            grants.retain(|grant| grant.grantee != role);
            access.keep(grants, wider, true)
        })
    }

    pub fn set_owner(&mut self, owner: Oid) {
        let old = std::mem::replace(&mut self.owner, owner);
        self.is_first_owner &= old == owner;
        let renamed = |role| if role == old { owner } else { role };
        for grants in
            self.grants.iter_mut().chain(self.columns.iter_mut().map(|(_, grants)| grants))
        {
            for grant in std::mem::take(grants) {
                merge_grant(
                    grants,
                    Grant {
                        grantee: renamed(grant.grantee),
                        grantor: renamed(grant.grantor),
                        ..grant
                    },
                );
            }
        }
    }

    /// Keeps the grants that still go back to the owner.
    pub(super) fn keep(
        &self,
        grants: &mut Vec<Grant>,
        wider: &[Grant],
        cascade: bool,
    ) -> Result<()> {
        let options = self.options(grants, wider);
        for grant in &mut *grants {
            let backed = options.get(&grant.grantor).copied().unwrap_or_default();
            if !backed.contains(grant.privileges) && !cascade {
                return Err(err!(DEPENDENT_OBJECTS_STILL_EXIST, "dependent privileges exist")
                    .with_hint("Use CASCADE to revoke them too."));
            }
            (grant.privileges, grant.grantable) =
                (grant.privileges & backed, grant.grantable & backed);
        }
        grants.retain(|grant| !grant.privileges.is_empty());
        Ok(())
    }

    /// Returns what each role may grant. The map is built up from the owner, so that a cycle of
    /// grants backs nothing.
    fn options(&self, grants: &[Grant], wider: &[Grant]) -> BTreeMap<Oid, Privileges> {
        let mut options = BTreeMap::from([(self.owner, Privileges::all())]);
        loop {
            let before = options.clone();
            for grant in grants.iter().chain(wider) {
                let backed = options.get(&grant.grantor).copied().unwrap_or_default();
                *options.entry(grant.grantee).or_default() |= grant.grantable & backed;
            }
            if options == before {
                return options;
            }
        }
    }
}

pub fn merge_grant(grants: &mut Vec<Grant>, added: Grant) {
    let grant = entry(grants, added.grantee, added.grantor);
    grant.privileges |= added.privileges;
    grant.grantable |= added.grantable;
}

fn entry(grants: &mut Vec<Grant>, grantee: Oid, grantor: Oid) -> &mut Grant {
    let found =
        grants.iter().position(|grant| (grant.grantee, grant.grantor) == (grantee, grantor));
    let position = found.unwrap_or_else(|| {
        grants.push(Grant::nothing(grantee, grantor));
        grants.len() - 1
    });
    &mut grants[position]
}

/// What ALTER DEFAULT PRIVILEGES has set for the new objects of one owner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DefaultAccess {
    pub oid: Oid,
    pub kind: ObjectKind,
    /// The defaults for one schema add to those without a schema, which replace the built-in
    /// defaults.
    pub schema: Option<Oid>,
    pub access: Access,
}
