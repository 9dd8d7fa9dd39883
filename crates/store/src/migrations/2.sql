-- Agents' tasks, and what a timeline needs of a run. The columns that are added to a table are NULL
-- in the rows that version 1 wrote. `started` and `time` count from 1970, and a `start` counts from
-- the start of its run.

CREATE TABLE tasks (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    started INTEGER NOT NULL,
    duration INTEGER,
    status TEXT NOT NULL, -- running, finished, failed, or unknown if its host died
    owner TEXT, -- the lock that its host holds while it is running
    error_class TEXT
) STRICT;
CREATE INDEX tasks_by_time ON tasks (started);
CREATE INDEX tasks_running ON tasks (owner) WHERE owner IS NOT NULL;

CREATE TABLE model_calls (
    seq INTEGER PRIMARY KEY,
    task TEXT NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,
    model TEXT NOT NULL,
    started INTEGER NOT NULL,
    duration INTEGER NOT NULL,
    input_tokens INTEGER,
    output_tokens INTEGER,
    error TEXT
) STRICT;
CREATE INDEX model_calls_by_task ON model_calls (task, started);

-- The host's own have a task. Those that a run marks have the run, and its task if it has one.
CREATE TABLE milestones (
    seq INTEGER PRIMARY KEY,
    task TEXT,
    run TEXT REFERENCES runs (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    time INTEGER NOT NULL
) STRICT;
CREATE INDEX milestones_by_task ON milestones (task, time) WHERE task IS NOT NULL;
CREATE INDEX milestones_by_run ON milestones (run) WHERE run IS NOT NULL;

-- A run's figures, as PNG.
CREATE TABLE images (
    run INTEGER NOT NULL REFERENCES runs (seq) ON DELETE CASCADE,
    position INTEGER NOT NULL,
    size INTEGER NOT NULL,
    sha256 TEXT NOT NULL,
    content BLOB,
    PRIMARY KEY (run, position)
) STRICT;

-- No foreign key: a task is written in the background, and may come a moment after its run.
ALTER TABLE runs ADD COLUMN task TEXT;
-- The type check begins with the run. Verification comes after the run's own duration.
ALTER TABLE runs ADD COLUMN check_duration INTEGER;
ALTER TABLE runs ADD COLUMN verification_start INTEGER;
ALTER TABLE runs ADD COLUMN verification_duration INTEGER;
CREATE INDEX runs_by_task ON runs (task, started) WHERE task IS NOT NULL;

ALTER TABLE calls ADD COLUMN is_request INTEGER;
ALTER TABLE calls ADD COLUMN approval_start INTEGER;
ALTER TABLE calls ADD COLUMN approval_duration INTEGER;

-- The rule that staged it, in the words of the policy's review.
ALTER TABLE proposals ADD COLUMN rule TEXT;
CREATE TRIGGER proposals_keep_their_rule BEFORE UPDATE OF rule ON proposals
BEGIN SELECT RAISE(ABORT, 'a proposal is frozen'); END;

CREATE INDEX calls_of_tool ON calls (tool, run);
CREATE INDEX audit_by_proposal ON audit (proposal) WHERE proposal IS NOT NULL;
