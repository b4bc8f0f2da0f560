"""Unity Catalog's REST API, as other engines meet it."""

import contextlib
import json
import socket
import ssl
import subprocess
import time
import urllib.error
import urllib.request

import polars
import pytest
from deltalake import DeltaTable
from server import LEVEE, REPOSITORY, Server

TABLES = """
CREATE TABLE orders (id INT NOT NULL COMMENT 'the "key"', tags ARRAY<STRING>, total DECIMAL(9,2), region STRING)
    PARTITIONED BY (region) COMMENT '</script> "\\';
INSERT INTO orders VALUES (1, array('a'), 2.5, 'north');
CREATE TABLE secrets (id INT); CREATE VIEW ids AS SELECT id FROM orders; CREATE SCHEMA hidden
"""


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()


class Catalog(Server):
    def __init__(self, warehouse, *flags, **options):
        self.address = free_address()
        self.url, self.context = f"http://127.0.0.1:{self.address[1]}", None
        super().__init__(warehouse, "--http", self.url.removeprefix("http://"), "--unity-catalog", *flags, **options)
        self.root = self.connect(user="levee", password="root-word")
        self.root.execute(TABLES)

    def ask(self, path, token=None, body=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        request = urllib.request.Request(f"{self.url}/api/2.1/unity-catalog/{path}", body, headers)
        try:
            return json.load(urllib.request.urlopen(request, context=self.context))
        except urllib.error.HTTPError as error:
            assert json.load(error)["message"]
            return error.code

    def open(self, name, token, keys=None):
        options = {
            "databricks_workspace_url": self.url,
            "databricks_access_token": token,
            "unity_allow_http_url": "true",
        }
        return DeltaTable(f"uc://main.default.{name}", storage_options=options | (keys or {}))


@pytest.fixture
def trusting(tmp_path):
    with Catalog(tmp_path) as server:
        yield server


@pytest.fixture
def guarded(tmp_path):
    with Catalog(tmp_path, variables={"LEVEE_PASSWORD": "root-word"}) as server:
        server.root.execute(
            "CREATE USER app PASSWORD 'x'; GRANT SELECT ON orders TO app; GRANT INSERT ON secrets TO app"
        )
        yield server, server.root.execute("CREATE TOKEN FOR app").fetchone()[0]


def test_deltalake_reads_a_table_by_name_where_there_are_no_users(trusting):
    assert trusting.open("orders", "none").to_pyarrow_table()["id"].to_pylist() == [1]


def test_deltalake_needs_a_token_and_the_right_to_select(guarded):
    server, token = guarded
    assert server.open("orders", token).to_pyarrow_table()["id"].to_pylist() == [1]
    for name, shown, cause in [("orders", "wrong", "UNAUTHENTICATED"), ("secrets", token, "NOT_FOUND")]:
        with pytest.raises(Exception, match=cause):
            server.open(name, shown)


def test_polars_lists_and_reads(guarded):
    server, token = guarded
    catalog = polars.Catalog(server.url, bearer_token=token, require_https=False)
    assert [schema.name for schema in catalog.list_namespaces(catalog.list_catalogs()[0].name)] == ["default"]
    [orders] = catalog.list_tables("main", "default")
    frame = catalog.scan_table("main", "default", "orders").collect()
    assert (frame["id"].to_list(), frame.schema) == ([1], orders.get_polars_schema())


@pytest.fixture
def bucket(tmp_path):
    """The keys to a bucket `lake` on a MinIO of the test's own."""
    (tmp_path / "data/lake").mkdir(parents=True)
    address = f"127.0.0.1:{free_address()[1]}"
    variables = {"HOME": tmp_path, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    variables |= {"MINIO_ROOT_USER": "dummy-key", "MINIO_ROOT_PASSWORD": "dummy-secret"}
    command = [REPOSITORY / "target/minio/bin/minio", "server", "--quiet", "--address", address, tmp_path / "data"]
    with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL) as minio:
        while minio.poll() is None:
            with contextlib.suppress(OSError), urllib.request.urlopen(f"http://{address}/minio/health/cluster"):
                break
            time.sleep(0.1)
        keys = {"AWS_ACCESS_KEY_ID": "dummy-key", "AWS_SECRET_ACCESS_KEY": "dummy-secret", "AWS_REGION": "us-east-1"}
        yield keys | {"AWS_ENDPOINT_URL": f"http://{address}", "AWS_ALLOW_HTTP": "true"}
        minio.kill()


def test_readers_bring_their_own_keys_to_a_bucket(bucket):
    with Catalog("s3://lake/warehouse", variables=bucket) as server:
        assert server.open("orders", "none", bucket).to_pyarrow_table()["id"].to_pylist() == [1]
        catalog = polars.Catalog(server.url, bearer_token="none", require_https=False)
        frame = catalog.scan_table("main", "default", "orders", storage_options=bucket, credential_provider=None)
        assert frame.collect()["id"].to_list() == [1]


def test_a_table_has_its_columns_and_its_text_stays_text(trusting):
    table = trusting.ask("tables/MAIN.default.Orders")
    assert (table["table_type"], table["comment"]) == ("MANAGED", '</script> "\\')
    key, tags, total, region = table["columns"]
    assert (key["nullable"], key["comment"], json.loads(key["type_json"])["type"]) == (False, 'the "key"', "integer")
    assert (tags["type_name"], total["type_text"], total["type_scale"]) == ("ARRAY", "decimal(9,2)", 2)
    assert (region["partition_index"], "partition_index" in key) == (0, False)
    assert trusting.ask("tables/main.default.ids")["table_type"] == "VIEW"


def test_lists_come_in_pages(trusting):
    listing, names, token = "tables?catalog_name=main&schema_name=default&max_results=2", [], ""
    while token is not None:
        page = trusting.ask(f"{listing}&page_token={token}")
        names.append([table["name"] for table in page["tables"]])
        token = page.get("next_page_token")
    assert names == [["ids", "orders"], ["secrets"]]
    assert [trusting.ask(path) for path in ["catalogs?max_results=-1", "schemas", "tables/t", "volumes"]] == [
        400,
        400,
        400,
        404,
    ]


def test_a_token_sees_what_its_user_may_select_until_it_is_dropped(guarded):
    server, token = guarded
    assert [server.ask("catalogs", shown) for shown in [None, "wrong"]] == [401, 401]
    assert [server.ask(path, token) for path in ["tables/main.default.secrets", "schemas/main.hidden"]] == [404, 404]
    table = server.ask("tables/main.default.orders", token)

    def credentials(operation):
        body = json.dumps({"table_id": table["table_id"], "operation": operation}).encode()
        return server.ask("temporary-table-credentials", token, body)

    assert (credentials("READ")["azure_user_delegation_sas"], credentials("READ_WRITE")) == ({"sas_token": ""}, 403)
    server.root.execute("REVOKE SELECT ON orders FROM app")
    assert (credentials("READ"), server.ask("catalogs", token)) == (404, {"catalogs": []})
    server.root.execute(f"DROP TOKEN '{token}'")
    assert server.ask("catalogs", token) == 401


def test_requests_past_the_limits_are_refused(trusting):
    assert trusting.ask("temporary-table-credentials", body=b" " * 20_000) == 413
    assert trusting.ask("tables", body=b"{}") == 405
    with socket.create_connection(trusting.address) as client:
        client.sendall(b"GET /health HTTP/1.1\r\nLong: " + b"x" * 17_000)
        assert client.recv(12) == b"HTTP/1.1 431"


def test_with_a_certificate_only_health_and_metrics_stay_plain(tmp_path):
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=levee -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", "key.pem", "-out", "cert.pem"], cwd=tmp_path, check=True)
    with Catalog(
        tmp_path / "w", "--tls-certificate", tmp_path / "cert.pem", "--tls-key", tmp_path / "key.pem"
    ) as server:
        assert (server.ask("catalogs"), urllib.request.urlopen(f"{server.url}/health").read()) == (403, b"ok\n")
        server.url, server.context = (
            server.url.replace("http", "https"),
            ssl.create_default_context(cafile=tmp_path / "cert.pem"),
        )
        assert server.ask("catalogs/main")["name"] == "main"


def test_without_users_it_listens_on_loopback_only(tmp_path):
    flags = ["--warehouse", tmp_path, "--listen", "127.0.0.1:0", "--http", "0.0.0.0:0", "--unity-catalog"]
    ended = subprocess.run([LEVEE, "serve", *flags], capture_output=True, text=True, check=False, env={})
    assert (ended.returncode, "not a loopback address" in ended.stderr) == (1, True)
