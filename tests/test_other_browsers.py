"""A session on the game page in Firefox and in WebKit, which is Safari's engine.

Playwright drives only its own builds of these, so the system's are driven through WebDriver.
"""

import os
import shutil
import signal
import subprocess
from socket import create_server

import pytest
from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.common.utils import is_connectable
from selenium.webdriver.remote.client_config import ClientConfig
from selenium.webdriver.remote.remote_connection import RemoteConnection
from selenium.webdriver.support.wait import WebDriverWait

from browsing import UNHURRIED
from live_support import AWKWARD, Clock, eventually, listening
from signalry.live import player_routes
from stub_host import stub_served


def installed(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    return found or pytest.skip(f"there is no {names[0]} on PATH")


def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = installed("firefox", "firefox-esr")
    options.add_argument("-headless")
    return [installed("geckodriver")], options


def webkit():
    return [installed("xvfb-run"), "-a", installed("WebKitWebDriver")], webdriver.WebKitGTKOptions()


@pytest.fixture(params=[firefox, webkit])
def driver(request, tmp_path):
    command, options = request.param()
    with create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = os.environ | {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [*command, f"--port={port}"], env=environment, start_new_session=True
    ) as process:
        try:
            eventually(lambda: process.poll() is not None or is_connectable(port, "127.0.0.1"))
            connection = RemoteConnection(client_config=ClientConfig(f"http://127.0.0.1:{port}"))
            with webdriver.Remote(connection, options=options) as driver:
                yield driver
        finally:
            os.killpg(process.pid, signal.SIGTERM)


def test_a_session_in_both_roles_outlives_a_reload(driver, tmp_path, monkeypatch):
    def shown(selector, text=""):
        def found(_):
            nodes = driver.find_elements("css selector", selector)
            return next((node for node in nodes if text in node.text), None)

        return WebDriverWait(driver, 60, 0.1, [StaleElementReferenceException]).until(found)

    def keys(text):
        webdriver.ActionChains(driver).send_keys(text).perform()

    def ready(heading):
        return shown("#screen:enabled h1", heading)

    monkeypatch.setitem(player_routes.REQUESTS, "burst", 10_000)  # a still clock refills nothing
    live = {"trials": 2, "attention_checks": 0, "test_share": 0} | UNHURRIED
    with (
        stub_served(tmp_path, 20, many_picks=True, **live) as served,
        listening(served, Clock()) as link,
    ):
        driver.get(f"{link}/?PROLIFIC_PID=worker")
        shown("button:enabled", "I agree").click()
        ready("How to play")
        keys(Keys.ENTER)
        ready("Practice")
        keys(" ".join(filter(str.isdigit, shown(".prompt p").text)) + Keys.ENTER)
        for _ in range(2):
            shown("button:enabled", "Continue").click()
            speaks = "speak" in ready("Your ").text
            if speaks:
                keys(AWKWARD[0])
            else:
                shown(".tile", "12").click()
                keys("3")
            driver.refresh()
            ready("Your ")
            if not speaks:
                tile = shown(".tile[aria-pressed=true]", "✓")
                assert tile.rect["height"] == pytest.approx(tile.rect["width"], abs=1)
                assert shown(".tile img").get_property("naturalWidth") > 0
            keys(Keys.ENTER)
            ready("judged")
        shown("button:enabled", "Continue").click()
        [player] = served.store.players()
        assert shown(".code").text == player.code
        assert served.store.trials(purpose="practice")[0].outcome == "success"
        [said], [heard] = (served.store.trials(role=role) for role in ("listener", "speaker"))
    assert (player.participant, said.message, heard.picks) == ("worker", AWKWARD[0], [2, 11])
