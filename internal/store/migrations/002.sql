-- Each measure as it last stood: what queries filter by, and all of it as JSON. It can outlive its incident.
CREATE TABLE measures (
	seq         INTEGER PRIMARY KEY,
	id          TEXT NOT NULL UNIQUE,
	stored      INTEGER NOT NULL,
	created     INTEGER NOT NULL,
	incident    TEXT NOT NULL,
	state       TEXT NOT NULL,
	is_over     INTEGER NOT NULL,
	host_groups TEXT NOT NULL, -- JSON array
	measure     TEXT NOT NULL
) STRICT;
CREATE INDEX measures_by_creation ON measures (created, id);
CREATE INDEX measures_by_incident ON measures (incident, created, id);
CREATE INDEX measures_by_stored ON measures (is_over, stored);

-- Has its one row while the defence is halted.
CREATE TABLE halt (
	seq    INTEGER PRIMARY KEY CHECK (seq = 1),
	stored INTEGER NOT NULL
) STRICT;
