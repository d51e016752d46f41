CREATE TABLE jobs (
    seq               INTEGER PRIMARY KEY,
    -- A job goes by the id of its turn.
    id                TEXT NOT NULL UNIQUE REFERENCES turns (id),
    title             TEXT NOT NULL,
    agents_dir        TEXT,
    strict_agents_dir INTEGER NOT NULL,
    -- Where a background job's files go, and whether its result has been written there.
    job_dir           TEXT,
    exported          INTEGER NOT NULL DEFAULT 0,
    nonce             TEXT NOT NULL,
    -- A job is continued at most once. The key tells a repeat of that request from another.
    resumes           TEXT UNIQUE REFERENCES jobs (id),
    resume_key        TEXT
) STRICT;
CREATE INDEX jobs_to_export ON jobs (id) WHERE job_dir IS NOT NULL AND NOT exported;

CREATE TABLE steering (
    seq   INTEGER PRIMARY KEY,
    job   TEXT NOT NULL REFERENCES jobs (id),
    at_ms INTEGER NOT NULL,
    -- Whether it reached the running turn. If not, it opens the prompt of the job that resumes this one.
    live  INTEGER NOT NULL DEFAULT 0,
    text  TEXT NOT NULL
) STRICT;
CREATE INDEX steering_by_job ON steering (job);
