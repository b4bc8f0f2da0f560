-- The statements that the release 20f5ed6 ran to make the warehouse `format-1`.
CREATE SCHEMA sales;
CREATE TABLE sales.orders (
    id BIGINT NOT NULL,
    code CHAR(4) DEFAULT 'new',
    region STRING,
    total DECIMAL(8,2) DEFAULT 1 + 0.5,
    placed DATE DEFAULT DATE '2026-01-31',
    buyer STRUCT<name: STRING, tags: ARRAY<STRING>>,
    CONSTRAINT positive CHECK (total > 0 AND id / 2 < 50),
    CONSTRAINT known CHECK (code IN ('new', 'paid') AND length(code) = 4 AND upper(region) LIKE '_%'),
    PRIMARY KEY (id)
) PARTITIONED BY (region) COMMENT 'What was sold'
TBLPROPERTIES ('delta.columnMapping.mode' = 'name', 'delta.enableDeletionVectors' = 'true');
INSERT INTO sales.orders VALUES
    (1, 'paid', 'north', 10.50, '2026-01-02', struct('Ada' AS name, array('a', 'b') AS tags)),
    (2, 'new', 'north', 3.25, '2026-01-05', NULL),
    (3, 'paid', 'south', 7, '2026-02-01', struct('Bo' AS name, array('c') AS tags)),
    (4, 'new', 'north', 1, '2026-02-02', NULL);
DELETE FROM sales.orders WHERE id = 4;
ALTER TABLE sales.orders RENAME COLUMN placed TO day;
CREATE TABLE regions (region STRING, manager VARCHAR(8));
INSERT INTO regions VALUES ('north', 'Cy'), ('south', 'Di');
CREATE VIEW totals (region, amount, orders) COMMENT 'By region' AS
    SELECT region, sum(total), count(*) FROM sales.orders JOIN regions USING (region) GROUP BY 1;
CREATE VIEW tags AS SELECT id, buyer.name, unnest(buyer.tags) AS tag FROM sales.orders;
CREATE VIEW recent AS
    SELECT id, day - DATE '2026-01-01' AS days, age(day, DATE '2026-01-01') AS span, 'sales.orders'::regclass AS source
    FROM sales.orders QUALIFY rank() OVER (PARTITION BY region ORDER BY day DESC) = 1;
CREATE VIEW largest AS SELECT * FROM totals WHERE amount = (SELECT max(amount) FROM totals);
ALTER TABLE regions RENAME TO areas;
ALTER TABLE areas ADD COLUMN since DATE;
CREATE VIEW ends AS SELECT id, buyer.tags[-1] AS last, buyer.tags[-2:-1] AS tail FROM (SELECT * FROM sales.orders) WHERE orders.id = 1;
CREATE VIEW pairs AS SELECT * FROM (SELECT * FROM areas a JOIN areas b ON a.region < b.region) z WHERE manager = 'Cy';
