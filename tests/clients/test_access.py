"""Passwords, TLS and roles, as libpq meets them."""

import subprocess

import psycopg
import pytest
from server import LEVEE, Server

PASSWORD = "correct hörse; 'battery'"
ROLES = ["read", "write", "schema"]


def hashed(password):
    return subprocess.run(
        [LEVEE, "hash-password"], input=f"{password}\n", text=True, capture_output=True, check=True
    ).stdout.strip()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    users = (f"[users.{role}]\nrole = '{role}'\npassword = '{hashed(PASSWORD)}'\n" for role in ROLES)
    (folder / "levee.toml").write_text("".join(users))
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=levee -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", "key.pem", "-out", "cert.pem"], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def server(folder):
    flags = [
        "--config",
        folder / "levee.toml",
        "--tls-certificate",
        folder / "cert.pem",
        "--tls-key",
        folder / "key.pem",
    ]
    with (folder / "log").open("w") as log, Server(folder / "warehouse", *flags, log="debug", stderr=log) as server:
        yield server


def log_in(server, user, **options):
    return server.connect(user=user, **{"password": PASSWORD} | options)


def test_logs_in_with_the_certificate_checked_and_bound(server, folder):
    strict = {"sslmode": "verify-full", "sslrootcert": str(folder / "cert.pem"), "channel_binding": "require"}
    with log_in(server, "read", **strict) as connection:
        assert connection.execute("SELECT current_user").fetchone() == ("read",)


def test_refuses_a_connection_without_tls(server):
    with pytest.raises(psycopg.OperationalError, match="only connections under TLS"):
        log_in(server, "read", sslmode="disable")


def test_a_wrong_password_and_an_unknown_user_look_alike_and_are_not_logged(server, folder):
    for user, password in [("read", "my-typo"), ("nobody", PASSWORD)]:
        with pytest.raises(psycopg.OperationalError, match="is wrong, or there is no such user"):
            log_in(server, user, password=password)
    log = (folder / "log").read_text()
    assert "nobody" in log
    assert not any(secret in log for secret in ["my-typo", "battery", "SCRAM-SHA-256$"])


@pytest.mark.parametrize(
    ("needed", "statement"),
    [
        ("read", "SELECT * FROM t"),
        ("read", "CREATE TEMP TABLE own (id INT); INSERT INTO own SELECT id FROM t"),
        ("write", "INSERT INTO t VALUES (2)"),
        ("write", "INSERT WITH SCHEMA EVOLUTION INTO t BY NAME SELECT 2 AS id"),
        ("write", "INSERT OVERWRITE t VALUES (2)"),
        ("write", "UPDATE t SET id = 2"),
        ("write", "DELETE FROM t"),
        ("write", "TRUNCATE t"),
        ("write", "MERGE INTO t USING (SELECT 2 AS id) s ON t.id = s.id WHEN NOT MATCHED THEN INSERT *"),
        ("write", "OPTIMIZE t"),
        ("schema", "INSERT WITH SCHEMA EVOLUTION INTO t BY NAME SELECT 2 AS id, 3 AS x"),
        (
            "schema",
            "MERGE WITH SCHEMA EVOLUTION INTO t USING (SELECT 2 AS id, 3 AS x) s ON false WHEN NOT MATCHED THEN INSERT *",
        ),
        ("schema", "ALTER TABLE t ADD COLUMN x INT"),
        ("schema", "COMMENT ON TABLE t IS 'x'"),
        ("schema", "CREATE OR REPLACE TABLE t AS SELECT 2 AS id"),
        ("schema", "CREATE VIEW v AS SELECT 1 AS one"),
        ("schema", "CREATE SCHEMA s"),
        ("schema", "DROP TABLE t"),
        ("schema", "RESTORE TABLE t TO VERSION AS OF 0"),
        ("schema", "VACUUM t"),
    ],
)
def test_a_statement_needs_its_role(server, needed, statement):
    owner = log_in(server, "schema")
    owner.execute("DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT 1 AS id")
    for lower in ROLES[: ROLES.index(needed)]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match=f"has the role {lower}"):
            log_in(server, lower).execute(statement)
    assert len(owner.execute("DESCRIBE HISTORY t").fetchall()) == 1
    log_in(server, needed).execute(statement)


def test_history_names_the_user(server):
    log_in(server, "schema").execute("CREATE TABLE told (id INT)")
    log_in(server, "write").execute("INSERT INTO told VALUES (1)")
    history = log_in(server, "read", row_factory=psycopg.rows.dict_row).execute("DESCRIBE HISTORY told")
    assert [version["userName"] for version in history] == ["write", "schema"]


def test_a_password_in_the_file_is_refused_and_not_repeated(tmp_path):
    for entry in ["password = 'hunter22'\nrole = 'read'", "password = hunter22\nrole = 'read'"]:
        (tmp_path / "levee.toml").write_text(f"[users.ada]\n{entry}\n")
        ended = subprocess.run(
            [LEVEE, "serve", "--config", "levee.toml"], cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert ended.returncode == 1
        assert "hunter22" not in ended.stderr
