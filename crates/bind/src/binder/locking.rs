//! The locking clauses of a query, and the items of FROM that they apply to.

use compact_str::CompactString;
use pg_query::Node;
use pg_query::protobuf::{LockClauseStrength, LockWaitPolicy};
use tarn_mvcc::RowLock;
use tarn_plan::{TableUse, WaitPolicy, locking_clause};
use tarn_types::{Error, Result, bail};

use crate::parse::contents;

/// One locking clause.
#[derive(Clone)]
pub struct Locking {
    pub lock: RowLock,
    pub policy: WaitPolicy,
    /// The names after OF.
    pub of: Vec<String>,
}

/// Something in FROM, as a locking clause sees it.
pub struct LockSource {
    pub alias: CompactString,
    pub kind: LockSourceKind,
    pub is_nullable: bool,
}

pub enum LockSourceKind {
    Table(TableUse),
    /// An item that is passed over, unless the clause names it.
    Skipped(&'static str),
    Unlockable(&'static str),
    /// A subquery, with the sources that it leaves for this query to lock.
    Subquery(Vec<LockSource>),
}

impl LockSource {
    pub fn table(source: TableUse) -> LockSource {
        LockSource {
            alias: source.alias.clone(),
            kind: LockSourceKind::Table(source),
            is_nullable: false,
        }
    }

    pub fn skipped(alias: &str, what: &'static str) -> LockSource {
        LockSource { alias: alias.into(), kind: LockSourceKind::Skipped(what), is_nullable: false }
    }

    pub fn unlockable(alias: &str, what: &'static str) -> LockSource {
        LockSource {
            alias: alias.into(),
            kind: LockSourceKind::Unlockable(what),
            is_nullable: false,
        }
    }

    pub fn aliased(self, alias: &str) -> LockSource {
        LockSource { alias: alias.into(), ..self }
    }

    pub fn tables_to_lock(&self, clause: &str, is_named: bool) -> Result<Vec<&TableUse>> {
        let tables = match &self.kind {
            LockSourceKind::Table(source) if source.table.is_lake() => {
                let name = &source.table.name;
                bail!(FEATURE_NOT_SUPPORTED, "cannot lock rows of lake table \"{name}\"")
            }
            LockSourceKind::Table(table) => vec![table],
            LockSourceKind::Subquery(sources) => {
                let each = sources.iter().map(|source| source.tables_to_lock(clause, false));
                each.collect::<Result<Vec<_>>>()?.concat()
            }
            LockSourceKind::Skipped(_) if !is_named => Vec::new(),
            LockSourceKind::Skipped(what) => {
                bail!(FEATURE_NOT_SUPPORTED, "{clause} cannot be applied to {what}")
            }
            LockSourceKind::Unlockable(what) => {
                return Err(Error::unsupported(format_args!("{clause} on {what}")));
            }
        };
        if self.is_nullable && !tables.is_empty() {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "{clause} cannot be applied to the nullable side of an outer join"
            );
        }
        Ok(tables)
    }

    pub fn as_table(&self) -> Option<&TableUse> {
        if let LockSourceKind::Table(source) = &self.kind { Some(source) } else { None }
    }
}

impl Locking {
    pub fn read(node: &Node) -> Result<Locking> {
        let clause = contents!(node, LockingClause)?;
        let lock = match clause.strength() {
            LockClauseStrength::LcsForkeyshare => RowLock::KeyShare,
            LockClauseStrength::LcsForshare => RowLock::Share,
            LockClauseStrength::LcsFornokeyupdate => RowLock::NoKeyUpdate,
            _ => RowLock::Update,
        };
        let policy = match clause.wait_policy() {
            LockWaitPolicy::LockWaitSkip => WaitPolicy::Skip,
            LockWaitPolicy::LockWaitError => WaitPolicy::Fail,
            _ => WaitPolicy::Wait,
        };
        let name = |node: &Node| match contents!(node, RangeVar)? {
            name if name.schemaname.is_empty() => Ok(name.relname.clone()),
            _ => bail!(
                SYNTAX_ERROR,
                "{} must specify unqualified relation names",
                locking_clause(lock)
            ),
        };
        Ok(Locking {
            lock,
            policy,
            of: clause.locked_rels.iter().map(name).collect::<Result<_>>()?,
        })
    }

    pub fn applies_to(&self, alias: &str) -> bool {
        self.of.is_empty() || self.of.iter().any(|name| name == alias)
    }
}
