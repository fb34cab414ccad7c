// Sequelize: it alters tables to match its models, again and again.

import assert from "node:assert/strict";
import process from "node:process";

import { DataTypes, Op, Sequelize, UniqueConstraintError } from "sequelize";

const db = new Sequelize(process.argv[2], { logging: false });
const Port = db.define(
  "port",
  { name: DataTypes.STRING(20) },
  { indexes: [{ unique: true, fields: ["name"], concurrently: true }] },
);
const Boat = db.define("boat", {
  length: { type: DataTypes.FLOAT, defaultValue: 2 },
  // Sequelize makes the enum's type in a DO, with a handler for the case that it exists.
  rig: DataTypes.ENUM("sloop", "ketch"),
});
Port.hasMany(Boat, { onDelete: "CASCADE" });

for (let run = 0; run < 3; run++) {
  await db.sync({ alter: true });
}
await Port.create({ name: "Århus", boats: [{ rig: "ketch" }] }, { include: Boat });
const found = await Port.findOne({ where: { name: { [Op.iLike]: "år%" } }, include: Boat });
assert.equal(found.boats[0].length, 2);
assert.equal(found.boats[0].rig, "ketch");

// This inserts through a PL/pgSQL function in pg_temp, which catches a duplicate key.
const [made, isNew] = await Port.findOrCreate({ where: { name: "Bergen" } });
const [again, isNewAgain] = await Port.findOrCreate({ where: { name: "Bergen" } });
assert.deepEqual([isNew, isNewAgain, again.id], [true, false, made.id]);
const duplicate = { where: { id: 100 }, defaults: { name: "Bergen" } };
await assert.rejects(Port.findOrCreate(duplicate), UniqueConstraintError);

await assert.rejects(Port.create({ name: "Århus" }), UniqueConstraintError);
assert.deepEqual((await db.getQueryInterface().showAllTables()).sort(), ["boats", "ports"]);
await db.close();
