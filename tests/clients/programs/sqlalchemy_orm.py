"""A model with keys and JSON, an upsert, and a locked read."""

import sys

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.dialects import postgresql as pg


class Base(orm.DeclarativeBase):
    pass


class Item(Base):
    __tablename__ = "items"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    name: orm.Mapped[str] = orm.mapped_column(unique=True, index=True)
    doc = orm.mapped_column(pg.JSONB)


engine = sa.create_engine(f"postgresql+psycopg://ada@127.0.0.1:{sys.argv[1]}/main")
Base.metadata.create_all(engine)
with orm.Session(engine) as session:
    session.add_all([Item(name="a", doc={"n": 1}), Item(name="b", doc={"n": 2})])
    session.commit()
    session.execute(
        pg.insert(Item).values(name="a").on_conflict_do_update(index_elements=["name"], set_={"doc": {"n": 3}})
    )
    assert session.scalars(sa.select(Item.name).where(Item.doc["n"].as_integer() == 3).with_for_update()).all() == ["a"]
assert [index["unique"] for index in sa.inspect(engine).get_indexes("items")] == [True]
