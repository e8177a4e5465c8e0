"""Fuzzes one subject for some minutes of CPU time, and keeps an input for each distinct fault.

    PYTHONPATH=tests python -m helpers.fuzz SUBJECT MINUTES FOLDER [SEED_FOLDER ...]

The readers `ir`, `bytecode`, `pipeline`, `input` and `spirv` are driven by atheris. `compile` sends
mutants that still verify through every target, and `ops` does so around one mutated op.
"""

import argparse
import io
import os
import random
import re
import resource
import signal
import sys
import time
import traceback
from collections import Counter
from contextlib import redirect_stderr, suppress
from pathlib import Path

HANG_S = 20
MOST_BYTES = 4 << 30
LONGEST_SEED = 6000
COMPILING = ("compile", "ops")


class Hang(BaseException):
    """Raised in a run that has used too much time."""


def _interrupt(*_):
    raise Hang


class Findings:
    """Runs inputs, and writes down the shortest one for each place at which something fails."""

    def __init__(self, folder):
        self.folder, self.counts, self.shortest = folder, Counter(), {}

    def attempt(self, label, subject, data):
        """Whether the input was accepted."""
        import mlirun

        signal.setitimer(signal.ITIMER_PROF, HANG_S)
        try:
            subject(data)
        except mlirun.Error as error:
            str(error)
            self.counts[f"{label} refused"] += 1
            return False
        except (Exception, Hang) as error:
            signal.setitimer(signal.ITIMER_PROF, 0)
            traceback.clear_frames(error.__traceback__)  # They may hold all the memory.
            self.counts[f"{label} faulted"] += 1
            self._record(label, error, data)
            return False
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        self.counts[f"{label} accepted"] += 1
        return True

    def _record(self, label, error, data):
        frames = traceback.extract_tb(error.__traceback__)
        ours = [each for each in frames if "/mlirun/" in each.filename]
        if ours:
            place = "-".join(f"{Path(each.filename).stem}.{each.name}" for each in ours[-2:])
        else:  # A check of the subject's own: its words tell one fault from another.
            place = re.sub(r"\d+|<string>|[%@]\S+", "", str(error))[:70]
        name = re.sub(r"[^\w.-]+", "_", f"{type(error).__name__}-{place}")
        if len(data) < self.shortest.get(name, sys.maxsize):
            self.shortest[name] = len(data)
            (self.folder / f"{name}.input").write_bytes(data)
            story = "".join(traceback.format_exception(error, limit=-8))
            (self.folder / f"{name}.txt").write_text(f"{label}\n{story}", errors="replace")

    def summary(self):
        counts = ", ".join(f"{number} {what}" for what, number in sorted(self.counts.items()))
        return f"{cpu_seconds():.0f} s of CPU: {counts}; {len(self.shortest)} distinct faults"


def cpu_seconds():
    """With those of LLVM's workers."""
    total = sum(os.times()[:4])
    for child in Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
        with suppress(OSError):
            fields = Path(f"/proc/{child}/stat").read_text().rpartition(")")[2].split()
            total += (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return total


def mlir_seeds(folders):
    from mlirun.runtime.devices import KINDS

    from helpers import fuzz_seeds

    rng, texts = random.Random(), fuzz_seeds.programs() + fuzz_seeds.files(*folders)
    texts = [re.sub(r"(?m)^\s*//.*\n", "", text) for text in texts]
    for text in texts.copy():
        if len(text) < LONGEST_SEED:
            texts += fuzz_seeds.other_forms(text, rng.choice(KINDS), rng)
    return texts


def fuzz_compiler(options, findings):
    from mlirun.program.compile.source import parse
    from mlirun.runtime.devices import KINDS
    from mlirun.support.location import Source
    from mlirun.support.text import from_bytes, to_bytes

    from helpers import fuzz_subjects, lone_ops, mutations

    def read(data):
        parse(Source("fuzz.mlir", from_bytes(data)))

    def mutant_program():
        text = seed = min(rng.sample(pool, 2), key=len)
        for _ in range(rng.choice([3, 6, 12])):
            mutant = mutations.mutate(text, rng.choice(pool), rng)
            text = mutant if findings.attempt("parse", read, to_bytes(mutant)) else text
        return text if text != seed else None

    def mutant_op():
        text = lone_ops.program(ops, rng)
        return text if findings.attempt("parse", read, to_bytes(text)) else None

    rng, texts = random.Random(), mlir_seeds(options.seeds)
    pool = [text for text in texts if len(text) < 3 * LONGEST_SEED]
    ops = lone_ops.collect(texts) if options.subject == "ops" else None
    signal.signal(signal.SIGALRM, _interrupt)  # For a hang in LLVM, whose time is not ours.
    end = cpu_seconds() + 60 * options.minutes
    while cpu_seconds() < end:
        text = mutant_op() if ops else mutant_program()
        for kind in rng.sample(KINDS, 2) if text else ():
            signal.alarm(6 * HANG_S)
            findings.attempt(
                kind,
                lambda x, kind=kind: fuzz_subjects.compile_for(kind, from_bytes(x)),
                to_bytes(text),
            )
            signal.alarm(0)
    print(findings.summary())


def fuzz_reader(options, findings):
    import atheris

    with atheris.instrument_imports(include=["mlirun"]), redirect_stderr(io.StringIO()):
        from mlirun.support.text import from_bytes, to_bytes

        from helpers import bytecode, fuzz_seeds, fuzz_subjects, mutations

        starts = {
            "ir": lambda: [x for x in mlir_seeds(options.seeds) if len(x) < LONGEST_SEED],
            "bytecode": bytecode.seeds,
            "pipeline": fuzz_seeds.pipelines,
            "input": fuzz_seeds.values,
            "spirv": fuzz_seeds.spirv_binaries,
        }[options.subject]()
    corpus = options.folder / "corpus"
    corpus.mkdir(exist_ok=True)
    for number, start in enumerate(starts):
        (corpus / str(number)).write_bytes(start if isinstance(start, bytes) else to_bytes(start))
    end = time.process_time() + 60 * options.minutes

    def mutate(data, most, seed):
        rng = random.Random(seed)
        if options.subject == "bytecode" and rng.random() < 0.75:
            return bytecode.mutant(data, rng)
        if options.subject != "ir" or rng.random() < 0.25:
            return atheris.Mutate(data, most)
        return to_bytes(mutations.mutate(from_bytes(data), rng.choice(starts), rng))[:most]

    def run(data):
        findings.attempt(options.subject, fuzz_subjects.READERS[options.subject], data)
        if time.process_time() > end:
            print(findings.summary(), flush=True)
            os._exit(bool(findings.shortest))

    flags = [str(corpus), "-verbosity=0", "-rss_limit_mb=0", f"-artifact_prefix={options.folder}/"]
    atheris.Setup([sys.argv[0], *flags], run, custom_mutator=mutate)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "subject", choices=["ir", "bytecode", "pipeline", "input", "spirv", *COMPILING]
    )
    parser.add_argument("minutes", type=float)
    parser.add_argument("folder", type=Path, help="where faults are written")
    parser.add_argument("seeds", nargs="*", help="folders of more MLIR to start from")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    # A value may ask for an array of any size, and making large ones would take all the time.
    most = MOST_BYTES // 8 if options.subject == "input" else MOST_BYTES
    resource.setrlimit(resource.RLIMIT_DATA, (most, most))
    signal.signal(signal.SIGPROF, _interrupt)
    findings = Findings(options.folder)
    (fuzz_compiler if options.subject in COMPILING else fuzz_reader)(options, findings)
    sys.exit(bool(findings.shortest))


if __name__ == "__main__":
    main()
