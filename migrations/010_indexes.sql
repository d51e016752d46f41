-- Removing a turn checks each column that refers to one.
CREATE INDEX turns_by_parent ON turns (parent) WHERE parent IS NOT NULL;
CREATE INDEX job_turns_by_turn ON job_turns (turn);
CREATE INDEX approvals_by_turn ON approvals (turn);

-- A room's unread mark, however many of the owner's messages have followed it.
CREATE INDEX messages_from_agents ON messages (room, posted) WHERE kind IN ('answer', 'agent');

-- Today's spend, without reading the turns.
DROP INDEX turns_by_start;
CREATE INDEX turns_by_start ON turns (started_ms, progress ->> '$.usage.cost_usd') WHERE started_ms IS NOT NULL;

CREATE INDEX swarm_events_by_artifact ON swarm_events (swarm, record ->> 'artifact_id');
CREATE INDEX swarm_events_by_recipient ON swarm_events (swarm, record ->> 'to', seq);

-- An approval links to its job, whichever of the job's turns asked.
DROP VIEW history;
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
    SELECT 'approval', approvals.id, 0, project,
           '/jobs/' || coalesce((SELECT job FROM job_turns WHERE job_turns.turn = approvals.turn), turn),
           request ->> 'tool', receipt ->> 'agent', asked_ms,
           request ->> 'command', turn, receipt ->> 'backend'
    FROM approvals JOIN turns ON turns.id = turn;
