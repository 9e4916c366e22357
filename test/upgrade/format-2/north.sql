PRAGMA foreign_keys = OFF;
CREATE TABLE "rowferry_ledger" (
  "link" TEXT NOT NULL,
  "batch" INTEGER,
  "applied_at" TEXT,
  "state" TEXT,
  PRIMARY KEY ("link")
) WITHOUT ROWID;
INSERT INTO "rowferry_ledger" VALUES ('staff:hub:north', 4, '2020-01-01 00:03:50.004', '{"format":2,"revision":1577836980004,"suspended":[],"scans":{},"issued":{"team":"3","person":"3"},"parked":0,"conflicts":0,"firstEpoch":1,"branch":{"positions":{"team":{"version":9,"incarnation":"12 0,13 0,14 0","occupied":true},"person":{"version":9,"incarnation":"15 0,16 0,17 0","occupied":true}},"number":1,"askedAt":1577837040004,"ticket":0},"applied":{"number":4,"id":"old128","capturedAt":1577837030004,"loading":false,"served":{"resync":0,"reload":0,"verify":0,"repair":0,"ack":1},"mark":"old128","at":1577837030004},"held":0}');
INSERT INTO "rowferry_ledger" VALUES ('tickets:hub:north', 1, '2020-01-01 00:03:10.004', '{"format":2,"revision":1577836980004,"suspended":[],"scans":{},"issued":{},"parked":0,"conflicts":0,"firstEpoch":1,"branch":{"positions":{"ticket":{"version":9,"incarnation":"18 0,19 0,20 0","occupied":true}},"number":0,"askedAt":1577837000004,"ticket":0},"applied":{"number":1,"id":"old74","capturedAt":1577836990004,"loading":false,"served":{"resync":0,"reload":0,"verify":0,"repair":0,"ack":0},"mark":"old74","at":1577836990004},"held":0}');
CREATE TABLE "rowferry_notes" (
  "shelf" TEXT NOT NULL,
  "id" TEXT NOT NULL,
  "body" TEXT,
  PRIMARY KEY ("shelf", "id")
);
INSERT INTO "rowferry_notes" VALUES ('made tables', 'O1eQtkS55xnpj197x4Ma5Q', '{"name":{"schema":"","name":"team"},"link":"staff:hub:north","defaults":[],"checks":[],"indexes":[],"uniques":[],"deferred":[]}');
INSERT INTO "rowferry_notes" VALUES ('made tables', 'Fi53KxpzYyK-PMtKdFYKAm', '{"name":{"schema":"","name":"person"},"link":"staff:hub:north","defaults":[],"checks":[],"indexes":[],"uniques":[],"deferred":[]}');
INSERT INTO "rowferry_notes" VALUES ('made tables', 'Gk-YJl-mTZLTf-dYER4Eoa', '{"name":{"schema":"","name":"ticket"},"link":"tickets:hub:north","defaults":[],"checks":[],"indexes":[],"uniques":[],"deferred":[]}');
INSERT INTO "rowferry_notes" VALUES ('installed', 'wal', NULL);
INSERT INTO "rowferry_notes" VALUES ('target definition', 'yL2XvsGgEv5ChAWzT6dNRF', '{"revision":1577836980004,"options":"kEYts3k1iarKkDx4BxfujV","tables":[{"name":{"schema":"","name":"team"},"columns":[{"name":"id","type":{"kind":"integer","native":"integer"},"nullable":false,"hasDefault":false,"identity":true,"reusesIds":true},{"name":"name","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false},{"name":{"schema":"","name":"person"},"columns":[{"name":"id","type":{"kind":"integer","native":"integer"},"nullable":false,"hasDefault":false,"identity":true,"reusesIds":true},{"name":"team","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false},{"name":"name","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":false,"hasDefault":false,"identity":false},{"name":"phone","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":true,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[{"name":"FK_person_team_0","child":{"schema":"","name":"person"},"columns":["team"],"parent":{"schema":"","name":"team"},"parentColumns":["id"],"onDelete":"NO ACTION","onUpdate":"NO ACTION"}],"mayDropRows":false,"resolvesConflicts":false}],"retired":[],"targets":[{"schema":"","name":"team"},{"schema":"","name":"person"}],"owners":[]}');
INSERT INTO "rowferry_notes" VALUES ('placements yL2XvsGgEv5ChAWzT6dNRF', 'O1eQtkS55xnpj197x4Ma5Q', '"Qdtli07s6xWlIDYYSCKegI"');
INSERT INTO "rowferry_notes" VALUES ('placements yL2XvsGgEv5ChAWzT6dNRF', 'Fi53KxpzYyK-PMtKdFYKAm', '"Dr9OM1As78sNAAwrw5Jlv7"');
INSERT INTO "rowferry_notes" VALUES ('made keys', 'BKsSF59XOFdv0aZnCVz7P9', 'true');
INSERT INTO "rowferry_notes" VALUES ('readers', 'xJ5sB3K1B_yOM17101sV47', '0');
INSERT INTO "rowferry_notes" VALUES ('target definition', 'r4YzoLY1OKYexke45TwL5-', '{"revision":1577836980004,"options":"I--C-yCTVPAXvuYxGayf7o","tables":[{"name":{"schema":"","name":"ticket"},"columns":[{"name":"id","type":{"kind":"integer","native":"integer"},"nullable":false,"hasDefault":false,"identity":true,"reusesIds":true},{"name":"title","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false}],"retired":[],"targets":[{"schema":"","name":"ticket"}],"owners":[]}');
INSERT INTO "rowferry_notes" VALUES ('placements r4YzoLY1OKYexke45TwL5-', 'Gk-YJl-mTZLTf-dYER4Eoa', '"VEWXA-L7KURlxqgarrcd-e"');
INSERT INTO "rowferry_notes" VALUES ('readers', 'msp0557R2U_6VgBSBBhcsT', '0');
INSERT INTO "rowferry_notes" VALUES ('source ids sB41iYefh9NbOWqysLI3VY', '1', '1');
INSERT INTO "rowferry_notes" VALUES ('ids sB41iYefh9NbOWqysLI3VY', '1', '1');
INSERT INTO "rowferry_notes" VALUES ('source ids Xo2N1caBdHLPV883v_JxTE', '1', '1');
INSERT INTO "rowferry_notes" VALUES ('source ids Xo2N1caBdHLPV883v_JxTE', '2', '2');
INSERT INTO "rowferry_notes" VALUES ('source ids Xo2N1caBdHLPV883v_JxTE', '3', '3');
INSERT INTO "rowferry_notes" VALUES ('ids Xo2N1caBdHLPV883v_JxTE', '1', '1');
INSERT INTO "rowferry_notes" VALUES ('ids Xo2N1caBdHLPV883v_JxTE', '2', '2');
INSERT INTO "rowferry_notes" VALUES ('ids Xo2N1caBdHLPV883v_JxTE', '3', '3');
INSERT INTO "rowferry_notes" VALUES ('bases sB41iYefh9NbOWqysLI3VY', 'BD80fCzcDYznDDh3XSTlVs', '{"key":[1],"values":{"id":1,"name":"Yard"}}');
INSERT INTO "rowferry_notes" VALUES ('bases Xo2N1caBdHLPV883v_JxTE', 'BD80fCzcDYznDDh3XSTlVs', '{"key":[1],"values":{"id":1,"team":1,"name":"Bea","phone":"hub"}}');
INSERT INTO "rowferry_notes" VALUES ('bases Xo2N1caBdHLPV883v_JxTE', 'JCJwKPWYkxfeBjr6l5xrNL', '{"key":[2],"values":{"id":2,"team":1,"name":"Cal","phone":"200"}}');
INSERT INTO "rowferry_notes" VALUES ('bases Xo2N1caBdHLPV883v_JxTE', 'qa5kG38FLAmU0xER8buSpA', '{"key":[3],"values":{"id":3,"team":1,"name":"Dot","phone":"300"}}');
INSERT INTO "rowferry_notes" VALUES ('bases emVgIGfmD98vceptI-nLVf', 'BD80fCzcDYznDDh3XSTlVs', '{"key":[1],"values":{"id":1,"title":"first"}}');
INSERT INTO "rowferry_notes" VALUES ('bases sB41iYefh9NbOWqysLI3VY', 'JCJwKPWYkxfeBjr6l5xrNL', '{"key":[2],"values":{"id":2,"name":"Dock"}}');
INSERT INTO "rowferry_notes" VALUES ('source ids sB41iYefh9NbOWqysLI3VY', '3', '2');
INSERT INTO "rowferry_notes" VALUES ('ids sB41iYefh9NbOWqysLI3VY', '2', '3');
INSERT INTO "rowferry_notes" VALUES ('bases sB41iYefh9NbOWqysLI3VY', 'qa5kG38FLAmU0xER8buSpA', '{"key":[3],"values":{"id":3,"name":"Office"}}');
INSERT INTO "rowferry_notes" VALUES ('source ids sB41iYefh9NbOWqysLI3VY', '2', '3');
INSERT INTO "rowferry_notes" VALUES ('ids sB41iYefh9NbOWqysLI3VY', '3', '2');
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
CREATE TABLE "team" (
  "id" INTEGER PRIMARY KEY AUTOINCREMENT,
  "name" NVARCHAR(20) NOT NULL
);
INSERT INTO "team" VALUES (1, 'Yard');
INSERT INTO "team" VALUES (2, 'Dock');
INSERT INTO "team" VALUES (3, 'Office');
CREATE TABLE "person" (
  "id" INTEGER PRIMARY KEY AUTOINCREMENT,
  "team" INT NOT NULL,
  "name" NVARCHAR(20) NOT NULL,
  "phone" NVARCHAR(20),
  FOREIGN KEY ("team") REFERENCES "team" ("id") ON DELETE NO ACTION ON UPDATE NO ACTION
);
INSERT INTO "person" VALUES (1, 1, 'Bea', 'hub');
INSERT INTO "person" VALUES (2, 1, 'Cal', '201');
INSERT INTO "person" VALUES (4, 2, 'Fay', NULL);
CREATE TABLE "ticket" (
  "id" INTEGER NOT NULL,
  "title" NVARCHAR(20) NOT NULL,
  PRIMARY KEY ("id")
);
INSERT INTO "ticket" VALUES (-1, 'unsent');
INSERT INTO "ticket" VALUES (1, 'first');
CREATE TABLE "rowferry_log" (
  version INTEGER PRIMARY KEY, tracker INTEGER, operation TEXT,
  changed_at TEXT DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now')),
  column_name TEXT, old_value, new_value, key0, key1, key2, key3, key4, key5, key6, key7, key8, key9, key10, key11, key12, key13, key14, key15
);
INSERT INTO "rowferry_log" VALUES (1, 26816708347143, 'I', '2027-01-02 11:26:14.186', NULL, NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (2, 222682481791712, 'I', '2027-01-02 11:26:14.187', NULL, NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (3, 222682481791712, 'I', '2027-01-02 11:26:14.187', NULL, NULL, NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (4, 222682481791712, 'I', '2027-01-02 11:26:14.187', NULL, NULL, NULL, 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (5, 122177562111717, 'I', '2027-01-02 11:26:14.348', NULL, NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (6, 222682481791712, 'U', '2027-01-02 11:26:14.842', NULL, NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (7, 26816708347143, 'I', '2027-01-02 11:26:14.845', NULL, NULL, NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (8, 26816708347143, 'I', '2027-01-02 11:26:15.088', NULL, NULL, NULL, 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (9, 222682481791712, 'U', '2027-01-02 11:26:15.223', NULL, NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (10, 222682481791712, 'U', '2027-01-02 11:26:16.051', NULL, NULL, NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (11, 222682481791712, 'D', '2027-01-02 11:26:16.051', NULL, NULL, NULL, 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (12, 222682481791712, 'I', '2027-01-02 11:26:16.051', NULL, NULL, NULL, 4, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (13, 122177562111717, 'I', '2027-01-02 11:26:16.051', NULL, NULL, NULL, -1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
CREATE TRIGGER rowferry_1863c0600507_f16a3e4df03a /* schema version 0 */ AFTER INSERT ON "team" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 26816708347143, 'I', NEW."id";
END;
CREATE TRIGGER rowferry_1863c0600507_066ca4bb0561 /* schema version 0 */ AFTER UPDATE ON "team" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 26816708347143, 'U', NEW."id";
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 26816708347143, 'D', OLD."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
END;
CREATE TRIGGER rowferry_1863c0600507_d8b527f71676 /* schema version 0 */ AFTER DELETE ON "team" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 26816708347143, 'D', OLD."id";
END;
CREATE TRIGGER rowferry_ca874e3992e0_d27c5da1a2af /* schema version 0 */ AFTER INSERT ON "person" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 222682481791712, 'I', NEW."id";
END;
CREATE TRIGGER rowferry_ca874e3992e0_ced0c5047801 /* schema version 0 */ AFTER UPDATE ON "person" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 222682481791712, 'U', NEW."id";
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 222682481791712, 'D', OLD."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
END;
CREATE TRIGGER rowferry_ca874e3992e0_d62363bdfbc3 /* schema version 0 */ AFTER DELETE ON "person" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 222682481791712, 'D', OLD."id";
END;
CREATE TRIGGER rowferry_6f1eae306ee5_38d107ca76f8 /* schema version 0 */ AFTER INSERT ON "ticket" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 122177562111717, 'I', NEW."id";
END;
CREATE TRIGGER rowferry_6f1eae306ee5_20e033a327ac /* schema version 0 */ AFTER UPDATE ON "ticket" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 122177562111717, 'U', NEW."id";
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 122177562111717, 'D', OLD."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
END;
CREATE TRIGGER rowferry_6f1eae306ee5_6c3b6e2db185 /* schema version 0 */ AFTER DELETE ON "ticket" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 122177562111717, 'D', OLD."id";
END;
DELETE FROM sqlite_sequence;
INSERT INTO "sqlite_sequence" VALUES ('team', 3);
INSERT INTO "sqlite_sequence" VALUES ('person', 4);
PRAGMA writable_schema = ON;
UPDATE sqlite_schema SET rowid = -rowid;
UPDATE sqlite_schema SET rowid = CASE name WHEN 'rowferry_ledger' THEN 1 WHEN 'rowferry_notes' THEN 2 WHEN 'sqlite_autoindex_rowferry_notes_1' THEN 3 WHEN 'rowferry_seen' THEN 4 WHEN 'rowferry_kept' THEN 5 WHEN 'sqlite_autoindex_rowferry_kept_1' THEN 6 WHEN 'team' THEN 7 WHEN 'sqlite_sequence' THEN 8 WHEN 'person' THEN 9 WHEN 'ticket' THEN 10 WHEN 'rowferry_log' THEN 11 WHEN 'rowferry_1863c0600507_f16a3e4df03a' THEN 12 WHEN 'rowferry_1863c0600507_066ca4bb0561' THEN 13 WHEN 'rowferry_1863c0600507_d8b527f71676' THEN 14 WHEN 'rowferry_ca874e3992e0_d27c5da1a2af' THEN 15 WHEN 'rowferry_ca874e3992e0_ced0c5047801' THEN 16 WHEN 'rowferry_ca874e3992e0_d62363bdfbc3' THEN 17 WHEN 'rowferry_6f1eae306ee5_38d107ca76f8' THEN 18 WHEN 'rowferry_6f1eae306ee5_20e033a327ac' THEN 19 WHEN 'rowferry_6f1eae306ee5_6c3b6e2db185' THEN 20 END;
