"""Random queries over `frames` and `videos`, from a seed. Each has one right answer, whatever the order of the work.

The lake must have the label `n`, of small whole numbers with NULLs.
"""

import json
import random
from concurrent.futures import ThreadPoolExecutor

DIRECTIONS = ["", " DESC"]
NULLS = ["", " NULLS FIRST", " NULLS LAST"]
RANGE = "RANGE BETWEEN 2 PRECEDING AND 1 FOLLOWING"
FRAMES = [
    "",
    " ROWS BETWEEN 2 PRECEDING AND CURRENT ROW",
    " ROWS BETWEEN 1 PRECEDING AND 3 FOLLOWING",
    " ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
    " ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING",
]


class Generator:
    """A relation is SQL with the columns v, k and x. The first two are its key, and k and x are whole numbers."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def pick(self, *choices):
        return self.random.choice(choices)

    def order(self):
        """A total order."""
        first = self.pick("", "", f"x{self.pick(*DIRECTIONS)}{self.pick(*NULLS)}, ")
        keys = self.random.sample(["v", "k"], 2)
        return first + ", ".join(key + self.pick(*DIRECTIONS) for key in keys)

    def condition(self, table=""):
        x, k, v = (f"{table}{name}" for name in "xkv")
        number = self.random.randint(1, 8)
        return self.pick(
            f"{x} > {number}",
            f"{x} IS NOT NULL",
            f"{x} IS DISTINCT FROM {number}",
            f"{k} % 3 = {number % 3}",
            f"{k} < {4 * number}",
            f"{v} <> 'v{number % 4}'",
            f"({x} < {number} OR {k} IN (1, 2, 5))",
            f"{x} NOT BETWEEN 2 AND {number + 2}",
        )

    def table(self):
        return self.pick(
            f"SELECT video v, frame k, CAST(n AS BIGINT) x FROM frames WHERE frame < {self.pick(3, 12, 40)}",
            "SELECT video v, frame k, CAST(n AS BIGINT) x FROM frames WHERE frame % 97 = 2",
            "SELECT video v, frame k, CAST(image_stats(image)['min'] % 9 AS BIGINT) x FROM frames WHERE frame < 9",
            "SELECT video v, frames % 5 k, CAST(fps / 10 AS BIGINT) x FROM videos",
        )

    def window_call(self):
        over = f"{self.pick('', 'PARTITION BY v ', 'PARTITION BY k % 2 ')}ORDER BY {self.order()}"
        ranking = self.pick("row_number()", "rank()", "ntile(3)", "lag(x)", "lead(x)", "lag(k, 2)", "lead(x, 2, -1)")
        framed = self.pick("first_value(x)", "last_value(x)", "nth_value(k, 2)", "sum(x)", "min(x)", "count(x)")
        return self.pick(
            f"CAST({ranking} OVER ({over}) AS BIGINT)",
            f"CAST({ranking} OVER ({over}) AS BIGINT)",
            f"{framed} OVER ({over}{self.pick(*FRAMES)})",
            f"(array_agg(k) OVER ({over}))[1]",
            f"sum(x) OVER (PARTITION BY v ORDER BY k{self.pick(*DIRECTIONS)} {RANGE})",
        )

    def window(self, depth):
        value = f"coalesce({self.window_call()}, -7) * 3 - coalesce({self.window_call()}, -5)"
        return f"SELECT v, k, {value} x FROM ({self.relation(depth)})"

    def limit(self, depth):
        rows = f"LIMIT {self.pick(1, 5, 20)}{self.pick('', ' OFFSET 2')}"
        return f"SELECT * FROM ({self.relation(depth)}) ORDER BY {self.order()} {rows}"

    def aggregate(self, depth):
        value = self.pick(
            "sum(x)",
            "count(DISTINCT x)",
            f"max(x) FILTER (WHERE {self.condition()})",
            f"first_value(x ORDER BY {self.order()}) - last_value(k ORDER BY {self.order()})",
            f"(array_agg(x ORDER BY {self.order()}))[2] + last_value(k ORDER BY {self.order()})",
            "(array_agg(x ORDER BY k, v))[2] + (array_agg(k ORDER BY k DESC, v DESC))[1]",
            f"nth_value(k, 2 ORDER BY {self.order()})",
            f"CAST(strpos(string_agg(CAST(k AS VARCHAR), ',' ORDER BY {self.order()}), '2') AS BIGINT)",
            "CAST(2 * median(CAST(x AS DOUBLE)) AS BIGINT)",
        )
        groups = self.pick(2, 3)
        return (
            f"SELECT v, g k, y x FROM (SELECT v, k % {groups} g, {value} y FROM ({self.relation(depth)}) GROUP BY 1, 2)"
        )

    def join(self, depth):
        kind = self.pick("", "LEFT ", "RIGHT ", "FULL ")
        on = self.pick(
            "a.v = b.v AND a.k = b.k",
            "a.x = b.x",
            "a.x IS NOT DISTINCT FROM b.x",
            "a.v = b.v AND a.k < b.k",
            "a.x > b.k + 3",
            f"a.k = b.k AND {self.condition('b.')}",
        )
        pairs = f"({self.relation(depth)}) a {kind}JOIN ({self.relation(depth)}) b ON {on}"
        value = "count(*) + 2 * count(a.x) + coalesce(sum(b.x), 0)"
        return f"SELECT coalesce(a.v, b.v) v, coalesce(a.k, b.k) k, {value} x FROM {pairs} GROUP BY 1, 2"

    def set_operation(self, depth):
        operation = self.pick("UNION", "UNION ALL", "INTERSECT", "EXCEPT", "INTERSECT ALL", "EXCEPT ALL")
        both = f"SELECT * FROM ({self.relation(depth)}) {operation} SELECT * FROM ({self.relation(depth)})"
        return f"SELECT v, k, count(*) + coalesce(sum(x), 0) x FROM ({both}) GROUP BY v, k"

    def subquery(self, depth):
        inner = f"({self.relation(depth)}) b"
        outer = f"({self.relation(depth)}) a"
        scalar = self.pick(
            f"(SELECT max(b.x) FROM {inner})",
            f"(SELECT count(*) FROM {inner} WHERE b.v = a.v)",
            f"(SELECT min(b.x) FROM {inner} WHERE b.k = a.k)",
            f"(SELECT b.x FROM {inner} WHERE b.v = 'v1' AND b.k = {self.pick(1, 2, 999)})",
            f"(SELECT x FROM {inner} ORDER BY {self.order()} LIMIT 1)",
        )
        negation = self.pick("", "NOT ")
        return self.pick(
            f"SELECT v, k, x - {scalar} x FROM {outer}",
            f"SELECT * FROM {outer} WHERE a.x >= {scalar}",
            f"SELECT * FROM {outer} WHERE a.x {negation}IN (SELECT b.x FROM {inner} WHERE {self.condition('b.')})",
            f"SELECT * FROM {outer} WHERE {negation}EXISTS (SELECT 1 FROM {inner} WHERE b.v = a.v AND b.x > a.x)",
            f"SELECT * FROM {outer} WHERE a.k = 1 OR {negation}EXISTS (SELECT 1 FROM {inner} WHERE b.x = a.x)",
        )

    def filtered(self, depth):
        return f"SELECT * FROM ({self.relation(depth)}) WHERE {self.condition()}"

    def step(self, depth):
        steps = [self.window, self.window, self.limit, self.aggregate, self.join, self.set_operation, self.subquery]
        return self.pick(*steps, self.filtered)(depth - 1)

    def relation(self, depth):
        return self.step(depth) if depth and self.random.random() < 0.7 else self.table()

    def query(self):
        return f"SELECT v, k, x FROM ({self.step(self.pick(1, 2, 2, 3))}) ORDER BY {self.order()}"


def answers(lake, queries, *options):
    """Each query's rows, or its error as text. They share a process until one fails."""
    found = []
    while len(found) < len(queries):
        result = lake.attempt("sql", "--format=json", *options, stdin=";\n".join(queries[len(found) :]))
        found += [json.loads(line) for line in result.stdout.splitlines() if line.endswith("]")]
        if result.returncode:
            found.append(result.stderr)
    return found


def disagreements(cluster, seeds):
    """The queries that either engine fails, or on which they differ, each with both answers."""
    queries = [Generator(seed).query() for seed in seeds]
    shares = [queries[first : first + 10] for first in range(0, len(queries), 10)]
    # A query on a cluster spends much of its time waiting for executors to ask for work.
    with ThreadPoolExecutor(5) as pool:
        remote = pool.map(lambda share: answers(cluster.lake, share, cluster.option), shares)
        pairs = zip(answers(cluster.lake, queries), [answer for share in remote for answer in share], strict=True)
    return [
        (seed, query, embedded, remote)
        for seed, query, (embedded, remote) in zip(seeds, queries, pairs, strict=True)
        if embedded != remote or isinstance(embedded, str)
    ]
