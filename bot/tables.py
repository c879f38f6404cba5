"""The bot's own tables, which runners cannot read or write."""

import sqlalchemy as sa

SCHEMA = "perfbot"
metadata = sa.MetaData(schema=SCHEMA)
OPEN = ("new", "queued")
RUNS = ("repro", "bisect", "versus", "tune", "retry", "label")  # the verbs that start jobs
WORST_FIRST = ("slower", "running", "queued", "cancelled", "failed", "inconclusive", "measured", "faster", "no_change")

# One per accepted delivery. new -> queued -> answered, or cancelled; `ignored` ones get no reply.
tickets = sa.Table(
    "tickets",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("key", sa.String, nullable=False, unique=True),
    sa.Column("repo", sa.String, nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("user", sa.String, nullable=False),
    sa.Column("private", sa.Boolean, nullable=False),
    sa.Column("kind", sa.String, nullable=False),
    sa.Column("verb", sa.String),  # set once its sender is known to have write permission
    sa.Column("state", sa.String, nullable=False, default="new"),
    sa.Column("summary", sa.String, nullable=False, default=""),
    sa.Column("attempts", sa.Integer, nullable=False, default=0),
    sa.Column("retry_at", sa.Float, nullable=False, default=0),
    sa.Column("created", sa.Float, nullable=False, index=True),
    sa.Column("request", sa.JSON, nullable=False),
    sa.Column("title", sa.String),  # of the thread
    sa.Column("outcome", sa.String),  # the worst verdict of its jobs, once they have all finished
    sa.Column("notes", sa.JSON),  # sentences about the choice of its jobs
    sa.Column("words", sa.String),  # this and the next are what a closed ticket can be found by
    sa.Column("commits", sa.String),
    sa.Index("tickets_by_state", "state", "id"),
    sa.Index("tickets_by_thread", "repo", "number"),
    sqlite_autoincrement=True,
)
jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("ticket", sa.Integer, nullable=False, index=True),
    sa.Column("origin", sa.String, nullable=False),
    sa.Column("label", sa.String),
    sa.Column("workflow", sa.String, nullable=False),
    sa.Column("queue", sa.String),
    sa.Column("finished", sa.Boolean, nullable=False, default=False, index=True),
    sa.Column("seconds", sa.Float),
    sa.Column("job", sa.JSON, nullable=False),
    sa.Column("report", sa.JSON),
    sa.Column("watched", sa.String),  # the name of the watched benchmark that it runs
    sa.Column("is_confirming", sa.Boolean),  # that benchmark seemed slower, and now runs a second time
    sa.Column("fixes", sa.JSON),  # the slowdown that its pull request says it fixes
)
# What each comment or check run should say. It is `pending` until its latest version has been sent.
replies = sa.Table(
    "replies",
    metadata,
    sa.Column("key", sa.String, primary_key=True),
    sa.Column("repo", sa.String, nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("ticket", sa.Integer, nullable=False, index=True),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("pending", sa.Boolean, nullable=False, index=True),
    sa.Column("remote_id", sa.BigInteger),
    sa.Column("nonce", sa.String),  # set before a POST, so that its result can be found if the answer is lost
    sa.Column("failures", sa.Integer, nullable=False, default=0),
    sa.Column("retry_at", sa.Float, nullable=False, default=0),
    sa.Column("content", sa.JSON, nullable=False),
)
facts = sa.Table(
    "facts", metadata, sa.Column("key", sa.String, primary_key=True), sa.Column("value", sa.String, nullable=False)
)

# The watch list. `repo` is `owner/name` in lower case, or else the repository's path or URL.
benchmarks = sa.Table(
    "benchmarks",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("repo", sa.String, nullable=False),
    sa.Column("name", sa.String, nullable=False),
    sa.Column("location", sa.String, nullable=False),
    sa.Column("thread", sa.Integer),
    sa.Column("approved_by", sa.String, nullable=False),
    sa.Column("approved_at", sa.Float, nullable=False),
    sa.Column("paused", sa.String),  # the reason
    sa.Column("version", sa.Integer, nullable=False, default=0),  # rises with each change, so that none is made twice
    sa.Column("due_since", sa.Float, index=True),  # set while its state holds a task
    sa.Column("workflow", sa.String),  # of the first task, while the queue has it
    sa.Column("seconds", sa.Float),  # that its last measurement took
    sa.Column("state", sa.JSON, nullable=False),
    sa.Column("definition", sa.JSON, nullable=False),
    sa.Column("executed", sa.JSON),
    sa.Column("dropped_at", sa.Float),  # when it was taken off the list. Its history stays
    sa.UniqueConstraint("repo", "name"),
    sqlite_autoincrement=True,
)
# One for each metric of each measurement of a benchmark.
points = sa.Table(
    "points",
    metadata,
    sa.Column("benchmark", sa.Integer, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),  # of the measurement, counted for each benchmark
    sa.Column("metric", sa.String, primary_key=True),
    sa.Column("variant", sa.String, nullable=False),
    sa.Column("machine", sa.String, nullable=False),
    sa.Column("tick", sa.String, nullable=False, index=True),
    sa.Column("position", sa.Integer, nullable=False),
    sa.Column("commit", sa.String),
    sa.Column("version", sa.String),
    sa.Column("value", sa.Float, nullable=False),
    sa.Column("unit", sa.String),
    sa.Column("better", sa.String, nullable=False),
    sa.Column("time", sa.Float, nullable=False),
)
# One for each cause that was confirmed to slow a benchmark. The steps of one regression share its number.
steps = sa.Table(
    "steps",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("repo", sa.String, nullable=False),
    sa.Column("regression", sa.Integer, index=True),  # the id of its first step
    sa.Column("cause", sa.String, nullable=False),  # the culprit, or the range where none was found
    sa.Column("benchmark", sa.Integer, nullable=False, index=True),
    sa.Column("name", sa.String, nullable=False),  # the benchmark's, since a step outlives it
    sa.Column("thread", sa.Integer),
    sa.Column("variant", sa.String, nullable=False),
    sa.Column("tick", sa.String, nullable=False),  # the one that found it
    sa.Column("span", sa.JSON, nullable=False),
    sa.Column("ratio", sa.Float, nullable=False),
    sa.Column("recovered", sa.String),  # the revision at which the speed was seen to be back
    sa.Column("time", sa.Float, nullable=False),
    sa.Column("report", sa.JSON, nullable=False),
    sa.Column("slower", sa.JSON),  # the ratio of each metric that got slower, by name
    sa.Index("steps_by_cause", "repo", "cause"),
    sqlite_autoincrement=True,
)
# What watching has found and must tell once. It is written together with the finding.
news = sa.Table(
    "news",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("repo", sa.String, nullable=False),
    sa.Column("kind", sa.String, nullable=False),  # slower, joined, recovered, paused or not_judged
    sa.Column("regression", sa.Integer),
    sa.Column("name", sa.String, nullable=False),
    sa.Column("thread", sa.Integer),
    sa.Column("text", sa.String, nullable=False),
    sa.Column("is_told", sa.Boolean, nullable=False, default=False, index=True),
    sqlite_autoincrement=True,
)
