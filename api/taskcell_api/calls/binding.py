"""Gives each call the form, and the type, that suits its client."""

from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from functools import wraps
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from taskcell_api.transport.carriers import AsyncCarrier, BlockingCarrier, each, finish
from taskcell_api.transport.connection import C, Connection

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Calls(Generic[C]):
    def __init__(self, connection: Connection[C]) -> None:
        self._connection = connection


class call(Generic[_P, _T]):
    """Marks a coroutine method."""

    def __init__(self, method: Callable[Concatenate[Any, _P], Coroutine[Any, Any, _T]]) -> None:
        self._method = method

    @overload
    def __get__(self, calls: Calls[BlockingCarrier], owner: type) -> Callable[_P, _T]: ...

    @overload
    def __get__(self, calls: Calls[AsyncCarrier], owner: type) -> Callable[_P, Coroutine[Any, Any, _T]]: ...

    def __get__(self, calls: Calls[Any] | None, owner: type) -> Callable[..., Any]:
        return _bind(self._method, calls, finish)


class stream(Generic[_P, _T]):
    """Marks a method that is an asynchronous generator."""

    def __init__(self, method: Callable[Concatenate[Any, _P], AsyncGenerator[_T, None]]) -> None:
        self._method = method

    @overload
    def __get__(
        self, calls: Calls[BlockingCarrier], owner: type
    ) -> Callable[_P, Generator[_T, None, None]]: ...

    @overload
    def __get__(self, calls: Calls[AsyncCarrier], owner: type) -> Callable[_P, AsyncGenerator[_T, None]]: ...

    def __get__(self, calls: Calls[Any] | None, owner: type) -> Callable[..., Any]:
        return _bind(self._method, calls, each)


def _bind(
    method: Callable[..., Any], calls: Calls[Any] | None, block: Callable[[Any], object]
) -> Callable[..., Any]:
    if calls is None:
        return method
    bound = MethodType(method, calls)
    if not isinstance(calls._connection.carrier, BlockingCarrier):
        return bound
    return wraps(bound)(lambda *arguments, **named: block(bound(*arguments, **named)))
