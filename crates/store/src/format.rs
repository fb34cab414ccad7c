//! The file `format`: a line with the format's number, then a line for each feature in use.
//!
//! ```text
//! Tarn data folder, format 1
//! feature overlays
//! ```
//!
//! A build refuses a folder that has a feature which it does not know. The first release knows of
//! no features, and refuses any second line.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::folder::Folder;

pub const FORMAT_VERSION: u32 = 1;
pub(crate) const FORMAT_FILE: &str = "format";
/// The file's next contents are written here, and then renamed over it.
const NEXT_FORMAT_FILE: &str = "format.next";
const FORMAT_PREFIX: &str = "Tarn data folder, format ";
const FEATURE_PREFIX: &str = "feature ";
const FILE_BYTES_MAX: u64 = 64 << 10;

/// Something stored that a build which does not know of it would misread. Its name is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Feature(&'static str);

impl Feature {
    /// A damaged tree of the base file has its later changes in an overlay.
    pub const OVERLAYS: Feature = Feature("overlays");
    /// A transaction's updates, deletes or row locks are in the base file before its commit.
    pub const PENDING_CHANGES: Feature = Feature("pending-changes");

    /// A row has a value that is compressed, or kept apart from it.
    pub const WIDE_VALUES: Feature = Feature("wide-values");

    /// An index has entries that end with the short form of a row id.
    pub const SHORT_ROW_IDS: Feature = Feature("short-row-ids");

    /// A table has row security or grants on its columns, or a view is a barrier or checks its invoker.
    pub const ROW_SECURITY: Feature = Feature("row-security");

    /// A stored connection to a catalog server has an `sslmode` or root certificates.
    pub const CATALOG_TLS: Feature = Feature("catalog-tls");
    /// A foreign lake's table has columns that are not in the order of their ids.
    pub const COLUMN_ORDER: Feature = Feature("column-order");

    /// A database or a column has a collation other than C, or a database has an extension.
    pub const LOCALES: Feature = Feature("locales-and-extensions");

    /// A database has a type of its own, a materialized view or a statistics object, or uses a row type.
    pub const USER_TYPES: Feature = Feature("types-and-materialized-views");

    /// A definition has a range, a multirange, a bit string, a MAC address or `money`.
    pub const MORE_TYPES: Feature = Feature("ranges-bits-mac-money");

    /// A definition has a type of text search, an index that is no B-tree, or an exclusion constraint.
    pub const SEARCH: Feature = Feature("text-search-and-index-methods");

    /// A lake has rows in its catalog, or files that hold the rows of several lake snapshots.
    pub const INLINE_ROWS: Feature = Feature("inline-rows-and-merged-files");

    /// A table is partitioned.
    pub const PARTITIONS: Feature = Feature("partitions");

    /// A function is more than plain SQL with input parameters: it is in PL/pgSQL, is a procedure, has
    /// parameters of other modes or with defaults, or runs as its owner or under settings of its own.
    pub const ROUTINES: Feature = Feature("plpgsql-and-procedures");
    /// A table or a view has a trigger.
    pub const TRIGGERS: Feature = Feature("triggers");

    /// A database has an aggregate, an operator or a cast of its own.
    pub const USER_OPERATORS: Feature = Feature("aggregates-operators-casts");

    /// A lake table has an array, a composite type, a map, an enum or a `numeric` that is no decimal.
    pub const LAKE_TYPES: Feature = Feature("lake-types");

    /// Every feature that this build reads, whichever layer writes it.
    const KNOWN: &[Feature] = &[
        Feature::CATALOG_TLS,
        Feature::COLUMN_ORDER,
        Feature::INLINE_ROWS,
        Feature::LAKE_TYPES,
        Feature::LOCALES,
        Feature::MORE_TYPES,
        Feature::OVERLAYS,
        Feature::PARTITIONS,
        Feature::PENDING_CHANGES,
        Feature::ROUTINES,
        Feature::ROW_SECURITY,
        Feature::SEARCH,
        Feature::SHORT_ROW_IDS,
        Feature::TRIGGERS,
        Feature::USER_OPERATORS,
        Feature::USER_TYPES,
        Feature::WIDE_VALUES,
    ];

    pub fn named(name: &str) -> Option<Feature> {
        Feature::KNOWN.iter().copied().find(|feature| feature.0 == name)
    }

    pub fn name(self) -> &'static str {
        self.0
    }
}

/// The features of an open folder. Clones share them.
#[derive(Clone, Debug)]
pub struct Features {
    in_use: Arc<Mutex<BTreeSet<Feature>>>,
    folder: Folder,
    file: &'static str,
}

impl Features {
    /// Reads a format file, and fails unless this build can read the folder.
    pub(crate) fn read(folder: &Folder, file: &'static str) -> Result<Features> {
        let opened = folder.open(file)?;
        let mut bytes = vec![0; opened.size()?.min(FILE_BYTES_MAX) as usize];
        opened.read(0, &mut bytes)?;
        let in_use = parse(&String::from_utf8_lossy(&bytes))
            .map_err(|reason| Error::Format { folder: folder.path().to_owned(), reason })?;
        Ok(Features { in_use: Arc::new(Mutex::new(in_use)), folder: folder.clone(), file })
    }

    pub fn in_use(&self) -> Vec<Feature> {
        self.in_use.lock().iter().copied().collect()
    }

    /// Adds a feature to the folder, durably and for good.
    pub fn require(&self, feature: Feature) -> Result<()> {
        debug_assert!(Feature::KNOWN.contains(&feature));
        let mut in_use = self.in_use.lock();
        if !in_use.contains(&feature) {
            write(&self.folder, NEXT_FORMAT_FILE, in_use.iter().copied().chain([feature]))?;
            self.folder.rename(NEXT_FORMAT_FILE, self.file)?;
            self.folder.sync()?;
            in_use.insert(feature);
        }
        Ok(())
    }
}

/// Writes a format file, and syncs it.
pub(crate) fn write(
    folder: &Folder,
    name: &str,
    features: impl IntoIterator<Item = Feature>,
) -> Result<()> {
    let mut text = format!("{FORMAT_PREFIX}{FORMAT_VERSION}\n");
    text.extend(features.into_iter().map(|Feature(name)| format!("{FEATURE_PREFIX}{name}\n")));
    let file = folder.create(name)?;
    file.write(0, text.as_bytes())?;
    file.sync()
}

fn parse(text: &str) -> Result<BTreeSet<Feature>, String> {
    let foreign = || format!("its file \"{FORMAT_FILE}\" does not name a format of Tarn's");
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let version = lines.next().and_then(|line| line.strip_prefix(FORMAT_PREFIX)?.parse().ok());
    let version: u32 = version.ok_or_else(foreign)?;
    if version != FORMAT_VERSION {
        return Err(format!(
            "it has format {version}, and this build of Tarn reads format {FORMAT_VERSION}"
        ));
    }
    let feature = |line: &str| {
        let name = line.strip_prefix(FEATURE_PREFIX).unwrap_or(line);
        Feature::named(name)
            .ok_or_else(|| format!("it has the feature \"{name}\", which needs a newer Tarn"))
    };
    lines.map(feature).collect()
}
