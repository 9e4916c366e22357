PRAGMA foreign_keys = OFF;
CREATE TABLE "rowferry_ledger" (
  "link" TEXT NOT NULL,
  "batch" INTEGER,
  "applied_at" TEXT,
  "state" TEXT,
  PRIMARY KEY ("link")
) WITHOUT ROWID;
INSERT INTO "rowferry_ledger" VALUES ('stores:depot:kiosk', 2, '2020-01-01 00:01:10.001', '{"format":2,"revision":1577836800001,"suspended":[],"scans":{},"issued":{},"parked":0,"conflicts":0,"firstEpoch":1,"branch":{"positions":{"shelf":{"version":4,"incarnation":"10 0,11 0,12 0","occupied":true}},"number":1,"askedAt":1577836870001,"ticket":0},"applied":{"number":2,"id":"old29","capturedAt":1577836870001,"loading":false,"served":{"resync":0,"reload":0,"verify":0,"repair":0,"ack":1},"mark":"old29","at":1577836870001},"held":0}');
CREATE TABLE "rowferry_notes" (
  "shelf" TEXT NOT NULL,
  "id" TEXT NOT NULL,
  "body" TEXT,
  PRIMARY KEY ("shelf", "id")
);
INSERT INTO "rowferry_notes" VALUES ('made tables', 'P4KUP01Yf0Apj41I3H4oLm', '{"name":{"schema":"","name":"shelf"},"link":"stores:depot:kiosk","defaults":[],"checks":[],"indexes":[],"uniques":[],"deferred":[]}');
INSERT INTO "rowferry_notes" VALUES ('installed', 'wal', NULL);
INSERT INTO "rowferry_notes" VALUES ('target definition', 'u6g2C6tF025CuWAWLC5cEp', '{"revision":1577836800001,"options":"3aSpG6rs-Ro8qfdqCW8qYa","tables":[{"name":{"schema":"","name":"shelf"},"columns":[{"name":"id","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false},{"name":"store","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false},{"name":"stock","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false}],"retired":[],"targets":[{"schema":"","name":"shelf"}],"owners":[]}');
INSERT INTO "rowferry_notes" VALUES ('placements u6g2C6tF025CuWAWLC5cEp', 'P4KUP01Yf0Apj41I3H4oLm', '"10kMYHYwA5w_Gt9TRwWLSf"');
INSERT INTO "rowferry_notes" VALUES ('readers', 'D1gsCrr7k1EsOFqbze4jbA', '0');
INSERT INTO "rowferry_notes" VALUES ('bases -XCG6gSXJ0WM__oOHiR_F7', 'BD80fCzcDYznDDh3XSTlVs', '{"key":[1],"values":{"id":1,"store":1,"stock":9}}');
INSERT INTO "rowferry_notes" VALUES ('bases -XCG6gSXJ0WM__oOHiR_F7', 'JCJwKPWYkxfeBjr6l5xrNL', '{"key":[2],"values":{"id":2,"store":1,"stock":10}}');
INSERT INTO "rowferry_notes" VALUES ('bases -XCG6gSXJ0WM__oOHiR_F7', 'qa5kG38FLAmU0xER8buSpA', '{"key":[3],"values":{"id":3,"store":1,"stock":10}}');
INSERT INTO "rowferry_notes" VALUES ('tallies -XCG6gSXJ0WM__oOHiR_F7', 'BD80fCzcDYznDDh3XSTlVs', '{"key":[1],"counting":"old1","batch":1,"at":1577836870001,"stamp":"2027-01-02 11:26:10.656 0000000000000000004","added":{"stock":"-1"},"totals":{"stock":"-1"}}');
CREATE TABLE "rowferry_seen" (
  "scan" TEXT NOT NULL,
  "digest" BLOB NOT NULL,
  PRIMARY KEY ("scan", "digest")
) WITHOUT ROWID;
CREATE TABLE "rowferry_kept" (
  "id" TEXT NOT NULL,
  "link" TEXT,
  "table_name" TEXT,
  "row_key" TEXT,
  "reason" TEXT,
  "row_values" TEXT,
  "detail" TEXT,
  "kept_at" TEXT,
  PRIMARY KEY ("id")
);
CREATE TABLE "shelf" (
  "id" INT NOT NULL,
  "store" INT NOT NULL,
  "stock" INT NOT NULL,
  PRIMARY KEY ("id")
);
INSERT INTO "shelf" VALUES (1, 1, 7);
INSERT INTO "shelf" VALUES (2, 1, 10);
INSERT INTO "shelf" VALUES (3, 1, 10);
CREATE TABLE "rowferry_log" (
  version INTEGER PRIMARY KEY, tracker INTEGER, operation TEXT,
  changed_at TEXT DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now')),
  column_name TEXT, old_value, new_value, key0, key1, key2, key3, key4, key5, key6, key7, key8, key9, key10, key11, key12, key13, key14, key15
);
INSERT INTO "rowferry_log" VALUES (1, 93714077671465, 'I', '2027-01-02 11:26:10.417', NULL, NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (2, 93714077671465, 'I', '2027-01-02 11:26:10.417', NULL, NULL, NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (3, 93714077671465, 'I', '2027-01-02 11:26:10.417', NULL, NULL, NULL, 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (4, 93714077671465, 'U', '2027-01-02 11:26:10.656', NULL, NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (5, 93714077671465, 'U', '2027-01-02 11:26:11.480', NULL, NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
CREATE TRIGGER rowferry_553b824f6029_565a695c7c48 /* schema version 0 */ AFTER INSERT ON "shelf" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 93714077671465, 'I', NEW."id";
END;
CREATE TRIGGER rowferry_553b824f6029_a9996531b007 /* schema version 0 */ AFTER UPDATE ON "shelf" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 93714077671465, 'U', NEW."id";
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 93714077671465, 'D', OLD."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
END;
CREATE TRIGGER rowferry_553b824f6029_98784219f9c9 /* schema version 0 */ AFTER DELETE ON "shelf" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 93714077671465, 'D', OLD."id";
END;
PRAGMA writable_schema = ON;
UPDATE sqlite_schema SET rowid = -rowid;
UPDATE sqlite_schema SET rowid = CASE name WHEN 'rowferry_ledger' THEN 1 WHEN 'rowferry_notes' THEN 2 WHEN 'sqlite_autoindex_rowferry_notes_1' THEN 3 WHEN 'rowferry_seen' THEN 4 WHEN 'rowferry_kept' THEN 5 WHEN 'sqlite_autoindex_rowferry_kept_1' THEN 6 WHEN 'shelf' THEN 7 WHEN 'sqlite_autoindex_shelf_1' THEN 8 WHEN 'rowferry_log' THEN 9 WHEN 'rowferry_553b824f6029_565a695c7c48' THEN 10 WHEN 'rowferry_553b824f6029_a9996531b007' THEN 11 WHEN 'rowferry_553b824f6029_98784219f9c9' THEN 12 END;
