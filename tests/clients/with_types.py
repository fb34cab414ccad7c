"""Enums, domains and composite types through psycopg and asyncpg, in text and in binary."""

import asyncio
import enum
import sys

import asyncpg
import psycopg
from psycopg.types.composite import CompositeInfo, register_composite
from psycopg.types.enum import EnumInfo, register_enum

Mood = enum.Enum("Mood", ["sad", "happy"])

with psycopg.connect(sys.argv[1], autocommit=True) as db:
    db.execute("""
        CREATE TYPE mood AS ENUM ('sad', 'happy');
        CREATE DOMAIN age AS integer CHECK (VALUE >= 0);
        CREATE TYPE visit AS (note text, moods mood[], days integer);
        CREATE TYPE guest AS (age age, visit visit);
        CREATE TABLE people (mood mood, age age, visits visit[], guest guest)""")
    register_enum(EnumInfo.fetch(db, "mood"), db, Mood)
    info = CompositeInfo.fetch(db, "visit")
    register_composite(info, db)
    visit = info.python_type('a "b", c', [Mood.happy], None)
    for mark, binary in [("%t", False), ("%b", True)]:
        insert = f"INSERT INTO people VALUES ({mark}, {mark}, {mark}) RETURNING mood, age, visits"
        row = db.execute(insert, [Mood.sad, 3, [visit]], binary=binary).fetchone()
        assert row == (Mood.sad, 3, [visit]), row
    try:
        db.execute("UPDATE people SET age = %s", [-1])
        raise AssertionError("the domain should refuse it")
    except psycopg.errors.CheckViolation as error:
        assert error.diag.constraint_name == "age_check"

    with db.cursor().copy("COPY people TO STDOUT (FORMAT binary)") as copy:
        data = b"".join(copy)
    with db.cursor().copy("COPY people FROM STDIN (FORMAT binary)") as copy:
        copy.write(data)
    assert db.execute("SELECT DISTINCT visits FROM people").fetchall() == [([visit],)]


async def main():
    db = await asyncpg.connect(sys.argv[1])
    other = await asyncpg.connect(sys.argv[1])
    insert = "INSERT INTO people (mood, age, guest) VALUES ($1, $2, $3) RETURNING *"
    row = await db.fetchrow(insert, "happy", 7, (8, ("n", ["sad"], 2)))
    assert (row["mood"], row["age"], row["guest"]["age"]) == ("happy", 7, 8)
    assert dict(row["guest"]["visit"]) == {"note": "n", "moods": ["sad"], "days": 2}

    # The cached statement must know a label that is newer than it.
    await other.execute("ALTER TYPE mood ADD VALUE 'ok' AFTER 'sad'")
    assert (await db.fetchrow(insert, "ok", 1, None))["mood"] == "ok"
    person = await db.fetchval("SELECT p FROM people p WHERE mood = ANY ($1)", ["ok"])
    assert (person["mood"], person["age"]) == ("ok", 1)
    await db.close()
    await other.close()


asyncio.run(main())
