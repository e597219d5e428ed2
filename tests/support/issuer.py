"""AWS's services that give out credentials, on one loopback port: STS, container and instance."""

import collections
import datetime
import http.server
import json
import math
import threading
import time
import urllib.parse

from tests.support.bucket_server import elements

# Every secret of these tests has this in it, so that one search finds any leak.
SECRET = "hush"
INSTANCE_TOKEN = f"{SECRET}-imds"
ROLES = "/latest/meta-data/iam/security-credentials/"

Asked = collections.namedtuple("Asked", "method path headers form")


class Issuer(http.server.ThreadingHTTPServer):
    """Each answer has new keys, such as `sts-3`, which `bucket` accepts until they expire."""

    def __init__(self, bucket):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lifetime = 3600
        self.fault = None  # the status, body and headers of every answer
        self.asked = []
        self._bucket = bucket
        self._keys = {}
        self._lock = threading.Lock()
        bucket.configure(keys={})
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def accept(self, name, **more):
        """Makes the bucket accept a key, and returns its secret."""
        secret = f"{SECRET}/secret+{name}"
        with self._lock:
            self._keys[name] = {"secret": secret, **more}
            self._bucket.configure(keys=self._keys)
        return secret

    def issue(self, source, token_name="Token"):
        name = f"{source}-{len(self._keys)}"
        token, expires = f"{SECRET}/token+{name}==", math.ceil(time.time()) + self.lifetime
        end = datetime.datetime.fromtimestamp(expires, datetime.timezone.utc)
        return {
            "AccessKeyId": name,
            "SecretAccessKey": self.accept(name, token=token, expires=expires),
            token_name: token,
            "Expiration": end.strftime("%Y-%m-%dT%H:%M:%SZ"),
        }

    def revoke(self):
        """The bucket takes all keys so far for expired, whatever they said."""
        with self._lock:
            self._keys = {name: {**key, "expires": 0} for name, key in self._keys.items()}
            self._bucket.configure(keys=self._keys)

    def answer(self, asked):
        if asked.method == "POST":
            keys = elements(**self.issue("sts", "SessionToken"))
            result = f"<Credentials>{keys}</Credentials>"
            for part in "Result", "Response":
                tag = f"AssumeRoleWithWebIdentity{part}"
                result = f"<{tag}>\n  {result}\n</{tag}>"
            return 200, result
        if asked.path.startswith("/container"):
            return 200, json.dumps(self.issue("container"))
        if asked.path == "/process":
            return 200, json.dumps({"Version": 1, **self.issue("process", "SessionToken")})
        if (asked.method, asked.path) == ("PUT", "/latest/api/token"):
            has_lifetime = "x-aws-ec2-metadata-token-ttl-seconds" in asked.headers
            return (200, INSTANCE_TOKEN) if has_lifetime else (400, "")
        if asked.headers.get("x-aws-ec2-metadata-token") != INSTANCE_TOKEN:
            return 401, ""
        if asked.path == ROLES:
            return 200, "a+role@1"
        if asked.path == ROLES + "a+role@1":
            return 200, json.dumps({"Code": "Success", **self.issue("instance")})
        return 404, ""


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        asked = Asked(self.command, self.path, self.headers, dict(urllib.parse.parse_qsl(body)))
        self.server.asked.append(asked)
        status, text, *headers = self.server.fault or self.server.answer(asked)
        self.send_response(status)
        for header in ("Content-Length", len(text)), *headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(text.encode())

    do_PUT = do_POST = do_GET

    def log_message(self, *_):
        pass
