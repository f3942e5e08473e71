"""An ordergate plugin: refuses an order for too many items.

Test: `ordergate plugin build && ordergate test`
"""

import json

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import host
from wit_world.imports.types import (
    Change_SetHeader,
    Denial,
    Request,
    Verdict,
    Verdict_Allow,
    Verdict_Deny,
)


class Guest(exports.Guest):
    def configure(self, config: str) -> None:
        max_qty(config)

    def check(self, request: Request, config: str) -> Verdict:
        qty, most = qty_of(request.body), max_qty(config)
        if qty is None:
            return deny(400, "bad-request", "Send a JSON object with a whole `qty`.")
        if qty > most:
            host.log(host.Level.INFO, f"refused an order for {qty}")
            return deny(422, "too-many", f"Order at most {most}.")
        return Verdict_Allow([Change_SetHeader(("X-Qty", str(qty).encode()))])


def max_qty(config: str) -> int:
    """Reads the `config` of the plugin's table in `ordergate.toml`."""
    settings = json.loads(config)
    most = settings.pop("max_qty", 10)
    if settings:
        raise Err(f"unknown setting `{min(settings)}`")
    if type(most) is not int:
        raise Err("`max_qty` must be a whole number")
    return most


def qty_of(body: bytes) -> int | None:
    try:
        # Not `json.loads(body)`: for some bytes it imports a codec, which a built plugin can't.
        qty = json.loads(body.decode().removeprefix("\ufeff"))["qty"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    return qty if type(qty) is int and qty >= 0 else None


def deny(status: int, code: str, detail: str) -> Verdict:
    return Verdict_Deny(Denial(status, code, detail, page=None))
