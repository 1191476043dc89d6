import argparse
from dataclasses import dataclass

import pytest

from pointtta_ros.errors import InputError
from pointtta_ros.settings import DeviceSettings, Settings, add_flags, from_flags, load_yaml, setting
from tools.settings_pages import parameter_file


@dataclass(frozen=True)
class Example(Settings):
    range_m: float = setting(1.5, "Up to 100% of it.", unit="m", low=0, high=100)
    steps: int = setting(3, "Steps.", low=0)
    mesh: bool = setting(False, "Meshes.")
    method: str = setting("auto", "Method.", choices=("auto", "none"))
    frame: str = setting("", "Frame.")
    corner: tuple[float, ...] = setting((), "Corner.", length=3)
    files: tuple[str, ...] = setting((), "Files.")


EXPECTED = Example(0.001, 2, True, "none", "007", (0, -1, 2), ("a b.stl",))
FLAT = "range_m: 1e-3\nsteps: 2.0\nmesh: true\nmethod: none\nframe: 007\ncorner: [0, -1, 2]\nfiles: [a b.stl]\n"


def nested(key, text=FLAT):
    return f"{key}:\n  ros__parameters:\n" + "".join(f"    {line}\n" for line in text.splitlines())


def parsed(*words):
    parser = argparse.ArgumentParser()
    add_flags(parser, Example)
    assert "Up to 100% of it" in parser.format_help()
    return from_flags(Example, parser.parse_args(words), "completion")


@pytest.mark.parametrize(
    "content",
    [
        FLAT.encode(),
        FLAT.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        FLAT.replace("\n", "\r").encode("utf-16"),
        FLAT.replace(": ", ":\t").encode(),
        f"# Our robot\n---\n{FLAT}".encode(),
        FLAT.upper().replace("A B.STL", "a b.stl").encode(),
        FLAT.replace("[0, -1, 2]", "0; -1; 2").replace("[a b.stl]", "a b.stl").replace("range_m", "range-m").encode(),
        nested("/**", FLAT + "use_sim_time: true\nreliability: reliable").encode(),
        nested("my_renamed_node").encode(),
        (nested("/robot/completion") + nested("/**", "steps: 9") + nested("planner", "speed: 2")).encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "s.yaml").write_bytes(content)
    assert parsed("--config", str(tmp_path / "s.yaml")) == EXPECTED


def test_flags_give_every_type_and_win_over_the_file(tmp_path):
    words = "--range-m 1e-3 --steps 2 --mesh --method NONE --frame 007 --corner 0 -1 2 --files"
    assert parsed(*words.split(), "a b.stl") == EXPECTED
    (tmp_path / "s.yaml").write_text(FLAT)
    assert parsed("--config", str(tmp_path / "s.yaml"), "--no-mesh", "--steps", "0") == EXPECTED.replace(
        mesh=False, steps=0
    )


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("stepz: 1", "did you mean 'steps'"),
        ("steps: 1.5", "steps must be a whole number"),
        ("steps: inf", "steps must be a whole number"),
        ("range_m: 1,5", "range_m must be a number"),
        ("range_m: nan", "range_m must be a number"),
        ("range_m: 101", "range_m must be 0 to 100 m, not 101"),
        ("mesh: maybe", "mesh must be true or false"),
        ("method: best", "one of auto, none"),
        ("corner: [1, 2]", "corner must hold 3 numbers"),
        ("frame: [a]", "frame must be text"),
        ("steps: 1\nSteps: 2", "line 2 sets steps a second time"),
        ("", "name: value"),
        ("- steps", "name: value"),
        ("steps: [", "s.yaml"),
        ("steps: 1\n" + nested("/**"), "outside"),
        (nested("a") + nested("b"), "none for completion"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_file_names_its_fault(tmp_path, text, reason):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(InputError, match=reason):
        parsed("--config", str(tmp_path / "s.yaml"))


def test_a_written_parameter_file_reads_back_as_the_defaults(tmp_path):
    (tmp_path / "s.yaml").write_text(parameter_file(Example, "Heading"))
    values = load_yaml(tmp_path / "s.yaml")
    assert values.keys() == Example.specs().keys() - {"corner", "files"}
    assert Example.from_mapping(values) == Example()


def test_values_as_python_callers_give_them():
    import torch

    assert Example(method=None).method == "none"
    assert DeviceSettings(torch.device("cuda", 1)).device == "cuda:1"
