PRAGMA foreign_keys = OFF;
CREATE TABLE car (id INTEGER PRIMARY KEY AUTOINCREMENT, name nvarchar(20) NOT NULL);
INSERT INTO "car" VALUES (1, 'Estate');
CREATE TABLE pay (id INTEGER PRIMARY KEY AUTOINCREMENT, name nvarchar(20) NOT NULL);
INSERT INTO "pay" VALUES (1, 'Ann');
INSERT INTO "pay" VALUES (2, 'Bob');
CREATE TABLE fuel (id INTEGER PRIMARY KEY AUTOINCREMENT, name nvarchar(20) NOT NULL);
INSERT INTO "fuel" VALUES (1, 'Diesel');
INSERT INTO "fuel" VALUES (2, 'Petrol');
CREATE TABLE trip (id INTEGER PRIMARY KEY AUTOINCREMENT, name nvarchar(20) NOT NULL);
INSERT INTO "trip" VALUES (1, 'First');
INSERT INTO "trip" VALUES (2, 'Depot');
INSERT INTO "trip" VALUES (3, 'Van');
CREATE TABLE tool (id INTEGER PRIMARY KEY AUTOINCREMENT, name nvarchar(20) NOT NULL);
INSERT INTO "tool" VALUES (1, 'Jack');
INSERT INTO "tool" VALUES (2, 'Pump');
CREATE TABLE shelf (id int NOT NULL PRIMARY KEY, store int NOT NULL, stock int NOT NULL);
INSERT INTO "shelf" VALUES (1, 1, 9);
INSERT INTO "shelf" VALUES (2, 1, 10);
INSERT INTO "shelf" VALUES (3, 1, 10);
INSERT INTO "shelf" VALUES (4, 2, 10);
CREATE TABLE "rowferry_notes" (
  "shelf" TEXT NOT NULL,
  "id" TEXT NOT NULL,
  "body" TEXT,
  PRIMARY KEY ("shelf", "id")
);
INSERT INTO "rowferry_notes" VALUES ('installed', 'wal', NULL);
INSERT INTO "rowferry_notes" VALUES ('source definition', 'YyCw9CeokQymp8fzix8zTe', '{"revision":1577836980003,"options":"BADoi2i0q2Vm5nk6rCOD5C","tables":[{"name":{"schema":"","name":"car"},"columns":[{"name":"id","type":{"kind":"integer","native":"integer"},"nullable":false,"hasDefault":false,"identity":true},{"name":"name","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false},{"name":{"schema":"","name":"fuel"},"columns":[{"name":"id","type":{"kind":"integer","native":"integer"},"nullable":false,"hasDefault":false,"identity":true},{"name":"name","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false},{"name":{"schema":"","name":"tool"},"columns":[{"name":"id","type":{"kind":"integer","native":"integer"},"nullable":false,"hasDefault":false,"identity":true,"reusesIds":true},{"name":"name","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false}],"retired":[],"link":"fleet:depot:van"}');
INSERT INTO "rowferry_notes" VALUES ('readers', 'YyCw9CeokQymp8fzix8zTe', '0');
INSERT INTO "rowferry_notes" VALUES ('source definition', 'u6g2C6tF025CuWAWLC5cEp', '{"revision":1577836800001,"options":"3aSpG6rs-Ro8qfdqCW8qYa","tables":[{"name":{"schema":"","name":"shelf"},"columns":[{"name":"id","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false},{"name":"store","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false},{"name":"stock","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false}],"retired":[],"link":"stores:depot:kiosk"}');
INSERT INTO "rowferry_notes" VALUES ('counting u6g2C6tF025CuWAWLC5cEp', 'id', '"old1"');
INSERT INTO "rowferry_notes" VALUES ('readers', 'u6g2C6tF025CuWAWLC5cEp', '0');
INSERT INTO "rowferry_notes" VALUES ('marks YyCw9CeokQymp8fzix8zTe', 'old2', '1577836810001');
INSERT INTO "rowferry_notes" VALUES ('marks YyCw9CeokQymp8fzix8zTe', 'old4', '1577836810001');
INSERT INTO "rowferry_notes" VALUES ('marks u6g2C6tF025CuWAWLC5cEp', 'old6', '1577836810001');
INSERT INTO "rowferry_notes" VALUES ('marks YyCw9CeokQymp8fzix8zTe', 'old18', '1577836870001');
INSERT INTO "rowferry_notes" VALUES ('marks u6g2C6tF025CuWAWLC5cEp', 'old22', '1577836870001');
INSERT INTO "rowferry_notes" VALUES ('ids S6eFBH-kRQTbj8TSQzD71p', 'new:2', '3');
INSERT INTO "rowferry_notes" VALUES ('answered YyCw9CeokQymp8fzix8zTe', '0', '{"table":"trip","keys":[[3]]}');
INSERT INTO "rowferry_notes" VALUES ('origins YyCw9CeokQymp8fzix8zTe', '000000000001 1', '{"table":"trip","at":1577836870001,"origins":[["new:2","7 2027-01-02 11:26:10.650","90z6ZV6MpMkDXGH_6bo4Mr",3,1]]}');
INSERT INTO "rowferry_notes" VALUES ('answered YyCw9CeokQymp8fzix8zTe', '1', '{"table":"trip","keys":[["new:2","7 2027-01-02 11:26:10.650","90z6ZV6MpMkDXGH_6bo4Mr",3,1]],"stream":"origins"}');
INSERT INTO "rowferry_notes" VALUES ('tallies -XCG6gSXJ0WM__oOHiR_F7', 'BD80fCzcDYznDDh3XSTlVs', '{"key":[1],"counting":"old1","batch":1,"at":1577836870001,"stamp":"2027-01-02 11:26:10.656 0000000000000000004","added":{"stock":"-1"},"totals":{"stock":"-1"}}');
INSERT INTO "rowferry_notes" VALUES ('answered u6g2C6tF025CuWAWLC5cEp', '0', '{"table":"shelf","keys":[["{\"key\":[1],\"counting\":\"old1\",\"batch\":1,\"at\":1577836870001,\"stamp\":\"2027-01-02 11:26:10.656 0000000000000000004\",\"added\":{\"stock\":\"-1\"},\"totals\":{\"stock\":\"-1\"}}"]],"stream":"tallies"}');
INSERT INTO "rowferry_notes" VALUES ('answered u6g2C6tF025CuWAWLC5cEp', '1', '{"table":"shelf","keys":[[1]]}');
INSERT INTO "rowferry_notes" VALUES ('marks YyCw9CeokQymp8fzix8zTe', 'old27', '1577836870001');
INSERT INTO "rowferry_notes" VALUES ('marks u6g2C6tF025CuWAWLC5cEp', 'old29', '1577836870001');
INSERT INTO "rowferry_notes" VALUES ('marks YyCw9CeokQymp8fzix8zTe', 'old41', '1577836930002');
CREATE TABLE "rowferry_ledger" (
  "link" TEXT NOT NULL,
  "batch" INTEGER,
  "applied_at" TEXT,
  "state" TEXT,
  PRIMARY KEY ("link")
) WITHOUT ROWID;
INSERT INTO "rowferry_ledger" VALUES ('fleet:depot:van:up', 1, '2020-01-01 00:01:10.001', '{"format":2,"revision":1577836800001,"suspended":[],"scans":{},"issued":{"trip":"3"},"parked":0,"conflicts":0,"applied":{"number":1,"id":"old20","capturedAt":1577836870001,"at":1577836870001}}');
INSERT INTO "rowferry_ledger" VALUES ('stores:depot:kiosk:up', 1, '2020-01-01 00:01:10.001', '{"format":2,"revision":1577836800001,"suspended":[],"scans":{},"issued":{},"parked":0,"conflicts":0,"applied":{"number":1,"id":"old23","capturedAt":1577836870001,"at":1577836870001}}');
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
CREATE TABLE "rowferry_log" (
  version INTEGER PRIMARY KEY, tracker INTEGER, operation TEXT,
  changed_at TEXT DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now')),
  column_name TEXT, old_value, new_value, key0, key1, key2, key3, key4, key5, key6, key7, key8, key9, key10, key11, key12, key13, key14, key15
);
INSERT INTO "rowferry_log" VALUES (1, 134799836062793, 'I', '2027-01-02 11:26:10.638', NULL, NULL, NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (2, 134799836062793, 'I', '2027-01-02 11:26:10.787', NULL, NULL, NULL, 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (3, 93714077671465, 'U', '2027-01-02 11:26:10.811', NULL, NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
CREATE TRIGGER rowferry_905b4ff548b2_83bcc1ad8c79 /* schema version 6 */ AFTER INSERT ON "car" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 158721857898674, 'I', NEW."id";
END;
CREATE TRIGGER rowferry_905b4ff548b2_9e5b602730ff /* schema version 6 */ AFTER UPDATE ON "car" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 158721857898674, 'U', NEW."id";
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 158721857898674, 'D', OLD."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
END;
CREATE TRIGGER rowferry_905b4ff548b2_3adbfaf3dc8c /* schema version 6 */ AFTER DELETE ON "car" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 158721857898674, 'D', OLD."id";
END;
CREATE TRIGGER rowferry_553b824f6029_565a695c7c48 /* schema version 6 */ AFTER INSERT ON "shelf" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 93714077671465, 'I', NEW."id";
END;
CREATE TRIGGER rowferry_553b824f6029_a9996531b007 /* schema version 6 */ AFTER UPDATE ON "shelf" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 93714077671465, 'U', NEW."id";
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 93714077671465, 'D', OLD."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
END;
CREATE TRIGGER rowferry_553b824f6029_98784219f9c9 /* schema version 6 */ AFTER DELETE ON "shelf" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 93714077671465, 'D', OLD."id";
END;
CREATE TRIGGER rowferry_86da2b17577a_ddd92875758a /* schema version 42 */ AFTER INSERT ON "fuel" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 148271583942522, 'I', NEW."id";
END;
CREATE TRIGGER rowferry_86da2b17577a_59d7163f0148 /* schema version 42 */ AFTER UPDATE ON "fuel" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 148271583942522, 'U', NEW."id";
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 148271583942522, 'D', OLD."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
END;
CREATE TRIGGER rowferry_86da2b17577a_dd06562f5297 /* schema version 42 */ AFTER DELETE ON "fuel" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 148271583942522, 'D', OLD."id";
END;
CREATE TRIGGER rowferry_ebaece535ef6_71c07637e410 /* schema version 42 */ AFTER INSERT ON "tool" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 259136018407158, 'I', NEW."id";
END;
CREATE TRIGGER rowferry_ebaece535ef6_dc879cfb8d3d /* schema version 42 */ AFTER UPDATE ON "tool" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 259136018407158, 'U', NEW."id";
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 259136018407158, 'D', OLD."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
END;
CREATE TRIGGER rowferry_ebaece535ef6_0bd8aa1180d2 /* schema version 42 */ AFTER DELETE ON "tool" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 259136018407158, 'D', OLD."id";
END;
DELETE FROM sqlite_sequence;
INSERT INTO "sqlite_sequence" VALUES ('car', 1);
INSERT INTO "sqlite_sequence" VALUES ('fuel', 2);
INSERT INTO "sqlite_sequence" VALUES ('pay', 2);
INSERT INTO "sqlite_sequence" VALUES ('trip', 3);
INSERT INTO "sqlite_sequence" VALUES ('tool', 2);
PRAGMA writable_schema = ON;
UPDATE sqlite_schema SET rowid = -rowid;
UPDATE sqlite_schema SET rowid = CASE name WHEN 'car' THEN 1 WHEN 'pay' THEN 2 WHEN 'fuel' THEN 3 WHEN 'trip' THEN 4 WHEN 'tool' THEN 5 WHEN 'shelf' THEN 6 WHEN 'sqlite_autoindex_shelf_1' THEN 7 WHEN 'sqlite_sequence' THEN 9 WHEN 'rowferry_notes' THEN 10 WHEN 'sqlite_autoindex_rowferry_notes_1' THEN 11 WHEN 'rowferry_ledger' THEN 12 WHEN 'rowferry_kept' THEN 13 WHEN 'sqlite_autoindex_rowferry_kept_1' THEN 14 WHEN 'rowferry_log' THEN 15 WHEN 'rowferry_905b4ff548b2_83bcc1ad8c79' THEN 16 WHEN 'rowferry_905b4ff548b2_9e5b602730ff' THEN 17 WHEN 'rowferry_905b4ff548b2_3adbfaf3dc8c' THEN 18 WHEN 'rowferry_553b824f6029_565a695c7c48' THEN 28 WHEN 'rowferry_553b824f6029_a9996531b007' THEN 29 WHEN 'rowferry_553b824f6029_98784219f9c9' THEN 30 WHEN 'rowferry_86da2b17577a_ddd92875758a' THEN 31 WHEN 'rowferry_86da2b17577a_59d7163f0148' THEN 32 WHEN 'rowferry_86da2b17577a_dd06562f5297' THEN 33 WHEN 'rowferry_ebaece535ef6_71c07637e410' THEN 34 WHEN 'rowferry_ebaece535ef6_dc879cfb8d3d' THEN 35 WHEN 'rowferry_ebaece535ef6_0bd8aa1180d2' THEN 36 END;
