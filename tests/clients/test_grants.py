"""Users, roles and grants that SQL makes. The matrix runs each kind of statement with one right too few."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from server import Server

USERS = {"LEVEE_PASSWORD": "root-word"}
SECRET = "hunter2"
SCENE = f"""
CREATE USER app PASSWORD 'app-word'; CREATE USER other PASSWORD 'other-word'; CREATE ROLE team;
CREATE SCHEMA s; CREATE SCHEMA elsewhere;
CREATE TABLE s.t (id INT PRIMARY KEY ENFORCED, secret STRING, part INT, CHECK (id < 100 OR secret = ''))
    PARTITIONED BY (part) TBLPROPERTIES (delta.enableChangeDataFeed = true);
INSERT INTO s.t VALUES (1, '{SECRET}', 1), (2, 'x', 2);
CREATE TABLE s.u (id INT); INSERT INTO s.u VALUES (7); CREATE INDEX by_id ON s.u (id);
CREATE TABLE s.gone (id INT); CREATE SEQUENCE s.q;
CREATE TABLE s.bad (load_id STRING);
CREATE VIEW s.v AS SELECT id FROM s.t WHERE part = 2;
CREATE FUNCTION s.f() RETURN (SELECT max(secret) FROM s.t);
"""


class Guarded(Server):
    def __init__(self, warehouse, *flags, **options):
        super().__init__(warehouse, *flags, variables=USERS, **options)
        self.root = self.log_in("levee", "root-word")

    def log_in(self, user, password=None):
        return self.connect(user=user, password=password or f"{user}-word")

    def psql_as(self, user, password, command):
        words = ["psql", "-XAt", "-c", command, f"{self.dsn} user={user} password={password}"]
        return subprocess.run(words, capture_output=True, text=True, check=True).stdout.splitlines()


def rows(db, sql):
    return db.execute(sql).fetchall()


def refusal(db, sql):
    with pytest.raises(psycopg.Error) as caught:
        db.execute(sql).fetchall()
    return caught.value


def denied(db, sql):
    error = refusal(db, sql)
    assert error.sqlstate == "42501", (sql, error)
    assert SECRET not in str(error)
    return error


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def server(tmp_path):
    (tmp_path / "external/in").mkdir(parents=True)
    (tmp_path / "external/in/a.csv").write_text("id\n5\n")
    with Guarded(tmp_path) as server:
        server.root.execute(SCENE)
        server.root.execute("DROP TABLE s.gone, s.bad")
        server.root.execute("INSERT INTO s.u WITH (quarantine = 's.bad') VALUES (8)")
        server.root.execute("CREATE TABLE s.ext LOCATION 'external/in_delta' AS SELECT 1 AS id")
        yield server


@pytest.fixture
def app(server):
    return server.log_in("app")


SELECT, INSERT, UPDATE, DELETE = (f"{word} ON s.t" for word in ("SELECT", "INSERT", "UPDATE", "DELETE"))
EVOLVE, CREATE, OWN = "EVOLVE SCHEMA ON s.t", "CREATE ON SCHEMA s", "OWN TABLE s.t"
READ, WRITE = "READ FILES ON LOCATION 'external/in'", "WRITE FILES ON LOCATION 'external/out'"
MERGE = "MERGE INTO s.t USING (SELECT 1 AS id, 5 AS more) n ON"
CSV = "FROM 'external/in' FILEFORMAT = CSV FORMAT_OPTIONS ('header' = 'true')"

MATRIX = [
    ("SELECT * FROM s.t", SELECT),
    ("SELECT 1 LIMIT (SELECT max(secret)::int FROM s.t WHERE false)", SELECT),
    ("SELECT * FROM s.t VERSION AS OF 0", SELECT),
    ("SELECT * FROM s.t SCHEMA AS OF 0", SELECT),
    ("SELECT * FROM table_changes('s.t', 0)", SELECT),
    ("SELECT * FROM STREAM(s.t) WITH (availableNow = true)", SELECT),
    ("SELECT s.f()", SELECT),
    ("SELECT * FROM s.v", "SELECT ON VIEW s.v"),
    ("EXPLAIN SELECT * FROM s.t", SELECT),
    ("EXPLAIN ANALYZE SELECT * FROM s.v", "SELECT ON s.v", SELECT),
    ("EXPLAIN DELETE FROM s.t", DELETE),
    ("EXPLAIN SCHEMA ALTER TABLE s.t ADD COLUMN more INT", OWN),
    ("EXPLAIN IMPACT DROP TABLE s.t", OWN),
    ("DECLARE c CURSOR WITH HOLD FOR SELECT * FROM s.t", SELECT),
    ("PREPARE p AS SELECT * FROM s.t", SELECT),
    ("CREATE TEMP VIEW mine AS SELECT * FROM s.t", SELECT),
    ("CREATE TEMP TABLE mine CLONE s.t", SELECT),
    *((f"{words} s.t", SELECT) for words in ["DESCRIBE", "DESCRIBE EXTENDED", "DESCRIBE HISTORY", "DESCRIBE DETAIL"]),
    *((f"SHOW {words} s.t", SELECT) for words in ["COLUMNS IN", "CREATE TABLE", "TBLPROPERTIES", "PARTITIONS"]),
    ("DESCRIBE SCHEMA HISTORY s.t", SELECT),
    ("SHOW CREATE VIEW s.v", "SELECT ON s.v"),
    ("ANALYZE s.t", SELECT),
    ("SELECT 1; LOCK s.t IN ACCESS SHARE MODE", SELECT),
    ("SELECT 1; LOCK s.t", UPDATE),
    ("INSERT INTO s.t VALUES (3, '', 1)", INSERT),
    ("INSERT INTO s.t VALUES (3, '', 1) RETURNING secret", INSERT, SELECT),
    ("INSERT INTO s.t VALUES (1, '', 1) ON CONFLICT DO NOTHING", INSERT),
    ("INSERT INTO s.t VALUES (1, '', 1) ON CONFLICT (id) DO UPDATE SET secret = ''", INSERT, UPDATE, SELECT),
    ("INSERT INTO s.u SELECT id FROM STREAM(s.t)", "INSERT ON s.u", SELECT),
    ("INSERT OVERWRITE s.t VALUES (3, '', 1)", INSERT, DELETE),
    ("INSERT INTO s.t REPLACE WHERE id = 1 VALUES (1, '', 1)", INSERT, DELETE, SELECT),
    ("INSERT WITH SCHEMA EVOLUTION INTO s.t BY NAME SELECT 3 AS id, 4 AS more", INSERT, EVOLVE),
    ("INSERT OVERWRITE s.u WITH (overwriteSchema = true) SELECT 'a' AS word", "OWN TABLE s.u"),
    ("INSERT INTO s.u WITH (quarantine = 's.bad') VALUES ('x')", "INSERT ON s.u", "INSERT ON s.bad"),
    ("INSERT INTO s.u WITH (quarantine = 's.worse') VALUES ('x')", "INSERT ON s.u", CREATE),
    ("UPDATE s.t SET secret = ''", UPDATE),
    ("UPDATE s.t SET secret = upper(secret)", UPDATE, SELECT),
    ("UPDATE s.t SET secret = '' WHERE EXISTS (SELECT 1 WHERE t.id = 1)", UPDATE, SELECT),
    ("UPDATE s.t SET secret = '' FROM s.u WHERE u.id = 7", UPDATE, "SELECT ON s.u"),
    ("DELETE FROM s.t", DELETE),
    ("DELETE FROM s.t WHERE t IS NULL", DELETE, SELECT),
    ("TRUNCATE s.t", DELETE),
    (f"{MERGE} t.id = n.id WHEN MATCHED THEN DELETE", DELETE, SELECT),
    (
        f"{MERGE} t.id = n.id WHEN MATCHED THEN UPDATE SET id = 9 WHEN NOT MATCHED THEN INSERT (id) VALUES (9)",
        UPDATE,
        INSERT,
        SELECT,
    ),
    (
        f"{MERGE.replace('INTO', 'WITH SCHEMA EVOLUTION INTO')} t.id = n.id WHEN MATCHED THEN UPDATE SET *",
        UPDATE,
        EVOLVE,
        SELECT,
    ),
    ("OPTIMIZE s.t", INSERT, UPDATE, DELETE),
    (f"COPY INTO s.u {CSV}", "INSERT ON s.u", READ),
    ("SELECT * FROM read_files('external/in/a.csv')", READ),
    ("SELECT * FROM read_files('external/in_delta')", "READ FILES ON LOCATION 'external'", "SELECT ON s.ext"),
    ("COPY s.t TO 'external/out/t.csv'", WRITE, SELECT),
    ("CREATE TABLE s.new (id INT)", CREATE),
    ("CREATE TABLE s.new AS SELECT * FROM s.t", CREATE, SELECT),
    ("CREATE TABLE s.new LIKE s.t", CREATE, SELECT),
    ("CREATE TABLE s.new CLONE s.t", CREATE, SELECT),
    ("CREATE TABLE s.new (id INT REFERENCES s.t ENFORCED)", CREATE, SELECT),
    ("CREATE TABLE s.new (id INT DEFAULT nextval('s.q'))", CREATE, "USAGE ON SEQUENCE s.q"),
    ("CREATE TABLE s.new (id INT) LOCATION 'external/out/new'", CREATE, WRITE),
    ("CREATE TABLE s.new USING CSV LOCATION 'external/in'", CREATE, READ),
    ("CREATE TABLE s.new LOCATION 'external/in_delta'", CREATE, "ALL ON LOCATION 'external'", "OWN TABLE s.ext"),
    ("CREATE VIEW s.new AS SELECT * FROM s.t", CREATE, SELECT),
    ("CREATE FUNCTION s.new() RETURN 1", CREATE),
    ("CREATE SEQUENCE s.new", CREATE),
    ("CREATE SCHEMA new", "CREATE ON CATALOG main"),
    ("SELECT nextval('s.q')", "USAGE ON SEQUENCE s.q"),
    ("SELECT setval('s.q', 5)", "UPDATE ON SEQUENCE s.q"),
    ("SELECT * FROM s.q", "SELECT ON s.q"),
    ("ALTER SEQUENCE s.q RESTART", "OWN SEQUENCE s.q"),
    ("CREATE OR REPLACE TABLE s.t (id INT)", OWN),
    ("CREATE OR REPLACE VIEW s.v AS SELECT 1 AS id", "OWN VIEW s.v"),
    ("CREATE OR REPLACE FUNCTION s.f() RETURN 1", "OWN FUNCTION s.f"),
    ("CREATE INDEX ON s.t (secret)", OWN),
    ("DROP INDEX s.by_id", "OWN TABLE s.u"),
    ("ALTER TABLE s.t ADD COLUMN more INT", OWN),
    ("ALTER TABLE s.t SET TBLPROPERTIES (a = 1)", OWN),
    ("ALTER TABLE s.t RENAME TO new", OWN),
    ("ALTER TABLE s.t SET SCHEMA elsewhere", OWN, "CREATE ON SCHEMA elsewhere"),
    ("ALTER TABLE s.t OWNER TO other", OWN),
    ("COMMENT ON COLUMN s.t.id IS 'x'", OWN),
    ("COMMENT ON FUNCTION s.f IS 'x'", "OWN FUNCTION s.f"),
    ("RESTORE s.t TO VERSION AS OF 0", OWN),
    ("VACUUM s.t DRY RUN", OWN),
    ("REORG TABLE s.t APPLY (ERASE)", OWN),
    ("DROP TABLE s.t CASCADE", OWN),
    ("DROP VIEW s.v", "OWN VIEW s.v"),
    ("DROP FUNCTION s.f", "OWN FUNCTION s.f"),
    ("DROP SCHEMA s CASCADE", "OWN SCHEMA s"),
    ("UNDROP TABLE s.gone", "OWN SCHEMA s"),
    ("GRANT SELECT ON s.t TO other", OWN),
    ("REVOKE SELECT ON SCHEMA s FROM other", "OWN SCHEMA s"),
]


def give(root, right, is_given=True):
    if right.startswith("OWN "):
        root.execute(f"ALTER {right.removeprefix('OWN ')} OWNER TO {'app' if is_given else 'levee'}")
    else:
        root.execute(f"GRANT {right} TO app" if is_given else f"REVOKE {right} FROM app")


@pytest.mark.parametrize(("statement", "rights"), [(case[0], case[1:]) for case in MATRIX])
def test_a_statement_needs_each_of_its_rights_and_no_other(server, app, tmp_path, statement, rights):
    for right in rights:
        give(server.root, right)
    for right in rights:
        give(server.root, right, is_given=False)
        # No grant stands in for owning.
        everything = ["ALL ON CATALOG main"] if rights == (right,) and right.startswith("OWN ") else []
        for more in everything:
            give(server.root, more)
        before = files(tmp_path)
        denied(app, statement)
        assert files(tmp_path) == before
        for more in everything:
            give(server.root, more, is_given=False)
        give(server.root, right)
    app.execute(statement)


def test_only_an_administrator_changes_users_catalogs_and_locations(server, app, tmp_path):
    server.root.execute("ALTER CATALOG main OWNER TO app; GRANT ALL ON LOCATION 'external' TO app")
    before = files(tmp_path)
    for statement in [
        "CREATE USER new PASSWORD 'x'",
        "CREATE ROLE new",
        "DROP USER other",
        "ALTER USER other PASSWORD 'x'",
        "GRANT team TO app",
        "CREATE TOKEN FOR other",
        "DROP TOKEN FOR other",
        "CREATE CATALOG new",
        "GRANT READ FILES ON LOCATION 'external/in' TO other",
        "SELECT * FROM read_files('tables')",
        "SELECT * FROM read_files('external/../_catalog')",
        "CREATE TABLE new LOCATION 'tables/x'",
    ]:
        denied(app, statement)
    assert files(tmp_path) == before


def test_copy_needs_its_rights(server, app):
    for statement, right in [("COPY s.t TO STDOUT", SELECT), ("COPY s.t FROM STDIN", INSERT)]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege) as caught, app.cursor().copy(statement):
            pass
        assert caught.value.diag.message_hint == f"GRANT {right.split()[0]} ON TABLE main.s.t TO app"
        server.root.execute(caught.value.diag.message_hint)
    with app.cursor().copy("COPY s.t FROM STDIN") as copy:
        copy.write_row((3, "", 1))
    assert rows(app, "SELECT count(*) FROM s.t") == [(3,)]


def test_a_refusal_shows_no_column_no_value_and_no_hidden_name(server, app):
    for statement in [
        "SELECT secre FROM s.t",
        "INSERT INTO s.t (secre) VALUES (1)",
        "SELECT 1 LIMIT (SELECT max(secret) FROM s.t)",
    ]:
        assert "secret" not in denied(app, statement).diag.message_primary
    assert "ext" not in refusal(app, "SELECT * FROM s.exr").diag.message_primary
    server.root.execute("GRANT UPDATE ON s.t TO app")
    broken = refusal(app, "UPDATE s.t SET id = 100")
    assert broken.sqlstate == "23001"
    assert SECRET not in broken.diag.message_detail
    server.root.execute("GRANT SELECT ON s.t TO app")
    assert SECRET in refusal(app, "UPDATE s.t SET id = 100 WHERE id = 1").diag.message_detail


@pytest.mark.parametrize(
    "definition",
    [
        "SELECT id, secret, part FROM s.t WHERE part = 2",
        "SELECT id, secret, part FROM s.t WHERE upper(secret) = 'X'",
        "SELECT t.id, secret, part FROM s.t JOIN s.u ON t.id + 5 = u.id",
        "SELECT id, secret, part FROM s.t WHERE id IN (SELECT id - 5 FROM s.u)",
        "SELECT id, secret, part FROM s.t GROUP BY ALL HAVING min(id) = 2",
        "SELECT t.id, if(t.id = 1, raise_error(secret), secret) AS secret, part FROM s.t JOIN s.u ON t.id + 5 = u.id",
    ],
)
def test_no_expression_meets_a_row_that_a_view_hides(server, app, definition):
    server.root.execute(f"CREATE VIEW s.w AS {definition}; GRANT SELECT ON s.w TO app")
    tells = "if(secret = 'x', 'x', raise_error(secret))"
    for query in [
        f"SELECT id FROM s.w WHERE {tells} = 'x'",
        "SELECT id FROM s.w WHERE 1 / (part - 1) = 1 AND secret = 'x'",
        f"SELECT id FROM s.w JOIN (SELECT 'x' AS word) o ON {tells} = word",
        f"SELECT id FROM (SELECT id, {tells} AS word FROM s.w) WHERE word = 'x'",
        f"SELECT length({tells}) + id - part + 1 FROM s.w",
        f"SELECT n FROM (SELECT 2 AS n) WHERE EXISTS (SELECT 1 FROM s.w WHERE id = n AND {tells} = 'x')",
    ]:
        assert rows(app, query) == [(2,)], query


def test_a_view_reads_with_its_owners_rights_and_lends_no_others(server, app):
    root, other = server.root, server.log_in("other")
    root.execute("GRANT CREATE ON SCHEMA s TO app; GRANT SELECT ON s.u TO app; GRANT team TO other")
    app.execute(
        "CREATE VIEW s.w AS SELECT * FROM s.u WHERE is_member('team') AND id = 7; GRANT SELECT ON s.w TO PUBLIC"
    )
    assert (rows(other, "SELECT * FROM s.w"), rows(app, "SELECT * FROM s.w")) == ([(7,)], [])
    denied(app, "ALTER VIEW s.w OWNER TO levee")
    root.execute("REVOKE SELECT ON s.u FROM app")
    assert denied(other, "SELECT * FROM s.w").diag.message_hint == "GRANT SELECT ON TABLE main.s.u TO app"
    root.execute(
        "CREATE VIEW elsewhere.w AS SELECT 1 AS id; ALTER SCHEMA elsewhere OWNER TO app; GRANT SELECT ON s.u TO app"
    )
    app.execute("CREATE OR REPLACE VIEW elsewhere.w AS SELECT * FROM s.u")
    root.execute("REVOKE SELECT ON s.u FROM app")
    denied(app, "SELECT * FROM elsewhere.w")


def test_a_function_in_anothers_view_reads_as_the_reader(server, app):
    server.root.execute("GRANT CREATE ON SCHEMA s TO app; GRANT SELECT ON s.t TO app")
    app.execute("CREATE FUNCTION s.g() RETURN 'x'")
    server.root.execute("CREATE VIEW s.w AS SELECT s.g() AS x; GRANT SELECT ON s.w TO app")
    app.execute("CREATE OR REPLACE FUNCTION s.g() RETURN SELECT min(secret) FROM s.t")
    assert rows(app, "SELECT * FROM s.w") == [(SECRET,)]
    server.root.execute("REVOKE SELECT ON s.t FROM app")
    denied(app, "SELECT * FROM s.w")
    with pytest.raises(psycopg.errors.DependentObjectsStillExist, match="FUNCTION main.s.g"):
        server.root.execute("DROP USER app")


def test_a_serial_column_and_a_cascade_need_no_right_of_their_own(server, app):
    server.root.execute("CREATE TABLE s.kid (n SERIAL, id INT REFERENCES s.t ON DELETE CASCADE ENFORCED)")
    server.root.execute("GRANT INSERT ON s.kid TO app; GRANT DELETE ON s.t TO app")
    app.execute("INSERT INTO s.kid (id) VALUES (1)")
    app.execute("DELETE FROM s.t")
    assert rows(server.root, "SELECT count(*) FROM s.kid") == [(0,)]


def test_grants_follow_a_rename_and_end_with_their_table(server, app):
    root = server.root
    root.execute("GRANT CREATE ON SCHEMA s TO app")
    app.execute(
        "CREATE TABLE s.own AS SELECT 1 AS id; GRANT SELECT, MODIFY ON s.own TO other; ALTER TABLE s.own RENAME TO kept"
    )
    granted = [("other", action, "TABLE", "main.s.kept") for action in ["DELETE", "INSERT", "SELECT", "UPDATE"]]
    assert rows(app, "SHOW GRANTS ON s.kept") == rows(root, "SHOW GRANTS other") == granted
    assert refusal(root, "DROP USER app").sqlstate == "2BP01"
    app.execute("DROP TABLE s.kept")
    assert [row[2] for row in rows(app, "SHOW TABLES DROPPED IN s")] == ["kept"]
    app.execute("UNDROP TABLE s.kept")
    assert rows(app, "SHOW GRANTS ON s.kept") == []
    assert rows(app, "SELECT tableowner FROM pg_tables WHERE tablename = 'kept'") == [("app",)]


def test_a_revoke_reaches_another_servers_transactions_cursors_and_streams(server, tmp_path):
    root = server.root
    root.execute("GRANT SELECT ON SCHEMA s TO team; GRANT team TO app")
    with Guarded(tmp_path) as second, ThreadPoolExecutor() as threads:
        prepared, in_block, holding, streaming = (second.log_in("app") for _ in range(4))
        prepared.execute("SELECT id FROM s.t", prepare=True)
        in_block.execute("BEGIN; SELECT * FROM s.t")
        holding.execute("DECLARE c CURSOR WITH HOLD FOR SELECT id FROM s.t")
        stream = streaming.cursor().stream("SELECT id FROM STREAM(s.t) WHERE id > 1")
        assert next(stream) == (2,)
        # One transaction over two tables leaves `in_block` with its older names.
        root.execute("REVOKE team FROM app; INSERT INTO s.t VALUES (3, '', 1); INSERT INTO s.u VALUES (1)")
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            prepared.execute("SELECT id FROM s.t", prepare=True)
        denied(in_block, "SELECT * FROM s.t")
        denied(holding, "FETCH c")
        assert isinstance(threads.submit(next, stream).exception(10), psycopg.errors.InsufficientPrivilege)


def test_users_and_grants_are_transactional(server, app):
    server.root.execute("BEGIN; CREATE USER new PASSWORD 'new-word'; GRANT SELECT ON s.t TO app, new")
    denied(app, "SELECT * FROM s.t")
    server.root.execute("ROLLBACK")
    with pytest.raises(psycopg.OperationalError, match="no such user"):
        server.log_in("new")
    server.root.execute("BEGIN; GRANT SELECT ON s.t TO other")
    server.log_in("levee", "root-word").execute("DROP USER other; CREATE USER other PASSWORD 'other-word'")
    assert refusal(server.root, "COMMIT").sqlstate == "40001"


def test_a_dropped_users_connection_gets_nothing_of_a_later_namesake(server, app):
    server.root.execute("DROP USER app; CREATE USER app PASSWORD 'x'; GRANT SELECT ON s.t TO app, PUBLIC")
    assert "was dropped" in str(denied(app, "SELECT * FROM s.t"))
    assert rows(server.log_in("app", "x"), "SELECT statement FROM levee.query_history") == []


def test_rights_outlast_a_checkpoint_and_a_restart(server, app, tmp_path):
    root = server.root
    root.execute("GRANT SELECT ON s.u TO team; GRANT team TO app; GRANT CREATE ON SCHEMA s TO app")
    app.execute("CREATE TABLE s.own (id INT); CREATE TABLE s.back (id INT); ALTER USER app PASSWORD 'changed'")
    app.execute("DROP TABLE s.back")
    token = rows(app, "CREATE TOKEN")[0][1]
    for number in range(100):
        root.execute(f"CREATE ROLE r{number}")
    assert list(tmp_path.glob("_catalog/*.checkpoint.json"))
    with Guarded(tmp_path) as second:
        again = second.log_in("app", "changed")
        again.execute("SELECT * FROM s.u; DROP TABLE s.own; UNDROP TABLE s.back")
        assert [row[0] for row in rows(again, "SHOW TOKENS")] == [token]
        denied(again, "SELECT * FROM s.t")


def test_a_user_is_shown_only_what_they_hold_something_on(server, app):
    oid = rows(server.root, "SELECT 's.t'::regclass::oid")[0][0]
    server.root.execute("CREATE CATALOG hidden; GRANT INSERT ON s.u TO app; GRANT USAGE ON SCHEMA s TO app")
    assert rows(app, "SHOW TABLES IN s") == [("s", "u", False)]
    assert (rows(app, "SHOW SCHEMAS"), rows(app, "SHOW CATALOGS")) == ([("s",)], [("main",)])
    assert rows(app, "SELECT relname FROM pg_class WHERE oid > 16384 ORDER BY 1") == [("by_id",), ("u",)]
    assert rows(app, "SELECT table_name FROM information_schema.columns WHERE table_schema = 's'") == [("u",)]
    assert rows(app, f"SELECT * FROM pg_attribute WHERE attrelid = {oid}") == []
    asked = f"to_regclass('s.t'), pg_relation_size({oid}), pg_get_viewdef('s.v'), pg_get_constraintdef({oid + 1})"
    assert rows(app, f"SELECT {asked}") == [(None,) * 4]
    asked = [
        "'s.u', 'insert'",
        "'s.u', 'select'",
        "'s.t', 'select'",
        "'other', 's.u', 'insert'",
        "'levee', 's.t', 'delete'",
    ]
    answers = rows(app, "SELECT " + ", ".join(f"has_table_privilege({each})" for each in asked))
    assert answers == [(True, False, False, False, True)]


def test_psql_lists_privileges_and_roles(server):
    server.root.execute(
        "GRANT SELECT, INSERT, EVOLVE SCHEMA ON s.u TO app; GRANT DELETE ON SCHEMA s TO team; GRANT team TO app"
    )
    as_root = ("levee", "root-word")
    assert server.psql_as(*as_root, r"\dp s.u") == ["s|u|table|levee=arwdDxt/levee", "app=are/levee", "team=d/levee||"]
    assert server.psql_as(*as_root, r"\du") == [
        "app||{team}",
        "levee|Superuser, Create role, Create DB|{}",
        "other||{}",
        "team|Cannot login|{}",
    ]
    exploded = "SELECT grantee::regrole::text, privilege_type FROM pg_class, aclexplode(relacl) WHERE relname = 't' AND grantee <> grantor"
    assert rows(server.root, exploded) == [("team", "DELETE")]


def test_others_statements_are_neither_shown_nor_stopped(server, app):
    other = server.log_in("other")
    other.execute("SELECT 'mine' FROM range(3)")
    denied(other, "SELECT * FROM s.t")
    assert rows(app, "SELECT query FROM pg_stat_activity WHERE usename = 'other'") == [("<insufficient privilege>",)]
    for stop in ["pg_cancel_backend", "pg_terminate_backend"]:
        denied(app, f"SELECT {stop}({other.info.backend_pid})")
    history = (
        "SELECT statement, rows, sqlstate FROM levee.query_history WHERE user_name = 'other' AND statement !~ 'seconds'"
    )
    expected = [("SELECT 'mine' FROM range(3)", 3, None), ("SELECT * FROM s.t", None, "42501")]
    assert (rows(other, history), rows(server.root, history), rows(app, history)) == (expected, expected, [])


def test_no_password_or_token_is_kept_or_shown(tmp_path):
    with (tmp_path / "log").open("w") as log, Guarded(tmp_path / "warehouse", log="debug", stderr=log) as server:
        root, watcher = server.root, server.log_in("levee", "root-word")
        root.execute(f"CREATE USER app PASSWORD '{SECRET}'; SELECT 1")
        token = rows(root, "CREATE TOKEN FOR app")[0][0]
        shown = []
        for statement in [
            f"ALTER USER app PASSWORD '{SECRET}'",
            f"DROP TOKEN '{token}'",
            f"ALTER USER app PASSWORD {SECRET}",
            f"CREATE USER new PASWORD '{SECRET}'",
        ]:
            result = root.pgconn.exec_(statement.encode())
            shown += [
                result.get_error_message().partition("\n")[0],
                rows(watcher, "SELECT query FROM pg_stat_activity"),
            ]
        shown.append(rows(watcher, "SELECT * FROM levee.query_history, pg_authid"))
        shown += [path.read_bytes() for path in files(tmp_path)]
    assert SECRET not in str(shown)
    assert token not in str(shown)


def test_a_warehouse_keeps_its_format_until_it_has_a_user_or_a_grant(tmp_path):
    def last_format():
        return max(tmp_path.glob("_catalog/*.json")).read_text()[: len('{"format":1')]

    with Guarded(tmp_path) as server:
        server.root.execute(
            "CREATE TABLE t (id INT); CREATE SCHEMA levee; CREATE TABLE levee.query_history AS SELECT 1 AS id"
        )
        assert (last_format(), rows(server.root, "SELECT * FROM levee.query_history")) == ('{"format":1', [(1,)])
        server.root.execute("GRANT SELECT ON t TO PUBLIC")
        assert last_format() == '{"format":3'
    with Server(tmp_path) as trusting:
        assert refusal(trusting.connect(), "CREATE USER app PASSWORD 'x'").sqlstate == "55000"
