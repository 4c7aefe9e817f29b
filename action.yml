name: matrix
description: Test a PyTorch project across versions, and fail only for what is newly broken.
branding: {icon: grid, color: orange}

inputs:
  args:
    description: What follows `matrix run`. Quotes group words; nothing else is expanded.
    default: ""
  working-directory:
    description: The folder to run in.
    default: .
  baseline:
    description: "`default-branch`, `none`, or the path of a JSON report or a run folder."
    default: default-branch
  name:
    description: Names the baseline, the results and the cache. By default, the job does.
    default: ""
  cache:
    description: Whether to cache downloads on GitHub's own runners.
    default: "true"
  token:
    description: "Reads the default branch's baseline. It needs `actions: read`."
    default: ${{ github.token }}

outputs:
  exit-status:
    description: That of `matrix run`.
    value: ${{ steps.run.outputs.exit-status }}
  results:
    description: The run folder. What the cells wrote is in its `artifacts/`.
    value: ${{ steps.prepare.outputs.results }}
  matrix:
    description: The installed `matrix` command, for later steps.
    value: ${{ steps.prepare.outputs.matrix }}

# A value reaches a script only through `env`, so that no shell reads it as code.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false

    - name: Install matrix
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        venv="$RUNNER_TEMP/matrix-venv"
        if [ ! -x "$venv/bin/matrix" ]; then
          "$PYTHON" -P -m venv "$venv"
          "$venv/bin/python" -P -m pip install --quiet --no-compile "$GITHUB_ACTION_PATH"
        fi

    - id: prepare
      name: Get the baseline
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_NAME: ${{ inputs.name }}
        INPUT_JOB_INDEX: ${{ strategy.job-index }}
        INPUT_TOKEN: ${{ inputs.token }}
      run: exec "$RUNNER_TEMP/matrix-venv/bin/python" -P -m torch_matrix.cli.action prepare

    - id: cache
      if: inputs.cache == 'true' && runner.environment == 'github-hosted'
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.prepare.outputs.cache-paths }}
        key: ${{ steps.prepare.outputs.cache-key }}
        restore-keys: ${{ steps.prepare.outputs.cache-prefix }}

    - id: run
      name: Run the matrix
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_BASELINE_FILE: ${{ steps.prepare.outputs.baseline }}
        INPUT_CACHE_STEP: ${{ steps.cache.outcome }}
        INPUT_RESULTS: ${{ steps.prepare.outputs.results }}
      run: exec "$RUNNER_TEMP/matrix-venv/bin/python" -P -m torch_matrix.cli.action run

    - name: Upload the page and what the cells wrote
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.prepare.outputs.results-name }}
        path: ${{ steps.prepare.outputs.results }}
        include-hidden-files: true # Such as .coverage.
        if-no-files-found: ignore
        overwrite: true

    - name: Keep the baseline
      if: steps.run.outputs.new-baseline != ''
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.prepare.outputs.baseline-name }}
        path: ${{ steps.run.outputs.new-baseline }}
        overwrite: true

    - if: steps.cache.outputs.cache-hit != 'true' && steps.run.outputs.save-cache == 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.prepare.outputs.cache-paths }}
        key: ${{ steps.prepare.outputs.cache-key }}

    - name: End as matrix did
      shell: bash
      env:
        STATUS: ${{ steps.run.outputs.exit-status }}
      run: exit "${STATUS:-3}"
