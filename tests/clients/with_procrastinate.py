"""Procrastinate: a job queue whose logic is PL/pgSQL, and whose idle workers wake by NOTIFY."""

import asyncio
import contextlib
import logging
import sys

import procrastinate

# The worker would log the planned failure.
logging.disable(logging.ERROR)
app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=sys.argv[1]))
results: asyncio.Queue[int] = asyncio.Queue()


@app.task(name="add")
async def add(a, b):
    await results.put(a + b)


@app.task(name="fail", retry=1)
async def fail():
    raise RuntimeError("as planned")


async def until(query, expected):
    """Waits for a query to give the rows expected."""
    while await app.connector.execute_query_all_async(query) != expected:
        await asyncio.sleep(0.05)


async def main():
    await app.schema_manager.apply_schema_async()
    await add.configure(queueing_lock="once").defer_async(a=1, b=2)
    with contextlib.suppress(procrastinate.exceptions.AlreadyEnqueued):
        await add.configure(queueing_lock="once").defer_async(a=0, b=0)
        raise AssertionError("a second job took the same queueing lock")

    # The worker polls too seldom to find a job without a notification.
    work = app.run_worker_async(fetch_job_polling_interval=3600, install_signal_handlers=False)
    worker = asyncio.create_task(work)
    assert await results.get() == 3
    listeners = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'LISTEN%%'"
    await until(listeners, [{"count": 1}])
    await until("SELECT status::text FROM procrastinate_jobs", [{"status": "succeeded"}])
    await add.configure(lock="sums").defer_async(a=20, b=22)
    assert await results.get() == 42

    await fail.defer_async()
    await until(
        "SELECT status::text, attempts FROM procrastinate_jobs ORDER BY id",
        [{"status": "succeeded", "attempts": 1}] * 2 + [{"status": "failed", "attempts": 2}],
    )
    events = await app.connector.execute_query_all_async(
        "SELECT type::text FROM procrastinate_events WHERE job_id = 1 ORDER BY id"
    )
    assert [event["type"] for event in events] == ["deferred", "started", "succeeded"]

    worker.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await worker


async def within_time():
    async with app.open_async(), asyncio.timeout(60):
        await main()


asyncio.run(within_time())
