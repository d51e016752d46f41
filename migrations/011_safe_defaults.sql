-- A long message is handed over in parts. This is how many bytes of its body the recipient has been given so far.
ALTER TABLE deliveries ADD COLUMN given_bytes INTEGER NOT NULL DEFAULT 0;

-- Why a decision is no longer current: the owner withdrew it, or the decision with this id took its place.
ALTER TABLE decisions ADD COLUMN withdrawn_ms INTEGER;
ALTER TABLE decisions ADD COLUMN replaced_by TEXT;

-- The tree that had been applied from the worktree before this job changed it again.
ALTER TABLE builds ADD COLUMN applied_before TEXT;

-- A build's report is kept for good, so it does not say whether the changes have been applied.
UPDATE messages
SET text = substr(text, 1, instr(text, ', not yet applied:') - 1) || substr(text, instr(text, ', not yet applied:') + 17)
WHERE kind = 'agent' AND substr(text, 1, 60) GLOB 'Changed [0-9]* in a worktree, not yet applied:*';

-- What the file system knows of a project's folder, by which the project is recognised after a move.
ALTER TABLE projects ADD COLUMN identity TEXT;

-- Worktrees that are being made. One that is still here at a start has no owner, and is removed.
CREATE TABLE pending_worktrees (
    path   TEXT PRIMARY KEY,
    record TEXT NOT NULL
) STRICT;

-- A room's turns that a subscription covered, and their list price, which is no cost.
ALTER TABLE rooms ADD COLUMN subscription_turns INTEGER NOT NULL DEFAULT 0;
ALTER TABLE rooms ADD COLUMN list_price_usd REAL;

-- The logins that were last seen billing extra usage, and when their plans are expected to cover turns again.
CREATE TABLE extra_usage (
    account  TEXT PRIMARY KEY,
    seen_ms  INTEGER NOT NULL,
    until_ms INTEGER NOT NULL
) STRICT;

-- A room's page looks up each participant's last answer, however long ago that was.
CREATE INDEX answers_by_author ON messages (room, author, number) WHERE kind = 'answer';
