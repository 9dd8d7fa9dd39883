-- Times are microseconds since 1970 in UTC, and durations are microseconds. A payload is a value in
-- the wire format; it is NULL if it was not kept, and its size says whether there was one.

PRAGMA application_id = 1935893868; -- "scel"

-- Long columns come last, so that listing runs does not read through them.
CREATE TABLE runs (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    session TEXT NOT NULL,
    started INTEGER NOT NULL,
    duration INTEGER,
    verdict TEXT NOT NULL,
    owner TEXT, -- the lock that its host holds while it is running
    error_class TEXT,
    state TEXT,
    payloads INTEGER NOT NULL,
    error TEXT,
    code TEXT NOT NULL,
    policy TEXT NOT NULL,
    inputs_size INTEGER NOT NULL,
    inputs_sha256 TEXT,
    value_size INTEGER NOT NULL DEFAULT 0,
    value_sha256 TEXT,
    traceback TEXT,
    stdout TEXT,
    stderr TEXT,
    reply TEXT,
    inputs BLOB,
    value BLOB
) STRICT;
CREATE INDEX runs_by_time ON runs (started);
CREATE INDEX runs_by_verdict ON runs (verdict, started);
CREATE INDEX runs_by_session ON runs (session, started);
CREATE INDEX runs_by_error ON runs (error_class, started) WHERE error_class IS NOT NULL;

CREATE TABLE calls (
    run INTEGER NOT NULL REFERENCES runs (seq) ON DELETE CASCADE,
    position INTEGER NOT NULL,
    tool TEXT NOT NULL,
    start INTEGER NOT NULL,
    duration INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    error TEXT,
    arguments_size INTEGER NOT NULL,
    result_size INTEGER NOT NULL,
    arguments BLOB,
    result BLOB,
    PRIMARY KEY (run, position)
) STRICT;
CREATE INDEX calls_by_tool ON calls (run, tool);

CREATE TABLE files (
    run INTEGER NOT NULL REFERENCES runs (seq) ON DELETE CASCADE,
    path BLOB NOT NULL,
    size INTEGER NOT NULL,
    sha256 TEXT NOT NULL,
    content BLOB,
    PRIMARY KEY (run, path)
) STRICT;

CREATE TABLE proposals (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    run TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    tool TEXT NOT NULL,
    staged INTEGER NOT NULL,
    status TEXT NOT NULL,
    owner TEXT, -- the lock that the approving process holds while it is running
    schema TEXT NOT NULL,
    arguments_sha256 TEXT NOT NULL,
    error TEXT,
    arguments BLOB NOT NULL,
    sent BLOB NOT NULL,
    value BLOB
) STRICT;
CREATE INDEX proposals_by_status ON proposals (status);
CREATE INDEX proposals_by_run ON proposals (run);

CREATE TRIGGER proposals_are_frozen
BEFORE UPDATE OF id, run, tool, schema, arguments_sha256, arguments, sent ON proposals
BEGIN SELECT RAISE(ABORT, 'a proposal is frozen'); END;

-- It outlives what it names, so it has no foreign keys.
CREATE TABLE audit (
    seq INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    run TEXT NOT NULL,
    proposal TEXT,
    call INTEGER,
    tool TEXT NOT NULL,
    arguments_sha256 TEXT,
    reason TEXT
) STRICT;
CREATE INDEX audit_by_run ON audit (run);

CREATE TRIGGER audit_is_never_updated BEFORE UPDATE ON audit
BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE TRIGGER audit_is_never_deleted BEFORE DELETE ON audit
BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
-- INSERT OR REPLACE deletes without firing the trigger above.
CREATE TRIGGER audit_is_never_replaced BEFORE INSERT ON audit
WHEN EXISTS (SELECT 1 FROM audit WHERE seq = NEW.seq)
BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
