//! The system tables that list what depends on what.

use super::text_search::{UNACCENT, UNACCENT_TEMPLATE};
use tarn_catalog::ConstraintKind;
use tarn_catalog::OperatorClass;
use tarn_catalog::{Access, Catalog, CatalogReader, Dependency, Edge, Oid, Relation, SystemKey};
use tarn_types::UNACCENT_DICTIONARY;
use tarn_types::{Result, Type};

use super::routines::{PLPGSQL_LANGUAGE, Routine};
use super::{ObjectClass, letter};
use crate::ddl::{PLPGSQL, TARN_EXTENSION};
use crate::exec::Request;

system_table!(PG_DEPEND: Table pg_depend 2608, for (object, on, kind) in dependencies
    by objid: Object, refobjid: Referenced {
    classid: OID = object.0.oid,
    objid: OID = object.1,
    objsubid: INT4 = object.2,
    refclassid: OID = on.0.oid,
    refobjid: OID = on.1,
    refobjsubid: INT4 = on.2,
    deptype: CHAR = letter(kind),
});

/// An object, and a column's number or zero.
type Address = (ObjectClass, Oid, i32);
type Link = (Address, Address, char);

fn dependencies(request: &Request) -> Result<Vec<Link>> {
    let stored = request.stored();
    let mut all = Vec::new();
    request.relations()?.iter().for_each(|table| add_links(table, &mut all));
    let functions = request.functions()?;
    let mut edges: Vec<_> = functions.iter().flat_map(|function| function.edges()).collect();
    for ty in request.user_types()? {
        edges.extend(ty.edges());
        let own = address(Dependency::Type(ty.oid));
        all.push((address(Dependency::Type(ty.oid.array_type())), own, 'i'));
        all.extend(
            ty.constraints()
                .iter()
                .map(|constraint| ((ObjectClass::CONSTRAINT, constraint.oid, 0), own, 'a')),
        );
    }
    for object in request.statistics_objects()? {
        all.extend(object.edges().map(|edge| {
            (address(edge.object), address(edge.on), if edge.is_automatic { 'a' } else { 'n' })
        }));
    }
    edges.extend(stored.casts()?.iter().flat_map(|cast| cast.edges()));
    edges.extend(stored.collations()?.iter().map(|collation| collation.edge()));
    edges.extend(stored.extensions()?.iter().map(|extension| extension.edge()));
    all.extend(edges.into_iter().map(|edge| {
        let kind = match edge.on {
            _ if !edge.is_automatic => 'n',
            Dependency::Type(_) => 'i',
            _ => 'e',
        };
        (address(edge.object), address(edge.on), kind)
    }));
    for operator in functions.iter().filter(|function| function.is_operator()) {
        let ends = all.iter_mut().flat_map(|(object, on, _)| [object, on]);
        ends.filter(|end| end.1 == operator.oid).for_each(|end| end.0 = ObjectClass::OPERATOR);
    }
    let member =
        |class, oid, extension| ((class, oid, 0), (ObjectClass::EXTENSION, extension, 0), 'e');
    all.push(member(ObjectClass::LANGUAGE, PLPGSQL_LANGUAGE, PLPGSQL));
    for extension in stored.extensions()? {
        let classes =
            OperatorClass::all().iter().filter(|class| class.extension == Some(&extension.name));
        for class in classes {
            all.push(member(ObjectClass::OPERATOR_CLASS, class.oid, extension.oid));
            all.push(member(ObjectClass::OPERATOR_FAMILY, class.oid, extension.oid));
        }
        if extension.name == UNACCENT {
            all.push(member(ObjectClass::DICTIONARY, Oid(UNACCENT_DICTIONARY), extension.oid));
            all.push(member(ObjectClass::TEMPLATE, Oid(UNACCENT_TEMPLATE), extension.oid));
        }
    }
    if request.oids(SystemKey::Referenced)?.is_none_or(|oids| oids.contains(&TARN_EXTENSION)) {
        let schemas =
            request.built_in_schemas()?.into_iter().map(|(_, oid)| (ObjectClass::SCHEMA, oid, oid));
        let tables = request
            .system_tables()?
            .into_iter()
            .map(|table| (ObjectClass::RELATION, table.oid, table.schema));
        let functions = Routine::listed(request)?
            .into_iter()
            .map(|routine| (ObjectClass::FUNCTION, routine.function.oid, routine.function.schema));
        let own = schemas.chain(tables).chain(functions).filter(|object| object.2.is_own_schema());
        all.extend(own.map(|(class, oid, _)| member(class, oid, TARN_EXTENSION)));
    }
    Ok(all)
}

fn add_links(table: &Relation, all: &mut Vec<Link>) {
    let is_view = table.query().is_some();
    let rule = (ObjectClass::RULE, table.oid, 0);
    let mut edges = table.edges();
    // As in PostgreSQL, what uses a table's columns is not listed for the table as well.
    let of_columns: Vec<_> = edges
        .iter()
        .filter(|edge| matches!(edge.on, Dependency::Column(..)))
        .filter(|edge| {
            edge.on.owner() != table.oid
                || !matches!(edge.object, Dependency::Trigger(..) | Dependency::Policy(..))
        })
        .map(|edge| (edge.object, Dependency::Table(edge.on.owner())))
        .collect();
    edges.retain(|edge| !of_columns.contains(&(edge.object, edge.on)));
    for Edge { object, on, is_automatic } in edges {
        let from = match (object, on) {
            (_, Dependency::Schema(_)) if table.is_composite() => {
                address(Dependency::Type(table.oid))
            }
            (_, Dependency::Schema(_) | Dependency::Extension(_)) => address(object),
            (Dependency::Table(_), _) if is_view => rule,
            (Dependency::Index(_, index), _) if let Some(key) = table.constraint_of(index) => {
                (ObjectClass::CONSTRAINT, key.oid, 0)
            }
            (Dependency::Default(_, position), _) => {
                (ObjectClass::DEFAULT, table.columns[position].default_oid, 0)
            }
            _ => address(object),
        };
        let kind = match on {
            _ if !is_automatic => 'n',
            Dependency::Extension(_) => 'e',
            _ if table.as_sequence().is_some_and(|sequence| sequence.is_identity) => 'i',
            _ => 'a',
        };
        all.push((from, address(on), kind));
    }
    let (relation, ty) =
        (address(Dependency::Table(table.oid)), address(Dependency::Type(table.oid)));
    if table.as_sequence().is_none() {
        all.push(if table.is_composite() { (relation, ty, 'i') } else { (ty, relation, 'i') });
    }
    all.extend(is_view.then_some((rule, (ObjectClass::RELATION, table.oid, 0), 'i')));
    for (position, column) in table.live_columns().filter(|entry| entry.1.default.is_some()) {
        let kind = if column.is_generated() { 'i' } else { 'a' };
        all.push((
            (ObjectClass::DEFAULT, column.default_oid, 0),
            address(Dependency::Column(table.oid, position)),
            kind,
        ));
    }
    all.extend(table.parent().map(|parent| (relation, address(Dependency::Table(parent)), 'a')));
    for constraint in &table.constraints {
        let own = (ObjectClass::CONSTRAINT, constraint.oid, 0);
        all.extend(
            constraint.trigger().map(|trigger| (own, (ObjectClass::TRIGGER, trigger, 0), 'i')),
        );
    }
    let indexes =
        table.indexes.iter().map(|own| (ObjectClass::RELATION, own.oid, own.inherited_from));
    let triggers =
        table.triggers.iter().map(|own| (ObjectClass::TRIGGER, own.oid, own.inherited_from));
    let keys = table
        .constraints
        .iter()
        .filter(|own| matches!(own.kind, ConstraintKind::Key(_) | ConstraintKind::ForeignKey(_)));
    let keys = keys.map(|own| (ObjectClass::CONSTRAINT, own.oid, own.inherited_from));
    for (class, oid, original) in indexes.chain(triggers).chain(keys) {
        let links = original.map(|original| [((class, original, 0), 'P'), (relation, 'S')]);
        all.extend(links.into_iter().flatten().map(|(on, kind)| ((class, oid, 0), on, kind)));
    }
    for index in &table.indexes {
        let key = table.constraint_of(index.oid);
        all.extend(key.map(|key| {
            ((ObjectClass::RELATION, index.oid, 0), (ObjectClass::CONSTRAINT, key.oid, 0), 'i')
        }));
    }
}

fn address(object: Dependency) -> Address {
    match object {
        Dependency::Schema(oid) => (ObjectClass::SCHEMA, oid, 0),
        Dependency::Function(oid) => (ObjectClass::FUNCTION, oid, 0),
        Dependency::Type(oid) | Dependency::Fields(oid) => (ObjectClass::TYPE, oid, 0),
        Dependency::Statistics(oid) => (ObjectClass::STATISTICS, oid, 0),
        Dependency::Cast(oid) => (ObjectClass::CAST, oid, 0),
        Dependency::Collation(oid) => (ObjectClass::COLLATION, oid, 0),
        Dependency::Extension(oid) => (ObjectClass::EXTENSION, oid, 0),
        Dependency::Table(oid) | Dependency::Index(_, oid) => (ObjectClass::RELATION, oid, 0),
        Dependency::Column(oid, at) | Dependency::Default(oid, at) | Dependency::Field(oid, at) => {
            (ObjectClass::RELATION, oid, at as i32 + 1)
        }
        Dependency::Constraint(_, oid) => (ObjectClass::CONSTRAINT, oid, 0),
        Dependency::Policy(_, oid) => (ObjectClass::POLICY, oid, 0),
        Dependency::Trigger(_, oid) => (ObjectClass::TRIGGER, oid, 0),
    }
}

/// Returns what messages call the object at an address, if there is one.
pub(crate) fn describe_object(
    catalog: Catalog,
    class: Oid,
    oid: Oid,
    column: usize,
) -> Result<Option<String>> {
    let is = |known: ObjectClass| known.oid == class;
    let named = |noun: &str, name: Option<String>| Ok(name.map(|name| format!("{noun} {name}")));
    if is(ObjectClass::TYPE) {
        return named("type", catalog.type_name(oid)?);
    }
    let object = if let Some(table) =
        catalog.table(oid)?.map_or_else(|| catalog.owner_of(oid), |table| Ok(Some(table)))?
    {
        catalog.auth().require_definition_of(&table)?;
        match column.checked_sub(1) {
            _ if is(ObjectClass::RULE) => {
                return named("rule _RETURN on", Some(catalog.describe(Dependency::Table(oid))?));
            }
            _ if is(ObjectClass::CONSTRAINT) => {
                table.constraint(oid).map(|_| Dependency::Constraint(table.oid, oid))
            }
            _ if is(ObjectClass::POLICY) => {
                table.policy(oid).map(|_| Dependency::Policy(table.oid, oid))
            }
            _ if is(ObjectClass::TRIGGER) => {
                table.trigger(oid).map(|_| Dependency::Trigger(table.oid, oid))
            }
            _ if is(ObjectClass::DEFAULT) => table
                .columns
                .iter()
                .position(|column| column.default_oid == oid)
                .map(|at| Dependency::Default(table.oid, at)),
            _ if !is(ObjectClass::RELATION) => None,
            _ if table.oid != oid => return named("index", catalog.relation_name(oid)?),
            Some(at) => (at < table.columns.len()).then_some(Dependency::Column(oid, at)),
            None => Some(Dependency::Table(oid)),
        }
    } else if is(ObjectClass::RELATION) {
        return super::by_oid(oid)
            .map_or(Ok(None), |table| named(table.kind.noun(), catalog.relation_name(oid)?));
    } else if is(ObjectClass::FUNCTION) {
        return named("function", super::object_name(catalog, Type::REGPROCEDURE, oid)?);
    } else if is(ObjectClass::ROLE) {
        return named("role", catalog.auth().roles()?.get(oid).map(|role| role.name.clone()));
    } else if is(ObjectClass::LANGUAGE) {
        return named(
            "language",
            super::routines::LANGUAGES
                .iter()
                .find(|known| known.0 == oid)
                .map(|known| known.1.into()),
        );
    } else if is(ObjectClass::OPERATOR_CLASS) || is(ObjectClass::OPERATOR_FAMILY) {
        let found = OperatorClass::all().iter().find(|known| known.oid == oid);
        let noun =
            if is(ObjectClass::OPERATOR_CLASS) { "operator class" } else { "operator family" };
        return named(
            noun,
            found.map(|found| format!("{} for access method {}", found.name, found.method.name())),
        );
    } else if is(ObjectClass::DICTIONARY) {
        return named(
            "text search dictionary",
            super::object_name(catalog, Type::REGDICTIONARY, oid)?,
        );
    } else if is(ObjectClass::TEMPLATE) {
        return named(
            "text search template",
            (oid.0 == UNACCENT_TEMPLATE).then(|| UNACCENT.into()),
        );
    } else if is(ObjectClass::OPERATOR) {
        catalog.function(oid)?.map(|_| Dependency::Function(oid))
    } else if is(ObjectClass::CAST) {
        catalog.cast_with(oid)?.map(|_| Dependency::Cast(oid))
    } else if is(ObjectClass::SCHEMA) {
        catalog.schema_name(oid)?.map(|_| Dependency::Schema(oid))
    } else if is(ObjectClass::COLLATION) {
        catalog.collation_with(oid)?.map(|_| Dependency::Collation(oid))
    } else if is(ObjectClass::STATISTICS) {
        catalog.statistics_object(oid)?.map(|_| Dependency::Statistics(oid))
    } else if is(ObjectClass::EXTENSION) {
        catalog.extension_with(oid)?.map(|_| Dependency::Extension(oid))
    } else {
        None
    };
    object.map(|object| catalog.describe(object)).transpose()
}

system_table!(PG_SHDEPEND: Table pg_shdepend 1214, for (database, class, oid, role, kind) in uses_of_roles {
    dbid: OID = database,
    classid: OID = class.oid,
    objid: OID = oid,
    objsubid: INT4 = 0,
    refclassid: OID = ObjectClass::ROLE.oid,
    refobjid: OID = role,
    deptype: CHAR = letter(kind),
});

type RoleUse = (Oid, ObjectClass, Oid, Oid, char);

/// Lists the owners and grantees of the databases, and of this database's objects. As in
/// PostgreSQL, it leaves out the roles that cannot be dropped.
fn uses_of_roles(request: &Request) -> Result<Vec<RoleUse>> {
    let mut all = Vec::new();
    let mut add = |database, class, oid, access: &Access| {
        let mut roles: Vec<_> = access
            .grants
            .iter()
            .flatten()
            .flat_map(|grant| [grant.grantee, grant.grantor])
            .chain([access.owner])
            .filter(|role| !role.is_built_in())
            .collect();
        roles.sort_unstable();
        roles.dedup();
        all.extend(roles.into_iter().map(|role| {
            (database, class, oid, role, if role == access.owner { 'o' } else { 'a' })
        }));
    };
    for database in
        CatalogReader::of_cluster(&request.context.transaction.newest_view()).databases()?
    {
        add(Oid(0), ObjectClass::DATABASE, database.oid, &database.access);
    }
    let here = request.context.connection.database().oid;
    let stored = request.stored();
    stored.relations()?.iter().for_each(|object| {
        add(
            here,
            if object.is_composite() { ObjectClass::TYPE } else { ObjectClass::RELATION },
            object.oid,
            &object.access,
        )
    });
    for object in stored.functions()? {
        let class =
            if object.is_operator() { ObjectClass::OPERATOR } else { ObjectClass::FUNCTION };
        add(here, class, object.oid, &object.access);
    }
    stored
        .user_types()?
        .iter()
        .for_each(|object| add(here, ObjectClass::TYPE, object.oid, &object.access));
    stored
        .schemas()?
        .iter()
        .for_each(|object| add(here, ObjectClass::SCHEMA, object.oid, &object.access));
    stored
        .statistics_objects()?
        .iter()
        .for_each(|object| add(here, ObjectClass::STATISTICS, object.oid, &object.access));
    stored
        .collations()?
        .iter()
        .for_each(|object| add(here, ObjectClass::COLLATION, object.oid, &object.access));
    stored
        .extensions()?
        .iter()
        .for_each(|object| add(here, ObjectClass::EXTENSION, object.oid, &object.access));
    stored
        .default_accesses()?
        .iter()
        .for_each(|object| add(here, ObjectClass::DEFAULT_ACL, object.oid, &object.access));
    for policy in stored.tables()?.iter().flat_map(|table| &table.security.policies) {
        let roles = policy.roles.iter().filter(|role| !role.is_built_in());
        all.extend(roles.map(|&role| (here, ObjectClass::POLICY, policy.oid, role, 'r')));
    }
    Ok(all)
}
