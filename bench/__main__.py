import shlex
import sys

from bench import machine, own_file, quick, sweep
from bench.options import parse_options
from bench.race import HEADER
from bench.report import RECORD, draw_chart, speedups
from bench.sections import (
    accel,
    calls,
    decisions,
    files,
    labels,
    races,
    resources,
    scaling,
    serving,
    tables,
    text,
)

_SECTIONS = {
    "race": races.run,
    "corners": races.run_corners,
    "models": races.run_other_models,
    "defaults": races.run_defaults,
    "jobs": calls.run_jobs,
    "embeddings": calls.run_embeddings,
    "classes": calls.run_many_classes,
    "online": calls.run_online,
    "pieces": calls.run_pieces,
    "selection": calls.run_searches,
    "cores": resources.run_cores,
    "resources": resources.run,
    "scoring": serving.run,
    "text": text.run,
    "labels": labels.run,
    "decisions": decisions.run,
    "accel": accel.run,
    "files": files.run,
    "tables": tables.run,
    "scaling": scaling.run,
    "sweep": sweep.run,
}


def main(arguments: list[str] | None = None) -> None:
    options = parse_options(arguments, _SECTIONS)
    RECORD.path, RECORD.about, RECORD.tables = options.json, machine.about(), []
    given = sys.argv[1:] if arguments is None else arguments
    folders = {str(options.data): "DIR", str(options.json): "FILE", str(options.file): "DATA"}
    RECORD.about["command"] = shlex.join(
        ["python", "-m", "bench", *(folders.get(x, x) for x in given)]
    )
    print(machine.described(RECORD.about), flush=True)
    if options.file:
        own_file.run(options.file, options)
    elif options.device == "cuda":
        from bench import cuda

        cuda.run(options)
    elif options.long or options.data or options.sections:
        for section in options.sections or _SECTIONS:
            _SECTIONS[section](options)
    else:
        quick.run(options)
    race = next((table for table in RECORD.tables if table["header"] == HEADER), None)
    if options.chart and race:
        draw_chart(speedups(race), options.chart)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
