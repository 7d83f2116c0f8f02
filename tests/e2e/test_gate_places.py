"""Secrets outside a header: in queries, in bodies, and in AWS signatures."""

import json
from urllib.parse import parse_qs

import pytest
from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from harness import SOURCE
from wire_servers import python

AWKWARD = 'made/up+key&"0123456789abcdefghij'
AWS = {
    "AWS_ACCESS_KEY_ID": "AKIAMADEUP0123456789",
    "AWS_SECRET_ACCESS_KEY": "madeUp/0123456789+abcdefghijKLMNOPQRSTuv",
    "AWS_SESSION_TOKEN": "MadeUpSession0123456789abcdefghij",
}


def from_vault(world, *places):
    """Stores AWKWARD, and returns the environment in which `--grant key` works."""
    stored = (SOURCE / "tests/fixtures/vault/1").read_bytes()
    world.write(world.home / ".local/share/bellglass/vault", stored, 0o600)
    env = {"BELLGLASS_PASSPHRASE_FILE": world.write(world.home / "passphrase", "fixture\n")}
    where = [word for place in places for word in ("--in", place)]
    add = ["vault", "add", "key", "--env", "KEY", "--host", "mock.test", *where]
    world.run(*add, input=AWKWARD, env=env)
    return env


SEND = """
import http.client, json, os, urllib.parse
key, link = os.environ["KEY"], http.client.HTTPSConnection("mock.test")
form = urllib.parse.urlencode({"a": "x" + key[1:], "key": key})
for path, body, kind in [
    ("/?" + form, None, "text/plain"),
    ("/", form, "application/x-www-form-urlencoded"),
    ("/", iter([json.dumps({"key": key}).encode()]), "application/json"),
    ("/", key + " " * (2 << 20), "text/plain"),
]:
    link.request("POST", path, body, {"Content-Type": kind})
    print(link.getresponse().read().decode())"""


@pytest.mark.parametrize("place", ["query", "body"])
def test_a_query_or_a_body_is_swapped_only_if_the_entry_opts_in(world, serve, place):
    server = serve(respond=lambda h, r: h.reply(r.path.encode() + r.body[:200]))
    env = from_vault(world, place)
    out = world.sh(python(SEND), *server.options, "--grant", "key", env=env).stdout
    query, form, chunked, large = server.requests
    assert (parse_qs(query.path[2:])["key"] == [AWKWARD]) == (place == "query")
    assert (parse_qs(form.body.decode())["key"] == [AWKWARD]) == (place == "body")
    assert (json.loads(chunked.body)["key"] == AWKWARD) == (place == "body")
    assert len(large.body) > 2 << 20 and AWKWARD.encode() not in large.body
    assert "0123456789abcdefghij" not in out


SIGN = """
import http.client, os
from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
names = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"
keys = [os.environ[name] for name in names]
print(*keys)
link = http.client.HTTPSConnection("mock.test")
for signer, service, path, body, secret in [
    (SigV4Auth, "sts", "/", b"Action=GetCallerIdentity", keys[1]),
    (SigV4Auth, "bedrock", "/model/a%3A0/./invoke?b-c=1&b=x%20y&a=", b"{}", keys[1]),
    (S3SigV4Auth, "s3", "/bucket//a%20b", b"x" * (3 << 20), keys[1]),
    (SigV4Auth, "sts", "/stranger", b"", "some other key"),
]:
    request = AWSRequest("PUT", "https://mock.test" + path, {"X-Note": "a   b"}, body)
    signer(Credentials(keys[0], secret, keys[2]), service, "eu-west-1").add_auth(request)
    link.request("PUT", path, body, dict(request.headers))
    link.getresponse().read()"""


def verifies(seen):
    """Whether botocore, given the real key, makes the signature that the server got."""
    credential, names, signature = seen.headers["authorization"].split(", ")
    key_id, _, region, service, _ = credential.split("=")[1].split("/")
    headers = {name: seen.headers[name] for name in names.split("=")[1].split(";")}
    request = AWSRequest(seen.method, f"https://mock.test{seen.path}", headers, seen.body)
    request.context["timestamp"] = seen.headers["x-amz-date"]
    real = Credentials(*AWS.values())
    signer = (S3SigV4Auth if service == "s3" else SigV4Auth)(real, service, region)
    text = signer.string_to_sign(request, signer.canonical_request(request))
    return (key_id, seen.headers["x-amz-security-token"], signature) == (
        real.access_key,
        real.token,
        f"Signature={signer.signature(text, request)}",
    )


def test_what_the_placeholder_signed_is_signed_again_with_the_real_key(world, serve):
    server = serve()
    grants = [word for name in AWS for word in ("--grant", f"{name}@mock.test")]
    out = world.sh(python(SIGN), *server.options, *grants, env=AWS).stdout
    assert not any(value in out for value in AWS.values())
    assert [verifies(request) for request in server.requests] == [True, True, True, False]


def test_an_upload_that_signs_each_chunk_is_refused_with_the_fix(world, serve):
    server = serve()
    script = f"""curl -sS --aws-sigv4 aws:amz:here:s3 \\
        -u $AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY \\
        -H 'X-Amz-Content-Sha256: STREAMING-AWS4-HMAC-SHA256-PAYLOAD' -d part {server.url}/"""
    grants = [word for name in AWS for word in ("--grant", f"{name}@mock.test")]
    assert "signs each chunk" in world.sh(script, *server.options, *grants, env=AWS).stdout
    assert server.requests == []
