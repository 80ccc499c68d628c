"""The list of signals. Budget shares, stored sections and the compiled loop all follow from it."""

from offbeat.online.signals.automaton import AutomatonSignal
from offbeat.online.signals.base import Signal
from offbeat.online.signals.composition import CompositionSignal
from offbeat.online.signals.order import OrderSignal
from offbeat.online.signals.recurrence import RecurrenceSignal
from offbeat.online.signals.shift import ShiftSignal
from offbeat.online.signals.timing import TimingSignal

SIGNALS: tuple[type[Signal], ...] = (
    OrderSignal,
    RecurrenceSignal,
    CompositionSignal,
    TimingSignal,
    AutomatonSignal,
    ShiftSignal,
)
