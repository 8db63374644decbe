"""The IBM Quest generator of Agrawal, Imielinski and Swami (1993), with its ten functions."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Column = NDArray[Any]


class People(NamedTuple):
    """The nine attributes. Money is in thousands."""

    salary: Column
    commission: Column
    age: Column
    education: Column
    car: Column
    zip_code: Column
    house_value: Column
    years_owned: Column
    loan: Column


def draw_people(count: int, random: np.random.Generator) -> People:
    salary, zip_code = random.uniform(20, 150, count), random.integers(0, 9, count)
    return People(
        salary=salary,
        commission=np.where(salary >= 75, 0, random.uniform(10, 75, count)),
        age=random.integers(20, 81, count),
        education=random.integers(0, 5, count),
        car=random.integers(1, 21, count),
        zip_code=zip_code,
        house_value=random.uniform(0.5, 1.5, count) * 100 * (9 - zip_code),
        years_owned=random.integers(1, 31, count),
        loan=random.uniform(0, 500, count),
    )


def in_group_a(people: People, function: int) -> Column:
    age_band = np.digitize(people.age, [40, 60])

    def within(values: Column, *by_age: tuple[int, int]) -> Column:
        low, high = np.array(by_age)[age_band].T
        return (low <= values) & (values <= high)

    pay, salary, loan = people.salary + people.commission, people.salary, people.loan
    bands = (50, 100), (75, 125), (25, 75)
    educated = within(people.education, (0, 1), (1, 3), (2, 4))
    paid = within(salary, *bands)
    income, schooling = 2 * pay / 3, 5 * people.education
    equity = people.house_value * np.maximum(people.years_owned - 20, 0) / 10
    return [
        age_band != 1,
        paid,
        educated,
        np.where(educated, within(salary, (25, 75), (50, 100), (50, 100)), paid),
        np.where(
            paid,
            within(loan, (100, 300), (200, 400), (300, 500)),
            within(loan, (200, 400), (300, 500), (100, 300)),
        ),
        within(pay, *bands),
        income - loan / 5 > 20,
        income - schooling > 20,
        income - schooling - loan / 5 > 10,
        income - schooling + equity / 5 > 10,
    ][function - 1]


def perturb(people: People, share: float, random: np.random.Generator) -> People:
    """Move each numeric attribute by up to a share of its range, and keep it in that range."""

    def moved(values: Column, low: Any, high: Any) -> Column:
        shift = random.uniform(-share, share, len(values)) * (high - low)
        return np.clip(values + shift, low, high)

    typical_house = 100 * (9 - people.zip_code)
    return people._replace(
        salary=moved(people.salary, 20, 150),
        commission=np.where(people.commission == 0, 0, moved(people.commission, 10, 75)),
        age=moved(people.age, 20, 80).round(),
        house_value=moved(people.house_value, typical_house / 2, typical_house * 1.5),
        years_owned=moved(people.years_owned, 1, 30).round(),
        loan=moved(people.loan, 0, 500),
    )


def generate(
    points: int, attributes: int, function: int, perturbation: float, seed: int
) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    """Features, and labels that are 0 for group A. Attributes past the ninth are uniform noise."""
    random = np.random.default_rng(seed)
    people = draw_people(points, random)
    labels = np.where(in_group_a(people, function), 0, 1).astype(np.int32)
    features = random.random((points, attributes), np.float32)
    features[:, : len(people)] = np.column_stack(perturb(people, perturbation, random))
    return features, labels
