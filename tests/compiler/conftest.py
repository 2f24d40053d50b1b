import platform
import signal
import threading

import pytest

import autograd_core as ac
from autograd_core.compiler.checker import check
from autograd_core.compiler.llvm import jit
from autograd_core.compiler.runtime import kernel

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


@pytest.fixture
def assembly(monkeypatch):
    """The text of each module that is compiled."""
    texts, compile_text = [], jit.Code.__init__

    def keeping(code, text, *args, **options):
        texts.append(text)
        compile_text(code, text, *args, **options)

    monkeypatch.setattr(jit.Code, "__init__", keeping)
    return texts


@pytest.fixture
def deadline():
    """Press Ctrl-C if the test is still running after a minute."""
    timer = threading.Timer(60, signal.raise_signal, [signal.SIGINT])
    timer.start()
    yield
    timer.cancel()


@pytest.fixture(autouse=True)
def checked_passes(monkeypatch):
    """Check the graph that each pass is given, and the one that it makes."""

    def checked_products(recording, *sizes):
        check(recording.graph, [*recording.outputs, *recording.extras, recording.passed])
        model = find_products(recording, *sizes)
        check(model.graph, [*model.outputs, *model.extras, model.passed])
        return model

    def checked_lower(task):
        check(task.graph, roots(task))
        lowered = lower(task)
        check(lowered.graph, roots(lowered), lowered=True)
        return lowered

    def roots(task):
        vectors = [node for _, left, right in task.outers for node in (*left, *right)]
        return [*task.results, *task.sums.values(), *vectors]

    find_products, lower = kernel.find_products, kernel.lower
    monkeypatch.setattr(kernel, "find_products", checked_products)
    monkeypatch.setattr(kernel, "lower", checked_lower)
