"""Small container images, built in memory in each format that bellglass reads."""

import gzip
import hashlib
import io
import json
import platform
import subprocess
import tarfile
from pathlib import Path

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]


def entry(kind, **members):
    return {"type": kind, **members}


def link(target):
    return entry(tarfile.SYMTYPE, linkname=target)


def hard_link(target):
    return entry(tarfile.LNKTYPE, linkname=target)


def tar(entries):
    """An archive of {name: contents or entry()}, in that order."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, value in entries.items():
            members = dict(value) if isinstance(value, dict) else {"data": value}
            data = members.pop("data", b"")
            data = data.encode() if isinstance(data, str) else data
            info = tarfile.TarInfo(name)
            for member, setting in {"mode": 0o755, "size": len(data), **members}.items():
                setattr(info, member, setting)
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def config(layers, env=(), architecture=ARCHITECTURE, command=None):
    rootfs = {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}
    settings = {"Env": list(env), **({"Cmd": command} if command else {})}
    facts = {"os": "linux", "architecture": architecture, "config": settings}
    return json.dumps({**facts, "rootfs": rootfs}).encode()


def oci(*layers, tags=("latest",), **facts):
    """{path: bytes} of an OCI layout."""
    files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(kind, data):
        files["blobs/" + digest(data).replace(":", "/")] = data
        media = f"application/vnd.oci.image.{kind}"
        return {"mediaType": media, "digest": digest(data), "size": len(data)}

    manifest = {
        "schemaVersion": 2,
        "layers": [blob("layer.v1.tar+gzip", gzip.compress(x, 1, mtime=0)) for x in layers],
        "config": blob("config.v1+json", config(layers, **facts)),
    }
    described = blob("manifest.v1+json", json.dumps(manifest).encode())
    named = [{**described, "annotations": {"org.opencontainers.image.ref.name": t}} for t in tags]
    files["index.json"] = json.dumps({"schemaVersion": 2, "manifests": named}).encode()
    return files


def saved(*layers, **facts):
    """{path: bytes} of what `docker save` archives."""
    files = {f"{i}/layer.tar": layer for i, layer in enumerate(layers)}
    text = config(layers, **facts)
    name = digest(text).removeprefix("sha256:") + ".json"
    manifest = [{"Config": name, "RepoTags": ["tiny:latest"], "Layers": list(files)}]
    return {**files, name: text, "manifest.json": json.dumps(manifest).encode()}


def shell_layer(*others):
    """The host's sh, cat and other programs, with their libraries."""
    programs = ["/bin/sh", "/bin/cat", *others]
    words = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=True).stdout
    paths = {*programs, *(w for w in words.split() if w.startswith("/") and not w.endswith(":"))}
    return tar({path[1:]: Path(path).read_bytes() for path in sorted(paths)})
