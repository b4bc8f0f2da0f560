"""Runs the parts of the benchmark that are named, each in a new folder under target/bench."""

import argparse
import tempfile
from pathlib import Path

import grants
import growth
import keys
import landing
import memory
import online
import peers
import remote
import rows
import shapes
import statements
import tpcds
import tpch
from measure import HOME, durable_file_seconds

PARTS = {
    "peers": peers.run,
    "online": online.run,
    "landing": landing.run,
    "keys": keys.run,
    "rows": rows.run,
    "tpch": tpch.run,
    "tpch10": tpch.at_scale_10,
    "tpcds": tpcds.run,
    "shapes": shapes.run,
    "statements": statements.run,
    "grants": grants.run,
    "growth": growth.versions_and_files,
    "memory": memory.run,
    "soak": growth.soak,
    "large": growth.large,
    "remote": remote.run,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", default=["peers"], metavar="|".join(PARTS))
parts = parser.parse_args().parts
if unknown := set(parts) - set(PARTS):
    parser.error(f"there is no part {unknown.pop()}")
HOME.mkdir(parents=True, exist_ok=True)
for part in parts:
    with tempfile.TemporaryDirectory(dir=HOME) as folder:
        Path(folder).chmod(0o755)  # PostgreSQL may run as another user.
        print(f"\n{part}: creating one file durably takes {durable_file_seconds(Path(folder)) * 1000:.2f} ms here\n")
        PARTS[part](Path(folder))
