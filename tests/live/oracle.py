"""The control law of docs/live.md in plain Python, for scores with no ties, masks or cliffs."""

import math
from collections import Counter, defaultdict
from itertools import combinations, permutations


def price(urgency):
    return math.exp(urgency) if urgency < 0 else min(1 + urgency, 32)


class Oracle:
    def __init__(self, k, settle, window=None, by=None, **target):
        self.k, self.settle, self.window, self.by = k, settle, window, by
        self.target = defaultdict(lambda: None, target)
        self.fading, self.strain, self.shown = Counter(), Counter(), Counter()
        self.owners, self.categories, self.lists, self.broken = {}, set(), 0, []
        limited = {"provider_floor", "min_share", "max_share"} & target.keys()
        limit = target.get("max_changed", math.ceil(k / 2) if limited else None)
        self.limit, self.over_limit = k if limit is None else limit, Counter()

    @property
    def margin(self):
        return self.settled * (self.limit < self.k)

    @property
    def settled(self):
        return min(1, (self.lists + 1) / self.settle)

    def answer(self, rows):
        """The chosen rows of one list of dicts."""
        for key in self.fading if self.window else ():
            self.fading[key] *= 1 - 1 / self.window
        rows = sorted(rows, key=lambda row: -row["score"])
        self.owners |= {row["item"]: row["seller"] for row in rows}
        self.categories |= {name for row in rows for name in genres(row)}
        self.fading["ranges"] += rows[0]["score"] - rows[-1]["score"]
        self.fading["lists"] += 1
        unit, self.broken = self.fading["ranges"] / self.fading["lists"], []
        capacity = self.target["capacity"] or math.inf
        free = [row for row in rows if self.shown[row["item"]] < row.get(capacity, capacity)]
        scopes = [None, *[rows[0].get(self.by)] * bool(self.by)]
        for at, row in enumerate(rows):
            row["slots"], row["exposure"], row["is_change"] = 0, 0, at >= self.k
        for scope in scopes:
            self.price_groups(scope, free)
            self.price_categories(scope, rows[0]["gender"], free)
            self.price_providers(scope, free)
        spread = (rows[0]["score"] - rows[-1]["score"]) / unit if self.limit < self.k else 1
        for row in free:
            row["pressure"] = row["slots"] + row["exposure"]
            factor = 1 + max(spread - 1, 0) * min(row["pressure"] ** 2, 1)
            row["slots"] *= factor
            row["exposure"] = factor * row["exposure"] + row["score"] / unit
        limit = self.raised_limit(free, self.choose(free, self.k))
        chosen = self.choose(free, limit)
        if changes(chosen) > self.limit:
            self.over_limit["forced" if changes(chosen) > limit else "raised"] += 1
        for scope in scopes:
            self.count(scope, rows, chosen)
        self.shown.update(row["item"] for row in chosen)
        self.add_strain()
        self.lists += 1
        return chosen

    def ratio(self, tally, size, ratio, present, felt=1, ahead=0):
        x, n = (lambda group: self.fading[*tally, group]), (lambda group: self.fading[*size, group])
        known = [key[-1] for key, total in self.fading.items() if key[:-1] == size and total]
        groups, prices, f = (
            sorted(known, key=lambda group: (-n(group), group)),
            Counter(),
            self.settled,
        )
        for at, group in list(enumerate(groups))[1:]:
            highest, lowest = (end(groups[:at], key=lambda g: x(g) / n(g)) for end in (max, min))
            for a, b in [(group, highest), (lowest, group)]:
                if not {a, b} & present:
                    continue
                u_a, u_b = n(group) / n(a), n(group) / n(b)
                x_a, x_b = (u * (x(g) + ahead * (g in present)) for u, g in [(u_a, a), (u_b, b)])
                slack, variance = x_a - ratio * x_b, u_a * x_a + ratio**2 * u_b * x_b
                room = (1 - ratio) * (x_a + x_b) / 2
                grace = max(min(0.03 * (x_a + x_b) / 2, 0.5 * variance**0.5) - room, 0)
                width = max(0.5, min(0.3 * (variance / f) ** 0.5, 0.25 * (room + grace) / f))
                urgency = -(slack + grace) / width - 5 * (1 - f)
                multiplier = price(urgency + self.margin)
                if self.strain[tally, group] > 0.05 * self.settle + 0.01 * self.lists:
                    multiplier = min(multiplier, 0.02)
                elif urgency > 0 and not ahead:
                    toll = felt * max(u_a * (a in present), u_b * (b in present))
                    self.broken.append((tally, size, group, a, b, ratio, slack, toll))
                prices[a] += multiplier * u_a
                prices[b] -= multiplier * ratio * u_b
        return prices

    def add_strain(self):
        for tally, size, group, a, b, ratio, before, toll in self.broken:
            (x_a, x_b), (n_a, n_b) = ([self.fading[*of, g] for g in (a, b)] for of in (tally, size))
            after = min(n_a, n_b) * (x_a / n_a - ratio * x_b / n_b)
            strain = self.strain[tally, group] + abs(after) - abs(before) + toll
            self.strain[tally, group] = max(strain, 0)

    def price_groups(self, scope, rows):
        present, f = {row["team"] for row in rows}, self.settled
        prices = {"slots": Counter(), "exposure": Counter()}
        for kind, ratio in [("slots", "min_impact"), ("exposure", "min_exposure")]:
            if ratio := self.target[ratio]:
                prices[kind] = self.ratio((scope, kind), (scope, "rows"), ratio, present)
        kind = self.target["share_of"] or "slots"
        lows, highs = self.target["min_share"] or {}, self.target["max_share"] or {}
        total = self.fading[scope, "all", kind]
        of_ratios = Counter(prices["slots"])
        of_ratios.update(prices["exposure"])
        for sign, shares in [(1, lows), (-1, highs)]:
            for group, share in shares.items():
                slack = sign * (self.fading[scope, kind, group] - share * total)
                room = (highs.get(group, 1) - lows.get(group, 0)) * total
                width = max(0.5, min(0.3 * (share * total / f) ** 0.5, 0.25 * room / f))
                own = price(self.margin - slack / width - 5 * (1 - f))
                against = max(sign * (each - of_ratios[group]) for each in [0, *of_ratios.values()])
                own += (against > 8) * against * min(math.e * own, 1) ** 2
                prices[kind][group] += sign * own
        for row in rows:
            for kind, by_team in prices.items():
                row[kind] += by_team[row["team"]]

    def price_categories(self, scope, user, rows):
        sizes = {key[2]: n for key, n in self.fading.items() if key[:2] == (scope, "users")}
        as_smallest = min(sizes.values()) / sizes[user] if user in sizes else 1
        for name in self.categories if self.target["equity"] else ():
            bound = (
                (scope, "shown", name),
                (scope, "users"),
                1 / (1 + self.target["equity"]),
                {user},
            )
            members = [row for row in rows if name in genres(row)]
            tally, found = (
                self.fading[scope, "shown", name, user],
                self.ratio(*bound, bool(members))[user],
            )
            for at, row in enumerate(members):
                if at < self.k and tally < 20 * self.k:
                    room = (tally + at + 0.25) * as_smallest * max(1 - bound[2], 0.03)
                    lift = math.exp(-room - 5 * (1 - self.settled))
                    found = self.ratio(*bound, ahead=at + 0.25)[user] + lift
                row["slots"] += found

    def offers(self):
        """Each provider's items, or 1 under equal shares."""
        sizes = Counter(self.owners.values())
        return dict.fromkeys(sizes, 1) if self.target["provider_shares"] == "equal" else sizes

    def price_providers(self, scope, rows):
        sizes, f, floor = self.offers(), self.settled, self.target["provider_floor"]
        for row in rows if floor else ():
            due = floor * self.fading[scope, "fair", row["seller"]]
            from_start = floor * sizes[row["seller"]] * self.fading[scope, "for one item"]
            slack = self.fading[scope, "seller", row["seller"]] - due
            width = 0.6 * (due / f) ** 0.5
            if due < from_start:
                width = min(width, 0.05 * due / f / (1 - due / from_start))
            row["slots"] += price(f - slack / max(0.5, width) - 5 * (1 - f))

    def raised_limit(self, rows, wished):
        insiders = [row for row in rows if not row["is_change"]]
        gained = sorted((row["pressure"] for row in wished if row["is_change"]), reverse=True)
        lost = [math.nan] * (self.k - len(insiders))
        lost += sorted(row["pressure"] for row in insiders if row not in wished)
        opened = [
            count
            for count in range(self.limit + 1, len(gained) + 1)
            if gained[count - 1] - lost[count - 1]
            > 1 + 0.5 * (count - 1 - self.limit) / (self.k - self.limit)
        ]
        return max(opened, default=self.limit)

    def choose(self, rows, limit):
        """By brute force: the most rows, then the fewest changes beyond `limit`, then the best."""
        cap = self.target["max_per_provider"] or self.k
        by_position = self.target["min_exposure"] or self.target["share_of"] == "exposure"
        weights = [1 / math.log2(2 + at) if by_position else 1 for at in range(self.k)]

        def merit(choice):
            worth = sum(
                weight * row["exposure"] + row["slots"]
                for weight, row in zip(weights, choice, strict=False)
            )
            return -max(changes(choice), limit), worth

        for size in range(self.k, -1, -1):
            choices = [
                choice
                for choice in (permutations if by_position else combinations)(rows, size)
                if all(
                    [row["seller"] for row in choice].count(row["seller"]) <= cap for row in choice
                )
            ]
            if choices:
                return max(choices, key=merit)
        raise AssertionError("the empty list is always allowed")

    def count(self, scope, rows, chosen):
        totals, user = self.fading, rows[0]["gender"]
        totals[scope, "users", user] += 1
        totals.update((scope, "rows", row["team"]) for row in rows)
        sizes = self.offers()
        totals[scope, "for one item"] += len(chosen) / sum(sizes.values())
        for seller, size in sizes.items():
            totals[scope, "fair", seller] += len(chosen) * size / sum(sizes.values())
        for at, row in enumerate(chosen):
            for kind, amount in [("slots", 1), ("exposure", 1 / math.log2(2 + at))]:
                totals[scope, kind, row["team"]] += amount
                totals[scope, "all", kind] += amount
            totals.update((scope, "shown", name, user) for name in genres(row))
            totals[scope, "seller", row["seller"]] += 1


def genres(row):
    return set(row["genres"].split("|")) - {""}


def changes(rows):
    return sum(row["is_change"] for row in rows)
