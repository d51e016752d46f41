CREATE TABLE deliberations (
    seq         INTEGER PRIMARY KEY,
    id          TEXT NOT NULL UNIQUE,
    project     TEXT NOT NULL REFERENCES projects,
    title       TEXT NOT NULL,
    host        TEXT NOT NULL,
    author      TEXT NOT NULL,
    created_ms  INTEGER NOT NULL,
    request_key TEXT,
    venue       TEXT NOT NULL,
    -- `voting`, `waiting` for the owner, or `ended`. It serves lists; the state is computed from the ledger.
    activity    TEXT NOT NULL,
    UNIQUE (project, request_key)
) STRICT;

-- Only ever appended to. Each line is stored exactly as it is exported.
CREATE TABLE ledger (
    deliberation TEXT NOT NULL REFERENCES deliberations (id),
    seq          INTEGER NOT NULL,
    line         TEXT NOT NULL,
    PRIMARY KEY (deliberation, seq)
) STRICT;

CREATE TABLE attempts (
    deliberation TEXT NOT NULL REFERENCES deliberations (id),
    ordinal      INTEGER NOT NULL,
    turn         TEXT NOT NULL UNIQUE REFERENCES turns (id),
    PRIMARY KEY (deliberation, ordinal)
) STRICT;

-- Each row is one revision of a topic.
CREATE TABLE decisions (
    seq          INTEGER PRIMARY KEY,
    id           TEXT NOT NULL UNIQUE,
    -- The topic in lower case.
    topic_key    TEXT NOT NULL,
    topic        TEXT NOT NULL,
    text         TEXT NOT NULL,
    -- NULL where it holds in every project.
    project      TEXT REFERENCES projects,
    author       TEXT NOT NULL,
    ratified     INTEGER NOT NULL,
    deliberation TEXT UNIQUE REFERENCES deliberations (id),
    created_ms   INTEGER NOT NULL,
    current      INTEGER NOT NULL
) STRICT;

CREATE INDEX decisions_by_topic ON decisions (topic_key);
