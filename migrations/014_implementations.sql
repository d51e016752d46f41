-- Implementations. One is a run, whose steps are jobs, reviews and actions of Convene's own.

-- What an action found or did, as JSON.
ALTER TABLE steps ADD COLUMN result TEXT;

CREATE TABLE implementations (
    run    TEXT PRIMARY KEY REFERENCES runs (id),
    -- How each attempt went, so that the statistics need not read every run.
    scores TEXT NOT NULL
) STRICT;

-- Implementations that were started from a room, and report back to it.
CREATE TABLE room_runs (
    run               TEXT PRIMARY KEY REFERENCES runs (id),
    room              TEXT NOT NULL REFERENCES rooms (id),
    -- The notice that announced it.
    message           INTEGER NOT NULL,
    -- The run's revision when it was last looked at for a report, and a digest of its outcome then.
    reported_revision INTEGER,
    reported_digest   TEXT
) STRICT;

CREATE INDEX room_runs_by_room ON room_runs (room);
