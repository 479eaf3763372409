"""`outboard package` on the example packages, whose code the GPU compilers have built."""

import json
import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("OUTBOARD_BUILD", Path(__file__).parents[2] / "build"))
EXAMPLES = BUILD / "examples" / "packages"
PHASES = {"m": 2, "k": 8}
VENDORS = [
    vendor for vendor in ("cuda", "hip") if (BUILD / f"lib/liboutboard-{vendor}.so").exists()
]


def call(program, *arguments):
    environment = {name: value for name, value in os.environ.items() if name != "OUTBOARD_DEVICE"}
    command = [BUILD / "bin" / program, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


def package(*arguments):
    return call("outboard", "package", *arguments)


def succeeded(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(EXAMPLES / "m", tmp_path / "m")


@pytest.fixture(scope="module")
def gpu():
    if "gpu:0" not in call("outboard", "devices", "--json").stdout:
        pytest.skip("there is no GPU")


@pytest.mark.parametrize("vendor", VENDORS)
def test_inspect_reads_each_gpu_vendors_code(vendor):
    plan = json.loads(
        succeeded(
            package("inspect", EXAMPLES / "k", "--size", "3840x2160", "--code", vendor, "--json")
        )
    )
    assert (plan["base_grid"], plan["checksums"]) == ([960, 544], True)
    assert (plan["input_bytes"], plan["output_bytes"]) == (16_711_680, 41_779_200)
    assert [launch["grid"] for launch in plan["preparation"]] == [[64, 1, 1]] * 11
    assert [len(phase) for phase in plan["phases"]] == [14] * 8
    launches = {launch["entry"]: launch for launch in plan["phases"][0]}
    assert launches["dltss_pwin_enc0_layer"]["grid"] == [121, 69, 1]
    assert launches["dltss_pwin_dec5_layer_post3"]["grid"] == [32, 24, 1]
    assert launches["dltss_pwin_dec5_layer_post3"]["block"] == [32, 1, 8]
    prefix = {"cuda": "sm_", "hip": "gfx"}[vendor]
    assert all(target.startswith(prefix) for target in plan["layers"][0]["targets"])

    text = succeeded(
        package("inspect", EXAMPLES / "m", "--size", "1280x720", "--phase", 1, "--code", vendor)
    )
    assert "0 swin_enc1 640 x 368 2,0 81 x 46 32 x 1 x 4 input S1, G1" in " ".join(text.split())


@pytest.mark.parametrize("vendor", VENDORS)
def test_cut_off_gpu_code_is_refused(copy, vendor):
    code = next((copy / vendor).glob("swin_tube.*"))
    code.write_bytes(code.read_bytes()[:-40])
    result = package("inspect", copy, "--code", vendor)
    assert result.returncode == 1
    assert f"{code.name}: the file is cut off" in result.stderr


@pytest.mark.skipif("cuda" not in VENDORS, reason="the CUDA module was not built")
def test_gpu_code_for_the_other_presets_parameters_is_refused(copy):
    name = "dltss_pwin_enc0_layer"
    shutil.copy(EXAMPLES / "k" / "cuda" / f"{name}.cubin", copy / "cuda")
    network = copy / "hipnet.bin"
    network.write_bytes(patched(16, name.encode())(network.read_bytes()))
    manifest = {"version": 1, "input_token_bytes": 32, "output_token_bytes": 48}
    (copy / "manifest.json").write_text(json.dumps(manifest))
    assert "takes 176 bytes of arguments, and preset M" in package("inspect", copy).stderr


def patched(offset, patch):
    return lambda file: file[:offset] + patch + file[offset + len(patch) :]


TUBE = 16 + 2 * 64


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (patched(TUBE + 48, struct.pack("<Q", 1 << 60)), "the offset is wrong"),
        (patched(TUBE, b"../../x\0"), "'../../x' is not letters"),
        (patched(TUBE + 40, struct.pack("<I", 1)), "the divisor is 1, and must be 4"),
        (patched(TUBE + 32, struct.pack("<i", -8)), "the shift is -8,0"),
        (patched(5000, b"damage"), "it is damaged"),
        (lambda file: file[:300], "cut off"),
        (lambda file: file[:-1], "cut off"),
    ],
)
def test_a_bad_package_fails_before_a_device_is_opened(copy, tmp_path, damage, words):
    network = copy / "hipnet.bin"
    network.write_bytes(damage(network.read_bytes()))
    result = package("run", copy, "--output", tmp_path / "out")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"outboard: {network}: ")
    assert words in result.stderr
    assert list(tmp_path.iterdir()) == [copy]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--device", "127.0.0.1:1"), "only in this process"),
        (("--device", "cpu"), "native GPU code"),
        (("--size", "255x256"), "within 256 to 8192"),
        (("--size", "1080p"), "not a size"),
        (("--phase", "8"), "--phase"),
        (("--timeout", "0"), "more than 0"),
        (("--output", __file__), "add --force"),
    ],
)
def test_wrong_calls(options, words):
    result = package("run", EXAMPLES / "k", *options)
    assert result.returncode == 2
    assert words in result.stderr


def test_input_of_the_wrong_length_leaves_no_output(tmp_path):
    result = package("run", EXAMPLES / "k", "--input", __file__, "--output", tmp_path / "out")
    assert result.returncode == 1
    assert "480 x 288 tokens are 4423680" in result.stderr
    assert not list(tmp_path.iterdir())


# At 1100 x 700, K's innermost grid has partial windows; at 2200 x 900, M's post steps loop.
@pytest.mark.parametrize(("preset", "size"), [("m", "1x1"), ("m", "2200x900"), ("k", "1100x700")])
def test_gpu_matches_the_reference_in_every_phase(gpu, tmp_path, preset, size):
    folder, tokens, output = EXAMPLES / preset, tmp_path / "tokens", tmp_path / "output"
    succeeded(call("example_package", "tokens", folder, size, tokens))
    files = ("--input", tokens, "--output", output, "--force")
    for phase in range(PHASES[preset]):
        # The frame that counts comes after one of another phase.
        before = (phase - 1) % PHASES[preset]
        succeeded(package("run", folder, "--size", size, "--phase", before, "--frames", 2, *files))
        print(succeeded(call("example_package", "check", folder, size, phase, tokens, output)))


def test_gpu_keeps_to_the_memory_limit(gpu, tmp_path):
    result = package("run", EXAMPLES / "k", "--memory", "1M", "--output", tmp_path / "out")
    assert result.returncode == 1
    assert "the limit is 1" in result.stderr
    assert not list(tmp_path.iterdir())


def test_gpu_frame_that_outlasts_the_timeout_leaves_no_output(gpu, tmp_path):
    options = ("--size", "8192x8192", "--timeout", "0.001", "--output", tmp_path / "out")
    result = package("run", EXAMPLES / "m", *options)
    assert result.returncode == 1
    assert "frame 0 did not finish" in result.stderr
    assert not list(tmp_path.iterdir())
