"""Where the dashboard listens, and who may talk to it there."""

import ipaddress
import os
import re
import secrets
import socket
from collections.abc import Sequence
from dataclasses import dataclass

from igl_dist.errors import InputError

LOOPBACK = "127.0.0.1"
USUAL_PORTS = range(8050, 8060)
TOKEN_VARIABLE = "IGL_DASHBOARD_TOKEN"
TOKEN_PATTERN = re.compile(r"[A-Za-z0-9_-]{16,256}")
SEGMENT_PATTERN = re.compile(r"(?!\.+$)[A-Za-z0-9._~@+-]+")


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    base_path: str = "/"  # begins and ends with a slash
    token: str | None = None
    allowed_hosts: Sequence[str] = ()

    @property
    def url(self) -> str:
        host = socket.gethostname() if ipaddress.ip_address(self.host).is_unspecified else self.host
        host = f"[{host}]" if ":" in host else host
        return f"http://{host}:{self.port}{self.base_path}" + (f"?token={self.token}" if self.token else "")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def listen(
    host: str = LOOPBACK, port: int | None = None, base_path: str = "/", allowed_hosts: Sequence[str] = ()
) -> tuple[socket.socket, Address]:
    """Binds the port, or with None the first usual one that is free. Off loopback there is always a token."""
    base_path = _normalised(base_path)
    token = os.environ.get(TOKEN_VARIABLE) or None
    if token and not TOKEN_PATTERN.fullmatch(token):
        raise InputError(f"{TOKEN_VARIABLE} must be 16 to 256 letters, digits, dashes or underscores")
    listener = _bind(host, [*USUAL_PORTS, 0] if port is None else [port])
    bound_host, bound_port = listener.getsockname()[:2]
    if token is None and not is_loopback(bound_host):
        token = secrets.token_urlsafe(24)
    return listener, Address(bound_host, bound_port, base_path, token, tuple(allowed_hosts))


def _bind(host: str, ports: Sequence[int]) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for port in ports:
        try:
            return socket.create_server((host, port), family=family)
        except (OSError, OverflowError, TypeError) as error:
            reason = getattr(error, "strerror", None) or str(error)
    raise InputError(f"cannot listen on {host} port {ports[0]}: {reason.split(' (while')[0]}")


def _normalised(base_path: str) -> str:
    segments = [segment for segment in base_path.split("/") if segment]
    if not all(SEGMENT_PATTERN.fullmatch(segment) for segment in segments):
        raise InputError(f"the base path {base_path!r} must be a plain URL path, such as /proxy/8050/")
    return "/" + "".join(f"{segment}/" for segment in segments)
