"""A real Kubernetes API server, with Pod Security and RBAC, in the tests' network namespace.

The user `dev` may edit the namespace `agents`, which enforces `restricted`, and nothing else.
"""

import base64
import contextlib
import json
import os
import shutil
import socket
import ssl
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

from harness import DEADLINE, wait_until

INSTALLED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "bellglass-cluster/bin"
NAMESPACE = "agents"
SERVICE_ADDRESS = "10.96.0.1"
ISSUER = "https://cluster.test"
USERS = {"admin": "system:masters", "dev": "developers"}
RBAC = "rbac.authorization.k8s.io"
GROUPS = {
    "RoleBinding": RBAC,
    "Role": RBAC,
    "NetworkPolicy": "networking.k8s.io",
    "RuntimeClass": "node.k8s.io",
    "Job": "batch",
}


def missing():
    programs = ("etcd", "kube-apiserver", "kubectl")
    return [name for name in programs if not (INSTALLED / name).exists()]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def base64url(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def path_of(kind, namespace=NAMESPACE, name=""):
    group = f"/apis/{GROUPS[kind]}/v1" if kind in GROUPS else "/api/v1"
    scope = "" if kind in ("Namespace", "Node", "RuntimeClass") else namespace
    plural = (kind.lower() + "s").replace("ys", "ies").replace("sss", "sses")
    return f"{group}{scope and f'/namespaces/{scope}'}/{plural}{name and f'/{name}'}"


class Api:
    """The administrator's view of a running API server, whose files are in `folder`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.url = (self.folder / "url").read_text()
        self.certificate, self.key = self.folder / "cluster.pem", self.folder / "cluster.key"
        tls = urllib.request.HTTPSHandler(
            context=ssl.create_default_context(cafile=self.certificate)
        )
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)

    def open(self, method, path, body=None, timeout=DEADLINE):
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Authorization": "Bearer token-of-admin", "Content-Type": f"application/{kind}"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        return self._opener.open(request, timeout=timeout)

    def call(self, method, path, body=None):
        try:
            with self.open(method, path, body) as response:
                return json.load(response)
        except urllib.error.HTTPError as refusal:
            raise AssertionError(f"{method} {path}: {refusal.read().decode()}") from None

    def create(self, kind, name, namespace=NAMESPACE, labels=None, **members):
        body = {"metadata": {"name": name, "labels": labels or {}}, **members}
        return self.call("POST", path_of(kind, namespace), body)

    def list(self, kind, namespace=NAMESPACE):
        return self.call("GET", path_of(kind, namespace))["items"]

    def delete(self, kind, name="", namespace=NAMESPACE, **options):
        return self.call("DELETE", path_of(kind, namespace, name), options)

    def add_namespace(self, name, level="restricted", roles=("edit", "view")):
        """A namespace in which `dev`, and the service account of that name, have these roles."""
        labels = {f"pod-security.kubernetes.io/{mode}": level for mode in ("enforce", "warn")}
        self.create("Namespace", name, labels=labels)
        self.create("ServiceAccount", "default", name)
        for role in roles:
            # What a controller gathers into the roles `edit` and `view`.
            self.bind(name, "ClusterRole", f"system:aggregate-to-{role}")

    def bind(self, namespace, kind, role):
        subjects = [
            {"kind": "User", "name": "dev"},
            {"kind": "ServiceAccount", "name": "dev", "namespace": "kube-system"},
        ]
        reference = {"kind": kind, "name": role}
        self.create("RoleBinding", role, namespace, subjects=subjects, roleRef=reference)

    def token_until(self, moment):
        """A token with the rights of `dev` that the server refuses as expired from then on."""
        account = self.call("GET", path_of("ServiceAccount", "kube-system", "dev"))["metadata"]
        owner = {"namespace": "kube-system", "serviceaccount": account}
        claims = {"iss": ISSUER, "aud": [ISSUER], "sub": "system:serviceaccount:kube-system:dev"}
        leeway = 60
        claims |= {"exp": int(moment) - leeway, "iat": int(time.time()) - 600}
        parts = [{"alg": "RS256"}, {**claims, "kubernetes.io": owner}]
        text = ".".join(base64url(json.dumps(part).encode()) for part in parts)
        sign = ["openssl", "dgst", "-sha256", "-sign", self.folder / "tokens.key"]
        return f"{text}.{base64url(subprocess.check_output(sign, input=text.encode()))}"

    def kubeconfig(self, user="dev", namespace=NAMESPACE, token=None, url=None):
        authority = base64.b64encode(self.certificate.read_bytes()).decode()
        cluster = {"server": url or self.url, "certificate-authority-data": authority}
        context = {"cluster": "test", "user": user, "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token or f"token-of-{user}"}}],
            "contexts": [{"name": "test", "context": context}],
        }
        return json.dumps(config)

    def admit(self, world, **login):
        """Give a world kubectl and a kubeconfig."""
        world.write(world.home / ".kube/config", self.kubeconfig(**login), 0o600)
        if str(self.folder) not in world.env["PATH"]:
            world.env["PATH"] = f"{self.folder}/bin:{world.env['PATH']}"


@contextlib.contextmanager
def daemon(folder, program, *arguments, env=None):
    """Runs a server, whose output goes to a log in the folder."""
    with open(folder / f"{Path(program).name}.log", "ab") as log:
        argv = ["setpriv", "--pdeathsig", "KILL", program, *arguments]
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        with subprocess.Popen(argv, cwd=folder, env=env, process_group=0, **streams) as process:
            try:
                yield process
            finally:
                process.kill()


def make_credentials(folder, address, users):
    """One certificate is the authority, the server's, and the server's as a kubelet's client."""
    names = f"subjectAltName=IP:{address},IP:127.0.0.1,IP:{SERVICE_ADDRESS}"
    for command in (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=cluster "
        f"-addext {names} -out cluster.pem -keyout cluster.key",
        "genrsa -out tokens.key 2048",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    rows = [f"token-of-{user},{user},{user},{group}\n" for user, group in users.items()]
    (folder / "tokens.csv").write_text("".join(rows))


def wait_ready(api, server):
    def ready():
        assert server.poll() is None, (api.folder / "kube-apiserver.log").read_text()[-2000:]
        with contextlib.suppress(OSError), api.open("GET", "/readyz"):
            return True

    wait_until(ready, "the API server", 4 * DEADLINE)


@contextlib.contextmanager
def api_server(folder, address="127.0.0.1", port=None, users=USERS):
    """Starts etcd and the API server, and gives their Api. Any user can read `folder`."""
    assert os.environ.get("BELLGLASS_TEST_ISOLATED"), "run this through make"
    port, store = port or free_port(), "unix://etcd:0"
    (folder / "bin").mkdir(parents=True)
    shutil.copy(INSTALLED / "kubectl", folder / "bin")
    (folder / "url").write_text(f"https://{address}:{port}")
    make_credentials(folder, address, users)
    etcd = f"""--data-dir=store --listen-client-urls={store} --advertise-client-urls={store}
        --listen-peer-urls=unix://etcd:1 --unsafe-no-fsync"""
    flags = f"""--etcd-servers={store} --secure-port={port} --advertise-address={address}
        --endpoint-reconciler-type=none --service-cluster-ip-range={SERVICE_ADDRESS}/24
        --tls-cert-file=cluster.pem --tls-private-key-file=cluster.key --token-auth-file=tokens.csv
        --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction
        --service-account-issuer={ISSUER} --service-account-key-file=tokens.key
        --service-account-signing-key-file=tokens.key --kubelet-preferred-address-types=InternalIP
        --kubelet-client-certificate=cluster.pem --kubelet-client-key=cluster.key
        --enable-priority-and-fairness=false --profiling=false"""
    with (
        daemon(folder, INSTALLED / "etcd", *etcd.split()),
        daemon(folder, INSTALLED / "kube-apiserver", *flags.split()) as server,
    ):
        api = Api(folder)
        wait_ready(api, server)
        api.create("ServiceAccount", "dev", "kube-system")
        api.add_namespace(NAMESPACE)
        yield api
