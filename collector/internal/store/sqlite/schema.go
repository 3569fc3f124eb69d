package sqlite

import (
	"errors"
	"fmt"
)

// applicationID, "SPRF", tells our file from another program's.
const applicationID = 0x53505246

// migrations take a file from the version that is their index to the next. Never change one that was released.
var migrations = []string{`
CREATE TABLE sandboxes (
	key            INTEGER PRIMARY KEY,
	id             TEXT NOT NULL UNIQUE,
	inside         TEXT NOT NULL DEFAULT '{}', -- window.Sandbox, as an agent last told it
	outside        TEXT NOT NULL DEFAULT '{}', -- and as the host did
	start          INTEGER NOT NULL,
	finish         INTEGER NOT NULL,
	first_received INTEGER NOT NULL,
	last_received  INTEGER NOT NULL,
	bytes          INTEGER NOT NULL DEFAULT 0,
	latest         INTEGER NOT NULL DEFAULT 0, -- the key of the window that came last
	revision       INTEGER NOT NULL DEFAULT 0, -- rises with each change of its windows
	settled        INTEGER NOT NULL DEFAULT 0, -- the revision of its digest's last full pass
	urgent         INTEGER NOT NULL DEFAULT 0,
	due            INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX sandboxes_to_settle ON sandboxes (urgent, due) WHERE settled < revision;
CREATE TABLE digests (
	sandbox INTEGER PRIMARY KEY,
	summary TEXT NOT NULL,
	carry   BLOB,
	recent  BLOB -- stretches that are in no level yet
) STRICT;
CREATE TABLE levels (
	sandbox   INTEGER NOT NULL,
	level     INTEGER NOT NULL,
	since     INTEGER NOT NULL, -- it lacks stretches that end earlier
	stretches BLOB,
	UNIQUE (sandbox, level)
) STRICT;
CREATE TABLE progress (followed INTEGER NOT NULL) STRICT; -- the key of the last window that is in a digest
INSERT INTO progress VALUES (0);
CREATE TABLE labels (
	sandbox INTEGER NOT NULL,
	name    TEXT NOT NULL,
	value   TEXT NOT NULL,
	PRIMARY KEY (sandbox, name, value) -- all that any of its streams has had
) STRICT, WITHOUT ROWID;
CREATE INDEX labels_by_value ON labels (name, value);
CREATE TABLE streams (
	key     INTEGER PRIMARY KEY,
	sandbox INTEGER NOT NULL,
	name    TEXT NOT NULL,
	clipped INTEGER NOT NULL DEFAULT 0, -- some of its windows were deleted
	UNIQUE (sandbox, name)
) STRICT;
CREATE INDEX streams_by_name ON streams (name);
CREATE TABLE windows (
	key      INTEGER PRIMARY KEY AUTOINCREMENT, -- rises with the time of receipt
	stream   INTEGER NOT NULL,
	seq      INTEGER NOT NULL,
	next_seq INTEGER NOT NULL,
	start    INTEGER NOT NULL, -- with skew added, as is finish
	finish   INTEGER NOT NULL,
	skew     INTEGER NOT NULL,
	received INTEGER NOT NULL,
	rolls    INTEGER NOT NULL, -- it ends a range that is yet to be rolled up
	ids      BLOB NOT NULL,    -- of all the records that it stands for
	record   BLOB NOT NULL
) STRICT;
CREATE INDEX windows_by_stream ON windows (stream, seq, next_seq);
CREATE INDEX windows_to_roll ON windows (key) WHERE rolls;
`}

// migrate brings a file up to date in one transaction, so a crash leaves it as it was.
func (w *writer) migrate(steps []string) error {
	var version, application, tables int
	row := w.db.QueryRow("SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version, pragma_application_id")
	switch err := row.Scan(&version, &application, &tables); {
	case err != nil:
		return err
	case application != applicationID && tables > 0:
		return errors.New("it is another program's database")
	case version > len(steps):
		return fmt.Errorf("a newer sandprof wrote it: its schema has version %d, and this one reads up to %d", version, len(steps))
	case version == len(steps):
		return nil
	}
	return w.transact(func() error {
		for _, step := range steps[version:] {
			if _, err := w.db.Exec(step); err != nil {
				return fmt.Errorf("upgrading from version %d: %w", version, err)
			}
		}
		_, err := w.db.Exec(fmt.Sprintf("PRAGMA user_version = %d; PRAGMA application_id = %d", len(steps), applicationID))
		return err
	})
}
