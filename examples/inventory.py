"""A shop that orders each evening, for a demand that it can only simulate.

dynaware probe examples.inventory:shop --discount 0.9 --epsilon 2 --out runs/shop
"""

import numpy as np

import dynaware as dw

SHELF = 8
PRICE, UNIT_COST, DELIVERY, STORAGE = 4.0, 2.0, 3.0, 0.2


def day(stock, order, rng):
    """Takes arrays: many days are simulated at once."""
    on_shelf = stock + order
    sold = np.minimum(rng.poisson(3, len(stock)), on_shelf)
    profit = PRICE * sold - UNIT_COST * order - DELIVERY * (order > 0) - STORAGE * (on_shelf - sold)
    return on_shelf - sold, profit, False


shop = dw.Simulator(
    day,
    states=range(SHELF + 1),
    actions=lambda stock: range(SHELF - stock + 1),
    start=0,
    reward_range=(-(UNIT_COST + STORAGE) * SHELF - DELIVERY, PRICE * SHELF),
    vectorized=True,
    terminates=False,
)

if __name__ == "__main__":
    print(dw.probe(shop, discount=0.9, epsilon=2))
