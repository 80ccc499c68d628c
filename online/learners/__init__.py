"""This registry names every learner. Listing them loads neither NumPy nor Numba.

A learner is a function from Strings to an automaton. Its keyword-only parameters are its options: their annotations
give their ranges, and each has a default. Two are not options: `job` is its time limit and its voice, and `start` is a
model to go on from. A new learner takes a line in LEARNERS, which gives it to the library, the command line, streams
and the contract tests.
"""

import logging
from collections.abc import Callable, Mapping
from inspect import signature
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec

from offbeat.online.errors import InputError, SettingError
from offbeat.online.learners.job import Job

if TYPE_CHECKING:
    from offbeat.online.automata.strings import Strings


class Learner(NamedTuple):
    """This entry of the registry says where a learner's function is, what it takes and what its model gives."""

    home: str
    """`module:function`, below this package."""
    takes: Literal["strings", "timed strings", "labelled strings"]
    gives: Literal["bits", "accept"]
    """The field that its model scores a string with."""
    resumes: bool = False
    """Beside a stream, it goes on from its last model."""


LEARNERS = {
    "pdfa": Learner("stochastic.pdfa:pdfa", "strings", "bits"),
    "alergia": Learner("stochastic.alergia:alergia", "strings", "bits"),
    "apfa": Learner("stochastic.linf:apfa", "strings", "bits"),
    "clark-thollard": Learner("stochastic.linf:clark_thollard", "strings", "bits"),
    "streaming-pdfa": Learner("stochastic.streaming:streaming_pdfa", "strings", "bits"),
    "timed-pdfa": Learner("stochastic.timed:timed_pdfa", "timed strings", "bits"),
    "crutchfield": Learner("stochastic.crutchfield:crutchfield", "strings", "bits"),
    "pst": Learner("stochastic.pst:pst", "strings", "bits"),
    "gaines": Learner("stochastic.gaines:gaines", "strings", "bits"),
    "baum-welch": Learner("hidden.baum_welch:baum_welch", "strings", "bits", resumes=True),
    "state-duplication": Learner("hidden.duplication:state_duplication", "strings", "bits"),
    "model-surgery": Learner("hidden.surgery:model_surgery", "strings", "bits"),
    "bayesian-merging": Learner("hidden.bayesian:bayesian_merging", "strings", "bits"),
    "spectral": Learner("hidden.spectral:spectral", "strings", "bits"),
    "tail-merging": Learner("tails.merging:tail_merging", "strings", "bits"),
    "auto": Learner("auto:auto", "strings", "bits"),
    "k-tails": Learner("tails.equal:k_tails", "strings", "accept"),
    "tail-clustering": Learner("tails.clustering:tail_clustering", "strings", "accept"),
    "edsm": Learner("labelled.edsm:edsm", "labelled strings", "accept"),
    "greedy-russian": Learner("labelled.russian:greedy_russian", "labelled strings", "accept"),
    "trakhtenbrot-barzdin": Learner("labelled.russian:trakhtenbrot_barzdin", "labelled strings", "accept"),
    "porat-feldman": Learner("labelled.porat_feldman:porat_feldman", "labelled strings", "accept"),
    "oliveira-edwards": Learner("labelled.exact:oliveira_edwards", "labelled strings", "accept"),
    "random-walk": Learner("labelled.walk:random_walk", "labelled strings", "accept"),
}


def learn(
    strings: "Strings | Any",
    algorithm: str = "pdfa",
    *,
    start: Any = None,
    should_stop: Callable[[], bool] | None = None,
    on_note: Callable[[str], None] | None = None,
    **options: Any,
) -> Any:
    """An automaton for `Strings`, or for anything that `Strings.of` takes. `Job` explains the two callbacks.

    >>> learn([["open", "read", "close"]] * 50).predict(["open"])["read"] > 0.99
    True
    """
    if not all(callback is None or callable(callback) for callback in (should_stop, on_note)):
        raise SettingError("should_stop and on_note must be functions")
    job = Job(should_stop, on_note)
    model = prepare(algorithm, options, job, start)(strings)
    if job.stopped and should_stop is None:
        logging.getLogger(__name__).warning("%s reached its limit of work; this is its best model so far", algorithm)
    return model


def prepare(algorithm: str, options: Mapping[str, Any], job: Job, start: Any = None) -> Callable[[Any], Any]:
    """Checks a learner's name and options before any data is read. Options may be given as text."""
    from offbeat.online.automata.graph import Automaton
    from offbeat.online.automata.strings import Strings

    function = resolve_name(f"{__name__}.{find(algorithm).home}")
    parameters = {name: p for name, p in signature(function).parameters.items() if p.kind is p.KEYWORD_ONLY}
    if start is not None and "start" not in parameters:
        raise SettingError(f"{algorithm} cannot start from a model")
    if start is not None and not isinstance(start, Automaton):
        raise SettingError(f"start must be a model, not a {type(start).__name__}")
    settings = {name: value for name, value in [("job", job), ("start", start)] if parameters.pop(name, None)}
    for name, value in options.items():
        if name not in parameters:
            raise SettingError(f"{algorithm} has no option {name!r}; it has {', '.join(parameters) or 'none'}")
        try:
            settings[name] = msgspec.convert(value, parameters[name].annotation, strict=False)
        except msgspec.ValidationError as error:
            raise SettingError(f"{name}: {error}") from error

    def run(strings: Any) -> Any:
        sample = Strings.checked(strings)
        if not len(sample):
            raise InputError("there are no strings to learn from")
        return function(sample, **settings)

    return run


def find(algorithm: str) -> Learner:
    if not isinstance(algorithm, str) or algorithm not in LEARNERS:
        raise SettingError(f"there is no algorithm {algorithm!r}; choose from {', '.join(LEARNERS)}")
    return LEARNERS[algorithm]
