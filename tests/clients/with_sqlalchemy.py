"""SQLAlchemy: the ORM, and reflection of what it made."""

import sys
from decimal import Decimal

import sqlalchemy as sa
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship


class Base(DeclarativeBase):
    pass


class Owner(Base):
    __tablename__ = "owners"
    __table_args__ = ({"comment": "Who has boats"},)
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(sa.String(30), unique=True, comment="In full")
    boats: Mapped[list["Boat"]] = relationship(order_by="Boat.id")


class Boat(Base):
    __tablename__ = "boats"
    __table_args__ = (
        sa.CheckConstraint("length > 0", name="has_length"),
        sa.Index("by_owner", "owner_id", sa.desc("length"), postgresql_where=sa.text("length > 2")),
    )
    id: Mapped[int] = mapped_column(sa.BigInteger, sa.Identity(start=10), primary_key=True)
    owner_id: Mapped[int] = mapped_column(sa.ForeignKey("owners.id", ondelete="CASCADE"))
    length: Mapped[Decimal] = mapped_column(sa.Numeric(5, 2), server_default="4")
    rig: Mapped[str] = mapped_column(sa.Enum("sloop", "ketch", name="rig"), server_default="sloop")


engine = sa.create_engine(sys.argv[1].replace("postgresql:", "postgresql+psycopg:"))
Base.metadata.create_all(engine)
Base.metadata.create_all(engine)

with Session(engine) as session, session.begin():
    session.add_all(Owner(name=f"o{n}", boats=[Boat(length=n + 1), Boat()]) for n in range(20))
with Session(engine) as session, session.begin():
    query = sa.select(Owner).order_by(Owner.id).offset(2).limit(1).with_for_update()
    owner = session.scalars(query).one()
    assert (owner.name, sorted(boat.length for boat in owner.boats)) == ("o2", [3, 4])
    session.execute(sa.text("CREATE VIEW names AS SELECT name FROM owners"))
    session.execute(sa.text("CREATE MATERIALIZED VIEW kept AS SELECT 1 AS one"))
    session.execute(sa.text("CREATE DOMAIN year AS integer DEFAULT 2000 CHECK (VALUE > 0)"))

seen = sa.inspect(engine)
assert sorted(seen.get_table_names()) == ["boats", "owners"]
assert seen.get_view_names() == ["names"]
assert seen.get_materialized_view_names() == ["kept"]
[year] = seen.get_domains()
assert (year["type"], year["default"], year["constraints"][0]["check"]) == (
    "integer",
    "2000",
    "VALUE > 0",
)
assert seen.get_view_definition("names").split() == ["SELECT", "name", "FROM", "owners;"]
assert seen.get_table_comment("owners") == {"text": "Who has boats"}
assert [
    (it["name"], str(it["type"]), it["default"], it["comment"]) for it in seen.get_columns("owners")
] == [
    ("id", "INTEGER", "nextval('owners_id_seq'::regclass)", None),
    ("name", "VARCHAR(30)", None, "In full"),
]
key, _, length, rig = seen.get_columns("boats")
assert (key["identity"]["start"], key["nullable"]) == (10, False)
assert (str(length["type"]), length["default"]) == ("NUMERIC(5, 2)", "'4'::numeric")
assert (rig["type"].enums, rig["default"]) == (["sloop", "ketch"], "'sloop'::rig")
assert seen.get_pk_constraint("boats")["constrained_columns"] == ["id"]
[reference] = seen.get_foreign_keys("boats")
assert (reference["referred_table"], reference["options"]) == ("owners", {"ondelete": "CASCADE"})
assert [it["column_names"] for it in seen.get_unique_constraints("owners")] == [["name"]]
assert [it["sqltext"] for it in seen.get_check_constraints("boats")] == ["length > 0::numeric"]
[index] = seen.get_indexes("boats")
assert index["column_names"] == ["owner_id", "length"]
assert index["column_sorting"] == {"length": ("desc",)}
assert index["dialect_options"]["postgresql_where"] == "(length > (2)::numeric)"

reflected = sa.MetaData()
reflected.reflect(engine, views=True)
with engine.begin() as db:
    assert db.scalar(sa.select(sa.func.count()).select_from(reflected.tables["names"])) == 20
    db.execute(sa.text("DROP VIEW names"))
Base.metadata.drop_all(engine)
assert sa.inspect(engine).get_table_names() == []
assert sa.inspect(engine).get_enums() == []
