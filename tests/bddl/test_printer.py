import random

import pytest

import libero_mjx as lm
from libero_mjx import catalog
from libero_mjx.bddl.parser import parse_task
from libero_mjx.bddl.printer import format_task

# Among them the grammar's own words, which a name may be too.
WORDS = ["a", "Bowl_1", "b-2", "café", "define", "problem", "pi", "1e3", "x:y", "'", "a/b", "-x"]


def random_task(rng):
    def some(make, most=3, least=0):
        return " ".join(make() for _ in range(rng.randint(least, most)))

    def word():
        return rng.choice(WORDS)

    def numbers(count):
        def number():
            value = rng.uniform(-1, 1) * 10 ** rng.randint(-12, 2)
            return rng.choice([repr(value), f"{value:E}", "0", "-3*pi/4"])

        return f"({some(number, count, count)})"

    def region():
        optional = [
            f"(:ranges ({some(lambda: numbers(4))}))",
            f"(:yaw_rotation ({numbers(2)}))",
            f"(:rgba {numbers(4)})",
        ]
        return f"({word()} (:target {word()}) {' '.join(rng.sample(optional, rng.randint(0, 3)))})"

    def formula(depth=3):
        head = rng.choice(["On", "in", "UP", *["and", "Or", "NOT"] * bool(depth)])
        if head in ("On", "in", "UP"):
            return f"({head} {some(word)})"
        return f"({head} {some(lambda: formula(depth - 1), 1 if head == 'NOT' else 3, 1)})"

    unused = iter(rng.sample(WORDS, len(WORDS)))

    def declaration():
        return f"{some(lambda: next(unused), 2, 1)} - {word()}"

    sections = [
        f"(problem {word()})",
        f"(:language {some(word)} ({some(word)}))",
        f"(:regions {some(region)})",
        f"(:fixtures {some(declaration)})",
        f"(:objects {some(declaration)})",
        f"(:obj_of_interest {some(word)})",
        f"(:init {some(formula)})",
        f"(:goal {formula()})",
    ]
    return f"(define {' '.join(rng.sample(sections, len(sections)))})"


def assert_reads_back(spec):
    again = parse_task(format_task(spec), spec.name, spec.suite_name)
    assert again == spec
    # Mappings are equal in any order, but the order is that of the joints.
    assert list(again.entity_categories) == list(spec.entity_categories)


@pytest.mark.parametrize("seed", range(3))
def test_random_tasks_read_back(seed):
    rng = random.Random(seed)
    for _ in range(60):
        assert_reads_back(parse_task(random_task(rng)))


def test_stock_tasks_read_back():
    for spec in catalog.resolve_tasks(lm.get_task_names()):
        assert_reads_back(spec)
