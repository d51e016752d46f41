-- Times are milliseconds since the Unix epoch. The JSON columns hold the types of the same name in server/model.

CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;

CREATE TABLE projects (
    id        TEXT PRIMARY KEY,
    name      TEXT NOT NULL,
    folder    TEXT NOT NULL,
    opened_ms INTEGER NOT NULL
) STRICT;

CREATE TABLE turns (
    id         TEXT PRIMARY KEY,
    project    TEXT NOT NULL REFERENCES projects,
    -- The turn whose agent asked for this one.
    parent     TEXT REFERENCES turns,
    state      TEXT NOT NULL,
    session_id TEXT,
    queued_ms  INTEGER NOT NULL,
    started_ms INTEGER,
    receipt    TEXT NOT NULL,
    ending     TEXT,
    progress   TEXT NOT NULL
) STRICT;
CREATE INDEX turns_unfinished ON turns (state) WHERE ending IS NULL;
CREATE INDEX turns_by_session ON turns (session_id) WHERE session_id IS NOT NULL;

-- Apart from `turns`, so that a checkpoint does not rewrite a long prompt.
CREATE TABLE turn_io (
    turn      TEXT PRIMARY KEY REFERENCES turns,
    prompt    TEXT NOT NULL,
    output_gz BLOB
) STRICT;

CREATE TABLE rooms (
    id                TEXT PRIMARY KEY,
    project           TEXT NOT NULL REFERENCES projects,
    name              TEXT NOT NULL,
    title             TEXT NOT NULL,
    project_label     TEXT NOT NULL,
    cwd               TEXT NOT NULL,
    initiator_host    TEXT NOT NULL,
    initiator_agent   TEXT NOT NULL,
    mode              TEXT NOT NULL,
    agents_dir        TEXT,
    strict_agents_dir INTEGER NOT NULL,
    created_ms        INTEGER NOT NULL,
    turns             INTEGER NOT NULL DEFAULT 0,
    unpriced_turns    INTEGER NOT NULL DEFAULT 0,
    cost_usd          REAL NOT NULL DEFAULT 0,
    UNIQUE (project, name)
) STRICT;

CREATE TABLE participants (
    room     TEXT NOT NULL REFERENCES rooms,
    agent    TEXT NOT NULL,
    position INTEGER NOT NULL,
    tier     TEXT NOT NULL,
    identity TEXT,
    session  TEXT,
    PRIMARY KEY (room, agent)
) STRICT;

CREATE TABLE messages (
    room       TEXT NOT NULL REFERENCES rooms,
    number     INTEGER NOT NULL,
    kind       TEXT NOT NULL CHECK (kind IN ('human', 'agent', 'answer', 'notice')),
    -- The room's cursor when it became readable; null for an answer that is still owed.
    posted     INTEGER,
    at_ms      INTEGER NOT NULL,
    author     TEXT NOT NULL,
    recipient  TEXT,
    -- An answer's text is its turn's. A fork shares the turns of its parent.
    turn       TEXT REFERENCES turns,
    question   INTEGER,
    under      INTEGER,
    -- What the turn was given, which becomes the session's once the turn succeeds.
    seen       TEXT,
    linked     TEXT REFERENCES rooms,
    -- The sender's own id, so that a message sent twice is stored and answered once.
    sender_key TEXT,
    text       TEXT NOT NULL,
    PRIMARY KEY (room, number)
) STRICT;
CREATE INDEX messages_by_posted ON messages (room, posted);
CREATE INDEX messages_owed ON messages (turn) WHERE posted IS NULL;
CREATE UNIQUE INDEX messages_by_sender_key ON messages (room, sender_key) WHERE sender_key IS NOT NULL;

CREATE TABLE journal (
    cursor      INTEGER PRIMARY KEY AUTOINCREMENT,
    at_ms       INTEGER NOT NULL,
    kind        TEXT NOT NULL,
    turn        TEXT,
    room        TEXT,
    -- 1, 2, 3 … within the room.
    room_cursor INTEGER,
    message     INTEGER
) STRICT;
CREATE UNIQUE INDEX journal_by_room ON journal (room, room_cursor) WHERE room IS NOT NULL;
