"""A real S3 server, SeaweedFS, on loopback and with made-up keys."""

import json
import os
import shutil
import signal
from contextlib import ExitStack

import obstore

from tests.support.outside import needs
from tests.support.services import free_port, serving, wait_for

KEY, SECRET = "madeupkey", "made-up-secret-9c41"


class S3:
    """It keeps its files and its port when it is stopped and started again."""

    def __init__(self, folder):
        self._folder, self._stack = folder, ExitStack()
        parts = [
            f"{part}.port{kind}"
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        ]
        ports = set()
        while len(ports) < len(parts):
            ports.add(free_port())
        self._ports = dict(zip(parts, ports, strict=True))
        actions = ["Admin", "Read", "Write", "List"]
        keys = [{"accessKey": KEY, "secretKey": SECRET}]
        users = {"identities": [{"name": "test", "credentials": keys, "actions": actions}]}
        (folder / "users.json").write_text(json.dumps(users))
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
        }
        self.client = obstore.store.S3Store(
            "bucket",
            endpoint=self.environment["AWS_ENDPOINT_URL"],
            access_key_id=KEY,
            secret_access_key=SECRET,
            region="us-east-1",
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )

    def start(self):
        command = [
            *(needs(shutil.which("weed"), "SeaweedFS's weed on PATH"), "server", "-s3", "-dir=."),
            *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0"),
            *(
                "-master.telemetry=false",
                "-master.electionTimeout=1s",
                "-master.volumeSizeLimitMB=64",
            ),
            *("-s3.config=users.json", "-volume.max=20", "-volume.preStopSeconds=0"),
            *(f"-{name}={port}" for name, port in self._ports.items()),
        ]
        plain = {"PATH": os.environ["PATH"], "HOME": str(self._folder)}
        options = {"cwd": self._folder, "env": plain}
        self._stack.enter_context(serving(command, self._folder / "log", signal.SIGKILL, **options))
        wait_for(self._works)

    def _works(self):
        try:
            self.client.put("alive", b"yes")  # which also makes the bucket
            return self.read("alive") == b"yes"
        except (obstore.exceptions.BaseError, FileNotFoundError):
            return False

    def stop(self):
        self._stack.close()

    def read(self, name):
        return bytes(self.client.get(name).bytes())

    def listed(self, prefix):
        found = self.client.list(prefix).collect()
        return {each["path"].removeprefix(f"{prefix}/"): each for each in found}
