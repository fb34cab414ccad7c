// pg-boss, a job queue: partitioned tables, PL/pgSQL and SKIP LOCKED.

import assert from "node:assert/strict";
import { argv } from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import { PgBoss } from "pg-boss";

const boss = new PgBoss({ connectionString: argv[2], max: 4, useListenNotify: true });
const errors = [];
boss.on("error", (error) => errors.push(error));
await boss.start();

// One queue has a partition of its own, and the others share the default one.
await boss.createQueue("failures");
await boss.createQueue("mail", { partition: true, notify: true, retryLimit: 1, deadLetter: "failures" });
await boss.createQueue("reports", { policy: "short" });

async function finished(queue, id) {
  for (let attempt = 0; attempt < 400; attempt++) {
    const job = await boss.getJobById(queue, id);
    if (job.state === "completed") return job;
    await sleep(50);
  }
  assert.fail(`job ${id} did not finish`);
}

// The worker polls too seldom for anything but a notification to wake it in time.
const seldom = { pollingIntervalSeconds: 60, notifyPollingIntervalSeconds: 60 };
await boss.work("mail", seldom, async ([job]) => ({ sent: job.data.to }));
await sleep(1000);
assert.deepEqual((await finished("mail", await boss.send("mail", { to: "ann" }))).output, { sent: "ann" });
await boss.offWork("mail");

// Workers that fetch at once never get the same job.
await boss.insert("mail", Array.from({ length: 40 }, (_, number) => ({ data: { number } })));
const batches = await Promise.all(Array.from({ length: 4 }, () => boss.fetch("mail", { batchSize: 10 })));
const ids = batches.flat().map((job) => job.id);
assert.equal(new Set(ids).size, 40);
await boss.complete("mail", ids.slice(1));

// A job that has used up its retries goes to another queue.
await boss.fail("mail", ids[0]);
assert.equal((await boss.fetch("mail"))[0].id, ids[0]);
await boss.fail("mail", ids[0]);
assert.equal((await boss.fetch("failures")).length, 1);

// A partial unique index keeps a short queue short.
assert.notEqual(await boss.send("reports"), null);
assert.equal(await boss.send("reports"), null);

await boss.supervise();
await boss.deleteQueue("mail");
assert.deepEqual((await boss.getQueues(["mail", "reports"])).map((queue) => queue.name), ["reports"]);
await boss.stop();
assert.deepEqual(errors, []);
