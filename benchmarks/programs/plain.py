"""The programs, in the spelling of someone who never read the manual."""

import numpy as np

import autograd_core as ac

BALL_STEPS, TICK, GRAVITY = 200, 0.01, 9.81
END, TOLERANCE = 10.0, 1e-4
STRIKE, BARRIER, DAY = 100.0, 130.0, 0.01


def predator_prey(x, steps):
    """The squared error of an orbit, by Euler's method."""
    prey, predators, birth, predation, death, growth = x
    dt = 5 / steps
    error = 0.0
    for _ in range(steps):
        prey, predators = (
            prey + dt * (birth * prey - predation * prey * predators),
            predators + dt * (growth * prey * predators - death * predators),
        )
        error += (prey - 1) ** 2
    return error


def garch(x, returns):
    """The negative log-likelihood of a threshold GARCH model, in which losses raise volatility."""
    mean, base, after_gain, after_loss, memory = x
    variance = 1.0
    total = 0.0
    for r in returns:
        shock = r - mean
        total += 0.5 * (ac.log(variance) + shock**2 / variance)
        if shock < 0:
            variance = base + after_loss * shock**2 + memory * variance
        else:
            variance = base + after_gain * shock**2 + memory * variance
    return total


def ball(x):
    """The height of a bouncing ball after two seconds."""
    height, speed, drag, bounce = x
    for _ in range(BALL_STEPS):
        speed -= TICK * (GRAVITY + drag * speed * abs(speed))
        height += TICK * speed
        if height < 0:
            height = -bounce * height
            speed = -bounce * speed
    return height


def acceleration(u, v, damping):
    """Of van der Pol's oscillator."""
    return damping * (1 - u * u) * v - u


def oscillator(x):
    """Its last position, by the adaptive Runge-Kutta 2(3) pair of Bogacki and Shampine."""
    u, v, damping = x
    t = 0.0
    h = 0.5
    while t < END - 1e-9:
        h = min(h, END - t)
        a1 = acceleration(u, v, damping)
        v2 = v + 0.5 * h * a1
        a2 = acceleration(u + 0.5 * h * v, v2, damping)
        v3 = v + 0.75 * h * a2
        a3 = acceleration(u + 0.75 * h * v2, v3, damping)
        u4 = u + h * (2 / 9 * v + 1 / 3 * v2 + 4 / 9 * v3)
        v4 = v + h * (2 / 9 * a1 + 1 / 3 * a2 + 4 / 9 * a3)
        a4 = acceleration(u4, v4, damping)
        miss_u = -5 / 72 * v + 1 / 12 * v2 + 1 / 9 * v3 - 1 / 8 * v4
        miss_v = -5 / 72 * a1 + 1 / 12 * a2 + 1 / 9 * a3 - 1 / 8 * a4
        error = h * ac.sqrt(miss_u**2 + miss_v**2) / TOLERANCE
        if error <= 1:
            t += h
            u, v = u4, v4
        h *= min(5.0, max(0.2, 0.9 * error ** (-1 / 3)))
    return u


def payoff(x, path):
    """What an up-and-out call pays on one path of normal draws, a year long."""
    price, rate, volatility = x
    for z in path:
        price *= ac.exp((rate - 0.5 * volatility**2) * DAY + volatility * DAY**0.5 * z)
        if price > BARRIER:
            return 0.0
    return ac.exp(-rate) * max(price - STRIKE, 0.0)


def option(x, paths):
    """Its price."""
    return sum(payoff(x, path) for path in paths) / len(paths)


def decay(x, times, readings):
    """The mean squared error of an exponential decay."""
    height, rate, offset = x
    total = 0.0
    for t, y in zip(times, readings, strict=True):
        total += (height * ac.exp(-rate * t) + offset - y) ** 2
    return total / len(times)


def decay_in_numpy(x, times, readings):
    """The same as one expression."""
    height, rate, offset = x
    return np.mean((height * np.exp(-rate * times) + offset - readings) ** 2)


def classifier(x, inputs, labels, np=np):
    """The loss of a softmax regression. The labels are one-hot."""
    logits = inputs @ x.reshape(inputs.shape[1], -1)
    shares = np.exp(logits - logits.max(axis=1, keepdims=True))
    return -np.sum(labels * np.log(shares / shares.sum(axis=1, keepdims=True))) / len(labels)


def kernel(x, times, np=np):
    """The covariance of a Gaussian process with noise. `np` may be JAX's."""
    variance, scale, noise = x
    gaps = times[:, None] - times[None, :]
    return variance * np.exp(-0.5 * (gaps / scale) ** 2) + noise * np.eye(len(times))


def process(x, times, readings, np=np):
    """Its negative log-likelihood."""
    covariance = kernel(x, times, np)
    return 0.5 * (
        readings @ np.linalg.solve(covariance, readings) + np.linalg.slogdet(covariance)[1]
    )


def process_by_cholesky(x, times, readings, np=np):
    """The same from one factor."""
    lower = np.linalg.cholesky(kernel(x, times, np))
    whitened = np.linalg.solve(lower, readings)
    return 0.5 * whitened @ whitened + np.sum(np.log(np.diag(lower)))
