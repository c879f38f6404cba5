# Save this as .github/workflows/perfbot.yml on the default branch. Add no checkout step to it.
name: Answer with perfbot
on:
  issue_comment:
    types: [created]
  pull_request_target:
    types: [labeled]
permissions:
  contents: read
  issues: write
  pull-requests: write
  checks: write
jobs:
  # Its name differs from that of perfbot's own check, which a branch rule may require.
  run-perfbot:
    # This only saves starting a runner. perfbot itself asks GitHub whether the sender has write permission.
    if: contains(github.event.comment.body, '@perfbot') || startsWith(github.event.label.name, 'perf-bench')
    runs-on: self-hosted
    timeout-minutes: 180 # perfbot ends its jobs after event_budget_s, which is 150 minutes
    steps:
      - uses: OWNER/perfbot@COMMIT # your copy of this repository, at a full commit SHA
        env:
          PERFBOT_IMAGE: perfbot-runner
          PERFBOT_ALLOWED_PACKAGES: numpy,einops,transformers
