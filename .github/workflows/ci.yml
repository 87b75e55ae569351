name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: constraints.txt
      - run: sudo apt-get update -qq
      - run: .ci/run # installs Redis, and Chromium unless the runner has Chrome
        env:
          REQUIRE_PROGRAMS: "1" # fail, rather than skip a test, if Valkey or nginx is missing

  compose:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - name: Bring the stack up
        run: |
          echo "AFTERLABEL_API_KEY=$(openssl rand -hex 32)" > .env
          docker compose up --build --wait
      - name: A label needs the key and outlives the containers
        shell: bash
        run: |
          source .env
          model=http://127.0.0.1:8000/v1/models/pets
          call() { curl --silent --show-error --fail-with-body --oauth2-bearer "$AFTERLABEL_API_KEY" "$@"; }

          test "$(curl --silent --output /dev/null --write-out '%{http_code}' "$model")" = 401
          call --request PUT --json '{}' "$model"
          call --json '{"features": [1, 0], "id": "photo-1"}' "$model/predict"
          call --json '{"id": "photo-1", "label": "cat"}' "$model/feedback"

          docker compose down
          docker compose up --wait
          call --json '{"features": [1, 0]}' "$model/predict" | jq --exit-status '.label == "cat"'
          test "$(docker compose exec -T api id -u)" = 10001
      - name: Replicas behind the proxy serve the same model
        shell: bash
        run: |
          source .env
          docker compose down
          docker compose --file docker-compose.replicas.yml up --wait
          curl --silent --show-error --fail-with-body --oauth2-bearer "$AFTERLABEL_API_KEY" \
            --json '{"features": [1, 0]}' http://127.0.0.1:8000/v1/models/pets/predict | jq --exit-status '.label == "cat"'
      - if: failure()
        run: docker compose logs
