"""The analysis and the real loaders agree on generated trees of libraries."""

import os

import pytest

from policygen.elf.dependencies import libraries_at_start
from policygen.elf.file import read_elf
from policygen.elf.link_map import file_id
from policygen.elf.linkage import read_linkage
from policygen.elf.search import using_library_path
from policygen.facts.cache import FactCache
from policygen.program.modules import MissingLibraryError, ProcessImage
from tests.integration.analysis.layouts import SYMBOLS, Layout

SEEDS = int(os.environ.get("ASC_LAYOUTS", "16"))
OLDER_PROCESSORS = ("glibc.cpu.hwcaps=-AVX2", "glibc.cpu.hwcaps=-SSE4_2:glibc.cpu.hwcap_mask=0")


def assert_same_bindings(layout, image, module, actual):
    pointers = read_linkage(module.elf).pointers
    places = layout.references_of(module.path)
    for symbol, place, number in zip(SYMBOLS, places, actual, strict=True):
        bound = image.bind(module, pointers[place]) if place in pointers else []
        expected = {definer.elf.word(address) for definer, address in bound}
        assert number in expected | ({0} if layout.has_variants or not bound else set()), symbol
        is_unique = any(symbol in m.facts.export_traits.unique for m in image.modules)
        may_be_own = file_id(module.path) in layout.bind_locally
        if not (layout.has_variants or is_unique or may_be_own):
            others = {definer.elf.word(a) for definer, a in bound if definer is not module}
            assert others <= {number}, symbol


@pytest.mark.parametrize(
    ("libc", "seed"),
    [*(("glibc", seed) for seed in range(SEEDS)), *(("musl", seed) for seed in range(SEEDS // 3))],
)
def test_the_same_files_and_the_same_definitions(lab, monkeypatch, libc, seed):
    monkeypatch.chdir(lab.directory)
    lab.store.prepare()
    layout = Layout(lab, seed, is_musl=libc == "musl")
    runs = [layout.run(tunables) for tunables in ("", *OLDER_PROCESSORS * layout.has_variants)]
    with using_library_path(layout.library_path):
        try:
            image = ProcessImage(
                read_elf(layout.program), FactCache(lab.store.facts), lambda _: None
            )
        except MissingLibraryError:
            assert not any(runs)
            return
        listed = libraries_at_start(image.program.elf)

    modules = {file_id(m.path): m for m in image.modules if m is not image.loader}
    assert {file_id(path) for path in (layout.program, *listed)} == modules.keys()
    del modules[file_id(lab / "versions/libversions.so")]
    if not layout.has_variants:
        assert set(map(file_id, runs[0] or ())) == modules.keys()
    for run in filter(None, runs):
        for path, actual in run.items():
            assert file_id(path) in modules, path
            assert_same_bindings(layout, image, modules[file_id(path)], actual)
