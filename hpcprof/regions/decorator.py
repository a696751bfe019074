"""A region as a decorator. Each wrapper is the same kind of function as the one inside, since frameworks ask."""

from __future__ import annotations

import functools
import inspect
import sys
import types

from hpcprof._regions import Region, region

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
    from typing import Any

    from hpcprof._regions import _Scope

    Function = Callable[..., Any]


def decorate(function: Any, arguments: tuple[str | None, _Scope | None, str | None]) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(decorate(function.__func__, arguments))
    if isinstance(function, type) or not callable(function):
        what = f"the class {function.__name__}" if isinstance(function, type) else type(function).__name__
        raise TypeError(f"a region decorates a function or a method, not {what}")
    name, scope, channel = arguments
    new_region = functools.partial(region, _name_of(function) if name is None else name, scope=scope, channel=channel)
    if inspect.iscoroutinefunction(function):
        wrapper = _around_coroutine(function, new_region)
    elif inspect.isasyncgenfunction(function):
        wrapper = _around_async_generator(function, new_region)
    elif inspect.isgeneratorfunction(function):
        wrapper = _around_generator(function, new_region)
    else:
        wrapper = _around_call(function, new_region())
    return functools.wraps(function)(wrapper)


def _name_of(function: object) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__qualname__", type(function).__qualname__)


def _around_call(function: Function, inside: Region) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with inside:
            return function(*args, **kwargs)

    return wrapper


def _around_coroutine(function: Function, new_region: Callable[[], Region]) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with new_region():
            return await function(*args, **kwargs)

    return wrapper


# A generator's region closes at each yield: held open, it would be charged with the work of the loop that consumes it.
def _around_generator(function: Function, new_region: Callable[[], Region]) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inside, generator = new_region(), function(*args, **kwargs)
        step = generator.send
        passing: list[Any] = [None]  # a list, so that no item is kept alive while this is suspended
        while True:
            try:
                with inside:
                    passing.append(step(passing.pop()))
            except StopIteration as stop:
                return stop.value
            try:
                passing.append((yield passing.pop()))
                step = generator.send
            except BaseException as error:
                step, passing = generator.throw, [error]

    is_awaitable = getattr(getattr(function, "__code__", None), "co_flags", 0) & inspect.CO_ITERABLE_COROUTINE
    return types.coroutine(wrapper) if is_awaitable else wrapper


def _around_async_generator(function: Function, new_region: Callable[[], Region]) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inside, generator = new_region(), function(*args, **kwargs)
        step = _first_step(generator)
        while True:
            try:
                with inside:
                    passing = [await step]
            except StopAsyncIteration:
                return
            try:
                step = generator.asend((yield passing.pop()))
            except BaseException as error:
                step = generator.athrow(error)

    return wrapper


def _first_step(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Keeps the generator from the event loop, which would close it at the same time as its wrapper does."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
