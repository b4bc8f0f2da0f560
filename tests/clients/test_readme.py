"""The README's tour in real psql, then a kill, a restart, and the same table in Python's deltalake."""

import contextlib
import itertools
import re
import subprocess

from deltalake import DeltaTable
from server import REPOSITORY, Server

END = "-- end of answer"


@contextlib.contextmanager
def server(warehouse):
    """Yields the psql command that the server prints, and kills the server afterwards."""
    with Server(warehouse) as running:
        yield [*running.psql, "--no-psqlrc", "--username", "ada"]


def exchanges():
    """Each prompt's name, what is typed at it, and the answer that the README shows."""
    blocks = "".join(re.findall(r"```psql\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.DOTALL))
    exchange = r"^(\w+)=\*?> (.*\n(?:\w+-> .*\n)*)((?:(?!\w+=\*?> ).*\n)*)"
    for name, typed, answer in re.findall(exchange, blocks, re.MULTILINE):
        yield name, typed.replace(f"{name}-> ", ""), answer


def lines(text):
    return [line.rstrip() for line in text if line.strip()]


def test_the_tour(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with server(tmp_path) as psql, contextlib.ExitStack() as stack:
        shells = {
            name: stack.enter_context(subprocess.Popen(psql, cwd=REPOSITORY, text=True, bufsize=1, **pipes))
            for name in {name for name, _, _ in exchanges()}
        }
        for name, typed, answer in exchanges():
            shells[name].stdin.write(f"{typed}\\echo {END}\n")
            printed = itertools.takewhile(lambda line: END not in line, shells[name].stdout)
            assert lines(printed) == lines(answer.splitlines())

    with server(tmp_path) as psql:

        def query(sql):
            return subprocess.check_output([*psql, "-At", "-c", sql], text=True).strip()

        assert query("SELECT count(*), count(dwarf) FROM planets") == "9|1"
        location = query("DESCRIBE DETAIL planets").split("|")[2]

    rows = DeltaTable(location).to_pyarrow_table(engine="datafusion").to_pylist()
    assert len(rows) == 9
    assert {"name": "Pluto", "diameter_km": 2377, "dwarf": True} in rows
