import platform

import pytest

import autograd_core as ac
from autograd_core.compiler.llvm import jit

X86 = {"avx2": ("haswell", "+avx,+avx2,+fma"), "sse2": ("x86-64", "")}


@pytest.fixture(params=["host", *X86])
def target(request, monkeypatch):
    """Compile for this processor, and for each older x86 one that it can stand in for."""
    host = jit.host()
    if request.param != "host":
        cpu, features = X86[request.param]
        able = set(filter(None, features.split(","))) <= set(host.features.split(","))
        if platform.machine().lower() not in ("x86_64", "amd64") or not able:
            pytest.skip(f"this processor cannot run {request.param} code")
        monkeypatch.setattr(jit, "host", lambda: jit.Target(host.triple, cpu, features))


@pytest.fixture
def threads():
    """`ac.set_threads`, undone after the test."""
    before = ac.get_threads()
    yield ac.set_threads
    ac.set_threads(before)
