"""A dbt project, built twice. The second time, its incremental model gains a column."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from server import REPOSITORY, Server


def test_a_project_builds_twice(tmp_path):
    project = shutil.copytree(Path(__file__).with_name("dbt"), tmp_path / "project")
    with Server(tmp_path / "warehouse") as server, server.connect() as connection:

        def dbt(*arguments):
            variables = os.environ | {"PGPORT": str(server.port), "DO_NOT_TRACK": "1"}
            subprocess.run([REPOSITORY / "target/dbt/bin/dbt", *arguments], cwd=project, env=variables, check=True)

        def rows(query):
            return [" ".join(map(str, row)) for row in connection.execute(query)]

        dbt("build")
        assert rows("SELECT * FROM shop.ledger ORDER BY id") == ["1 10.5", "2 7.25"]
        dbt("build", "--vars", "{second_run: true}")
        assert rows("SELECT * FROM shop.ledger ORDER BY id") == ["1 10.5 None", "2 7.25 Bo", "3 3.0 Ada"]
        assert rows("SELECT * FROM shop.totals ORDER BY 1") == ["Ada 13.5", "Bo 7.25"]
        assert rows("SHOW TABLES IN shop") == [f"shop {name} False" for name in ("ledger", "orders", "paid", "totals")]
        dbt("docs", "generate")

    totals = json.loads((project / "target/catalog.json").read_text())["nodes"]["model.shop.totals"]
    assert totals["metadata"]["comment"] == "What each customer paid"
    assert totals["columns"]["customer"]["comment"] == "Their first name"
