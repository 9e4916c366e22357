PRAGMA foreign_keys = OFF;
CREATE TABLE product (id int NOT NULL PRIMARY KEY, name nvarchar(20) NOT NULL, price decimal(9, 2) NULL);
INSERT INTO "product" VALUES (1, 'Tea', 3);
INSERT INTO "product" VALUES (3, 'Jam', NULL);
CREATE TABLE invoice (id int NOT NULL PRIMARY KEY, total int NOT NULL);
INSERT INTO "invoice" VALUES (1, 10);
INSERT INTO "invoice" VALUES (2, 20);
INSERT INTO "invoice" VALUES (3, 30);
CREATE TABLE stock (id int NOT NULL PRIMARY KEY, quantity int NOT NULL);
INSERT INTO "stock" VALUES (1, 10);
INSERT INTO "stock" VALUES (2, -1);
INSERT INTO "stock" VALUES (3, -2);
INSERT INTO "stock" VALUES (4, 5);
CREATE TABLE customer (id INTEGER PRIMARY KEY, name nvarchar(20) NOT NULL);
INSERT INTO "customer" VALUES (1, 'Ann');
INSERT INTO "customer" VALUES (2, 'Robert');
CREATE TABLE sale (id INTEGER PRIMARY KEY, customer int NOT NULL REFERENCES customer (id), item nvarchar(20) NOT NULL);
INSERT INTO "sale" VALUES (1, 1, 'kettle');
INSERT INTO "sale" VALUES (2, 2, 'teapot');
CREATE TABLE archive (id int NOT NULL PRIMARY KEY, note nvarchar(20) NULL);
INSERT INTO "archive" VALUES (1, 'changed');
INSERT INTO "archive" VALUES (2, NULL);
INSERT INTO "archive" VALUES (3, NULL);
INSERT INTO "archive" VALUES (4, NULL);
INSERT INTO "archive" VALUES (5, NULL);
INSERT INTO "archive" VALUES (6, NULL);
INSERT INTO "archive" VALUES (7, NULL);
INSERT INTO "archive" VALUES (8, NULL);
INSERT INTO "archive" VALUES (9, NULL);
INSERT INTO "archive" VALUES (10, NULL);
INSERT INTO "archive" VALUES (11, NULL);
INSERT INTO "archive" VALUES (12, NULL);
CREATE TABLE reading (id int NOT NULL PRIMARY KEY, taken int NOT NULL);
INSERT INTO "reading" VALUES (1, 100);
INSERT INTO "reading" VALUES (2, 200);
INSERT INTO "reading" VALUES (3, 300);
INSERT INTO "reading" VALUES (4, 300);
CREATE TABLE vehicle (id int NOT NULL PRIMARY KEY, seats int NOT NULL);
INSERT INTO "vehicle" VALUES (1, 8);
INSERT INTO "vehicle" VALUES (2, 5);
CREATE TABLE edit (id int NOT NULL PRIMARY KEY, entity nvarchar(20) NOT NULL, entity_id int NOT NULL);
INSERT INTO "edit" VALUES (1, 'vehicle', 1);
INSERT INTO "edit" VALUES (3, 'vehicle', 1);
INSERT INTO "edit" VALUES (2, 'vehicle', 2);
CREATE TABLE "rowferry_notes" (
  "shelf" TEXT NOT NULL,
  "id" TEXT NOT NULL,
  "body" TEXT,
  PRIMARY KEY ("shelf", "id")
);
INSERT INTO "rowferry_notes" VALUES ('installed', 'wal', NULL);
INSERT INTO "rowferry_notes" VALUES ('source definition', '3rsg3HC4zVfg6R81Vmycfz', '{"revision":1577836980004,"options":"2eyioQNd32EMcLdFMLwkxJ","tables":[{"name":{"schema":"","name":"product"},"columns":[{"name":"id","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false},{"name":"name","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":false,"hasDefault":false,"identity":false},{"name":"price","type":{"kind":"decimal","native":"decimal","precision":9,"scale":2},"nullable":true,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false}],"retired":[],"link":"waiting:shop:reports"}');
INSERT INTO "rowferry_notes" VALUES ('readers', '3rsg3HC4zVfg6R81Vmycfz', '0');
INSERT INTO "rowferry_notes" VALUES ('source definition', '8gEfJaN3nm-3Jyl-DD6qx7', '{"revision":1577837040004,"options":"HMRDttM-pDWu0dtDxm7s4Q","tables":[{"name":{"schema":"","name":"invoice"},"columns":[{"name":"id","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false},{"name":"total","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false}],"retired":[],"details":[["invoice",{"primaryKey":{},"defaults":[],"checks":[],"indexes":[],"foreignKeys":[],"others":[]}]],"link":"blocked:shop:reports"}');
INSERT INTO "rowferry_notes" VALUES ('readers', '8gEfJaN3nm-3Jyl-DD6qx7', '0');
INSERT INTO "rowferry_notes" VALUES ('source definition', 'hE4GgNqYrAUuk5Q1rWO2ui', '{"revision":1577837040004,"options":"N-mPO7C8g1hnIweCO8wJFW","tables":[{"name":{"schema":"","name":"stock"},"columns":[{"name":"id","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false},{"name":"quantity","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false}],"retired":[],"details":[["stock",{"primaryKey":{},"defaults":[],"checks":[],"indexes":[],"foreignKeys":[],"others":[]}]],"link":"parked:shop:reports"}');
INSERT INTO "rowferry_notes" VALUES ('readers', 'hE4GgNqYrAUuk5Q1rWO2ui', '0');
INSERT INTO "rowferry_notes" VALUES ('source definition', 'u_vhhoCYwd1mns81TCK5Qf', '{"revision":1577836980004,"options":"4JX5ZZgt2Hg5iwJphZzAQK","tables":[{"name":{"schema":"","name":"customer"},"columns":[{"name":"id","type":{"kind":"integer","native":"integer"},"nullable":false,"hasDefault":false,"identity":true,"reusesIds":true},{"name":"name","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false},{"name":{"schema":"","name":"sale"},"columns":[{"name":"id","type":{"kind":"integer","native":"integer"},"nullable":false,"hasDefault":false,"identity":true,"reusesIds":true},{"name":"customer","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false},{"name":"item","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":false,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[{"name":"FK_sale_customer_0","child":{"schema":"","name":"sale"},"columns":["customer"],"parent":{"schema":"","name":"customer"},"parentColumns":["id"],"onDelete":"NO ACTION","onUpdate":"NO ACTION"}],"mayDropRows":false,"resolvesConflicts":false}],"retired":[],"link":"mapped:shop:reports"}');
INSERT INTO "rowferry_notes" VALUES ('readers', 'u_vhhoCYwd1mns81TCK5Qf', '0');
INSERT INTO "rowferry_notes" VALUES ('source definition', 'NwFUa1aqRt5uAU1YYLPJJX', '{"revision":1577836980004,"options":"nx6yYp_83LA-LP7d6MNZTR","tables":[{"name":{"schema":"","name":"archive"},"columns":[{"name":"id","type":{"kind":"integer","native":"int"},"nullable":false,"hasDefault":false,"identity":false},{"name":"note","type":{"kind":"text","native":"nvarchar","length":20,"ignoresCase":false},"nullable":true,"hasDefault":false,"identity":false}],"key":["id"],"uniques":[],"foreignKeys":[],"mayDropRows":false,"resolvesConflicts":false}],"retired":[],"link":"loading:shop:reports"}');
INSERT INTO "rowferry_notes" VALUES ('readers', 'NwFUa1aqRt5uAU1YYLPJJX', '0');
INSERT INTO "rowferry_notes" VALUES ('marks 3rsg3HC4zVfg6R81Vmycfz', 'old54', '1577836990004');
INSERT INTO "rowferry_notes" VALUES ('marks 8gEfJaN3nm-3Jyl-DD6qx7', 'old56', '1577836990004');
INSERT INTO "rowferry_notes" VALUES ('marks hE4GgNqYrAUuk5Q1rWO2ui', 'old58', '1577836990004');
INSERT INTO "rowferry_notes" VALUES ('marks u_vhhoCYwd1mns81TCK5Qf', 'old60', '1577836990004');
INSERT INTO "rowferry_notes" VALUES ('marks 3rsg3HC4zVfg6R81Vmycfz', 'old108', '1577837030004');
INSERT INTO "rowferry_notes" VALUES ('marks 8gEfJaN3nm-3Jyl-DD6qx7', 'old109', '1577837030004');
INSERT INTO "rowferry_notes" VALUES ('marks hE4GgNqYrAUuk5Q1rWO2ui', 'old111', '1577837030004');
INSERT INTO "rowferry_notes" VALUES ('marks u_vhhoCYwd1mns81TCK5Qf', 'old113', '1577837030004');
INSERT INTO "rowferry_notes" VALUES ('marks 3rsg3HC4zVfg6R81Vmycfz', 'old162', '1577837070004');
INSERT INTO "rowferry_notes" VALUES ('marks 8gEfJaN3nm-3Jyl-DD6qx7', 'old164', '1577837070004');
INSERT INTO "rowferry_notes" VALUES ('marks u_vhhoCYwd1mns81TCK5Qf', 'old166', '1577837070004');
INSERT INTO "rowferry_notes" VALUES ('marks 3rsg3HC4zVfg6R81Vmycfz', 'old170', '1577837080004');
INSERT INTO "rowferry_notes" VALUES ('marks NwFUa1aqRt5uAU1YYLPJJX', 'old172', '1577837090004');
INSERT INTO "rowferry_notes" VALUES ('marks NwFUa1aqRt5uAU1YYLPJJX', 'old175', '1577837090004');
CREATE TABLE "rowferry_log" (
  version INTEGER PRIMARY KEY, tracker INTEGER, operation TEXT,
  changed_at TEXT DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now')),
  column_name TEXT, old_value, new_value, key0, key1, key2, key3, key4, key5, key6, key7, key8, key9, key10, key11, key12, key13, key14, key15
);
INSERT INTO "rowferry_log" VALUES (1, 71386112703463, 'I', '2027-01-02 11:26:14.833', NULL, NULL, NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (2, 276152427799419, 'I', '2027-01-02 11:26:14.836', NULL, NULL, NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (3, 276152427799419, 'I', '2027-01-02 11:26:14.836', NULL, NULL, NULL, 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (4, 276152427799419, 'I', '2027-01-02 11:26:14.836', NULL, NULL, NULL, 4, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (5, 33123349669752, 'I', '2027-01-02 11:26:14.837', NULL, NULL, NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (6, 260520981413346, 'U', '2027-01-02 11:26:15.840', 'price', 2.5, 3, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (7, 261955341366055, 'U', '2027-01-02 11:26:15.840', NULL, NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (8, 71386112703463, 'I', '2027-01-02 11:26:15.840', NULL, NULL, NULL, 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (9, 247088297425164, 'I', '2027-01-02 11:26:15.840', NULL, NULL, NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (10, 260520981413346, 'D', '2027-01-02 11:26:15.880', 'id', 2, NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (11, 260520981413346, 'D', '2027-01-02 11:26:15.880', 'name', 'Crème', NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (12, 260520981413346, 'D', '2027-01-02 11:26:15.880', 'price', 4, NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (13, 261955341366055, 'D', '2027-01-02 11:26:15.880', NULL, NULL, NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (14, 260520981413346, 'I', '2027-01-02 11:26:16.051', 'id', NULL, 3, 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (15, 260520981413346, 'I', '2027-01-02 11:26:16.051', 'name', NULL, 'Jam', 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (16, 260520981413346, 'I', '2027-01-02 11:26:16.051', 'price', NULL, NULL, 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (17, 261955341366055, 'I', '2027-01-02 11:26:16.051', NULL, NULL, NULL, 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (18, 33123349669752, 'U', '2027-01-02 11:26:16.051', NULL, NULL, NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "rowferry_log" VALUES (19, 35370770250913, 'U', '2027-01-02 11:26:16.051', NULL, NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
CREATE TRIGGER rowferry_ee3f3b11b327_0eff46e6323f /* schema version 9 */ AFTER INSERT ON "product" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 261955341366055, 'I', NEW."id";
END;
CREATE TRIGGER rowferry_ee3f3b11b327_28d8d4b8242a /* schema version 9 */ AFTER UPDATE ON "product" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 261955341366055, 'U', NEW."id";
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 261955341366055, 'D', OLD."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
END;
CREATE TRIGGER rowferry_ee3f3b11b327_6e0541548d07 /* schema version 9 */ AFTER DELETE ON "product" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 261955341366055, 'D', OLD."id";
END;
CREATE TRIGGER rowferry_ecf1448dbde2_aa84d289370b /* schema version 9 */ AFTER INSERT ON "product" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, column_name, old_value, new_value, key0) SELECT 260520981413346, 'I', 'id', NULL, NEW."id", NEW."id";
  INSERT INTO "rowferry_log" (tracker, operation, column_name, old_value, new_value, key0) SELECT 260520981413346, 'I', 'name', NULL, NEW."name", NEW."id";
  INSERT INTO "rowferry_log" (tracker, operation, column_name, old_value, new_value, key0) SELECT 260520981413346, 'I', 'price', NULL, NEW."price", NEW."id";
END;
CREATE TRIGGER rowferry_ecf1448dbde2_9dac0620b817 /* schema version 9 */ AFTER UPDATE ON "product" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, column_name, old_value, new_value, key0) SELECT 260520981413346, 'U', 'id', OLD."id", NEW."id", NEW."id" WHERE NOT ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id"))) AND (OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id"));
  INSERT INTO "rowferry_log" (tracker, operation, column_name, old_value, new_value, key0) SELECT 260520981413346, 'U', 'name', OLD."name", NEW."name", NEW."id" WHERE NOT ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id"))) AND (OLD."name" IS NOT NEW."name" COLLATE BINARY OR typeof(OLD."name") <> typeof(NEW."name"));
  INSERT INTO "rowferry_log" (tracker, operation, column_name, old_value, new_value, key0) SELECT 260520981413346, 'U', 'price', OLD."price", NEW."price", NEW."id" WHERE NOT ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id"))) AND (OLD."price" IS NOT NEW."price" COLLATE BINARY OR typeof(OLD."price") <> typeof(NEW."price"));
  INSERT INTO "rowferry_log" (tracker, operation, column_name, old_value, new_value, key0) SELECT 260520981413346, 'D', 'id', OLD."id", NULL, OLD."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
  INSERT INTO "rowferry_log" (tracker, operation, column_name, old_value, new_value, key0) SELECT 260520981413346, 'D', 'name', OLD."name", NULL, OLD."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
  INSERT INTO "rowferry_log" (tracker, operation, column_name, old_value, new_value, key0) SELECT 260520981413346, 'D', 'price', OLD."price", NULL, OLD."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
  INSERT INTO "rowferry_log" (tracker, operation, column_name, old_value, new_value, key0) SELECT 260520981413346, 'I', 'id', NULL, NEW."id", NEW."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
  INSERT INTO "rowferry_log" (tracker, operation, column_name, old_value, new_value, key0) SELECT 260520981413346, 'I', 'name', NULL, NEW."name", NEW."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
  INSERT INTO "rowferry_log" (tracker, operation, column_name, old_value, new_value, key0) SELECT 260520981413346, 'I', 'price', NULL, NEW."price", NEW."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
END;
CREATE TRIGGER rowferry_ecf1448dbde2_50b083e28696 /* schema version 9 */ AFTER DELETE ON "product" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, column_name, old_value, new_value, key0) SELECT 260520981413346, 'D', 'id', OLD."id", NULL, OLD."id";
  INSERT INTO "rowferry_log" (tracker, operation, column_name, old_value, new_value, key0) SELECT 260520981413346, 'D', 'name', OLD."name", NULL, OLD."id";
  INSERT INTO "rowferry_log" (tracker, operation, column_name, old_value, new_value, key0) SELECT 260520981413346, 'D', 'price', OLD."price", NULL, OLD."id";
END;
CREATE TRIGGER rowferry_40ecdfe3bbe7_126daec7512b /* schema version 9 */ AFTER INSERT ON "invoice" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 71386112703463, 'I', NEW."id";
END;
CREATE TRIGGER rowferry_40ecdfe3bbe7_f5873ad3e8c9 /* schema version 9 */ AFTER UPDATE ON "invoice" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 71386112703463, 'U', NEW."id";
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 71386112703463, 'D', OLD."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
END;
CREATE TRIGGER rowferry_40ecdfe3bbe7_c57c2c9efaed /* schema version 9 */ AFTER DELETE ON "invoice" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 71386112703463, 'D', OLD."id";
END;
CREATE TRIGGER rowferry_fb28bf5ce37b_3c517ed0cb7f /* schema version 9 */ AFTER INSERT ON "stock" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 276152427799419, 'I', NEW."id";
END;
CREATE TRIGGER rowferry_fb28bf5ce37b_46eb1e033692 /* schema version 9 */ AFTER UPDATE ON "stock" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 276152427799419, 'U', NEW."id";
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 276152427799419, 'D', OLD."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
END;
CREATE TRIGGER rowferry_fb28bf5ce37b_ea300e2f4d60 /* schema version 9 */ AFTER DELETE ON "stock" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 276152427799419, 'D', OLD."id";
END;
CREATE TRIGGER rowferry_1e20217da778_f3d31a11437a /* schema version 9 */ AFTER INSERT ON "customer" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 33123349669752, 'I', NEW."id";
END;
CREATE TRIGGER rowferry_1e20217da778_9b50ba075017 /* schema version 9 */ AFTER UPDATE ON "customer" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 33123349669752, 'U', NEW."id";
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 33123349669752, 'D', OLD."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
END;
CREATE TRIGGER rowferry_1e20217da778_b4a6154432f4 /* schema version 9 */ AFTER DELETE ON "customer" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 33123349669752, 'D', OLD."id";
END;
CREATE TRIGGER rowferry_e0b9ba32390c_f879f89bbf75 /* schema version 9 */ AFTER INSERT ON "sale" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 247088297425164, 'I', NEW."id";
END;
CREATE TRIGGER rowferry_e0b9ba32390c_90027964726e /* schema version 9 */ AFTER UPDATE ON "sale" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 247088297425164, 'U', NEW."id";
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 247088297425164, 'D', OLD."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
END;
CREATE TRIGGER rowferry_e0b9ba32390c_f68dabafb1e4 /* schema version 9 */ AFTER DELETE ON "sale" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 247088297425164, 'D', OLD."id";
END;
CREATE TRIGGER rowferry_202b66323ca1_aa307f9ac9b3 /* schema version 9 */ AFTER INSERT ON "archive" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 35370770250913, 'I', NEW."id";
END;
CREATE TRIGGER rowferry_202b66323ca1_13b3a82ee528 /* schema version 9 */ AFTER UPDATE ON "archive" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 35370770250913, 'U', NEW."id";
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 35370770250913, 'D', OLD."id" WHERE ((OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")));
END;
CREATE TRIGGER rowferry_202b66323ca1_b96dc071c398 /* schema version 9 */ AFTER DELETE ON "archive" BEGIN
  INSERT INTO "rowferry_log" (tracker, operation, key0) SELECT 35370770250913, 'D', OLD."id";
END;
PRAGMA writable_schema = ON;
UPDATE sqlite_schema SET rowid = -rowid;
UPDATE sqlite_schema SET rowid = CASE name WHEN 'product' THEN 1 WHEN 'sqlite_autoindex_product_1' THEN 2 WHEN 'invoice' THEN 3 WHEN 'sqlite_autoindex_invoice_1' THEN 4 WHEN 'stock' THEN 5 WHEN 'sqlite_autoindex_stock_1' THEN 6 WHEN 'customer' THEN 7 WHEN 'sale' THEN 8 WHEN 'archive' THEN 9 WHEN 'sqlite_autoindex_archive_1' THEN 10 WHEN 'reading' THEN 11 WHEN 'sqlite_autoindex_reading_1' THEN 12 WHEN 'vehicle' THEN 13 WHEN 'sqlite_autoindex_vehicle_1' THEN 14 WHEN 'edit' THEN 15 WHEN 'sqlite_autoindex_edit_1' THEN 16 WHEN 'rowferry_notes' THEN 17 WHEN 'sqlite_autoindex_rowferry_notes_1' THEN 18 WHEN 'rowferry_log' THEN 19 WHEN 'rowferry_ee3f3b11b327_0eff46e6323f' THEN 20 WHEN 'rowferry_ee3f3b11b327_28d8d4b8242a' THEN 21 WHEN 'rowferry_ee3f3b11b327_6e0541548d07' THEN 22 WHEN 'rowferry_ecf1448dbde2_aa84d289370b' THEN 23 WHEN 'rowferry_ecf1448dbde2_9dac0620b817' THEN 24 WHEN 'rowferry_ecf1448dbde2_50b083e28696' THEN 25 WHEN 'rowferry_40ecdfe3bbe7_126daec7512b' THEN 26 WHEN 'rowferry_40ecdfe3bbe7_f5873ad3e8c9' THEN 27 WHEN 'rowferry_40ecdfe3bbe7_c57c2c9efaed' THEN 28 WHEN 'rowferry_fb28bf5ce37b_3c517ed0cb7f' THEN 29 WHEN 'rowferry_fb28bf5ce37b_46eb1e033692' THEN 30 WHEN 'rowferry_fb28bf5ce37b_ea300e2f4d60' THEN 31 WHEN 'rowferry_1e20217da778_f3d31a11437a' THEN 32 WHEN 'rowferry_1e20217da778_9b50ba075017' THEN 33 WHEN 'rowferry_1e20217da778_b4a6154432f4' THEN 34 WHEN 'rowferry_e0b9ba32390c_f879f89bbf75' THEN 35 WHEN 'rowferry_e0b9ba32390c_90027964726e' THEN 36 WHEN 'rowferry_e0b9ba32390c_f68dabafb1e4' THEN 37 WHEN 'rowferry_202b66323ca1_aa307f9ac9b3' THEN 38 WHEN 'rowferry_202b66323ca1_13b3a82ee528' THEN 39 WHEN 'rowferry_202b66323ca1_b96dc071c398' THEN 40 END;
