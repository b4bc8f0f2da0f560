"""Random statements that mean the same in PostgreSQL and in Levee.

The tables share their column names under different types, so a name that is bound in the wrong scope changes the
answer. Values are few and often NULL, so that rows match. Nothing depends on an order that SQL leaves open.
"""

import random
from dataclasses import dataclass

# A column's kind says which operators it takes: i for an integer, n for any number, s for text and d for a date.
TABLES = {
    "p": [("k", "int", "i"), ("v", "bigint", "i"), ("w", "text", "s"), ("day", "date", "d")],
    "q": [("w", "varchar(4)", "s"), ("v", "numeric(5,1)", "n"), ("k", "smallint", "i"), ("x", "int", "i")],
    "r": [("x", "bigint", "i"), ("k", "int", "i"), ("w", "char(3)", "s"), ("v", "double precision", "n")],
}
LITERALS = {
    "i": ["0", "1", "2", "3", "-1"],
    "n": ["0.5", "1.0", "2", "-1.5", "3"],
    "s": ["'a'::text", "'b'::text", "'ab'::text", "'B'::text"],
    "d": ["DATE '2026-01-31'", "DATE '2026-02-01'", "DATE '2025-12-31'"],
}
COMPARISONS = ["=", "=", "=", "<>", "<", "<=", ">", ">="]


@dataclass
class Query:
    text: str
    kinds: str
    is_ordered: bool = False


class Generator:
    """A scope is a list of (reference, kind)."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.aliases = 0
        self.tables = {name: [(column, kind) for column, _, kind in columns] for name, columns in TABLES.items()}

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def chance(self, share):
        return self.random.random() < share

    def literal(self, kind):
        return self.pick(*LITERALS[kind])

    def rows(self, table, count):
        def row():
            return ", ".join("NULL" if self.chance(0.2) else self.literal(kind) for _, _, kind in TABLES[table])

        return f"INSERT INTO {table} VALUES " + ", ".join(f"({row()})" for _ in range(count))

    def column(self, kind, scope):
        fitting = [name for name, own in scope if own == kind or (kind, own) == ("n", "i")]
        return self.pick(*fitting) if fitting and self.chance(0.9) else self.literal(kind)

    def value(self, kind, scope, depth):
        if depth <= 0 or self.chance(0.55):
            return self.column(kind, scope)

        def of(wanted=kind):
            return self.value(wanted, scope, depth - 1)

        own = {
            "i": [
                lambda: f"({of()} {self.pick('+', '-', '*')} {of()})",
                lambda: f"({of()} {self.pick('/', '%')} nullif({of()}, 0))",
                lambda: f"length({of('s')})",
                lambda: f"abs({of()})",
                lambda: f"({of('d')} - {of('d')})",
                lambda: self.subquery(scope, depth, lambda _: "count(*)"),
            ],
            "n": [lambda: f"({of()} {self.pick('+', '-')} {of()})", lambda: f"({of()} * 2)"],
            "s": [lambda: f"({of()} || {of()})", lambda: f"upper({of()})", lambda: f"substring({of()}, 2)"],
            "d": [lambda: f"({of()} + {self.literal('i')})"],
        }
        return self.pick(
            *own[kind],
            lambda: f"{self.pick('coalesce', 'greatest', 'least')}({self.plain(kind, of())}, {self.plain(kind, of())})",
            lambda: f"CASE WHEN {self.condition(scope, depth - 1)} THEN {self.plain(kind, of())} END",
            lambda: self.subquery(scope, depth, lambda inner: self.aggregate(kind, inner)),
            lambda: self.subquery(scope, depth, lambda inner: self.item(kind, inner, 0), " ORDER BY 1 LIMIT 1"),
        )

    @staticmethod
    def plain(kind, value):
        """Where a CHAR meets other text, the two systems give the result different types."""
        return f"({value})::text" if kind == "s" else value

    def item(self, kind, scope, depth):
        return self.plain(kind, self.value(kind, scope, depth))

    def aggregate(self, kind, scope):
        names = ["min", "max"] + (["sum"] if kind == "n" else [])
        call = f"{self.pick(*names)}({self.pick('', '', 'DISTINCT ')}{self.item(kind, scope, 0)})"
        if kind == "i" and self.chance(0.5):
            call = f"count({self.pick('', 'DISTINCT ')}{self.column(self.pick('n', 's'), scope)})"
        return f"{call} FILTER (WHERE {self.condition(scope, 0)})" if self.chance(0.2) else call

    def subquery(self, outer, depth, items, tail=""):
        source, inner = self.table(outer, depth - 1)
        link = f"{self.column('n', inner)} {self.pick(*COMPARISONS)} {self.column('n', outer)}"
        where = self.pick(link, link, f"{link} AND {self.condition(inner + outer, depth - 1)}", "true")
        return f"(SELECT {items(inner)} FROM {source} WHERE {where}{tail})"

    def condition(self, scope, depth):
        kind = self.pick("i", "n", "s", "i", "d")

        def of():
            return self.value(kind, scope, depth - 1)

        def rows(kinds=kind):
            return self.subquery(scope, depth, lambda inner: ", ".join(self.column(each, inner) for each in kinds))

        def pair():
            return f"({self.column('n', scope)}, {self.column('i', scope)})"

        negation = self.pick("", "NOT ")
        simple = [
            lambda: f"{of()} {self.pick(*COMPARISONS)} {of()}",
            lambda: f"{of()} {self.pick(*COMPARISONS)} {self.literal(kind)}",
            lambda: f"{of()} IS {negation}NULL",
            lambda: f"{of()} IS {negation}DISTINCT FROM {of()}",
            lambda: f"{of()} {negation}BETWEEN {of()} AND {of()}",
            lambda: f"{self.column('n', scope)} {negation}IN (1, 2.0, {self.pick('NULL', '3', '0.5')})",
            lambda: f"{pair()} {self.pick(*COMPARISONS)} {pair()}",
        ]
        nested = [
            lambda: f"({self.condition(scope, depth - 1)} {self.pick('AND', 'OR')} {self.condition(scope, depth - 1)})",
            lambda: f"({self.condition(scope, depth - 1)}) IS {negation}{self.pick('TRUE', 'FALSE')}",
            lambda: f"NOT ({self.condition(scope, depth - 1)})",
            lambda: f"{negation}EXISTS {rows()}",
            lambda: f"{of()} {negation}IN {rows()}",
            lambda: f"{pair()} {negation}IN {rows('ni')}",
            lambda: f"{of()} {self.pick(*COMPARISONS)} {self.pick('ANY', 'ALL')} {rows()}",
        ]
        return self.pick(*simple, *(nested * 2 if depth > 0 else []))

    def alias(self):
        self.aliases += 1
        return f"t{self.aliases}"

    def table(self, outer, depth, lateral=""):
        """One item of FROM, and its scope."""
        alias, source = self.alias(), self.pick(*self.tables)
        columns = self.tables[source]
        if depth > 0 and (lateral or self.chance(0.3)):
            columns = [("k", "i"), ("v", "n"), ("w", "s")]
            source, names = f"{lateral}({self.query('ins', outer, depth - 1).text})", "(k, v, w)"
            return f"{source} {alias}{names}", [(f"{alias}.{name}", kind) for name, kind in columns]
        return f"{source} {alias}", [(f"{alias}.{name}", kind) for name, kind in columns]

    def source(self, outer, depth):
        text, scope = self.table(outer, depth)
        for joined in range(self.pick(0, 0, 1, 1, 2) if depth > 0 else 0):
            kind = self.pick("JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN")
            if kind in ("JOIN", "LEFT JOIN") and self.chance(0.3):
                right, added = self.table(outer + scope, depth, "LATERAL ")
                on = f"ON {self.pick('true', self.condition(scope + added, 0))}"
            elif joined == 0 and self.chance(0.4):
                right, added = self.table(outer, depth - 1)
                return f"{text} {kind} {right} USING (k)", [*scope, *added, ("k", "i")]
            else:
                right, added = self.table(outer, depth - 1)
                on = f"ON {self.column('n', scope)} = {self.column('n', added)}"
                on += f" AND {self.condition(scope + added, depth - 1)}" if self.chance(0.4) else ""
            text, scope = f"{text} {kind} {right} {on}", scope + added
        return text, scope

    def window(self, kind, scope):
        """Each is the same for rows that tie."""
        calls = [f"{self.pick('min', 'max')}({self.item(kind, scope, 0)})"]
        calls += ["rank()", "dense_rank()", "count(*)"] if kind == "i" else []
        calls += [f"sum({self.column('n', scope)})"] if kind == "n" else []
        frames = ["RANGE BETWEEN 1 PRECEDING AND CURRENT ROW", "GROUPS BETWEEN CURRENT ROW AND 1 FOLLOWING", "", ""]
        order = f"({self.column('i', scope)} + 0) {self.pick('', 'DESC', 'NULLS FIRST')}"
        return (
            f"{self.pick(*calls)} OVER (PARTITION BY {self.column('s', scope)} ORDER BY {order} {self.pick(*frames)})"
        )

    def select(self, kinds, outer, depth):
        source, scope = self.source(outer, depth)
        where = f" WHERE {self.condition(scope + outer, depth)}" if self.chance(0.6) else ""
        if self.chance(0.7):
            items = [
                self.window(kind, scope) if self.chance(0.1) else self.item(kind, scope + outer, depth)
                for kind in kinds
            ]
            return f"SELECT {self.pick('', '', 'DISTINCT ')}{', '.join(items)} FROM {source}{where}"
        keys = self.random.sample(scope, self.pick(0, 1, 1, 2))
        items = [self.pick(self.aggregate(kind, scope), self.item(kind, keys, depth - 1)) for kind in kinds]
        listed = ", ".join(name for name, _ in keys)
        groups = self.pick(listed, listed, f"ROLLUP ({listed})", f"CUBE ({listed})") if keys else "()"
        having = f" HAVING {self.aggregate('i', scope)} {self.pick(*COMPARISONS)} 1" if self.chance(0.3) else ""
        return f"SELECT {', '.join(items)} FROM {source}{where} GROUP BY {groups}{having}"

    def query(self, kinds, outer, depth):
        if depth > 0 and self.chance(0.1):
            name, body = f"with_{self.alias()}", self.query("ins", outer, depth - 1).text
            self.tables[name] = [("k", "i"), ("v", "n"), ("w", "s")]
            inner = self.query(kinds, outer, depth)
            del self.tables[name]
            return Query(f"WITH {name} (k, v, w) AS ({body}) SELECT * FROM ({inner.text}) {self.alias()}", kinds)
        text = self.select(kinds, outer, depth)
        if self.chance(0.2):
            operator = f"{self.pick('UNION', 'INTERSECT', 'EXCEPT')} {self.pick('', 'ALL')}"
            text = f"{text} {operator} {self.select(kinds, outer, depth - 1)}"
        if self.chance(0.75):
            return Query(text, kinds)
        keys = ", ".join(f"{at + 1} {self.pick('', 'DESC', 'NULLS FIRST')}" for at in range(len(kinds)))
        return Query(f"{text} ORDER BY {keys} {self.pick('', 'LIMIT 3', 'LIMIT 2 OFFSET 1')}", kinds, True)

    def read(self):
        return self.query("".join(self.pick(*"iinsd") for _ in range(self.pick(1, 2, 3))), [], self.pick(1, 2, 2))

    def write(self):
        """A write to `p`. Each target row meets at most one source row."""
        target = [(f"p.{name}", kind) for name, kind in self.tables["p"]]
        keyed = f"(SELECT DISTINCT ON (1) * FROM ({self.query('iis', [], 1).text}) a (k, v, w) ORDER BY 1, 2, 3) s"
        source = [("s.k", "i"), ("s.v", "i"), ("s.w", "s")]
        both = target + source

        def assignments(scope):
            return f"v = {self.value('i', scope, 2)} % 5, w = left({self.item('s', scope, 1)}, 3)"

        statement = self.pick(
            lambda: (
                f"INSERT INTO p (k, v, w) SELECT * FROM ({self.query('iis', [], 1).text}) a ORDER BY 1, 2, 3 LIMIT 3"
            ),
            lambda: f"UPDATE p SET {assignments(target)} WHERE {self.condition(target, 2)}",
            lambda: f"UPDATE p SET {assignments(both)} FROM {keyed} WHERE p.k = s.k AND {self.condition(both, 1)}",
            lambda: f"DELETE FROM p WHERE {self.condition(target, 2)}",
            lambda: f"DELETE FROM p USING {keyed} WHERE p.k = s.k AND {self.condition(both, 1)}",
            lambda: (
                f"MERGE INTO p USING {keyed} ON p.k = s.k WHEN MATCHED AND {self.condition(both, 0)} THEN DELETE "
                f"WHEN MATCHED THEN UPDATE SET {assignments(both)} "
                f"WHEN NOT MATCHED AND {self.condition(source, 0)} THEN INSERT (k, w) VALUES (s.k, s.w)"
            ),
        )
        returns = not statement.startswith("MERGE") and self.chance(0.3)
        return f"{statement} RETURNING p.k, {self.item('i', target, 0)}" if returns else statement
