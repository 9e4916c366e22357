PRAGMA foreign_keys = OFF;
CREATE TABLE team (id INTEGER PRIMARY KEY AUTOINCREMENT, name nvarchar(20) NOT NULL);
INSERT INTO "team" VALUES (1, 'Yard');
INSERT INTO "team" VALUES (2, 'Office');
INSERT INTO "team" VALUES (3, 'Dock');
CREATE TABLE person (id INTEGER PRIMARY KEY AUTOINCREMENT, team int NOT NULL REFERENCES team (id), name nvarchar(20) NOT NULL, phone nvarchar(20) NULL);
INSERT INTO "person" VALUES (1, 1, 'Bea', 'hub');
INSERT INTO "person" VALUES (2, 1, 'Cal', '200');
INSERT INTO "person" VALUES (3, 1, 'Dot', '300');
CREATE TABLE ticket (id INTEGER PRIMARY KEY AUTOINCREMENT, title nvarchar(20) NOT NULL);
INSERT INTO "ticket" VALUES (1, 'first');
INSERT INTO "ticket" VALUES (2, 'applied');
CREATE TABLE "rowferry_notes" (
  "shelf" TEXT NOT NULL,
  "id" TEXT NOT NULL,
  "body" TEXT,
  PRIMARY KEY ("shelf", "id")
);
INSERT INTO "rowferry_notes" VALUES ('installed', 'wal', NULL);
INSERT INTO "rowferry_notes" VALUES ('source definition', 'yL2XvsGgEv5ChAWzT6dNRF', '{"revision":1577836980004,"options":"kEYts3k1iarKkDx4BxfujV","tables":[{"name":{"schema":"","name":"team"},"columns":[{"name":"id","type":{"kind":"integer","native":"integer"},"nullable":false,"hasDefault":false,"identity":true,"reusesIds":true},{"name":"name","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false},{"name":{"schema":"","name":"person"},"columns":[{"name":"id","type":{"kind":"integer","native":"integer"},"nullable":false,"hasDefault":false,"identity":true,"reusesIds":true},{"name":"team","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false},{"name":"name","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":false,"hasDefault":false,"identity":false},{"name":"phone","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":true,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[{"name":"FK_person_team_0","child":{"schema":"","name":"person"},"columns":["team"],"parent":{"schema":"","name":"team"},"parentColumns":["id"],"onDelete":"NO ACTION","onUpdate":"NO ACTION"}],"mayDropRows":false,"resolvesConflicts":false}],"retired":[],"link":"staff:hub:north"}');
INSERT INTO "rowferry_notes" VALUES ('readers', 'yL2XvsGgEv5ChAWzT6dNRF', '0');
INSERT INTO "rowferry_notes" VALUES ('source definition', '-aPoiaLgbvtyHitcD3O-Y8', '{"revision":1577836980004,"options":"kEYts3k1iarKkDx4BxfujV","tables":[{"name":{"schema":"","name":"team"},"columns":[{"name":"id","type":{"kind":"integer","native":"integer"},"nullable":false,"hasDefault":false,"identity":true,"reusesIds":true},{"name":"name","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false},{"name":{"schema":"","name":"person"},"columns":[{"name":"id","type":{"kind":"integer","native":"integer"},"nullable":false,"hasDefault":false,"identity":true,"reusesIds":true},{"name":"team","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false},{"name":"name","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":false,"hasDefault":false,"identity":false},{"name":"phone","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":true,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[{"name":"FK_person_team_0","child":{"schema":"","name":"person"},"columns":["team"],"parent":{"schema":"","name":"team"},"parentColumns":["id"],"onDelete":"NO ACTION","onUpdate":"NO ACTION"}],"mayDropRows":false,"resolvesConflicts":false}],"retired":[],"link":"staff:hub:south"}');
INSERT INTO "rowferry_notes" VALUES ('readers', '-aPoiaLgbvtyHitcD3O-Y8', '0');
INSERT INTO "rowferry_notes" VALUES ('source definition', 'r4YzoLY1OKYexke45TwL5-', '{"revision":1577836980004,"options":"I--C-yCTVPAXvuYxGayf7o","tables":[{"name":{"schema":"","name":"ticket"},"columns":[{"name":"id","type":{"kind":"integer","native":"integer"},"nullable":false,"hasDefault":false,"identity":true,"reusesIds":true},{"name":"title","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false}],"retired":[],"link":"tickets:hub:north"}');
INSERT INTO "rowferry_notes" VALUES ('readers', 'r4YzoLY1OKYexke45TwL5-', '0');
INSERT INTO "rowferry_notes" VALUES ('source definition', 'SL1ozW8A00faWpYdr8Ifef', '{"revision":1577836980004,"options":"I--C-yCTVPAXvuYxGayf7o","tables":[{"name":{"schema":"","name":"ticket"},"columns":[{"name":"id","type":{"kind":"integer","native":"integer"},"nullable":false,"hasDefault":false,"identity":true,"reusesIds":true},{"name":"title","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false}],"retired":[],"link":"tickets:hub:south"}');
INSERT INTO "rowferry_notes" VALUES ('readers', 'SL1ozW8A00faWpYdr8Ifef', '0');
INSERT INTO "rowferry_notes" VALUES ('marks yL2XvsGgEv5ChAWzT6dNRF', 'old66', '1577836990004');
INSERT INTO "rowferry_notes" VALUES ('marks yL2XvsGgEv5ChAWzT6dNRF', 'old68', '1577836990004');
INSERT INTO "rowferry_notes" VALUES ('marks -aPoiaLgbvtyHitcD3O-Y8', 'old70', '1577836990004');
INSERT INTO "rowferry_notes" VALUES ('marks -aPoiaLgbvtyHitcD3O-Y8', 'old72', '1577836990004');
INSERT INTO "rowferry_notes" VALUES ('marks r4YzoLY1OKYexke45TwL5-', 'old74', '1577836990004');
INSERT INTO "rowferry_notes" VALUES ('marks SL1ozW8A00faWpYdr8Ifef', 'old76', '1577836990004');
INSERT INTO "rowferry_notes" VALUES ('marks yL2XvsGgEv5ChAWzT6dNRF', 'old118', '1577837030004');
INSERT INTO "rowferry_notes" VALUES ('marks -aPoiaLgbvtyHitcD3O-Y8', 'old122', '1577837030004');
INSERT INTO "rowferry_notes" VALUES ('marks r4YzoLY1OKYexke45TwL5-', 'old124', '1577837030004');
INSERT INTO "rowferry_notes" VALUES ('marks SL1ozW8A00faWpYdr8Ifef', 'old125', '1577837030004');
INSERT INTO "rowferry_notes" VALUES ('ids ULOriSLDcT5ligAoWYIJS5', 'new:2', '3');
INSERT INTO "rowferry_notes" VALUES ('answered yL2XvsGgEv5ChAWzT6dNRF', '0', '{"table":"team","keys":[[3]]}');
INSERT INTO "rowferry_notes" VALUES ('origins yL2XvsGgEv5ChAWzT6dNRF', '000000000001 1', '{"table":"team","at":1577837030004,"origins":[["new:2","7 2027-01-02 11:26:14.845","xLH_qaR6C0ehLIuLmaniYr",3,1]]}');
INSERT INTO "rowferry_notes" VALUES ('answered yL2XvsGgEv5ChAWzT6dNRF', '1', '{"table":"team","keys":[["new:2","7 2027-01-02 11:26:14.845","xLH_qaR6C0ehLIuLmaniYr",3,1]],"stream":"origins"}');
INSERT INTO "rowferry_notes" VALUES ('answered yL2XvsGgEv5ChAWzT6dNRF', '2', '{"table":"person","keys":[[1]]}');
INSERT INTO "rowferry_notes" VALUES ('marks yL2XvsGgEv5ChAWzT6dNRF', 'old128', '1577837030004');
INSERT INTO "rowferry_notes" VALUES ('marks -aPoiaLgbvtyHitcD3O-Y8', 'old137', '1577837040004');
INSERT INTO "rowferry_notes" VALUES ('marks r4YzoLY1OKYexke45TwL5-', 'old139', '1577837040004');
INSERT INTO "rowferry_notes" VALUES ('marks SL1ozW8A00faWpYdr8Ifef', 'old140', '1577837040004');
INSERT INTO "rowferry_notes" VALUES ('ids RO3eAEdE7mkIsa7JfXMUCk', '-1', '2');
INSERT INTO "rowferry_notes" VALUES ('answered SL1ozW8A00faWpYdr8Ifef', '0', '{"table":"ticket","keys":[[2]]}');
INSERT INTO "rowferry_notes" VALUES ('origins SL1ozW8A00faWpYdr8Ifef', '000000000001 1', '{"table":"ticket","at":1577837100004,"origins":[[-1,"9 2027-01-02 11:26:15.932","FrYZUNVsuDRbeofmk5o70B",2,1]]}');
INSERT INTO "rowferry_notes" VALUES ('answered SL1ozW8A00faWpYdr8Ifef', '1', '{"table":"ticket","keys":[[-1,"9 2027-01-02 11:26:15.932","FrYZUNVsuDRbeofmk5o70B",2,1]],"stream":"origins"}');
INSERT INTO "rowferry_notes" VALUES ('marks -aPoiaLgbvtyHitcD3O-Y8', 'old182', '1577837110004');
CREATE TABLE "rowferry_ledger" (
  "link" TEXT NOT NULL,
  "batch" INTEGER,
  "applied_at" TEXT,
  "state" TEXT,
  PRIMARY KEY ("link")
) WITHOUT ROWID;
INSERT INTO "rowferry_ledger" VALUES ('staff:hub:north:up', 1, '2020-01-01 00:03:50.004', '{"format":2,"revision":1577836980004,"suspended":[],"scans":{},"issued":{"team":"3"},"parked":0,"conflicts":1,"applied":{"number":1,"id":"old120","capturedAt":1577837030004,"at":1577837030004}}');
INSERT INTO "rowferry_ledger" VALUES ('tickets:hub:south:up', 1, '2020-01-01 00:05:00.004', '{"format":2,"revision":1577836980004,"suspended":[],"scans":{},"issued":{"ticket":"2"},"parked":0,"conflicts":0,"applied":{"number":1,"id":"old179","capturedAt":1577837100004,"at":1577837100004}}');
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
INSERT INTO "rowferry_kept" VALUES ('old126', 'staff:hub:north', 'person', '1', 'conflict', '{"key":[1],"values":{"id":1,"team":1,"name":"Bea","phone":"north"},"contest":{"site":"north","base":{"id":1,"team":1,"name":"Bea","phone":"100"},"winner":{"id":1,"team":1,"name":"Bea","phone":"hub"},"columns":["phone"]}}', 'Both sides changed the same column (phone); this is what north had, and lost.', '2020-01-01 00:03:50.004');
CREATE TABLE "rowferry_log" (
  version INTEGER PRIMARY KEY, tracker INTEGER, operation TEXT,
  changed_at TEXT DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now')),
  column_name TEXT, old_value, new_value, key0, key1, key2, key3, key4, key5, key6, key7, key8, key9, key10, key11, key12, key13, key14, key15
);
INSERT INTO "rowferry_log" VALUES (1, 222682481791712, 'U', '2027-01-02 11:26:14.837', NULL, NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (2, 26816708347143, 'I', '2027-01-02 11:26:14.842', NULL, NULL, NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (3, 26816708347143, 'I', '2027-01-02 11:26:15.124', NULL, NULL, NULL, 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (4, 122177562111717, 'I', '2027-01-02 11:26:15.969', NULL, NULL, NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
CREATE TRIGGER rowferry_1863c0600507_f16a3e4df03a /* schema version 3 */ AFTER INSERT ON "team" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 26816708347143, 'I', NEW."id";
END;
CREATE TRIGGER rowferry_1863c0600507_066ca4bb0561 /* schema version 3 */ AFTER UPDATE ON "team" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 26816708347143, 'U', NEW."id";
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 26816708347143, 'D', OLD."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
END;
CREATE TRIGGER rowferry_1863c0600507_d8b527f71676 /* schema version 3 */ AFTER DELETE ON "team" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 26816708347143, 'D', OLD."id";
END;
CREATE TRIGGER rowferry_ca874e3992e0_d27c5da1a2af /* schema version 3 */ AFTER INSERT ON "person" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 222682481791712, 'I', NEW."id";
END;
CREATE TRIGGER rowferry_ca874e3992e0_ced0c5047801 /* schema version 3 */ AFTER UPDATE ON "person" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 222682481791712, 'U', NEW."id";
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 222682481791712, 'D', OLD."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
END;
CREATE TRIGGER rowferry_ca874e3992e0_d62363bdfbc3 /* schema version 3 */ AFTER DELETE ON "person" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 222682481791712, 'D', OLD."id";
END;
CREATE TRIGGER rowferry_6f1eae306ee5_38d107ca76f8 /* schema version 3 */ AFTER INSERT ON "ticket" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 122177562111717, 'I', NEW."id";
END;
CREATE TRIGGER rowferry_6f1eae306ee5_20e033a327ac /* schema version 3 */ AFTER UPDATE ON "ticket" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 122177562111717, 'U', NEW."id";
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 122177562111717, 'D', OLD."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
END;
CREATE TRIGGER rowferry_6f1eae306ee5_6c3b6e2db185 /* schema version 3 */ AFTER DELETE ON "ticket" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 122177562111717, 'D', OLD."id";
END;
DELETE FROM sqlite_sequence;
INSERT INTO "sqlite_sequence" VALUES ('person', 3);
INSERT INTO "sqlite_sequence" VALUES ('team', 3);
INSERT INTO "sqlite_sequence" VALUES ('ticket', 2);
PRAGMA writable_schema = ON;
UPDATE sqlite_schema SET rowid = -rowid;
UPDATE sqlite_schema SET rowid = CASE name WHEN 'team' THEN 1 WHEN 'person' THEN 2 WHEN 'ticket' THEN 3 WHEN 'sqlite_sequence' THEN 5 WHEN 'rowferry_notes' THEN 6 WHEN 'sqlite_autoindex_rowferry_notes_1' THEN 7 WHEN 'rowferry_ledger' THEN 8 WHEN 'rowferry_kept' THEN 9 WHEN 'sqlite_autoindex_rowferry_kept_1' THEN 10 WHEN 'rowferry_log' THEN 11 WHEN 'rowferry_1863c0600507_f16a3e4df03a' THEN 12 WHEN 'rowferry_1863c0600507_066ca4bb0561' THEN 13 WHEN 'rowferry_1863c0600507_d8b527f71676' THEN 14 WHEN 'rowferry_ca874e3992e0_d27c5da1a2af' THEN 15 WHEN 'rowferry_ca874e3992e0_ced0c5047801' THEN 16 WHEN 'rowferry_ca874e3992e0_d62363bdfbc3' THEN 17 WHEN 'rowferry_6f1eae306ee5_38d107ca76f8' THEN 18 WHEN 'rowferry_6f1eae306ee5_20e033a327ac' THEN 19 WHEN 'rowferry_6f1eae306ee5_6c3b6e2db185' THEN 20 END;
