import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.net.URI;
import java.sql.*;
import java.util.*;

/** pgjdbc: every method of DatabaseMetaData, and a migration under cached statements. */
public class WithJdbc {
    public static void main(String[] arguments) throws Exception {
        URI uri = URI.create(arguments[0]);
        String url = "jdbc:postgresql://" + uri.getHost() + ":" + uri.getPort() + uri.getPath();
        try (Connection db = DriverManager.getConnection(url, "postgres", "");
                Statement statement = db.createStatement()) {
            statement.execute("""
                CREATE TABLE ports (id serial PRIMARY KEY, name varchar(20) NOT NULL UNIQUE);
                CREATE TABLE boats (id bigint GENERATED ALWAYS AS IDENTITY, hull int,
                    port int REFERENCES ports ON DELETE CASCADE, PRIMARY KEY (hull, id));
                CREATE INDEX by_port ON boats (port DESC) WHERE hull > 0;
                CREATE VIEW names AS SELECT name FROM ports;
                CREATE FUNCTION twice(n integer) RETURNS integer RETURN 2 * n;
                COMMENT ON TABLE ports IS 'Harbours';
                INSERT INTO ports (name) VALUES ('Århus')""");
            DatabaseMetaData meta = db.getMetaData();
            callEveryMethod(meta);
            checkDescriptions(meta);
            checkMigration(db, statement);
            checkTypes(db, statement);
            checkCalls(db, statement);
        }
    }

    static void callEveryMethod(DatabaseMetaData meta) throws Exception {
        Map<Class<?>, Object> zeros = Map.of(int.class, 0, boolean.class, false);
        for (Method method : DatabaseMetaData.class.getMethods()) {
            Object[] arguments = Arrays.stream(method.getParameterTypes()).map(zeros::get).toArray();
            if (method.getName().matches("get(BestRowIdentifier|IndexInfo|ColumnPrivileges)")) {
                arguments[2] = "boats";
            }
            try {
                if (method.getDeclaringClass() == DatabaseMetaData.class
                        && method.invoke(meta, arguments) instanceof ResultSet rows) {
                    read(rows, rows.getMetaData().getColumnLabel(1));
                }
            } catch (InvocationTargetException failure) {
                // The driver itself lacks some methods.
                if (!(failure.getCause() instanceof SQLFeatureNotSupportedException)) {
                    throw new AssertionError(method.getName(), failure.getCause());
                }
            }
        }
    }

    static void checkDescriptions(DatabaseMetaData meta) throws SQLException {
        check(meta.getTables(null, null, "%", new String[] {"TABLE", "VIEW"}),
            "TABLE_NAME REMARKS", "boats null", "ports Harbours", "names null");
        check(meta.getSchemas(), "TABLE_SCHEM", "information_schema", "pg_catalog", "public");
        check(meta.getColumns(null, "public", "ports", "%"),
            "COLUMN_NAME TYPE_NAME COLUMN_SIZE IS_AUTOINCREMENT",
            "id serial 10 YES", "name varchar 20 NO");
        check(meta.getPrimaryKeys(null, "public", "boats"), "COLUMN_NAME KEY_SEQ", "hull 1", "id 2");
        check(meta.getImportedKeys(null, "public", "boats"),
            "PKTABLE_NAME FKCOLUMN_NAME DELETE_RULE PK_NAME", "ports port 0 ports_pkey");
        check(meta.getExportedKeys(null, "public", "ports"), "FKTABLE_NAME", "boats");
        check(meta.getIndexInfo(null, "public", "boats", false, false),
            "INDEX_NAME COLUMN_NAME ASC_OR_DESC FILTER_CONDITION",
            "boats_pkey hull A null", "boats_pkey id A null", "by_port port D (hull > 0)");
        check(meta.getFunctionColumns(null, "public", "twice", "%"),
            "COLUMN_NAME TYPE_NAME", "returnValue int4", "n int4");
    }

    static void checkMigration(Connection db, Statement statement) throws SQLException {
        try (PreparedStatement query = db.prepareStatement("SELECT * FROM ports WHERE id = ?")) {
            query.setInt(1, 1);
            // The driver prepares a statement on the server at its fifth run.
            for (int run = 0; run < 10; run++) {
                check(query.executeQuery(), "name", "Århus");
            }
            statement.execute("ALTER TABLE ports ADD depth int DEFAULT 7");
            check(query.executeQuery(), "name depth", "Århus 7");
        }
    }

    static void checkTypes(Connection db, Statement statement) throws SQLException {
        statement.execute("CREATE TYPE rig AS ENUM ('sloop', 'ketch');"
            + "CREATE DOMAIN year AS int CHECK (VALUE > 0); CREATE TYPE size AS (feet int);"
            + "CREATE TABLE yachts (rig rig, spare rig[], built year, size size)");
        String sql = "INSERT INTO yachts VALUES (?, ?, ?, ROW(?)) RETURNING *";
        try (PreparedStatement insert = db.prepareStatement(sql)) {
            insert.setObject(1, "ketch", java.sql.Types.OTHER);
            insert.setArray(2, db.createArrayOf("rig", new String[] {"sloop"}));
            insert.setInt(3, 1930);
            insert.setInt(4, 28);
            for (int run = 0; run < 10; run++) {
                check(insert.executeQuery(), "rig spare built size", "ketch {sloop} 1930 (28)");
            }
        }
        check(db.getMetaData().getColumns(null, "public", "yachts", "%"), "TYPE_NAME DATA_TYPE",
            "rig 12", "_rig 2003", "year 2001", "size 2002");
    }

    static void checkCalls(Connection db, Statement statement) throws SQLException {
        statement.execute("CREATE FUNCTION halve(n int, OUT half int, OUT rest int)"
            + " LANGUAGE plpgsql AS 'BEGIN half := n / 2; rest := n % 2; END';"
            + "CREATE PROCEDURE doubled(n int, OUT result int)"
            + " LANGUAGE plpgsql AS 'BEGIN COMMIT; result := 2 * n; END'");
        try (java.sql.CallableStatement function = db.prepareCall("{call halve(?, ?, ?)}");
             PreparedStatement procedure = db.prepareStatement("CALL doubled(?, ?)")) {
            function.setInt(1, 7);
            function.registerOutParameter(2, java.sql.Types.INTEGER);
            function.registerOutParameter(3, java.sql.Types.INTEGER);
            function.execute();
            procedure.setInt(1, function.getInt(2) + function.getInt(3));
            procedure.setNull(2, java.sql.Types.OTHER);
            check(procedure.executeQuery(), "result", "8");
        }
    }

    static List<String> read(ResultSet rows, String... columns) throws SQLException {
        List<String> lines = new ArrayList<>();
        while (rows.next()) {
            StringJoiner line = new StringJoiner(" ");
            for (String column : columns) {
                line.add(rows.getString(column));
            }
            lines.add(line.toString());
        }
        return lines;
    }

    static void check(ResultSet rows, String columns, String... expected) throws SQLException {
        List<String> lines = read(rows, columns.split(" "));
        if (!lines.equals(List.of(expected))) {
            throw new AssertionError(columns + ": " + lines);
        }
    }
}
