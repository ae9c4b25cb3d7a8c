"""The checks that every request passes before it reaches the app."""

import hmac
from collections.abc import Iterable
from urllib.parse import urlencode, urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.utils import redirect
from werkzeug.wrappers import Request, Response

from .address import Address, is_loopback


class Guard:
    """WSGI middleware: the Host check, the token, and the base path."""

    def __init__(self, app: WSGIApplication, address: Address) -> None:
        self._app = app
        self._address = address
        # Browsers share cookies between the ports of a host.
        self._cookie = f"igl-dashboard-{address.port}"

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if (answer := self._intercept(Request(environ))) is not None:
            return answer(environ, start_response)
        # Some proxies strip the base path and some pass it on.
        path, base_path = environ.get("PATH_INFO", "/"), self._address.base_path
        if f"{path}/".startswith(base_path):
            environ["PATH_INFO"] = "/" + path[len(base_path) :]
        return self._app(environ, start_response)

    def _intercept(self, request: Request) -> Response | None:
        if is_loopback(self._address.host) and not self._knows_host(request.headers.get("Host", "")):
            return Response("Unknown host name. Behind a proxy, name it with --allow-host.\n", 403)
        if self._address.token is None:
            return None
        if self._is_token(request.args.get("token", "")):
            return self._move_token_to_cookie(request, self._address.token)
        if self._is_token(request.cookies.get(self._cookie, "")):
            return None
        return Response("Open the address that igl dashboard printed, with its token.\n", 401)

    def _knows_host(self, header: str) -> bool:
        """A foreign name on a loopback request means that a web page has pointed its own name at us."""
        try:
            name = urlsplit(f"//{header}").hostname or ""
        except ValueError:
            return False
        return is_loopback(name) or name in map(str.lower, self._address.allowed_hosts)

    def _is_token(self, offered: str) -> bool:
        return hmac.compare_digest(offered.encode(errors="replace"), (self._address.token or "").encode())

    def _move_token_to_cookie(self, request: Request, token: str) -> Response:
        """Keeps the token out of the address bar, and so out of the links that people share."""
        rest = urlencode([pair for pair in request.args.items(multi=True) if pair[0] != "token"])
        response = redirect(self._address.base_path + (f"?{rest}" if rest else ""))
        response.set_cookie(self._cookie, token, path=self._address.base_path, httponly=True, samesite="Lax")
        return response
