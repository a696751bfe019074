"""The addresses of this node's network interfaces."""

import ctypes
import ipaddress
import os
import socket

_IFF_UP = 0x1
_IFF_RUNNING = 0x40
# Where the address lies in each family's sockaddr, and its length.
_LAYOUTS: dict[int, tuple[int, int]] = {socket.AF_INET: (4, 4), socket.AF_INET6: (8, 16)}


class _Entry(ctypes.Structure):
    """The leading fields of `struct ifaddrs`."""

    _fields_ = (
        ("next", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        ("flags", ctypes.c_uint),
        ("address", ctypes.c_void_p),
    )


def local_addresses(interface: str | None) -> list[str]:
    """Those of `interface`, or of every interface that is up. IPv4 comes before IPv6, and loopback last."""
    libc = ctypes.CDLL(None, use_errno=True)
    head = ctypes.c_void_p()
    if libc.getifaddrs(ctypes.byref(head)):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    found = []
    try:
        position = head.value
        while position:
            entry = _Entry.from_address(position)
            position = entry.next
            live = entry.flags & _IFF_UP and entry.flags & _IFF_RUNNING
            if not (live and entry.address) or interface not in (None, os.fsdecode(entry.name)):
                continue
            if layout := _LAYOUTS.get(ctypes.c_ushort.from_address(entry.address).value):
                address = ipaddress.ip_address(ctypes.string_at(entry.address + layout[0], layout[1]))
                # An IPv6 link-local address means nothing without the index of the sender's own interface.
                if not (address.version == 6 and address.is_link_local):
                    found.append(address)
    finally:
        libc.freeifaddrs(head)
    return [str(address) for address in sorted(dict.fromkeys(found), key=lambda a: (a.is_loopback, a.version))]


def family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET
