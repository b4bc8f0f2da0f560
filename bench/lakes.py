"""The same work, as each lakehouse spells it. The peers run in this process, with their default settings."""

from pathlib import Path
from typing import Protocol

import duckdb
import pyarrow
import pyarrow.parquet
from deltalake import DeltaTable, Field, QueryBuilder, write_deltalake
from deltalake.schema import PrimitiveType
from duckdb_extensions import import_extension
from measure import Rows
from servers import EVENTS, Server, literal

ON = "t.l_orderkey = s.l_orderkey AND t.l_linenumber = s.l_linenumber"
SCAN = """
    SELECT l_returnflag, l_linestatus, sum(l_quantity) AS quantity, sum(l_extendedprice) AS price,
           sum(l_extendedprice * (1 - l_discount)) AS discounted, avg(l_discount) AS discount,
           count(*) AS lines, count(l_note) AS changed
    FROM lineitem WHERE l_shipdate <= DATE '1998-09-02' GROUP BY 1, 2 ORDER BY 1, 2
"""


class Lake(Protocol):
    def create_events(self) -> None: ...
    def insert(self, number: int) -> object: ...
    def add_column(self, number: int) -> object: ...
    def load(self, table: str, file: Path) -> None: ...
    def merge(self, file: Path) -> None: ...
    def sql(self, statement: str) -> Rows: ...


class SqlLake:
    def sql(self, statement: str) -> Rows:
        raise NotImplementedError

    def create_events(self) -> None:
        self.sql(EVENTS)
        self.sql("CREATE TABLE widening (id BIGINT)")

    def insert(self, number: int) -> object:
        return self.sql(f"INSERT INTO events VALUES ({number}, 'an event')")

    def add_column(self, number: int) -> object:
        return self.sql(f"ALTER TABLE widening ADD COLUMN c{number} INT")


class Levee(SqlLake):
    def __init__(self, server: Server, deletion_vectors: bool = True) -> None:
        self.server, self.properties = server, f"TBLPROPERTIES ('delta.enableDeletionVectors' = {deletion_vectors})"

    def sql(self, statement: str) -> Rows:
        return self.server.sql(statement)

    def load(self, table: str, file: Path) -> None:
        self.sql(
            f"CREATE TABLE {table} {self.properties} AS SELECT * FROM read_files({literal(file)}, format => 'parquet')"
        )

    def merge(self, file: Path) -> None:
        source = f"read_files({literal(file)}, format => 'parquet')"
        clauses = "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
        self.sql(f"MERGE WITH SCHEMA EVOLUTION INTO lineitem t USING {source} s ON {ON} {clauses}")


class DuckLake(SqlLake):
    def __init__(self, folder: Path, catalog: Server | None = None) -> None:
        folder.mkdir(exist_ok=True)
        self.connection = duckdb.connect(config={"autoinstall_known_extensions": False})
        self.sql("SET enable_progress_bar = false")
        for extension in ["ducklake", "tpch", "postgres_scanner"]:
            import_extension(extension, con=self.connection)
        place = f"postgres:{catalog.dsn}" if catalog else folder / "catalog"
        self.sql(f"ATTACH {literal(f'ducklake:{place}')} AS lake (DATA_PATH {literal(folder)}); USE lake")

    def sql(self, statement: str) -> Rows:
        return list(self.connection.execute(statement).fetchall())

    def load(self, table: str, file: Path) -> None:
        self.sql(f"CREATE TABLE {table} AS FROM read_parquet({literal(file)})")

    def merge(self, file: Path) -> None:
        """It cannot evolve on write, so it is told the column."""
        merge = f"MERGE INTO lineitem t USING read_parquet({literal(file)}) s ON {ON}"
        clauses = "WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT"
        self.sql(f"BEGIN; ALTER TABLE lineitem ADD COLUMN l_note TEXT; {merge} {clauses}; COMMIT")


class DeltaRs:
    """It keeps its tables open, as a long-lived program would."""

    EVENT = pyarrow.schema({"id": pyarrow.int64(), "note": pyarrow.string()})

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.tables: dict[str, DeltaTable] = {}

    def another_client(self) -> "DeltaRs":
        other = DeltaRs(self.folder)
        other.tables = {name: DeltaTable(self.folder / name) for name in self.tables}
        return other

    def create_events(self) -> None:
        for table in ["events", "widening"]:
            self.tables[table] = DeltaTable.create(self.folder / table, self.EVENT)

    def insert(self, number: int) -> None:
        write_deltalake(
            self.tables["events"], pyarrow.table([[number], ["an event"]], schema=self.EVENT), mode="append"
        )

    def add_column(self, number: int) -> None:
        self.tables["widening"].alter.add_columns(Field(f"c{number}", PrimitiveType("integer")))

    def load(self, table: str, file: Path) -> None:
        write_deltalake(self.folder / table, pyarrow.parquet.read_table(file))
        self.tables[table] = DeltaTable(self.folder / table)

    def merge(self, file: Path) -> None:
        source = pyarrow.parquet.read_table(file)
        merge = self.tables["lineitem"].merge(source, ON, source_alias="s", target_alias="t", merge_schema=True)
        merge.when_matched_update_all().when_not_matched_insert_all().execute()

    def sql(self, statement: str) -> Rows:
        builder = QueryBuilder()
        for name, table in self.tables.items():
            builder.register(name, table)
        return [tuple(row.values()) for row in pyarrow.table(builder.execute(statement).read_all()).to_pylist()]
