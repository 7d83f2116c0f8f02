"""Real clients, over TLS, against local servers that want the real secret."""

import base64
import contextlib
import hashlib
import io
import json
import shutil
import socket
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest
from harness import wait_until
from wire_servers import REAL, granted


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"{', '.join(missing)} is not installed")


def guarded(respond):
    """Wraps a respond function so that it is reached only with the real secret."""

    def check(handler, request):
        scheme, _, given = request.headers.get("authorization", "").rpartition(" ")
        if scheme == "Basic":
            given = base64.b64decode(given).decode().partition(":")[2]
        if given == REAL:
            respond(handler, request)
        else:
            handler.reply("", 401, {"WWW-Authenticate": 'Basic realm="test"'})

    return check


def files(table):
    def respond(handler, request):
        body = table.get(request.path)
        kind = {"Content-Type": "text/html" if request.path.endswith("/") else "application/json"}
        handler.reply(body or "", 200 if body else 404, kind)

    return guarded(respond)


def tarball(members):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        for name, text in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(text)
            archive.addfile(info, io.BytesIO(text.encode()))
    return out.getvalue()


def run(world, server, script, *more):
    options, env = granted(server)
    return world.sh(script, *options, *more, env=env, timeout=240).stdout


JAVA = """
import java.net.URI;
import java.net.http.*;
class Get {
    public static void main(String[] args) throws Exception {
        var request = HttpRequest.newBuilder(URI.create("https://mock.test/f"))
            .header("Authorization", System.getenv("TOKEN")).build();
        var client = HttpClient.newHttpClient();
        System.out.print(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
    }
}"""
FETCHERS = {
    "wget": 'wget -qO- --user x --password "$TOKEN" https://mock.test/f',
    "node": "node -e \"fetch('https://mock.test/f', {headers: {authorization: process.env.TOKEN}})"
    '.then(r => r.text()).then(t => process.stdout.write(t))"',
    "python3": 'python3 -c "import os, urllib.request as u; print(end=u.urlopen(u.Request('
    "'https://mock.test/f', headers={'Authorization': os.environ['TOKEN']})).read().decode())\"",
    "java": f"cat >Get.java <<'END'\n{JAVA}\nEND\njava Get.java",
}


@pytest.mark.parametrize(
    "client",
    [
        "python3",
        *(pytest.param(c, marks=[pytest.mark.slow, needs(c)]) for c in ("wget", "node", "java")),
    ],
)
def test_a_fetch_with_a_secret(world, serve, client):
    assert run(world, serve(respond=files({"/f": "content"})), FETCHERS[client]) == "content"


@pytest.mark.slow
@needs("keytool")
def test_a_jdk_of_the_users_gets_a_trust_store_that_its_password_opens(world):
    store = world.write(world.home / "jdk/lib/security/cacerts", "in some other format")
    script = f"keytool -list -v -keystore {store} -storepass changeit"
    listing = world.sh(script, env={"JAVA_HOME": world.home / "jdk"}).stdout
    assert "bellglass session" in listing and listing.count("trustedCertEntry") > 50
    assert store.read_text() == "in some other format"


def test_git_clones_and_pushes(world, serve, tmp_path):
    def backend(handler, request):
        path, _, query = request.path.partition("?")
        env = {
            "GIT_PROJECT_ROOT": str(tmp_path),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "x",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        }
        out = subprocess.check_output([git, "http-backend"], input=request.body, env=env)
        head, _, body = out.partition(b"\r\n\r\n")
        handler.reply(body, headers=[line.split(": ", 1) for line in head.decode().splitlines()])

    git = shutil.which("git")
    subprocess.run([git, "init", "-q", "--bare", "-b", "main", tmp_path / "r.git"], check=True)
    script = """set -e; cd /tmp
        git clone -q "https://x:$TOKEN@mock.test/r.git" one 2>/dev/null; cd one
        head -c 3000000 /dev/urandom >big; git add big
        git -c user.name=T -c user.email=t@example.test commit -qm big; git push -q origin HEAD:main
        git clone -q "https://x:$TOKEN@mock.test/r.git" ../two; cmp big ../two/big; echo same"""
    assert run(world, serve(respond=guarded(backend)), script) == "same\n"


@pytest.mark.slow
@needs("npm")
def test_npm_installs(world, serve):
    manifest = {"name": "tiny", "version": "1.0.0"}
    package = tarball(
        {"package/package.json": json.dumps(manifest), "package/index.js": "console.log(7)"}
    )
    dist = {"tarball": "https://mock.test/tiny.tgz", "shasum": hashlib.sha1(package).hexdigest()}
    listing = {
        "name": "tiny",
        "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": {**manifest, "dist": dist}},
    }
    world.write(".npmrc", "registry=https://mock.test/\n//mock.test/:_authToken=${TOKEN}\n")
    world.write("package.json", "{}")
    server = serve(respond=files({"/tiny": json.dumps(listing), "/tiny.tgz": package}))
    assert (
        run(world, server, "npm install --silent --no-audit tiny && node -e 'require(\"tiny\")'")
        == "7\n"
    )


@pytest.mark.slow
def test_pip_installs(world, serve):
    wheel, name = io.BytesIO(), "tiny-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "print(7)")
        archive.writestr(
            "tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n"
        )
        archive.writestr(
            "tiny-1.0.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        )
        archive.writestr("tiny-1.0.dist-info/RECORD", "")
    pages = {
        "/simple/tiny/": f'<!DOCTYPE html><a href="/{name}">{name}</a>',
        f"/{name}": wheel.getvalue(),
    }
    script = """/usr/bin/python3 -m pip -q --isolated install --target . \
        --index-url "https://x:$TOKEN@mock.test/simple" tiny && /usr/bin/python3 -m tiny"""
    assert run(world, serve(respond=files(pages)), script) == "7\n"


@pytest.mark.slow
@needs("cargo", "rustc")
def test_cargo_fetches(world, serve):
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\n'
    crate = tarball({"tiny-1.0.0/Cargo.toml": manifest.format("tiny"), "tiny-1.0.0/src/lib.rs": ""})
    entry = {
        "name": "tiny",
        "vers": "1.0.0",
        "deps": [],
        "features": {},
        "cksum": hashlib.sha256(crate).hexdigest(),
    }
    pages = {
        "/config.json": json.dumps({"dl": "https://mock.test/dl", "auth-required": True}),
        "/ti/ny/tiny": json.dumps(entry),
        "/dl/tiny/1.0.0/download": crate,
    }
    root = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
    version = subprocess.check_output(["cargo", "--version"], text=True).split()[1]
    if int(version.split(".")[1]) < 74:
        pytest.skip(f"cargo {version} cannot send a token to a sparse registry")
    for part in ("bin/cargo", "bin/rustc"):
        world.write(f"rust/{part}", Path(root, part).read_bytes(), 0o755)
    for library in [
        *Path(root, "lib").glob("librustc_driver*"),
        *Path(root, "lib").glob("libLLVM*"),
    ]:
        world.write(f"rust/lib/{library.name}", library.read_bytes())
    world.write(
        "Cargo.toml",
        manifest.format("app") + '[dependencies]\ntiny = { version = "1", registry = "mock" }\n',
    )
    world.write("src/lib.rs", "")
    world.write(
        ".cargo/config.toml",
        '[registries.mock]\nindex = "sparse+https://mock.test/"\n'
        'credential-provider = "cargo:token"\n',
    )
    server = serve(respond=files(pages))
    run(
        world,
        server,
        'PATH=$PWD/rust/bin:$PATH CARGO_REGISTRIES_MOCK_TOKEN="$TOKEN" cargo fetch',
    )
    assert server.requests[-1].path == "/dl/tiny/1.0.0/download"


POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)


@contextlib.contextmanager
def postgres(world, ca):
    data = world.root / "data"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    world.call([POSTGRES, "--no-sync", "-U", "test", "-A", "trust", data], env={"LANG": "C"})
    for source, name in zip(ca.issue("db.test"), ("server.crt", "server.key"), strict=True):
        world.write(data / name, source.read_text(), 0o600)
    server = world.spawn([POSTGRES.with_name("postgres"), "-D", data, "-p", port, "-k", "", "-l"])
    ready = [POSTGRES.with_name("pg_isready"), "-h", "127.0.0.1", "-p", port]
    wait_until(lambda: world.call(ready, status=None).returncode == 0, "PostgreSQL")
    try:
        yield port
    finally:
        server.terminate()
        server.wait()


@pytest.mark.slow
@pytest.mark.skipif(not POSTGRES, reason="PostgreSQL is not installed")
def test_psql_is_asked_for_by_name_and_keeps_its_own_tls(world, ca):
    if world.uid == 0:
        pytest.skip("PostgreSQL does not run as root")
    query = "psql 'host={} user=test dbname=postgres sslmode={} sslrootcert=ca.pem' -Atc 'select 7'"
    world.write("ca.pem", ca.path.read_text())
    with postgres(world, ca) as port:
        session = world.start(
            "--connect-to", f"db.test:5432:127.0.0.1:{port}", "--deny", "no.test:5432"
        )
        client = session.spawn(query.format("db.test", "verify-full"))
        (request,) = session.wait_pending()
        assert (request["host"], request["port"]) == ("db.test", 5432)
        session.run("approve", str(request["id"]))
        assert client.communicate()[0] == "7\n"
        denied = session.sh(query.format("no.test", "prefer"), status=2)
        assert "bellglass refused no.test:5432" in denied.stderr


@pytest.mark.slow
@needs("ssh")
def test_ssh_shows_who_refused(world):
    done = world.sh("ssh -F /dev/null -l git git.test", status=255)
    assert "Received disconnect" in done.stderr and "bellglass refused git.test:22" in done.stderr
