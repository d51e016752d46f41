-- Implementations. One is a run, whose steps are jobs, reviews and actions of Convene's own.

-- What an action found or did, as JSON.
ALTER TABLE steps ADD COLUMN result TEXT;

CREATE TABLE implementations (
    run    TEXT PRIMARY KEY REFERENCES runs (id),
    -- How each attempt went, so that the statistics need not read every run.
    scores TEXT NOT NULL
) STRICT;
