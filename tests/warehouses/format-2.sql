-- The statements that made the warehouse `format-2`.
SET levee.dialect = postgres;
CREATE SEQUENCE tickets START 100;
CREATE TABLE buyers (id serial PRIMARY KEY, mail text UNIQUE, token uuid, extra jsonb, opens time, waits interval);
CREATE TABLE orders (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    buyer int REFERENCES buyers ON DELETE CASCADE,
    ticket bigint DEFAULT nextval('tickets'),
    total numeric(8,2) CHECK (total > 0)
);
CREATE INDEX by_buyer ON orders (buyer);
INSERT INTO buyers (mail, token, extra, opens, waits) VALUES
    ('a@example.org', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"tier": 2}', '09:30', '2 days'),
    ('b@example.org', NULL, NULL, NULL, NULL);
INSERT INTO orders (buyer, total) VALUES (1, 2.5), (2, NULL);
CREATE VIEW rounded AS SELECT id, total::int AS total FROM orders;
SET levee.dialect = databricks;
CREATE VIEW public.halves AS SELECT id / 2 AS half FROM public.orders;
