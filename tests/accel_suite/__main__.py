"""`python -m tests.accel_suite` prints how scikit-learn's own tests fare under `gpulin.accel`."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]
MODULES = ["linear_model", "svm", "tests.test_naive_bayes", "feature_extraction"]
MIN_PASSING, MIN_IN_GPULIN = 0.95, 0.70


def known_failures():
    """The reason for each, by the test's name without its parameters."""
    groups = tomllib.loads(Path(__file__).with_name("failures.toml").read_text())["failures"]
    return {test: group["reason"] for group in groups for test in group["tests"]}


def run_tests(modules, options, *, accel):
    """Each test's outcome and, under accel, the fits as (class, why not in gpulin, count)."""
    with tempfile.TemporaryDirectory() as folder:
        settings, record = Path(folder, "pytest.ini"), Path(folder, "record.json")
        settings.write_text("[pytest]\n")  # none of this project's
        command = [sys.executable, "-m", "pytest", "-q", "-c", settings, "--disable-warnings"]
        command += ["-p", "tests.accel_suite.plugin", f"--record={record}", "--tb=line", *options]
        command += ["--accel"] * accel + ["--pyargs", *(f"sklearn.{x}" for x in modules)]
        subprocess.run(command, cwd=ROOT, stdout=sys.stderr)
        return json.loads(record.read_text())


def unexplained(failed):
    return sorted(name for name in failed if name.partition("[")[0] not in known_failures())


def share_in_gpulin(fits):
    return sum(n for _, reason, n in fits if reason is None) / max(sum(n for *_, n in fits), 1)


def main():
    parser = argparse.ArgumentParser("python -m tests.accel_suite", epilog="Others go to pytest.")
    parser.add_argument("--modules", nargs="+", default=MODULES, help="of sklearn, to test")
    parser.add_argument("--baseline", type=Path, help="a file that keeps the run without accel")
    options, others = parser.parse_known_args()
    if options.baseline and options.baseline.exists():
        before = json.loads(options.baseline.read_text())
    else:
        before = run_tests(options.modules, others, accel=False)["tests"]
        if options.baseline:
            options.baseline.write_text(json.dumps(before))
    after = run_tests(options.modules, others, accel=True)
    counted = [name for name in after["tests"] if before.get(name) == "passed"]
    failed = [name for name in counted if after["tests"][name] != "passed"]
    passing, fits = 1 - len(failed) / max(len(counted), 1), after["fits"]

    print("\n| Class | Fits | In gpulin |\n| --- | --- | --- |")
    for kind in dict.fromkeys(kind for kind, *_ in sorted(fits, key=lambda x: x[0])):
        own = [row for row in fits if row[0] == kind]
        print(f"| `{kind}` | {sum(n for *_, n in own):,} | {share_in_gpulin(own):.0%} |")
    reasons = Counter()
    for _, reason, count in fits:
        if reason:
            reasons[re.sub(r"(?<=[= ])\d[\d.e+-]*", "N", reason)[:120]] += count
    print("\n| Fits | Ran in scikit-learn, as |\n| --- | --- |")
    print(*(f"| {count:,} | {reason} |" for reason, count in reasons.most_common()), sep="\n")
    print(f"\nOf {len(counted):,} tests that pass without accel, {len(failed)} fail with it.")
    print(f"Pass: {passing:.1%}. Fits that ran in gpulin: {share_in_gpulin(fits):.1%}.")
    for name in unexplained(failed):
        print(f"Not in failures.toml: {name}")
    is_met = passing >= MIN_PASSING and share_in_gpulin(fits) >= MIN_IN_GPULIN
    return 0 if is_met and not unexplained(failed) else 1


if __name__ == "__main__":
    sys.exit(main())
