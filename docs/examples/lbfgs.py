"""L-BFGS on a softmax classifier. Its vectors stay in the daemon, and only scalars come back."""

from collections import deque
from collections.abc import Callable

import numpy as np
import numpy.typing as npt
import tensord
from tensord import Tensor

SAMPLES, FEATURES, CLASSES, PENALTY, HISTORY = 500, 20, 4, 1e-2, 10


def make_data() -> tuple[npt.NDArray[np.float64], npt.NDArray[np.int64]]:
    random = np.random.default_rng(0)
    features = random.normal(size=(SAMPLES, FEATURES))
    scores = features @ random.normal(size=(FEATURES, CLASSES))
    return features, (scores + random.gumbel(size=scores.shape)).argmax(axis=1)


def dot(a: Tensor, b: Tensor) -> float:
    return float((a * b).reduce_sum())


def descent(gradient: Tensor, history: deque[tuple[Tensor, Tensor, float]]) -> Tensor:
    """The two-loop recursion, over each step, its change of gradient, and their product."""
    direction, alphas = -gradient, []
    for step, change, curvature in reversed(history):
        alphas.append(dot(step, direction) / curvature)
        direction -= alphas[-1] * change
    if history:
        _, change, curvature = history[-1]
        direction *= curvature / dot(change, change)
    for step, change, curvature in history:
        direction += (alphas.pop() - dot(change, direction) / curvature) * step
    return direction


def minimize(evaluate: Callable[[Tensor], tuple[float, Tensor]], x: Tensor) -> float:
    history: deque[tuple[Tensor, Tensor, float]] = deque(maxlen=HISTORY)
    loss, gradient = evaluate(x)
    while dot(gradient, gradient) > 1e-13:
        step = descent(gradient, history)
        while (trial := evaluate(x + step))[0] > loss + 1e-4 * dot(gradient, step):
            step *= 0.5
        change = trial[1] - gradient
        history.append((step, change, dot(step, change)))
        x, (loss, gradient) = x + step, trial
    return loss


def main() -> None:
    features, labels = make_data()
    g = tensord.Graph()
    weights = g.placeholder("float64", [FEATURES, CLASSES])
    losses = g.ops.sparse_softmax_cross_entropy_with_logits(features @ weights, labels)
    loss = losses.reduce_mean() + PENALTY * g.ops.l2_loss(weights)
    fetches = loss, g.get_session_handle(g.gradients(loss, [weights])[0])
    with tensord.connect() as session:
        start = session.put(np.zeros((FEATURES, CLASSES)))
        print(f"minimum {minimize(lambda x: session.run(fetches, {weights: x}), start):.12f}")


if __name__ == "__main__":
    main()
