"""A headless Chromium fixture, controlled through the DevTools protocol over a pipe."""

import json
import os
import shutil
import subprocess
import threading

import pytest

CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--remote-debugging-pipe",
]
TIMEOUT_SECONDS = 120


class Browser:
    """A Chromium process with one tab. It is killed after `TIMEOUT_SECONDS`."""

    def __init__(self, executable, profile_directory):
        flags = [*CHROMIUM_FLAGS, f"--user-data-dir={profile_directory}"] + ["--no-sandbox"] * (
            os.geteuid() == 0
        )
        # Chromium reads commands from file descriptor 3 and writes responses to 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", executable, *flags]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.watchdog = threading.Timer(TIMEOUT_SECONDS, self.process.kill)
        self.watchdog.start()
        self.events, self.buffer, self.session = [], b"", {}
        tab = self.run_command("Target.createTarget", url="about:blank")
        self.session = self.run_command("Target.attachToTarget", **tab, flatten=True)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.run_command(f"{domain}.enable")

    def receive_message(self):
        """Read the next NUL-terminated JSON message, append it to `events`, and return it."""
        while b"\0" not in self.buffer:
            self.buffer += (data := self.process.stdout.read1())
            assert data, "Chromium closed the DevTools pipe"
        message, _, self.buffer = self.buffer.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def send_command(self, method, **params):
        message = {"id": 1, "method": method, "params": params} | self.session
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()

    def run_command(self, method, **params):
        """Send a command, wait for its response, and return the result."""
        self.send_command(method, **params)
        while "id" not in (message := self.receive_message()):
            pass
        return message["result"]

    def get_events(self, *methods):
        """Return the parameters of the received events whose method is in `methods`."""
        return [event["params"] for event in self.events if event.get("method") in methods]

    def load_page(self, path, width=360):
        """Load a local file in a viewport `width` pixels wide. Return its request URLs and console events."""
        size = {"width": width, "height": 700, "deviceScaleFactor": 1}
        self.run_command("Emulation.setDeviceMetricsOverride", **size, mobile=width < 500)
        self.events.clear()
        frame = self.run_command("Page.navigate", url=path.as_uri())
        while not (
            self.get_events("Page.frameNavigated")
            and self.evaluate_script("document.readyState") == "complete"
        ):
            self.run_command("Page.getFrameTree")
        assert "errorText" not in frame
        requests = [event["request"]["url"] for event in self.get_events("Network.requestWillBeSent")]
        return requests, self.get_events(
            "Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown"
        )

    def evaluate_script(self, expression):
        """Return the value of a JavaScript `expression`."""
        response = self.run_command("Runtime.evaluate", expression=expression, returnByValue=True)
        return response["result"]["value"]

    def close(self):
        self.session = {}
        self.send_command("Browser.close")
        self.process.communicate()
        self.watchdog.cancel()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (executable := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    browser = Browser(executable, tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()
