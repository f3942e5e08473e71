"""Two slow backends that take an order twice if asked twice: SOAP, and an imitation of Stripe."""

import json
import time
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIServer, make_server

from spyne import Application, Fault, Integer, ServiceBase, Unicode, rpc
from spyne.protocol.soap import Soap11, Soap12
from spyne.server.wsgi import WsgiApplication

books = {"orders": [], "cancelled": [], "charges": []}


class Orders(ServiceBase):
    @rpc(Unicode, Integer, _returns=Unicode)
    def create(ctx, ref, qty):
        if qty > 10:
            raise Fault("Client.OutOfStock", "There are only 10.")
        books["orders"].append(ref)
        number = f"N&{len(books['orders'])}"
        time.sleep(1.5)
        return number

    @rpc(Unicode)
    def cancel(ctx, no):
        books["cancelled"].append(no)


def soap(protocol):
    return WsgiApplication(
        Application(
            [Orders],
            "urn:shop",
            name=protocol.__name__,
            in_protocol=protocol(validator="lxml"),
            out_protocol=protocol(),
        )
    )


def charge(environ, start):
    number = f"ch_{len(books['charges']) + 1}"
    books["charges"].append(number)
    time.sleep(5)
    return as_json(start, {"id": number, "object": "charge", "status": "succeeded"})


def cancel_charge(environ, start):
    books["cancelled"].append(environ["QUERY_STRING"])
    return as_json(start, {})


def as_json(start, value):
    start("200 OK", [("Content-Type", "application/json")])
    return [json.dumps(value).encode()]


APPS = {
    "/soap11": soap(Soap11),
    "/soap12": soap(Soap12),
    "/v1/charges": charge,
    "/cancel-charge": cancel_charge,
    "/books": lambda environ, start: as_json(start, books),
}


class Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


server = make_server("127.0.0.1", 0, lambda env, start: APPS[env["PATH_INFO"]](env, start), Server)
print(f"listening on 127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
