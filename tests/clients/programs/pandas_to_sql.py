"""A data frame is written three times, and read back."""

import sys

import pandas as pd
import sqlalchemy

engine = sqlalchemy.create_engine(f"postgresql+psycopg://ada@127.0.0.1:{sys.argv[1]}/main")
frame = pd.DataFrame({"x": [0.1234567890123, None], "at": pd.to_datetime(["2026-01-31 10:00", None]), "s": ["a", None]})
for how in ("replace", "replace", "append"):
    frame.to_sql("frame", engine, if_exists=how)
back = pd.read_sql_table("frame", engine)
assert (len(back), back.x.max(), back["at"].max()) == (4, 0.1234567890123, frame["at"].max())
