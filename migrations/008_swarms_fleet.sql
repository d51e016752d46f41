CREATE TABLE swarms (
    id         TEXT PRIMARY KEY,
    project    TEXT NOT NULL REFERENCES projects,
    record     TEXT NOT NULL,
    created_ms INTEGER NOT NULL
) STRICT;

CREATE TABLE swarm_tasks (
    swarm        TEXT NOT NULL REFERENCES swarms,
    id           TEXT NOT NULL,
    record       TEXT NOT NULL,
    -- From then on it waits for a person: the end of its lease, or 0 if it does already.
    uncertain_ms INTEGER,
    UNIQUE (swarm, id)
) STRICT;

CREATE INDEX swarm_tasks_uncertain ON swarm_tasks (swarm, uncertain_ms) WHERE uncertain_ms IS NOT NULL;

CREATE TABLE swarm_workers (
    swarm  TEXT NOT NULL REFERENCES swarms,
    id     TEXT NOT NULL,
    record TEXT NOT NULL,
    UNIQUE (swarm, id)
) STRICT;

-- Each with the digest of the request that caused it, and the response, for when that request comes again.
CREATE TABLE swarm_events (
    swarm      TEXT NOT NULL REFERENCES swarms,
    seq        INTEGER NOT NULL,
    message_id TEXT NOT NULL,
    request    TEXT NOT NULL,
    record     TEXT NOT NULL,
    response   TEXT NOT NULL,
    PRIMARY KEY (swarm, seq),
    UNIQUE (swarm, message_id)
) STRICT;

CREATE INDEX swarm_events_by_claim ON swarm_events (swarm, record ->> 'claim_id');
CREATE INDEX swarm_events_by_kind ON swarm_events (swarm, record ->> 'event');

CREATE TABLE lane_approvals (
    id     TEXT PRIMARY KEY,
    record TEXT NOT NULL,
    -- Of the record, under a key that is not in this file.
    mac    TEXT NOT NULL
) STRICT;

-- Each turn that was launched under an approval.
CREATE TABLE lane_contacts (
    turn        TEXT PRIMARY KEY REFERENCES turns (id),
    approval    TEXT NOT NULL,
    is_billable INTEGER NOT NULL
) STRICT;

CREATE INDEX lane_contacts_by_approval ON lane_contacts (approval);
