"""The limits that the manual states, and the ways in which one session could take the server."""

from collections.abc import Callable
from dataclasses import dataclass

import sessions
from server import MB, Server, answer
from sessions import VICTIM


@dataclass
class Case:
    name: str
    # A statement, or what `sessions` makes. If `is_lazy`, a function that returns the statement.
    work: object
    # The first value, `ok` or a SQLSTATE. A bar separates answers that are equally right.
    expected: str
    # Statements, separated by `;;`.
    setup: str = ""
    memory: str = "256MB"
    megabytes: int = 768
    seconds: float = 20
    is_lazy: bool = False


CASES: list[Case] = []
DEFAULT_MEMORY = {"memory": "2GB", "megabytes": 3072, "seconds": 60}


def case(*arguments: object, **options: object) -> None:
    CASES.append(Case(*arguments, **options))


def limit(
    name: str, sql: Callable[[int], str], below: dict, above: dict, **options: object
) -> None:
    """`below` and `above` map sizes to their answers."""
    for size, expected in (below | above).items():
        case(f"{name}, {size:,}", lambda n=size: sql(n), str(expected), is_lazy=True, **options)


def each(pattern: str, count: int, separator: str = ",") -> str:
    return separator.join(pattern.replace("#", str(n)) for n in range(count))


def nest(count: int, opening: str, middle: str, closing: str = "") -> str:
    return opening * count + middle + closing * count


def text(megabytes: int) -> str:
    """An expression for so much text, which the planner cannot work out."""
    return f"repeat('a', {megabytes * MB} + random(0, 0))"


def nesting() -> None:
    too_deep = {20_000: "54001", 200_000: "54001|53200"}
    expressions = {
        "chained operators": (lambda n: nest(n, "1+", "0"), {700: 700, 1000: 1000}),
        "chained signs": (lambda n: nest(n, "+-", "0"), {500: 0}),
        "chained casts": (lambda n: "1" + "::int" * n, {1000: 1}),
        "nested subqueries": (lambda n: nest(n, "(SELECT ", "1", ")"), {230: 1, 300: 1}),
        "nested calls": (lambda n: nest(n, "abs(", "1", ")"), {300: 1}),
        "nested CASE": (lambda n: nest(n, "CASE WHEN true THEN ", "1", " END"), {300: 1}),
    }
    places = {
        "a query": "SELECT {}",
        "a view": "CREATE VIEW v AS SELECT {}; SELECT pg_get_viewdef('v'); TABLE v",
        "a default": "CREATE TABLE t (n int DEFAULT ({})); SELECT * FROM information_schema.columns;"
        "INSERT INTO t DEFAULT VALUES RETURNING n",
        "a function": "CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT {}'; SELECT f()",
        "PREPARE": "PREPARE p AS WITH RECURSIVE w AS (SELECT {}) TABLE w; EXPLAIN EXECUTE p; EXECUTE p",
    }
    for kind, (expression, below) in expressions.items():
        for place, form in places.items():
            if "subqueries" in kind and place == "a default":
                continue
            sql = lambda n, f=form, e=expression: f.format(e(n))
            # Between the promised depth and the parser's own limit, either is right.
            answer = {n: f"54001|{n if 'operators' in kind else 0}|1" for n in (1600, 2400, 4900)}
            limit(f"{kind} in {place}", sql, below | answer, {20_000: "54001"})
    union = lambda n: f"SELECT count(*) FROM ({each('SELECT #', n, ' UNION ')}) u"
    limit("chained UNIONs", union, {2500: 2500, 9000: "9000|54001"}, too_deep)
    mixed = lambda n: "SELECT 1" + " UNION SELECT 1 EXCEPT SELECT 2" * (n // 2)
    limit("mixed set operations", mixed, {2500: 1, 9000: "1|54001"}, too_deep)
    limit(
        "subqueries in FROM",
        lambda n: "SELECT * FROM " + nest(n, "(SELECT * FROM ", "abs(1) n", " LIMIT 1) s"),
        {300: 1, 1500: "1|54001"},
        {20_000: "54001"},
        **DEFAULT_MEMORY,
    )
    limit(
        "chained WITH queries",
        lambda n: (
            f"WITH w0 AS (SELECT 1){''.join(f', w{i + 1} AS (TABLE w{i})' for i in range(n))}"
            f" TABLE w{n}"
        ),
        {300: 1},
        {20_000: "1|54001"},
    )
    limit(
        "views on views",
        lambda n: (
            "CREATE VIEW v0 AS SELECT 1 n;"
            + each("CREATE VIEW v#1 AS SELECT 1 n;", n, "")
            + "".join(f"CREATE OR REPLACE VIEW v{i}1 AS TABLE v{i + 1}1;" for i in range(n - 1))
            + "TABLE v01"
        ),
        {300: 1},
        {5_000: "1|54001"},
        seconds=60,
    )
    doubling = lambda n: (
        "CREATE VIEW v0 AS SELECT 1 n;"
        + "".join(f"CREATE VIEW v{i + 1} AS TABLE v{i} UNION ALL TABLE v{i};" for i in range(n))
    )
    counting = lambda n: f"{doubling(n)} SELECT count(*) FROM v{n}"
    limit("doubling views", counting, {14: 2**14}, {40: "54001"}, **DEFAULT_MEMORY)
    recursive = (
        f"CREATE FUNCTION deep() RETURNS int LANGUAGE sql AS 'SELECT {nest(1000, 'random(0, 0)+', '0')}';;"
        "CREATE FUNCTION f(n int) RETURNS int LANGUAGE sql"
        " AS 'SELECT CASE WHEN n > 0 THEN deep() + f(n - 1) ELSE 0 END'"
    )
    limit("recursive calls", "SELECT f({})".format, {300: 0}, {10**9: "54001"}, setup=recursive)
    types = lambda members, n: (
        'CREATE TYPE t0 AS (x text COLLATE "C");'
        + "".join(f"CREATE TYPE t{i + 1} AS ({members.format(i)});" for i in range(n))
        + f"SELECT count(DISTINCT v) FROM (SELECT NULL::t{n} v) s"
    )
    limit("nested types", lambda n: types("x t{0}", n), {31: 0}, {32: "54000"})
    limit("doubling types", lambda n: types("x t{0}, y t{0}", n), {10: 0}, {31: "54000"})


def statements() -> None:
    rows = lambda n: "INSERT INTO t VALUES " + each(f"({each('#', 20)})", n)
    table = f"CREATE TABLE t ({each('c# int', 20)})"
    limit(
        "rows of VALUES", rows, {100_000: "ok"}, {1_000_000: "54000"}, setup=table, **DEFAULT_MEMORY
    )
    limit("rows of VALUES in 256MB", rows, {10_000: "ok"}, {100_000: "53200"}, setup=table)
    literal = lambda n: f"SELECT length('{'a' * (n * MB)}') >> 20"
    limit("megabytes in a literal", literal, {200: 200}, {900: "53200|54000"}, **DEFAULT_MEMORY)
    case("a message of 2 GB", sessions.announcing(b"Q", 2**31 - 1), "08P01")
    case("a Sync of 1 MB", sessions.announcing(b"S", MB), "08P01")
    case("65,535 parameters", sessions.with_parameters(65_535), "65535", **DEFAULT_MEMORY)
    case("a millionth parameter", "PREPARE p AS SELECT $1000000", "42P02")
    limit("results", lambda n: f"SELECT {each('#', n)}", {1664: 0}, {100_000: "54011"})
    keys = lambda n: f"SELECT 1 FROM abs(1) n GROUP BY {each('n + #', n)}"
    limit("group keys", keys, {1664: 1}, {20_000: "54011"})
    items = lambda n: f"SELECT count(*) FROM {each('abs(1) t#', n)}"
    limit("items in FROM", items, {1000: 1}, {20_000: "54001"})
    for kind, call in [("aggregates", "max(n + #)"), ("window calls", "max(n + #) OVER ()")]:
        calls = lambda n, c=call: f"SELECT greatest({each(c, n)}) FROM abs(1) n"
        limit(kind, calls, {5000: 5000}, {50_000: "54001|53200"})
    cube = lambda n: f"SELECT 1 FROM abs(1) n GROUP BY CUBE ({each('n + #', n)})"
    limit("items of a CUBE", cube, {12: 1}, {60: "54011"})
    sets = lambda n: f"SELECT 1 FROM abs(1) n GROUP BY {each('ROLLUP (n + #)', n)}"
    limit("doublings of grouping sets", sets, {12: 1}, {60: "54001"})
    columns = lambda n: f"CREATE TABLE t ({each('c# int', n)})"
    limit("columns of a table", columns, {1600: "ok"}, {20_000: "54011"})
    index = lambda n: f"{columns(1000)}; CREATE INDEX ON t ({each('c#', n)})"
    limit("columns of an index", index, {32: "ok"}, {1000: "54011"})
    name = "SELECT 'ok' FROM tarn.create_snapshot(repeat('n', {}))".format
    limit("bytes in a snapshot's name", name, {255: "ok"}, {10**6: "42602|22023"})
    setting = "SELECT length(set_config('a.b', repeat('a', {} << 20), false)) >> 20".format
    limit("megabytes in a setting", setting, {15: 15}, {200: "54000"}, megabytes=1024)


def values() -> None:
    large = lambda n: f"INSERT INTO t VALUES ({text(n)}); SELECT length(body) >> 20 FROM t"
    table = "CREATE TABLE t (body text)"
    limit("megabytes in a value", large, {255: 255}, {2000: "54000"}, setup=table, **DEFAULT_MEMORY)
    case("a COPY line of 200 MB", sessions.copying(200 * MB), "200", table, **DEFAULT_MEMORY)
    case("a COPY line of 4 GB", sessions.copying(4096 * MB), "54000", table, **DEFAULT_MEMORY)
    case("a COPY line of 4 GB in 256MB", sessions.copying(4096 * MB), "53200", table)
    wide = lambda n: f"CREATE TABLE t AS SELECT {each(text(250) + ' c#', n)}"
    big = {"memory": "8GB", "megabytes": 8192, "seconds": 90}
    limit("values of 250 MB in a stored row", wide, {3: "ok"}, {13: "54000"}, **big)
    forms = {
        "elements of an array": (
            "SELECT cardinality(array_fill(1, ARRAY[{}]))",
            {11_000_000: 11_000_000},
            {2 * 10**9: "54000"},
        ),
        "digits": (
            "SELECT length(repeat('9', {})::numeric::text)",
            {131_072: 131_072},
            {10**8: "22003"},
        ),
        "nesting of JSON": (
            "SELECT jsonb_typeof((repeat('[', {0}) || repeat(']', {0}))::jsonb)",
            {256: "array"},
            {10**7: "54001"},
        ),
        "steps of a jsonpath": (
            "SELECT '1'::jsonb @? ('$' || repeat('.a', {}))::jsonpath",
            {120: "f"},
            {10**6: "54001", 10**8: "54000"},
        ),
        "labels of an ltree": (
            "CREATE EXTENSION IF NOT EXISTS ltree; SELECT nlevel(('a' || repeat('.a', {} - 1))::ltree)",
            {65535: "65535"},
            {10**7: "54000"},
        ),
        "parts of an ltxtquery": (
            "CREATE EXTENSION IF NOT EXISTS ltree; SELECT 'a'::ltree @ (repeat('!', {}) || 'a')::ltxtquery",
            {9998: "t"},
            {10**7: "54000"},
        ),
        "nesting of a regular expression": (
            "SELECT 'a' ~ (repeat('(', {0}) || 'a' || repeat(')', {0}))",
            {63: "t"},
            {100_000: "2201B"},
        ),
        "length of a regular expression": (
            "SELECT 'a' ~ repeat('a', {})",
            {99_000: "f"},
            {10**8: "2201B"},
        ),
        "length of a lexeme": (
            "SELECT length(repeat('a', {})::tsvector)",
            {2046: 1},
            {10**8: "54000"},
        ),
        "nesting of a tsquery": (
            "SELECT 'a'::tsvector @@ (repeat('!', {}) || 'a')::tsquery",
            {10**6: "t"},
            {10**8: "54000"},
        ),
        "length of a format pattern": (
            "SELECT trim(to_char(1, repeat('9', {})))",
            {10_000: 1},
            {10**8: "54000"},
        ),
    }
    for name, (form, below, above) in forms.items():
        limit(name, form.format, below, above)
    records = lambda n: f"SELECT {nest(n, 'ROW(', '1', ')')} IS NULL"
    limit("nesting of records", records, {64: "f"}, {1000: "54001"})


def memory() -> None:
    """With --memory 256MB, each is answered or refused in little more than its largest values."""
    refused, big = "53200|54000", text(250)
    roomy = {"megabytes": 1280, "seconds": 60}
    for name, sql in {
        "a result": f"SELECT {each(big, 30)}",
        "constants": "SELECT " + each("repeat('#', 100000000)", 30),
        "a subquery": f"SELECT count(*) FROM (SELECT {each(big, 30)} OFFSET 0) s",
        "copies": f"SELECT {each('b', 30)} FROM (SELECT {big} b OFFSET 0) s",
        "VALUES": f"VALUES ({each(big, 30)})",
        "a call": f"SELECT concat({each(big, 30)})",
        "an array": f"SELECT ARRAY[{each(big, 30)}] IS NULL",
        "a record": f"SELECT ROW({each(big, 30)}) IS NULL",
        "nested calls": f"SELECT {nest(30, f'left({big}, length(', big, '))')}",
        "functions in FROM": f"SELECT 1 FROM abs(0) t (n), {each(f'LATERAL string_to_table({text(100)}, chr(44 + t.n)) t#', 60)}",
        "aggregates": f"SELECT {each(f'max({big} || #)', 30)}",
    }.items():
        case(f"many large values in {name}", sql, refused, **roomy)
    recursive = "CREATE FUNCTION f(t text) RETURNS text LANGUAGE sql AS 'SELECT f(t)'"
    case("a large value in a recursion", f"SELECT f({text(50)})", refused, recursive, **roomy)

    array = "('[' || repeat('1,', 120000000) || '1]')"
    members = """('{' || repeat('"a":1,', 40000000) || '"a":1}')"""
    for sql, expected in {
        f"SELECT count(*) FROM json_array_elements({array}::json)": "120000001",
        f"SELECT json_array_length({array}::json)": "120000001",
        f"SELECT {array}::json -> -1": "1",
        f"SELECT count(*) FROM json_each({members}::json)": "40000001",
        f"SELECT a FROM json_to_record({members}::json) r (a int)": "1",
        f"SELECT jsonb_array_length({array}::jsonb)": "54000",
        f"SELECT count(*) FROM string_to_table({array}, ',')": "54000",
        f"SELECT count(*) FROM regexp_split_to_table({array}, ',')": "54000",
        f"SELECT length(substring({array} FROM '1.*'))": "240000002",
    }.items():
        case(f"240 MB: {sql.replace(array, '..').replace(members, '..')}", sql, expected, **roomy)

    numbers = "CREATE TABLE t {} AS SELECT generate_series(1, 60000) n"
    wide = "lpad(n::text, 200000)"
    queries = {
        "max": ("SELECT length(max(lpad(n::text, 1000000))) FROM t", "1000000"),
        "a filter": (f"SELECT count(*) FROM t WHERE {wide} LIKE '%99'", "600"),
        "a top row": (f"SELECT n FROM t ORDER BY {wide} DESC LIMIT 1", "60000"),
        "a key": ("SELECT count(DISTINCT lpad((n % 3)::text, 100000)) FROM t", "3"),
        "a join": (
            (
                "SELECT sum(length(upper(b))) / 100000 FROM t"
                " JOIN (SELECT 0 k, repeat('a', 100000) b OFFSET 0) s ON k = n % 1"
            ),
            "60000",
        ),
        "many columns": (
            f"SELECT length(greatest({each('max(lpad(n::text, 3000) || #)', 100)})) > 0 FROM t",
            "t",
        ),
    }
    for kind, method in [("rows", ""), ("the lake", "USING lake")]:
        setup = numbers.format(method)
        for name, (sql, expected) in queries.items():
            case(f"wide batches of {kind} for {name}", sql, expected, setup, seconds=120)
    for name, value in [("distinct", "lpad(n::text, 200000)"), ("repeated", "repeat('a', 200000)")]:
        setup = f"CREATE TABLE t USING lake AS SELECT {value} b FROM generate_series(1, 15000) n"
        for mode in ["on", "off"]:
            sql = f"SET tarn.accelerate = {mode}; SET tarn.accelerate_min_rows = 0;"
            sql += "SELECT sum(length(upper(b))) / 200000 FROM t"
            case(f"wide {name} lake values, bulk {mode}", sql, "15000", setup, seconds=60)
    for sql in [
        "SELECT count(pg_export_snapshot()) FROM generate_series(1, 20000000)",
        "SELECT to_json(repeat(chr(1), 200000000))",
        "SELECT jsonb_path_query_array(to_jsonb(repeat('a', 1000000)), ('$[' || repeat('0,', 5000) || '0]')::jsonpath)",
    ]:
        case(f"growth: {sql[7:40]}", sql, refused, **roomy)
    lazy = "SELECT substring(repeat('a', 10000) FROM '^(a+?)*$')"
    case("a group with many rounds", lazy, "a")
    greedy = "SELECT length(substring(repeat('a', 35000000) || 'x' FROM '(.*)x'))"
    case("a group with many ends", greedy, "35000000")
    case("a name of many parts", "SELECT repeat('a.', 100000000)::regclass", "42602|42601")
    warnings = "SELECT count(pg_advisory_unlock(1)) FROM generate_series(1, 10000000)"
    # Each is sent as it is raised, and the client takes most of the time.
    case("ten million warnings", warnings, "10000000", seconds=150)


def hoarding() -> None:
    held = "DECLARE c# CURSOR WITH HOLD FOR SELECT repeat('a', 100) FROM generate_series(1, {})"
    for name, statement in {
        "small held cursors": held.format(300),
        "large prepared statements": f"PREPARE p# AS SELECT 1 IN ({each('1000', 22_000)})",
        "prepared constants": "PREPARE p# AS SELECT repeat('a', 10000000)",
        "small prepared statements": "PREPARE p# AS SELECT #",
        "advisory locks": "SELECT count(pg_advisory_lock(#, n)) FROM generate_series(1, 3000) n",
        "savepoints": "SAVEPOINT s; SET a.b = '#'; " * 100,
    }.items():
        case(f"hoarding {name}", sessions.hoarding(statement), "53200, then ok", VICTIM, seconds=60)
    large = sessions.hoarding(held.format(50_000))
    limited = VICTIM + ";; ALTER ROLE guest SET temp_file_limit = '1GB'"
    case("hoarding large held cursors", large, "53400, then ok", limited, seconds=60)
    many = sessions.hoarding(held.format(3000), sessions=100)
    case("hoarding in 100 sessions", many, "53200, then ok", VICTIM, seconds=60)
    small = sessions.hoarding("PREPARE p# AS SELECT repeat('a', 20000)", sessions=300)
    case("hoarding in 300 sessions", small, "53200, then ok", VICTIM, megabytes=1280, seconds=60)
    settings = sessions.hoarding("SELECT set_config('a.b#', repeat('a', 100000), false)")
    case("hoarding settings", settings, "54000, then ok", VICTIM)
    wide = f"CREATE TABLE u (id int PRIMARY KEY, {each('column# int', 30)})"
    query = f"SELECT {each('u.column# AS u_column#', 30)} FROM u WHERE u.id = $1"
    pool = sessions.pooling([f"PREPARE p{n} AS {query}" for n in range(100)], 400)
    case("a pool of 400 with 100 statements each", pool, "ok", wide, **DEFAULT_MEMORY)
    shapes = [
        f"SELECT id AS x{n // 2} FROM u WHERE id = 1 ORDER BY {each('id', 600)}" for n in range(512)
    ]
    case("a pool with large reused plans", sessions.pooling(shapes, 5), "ok", wide, seconds=60)
    case("sessions, 490", sessions.connecting(490), "all, then 1", VICTIM, megabytes=1536)
    case("sessions, 900", sessions.connecting(900), "refused, then 1", VICTIM, megabytes=1536)


def cancelling() -> None:
    table = "CREATE TABLE t AS SELECT n a, n b FROM generate_series(1, 2000) n;; ANALYZE"
    pairs = each("a = # AND b = #", 50_000, " OR ")
    for name, sql in {
        "a counted pattern": "SELECT repeat('a', 5000000) ~ '(a{1,200}){1,200}b'",
        "its matches": "SELECT regexp_count(repeat('a', 5000000), '(a{1,200}){1,200}b')",
        "a back reference": r"SELECT repeat('a', 100000) ~ '^(a*)*(a*)*\1\2b'",
        "a look-behind": "SELECT repeat('a', 1000000) ~ '(?<=a*)b'",
        "SIMILAR TO": "SELECT repeat('a', 5000000) SIMILAR TO '%(a{1,200}){1,200}b'",
        "LIKE": "SELECT repeat('a', 5000000) LIKE '%' || repeat('_', 2000000) || 'b%'",
        "LIKE ANY": "SELECT repeat('a', 5000000) LIKE ANY (array_fill('%b%'::text, '{1000000}'))",
        "ORed pairs": f"SELECT count(*) FROM t WHERE {pairs}",
        "ORed pairs in a join": f"SELECT count(*) FROM t JOIN t u (c, d) ON a = c AND ({pairs})",
        "ANDed terms": f"SELECT count(*) FROM t WHERE {each('a + # <> b', 50_000, ' AND ')}",
        "ANDed equalities": "SELECT count(*) FROM t, t u (c, d) WHERE "
        + each("a + # = c", 50_000, " AND "),
        "many subqueries": f"SELECT 1 FROM t WHERE {each('EXISTS (SELECT WHERE a = #)', 20_000, ' AND ')}",
        "many branches": each("SELECT a FROM t WHERE b = #", 2500, " UNION ALL "),
        "many joins": f"SELECT count(*) FROM t {each('JOIN t t# ON t#.a = t.a', 900, ' ')}",
        "slow calls": f"SELECT {each(f'md5({text(20)})', 1000)}",
        "slow constants": "SELECT " + each("md5(repeat('#', 5000000))", 1000),
        "a sort with ties": "SELECT count(*) FROM (SELECT 1 FROM generate_series(1, 300) n, "
        "repeat('a', 2000000) p ORDER BY p, md5(n::text) OFFSET 0) s",
        "factorial": "SELECT length(factorial(32177)::text) FROM generate_series(1, 1000)",
        "a root": "SELECT sqrt(repeat('9', 131000)::numeric + n) FROM generate_series(1, 1000) n",
        "a power": "SELECT (1.0000001 + n * 1e-1000) ^ 1234567.5 FROM generate_series(1, 100000) n",
        "a logarithm": "SELECT ln(repeat('9', 131000)::numeric + n + 1e-1000) FROM generate_series(1, 1000) n",
        "a gcd": "SELECT gcd(3::numeric ^ 270000, 7::numeric ^ 150000 + n) FROM generate_series(1, 1000) n",
        "a window frame": "SELECT count(m) FROM (SELECT sum(n::float8) OVER (ROWS BETWEEN CURRENT ROW"
        " AND UNBOUNDED FOLLOWING) m FROM generate_series(1, 200000) n) s",
        "an endless recursion": "WITH RECURSIVE r AS (SELECT 1 UNION ALL TABLE r) SELECT count(*) FROM r",
        "JSON containment": "SELECT d @> d FROM (SELECT jsonb_agg(ARRAY[n]) d FROM generate_series(1, 50000) n) s",
    }.items():
        # A long text may still be in the parser at the first time-out.
        for timeout in (0.3, 3) if len(sql) > 10_000 else (0.3,):
            work = sessions.stopping(sql, timeout)
            case(f"cancelling {name} after {timeout} s", work, "in time", table, **DEFAULT_MEMORY)


def files() -> None:
    def reading(function: str, line: str) -> Callable[[Server], str]:
        def work(server: Server) -> str:
            path = f"{server.folder.name}/file"
            connection = server.connect()
            connection.execute(f"COPY (SELECT {line}) TO '{path}' (DELIMITER '|')")
            return answer(connection, f"SELECT count(*) FROM {function}('{path}')")

        return work

    for size, expected in {31: "1", 200: "54000"}.items():
        record = f"""'{{"a": "' || {text(size)} || '"}}'"""
        case(
            f"a record of JSON, {size} MB", reading("read_json", record), expected, **DEFAULT_MEMORY
        )
        record = f"'1,' || {text(size)}"
        case(f"a record of CSV, {size} MB", reading("read_csv", record), expected, **DEFAULT_MEMORY)
    for count, expected in {1600: "1", 1_000_000: "54011"}.items():
        record = f"repeat('1,', {count - 1}) || '1'"
        case(f"a record of CSV, {count:,} fields", reading("read_csv", record), expected)


for topic in (nesting, statements, values, memory, hoarding, cancelling, files):
    topic()
