//! Files outside the lake as one table, which has the columns of all of them.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use tarn_catalog::{Attribute, FileColumn, LakeSpec, Oid, Origin, Relation};
use tarn_sql::lake::Host;
use tarn_types::Result;

use super::manifest::Manifest;
use crate::catalog::identifiers;
use crate::network::wait;
use crate::parquet::footer::Footers;
use crate::parquet::lake_type::LakeType;
use crate::parquet::schema::ParquetColumn;
use crate::storage::place::Place;

const PARALLEL_FOOTERS: usize = 16;

/// The columns of some files, in the order in which they first appear.
pub struct FileUnion {
    pub keys: Vec<FileColumn>,
    /// For each column, a type that holds its types in all the files. If there is none it is the
    /// first file's, and reading the column fails. A column that has nothing but nulls may have no
    /// type.
    pub types: Vec<Option<LakeType>>,
}

impl FileUnion {
    pub fn of_path(footers: &Footers, host: &Host, place: &Place) -> Result<FileUnion> {
        let files = Manifest::of_path(host, place)?.files;
        FileUnion::of_files(
            footers,
            host,
            &Vec::from_iter(files.into_iter().map(|listed| listed.place)),
        )
    }

    pub fn of_files(footers: &Footers, host: &Host, files: &[Place]) -> Result<FileUnion> {
        let mut union = FileUnion { keys: Vec::new(), types: Vec::new() };
        let mut known = BTreeMap::new();
        let mut opened =
            stream::iter(files).map(|place| footers.of_place(place)).buffered(PARALLEL_FOOTERS);
        while let Some(footer) = wait(host.env(), opened.try_next())? {
            host.env().check()?;
            for (position, key) in keys(&footer.columns).enumerate() {
                let at = *known.entry(key.clone()).or_insert(union.keys.len());
                if at == union.keys.len() {
                    union.keys.push(key);
                    union.types.push(None);
                }
                if let Some(theirs) = footer.column_type(position) {
                    let ours = union.types[at].get_or_insert(theirs);
                    *ours = ours.common(theirs).unwrap_or(*ours);
                }
            }
        }
        Ok(union)
    }

    pub fn lake_types(&self) -> impl Iterator<Item = LakeType> {
        self.types.iter().map(|ty| ty.unwrap_or(LakeType::Varchar))
    }

    pub fn attributes(&self) -> Vec<Attribute> {
        let names = identifiers::of_names(&Vec::from_iter(self.keys.iter().map(|key| &*key.name)));
        let types = self.lake_types().map(LakeType::sql);
        names
            .iter()
            .zip(types)
            .map(|(name, sql)| Attribute::new(name, sql.ty, sql.typmod))
            .collect()
    }

    /// Returns a table that reads these columns from files.
    pub fn table(&self) -> Relation {
        let origin = Origin::Outside { is_all_on_s3: false, rows: 0 };
        let file_columns = self.keys.clone();
        let spec = LakeSpec { origin, file_columns, ..LakeSpec::default() };
        Relation::transient(Oid(0), "read_parquet", self.attributes(), spec)
    }
}

pub fn keys(columns: &[ParquetColumn]) -> impl Iterator<Item = FileColumn> {
    let mut taken = BTreeSet::new();
    columns.iter().map(move |column| {
        let repeat = (0..).find(|&repeat| taken.insert((&column.name, repeat))).unwrap_or_default();
        FileColumn { name: column.name.clone(), repeat }
    })
}
