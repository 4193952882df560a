"""Dependency grammars: maps of sampled and real corpora, and curricula.

python -m benchmarks.grammars three | stages | curricula
python -m benchmarks.grammars treebank FILE.conllu | five FILE.conllu [SECONDS]
"""

import sys
from collections import Counter

import numpy as np
from scipy import stats

import jaxelm
from jaxelm import formats, learners, models

ENGLISH = models.Grammar.english()


def sampled(tags, seed=0, longest=10):
    grammar = ENGLISH.simplify(tags)
    return grammar.sample(200, seed=seed, max_length=longest), grammar.tags


def three():
    corpus, tags = sampled(3)
    problem = models.dependency_grammar(corpus, tags=tags)
    print(jaxelm.explore(problem, max_time=180, progress=False))


def five(path, seconds=300):
    """The treebank's sentences that use only its five commonest tags, with a weak prior.

    Corpora that are sampled from a grammar have too few minima for this.
    """
    corpus = formats.read_corpus(path, punctuation=False, max_length=10)
    tags = dict(Counter(tag for sentence in corpus for tag in sentence).most_common(5))
    corpus = [sentence for sentence in corpus if len(sentence) > 1 and set(sentence) <= set(tags)]
    problem = models.dependency_grammar(corpus, concentration=1.02, sided=True)
    a, b = (
        jaxelm.explore(problem, seed=s, max_time=float(seconds), progress=False) for s in (0, 1)
    )
    print(a, b, sep="\n")
    count = min(10, len(a), len(b))
    gap = np.abs(a.barriers(count) - b.barriers(count))
    print(f"Lowest {count}: energies differ by {gap.diagonal().max():.1e}, tree by {gap.max():.1e}")


def treebank(path):
    corpus = formats.read_corpus(path, punctuation=False, max_length=10)
    found = jaxelm.explore(models.dependency_grammar(corpus), max_time=900, progress=False)
    accuracy = models.attachment_accuracy(found, corpus)
    print(corpus, found, f"Accuracy of the lowest ten: {accuracy[:10].round(3)}", sep="\n")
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
    {f.__name__: f for f in (three, five, treebank, stages, curricula)}[sys.argv[1]](*sys.argv[2:])
