ALTER TABLE rooms ADD COLUMN archived INTEGER NOT NULL DEFAULT 0;

-- Jobs that were started from a room, and report back to it.
CREATE TABLE builds (
    job      TEXT PRIMARY KEY REFERENCES jobs (id),
    room     TEXT NOT NULL REFERENCES rooms (id),
    -- The notice that announced it.
    message  INTEGER NOT NULL,
    reported INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE INDEX builds_by_room ON builds (room);
CREATE INDEX messages_by_turn ON messages (turn) WHERE turn IS NOT NULL;
