-- Times are microseconds since 1970. "stored" is when a row was last written, by the wall clock.
-- A prefix in a BLOB is its family (4 or 6), its address and its length.

-- What queries filter and count by. The large part is in events, so that scans stay short.
CREATE TABLE incidents (
	seq          INTEGER PRIMARY KEY,
	id           TEXT NOT NULL UNIQUE,
	revision     INTEGER NOT NULL,
	stored       INTEGER NOT NULL,
	started      INTEGER NOT NULL,
	ended        INTEGER NOT NULL,
	state        TEXT NOT NULL,
	severity     TEXT NOT NULL,
	verdict      TEXT NOT NULL DEFAULT '',
	target       TEXT NOT NULL,
	target_first BLOB NOT NULL,
	target_last  BLOB NOT NULL,
	packets      INTEGER NOT NULL,
	bytes        INTEGER NOT NULL,
	peak_pps     INTEGER NOT NULL,
	peak_bps     INTEGER NOT NULL,
	host_groups  TEXT NOT NULL, -- JSON array
	vectors      TEXT NOT NULL, -- JSON array
	sources      TEXT NOT NULL  -- JSON object, from prefix to share
) STRICT;
CREATE INDEX incidents_by_start ON incidents (started, id);
CREATE INDEX incidents_by_stored ON incidents (stored);
CREATE INDEX incidents_by_state ON incidents (state, started, id) WHERE state = 'active';

-- Each incident's latest event, as JSON.
CREATE TABLE events (
	seq   INTEGER PRIMARY KEY REFERENCES incidents ON DELETE CASCADE,
	event TEXT NOT NULL
) STRICT;

CREATE TABLE outbox (
	seq      INTEGER PRIMARY KEY,
	receiver TEXT NOT NULL,
	incident TEXT NOT NULL,
	revision INTEGER NOT NULL,
	stored   INTEGER NOT NULL,
	event    TEXT NOT NULL,
	UNIQUE (receiver, incident, revision)
) STRICT;

CREATE TABLE captures (
	seq      INTEGER PRIMARY KEY,
	incident TEXT NOT NULL,
	stored   INTEGER NOT NULL,
	chunk    BLOB NOT NULL
) STRICT;
CREATE INDEX captures_by_incident ON captures (incident);

-- Minutes count from 1970. The empty target is all traffic.
CREATE TABLE minutes (
	minute INTEGER PRIMARY KEY,
	stored INTEGER NOT NULL
) STRICT;
CREATE INDEX minutes_by_stored ON minutes (stored);

CREATE TABLE traffic (
	minute   INTEGER NOT NULL REFERENCES minutes ON DELETE CASCADE,
	target   BLOB NOT NULL,
	packets  INTEGER NOT NULL,
	bytes    INTEGER NOT NULL,
	peak_pps INTEGER NOT NULL,
	peak_bps INTEGER NOT NULL,
	PRIMARY KEY (minute, target)
) STRICT, WITHOUT ROWID;

-- Saving replaces the row, so seq orders them by when they were saved.
CREATE TABLE baselines (
	seq    INTEGER PRIMARY KEY,
	target BLOB NOT NULL UNIQUE,
	body   BLOB NOT NULL
) STRICT;

-- The verdict is copied here because labelled examples outlive their incident.
CREATE TABLE examples (
	seq      INTEGER PRIMARY KEY,
	incident TEXT NOT NULL,
	verdict  TEXT NOT NULL,
	stored   INTEGER NOT NULL,
	body     BLOB NOT NULL
) STRICT;
CREATE INDEX examples_by_incident ON examples (incident);
CREATE INDEX examples_by_verdict ON examples (verdict, stored);

CREATE TABLE models (
	version INTEGER PRIMARY KEY AUTOINCREMENT,
	created INTEGER NOT NULL,
	state   TEXT NOT NULL,
	note    TEXT NOT NULL,
	body    BLOB NOT NULL
) STRICT;

CREATE TABLE tokens (
	name       TEXT PRIMARY KEY,
	hash       BLOB NOT NULL UNIQUE,
	role       TEXT NOT NULL,
	host_group TEXT NOT NULL,
	created    INTEGER NOT NULL
) STRICT;

CREATE TABLE audit (
	seq     INTEGER PRIMARY KEY AUTOINCREMENT,
	stored  INTEGER NOT NULL,
	actor   TEXT NOT NULL,
	action  TEXT NOT NULL,
	subject TEXT NOT NULL,
	detail  TEXT NOT NULL
) STRICT;
