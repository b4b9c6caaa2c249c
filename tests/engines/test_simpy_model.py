"""The SimPy model is a real one: an event for each request, one clock, and the public API only."""

import ast
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import simpy
from hypothesis import given, settings
from hypothesis import strategies as st

import sim
from sim.arrays import make_constant
from sim.engines.rate_limits import RateLimit
from sim.engines.simpy_model import CacheModel
from sim.engines.throttled_model import RetryPolicy, ThrottledModel
from sim.units import DAY, SECOND
from tests.support.workloads import (
    PING_POLICIES,
    build_plan,
    make_random_workload,
    make_single_prefix_workload,
    make_workload,
    seeds,
)


class StepRecorder:
    """Counts the calls to `env.step`, and records during which one each method of a model ran."""

    def __init__(self, model):
        self.env, self.step_count, self.calls = model.env, 0, []
        self._step = model.env.step
        model.env.step = self.run_step

    def run_step(self):
        self.step_count += 1
        self._step()

    def record_calls(self, model, method_name):
        """Return a list that gets the request index and `env.now` of each call to the method."""
        method, times = getattr(model, method_name), []

        def call_method(request, *arguments):
            self.calls.append(self.step_count)
            times.append((request.index, self.env.now))
            return method(request, *arguments)

        setattr(model, method_name, call_method)
        return times

    def has_one_event_per_call(self):
        return 0 < len(self.calls) == len(set(self.calls)) <= self.step_count


def build_throttled_model(workload, policy, rpm):
    zeros, plan = make_constant(0, len(workload)), build_plan(workload, policy)
    return ThrottledModel(plan, zeros, [RateLimit(rpm)], RetryPolicy(jitter=0), zeros, zeros)


@pytest.mark.parametrize(
    "workload",
    [
        make_single_prefix_workload(range(0, 6000, 60)),
        make_single_prefix_workload([0] * 100),
        make_workload(range(0, 6000, 60), conversation=np.arange(100) % 7),
    ],
    ids=["one-shot", "simultaneous", "conversations"],
)
def test_each_request_is_an_event_at_its_own_time(workload):
    model = CacheModel(build_plan(workload, "5m"))
    recorder = StepRecorder(model)
    request_times = recorder.record_calls(model, "send_request")
    model.run()
    assert recorder.has_one_event_per_call()
    assert request_times == list(enumerate(workload.time.tolist()))


@settings(max_examples=100)
@given(seeds, st.sampled_from(PING_POLICIES))
def test_each_request_and_ping_of_a_random_workload_is_an_event(seed, policy):
    workload = make_random_workload(seed)
    workload = replace(workload, start=int(workload.time[0]))  # so that every ping is reported
    model = CacheModel(build_plan(workload, policy))
    recorder = StepRecorder(model)
    request_times = recorder.record_calls(model, "send_request")
    ping_times = recorder.record_calls(model, "send_ping")
    pings = model.run().pings
    assert recorder.has_one_event_per_call()
    assert request_times == list(enumerate(workload.time.tolist()))
    assert ping_times == list(zip(pings.request.tolist(), pings.time.tolist(), strict=True))


def test_each_retry_and_ping_of_the_throttled_model_is_an_event():
    # One request a minute. Request 2 is retried twice, which delays its next turn by 120 s.
    workload = make_workload([0, 0, 0, 100], conversation=[0, 1, 2, 2], end=1000 * SECOND)
    model = build_throttled_model(workload, "5m+ping:5m:1", rpm=1)
    recorder = StepRecorder(model)
    attempt_times = recorder.record_calls(model, "attempt_request")
    ping_times = recorder.record_calls(model, "send_ping")
    model.run()
    assert recorder.has_one_event_per_call()
    attempts = [(0, 0), (1, 0), (2, 0), (1, 60), (2, 60), (2, 120), (3, 220)]
    assert attempt_times == [(index, seconds * SECOND) for index, seconds in attempts]
    assert ping_times == [(0, 300 * SECOND), (1, 360 * SECOND), (3, 520 * SECOND)]


@settings(max_examples=50)
@given(seeds, st.sampled_from(["5m", "5m+ping:4m:3"]), st.sampled_from([1, 2, 10**6]))
def test_throttled_model_has_an_event_for_each_attempt_on_a_random_workload(seed, policy, rpm):
    model = build_throttled_model(make_random_workload(seed), policy, rpm)
    recorder = StepRecorder(model)
    recorder.record_calls(model, "attempt_request")
    recorder.record_calls(model, "send_ping")
    model.run()
    assert recorder.has_one_event_per_call()


def test_user_process_can_clear_the_cache_at_midnight():
    def clear_cache_daily(model):
        while True:
            yield model.env.timeout(DAY - model.env.now % DAY)
            model.cache.clear()

    workload = make_single_prefix_workload([86_280, 86_340, 86_400, 86_460])
    plan = build_plan(workload, "5m")
    assert CacheModel(plan).run().read.tolist() == [0, 10_000, 10_000, 10_000]
    model = CacheModel(plan)
    model.env.process(clear_cache_daily(model))
    assert model.run(until=workload.end + 1).read.tolist() == [0, 10_000, 0, 10_000]


def test_subclass_can_change_how_pings_are_sent():
    class PingOutageModel(CacheModel):
        def send_ping(self, request, segments):
            return self.env.now < 1000 * SECOND and super().send_ping(request, segments)

    plan = build_plan(make_single_prefix_workload([0, 900, 1800]), "5m+ping:4m:9")
    normal, outage = CacheModel(plan).run(), PingOutageModel(plan).run()
    assert (normal.read.tolist(), len(normal.pings)) == ([0, 10_000, 10_000], 6)
    assert (outage.read.tolist(), len(outage.pings)) == ([0, 10_000, 0], 3)


def list_private_names(path):
    """Return the attributes and imported names in a file that start with one underscore."""
    nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
    names = set()
    for node in nodes:
        if isinstance(node, ast.Attribute):
            names.add(node.attr)
        elif isinstance(node, ast.alias):
            names.add(node.name)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):  # as in `getattr`
            names.add(node.value)
    return {name for name in names if name[1:] and name[0] == "_" and name[1] != "_"}


def test_no_module_uses_a_private_attribute_of_simpy():
    simpy_paths = (Path(module.__file__) for module in (simpy.core, simpy.events))
    private_names = set().union(*map(list_private_names, simpy_paths))
    assert {"_ok", "_value", "_queue", "_now"} <= private_names
    paths = sorted(Path(sim.__file__).parent.rglob("*.py"))
    assert any(path.name == "simpy_model.py" for path in paths)
    uses = {path.name: list_private_names(path) & private_names for path in paths}
    assert {name: names for name, names in uses.items() if names} == {}
