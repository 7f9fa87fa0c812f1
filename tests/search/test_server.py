"""Threads and placement, on a simulated engine. The speeds follow those measured on a twin with 10 GB free."""

import itertools
from dataclasses import replace
from statistics import median
from types import SimpleNamespace

import pytest

import specdec
from specdec.engines.plan import PLAIN
from specdec.engines.protocol import Host, Setting
from specdec.errors import ExternalError
from specdec.measure.measurements import Run, RunSpec
from specdec.measure.runner import Runner
from specdec.results.result import Sample
from specdec.search.confirm import Passes, compare
from specdec.workload.requests import Request
from tests.support import simulation
from tests.support.simulation import EVERY_KEY, Machine, cached_card, dense_card, drafter, small_card, tune

LOSING = drafter(cost=lambda n: 2 + 0.9 * n)
ONE_THREAD = Machine(
    noise=0.01,
    start_seconds=1.5,
    tokens_per_second=14,
    host=Host(EVERY_KEY, {"threads": "1"}, computes_on_cpu=True, threads=1, cores=2, hardware_threads=2),
    speed=lambda setting: 1.8 if setting.options.get("threads") == 2 else 1,
)


def winner_of(result):
    return result.trial(result.verdict.trial)


def test_it_finds_the_threads_and_the_drafter_and_gives_each_its_credit():
    result, engine = tune(drafter(0.75), ONE_THREAD)
    verdict, own = result.verdict, drafter(0.75)
    assert [trial.id for trial in result.trials] == ["current", "none,threads=2", "dflash-4,threads=2"]
    assert (verdict.trial, verdict.may_apply, engine.clock < 345) == (result.trials[2].id, True, True)
    assert verdict.from_server.speedup == pytest.approx(1.8, rel=0.04)
    assert verdict.from_drafting.speedup == pytest.approx(own.speedup(own.best), rel=0.04)
    assert verdict.whole_requests.speedup == pytest.approx(engine.truth(result.trials[2]), rel=0.04)
    assert len(result.trials[0].speed_by_start) == 3 < len(result.trials[1].speed_by_start)


def test_where_drafting_adds_nothing_the_flags_alone_are_the_answer():
    result, _ = tune(LOSING, ONE_THREAD)
    assert (result.verdict.trial, result.verdict.may_apply) == ("none,threads=2", True)
    assert result.verdict.from_drafting.speedup < 1.03
    assert "is left out" in result.verdict.conditions[0]


def test_a_drafter_that_loses_with_all_slots_busy_does_not_take_the_threads_with_it():
    result, _ = tune(drafter(0.75, busy_slowdown=4), replace(ONE_THREAD, slots=4, sets_slots=True))
    assert (result.verdict.trial, result.verdict.under_load.speedup) == ("none,threads=2", pytest.approx(1.8, rel=0.05))


@pytest.mark.parametrize(
    "host",
    [
        replace(ONE_THREAD.host, threads=2, values={}),
        replace(ONE_THREAD.host, free_keys=EVERY_KEY - {"threads"}),
        replace(ONE_THREAD.host, cores=0, hardware_threads=0),
        Host(EVERY_KEY, {"n-gpu-layers": "99"}, ["CUDA0"], has_experts=True, threads=8, cores=16, hardware_threads=32),
    ],
    ids=["good threads", "typed threads", "bound to some cores", "all on one GPU"],
)
def test_no_time_goes_on_rows_that_can_not_matter(host):
    _, engine = tune(drafter(), replace(ONE_THREAD, host=host))
    assert {key for setting in engine.starts for key in setting.options} <= {
        "spec-synth-rates", "p-min", "backend-sampling", "threads-batch"
    }  # fmt: skip


def test_beside_other_programs_it_says_so_first_keeps_the_threads_and_keeps_to_the_budget():
    events, busy = [], replace(ONE_THREAD, cpu_in_use=0.5, tokens_per_second=5)
    with specdec.listening(events.append):
        result, engine = tune(drafter(), busy)
    assert next(event for event in events if event.kind == "warning" or "Trying" in event.message).kind == "warning"
    assert (engine.clock < 290, result.untried[0].what) == (True, "threads")
    with pytest.raises(ExternalError, match="too busy"):
        tune(drafter(), replace(busy, tokens_per_second=1))


def test_experts_that_were_placed_by_hand_are_left_to_the_engine():
    result, engine = tune(drafter(0.75), small_card(), seed=1)
    assert (
        winner_of(result).settings.items() >= {"cpu-moe": False, "fit": "on", "threads": 16, "fit-target": 256}.items()
    )
    assert engine.truth(winner_of(result)) > 0.95 * 1.9 * 1.32 * 1.12 * drafter(0.75).speedup(drafter(0.75).best)
    assert ("context full" in result.notes[-1], engine.clock < 600) == (True, True)
    for trial in result.trials[1:]:
        assert trial.estimated_speedup == pytest.approx(trial.speedup, rel=0.2)


def test_a_smaller_margin_that_does_not_survive_a_full_context_is_taken_back():
    result, _ = tune(drafter(0.75), small_card(survives=lambda setting: "fit-target" not in setting.options), seed=1)
    assert (winner_of(result).method, winner_of(result).settings["threads"]) == ("dflash", 16)
    assert not [trial for trial in result.trials if "fit-target" in trial.settings]
    assert "failed with a full context" in result.untried[-1].reason


@pytest.mark.parametrize(("at_256", "margins"), [(1.12, [256]), (0.5, [256, 512]), (0, [256, 512])])
def test_a_middling_margin_is_tried_only_where_a_small_one_loses(at_256, margins):
    machine = small_card()

    def speed(setting):
        return machine.speed(setting) * (at_256 / 1.12 if setting.options.get("fit-target") == 256 else 1)

    result, engine = tune(LOSING, replace(machine, speed=speed, noise=0.005))
    assert sorted({setting.options.get("fit-target") for setting in engine.starts} - {None}) == margins
    assert winner_of(result).settings["fit-target"] == margins[-1]


def test_on_a_full_gpu_the_room_that_a_drafter_takes_from_the_target_is_in_its_estimate():
    """Within one start it slows plain steps and rounds alike, so single rounds would not show it."""
    files = {"quant": drafter(0.75, burden=1.02)}
    result, _ = tune(drafter(0.75, burden=1.15, files=files), small_card(single_rounds_cost=1, noise=0.005))
    assert winner_of(result).id.startswith("dflash-q4_0-")


def test_a_leaders_luck_is_not_held_against_the_other_estimates():
    own, lucky = drafter(0.75), [1.5]

    def speed(setting):
        return lucky.pop() if lucky and "p-min" in setting.options else 1

    result, _ = tune(own, small_card(speed=speed, noise=0.002))
    leader = winner_of(result)
    assert leader.estimated_speedup > 1.15 * leader.speedup
    others = [row for row in result.estimates if row.series == "dflash"]
    fully_corrected = leader.speedup / leader.estimated_speedup
    assert others
    assert all(row.estimated_speedup / own.speedup(row.n_max) > 1.05 * fully_corrected for row in others)


def test_ngrams_that_draft_nothing_do_not_lead_by_a_lucky_start():
    lucky = [1.3]
    result, _ = tune(LOSING, small_card(speed=lambda each: lucky.pop() if lucky and each.looks_up else 1, noise=0.002))
    assert (lucky, result.trial(result.verdict.leader).method) == ([], "dflash")


def test_a_drafter_that_has_no_room_beside_a_tight_placement_gets_the_engines():
    def speed(setting):
        if setting.options.get("cpu-moe") is not False:
            return 0 if setting.drafter else 1
        return 0.97

    result, _ = tune(drafter(0.75), small_card(speed=speed))
    assert (winner_of(result).method, winner_of(result).settings["fit"]) == ("dflash", "on")


@pytest.mark.parametrize(
    ("key", "value", "machine"),
    [
        ("moe-cache-mib", 6784, small_card()),
        ("split-mode", "tensor", Machine(noise=0.01, host=Host(EVERY_KEY, gpus=["CUDA0", "CUDA1"]))),
        (
            "backend-sampling",
            True,
            Machine(noise=0.01, times_rounds=True, single_rounds_cost=1.8, host=Host(EVERY_KEY, gpus=["CUDA0"])),
        ),
        ("spec-draft-device", "none", small_card()),
        ("p-min", 0.75, small_card()),
        ("spec-draft-sampling", "probabilistic", small_card()),
        ("threads-batch", 32, small_card()),
    ],
)
def test_each_row_wins_where_it_gains(key, value, machine):
    machine = replace(machine, speed=lambda setting: 1.3 if setting.options.get(key) == value else 1)
    result, _ = tune({"draft": drafter(0.75)}, machine, budget=1500)
    assert winner_of(result).settings.get(key) == value, result.untried


def test_a_cache_of_pinned_experts_gets_all_the_room_and_a_drafter_that_loses_beside_it_gets_one_pass():
    result, engine = tune(*cached_card(), prompts=None)
    settings = winner_of(result).settings
    assert settings.items() >= {"cpu-moe": True, "load-mode": "none", "moe-cache-mib": 7936}.items()
    assert [len(trial.speed_by_start) for trial in result.trials] == [3, 3, 1]
    assert (result.verdict.from_drafting.speedup < 1, engine.clock < 520) == (True, True)
    assert max(setting.n_max for setting in engine.starts if setting.has_model) == 3
    assert all(sample.stands_for for sample in result.trials[0].samples)


def test_a_drafter_that_was_wrongly_estimated_to_lose_keeps_its_passes():
    unlucky = [0.4] * 2

    def speed(setting):
        return ONE_THREAD.speed(setting) * (unlucky.pop() if unlucky and setting.drafter else 1)

    machine = replace(ONE_THREAD, speed=speed, times_rounds=False)
    result, _ = tune(drafter(0.75, longest=2), machine)
    assert winner_of(result).method == "dflash"
    assert winner_of(result).estimated_speedup < result.trials[1].estimated_speedup


def test_no_more_experts_go_into_ram_than_it_holds():
    result, engine = tune(LOSING, small_card(host=replace(small_card().host, fits_in_ram=False)))
    assert not [setting for setting in engine.starts if setting.options.get("cpu-moe")]
    assert "Not tried: the expert cache, since the free RAM would not hold all the experts." in result.warnings


def dense(own=None, prompts=None, **changes):
    usual, machine = dense_card(**changes)
    return tune(own or usual, machine, seed=1, prompts=prompts)


def test_a_dense_model_in_ram_is_streamed_from_pinned_memory_and_no_long_draft_runs_on_the_cpu():
    result, engine = dense()
    assert winner_of(result).id == "dflash-7,fit-target=256,load-mode=none,stream-batch=4"
    assert result.trial(result.recommendation.tuned_baseline).settings == {"load-mode": "none", "fit-target": 256}
    assert max(setting.n_max for setting in engine.starts if "stream-batch" not in setting.options) == 3
    assert (len(engine.starts) <= 28, engine.clock < 620) == (True, True)


@pytest.mark.parametrize("streamed_cost", [1.5, 4])
def test_where_the_cpu_beats_the_bus_its_long_drafts_are_tried_too(streamed_cost):
    own = drafter(0.85, cost=lambda n: 1.02 + 0.01 * n, streamed=drafter(0.85, cost=lambda n: streamed_cost * 1.5))
    result, _ = dense(own, tokens_per_second=30, start_seconds=1, loading=lambda setting: 0)
    assert (winner_of(result).n_max, "stream-batch" in winner_of(result).settings) == (7, False)


@pytest.mark.parametrize(("room", "cost", "is_varied"), [(400, 1.3, False), (1500, 1.3, True), (400, 2, True)])
def test_a_streamed_drafter_is_varied_only_if_it_takes_much_room_or_its_rounds_are_dear(room, cost, is_varied):
    own = drafter(0.85, cost=lambda n: 1 + n, streamed=drafter(0.85, cost=lambda n: cost))
    _, machine = dense_card(spare_mib=lambda setting: -7000 - room * bool(setting.drafter))
    _, engine = tune(own, machine, budget=3000)
    assert any("p-min" in setting.options for setting in engine.starts) == is_varied


def test_the_lengths_are_tried_even_if_streaming_has_used_up_the_time():
    own, machine = dense_card()
    result, _ = tune(replace(own, streamed=replace(own, burden=3)), machine, budget=300)
    assert (result.trials[-1].n_max, "stream-batch" in result.trials[-1].settings) == (1, False)


def at_two_drafted(cost, third):
    """On a real CPU a round of 2 cost 2.1 plain steps, between 1.1 for 1 and 1.4 for 3."""
    own = drafter(0.6, cost=lambda n: {1: 1.1, 2: cost, 3: third}.get(n, 3))
    own = replace(own, streamed=replace(own, costs=[1, *[4] * 7]))
    result, _ = dense(own, noise=0.005, tokens_per_second=7, speed=lambda setting: 1)
    return own, result


def test_a_length_that_leads_by_a_guess_is_timed_first_and_its_cost_does_not_bend_the_others():
    own, result = at_two_drafted(2.1, third=1.5)
    assert winner_of(result).n_max in (1, 3)
    shown = {row.n_max: row.estimated_speedup for row in result.timed_estimates if row.series.endswith("=none")}
    assert 2 in shown and shown == pytest.approx({n: own.speedup(n) for n in shown}, rel=0.1)
    assert winner_of(at_two_drafted(1.2, third=1.5)[1]).n_max == 2


def test_a_length_that_was_never_timed_is_marked_as_a_guess():
    _, result = at_two_drafted(2.1, third=2.6)
    assert [row.n_max for row in result.estimates if row.is_guessed] == [2]


def test_slow_starts_leave_none_of_the_servers_rows_out():
    assert winner_of(dense(start_seconds=40)[0]).settings["fit-target"] == 256


def test_a_file_without_a_place_for_the_variable_is_told_how_to_try_streaming():
    result, engine = dense(host=replace(dense_card()[1].host, takes_variables=False))
    assert not [setting for setting in engine.starts if "stream-batch" in setting.options]
    assert "GGML_OP_OFFLOAD_MIN_BATCH=4" in result.untried[0].reason


@pytest.mark.parametrize(("reading", "steps", "is_kept"), [(1.4, 0.98, True), (10, 1, False), (1.4, 0.6, False)])
def test_pinned_memory_is_kept_if_prompts_are_read_faster_and_steps_are_no_slower(reading, steps, is_kept):
    result, _ = tune(
        LOSING,
        replace(
            machine := small_card(noise=0.005),
            reading=lambda setting: reading if "load-mode" in setting.options else 10,
            speed=lambda setting: machine.speed(setting) * (steps if "load-mode" in setting.options else 1),
        ),
    )
    assert ("load-mode" in winner_of(result).settings) == is_kept


@pytest.mark.parametrize(("prompts", "tokens"), [(None, 96), ([f"Prompt {n}" for n in range(10)], 192)])
def test_a_slow_models_answers_are_halved_only_on_the_built_in_prompts(prompts, tokens):
    assert dense(prompts=prompts)[0].workload.max_tokens == tokens


def test_a_large_gain_that_is_not_shown_yet_gets_more_passes_unless_the_budget_is_the_users():
    own, machine = dense_card(noise=0.15)
    passes = [
        max(len(tune(own, machine, seed, **given)[0].trials[-1].speed_by_start) for seed in range(6))
        for given in ({}, {"budget": 500})
    ]
    assert passes[0] > 6 > passes[1]


def test_no_row_touches_the_answers_or_the_capacity():
    _, engine = tune({"draft": drafter(0.75, foresight=0.8)}, small_card(), budget=2000)
    varied = {key for setting in engine.starts for key in setting.options} - {"spec-synth-rates"}
    assert varied == EVERY_KEY - {"split-mode", "stream-batch"} | {"p-min"}


def test_with_every_row_and_none_that_gains_it_seldom_says_faster():
    even = [own.gaining(1) for own in simulation.drafters(4, seed=2)]
    assert simulation.score(tune, even, small_card(noise=0.08, speed=lambda setting: 1))["faster"] <= 1 / 16


def test_a_slow_server_that_has_just_run_is_not_started_again_only_to_be_compared_with():
    _, engine = dense(noise=0.005)
    tuned = "fit-target=256,load-mode=none"
    assert [setting.id for setting in engine.starts[:9]] == [
        "none", "none,threads=14", "none,threads=8", "none,fit-target=256", f"none,{tuned}",
        f"dflash-7,{tuned},stream-batch=4", f"dflash-3,{tuned}", f"dflash-1,{tuned}", "current",
    ]  # fmt: skip


def test_a_large_gain_must_be_shown_over_the_entry_too_before_the_passes_end():
    own, machine = dense_card(noise=0.03)
    assert all(tune(own, machine, seed, prompts=None)[0].verdict.may_apply for seed in range(8))


@pytest.mark.parametrize(("room", "is_varied"), [(400, False), (1500, True)])
def test_beside_far_more_weights_in_ram_no_time_goes_on_the_drafters_own_cost(room, is_varied):
    own = drafter(0.6, cost=lambda n: 1 + 0.25 * n)
    own = replace(own, files={"draft_vocab": own, "quant": own}, streamed=drafter(0.6, cost=lambda n: 4))
    _, machine = dense_card(spare_mib=lambda setting: -7000 - room * bool(setting.drafter))
    _, engine = tune(own, machine, budget=3000)
    tried = " ".join(setting.id for setting in engine.starts)
    assert [word in tried for word in ("-cut", "-q4_0", "device=none", "backend-sampling")] == [is_varied] * 4
    assert "p-min=0.5" in tried


def test_a_dense_models_draft_on_the_cpu_gets_one_p_min_and_no_length_is_scouted_twice():
    _, engine = tune(*simulation.quick_dense_card(noise=0.005), prompts=None)
    scouted = itertools.takewhile(lambda setting: setting.id != "current", engine.starts)
    on_cpu = [setting for setting in scouted if setting.drafter and "stream-batch" not in setting.options]
    assert [(each.n_max, each.options.get("p-min")) for each in on_cpu] == [(3, None), (1, None), (3, 0.5)]


def test_where_a_drafted_token_wakes_experts_or_streams_the_weights_a_high_p_min_is_tried_too():
    streamed = drafter(0.85, cost=lambda n: 1 + n, streamed=drafter(0.85, cost=lambda n: 2))
    for own, machine in ((drafter(0.75), small_card()), (streamed, dense_card()[1])):
        assert 0.75 in [setting.options.get("p-min") for setting in tune(own, machine, budget=3000)[1].starts]


@pytest.mark.parametrize(("prompts", "is_tried"), [(None, False), ([f"Prompt {n}" for n in range(10)], True)])
def test_a_spilled_model_tries_ngrams_beside_a_losing_drafter_only_on_the_users_prompts(prompts, is_tried):
    _, engine = tune(LOSING, dense_card()[1], prompts=prompts, budget=3000)
    assert any(setting.looks_up for setting in engine.starts) == is_tried


def test_a_slow_spilled_model_gets_a_fourth_pass_only_while_a_gain_is_in_doubt():
    def passes(cost, tokens_per_second=9):
        own = drafter(0.6, cost=lambda n: 1 + n, streamed=drafter(0.6, cost=lambda n: cost))
        _, machine = dense_card(tokens_per_second=tokens_per_second, start_seconds=3, noise=0.04)
        runs = [tune(own, machine, seed, prompts=None) for seed in range(5)]
        assert median(engine.clock for _, engine in runs) < 600
        return median(len(winner_of(result).speed_by_start) for result, _ in runs)

    assert passes(1.1) == 3 < min(passes(2.2), passes(1.1, tokens_per_second=30))


def scripted_passes(speeds, passes):
    """How many the entry, the tuned server and the leader get. Each run takes a second."""
    current, tuned, leader = replace(PLAIN, id="current"), replace(PLAIN, id="tuned"), Setting("leader", "dflash", 3)

    def run(spec):
        runs.seconds += 1
        seconds, number = 100 / speeds[spec.setting.id][spec.pass_number], spec.pass_number
        counts = {"tokens": 101, "timed_tokens": 100, "prompt_tokens": 10, "prompt_seconds": 0.1}
        sample = Sample(**counts, seconds=seconds, start=number, prompt=0, text_digest="")
        return Run(trial=spec.setting.id, pass_number=number, seconds=1, samples=[sample])

    runs = SimpleNamespace(seconds=0, prompt_count=1, run=run, progress=SimpleNamespace())
    return [*map(len, compare([current, tuned, leader], runs, passes, tuned).runs.values())]


def test_no_further_pass_is_made_for_an_entry_that_has_left_the_passes():
    speeds = {"current": [10] * 8, "tuned": [11, 11.01] * 4, "leader": [20, 14, *[17] * 6]}
    passes = Passes(deadline=13, may_overrun=True, follows_search=True, shares=[[0]])
    assert scripted_passes(speeds, passes) == [3, 5, 5]


def test_slow_passes_end_once_the_entry_is_beaten_and_drafting_probably_adds_to_the_flags():
    def passes(leader):
        speeds = {"current": [7] * 8, "tuned": [10] * 8, "leader": leader}
        return scripted_passes(speeds, Passes(uncut=3, is_dear=True, follows_search=True, shares=[[0]]))[-1]

    assert (passes([10.7, 12, 11.5] * 3), passes([10.1, 12.5, 11, 11.6, *[11.5] * 4])) == (3, 4)


def test_a_cache_of_experts_is_filled_before_it_is_timed_also_if_it_is_the_entrys_own():
    def warm_up(*flags):
        engine = simulation.Engine({}, Machine(), 0)
        engine.command = lambda setting: ["llama-server", *flags]
        Runner(engine, [Request([{"role": "user", "content": "Hello"}], 64)]).run(RunSpec(PLAIN, 0, [0]))
        return engine.requests[0].max_tokens

    assert (warm_up(), warm_up("--moe-cache-mib", "4096")) == (4, 32)
