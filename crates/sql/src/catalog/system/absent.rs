//! The system tables that list what Tarn has none of. Clients join them with the others.

system_table!(PG_ENUM: Table pg_enum 3501, empty {
    oid: OID,
    enumtypid: OID,
    enumsortorder: FLOAT4,
    enumlabel: NAME,
});

system_table!(PG_MATVIEWS: View pg_matviews 12038, empty {
    schemaname: NAME,
    matviewname: NAME,
    matviewowner: NAME,
    tablespace: NAME,
    hasindexes: BOOL,
    ispopulated: BOOL,
    definition: TEXT,
});

system_table!(PG_POLICY: Table pg_policy 3256, empty {
    oid: OID,
    polname: NAME,
    polrelid: OID,
    polcmd: CHAR,
    polpermissive: BOOL,
    polroles: OID_ARRAY,
    polqual: TEXT,
    polwithcheck: TEXT,
});

system_table!(PG_PUBLICATION: Table pg_publication 6104, empty {
    oid: OID,
    pubname: NAME,
    pubowner: OID,
    puballtables: BOOL,
    pubinsert: BOOL,
    pubupdate: BOOL,
    pubdelete: BOOL,
    pubtruncate: BOOL,
    pubviaroot: BOOL,
    pubgencols: CHAR,
});

system_table!(PG_PUBLICATION_NAMESPACE: Table pg_publication_namespace 6237, empty {
    oid: OID,
    pnpubid: OID,
    pnnspid: OID,
});

system_table!(PG_PUBLICATION_REL: Table pg_publication_rel 6106, empty {
    oid: OID,
    prpubid: OID,
    prrelid: OID,
    prqual: TEXT,
    prattrs: INT2VECTOR,
});

system_table!(PG_STATISTIC_EXT: Table pg_statistic_ext 3381, empty {
    oid: OID,
    stxrelid: OID,
    stxname: NAME,
    stxnamespace: OID,
    stxowner: OID,
    stxkeys: INT2VECTOR,
    stxstattarget: INT2,
    stxkind: CHAR_ARRAY,
    stxexprs: TEXT,
});

system_table!(PG_TRIGGER: Table pg_trigger 2620, empty {
    oid: OID,
    tgrelid: OID,
    tgparentid: OID,
    tgname: NAME,
    tgfoid: OID,
    tgtype: INT2,
    tgenabled: CHAR,
    tgisinternal: BOOL,
    tgconstrrelid: OID,
    tgconstrindid: OID,
    tgconstraint: OID,
    tgdeferrable: BOOL,
    tginitdeferred: BOOL,
    tgnargs: INT2,
    tgattr: INT2VECTOR,
    tgargs: BYTEA,
    tgqual: TEXT,
    tgoldtable: NAME,
    tgnewtable: NAME,
});

system_table!(PG_INHERITS: Table pg_inherits 2611, empty {
    inhrelid: OID,
    inhparent: OID,
    inhseqno: INT4,
    inhdetachpending: BOOL,
});

system_table!(PG_PARTITIONED_TABLE: Table pg_partitioned_table 3350, empty {
    partrelid: OID,
    partstrat: CHAR,
    partnatts: INT2,
    partdefid: OID,
    partattrs: INT2VECTOR,
    partclass: OIDVECTOR,
    partcollation: OIDVECTOR,
    partexprs: TEXT,
});
