"""Impatient clients, built on zeep and on Stripe's library. Prints what one of them saw.

Usage: clients.py soap11|soap12|stripe URL BACKEND_URL
"""

import sys
import time
import uuid

import requests
import stripe
import zeep

kind, url, backend = sys.argv[1:]


def books():
    return requests.get(f"{backend}/books", timeout=10).json()


def order_by_soap():
    transport = zeep.Transport(operation_timeout=0.5)
    client = zeep.Client(f"{backend}/{kind}?wsdl", transport=transport)
    service = client.create_service(f"{{urn:shop}}{kind.title()}", f"{url}/{kind}")
    ref = f"订单<{uuid.uuid4()}>"
    try:
        service.create(ref, 11)
    except zeep.exceptions.Fault as fault:
        print(fault.message, end=" ")
    try:
        return service.create(ref, 2)
    except requests.Timeout:
        transport.operation_timeout = 30
        return service.create(ref, 2)


def charge_by_stripe():
    client = stripe.StripeClient(
        "sk_test_interop",
        base_addresses={"api": url},
        http_client=stripe.RequestsClient(timeout=2.5),
        max_network_retries=2,
    )
    try:
        return client.v1.charges.create({"amount": 500, "currency": "eur"}).id
    except stripe.StripeError:
        return None


stripe.enable_telemetry = False
book = "charges" if kind == "stripe" else "orders"
before = len(books()[book])
number = charge_by_stripe() if kind == "stripe" else order_by_soap()
deadline = time.monotonic() + (0 if url == backend else 30)
while number not in books()["cancelled"] and time.monotonic() < deadline:
    time.sleep(0.1)
taken, cancelled = len(books()[book]) - before, number in books()["cancelled"]
print(f"taken={taken} success={number is not None} cancelled={cancelled}")
