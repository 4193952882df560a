"""Dependency grammars: maps of sampled and real corpora, and curricula.

python -m benchmarks.grammars three | stages | curricula
python -m benchmarks.grammars treebank FILE.conllu [SECONDS] | five FILE.conllu [SECONDS]

The last two run two seeds, each in a new process on one core with no compiled code to begin with.
They run side by side if there are two cores.
"""

import importlib
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from scipy import stats

import jaxelm
from benchmarks.timing import side_by_side, watched
from jaxelm import formats, learners, models

ENGLISH = models.Grammar.english()
SEEDS = (0, 1)
SAME = 1e-4
"""Minima of two maps are matched by energy, to within this."""


def sampled(tags, seed=0, longest=10):
    grammar = ENGLISH.simplify(tags)
    return grammar.sample(200, seed=seed, max_length=longest), grammar.tags


def three():
    corpus, tags = sampled(3)
    problem = models.dependency_grammar(corpus, tags=tags)
    print(jaxelm.explore(problem, max_time=180, progress=False))


def short_sentences(path):
    return formats.read_corpus(path, punctuation=False, max_length=10)


def five_tags(path):
    """The treebank's sentences that use only its five commonest tags, with a weak prior.

    Corpora that are sampled from a grammar have too few minima for this.
    """
    corpus = short_sentences(path)
    tags = dict(Counter(tag for sentence in corpus for tag in sentence).most_common(5))
    corpus = [sentence for sentence in corpus if len(sentence) > 1 and set(sentence) <= set(tags)]
    return models.dependency_grammar(corpus, concentration=1.02, sided=True)


def one_seed(case, path, seconds, seed, target):
    """Save the map. Returns the seconds, the chains' descents and the minima after each round."""
    problem = (
        five_tags(path) if case == "five" else models.dependency_grammar(short_sentences(path))
    )
    found, seen = watched(problem, seed=seed, max_time=float(seconds))
    found.save(target)
    return [[status.seconds, status.effort.descents, status.energies.tolist()] for status in seen]


def both_seeds(case, path, seconds):
    """The two maps, and what `one_seed` returns for each."""
    with tempfile.TemporaryDirectory() as folder:
        files = [str(Path(folder) / f"{seed}.npz") for seed in SEEDS]
        jobs = [(case, path, seconds, *job) for job in zip(SEEDS, files, strict=True)]
        rounds = side_by_side(one_seed, jobs)
        return [jaxelm.load(file) for file in files], rounds


def five(path, seconds=120):
    (a, b), _ = both_seeds("five", path, seconds)
    print(a, b, sep="\n")
    count = min(10, len(a), len(b))
    gap = np.abs(a.barriers(count) - b.barriers(count))
    print(f"Lowest {count}: energies differ by {gap.diagonal().max():.1e}, tree by {gap.max():.1e}")
    for seed, found in zip(SEEDS, (a, b), strict=True):
        print(f"Seed {seed}: converged {found.converged} in {found.report.seconds:.0f} s")


def print_curve(found, rounds):
    """New minima against descents, each time that those have doubled."""
    print("seconds  descents  minima  new  new per 1,000 descents  of its lowest five")
    descents_before = minima_before = 0
    latest = {descents: (seconds, energies) for seconds, descents, energies in rounds if descents}
    for descents, (seconds, energies) in latest.items():
        if descents >= min(2 * descents_before, max(latest)):
            new = len(energies) - minima_before
            rate = 1000 * new / (descents - descents_before)
            low = np.sum(np.abs(found.energies[:5, None] - energies).min(axis=1) < SAME)
            print(f"{seconds:7.0f} {descents:9,} {len(energies):7} {new:4} {rate:23.1f} {low:19}")
            descents_before, minima_before = descents, len(energies)


def print_joins(found, other):
    """The lowest five, each with its barrier to any lower one and its rank in the other map."""
    for i, energy in enumerate(found.energies[:5]):
        ranks = np.flatnonzero(np.abs(other.energies - energy) < SAME)
        line = f"{i}: {energy:.4f}, " + (f"the other's {ranks[0]}" if len(ranks) else "only here")
        if i:
            j = np.argmin(found.barriers(i + 1)[i, :i])
            kind = "a saddle" if found.verified(i, j) else "only a bound"
            line += f"; joins {j} at {found.barrier(i, j):.4f}, {kind}"
        print(line)


def treebank(path, seconds=900):
    maps, curves = both_seeds("treebank", path, seconds)
    for seed, found, other, rounds in zip(SEEDS, maps, maps[::-1], curves, strict=True):
        rate = found.report.descents / found.report.seconds
        print(f"Seed {seed}, {rate:.1f} descents a second", found, sep="\n")
        print_curve(found, rounds)
        print_joins(found, other)
    count = min(5, *map(len, maps))
    same = np.isclose(*(found.barriers(count) for found in maps), 0, SAME)
    joins = same[np.triu_indices(count, 1)]
    print(
        f"Lowest {count}: {same.trace()} energies agree, and {joins.sum()} of {len(joins)} barriers"
    )

    corpus, found = short_sentences(path), maps[0]
    accuracy = models.attachment_accuracy(found, corpus)
    print(corpus, f"Accuracy of the first seed's lowest ten: {accuracy[:10].round(3)}", sep="\n")
    best, rho = np.argmax(accuracy), stats.spearmanr(found.energies, accuracy)
    print(f"Best: {accuracy[best]:.3f} at minimum {best}, energy {found.energies[best]:.1f}")
    print(f"Spearman of energy and accuracy: {rho.statistic:.2f}, p = {rho.pvalue:.2g}")
    gold = models.Grammar.estimate(corpus)
    energy = jaxelm.evaluate(models.dependency_grammar(corpus), gold.points)[0]
    print(f"The gold trees' own grammar: accuracy {gold.accuracy(corpus):.3f}, energy {energy:.1f}")
    chain = np.mean([h == (k + 2) % (len(t) + 1) for t in corpus.heads for k, h in enumerate(t)])
    print(f"Attaching each word to the next: {chain:.3f}")


def stages():
    """Minima at each stage by length, and where the best of the stage before descends to."""
    for seed in range(3):
        corpus, tags = sampled(3, seed, 7)
        problems, cells, best = learners.stages_by_length(corpus, tags=tags), [], None
        for problem in problems:
            found = jaxelm.explore(problem, max_steps=500, progress=False)
            cells.append(
                f"{len(found)}" + (f" ({jaxelm.locate(problem, found, best)[0]})" if best else "")
            )
            best = found.lowest(1).minima
        print(f"Corpus {seed}: {', '.join(cells)}", flush=True)


def curricula():
    """Mean final energy less that of no curriculum, with a 95% interval over corpora."""
    budgets, table = {"em": 100, "wang-landau": 1000}, {}
    for seed in range(5):
        corpus, tags = sampled(5, seed, 7)
        by_tags = [
            models.dependency_grammar(c, tags=t)
            for c, t in (sampled(n, seed, 7) for n in range(1, 6))
        ]
        for kind, problems in (
            ("tags", by_tags),
            ("length", learners.stages_by_length(corpus, tags=tags)),
        ):
            for learner, steps in budgets.items():
                options = {"steps": steps, "runs": 64, "learner": learner}
                ends = [
                    learners.curriculum(problems, name, **options).energies[-1].mean()
                    for name in learners.SCHEDULES
                ]
                table.setdefault((kind, learner), []).append(np.subtract(ends[1:], ends[0]))
    for key, rows in table.items():
        half = stats.t.ppf(0.975, len(rows) - 1) * stats.sem(rows)
        cells = zip(learners.SCHEDULES[1:], np.mean(rows, axis=0), half, strict=True)
        print(*key, "; ".join(f"{name} {mean:+.2f} +- {h:.2f}" for name, mean, h in cells))


if __name__ == "__main__":
    # Under its own name, by which new processes find its functions.
    getattr(importlib.import_module("benchmarks.grammars"), sys.argv[1])(*sys.argv[2:])
