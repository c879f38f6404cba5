"""The machine's side of perfbot: a job goes in, and a report comes out. It is internal.

A job meets the folders in this order, and each imports only from those below it.

    queue/          takes the job from the bot (`Worker.handle_job`)
    run_job.py      opens the machine, the repository and the sandbox for it (`run_job`)
    investigation/  decides what to compare and what to search (`Investigation.answer`), and writes the report
    causes/         explains why the time changed (`explain`)
    remedies/       checks the results, and finds a workaround (`check`, `WorkaroundSearch`)
    search/         finds the commit and the hunk that changed it (`CulpritSearch`)
    compare/        times two sides in pairs, and reaches a verdict (`compare`)
    runs/           makes one run of the repro, or finds it in the journal (`Runs`)
    account/        works out where the time of a timed region went (`account_of`)
    builds/         makes a revision ready to import (`Recipe.make`)
    kernels/        reads and compares generated code
    metrics/        reads timings from a run's output
    results/        compares what two runs computed
    repros/         adapts a stranger's command to this machine
    sandboxes/      starts processes, in a container or locally
    formats/        holds the job, the report and the settings, which the bot shares

`probe/` is not imported here. It runs inside the measured process.
"""
