-- A dump of a database of schema 2. It stays as it is, so that every later migration is tested on it.
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA application_id = 2003134834;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE audit (
	seq     INTEGER PRIMARY KEY AUTOINCREMENT,
	stored  INTEGER NOT NULL,
	actor   TEXT NOT NULL,
	action  TEXT NOT NULL,
	subject TEXT NOT NULL,
	detail  TEXT NOT NULL
) STRICT;
INSERT INTO "audit" VALUES(1,1799080468736738,'admin','verdict','a','attack');
INSERT INTO "audit" VALUES(2,1799080468737319,'admin','token-create','shop','group web');
CREATE TABLE baselines (
	seq    INTEGER PRIMARY KEY,
	target BLOB NOT NULL UNIQUE,
	body   BLOB NOT NULL
) STRICT;
INSERT INTO "baselines" VALUES(1,X'04C000020A20',X'01');
CREATE TABLE captures (
	seq      INTEGER PRIMARY KEY,
	incident TEXT NOT NULL,
	stored   INTEGER NOT NULL,
	chunk    BLOB NOT NULL
) STRICT;
INSERT INTO "captures" VALUES(1,'a',1799080468736376,X'6672616D6573');
CREATE TABLE events (
	seq   INTEGER PRIMARY KEY REFERENCES incidents ON DELETE CASCADE,
	event TEXT NOT NULL
) STRICT;
INSERT INTO "events" VALUES(1,'{"phase":"start","time":"2021-06-05T00:00:00Z","revision":1,"receivers":["mail","script"],"incident":{"id":"a","kind":"","severity":"attack","direction":"","target":"192.0.2.10/32","source":"","vectors":["syn-flood"],"patterns":null,"protocol":"","ports":null,"start":"2021-06-05T00:00:00Z","detected":"0001-01-01T00:00:00Z","end":"2021-06-05T00:01:00Z","counted":"","packets":1000,"bytes":60000,"peak_pps":100,"peak_bps":48000,"timeline":{"start":"0001-01-01T00:00:00Z","step_seconds":0,"pps":null},"sources":0,"top_sources":null,"evidence":null,"rules":null,"state":"active"}}');
CREATE TABLE examples (
	seq      INTEGER PRIMARY KEY,
	incident TEXT NOT NULL,
	verdict  TEXT NOT NULL,
	stored   INTEGER NOT NULL,
	body     BLOB NOT NULL
) STRICT;
INSERT INTO "examples" VALUES(1,'a','attack',1799080468736492,X'6578616D706C6573');
CREATE TABLE halt (
	seq    INTEGER PRIMARY KEY CHECK (seq = 1),
	stored INTEGER NOT NULL
) STRICT;
INSERT INTO "halt" VALUES(1,1799080468736738);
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
INSERT INTO "incidents" VALUES(1,'a',1,1799080468733901,1622851200000000,1622851260000000,'active','attack','attack','192.0.2.10/32',X'04C000020A',X'04C000020A',1000,60000,100,48000,'[]','["syn-flood"]','{}');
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
INSERT INTO "measures" VALUES(1,'m',1799080468736738,1622851200000000,'a','active',0,'["web"]','{"id":"m","incident":"a","actor":"weir","groups":["web"],"rung":"drop","enforcer":"nftables","rule":{"match":{"dst":"192.0.2.10/32","protocols":[{"lo":17,"hi":17}],"src_ports":[{"lo":123,"hi":123}]},"action":"drop"},"description":"","state":"active","created":"2021-06-05T00:00:00Z","changed":"2021-06-05T00:00:00Z","expires":"2021-06-05T00:05:00Z","dropped_packets":7,"dropped_bytes":700}');
CREATE TABLE minutes (
	minute INTEGER PRIMARY KEY,
	stored INTEGER NOT NULL
) STRICT;
INSERT INTO "minutes" VALUES(27047520,1799080468737514);
CREATE TABLE models (
	version INTEGER PRIMARY KEY AUTOINCREMENT,
	created INTEGER NOT NULL,
	state   TEXT NOT NULL,
	note    TEXT NOT NULL,
	body    BLOB NOT NULL
) STRICT;
INSERT INTO "models" VALUES(1,1799080468736870,'active','',X'6D6F64656C');
CREATE TABLE outbox (
	seq      INTEGER PRIMARY KEY,
	receiver TEXT NOT NULL,
	incident TEXT NOT NULL,
	revision INTEGER NOT NULL,
	stored   INTEGER NOT NULL,
	event    TEXT NOT NULL,
	UNIQUE (receiver, incident, revision)
) STRICT;
INSERT INTO "outbox" VALUES(1,'mail','a',1,1799080468733901,'{"phase":"start","time":"2021-06-05T00:00:00Z","revision":1,"receivers":["mail","script"],"incident":{"id":"a","kind":"","severity":"attack","direction":"","target":"192.0.2.10/32","source":"","vectors":["syn-flood"],"patterns":null,"protocol":"","ports":null,"start":"2021-06-05T00:00:00Z","detected":"0001-01-01T00:00:00Z","end":"2021-06-05T00:01:00Z","counted":"","packets":1000,"bytes":60000,"peak_pps":100,"peak_bps":48000,"timeline":{"start":"0001-01-01T00:00:00Z","step_seconds":0,"pps":null},"sources":0,"top_sources":null,"evidence":null,"rules":null,"state":"active"}}');
INSERT INTO "outbox" VALUES(2,'script','a',1,1799080468733901,'{"phase":"start","time":"2021-06-05T00:00:00Z","revision":1,"receivers":["mail","script"],"incident":{"id":"a","kind":"","severity":"attack","direction":"","target":"192.0.2.10/32","source":"","vectors":["syn-flood"],"patterns":null,"protocol":"","ports":null,"start":"2021-06-05T00:00:00Z","detected":"0001-01-01T00:00:00Z","end":"2021-06-05T00:01:00Z","counted":"","packets":1000,"bytes":60000,"peak_pps":100,"peak_bps":48000,"timeline":{"start":"0001-01-01T00:00:00Z","step_seconds":0,"pps":null},"sources":0,"top_sources":null,"evidence":null,"rules":null,"state":"active"}}');
CREATE TABLE tokens (
	name       TEXT PRIMARY KEY,
	hash       BLOB NOT NULL UNIQUE,
	role       TEXT NOT NULL,
	host_group TEXT NOT NULL,
	created    INTEGER NOT NULL
) STRICT;
INSERT INTO "tokens" VALUES('shop',X'2BB80D537B1DA3E38BD30361AA855686BDE0EACD7162FEF6A25FE97BF527A25B','group','web',1799080468737151);
CREATE TABLE traffic (
	minute   INTEGER NOT NULL REFERENCES minutes ON DELETE CASCADE,
	target   BLOB NOT NULL,
	packets  INTEGER NOT NULL,
	bytes    INTEGER NOT NULL,
	peak_pps INTEGER NOT NULL,
	peak_bps INTEGER NOT NULL,
	PRIMARY KEY (minute, target)
) STRICT, WITHOUT ROWID;
INSERT INTO "traffic" VALUES(27047520,X'04C000020A20',1,2,3,4);
CREATE INDEX incidents_by_start ON incidents (started, id);
CREATE INDEX incidents_by_stored ON incidents (stored);
CREATE INDEX incidents_by_state ON incidents (state, started, id) WHERE state = 'active';
CREATE INDEX captures_by_incident ON captures (incident);
CREATE INDEX minutes_by_stored ON minutes (stored);
CREATE INDEX examples_by_incident ON examples (incident);
CREATE INDEX examples_by_verdict ON examples (verdict, stored);
CREATE INDEX measures_by_creation ON measures (created, id);
CREATE INDEX measures_by_incident ON measures (incident, created, id);
CREATE INDEX measures_by_stored ON measures (is_over, stored);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('audit',2);
INSERT INTO "sqlite_sequence" VALUES('models',1);
COMMIT;
