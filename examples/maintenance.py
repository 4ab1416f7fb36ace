"""Writes a made-up maintenance log as a spreadsheet, for `dynaware learn` to read.

python examples/maintenance.py maintenance.xlsx
dynaware learn maintenance.xlsx --columns episode=Pump,step=Week,action=Job --state Vibration \
    --bins 2 --discount 0.95 --reward-range 0 2000 --cautious

The crews seldom service a pump before it shakes badly. Servicing earlier is cheaper.
"""

import sys

import numpy as np
import xlsxwriter


def weeks(rng, pumps=150, length=156):
    for pump in range(pumps):
        wear = 0
        for week in range(1, length + 1):
            service = rng.random() < [0.05, 0.1, 0.15, 0.3, 0.8][wear]
            breaks = not service and rng.random() < [0, 0.01, 0.1, 0.25, 0.5][wear]
            vibration = 2 * wear + rng.integers(20) / 10
            cost = 300 * service + 2000 * breaks
            yield f"P-{pump + 1:03}", week, vibration, "service" if service else "run", cost
            wear = 0 if service or breaks else min(wear + (rng.random() < 0.25), 4)


if __name__ == "__main__":
    with xlsxwriter.Workbook(sys.argv[1]) as book:
        sheet = book.add_worksheet("Log")
        sheet.write(0, 0, "Pump maintenance, three years")
        sheet.write_row(2, 0, ["Pump", "Week", "Vibration (mm/s)", "Job", "Cost"])
        for row, cells in enumerate(weeks(np.random.default_rng(0)), 3):
            sheet.write_row(row, 0, cells)
