//! Putting values that already have types into a table's columns.

use tarn_catalog::{Attribute, Relation};
use tarn_types::{Env, Error, Result, Value, bail, err};

use super::conversion::Conversion;

/// Which column each incoming value goes to, and how it is converted.
pub(crate) struct ColumnMapping(Vec<MappedColumn>);

struct MappedColumn {
    position: usize,
    column: Attribute,
    cast: Option<Conversion>,
    needs_fitting: bool,
}

impl ColumnMapping {
    pub fn new(
        table: &Relation,
        positions: &[usize],
        given: &[Attribute],
    ) -> Result<ColumnMapping> {
        if given.len() != positions.len() {
            let given = given.len();
            let expected = positions.len();
            bail!(DATATYPE_MISMATCH, "the data has {given} columns, but {expected} are expected");
        }
        let target = |(&position, from): (&usize, &Attribute)| {
            let column = table.columns[position].bare();
            let Attribute { name, ty, typmod, .. } = &column;
            let cast = (from.ty != *ty).then(|| {
                Conversion::find(from.ty, *ty).ok_or_else(|| {
                    err!(
                        DATATYPE_MISMATCH,
                        "column \"{name}\" is of type {ty} but the data is of type {}",
                        from.ty
                    )
                })
            });
            let needs_fitting = *typmod >= 0 && (from.ty, from.typmod) != (*ty, *typmod);
            Ok(MappedColumn { position, cast: cast.transpose()?, needs_fitting, column })
        };
        positions.iter().zip(given).map(target).collect::<Result<_>>().map(ColumnMapping)
    }

    /// Maps a file's columns: by name if every one has the name of a target column, and otherwise
    /// by position.
    pub fn of_file(
        table: &Relation,
        positions: &[usize],
        file: &Relation,
    ) -> Result<ColumnMapping> {
        let names: Vec<_> =
            positions.iter().map(|&position| &*table.columns[position].name).collect();
        let targets = file.targets_by_name(&names);
        let is_crossed =
            |(at, target): &(usize, &Option<usize>)| target.is_some_and(|target| target != *at);
        let crossed = targets.iter().enumerate().find(is_crossed);
        let Some((crossed, _)) = crossed.filter(|_| targets.len() == names.len()) else {
            return ColumnMapping::new(table, positions, &file.columns);
        };
        let by_name: Option<Vec<_>> =
            targets.iter().map(|&target| Some(positions[target?])).collect();
        let by_name = by_name.ok_or_else(|| {
            let theirs = &file.columns[crossed].name;
            let ours = names[crossed];
            err!(
                DATATYPE_MISMATCH,
                "the file's column \"{theirs}\" would go into column \"{ours}\""
            )
            .with_detail("Only some of the file's columns have the table's names.")
            .with_hint(
                "List the table's columns in the file's order, or select from read_parquet().",
            )
        })?;
        ColumnMapping::new(table, &by_name, &file.columns)
    }

    /// Returns which value each of a table's columns gets, if every column gets one.
    pub fn sources(&self, table: &Relation) -> Option<Vec<usize>> {
        let source = |position| self.0.iter().position(|mapped| mapped.position == position);
        (0..table.columns.len()).map(source).collect()
    }

    pub fn apply(
        &self,
        row: impl IntoIterator<Item = Value>,
        values: &mut [Value],
        env: &dyn Env,
    ) -> Result<()> {
        for (MappedColumn { position, column, cast, needs_fitting }, mut value) in
            self.0.iter().zip(row)
        {
            let locate = |error: Error| error.with_context(format!("column {}", column.name));
            if let Some(cast) = cast.as_ref().filter(|_| !value.is_null()) {
                value = cast.apply(value, env).map_err(locate)?;
            }
            if *needs_fitting && !value.is_null() {
                value = column.ty.apply_typmod(value, column.typmod, false).map_err(locate)?;
            }
            values[*position] = value;
        }
        Ok(())
    }
}
