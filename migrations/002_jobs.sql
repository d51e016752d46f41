CREATE TABLE worktrees (
    id       TEXT PRIMARY KEY,
    worktree TEXT NOT NULL
) STRICT;

CREATE TABLE manifests (
    seq         INTEGER PRIMARY KEY,
    id          TEXT NOT NULL UNIQUE,
    project     TEXT NOT NULL REFERENCES projects,
    file        TEXT NOT NULL,
    results_dir TEXT NOT NULL,
    started_ms  INTEGER NOT NULL,
    ended_ms    INTEGER,
    -- The digests that its requests are hashed with.
    trees       TEXT NOT NULL,
    -- Those of the repositories as it left them. Null unless it ran to its end.
    trees_after TEXT
) STRICT;
CREATE INDEX manifests_by_file ON manifests (file, results_dir);

CREATE TABLE jobs (
    seq            INTEGER PRIMARY KEY,
    -- A job goes by the id of its first attempt.
    id             TEXT NOT NULL UNIQUE REFERENCES turns (id),
    title          TEXT NOT NULL,
    spec           TEXT NOT NULL,
    nonce          TEXT NOT NULL,
    prompt_sha256  TEXT NOT NULL,
    request_sha256 TEXT NOT NULL,
    findings       TEXT NOT NULL,
    has_ended      INTEGER NOT NULL DEFAULT 0,
    -- Where its envelope is still to be written.
    owed_file      TEXT,
    worktree       TEXT REFERENCES worktrees,
    manifest       TEXT REFERENCES manifests (id),
    -- A job is continued at most once. The key tells a repeat of that request from another.
    resumes        TEXT UNIQUE REFERENCES jobs (id),
    resume_key     TEXT
) STRICT;
CREATE INDEX jobs_unfinished ON jobs (seq) WHERE NOT has_ended;
CREATE INDEX jobs_by_owed_file ON jobs (owed_file) WHERE owed_file IS NOT NULL;
CREATE INDEX jobs_by_worktree ON jobs (worktree) WHERE worktree IS NOT NULL;

-- A job's turns besides its first attempt.
CREATE TABLE job_turns (
    job  TEXT NOT NULL REFERENCES jobs (id),
    turn TEXT NOT NULL REFERENCES turns (id),
    role TEXT NOT NULL,
    PRIMARY KEY (job, turn)
) STRICT;

CREATE TABLE steering (
    seq   INTEGER PRIMARY KEY,
    job   TEXT NOT NULL REFERENCES jobs (id),
    at_ms INTEGER NOT NULL,
    -- Whether it reached a turn. If not, it opens the prompt of the job that resumes this one.
    live  INTEGER NOT NULL DEFAULT 0,
    text  TEXT NOT NULL
) STRICT;
CREATE INDEX steering_by_job ON steering (job);

CREATE TABLE manifest_entries (
    manifest TEXT NOT NULL REFERENCES manifests (id),
    position INTEGER NOT NULL,
    id       TEXT NOT NULL,
    agent    TEXT NOT NULL,
    backend  TEXT NOT NULL,
    -- No reference: a result file can name a job of another database.
    job      TEXT,
    outcome  TEXT,
    PRIMARY KEY (manifest, id)
) STRICT;
