-- Every name that a session has had. Who is online is known only in memory.
CREATE TABLE peers (
    name    TEXT PRIMARY KEY,
    record  TEXT NOT NULL,
    seen_ms INTEGER NOT NULL
) STRICT;

CREATE TABLE mail (
    seq          INTEGER PRIMARY KEY,
    id           TEXT NOT NULL UNIQUE,
    project      TEXT NOT NULL REFERENCES projects,
    sender       TEXT NOT NULL,
    agent        TEXT NOT NULL,
    -- As the sender wrote it.
    address      TEXT NOT NULL,
    kind         TEXT NOT NULL,
    conversation TEXT NOT NULL,
    hop          INTEGER NOT NULL,
    reply_to     TEXT,
    is_direct    INTEGER NOT NULL,
    at_ms        INTEGER NOT NULL,
    body         TEXT NOT NULL
) STRICT;

CREATE INDEX mail_by_conversation ON mail (conversation);
CREATE INDEX mail_by_sender ON mail (sender, at_ms);

-- Stored, then offered any number of times, then read. One that nobody claimed in time is archived instead.
CREATE TABLE deliveries (
    mail       INTEGER NOT NULL REFERENCES mail,
    recipient  TEXT NOT NULL,
    is_quiet   INTEGER NOT NULL,
    offers     INTEGER NOT NULL DEFAULT 0,
    -- Until then it is with a reader that has yet to confirm it.
    leased_ms  INTEGER NOT NULL DEFAULT 0,
    has_woken  INTEGER NOT NULL DEFAULT 0,
    read_ms    INTEGER,
    archived   INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (mail, recipient)
) STRICT, WITHOUT ROWID;

CREATE INDEX deliveries_unread ON deliveries (recipient, is_quiet, mail) WHERE read_ms IS NULL AND archived = 0;

CREATE TABLE waits (
    id     TEXT PRIMARY KEY,
    peer   TEXT NOT NULL,
    filter TEXT NOT NULL,
    blocks INTEGER NOT NULL,
    UNIQUE (peer, filter)
) STRICT;

CREATE TABLE subagents (
    seq     INTEGER PRIMARY KEY,
    name    TEXT NOT NULL UNIQUE,
    project TEXT NOT NULL REFERENCES projects,
    state   TEXT NOT NULL,
    record  TEXT NOT NULL
) STRICT;

CREATE INDEX subagents_by_state ON subagents (state);
CREATE INDEX jobs_by_subagent ON jobs (spec ->> '$.subagent.name');

-- One is pending while it has no ruling, its turn has not ended, and its deadline has not passed.
CREATE TABLE approvals (
    seq         INTEGER PRIMARY KEY,
    id          TEXT NOT NULL UNIQUE,
    turn        TEXT NOT NULL REFERENCES turns (id),
    request     TEXT NOT NULL,
    asked_ms    INTEGER NOT NULL,
    deadline_ms INTEGER NOT NULL,
    ruling      TEXT
) STRICT;

CREATE INDEX approvals_by_deadline ON approvals (deadline_ms) WHERE ruling IS NULL;

CREATE TABLE questions (
    seq     INTEGER PRIMARY KEY,
    id      TEXT NOT NULL UNIQUE,
    project TEXT NOT NULL REFERENCES projects,
    status  TEXT NOT NULL,
    record  TEXT NOT NULL
) STRICT;

CREATE INDEX questions_by_status ON questions (status);

-- Councils and votes whose result is owed to a session as mail.
CREATE TABLE errands (
    subject TEXT PRIMARY KEY,
    peer    TEXT NOT NULL
) STRICT;

-- Claims on a resource, first come first served.
CREATE TABLE slots (
    ticket   INTEGER PRIMARY KEY AUTOINCREMENT,
    resource TEXT NOT NULL,
    record   TEXT NOT NULL
) STRICT;

-- Interrupted turns that the owner has seen, and lets be.
CREATE TABLE dismissals (turn TEXT PRIMARY KEY REFERENCES turns (id)) STRICT;

CREATE INDEX turns_interrupted ON turns (seq) WHERE state = 'interrupted';

-- Set where an agent recorded it.
ALTER TABLE decisions ADD COLUMN note TEXT;

-- `sources`, and what the bridge adds to them.
CREATE VIEW history (kind, key, number, project, path, title, author, at_ms, text, venue, backend) AS
    SELECT * FROM sources
    UNION ALL
    SELECT 'mail', id, 0, project, format('/projects/%s/peers?thread=%s#%s', project, id, id), sender || ' to ' || address,
           sender, at_ms, body, conversation, agent
    FROM mail
    UNION ALL
    SELECT 'question', id, 0, project, format('/projects/%s/waiting#%s', project, id), record ->> 'title',
           record ->> '$.askers[0]', record ->> 'askedAt', concat_ws(char(10), record ->> 'title', record ->> 'context'), id,
           NULL
    FROM questions
    UNION ALL
    SELECT 'approval', approvals.id, 0, project, '/jobs/' || turn, request ->> 'tool', receipt ->> 'agent', asked_ms,
           request ->> 'command', turn, receipt ->> 'backend'
    FROM approvals JOIN turns ON turns.id = turn;
