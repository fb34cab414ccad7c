// node-postgres: untyped text parameters, named statements and a pool.

import assert from "node:assert/strict";
import { argv } from "node:process";
import pg from "pg";

const pool = new pg.Pool({ connectionString: argv[2], max: 4 });
await pool.query(`CREATE TABLE t (
  id serial PRIMARY KEY, price numeric(6, 2), at timestamptz, tags text[], doc jsonb, raw bytea)`);

const row = {
  id: 1,
  price: "2.50",
  at: new Date("2026-01-02T03:04:05.678+02:00"),
  tags: ["a,b", '"', null],
  doc: { depth: [1, { 湖: true }] },
  raw: null,
};
const insert = { name: "add", text: "INSERT INTO t VALUES (DEFAULT, $1, $2, $3, $4, $5) RETURNING *" };
const values = Object.values(row).slice(1);
assert.deepEqual((await pool.query(insert, values)).rows, [row]);
await Promise.all(Array.from({ length: 20 }, () => pool.query(insert, values)));

const some = await pool.query("SELECT id FROM t WHERE id = ANY ($1) ORDER BY id LIMIT $2", [[9, 3, 5], 2]);
assert.deepEqual(some.rows, [{ id: 3 }, { id: 5 }]);

const client = await pool.connect();
await client.query("BEGIN");
assert.equal((await client.query("DELETE FROM t WHERE id > $1", [1])).rowCount, 20);
await assert.rejects(client.query("INSERT INTO t VALUES (1)"), { code: "23505", constraint: "t_pkey" });
assert.equal((await client.query("COMMIT")).command, "ROLLBACK");
client.release();

const results = await pool.query("SELECT count(*) FROM t; DROP TABLE t");
assert.deepEqual(results.map((it) => [it.command, it.rows]), [["SELECT", [{ count: "21" }]], ["DROP", []]]);
await pool.end();
