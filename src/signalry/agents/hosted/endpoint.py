"""One model on one server: sends it a prompt, with the key that is meant for that server."""

import os
import re
import weakref
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from signalry.agents.hosted.settings import Limits
from signalry.core import SignalryError, needing
from signalry.core.address import Address

Content = str | list[dict[str, Any]]  # of one chat message: text, or parts with images among them

_OPENAI = "https://api.openai.com/v1"
_THIS_MACHINE = re.compile(r"localhost|127(\.\d+){3}|::1")
_PLAIN_HEADERS = ("accept", "content-type", "user-agent")
_FILTERED = ("content_filter", "content_policy_violation", "invalid_prompt")
_SHORTEST_SECRET = 8  # a shorter key, such as "none", may be a word of a reply


class Reply(NamedTuple):
    text: str  # empty if the model gave none
    cut_short: bool = False


class Endpoint:
    def __init__(self, address: Address, limits: Limits) -> None:
        with needing("hosted", "a hosted model"):
            import openai

        self._address, self._limits = address, limits
        self._variable, self._key = find_key(address.url)
        self._client = openai.OpenAI(
            base_url=address.url,
            api_key="unused",  # or it would read OPENAI_API_KEY, whatever the host
            timeout=openai.Timeout(limits.timeout, connect=min(limits.timeout, 10)),
            max_retries=limits.retries,
            # Neither a redirect nor, on this machine, a proxy may lead to another host.
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False, trust_env=not _is_local(address.url)
            ),
        )
        weakref.finalize(self, self._client.close)
        # The client takes more from the environment, such as OPENAI_CUSTOM_HEADERS.
        ambient = () if _is_openais(address.url) else self._client.default_headers
        self._headers: dict[str, Any] = {
            name: openai.omit
            for name in ambient
            if name.lower() not in (*_PLAIN_HEADERS, "authorization")
        }
        self._headers["Authorization"] = f"Bearer {self._key}" if self._key else openai.omit

    def ask(self, content: Content, sampling: dict[str, Any]) -> Reply:
        """Raises SignalryError once the client's retries are spent."""
        import openai

        messages: Any = [{"role": "user", "content": content}]
        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=self._address.model,
                messages=messages,
                extra_headers=self._headers,
                **sampling,
            )
        except openai.APITimeoutError:
            fault = (
                f"gave no reply in {self._limits.timeout:g} seconds; check the server, raise "
                "SIGNALRY_HOSTED_TIMEOUT or lower SIGNALRY_HOSTED_CONCURRENCY"
            )
        except openai.APIConnectionError as error:
            cause = self._shown(error.__cause__ or error)
            fault = f"cannot be reached ({cause}); check the URL, and that the server is running"
        except openai.APIStatusError as error:
            if error.code in _FILTERED:  # it would refuse this one trial however often it was asked
                return Reply("")
            fault = self._refusal(error.status_code, error.body)
        else:
            try:
                return self._reply(response.http_response.json())
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                fault = f"sent no chat completion ({self._shown(response.text)}); check the URL"
        # Raised out here, so that it does not carry the request and its key.
        raise SignalryError(f"the model {self._address.model} at {self._address.url} {fault}")

    def _reply(self, completion: Any) -> Reply:
        if completion["choices"] == []:
            return Reply("")
        choice = completion["choices"][0]
        content = (choice.get("message") or {}).get("content") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        text = self._without_key(content.encode(errors="replace").decode())
        return Reply(text, choice.get("finish_reason") == "length")

    def _refusal(self, status: int, body: object) -> str:
        if status in (401, 403):  # the body is left out, since servers quote parts of the key
            if self._key:
                return f"refused the key in {self._variable} (HTTP {status}); check it"
            return f"needs a key (HTTP {status}); put it in {self._variable}"
        if isinstance(body, dict):
            body = body.get("message") or body.get("detail") or body
        if status == 429:
            mend = "check your quota, or lower SIGNALRY_HOSTED_CONCURRENCY"
        elif status >= 500:
            mend = "check the server and the model's name, or try again later"
        elif status < 400:
            body, mend = "a redirect, which is never followed", "name the server's final URL"
        elif status in (404, 405):
            mend = "check the model's name, and the URL, which usually ends in /v1"
        else:
            mend = "check the model's name and options, and that it takes this many images"
        return f"answered HTTP {status} ({self._shown(body)}); {mend}"

    def _shown(self, said: object) -> str:
        """A server's words as one short line that is safe to print."""
        text = self._without_key(str(said))[:300]
        return " ".join("".join(c if c.isprintable() else " " for c in text).split())

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if len(self._key) >= _SHORTEST_SECRET else text


def find_key(url: str) -> tuple[str, str]:
    """The variable that this server's key is read from, and the key, which may be empty."""
    variable = key_variable(url)
    if variable not in os.environ and (_is_local(url) or _is_openais(url)):
        variable = "OPENAI_API_KEY"
    key = os.environ.get(variable, "").strip()
    if not re.fullmatch(r"[!-~]*", key):
        raise SignalryError(f"{variable} holds a character that no key has; set it again")
    return variable, key


def key_variable(url: str) -> str:
    """The variable that holds the key for this server, and for no other.

    >>> key_variable("https://api.example.com/v1"), key_variable("http://gpu-1:8000/v1")
    ('SIGNALRY_KEY_HTTPS_API_EXAMPLE_COM', 'SIGNALRY_KEY_HTTP_GPU__1_8000')
    """
    scheme, host = urlsplit(url)[:2]
    spelled = re.sub(r"\W", "_", host.replace("_", "___").replace("-", "__"))
    return f"SIGNALRY_KEY_{scheme}_{spelled}".upper()


def _is_local(url: str) -> bool:
    return bool(_THIS_MACHINE.fullmatch(urlsplit(url).hostname or ""))


def _is_openais(url: str) -> bool:
    """Whether this is the server that the OPENAI_ variables are for."""
    meant = os.environ.get("OPENAI_BASE_URL") or _OPENAI
    return urlsplit(url)[:2] == urlsplit(meant.lower())[:2]
