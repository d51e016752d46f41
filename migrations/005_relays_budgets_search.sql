-- Takes the place of the model in the agent's file.
ALTER TABLE participants ADD COLUMN model TEXT;

CREATE TABLE relays (
    room  TEXT PRIMARY KEY REFERENCES rooms (id),
    relay TEXT NOT NULL
) STRICT;

CREATE TABLE budgets (
    -- A room's id, or `day`.
    scope TEXT PRIMARY KEY,
    turns INTEGER,
    usd   REAL
) STRICT;

CREATE INDEX turns_by_start ON turns (started_ms) WHERE started_ms IS NOT NULL;

-- Everything that can be searched for. A row is found by its `kind`, `key` and `number`. Its `venue` is the id of
-- the room, council, vote, decision or job that it belongs to.
CREATE VIEW sources (kind, key, number, project, path, title, author, at_ms, text, venue, backend) AS
    SELECT 'room', id, 0, project, '/rooms/' || id, title, initiator_agent, created_ms, title, id, NULL FROM rooms
    UNION ALL
    SELECT 'message', room, number, rooms.project, format('/rooms/%s?at=%d#m-%d', room, number, number), title, author,
           at_ms, coalesce(answer, text), room, receipt ->> 'backend'
    FROM messages JOIN rooms ON rooms.id = room LEFT JOIN turns ON turns.id = turn
    UNION ALL
    SELECT 'council', id, 0, project, '/councils/' || id, title, author, created_ms, charter ->> 'question', id, NULL
    FROM councils
    UNION ALL
    SELECT 'council_turn', turn, 0, councils.project, format('/councils/%s#m-%d', council, number), title,
           receipt ->> 'agent', queued_ms, answer, council, receipt ->> 'backend'
    FROM sittings JOIN councils ON councils.id = council JOIN turns ON turns.id = turn
    UNION ALL
    SELECT 'vote', id, 0, project, '/deliberations/' || id, title, author, created_ms, line ->> '$.policy.question',
           id, NULL
    FROM deliberations JOIN ledger ON deliberation = id AND ledger.seq = 1
    UNION ALL
    SELECT 'ballot', turn, 0, deliberations.project, format('/deliberations/%s#m-%d', deliberation, ordinal + 1), title,
           receipt ->> 'agent', queued_ms, answer, deliberation, receipt ->> 'backend'
    FROM attempts JOIN deliberations ON deliberations.id = deliberation JOIN turns ON turns.id = turn
    UNION ALL
    SELECT 'decision', id, 0, project,
           format('/projects/%s/decisions#%s', coalesce(project, (SELECT id FROM projects ORDER BY opened_ms DESC)), id),
           topic, author, created_ms, topic || char(10) || text, id, NULL
    FROM decisions
    UNION ALL
    SELECT 'job', jobs.id, 0, project, '/jobs/' || jobs.id, title, receipt ->> 'agent', queued_ms,
           answer || char(10) || prompt, jobs.id, receipt ->> 'backend'
    FROM jobs JOIN turns ON turns.id = jobs.id JOIN turn_io ON turn = jobs.id
    UNION ALL
    SELECT 'job_turn', turn, 0, project, '/jobs/' || job, title, receipt ->> 'agent', queued_ms, answer, job,
           receipt ->> 'backend'
    FROM job_turns JOIN jobs ON jobs.id = job JOIN turns ON turns.id = turn;

-- The sources that are in the index, oldest first. `seq` is the rowid of `words`, which keeps no copy of the text.
CREATE TABLE documents (
    seq    INTEGER PRIMARY KEY,
    kind   TEXT NOT NULL,
    key    TEXT NOT NULL,
    number INTEGER NOT NULL,
    UNIQUE (kind, key, number)
) STRICT;

CREATE VIRTUAL TABLE words USING fts5 (text, content = '', contentless_delete = 1, tokenize = 'unicode61 remove_diacritics 2');
