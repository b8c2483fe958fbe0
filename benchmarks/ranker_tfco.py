"""The pairwise-fairness paper's cross-group fit in TensorFlow Constrained Optimization (TFCO).

ranker_speed.py runs this under an interpreter that has TensorFlow 2.15 and TFCO 0.2. It needs no
evenrank. It takes an .npz of pairs, and prints the seconds and the weights as JSON.
"""

import json
import sys
import time

import numpy as np
import tensorflow as tf
import tensorflow_constrained_optimization as tfco

STEPS, LEARNING_RATE, TOLERANCE = 500, 1.0, 0.01


def main(path):
    pairs = np.load(path)
    # The pairs are built beforehand, so TFCO's time does not include that.
    differences = tf.constant(pairs["differences"], tf.float32)
    better, worse = pairs["better_groups"], pairs["worse_groups"]
    labels = tf.ones(len(better))
    cells = [tf.constant((better == i) & (worse == 1 - i)) for i in (0, 1)]

    start = time.perf_counter()
    weights = tf.Variable([1.0, 1.0])
    context = tfco.rate_context(lambda: tf.linalg.matvec(differences, weights), lambda: labels)
    first, second = (tfco.false_negative_rate(context.subset(lambda c=c: c)) for c in cells)
    problem = tfco.RateMinimizationProblem(
        tfco.error_rate(context), [first <= second + TOLERANCE, second <= first + TOLERANCE]
    )
    loss, update, state = tfco.create_proxy_lagrangian_loss(problem)
    variables = [weights, *problem.trainable_variables, state]
    optimiser = tf.keras.optimizers.legacy.Adagrad(LEARNING_RATE)

    @tf.function
    def step():
        update()
        with tf.GradientTape() as tape:
            value = loss()
        optimiser.apply_gradients(zip(tape.gradient(value, variables), variables, strict=True))

    step()
    step()
    traced = time.perf_counter()
    for _ in range(STEPS - 2):
        step()
    final = weights.numpy().tolist()
    end = time.perf_counter()
    stepping = (end - traced) * STEPS / (STEPS - 2)
    print(json.dumps({"with_tracing": end - start, "without_tracing": stepping, "weights": final}))


if __name__ == "__main__":
    main(sys.argv[1])
