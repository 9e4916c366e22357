PRAGMA foreign_keys = OFF;
CREATE TABLE tool (id INTEGER PRIMARY KEY AUTOINCREMENT, name nvarchar(20) NOT NULL);
INSERT INTO "tool" VALUES (1, 'Jack');
INSERT INTO "tool" VALUES (2, 'Pump');
CREATE TABLE "rowferry_ledger" (
  "link" TEXT NOT NULL,
  "batch" INTEGER,
  "applied_at" TEXT,
  "state" TEXT,
  PRIMARY KEY ("link")
) WITHOUT ROWID;
INSERT INTO "rowferry_ledger" VALUES ('fleet:depot:van', 5, '2020-01-01 00:02:10.002', '{"format":2,"revision":1577836980003,"suspended":[],"scans":{},"issued":{"car":"1","pay":"2","fuel":"2","trip":"3"},"parked":0,"conflicts":0,"firstEpoch":1,"branch":{"positions":{"car":{"version":8,"incarnation":"14 1,15 1,16 1","occupied":true},"pay":{"version":8,"incarnation":"17 1,18 1,19 1","occupied":true},"fuel":{"version":8,"incarnation":"20 1,21 1,22 1","occupied":true},"trip":{"version":8,"incarnation":"23 1,24 1,25 1","occupied":true}},"number":1,"askedAt":1577836880001,"ticket":0},"applied":{"number":5,"id":"old41","capturedAt":1577836930002,"loading":false,"served":{"resync":0,"reload":0,"verify":0,"repair":0,"ack":1},"mark":"old41","at":1577836930002},"held":0,"adopted":["tool"]}');
CREATE TABLE "rowferry_notes" (
  "shelf" TEXT NOT NULL,
  "id" TEXT NOT NULL,
  "body" TEXT,
  PRIMARY KEY ("shelf", "id")
);
INSERT INTO "rowferry_notes" VALUES ('made tables', '_RBTZUOm6DWdN_PJtBlrgM', '{"name":{"schema":"","name":"car"},"link":"fleet:depot:van","defaults":[],"checks":[],"indexes":[],"uniques":[],"deferred":[]}');
INSERT INTO "rowferry_notes" VALUES ('made tables', 'tqEpH1XBcxaA0o8sHHkuTl', '{"name":{"schema":"","name":"pay"},"link":"fleet:depot:van","defaults":[],"checks":[],"indexes":[],"uniques":[],"deferred":[]}');
INSERT INTO "rowferry_notes" VALUES ('made tables', 'yumrZzWwFZw3IP9Bt_UTDy', '{"name":{"schema":"","name":"fuel"},"link":"fleet:depot:van","defaults":[],"checks":[],"indexes":[],"uniques":[],"deferred":[]}');
INSERT INTO "rowferry_notes" VALUES ('made tables', 'NbbpJa2qkAlYnQoC0X4Wk3', '{"name":{"schema":"","name":"trip"},"link":"fleet:depot:van","defaults":[],"checks":[],"indexes":[],"uniques":[],"deferred":[]}');
INSERT INTO "rowferry_notes" VALUES ('installed', 'wal', NULL);
INSERT INTO "rowferry_notes" VALUES ('target definition', 'YyCw9CeokQymp8fzix8zTe', '{"revision":1577836980003,"options":"BADoi2i0q2Vm5nk6rCOD5C","tables":[{"name":{"schema":"","name":"car"},"columns":[{"name":"id","type":{"kind":"integer","native":"integer"},"nullable":false,"hasDefault":false,"identity":true},{"name":"name","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false},{"name":{"schema":"","name":"fuel"},"columns":[{"name":"id","type":{"kind":"integer","native":"integer"},"nullable":false,"hasDefault":false,"identity":true},{"name":"name","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false},{"name":{"schema":"","name":"tool"},"columns":[{"name":"id","type":{"kind":"integer","native":"integer"},"nullable":false,"hasDefault":false,"identity":true,"reusesIds":true},{"name":"name","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false}],"retired":[],"targets":[{"schema":"","name":"car"},{"schema":"","name":"fuel"},{"schema":"","name":"tool"}],"owners":[]}');
INSERT INTO "rowferry_notes" VALUES ('placements YyCw9CeokQymp8fzix8zTe', '_RBTZUOm6DWdN_PJtBlrgM', '"496pHSQA_TnG4od3Y-cgME"');
INSERT INTO "rowferry_notes" VALUES ('placements YyCw9CeokQymp8fzix8zTe', 'tqEpH1XBcxaA0o8sHHkuTl', '"gOLHpKI82nViRNUiJ9cC6c"');
INSERT INTO "rowferry_notes" VALUES ('placements YyCw9CeokQymp8fzix8zTe', 'yumrZzWwFZw3IP9Bt_UTDy', '"jgpecy2331zlrRH_Ea3UzE"');
INSERT INTO "rowferry_notes" VALUES ('placements YyCw9CeokQymp8fzix8zTe', 'NbbpJa2qkAlYnQoC0X4Wk3', '"-XpKpfPs5igWY87NkGrfdY"');
INSERT INTO "rowferry_notes" VALUES ('readers', 'dKJEBnr2G2RLG27GNvRGX7', '0');
INSERT INTO "rowferry_notes" VALUES ('source ids kQBXgBDeGceW0zySkLLeDK', '1', '1');
INSERT INTO "rowferry_notes" VALUES ('ids kQBXgBDeGceW0zySkLLeDK', '1', '1');
INSERT INTO "rowferry_notes" VALUES ('source ids GgnDiuNxgpf8hrMRCmxy5G', '1', '1');
INSERT INTO "rowferry_notes" VALUES ('source ids GgnDiuNxgpf8hrMRCmxy5G', '2', '2');
INSERT INTO "rowferry_notes" VALUES ('ids GgnDiuNxgpf8hrMRCmxy5G', '1', '1');
INSERT INTO "rowferry_notes" VALUES ('ids GgnDiuNxgpf8hrMRCmxy5G', '2', '2');
INSERT INTO "rowferry_notes" VALUES ('source ids Wo2Kpd_RRmDjvHPfiasyrd', '1', '1');
INSERT INTO "rowferry_notes" VALUES ('ids Wo2Kpd_RRmDjvHPfiasyrd', '1', '1');
INSERT INTO "rowferry_notes" VALUES ('bases kQBXgBDeGceW0zySkLLeDK', 'BD80fCzcDYznDDh3XSTlVs', '{"key":[1],"values":{"id":1,"name":"Estate"}}');
INSERT INTO "rowferry_notes" VALUES ('bases GgnDiuNxgpf8hrMRCmxy5G', 'BD80fCzcDYznDDh3XSTlVs', '{"key":[1],"values":{"id":1,"name":"Ann"}}');
INSERT INTO "rowferry_notes" VALUES ('bases GgnDiuNxgpf8hrMRCmxy5G', 'JCJwKPWYkxfeBjr6l5xrNL', '{"key":[2],"values":{"id":2,"name":"Bob"}}');
INSERT INTO "rowferry_notes" VALUES ('bases Wo2Kpd_RRmDjvHPfiasyrd', 'BD80fCzcDYznDDh3XSTlVs', '{"key":[1],"values":{"id":1,"name":"Diesel"}}');
INSERT INTO "rowferry_notes" VALUES ('source ids Wo2Kpd_RRmDjvHPfiasyrd', '2', '2');
INSERT INTO "rowferry_notes" VALUES ('ids Wo2Kpd_RRmDjvHPfiasyrd', '2', '2');
INSERT INTO "rowferry_notes" VALUES ('source ids yqdOss6qOnd5KbwnkcLcbE', '1', '1');
INSERT INTO "rowferry_notes" VALUES ('ids yqdOss6qOnd5KbwnkcLcbE', '1', '1');
INSERT INTO "rowferry_notes" VALUES ('bases Wo2Kpd_RRmDjvHPfiasyrd', 'JCJwKPWYkxfeBjr6l5xrNL', '{"key":[2],"values":{"id":2,"name":"Petrol"}}');
INSERT INTO "rowferry_notes" VALUES ('bases yqdOss6qOnd5KbwnkcLcbE', 'BD80fCzcDYznDDh3XSTlVs', '{"key":[1],"values":{"id":1,"name":"First"}}');
INSERT INTO "rowferry_notes" VALUES ('bases yqdOss6qOnd5KbwnkcLcbE', 'JCJwKPWYkxfeBjr6l5xrNL', '{"key":[2],"values":{"id":2,"name":"Van"}}');
INSERT INTO "rowferry_notes" VALUES ('source ids yqdOss6qOnd5KbwnkcLcbE', '3', '2');
INSERT INTO "rowferry_notes" VALUES ('ids yqdOss6qOnd5KbwnkcLcbE', '2', '3');
INSERT INTO "rowferry_notes" VALUES ('bases yqdOss6qOnd5KbwnkcLcbE', 'qa5kG38FLAmU0xER8buSpA', '{"key":[3],"values":{"id":3,"name":"Depot"}}');
INSERT INTO "rowferry_notes" VALUES ('source ids yqdOss6qOnd5KbwnkcLcbE', '2', '3');
INSERT INTO "rowferry_notes" VALUES ('ids yqdOss6qOnd5KbwnkcLcbE', '3', '2');
INSERT INTO "rowferry_notes" VALUES ('made tables', '86YMWHoTMT8WaZkdbb9WDI', 'false');
INSERT INTO "rowferry_notes" VALUES ('placements YyCw9CeokQymp8fzix8zTe', '86YMWHoTMT8WaZkdbb9WDI', '"rIzPQdc7QNhEXAmNXsVIOJ"');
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
CREATE TABLE "car" (
  "id" INTEGER PRIMARY KEY AUTOINCREMENT,
  "name" NVARCHAR(20) NOT NULL
);
INSERT INTO "car" VALUES (1, 'Estate');
CREATE TABLE "fuel" (
  "id" INTEGER PRIMARY KEY AUTOINCREMENT,
  "name" NVARCHAR(20) NOT NULL
);
CREATE TABLE "trip" (
  "id" INTEGER PRIMARY KEY AUTOINCREMENT,
  "name" NVARCHAR(20) NOT NULL
);
INSERT INTO "trip" VALUES (1, 'First');
INSERT INTO "trip" VALUES (2, 'Van');
INSERT INTO "trip" VALUES (3, 'Depot');
CREATE TABLE "rowferry_log" (
  version INTEGER PRIMARY KEY, tracker INTEGER, operation TEXT,
  changed_at TEXT DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now')),
  column_name TEXT, old_value, new_value, key0, key1, key2, key3, key4, key5, key6, key7, key8, key9, key10, key11, key12, key13, key14, key15
);
INSERT INTO "rowferry_log" VALUES (1, 158721857898674, 'I', '2027-01-02 11:26:10.336', NULL, NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (2, 156883666268450, 'I', '2027-01-02 11:26:10.336', NULL, NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (3, 156883666268450, 'I', '2027-01-02 11:26:10.336', NULL, NULL, NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (4, 148271583942522, 'I', '2027-01-02 11:26:10.337', NULL, NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (5, 148271583942522, 'I', '2027-01-02 11:26:10.400', NULL, NULL, NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (6, 134799836062793, 'I', '2027-01-02 11:26:10.401', NULL, NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (7, 134799836062793, 'I', '2027-01-02 11:26:10.650', NULL, NULL, NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (8, 134799836062793, 'I', '2027-01-02 11:26:10.749', NULL, NULL, NULL, 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
CREATE TRIGGER rowferry_905b4ff548b2_83bcc1ad8c79 /* schema version 1 */ AFTER INSERT ON "car" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 158721857898674, 'I', NEW."id";
END;
CREATE TRIGGER rowferry_905b4ff548b2_9e5b602730ff /* schema version 1 */ AFTER UPDATE ON "car" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 158721857898674, 'U', NEW."id";
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 158721857898674, 'D', OLD."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
END;
CREATE TRIGGER rowferry_905b4ff548b2_3adbfaf3dc8c /* schema version 1 */ AFTER DELETE ON "car" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 158721857898674, 'D', OLD."id";
END;
CREATE TRIGGER rowferry_86da2b17577a_ddd92875758a /* schema version 32 */ AFTER INSERT ON "fuel" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 148271583942522, 'I', NEW."id";
END;
CREATE TRIGGER rowferry_86da2b17577a_59d7163f0148 /* schema version 32 */ AFTER UPDATE ON "fuel" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 148271583942522, 'U', NEW."id";
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 148271583942522, 'D', OLD."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
END;
CREATE TRIGGER rowferry_86da2b17577a_dd06562f5297 /* schema version 32 */ AFTER DELETE ON "fuel" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 148271583942522, 'D', OLD."id";
END;
CREATE TRIGGER rowferry_ebaece535ef6_71c07637e410 /* schema version 32 */ AFTER INSERT ON "tool" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 259136018407158, 'I', NEW."id";
END;
CREATE TRIGGER rowferry_ebaece535ef6_dc879cfb8d3d /* schema version 32 */ AFTER UPDATE ON "tool" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 259136018407158, 'U', NEW."id";
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 259136018407158, 'D', OLD."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
END;
CREATE TRIGGER rowferry_ebaece535ef6_0bd8aa1180d2 /* schema version 32 */ AFTER DELETE ON "tool" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 259136018407158, 'D', OLD."id";
END;
DELETE FROM sqlite_sequence;
INSERT INTO "sqlite_sequence" VALUES ('car', 1);
INSERT INTO "sqlite_sequence" VALUES ('fuel', 2);
INSERT INTO "sqlite_sequence" VALUES ('trip', 3);
INSERT INTO "sqlite_sequence" VALUES ('tool', 2);
PRAGMA writable_schema = ON;
UPDATE sqlite_schema SET rowid = -rowid;
UPDATE sqlite_schema SET rowid = CASE name WHEN 'tool' THEN 1 WHEN 'rowferry_ledger' THEN 2 WHEN 'rowferry_notes' THEN 3 WHEN 'sqlite_autoindex_rowferry_notes_1' THEN 4 WHEN 'rowferry_seen' THEN 5 WHEN 'rowferry_kept' THEN 6 WHEN 'sqlite_autoindex_rowferry_kept_1' THEN 7 WHEN 'car' THEN 8 WHEN 'sqlite_sequence' THEN 9 WHEN 'fuel' THEN 11 WHEN 'trip' THEN 12 WHEN 'rowferry_log' THEN 13 WHEN 'rowferry_905b4ff548b2_83bcc1ad8c79' THEN 14 WHEN 'rowferry_905b4ff548b2_9e5b602730ff' THEN 15 WHEN 'rowferry_905b4ff548b2_3adbfaf3dc8c' THEN 16 WHEN 'rowferry_86da2b17577a_ddd92875758a' THEN 17 WHEN 'rowferry_86da2b17577a_59d7163f0148' THEN 18 WHEN 'rowferry_86da2b17577a_dd06562f5297' THEN 19 WHEN 'rowferry_ebaece535ef6_71c07637e410' THEN 20 WHEN 'rowferry_ebaece535ef6_dc879cfb8d3d' THEN 21 WHEN 'rowferry_ebaece535ef6_0bd8aa1180d2' THEN 22 END;
