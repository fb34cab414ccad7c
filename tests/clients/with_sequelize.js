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
const Boat = db.define("boat", { length: { type: DataTypes.FLOAT, defaultValue: 2 } });
Port.hasMany(Boat, { onDelete: "CASCADE" });

for (let run = 0; run < 3; run++) {
  await db.sync({ alter: true });
}
await Port.create({ name: "Århus", boats: [{}] }, { include: Boat });
const found = await Port.findOne({ where: { name: { [Op.iLike]: "år%" } }, include: Boat });
assert.equal(found.boats[0].length, 2);
await assert.rejects(Port.create({ name: "Århus" }), UniqueConstraintError);
assert.deepEqual((await db.getQueryInterface().showAllTables()).sort(), ["boats", "ports"]);
await db.close();
