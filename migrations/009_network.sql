-- Other machines, by their public keys.
CREATE TABLE pairs (
    id     TEXT PRIMARY KEY,
    name   TEXT NOT NULL UNIQUE COLLATE NOCASE,
    record TEXT NOT NULL
) STRICT;

-- What a pair has yet to be told. A row stays until the pair has stored it.
CREATE TABLE outbox (
    seq      INTEGER PRIMARY KEY AUTOINCREMENT,
    pair     TEXT NOT NULL REFERENCES pairs ON DELETE CASCADE,
    note     TEXT NOT NULL,
    -- It is not sent until this turn has ended.
    held_for TEXT
) STRICT;

CREATE INDEX outbox_by_pair ON outbox (pair, seq);

CREATE TABLE transfers (
    seq       INTEGER PRIMARY KEY,
    id        TEXT NOT NULL UNIQUE,
    is_active INTEGER NOT NULL,
    record    TEXT NOT NULL
) STRICT;

CREATE INDEX transfers_active ON transfers (seq) WHERE is_active;

-- Apart, since a transfer's row is rewritten as it makes progress.
CREATE TABLE transfer_contents (
    transfer TEXT PRIMARY KEY REFERENCES transfers (id) ON DELETE CASCADE,
    record   TEXT NOT NULL
) STRICT;

-- So that a turn of another machine's is at most one job here.
CREATE UNIQUE INDEX jobs_by_guest ON jobs (spec ->> '$.guest.pair', spec ->> '$.guest.turn')
    WHERE spec ->> '$.guest.pair' IS NOT NULL;
