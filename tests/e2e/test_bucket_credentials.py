"""Where a bucket's settings and credentials come from, beside botocore, and their renewal."""

import json
import os
import re
import select
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import botocore.session
import grpc
import numpy as np
import pytest

from tests.support import stock
from tests.support.buckets import FolderBucket
from tests.support.issuer import SECRET, Issuer
from tests.support.processes import Server, environment, failed_start, wait_until

X = np.arange(12, dtype=np.int32)
ROLE = "arn:aws:iam::123456789012:role/reader"
INSTANCE = "--s3-instance-credentials"


class Machine:
    """A home folder and variables, in which every address is one of the test's own servers."""

    def __init__(self, home, bucket, issuer):
        self.home, self.bucket, self.issuer = home, bucket, issuer
        self.flags = []
        self.env = {
            "HOME": str(home),
            "AWS_CONFIG_FILE": None,
            "AWS_SHARED_CREDENTIALS_FILE": None,
            "AWS_ENDPOINT_URL": bucket.endpoint,
            "AWS_ENDPOINT_URL_STS": issuer.url,
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": issuer.url,
            "BOTO_CONFIG": os.devnull,
            "no_proxy": "127.0.0.1,localhost",
        }
        (home / ".aws").mkdir()
        self.token_file = home / "token"
        self.token_file.write_text(f"{SECRET}.first+/=")

    def write(self, file, text):
        draft = self.home / "draft"
        draft.write_bytes(text if isinstance(text, bytes) else text.encode())
        draft.replace(self.home / ".aws" / file)

    def add(self, file, lines):
        path = self.home / ".aws" / file
        self.write(file, (path.read_text() if path.exists() else "[default]\n") + lines + "\n")

    def keys(self, name, **more):
        secret = self.issuer.accept(name, **more)
        return f"aws_access_key_id = {name}\naws_secret_access_key = {secret}\n"

    def set_up(self, source):
        url = self.issuer.url
        if source == "environment":
            token = f"{SECRET}-session"
            secret = self.issuer.accept(source, token=token)
            self.env.update(
                AWS_ACCESS_KEY_ID=source, AWS_SECRET_ACCESS_KEY=secret, AWS_SESSION_TOKEN=token
            )
        elif source == "sts":
            self.env.update(AWS_WEB_IDENTITY_TOKEN_FILE=str(self.token_file), AWS_ROLE_ARN=ROLE)
        elif source == "process":
            script = (
                "import http.client as h; "
                f"c = h.HTTPConnection('127.0.0.1', {self.issuer.server_port}); "
                "c.request('GET', '/process'); print(c.getresponse().read().decode())"
            )
            self.add(
                "config", "credential_process = " + shlex.join([sys.executable, "-Sc", script])
            )
        elif source == "container":
            self.env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = f"{url}/container?id={SECRET}"
            self.env["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"] = str(self.token_file)
        elif source == "instance":
            self.flags.append(INSTANCE)
        else:
            self.add(source, self.keys(source))

    def server(self):
        return Server("--data-root", self.bucket.url(), *self.flags, env=self.env)

    def refusal(self):
        said = failed_start("--data-root", self.bucket.url(), *self.flags, env=self.env)
        assert SECRET not in said
        return said

    def last_signer(self):
        """The source of the key, and the region."""
        header = self.bucket.requests()[-1].headers["authorization"]
        return re.search(r"Credential=([a-z]+)[^/]*/\d+/([^/]+)/", header).groups()

    def ours(self):
        with self.server() as server:
            read(stock.connect(server.address))
            assert_no_secret_in(server)
        return self.last_signer()

    def botocores(self):
        with mock.patch.dict(os.environ, environment(**self.env), clear=True):
            session = botocore.session.Session()
            session.register_component("data_loader", LOADER)
            session.create_client("s3").head_object(Bucket=self.bucket.name, Key="x.npy")
        return self.last_signer()


# Shared, since it takes long to parse the services' descriptions.
LOADER = botocore.session.Session().get_component("data_loader")


def read(stub):
    stock.assert_same(stock.to_array(stock.transform(stub, {"path": "x.npy"})), X)


def assert_no_secret_in(server):
    assert SECRET not in server.log() + server.metrics_text()


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    folder = tmp_path_factory.mktemp("signed")
    np.save(folder / "x.npy", X)
    with FolderBucket(folder) as running:
        yield running


@pytest.fixture
def machine(bucket, tmp_path):
    bucket.reset()
    with Issuer(bucket) as issuer:
        yield Machine(tmp_path, bucket, issuer)


ORDER = ["environment", "sts", "credentials", "process", "config", "container", "instance"]


@pytest.mark.parametrize("first", ORDER)
def test_the_first_source_counts_as_for_botocore(machine, first):
    for source in ORDER[ORDER.index(first) :]:
        machine.set_up(source)
    assert machine.ours() == machine.botocores() == (first, "us-east-1")


@pytest.mark.parametrize("source", ["sts", "container"])
def test_services_are_asked_what_botocore_asks(machine, source):
    machine.add("config", f"role_arn = {ROLE}\nweb_identity_token_file = {machine.token_file}")
    machine.add("config", "role_session_name = a=b@c")
    if source == "container":
        machine.write("config", "")
        machine.set_up(source)
        machine.env["AWS_CONTAINER_AUTHORIZATION_TOKEN"] = "the file counts first"
    assert machine.ours() == machine.botocores()
    ours, theirs = (
        (a.method, a.path, a.form, a.headers["authorization"]) for a in machine.issuer.asked
    )
    assert ours == theirs


PROFILES = {
    "named": (
        "[profile ml]\n{region}\n[default]\nregion = no-1",
        "[ml]\n{keys}\n[default]\n{other}",
    ),
    "quoted": ('[profile  "ml"] ; ours\n{region}\n{keys}\n[ml]\n{other}', ""),
    "credentials over config": ("[profile ml]\nregion = no-1\n{other}", "[ml]\n{region}\n{keys}"),
    "capitals and colons": ("[profile ml]\nRegion: eu-west-1", "# keys\n\n[ml]\n; mine\n{keys}"),
    "nested": ("[profile ml]\ns3 =\n  region = no-1\n\n  a = b\n{region}\n{keys}", ""),
    "common": ("[DEFAULT]\n{region}\n[profile ml]\n{keys}", ""),
    "another is odd": ("[profile x]\na = b\n  c\n[profile ml]\n{region}\n{keys}", ""),
}


@pytest.mark.parametrize("name", PROFILES)
def test_profiles_are_read_as_botocore_reads_them(machine, name):
    machine.bucket.configure(region="eu-west-1")
    machine.env["AWS_PROFILE"] = "ml"
    parts = {"keys": machine.keys("ours"), "other": machine.keys("other")}
    for file, text in zip(("config", "credentials"), PROFILES[name], strict=True):
        machine.write(file, text.format(region="region = eu-west-1", **parts))
    assert machine.ours() == machine.botocores() == ("ours", "eu-west-1")


@pytest.mark.parametrize(("start", "end"), [("\ufeff", "\r\n"), ("", "\r"), ("\t", " \n\t")])
def test_a_profile_may_come_from_any_editor(machine, start, end):
    machine.write("credentials", start + ("[default]\n" + machine.keys("ours")).replace("\n", end))
    assert machine.ours()[0] == "ours"


@pytest.mark.parametrize("first", range(4))
def test_the_first_endpoint_counts_as_for_botocore(machine, first):
    machine.set_up("environment")
    urls = [None] * first + [machine.bucket.endpoint + "/"] + [machine.issuer.url] * (3 - first)
    machine.env.update(AWS_ENDPOINT_URL_S3=urls[0], AWS_ENDPOINT_URL=urls[1])
    machine.add("config", f"endpoint_url = {urls[3]}")
    if urls[2]:
        machine.add("config", f"services = own\n[services own]\ns3 =\n  endpoint_url = {urls[2]}")
    assert machine.ours() == machine.botocores()
    assert not machine.issuer.asked


def test_keys_may_end_with_the_line_break_of_a_secret_file(machine):
    machine.set_up("environment")
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN":
        machine.env[name] += "\n"
    assert machine.ours()[0] == "environment"


def test_the_instance_is_asked_only_with_the_flag(machine):
    assert INSTANCE in machine.refusal()
    machine.flags.append(INSTANCE)
    machine.env["AWS_EC2_METADATA_DISABLED"] = "true"
    assert "AWS_EC2_METADATA_DISABLED is true" in machine.refusal()
    assert not machine.issuer.asked


def test_anonymous_requests_carry_nothing(machine):
    for source in ORDER[:-1]:
        machine.set_up(source)
    machine.flags.append("--s3-anonymous")
    machine.bucket.configure(keys=None)
    with machine.server() as server:
        read(stock.connect(server.address))
    names = {name for request in machine.bucket.requests() for name in request.headers}
    assert not names & {"authorization", "x-amz-security-token"}
    assert not machine.issuer.asked


def printing(**fields):
    answer = {"Version": 1, "AccessKeyId": "a", "SecretAccessKey": SECRET, **fields}
    return "credential_process = " + shlex.join(["echo", json.dumps(answer)])


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("sso_session = a\nsso_role_name = b", "uses SSO.*aws configure export-credentials"),
        (f"role_arn = {ROLE}\nsource_profile = a", "uses role_arn.*export-credentials"),
        ("login_session = a", "uses login_session"),
        ("web_identity_token_file = /absent", "needs AWS_ROLE_ARN"),
        (f"web_identity_token_file = /absent\nrole_arn = {ROLE}", "/absent.*No such file"),
        ("aws_access_key_id = a", "aws_secret_access_key is missing"),
        (f"aws_access_key = a\naws_secret_access_key = {SECRET}", "aws_access_key_id is missing"),
        (f'aws_access_key_id = "a"\naws_secret_access_key = {SECRET}', "no quotes"),
        (f"region = a\n aws_secret_access_key = {SECRET}", "line 3 of .*config.* is indented"),
        (f"aws_secret_access_key {SECRET}", "line 2 of .* is neither"),
        ("region = a\nregion = b", "line 3 of .* repeats a setting"),
        ("region = eu-west-1 # Ireland", "region of the profile .* no quotes or comment"),
        ("services = absent", r"no \[services NAME\]"),
        (f"credential_process = absent-program {SECRET}", "absent-program.* cannot be started"),
        (f"credential_process = KEY={SECRET} true", "no shell"),
        (f"credential_process = echo '{SECRET}", "quote that is not closed"),
        (f"credential_process = sh -c 'echo {SECRET}; echo {SECRET} >&2; exit 3'", "status 3"),
        (f"credential_process = echo {SECRET}", "one JSON object"),
        (f"credential_process = yes {SECRET}", "more than 1 MiB"),
        (printing(Version=2), "Version"),
        (printing(AccessKeyId=None), "no AccessKeyId"),
        (printing(SessionToken=f"{SECRET}\r\nx: y"), "session token must be one word"),
        (printing(Expiration=5), "Expiration .* not a string"),
        (printing(Expiration=SECRET), "expiration must be a time"),
        (printing(Expiration="2001-02-03T05:05:06.5+01:00"), "expired at 2001-02-03T04:05:06Z"),
    ],
)
def test_a_wrong_profile_is_named_and_not_passed_over(machine, lines, words):
    machine.set_up("container")
    machine.add("config", lines)
    assert re.search(words, machine.refusal())
    assert not machine.issuer.asked
    assert not machine.bucket.requests()


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("AWS_PROFILE", "absent", "AWS_PROFILE is .*absent"),
        ("AWS_ACCESS_KEY_ID", "a", "AWS_SECRET_ACCESS_KEY is not"),
        ("AWS_ENDPOINT_URL", "127.0.0.1:{port}", "AWS_ENDPOINT_URL: it must be a URL"),
        ("AWS_ENDPOINT_URL_S3", f"http://a:{SECRET}@127.0.0.1:{{port}}", "no user, password"),
    ],
)
def test_a_wrong_variable_is_named_and_not_passed_over(machine, name, value, words):
    machine.set_up("container")
    machine.env[name] = value.format(port=machine.bucket.port)
    assert re.search(words, machine.refusal())


@pytest.mark.parametrize("source", ["sts", "container", "instance"])
def test_a_service_is_neither_quoted_nor_followed(machine, source):
    machine.set_up(source)
    error = f"<Error><Code>InvalidIdentityToken</Code><Message>{SECRET}</Message></Error>"
    machine.issuer.fault = 400, f"<ErrorResponse>{error}</ErrorResponse>"
    assert f"{machine.issuer.url} answered HTTP 400 InvalidIdentityToken" in machine.refusal()
    machine.issuer.fault = 307, "", ("Location", machine.bucket.endpoint)
    assert "HTTP 307" in machine.refusal()
    machine.issuer.fault = 200, f"{{{SECRET}"
    assert "credentials from" in machine.refusal()
    assert not machine.bucket.requests()


def test_a_program_gets_none_of_our_variables_or_descriptors(machine):
    seen = machine.home / "seen"
    script = f"(env; ls -l /proc/self/fd/) > {seen}; {printing().partition(' = ')[2]}"
    machine.add("config", "credential_process = " + shlex.join(["sh", "-c", script]))
    machine.bucket.configure(keys={"a": {"secret": SECRET}})
    machine.env["RESTRIDE_TOKEN"] = SECRET
    assert machine.ours()[0] == "a"
    assert f"HOME={machine.home}" in seen.read_text()
    assert not re.search(f"{SECRET}|socket:|anon_inode:", seen.read_text())


def test_a_program_that_hangs_ends_with_the_server(machine):
    mark = machine.home / "process"
    answer = printing().partition(" = ")[2]
    script = f"if [ -e {mark} ]; then echo $$ > {mark}; exec sleep 50; fi; touch {mark}; {answer}"
    machine.add("config", "credential_process = " + shlex.join(["sh", "-c", script]))
    machine.bucket.configure(keys={"a": {"secret": SECRET}})
    with machine.server() as server:
        machine.bucket.fail("expired", key="x.npy", times=1)
        read(stock.connect(server.address))
        process = os.pidfd_open(int(wait_until(mark.read_text)))
        server.process.terminate()
        assert server.process.wait(20) == 0
    assert select.select([process], [], [], 20)[0]
    os.close(process)


def test_credentials_are_renewed_before_they_expire(machine):
    machine.set_up("sts")
    machine.issuer.lifetime = 2
    with machine.server() as server:
        machine.issuer.lifetime = 3600
        wait_until(lambda: len(machine.issuer.asked) > 1)  # with no request to prompt it
        stub = stock.connect(server.address)

        def has_new_keys():
            read(stub)
            return "=sts-0/" not in machine.bucket.requests()[-1].headers["authorization"]

        wait_until(has_new_keys)


@pytest.mark.parametrize("source", ["sts", "process", "container", "instance"])
def test_credentials_that_expire_during_a_run_lose_no_call(machine, source):
    machine.set_up(source)
    with machine.server() as server, ThreadPoolExecutor(8) as pool:
        stub = stock.connect(server.address)
        calls = [pool.submit(read, stub) for _ in range(40)]
        calls[8].result()
        machine.token_file.write_text(f"{SECRET}.second")
        machine.issuer.revoke()
        for call in [*calls, pool.submit(read, stub)]:
            call.result()
        assert_no_secret_in(server)
    assert 400 in {request.status for request in machine.bucket.requests()}
    assert len(machine.issuer.asked) == (6 if source == "instance" else 2)
    last = machine.issuer.asked[-1]
    if source in ("sts", "container"):
        assert last.form.get("WebIdentityToken", last.headers["authorization"]).endswith("second")


def test_a_failed_renewal_keeps_the_old_ones_and_is_tried_again(machine):
    machine.set_up("container")
    issuer = machine.issuer
    with machine.server() as server, ThreadPoolExecutor(1) as pool:
        stub = stock.connect(server.address)
        issuer.fault = 500, SECRET
        machine.bucket.fail("expired", key="x.npy", times=1)
        read(stub)
        wait_until(lambda: len(issuer.asked) > 2)
        read(stub)
        issuer.revoke()
        call = pool.submit(read, stub)
        wait_until(lambda: machine.bucket.requests()[-1].status == 400)
        issuer.fault = None
        call.result()
        assert "HTTP 500" in server.log()
        assert_no_secret_in(server)


def test_keys_in_a_file_are_read_again_when_they_are_refused(machine):
    machine.set_up("credentials")
    with machine.server() as server:
        machine.issuer.revoke()
        machine.write("credentials", "[default]\n" + machine.keys("rotated"))
        read(stock.connect(server.address))
    assert machine.last_signer()[0] == "rotated"


@pytest.mark.parametrize("source", ["environment", "credentials"])
def test_keys_that_stay_wrong_fail_and_are_not_repeated_to_anyone(machine, source):
    machine.set_up(source)
    with machine.server() as server:
        body = f"<Error><Code>InvalidAccessKeyId</Code><Token-0>{SECRET}</Token-0></Error>"
        machine.bucket.fail("answer", status=403, body=body)
        with pytest.raises(grpc.RpcError) as refusal:
            read(stock.connect(server.address))
        assert stock.reason_of(refusal.value) != "STORAGE_TIMEOUT"
        assert SECRET not in f"{refusal.value.details()} {refusal.value.trailing_metadata()}"
        server.calls(1)
        assert_no_secret_in(server)
    assert "InvalidAccessKeyId" in machine.refusal()
