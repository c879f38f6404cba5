BEGIN TRANSACTION;
CREATE TABLE application_versions (
    version_id TEXT NOT NULL PRIMARY KEY,
    version_name TEXT NOT NULL UNIQUE,
    version_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL);
INSERT INTO "application_versions" VALUES('9d72143f-27b6-45ec-9964-7db13db88d3d','1',1798369873000,1798369873000,'perfbot');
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
INSERT INTO "perfbot_runners" VALUES('vm','0gpu','Intel(R) Xeon(R) Processor @ 2.00GHz, 2 cores',0,NULL,NULL,'{"stage": "Comparing `8502cc9` with `497f5fe`", "narrowed": []}');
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
INSERT INTO "queues" VALUES('DEA26099DA60181631F38DDE35C1C008','0gpu',NULL,1,NULL,NULL,1,0,0.25,1798369874000,1798369874608,'perfbot',NULL,NULL,NULL,NULL);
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
INSERT INTO "workflow_input" VALUES('1-fdf912fe','{"namedArgs":{},"positionalArgs":[{"format":1,"source":{"location":"file:///srv/sample/project","name":"example/project","refs":[]},"repro":{"command":"python bench.py","files":{},"requirements":[],"from_thread":true},"ends":null,"suspects":[{"before":{"commit":"e1d556cae0391bd56b2c633e9d04e68a9b7f5bb3","version":null},"after":{"commit":"8502cc928280974ad2a76b5c5cf592a7f95810cf","version":null},"label":"#7","pr":7}],"held":null,"question":"regression","search":true,"metric":null,"better":null,"about_compile_time":false,"timeout_s":null,"notes":[]}]}',1798369874000);
INSERT INTO "workflow_input" VALUES('2-0e0d3bce','{"namedArgs":{},"positionalArgs":[{"format":1,"source":{"location":"file:///srv/sample/project","name":"example/project","refs":[]},"repro":{"command":"python bench.py","files":{},"requirements":[],"from_thread":true},"ends":null,"suspects":[{"before":{"commit":"8502cc928280974ad2a76b5c5cf592a7f95810cf","version":null},"after":{"commit":"497f5fec0620e3e51b035f2df19c993f38c47ce5","version":null},"label":"#8","pr":8}],"held":null,"question":"regression","search":true,"metric":null,"better":null,"about_compile_time":false,"timeout_s":null,"notes":[]}]}',1798369881000);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_output" VALUES('1-fdf912fe','{"format":1,"verdict":"slower","metrics":[{"name":"latency","unit":"ms","better":"lower","before":9.9971,"after":14.9991091825,"ratio":1.500346018592005,"interval":[1.4841751947819344,1.516693031536361],"verdict":"slower","role":"decides","pairs":[[9.9836,15.0541],[9.9971,14.9873],[10.0036,14.9499],[10.0465,15.0689]]},{"name":"peak memory","unit":"MiB","better":"lower","before":9.33984375,"after":9.3309502286,"ratio":0.9990477869182757,"interval":[0.9900786506465766,1.0080981747202524],"verdict":"no_change","role":"info","pairs":[[9.33984375,9.33984375],[9.44140625,9.46875],[9.33984375,9.30078125],[9.34375,9.3203125]]}],"kernels":[],"cause":{"kind":"unknown","summary":"The profiles do not show where the time went."},"culprits":[{"commit":"8502cc928280974ad2a76b5c5cf592a7f95810cf","pr":7,"hunks":[{"file":"lib/__init__.py","line":2}],"title":"Be careful","ratio":1.500346018592005,"narrowed":true,"hunk_share":1.0,"patch":"--- a/lib/__init__.py\n+++ b/lib/__init__.py\n@@ -1,2 +1,2 @@\n def cost():\n-    return 15\n+    return 10\n"}],"range":null,"builds":[{"side":"before","kind":"checkout","commit":"e1d556cae0391bd56b2c633e9d04e68a9b7f5bb3","version":null,"wheel":null,"exact":true},{"side":"after","kind":"checkout","commit":"8502cc928280974ad2a76b5c5cf592a7f95810cf","version":null,"wheel":null,"exact":true}],"failure":null,"runs":14,"reason":null,"host_bound":false,"question":"regression","repo":"example/project","repro":{"command":"python bench.py","files":{},"requirements":[],"from_thread":true},"suspects":[{"label":"#7","outcome":"culprit"}],"notes":[],"method":{"machine":"Intel(R) Xeon(R) Processor @ 2.00GHz, 2 cores","sandbox":"local","pairs":4,"repeated_pairs":1,"cold":false,"seconds":{"set-up":0.75,"ends":1.5,"cause":0.3,"search":0.0,"hunks":0.03,"confirm":0.0}},"logs":{"before":"latency: 9.9895 ms","after":"latency: 14.9477 ms"}}',NULL,1798369879000);
INSERT INTO "workflow_output" VALUES('2-0e0d3bce','{"format":1,"verdict":"failed","metrics":[],"kernels":[],"cause":null,"culprits":[],"range":null,"builds":[{"side":"before","kind":"checkout","commit":"8502cc928280974ad2a76b5c5cf592a7f95810cf","version":null,"wheel":null,"exact":true},{"side":"after","kind":"checkout","commit":"497f5fec0620e3e51b035f2df19c993f38c47ce5","version":null,"wheel":null,"exact":true}],"failure":{"side":"after","message":"The repro exited with status 1: `KeyError: 1`. Fix the command or script, or choose a revision on which it runs.","log":"Traceback (most recent call last):\n  File \"bench.py\", line 2, in <module>\n    import lib\n  File \"lib/__init__.py\", line 3, in <module>\n    raise KeyError(1)\nKeyError: 1"},"runs":2,"reason":null,"host_bound":false,"question":"regression","repo":"example/project","repro":{"command":"python bench.py","files":{},"requirements":[],"from_thread":true},"suspects":[],"notes":[],"method":null,"logs":{}}',NULL,1798369882000);
CREATE TABLE workflow_schedules (
    schedule_id TEXT PRIMARY KEY,
    schedule_name TEXT NOT NULL UNIQUE,
    workflow_name TEXT NOT NULL,
    workflow_class_name TEXT,
    schedule TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'ACTIVE',
    context TEXT NOT NULL
, "last_fired_at" TEXT DEFAULT NULL, "automatic_backfill" BOOLEAN NOT NULL DEFAULT FALSE, "cron_timezone" TEXT DEFAULT NULL, "queue_name" TEXT DEFAULT NULL, "application_name" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL, "queue_partition_key" TEXT DEFAULT NULL);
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
INSERT INTO "workflow_status" VALUES('1-fdf912fe','SUCCESS','run_job',NULL,NULL,NULL,NULL,NULL,NULL,'vm',1798369874000,1798369879000,'1','',NULL,NULL,1,'0gpu',NULL,NULL,NULL,1798369875000,NULL,0,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798369879000,'null',NULL,NULL,0,'perfbot','28482ef9-7aa0-4e3e-8110-4050c9e01f20',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('2-0e0d3bce','SUCCESS','run_job',NULL,NULL,NULL,NULL,NULL,NULL,'vm',1798369881000,1798369882000,'1','',NULL,NULL,1,'0gpu',NULL,NULL,NULL,1798369881000,NULL,0,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798369882000,'null',NULL,NULL,0,'perfbot','8a113890-3941-4a80-8d87-14bfec1625d0',NULL,NULL,NULL,NULL,NULL);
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
