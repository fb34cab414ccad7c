//! Functions that tell single facts about relations, indexes and types.

use crate::system::is_search_object_visible;
use std::sync::Arc;
use tarn_catalog::IndexMethod;
use tarn_catalog::TriggerEvent;

use tarn_bind::updatable_columns;
use tarn_catalog::{Index, Oid, Relation, RelationKind, ReplicaIdentity};
use tarn_types::{Result, Type as T, Value};

use super::Registry;
use crate::exec::{Execution, ValueBody};
use crate::system::{TypeFacts, describe_object};

/// The bits of UPDATE, INSERT and DELETE in the result of `pg_relation_is_updatable`.
const ALL_WRITES: i32 = 4 | 8 | 16;
const ONLY_UPDATE: i32 = 4;
const ONLY_INSERT: i32 = 8;
const ONLY_DELETE: i32 = 16;

pub(super) fn register(r: &mut Registry) {
    r.stable("pg_describe_object", &[T::OID, T::OID, T::INT4], T::TEXT, |ex, args| {
        Ok(describe_object(
            ex.context.catalog(),
            Oid::of(&args[0])?,
            Oid::of(&args[1])?,
            args[2].as_int()? as usize,
        )?
        .into())
    });
    r.stable("pg_indexam_has_property", &[T::OID, T::TEXT], T::BOOL, |_, args| {
        let oid = Oid::of(&args[0])?;
        let method = IndexMethod::ALL.into_iter().find(|method| method.oid() == oid);
        let name = args[1].as_str()?.to_lowercase();
        Ok(method
            .and_then(|method| match &*name {
                "can_order" | "can_unique" => Some(method == IndexMethod::Btree),
                "can_multi_col" => Some(method.has_many_columns()),
                "can_include" => Some(method.can_include()),
                "can_exclude" => Some(method.can_exclude()),
                _ => None,
            })
            .into())
    });
    r.stable("pg_index_has_property", &[T::REGCLASS, T::TEXT], T::BOOL, |ex, args| {
        let Some(index) = index(ex, &args[0])? else { return Ok(Value::Null) };
        let known = property(&args[1], "index_scan backward_scan clusterable", "bitmap_scan")?;
        Ok(known.map(|of_ordered| of_ordered != index.is_inverted()).into())
    });
    r.stable(
        "pg_index_column_has_property",
        &[T::REGCLASS, T::INT4, T::TEXT],
        T::BOOL,
        column_property,
    );
    r.stable("pg_relation_is_updatable", &[T::REGCLASS, T::BOOL], T::INT4, |ex, args| {
        let automatic = updatable(ex, &args[0])?
            .map_or(0, |columns| if columns.contains(&true) { ALL_WRITES } else { ONLY_DELETE });
        Ok((automatic | writes_by_triggers(ex, &args[0], &args[1])?).into())
    });
    r.stable("pg_column_is_updatable", &[T::REGCLASS, T::INT2, T::BOOL], T::BOOL, |ex, args| {
        let position = (args[1].as_int()? - 1) as usize;
        let is_automatic =
            updatable(ex, &args[0])?.is_some_and(|columns| columns.get(position) == Some(&true));
        let needed = ONLY_UPDATE | ONLY_DELETE;
        Ok((is_automatic || writes_by_triggers(ex, &args[0], &args[2])? & needed == needed).into())
    });
    r.stable("pg_relation_filenode", &[T::REGCLASS], T::OID, |ex, args| {
        let own = table(ex, &args[0])?
            .filter(|table| table.kind() != RelationKind::View)
            .map(|table| table.space);
        Ok(own.or(index(ex, &args[0])?.map(|index| index.space)).map(|space| space.0 as u32).into())
    });
    r.stable("pg_get_replica_identity_index", &[T::REGCLASS], T::REGCLASS, |ex, args| {
        Ok(table(ex, &args[0])?
            .and_then(|table| match table.tuning.replica_identity {
                ReplicaIdentity::Default => table.primary_key().map(|key| key.oid),
                ReplicaIdentity::Index(oid) => table.index_position(oid).map(|_| oid),
                ReplicaIdentity::Full | ReplicaIdentity::Nothing => None,
            })
            .into())
    });
    r.stable("pg_basetype", &[T::REGTYPE], T::REGTYPE, |ex, args| {
        let oid = Oid::of(&args[0])?;
        let base = ex.context.catalog().type_with(oid)?;
        Ok(base.map(|ty| if oid.element_type().is_some() { oid.0 } else { ty.oid() }).into())
    });
    // Tarn has no object that these could describe.
    for (name, arguments, returns) in [
        ("pg_relation_filepath", &[T::REGCLASS][..], T::TEXT),
        ("pg_collation_actual_version", &[T::OID], T::TEXT),
        ("pg_database_collation_actual_version", &[T::OID], T::TEXT),
    ] {
        r.stable(name, arguments, returns, |_, _| Ok(Value::Null));
    }
    r.stable("pg_conversion_is_visible", &[T::OID], T::BOOL, |_, _| Ok(Value::Null));
    for name in [
        "pg_ts_config_is_visible",
        "pg_ts_dict_is_visible",
        "pg_ts_parser_is_visible",
        "pg_ts_template_is_visible",
    ] {
        r.stable(name, &[T::OID], T::BOOL, |ex, args| {
            Ok(is_search_object_visible(ex.context.catalog(), Oid::of(&args[0])?)?.into())
        });
    }

    r.within(Oid::INFORMATION_SCHEMA, |r| {
        let sizes: [(_, ValueBody); 6] = [
            ("_pg_char_max_length", |_, args| size(args, TypeFacts::characters)),
            ("_pg_char_octet_length", |_, args| size(args, TypeFacts::octets)),
            ("_pg_numeric_precision", |_, args| size(args, |facts| facts.digits()?.0)),
            ("_pg_numeric_precision_radix", |_, args| size(args, |facts| Some(facts.digits()?.1))),
            ("_pg_numeric_scale", |_, args| size(args, |facts| facts.digits()?.2)),
            ("_pg_datetime_precision", |_, args| size(args, TypeFacts::fraction_digits)),
        ];
        sizes
            .into_iter()
            .for_each(|(name, body)| r.stable(name, &[T::OID, T::INT4], T::INT4, body));
        r.stable("_pg_index_position", &[T::OID, T::INT2], T::INT4, |ex, args| {
            let wanted = Some((args[1].as_int()? - 1) as usize);
            Ok(index(ex, &args[0])?
                .and_then(|index| {
                    index.columns.iter().position(|column| column.position() == wanted)
                })
                .map(|at| at as i32 + 1)
                .into())
        });
    });
}

fn table(ex: &Execution, oid: &Value) -> Result<Option<Arc<Relation>>> {
    let table = ex.context.catalog().table(Oid::of(oid)?)?;
    table
        .iter()
        .try_for_each(|table| ex.context.auth().require_definition_of(table))
        .map(|()| table)
}

fn index(ex: &Execution, oid: &Value) -> Result<Option<Index>> {
    let oid = Oid::of(oid)?;
    let Some(table) = ex.context.catalog().owner_of(oid)? else { return Ok(None) };
    ex.context.auth().require_definition_of(&table)?;
    Ok(table.indexes.iter().find(|index| index.oid == oid).cloned())
}

/// Looks a name up among the properties that hold, and those that do not.
fn property(name: &Value, holding: &str, lacking: &str) -> Result<Option<bool>> {
    let name = name.as_str()?;
    let is_in = |list: &str| list.split(' ').any(|known| known.eq_ignore_ascii_case(name));
    Ok((is_in(holding) || is_in(lacking)).then(|| is_in(holding)))
}

fn column_property(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let position = (args[1].as_int()? - 1) as usize;
    let Some(order) =
        index(ex, &args[0])?.and_then(|index| Some(index.columns.get(position)?.order))
    else {
        return Ok(Value::Null);
    };
    Ok(match &*args[2].as_str()?.to_lowercase() {
        "asc" => Some(!order.descending),
        "desc" => Some(order.descending),
        "nulls_first" => Some(order.nulls_first),
        "nulls_last" => Some(!order.nulls_first),
        _ => property(
            &args[2],
            "orderable search_array search_nulls",
            "distance_orderable returnable",
        )?,
    }
    .into())
}

fn updatable(ex: &Execution, oid: &Value) -> Result<Option<Vec<bool>>> {
    match table(ex, oid)? {
        Some(table) if table.has_rows() => Ok(Some(vec![true; table.columns.len()])),
        Some(view) if view.kind() == RelationKind::View => updatable_columns(&*ex.context, view),
        _ => Ok(None),
    }
}

/// Returns the bits of the writes that a view's INSTEAD OF triggers do, if those are to count.
fn writes_by_triggers(ex: &Execution, oid: &Value, counts: &Value) -> Result<i32> {
    let Some(view) = table(ex, oid)?.filter(|_| *counts == Value::Bool(true)) else { return Ok(0) };
    let bits = [
        (TriggerEvent::Update, ONLY_UPDATE),
        (TriggerEvent::Insert, ONLY_INSERT),
        (TriggerEvent::Delete, ONLY_DELETE),
    ];
    Ok(bits.iter().filter(|(event, _)| view.has_instead_of(*event)).map(|(_, bit)| bit).sum())
}

fn size(args: &[Value], fact: fn(&TypeFacts) -> Option<i32>) -> Result<Value> {
    let typmod = args[1].as_int()? as i32;
    Ok(T::from_oid(Oid::of(&args[0])?.0).and_then(|ty| fact(&TypeFacts { ty, typmod })).into())
}
