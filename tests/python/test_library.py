"""The standard library's state between calls: caches, the environment, weak references."""

import copy
import functools
import logging
import os
import weakref

import pytest
import torch
import vkcompile
from oracle import reasons, report
from programs.library import Settings


def compile(function):
    vkcompile.reset()
    return vkcompile.compile(function, backend="eager")


@pytest.mark.parametrize("maxsize", [None, 0, 2])
@pytest.mark.parametrize("typed", [False, True])
def test_a_cache_is_used_and_counted_as_in_python(maxsize, typed):
    def run(wrap):
        misses = []

        @functools.lru_cache(maxsize, typed)
        def lookup(*args, **kwargs):
            misses.append((args, kwargs))
            return [len(misses)]

        call = wrap(lambda key: (lookup(key), lookup(key, scale=2) is lookup(key, scale=2)))
        results = [call(key) for key in (1, 1, 1.0, "a", 1, "a", "a")]
        return results, misses, lookup.cache_info()

    assert run(compile) == run(lambda function: function)


@pytest.mark.parametrize("maxsize", [None, 8])
def test_a_cache_hit_is_no_break(maxsize):
    scale = functools.lru_cache(maxsize)(lambda name, power: len(name) ** power)
    scale("abc", power=2)
    assert compile(lambda x: x * scale("abc", power=2))(torch.ones(())) == 9
    assert reasons() == []


def test_logging_once_is_no_break(caplog):
    @functools.cache
    def warn_once(logger, message):
        logger.warning(message)

    logger = logging.getLogger("once")
    compiled = compile(lambda x: warn_once(logger, "careful") or x + 1)
    assert [compiled(torch.ones(())) for _ in range(3)] == [2, 2, 2]
    assert caplog.messages == ["careful"]
    assert reasons() == []


def test_the_environment_is_read_on_each_call(monkeypatch):
    compiled = compile(lambda: os.environ.get("VKCOMPILE_TEST_FLAG", "0") == "1")
    assert not compiled()
    monkeypatch.setenv("VKCOMPILE_TEST_FLAG", "1")
    assert compiled()


def test_a_deep_copy_follows_sharing_but_not_addresses():
    def shares(settings):
        first, second = copy.deepcopy(settings).sizes
        return first is second

    compiled, part = compile(shares), [1]
    kept = [Settings([[size], [size]]) for size in range(300, 304)]
    assert not any(map(compiled, kept))
    assert report()["recompiles"] == []
    assert compiled(Settings([part, part]))


def test_a_weak_reference_sees_a_death_in_the_same_call():
    def drop(holder, reference):
        before = reference() is None
        holder.parent = None
        return before, reference() is None

    compiled = compile(drop)
    for _ in range(2):
        holder = Settings([], parent=Settings([]))
        reference = weakref.ref(holder.parent)
        assert compiled(holder, reference) == (False, True)


def test_torch_compile_would_also_break_at_a_copy_of_a_tensor():
    compile(lambda x: copy.deepcopy(x + 1) * 2)(torch.ones(2))
    assert "GB4198" in vkcompile.report().to_json()
