"""The compose file and the Kubernetes manifests, as the real tools read them."""

import json
import secrets
import subprocess
from pathlib import Path

import pytest

from tests.deploy.tools import DOCKER, conda_environment, daemon, free_port, run
from tests.support.processes import MIB, Server, wait_until

pytestmark = pytest.mark.download


def check_settings(settings, memory_limit, directory):
    """The server knows and accepts these variables, and its budget suits the limit."""
    usage = run("restride-server", "--help")
    assert not [name for name in settings if f"{name})" not in usage]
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
        run(*client, "create", "serviceaccount", "default")
        yield lambda *command, **options: run(*client, *command, **options)


@pytest.fixture(scope="module")
def objects(kubectl):
    """What the API server stored, by kind."""
    stored = kubectl("apply", "--validate=strict", "-k", DOCKER / "kubernetes", "--output=json")
    return {item["kind"]: item for item in json.loads(stored)["items"]}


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
    for probe in ("readinessProbe", "livenessProbe"):
        assert container[probe]["grpc"]["port"] == ports["grpc"]


def test_the_pod_has_the_memory_and_the_time_that_its_settings_need(objects, tmp_path):
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    settings = {variable["name"]: variable["value"] for variable in container["env"]}
    limit = int(container["resources"]["limits"]["memory"].removesuffix("Gi")) << 30
    check_settings(settings, limit, tmp_path)
    shutdown = [settings[f"RESTRIDE_SHUTDOWN_{part}"] for part in ("DELAY", "GRACE")]
    assert pod["terminationGracePeriodSeconds"] > sum(int(t.removesuffix("s")) for t in shutdown)
