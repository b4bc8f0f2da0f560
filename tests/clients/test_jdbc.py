"""The PostgreSQL JDBC driver. Each public method of JdbcSteps.java runs in a JVM of its own."""

import os
import re
import subprocess
from pathlib import Path

import pytest

SOURCES = Path(__file__).with_name("jdbc")
DRIVER = os.environ.get("PGJDBC_JAR", "/usr/share/java/postgresql.jar")
STEPS = re.findall(r"^    public void (\w+)\(\)", (SOURCES / "JdbcSteps.java").read_text("utf-8"), re.MULTILINE)


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    subprocess.run(["javac", "-encoding", "UTF-8", "-cp", DRIVER, "-d", folder, *SOURCES.glob("*.java")], check=True)
    return folder


@pytest.mark.parametrize("step", STEPS)
def test_step(db, classes, step):
    # The driver sends the JVM's zone at start-up, and few JVMs are in UTC.
    java = ["java", "-XX:TieredStopAtLevel=1", "-Duser.timezone=America/New_York", "-cp", f"{classes}:{DRIVER}"]
    url = f"jdbc:postgresql://{db.host}:{db.port}/{db.database}"
    command = [*java, "Session", "JdbcSteps", step, url, db.user, db.table]
    done = subprocess.run(command, input=db.password, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
