"""A plugin in Python: refuses orders for the countries in `config = { blocked = ["AQ"] }`."""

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
        blocked_countries(config)

    def check(self, request: Request, config: str) -> Verdict:
        country = country_of(request.body)
        if country is None:
            return deny(400, "bad-request", "Send a JSON object with a two-letter `country`.")
        if country in blocked_countries(config):
            host.log(host.Level.INFO, f"refused an order for {country}")
            return deny(422, "country-blocked", f"We don't ship to {country}.")
        return Verdict_Allow([Change_SetHeader(("X-Country", country.encode()))])


def blocked_countries(config: str) -> set[str]:
    settings = json.loads(config)
    blocked = settings.pop("blocked", None)
    if settings:
        raise Err(f"unknown setting `{min(settings)}`")
    if not isinstance(blocked, list) or not all(isinstance(code, str) for code in blocked):
        raise Err("`blocked` must be a list of country codes")
    return {code.upper() for code in blocked}


def country_of(body: bytes) -> str | None:
    try:
        # Not `json.loads(body)`: for some bytes it imports a codec, which a built plugin can't.
        country = json.loads(body.decode().removeprefix("\ufeff"))["country"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    if isinstance(country, str) and len(country) == 2 and country.isascii() and country.isalpha():
        return country.upper()
    return None


def deny(status: int, code: str, detail: str) -> Verdict:
    return Verdict_Deny(Denial(status, code, detail, page=None))
