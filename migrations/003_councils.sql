-- The council or other run that an event is about.
ALTER TABLE journal ADD COLUMN subject TEXT;

CREATE TABLE councils (
    seq         INTEGER PRIMARY KEY,
    id          TEXT NOT NULL UNIQUE,
    project     TEXT NOT NULL REFERENCES projects,
    title       TEXT NOT NULL,
    -- The CLI, or `browser` or `terminal`, and the agent or `human`.
    host        TEXT NOT NULL,
    author      TEXT NOT NULL,
    created_ms  INTEGER NOT NULL,
    -- The sender's own id, so that a form sent twice convenes one council.
    request_key TEXT UNIQUE,
    state       TEXT NOT NULL,
    course      TEXT NOT NULL,
    charter     TEXT NOT NULL
) STRICT;

CREATE TABLE sittings (
    council    TEXT NOT NULL REFERENCES councils (id),
    number     INTEGER NOT NULL,
    turn       TEXT NOT NULL UNIQUE REFERENCES turns (id),
    generation INTEGER NOT NULL,
    brief      TEXT NOT NULL,
    -- The generation in which it was set aside, to be taken again.
    released   INTEGER,
    PRIMARY KEY (council, number)
) STRICT;

CREATE TABLE panels (
    name  TEXT PRIMARY KEY COLLATE NOCASE,
    panel TEXT NOT NULL
) STRICT;

-- Worktrees that go when their turn ends, or at the next start.
CREATE TABLE throwaways (
    id       TEXT PRIMARY KEY,
    worktree TEXT NOT NULL
) STRICT;
