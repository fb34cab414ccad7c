// drizzle-kit: it pushes a schema, finds nothing to do the second time, and reads the schema back.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import process from "node:process";

const modules = path.join(import.meta.dirname, "node_modules");
const folder = fs.mkdtempSync(path.join(os.tmpdir(), "drizzle-"));
process.on("exit", () => fs.rmSync(folder, { recursive: true }));
fs.symlinkSync(modules, path.join(folder, "node_modules"));

function kit(...words) {
  const command = [...words, "--dialect=postgresql", `--url=${process.argv[2]}`];
  const program = path.join(modules, "drizzle-kit/bin.cjs");
  return execFileSync(process.execPath, [program, ...command], { cwd: folder, encoding: "utf8" });
}

function push(moreColumns, moreRigs = "") {
  fs.writeFileSync(
    path.join(folder, "schema.ts"),
    `import * as p from "drizzle-orm/pg-core";
     export const rig = p.pgEnum("rig", ["sloop", ${moreRigs} "ketch"]);
     export const ports = p.pgTable("ports", {
       id: p.serial().primaryKey(),
       name: p.varchar({ length: 20 }).notNull().unique(),
       ${moreColumns}
     });
     export const boats = p.pgTable("boats", {
       id: p.integer().primaryKey().generatedAlwaysAsIdentity(),
       port: p.integer().references(() => ports.id, { onDelete: "cascade" }),
       rig: rig().default("sloop"),
       seen: p.timestamp({ withTimezone: true }).defaultNow(),
     }, (boat) => [p.index("by_port").on(boat.port)]);`,
  );
  return kit("push", "--schema=schema.ts");
}

assert.match(push(""), /Changes applied/);
assert.match(push(""), /No changes detected/);
assert.match(push("depth: p.integer().default(7),"), /Changes applied/);
assert.match(push("depth: p.integer().default(7),"), /No changes detected/);
assert.match(push("depth: p.integer().default(7),", '"cutter",'), /Changes applied/);
assert.match(push("depth: p.integer().default(7),", '"cutter",'), /No changes detected/);

kit("pull", "--out=pulled");
const pulled = fs.readFileSync(path.join(folder, "pulled/schema.ts"), "utf8");
assert.deepEqual(pulled.match(/pgTable\("\w+"/g).sort(), ['pgTable("boats"', 'pgTable("ports"']);
assert.match(pulled, /pgEnum\("rig", \['sloop', 'cutter', 'ketch'\]\)/);
assert.match(pulled, /depth: integer\(\)\.default\(7\)/);
assert.match(pulled, /index\("by_port"\)\.using\("btree", table\.port\.asc\(\)\.nullsLast\(\)\.op\("int4_ops"\)\)/);
assert.match(pulled, /\.onDelete\("cascade"\)/);
