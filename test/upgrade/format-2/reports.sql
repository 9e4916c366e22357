PRAGMA foreign_keys = OFF;
CREATE TABLE invoice (id int NOT NULL PRIMARY KEY, total int NOT NULL UNIQUE);
INSERT INTO "invoice" VALUES (1, 10);
INSERT INTO "invoice" VALUES (99, 20);
CREATE TABLE stock (id int NOT NULL PRIMARY KEY, quantity int NOT NULL CHECK (quantity >= 0));
INSERT INTO "stock" VALUES (1, 10);
INSERT INTO "stock" VALUES (4, 5);
CREATE TABLE customer (id INTEGER PRIMARY KEY AUTOINCREMENT, name nvarchar(20) NOT NULL);
INSERT INTO "customer" VALUES (1, 'Ann');
INSERT INTO "customer" VALUES (2, 'Own');
INSERT INTO "customer" VALUES (3, 'Bob');
CREATE TABLE sale (id INTEGER PRIMARY KEY AUTOINCREMENT, customer int NOT NULL REFERENCES customer (id), item nvarchar(20) NOT NULL);
INSERT INTO "sale" VALUES (1, 1, 'kettle');
CREATE TABLE "rowferry_ledger" (
  "link" TEXT NOT NULL,
  "batch" INTEGER,
  "applied_at" TEXT,
  "state" TEXT,
  PRIMARY KEY ("link")
) WITHOUT ROWID;
INSERT INTO "rowferry_ledger" VALUES ('blocked:shop:reports', 1, '2020-01-01 00:03:10.004', '{"format":2,"revision":1577836980004,"suspended":[],"scans":{},"issued":{},"parked":0,"conflicts":0,"firstEpoch":1,"applied":{"number":1,"id":"old56","capturedAt":1577836990004,"loading":false,"served":{"resync":0,"reload":0,"verify":0,"repair":0,"ack":0},"mark":"old56","at":1577836990004}}');
INSERT INTO "rowferry_ledger" VALUES ('loading:shop:reports', 1, '2020-01-01 00:04:50.004', '{"format":2,"revision":1577836980004,"suspended":[],"scans":{"archive":{"id":"JkFNGbcHboK0ezzNU1Juu7","purpose":"load","empty":true,"rows":4}},"issued":{},"parked":0,"conflicts":0,"firstEpoch":1,"applied":{"number":1,"id":"old172","capturedAt":1577837090004,"loading":true,"served":{"resync":0,"reload":0,"verify":0,"repair":0,"ack":0},"mark":"old172","at":1577837090004}}');
INSERT INTO "rowferry_ledger" VALUES ('log:shop:reports', 2, '2020-01-01 00:03:50.004', '{"format":2,"revision":1577836980004,"suspended":[],"scans":{},"issued":{},"parked":0,"conflicts":0,"firstEpoch":1,"applied":{"number":2,"id":"old116","capturedAt":1577837030004,"loading":false,"served":{"resync":0,"reload":0,"verify":0,"repair":0,"ack":0},"at":1577837030004}}');
INSERT INTO "rowferry_ledger" VALUES ('mapped:shop:reports', 2, '2020-01-01 00:03:50.004', '{"format":2,"revision":1577836980004,"suspended":[],"scans":{},"issued":{"customer":"3","sale":"1"},"parked":0,"conflicts":0,"firstEpoch":1,"applied":{"number":2,"id":"old113","capturedAt":1577837030004,"loading":false,"served":{"resync":0,"reload":0,"verify":0,"repair":0,"ack":0},"mark":"old113","at":1577837030004}}');
INSERT INTO "rowferry_ledger" VALUES ('parked:shop:reports', 2, '2020-01-01 00:03:50.004', '{"format":2,"revision":1577836980004,"suspended":[],"scans":{},"issued":{},"parked":2,"conflicts":0,"firstEpoch":1,"applied":{"number":2,"id":"old111","capturedAt":1577837030004,"loading":false,"served":{"resync":0,"reload":0,"verify":0,"repair":0,"ack":0},"mark":"old111","at":1577837030004}}');
INSERT INTO "rowferry_ledger" VALUES ('waiting:shop:reports', 1, '2020-01-01 00:03:10.004', '{"format":2,"revision":1577836980004,"suspended":[],"scans":{},"issued":{},"parked":0,"conflicts":0,"firstEpoch":1,"applied":{"number":1,"id":"old54","capturedAt":1577836990004,"loading":false,"served":{"resync":0,"reload":0,"verify":0,"repair":0,"ack":0},"mark":"old54","at":1577836990004}}');
INSERT INTO "rowferry_ledger" VALUES ('watermark:shop:reports', 1, '2020-01-01 00:03:10.004', '{"format":2,"revision":1577836980004,"suspended":[],"scans":{},"issued":{},"parked":0,"conflicts":0,"firstEpoch":1,"applied":{"number":1,"id":"old62","capturedAt":1577836990004,"loading":false,"served":{"resync":0,"reload":0,"verify":0,"repair":0,"ack":0},"at":1577836990004}}');
CREATE TABLE "rowferry_notes" (
  "shelf" TEXT NOT NULL,
  "id" TEXT NOT NULL,
  "body" TEXT,
  PRIMARY KEY ("shelf", "id")
);
INSERT INTO "rowferry_notes" VALUES ('made tables', 'JzcuUp68mDv6-S-5wgewaG', '{"name":{"schema":"","name":"product"},"link":"waiting:shop:reports","defaults":[],"checks":[],"indexes":[],"uniques":[],"deferred":[]}');
INSERT INTO "rowferry_notes" VALUES ('made tables', '1E6NViBFk3pHhKjUQtwRLo', '{"name":{"schema":"","name":"archive"},"link":"loading:shop:reports","defaults":[],"checks":[],"indexes":[],"uniques":[],"deferred":[]}');
INSERT INTO "rowferry_notes" VALUES ('made tables', 'V-mXedF6wtXKGTbOJILMGS', '{"name":{"schema":"","name":"reading"},"link":"watermark:shop:reports","defaults":[],"checks":[],"indexes":[],"uniques":[],"deferred":[]}');
INSERT INTO "rowferry_notes" VALUES ('made tables', 'qOMUAWoLEbJvzn7q-ZbpH6', '{"name":{"schema":"","name":"vehicle"},"link":"log:shop:reports","defaults":[],"checks":[],"indexes":[],"uniques":[],"deferred":[]}');
INSERT INTO "rowferry_notes" VALUES ('made tables', 'yJg3nqYjjsrZezUd4Jd8b_', 'false');
INSERT INTO "rowferry_notes" VALUES ('made tables', 'ErHPzXiTFlBto-mMj1usvr', 'false');
INSERT INTO "rowferry_notes" VALUES ('made tables', 'QBb4xu8xCx98GvtPSrzzWf', 'false');
INSERT INTO "rowferry_notes" VALUES ('made tables', 'bhTpF-Y4D5tsRZ21p-YcLe', 'false');
INSERT INTO "rowferry_notes" VALUES ('target definition', '3rsg3HC4zVfg6R81Vmycfz', '{"revision":1577836980004,"options":"2eyioQNd32EMcLdFMLwkxJ","tables":[{"name":{"schema":"","name":"product"},"columns":[{"name":"id","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false},{"name":"name","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":false,"hasDefault":false,"identity":false},{"name":"price","type":{"kind":"decimal","native":"decimal","precision":9,"scale":2},"nullable":true,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false}],"retired":[],"targets":[{"schema":"","name":"product"}],"owners":[]}');
INSERT INTO "rowferry_notes" VALUES ('placements 3rsg3HC4zVfg6R81Vmycfz', 'JzcuUp68mDv6-S-5wgewaG', '"YipBq4j-JSmTQQbPTlgFDZ"');
INSERT INTO "rowferry_notes" VALUES ('target definition', '8gEfJaN3nm-3Jyl-DD6qx7', '{"revision":1577836980004,"options":"HMRDttM-pDWu0dtDxm7s4Q","tables":[{"name":{"schema":"","name":"invoice"},"columns":[{"name":"id","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false},{"name":"total","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false}],"retired":[],"targets":[{"schema":"","name":"invoice"}],"owners":[]}');
INSERT INTO "rowferry_notes" VALUES ('placements 8gEfJaN3nm-3Jyl-DD6qx7', 'yJg3nqYjjsrZezUd4Jd8b_', '"x8m6dYt-ClK_dqPwpeN0ND"');
INSERT INTO "rowferry_notes" VALUES ('target definition', 'hE4GgNqYrAUuk5Q1rWO2ui', '{"revision":1577836980004,"options":"N-mPO7C8g1hnIweCO8wJFW","tables":[{"name":{"schema":"","name":"stock"},"columns":[{"name":"id","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false},{"name":"quantity","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false}],"retired":[],"targets":[{"schema":"","name":"stock"}],"owners":[]}');
INSERT INTO "rowferry_notes" VALUES ('placements hE4GgNqYrAUuk5Q1rWO2ui', 'ErHPzXiTFlBto-mMj1usvr', '"wO2wi_8CgVSz0SshHMl7hG"');
INSERT INTO "rowferry_notes" VALUES ('target definition', 'u_vhhoCYwd1mns81TCK5Qf', '{"revision":1577836980004,"options":"4JX5ZZgt2Hg5iwJphZzAQK","tables":[{"name":{"schema":"","name":"customer"},"columns":[{"name":"id","type":{"kind":"integer","native":"integer"},"nullable":false,"hasDefault":false,"identity":true,"reusesIds":true},{"name":"name","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false},{"name":{"schema":"","name":"sale"},"columns":[{"name":"id","type":{"kind":"integer","native":"integer"},"nullable":false,"hasDefault":false,"identity":true,"reusesIds":true},{"name":"customer","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false},{"name":"item","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[{"name":"FK_sale_customer_0","child":{"schema":"","name":"sale"},"columns":["customer"],"parent":{"schema":"","name":"customer"},"parentColumns":["id"],"onDelete":"NO ACTION","onUpdate":"NO ACTION"}],"mayDropRows":false,"resolvesConflicts":false}],"retired":[],"targets":[{"schema":"","name":"customer"},{"schema":"","name":"sale"}],"owners":[]}');
INSERT INTO "rowferry_notes" VALUES ('placements u_vhhoCYwd1mns81TCK5Qf', 'QBb4xu8xCx98GvtPSrzzWf', '"-HX5Cku496tOgw4C2MKUXa"');
INSERT INTO "rowferry_notes" VALUES ('placements u_vhhoCYwd1mns81TCK5Qf', 'bhTpF-Y4D5tsRZ21p-YcLe', '"EEtwSaAJ_ZkLlXXnMhzpyi"');
INSERT INTO "rowferry_notes" VALUES ('target definition', 'NwFUa1aqRt5uAU1YYLPJJX', '{"revision":1577836980004,"options":"nx6yYp_83LA-LP7d6MNZTR","tables":[{"name":{"schema":"","name":"archive"},"columns":[{"name":"id","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false},{"name":"note","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":true,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false}],"retired":[],"targets":[{"schema":"","name":"archive"}],"owners":[]}');
INSERT INTO "rowferry_notes" VALUES ('placements NwFUa1aqRt5uAU1YYLPJJX', '1E6NViBFk3pHhKjUQtwRLo', '"l33ltg1tcM-UezOZywzEVC"');
INSERT INTO "rowferry_notes" VALUES ('target definition', 'FiGeJlzN2MbU0pc8YIBXr2', '{"revision":1577836980004,"options":"KZFCY1DoFGl-0uX8m0CK6Q","tables":[{"name":{"schema":"","name":"reading"},"columns":[{"name":"id","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false},{"name":"taken","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false}],"retired":[],"targets":[{"schema":"","name":"reading"}],"owners":[]}');
INSERT INTO "rowferry_notes" VALUES ('placements FiGeJlzN2MbU0pc8YIBXr2', 'V-mXedF6wtXKGTbOJILMGS', '"R8WmvrzbdNl4EFmCA18FJQ"');
INSERT INTO "rowferry_notes" VALUES ('target definition', 'rbrsT3Tx78t683XjHlw7gZ', '{"revision":1577836980004,"options":"sO9KdOnwPLfeFaFJaabLok","tables":[{"name":{"schema":"","name":"vehicle"},"columns":[{"name":"id","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false},{"name":"seats","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false}],"retired":[],"targets":[{"schema":"","name":"vehicle"}],"owners":[]}');
INSERT INTO "rowferry_notes" VALUES ('placements rbrsT3Tx78t683XjHlw7gZ', 'qOMUAWoLEbJvzn7q-ZbpH6', '"ryQYVkoMFCS-ei4KWuOQKM"');
INSERT INTO "rowferry_notes" VALUES ('source ids Tu1jc-fmVrXZQnebqY8_HQ', '1', '1');
INSERT INTO "rowferry_notes" VALUES ('ids Tu1jc-fmVrXZQnebqY8_HQ', '1', '1');
INSERT INTO "rowferry_notes" VALUES ('source ids 40Ds8SJ77eYUIlZK4XTe5x', '1', '1');
INSERT INTO "rowferry_notes" VALUES ('ids 40Ds8SJ77eYUIlZK4XTe5x', '1', '1');
INSERT INTO "rowferry_notes" VALUES ('source ids Tu1jc-fmVrXZQnebqY8_HQ', '3', '2');
INSERT INTO "rowferry_notes" VALUES ('ids Tu1jc-fmVrXZQnebqY8_HQ', '2', '3');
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
INSERT INTO "rowferry_kept" VALUES ('H_VITcJiG1ZDatChH95Krk', 'parked:shop:reports', 'stock', '2', 'parked', '{"key":[2],"values":{"id":2,"quantity":-1}}', 'CHECK constraint failed: quantity >= 0.', '2020-01-01 00:04:10.004');
INSERT INTO "rowferry_kept" VALUES ('SU3uaUSqmma8k1-_npU0iJ', 'parked:shop:reports', 'stock', '3', 'parked', '{"key":[3],"values":{"id":3,"quantity":-2}}', 'CHECK constraint failed: quantity >= 0.', '2020-01-01 00:04:10.004');
CREATE TABLE "rowferry_history" (
  "sequence" INTEGER NOT NULL,
  "id" TEXT NOT NULL,
  "link" TEXT,
  "table_name" TEXT,
  "row_key" TEXT,
  "operation" TEXT,
  "column_name" TEXT,
  "old_value" TEXT,
  "new_value" TEXT,
  "changed_by" TEXT,
  "changed_at" TEXT,
  PRIMARY KEY ("sequence", "id")
) WITHOUT ROWID;
CREATE TABLE "product" (
  "id" INT NOT NULL,
  "name" NVARCHAR(20) NOT NULL,
  "price" DECIMAL(9,2),
  PRIMARY KEY ("id")
);
INSERT INTO "product" VALUES (1, 'Tea', 2.5);
INSERT INTO "product" VALUES (2, 'Crème', 4);
CREATE TABLE "archive" (
  "id" INT NOT NULL,
  "note" NVARCHAR(20),
  PRIMARY KEY ("id")
);
INSERT INTO "archive" VALUES (1, NULL);
INSERT INTO "archive" VALUES (2, NULL);
INSERT INTO "archive" VALUES (3, NULL);
INSERT INTO "archive" VALUES (4, NULL);
CREATE TABLE "reading" (
  "id" INT NOT NULL,
  "taken" INT NOT NULL,
  PRIMARY KEY ("id")
);
INSERT INTO "reading" VALUES (1, 100);
INSERT INTO "reading" VALUES (2, 200);
CREATE TABLE "vehicle" (
  "id" INT NOT NULL,
  "seats" INT NOT NULL,
  PRIMARY KEY ("id")
);
INSERT INTO "vehicle" VALUES (1, 8);
INSERT INTO "vehicle" VALUES (2, 4);
DELETE FROM sqlite_sequence;
INSERT INTO "sqlite_sequence" VALUES ('customer', 3);
INSERT INTO "sqlite_sequence" VALUES ('sale', 1);
PRAGMA writable_schema = ON;
UPDATE sqlite_schema SET rowid = -rowid;
UPDATE sqlite_schema SET rowid = CASE name WHEN 'invoice' THEN 1 WHEN 'sqlite_autoindex_invoice_1' THEN 2 WHEN 'sqlite_autoindex_invoice_2' THEN 3 WHEN 'stock' THEN 4 WHEN 'sqlite_autoindex_stock_1' THEN 5 WHEN 'customer' THEN 6 WHEN 'sale' THEN 7 WHEN 'sqlite_sequence' THEN 9 WHEN 'rowferry_ledger' THEN 10 WHEN 'rowferry_notes' THEN 11 WHEN 'sqlite_autoindex_rowferry_notes_1' THEN 12 WHEN 'rowferry_seen' THEN 13 WHEN 'rowferry_kept' THEN 14 WHEN 'sqlite_autoindex_rowferry_kept_1' THEN 15 WHEN 'rowferry_history' THEN 16 WHEN 'product' THEN 17 WHEN 'sqlite_autoindex_product_1' THEN 18 WHEN 'archive' THEN 19 WHEN 'sqlite_autoindex_archive_1' THEN 20 WHEN 'reading' THEN 21 WHEN 'sqlite_autoindex_reading_1' THEN 22 WHEN 'vehicle' THEN 23 WHEN 'sqlite_autoindex_vehicle_1' THEN 24 END;
