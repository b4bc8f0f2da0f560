"""Keys, sequences and advisory locks across two servers on one warehouse."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from deltalake import DeltaTable, write_deltalake
from psycopg import errors
from server import Server


@pytest.fixture
def servers(tmp_path):
    with Server(tmp_path, "--dialect", "postgres") as one, Server(tmp_path, "--dialect", "postgres") as other:
        yield one, other


@pytest.fixture
def connections(servers):
    with servers[0].connect() as one, servers[1].connect() as other:
        yield one, other


def on_eight_connections(servers, work):
    def run(number):
        with servers[number % 2].connect() as connection:
            return work(connection)

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(run, range(8)))


def test_each_key_goes_to_one_of_those_who_race_for_it(servers, connections):
    connections[0].execute("CREATE TABLE t (id serial PRIMARY KEY, k int UNIQUE)")

    def insert_all(connection):
        sql = "INSERT INTO t (k) VALUES (%s) ON CONFLICT (k) DO NOTHING RETURNING k, id"
        return [row for key in range(20) for row in connection.execute(sql, [key])]

    won = sorted(row for rows in on_eight_connections(servers, insert_all) for row in rows)
    assert [key for key, _ in won] == list(range(20))
    assert connections[1].execute("SELECT k, id FROM t ORDER BY k").fetchall() == won


def test_racing_upserts_lose_no_count(servers, connections):
    connections[0].execute("CREATE TABLE t (k int PRIMARY KEY, n int)")
    sql = "INSERT INTO t VALUES (%s, 1) ON CONFLICT (k) DO UPDATE SET n = t.n + 1"
    on_eight_connections(servers, lambda connection: [connection.execute(sql, [key]) for key in range(3)])
    assert connections[1].execute("SELECT * FROM t ORDER BY k").fetchall() == [(0, 8), (1, 8), (2, 8)]


@pytest.mark.parametrize("first", [0, 1])
def test_of_a_new_child_and_its_parents_deletion_the_later_fails(connections, first):
    one, other = connections
    one.execute("CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (p int REFERENCES p); INSERT INTO p VALUES (1)")
    one.execute("BEGIN; INSERT INTO c VALUES (1)")
    other.execute("BEGIN; DELETE FROM p")
    connections[first].execute("COMMIT")
    with pytest.raises(errors.ForeignKeyViolation) as refusal:
        connections[1 - first].execute("COMMIT")
    assert (refusal.value.diag.table_name, refusal.value.diag.constraint_name) == ("c", "c_p_fkey")
    assert one.execute("SELECT count(*) FROM p FULL JOIN c ON id = p").fetchone() == (1 - first,)


def test_setval_reaches_a_server_that_has_set_values_aside(connections):
    one, other = connections
    one.execute("CREATE SEQUENCE s")
    other.execute("SELECT nextval('s')")
    one.execute("SELECT setval('s', 1000)")
    assert other.execute("SELECT nextval('s')").fetchone() == (1001,)


def test_an_advisory_lock_holds_on_another_server_until_its_connection_ends(connections):
    one, other = connections
    one.execute("SELECT pg_advisory_lock(7)")
    assert other.execute("SELECT pg_try_advisory_lock(7), pg_try_advisory_lock(8)").fetchone() == (False, True)
    with pytest.raises(errors.LockNotAvailable):
        other.execute("SET lock_timeout = 50; SELECT pg_advisory_lock(7)")
    one.close()
    other.execute("SET lock_timeout = '10s'; SELECT pg_advisory_lock(7)")


def test_another_programs_repeat_is_found_by_validation(tmp_path):
    with Server(tmp_path) as server, server.connect() as connection:
        connection.execute("CREATE TABLE t (id BIGINT UNIQUE ENFORCED, at TIME) LOCATION 'external/t'")
        connection.execute("INSERT INTO t VALUES (1, '9:30')")
        theirs = DeltaTable(tmp_path / "external/t").to_pyarrow_table(engine="datafusion")
        assert theirs.to_pylist() == [{"id": 1, "at": "09:30:00"}]
        write_deltalake(tmp_path / "external/t", theirs, mode="append")
        connection.execute("INSERT INTO t VALUES (2, NULL)")
        with pytest.raises(psycopg.IntegrityError, match=r"Key \(id\)=\(1\) already exists"):
            connection.execute("ALTER TABLE t VALIDATE CONSTRAINT t_id_key")
