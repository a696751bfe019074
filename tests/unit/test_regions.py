"""Annotations in a process that is not profiled: they change nothing, and refuse bad arguments all the same."""

import asyncio
import inspect
import pickle
import sys

import pytest
from support.programs import run

import hpcprof


def test_little_is_imported():
    script = """
import sys
import hpcprof
with hpcprof.region("a"):
    hpcprof.region(lambda: hpcprof.mark("b"))()
print({"numpy", "h5py", "asyncio", "hpcprof._collector"} & set(sys.modules))
"""
    assert run(sys.executable, "-c", script).stdout == "set()\n"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: hpcprof.region(b"a"), TypeError, "a region's name must be a str, not bytes"),
        (lambda: hpcprof.region("a", scope="node"), ValueError, "'thread', 'process' or 'task', not 'node'"),
        (lambda: hpcprof.region("a", channel=1), TypeError, "a channel must be a str, not int"),
        (lambda: hpcprof.region("a", "thread"), TypeError, "only the name by position"),
        (lambda: hpcprof.region("a", name="b"), TypeError, "multiple values for argument 'name'"),
        (lambda: hpcprof.region().__enter__(), TypeError, "needs a name"),
        (lambda: hpcprof.region("a")(3), TypeError, "a function or a method, not int"),
        (lambda: hpcprof.region(dict), TypeError, "not the class dict"),
        (lambda: hpcprof.mark(), TypeError, "a mark's name must be a str"),
        (lambda: hpcprof.mark("a", scope="task"), TypeError, "unexpected keyword argument 'scope'"),
        (lambda: hpcprof.disable_channel(None), TypeError, "a channel must be a str"),
        (lambda: hpcprof.regoin, AttributeError, "no attribute 'regoin'"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_methods_keep_their_name_signature_and_binding():
    class Solver:
        @hpcprof.region(channel="solver")
        def step(self, size=1):
            """One step."""
            return self, size

        @hpcprof.region
        @classmethod
        def make(cls):
            return cls()

    solver = Solver.make()
    assert solver.step(size=2) == (solver, 2)
    assert (solver.step.__name__, solver.step.__doc__) == ("step", "One step.")
    assert str(inspect.signature(solver.step)) == "(size=1)"


def test_a_region_can_be_pickled():
    copy = pickle.loads(pickle.dumps(hpcprof.region("a", scope="task", channel="io")))
    assert repr(copy) == "hpcprof.region('a', scope='task', channel='io')"


def test_a_generator_gets_what_is_sent_and_thrown():
    seen = []

    @hpcprof.region
    def echo():
        try:
            seen.append((yield 1))
            yield 2
        except KeyError:
            return "caught"
        finally:
            seen.append("closed")

    assert inspect.isgeneratorfunction(echo)
    generator = echo()
    assert (next(generator), generator.send("sent")) == (1, 2)
    with pytest.raises(StopIteration, match="caught"):
        generator.throw(KeyError())
    generator = echo()
    next(generator)
    generator.close()
    assert seen == ["sent", "closed", "closed"]


def test_an_async_generator_gets_what_is_sent_and_thrown_and_is_closed_once(caplog):
    seen = []

    @hpcprof.region
    async def echo():
        try:
            seen.append((yield 1))
            yield 2
        except KeyError:
            yield "caught"
        finally:
            await asyncio.sleep(0)
            seen.append("closed")

    @hpcprof.region
    async def main(generator):
        return [await anext(generator), await generator.asend("sent"), await generator.athrow(KeyError())]

    assert inspect.isasyncgenfunction(echo) and inspect.iscoroutinefunction(main)
    unfinished = echo()
    assert asyncio.run(main(unfinished)) == [1, 2, "caught"]
    assert seen == ["sent", "closed"]
    assert not caplog.records
