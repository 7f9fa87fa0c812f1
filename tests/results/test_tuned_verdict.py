"""The verdict where the server's flags changed too. The speeds are those of the dense twin, on a noisy host."""

from specdec.results.verdict import judge
from tests.support.results import make_result, set_speeds

ENTRY, FLAGS = [6.91, 6.81, 8.42, 8.44, 8.32, 8.4], [6.63, 6.4, 7.83, 8.57, 8.55, 8.9]
STREAMED = [7.84, 9.78, 9.01, 9.15, 9.59, 8.18]


def verdict_on(entry, flags, drafting, flags_read=250):
    """Pinned memory reads a prompt five times as fast."""
    result = make_result()
    result.trials = current, tuned, _ = result.trials[:3]
    advice = result.recommendation
    current.id = advice.baseline = "current"
    tuned.id, tuned.method, tuned.n_max, advice.tuned_baseline = "flags", "none", 0, "flags"
    for trial in result.trials:
        sample = trial.samples[0].model_copy(update={"prompt_tokens": 80, "tokens": 96, "timed_tokens": 95})
        trial.samples = [sample.model_copy(update={"start": number}) for number in range(len(entry))]
    speeds = {"current": entry, "flags": flags, "dflash-4": drafting}
    set_speeds(result.trials, speeds, {"current": 50, "flags": flags_read, "dflash-4": flags_read})
    return judge(result)


def test_a_drafter_that_probably_adds_to_the_flags_is_kept_but_gets_no_credit_in_words():
    verdict = verdict_on(ENTRY, FLAGS, STREAMED)
    assert (
        verdict.from_drafting.interval[0] < 1 < min(verdict.from_server.interval[0], verdict.whole_requests.interval[0])
    )
    assert (verdict.trial, verdict.may_apply) == ("dflash-4", True)
    assert verdict.headline.startswith("Another setting makes this server faster")
    assert verdict.conditions[0].endswith("it is kept, but may add nothing.")


def test_a_drafter_that_is_shown_to_add_is_named_as_a_cause():
    verdict = verdict_on(ENTRY, FLAGS, [1.5 * speed for speed in STREAMED])
    assert verdict.headline.startswith("Other flags and drafting make")


def test_a_lead_that_chance_often_gives_leaves_the_flags_alone():
    verdict = verdict_on(ENTRY, FLAGS, [0.92 * speed for speed in STREAMED])
    assert (verdict.trial, verdict.may_apply, verdict.from_drafting.speedup > 1.03) == ("flags", True, True)


def test_a_probable_drafter_must_still_be_shown_to_beat_the_entry():
    verdict = verdict_on(ENTRY, FLAGS, STREAMED, flags_read=50)
    assert (verdict.trial, verdict.may_apply) == ("current", False)


def test_a_drafter_that_slows_the_flags_is_not_written_because_their_own_gain_is_unsure():
    verdict = verdict_on([8] * 6, [7, 14] * 3, [9.4, 9.5] * 3)
    assert (verdict.trial, verdict.from_drafting.speedup < 1) == ("current", True)


def test_two_settings_that_agree_by_luck_do_not_hide_the_noise_that_the_third_shows():
    entry, drafting = [7.42, 8.53, 6.49], [10.62, 12.29, 10.06]
    steady, noisy = (verdict_on(entry, flags, drafting).whole_requests for flags in (entry, [7.83, 6.91, 6.74]))
    assert noisy.interval[0] < 0.97 * steady.interval[0]
