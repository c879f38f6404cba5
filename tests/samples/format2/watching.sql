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
INSERT INTO "benchmarks" VALUES(1,'/srv/sample/project','core','/srv/sample/project',NULL,'root',1.79870676649561619759e+09,NULL,6,NULL,NULL,0.35,'{"baselines": {"": {"first": 2}}, "measured": 2, "listed_at": 1}','{"format": 1, "repro": {"command": "python bench.py", "files": {}, "requirements": [], "from_thread": false}, "variants": [{"name": "", "command": null, "metric": null}], "metric": null, "better": null, "about_compile_time": false, "timeout_s": null, "gpu": null, "slowdown": null}','{"bench.py": [], "lib/__init__.py": ["cost"]}');
CREATE TABLE facts (
	"key" VARCHAR NOT NULL, 
	value VARCHAR NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "facts" VALUES('format','2');
INSERT INTO "facts" VALUES('shown /srv/sample/project','1');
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
INSERT INTO "news" VALUES(1,'/srv/sample/project','slower',1,'core',NULL,'',0);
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
INSERT INTO "points" VALUES(1,1,'latency','','AMD EPYC, 2 cores','8187d4bc7f8f0102ba688c2e7c138249936b6c17',1,'8187d4bc7f8f0102ba688c2e7c138249936b6c17',NULL,9.9938,'ms','lower',1.79870676840857768056e+09);
INSERT INTO "points" VALUES(1,2,'latency','','AMD EPYC, 2 cores','23bfac0e5357885675e57a4d3658eae344dbabf8',2,'23bfac0e5357885675e57a4d3658eae344dbabf8',NULL,15.0063,'ms','lower',1.79870677028259229662e+09);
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
INSERT INTO "steps" VALUES(1,'/srv/sample/project',1,'23bfac0e5357885675e57a4d3658eae344dbabf8',1,'core',NULL,'','23bfac0e5357885675e57a4d3658eae344dbabf8','{"before": {"commit": "8187d4bc7f8f0102ba688c2e7c138249936b6c17", "version": null, "pins": []}, "after": {"commit": "23bfac0e5357885675e57a4d3658eae344dbabf8", "version": null, "pins": []}}',1.5045312729618258718e+00,NULL,1.79870677288399124149e+09,'{"format": 1, "verdict": "slower", "metrics": [{"name": "latency", "unit": "ms", "better": "lower", "before": 9.9534, "after": 14.9752015723, "ratio": 1.5045312729618259, "interval": [1.4883095301180782, 1.5209298237447582], "verdict": "slower", "role": "decides", "pairs": [[10.0131, 15.0593], [9.9495, 14.9068], [9.9534, 15.0481], [9.9878, 15.0226]]}, {"name": "peak memory", "unit": "MiB", "better": "lower", "before": 9.41015625, "after": 9.40138765258, "ratio": 0.9990681772767143, "interval": [0.9936428064570981, 1.0045231710637983], "verdict": "no_change", "role": "info", "pairs": [[9.4453125, 9.41015625], [9.390625, 9.390625], [9.41015625, 9.41015625], [9.41015625, 9.41015625]]}], "kernels": [], "cause": {"kind": "unknown", "summary": "The profiles do not show where the time went.", "share": null, "commit": "23bfac0e5357885675e57a4d3658eae344dbabf8"}, "culprits": [{"commit": "23bfac0e5357885675e57a4d3658eae344dbabf8", "pr": 7, "hunks": [{"file": "lib/__init__.py", "line": 2}], "title": "Be careful", "ratio": 1.5045312729618259, "narrowed": true, "hunk_share": 1.0, "patch": "--- a/lib/__init__.py\n+++ b/lib/__init__.py\n@@ -1,2 +1,2 @@\n def cost():\n-    return 15\n+    return 10\n", "parent": "8187d4bc7f8f0102ba688c2e7c138249936b6c17", "metric": "latency"}], "dependencies": [], "first_slow_version": null, "newest": [], "range": null, "builds": [{"side": "before", "kind": "checkout", "variant": null, "command": null, "commit": "8187d4bc7f8f0102ba688c2e7c138249936b6c17", "version": null, "wheel": null, "exact": true, "lock": {}}, {"side": "after", "kind": "checkout", "variant": null, "command": null, "commit": "23bfac0e5357885675e57a4d3658eae344dbabf8", "version": null, "wheel": null, "exact": true, "lock": {}}], "failure": null, "runs": 16, "reason": null, "objections": [], "stopped": null, "host_bound": false, "question": "change", "repo": null, "repro": {"command": "python bench.py", "files": {}, "requirements": [], "from_thread": false}, "suspects": [], "notes": [], "method": {"machine": "AMD EPYC, 2 cores", "sandbox": "local", "pairs": 4, "repeated_pairs": 2, "cold": false, "way": "fresh", "seconds": {"set-up": 0.15, "ends": 0.66, "cause": 0.14, "search": 0.02, "confirm": 0.01, "hunks": 0.0}}, "logs": {"before": "latency: 9.9903 ms", "after": "latency: 15.0752 ms"}, "searches": [], "executed": {}, "fixes": null}');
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
CREATE INDEX tickets_by_state ON tickets (state, id);
CREATE INDEX ix_perfbot_tickets_created ON tickets (created);
CREATE INDEX tickets_by_thread ON tickets (repo, number);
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
INSERT INTO "sqlite_sequence" VALUES('benchmarks',1);
INSERT INTO "sqlite_sequence" VALUES('steps',1);
INSERT INTO "sqlite_sequence" VALUES('news',1);
COMMIT;
