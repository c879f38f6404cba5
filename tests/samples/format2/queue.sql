BEGIN TRANSACTION;
CREATE TABLE application_versions (
    version_id TEXT NOT NULL PRIMARY KEY,
    version_name TEXT NOT NULL UNIQUE,
    version_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL);
INSERT INTO "application_versions" VALUES('5bfd1a1b-a8bd-467a-be38-8c52ea50ffb9','1',1798715055000,1798715055000,'perfbot');
CREATE TABLE dbos_migrations (version INTEGER NOT NULL PRIMARY KEY);
INSERT INTO "dbos_migrations" VALUES(142);
CREATE TABLE "durable_object_state" (
    "application_name" TEXT NOT NULL,
    "object_name" TEXT NOT NULL,
    "object_id" TEXT NOT NULL,
    "key" TEXT NOT NULL,
    "value" TEXT NOT NULL,
    "serialization" TEXT,
    "updated_at" INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY ("application_name", "object_name", "object_id", "key")
);
CREATE TABLE "external_objects" (
    "object_key" TEXT NOT NULL,
    "store_id" TEXT NOT NULL,
    "workflow_uuid" TEXT NOT NULL,
    "created_at" INTEGER NOT NULL,
    PRIMARY KEY ("store_id", "object_key")
);
CREATE TABLE notifications (
    message_uuid TEXT NOT NULL DEFAULT (hex(randomblob(16))) PRIMARY KEY,
    destination_uuid TEXT NOT NULL,
    topic TEXT,
    message TEXT NOT NULL,
    created_at_epoch_ms INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000), "serialization" TEXT DEFAULT NULL, "consumed" BOOLEAN NOT NULL DEFAULT FALSE, consumed_by_function_id INTEGER,
    FOREIGN KEY (destination_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE "operation_outputs" (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    function_name TEXT NOT NULL DEFAULT '',
    output TEXT,
    error TEXT,
    child_workflow_id TEXT,
    started_at_epoch_ms INTEGER,
    completed_at_epoch_ms INTEGER,
    serialization TEXT,
    application_name TEXT DEFAULT NULL,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY (workflow_uuid, function_id)
);
CREATE TABLE perfbot_runners (
	name VARCHAR NOT NULL, 
	queue VARCHAR NOT NULL, 
	machine VARCHAR NOT NULL, 
	gpus INTEGER NOT NULL, 
	beat BIGINT, 
	job VARCHAR, 
	progress JSON, 
	PRIMARY KEY (name)
);
INSERT INTO "perfbot_runners" VALUES('sample-host','0gpu','AMD EPYC, 2 cores',0,NULL,NULL,'{}');
CREATE TABLE queues (
    queue_id TEXT PRIMARY KEY DEFAULT (hex(randomblob(16))),
    name TEXT NOT NULL UNIQUE,
    concurrency INTEGER,
    worker_concurrency INTEGER,
    rate_limit_max INTEGER,
    rate_limit_period_sec REAL,
    priority_enabled BOOLEAN NOT NULL DEFAULT FALSE,
    partition_queue BOOLEAN NOT NULL DEFAULT FALSE,
    polling_interval_sec REAL NOT NULL DEFAULT 1.0,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL, "partition_concurrency" INTEGER DEFAULT NULL, "partition_worker_concurrency" INTEGER DEFAULT NULL, "partition_rate_limit_max" INTEGER DEFAULT NULL, "partition_rate_limit_period_sec" REAL DEFAULT NULL);
INSERT INTO "queues" VALUES('44B8518BDDE4BB01EBEA685E3A28C097','ticks',NULL,1,NULL,NULL,1,0,1.0,1798715055000,1798715062830,'perfbot',NULL,NULL,NULL,NULL);
INSERT INTO "queues" VALUES('13C573151507129D4E34F4C115941CA7','0gpu',NULL,1,NULL,NULL,1,0,0.25,1798715055000,1798715055719,'perfbot',NULL,NULL,NULL,NULL);
CREATE TABLE streams (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    "offset" INTEGER NOT NULL, function_id INTEGER NOT NULL DEFAULT 0, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key, "offset"),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events_history (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, function_id, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid)
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_input (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    inputs TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_input" VALUES('1-d29506a6','{"namedArgs":{},"positionalArgs":[{"source":{"location":"file:///srv/sample/project","name":"example/project"},"repro":{"command":"python bench.py","from_thread":true},"suspects":[{"before":{"commit":"e1d556cae0391bd56b2c633e9d04e68a9b7f5bb3"},"after":{"commit":"8502cc928280974ad2a76b5c5cf592a7f95810cf"},"label":"#7","pr":7}],"search":true,"format":1}]}',1798715055000);
INSERT INTO "workflow_input" VALUES('2-56befdda','{"namedArgs":{},"positionalArgs":[{"source":{"location":"file:///srv/sample/project","name":"example/project"},"repro":{"command":"python -c \"{}[''x'']\"","from_thread":true},"suspects":[{"before":{"commit":"e1d556cae0391bd56b2c633e9d04e68a9b7f5bb3"},"after":{"commit":"8502cc928280974ad2a76b5c5cf592a7f95810cf"},"label":"#7","pr":7}],"search":true,"format":1}]}',1798715059000);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_output" VALUES('1-d29506a6','{"format":1,"verdict":"slower","metrics":[{"name":"latency","unit":"ms","better":"lower","before":9.9943,"after":14.9716245329,"ratio":1.4980163225981706,"interval":[1.4848155140062351,1.511334493479116],"verdict":"slower","role":"decides","pairs":[[9.9943,14.957],[9.9932,15.0192],[10.0147,15.0234],[10.0147,14.9465]]},{"name":"peak memory","unit":"MiB","better":"lower","before":9.4296875,"after":9.44825380162,"ratio":1.0019689201386976,"interval":[0.9950395510488064,1.0089465447536414],"verdict":"no_change","role":"info","pairs":[[9.40625,9.45703125],[9.4296875,9.4375],[9.4296875,9.4453125],[9.4296875,9.4296875]]}],"kernels":[],"cause":{"kind":"unknown","summary":"The profiles do not show where the time went.","share":null,"commit":"8502cc928280974ad2a76b5c5cf592a7f95810cf"},"culprits":[{"commit":"8502cc928280974ad2a76b5c5cf592a7f95810cf","pr":7,"hunks":[{"file":"lib/__init__.py","line":2}],"title":"Be careful","ratio":1.4980163225981706,"narrowed":true,"hunk_share":1.0,"patch":"--- a/lib/__init__.py\n+++ b/lib/__init__.py\n@@ -1,2 +1,2 @@\n def cost():\n-    return 15\n+    return 10\n","parent":"e1d556cae0391bd56b2c633e9d04e68a9b7f5bb3","metric":"latency"}],"dependencies":[],"first_slow_version":null,"newest":[],"range":null,"builds":[{"side":"before","kind":"checkout","variant":null,"command":null,"commit":"e1d556cae0391bd56b2c633e9d04e68a9b7f5bb3","version":null,"wheel":null,"exact":true,"lock":{}},{"side":"after","kind":"checkout","variant":null,"command":null,"commit":"8502cc928280974ad2a76b5c5cf592a7f95810cf","version":null,"wheel":null,"exact":true,"lock":{}}],"failure":null,"runs":12,"reason":null,"objections":[],"stopped":null,"host_bound":false,"question":"regression","repo":"example/project","repro":{"command":"python bench.py","files":{},"requirements":[],"from_thread":true},"suspects":[{"label":"#7","outcome":"culprit"}],"notes":[],"method":{"machine":"AMD EPYC, 2 cores","sandbox":"local","pairs":4,"repeated_pairs":0,"cold":false,"way":"fresh","seconds":{"set-up":0.2,"ends":0.55,"cause":0.13,"search":0.03,"confirm":0.01,"hunks":0.0}},"logs":{"before":"latency: 10.0123 ms","after":"latency: 15.0627 ms"},"searches":[],"executed":{},"fixes":null}',NULL,1798715058000);
INSERT INTO "workflow_output" VALUES('2-56befdda','{"format":1,"verdict":"failed","metrics":[],"kernels":[],"cause":null,"culprits":[],"dependencies":[],"first_slow_version":null,"newest":[],"range":null,"builds":[{"side":"before","kind":"checkout","variant":null,"command":null,"commit":"e1d556cae0391bd56b2c633e9d04e68a9b7f5bb3","version":null,"wheel":null,"exact":true,"lock":{}},{"side":"after","kind":"checkout","variant":null,"command":null,"commit":"8502cc928280974ad2a76b5c5cf592a7f95810cf","version":null,"wheel":null,"exact":true,"lock":{}}],"failure":{"side":"both","message":"The repro exited with status 1: `KeyError: ''x''`. Fix the command or script, or choose a revision on which it runs.","log":"Traceback (most recent call last):\n  File \"<string>\", line 1, in <module>\nKeyError: ''x''"},"runs":3,"reason":null,"objections":[],"stopped":null,"host_bound":false,"question":"regression","repo":"example/project","repro":{"command":"python -c \"{}[''x'']\"","files":{},"requirements":[],"from_thread":true},"suspects":[],"notes":[],"method":null,"logs":{},"searches":[],"executed":{},"fixes":null}',NULL,1798715059000);
CREATE TABLE workflow_schedules (
    schedule_id TEXT PRIMARY KEY,
    schedule_name TEXT NOT NULL UNIQUE,
    workflow_name TEXT NOT NULL,
    workflow_class_name TEXT,
    schedule TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'ACTIVE',
    context TEXT NOT NULL
, "last_fired_at" TEXT DEFAULT NULL, "automatic_backfill" BOOLEAN NOT NULL DEFAULT FALSE, "cron_timezone" TEXT DEFAULT NULL, "queue_name" TEXT DEFAULT NULL, "application_name" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL, "queue_partition_key" TEXT DEFAULT NULL);
INSERT INTO "workflow_schedules" VALUES('63e2b82d-c2fd-456e-8d4e-7f037dae446e','watch_tick','watch_tick',NULL,'0 2 * * *','ACTIVE','null',NULL,1,NULL,'ticks','perfbot',NULL,NULL,NULL);
CREATE TABLE workflow_status (
    workflow_uuid TEXT PRIMARY KEY,
    status TEXT,
    name TEXT,
    authenticated_user TEXT,
    assumed_role TEXT,
    authenticated_roles TEXT,
    request TEXT,
    output TEXT,
    error TEXT,
    executor_id TEXT,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    application_version TEXT,
    application_id TEXT,
    class_name TEXT DEFAULT NULL,
    config_name TEXT DEFAULT NULL,
    recovery_attempts INTEGER DEFAULT 0,
    queue_name TEXT,
    workflow_timeout_ms INTEGER,
    workflow_deadline_epoch_ms INTEGER,
    inputs TEXT,
    started_at_epoch_ms INTEGER,
    deduplication_id TEXT,
    priority INTEGER NOT NULL DEFAULT 0
, queue_partition_key TEXT, forked_from TEXT, "owner_xid" TEXT DEFAULT NULL, "parent_workflow_id" TEXT DEFAULT NULL, "serialization" TEXT DEFAULT NULL, "delay_until_epoch_ms" BIGINT DEFAULT NULL, "was_forked_from" BOOLEAN NOT NULL DEFAULT FALSE, "rate_limited" BOOLEAN NOT NULL DEFAULT FALSE, "completed_at" BIGINT, "attributes" TEXT, "schedule_name" TEXT, "debounce_deadline_epoch_ms" BIGINT DEFAULT NULL, "is_debounced" BOOLEAN NOT NULL DEFAULT FALSE, "application_name" TEXT DEFAULT NULL, "creator_xid" TEXT DEFAULT NULL, "suspend_key" TEXT DEFAULT NULL, "archive_pending" BOOLEAN DEFAULT NULL, "result_waiter_ids" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL);
INSERT INTO "workflow_status" VALUES('1-d29506a6','SUCCESS','run_job',NULL,NULL,NULL,NULL,NULL,NULL,'sample-host',1798715055000,1798715058000,'1','',NULL,NULL,1,'0gpu',NULL,NULL,NULL,1798715056000,NULL,0,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798715058000,'null',NULL,NULL,0,'perfbot','f3b3c5d5-fe38-4ab0-b3ec-31d134447ef1',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('2-56befdda','SUCCESS','run_job',NULL,NULL,NULL,NULL,NULL,NULL,'sample-host',1798715059000,1798715059000,'1','',NULL,NULL,1,'0gpu',NULL,NULL,NULL,1798715059000,NULL,0,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798715059000,'null',NULL,NULL,0,'perfbot','e12e5600-c819-4c19-a1ea-03495e55e05e',NULL,NULL,NULL,NULL,NULL);
CREATE INDEX workflow_status_created_at_index ON workflow_status (created_at);
CREATE INDEX idx_workflow_topic ON notifications (destination_uuid, topic);
CREATE INDEX "idx_workflow_status_delayed" ON "workflow_status" ("delay_until_epoch_ms") WHERE status = 'DELAYED';
CREATE INDEX "idx_workflow_status_forked_from" ON "workflow_status" ("forked_from") WHERE "forked_from" IS NOT NULL;
CREATE INDEX "idx_workflow_status_parent_workflow_id" ON "workflow_status" ("parent_workflow_id") WHERE "parent_workflow_id" IS NOT NULL;
CREATE UNIQUE INDEX "uq_workflow_status_dedup_id" ON "workflow_status" ("queue_name", "deduplication_id") WHERE "deduplication_id" IS NOT NULL;
CREATE INDEX "idx_workflow_status_pending" ON "workflow_status" ("created_at") WHERE "status" = 'PENDING';
CREATE INDEX "idx_workflow_status_failed" ON "workflow_status" ("status", "created_at") WHERE "status" IN ('ERROR', 'CANCELLED', 'MAX_RECOVERY_ATTEMPTS_EXCEEDED');
CREATE INDEX "idx_workflow_status_rate_limited" ON "workflow_status" ("queue_name", "started_at_epoch_ms") WHERE "rate_limited" = TRUE;
CREATE INDEX "idx_workflow_status_completed_at" ON "workflow_status" ("completed_at") WHERE "completed_at" IS NOT NULL;
CREATE INDEX "idx_workflow_status_started_at" ON "workflow_status" ("started_at_epoch_ms") WHERE "started_at_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_workflow_status_schedule_name" ON "workflow_status" ("schedule_name") WHERE "schedule_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_owner_version"
    ON application_versions ("application_name", "version_name")
    WHERE "application_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_unclaimed_version"
    ON application_versions ("version_name")
    WHERE "application_name" IS NULL;
CREATE INDEX idx_workflow_input_retention
    ON workflow_input (retention_timestamp);
CREATE INDEX idx_workflow_output_retention
    ON workflow_output (retention_timestamp);
CREATE INDEX idx_operation_outputs_retention
    ON operation_outputs (retention_timestamp);
CREATE INDEX "idx_workflow_status_in_flight_v2" ON "workflow_status" ("queue_name", "status", "priority", "created_at", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING');
CREATE INDEX "idx_workflow_status_partition_dequeue_v3" ON "workflow_status" ("queue_name", "status", "queue_partition_key", "priority", "created_at", "workflow_uuid", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING') AND "queue_partition_key" IS NOT NULL;
CREATE INDEX "idx_operation_outputs_completed_at_function_name_v2" ON "operation_outputs" ("completed_at_epoch_ms", "function_name", "application_name");
CREATE INDEX "idx_application_versions_timestamp" ON "application_versions" ("version_timestamp" DESC);
CREATE INDEX "idx_application_versions_owner_timestamp" ON "application_versions" ("application_name", "version_timestamp" DESC);
CREATE INDEX "idx_workflow_status_suspended" ON "workflow_status" ("delay_until_epoch_ms") WHERE "status" = 'SUSPENDED';
CREATE INDEX "idx_workflow_status_deadline_v2" ON "workflow_status" ("workflow_deadline_epoch_ms") WHERE "status" IN ('ENQUEUED', 'PENDING', 'DELAYED', 'SUSPENDED') AND "workflow_deadline_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_external_objects_store_created_at" ON "external_objects" ("store_id", "created_at");
CREATE INDEX "idx_workflow_status_archive_pending" ON "workflow_status" ("application_name", "completed_at", "workflow_uuid") WHERE "archive_pending" IS TRUE;
CREATE INDEX "idx_workflow_status_object" ON "workflow_status" ("object_name", "created_at", "application_name") WHERE "object_name" IS NOT NULL;
CREATE INDEX "idx_workflow_status_object_id" ON "workflow_status" ("object_id", "created_at", "application_name") WHERE "object_id" IS NOT NULL;
COMMIT;
