"""Print the number of topics that `choose_k` picks, beside the number of labels."""

import argparse
import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from corpora import Documents, load

CANDIDATES = [4, 6, 8, 12, 16, 20, 30, 40, 60]
NAMED = ["stackoverflow", "searchsnippets", "biomedical", "bbc"]


def planted(n_topics: int) -> Documents:
    """100 short documents for each topic, most of which mix two or three topics."""
    rng = np.random.default_rng(0)
    base = np.arange(1, 3001) ** -0.8
    topics = rng.dirichlet(60 * base / base.sum(), n_topics)
    shares = rng.dirichlet(np.full(n_topics, 0.7 / n_topics), 100 * n_topics)
    return [[f"w{w}" for w in rng.choice(3000, 2 + rng.poisson(8), p=p)] for p in shares @ topics]


def picks(documents: Documents, given: bool, seeds: int) -> tuple[list[int], float]:
    """In a process of its own. The first search is timed, with its imports and compiling."""
    warnings.simplefilter("ignore")
    started = time.perf_counter()
    import dstm_jax as dstm

    dstm.configure(compile_cache=False)
    found, seconds = [], 0.0
    for seed in range(seeds):
        model = dstm.DualSparse(random_state=seed)
        found.append(dstm.choose_k(model, documents, CANDIDATES if given else None).best)
        seconds = seconds or time.perf_counter() - started
    return found, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of NAME.tsv.gz files: label, tab, text")
    parser.add_argument("--corpora", nargs="+", default=NAMED, help="NAMEs, or numbers to plant")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--ladder", action="store_true", help="give choose_k no candidates")
    arguments = parser.parse_args()
    print("| corpus | labels | picks | cold s |\n| --- | --- | --- | --- |")
    for name in arguments.corpora:
        if name.isdecimal():
            documents, truth = planted(int(name)), int(name)
        else:
            _, documents, labels, _ = load(arguments.data, name, split=False)
            truth = len(set(labels))
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
            job = pool.submit(picks, documents, not arguments.ladder, arguments.seeds)
            found, seconds = job.result()
        listed = ", ".join(map(str, found))
        print(f"| {name} | {truth} | {listed} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
