"""A real ntfy server for one test."""

import json
import os
import socket
import subprocess
import urllib.request


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def fetch(request):
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)


class Ntfy:
    def __init__(self, test):
        address = f"127.0.0.1:{free_port()}"
        command = [os.environ.get("LAB_NTFY", "ntfy"), "serve", "--listen-http", address]
        environment = {"HOME": test.home, "PATH": os.environ["PATH"]}
        test.addCleanup(test.stop, subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL))
        self.url = f"http://{address}"
        test.until("ntfy", lambda: self.messages(f"{self.url}/any") is not None)

    def messages(self, topic):
        try:
            with fetch(f"{topic}/json?poll=1") as reply:
                return [json.loads(line) for line in reply]
        except OSError:
            return None
