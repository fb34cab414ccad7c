"""asyncpg: binary values throughout, type discovery, portals, binary COPY and a pool."""

import asyncio
import datetime as dt
import sys
from decimal import Decimal

import asyncpg


async def main():
    async with asyncpg.create_pool(sys.argv[1], min_size=1, max_size=4) as pool:
        await pool.execute(
            "CREATE TABLE t (n integer PRIMARY KEY, price numeric, at timestamptz, tags integer[])"
        )
        start = dt.datetime(2026, 1, 1, tzinfo=dt.UTC)
        rows = [(n, Decimal(n) / 4, start + dt.timedelta(n), [n, -n]) for n in range(300)]
        await pool.executemany("INSERT INTO t VALUES ($1, $2, $3, $4)", rows[:100])

        async with pool.acquire() as db:
            assert await db.copy_records_to_table("t", records=rows[100:]) == "COPY 200"
            statement = await db.prepare("SELECT price FROM t WHERE n = ANY ($1) LIMIT $2")
            assert [it.name for it in statement.get_parameters()] == ["int4[]", "int8"]
            assert [it.type.name for it in statement.get_attributes()] == ["numeric"]
            assert await statement.fetchval([6], 1) == Decimal("1.5")

            async with db.transaction(isolation="repeatable_read", readonly=True):
                cursor = db.cursor("SELECT * FROM t ORDER BY n", prefetch=7)
                assert [tuple(row) async for row in cursor] == rows

            try:
                await db.fetchval("SELECT pg_sleep(600)", timeout=0.05)
                raise AssertionError("the statement should be cancelled")
            except TimeoutError:
                assert await db.fetchval("SELECT 1") == 1
            await db.execute("SELECT pg_advisory_lock(1)")

        assert await pool.fetchval("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == 0
        add = "UPDATE t SET price = price + 1 WHERE n = 0"
        await asyncio.gather(*(pool.execute(add) for _ in range(40)))
        assert await pool.fetchval("SELECT price FROM t WHERE n = 0") == 40

        # A cached statement is prepared again after a migration.
        async with pool.acquire() as db:
            assert len(await db.fetchrow("SELECT * FROM t WHERE n = $1", 1)) == 4
            await pool.execute("ALTER TABLE t ADD COLUMN note text")
            assert len(await db.fetchrow("SELECT * FROM t WHERE n = $1", 1)) == 5

        try:
            await pool.execute("SELECT 1, , 2")
            raise AssertionError("the statement should be refused")
        except asyncpg.PostgresSyntaxError as error:
            assert error.position == "11"


asyncio.run(main())
