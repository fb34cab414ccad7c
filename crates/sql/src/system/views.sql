-- The system views that are queries over other system tables. A query's results fill the columns of
-- their names, and the other columns are null. Only a semicolon ends a query.

CREATE VIEW pg_available_extensions AS
SELECT name, version AS default_version, CASE WHEN installed THEN version END AS installed_version,
       comment
FROM pg_available_extension_versions;

CREATE VIEW pg_group AS
SELECT rolname AS groname, r.oid AS grosysid,
       ARRAY(SELECT member FROM pg_auth_members WHERE roleid = r.oid) AS grolist
FROM pg_roles r WHERE NOT rolcanlogin;

CREATE VIEW pg_matviews AS
SELECT nspname AS schemaname, relname AS matviewname, pg_get_userbyid(relowner) AS matviewowner,
       relhasindex AS hasindexes, relispopulated AS ispopulated, pg_get_viewdef(c.oid) AS definition
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind = 'm';

CREATE VIEW pg_opfamily AS
SELECT oid, opcmethod AS opfmethod, opcname AS opfname, opcnamespace AS opfnamespace,
       opcowner AS opfowner
FROM pg_opclass;

CREATE VIEW pg_shadow AS
SELECT usename, usesysid, usecreatedb, usesuper, userepl, usebypassrls, rolpassword AS passwd,
       valuntil, useconfig
FROM pg_user JOIN pg_authid ON oid = usesysid;

CREATE VIEW pg_statistic AS
SELECT c.oid AS starelid, attnum AS staattnum, inherited AS stainherit, null_frac AS stanullfrac,
       avg_width AS stawidth, n_distinct AS stadistinct,
       CASE WHEN most_common_vals IS NULL THEN 0 ELSE 1 END AS stakind1,
       CASE WHEN histogram_bounds IS NULL THEN 0 ELSE 2 END AS stakind2,
       CASE WHEN correlation IS NULL THEN 0 ELSE 3 END AS stakind3, 0 AS stakind4, 0 AS stakind5,
       most_common_freqs AS stanumbers1, ARRAY[correlation] AS stanumbers3,
       most_common_vals AS stavalues1, histogram_bounds AS stavalues2
FROM pg_stats s JOIN pg_namespace n ON nspname = schemaname
JOIN pg_class c ON relname = tablename AND relnamespace = n.oid
JOIN pg_attribute a ON attrelid = c.oid AND a.attname = s.attname;

CREATE VIEW pg_stat_archiver AS
SELECT 0 AS archived_count, 0 AS failed_count, pg_postmaster_start_time() AS stats_reset;

CREATE VIEW pg_stat_bgwriter AS
SELECT 0 AS buffers_clean, 0 AS maxwritten_clean, 0 AS buffers_alloc,
       pg_postmaster_start_time() AS stats_reset;

CREATE VIEW pg_stat_checkpointer AS
SELECT 0 AS restartpoints_timed, 0 AS restartpoints_req, 0 AS restartpoints_done,
       0 AS buffers_written, 0 AS slru_written, pg_postmaster_start_time() AS stats_reset;

CREATE VIEW pg_stat_database_conflicts AS
SELECT oid AS datid, datname, 0 AS confl_tablespace, 0 AS confl_lock, 0 AS confl_snapshot,
       0 AS confl_bufferpin, 0 AS confl_deadlock, 0 AS confl_active_logicalslot
FROM pg_database;

CREATE VIEW pg_stat_gssapi AS
SELECT pid, false AS gss_authenticated, false AS encrypted, false AS credentials_delegated
FROM pg_stat_ssl;

CREATE VIEW pg_stat_wal AS
SELECT 0 AS wal_fpi, 0 AS wal_buffers_full, pg_postmaster_start_time() AS stats_reset;

CREATE VIEW pg_statio_all_tables AS
SELECT relid, schemaname, relname, 0 AS heap_blks_read, 0 AS heap_blks_hit, 0 AS idx_blks_read,
       0 AS idx_blks_hit
FROM pg_stat_all_tables;

CREATE VIEW pg_statio_all_indexes AS
SELECT relid, indexrelid, schemaname, relname, indexrelname, 0 AS idx_blks_read, 0 AS idx_blks_hit
FROM pg_stat_all_indexes;

CREATE VIEW pg_statio_all_sequences AS
SELECT c.oid AS relid, nspname AS schemaname, relname, 0 AS blks_read, 0 AS blks_hit
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind = 'S';

-- No system table is stored, so all the counted relations are the users'.
CREATE VIEW pg_stat_user_tables AS TABLE pg_stat_all_tables;
CREATE VIEW pg_stat_user_indexes AS TABLE pg_stat_all_indexes;
CREATE VIEW pg_statio_user_tables AS TABLE pg_statio_all_tables;
CREATE VIEW pg_statio_user_indexes AS TABLE pg_statio_all_indexes;
CREATE VIEW pg_statio_user_sequences AS TABLE pg_statio_all_sequences;

CREATE VIEW information_schema_catalog_name AS SELECT current_database() AS catalog_name;

CREATE VIEW enabled_roles AS
SELECT rolname AS role_name FROM pg_roles WHERE pg_has_role(oid, 'USAGE');

CREATE VIEW applicable_roles AS
SELECT pg_get_userbyid(member) AS grantee, pg_get_userbyid(roleid) AS role_name,
       CASE WHEN admin_option THEN 'YES' ELSE 'NO' END AS is_grantable
FROM (SELECT member, roleid, admin_option FROM pg_auth_members
      UNION SELECT datdba, 'pg_database_owner'::regrole::oid, false
            FROM pg_database WHERE datname = current_database()) m
WHERE pg_has_role(member, 'USAGE');

CREATE VIEW administrable_role_authorizations AS
SELECT * FROM information_schema.applicable_roles WHERE is_grantable = 'YES';

CREATE VIEW character_sets AS
SELECT 'UTF8' AS character_set_name, 'UCS' AS character_repertoire, 'UTF8' AS form_of_use,
       current_database() AS default_collate_catalog, 'pg_catalog' AS default_collate_schema,
       'default' AS default_collate_name;

CREATE VIEW collations AS
SELECT current_database() AS collation_catalog, nspname AS collation_schema,
       collname AS collation_name, 'NO PAD' AS pad_attribute
FROM pg_collation JOIN pg_namespace n ON n.oid = collnamespace;

CREATE VIEW collation_character_set_applicability AS
SELECT collation_catalog, collation_schema, collation_name, 'UTF8' AS character_set_name
FROM information_schema.collations;

CREATE VIEW column_udt_usage AS
SELECT udt_catalog, udt_schema, udt_name, table_catalog, table_schema, table_name, column_name
FROM information_schema.columns;

CREATE VIEW pg_policies AS
SELECT nspname AS schemaname, relname AS tablename, polname AS policyname,
       CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END AS permissive,
       CASE polroles WHEN '{0}' THEN '{public}'::name[]
           ELSE ARRAY(SELECT rolname FROM pg_roles WHERE oid = ANY (polroles) ORDER BY 1) END AS roles,
       CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
           WHEN 'd' THEN 'DELETE' ELSE 'ALL' END AS cmd,
       pg_get_expr(polqual, polrelid) AS qual, pg_get_expr(polwithcheck, polrelid) AS with_check
FROM pg_policy JOIN pg_class c ON c.oid = polrelid JOIN pg_namespace n ON n.oid = relnamespace;

CREATE VIEW column_privileges AS
SELECT grantor, grantee, p.table_catalog, table_schema, table_name, column_name, privilege_type,
       is_grantable
FROM information_schema.table_privileges p
JOIN information_schema.columns USING (table_schema, table_name)
WHERE privilege_type IN ('INSERT', 'SELECT', 'UPDATE', 'REFERENCES')
UNION
SELECT pg_get_userbyid(grantor), CASE grantee WHEN 0 THEN 'PUBLIC' ELSE pg_get_userbyid(grantee) END,
       current_database(), nspname, relname, attname, privilege_type,
       CASE WHEN is_grantable THEN 'YES' ELSE 'NO' END
FROM pg_attribute JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace,
     aclexplode(attacl)
WHERE grantee = 0 OR pg_has_role(grantee, 'USAGE') OR pg_has_role(grantor, 'USAGE');

CREATE VIEW column_column_usage AS
SELECT current_database() AS table_catalog, nspname AS table_schema, relname AS table_name,
       used.attname AS column_name, made.attname AS dependent_column
FROM pg_depend d JOIN pg_class c ON c.oid = objid JOIN pg_namespace n ON n.oid = relnamespace
JOIN pg_attribute made ON made.attrelid = objid AND made.attnum = objsubid
JOIN pg_attribute used ON used.attrelid = refobjid AND used.attnum = refobjsubid
WHERE objid = refobjid AND made.attgenerated <> '' AND pg_has_role(relowner, 'USAGE');

CREATE VIEW constraint_table_usage AS
SELECT current_database() AS table_catalog, tn.nspname AS table_schema, relname AS table_name,
       current_database() AS constraint_catalog, cn.nspname AS constraint_schema,
       conname AS constraint_name
FROM pg_constraint JOIN pg_namespace cn ON cn.oid = connamespace
JOIN pg_class c ON c.oid = CASE contype WHEN 'f' THEN confrelid ELSE conrelid END
JOIN pg_namespace tn ON tn.oid = relnamespace
WHERE contype IN ('f', 'p', 'u') AND pg_has_role(relowner, 'USAGE');

CREATE VIEW check_constraint_routine_usage AS
SELECT DISTINCT current_database() AS constraint_catalog, cn.nspname AS constraint_schema,
       conname AS constraint_name, current_database() AS specific_catalog,
       pn.nspname AS specific_schema, proname || '_' || p.oid AS specific_name
FROM pg_constraint c JOIN pg_namespace cn ON cn.oid = connamespace JOIN pg_depend ON objid = c.oid
JOIN pg_proc p ON p.oid = refobjid JOIN pg_namespace pn ON pn.oid = pronamespace
WHERE contype = 'c' AND pg_has_role(proowner, 'USAGE');

CREATE VIEW domains AS
SELECT current_database() AS domain_catalog, n.nspname AS domain_schema, t.typname AS domain_name,
       CASE bn.nspname WHEN 'pg_catalog' THEN format_type(b.oid, NULL) ELSE 'USER-DEFINED' END AS data_type,
       information_schema._pg_char_max_length(b.oid, t.typtypmod) AS character_maximum_length,
       information_schema._pg_char_octet_length(b.oid, t.typtypmod) AS character_octet_length,
       information_schema._pg_numeric_precision(b.oid, t.typtypmod) AS numeric_precision,
       information_schema._pg_numeric_precision_radix(b.oid, t.typtypmod) AS numeric_precision_radix,
       information_schema._pg_numeric_scale(b.oid, t.typtypmod) AS numeric_scale,
       information_schema._pg_datetime_precision(b.oid, t.typtypmod) AS datetime_precision,
       CASE WHEN c.oid IS NOT NULL THEN current_database() END AS collation_catalog,
       cn.nspname AS collation_schema, collname AS collation_name,
       t.typdefault AS domain_default, current_database() AS udt_catalog, bn.nspname AS udt_schema,
       b.typname AS udt_name, '1' AS dtd_identifier
FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace
JOIN pg_type b ON b.oid = t.typbasetype JOIN pg_namespace bn ON bn.oid = b.typnamespace
LEFT JOIN pg_collation c ON c.oid = t.typcollation AND collname <> 'default'
LEFT JOIN pg_namespace cn ON cn.oid = collnamespace
WHERE t.typtype = 'd' AND has_type_privilege(t.oid, 'USAGE');

CREATE VIEW domain_constraints AS
SELECT current_database() AS constraint_catalog, nspname AS constraint_schema,
       conname AS constraint_name, current_database() AS domain_catalog, nspname AS domain_schema,
       typname AS domain_name, 'NO' AS is_deferrable, 'NO' AS initially_deferred
FROM pg_constraint JOIN pg_type t ON t.oid = contypid JOIN pg_namespace n ON n.oid = typnamespace
WHERE has_type_privilege(t.oid, 'USAGE');

CREATE VIEW domain_udt_usage AS
SELECT udt_catalog, udt_schema, udt_name, domain_catalog, domain_schema, domain_name
FROM information_schema.domains;

CREATE VIEW column_domain_usage AS
SELECT domain_catalog, domain_schema, domain_name, table_catalog, table_schema, table_name, column_name
FROM information_schema.columns WHERE domain_name IS NOT NULL;

CREATE VIEW user_defined_types AS
SELECT current_database() AS user_defined_type_catalog, nspname AS user_defined_type_schema,
       relname AS user_defined_type_name, 'STRUCTURED' AS user_defined_type_category,
       'YES' AS is_instantiable
FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind = 'c' AND has_type_privilege(reltype, 'USAGE');

CREATE VIEW attributes AS
SELECT current_database() AS udt_catalog, n.nspname AS udt_schema, relname AS udt_name,
       attname AS attribute_name, attnum AS ordinal_position,
       CASE WHEN typnotnull THEN 'NO' ELSE 'YES' END AS is_nullable,
       CASE WHEN typelem <> 0 AND typlen = -1 THEN 'ARRAY'
            WHEN tn.nspname <> 'pg_catalog' THEN 'USER-DEFINED'
            ELSE format_type(t.oid, NULL) END AS data_type,
       information_schema._pg_char_max_length(base, modifier) AS character_maximum_length,
       information_schema._pg_char_octet_length(base, modifier) AS character_octet_length,
       information_schema._pg_numeric_precision(base, modifier) AS numeric_precision,
       information_schema._pg_numeric_precision_radix(base, modifier) AS numeric_precision_radix,
       information_schema._pg_numeric_scale(base, modifier) AS numeric_scale,
       information_schema._pg_datetime_precision(base, modifier) AS datetime_precision,
       CASE WHEN collname IS NOT NULL THEN current_database() END AS collation_catalog,
       cn.nspname AS collation_schema, collname AS collation_name,
       current_database() AS attribute_udt_catalog, tn.nspname AS attribute_udt_schema,
       typname AS attribute_udt_name, attnum::text AS dtd_identifier,
       'NO' AS is_derived_reference_attribute
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid
JOIN pg_type t ON t.oid = atttypid JOIN pg_namespace tn ON tn.oid = typnamespace
LEFT JOIN pg_collation own ON own.oid = attcollation AND collname <> 'default'
LEFT JOIN pg_namespace cn ON cn.oid = collnamespace
CROSS JOIN LATERAL (SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE t.oid END AS base,
                           greatest(typtypmod, atttypmod) AS modifier) stored
WHERE relkind = 'c' AND has_type_privilege(reltype, 'USAGE');

CREATE VIEW udt_privileges AS
SELECT pg_get_userbyid(g.grantor) AS grantor,
       CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE pg_get_userbyid(g.grantee) END AS grantee,
       current_database() AS udt_catalog, nspname AS udt_schema, typname AS udt_name,
       'TYPE USAGE' AS privilege_type,
       CASE WHEN is_grantable OR g.grantee = typowner THEN 'YES' ELSE 'NO' END AS is_grantable
FROM pg_type JOIN pg_namespace n ON n.oid = typnamespace
CROSS JOIN aclexplode(coalesce(typacl, acldefault('T', typowner))) g
WHERE typtype = 'c'
  AND (g.grantee = 0 OR pg_has_role(g.grantee, 'USAGE') OR pg_has_role(g.grantor, 'USAGE'));

CREATE VIEW role_udt_grants AS
SELECT * FROM information_schema.udt_privileges
WHERE grantor IN (TABLE information_schema.enabled_roles)
   OR grantee IN (TABLE information_schema.enabled_roles);

CREATE VIEW routines AS
SELECT current_database() AS specific_catalog, nspname AS specific_schema,
       proname || '_' || p.oid AS specific_name, current_database() AS routine_catalog,
       nspname AS routine_schema, proname AS routine_name,
       CASE prokind WHEN 'f' THEN 'FUNCTION' WHEN 'p' THEN 'PROCEDURE' END AS routine_type,
       CASE WHEN prokind = 'p' THEN NULL WHEN typcategory = 'A' THEN 'ARRAY' WHEN t.oid >= 16384 THEN 'USER-DEFINED'
            ELSE format_type(t.oid, NULL) END AS data_type,
       current_database() AS type_udt_catalog,
       (SELECT nspname FROM pg_namespace home WHERE home.oid = typnamespace) AS type_udt_schema,
       typname AS type_udt_name, '0' AS dtd_identifier,
       CASE lanname WHEN 'sql' THEN 'SQL' ELSE 'EXTERNAL' END AS routine_body,
       CASE WHEN pg_has_role(proowner, 'USAGE') THEN prosrc END AS routine_definition,
       upper(lanname) AS external_language, 'GENERAL' AS parameter_style,
       CASE provolatile WHEN 'i' THEN 'YES' ELSE 'NO' END AS is_deterministic,
       'MODIFIES' AS sql_data_access, CASE WHEN proisstrict THEN 'YES' ELSE 'NO' END AS is_null_call,
       'YES' AS schema_level_routine, 0 AS max_dynamic_result_sets,
       CASE WHEN prosecdef THEN 'DEFINER' ELSE 'INVOKER' END AS security_type, 'NO' AS as_locator,
       'NO' AS is_udt_dependent
FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace JOIN pg_language l ON l.oid = prolang
JOIN pg_type t ON t.oid = prorettype
WHERE pg_has_role(proowner, 'USAGE') OR has_function_privilege(p.oid, 'EXECUTE');

CREATE VIEW parameters AS
SELECT current_database() AS specific_catalog, nspname AS specific_schema,
       proname || '_' || p.oid AS specific_name, place AS ordinal_position,
       CASE WHEN proargmodes[place] IN ('o', 't') THEN 'OUT' WHEN proargmodes[place] = 'b' THEN 'INOUT'
            ELSE 'IN' END AS parameter_mode,
       'NO' AS is_result, 'NO' AS as_locator, nullif(proargnames[place], '') AS parameter_name,
       CASE WHEN typcategory = 'A' THEN 'ARRAY' WHEN t.oid >= 16384 THEN 'USER-DEFINED'
            ELSE format_type(t.oid, NULL) END AS data_type,
       current_database() AS udt_catalog,
       (SELECT nspname FROM pg_namespace home WHERE home.oid = typnamespace) AS udt_schema,
       typname AS udt_name,
       place::text AS dtd_identifier,
       CASE WHEN pg_has_role(proowner, 'USAGE') THEN pg_get_function_arg_default(p.oid, place::integer)
       END AS parameter_default
FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
CROSS JOIN unnest(coalesce(proallargtypes, proargtypes::oid[])) WITH ORDINALITY a (type, place)
JOIN pg_type t ON t.oid = a.type
WHERE pg_has_role(proowner, 'USAGE') OR has_function_privilege(p.oid, 'EXECUTE');

CREATE VIEW data_type_privileges AS
SELECT table_catalog AS object_catalog, table_schema AS object_schema, table_name AS object_name,
       'TABLE' AS object_type, dtd_identifier
FROM information_schema.columns
UNION ALL SELECT specific_catalog, specific_schema, specific_name, 'ROUTINE', dtd_identifier
FROM information_schema.parameters
UNION ALL SELECT specific_catalog, specific_schema, specific_name, 'ROUTINE', dtd_identifier
FROM information_schema.routines;

CREATE VIEW element_types AS
SELECT current_database() AS object_catalog, object_schema, object_name, object_type,
       place AS collection_type_identifier,
       CASE nspname WHEN 'pg_catalog' THEN format_type(e.oid, NULL) ELSE 'USER-DEFINED' END AS data_type,
       current_database() AS udt_catalog, nspname AS udt_schema, e.typname AS udt_name,
       'a' || place AS dtd_identifier
FROM (SELECT table_schema, table_name, 'TABLE', dtd_identifier, udt_schema, udt_name
      FROM information_schema.columns WHERE domain_name IS NULL
      UNION ALL SELECT domain_schema, domain_name, 'DOMAIN', dtd_identifier, udt_schema, udt_name
      FROM information_schema.domains
      UNION ALL SELECT udt_schema, udt_name, 'USER-DEFINED TYPE', dtd_identifier,
                       attribute_udt_schema, attribute_udt_name
      FROM information_schema.attributes
      UNION ALL SELECT specific_schema, specific_name, 'ROUTINE', dtd_identifier, udt_schema, udt_name
      FROM information_schema.parameters
      UNION ALL SELECT specific_schema, specific_name, 'ROUTINE', dtd_identifier, type_udt_schema,
                       type_udt_name
      FROM information_schema.routines) o (object_schema, object_name, object_type, place, home, type)
JOIN pg_namespace n ON nspname = home
JOIN pg_type a ON a.typname = o.type AND a.typnamespace = n.oid JOIN pg_type e ON e.oid = a.typelem;

CREATE VIEW routine_privileges AS
SELECT pg_get_userbyid(g.grantor) AS grantor,
       CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE pg_get_userbyid(g.grantee) END AS grantee,
       current_database() AS specific_catalog, nspname AS specific_schema,
       proname || '_' || p.oid AS specific_name, current_database() AS routine_catalog,
       nspname AS routine_schema, proname AS routine_name, privilege_type,
       CASE WHEN is_grantable OR g.grantee = proowner THEN 'YES' ELSE 'NO' END AS is_grantable
FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
CROSS JOIN aclexplode(coalesce(proacl, acldefault('f', proowner))) g
WHERE g.grantee = 0 OR pg_has_role(g.grantee, 'USAGE') OR pg_has_role(g.grantor, 'USAGE');

CREATE VIEW usage_privileges AS
SELECT pg_get_userbyid(g.grantor) AS grantor,
       CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE pg_get_userbyid(g.grantee) END AS grantee,
       current_database() AS object_catalog, nspname AS object_schema, relname AS object_name,
       'SEQUENCE' AS object_type, privilege_type,
       CASE WHEN is_grantable OR g.grantee = relowner THEN 'YES' ELSE 'NO' END AS is_grantable
FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
CROSS JOIN aclexplode(coalesce(relacl, acldefault('s', relowner))) g
WHERE relkind = 'S' AND privilege_type = 'USAGE'
  AND (g.grantee = 0 OR pg_has_role(g.grantee, 'USAGE') OR pg_has_role(g.grantor, 'USAGE'))
UNION ALL SELECT pg_get_userbyid(g.grantor),
       CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE pg_get_userbyid(g.grantee) END,
       current_database(), nspname, typname, 'DOMAIN', privilege_type,
       CASE WHEN is_grantable OR g.grantee = typowner THEN 'YES' ELSE 'NO' END
FROM pg_type JOIN pg_namespace n ON n.oid = typnamespace
CROSS JOIN aclexplode(coalesce(typacl, acldefault('T', typowner))) g
WHERE typtype = 'd'
  AND (g.grantee = 0 OR pg_has_role(g.grantee, 'USAGE') OR pg_has_role(g.grantor, 'USAGE'))
UNION ALL SELECT pg_get_userbyid(collowner), 'PUBLIC', current_database(), nspname, collname,
       'COLLATION', 'USAGE', 'NO'
FROM pg_collation JOIN pg_namespace n ON n.oid = collnamespace;

CREATE VIEW role_table_grants AS
SELECT * FROM information_schema.table_privileges
WHERE grantor IN (TABLE information_schema.enabled_roles)
   OR grantee IN (TABLE information_schema.enabled_roles);

CREATE VIEW role_column_grants AS
SELECT * FROM information_schema.column_privileges
WHERE grantor IN (TABLE information_schema.enabled_roles)
   OR grantee IN (TABLE information_schema.enabled_roles);

CREATE VIEW role_routine_grants AS
SELECT * FROM information_schema.routine_privileges
WHERE grantor IN (TABLE information_schema.enabled_roles)
   OR grantee IN (TABLE information_schema.enabled_roles);

CREATE VIEW role_usage_grants AS
SELECT * FROM information_schema.usage_privileges
WHERE grantor IN (TABLE information_schema.enabled_roles)
   OR grantee IN (TABLE information_schema.enabled_roles);

CREATE VIEW view_table_usage AS
SELECT DISTINCT current_database() AS view_catalog, vn.nspname AS view_schema, v.relname AS view_name,
       current_database() AS table_catalog, tn.nspname AS table_schema, t.relname AS table_name
FROM pg_class v JOIN pg_namespace vn ON vn.oid = v.relnamespace JOIN pg_depend ON objid = v.oid
JOIN pg_class t ON t.oid = refobjid JOIN pg_namespace tn ON tn.oid = t.relnamespace
WHERE v.relkind = 'v' AND t.relkind IN ('r', 'p', 'v') AND deptype = 'n'
  AND pg_has_role(t.relowner, 'USAGE');

CREATE VIEW view_column_usage AS
SELECT DISTINCT current_database() AS view_catalog, vn.nspname AS view_schema, v.relname AS view_name,
       current_database() AS table_catalog, tn.nspname AS table_schema, t.relname AS table_name,
       attname AS column_name
FROM pg_class v JOIN pg_namespace vn ON vn.oid = v.relnamespace JOIN pg_depend ON objid = v.oid
JOIN pg_class t ON t.oid = refobjid JOIN pg_namespace tn ON tn.oid = t.relnamespace
JOIN pg_attribute ON attrelid = t.oid AND attnum = refobjsubid
WHERE v.relkind = 'v' AND pg_has_role(t.relowner, 'USAGE');

CREATE VIEW view_routine_usage AS
SELECT DISTINCT current_database() AS table_catalog, vn.nspname AS table_schema,
       relname AS table_name, current_database() AS specific_catalog, pn.nspname AS specific_schema,
       proname || '_' || p.oid AS specific_name
FROM pg_class v JOIN pg_namespace vn ON vn.oid = relnamespace JOIN pg_depend ON objid = v.oid
JOIN pg_proc p ON p.oid = refobjid JOIN pg_namespace pn ON pn.oid = pronamespace
WHERE relkind = 'v' AND pg_has_role(proowner, 'USAGE');

CREATE VIEW routine_table_usage AS
SELECT DISTINCT current_database() AS specific_catalog, pn.nspname AS specific_schema,
       proname || '_' || p.oid AS specific_name, current_database() AS routine_catalog,
       pn.nspname AS routine_schema, proname AS routine_name, current_database() AS table_catalog,
       tn.nspname AS table_schema, relname AS table_name
FROM pg_proc p JOIN pg_namespace pn ON pn.oid = pronamespace JOIN pg_depend ON objid = p.oid
JOIN pg_class t ON t.oid = refobjid JOIN pg_namespace tn ON tn.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v') AND pg_has_role(relowner, 'USAGE');

CREATE VIEW routine_sequence_usage AS
SELECT DISTINCT current_database() AS specific_catalog, pn.nspname AS specific_schema,
       proname || '_' || p.oid AS specific_name, current_database() AS routine_catalog,
       pn.nspname AS routine_schema, proname AS routine_name, current_database() AS sequence_catalog,
       tn.nspname AS sequence_schema, relname AS sequence_name
FROM pg_proc p JOIN pg_namespace pn ON pn.oid = pronamespace JOIN pg_depend ON objid = p.oid
JOIN pg_class t ON t.oid = refobjid JOIN pg_namespace tn ON tn.oid = relnamespace
WHERE relkind = 'S' AND pg_has_role(relowner, 'USAGE');

CREATE VIEW routine_column_usage AS
SELECT DISTINCT current_database() AS specific_catalog, pn.nspname AS specific_schema,
       proname || '_' || p.oid AS specific_name, current_database() AS routine_catalog,
       pn.nspname AS routine_schema, proname AS routine_name, current_database() AS table_catalog,
       tn.nspname AS table_schema, relname AS table_name, attname AS column_name
FROM pg_proc p JOIN pg_namespace pn ON pn.oid = pronamespace JOIN pg_depend ON objid = p.oid
JOIN pg_class t ON t.oid = refobjid JOIN pg_namespace tn ON tn.oid = relnamespace
JOIN pg_attribute ON attrelid = t.oid AND attnum = refobjsubid
WHERE relkind IN ('r', 'p', 'v') AND pg_has_role(relowner, 'USAGE');

CREATE VIEW routine_routine_usage AS
SELECT DISTINCT current_database() AS specific_catalog, pn.nspname AS specific_schema,
       p.proname || '_' || p.oid AS specific_name, current_database() AS routine_catalog,
       un.nspname AS routine_schema, u.proname || '_' || u.oid AS routine_name
FROM pg_proc p JOIN pg_namespace pn ON pn.oid = p.pronamespace JOIN pg_depend ON objid = p.oid
JOIN pg_proc u ON u.oid = refobjid JOIN pg_namespace un ON un.oid = u.pronamespace
WHERE NOT p.oid < 16384 AND pg_has_role(u.proowner, 'USAGE');

CREATE VIEW sql_implementation_info AS
SELECT * FROM (VALUES ('17', 'DBMS NAME', NULL, 'PostgreSQL'), ('18', 'DBMS VERSION', NULL, '18.00.0000'),
                      ('26', 'DEFAULT TRANSACTION ISOLATION', 2, NULL), ('28', 'IDENTIFIER CASE', 3, NULL),
                      ('85', 'NULL COLLATION', 0, NULL), ('46', 'TRANSACTION CAPABLE', 2, NULL))
  AS v (implementation_info_id, implementation_info_name, integer_value, character_value);

CREATE VIEW sql_sizing AS
SELECT * FROM (VALUES (34, 'MAXIMUM CATALOG NAME LENGTH', 63), (30, 'MAXIMUM COLUMN NAME LENGTH', 63),
                      (101, 'MAXIMUM COLUMNS IN TABLE', 1600), (10005, 'MAXIMUM IDENTIFIER LENGTH', 63),
                      (32, 'MAXIMUM SCHEMA NAME LENGTH', 63), (35, 'MAXIMUM TABLE NAME LENGTH', 63))
  AS v (sizing_id, sizing_name, supported_value);
