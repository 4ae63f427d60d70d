import json
import os
import subprocess
from pathlib import Path
from urllib.request import Request, urlopen

import pytest
from joinery import Client

ROOT = Path(__file__).resolve().parents[3]
KEY = "admin"
LABELS = {
    "clicked": {"action": "click", "window": "1h", "grace": "0s"},
    "watched": {"action": "watch", "window": "session", "grace": "0s"},
}

PRICE = {
    **{"name": "price", "owner": "team", "entity": "item", "attribute": "price"},
    **{"refresh": "1m", "freshness": {"target": "1h"}},
}


class Joinery:
    """A real server, from the checkout's build."""

    def __init__(self, url):
        self.url = url

    def client(self, key=KEY, **options):
        return Client(self.url, key, **options)

    def call(self, path, method="GET"):
        with urlopen(
            Request(f"{self.url}/v1/{path}", headers={"Authorization": f"Bearer {KEY}"}, method=method)
        ) as reply:
            return json.load(reply)

    def totals(self):
        return self.call("health")["totals"]


@pytest.fixture
def joinery(tmp_path):
    config = {"features": [PRICE], "datasets": [{"name": "feed", "version": 1, "owner": "team", "labels": LABELS}]}
    (tmp_path / "joinery.yaml").write_text(json.dumps(config))
    command = ["node", ROOT / "bin" / "joinery.cjs", "serve", "--port", "0"]
    env = {"PATH": os.environ["PATH"], "JOINERY_ADMIN_KEY": KEY}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield Joinery(server.stdout.readline().split()[-1])
        finally:
            server.kill()
