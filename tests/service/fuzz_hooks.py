"""Puts a real model behind each name that Schemathesis makes up, so that it gets past 404."""

import os
from itertools import cycle

import schemathesis
import urllib3
from schemathesis.specs.openapi.checks import negative_data_rejection

from tests.learners.variants import VARIANTS

_http = urllib3.PoolManager(retries=False)
_learners = cycle(VARIANTS.values())
_prepared = {}
"""What each model was set up for. Most cases are refused, which leaves it fit for the next."""


@schemathesis.hook
def before_call(context, case, kwargs):
    if "{name}" not in case.path or case.method.upper() != case.operation.method.upper():
        return
    route = case.path.partition("{name}")[2]
    whole = case.as_transport_kwargs()["url"]
    url = whole.rsplit("/", route.count("/"))[0]
    # The model learns two classes at the size of the request's own features, and waits for its ids.
    body = case.body if isinstance(case.body, dict) else {}
    features, ids = body.get("features") or [[1, 2]], body.get("ids") or [body.get("id")]
    if "features" not in body or (case.path.endswith(("batch", "evaluate")) and isinstance(features, list)):
        features = features[0]
    waits = "feedback" in case.path and "features" not in body and isinstance(ids, list)
    purpose = repr((case.method, whole, features, waits and ids))
    if _prepared.get(url) == purpose:
        return
    _prepared[url] = purpose

    def send(method, verb="", body=None):
        headers = {"Authorization": f"Bearer {os.environ['AFTERLABEL_API_KEY']}"}
        _http.request(method, url + verb, json=body, headers=headers, redirect=False)

    send("DELETE")
    if case.method.upper() == "PUT" and route in ("", "/import"):
        return
    send("PUT", "", {"learner": next(_learners)})
    try:
        send("POST", "/feedback/batch", {"features": [features] * 2, "labels": ["cat", "dog"]})
        if waits:
            send("POST", "/predict/batch", {"features": [features] * len(ids), "ids": ids})
        if "{title}" in route and case.method.upper() != "PUT":
            titled = whole.removeprefix(url).removesuffix("/promote" if route.endswith("/promote") else "")
            send("PUT", titled, {"learner": "perceptron"} if "challengers" in route else {})
    except (TypeError, UnicodeEncodeError):
        pass  # the request is not JSON that could be sent on


@schemathesis.hook
def after_call(context, case, response):
    if response.status_code < 300 and case.method.upper() != "GET" and not case.path.endswith("evaluate"):
        _prepared.clear()


@schemathesis.check
def invalid_data_is_refused_or_skipped(context, response, case):
    if case.path.endswith("feedback/batch") and response.status_code == 200 and response.json()["skipped"]:
        return None
    if response.status_code == 413:  # a refusal too, but not on Schemathesis's list of them
        return None
    return negative_data_rejection(context, response, case)
