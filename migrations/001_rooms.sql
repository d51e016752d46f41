-- Times are milliseconds since the Unix epoch. The JSON columns hold the types of the same name in server/model.
-- `seq` columns keep rowids stable through VACUUM.

CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;

CREATE TABLE projects (
    id        TEXT PRIMARY KEY,
    name      TEXT NOT NULL,
    root      TEXT NOT NULL,
    opened_ms INTEGER NOT NULL
) STRICT;

CREATE TABLE turns (
    seq        INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    project    TEXT NOT NULL REFERENCES projects,
    -- The turn whose agent asked for this one.
    parent     TEXT REFERENCES turns (id),
    state      TEXT NOT NULL,
    session_id TEXT,
    queued_ms  INTEGER NOT NULL,
    started_ms INTEGER,
    receipt    TEXT NOT NULL,
    ending     TEXT,
    -- Without its text, which is `answer`.
    progress   TEXT NOT NULL,
    answer     TEXT NOT NULL DEFAULT ''
) STRICT;
CREATE INDEX turns_unfinished ON turns (state) WHERE ending IS NULL;
CREATE INDEX turns_by_session ON turns (session_id) WHERE session_id IS NOT NULL;

-- Apart from `turns`, so that a checkpoint does not rewrite a long prompt.
CREATE TABLE turn_io (
    turn      TEXT PRIMARY KEY REFERENCES turns (id),
    prompt    TEXT NOT NULL,
    output_gz BLOB
) STRICT;

CREATE TABLE rooms (
    seq               INTEGER PRIMARY KEY,
    id                TEXT NOT NULL UNIQUE,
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
    cost_usd          REAL,
    UNIQUE (project, name)
) STRICT;

CREATE TABLE participants (
    room     TEXT NOT NULL REFERENCES rooms (id),
    agent    TEXT NOT NULL,
    position INTEGER NOT NULL,
    tier     TEXT NOT NULL,
    identity TEXT,
    session  TEXT,
    PRIMARY KEY (room, agent)
) STRICT;

CREATE TABLE messages (
    seq        INTEGER PRIMARY KEY,
    room       TEXT NOT NULL REFERENCES rooms (id),
    number     INTEGER NOT NULL,
    -- human, agent, answer or notice.
    kind       TEXT NOT NULL,
    -- The room's cursor when it became readable; null for an answer that is still owed.
    posted     INTEGER,
    at_ms      INTEGER NOT NULL,
    author     TEXT NOT NULL,
    recipient  TEXT,
    -- An answer's text is its turn's. A fork shares the turns of its parent.
    turn       TEXT REFERENCES turns (id),
    question   INTEGER,
    under      INTEGER,
    -- What the turn was given, which becomes the session's once the turn succeeds.
    seen       TEXT,
    linked     TEXT REFERENCES rooms (id),
    -- The sender's own id, so that a message sent twice is stored and answered once.
    sender_key TEXT,
    text       TEXT NOT NULL,
    UNIQUE (room, number)
) STRICT;
CREATE INDEX messages_by_posted ON messages (room, posted);
CREATE INDEX messages_owed ON messages (turn) WHERE posted IS NULL;
CREATE UNIQUE INDEX messages_by_sender_key ON messages (room, sender_key) WHERE sender_key IS NOT NULL;

CREATE TABLE journal (
    cursor      INTEGER PRIMARY KEY AUTOINCREMENT,
    at_ms       INTEGER NOT NULL,
    kind        TEXT NOT NULL,
    -- Who asked for it, where that is not the author of its message.
    actor       TEXT,
    turn        TEXT,
    room        TEXT,
    -- 1, 2, 3 … within the room.
    room_cursor INTEGER,
    message     INTEGER
) STRICT;
CREATE UNIQUE INDEX journal_by_room ON journal (room, room_cursor) WHERE room IS NOT NULL;
