name: perfbot
description: Answer a `@perfbot` comment or a labelled pull request, or measure the watch list on a schedule, on your own runner, with no server.
inputs:
  token:
    description: The token that reads the thread and posts the reply. The code under test never gets it.
    default: ${{ github.token }}
  python:
    description: The Python, 3.11 or later, that perfbot itself is installed with.
    default: python3
runs:
  using: composite
  steps:
    - name: Install perfbot
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      # The workspace may hold files from another job. Python would import those, and perfbot would read its settings.
      working-directory: ${{ runner.temp }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/perfbot"
        "$RUNNER_TEMP/perfbot/bin/pip" install --quiet -c "$GITHUB_ACTION_PATH/requirements.lock" "$GITHUB_ACTION_PATH"
    - name: Handle the event
      shell: bash
      env:
        PERFBOT_GITHUB_TOKEN: ${{ inputs.token }}
        PERFBOT_GITHUB_API_URL: ${{ github.api_url }}
        PERFBOT_REPOS: ${{ github.repository }}
      working-directory: ${{ runner.temp }}
      # With `exec`, the signal of a cancelled run reaches perfbot, which then closes its comment.
      run: |
        if [[ $GITHUB_EVENT_NAME == schedule || $GITHUB_EVENT_NAME == workflow_dispatch ]]; then
          exec "$RUNNER_TEMP/perfbot/bin/perfbot" watch run --repo "$GITHUB_REPOSITORY" --post
        fi
        exec "$RUNNER_TEMP/perfbot/bin/perfbot" event "$GITHUB_EVENT_PATH"
