"""A person who signs in and approves on whatever pages a provider shows."""

import re
from urllib.parse import urljoin

import httpx

from tests.support.home import query_of
from tests.support.provider import SECRETS

_ANSWERS = {"login": "account", "password": "anything", "action": "approve"}


def consent(link, *origins):
    """Returns the first address outside `origins`, or that of the page which says it is done."""
    with httpx.Client(trust_env=False, timeout=60) as browser:
        reply = browser.get(link)
        for _ in range(20):
            if reply.is_redirect:
                target = urljoin(str(reply.url), reply.headers["location"])
                if not target.startswith(tuple(f"{origin}/" for origin in origins)):
                    assert "code" in query_of(target), target
                    SECRETS.add(query_of(target)["code"])
                    return target
                reply = browser.get(target)
            elif form := re.search(r'<form[^>]*action="([^"]*)"', reply.text):
                fields = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', reply.text))
                reply = browser.post(urljoin(str(reply.url), form[1]), data=fields | _ANSWERS)
            else:
                assert "Success" in reply.text, reply.text
                return str(reply.url)
    raise AssertionError("the consent pages never ended")
