-- Councils, votes and manifests become runs of one engine, and the turns of councils and votes become jobs.
-- Every value that a query filters on or selects gets a column, so that no query, index or view reads inside JSON.

DROP VIEW history;
DROP VIEW sources;

CREATE TABLE runs (
    seq          INTEGER PRIMARY KEY,
    id           TEXT NOT NULL UNIQUE,
    kind         TEXT NOT NULL,
    project      TEXT NOT NULL REFERENCES projects,
    title        TEXT NOT NULL,
    -- The CLI, or `browser` or `terminal`, and the agent or `human`.
    host         TEXT NOT NULL,
    author       TEXT NOT NULL,
    created_ms   INTEGER NOT NULL,
    ended_ms     INTEGER,
    state        TEXT NOT NULL DEFAULT 'running',
    revision     INTEGER NOT NULL DEFAULT 0,
    -- The sender's own id, so that a request which is sent twice starts one run.
    request_key  TEXT,
    -- The run and the step that started this run, if it is a child run.
    parent       TEXT REFERENCES runs (id),
    parent_step  INTEGER,
    deadline_ms  INTEGER,
    max_turns    INTEGER,
    max_usd      REAL,
    -- These four are copied from the run's kind, so that lists and search need to know no kind.
    is_listed    INTEGER NOT NULL,
    noun         TEXT NOT NULL,
    step_noun    TEXT,
    waiting_note TEXT,
    credit_pause TEXT,
    warnings     TEXT NOT NULL DEFAULT '[]',
    data         TEXT NOT NULL DEFAULT 'null',
    UNIQUE (kind, project, request_key)
) STRICT;
CREATE INDEX runs_by_kind ON runs (kind, id);
CREATE INDEX runs_by_state ON runs (state);
CREATE UNIQUE INDEX runs_by_parent ON runs (parent, parent_step) WHERE parent IS NOT NULL;

-- This is apart from `runs`, so that the end of a step does not rewrite a long config.
CREATE TABLE run_configs (
    run             TEXT PRIMARY KEY REFERENCES runs (id),
    searchable_text TEXT NOT NULL,
    config          TEXT NOT NULL
) STRICT;

-- A step's job or child run names the step, in `jobs.step` or `runs.parent_step`.
CREATE TABLE steps (
    run       TEXT NOT NULL REFERENCES runs (id),
    number    INTEGER NOT NULL,
    key       TEXT NOT NULL,
    has_ended INTEGER NOT NULL DEFAULT 0,
    -- How an ordinary job went. It outlasts the job, which `prune` may remove.
    summary   TEXT,
    PRIMARY KEY (run, number),
    UNIQUE (run, key)
) STRICT;
CREATE INDEX steps_unended ON steps (run) WHERE NOT has_ended;

ALTER TABLE jobs ADD COLUMN run TEXT REFERENCES runs (id);
ALTER TABLE jobs ADD COLUMN step INTEGER;
-- A sealed job is seen only through its run.
ALTER TABLE jobs ADD COLUMN is_sealed INTEGER NOT NULL DEFAULT 0;
CREATE UNIQUE INDEX jobs_by_step ON jobs (run, step) WHERE run IS NOT NULL;

-- Councils.

INSERT INTO runs (id, kind, project, title, host, author, created_ms, ended_ms, state, request_key,
                  is_listed, noun, step_noun, waiting_note, credit_pause, warnings, data)
SELECT id, 'council', project, title, host, author, created_ms, course ->> 'ended_ms', state, request_key,
       1, 'council', 'council_turn', 'council to continue', course ->> 'credit_pause', coalesce(course -> 'warnings', '[]'),
       json_set(json_remove(course, '$.ended_ms', '$.credit_pause', '$.warnings', '$.seats'),
                '$.agents', json(coalesce(course -> 'seats', '[]')),
                '$.released', json((SELECT json_group_array(number) FROM sittings
                                    WHERE council = councils.id AND released IS NOT NULL)))
FROM councils ORDER BY seq;

INSERT INTO run_configs (run, searchable_text, config) SELECT id, charter ->> 'question', charter FROM councils;

INSERT INTO steps (run, number, key, has_ended)
SELECT council, number,
       json_object('agent', receipt ->> 'agent', 'inputs', json(brief), 'generation', generation,
                   'attempt', row_number() OVER (PARTITION BY council, receipt ->> 'agent', brief ORDER BY number)),
       1
FROM sittings JOIN turns ON turns.id = turn;

-- Votes. Their ledgers are copied line for line. A damaged line may hold anything, so each number in it is cast.

INSERT INTO runs (id, kind, project, title, host, author, created_ms, ended_ms, state, request_key, deadline_ms, max_turns,
                  is_listed, noun, step_noun, waiting_note, credit_pause, warnings)
SELECT id, 'deliberation', project, title, host, author, created_ms,
       iif(activity = 'ended', coalesce(CAST(last_line ->> 'at_ms' AS INTEGER), created_ms), NULL),
       CASE WHEN activity = 'voting' THEN 'running'
            WHEN activity = 'waiting' THEN 'paused'
            WHEN last_line ->> 'to' = 'CANCELLED' THEN 'cancelled'
            WHEN last_line ->> 'to' = 'TIMED_OUT' THEN 'timed_out'
            ELSE 'finished' END,
       request_key, CAST(first_line ->> '$.policy.deadline_unix_ms' AS INTEGER),
       CAST(first_line ->> '$.policy.max_attempts' AS INTEGER),
       1, 'vote', 'ballot', 'vote to ratify or resume', venue ->> 'credit_pause', coalesce(venue -> 'warnings', '[]')
FROM (SELECT *,
             (SELECT line FROM ledger WHERE deliberation = id AND ledger.seq = 1 AND json_valid(line)) AS first_line,
             (SELECT line FROM ledger WHERE deliberation = id AND json_valid(line) ORDER BY ledger.seq DESC) AS last_line
      FROM deliberations)
ORDER BY seq;

INSERT INTO run_configs (run, searchable_text, config)
SELECT id,
       coalesce((SELECT line ->> '$.policy.question' FROM ledger
                 WHERE deliberation = id AND ledger.seq = 1 AND json_valid(line)), title),
       json_remove(venue, '$.credit_pause', '$.warnings')
FROM deliberations;

INSERT INTO steps (run, number, key, has_ended) SELECT deliberation, ordinal + 1, CAST(ordinal AS TEXT), 1 FROM attempts;

INSERT INTO jobs (id, title, spec, nonce, prompt_sha256, request_sha256, findings, has_ended, run, step, is_sealed)
SELECT turn, title, json_object('agent', receipt ->> 'agent', 'cwd', receipt ->> 'cwd'), lower(hex(randomblob(16))),
       receipt ->> 'prompt_sha256', receipt ->> 'request_sha256', '{}', 1, runs.id, number, 1
FROM (SELECT council AS run, number, turn FROM sittings UNION ALL SELECT deliberation, ordinal + 1, turn FROM attempts) old
JOIN runs ON runs.id = old.run
JOIN turns ON turns.id = turn
ORDER BY turns.seq;

-- SQLite cannot change what a column refers to, so these two tables are made anew.

ALTER TABLE ledger RENAME TO old_ledger;
-- A ledger is only ever appended to. Each line is stored exactly as it is exported.
CREATE TABLE ledger (
    deliberation TEXT NOT NULL REFERENCES runs (id),
    seq          INTEGER NOT NULL,
    line         TEXT NOT NULL,
    PRIMARY KEY (deliberation, seq)
) STRICT;
INSERT INTO ledger SELECT deliberation, seq, line FROM old_ledger;
DROP TABLE old_ledger;

ALTER TABLE decisions RENAME TO old_decisions;
-- Each row is one revision of a topic.
CREATE TABLE decisions (
    seq          INTEGER PRIMARY KEY,
    id           TEXT NOT NULL UNIQUE,
    -- The topic in lower case.
    topic_key    TEXT NOT NULL,
    topic        TEXT NOT NULL,
    text         TEXT NOT NULL,
    -- This is NULL where the decision holds in every project.
    project      TEXT REFERENCES projects,
    author       TEXT NOT NULL,
    ratified     INTEGER NOT NULL,
    deliberation TEXT UNIQUE REFERENCES runs (id),
    created_ms   INTEGER NOT NULL,
    current      INTEGER NOT NULL,
    -- This is set where an agent recorded the decision.
    note         TEXT,
    -- Why a decision is no longer current: the owner withdrew it, or the decision with this id took its place.
    withdrawn_ms INTEGER,
    replaced_by  TEXT
) STRICT;
INSERT INTO decisions
SELECT seq, id, topic_key, topic, text, project, author, ratified, deliberation, created_ms, current, note, withdrawn_ms,
       replaced_by
FROM old_decisions;
DROP TABLE old_decisions;
CREATE INDEX decisions_by_topic ON decisions (topic_key);

-- Manifests.

INSERT INTO runs (id, kind, project, title, host, author, created_ms, ended_ms, state, is_listed, noun, data)
SELECT id, 'manifest', project, substr(file, length(rtrim(file, replace(file, '/', ''))) + 1), 'terminal', 'human',
       started_ms, ended_ms, iif(ended_ms IS NULL, 'running', 'finished'), 0, 'manifest run',
       json_object('trees_after', json(trees_after))
FROM manifests ORDER BY seq;

INSERT INTO run_configs (run, searchable_text, config)
SELECT id, '',
       json_object('file', file, 'results_dir', results_dir, 'trees', json(trees), 'entries', json((
           SELECT json_group_array(json_object('id', entry.id, 'agent', agent, 'backend', backend) ORDER BY position)
           FROM manifest_entries entry WHERE manifest = manifests.id)))
FROM manifests;

-- Finds the earlier runs of a manifest file into one results folder.
CREATE TABLE manifest_runs (
    run         TEXT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
    file        TEXT NOT NULL,
    results_dir TEXT NOT NULL
) STRICT;
INSERT INTO manifest_runs SELECT id, file, results_dir FROM manifests;
CREATE INDEX manifest_runs_by_file ON manifest_runs (file, results_dir);

CREATE TEMP TABLE begun AS
SELECT *, row_number() OVER (PARTITION BY manifest ORDER BY position) AS number
FROM manifest_entries WHERE job IS NOT NULL OR outcome IS NOT NULL;

INSERT INTO steps (run, number, key, has_ended, summary)
SELECT manifest, number, CAST(position AS TEXT), outcome IS NOT NULL, json_set(outcome, '$.job', job) FROM begun;

UPDATE jobs SET run = begun.manifest, step = number FROM begun WHERE begun.job = jobs.id AND begun.manifest = jobs.manifest;
DROP TABLE begun;

ALTER TABLE jobs DROP COLUMN manifest;
DROP TABLE manifest_entries;
DROP TABLE manifests;
DROP TABLE attempts;
DROP TABLE deliberations;
DROP TABLE sittings;
DROP TABLE councils;

UPDATE journal SET kind = 'run_changed' WHERE kind IN ('council_changed', 'ledger_extended', 'manifest_changed');

-- A temporary worktree is now pending for as long as it exists, so a start removes any that a crash left.
INSERT OR REPLACE INTO pending_worktrees (path, record)
SELECT worktree ->> 'path', json_set(worktree, '$.is_temporary', json('true')) FROM throwaways;
DROP TABLE throwaways;

-- Results that are still to be mailed to a session.
CREATE TABLE pending_deliveries (
    subject   TEXT PRIMARY KEY,
    -- `run`, or `room` for the answers to a message.
    source    TEXT NOT NULL,
    recipient TEXT NOT NULL
) STRICT;
INSERT INTO pending_deliveries SELECT subject, iif(instr(subject, '#'), 'room', 'run'), peer FROM errands;
DROP TABLE errands;

-- Columns for what queries used to read from JSON.

DROP INDEX turns_by_start;
-- These two are copied from `receipt`, and the cost from `progress`.
ALTER TABLE turns ADD COLUMN agent TEXT;
ALTER TABLE turns ADD COLUMN backend TEXT;
ALTER TABLE turns ADD COLUMN cost_usd REAL;
UPDATE turns SET agent = receipt ->> 'agent', backend = receipt ->> 'backend', cost_usd = progress ->> '$.usage.cost_usd';
CREATE INDEX turns_by_start ON turns (started_ms, cost_usd) WHERE started_ms IS NOT NULL;

DROP INDEX jobs_by_subagent;
DROP INDEX jobs_by_guest;
-- These are copied from `spec`. The last two name the paired machine and its turn that the job runs for.
ALTER TABLE jobs ADD COLUMN job_dir TEXT;
ALTER TABLE jobs ADD COLUMN subagent TEXT;
ALTER TABLE jobs ADD COLUMN guest_pair TEXT;
ALTER TABLE jobs ADD COLUMN guest_turn TEXT;
UPDATE jobs SET job_dir = spec ->> 'job_dir', subagent = spec ->> '$.subagent.name',
                guest_pair = spec ->> '$.guest.pair', guest_turn = spec ->> '$.guest.turn';
CREATE INDEX jobs_by_subagent ON jobs (subagent) WHERE subagent IS NOT NULL;
CREATE UNIQUE INDEX jobs_by_guest ON jobs (guest_pair, guest_turn) WHERE guest_pair IS NOT NULL;

ALTER TABLE approvals ADD COLUMN tool TEXT NOT NULL DEFAULT '';
ALTER TABLE approvals ADD COLUMN command TEXT NOT NULL DEFAULT '';
ALTER TABLE approvals ADD COLUMN reason TEXT;
UPDATE approvals SET tool = request ->> 'tool', command = request ->> 'command', reason = request ->> 'reason';
ALTER TABLE approvals DROP COLUMN request;

-- These are copied from `record`.
ALTER TABLE questions ADD COLUMN title TEXT NOT NULL DEFAULT '';
ALTER TABLE questions ADD COLUMN context TEXT NOT NULL DEFAULT '';
ALTER TABLE questions ADD COLUMN first_asker TEXT;
ALTER TABLE questions ADD COLUMN asked_ms INTEGER NOT NULL DEFAULT 0;
UPDATE questions SET title = record ->> 'title', context = record ->> 'context',
                     first_asker = record ->> '$.askers[0]', asked_ms = record ->> 'askedAt';

DROP INDEX swarm_events_by_claim;
DROP INDEX swarm_events_by_kind;
DROP INDEX swarm_events_by_artifact;
DROP INDEX swarm_events_by_recipient;
-- These are copied from `record`, where the event has them.
ALTER TABLE swarm_events ADD COLUMN kind TEXT;
ALTER TABLE swarm_events ADD COLUMN task TEXT;
ALTER TABLE swarm_events ADD COLUMN claim TEXT;
ALTER TABLE swarm_events ADD COLUMN artifact TEXT;
ALTER TABLE swarm_events ADD COLUMN recipient TEXT;
UPDATE swarm_events SET kind = record ->> 'event', task = record ->> 'task_id', claim = record ->> 'claim_id',
                        artifact = record ->> 'artifact_id', recipient = record ->> 'to';
CREATE INDEX swarm_events_by_kind ON swarm_events (swarm, kind);
CREATE INDEX swarm_events_by_claim ON swarm_events (swarm, claim);
CREATE INDEX swarm_events_by_artifact ON swarm_events (swarm, artifact);
CREATE INDEX swarm_events_by_recipient ON swarm_events (swarm, recipient, seq);

-- Everything that can be searched for. A row is found by its `kind`, `key` and `number`. Its `conversation` is the id of
-- the room, run, decision, job or thread of mail that it belongs to.
CREATE VIEW history (kind, key, number, project, title, author, at_ms, text, conversation, backend) AS
SELECT 'room', id, 0, project, title, initiator_agent, created_ms, title, id, NULL FROM rooms
UNION ALL
SELECT 'message', room, number, rooms.project, title, author, at_ms,
       coalesce(answer, text), room, turns.backend
FROM messages JOIN rooms ON rooms.id = room LEFT JOIN turns ON turns.id = turn
UNION ALL
SELECT noun, id, 0, project, title, author, created_ms, searchable_text, id, NULL
FROM runs JOIN run_configs ON run = id WHERE is_listed
UNION ALL
SELECT step_noun, jobs.id, 0, runs.project, runs.title, turns.agent,
       queued_ms, answer, run, turns.backend
FROM jobs JOIN runs ON runs.id = run JOIN turns ON turns.id = jobs.id WHERE is_sealed AND is_listed
UNION ALL
SELECT 'decision', id, 0, project,
       topic, author, created_ms, topic || char(10) || text, id, NULL
FROM decisions
UNION ALL
SELECT 'job', jobs.id, 0, project, title, turns.agent, queued_ms,
       answer || char(10) || prompt, jobs.id, turns.backend
FROM jobs JOIN turns ON turns.id = jobs.id JOIN turn_io ON turn = jobs.id WHERE NOT is_sealed
UNION ALL
SELECT 'job_turn', turn, 0, project, title, turns.agent, queued_ms, answer, job,
       turns.backend
FROM job_turns JOIN jobs ON jobs.id = job JOIN turns ON turns.id = turn WHERE NOT is_sealed
UNION ALL
SELECT 'mail', id, 0, project, sender || ' to ' || address,
       sender, at_ms, body, conversation, agent
FROM mail
UNION ALL
SELECT 'question', id, 0, project, title, first_asker, asked_ms, title || char(10) || context, id, NULL
FROM questions
UNION ALL
SELECT 'approval', approvals.id, 0, project,
       tool, turns.agent, asked_ms, command, turn, turns.backend
FROM approvals JOIN turns ON turns.id = turn;
