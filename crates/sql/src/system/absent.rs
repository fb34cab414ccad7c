//! The system tables that list kinds of object that Tarn does not have. Clients join them with the
//! others.

pub(super) static TABLES: &[&tarn_catalog::SystemTable] = &[
    &PG_AMOP,
    &PG_AMPROC,
    &PG_CONVERSION,
    &PG_ENUM,
    &PG_EVENT_TRIGGER,
    &PG_FOREIGN_DATA_WRAPPER,
    &PG_FOREIGN_SERVER,
    &PG_FOREIGN_TABLE,
    &PG_INHERITS,
    &PG_INIT_PRIVS,
    &PG_LARGEOBJECT_METADATA,
    &PG_MATVIEWS,
    &PG_OPFAMILY,
    &PG_PARAMETER_ACL,
    &PG_PARTITIONED_TABLE,
    &PG_POLICIES,
    &PG_POLICY,
    &PG_PREPARED_XACTS,
    &PG_PUBLICATION,
    &PG_PUBLICATION_NAMESPACE,
    &PG_PUBLICATION_REL,
    &PG_RANGE,
    &PG_SECLABEL,
    &PG_SECLABELS,
    &PG_SHSECLABEL,
    &PG_STATISTIC_EXT,
    &PG_STAT_WAL_RECEIVER,
    &PG_SUBSCRIPTION,
    &PG_SUBSCRIPTION_REL,
    &PG_TRANSFORM,
    &PG_TRIGGER,
    &PG_TS_CONFIG,
    &PG_TS_DICT,
    &PG_TS_PARSER,
    &PG_TS_TEMPLATE,
    &PG_USER_MAPPINGS,
];

system_table!(PG_ENUM: Table pg_enum 3501, empty {
    oid: OID, enumtypid: OID, enumsortorder: FLOAT4, enumlabel: NAME,
});

system_table!(PG_MATVIEWS: View pg_matviews 12038, empty {
    schemaname: NAME, matviewname: NAME, matviewowner: NAME, tablespace: NAME, hasindexes: BOOL,
    ispopulated: BOOL, definition: TEXT,
});

system_table!(PG_POLICY: Table pg_policy 3256, empty {
    oid: OID, polname: NAME, polrelid: OID, polcmd: CHAR, polpermissive: BOOL, polroles: OID_ARRAY,
    polqual: TEXT, polwithcheck: TEXT,
});

system_table!(PG_PUBLICATION: Table pg_publication 6104, empty {
    oid: OID, pubname: NAME, pubowner: OID, puballtables: BOOL, pubinsert: BOOL, pubupdate: BOOL,
    pubdelete: BOOL, pubtruncate: BOOL, pubviaroot: BOOL, pubgencols: CHAR,
});

system_table!(PG_PUBLICATION_NAMESPACE: Table pg_publication_namespace 6237, empty {
    oid: OID, pnpubid: OID, pnnspid: OID,
});

system_table!(PG_PUBLICATION_REL: Table pg_publication_rel 6106, empty {
    oid: OID, prpubid: OID, prrelid: OID, prqual: TEXT, prattrs: INT2VECTOR,
});

system_table!(PG_STATISTIC_EXT: Table pg_statistic_ext 3381, empty {
    oid: OID, stxrelid: OID, stxname: NAME, stxnamespace: OID, stxowner: OID, stxkeys: INT2VECTOR,
    stxstattarget: INT2, stxkind: CHAR_ARRAY, stxexprs: TEXT,
});

system_table!(PG_TRIGGER: Table pg_trigger 2620, empty {
    oid: OID, tgrelid: OID, tgparentid: OID, tgname: NAME, tgfoid: OID, tgtype: INT2,
    tgenabled: CHAR, tgisinternal: BOOL, tgconstrrelid: OID, tgconstrindid: OID, tgconstraint: OID,
    tgdeferrable: BOOL, tginitdeferred: BOOL, tgnargs: INT2, tgattr: INT2VECTOR, tgargs: BYTEA,
    tgqual: TEXT, tgoldtable: NAME, tgnewtable: NAME,
});

system_table!(PG_INHERITS: Table pg_inherits 2611, empty {
    inhrelid: OID, inhparent: OID, inhseqno: INT4, inhdetachpending: BOOL,
});

system_table!(PG_PARTITIONED_TABLE: Table pg_partitioned_table 3350, empty {
    partrelid: OID, partstrat: CHAR, partnatts: INT2, partdefid: OID, partattrs: INT2VECTOR,
    partclass: OIDVECTOR, partcollation: OIDVECTOR, partexprs: TEXT,
});

system_table!(PG_AMOP: Table pg_amop 2602, empty {
    oid: OID, amopfamily: OID, amoplefttype: OID, amoprighttype: OID, amopstrategy: INT2,
    amoppurpose: CHAR, amopopr: OID, amopmethod: OID, amopsortfamily: OID,
});

system_table!(PG_AMPROC: Table pg_amproc 2603, empty {
    oid: OID, amprocfamily: OID, amproclefttype: OID, amprocrighttype: OID, amprocnum: INT2,
    amproc: REGPROC,
});

system_table!(PG_CONVERSION: Table pg_conversion 2607, empty {
    oid: OID, conname: NAME, connamespace: OID, conowner: OID, conforencoding: INT4,
    contoencoding: INT4, conproc: REGPROC, condefault: BOOL,
});

system_table!(PG_EVENT_TRIGGER: Table pg_event_trigger 3466, empty {
    oid: OID, evtname: NAME, evtevent: NAME, evtowner: OID, evtfoid: OID, evtenabled: CHAR,
    evttags: TEXT_ARRAY,
});

system_table!(PG_FOREIGN_DATA_WRAPPER: Table pg_foreign_data_wrapper 2328, empty {
    oid: OID, fdwname: NAME, fdwowner: OID, fdwhandler: OID, fdwvalidator: OID, fdwacl: TEXT_ARRAY,
    fdwoptions: TEXT_ARRAY,
});

system_table!(PG_FOREIGN_SERVER: Table pg_foreign_server 1417, empty {
    oid: OID, srvname: NAME, srvowner: OID, srvfdw: OID, srvtype: TEXT, srvversion: TEXT,
    srvacl: TEXT_ARRAY, srvoptions: TEXT_ARRAY,
});

system_table!(PG_FOREIGN_TABLE: Table pg_foreign_table 3118, empty {
    ftrelid: OID, ftserver: OID, ftoptions: TEXT_ARRAY,
});

system_table!(PG_INIT_PRIVS: Table pg_init_privs 3394, empty {
    objoid: OID, classoid: OID, objsubid: INT4, privtype: CHAR, initprivs: TEXT_ARRAY,
});

system_table!(PG_LARGEOBJECT_METADATA: Table pg_largeobject_metadata 2995, empty {
    oid: OID, lomowner: OID, lomacl: TEXT_ARRAY,
});

system_table!(PG_OPFAMILY: Table pg_opfamily 2753, empty {
    oid: OID, opfmethod: OID, opfname: NAME, opfnamespace: OID, opfowner: OID,
});

system_table!(PG_PARAMETER_ACL: Table pg_parameter_acl 6243, empty {
    oid: OID, parname: TEXT, paracl: TEXT_ARRAY,
});

system_table!(PG_POLICIES: View pg_policies 12018, empty {
    schemaname: NAME, tablename: NAME, policyname: NAME, permissive: TEXT, roles: NAME_ARRAY,
    cmd: TEXT, qual: TEXT, with_check: TEXT,
});

system_table!(PG_PREPARED_XACTS: View pg_prepared_xacts 12090, empty {
    transaction: XID, gid: TEXT, prepared: TIMESTAMPTZ, owner: NAME, database: NAME,
});

system_table!(PG_RANGE: Table pg_range 3541, empty {
    rngtypid: OID, rngsubtype: OID, rngmultitypid: OID, rngcollation: OID, rngsubopc: OID,
    rngcanonical: REGPROC, rngsubdiff: REGPROC,
});

system_table!(PG_SECLABEL: Table pg_seclabel 3596, empty {
    objoid: OID, classoid: OID, objsubid: INT4, provider: TEXT, label: TEXT,
});

system_table!(PG_SECLABELS: View pg_seclabels 12099, empty {
    objoid: OID, classoid: OID, objsubid: INT4, objtype: TEXT, objnamespace: OID, objname: TEXT,
    provider: TEXT, label: TEXT,
});

system_table!(PG_SHSECLABEL: Table pg_shseclabel 3592, empty {
    objoid: OID, classoid: OID, provider: TEXT, label: TEXT,
});

system_table!(PG_STAT_WAL_RECEIVER: View pg_stat_wal_receiver 12240, empty {
    pid: INT4, status: TEXT, receive_start_lsn: TEXT, receive_start_tli: INT4, written_lsn: TEXT,
    flushed_lsn: TEXT, received_tli: INT4, last_msg_send_time: TIMESTAMPTZ,
    last_msg_receipt_time: TIMESTAMPTZ, latest_end_lsn: TEXT, latest_end_time: TIMESTAMPTZ,
    slot_name: TEXT, sender_host: TEXT, sender_port: INT4, conninfo: TEXT,
});

system_table!(PG_SUBSCRIPTION: Table pg_subscription 6100, empty {
    oid: OID, subdbid: OID, subskiplsn: TEXT, subname: NAME, subowner: OID, subenabled: BOOL,
    subbinary: BOOL, substream: CHAR, subtwophasestate: CHAR, subdisableonerr: BOOL,
    subpasswordrequired: BOOL, subrunasowner: BOOL, subfailover: BOOL, subconninfo: TEXT,
    subslotname: NAME, subsynccommit: TEXT, subpublications: TEXT_ARRAY, suborigin: TEXT,
});

system_table!(PG_SUBSCRIPTION_REL: Table pg_subscription_rel 6102, empty {
    srsubid: OID, srrelid: OID, srsubstate: CHAR, srsublsn: TEXT,
});

system_table!(PG_TRANSFORM: Table pg_transform 3576, empty {
    oid: OID, trftype: OID, trflang: OID, trffromsql: REGPROC, trftosql: REGPROC,
});

system_table!(PG_TS_CONFIG: Table pg_ts_config 3602, empty {
    oid: OID, cfgname: NAME, cfgnamespace: OID, cfgowner: OID, cfgparser: OID,
});

system_table!(PG_TS_DICT: Table pg_ts_dict 3600, empty {
    oid: OID, dictname: NAME, dictnamespace: OID, dictowner: OID, dicttemplate: OID,
    dictinitoption: TEXT,
});

system_table!(PG_TS_PARSER: Table pg_ts_parser 3601, empty {
    oid: OID, prsname: NAME, prsnamespace: OID, prsstart: REGPROC, prstoken: REGPROC,
    prsend: REGPROC, prsheadline: REGPROC, prslextype: REGPROC,
});

system_table!(PG_TS_TEMPLATE: Table pg_ts_template 3764, empty {
    oid: OID, tmplname: NAME, tmplnamespace: OID, tmplinit: REGPROC, tmpllexize: REGPROC,
});

system_table!(PG_USER_MAPPINGS: View pg_user_mappings 12338, empty {
    umid: OID, srvid: OID, srvname: NAME, umuser: OID, usename: NAME, umoptions: TEXT_ARRAY,
});
