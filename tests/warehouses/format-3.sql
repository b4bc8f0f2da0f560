-- Run by the user levee, on a server that was started with LEVEE_PASSWORD.
CREATE USER app PASSWORD 'app-word';
CREATE ROLE analysts;
GRANT analysts TO app;
CREATE TABLE orders (id INT, seller STRING);
INSERT INTO orders VALUES (1, 'app'), (2, 'other');
CREATE VIEW own_orders AS SELECT id FROM orders WHERE seller = current_user;
GRANT SELECT ON own_orders TO analysts;
GRANT INSERT, EVOLVE SCHEMA ON orders TO app;
CREATE TABLE notes (body STRING);
ALTER TABLE notes OWNER TO app;
CREATE TOKEN FOR app;
