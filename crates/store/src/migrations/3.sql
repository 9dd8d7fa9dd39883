-- The shape of what each tool has returned, for a tool whose signature does not say. It has keys
-- and types, and no values. It is pruned with the run that showed it.
CREATE TABLE result_shapes (
    tool TEXT PRIMARY KEY,
    signature TEXT NOT NULL, -- a hash of the tool's parameters and its declared result
    run TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    shape TEXT NOT NULL -- JSON
) STRICT;
CREATE INDEX result_shapes_by_run ON result_shapes (run);

-- What each stored budget has spent on each tool. A slot is a quarter of an hour, counted from
-- 1970, and the slot -1 adds up all time. A tally is JSON, with its sums as decimal text.
CREATE TABLE budget_totals (
    budget TEXT NOT NULL,
    tool TEXT NOT NULL,
    slot INTEGER NOT NULL,
    period TEXT, -- that of the latest call's rule, such as 'day UTC'
    tally TEXT NOT NULL,
    PRIMARY KEY (budget, tool, slot)
) STRICT;

-- The calls that those totals count. They outlive their runs and proposals.
CREATE TABLE budget_shares (
    budget TEXT NOT NULL,
    id TEXT NOT NULL,
    tool TEXT NOT NULL,
    slot INTEGER NOT NULL,
    owner TEXT, -- if it is set, the share counts only while this lock is held
    proposal TEXT,
    tally TEXT NOT NULL,
    PRIMARY KEY (budget, id)
) STRICT;
CREATE INDEX budget_shares_held ON budget_shares (budget, owner) WHERE owner IS NOT NULL;
CREATE INDEX budget_shares_by_proposal ON budget_shares (proposal) WHERE proposal IS NOT NULL;

-- A hash of the tool and the values that a rule's `unique` names.
CREATE TABLE budget_keys (
    budget TEXT NOT NULL,
    key TEXT NOT NULL,
    share TEXT NOT NULL,
    PRIMARY KEY (budget, key),
    FOREIGN KEY (budget, share) REFERENCES budget_shares (budget, id) ON DELETE CASCADE
) STRICT;
CREATE INDEX budget_keys_by_share ON budget_keys (budget, share);

CREATE TRIGGER proposals_keep_their_share AFTER INSERT ON proposals
BEGIN UPDATE budget_shares SET owner = NULL WHERE proposal = NEW.id; END;
CREATE TRIGGER proposals_give_their_share_back AFTER UPDATE OF status ON proposals
WHEN NEW.status IN ('rejected', 'stale')
BEGIN UPDATE budget_shares SET owner = 'nobody' WHERE proposal = NEW.id; END;

-- A conversation's id is the `session` of its runs, whose `position`s count from 1.
CREATE TABLE conversations (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    owner TEXT -- the lock of the session that opened it last, which is held until that closes
) STRICT;
ALTER TABLE runs ADD COLUMN position INTEGER;
CREATE INDEX runs_by_position ON runs (session, position) WHERE position IS NOT NULL;

-- A save is the first to hold the runs from `first_run` to `last_run`, of which there may be none.
CREATE TABLE saves (
    conversation TEXT NOT NULL REFERENCES conversations (id) ON DELETE CASCADE,
    number INTEGER NOT NULL,
    time INTEGER NOT NULL,
    first_run INTEGER NOT NULL,
    last_run INTEGER NOT NULL,
    size INTEGER NOT NULL,
    manifest BLOB NOT NULL, -- the head of a snapshot, which lists its chunks
    PRIMARY KEY (conversation, number)
) STRICT;

-- The bytes of all saves, each stored once under its BLAKE3 hash. One goes with its last use.
CREATE TABLE chunks (
    seq INTEGER PRIMARY KEY,
    hash BLOB NOT NULL UNIQUE,
    content BLOB NOT NULL
) STRICT;
CREATE TABLE chunk_uses (
    conversation TEXT NOT NULL REFERENCES conversations (id) ON DELETE CASCADE,
    chunk INTEGER NOT NULL REFERENCES chunks (seq),
    save INTEGER NOT NULL, -- the number of the conversation's latest save that has it
    PRIMARY KEY (conversation, chunk)
) STRICT, WITHOUT ROWID;
CREATE INDEX chunk_uses_by_chunk ON chunk_uses (chunk);
CREATE TRIGGER chunks_go_with_their_last_use AFTER DELETE ON chunk_uses
WHEN NOT EXISTS (SELECT 1 FROM chunk_uses WHERE chunk = OLD.chunk)
BEGIN DELETE FROM chunks WHERE seq = OLD.chunk; END;

-- How long a call waited for its turn under the limit on concurrency. It is part of its duration.
ALTER TABLE calls ADD COLUMN queue_duration INTEGER;
CREATE INDEX calls_with_errors ON calls (run) WHERE error IS NOT NULL;

-- The arguments that an audit entry is about, copied here when their run is pruned.
CREATE TABLE audit_arguments (
    subject TEXT PRIMARY KEY, -- a proposal's id, or a run's id, a slash and a call's position
    session TEXT NOT NULL, -- the run's, since forgetting a conversation deletes these too
    arguments BLOB NOT NULL
) STRICT;

-- A list of files, or the versions of Python and its packages, as JSON. Runs share them.
CREATE TABLE manifests (
    sha256 TEXT PRIMARY KEY,
    content TEXT NOT NULL
) STRICT;

-- What a run could read, and what judged it. The first three columns name manifests. A list of
-- files is NULL until the host has hashed them.
CREATE TABLE provenance (
    run INTEGER PRIMARY KEY REFERENCES runs (seq) ON DELETE CASCADE,
    mounts TEXT,
    own TEXT, -- the session's documents and uploads, and what its earlier runs left in out/
    environment TEXT,
    verifier TEXT,
    verifier_sha256 TEXT
) STRICT;
CREATE INDEX files_by_hash ON files (sha256);
CREATE INDEX images_by_hash ON images (sha256);

-- The hashes of large sources, so that each new process need not read them again.
CREATE TABLE known_hashes (
    version TEXT PRIMARY KEY, -- a hash of a file's path, inode, size and times
    sha256 TEXT NOT NULL
) STRICT;

-- A conversation's run that waits for answers. One that has expired has no head and no journal.
CREATE TABLE pauses (
    run TEXT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
    conversation TEXT NOT NULL UNIQUE REFERENCES conversations (id),
    expires INTEGER NOT NULL,
    summary TEXT NOT NULL, -- the sentences that say which calls had run
    head BLOB -- what the run started from
) STRICT;
CREATE INDEX pauses_by_expiry ON pauses (expires);

-- What a paused run is replayed from, in the pieces in which it was written.
CREATE TABLE journals (
    seq INTEGER PRIMARY KEY,
    run TEXT NOT NULL REFERENCES pauses (run) ON DELETE CASCADE,
    events BLOB NOT NULL
) STRICT;
CREATE INDEX journals_by_run ON journals (run);

-- The proposals that are the open questions of paused runs, and the calls that they are about.
CREATE TABLE questions (
    proposal TEXT PRIMARY KEY REFERENCES proposals (id) ON DELETE CASCADE,
    run TEXT NOT NULL,
    position INTEGER NOT NULL
) STRICT;
CREATE INDEX questions_by_run ON questions (run);

-- A resumed run whose host has died still has its journal, which says whether it can go on.
CREATE TRIGGER abandoned_resumes_are_paused AFTER UPDATE OF verdict ON runs
WHEN NEW.verdict = 'unknown' AND EXISTS (SELECT 1 FROM pauses WHERE run = NEW.id)
BEGIN UPDATE runs SET verdict = 'paused' WHERE seq = NEW.seq; END;

-- The edits that a person chose, where they approved only some of a proposal's.
CREATE TABLE chosen_edits (
    proposal TEXT PRIMARY KEY REFERENCES proposals (id) ON DELETE CASCADE,
    indexes TEXT NOT NULL -- JSON
) STRICT;

-- What each approval made of a document, as hashes, so that our own changes can be told from others'.
CREATE TABLE document_steps (
    seq INTEGER PRIMARY KEY,
    document TEXT NOT NULL,
    old TEXT NOT NULL,
    new TEXT NOT NULL,
    edits TEXT NOT NULL
) STRICT;
CREATE INDEX document_steps_by_document ON document_steps (document, seq);

-- The versions and the edits that those hashes name, and documents that were given as bytes.
CREATE TABLE document_contents (
    sha256 TEXT NOT NULL,
    proposal TEXT NOT NULL REFERENCES proposals (id) ON DELETE CASCADE,
    content BLOB NOT NULL,
    PRIMARY KEY (sha256, proposal)
) STRICT;
CREATE INDEX document_contents_by_proposal ON document_contents (proposal);
