"""Prints the seconds of one PAML model update written plainly in PyTorch, at the paper's sizes.

It is the update that model_update.py times in dynaware: the same networks, batch, loss and
optimisers, with the same regression step for reward and termination.
"""

import sys
import time
from itertools import pairwise

import torch
from torch import nn

TASKS = {  # observations, actions, batch, steps, the dynamics' hidden layer and its activation
    "paper-pendulum": (3, 1, 250, 1, 2, nn.Identity),
    "paper-halfcheetah": (17, 6, 500, 1, 128, nn.SiLU),
    "paper-lqr": (2, 2, 5, 200, None, None),
}
preset, threads = sys.argv[1], int(sys.argv[2])
torch.set_num_threads(threads)
size, controls, batch, steps, hidden, activation = TASKS[preset]
DISCOUNT = 0.99


def mlp(sizes, activation=nn.ReLU):
    layers = [nn.Linear(sizes[0], sizes[1])]
    for inputs, outputs in pairwise(sizes[1:]):
        layers += [activation(), nn.Linear(inputs, outputs)]
    return nn.Sequential(*layers)


dynamics = mlp([size + controls, *([hidden] if hidden else []), size], activation)
outcomes = mlp([size + controls, 64, 64, 2], nn.SiLU)
critic = mlp([size + controls, 64, 1])
actor = mlp([size, 64, 2 * controls] if steps > 1 else [size, 30, controls])
sgd, adam = torch.optim.SGD(dynamics.parameters(), 1e-4), torch.optim.Adam(outcomes.parameters())
data = [torch.rand(1000, steps, n) * 1.8 - 0.9 for n in (size, controls, 1, size)]


def predict(obs, action):
    return obs + 0.01 * dynamics(torch.cat([obs, action], -1))


def gradient(objective, weight=None):
    parts = torch.autograd.grad(objective, actor.parameters(), weight, create_graph=True)
    return torch.cat([part.ravel() for part in parts])


def ddpg_loss(obs, action, reward, next_obs):
    def objective(x):
        return critic(torch.cat([x, torch.tanh(actor(x))], -1)).mean()

    return gradient(DISCOUNT * (objective(next_obs) - objective(predict(obs, action)))).norm()


def gaussian(obs):
    mean, spread = actor(obs).chunk(2, -1)
    return torch.distributions.Normal(mean, (6 * torch.sigmoid(spread) - 5).exp(), False)


def reinforce_loss(obs, action, reward, next_obs):
    with torch.no_grad():
        real = gaussian(obs)
        noise = (action.atanh() - real.mean) / real.stddev
    x, gap = obs[:, 0], 0
    for k in range(steps):
        policy = gaussian(x)
        u = torch.tanh(policy.mean + policy.stddev * noise[:, k])
        gap = gap + DISCOUNT**k * (reward[:, k, 0] - outcomes(torch.cat([x, u], -1))[:, 0])
        x = predict(x, u)
    log_prob = gaussian(obs[:, 0]).log_prob(action[:, 0].atanh()).sum(-1)
    errors = [gradient(log_prob[i], gap[i]).square().sum() for i in range(batch)]
    return torch.stack(errors).mean().sqrt()


def update():
    rows = torch.randint(1000, (batch,))
    obs, action, reward, next_obs = (column[rows] for column in data)
    sgd.zero_grad()
    loss = (reinforce_loss if steps > 1 else ddpg_loss)(obs, action, reward, next_obs)
    loss.backward(inputs=list(dynamics.parameters()))
    if steps > 1:
        nn.utils.clip_grad_norm_(dynamics.parameters(), 5)
    sgd.step()
    adam.zero_grad()
    guess, logit = outcomes(torch.cat([obs, action], -1)).chunk(2, -1)
    ((guess - reward).square() + nn.functional.softplus(logit)).mean().backward()
    adam.step()


times = []
for _ in range(20 if steps > 1 else 300):
    started = time.perf_counter()
    update()
    times.append(time.perf_counter() - started)
print(sorted(times)[len(times) // 2])
