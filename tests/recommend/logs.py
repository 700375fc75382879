"""Made-up logs of events, with structure that a list model should find."""

import numpy as np
import pandas as pd


def shop(n_events=1500, n_users=100, seed=0):
    """Five groups of users, who each keep to their own forty items."""
    random = np.random.default_rng(seed)
    users = random.integers(n_users, size=n_events)
    items = users % 5 * 40 + (40 * random.random(n_events) ** 2).astype(int)
    return pd.DataFrame({"user": users, "item": items, "time": 60 * np.arange(n_events)})


def at_random(n_events=6000, n_users=400, seed=0):
    """Items differ in popularity, and that is all there is to know."""
    random = np.random.default_rng(seed)
    users, items = random.integers(n_users, size=n_events), 300 * random.random(n_events) ** 2
    return pd.DataFrame({"user": users, "item": items.astype(int), "time": np.arange(n_events)})


def serials(n_users=300, length=10):
    """Each user starts anywhere in a cycle of 100 episodes, and watches on in order."""
    random = np.random.default_rng(0)
    users, steps = np.divmod(np.arange(n_users * length), length)
    first, start = random.integers(100, size=n_users), random.integers(10**5, size=n_users)
    items, times = (first[users] + steps) % 100, start[users] + steps
    return pd.DataFrame({"user": users, "item": items, "time": times})


def daily_deals(n_items=300, n_days=60, share=0.4, are_new=False, n_events=4800, seed=0):
    """Dates with no hours. Each day has a deal that nothing foretells, and the rest is chance."""
    random = np.random.default_rng(seed)
    users = np.arange(n_events) // 8
    days = random.integers(n_days, size=len(users))
    deals = n_items + np.arange(n_days) if are_new else random.integers(n_items, size=n_days)
    others = random.integers(n_items, size=len(users))
    items = np.where(random.random(len(users)) < share, deals[days], others)
    dates = pd.Timestamp("2025-01-01") + pd.to_timedelta(days, "D")
    return pd.DataFrame({"user": users, "item": items, "time": dates})


def favourites(n_users=200, n_visits=20, seed=0):
    """Each day, a user takes their own favourite with the chance 0.6, and else anything."""
    random = np.random.default_rng(seed)
    users, days = np.divmod(np.arange(n_users * n_visits), n_visits)
    favourite, others = random.integers(300, size=n_users), random.integers(300, size=len(users))
    items = np.where(random.random(len(users)) < 0.6, favourite[users], others)
    return pd.DataFrame({"user": users, "item": items, "time": 86_400 * days + users})


def fashions(n_events=6000, n_users=1500, seed=0):
    """Everyone follows the fashion, which is five other items for each eighth of the log."""
    random = np.random.default_rng(seed)
    users, seasons = random.integers(n_users, size=n_events), 8 * np.arange(n_events) // n_events
    in_fashion = 5 * seasons + random.integers(5, size=n_events)
    items = np.where(random.random(n_events) < 0.4, in_fashion, random.integers(300, size=n_events))
    return pd.DataFrame({"user": users, "item": items, "time": 4000 * np.arange(n_events)})


def two_parters(n_users=600):
    """Each user takes three of 100 items at random, and after each the one with the next number."""
    firsts = np.random.default_rng(0).integers(100, size=3 * n_users)
    items = np.column_stack([firsts, (firsts + 1) % 100]).ravel()
    events = np.arange(len(items))
    return pd.DataFrame({"user": events // 6, "item": items, "time": events})


def errands(n_users=200, n_baskets=6):
    """Each basket has four of one aisle's twenty items. A user mostly takes odd or even ones."""
    random = np.random.default_rng(0)
    baskets = np.arange(n_users * n_baskets).repeat(4)
    users, aisles = baskets % n_users, random.integers(5, size=n_users * n_baskets)[baskets]
    brands = (users + (random.random(len(users)) < 0.05)) % 2
    items = 20 * aisles + 2 * random.integers(10, size=len(users)) + brands
    return pd.DataFrame({"user": users, "item": items, "time": 3000 * baskets}).drop_duplicates()
