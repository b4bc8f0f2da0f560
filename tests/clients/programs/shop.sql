CREATE TABLE customers (id serial PRIMARY KEY, mail varchar(40) NOT NULL UNIQUE, tags text[], since timestamp DEFAULT now());
CREATE TABLE orders (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, customer int REFERENCES customers, total numeric(9,2) CHECK (total >= 0), doc jsonb);
CREATE INDEX ON orders (customer);
CREATE VIEW spend AS SELECT mail, sum(total) AS total FROM customers c JOIN orders o ON o.customer = c.id GROUP BY mail;
COMMENT ON COLUMN orders.total IS 'gross';
INSERT INTO customers (mail, tags) VALUES ('a@example.org', '{x,"y z"}'), ('b@example.org', NULL);
INSERT INTO orders (customer, total, doc) VALUES (1, 2.5, '{"k": 1}'), (1, 4, NULL), (2, 1, '[]');
