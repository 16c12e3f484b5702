"""Optimizers and gradient clipping, with TensorFlow's formulas."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from tensord._errors import InvalidArgument
from tensord._output import Output, Variable

__all__ = [
    "SGD",
    "Adagrad",
    "Adam",
    "Momentum",
    "Optimizer",
    "RMSProp",
    "clip_by_global_norm",
    "clip_by_norm",
    "clip_by_value",
]


@dataclass(eq=False)
class Optimizer(ABC):
    """Its state is in variables, so make the graph's initializer after `minimize` or `apply`."""

    learning_rate: float | Output
    _slots: dict[tuple[Variable, str], Variable] = field(
        default_factory=dict, init=False, repr=False
    )

    def minimize(self, loss: Output, variables: Iterable[Variable] | None = None) -> Output:
        """A node that takes one step. By default it trains all the graph's trainable variables."""
        trainable = (variable for variable in loss.graph.variables if variable.trainable)
        chosen = list(trainable if variables is None else variables)
        return self.apply(loss.graph.gradients(loss, chosen), chosen)

    def apply(self, gradients: Sequence[Output], variables: Sequence[Variable]) -> Output:
        """A node that takes one step along the given gradients."""
        if not variables or len(gradients) != len(variables):
            raise InvalidArgument(f"got {len(gradients)} gradients for {len(variables)} variables")
        graph, rate = variables[0].graph, self.learning_rate
        # No variable may change while a gradient that reads it is still to be computed.
        # Waiting on one node keeps the edges from growing with the square of the variables.
        with graph.control_dependencies([graph.group(*gradients)]):
            updates = [
                self._update(x, rate.cast(x) if isinstance(rate, Output) else rate, gradient)
                for gradient, x in zip(gradients, variables, strict=True)
            ]
        return graph.group(*updates)

    def _slot(self, x: Variable, role: str, value: float = 0, **limits: int) -> Variable:
        """Its initializer fails if x's dtype rounds a setting to its value in `limits`."""
        if (x, role) not in self._slots:
            graph, checks = x.graph, self._checks(x, limits)
            with graph._inside(None), graph.control_dependencies(checks):
                filled = graph.ops.ZerosLike(x.initial_value) + value
            self._add_slot(x, role, filled)
        return self._slots[x, role]

    def _add_slot(self, x: Variable, role: str, initial_value: object) -> None:
        slot = self._slots[x, role] = x.graph.variable(initial_value, name=role, trainable=False)
        names = x.graph._checkpoint_names
        slot.checkpoint_name = names.exchange(slot.checkpoint_name, f"{x.checkpoint_name}/{role}")

    def _checks(self, x: Variable, limits: dict[str, int]) -> Iterator[Output]:
        ops = x.graph.ops
        for name, limit in limits.items():
            if (value := getattr(self, name)) != limit:
                rounded = ops.Cast(0, DstT=x) + value
                problem = f"{name}={value} rounds to {limit} in the dtype of {x.name}"
                yield ops.Assert(ops.NotEqual(rounded, limit), [problem])

    @abstractmethod
    def _update(self, x: Variable, rate: float | Output, gradient: Output) -> Output: ...


class SGD(Optimizer):
    def _update(self, x: Variable, rate: float | Output, gradient: Output) -> Output:
        return x.graph.ops.ApplyGradientDescent(x, rate, gradient)


@dataclass(eq=False)
class Momentum(Optimizer):
    momentum: float = 0.9
    nesterov: bool = False

    def _update(self, x: Variable, rate: float | Output, gradient: Output) -> Output:
        return x.graph.ops.ApplyMomentum(
            x, self._slot(x, "velocity"), rate, gradient, self.momentum, use_nesterov=self.nesterov
        )


@dataclass(eq=False)
class Adagrad(Optimizer):
    initial_accumulator: float = 0.1

    def _update(self, x: Variable, rate: float | Output, gradient: Output) -> Output:
        squares = self._slot(x, "squares", self.initial_accumulator)
        return x.graph.ops.ApplyAdagrad(x, squares, rate, gradient)


@dataclass(eq=False)
class RMSProp(Optimizer):
    decay: float = 0.9
    momentum: float = 0.0
    epsilon: float = 1e-10

    def _update(self, x: Variable, rate: float | Output, gradient: Output) -> Output:
        squares = self._slot(x, "squares", 1, decay=1, epsilon=0)
        velocity = self._slot(x, "velocity")
        return x.graph.ops.ApplyRMSProp(
            x, squares, velocity, rate, self.decay, self.momentum, self.epsilon, gradient
        )


@dataclass(eq=False)
class Adam(Optimizer):
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def _update(self, x: Variable, rate: float | Output, gradient: Output) -> Output:
        if (x, "steps") not in self._slots:
            self._add_slot(x, "steps", np.int64(0))
        steps = self._slots[x, "steps"].assign_add(1).cast(x)
        moments = self._slot(x, "mean", beta1=1), self._slot(x, "squares", beta2=1, epsilon=0)
        powers = self.beta1**steps, self.beta2**steps
        return x.graph.ops.ApplyAdam(
            x, *moments, *powers, rate, self.beta1, self.beta2, self.epsilon, gradient
        )


def clip_by_value(x: Output, least: float | Output, most: float | Output) -> Output:
    return x.graph.ops.ClipByValue(x, least, most)


def clip_by_global_norm(xs: Sequence[Output], limit: float) -> tuple[list[Output], Output]:
    """The outputs, scaled so that their joint L2 norm is at most `limit`, and the norm before."""
    if not xs or not limit > 0:
        raise InvalidArgument(f"cannot clip {len(xs)} outputs to a norm of {limit}")
    ops = xs[0].graph.ops
    # Widened first: the squares of the gradients that most need clipping overflow their own dtype.
    norm = ops.Sqrt(2 * ops.AddN([ops.L2Loss(x.cast("float64")) for x in xs]))
    scale = limit / ops.Maximum(norm, limit)
    return [x * scale.cast(x) for x in xs], norm


def clip_by_norm(x: Output, limit: float) -> Output:
    return clip_by_global_norm([x], limit)[0][0]
