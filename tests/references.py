"""Naive transcriptions of the solvers, from the formulas in docs/method.md."""

import numpy as np

from nmfimg.core import tuning


def classic_steps(Z, known, U, V, alpha, beta, gamma):
    X, Y, Lambda, Pi, identity = U, V, 0 * U, 0 * V, np.eye(len(V))
    while True:
        Z = np.where(known, Z, X @ Y)
        X = (Z @ Y.T + alpha * U - Lambda) @ np.linalg.inv(Y @ Y.T + alpha * identity)
        Y = np.linalg.inv(X.T @ X + beta * identity) @ (X.T @ Z + beta * V - Pi)
        U, V = np.maximum(0, X + Lambda / alpha), np.maximum(0, Y + Pi / beta)
        Lambda, Pi = Lambda + gamma * alpha * (X - U), Pi + gamma * beta * (Y - V)
        yield X, Y, U, V


def block_update(M, H, U, L, rho, iterations):
    """ADM on min ½‖M − XH‖² subject to X = U ≥ 0."""
    for a in [2] * (iterations - 1) + [1]:
        X = np.linalg.solve(H @ H.T + rho * np.eye(len(H)), (M @ H.T + rho * (U - L)).T).T
        T = a * X + (1 - a) * U + L
        U, L = np.maximum(T, 0), np.minimum(T, 0)
    return U, L


def accelerated_steps(M, W, H, known=True):
    """Each (W, H) of the default solver, at a rank that is not high."""

    def unit(A):
        return A / np.linalg.norm(A, axis=0)

    U = [W * np.linalg.norm(H, axis=1), H.T * np.linalg.norm(W, axis=0)]
    L, D = [0 * U[0], 0 * U[1]], [0, 0]
    beta, ceiling, decay, errors = 0, tuning.LARGEST_BETA, 1, [np.inf]

    def update(side, Z, fixed):
        rho = tuning.RHO + (tuning.FIRST_RHO - tuning.RHO) * tuning.RHO_DECAY ** (len(errors) - 1)
        T = U[side] + tuning.WARM_START_REACH * beta * D[side] + decay * L[side]
        previous = U[side]
        U[side], L[side] = block_update(
            Z, fixed.T, np.maximum(T, 0), np.minimum(T, 0), rho, tuning.INNER_ITERATIONS
        )
        if len(errors) > 1:
            D[side] = (1 + tuning.TURN) * (U[side] - previous) - tuning.TURN * D[side]

    while True:
        Z = np.where(known, M, W @ H)
        update(0, Z, unit(np.maximum(0, U[1] + beta * D[1])))
        W = unit(np.maximum(0, U[0] + beta * D[0]))
        update(1, Z.T, W)
        H = U[1].T
        yield W, H

        errors.append(np.linalg.norm((M - W @ H) * known))
        decay = np.clip(errors[-1] / errors[-2], tuning.LEAST_DECAY, 1)
        if len(errors) == 2:
            beta = tuning.FIRST_BETA
        elif errors[-1] > errors[-2]:
            beta, ceiling = max(beta / tuning.BETA_CUT, tuning.LEAST_BETA), beta
        else:
            beta = min(beta * tuning.BETA_GROWTH, ceiling)
            ceiling = min(ceiling * tuning.CEILING_GROWTH, tuning.LARGEST_BETA)


def best_multiple(M, W, H):
    return W * (np.vdot(M, W @ H) / np.vdot(W @ H, W @ H)), H


def weighted_multiplicative(M, weights, W, H, steps):
    """Blanton and Roweis's updates, for nonnegative M."""
    W, H = W + 1e-3 * W.mean(), H + 1e-3 * H.mean()
    for _ in range(steps):
        W = W * ((weights * M) @ H.T) / ((weights * (W @ H)) @ H.T + 1e-300)
        H = H * (W.T @ (weights * M)) / (W.T @ (weights * (W @ H)) + 1e-300)
    return W, H


def poisson_multiplicative(M, known, W, H, steps):
    """Lee and Seung's updates for the divergence."""
    for _ in range(steps):
        W = W * ((known * M / (W @ H + 1e-300)) @ H.T) / (known @ H.T + 1e-300)
        H = H * (W.T @ (known * M / (W @ H + 1e-300))) / (W.T @ known + 1e-300)
    return W, H
