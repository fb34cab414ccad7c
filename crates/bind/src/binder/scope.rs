//! The names that an expression can use, and what kinds of call its clause allows.

use compact_str::CompactString;
use pg_query::{Node, NodeEnum};
use tarn_catalog::{Oid, RelationLayout};
use tarn_plan::{AggregateCall, Expr, Frame, Slot, SortKey, Window, check_stack};
use tarn_types::{Result, bail};

use super::Binder;
use super::locking::{LockSource, Locking};

const TARGETS_MAX: usize = 1664;

/// A named value: a column of something in FROM, or of a result.
#[derive(Clone)]
pub(crate) struct TargetEntry {
    pub name: CompactString,
    pub expr: Expr,
}

/// Something in FROM.
#[derive(Clone)]
pub(crate) struct FromItem {
    pub name: CompactString,
    /// Only a table that goes by its own name has a schema.
    pub schema: Option<Oid>,
    pub columns: Vec<TargetEntry>,
    /// Not part of `*`.
    pub system_columns: Vec<TargetEntry>,
    /// Whether its columns can be named only through its own name, as under JOIN .. USING.
    pub needs_qualifier: bool,
    /// Whether the item is a function of one plain value, which its name then stands for.
    pub is_scalar: bool,
    /// If an outer join can leave its row out, a value that is null exactly then.
    pub witness: Option<Expr>,
    /// The OID of the item, if it is a table or a view.
    pub row_type: Option<Oid>,
    /// The fields of its whole row, if aliases or the age of the text make them differ from
    /// `columns`.
    pub row: Option<Vec<RowField>>,
}

/// The clause that an expression is in, and the kinds of call that it allows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct EnclosingClause {
    pub name: &'static str,
    pub allows_aggregates: bool,
    pub allows_windows: bool,
    pub allows_sets: bool,
}

impl EnclosingClause {
    pub const SELECT: EnclosingClause = EnclosingClause {
        name: "SELECT",
        allows_aggregates: true,
        allows_windows: true,
        allows_sets: true,
    };
    pub const HAVING: EnclosingClause =
        EnclosingClause { allows_aggregates: true, ..EnclosingClause::plain("HAVING") };
    pub const WINDOW: EnclosingClause = EnclosingClause {
        allows_aggregates: true,
        ..EnclosingClause::plain("the arguments of a window function")
    };
    pub const WINDOW_DEFINITION: EnclosingClause = EnclosingClause {
        name: "window definitions",
        allows_windows: false,
        ..EnclosingClause::SELECT
    };
    pub const RETURNING: EnclosingClause = EnclosingClause::plain("RETURNING");
    pub const DEFAULT: EnclosingClause = EnclosingClause::plain("DEFAULT expressions");
    pub const BOUND: EnclosingClause = EnclosingClause::plain("partition bound");
    pub const AGGREGATE: EnclosingClause = EnclosingClause::plain("the arguments of an aggregate");

    pub const fn plain(name: &'static str) -> EnclosingClause {
        EnclosingClause {
            name,
            allows_aggregates: false,
            allows_windows: false,
            allows_sets: false,
        }
    }

    pub fn of_window_arguments(self) -> EnclosingClause {
        if self.allows_windows { EnclosingClause::WINDOW } else { self }
    }
}

/// One level of query.
pub(crate) struct Scope {
    /// The slots from here on belong to this query or to those inside it.
    pub first_slot: Slot,
    pub relations: Vec<FromItem>,
    /// The relations before this one are out of reach of what is being bound.
    pub first_visible: usize,
    /// The relations before this one are outside the join being bound, whose alias will hide its
    /// names.
    pub first_rival: usize,
    pub clause: EnclosingClause,
    pub aggregates: Vec<(Slot, AggregateCall)>,
    /// The arguments of each call of GROUPING.
    pub groupings: Vec<(Slot, Vec<Expr>)>,
    pub named_windows: Vec<NamedWindow>,
    pub windows: Vec<Window>,
    pub set_calls: Vec<(Slot, Expr)>,
    /// Whether FROM names the recursive query that this one is a part of.
    pub is_recursive_term: bool,
    /// The subqueries so far, with their text, if a key of the query may have to match one.
    pub subqueries: Option<Vec<(String, Expr)>>,
    pub locking: Vec<Locking>,
    pub sources: Vec<LockSource>,
}

impl FromItem {
    pub fn new(name: &str, columns: Vec<TargetEntry>) -> FromItem {
        FromItem {
            name: name.into(),
            schema: None,
            columns,
            system_columns: Vec::new(),
            needs_qualifier: false,
            is_scalar: false,
            witness: None,
            row_type: None,
            row: None,
        }
    }

    pub fn find<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Expr> {
        let all = self.columns.iter().chain(&self.system_columns);
        all.filter(move |column| column.name == name).map(|column| &column.expr)
    }

    /// Keeps the columns, as they are now, for the whole row. `known` gives their old names.
    pub fn keep_row(
        &mut self,
        positions: impl Iterator<Item = usize>,
        known: Option<&RelationLayout>,
    ) {
        let field = |(column, position): (&TargetEntry, usize)| {
            let known_as = known.map_or(Some(&*column.name), |layout| layout.name_of(position));
            RowField { column: column.clone(), known_as: known_as.unwrap_or_default().into() }
        };
        self.row = Some(self.columns.iter().zip(positions).map(field).collect());
    }
}

impl Scope {
    pub fn visible(&self) -> &[FromItem] {
        &self.relations[self.first_visible..]
    }

    pub fn column(&self, name: &str) -> Result<Option<Expr>> {
        let relations = self.visible().iter().filter(|relation| !relation.needs_qualifier);
        unambiguous(relations.flat_map(|relation| relation.find(name)), name)
    }

    /// Returns what `*` stands for among the relations from `first` on.
    pub fn all_columns(&self, first: usize) -> Vec<TargetEntry> {
        let relations = self.relations[first..].iter().filter(|relation| !relation.needs_qualifier);
        relations.flat_map(|relation| relation.columns.iter().cloned()).collect()
    }
}

/// Returns the one column that was found under `name`, if any was.
pub(crate) fn unambiguous<'a>(
    mut found: impl Iterator<Item = &'a Expr>,
    name: &str,
) -> Result<Option<Expr>> {
    match (found.next(), found.next()) {
        (first, None) => Ok(first.cloned()),
        _ => bail!(AMBIGUOUS_COLUMN, "column reference \"{name}\" is ambiguous"),
    }
}

pub(crate) fn before_star(path: &[Node]) -> Option<&[Node]> {
    let (last, before) = path.split_last()?;
    matches!(last.node, Some(NodeEnum::AStar(_))).then_some(before)
}

impl Binder<'_> {
    pub fn in_scope<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        check_stack()?;
        self.scopes.push(Scope {
            first_slot: self.next_slot(),
            relations: Vec::new(),
            first_visible: 0,
            first_rival: 0,
            clause: EnclosingClause::SELECT,
            aggregates: Vec::new(),
            groupings: Vec::new(),
            named_windows: Vec::new(),
            windows: Vec::new(),
            set_calls: Vec::new(),
            is_recursive_term: false,
            subqueries: None,
            locking: Vec::new(),
            sources: Vec::new(),
        });
        let result = bind(self);
        self.scopes.pop();
        result
    }

    pub fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("names are bound inside a scope")
    }

    pub fn in_clause<T>(
        &mut self,
        clause: EnclosingClause,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = std::mem::replace(&mut self.scope().clause, clause);
        let result = bind(self);
        self.scope().clause = outer;
        result
    }

    /// Binds with only the relations from `first` on in reach at this level.
    pub fn seeing_from<T>(
        &mut self,
        first: usize,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = std::mem::replace(&mut self.scope().first_visible, first);
        let result = bind(self);
        self.scope().first_visible = outer;
        result
    }

    pub fn add_relation(&mut self, relation: FromItem) -> Result<()> {
        let Scope { relations, first_rival, .. } = self.scope();
        let name = &relation.name;
        // Tables of one name can be told apart by their schemas.
        let is_apart =
            |other: &FromItem| other.schema.zip(relation.schema).is_some_and(|(a, b)| a != b);
        let mut rivals = relations.iter().skip(*first_rival);
        if !name.is_empty() && rivals.any(|rival| rival.name == *name && !is_apart(rival)) {
            bail!(DUPLICATE_ALIAS, "table name \"{name}\" specified more than once");
        }
        relations.push(relation);
        Ok(())
    }
}

/// One field of a whole row.
#[derive(Clone)]
pub(crate) struct RowField {
    /// The field, under today's name.
    pub column: TargetEntry,
    /// The name by which the text knows the field. It is empty if the column is newer than the
    /// text.
    pub known_as: CompactString,
}

/// What OVER or WINDOW says.
#[derive(Clone)]
pub(crate) struct NamedWindow {
    pub name: String,
    pub partition: Vec<Expr>,
    pub order: Vec<SortKey>,
    pub frame: Frame,
    pub has_frame_clause: bool,
}

/// Fails if a target list is too long. Sort and group keys count too.
pub(crate) fn check_target_count(count: usize) -> Result<()> {
    if count > TARGETS_MAX {
        bail!(TOO_MANY_COLUMNS, "target lists can have at most {TARGETS_MAX} entries");
    }
    Ok(())
}
