-- Reviews. A review is a run, and these tables hold what it shares with other reviews.

-- The diff, the messages and the rules that reviewers are given. Reviews that ask the same thing share a row.
CREATE TABLE review_materials (
    digest   TEXT PRIMARY KEY,
    material TEXT NOT NULL
) STRICT;

CREATE TABLE reviews (
    run     TEXT PRIMARY KEY REFERENCES runs (id),
    digest  TEXT NOT NULL REFERENCES review_materials,
    branch  TEXT,
    -- The owner's dismissals, which later reviews of the branch take over.
    rulings TEXT NOT NULL,
    -- Each reviewer's counts and cost, so that the statistics need not read every review.
    scores  TEXT NOT NULL
) STRICT;
CREATE INDEX reviews_by_digest ON reviews (digest);
CREATE INDEX reviews_by_branch ON reviews (branch);
