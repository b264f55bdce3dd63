"""A part that asc can do without never ends the build, and is never left out in silence."""

import re
import shutil

import pytest

from policygen.errors import AscError
from rewriter import native
from tests.support.paths import CHECKOUT


def build(lab, *settings):
    """`-o required` takes the other parts as built, and so keeps this quick."""
    places = (f"BUILD={lab / 'build'}", f"NATIVE={lab / 'bin'}")
    (lab / "bin").mkdir(exist_ok=True)
    if not (lab / "build").exists():
        shutil.copytree(CHECKOUT / "build/generated", lab / "build/generated")
    make = ("make", "-s", "-C", CHECKOUT, "-f", "native.mk", "-o", "required")
    return lab.run(*make, *places, *settings, "optional-asc-scanner")


@pytest.mark.quick_cases("broken")
@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("CC=cc -nostdinc", "it needs libyara-dev$"),
        ("WARNINGS=-Dmain=1", "its build failed with: .*error: expected identifier"),
    ],
    ids=["missing", "broken"],
)
def test_the_real_reason_is_kept_until_it_is_mended(lab, monkeypatch, setting, reason):
    monkeypatch.setattr(native, "_PARTS", lab / "bin")
    result = build(lab, setting)
    assert (result.status, "asc-scanner is left out" in result.err) == (0, True), result
    with pytest.raises(AscError) as refusal:
        native.scanner_path()
    assert re.search(reason, refusal.value.cause)

    assert build(lab).status == 0
    assert (native.scanner_path().name, native.omitted_parts()) == ("asc-scanner", {})


def test_a_missing_toolchain_is_named(lab):
    result = lab.run(
        "make", "-s", "-C", CHECKOUT, "-f", "native.mk", "CC=cc -nostdinc", "toolchain"
    )
    assert result.status == 2
    assert "sodium.h" in result.err
    assert "apt-get install build-essential libsodium-dev" in result.err
