# Save this as .github/workflows/perfbot-watch.yml. The runner's data_dir has to outlast a workflow run.
name: Watch benchmarks with perfbot
on:
  schedule:
    - cron: "0 2 * * *"
permissions:
  contents: read
  issues: write
jobs:
  watch:
    runs-on: self-hosted
    timeout-minutes: 360
    steps:
      - uses: OWNER/perfbot@COMMIT # your copy of this repository, at a full commit SHA
        env:
          PERFBOT_IMAGE: perfbot-runner
