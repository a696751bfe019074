"""Annotations for Python programs. This runs in the application, so it loads only its own small extension."""

from __future__ import annotations

from hpcprof._regions import Region, attach, mark, pause, region, resume, switch_channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from hpcprof._regions import _Scope

__all__ = ["Region", "disable_channel", "enable_channel", "mark", "pause", "region", "resume"]

_switches_to_make: dict[str, bool] = {}
_attached = False


def enable_channel(channel: str) -> None:
    """Records the channel's regions and marks again, on all threads."""
    _switch(channel, True)


def disable_channel(channel: str) -> None:
    """Leaves out the regions that the channel opens from now on, and its marks."""
    _switch(channel, False)


def _switch(channel: str, on: bool) -> None:
    switch_channel(channel, on)
    if not _attached:
        _switches_to_make[channel or "default"] = on


def _attach() -> bool:
    """Looks for the profiler again, for one that was loaded after this module. Says whether it is there."""
    global _attached
    _attached = attach()
    while _attached and _switches_to_make:
        switch_channel(*_switches_to_make.popitem())
    return _attached


def _rebuild(name: str | None, scope: _Scope | None, channel: str | None) -> Region:
    """For pickle."""
    return region(name, scope=scope, channel=channel)


_attach()
