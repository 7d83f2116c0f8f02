"""Enforces NetworkPolicy for the test cluster, since no package has a network plugin that does.

It knows only policies that allow nothing. One with any rule counts as allowing everything in that
direction. As under Calico, a new pod has no network until its policies have been worked out.

The label `policies` of the namespace kube-system chooses one of MODES.
"""

import contextlib
import http.client
import threading

from control_plane import path_of

MODES = (
    "enforced",
    "ignored",  # As under Flannel.
    "node-open",  # Enforced, but any pod reaches its own node, as the specification allows.
)
EVERY_POD = "10.244.0.0/16"
OPERATORS = {
    "In": lambda value, values: value in values,
    "NotIn": lambda value, values: value not in values,
    "Exists": lambda value, _: value is not None,
    "DoesNotExist": lambda value, _: value is None,
}


def selects(policy, pod):
    selector, labels = policy["spec"]["podSelector"], pod["metadata"].get("labels", {})
    return (
        policy["metadata"]["namespace"] == pod["metadata"]["namespace"]
        and selector.get("matchLabels", {}).items() <= labels.items()
        and all(
            OPERATORS[term["operator"]](labels.get(term["key"]), term.get("values"))
            for term in selector.get("matchExpressions", [])
        )
    )


def is_open(pod, policies, direction):
    specs = [p["spec"] for p in policies if selects(p, pod)]
    specs = [spec for spec in specs if direction in spec["policyTypes"]]
    return not specs or any(spec.get(direction.lower()) for spec in specs)


def commands(api):
    """What brings a node's sets up to date, for nft."""
    mode = api.call("GET", path_of("Namespace", name="kube-system"))["metadata"]["labels"]
    mode, policies = mode.get("policies", "enforced"), api.list("NetworkPolicy", "")
    pods = [pod for pod in api.list("Pod", "") if pod["status"].get("podIP")]

    def addresses(direction, exempt):
        opened = {pod["status"]["podIP"] for pod in pods if is_open(pod, policies, direction)}
        return [EVERY_POD] if mode in exempt else sorted(opened)

    sets = {
        "may_send": addresses("Egress", ["ignored"]),
        "may_send_to_node": addresses("Egress", ["ignored", "node-open"]),
        "may_receive": addresses("Ingress", ["ignored"]),
    }
    lines = [f"flush set ip pods {name}" for name in sets]
    lines += [f"add element ip pods {n} {{ {', '.join(s)} }}" for n, s in sets.items() if s]
    return "; ".join(lines)


def enforce(cluster):
    """Keeps the nodes' sets up to date from now on, in threads."""
    changed = threading.Event()
    lost = contextlib.suppress(OSError, http.client.HTTPException)

    def watch(kind):
        # To start from the newest version would take a newer etcd.
        path = f"{path_of(kind, '')}?watch=1&resourceVersion=0&timeoutSeconds=86400"
        with lost:
            while True:
                with cluster.open("GET", path, timeout=None) as events:
                    for _ in events:
                        changed.set()

    def follow():
        applied = {}
        while changed.wait():
            changed.clear()
            with lost:
                wanted = commands(cluster)
                for node in cluster.nodes():
                    if applied.get(node.name) != wanted:
                        node.sh(f"nft '{wanted}'")
                        applied[node.name] = wanted

    for kind in ("Pod", "NetworkPolicy", "Namespace", "Node"):
        threading.Thread(target=watch, args=[kind], daemon=True).start()
    threading.Thread(target=follow, daemon=True).start()
