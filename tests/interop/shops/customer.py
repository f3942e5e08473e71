"""Shops through the gateway in a real browser, and prints a line for each check.

Usage: customer.py oscar|laravel URL SHOP_URL ADMIN_URL
"""

import os
import shutil
import sys
import time

import requests
from selenium import webdriver
from selenium.common import WebDriverException

kind, url, shop, admin = sys.argv[1:]
failures = []


def open_browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--disable-dev-shm-usage"),
        *("--no-first-run", "--disable-background-networking", "--disable-component-update"),
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    # Chromium's sandbox does not work for root.
    for flag in flags + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def control(verb="orders", argument=""):
    """Gives each order's status, by its number."""
    return requests.get(f"{shop}/control/{verb}?{argument}", timeout=30).json()


def api(path):
    return requests.get(f"{admin}/api/v1{path}", timeout=30).json()["items"]


def timers(verb):
    requests.post(f"{admin}/api/v1/queues/cancel-unpaid/{verb}", json={}, timeout=30)


def expect(what, holds):
    deadline = time.monotonic() + 90
    while time.monotonic() < deadline:
        try:
            if holds():
                return print(f"  ok      {what}")
        except WebDriverException:
            pass  # The page was changing.
        time.sleep(0.1)
    failures.append(what)
    print(f"  FAILED  {what}: {control()} {browser.current_url} {shown()[:300]!r}")


def element(selector):
    return browser.find_element("css selector", selector)


def shown():
    return element("body").text


def send(selector, clicks=1, **fields):
    """Fills in a form, submits it as many times, and waits for the next page."""
    for name, value in fields.items():
        element(f"{selector} [name={name.replace('__', '-')}]").send_keys(value)
    browser.execute_script(
        "window.old = true; for (let n = 0; n < arguments[1]; n++)"
        "setTimeout(() => (arguments[0].querySelector('button').disabled = false,"
        "arguments[0].requestSubmit(arguments[0].querySelector('button'))), n * 500)",
        element(selector),
        clicks,
    )
    deadline = time.monotonic() + 90
    while browser.execute_script("return window.old || document.readyState != 'complete'"):
        assert time.monotonic() < deadline, "no page came"
        time.sleep(0.05)


def replays():
    lines = requests.get(f"{admin}/metrics", timeout=30).text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith("ordergate_replays"))


def statuses():
    return list(control().values())


def preview():
    # After an order that was in doubt, the basket stays locked until the lease lapses.
    for _ in range(60):
        browser.get(f"{url}/catalogue/tea_1/")
        send("#add_to_basket_form")
        if "Sorry" not in shown():
            break
    browser.get(f"{url}/checkout/shipping-address/")
    if "select-address" in browser.page_source:
        send("form:has([name=address_id])")
    else:
        address = dict(line1="1 High St", line4="Leeds", postcode="LS1 1AA")
        send("#new_shipping_address", first_name="Ann", last_name="Lee", **address)
    browser.get(f"{url}/checkout/preview/")


def order(fault, clicks=1):
    preview()
    control("fault", fault)
    send("#place_order_form", clicks)


def oscar():
    browser.get(f"{url}/accounts/login/")
    send("#login_form", login__username="ann@shop.example", login__password="ann")
    order("lose-request")
    expect("a lost first order shows the shop's own page", lambda: "Sorry" in shown())
    expect("it is not found, and is freed", lambda: not api("/requests?state=unknown"))

    order("slow", clicks=2)
    expect("a double click is one order", lambda: len(control()) == 1 and replays() == 1)
    expect("the customer sees its number", lambda: min(control()) in shown())
    browser.get(f"{url}/accounts/profile/")
    expect("and stays logged in", lambda: "ann@shop.example" in shown())
    expect("the dashboard cancels it", lambda: statuses() == ["Cancelled"])

    control("end-staff-sessions")
    order("lose-answer")
    expect("a lost answer is found and cancelled", lambda: statuses() == ["Cancelled"] * 2)
    browser.refresh()
    expect("reloading leads to that order", lambda: max(control()) in browser.current_url)

    order("lose-request")
    browser.get(f"{url}/checkout/preview/")
    send("#place_order_form")
    expect("one more click is refused meanwhile", lambda: "Sorry" in shown())
    expect("an earlier order is not taken for it", lambda: not api("/requests?state=unknown"))
    expect("so there is no further timer", lambda: len(api("/jobs")) == len(control()) == 2)

    timers("pause")
    order("mail")
    expect("Oscar shows an error", lambda: "A problem occurred" in shown())
    expect("its order is found all the same", lambda: len(api("/jobs")) == len(control()) == 3)
    control("pay", max(control()))
    timers("resume")
    expect("a paid order is not cancelled", lambda: len(api("/jobs?state=skipped")) == 1)

    preview()
    browser.execute_script("document.getElementsByName('_ordergate_token')[0].value = 'stale'")
    send("#place_order_form")
    expect("a stale form leads to a fresh one", lambda: element("#place_order_form"))
    expect("and places no order", lambda: statuses()[2:] == ["Being processed"])


def laravel():
    browser.get(f"{url}/checkout")
    send("form")
    expect("a rejected form comes back", lambda: "name is missing" in shown())
    # Any request in between changes the session's cookie.
    browser.execute_script("return fetch('/').then(answer => answer.status)")
    send("form", clicks=2, name="Ann")
    expect("a double click is one order", lambda: len(control()) == 1 and replays() == 1)
    expect("the page that shows once is the customer's", lambda: "order 1001" in shown())
    browser.get(url)
    expect("the customer has the new session", lambda: "Hello, Ann" in shown())
    expect("the order is cancelled", lambda: statuses() == ["Cancelled"])

    timers("pause")
    browser.get(f"{url}/checkout")
    send("form", name="Ann")
    expect("a second order gets its timer", lambda: len(api("/jobs")) == 2)
    control("end-staff-sessions")
    timers("resume")
    expect("and is cancelled in a new staff session", lambda: statuses() == ["Cancelled"] * 2)


with open_browser() as browser:
    {"oscar": oscar, "laravel": laravel}[kind]()
sys.exit(len(failures))
