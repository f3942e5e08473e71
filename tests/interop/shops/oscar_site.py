"""An unchanged django-oscar with one product, and beside it a control page that causes faults."""

import json
import socket
import time
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIServer, make_server

import django
import oscar
from django.conf import settings
from django.core.mail.backends.base import BaseEmailBackend
from oscar import defaults

faults = []


class Mail(BaseEmailBackend):
    def send_messages(self, messages):
        if faults[:1] == ["mail"]:
            faults.clear()
            raise OSError("the mail server is down")
        return len(messages)


CONTEXT = [
    "django.template.context_processors.request",
    "django.contrib.auth.context_processors.auth",
    "django.contrib.messages.context_processors.messages",
    "oscar.apps.search.context_processors.search_form",
    "oscar.apps.checkout.context_processors.checkout",
    "oscar.core.context_processors.metadata",
]
settings.configure(
    **{name: value for name, value in vars(defaults).items() if name.isupper()}
    | dict(
        SECRET_KEY="interop",
        ALLOWED_HOSTS=["127.0.0.1"],
        SITE_ID=1,
        ROOT_URLCONF=__name__,
        STATIC_URL="/static/",
        MEDIA_ROOT="media",
        MEDIA_URL="/media/",
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "oscar.sqlite"}},
        INSTALLED_APPS=[*oscar.INSTALLED_APPS, "sorl.thumbnail"],
        MIDDLEWARE=[
            "django.middleware.gzip.GZipMiddleware",
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.middleware.csrf.CsrfViewMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
            "django.contrib.messages.middleware.MessageMiddleware",
            "oscar.apps.basket.middleware.BasketMiddleware",
        ],
        TEMPLATES=[
            {
                "BACKEND": "django.template.backends.django.DjangoTemplates",
                "APP_DIRS": True,
                "OPTIONS": {"context_processors": CONTEXT},
            }
        ],
        AUTHENTICATION_BACKENDS=["oscar.apps.customer.auth_backends.EmailBackend"],
        EMAIL_BACKEND=f"{__name__}.Mail",
        HAYSTACK_CONNECTIONS={
            "default": {"ENGINE": "haystack.backends.simple_backend.SimpleEngine"}
        },
        OSCAR_GOOGLE_ANALYTICS_ID="G-0",
        OSCAR_INITIAL_ORDER_STATUS="Pending",
        OSCAR_ORDER_STATUS_PIPELINE={
            "Pending": ("Being processed", "Cancelled"),
            "Being processed": ("Complete", "Cancelled"),
            "Complete": (),
            "Cancelled": (),
        },
    )
)
django.setup()

# These need the settings.
from django.apps import apps  # noqa: E402
from django.contrib.staticfiles.handlers import StaticFilesHandler  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.core.wsgi import get_wsgi_application  # noqa: E402
from django.urls import include, path  # noqa: E402
from oscar.test.factories import create_product  # noqa: E402

urlpatterns = [
    path("i18n/", include("django.conf.urls.i18n")),
    path("", include(apps.get_app_config("oscar").urls[0])),
]
shop = StaticFilesHandler(get_wsgi_application())
orders, users = apps.get_model("order.Order").objects, apps.get_model("auth.User").objects


def control(verb, argument):
    if verb == "fault":
        faults.append(argument)
    elif verb == "pay":
        orders.get(number=argument).set_status("Being processed")
    elif verb == "end-staff-sessions":
        for session in apps.get_model("sessions.Session").objects.all():
            if session.get_decoded().get("_auth_user_id") == str(staff.pk):
                session.delete()
    return dict(orders.order_by("number").values_list("number", "status"))


def site(environ, start):
    if environ["PATH_INFO"].startswith("/control/"):
        start("200 OK", [("Content-Type", "application/json")])
        return [json.dumps(control(environ["PATH_INFO"][9:], environ["QUERY_STRING"])).encode()]
    is_order = (environ["REQUEST_METHOD"], environ["PATH_INFO"]) == ("POST", "/checkout/preview/")
    fault = faults.pop() if is_order and faults and faults != ["mail"] else None
    answer = [] if fault == "lose-request" else shop(environ, start)
    if fault == "slow":
        time.sleep(1.5)
    elif fault:
        file = environ["wsgi.input"].fileno()
        with socket.fromfd(file, socket.AF_INET, socket.SOCK_STREAM) as it:
            it.shutdown(socket.SHUT_RDWR)
    return answer


class Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


call_command("migrate", verbosity=0)
apps.get_model("address.Country").objects.create(
    iso_3166_1_a2="GB", printable_name="United Kingdom", is_shipping_country=True
)
create_product(title="Tea", price=12, num_in_stock=1000)
staff = users.create_superuser("staff", "staff@shop.example", "s{t}aff")
users.create_user("ann", "ann@shop.example", "ann")
server = make_server("127.0.0.1", 0, site, Server)
print(f"listening on 127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
