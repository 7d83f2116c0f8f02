"""Importing images, and running in them."""

import gzip
import json
import shutil
import stat
import tarfile

import pytest
from harness import SOURCE
from images import entry, hard_link, link, oci, saved, shell_layer, tar
from rows import world_of
from slow_rows import contained_cases

BASE = tar({"bin/tool": "1", "etc/gone": "x", "var/old/a": "x", "var/kept": "x"})


def cache(world):
    return world.home / ".local/share/bellglass/images"


def folder(world, files):
    for name, data in files.items():
        world.write(world.home / "layout" / name, data)
    return world.home / "layout"


def archive(world, files):
    return world.write(world.home / "image.tar", tar(files))


def imported(world, source):
    world.run("image", "import", source, "--name", "it")
    [record] = world.json("image", "ls")
    return cache(world) / record["id"] / "rootfs"


def refusal(world, source):
    error = world.run("image", "import", source, status=1).stderr
    assert world.json("image", "ls") == [] and list(cache(world).iterdir()) == []
    return error


def files_in(root):
    return {str(p.relative_to(root)): p.read_text() for p in root.rglob("*") if p.is_file()}


@pytest.mark.parametrize("form", [(oci, folder), (oci, archive), (saved, archive), (saved, folder)])
def test_layers_and_whiteouts(world, form):
    build, store = form
    top = {"bin/tool": "2", "etc/.wh.gone": "", "var/old/b": "y", "var/.wh..wh..opq": "", "é": "z"}
    root = imported(world, store(world, build(BASE, tar(top))))
    assert files_in(root) == {"bin/tool": "2", "var/old/b": "y", "é": "z"}


def test_a_compressed_tar_of_a_root(each_world):
    source = each_world.write("root.tar.gz", gzip.compress(BASE))
    assert files_in(imported(each_world, source))["bin/tool"] == "1"


def test_links_resolve_inside_and_nothing_is_privileged(each_world):
    world = each_world
    outside = world.write(world.home / "outside/file", "mine").parent
    layer = {
        f"{outside}/file": "theirs",
        "abs": link(str(outside)),
        "up": link("../" * 12),
        "abs/new": "1",
        "up/top": "2",
        "abs/.wh.file": "",
        "same": hard_link("abs/new"),
        "suid": entry(tarfile.REGTYPE, mode=0o6755),
        "dev/null": entry(tarfile.CHRTYPE, devmajor=1, devminor=3),
    }
    root = imported(world, archive(world, oci(tar(layer))))
    assert files_in(outside) == {"file": "mine"}
    assert (root / "top").read_text() == "2" and (root / "same").read_text() == "1"
    assert stat.S_IMODE((root / "suid").stat().st_mode) == 0o755
    assert not (root / "dev/null").exists()


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        ({"../escape": "x"}, "leads out of the image"),
        ({"a": hard_link("../index.json")}, "leads out of the image"),
        ({"a": hard_link("/etc/passwd")}, "link to /etc/passwd"),
        ({"a/.wh...": ""}, "names nothing"),
        ({"a/" * 300 + "f": ""}, "too deep"),
    ],
)
def test_entries_that_lead_outside_are_refused(world, layer, words):
    assert words in refusal(world, archive(world, oci(tar(layer))))


def test_too_many_layers_are_refused(world):
    assert "from 1 to 512" in refusal(world, archive(world, oci(*[BASE] * 513)))


@pytest.mark.parametrize("build", [oci, saved])
def test_a_wrong_digest_is_refused(world, build):
    files = build(BASE)
    name = next(n for n, data in files.items() if data == BASE or data.startswith(b"\x1f\x8b"))
    files[name] = tar({"bin/tool": "swapped"})
    assert "layer 1" in (error := refusal(world, archive(world, files))) and "damaged" in error


def test_what_is_no_image_gets_a_reason(world):
    assert "No such file" in refusal(world, "./missing.tar")
    assert "not a tar archive" in refusal(world, world.write("notes", "hello\n" * 200))
    assert "neither" in refusal(world, archive(world, {"README": "x"}))
    assert "s390x" in refusal(world, archive(world, oci(BASE, architecture="s390x")))
    assert "runcated" in refusal(world, world.write("cut", tar({"bin/a": "x" * 9000})[:4000]))


@pytest.mark.parametrize(
    ("index", "words"),
    [
        ("{", "index.json:1"),
        ("{}", "leads to no image manifest"),
        ('{"manifests": [{"platform": {"os": "windows"}}]}', "no image for linux/"),
        (link("."), "is not a file"),
    ],
)
def test_a_layout_with_a_bad_index_is_refused(world, index, words):
    assert words in refusal(world, archive(world, {**oci(BASE), "index.json": index}))


def test_a_file_that_would_fill_the_disk_is_refused_unwritten(world):
    huge = tarfile.TarInfo("bin/huge")
    huge.size = 65 << 30
    assert "more than 64 GiB" in refusal(world, archive(world, oci(huge.tobuf() + bytes(4096))))


def test_a_plain_directory_needs_no_import(world):
    root = world.write(world.home / "root/bin/tool", "").parent.parent
    assert "give it to --image" in world.run("image", "import", root, status=1).stderr


def test_one_of_several_is_chosen_by_tag(world):
    layout = folder(world, oci(BASE, tags=("v1", "v2")))
    assert "v1, v2" in refusal(world, layout)
    assert files_in(imported(world, f"{layout}:v2"))


def test_names_share_files_until_the_last_is_removed(world):
    source = archive(world, oci(BASE))
    root = imported(world, source)
    world.run("image", "import", source)
    assert "did you mean it?" in world.run("image", "rm", "iy", status=1).stderr
    world.run("image", "rm", "it")
    assert root.exists()
    world.run("image", "rm", root.parent.name[:8])
    assert not root.parent.exists()


@pytest.mark.skipif(not shutil.which("skopeo"), reason="skopeo is not installed")
def test_a_reference_goes_through_skopeo(world, serve):
    files = oci(BASE)
    index = json.loads(files["index.json"])["manifests"][0]

    def registry(handler, request):
        name = index["digest"] if "/manifests/v1" in request.path else request.path.split("/")[-1]
        data = files.get("blobs/" + name.replace(":", "/"), b"{}")
        status = 200 if data != b"{}" or request.path == "/v2/" else 404
        handler.reply(data, status, {"Content-Type": index["mediaType"]})

    address = f"127.0.0.1:{serve(tls=False, respond=registry).port}"
    conf = f'[[registry]]\nlocation = "{address}"\ninsecure = true\n'
    world.write(world.home / ".config/containers/registries.conf", conf)
    world.env["REGISTRY_AUTH_FILE"] = str(world.home / "auth.json")
    assert "skopeo: " in refusal(world, f"{address}/tiny:v2")
    assert files_in(imported(world, f"{address}/tiny:v1"))["bin/tool"] == "1"


def test_index_version_1_opens_and_a_newer_one_is_refused(world):
    text = (SOURCE / "tests/fixtures/images/index-v1.json").read_text()
    index = world.write(cache(world) / "index.json", text)
    assert [image["name"] for image in world.json("image", "ls")] == ["node"]
    index.write_text('{"version": 2}')
    assert "newer" in world.run("image", "rm", "node", status=1).stderr
    assert index.read_text() == '{"version": 2}'


@pytest.mark.parametrize("case", contained_cases())
def test_a_session_runs_in_the_image(program, case):
    row, who = case
    with world_of(program, who) as world:
        source = archive(world, oci(shell_layer(), tar({"marker": "one"}), env=["FROM_IMAGE=1"]))
        world.write("file", " two")
        script = 'cat /marker file; echo " $FROM_IMAGE"; ! test -e /usr/bin/env'
        assert world.sh(script, "--row", row.name, "--image", source).stdout == "one two 1\n"


def test_a_changed_file_is_imported_again_and_kept_while_in_use(world):
    source = archive(world, oci(BASE))
    world.run("image", "import", source)
    archive(world, oci(shell_layer(), tar({"marker": "new"})))
    session = world.start("--image", source, command=["cat"])
    assert session.sh("cat /marker").stdout == "new"
    assert "is using" in world.run("image", "rm", source, status=1).stderr


def test_a_directory_is_an_image_and_gains_a_missing_command(world):
    root = world.home / "root"
    world.host(f"mkdir {root}; tar -C {root} -xf {world.write(world.home / 't', shell_layer())}")
    before = world.host(f"find {root}")
    world.write(world.home / "bin/agent", "#!/bin/sh\necho ran\n", 0o755)
    env = {"PATH": f"{world.home}/bin:/usr/bin"}
    assert world.run("--image", root, "agent", env=env).stdout == "ran\n"
    assert world.host(f"find {root}") == before
    assert "your own files" in world.sh("true", "--image", "/", status=125).stderr
    assert "another row" in world.sh("true", "--image", root, "--row=process", status=125).stderr
