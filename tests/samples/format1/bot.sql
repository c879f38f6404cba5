BEGIN TRANSACTION;
CREATE TABLE facts (
	"key" VARCHAR NOT NULL, 
	value VARCHAR NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "facts" VALUES('format','1');
INSERT INTO "facts" VALUES('caught_up_to','2026-12-27T11:11:26.959323+00:00');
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
	PRIMARY KEY (id)
);
INSERT INTO "jobs" VALUES(1,1,'the opening post',NULL,'1-fdf912fe','0gpu',1,4.0,'{"format": 1, "source": {"location": "file:///srv/sample/project", "name": "example/project", "refs": []}, "repro": {"command": "python bench.py", "files": {}, "requirements": [], "from_thread": true}, "ends": null, "suspects": [{"before": {"commit": "e1d556cae0391bd56b2c633e9d04e68a9b7f5bb3", "version": null}, "after": {"commit": "8502cc928280974ad2a76b5c5cf592a7f95810cf", "version": null}, "label": "#7", "pr": 7}], "held": null, "question": "regression", "search": true, "metric": null, "better": null, "about_compile_time": false, "timeout_s": null, "notes": []}','{"format": 1, "verdict": "slower", "metrics": [{"name": "latency", "unit": "ms", "better": "lower", "before": 9.9971, "after": 14.9991091825, "ratio": 1.500346018592005, "interval": [1.4841751947819344, 1.516693031536361], "verdict": "slower", "role": "decides", "pairs": [[9.9836, 15.0541], [9.9971, 14.9873], [10.0036, 14.9499], [10.0465, 15.0689]]}, {"name": "peak memory", "unit": "MiB", "better": "lower", "before": 9.33984375, "after": 9.3309502286, "ratio": 0.9990477869182757, "interval": [0.9900786506465766, 1.0080981747202524], "verdict": "no_change", "role": "info", "pairs": [[9.33984375, 9.33984375], [9.44140625, 9.46875], [9.33984375, 9.30078125], [9.34375, 9.3203125]]}], "kernels": [], "cause": {"kind": "unknown", "summary": "The profiles do not show where the time went."}, "culprits": [{"commit": "8502cc928280974ad2a76b5c5cf592a7f95810cf", "pr": 7, "hunks": [{"file": "lib/__init__.py", "line": 2}], "title": "Be careful", "ratio": 1.500346018592005, "narrowed": true, "hunk_share": 1.0, "patch": "--- a/lib/__init__.py\n+++ b/lib/__init__.py\n@@ -1,2 +1,2 @@\n def cost():\n-    return 15\n+    return 10\n"}], "range": null, "builds": [{"side": "before", "kind": "checkout", "commit": "e1d556cae0391bd56b2c633e9d04e68a9b7f5bb3", "version": null, "wheel": null, "exact": true}, {"side": "after", "kind": "checkout", "commit": "8502cc928280974ad2a76b5c5cf592a7f95810cf", "version": null, "wheel": null, "exact": true}], "failure": null, "runs": 14, "reason": null, "host_bound": false, "question": "regression", "repo": "example/project", "repro": {"command": "python bench.py", "files": {}, "requirements": [], "from_thread": true}, "suspects": [{"label": "#7", "outcome": "culprit"}], "notes": [], "method": {"machine": "Intel(R) Xeon(R) Processor @ 2.00GHz, 2 cores", "sandbox": "local", "pairs": 4, "repeated_pairs": 1, "cold": false, "seconds": {"set-up": 0.75, "ends": 1.5, "cause": 0.3, "search": 0.0, "hunks": 0.03, "confirm": 0.0}}, "logs": {"before": "latency: 9.9895 ms", "after": "latency: 14.9477 ms"}}');
INSERT INTO "jobs" VALUES(2,2,'the opening post',NULL,'2-0e0d3bce','0gpu',1,1.0,'{"format": 1, "source": {"location": "file:///srv/sample/project", "name": "example/project", "refs": []}, "repro": {"command": "python bench.py", "files": {}, "requirements": [], "from_thread": true}, "ends": null, "suspects": [{"before": {"commit": "8502cc928280974ad2a76b5c5cf592a7f95810cf", "version": null}, "after": {"commit": "497f5fec0620e3e51b035f2df19c993f38c47ce5", "version": null}, "label": "#8", "pr": 8}], "held": null, "question": "regression", "search": true, "metric": null, "better": null, "about_compile_time": false, "timeout_s": null, "notes": []}','{"format": 1, "verdict": "failed", "metrics": [], "kernels": [], "cause": null, "culprits": [], "range": null, "builds": [{"side": "before", "kind": "checkout", "commit": "8502cc928280974ad2a76b5c5cf592a7f95810cf", "version": null, "wheel": null, "exact": true}, {"side": "after", "kind": "checkout", "commit": "497f5fec0620e3e51b035f2df19c993f38c47ce5", "version": null, "wheel": null, "exact": true}], "failure": {"side": "after", "message": "The repro exited with status 1: `KeyError: 1`. Fix the command or script, or choose a revision on which it runs.", "log": "Traceback (most recent call last):\n  File \"bench.py\", line 2, in <module>\n    import lib\n  File \"lib/__init__.py\", line 3, in <module>\n    raise KeyError(1)\nKeyError: 1"}, "runs": 2, "reason": null, "host_bound": false, "question": "regression", "repo": "example/project", "repro": {"command": "python bench.py", "files": {}, "requirements": [], "from_thread": true}, "suspects": [], "notes": [], "method": null, "logs": {}}');
INSERT INTO "jobs" VALUES(3,3,'the opening post',NULL,'3-4edf877f',NULL,0,NULL,'{"format": 1, "source": {"location": "file:///srv/sample/project", "name": "example/project", "refs": []}, "repro": {"command": "python bench.py", "files": {}, "requirements": [], "from_thread": true}, "ends": null, "suspects": [{"before": {"commit": "e1d556cae0391bd56b2c633e9d04e68a9b7f5bb3", "version": null}, "after": {"commit": "8502cc928280974ad2a76b5c5cf592a7f95810cf", "version": null}, "label": "#7", "pr": 7}], "held": null, "question": "regression", "search": true, "metric": null, "better": null, "about_compile_time": false, "timeout_s": null, "notes": []}',NULL);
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
INSERT INTO "replies" VALUES('comment-1','example/project',1,1,4,0,1002,'7619774295a012e273ecb08c',0,0.0,'{"body": "**Reproduced: 50% slower. Probable culprit: #7** \"Be careful\" (`8502cc9`)\n\n| | before `e1d556c` | after `8502cc9` | change (99% interval) |\n|---|--:|--:|---|\n| latency | 10.00 ms | 15.0 ms | **+50.0%** (+48.4% to +51.7%) |\n| peak memory | 9.34 MiB | 9.33 MiB | -0.1% (-1.0% to +0.8%) |\n\n**Why:** The profiles do not show where the time went.\n\nUndoing [`lib/__init__.py:2`](http://127.0.0.1:44101/example/project/blob/8502cc928280974ad2a76b5c5cf592a7f95810cf/lib/__init__.py#L2) restores the speed (100% of the slowdown).\n\n<details><summary>The patch that undoes it</summary>\n\n```diff\n--- a/lib/__init__.py\n+++ b/lib/__init__.py\n@@ -1,2 +1,2 @@\n def cost():\n-    return 15\n+    return 10\n```\n\n</details>\n\n<details><summary>How this was measured (Intel(R) Xeon(R) Processor @\u200b 2.00GHz, 2 cores; 4 shuffled pairs; checkout)</summary>\n\n- 14 runs in the local sandbox, each a fresh process. The timed ones had warm caches and no profiler. One pair had to be repeated, as the machine was disturbed.\n- Deciding: `latency`.\n- Before: checkout of `e1d556cae0391bd56b2c633e9d04e68a9b7f5bb3`.\n- After: checkout of `8502cc928280974ad2a76b5c5cf592a7f95810cf`.\n\n</details>\n\n<details><summary>Run it yourself</summary>\n\n```sh\nperfbot compare e1d556cae039 8502cc928280 --repo http://127.0.0.1:44101/example/project -- python bench.py\n```\n\n</details>\n\n[Full report](https://perfbot.example.com/jobs/1)\n\nThe repro is from the opening post.\n"}');
INSERT INTO "replies" VALUES('comment-2','example/project',2,2,3,0,1005,'11ca0fa3fcf51859114135c1',0,0.0,'{"body": "**Failed: nothing was measured, as the after side did not run.**\n\nThe repro exited with status 1: `KeyError: 1`. Fix the command or script, or choose a revision on which it runs.\n\n```text\nTraceback (most recent call last):\n  File \"bench.py\", line 2, in <module>\n    import lib\n  File \"lib/__init__.py\", line 3, in <module>\n    raise KeyError(1)\nKeyError: 1\n```\n\n<details><summary>Run it yourself</summary>\n\n```sh\nperfbot compare 8502cc928280 497f5fec0620 --repo http://127.0.0.1:44101/example/project -- python bench.py\n```\n\n</details>\n\n[Full report](https://perfbot.example.com/jobs/2)\n\nThe repro is from the opening post.\n"}');
INSERT INTO "replies" VALUES('comment-3','example/project',3,3,1,0,1008,'05ce388a7ce5d46c54174916',0,0.0,'{"body": "**Queued, but no runner is online.** It starts when one comes back.\n\n`e1d556c` against `8502cc9` (`#7`), running this, from the opening post:\n\n```sh\npython bench.py\n```\n"}');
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
	UNIQUE ("key")
);
INSERT INTO "tickets" VALUES(1,'comment-example/project-1000','example/project',1,'maintainer',0,'comment','repro','answered','Reproduced: 50% slower. Probable culprit: #7 "Be careful" (8502cc9)',1,0.0,1.7983698734697058201e+09,'{"format": 1, "kind": "comment", "key": "comment-example/project-1000", "repo": "example/project", "number": 1, "user": "maintainer", "private": false, "issue": {"number": 1, "title": "It got slower", "body": "Slower since #7.\n\n```\npython bench.py\n```", "updated_at": "2026-12-27T11:11:12Z", "user": {"login": "reporter", "type": "User"}, "pull_request": false}, "at": "2026-12-27T11:11:12Z", "comment": {"id": 1000, "body": "@perfbot repro", "created_at": "2026-12-27T11:11:12Z", "updated_at": "2026-12-27T11:11:12Z", "user": {"login": "maintainer", "type": "User"}, "pull_request": false}, "label": null, "head": null, "body_may_be_newer": false}');
INSERT INTO "tickets" VALUES(2,'comment-example/project-1003','example/project',2,'maintainer',0,'comment','repro','answered','Failed: nothing was measured, as the after side did not run.',1,0.0,1.79836988037480807302e+09,'{"format": 1, "kind": "comment", "key": "comment-example/project-1003", "repo": "example/project", "number": 2, "user": "maintainer", "private": false, "issue": {"number": 2, "title": "It got slower", "body": "Slower since #8.\n\n```\npython bench.py\n```", "updated_at": "2026-12-27T11:11:18Z", "user": {"login": "reporter", "type": "User"}, "pull_request": false}, "at": "2026-12-27T11:11:18Z", "comment": {"id": 1003, "body": "@perfbot repro", "created_at": "2026-12-27T11:11:18Z", "updated_at": "2026-12-27T11:11:18Z", "user": {"login": "maintainer", "type": "User"}, "pull_request": false}, "label": null, "head": null, "body_may_be_newer": false}');
INSERT INTO "tickets" VALUES(3,'comment-example/project-1006','example/project',3,'maintainer',0,'comment','repro','queued','Queued, but no runner is online. It starts when one comes back.',1,0.0,1.79836988699691271778e+09,'{"format": 1, "kind": "comment", "key": "comment-example/project-1006", "repo": "example/project", "number": 3, "user": "maintainer", "private": false, "issue": {"number": 3, "title": "It got slower", "body": "Slower since #7.\n\n```\npython bench.py\n```", "updated_at": "2026-12-27T11:11:23Z", "user": {"login": "reporter", "type": "User"}, "pull_request": false}, "at": "2026-12-27T11:11:23Z", "comment": {"id": 1006, "body": "@perfbot repro", "created_at": "2026-12-27T11:11:23Z", "updated_at": "2026-12-27T11:11:23Z", "user": {"login": "maintainer", "type": "User"}, "pull_request": false}, "label": null, "head": null, "body_may_be_newer": false}');
CREATE INDEX ix_perfbot_tickets_created ON tickets (created);
CREATE INDEX tickets_by_thread ON tickets (repo, number);
CREATE INDEX tickets_by_state ON tickets (state, id);
CREATE INDEX ix_perfbot_jobs_ticket ON jobs (ticket);
CREATE INDEX ix_perfbot_jobs_finished ON jobs (finished);
CREATE INDEX ix_perfbot_replies_ticket ON replies (ticket);
CREATE INDEX ix_perfbot_replies_pending ON replies (pending);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('tickets',3);
COMMIT;
