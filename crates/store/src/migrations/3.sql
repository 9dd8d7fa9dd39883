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
