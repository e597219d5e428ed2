"""The process behind `buckets.FolderBucket`: S3's reads over a folder, with faults.

Each line of standard input is a call of a method of `Store`, in JSON, and gets a line in answer.
"""

import asyncio
import contextlib
import email.utils
import itertools
import json
import os
import random
import re
import socket
import ssl
import struct
import sys
import time
import urllib.parse
from xml.sax.saxutils import escape

from tests.support import bucket_folder

PIECE = 1 << 20
DROP = 32 << 10
# The faults that are an error in answer: its status and code.
ERRORS = {
    "slow_down": (503, "SlowDown"),
    "throttling": (400, "ThrottlingException"),
    "internal": (500, "InternalError"),
    "bad_gateway": (502, "BadGateway"),
    "too_many": (429, "TooManyRequests"),
    "denied": (403, "AccessDenied"),
    "missing": (404, "NoSuchKey"),
    "no_bucket": (404, "NoSuchBucket"),
    "expired": (400, "ExpiredToken"),
    "moved": (301, "PermanentRedirect"),
    "wrong_region": (400, "AuthorizationHeaderMalformed"),
    "skew": (403, "RequestTimeTooSkewed"),
}


class Refusal(Exception):
    def __init__(self, status, code, message="", **details):
        self.status = status
        self.body = document(
            "Error", elements(Code=code, Message=message or code, **details), namespace=""
        )


def elements(**fields):
    return "".join(f"<{name}>{escape(str(value))}</{name}>" for name, value in fields.items())


def document(name, content, namespace=' xmlns="http://s3.amazonaws.com/doc/2006-03-01/"'):
    text = f'<?xml version="1.0" encoding="UTF-8"?>\n<{name}{namespace}>{content}</{name}>'
    return text.encode(errors="surrogateescape")


def byte_range(header, size):
    """The start and stop that a Range header asks for."""
    first, last = re.fullmatch(r"bytes=(\d*)-(\d*)", header).groups()
    if not first:
        start, stop = max(size - int(last), 0), size
    else:
        start, stop = int(first), min(int(last) + 1, size) if last else size
    if start >= stop:
        raise Refusal(416, "InvalidRange", RangeRequested=header, ActualObjectSize=size)
    return start, stop


def botocore_signature(method, target, signed_headers, region, credentials):
    """As S3 does, this decodes the path and the query and signs their canonical spelling."""
    from botocore import auth, awsrequest
    from botocore.credentials import Credentials

    path = urllib.parse.quote(urllib.parse.unquote_to_bytes(target.partition("?")[0]))
    request = awsrequest.AWSRequest(
        method,
        f"http://{signed_headers['host']}{path}",
        signed_headers,
        params=bucket_folder.parse_target(target)[2],
    )
    request.context["timestamp"] = signed_headers["x-amz-date"]
    signer = auth.S3SigV4Auth(Credentials(*credentials), "s3", region)
    text = signer.string_to_sign(request, signer.canonical_request(request))
    return signer.signature(text, request)


class Store:
    def __init__(self, folder, name):
        self.folder, self.name = folder, name
        self.connections, self.pages = itertools.count(), itertools.count()
        self.reset()

    def reset(self):
        self.delay = 0
        self.region = "us-east-1"
        self.keys = None
        self.may_list = True
        self.page_size = 1000
        self.clock_offset = 0
        self.objects = {}
        self.faults = []
        self.log = []
        self.in_flight = 0
        self.released = asyncio.Event()

    def configure(self, **settings):
        for name, value in settings.items():
            getattr(self, name)
            setattr(self, name, value)

    def add_fault(self, seed, **fault):
        self.faults.append({**fault, "random": random.Random(seed), "seen": 0, "struck": 0})

    def heal(self):
        self.faults = []
        self.released.set()
        self.released = asyncio.Event()

    def requests(self, clear):
        log = self.log
        if clear:
            self.log = []
        return log

    def choose_fault(self, entry):
        for fault in self.faults:
            if fault["on"] in (None, entry["operation"]) and re.search(fault["key"], entry["key"]):
                fault["seen"] += 1
                due = fault["seen"] > fault["after"] and fault["struck"] != fault["times"]
                if due and fault["random"].random() < fault["share"]:
                    fault["struck"] += 1
                    return fault
        return {"kind": None}

    def check_signature(self, method, target, headers):
        found = re.fullmatch(
            r"AWS4-HMAC-SHA256 Credential=([^/]+)/\d+/([^/]+)/s3/aws4_request, ?"
            r"SignedHeaders=([^,]+), ?Signature=(\w+)",
            headers.get("authorization", ""),
        )
        if not found:
            raise Refusal(403, "AccessDenied")
        access_key, region, names, signature = found.groups()
        if region != self.region:
            raise self.refusal("wrong_region")
        if access_key not in self.keys:
            raise Refusal(403, "InvalidAccessKeyId", AWSAccessKeyId=access_key)
        key = self.keys[access_key]
        if headers.get("x-amz-security-token") != key.get("token"):
            raise Refusal(400, "InvalidToken")
        if time.time() > key.get("expires", float("inf")):
            raise self.refusal("expired")
        signed = {name: headers.get(name, "") for name in names.split(";")}
        needed = {"host", "x-amz-date", "x-amz-content-sha256"}
        if not needed | {name for name in headers if name.startswith("x-amz-")} <= set(signed):
            raise Refusal(403, "AccessDenied", "There were headers which were not signed")
        credentials = access_key, key["secret"]
        if signature != botocore_signature(method, target, signed, region, credentials):
            raise Refusal(403, "SignatureDoesNotMatch", AWSAccessKeyId=access_key)

    def refusal(self, kind):
        if kind == "wrong_region":
            message = f"the region is wrong; expecting '{self.region}'"
            return Refusal(*ERRORS[kind], message, Region=self.region)
        if kind == "skew":
            now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + self.clock_offset))
            return Refusal(*ERRORS[kind], ServerTime=now, MaxAllowedSkewMilliseconds=900000)
        return Refusal(*ERRORS[kind])

    def describe(self, key):
        """An object's size and ETag, or None."""
        if key in self.objects:
            return len(self.objects[key]) // 2, f'"{hash(self.objects[key]) % 2**64:032x}"'
        status = bucket_folder.object_status(self.folder, key)
        return status and (status.st_size, f'"{bucket_folder.version(status)}"')

    def read(self, key, start, stop):
        """Yields first an empty piece, by when the version is fixed."""
        if key in self.objects:
            yield from (b"", bytes.fromhex(self.objects[key])[start:stop])
            return
        with open(f"{self.folder}/{key}", "rb", buffering=0) as file:
            yield b""
            for at in range(start, stop, PIECE):
                yield os.pread(file.fileno(), min(PIECE, stop - at), at)

    def get(self, key, headers, ignores_range):
        if not (found := self.describe(key)):
            raise self.refusal("missing" if self.may_list else "denied")
        size, etag = found
        if headers.get("if-match", etag).strip('"') != etag.strip('"'):
            raise Refusal(412, "PreconditionFailed", Condition="If-Match")
        fields = {"ETag": etag, "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}
        if headers.get("if-none-match") == etag:
            return 304, fields, 0, ()
        status, start, stop = 200, 0, size
        if "range" in headers and not ignores_range:
            status, (start, stop) = 206, byte_range(headers["range"], size)
            fields["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
        pieces = self.read(key, start, stop)
        next(pieces)
        return status, fields, stop - start, pieces

    def entries(self, prefix, delimiter, after):
        """Keys and common prefixes, each with whether it is the latter."""
        keys = bucket_folder.keys(self.folder, prefix)
        if self.objects:
            extra = (key for key in self.objects if key.startswith(prefix))
            keys = sorted({*keys, *extra}, key=os.fsencode)
        for key in keys:
            cut = key.find(delimiter, len(prefix)) if delimiter else -1
            name = key if cut < 0 else key[: cut + len(delimiter)]
            if name > after:
                after = name
                yield name, cut >= 0

    def list(self, query, empty):
        if not self.may_list:
            raise self.refusal("denied")
        if query.get("list-type") != "2":
            raise Refusal(400, "InvalidArgument", "only ListObjectsV2 is served")
        token, prefix = query.get("continuation-token"), query.get("prefix", "")
        after = query.get("start-after", "")
        if token:
            after = os.fsdecode(bytes.fromhex(token.split("+/=")[1]))
        count = 0 if empty else min(int(query.get("max-keys", 1000)), self.page_size)
        entries = self.entries(prefix, query.get("delimiter"), after)
        page = list(itertools.islice(entries, count))
        truncated = empty or next(entries, None) is not None
        encoded = query.get("encoding-type") == "url"

        def spell(key):
            return urllib.parse.quote_plus(os.fsencode(key), safe="/") if encoded else key

        content = elements(Name=self.name, Prefix=spell(prefix), KeyCount=len(page))
        content += elements(IsTruncated=str(truncated).lower())
        content += elements(EncodingType="url") * encoded
        if truncated:  # S3's tokens are Base64, so they have characters that need encoding.
            last = os.fsencode(page[-1][0] if page else after).hex()
            content += elements(NextContinuationToken=f"{next(self.pages)}+/={last}")
        for key, is_prefix in page:
            if not is_prefix and (found := self.describe(key)):
                fields = elements(Key=spell(key), LastModified="2026-01-01T00:00:00.000Z")
                fields += elements(ETag=found[1], Size=found[0]).replace('"', "&quot;")
                content += f"<Contents>{fields}</Contents>"
        for key, is_prefix in page:
            if is_prefix:
                content += f"<CommonPrefixes>{elements(Prefix=spell(key))}</CommonPrefixes>"
        body = document("ListBucketResult", content)
        return 200, {"Content-Type": "application/xml"}, len(body), [body]

    def answer(self, entry, fault):
        """The status, headers, length and pieces of the body."""
        kind = fault["kind"]
        try:
            if kind in ERRORS:
                raise self.refusal(kind)
            if kind == "answer":
                body = [fault.get("body", "").encode()] * fault.get("repeats", 1)
                return fault["status"], fault.get("headers", {}), sum(map(len, body)), body
            if self.keys is not None:
                self.check_signature(entry["method"], entry["target"], entry["headers"])
            if entry["bucket"] != self.name:
                raise self.refusal("no_bucket")
            if entry["method"] not in ("GET", "HEAD"):
                raise Refusal(405, "MethodNotAllowed")
            if kind == "replace":
                os.replace(fault["source"], f"{self.folder}/{entry['key']}")
            if entry["operation"] == "list":
                return self.list(entry["query"], kind == "empty_page")
            if not entry["key"]:
                return 200, {}, 0, ()
            headers = {**entry["headers"]}
            if kind == "ignore_condition":
                headers.pop("if-match", None)
            return self.get(entry["key"], headers, kind == "ignore_range")
        except Refusal as refusal:
            fields = {"Content-Type": "application/xml", "x-amz-bucket-region": self.region}
            fields["Date"] = email.utils.formatdate(time.time() + self.clock_offset, usegmt=True)
            return refusal.status, fields, len(refusal.body), [refusal.body]

    async def respond(self, entry, reader, writer):
        """Returns whether the connection can take another request."""
        fault = self.choose_fault(entry)
        kind = entry["fault"] = fault["kind"]
        if kind == "hold":
            await self.released.wait()
        if delay := self.delay + (fault.get("seconds", 1) if kind == "slow" else 0):
            await asyncio.sleep(delay)
        if kind == "reset":
            linger = struct.pack("ii", 1, 0)
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            writer.transport.abort()
            return False
        if kind == "silence":
            await reader.read()
            return False
        entry["status"], fields, length, pieces = self.answer(entry, fault)
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        head = f"HTTP/1.1 {entry['status']} S3\r\n{lines}Content-Length: {length}\r\n\r\n".encode()
        breaks = kind in ("cut", "stall")
        left = 0 if entry["method"] == "HEAD" else length // 2 if breaks else length
        if kind == "trickle":
            pieces = (p[at : at + DROP] for p in pieces for at in range(0, len(p), DROP))
        for piece in pieces if left else [b""]:
            piece = piece[:left]
            writer.write(head + piece)
            head, left = b"", left - len(piece)
            entry["sent"] += len(piece)
            if not left:
                break
            await writer.drain()
            if kind == "trickle":
                await asyncio.sleep(0.05)
        if kind == "stall":
            await reader.read()
        return not breaks and not left

    async def serve(self, reader, writer):
        connection = next(self.connections)
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.IncompleteReadError):
            keep = True
            while keep:
                head = await reader.readuntil(b"\r\n\r\n")
                first, *lines = head[:-4].decode("latin-1").split("\r\n")
                method, target, _ = first.split(" ")
                fields = (line.partition(":") for line in lines)
                bucket, key, query = bucket_folder.parse_target(target)
                lists = method == "GET" and not key
                self.in_flight += 1
                entry = {
                    "operation": "list" if lists else method.lower(),
                    "method": method,
                    "target": target,
                    "bucket": bucket,
                    "key": query.get("prefix", "") if lists else key,
                    "query": query,
                    "headers": {name.lower(): value.strip() for name, _, value in fields},
                    "connection": connection,
                    "in_flight": self.in_flight,
                    "status": None,
                    "sent": 0,
                }
                self.log.append(entry)
                try:
                    keep = await self.respond(entry, reader, writer)
                finally:
                    self.in_flight = max(self.in_flight - 1, 0)


async def main(folder, name, *identity):
    store, context = Store(folder, name), None
    if identity:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*identity)
    server = await asyncio.start_server(store.serve, "127.0.0.1", 0, ssl=context, backlog=2048)
    print(server.sockets[0].getsockname()[1], flush=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        method, arguments = json.loads(line)
        print(json.dumps(getattr(store, method)(**arguments)), flush=True)
    os._exit(0)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
