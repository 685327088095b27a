"""Who may use the server: known host names, its own page, and holders of the token."""

import base64
import hmac
import ipaddress
import re
from dataclasses import dataclass, field

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from earwitness.errors import UsageError

TOKEN_VARIABLE = "EARWITNESS_TOKEN"
TWILIO_VARIABLE = "EARWITNESS_TWILIO_TOKEN"
TOKEN_PROTOCOL = "bearer."  # and the token in hexadecimal: a browser's WebSocket takes no header
TOKEN = re.compile(r"[!-~]{16,}")
HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:]+))(?::\d*)?")
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
PAGES = ("/", "/docs")
PUBLIC = (*PAGES, "/healthz", "/openapi.json")
PUBLIC_FOLDERS = ("/page/", "/samples/")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Access:
    host: str = "127.0.0.1"
    """The address to listen on."""
    names: tuple[str, ...] = ()
    """Others that clients reach the server by, as through a proxy."""
    token: str | None = field(default=None, repr=False)
    twilio_token: str | None = field(default=None, repr=False)
    """A Twilio account's auth token. A stream that is signed with it needs no other."""

    def __post_init__(self) -> None:
        if self.token is not None and not TOKEN.fullmatch(self.token):
            raise UsageError("the API token needs 16 or more ASCII characters, and no spaces")
        for name in self.host, *self.names:
            if self.token is None and not is_loopback(name):
                raise UsageError(
                    f"{name!r} may be reached from other machines, so it needs an API token: "
                    f"set {TOKEN_VARIABLE}"
                )

    def check(self, request: HTTPConnection) -> None:
        host, path = request.headers.get("host", "").lower(), request.scope["path"]
        if not self._is_ours(host, request):
            raise HTTPException(400, "unknown Host header; serve's --allow-host adds a name")
        follows_link = path in PAGES and request.headers.get("sec-fetch-dest") == "document"
        if _from_another_site(host, request) and not follows_link:
            raise HTTPException(403, "other sites' pages may not use this server")
        is_public = path in PUBLIC or path.startswith(PUBLIC_FOLDERS)
        if self.token and not is_public and not self._is_trusted(host, request):
            message = "send the API token as 'Authorization: Bearer TOKEN'"
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})

    def _is_trusted(self, host: str, request: HTTPConnection) -> bool:
        assert self.token
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        proofs = [(given.strip(), self.token)] if scheme.lower() == "bearer" else []
        if request.scope["type"] == "websocket":
            spelt = TOKEN_PROTOCOL + self.token.encode().hex()
            proofs += [(offered, spelt) for offered in request.scope.get("subprotocols", ())]
            if self.twilio_token and not request.scope["query_string"]:
                signature = request.headers.get("x-twilio-signature", "")
                for end in "", "/":  # Twilio may sign the address with a final slash
                    address = f"wss://{host}{request.scope['path']}{end}".encode()
                    digest = hmac.digest(self.twilio_token.encode(), address, "sha1")
                    proofs.append((signature, base64.b64encode(digest).decode()))
        return any(hmac.compare_digest(ours.encode(), theirs.encode()) for theirs, ours in proofs)

    def _is_ours(self, host: str, request: HTTPConnection) -> bool:
        """Any other name may be one that a site has pointed at this machine (DNS rebinding)."""
        parsed, (reached, _) = HOST.fullmatch(host), request.scope.get("server") or ("", None)
        known = {name.lower() for name in (*LOOPBACK_NAMES, self.host, *self.names, reached)}
        return parsed is not None and (parsed[1] or parsed[2]) in known


def _from_another_site(host: str, request: HTTPConnection) -> bool:
    origin = request.headers.get("origin")
    if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
        return True
    return request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
