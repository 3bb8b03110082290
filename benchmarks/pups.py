"""A pup on 100 generated rows, of which 20 cannot be answered: how many are right, wrong and bailed."""

import argparse
import random
import time
from collections import Counter

from pydantic import BaseModel

from agentnb import Pup

ITEMS = ["lamps", "chairs", "kettles", "notebooks", "bicycles", "blankets", "mugs", "candles"]
CITIES = ["Lisbon", "Oslo", "Nairobi", "Lima", "Osaka", "Leeds", "Quebec", "Perth"]
ORDERS = [
    "Please send {quantity} {item} to our office in {city}.",
    "Our {city} branch needs {quantity} {item} by the 14th.",
    "Order 5521: {item} x {quantity}, deliver to {city}",
    "We ran out of {item} again. Could you ship {quantity} more to {city}? Thanks!",
]
NOT_ORDERS = [
    "Thank you, the {item} arrived and we love them.",
    "What time does your {city} shop close on Sundays?",
    "Please send some {item} as soon as you can.",
    "How do I reset the password of my account?",
    "I would like {quantity} {item}; I will tell you the address later.",
]


class Order(BaseModel):
    quantity: int
    city: str


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--base-url")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--show", action="store_true", help="print the rows that went wrong")
    options = parser.parse_args()
    chance, rows = random.Random(options.seed), []
    for number in range(options.rows):
        facts = {"quantity": chance.randint(2, 90), "item": chance.choice(ITEMS), "city": chance.choice(CITIES)}
        is_order = number % 5 > 0
        rows.append((chance.choice(ORDERS) if is_order else NOT_ORDERS[number // 5 % 5], facts, is_order))
    pup = Pup(
        "Extract the quantity ordered and the city to deliver to.",
        json_response=Order,
        model=options.model,
        base_url=options.base_url,
        tape="off",
    )
    start, counts = time.perf_counter(), Counter()
    result = pup.map([form.format(**facts) for form, facts, _ in rows])
    for (form, facts, is_order), row in zip(rows, result.itertuples(), strict=True):
        is_right = is_order and row.status == "ok" and (row.quantity, row.city) == (facts["quantity"], facts["city"])
        outcome = "right" if is_right else "wrong" if row.status == "ok" else row.status
        counts["answerable" if is_order else "unanswerable", outcome] += 1
        if options.show and outcome != ("right" if is_order else "bailed"):
            print(form.format(**facts), "->", row[1:])
    for (kind, outcome), count in sorted(counts.items()):
        print(f"{kind}: {count} {outcome}")
    print(f"{(time.perf_counter() - start) / len(rows):.1f} s a row")


if __name__ == "__main__":
    main()
