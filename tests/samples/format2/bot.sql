BEGIN TRANSACTION;
CREATE TABLE benchmarks (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	repo VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	location VARCHAR NOT NULL, 
	thread INTEGER, 
	approved_by VARCHAR NOT NULL, 
	approved_at FLOAT NOT NULL, 
	paused VARCHAR, 
	version INTEGER NOT NULL, 
	due_since FLOAT, 
	workflow VARCHAR, 
	seconds FLOAT, 
	state JSON NOT NULL, 
	definition JSON NOT NULL, 
	executed JSON, 
	UNIQUE (repo, name)
);
CREATE TABLE facts (
	"key" VARCHAR NOT NULL, 
	value VARCHAR NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "facts" VALUES('format','2');
INSERT INTO "facts" VALUES('caught_up_to','2026-12-31T11:04:22.869549+00:00');
CREATE TABLE jobs (
	id INTEGER NOT NULL, 
	ticket INTEGER NOT NULL, 
	origin VARCHAR NOT NULL, 
	label VARCHAR, 
	workflow VARCHAR NOT NULL, 
	queue VARCHAR, 
	finished BOOLEAN NOT NULL, 
	seconds FLOAT, 
	job JSON NOT NULL, 
	report JSON, 
	watched VARCHAR, 
	is_confirming BOOLEAN, 
	fixes JSON, 
	PRIMARY KEY (id)
);
INSERT INTO "jobs" VALUES(1,1,'the opening post',NULL,'1-d29506a6','0gpu',1,2.0,'{"source": {"location": "file:///srv/sample/project", "name": "example/project"}, "repro": {"command": "python bench.py", "from_thread": true}, "suspects": [{"before": {"commit": "e1d556cae0391bd56b2c633e9d04e68a9b7f5bb3"}, "after": {"commit": "8502cc928280974ad2a76b5c5cf592a7f95810cf"}, "label": "#7", "pr": 7}], "search": true, "format": 1}','{"format": 1, "verdict": "slower", "metrics": [{"name": "latency", "unit": "ms", "better": "lower", "before": 9.9943, "after": 14.9716245329, "ratio": 1.4980163225981706, "interval": [1.4848155140062351, 1.511334493479116], "verdict": "slower", "role": "decides", "pairs": [[9.9943, 14.957], [9.9932, 15.0192], [10.0147, 15.0234], [10.0147, 14.9465]]}, {"name": "peak memory", "unit": "MiB", "better": "lower", "before": 9.4296875, "after": 9.44825380162, "ratio": 1.0019689201386976, "interval": [0.9950395510488064, 1.0089465447536414], "verdict": "no_change", "role": "info", "pairs": [[9.40625, 9.45703125], [9.4296875, 9.4375], [9.4296875, 9.4453125], [9.4296875, 9.4296875]]}], "kernels": [], "cause": {"kind": "unknown", "summary": "The profiles do not show where the time went.", "share": null, "commit": "8502cc928280974ad2a76b5c5cf592a7f95810cf"}, "culprits": [{"commit": "8502cc928280974ad2a76b5c5cf592a7f95810cf", "pr": 7, "hunks": [{"file": "lib/__init__.py", "line": 2}], "title": "Be careful", "ratio": 1.4980163225981706, "narrowed": true, "hunk_share": 1.0, "patch": "--- a/lib/__init__.py\n+++ b/lib/__init__.py\n@@ -1,2 +1,2 @@\n def cost():\n-    return 15\n+    return 10\n", "parent": "e1d556cae0391bd56b2c633e9d04e68a9b7f5bb3", "metric": "latency"}], "dependencies": [], "first_slow_version": null, "newest": [], "range": null, "builds": [{"side": "before", "kind": "checkout", "variant": null, "command": null, "commit": "e1d556cae0391bd56b2c633e9d04e68a9b7f5bb3", "version": null, "wheel": null, "exact": true, "lock": {}}, {"side": "after", "kind": "checkout", "variant": null, "command": null, "commit": "8502cc928280974ad2a76b5c5cf592a7f95810cf", "version": null, "wheel": null, "exact": true, "lock": {}}], "failure": null, "runs": 12, "reason": null, "objections": [], "stopped": null, "host_bound": false, "question": "regression", "repo": "example/project", "repro": {"command": "python bench.py", "files": {}, "requirements": [], "from_thread": true}, "suspects": [{"label": "#7", "outcome": "culprit"}], "notes": [], "method": {"machine": "AMD EPYC, 2 cores", "sandbox": "local", "pairs": 4, "repeated_pairs": 0, "cold": false, "way": "fresh", "seconds": {"set-up": 0.2, "ends": 0.55, "cause": 0.13, "search": 0.03, "confirm": 0.01, "hunks": 0.0}}, "logs": {"before": "latency: 10.0123 ms", "after": "latency: 15.0627 ms"}, "searches": [], "executed": {}, "fixes": null}',NULL,NULL,NULL);
INSERT INTO "jobs" VALUES(2,2,'the opening post',NULL,'2-56befdda','0gpu',1,0.0,'{"source": {"location": "file:///srv/sample/project", "name": "example/project"}, "repro": {"command": "python -c \"{}[''x'']\"", "from_thread": true}, "suspects": [{"before": {"commit": "e1d556cae0391bd56b2c633e9d04e68a9b7f5bb3"}, "after": {"commit": "8502cc928280974ad2a76b5c5cf592a7f95810cf"}, "label": "#7", "pr": 7}], "search": true, "format": 1}','{"format": 1, "verdict": "failed", "metrics": [], "kernels": [], "cause": null, "culprits": [], "dependencies": [], "first_slow_version": null, "newest": [], "range": null, "builds": [{"side": "before", "kind": "checkout", "variant": null, "command": null, "commit": "e1d556cae0391bd56b2c633e9d04e68a9b7f5bb3", "version": null, "wheel": null, "exact": true, "lock": {}}, {"side": "after", "kind": "checkout", "variant": null, "command": null, "commit": "8502cc928280974ad2a76b5c5cf592a7f95810cf", "version": null, "wheel": null, "exact": true, "lock": {}}], "failure": {"side": "both", "message": "The repro exited with status 1: `KeyError: ''x''`. Fix the command or script, or choose a revision on which it runs.", "log": "Traceback (most recent call last):\n  File \"<string>\", line 1, in <module>\nKeyError: ''x''"}, "runs": 3, "reason": null, "objections": [], "stopped": null, "host_bound": false, "question": "regression", "repo": "example/project", "repro": {"command": "python -c \"{}[''x'']\"", "files": {}, "requirements": [], "from_thread": true}, "suspects": [], "notes": [], "method": null, "logs": {}, "searches": [], "executed": {}, "fixes": null}',NULL,NULL,NULL);
INSERT INTO "jobs" VALUES(3,3,'the opening post',NULL,'3-5cd78222',NULL,0,NULL,'{"source": {"location": "file:///srv/sample/project", "name": "example/project"}, "repro": {"command": "python bench.py", "from_thread": true}, "suspects": [{"before": {"commit": "e1d556cae0391bd56b2c633e9d04e68a9b7f5bb3"}, "after": {"commit": "8502cc928280974ad2a76b5c5cf592a7f95810cf"}, "label": "#7", "pr": 7}], "search": true, "format": 1}',NULL,NULL,NULL,NULL);
CREATE TABLE news (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	repo VARCHAR NOT NULL, 
	kind VARCHAR NOT NULL, 
	regression INTEGER, 
	name VARCHAR NOT NULL, 
	thread INTEGER, 
	text VARCHAR NOT NULL, 
	is_told BOOLEAN NOT NULL
);
CREATE TABLE points (
	benchmark INTEGER NOT NULL, 
	number INTEGER NOT NULL, 
	metric VARCHAR NOT NULL, 
	variant VARCHAR NOT NULL, 
	machine VARCHAR NOT NULL, 
	tick VARCHAR NOT NULL, 
	position INTEGER NOT NULL, 
	"commit" VARCHAR, 
	version VARCHAR, 
	value FLOAT NOT NULL, 
	unit VARCHAR, 
	better VARCHAR NOT NULL, 
	time FLOAT NOT NULL, 
	PRIMARY KEY (benchmark, number, metric)
);
CREATE TABLE replies (
	"key" VARCHAR NOT NULL, 
	repo VARCHAR NOT NULL, 
	number INTEGER NOT NULL, 
	ticket INTEGER NOT NULL, 
	version INTEGER NOT NULL, 
	pending BOOLEAN NOT NULL, 
	remote_id BIGINT, 
	nonce VARCHAR, 
	failures INTEGER NOT NULL, 
	retry_at FLOAT NOT NULL, 
	content JSON NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "replies" VALUES('comment-1','example/project',1,1,4,0,1002,'faeb3db0143b603bbea7e942',0,0.0,'{"body": "**Reproduced: 50% slower. Probable culprit: #7** \"Be careful\" (`8502cc9`)\n\n| | before `e1d556c` | after `8502cc9` | change (99% interval) |\n|---|--:|--:|---|\n| latency | 9.99 ms | 15.0 ms | **+49.8%** (+48.5% to +51.1%) |\n| peak memory | 9.43 MiB | 9.45 MiB | +0.2% (-0.5% to +0.9%) |\n\n**Why:** The profiles do not show where the time went. This was found between [`8502cc9`](http://127.0.0.1:42499/example/project/commit/8502cc928280974ad2a76b5c5cf592a7f95810cf) and its parent.\n\nUndoing [`lib/__init__.py:2`](http://127.0.0.1:42499/example/project/blob/8502cc928280974ad2a76b5c5cf592a7f95810cf/lib/__init__.py#L2) restores the speed (100% of the slowdown).\n\n**How sure:** The after side was slower in 4 of 4 pairs of runs. The culprit was timed against its parent commit.\n\n**Next:** Show this to the author of [`8502cc9`](http://127.0.0.1:42499/example/project/commit/8502cc928280974ad2a76b5c5cf592a7f95810cf), or apply the patch below.\n\n<details><summary>The patch that undoes it</summary>\n\n```diff\n--- a/lib/__init__.py\n+++ b/lib/__init__.py\n@@ -1,2 +1,2 @@\n def cost():\n-    return 15\n+    return 10\n```\n\n</details>\n\n<details><summary>How this was measured (AMD EPYC, 2 cores; 4 shuffled pairs; plain checkout)</summary>\n\n- The repro ran 12 times in the local sandbox. Each timed run was a fresh process. They had warm caches and no profiler.\n- The verdict comes from the metric `latency`.\n- The before side ran a checkout of `e1d556cae0391bd56b2c633e9d04e68a9b7f5bb3`.\n- The after side ran a checkout of `8502cc928280974ad2a76b5c5cf592a7f95810cf`.\n\n</details>\n\n<details><summary>Run it yourself</summary>\n\n```sh\nperfbot compare e1d556cae039 8502cc928280 --repo http://127.0.0.1:42499/example/project -- python bench.py\n```\n\n</details>\n\nTo keep this repro as a benchmark, and to hear if it gets slower again, comment `@perfbot watch`.\n\n[Full report](http://127.0.0.1:58709/jobs/1)\n\nThe repro is from the opening post.\n"}');
INSERT INTO "replies" VALUES('comment-2','example/project',2,2,3,0,1005,'a2f567349a6c7d829cd36374',0,0.0,'{"body": "**Failed: nothing was measured, as neither side ran.**\n\nThe repro exited with status 1: `KeyError: ''x''`. Fix the command or script, or choose a revision on which it runs.\n\n```text\nTraceback (most recent call last):\n  File \"<string>\", line 1, in <module>\nKeyError: ''x''\n```\n\n<details><summary>Run it yourself</summary>\n\n```sh\nperfbot compare e1d556cae039 8502cc928280 --repo http://127.0.0.1:42499/example/project -- ''python -c \"{}[''\"''\"''x''\"''\"'']\"''\n```\n\n</details>\n\n[Full report](http://127.0.0.1:58709/jobs/2)\n\nThe repro is from the opening post.\n"}');
INSERT INTO "replies" VALUES('comment-3','example/project',3,3,1,0,1008,'9472c06d9a80d1438e5af5ea',0,0.0,'{"body": "**Queued, but no runner is online.** It starts when one comes back.\n\nperfbot compares `e1d556c` with `8502cc9` (`#7`). It runs this, from the opening post:\n\n```sh\npython bench.py\n```\n"}');
CREATE TABLE steps (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	repo VARCHAR NOT NULL, 
	regression INTEGER, 
	cause VARCHAR NOT NULL, 
	benchmark INTEGER NOT NULL, 
	name VARCHAR NOT NULL, 
	thread INTEGER, 
	variant VARCHAR NOT NULL, 
	tick VARCHAR NOT NULL, 
	span JSON NOT NULL, 
	ratio FLOAT NOT NULL, 
	recovered VARCHAR, 
	time FLOAT NOT NULL, 
	report JSON NOT NULL
);
CREATE TABLE tickets (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	"key" VARCHAR NOT NULL, 
	repo VARCHAR NOT NULL, 
	number INTEGER NOT NULL, 
	user VARCHAR NOT NULL, 
	private BOOLEAN NOT NULL, 
	kind VARCHAR NOT NULL, 
	verb VARCHAR, 
	state VARCHAR NOT NULL, 
	summary VARCHAR NOT NULL, 
	attempts INTEGER NOT NULL, 
	retry_at FLOAT NOT NULL, 
	created FLOAT NOT NULL, 
	request JSON NOT NULL, 
	title VARCHAR, 
	outcome VARCHAR, 
	notes JSON, 
	UNIQUE ("key")
);
INSERT INTO "tickets" VALUES(1,'comment-example/project-1000','example/project',1,'maintainer',0,'comment','repro','answered','Reproduced: 50% slower. Probable culprit: #7 "Be careful" (8502cc9)',1,0.0,1.79871505508768081667e+09,'{"format": 1, "kind": "comment", "key": "comment-example/project-1000", "repo": "example/project", "number": 1, "user": "maintainer", "private": false, "issue": {"number": 1, "title": "It got slower", "body": "Slower since #7.\n\n```\npython bench.py\n```", "updated_at": "2026-12-31T11:04:14Z", "user": {"login": "reporter", "type": "User"}, "pull_request": false}, "at": "2026-12-31T11:04:14Z", "comment": {"id": 1000, "body": "@perfbot repro", "created_at": "2026-12-31T11:04:14Z", "updated_at": "2026-12-31T11:04:14Z", "user": {"login": "maintainer", "type": "User"}, "pull_request": false}, "label": null, "head": null, "body_may_be_newer": false}','It got slower','slower','[]');
INSERT INTO "tickets" VALUES(2,'comment-example/project-1003','example/project',2,'maintainer',0,'comment','repro','answered','Failed: nothing was measured, as neither side ran.',1,0.0,1.79871505894173574447e+09,'{"format": 1, "kind": "comment", "key": "comment-example/project-1003", "repo": "example/project", "number": 2, "user": "maintainer", "private": false, "issue": {"number": 2, "title": "It got slower", "body": "Slower since #7.\n\n```\npython -c \"{}[''x'']\"\n```", "updated_at": "2026-12-31T11:04:20Z", "user": {"login": "reporter", "type": "User"}, "pull_request": false}, "at": "2026-12-31T11:04:20Z", "comment": {"id": 1003, "body": "@perfbot repro", "created_at": "2026-12-31T11:04:20Z", "updated_at": "2026-12-31T11:04:20Z", "user": {"login": "maintainer", "type": "User"}, "pull_request": false}, "label": null, "head": null, "body_may_be_newer": false}','It got slower','failed','[]');
INSERT INTO "tickets" VALUES(3,'comment-example/project-1006','example/project',3,'maintainer',0,'comment','repro','queued','Queued, but no runner is online. It starts when one comes back.',1,0.0,1.79871506289525461192e+09,'{"format": 1, "kind": "comment", "key": "comment-example/project-1006", "repo": "example/project", "number": 3, "user": "maintainer", "private": false, "issue": {"number": 3, "title": "It got slower", "body": "Slower since #7.\n\n```\npython bench.py\n```", "updated_at": "2026-12-31T11:04:25Z", "user": {"login": "reporter", "type": "User"}, "pull_request": false}, "at": "2026-12-31T11:04:25Z", "comment": {"id": 1006, "body": "@perfbot repro", "created_at": "2026-12-31T11:04:25Z", "updated_at": "2026-12-31T11:04:25Z", "user": {"login": "maintainer", "type": "User"}, "pull_request": false}, "label": null, "head": null, "body_may_be_newer": false}','It got slower',NULL,'[]');
CREATE INDEX tickets_by_state ON tickets (state, id);
CREATE INDEX tickets_by_thread ON tickets (repo, number);
CREATE INDEX ix_perfbot_tickets_created ON tickets (created);
CREATE INDEX ix_perfbot_jobs_ticket ON jobs (ticket);
CREATE INDEX ix_perfbot_jobs_finished ON jobs (finished);
CREATE INDEX ix_perfbot_replies_ticket ON replies (ticket);
CREATE INDEX ix_perfbot_replies_pending ON replies (pending);
CREATE INDEX ix_perfbot_benchmarks_due_since ON benchmarks (due_since);
CREATE INDEX ix_perfbot_points_tick ON points (tick);
CREATE INDEX ix_perfbot_steps_benchmark ON steps (benchmark);
CREATE INDEX steps_by_cause ON steps (repo, cause);
CREATE INDEX ix_perfbot_steps_regression ON steps (regression);
CREATE INDEX ix_perfbot_news_is_told ON news (is_told);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('tickets',3);
COMMIT;
