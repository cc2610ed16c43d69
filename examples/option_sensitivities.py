"""The price of a call option and its sensitivities, by Monte Carlo, beside the Black-Scholes formula.

Each path is differentiated, and `vmap` averages the results. That is correct for first derivatives. For gamma, the
second derivative in the spot price, it gives 0: the payoff is linear on both sides of the strike, so all of its
curvature is at the kink, and no path ends exactly there. Smoothing the kink with softplus spreads that curvature
over an interval that paths do reach. A narrower interval has less bias, but fewer paths and so more variance.
"""

import random
from functools import partial

from autograd import erfc, exp, grad, log, relu, softplus, sqrt, value_and_grad, vmap

MARKET = {"spot": 100.0, "volatility": 0.2, "rate": 0.03}
STRIKE, MATURITY, PATH_COUNT = 105.0, 1.0, 40_000  # MATURITY is in years


def compute_discounted_payoff(payoff, market, noise):
    total_volatility = market["volatility"] * sqrt(MATURITY)
    final_spot = market["spot"] * exp(market["rate"] * MATURITY - total_volatility**2 / 2 + total_volatility * noise)
    return exp(-market["rate"] * MATURITY) * payoff(final_spot - STRIKE)


def price_black_scholes(market):
    def normal_cdf(x):
        return erfc(-x / sqrt(2)) / 2

    total_volatility = market["volatility"] * sqrt(MATURITY)
    discounted_strike = STRIKE * exp(-market["rate"] * MATURITY)
    d = log(market["spot"] / discounted_strike) / total_volatility + total_volatility / 2
    return market["spot"] * normal_cdf(d) - discounted_strike * normal_cdf(d - total_volatility)


def compute_sensitivities(price, market, *args):
    value, gradient = value_and_grad(price)(market, *args)
    gamma = grad(lambda market: grad(price)(market, *args)["spot"])(market)["spot"]
    return [value, gradient["spot"], gradient["volatility"], gradient["rate"], gamma, gamma**2]


def print_row(name, means):
    *values, gamma, gamma_squared = means
    standard_error = sqrt(abs(gamma_squared - gamma**2) / PATH_COUNT)
    print(f"{name:<22}", *(f"{value:9.4f}" for value in (*values, gamma)), f"± {standard_error:.4f}")


# Compiled code cannot draw random numbers, so the noise is drawn here and passed in, one row per path.
random.seed(0)
noise_samples = [random.gauss(0, 1) for _ in range(PATH_COUNT)]

payoffs = {"kinked payoff": relu}
for width in (4.0, 1.0, 0.01):
    payoffs[f"smoothed over {width:g}"] = lambda gain, width=width: width * softplus(gain / width)

print(" " * 22, *(f"{name:>9}" for name in ("price", "delta", "vega", "rho", "gamma")))
print_row("Black-Scholes", compute_sensitivities(price_black_scholes, MARKET))
for name, payoff in payoffs.items():
    compute_path_sensitivities = partial(compute_sensitivities, partial(compute_discounted_payoff, payoff))
    print_row(name, vmap(compute_path_sensitivities, in_axes=(None, 0), reduce="mean")(MARKET, noise_samples))
print("\nThe kinked payoff's gamma is 0 because no path ends at the kink. Smoothing it trades bias against variance.")
