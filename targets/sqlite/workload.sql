-- A small cache makes pages spill to the file and come back.
PRAGMA cache_size = 20;
PRAGMA foreign_keys = ON;
PRAGMA journal_mode = WAL;

CREATE TABLE shelf(id INTEGER PRIMARY KEY, name TEXT UNIQUE COLLATE NOCASE);
CREATE TABLE item(
  id INTEGER PRIMARY KEY,
  shelf INTEGER REFERENCES shelf ON DELETE CASCADE,
  label TEXT CHECK (length(label) > 0),
  weight INTEGER,
  payload BLOB,
  twice INTEGER GENERATED ALWAYS AS (2 * weight)
);
CREATE TABLE tally(name TEXT PRIMARY KEY, count INTEGER) WITHOUT ROWID;
CREATE TRIGGER count_deletes AFTER DELETE ON item BEGIN
  INSERT INTO tally VALUES ('deleted', 1) ON CONFLICT DO UPDATE SET count = count + 1;
END;

BEGIN;
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50)
INSERT INTO shelf SELECT i, printf('shelf-%03d', i) FROM n;
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000)
INSERT INTO item(id, shelf, label, weight, payload)
SELECT i, 1 + i % 50, printf('%x-é-%d', i * 7919, i), i * 31 % 997,
       zeroblob(CASE WHEN i % 500 = 0 THEN 9000 ELSE i % 67 END) FROM n;
COMMIT;

CREATE INDEX by_shelf ON item(shelf, weight DESC);
CREATE INDEX by_label ON item(upper(label)) WHERE weight > 500;
CREATE VIEW totals AS
SELECT name, sum(weight) AS total FROM shelf JOIN item ON item.shelf = shelf.id GROUP BY name;
ANALYZE;

SELECT count(*), sum(twice), sum(length(payload)) FROM item;
SELECT name, total, rank() OVER (ORDER BY total DESC) FROM totals ORDER BY 3, 1 LIMIT 3;
SELECT count(*) FROM item WHERE label LIKE '%a_-%' OR label GLOB '[0-3]f*';
SELECT max(moving) FROM (SELECT sum(weight) OVER (ORDER BY id ROWS 9 PRECEDING) AS moving FROM item);
SELECT count(*) FROM (SELECT weight FROM item EXCEPT SELECT id FROM shelf);
SELECT length(group_concat(label)) FROM (SELECT label FROM item ORDER BY label DESC);
SELECT sum(value) FROM json_each((SELECT json_group_array(weight) FROM item WHERE shelf = 7));
SELECT json_set('{"a":[1,2]}', '$.a[#]', 'é'), date('2024-02-28', '+2 days'), hex(replace('aba', 'b', 'é'));

SAVEPOINT undone;
UPDATE item SET label = label || label, weight = -weight;
ROLLBACK TO undone;
RELEASE undone;

DELETE FROM shelf WHERE id % 3 = 0;
ALTER TABLE item RENAME COLUMN label TO title;
ALTER TABLE item ADD COLUMN note TEXT DEFAULT 'none';
REINDEX;
VACUUM;
SELECT count(*), sum(weight), min(title), max(note) FROM item;
SELECT * FROM tally;
PRAGMA integrity_check;
