"""Derivatives worked out on paper and compiled with Numba: a reference, not a target.

`d_a` is the derivative of `a`: in one input if it is a number, and in each if it is a tuple.
"""

import math
from collections.abc import Iterator
from functools import partial

import numba
import numpy as np

from benchmarks.programs.plain import (
    BALL_STEPS,
    BARRIER,
    DAY,
    END,
    GRAVITY,
    STRIKE,
    TICK,
    TOLERANCE,
)
from benchmarks.programs.problems import Problem, Way

native = partial(numba.njit, error_model="numpy", fastmath={"contract"})


def ways(problem: Problem) -> Iterator[Way]:
    """The function here of the same name."""
    f = globals()[problem.f.__name__]
    yield lambda x: partial(f, x, *problem.data)


@native
def predator_prey(x, steps):
    """The adjoint of the recurrence, over the stored orbit."""
    p, q, birth, predation, death, growth = x
    dt, error, orbit = 5 / steps, 0.0, np.empty((steps, 2))
    for i in range(steps):
        orbit[i] = p, q
        p, q = p + dt * p * (birth - predation * q), q + dt * q * (growth * p - death)
        error += (p - 1) ** 2
    by_p = by_q = by_birth = by_predation = by_death = by_growth = 0.0
    for i in range(steps - 1, -1, -1):
        by_p += 2 * (p - 1)
        p, q = orbit[i, 0], orbit[i, 1]
        by_birth += by_p * p
        by_predation -= by_p * p * q
        by_death -= by_q * q
        by_growth += by_q * p * q
        by_p, by_q = (
            by_p * (1 + dt * (birth - predation * q)) + by_q * (dt * growth * q),
            by_q * (1 + dt * (growth * p - death)) - by_p * (dt * predation * p),
        )
    rates = dt * by_birth, dt * by_predation, dt * by_death, dt * by_growth
    return error, np.array((by_p, by_q, *rates))


@native
def garch(x, returns):
    """The variance's derivatives follow the same recurrence as it does."""
    mean, base, after_gain, after_loss, memory = x
    variance, total = 1.0, 0.0
    d_variance = gradient = (0.0, 0.0, 0.0, 0.0, 0.0)
    for r in returns:
        shock = r - mean
        square, inverse, lost = shock * shock, 1 / variance, 1.0 * (shock < 0)
        total += 0.5 * (math.log(variance) + square * inverse)
        slope = 0.5 * inverse * (1 - square * inverse)
        gradient = _five(slope, d_variance, (gradient[0] - shock * inverse, *gradient[1:]))
        weight = after_gain + lost * (after_loss - after_gain)
        direct = -2 * weight * shock, 1.0, (1 - lost) * square, lost * square, variance
        d_variance = _five(memory, d_variance, direct)
        variance = base + weight * square + memory * variance
    return total, np.array(gradient)


@native
def _five(k, a, b):
    return k * a[0] + b[0], k * a[1] + b[1], k * a[2] + b[2], k * a[3] + b[3], k * a[4] + b[4]


@native(parallel=True)
def ball(rows):
    """Each row's flight is stored, and then followed back."""
    heights, gradients = np.empty(len(rows)), np.empty_like(rows)
    for start in numba.prange((len(rows) + 99) // 100):
        flight = np.empty((BALL_STEPS, 3))
        for row in range(100 * start, min(100 * start + 100, len(rows))):
            heights[row] = _one_ball(rows[row], flight, gradients[row])
    return heights, gradients


@native
def _one_ball(x, flight, gradient):
    height, speed, drag, bounce = x
    for i in range(BALL_STEPS):
        before = speed
        speed = (speed - TICK * GRAVITY) - TICK * drag * speed * abs(speed)
        height += TICK * speed
        flight[i] = before, speed, height
        if height < 0:
            height, speed = -bounce * height, -bounce * speed
    by_height, by_speed, by_drag, by_bounce = 1.0, 0.0, 0.0, 0.0
    for i in range(BALL_STEPS - 1, -1, -1):
        if flight[i, 2] < 0:
            by_bounce -= by_height * flight[i, 2] + by_speed * flight[i, 1]
            by_height, by_speed = -bounce * by_height, -bounce * by_speed
        by_speed += TICK * by_height
        by_drag -= by_speed * (TICK * flight[i, 0] * abs(flight[i, 0]))
        by_speed *= 1 - 2 * TICK * drag * abs(flight[i, 0])
    gradient[:] = by_height, by_speed, by_drag, by_bounce
    return height


@native
def oscillator(x):
    """Tangents in the three inputs, through the control of the step too."""
    u, v, damping = x
    t, h = 0.0, 0.5
    d_u, d_v, d_t, d_h = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 0.0), (0.0, 0.0, 0.0)
    while t < END - 1e-9:
        if END - t < h:
            h, d_h = END - t, _mix(-1.0, d_t, 0.0, d_t)
        a1, d_a1 = _acceleration(u, d_u, v, d_v, damping)
        v2, d_v2 = _advance(v, d_v, 0.5, h, d_h, a1, d_a1)
        u2, d_u2 = _advance(u, d_u, 0.5, h, d_h, v, d_v)
        a2, d_a2 = _acceleration(u2, d_u2, v2, d_v2, damping)
        v3, d_v3 = _advance(v, d_v, 0.75, h, d_h, a2, d_a2)
        u3, d_u3 = _advance(u, d_u, 0.75, h, d_h, v2, d_v2)
        a3, d_a3 = _acceleration(u3, d_u3, v3, d_v3, damping)
        d_speed = _mix(1.0, _mix(2.0, d_v, 3.0, d_v2), 4.0, d_v3)
        d_pull = _mix(1.0, _mix(2.0, d_a1, 3.0, d_a2), 4.0, d_a3)
        u4, d_u4 = _advance(u, d_u, 1 / 9, h, d_h, 2 * v + 3 * v2 + 4 * v3, d_speed)
        v4, d_v4 = _advance(v, d_v, 1 / 9, h, d_h, 2 * a1 + 3 * a2 + 4 * a3, d_pull)
        a4, d_a4 = _acceleration(u4, d_u4, v4, d_v4, damping)
        miss_u, miss_v = -5 * v + 6 * v2 + 8 * v3 - 9 * v4, -5 * a1 + 6 * a2 + 8 * a3 - 9 * a4
        d_miss_u = _mix(1.0, _mix(-5.0, d_v, 6.0, d_v2), 1.0, _mix(8.0, d_v3, -9.0, d_v4))
        d_miss_v = _mix(1.0, _mix(-5.0, d_a1, 6.0, d_a2), 1.0, _mix(8.0, d_a3, -9.0, d_a4))
        square = miss_u * miss_u + miss_v * miss_v
        error = h * math.sqrt(square) * (1 / (72 * TOLERANCE))
        d_log_error = _mix(1 / h, d_h, 1 / square, _mix(miss_u, d_miss_u, miss_v, d_miss_v))
        if error <= 1:
            t, d_t, u, d_u, v, d_v = t + h, _mix(1.0, d_t, 1.0, d_h), u4, d_u4, v4, d_v4
        free = 0.9 * error ** (-1 / 3)
        factor = min(5.0, max(0.2, free))
        h, d_h = h * factor, _mix(factor, d_h, -h * free / 3 * (factor == free), d_log_error)
    return u, np.array(d_u)


@native
def _mix(j, a, k, b):
    return j * a[0] + k * b[0], j * a[1] + k * b[1], j * a[2] + k * b[2]


@native
def _advance(y, d_y, share, h, d_h, slope, d_slope):
    return y + share * h * slope, _mix(1.0, d_y, share, _mix(slope, d_h, h, d_slope))


@native
def _acceleration(u, d_u, v, d_v, damping):
    first, second, third = _mix(-2 * damping * u * v - 1, d_u, damping * (1 - u * u), d_v)
    return damping * (1 - u * u) * v - u, (first, second, third + (1 - u * u) * v)


@native(parallel=True)
def option(x, paths):
    """A path's last price depends on its draws only through their sum."""
    spot, rate, volatility = x[0], x[1], x[2]
    drift, years = (rate - 0.5 * volatility**2) * DAY, paths.shape[1] * DAY
    paid = by_spot = by_volatility = 0.0
    for row in numba.prange(len(paths)):
        price, walk = spot, 0.0
        for z in paths[row]:
            price *= math.exp(drift + volatility * DAY**0.5 * z)
            walk += z
            if price > BARRIER:
                break
        if STRIKE < price <= BARRIER:
            paid += price - STRIKE
            by_spot += price
            by_volatility += price * (DAY**0.5 * walk - volatility * years)
    weight = math.exp(-rate) / len(paths)
    return weight * paid, weight * np.array((by_spot / spot, by_spot * years - paid, by_volatility))


@native(parallel=True)
def decay(x, times, readings):
    """Four running sums."""
    height, rate, offset = x[0], x[1], x[2]
    total = by_height = by_rate = by_offset = 0.0
    for i in numba.prange(len(times)):
        left = math.exp(-rate * times[i])
        miss = height * left + offset - readings[i]
        total += miss * miss
        by_height += miss * left
        by_rate -= miss * left * times[i]
        by_offset += miss
    return total / len(times), np.array((by_height, height * by_rate, by_offset)) * 2 / len(times)
