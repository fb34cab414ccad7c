//! Functions that show definitions and comments.

use crate::system::{statistics_expressions, statistics_keys, statistics_text};
use crate::transaction::Context;
use std::sync::Arc;
use tarn_catalog::Name;
use tarn_catalog::STANDARD_DOMAINS;
use tarn_catalog::StatisticsObject;
use tarn_catalog::{Constraint, ConstraintKind};

use tarn_bind::{
    ExprPurpose, Style, constraint_text, index_text, key_text, record_expr, show_expr, show_view,
};
use tarn_catalog::{Oid, Relation};
use tarn_types::{Error, Result, Type as T, Value, quote_identifier};

use super::Registry;
use crate::exec::Execution;
use crate::system::{Comment, ObjectClass, comments_of, object_name, object_oid, other_comments};

pub(super) fn register(r: &mut Registry) {
    for arguments in [&[T::OID][..], &[T::OID, T::BOOL]] {
        r.stable("pg_get_constraintdef", arguments, T::TEXT, constraint_definition);
        r.stable("pg_get_viewdef", arguments, T::TEXT, |ex, args| {
            view_definition(ex, Oid::of(&args[0])?)
        });
        r.stable("pg_get_triggerdef", arguments, T::TEXT, trigger_definition);
        r.stable("pg_get_ruledef", arguments, T::TEXT, rule_definition);
    }
    for arguments in [&[T::TEXT][..], &[T::TEXT, T::BOOL]] {
        r.stable("pg_get_viewdef", arguments, T::TEXT, |ex, args| {
            view_definition(ex, object_oid(ex.context.catalog(), T::REGCLASS, args[0].as_str()?)?)
        });
    }
    r.stable("pg_get_viewdef", &[T::OID, T::INT4], T::TEXT, |ex, args| {
        view_definition(ex, Oid::of(&args[0])?)
    });
    r.stable("pg_get_indexdef", &[T::OID], T::TEXT, index_definition);
    r.stable("pg_get_indexdef", &[T::OID, T::INT4, T::BOOL], T::TEXT, index_definition);
    r.stable("pg_get_expr", &[T::PG_NODE_TREE, T::OID], T::TEXT, expression);
    r.stable("pg_get_expr", &[T::PG_NODE_TREE, T::OID, T::BOOL], T::TEXT, expression);
    // A view of the first release passes these as text.
    r.stable("pg_get_expr", &[T::TEXT, T::OID], T::TEXT, expression);
    r.stable("pg_get_expr", &[T::TEXT, T::OID, T::BOOL], T::TEXT, expression);
    r.stable("pg_get_statisticsobjdef", &[T::OID], T::TEXT, |ex, args| {
        of_statistics(ex, args, |context, object| Ok(statistics_text(context, object)?.into()))
    });
    r.stable("pg_get_statisticsobjdef_columns", &[T::OID], T::TEXT, |ex, args| {
        of_statistics(ex, args, |context, object| Ok(statistics_keys(context, object)?.into()))
    });
    r.stable("pg_get_statisticsobjdef_expressions", &[T::OID], T::TEXT_ARRAY, |ex, args| {
        of_statistics(ex, args, |context, object| {
            let texts: Vec<_> =
                statistics_expressions(context, object)?.into_iter().map(Value::from).collect();
            Ok((!texts.is_empty()).then(|| Value::array(texts)).into())
        })
    });
    r.stable("pg_statistics_obj_is_visible", &[T::OID], T::BOOL, |ex, args| {
        of_statistics(ex, args, |context, object| {
            let first = context
                .catalog()
                .find_statistics_object(&Name { schema: None, name: object.name.clone() })?;
            Ok(first.is_some_and(|first| first.oid == object.oid).into())
        })
    });
    r.stable("pg_relation_is_publishable", &[T::REGCLASS], T::BOOL, |ex, args| {
        Ok(ex.context.catalog().table(Oid::of(&args[0])?)?.map(|_| false).into())
    });

    r.stable("obj_description", &[T::OID], T::TEXT, |ex, args| description(ex, &args[0], None, 0));
    for name in ["obj_description", "shobj_description"] {
        r.stable(name, &[T::OID, T::NAME], T::TEXT, |ex, args| {
            description(ex, &args[0], Some(args[1].as_str()?), 0)
        });
    }
    r.stable("col_description", &[T::OID, T::INT4], T::TEXT, |ex, args| {
        description(ex, &args[0], Some(ObjectClass::RELATION.name), args[1].as_int()?)
    });
}

/// The last argument may ask for few parentheses.
fn style(args: &[Value]) -> Style {
    if let Some(Value::Bool(true)) = args.last() { Style::Pretty } else { Style::Exact }
}

fn owner(ex: &Execution, part: &Value) -> Result<Option<(Arc<Relation>, Oid)>> {
    let part = Oid::of(part)?;
    let Some(table) = ex.context.catalog().owner_of(part)? else { return Ok(None) };
    ex.context.auth().require_definition_of(&table)?;
    Ok(Some((table, part)))
}

fn of_statistics(
    ex: &Execution,
    args: &[Value],
    show: fn(&Context, &StatisticsObject) -> Result<Value>,
) -> Result<Value> {
    ex.context.auth().require_past_catalog("pg_statistic_ext")?;
    ex.context
        .catalog()
        .statistics_object(Oid::of(&args[0])?)?
        .map_or(Ok(Value::Null), |object| show(&ex.context, &object))
}

fn domain_constraint_definition(ex: &Execution, args: &[Value]) -> Result<Value> {
    let oid = Oid::of(&args[0])?;
    ex.context.auth().require_past_catalog("pg_constraint")?;
    for ty in ex
        .context
        .catalog()
        .newest()
        .user_types()?
        .iter()
        .chain(STANDARD_DOMAINS.iter().map(Arc::as_ref))
    {
        match ty.as_domain().and_then(|row| Some((row, row.constraint(oid)?))) {
            Some((_, Constraint { kind: ConstraintKind::NotNull(_), .. })) => {
                return Ok("NOT NULL".into());
            }
            Some((row, check)) => {
                return Ok(constraint_text(&*ex.context, row, check, style(args))?.into());
            }
            None => {}
        }
    }
    Ok(Value::Null)
}

fn constraint_definition(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let Some((table, oid)) = owner(ex, &args[0])? else {
        return domain_constraint_definition(ex, args);
    };
    let text = table
        .constraint(oid)
        .map(|constraint| constraint_text(&*ex.context, &table, constraint, style(args)));
    Ok(text.transpose()?.into())
}

fn trigger_definition(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let Some((table, oid)) = owner(ex, &args[0])? else { return Ok(Value::Null) };
    let text = |trigger| tarn_bind::trigger_text(&*ex.context, &table, trigger, style(args));
    Ok(table.trigger(oid).map(text).transpose()?.into())
}

fn index_definition(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let Some((table, oid)) = owner(ex, &args[0])? else { return Ok(Value::Null) };
    let Some(index) = table.indexes.iter().find(|index| index.oid == oid) else {
        return Ok(Value::Null);
    };
    let keys = index.columns.len();
    Ok(match args.get(1).map_or(Ok(0), Value::as_int)? as usize {
        0 => index_text(&*ex.context, &table, index, style(args))?,
        number if number <= keys => key_text(&*ex.context, &table, index, number - 1, style(args))?,
        number => index
            .included
            .get(number - keys - 1)
            .map_or(String::new(), |&at| quote_identifier(&table.columns[at].name).into_owned()),
    }
    .into())
}

fn view_definition(ex: &Execution, oid: Oid) -> Result<Value> {
    let view = ex.context.catalog().table(oid)?.filter(|table| table.query().is_some());
    let Some(view) = view else { return Ok(Value::Null) };
    ex.context.auth().require_definition_of(&view)?;
    Ok(show_view(&*ex.context, &view)?.into())
}

/// The only rules are the queries of views, which go by their views' OIDs.
fn rule_definition(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let view = Oid::of(&args[0])?;
    let query = view_definition(ex, Oid::of(&args[0])?)?;
    let name = object_name(ex.context.catalog(), T::REGCLASS, view)?.filter(|_| !query.is_null());
    let text = name.map(|name| {
        Ok::<_, Error>(format!(
            "CREATE RULE \"_RETURN\" AS ON SELECT TO {name} DO INSTEAD {}",
            query.as_str()?
        ))
    });
    Ok(text.transpose()?.into())
}

/// Where PostgreSQL's catalogs have a tree, Tarn's have the exact text.
fn expression(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let context = &ex.context;
    let text = args[0].as_str()?;
    if style(args) == Style::Pretty
        && let Some(table) = context.catalog().table(Oid::of(&args[1])?)?
        && let Ok((source, _)) = record_expr(&**context, &table, text, ExprPurpose::Bare)
    {
        return Ok(show_expr(&**context, &table, &source, Style::Pretty)?.into());
    }
    context.check().map(|()| args[0].clone())
}

fn description(ex: &Execution, object: &Value, class: Option<&str>, column: i64) -> Result<Value> {
    let catalog = ex.context.catalog();
    let object = Oid::of(object)?;
    let comments = match catalog
        .table(object)?
        .map_or_else(|| catalog.owner_of(object), |table| Ok(Some(table)))?
    {
        Some(table) => {
            ex.context.auth().require_definition_of(&table)?;
            comments_of(&table)
        }
        None => {
            ex.context.auth().require_past_catalog("pg_description")?;
            other_comments(&ex.context, &ex.view, object)?
        }
    };
    let is_wanted = |comment: &Comment| {
        (comment.object, comment.column.into()) == (object, column)
            && class.is_none_or(|class| class == comment.class.name)
    };
    Ok(comments.into_iter().find(is_wanted).map(|comment| comment.text).into())
}
