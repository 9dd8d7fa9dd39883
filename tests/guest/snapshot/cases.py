"""Scripts, each with what must be true once its variables have been saved and loaded."""

PLAIN = {
    "values": (
        """
        import collections, datetime, decimal, fractions, io, pathlib, re, uuid, zoneinfo
        things = [1, 2**80, .5, 2j, "é\\ud800", b"x", bytearray(b"y"), None, ..., range(3),
            {1, 2}, frozenset("ab"), (), decimal.Decimal("1.10"), fractions.Fraction(1, 3),
            uuid.UUID(int=5),
            datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC), pathlib.PurePosixPath("a/b"),
            collections.Counter("aab"), collections.deque([1], 3), re.compile("a+"), slice(1, 2)]
        shown = repr(things[:10]), repr(things[12:])
        groups = collections.defaultdict(lambda: collections.defaultdict(list))
        text_file = io.StringIO("abc")
        found = re.search(r"(\\d+)-(?P<b>\\d+)", "x 12-34")
        ages = {"a": 1}
        age_keys = ages.keys()
        numbers = iter([1, 2, 3]); next(numbers)
        """,
        """
        assert shown == (repr(things[:10]), repr(things[12:])) and things[10] == {1, 2}
        assert groups["a"]["b"] == [] and text_file.read() == "abc" and found["b"] == "34"
        ages["b"] = 2
        assert list(age_keys) == ["a", "b"] and list(numbers) == [2, 3]
        """,
    ),
    "graphs of hashed objects": (
        """
        import collections
        class Node:
            def __init__(self, name):
                self.name, self.near, self.cost = name, set(), {}
                self.paths = collections.defaultdict(list)
            def __hash__(self): return hash(self.name)
            def __eq__(self, other): return self.name == other.name
        a, b, c = nodes = [*map(Node, "abc")]
        for one in nodes:
            for other in nodes:
                one.near.add(other); one.cost[other] = one.name + other.name; one.paths[other]
        """,
        """
        assert nodes[1] is b and all(it.near == {a, b, c} for it in nodes)
        assert all([*it.cost] == [*it.paths] == nodes for it in nodes) and c.cost[Node("a")] == "ca"
        """,
    ),
    "graphs of objects whose hashed attributes have defaults": (
        """
        from dataclasses import dataclass, field
        @dataclass(unsafe_hash=True)
        class Stop:
            number: int = 0
            near: set = field(default_factory=set, compare=False)
            cost: dict = field(default_factory=dict, compare=False)
        stops = [Stop(1), Stop(2), Stop(3)]
        for one in stops:
            one.near.update(stops); one.cost.update((it, it.number) for it in stops)
        """,
        "assert all(it.near == {*stops} and it.cost[Stop(2)] == 2 for it in stops)",
    ),
    "the globals": (
        "scope = globals(); holder = {'scope': scope}",
        "assert scope is holder['scope'] is globals()",
    ),
    "aliases": (
        """
        import datetime
        best = None
        rows = [{"n": n, "tags": [n]} for n in range(500)]
        same, best, tags = rows, rows[7], {"of": rows[8]["tags"]}
        ring = [1]; other = {"ring": ring}; ring.append(other)
        pair = (ring, rows[9]); pairs = [pair]
        day = also_day = datetime.date(2020, 1, 1)
        essay = "word " * 1000; essays = [essay]
        marker = object(); marked = [marker]
        push = ring.append
        """,
        """
        assert same is rows and best is rows[7] and tags["of"] is rows[8]["tags"]
        assert ring[1] is other and other["ring"] is ring
        assert pairs[0] is pair and pair[1] is rows[9]
        assert day is also_day and essays[0] is essay and marked[0] is marker
        push(5)
        assert ring[-1] == 5
        """,
    ),
    "virtual subclasses": (
        """
        import abc
        class Shape(abc.ABC): pass
        @Shape.register
        class Square:
            kind = Shape
        Shape.register(tuple)
        """,
        "assert all(isinstance(it, Shape) for it in (Square(), ())) and not isinstance(1, Shape)",
    ),
    "virtual subclasses of a library's classes": (
        """
        import numbers, collections.abc
        @collections.abc.Sequence.register
        class Money: pass
        numbers.Real.register(Money)
        """,
        """
        assert isinstance(Money(), numbers.Number) and isinstance(Money(), collections.abc.Sized)
        assert not isinstance(Money(), numbers.Integral)
        """,
    ),
    "imports": (
        """
        import os.path, xml.dom.minidom, concurrent.futures, json as js, sys
        from os import environ
        from math import sqrt
        from random import choice
        from sys import stdout
        from IPython.display import Markdown, display
        import nest_asyncio
        """,
        """
        assert xml.dom.minidom.parseString("<a/>") and js.dumps(sqrt(4)) == "2.0"
        assert environ is os.environ and stdout is sys.stdout and os.path.sep == "/"
        assert choice.__self__ is sys.modules["random"]._inst and Markdown("a").data == "a"
        """,
    ),
    "functions": (
        """
        import asyncio, contextlib, functools, inspect
        rate = 2
        def scale(x: int, by=3, *rest, seen=[], **more) -> int:
            "Scales."
            seen.append(x)
            return x * rate * by + len(seen)
        scale(0); scale.note = "kept"
        def factorial(n): return 1 if n < 2 else n * factorial(n - 1)
        def counter():
            total = 0
            def add(n):
                nonlocal total
                total += n
            def again(n): return n and again(n - 1) + 1
            return add, (lambda: total), again
        add, read, again = counter(); add(5)
        one, two, nested = (lambda: 1), (lambda: 2), lambda a: lambda b: "é" * a + b
        inner = nested(1)
        powers = [lambda x, n=n: x ** n for n in range(3)]
        ordered = dict(key=lambda it: (
            -it,
        ))
        calls = []
        def logged(function):
            calls.append("decorated")
            @functools.wraps(function)
            def wrapper(*args): return ["logged", function(*args)]
            return wrapper
        if True:
            @logged
            def half(x):
                return x / 2
        @functools.lru_cache(maxsize=9)
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
        @contextlib.contextmanager
        def opened():
            yield "in"
        @functools.singledispatch
        def kind(x): return "any"
        @kind.register
        def _(x: int): return "int"
        slots = asyncio.Semaphore(1)
        async def later(x):
            async with slots:
                await asyncio.sleep(0)
            return x
        await asyncio.gather(later(1), later(2))
        def bump():
            global rate
            rate += 1
        triple = functools.partial(scale, by=1)
        """,
        """
        rate = 10
        assert scale(1) == 32 and (scale.note, scale.__doc__) == ("kept", "Scales.")
        assert str(inspect.signature(scale)).startswith("(x: int, by=3, *rest")
        add(1); bump()
        assert (read(), again(3), factorial(5), rate, triple(0)) == (6, 3, 120, 11, 3)
        assert counter()[0].__qualname__ == "counter.<locals>.add"
        assert (one(), two(), nested(2)("x"), inner("y")) == (1, 2, "ééx", "éy")
        assert [it(2) for it in powers] == [1, 2, 4] and sorted([1, 2], **ordered) == [2, 1]
        assert half(4) == ["logged", 2] and calls == ["decorated"] and half.__name__ == "half"
        assert fib(60) == 1548008755920 and fib.cache_info().maxsize == 9
        with opened() as word:
            assert word == "in"
        assert (kind(1), kind("")) == ("int", "any")
        assert await asyncio.gather(later(1), later(2)) == [1, 2]
        """,
    ),
    "classes": (
        """
        import abc, functools, typing
        events = []
        class Shape(abc.ABC):
            "A shape."
            events.append("body")
            registry = {}
            def __init_subclass__(cls, *, label):
                events.append(label)
                Shape.registry[label] = cls
            def __init__(self): self.__secret = 7
            @abc.abstractmethod
            def area(self): ...
            def secret(self): return (lambda: self.__secret)()
        @functools.total_ordering
        class Square(Shape, label="square"):
            def __init__(self, side):
                super().__init__()
                self._side = side
            @property
            def side(self): return self._side
            @side.setter
            def side(self, side): self._side = side
            @functools.cached_property
            def double(self): return self.side * 2
            @classmethod
            def unit(cls): return cls(1)
            @staticmethod
            def named(): return Square.__name__
            def area(self): return self.side ** 2
            def __eq__(self, other): return self.side == other.side
            def __lt__(self, other): return self.side < other.side
            def __hash__(self): return hash(self.side)
        Square.KNOWN = {Square(9)}
        square = Square(3); area = square.area
        class Slotted:
            __slots__ = ("a", "__b")
            def __init__(self): self.a, self.__b = 1, 2
            def b(self): return self.__b
        slotted = Slotted()
        class Meta(type):
            def __init__(cls, *args): events.append("meta")
            def hello(cls): return "hello"
        class WithMeta(metaclass=Meta): pass
        class Refusal(ValueError):
            def __init__(self, code, why):
                super().__init__(f"{code}: {why}")
                self.code = code
        refusal = Refusal(4, "no")
        class Delegate:
            def __init__(self, inner): self.inner = inner
            def __getattr__(self, name): return getattr(self.inner, name)
        delegate = Delegate("text")
        T = typing.TypeVar("T", bound=int)
        UserId = typing.NewType("UserId", int)
        class Box(typing.Generic[T]):
            def put(self, item: T) -> typing.Optional["Box"]: ...
        @typing.runtime_checkable
        class HasArea(typing.Protocol):
            def area(self): ...
        class Film(typing.TypedDict, total=False):
            name: str
        import collections
        class Recent(collections.OrderedDict):
            def __init__(self, most): self.most = most
            def __setitem__(self, key, value):
                super().__setitem__(key, value)
                if len(self) > self.most:
                    self.popitem(last=False)
        recent = Recent(1); recent["a"] = 1
        class Record(dict):
            def __init__(self): self.__dict__ = self
        record = Record(); record.a = 1
        class Old: version = 1
        old = Old()
        class Old: version = 2
        """,
        """
        assert events == ["body", "square", "meta"] and Shape.registry == {"square": Square}
        assert type(square) is Square and (area(), square.secret(), square.double) == (9, 7, 6)
        square.side = 4
        assert area() == 16 and Square.unit() <= square and Square.named() == "Square"
        assert Square(9) in Square.KNOWN and Shape.__doc__ == "A shape."
        assert Shape.__abstractmethods__ == {"area"} and isinstance(square, Shape)
        assert (slotted.a, slotted.b(), hasattr(slotted, "__dict__")) == (1, 2, False)
        assert WithMeta.hello() == "hello" and delegate.upper() == "TEXT"
        assert (type(refusal), refusal.code, str(refusal)) == (Refusal, 4, "4: no")
        assert Box.__parameters__ == (T,) and Box[int]() and T.__bound__ is int and UserId(1) == 1
        assert isinstance(square, HasArea) and not isinstance(1, HasArea)
        assert Film(name="a") == {"name": "a"} and Film.__optional_keys__ == {"name"}
        recent["b"] = record["b"] = 2
        assert recent == {"b": 2} and record.a + record.b == 3
        assert (old.version, Old.version) == (1, 2)
        class Circle(Shape, label="circle"): pass
        assert events[-1] == "circle"
        """,
    ),
    "dataclasses": (
        """
        from __future__ import annotations
        import dataclasses
        from dataclasses import InitVar, dataclass, field
        from typing import ClassVar
        @dataclass(frozen=True, order=True, slots=True)
        class Point:
            x: int
            y: int = 0
            ORIGIN: ClassVar[Point]
        Point.ORIGIN = Point(0)
        @dataclass
        class Order:
            lines: list[Point] = field(default_factory=lambda: [Point(1)], metadata={"unit": "m"})
            bonus: InitVar[int] = 0
            _: dataclasses.KW_ONLY
            total: int = field(default=0, repr=False)
            def __post_init__(self, bonus): self.total += bonus
        @dataclass
        class Rush(Order):
            hours: int = 1
            def __repr__(self): return "rush"
        visited = {Point(1, 2): Rush(bonus=5)}
        """,
        """
        assert visited[Point(1, 2)] == Rush(total=5) and repr(Rush()) == "rush"
        assert repr(Order()) == "Order(lines=[Point(x=1, y=0)])" and Point.ORIGIN < Point(1)
        assert [it.name for it in dataclasses.fields(Rush)] == ["lines", "total", "hours"]
        assert dataclasses.fields(Order)[0].metadata["unit"] == "m" and Order([], 2).total == 2
        assert dataclasses.replace(Point(1), y=3).y == 3 and not hasattr(Point(1), "__dict__")
        try:
            Point(1).x = 2
        except dataclasses.FrozenInstanceError:
            pass
        else:
            raise AssertionError
        """,
    ),
    "enums and named tuples": (
        """
        import collections, enum, typing
        class Colour(enum.Enum):
            RED = enum.auto()
            GREEN = enum.auto()
            CRIMSON = 1
            def lower(self): return self.name.lower()
            @classmethod
            def _missing_(cls, value): return cls.RED
        class Planet(enum.Enum):
            EARTH = (6, 2)
            def __init__(self, mass, radius): self.mass = mass
        class Code(int, enum.Enum):
            def __new__(cls, number, phrase):
                member = int.__new__(cls, number)
                member._value_, member.phrase = number, phrase
                return member
            OK = 200, "fine"
        class Right(enum.IntFlag):
            READ = 1
            WRITE = 2
        class Word(enum.StrEnum):
            YES = enum.auto()
        chosen = {Colour.GREEN: [Right.READ | Right.WRITE, Word.YES, Code.OK]}
        Pair = collections.namedtuple("Pair", "a b", defaults=[5])
        class Line(typing.NamedTuple):
            sku: str
            count: int = 1
            def twice(self): return self.count * 2
        tuples = [Pair(1), Line("x")]
        """,
        """
        assert list(Colour) == [Colour.RED, Colour.GREEN] and Colour.CRIMSON is Colour(99)
        assert chosen[Colour(2)] == [3, "yes", 200] and chosen[Colour.GREEN][1] is Word.YES
        assert Colour.RED.lower() == "red" and Planet((6, 2)).mass == 6 and f"{Word.YES}" == "yes"
        assert Code(200).phrase == "fine" and Right.READ in chosen[Colour.GREEN][0]
        assert repr(tuples) == "[Pair(a=1, b=5), Line(sku='x', count=1)]" and Pair(0).b == 5
        assert type(tuples[1]) is Line and tuples[1]._replace(count=4).twice() == 8
        """,
    ),
    "what tools and fetch return": (
        """
        import sys
        guest = sys.modules["_sandcell._guest"]
        returned = [guest.tools._AwaitableList([1]), guest.tools._AwaitableText("a")]
        returned += [guest.network.Headers({"a": "b"}), guest.network.Response]
        returned += [guest.tools._exception("Declined", "ValueError", "no", ())]
        """,
        """
        assert [await returned[0], await returned[1], returned[2]["A"]] == [[1], "a", "b"]
        assert repr(returned[4]) == "Declined('no')" and isinstance(returned[4], ValueError)
        """,
    ),
    "settings": (
        """
        import decimal, random
        decimal.getcontext().prec = 3
        random.seed(4)
        expected = random.Random(4).random()
        """,
        "assert random.random() == expected and str(decimal.Decimal(1) / 3) == '0.333'",
    ),
}

WITH_LIBRARIES = {
    "views of objects and of bytes": (
        """
        import numpy as np
        names = np.array([["a", "b"], ["c", None]], dtype=object)
        column, backwards = names[:, 1], names[::-1]
        raw = bytearray(range(8))
        tail, square = np.frombuffer(raw, "u1", offset=2), np.frombuffer(raw, "<u2").reshape(2, 2)
        """,
        """
        column[0], raw[2] = "x", 9
        assert names.tolist() == [["a", "x"], ["c", None]] == backwards.tolist()[::-1]
        assert tail.tolist() == [9, 3, 4, 5, 6, 7] and square[0, 1] == 9 + 3 * 256
        """,
    ),
    "views that their own array holds": (
        """
        import numpy as np
        class Square: pass
        grid = np.empty((2, 3), object, order="F")
        for row, column in np.ndindex(2, 3):
            grid[row, column] = square = Square()
            square.row = grid[row]
        nested = np.empty(2, object)
        rest = nested[0] = nested[1:]
        nested[1] = [1, 2]
        grid.flags.writeable = False
        """,
        """
        assert grid[1, 0].row.tolist() == grid[1].tolist() and grid[1, 2] is square
        assert np.shares_memory(square.row, grid) and grid.flags.fnc and not grid.flags.writeable
        assert nested[0] is rest and rest[0] is nested[1] and rest[0] == [1, 2]
        """,
    ),
    "views of records and of texts": (
        """
        import numpy as np
        records = np.array([(1, "a"), (2, [3])], dtype=[("n", "i4"), ("o", object)])
        last, numbers, things = records[1:], records["n"][::-1], records["o"]
        texts = np.array(["a" * 40, "b"], dtype=np.dtypes.StringDType())
        reverse = texts[::-1]
        padded = records.astype(np.dtype([("n", "i4"), ("o", object)], align=True))
        first = padded[:1]
        """,
        """
        assert things.tolist() == ["a", [3]]
        records[1] = 9, "z"
        assert (last.tolist(), numbers.tolist(), things[1]) == ([(9, "z")], [9, 1], "z")
        assert reverse.tolist() == ["b", "a" * 40] and first.tolist() == [(1, "a")]
        """,
    ),
    "arrays on the memory of other objects": (
        """
        import array, numpy as np
        raw, words, whole = bytearray(range(6)), array.array("i", range(3)), np.arange(3)
        even, back = np.asarray(memoryview(raw)[::2]), np.asarray(memoryview(raw)[::-2])
        table, cast = np.ndarray((2, 3), "u1", raw), np.asarray(memoryview(raw).cast("B", (2, 3)))
        of_words, of_whole = np.frombuffer(words, "i"), np.frombuffer(whole.data, whole.dtype)
        """,
        """
        raw[2] = words[2] = whole[2] = 9
        assert (even.tolist(), back.tolist()) == ([0, 9, 4], [5, 3, 1])
        assert table.tolist() == cast.tolist() == [[0, 1, 9], [3, 4, 5]]
        assert of_words.tolist() == of_whole.tolist() == [0, 1, 9]
        """,
    ),
    "generic models": (
        """
        import pydantic, typing
        T = typing.TypeVar("T")
        class Page(pydantic.BaseModel, typing.Generic[T]):
            items: list[T]
        page = Page[int](items=[1])
        """,
        """
        assert type(page) is Page[int] and Page[int](items=["2"]).items == [2]
        assert not isinstance(page, Page[str])
        """,
    ),
    "pydantic": (
        """
        import pydantic
        class Item(pydantic.BaseModel):
            model_config = pydantic.ConfigDict(frozen=True)
            name: str = pydantic.Field(min_length=1)
            @pydantic.field_validator("name")
            @classmethod
            def tidy(cls, name): return name.strip()
        class Tree(Item):
            children: list["Tree"] = []
            _visits: int = pydantic.PrivateAttr(default=3)
            @pydantic.computed_field
            @property
            def size(self) -> int: return 1 + len(self.children)
        tree = Tree(name="a", children=[{"name": "b"}])
        """,
        """
        assert tree.model_dump()["children"] == [{"name": "b", "children": [], "size": 1}]
        assert Tree(name=" a ", children=[{"name": "b"}]) == tree and tree._visits == 3
        assert len({Item(name="a"), Item(name="a")}) == 1
        assert Item.model_json_schema()["properties"]["name"]["minLength"] == 1
        try:
            Item(name="")
        except pydantic.ValidationError:
            pass
        else:
            raise AssertionError
        """,
    ),
    "styles": (
        """
        import matplotlib.pyplot, pandas as pd
        matplotlib.pyplot.style.use("ggplot")
        pd.options.display.float_format = lambda it: f"{it:.1f} m"
        colour = matplotlib.pyplot.rcParams["axes.facecolor"]
        """,
        """
        assert matplotlib.pyplot.rcParams["axes.facecolor"] == colour != "white"
        assert "0.2 m" in str(pd.Series([0.21]))
        """,
    ),
    "a workbook": (
        """
        import openpyxl
        book = openpyxl.Workbook(); sheet = book.active; sheet["A1"] = 1
        """,
        """
        sheet.column_dimensions["B"].width = 3
        book.save("out/a.xlsx")
        assert openpyxl.load_workbook("out/a.xlsx").active["A1"].value == 1
        """,
    ),
    "arrays": (
        """
        import numpy as np
        grid = np.arange(6000).reshape(60, 100).copy()
        column, flipped, arrays = grid[:, 3], grid.T[::-1], {"grid": grid}
        gaps = np.arange(10000.0)[::2]
        dates = np.array(["2020-01-02"], "M8[D]")
        fortran = np.asfortranarray([[1, 2], [3, 4]])
        fixed = np.zeros(3); fixed.flags.writeable = False
        odd = [np.array(5), np.zeros((0, 2)), np.array([{}, 1]), np.zeros(2, "i1,U3"), np.int8(2)]
        np.random.seed(1)
        drawn = np.random.RandomState(1).rand()
        generator = np.random.default_rng(2)
        """,
        """
        grid[0, 3] = -1
        assert column[0] == flipped[96, 0] == -1 and arrays["grid"] is grid and column[1] == 103
        assert (gaps == np.arange(0, 10000, 2)).all() and str(dates[0]) == "2020-01-02"
        assert fortran.flags.f_contiguous and fortran.tolist() == [[1, 2], [3, 4]]
        assert not fixed.flags.writeable and gaps.flags.writeable and dates.flags.writeable
        assert [it.tolist() for it in odd] == [5, [], [{}, 1], [(0, ""), (0, "")], 2]
        assert np.random.rand() == drawn and generator.random() == np.random.default_rng(2).random()
        """,
    ),
    "windows and subclasses of arrays": (
        """
        import numpy as np
        line = np.arange(1_000_000.)
        windows = np.lib.stride_tricks.sliding_window_view(line[::2], 100_000)
        everywhere = np.broadcast_to(np.ones(1), (100_000, 100_000))
        class Measured(np.ndarray):
            def __array_finalize__(self, source): self.unit = getattr(source, "unit", None)
        lengths = np.arange(3).view(Measured); lengths.unit = "m"
        np.set_printoptions(precision=2)
        """,
        """
        line[2] = -1
        assert windows[1, 0] == -1 and everywhere[99_999, 5] == 1 and not windows.flags.writeable
        assert lengths[1:].unit == "m" and lengths.tolist() == [0, 1, 2]
        assert str(np.array([1 / 3])) == "[0.33]"
        """,
    ),
    "frames": (
        """
        import pandas as pd
        notes = ["note"]
        def make_frame():
            return pd.DataFrame({"n": [1, 2], "x": [0.5, None], "s": ["a", None],
                "c": pd.Categorical(["u", "v"]), "i": pd.array([1, None], "Int64"),
                "t": pd.to_datetime(["2020-01-01", "2020-01-02"], utc=True), "o": [notes, 1]})
        frame = make_frame()
        frames = [frame, frame.rename(columns=str), frame.set_index(["n", "c"])]
        series, by_kind, first_row = frame["n"], frame.groupby("c"), next(frame.itertuples())
        """,
        """
        assert frames[0] is frame and frame["o"][0] is notes and first_row.s == "a"
        assert frame.to_csv() == make_frame().to_csv() and by_kind["n"].sum().tolist() == [1, 2]
        frame.loc[0, ["n", "i"]] = 9
        assert frames[1]["n"][0] == frames[1]["i"][0] == 1 and frames[2].index[0] == (1, "u")
        assert series.tolist() == [1, 2] and frame["n"][0] == 9
        """,
    ),
}
