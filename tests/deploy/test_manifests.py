"""The compose file and the Kubernetes manifests, as the real tools read them."""

import json
import secrets
import shutil
import signal
import subprocess
import urllib.request
from pathlib import Path

import numpy as np
import pytest

from tests.deploy.nginx import replace
from tests.deploy.tools import DOCKER, conda_environment, daemon, free_port, run
from tests.support.buckets import KEYS, FolderBucket
from tests.support.certificates import Authority, make_identity
from tests.support.processes import MIB, Server, cli, wait_until

pytestmark = pytest.mark.download

COMPONENTS = sorted(file.parent.name for file in DOCKER.glob("kubernetes/*/kustomization.yaml"))


def check_settings(settings, memory_limit, directory):
    """The server knows and accepts these variables, and its budget suits the limit."""
    usage = run("restride-server", "--help")
    assert not [name for name in settings.keys() - {"AWS_REGION"} if f"{name})" not in usage]
    local = {"RESTRIDE_DATA_ROOT": str(directory), "RESTRIDE_METRICS_LISTEN": "127.0.0.1:0"}
    with Server(env=settings | local) as server:
        (start,) = server.events("listening")
    assert memory_limit >= 2 * start["memory_budget"] + 256 * MIB


def test_the_compose_file(tmp_path):
    compose = conda_environment("compose", "docker-compose") / "bin/docker-compose"
    command = [compose, "--file", DOCKER / "compose.yaml", "config", "--format=json"]
    services = json.loads(run(*command, env={"RESTRIDE_DATA": str(tmp_path)}))["services"]
    restride, proxy = services["restride"], services["nginx"]
    assert (Path(restride["build"]["context"]) / restride["build"]["dockerfile"]).is_file()
    # Older ones can send a retried call the frames that were meant for another replica.
    assert tuple(map(int, proxy["image"].split(":")[1].split("-")[0].split("."))) >= (1, 30)
    assert Path(proxy["volumes"][0]["source"]) == DOCKER / "nginx.conf"
    (data,) = restride["volumes"]
    assert (data["source"], data["read_only"]) == (str(tmp_path), True)
    assert data["target"] == restride["environment"]["RESTRIDE_DATA_ROOT"]
    limit = int(restride["deploy"]["resources"]["limits"]["memory"])
    check_settings(restride["environment"], limit, tmp_path)
    assert json.loads(run(*command))["services"]["restride"]["volumes"][0]["type"] == "volume"


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """For a control plane without nodes, whose namespace admits only restricted pods."""
    tools = (
        conda_environment("kubernetes", "etcd", "kubernetes-client", "kubernetes-server") / "bin"
    )
    directory = tmp_path_factory.mktemp("cluster")
    etcd_port, peer_port, port = free_port(), free_port(), free_port()
    token = secrets.token_hex()
    (directory / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    (directory / "kubeconfig").touch()
    run("openssl", "genrsa", "-out", directory / "accounts.key", 2048)
    etcd = [
        tools / "etcd",
        f"--data-dir={directory}/etcd",
        f"--listen-client-urls=http://127.0.0.1:{etcd_port}",
        f"--advertise-client-urls=http://127.0.0.1:{etcd_port}",
        f"--listen-peer-urls=http://127.0.0.1:{peer_port}",
    ]
    api_server = [
        tools / "kube-apiserver",
        f"--etcd-servers=http://127.0.0.1:{etcd_port}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",  # the default refuses a loopback address
        f"--secure-port={port}",
        f"--cert-dir={directory}",
        f"--token-auth-file={directory}/tokens.csv",
        "--service-account-issuer=restride-test",
        f"--service-account-key-file={directory}/accounts.key",
        f"--service-account-signing-key-file={directory}/accounts.key",
    ]
    client = [
        tools / "kubectl",
        f"--kubeconfig={directory}/kubeconfig",
        f"--cache-dir={directory}/cache",
        f"--server=https://127.0.0.1:{port}",
        f"--certificate-authority={directory}/apiserver.crt",
        f"--token={token}",
        "--namespace=test",
        "--warnings-as-errors",
    ]
    with daemon(*etcd, port=etcd_port), daemon(*api_server, port=port):
        ready = [*client, "get", "--raw=/readyz"]
        wait_until(lambda: subprocess.run(ready, capture_output=True).returncode == 0, seconds=120)
        run(*client, "create", "namespace", "test")
        run(*client, "label", "namespace", "test", "pod-security.kubernetes.io/enforce=restricted")
        for account in ("default", "restride"):  # a pod is admitted only if its own is there
            run(*client, "create", "serviceaccount", account, "--save-config")
        yield lambda *command, **options: run(*client, *command, **options)


def define_monitoring_kind(kubectl, kind):
    """Stands in for the Prometheus Operator's definition, but takes any fields."""
    group, plural = "monitoring.coreos.com", f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }
    kubectl("create", "-f-", input=json.dumps(definition))
    wait_until(lambda: plural in kubectl("api-resources", f"--api-group={group}"))


@pytest.fixture(scope="module")
def apply(kubectl, tmp_path_factory):
    """Uncomments components in a copy, and returns what the API server would store, by kind."""
    for kind in ("PodMonitor", "PrometheusRule"):
        define_monitoring_kind(kubectl, kind)

    def apply(*components, dry_run="server"):
        copy = shutil.copytree(DOCKER / "kubernetes", tmp_path_factory.mktemp("copy") / "manifests")
        file = copy / "kustomization.yaml"
        for name in components:
            file.write_text(replace(file.read_text(), f"# - {name}\n", f"- {name}\n"))
        options = ["--validate=strict", f"--dry-run={dry_run}", "--output=json"]
        stored = kubectl("apply", "-k", copy, *options)
        return {item["kind"]: item for item in json.loads(stored)["items"]}

    return apply


@pytest.fixture(
    scope="module",
    params=[[], *([name] for name in COMPONENTS), COMPONENTS],
    ids=lambda components: "+".join(components) or "plain",
)
def objects(apply, request):
    return apply(*request.param)


def pod_of(objects):
    """The pod's labels, its spec and its container."""
    pod = objects["Deployment"]["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    return pod["metadata"]["labels"], pod["spec"], container


def settings_of(container):
    return {variable["name"]: variable["value"] for variable in container["env"]}


def test_the_pod_meets_the_restricted_security_standard(kubectl, objects):
    spec = objects["Deployment"]["spec"]["template"]["spec"]

    def create(spec, **options):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one"}, "spec": spec}
        return kubectl("create", "--dry-run=server", "-f-", input=json.dumps(pod), **options)

    create(spec)
    assert "violates PodSecurity" in create(spec | {"securityContext": {}}, succeeds=False)
    assert spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"]


def test_the_service_and_the_disruption_budget_find_the_pods(objects):
    pod = objects["Deployment"]["spec"]["template"]
    service = objects["Service"]["spec"]
    assert service["clusterIP"] == "None"
    assert service["selector"] == pod["metadata"]["labels"]
    assert objects["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"] == service["selector"]
    # Clients of a headless service connect straight to the pod, so the numbers have to agree.
    (container,) = pod["spec"]["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert {port["targetPort"]: port["port"] for port in service["ports"]} == ports
    for probe in (container["readinessProbe"], container["livenessProbe"]):
        assert "grpc" not in probe or probe["grpc"]["port"] == ports["grpc"]


def test_the_pod_has_the_memory_and_the_time_that_its_settings_need(objects, tmp_path):
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    settings = settings_of(container)
    limit = int(container["resources"]["limits"]["memory"].removesuffix("Gi")) << 30
    check_settings(settings, limit, tmp_path)
    shutdown = [settings[f"RESTRIDE_SHUTDOWN_{part}"] for part in ("DELAY", "GRACE")]
    assert pod["terminationGracePeriodSeconds"] > sum(int(t.removesuffix("s")) for t in shutdown)


def test_the_plain_manifests_need_nothing_else(apply):
    objects = apply()
    assert set(objects) == {"Deployment", "PodDisruptionBudget", "Service"}
    _, pod, container = pod_of(objects)
    assert "volumes" not in pod
    assert "grpc" in container["readinessProbe"]
    assert "grpc" in container["livenessProbe"]


class Pod(Server):
    """The pod's container as a process on loopback, with each volume in `directory`/ITS SOURCE.

    `secrets` has the variables of each secret that the container takes some from.
    """

    def __init__(self, objects, directory, secrets=None):
        _, pod, self._container = pod_of(objects)
        sources = {
            volume["name"]: volume.get("secret", {}).get("secretName")
            or volume["persistentVolumeClaim"]["claimName"]
            for volume in pod.get("volumes", [])
        }
        self._mounts = {}
        for mount in self._container.get("volumeMounts", []):
            assert mount["readOnly"]
            assert "subPath" not in mount  # which would hide a secret's changes
            self._mounts[mount["mountPath"]] = directory / sources[mount["name"]]
        self._ports = {port["name"]: free_port() for port in self._container["ports"]}
        self._env = {}
        for source in self._container.get("envFrom", []):
            self._env |= secrets[source["secretRef"]["name"]]
        self._env |= {name: self._local(v) for name, v in settings_of(self._container).items()}
        flags = map(self._local, self._container.get("args", []))
        super().__init__(*flags, listen=f"127.0.0.1:{self._ports['grpc']}", env=self._env)

    def _local(self, text):
        for port in self._container["ports"]:
            for host in ("0.0.0.0", "127.0.0.1"):
                if text.endswith(address := f"{host}:{port['containerPort']}"):
                    return text.replace(address, f"127.0.0.1:{self._ports[port['name']]}")
        flag, equals, path = text.rpartition("=")
        for target, source in self._mounts.items():
            if Path(path).is_relative_to(target):
                return f"{flag}{equals}{source / Path(path).relative_to(target)}"
        return text

    def passes(self, name):
        """Runs a probe as the kubelet would: a command gets the container's variables."""
        probe = self._container[name]
        if "exec" in probe:
            program, *arguments = map(self._local, probe["exec"]["command"])
            assert program == "restride"
            return cli(*arguments, env=self._env, status=None).returncode == 0
        url = f"http://127.0.0.1:{self._ports[probe['httpGet']['port']]}{probe['httpGet']['path']}"
        try:
            with urllib.request.urlopen(url, timeout=probe["timeoutSeconds"]):
                return True
        except OSError:
            return False


@pytest.fixture
def volumes(tmp_path):
    """The claim and the secrets, with the names and keys that the docs give."""
    for name in ("restride-data/team", "restride-tls", "restride-tokens"):
        (tmp_path / name).mkdir(parents=True)
    np.save(tmp_path / "restride-data/team/x.npy", np.arange(4))
    (tmp_path / "restride-tokens/tokens").write_text("# Two.\nfirst vision team\nsecond admin .\n")
    Authority(tmp_path / "restride-tls", "ca")
    make_identity(
        tmp_path / "restride-tls/tls",
        *["-CA", tmp_path / "restride-tls/ca.crt", "-CAkey", tmp_path / "restride-tls/ca.key"],
        *["-addext", "subjectAltName=DNS:restride", "-addext", "basicConstraints=CA:FALSE"],
    )
    return tmp_path


def check_read(pod, path, directory, *flags):
    output = directory / "y.npy"
    cli("reverse", f"remote:{path}", "--axes=0", "-o", output, "--server", pod.address, *flags)
    assert np.load(output).tolist() == [3, 2, 1, 0]


def test_the_data_volume_is_served(apply, volumes):
    with Pod(apply("data"), volumes) as pod:
        check_read(pod, "team/x.npy", volumes)


def test_a_bucket_is_served_and_its_absence_restarts_no_pod(apply, volumes):
    objects = apply("bucket")
    _, spec, container = pod_of(objects)
    assert spec["serviceAccountName"] == objects["ServiceAccount"]["metadata"]["name"]
    assert container["envFrom"][0]["secretRef"]["optional"]
    with FolderBucket(volumes, keys=KEYS) as bucket:
        (root,) = (each for each in container["env"] if each["name"] == "RESTRIDE_DATA_ROOT")
        root["value"] = bucket.url("restride-data")
        with Pod(objects, volumes, {"restride-bucket": bucket.env()}) as pod:
            check_read(pod, "team/x.npy", volumes)
            bucket.fail("no_bucket")
            cli("show", "remote:team/x.npy", "--server", pod.address, status=1)
            wait_until(lambda: cli("health", "--server", pod.address, status=None).returncode)
            assert pod.passes("livenessProbe")


def test_the_network_policy_lets_out_only_what_a_bucket_needs(apply):
    assert "NetworkPolicy" not in apply("bucket")
    plain = apply("network-policy")["NetworkPolicy"]["spec"]
    policy = apply("network-policy", "bucket")["NetworkPolicy"]["spec"]
    peers = {
        port["port"]: rule.get("to") for rule in policy.pop("egress") for port in rule["ports"]
    }
    assert policy == plain
    assert set(peers) == {53, 80, 443}
    assert peers[53][0]["namespaceSelector"]
    assert peers[80] == [{"ipBlock": {"cidr": "169.254.170.23/32"}}]


def test_tls_and_a_token_are_demanded(apply, volumes):
    (volumes / "token").write_text("first")
    tls = ["--tls-ca", volumes / "restride-tls/ca.crt", "--tls-server-name=restride"]
    with Pod(apply(*set(COMPONENTS) - {"bucket"}), volumes) as pod:
        assert pod.passes("readinessProbe")
        check_read(pod, "x.npy", volumes, *tls, "--token-file", volumes / "token")
        refused = cli("promote", "--shape=1", "--server", pod.address, *tls, status=1)
        assert "UNAUTHENTICATED" in refused.stderr
        cli("health", "--server", pod.address, "--deadline=300ms", status=1)


def test_an_expired_certificate_leaves_the_pod_alive_until_it_is_renewed(apply, volumes):
    secret = volumes / "restride-tls"
    good = (secret / "tls.crt").rename(volumes / "good.crt")
    authority = ["-CA", secret / "ca.crt", "-CAkey", secret / "ca.key"]
    same = ["-in", good, "-signkey", secret / "tls.key", "-copy_extensions=copy"]
    request = run("openssl", "x509", "-x509toreq", *same)
    spent = ["-copy_extensions=copy", "-days", 0, "-out", secret / "tls.crt"]
    run("openssl", "x509", "-req", *authority, *spent, input=request)
    with Pod(apply("tls"), volumes) as pod:
        wait_until(lambda: not pod.passes("readinessProbe"))
        assert pod.events("the certificate has expired")
        assert pod.passes("livenessProbe")
        good.replace(secret / "tls.crt")
        wait_until(lambda: pod.passes("readinessProbe"))


def test_a_frozen_server_fails_the_probes_under_tls(apply, volumes):
    with Pod(apply("tls"), volumes) as pod:
        assert pod.passes("livenessProbe")
        pod.process.send_signal(signal.SIGSTOP)
        assert not pod.passes("readinessProbe")
        assert not pod.passes("livenessProbe")


def test_the_network_policy_admits_clients_and_prometheus_to_one_port_each(apply):
    objects = apply("network-policy")
    labels, _, container = pod_of(objects)
    policy = objects["NetworkPolicy"]["spec"]
    assert policy["podSelector"] == {"matchLabels": labels}
    assert policy["policyTypes"] == ["Ingress", "Egress"]
    assert "egress" not in policy
    peers = {port["port"]: rule["from"] for rule in policy["ingress"] for port in rule["ports"]}
    assert set(peers) == {port["name"] for port in container["ports"]}
    assert peers["grpc"] == [{"podSelector": {"matchLabels": {"restride-client": "true"}}}]
    namespace = {"matchLabels": {"kubernetes.io/metadata.name": "monitoring"}}
    assert peers["metrics"] == [{"namespaceSelector": namespace}]


def test_applying_again_keeps_the_autoscalers_choice(apply, kubectl):
    objects = apply("autoscaler", dry_run="none")
    try:
        scaler = objects["HorizontalPodAutoscaler"]["spec"]
        (metric,) = scaler["metrics"]
        assert metric["resource"]["name"] in pod_of(objects)[2]["resources"]["requests"]
        target = scaler["scaleTargetRef"]
        assert target["apiVersion"] == objects[target["kind"]]["apiVersion"]
        kubectl("scale", target["kind"], target["name"], "--replicas=7")
        assert apply("autoscaler", dry_run="none")["Deployment"]["spec"]["replicas"] == 7
    finally:
        kubectl("delete", "--wait=false", ",".join(objects), "restride")


def test_prometheus_scrapes_the_pods_as_the_job_that_the_alerts_expect(apply):
    objects = apply("monitoring")
    labels, _, container = pod_of(objects)
    monitor = objects["PodMonitor"]["spec"]
    assert monitor["selector"] == {"matchLabels": labels}
    (endpoint,) = monitor["podMetricsEndpoints"]
    (port,) = (
        port["containerPort"] for port in container["ports"] if port["name"] == endpoint["port"]
    )
    assert settings_of(container)["RESTRIDE_METRICS_LISTEN"] == f"0.0.0.0:{port}"
    (group,) = objects["PrometheusRule"]["spec"]["groups"]
    assert f'up{{job="{labels[monitor["jobLabel"]]}"}}' in group["rules"][0]["expr"]
