# A federation on one machine, with generated data: `docker compose up` in this folder prints a study's result.
#
# Each party keeps its key in a volume of its own. The `exchange` volume stands in for e-mail: it carries
# signing requests, credentials and schemas, none of which is secret. Every step can run a second time.
# Dale has no network. Its letters travel in the volume `stick`, which the service `study` carries.
# simulate.py makes its own sites from the services `ashby-init` and `ashby`.
name: kinscore

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  ulimits: { core: 0 }
  entrypoint: [sh, -euc]

x-party: &party
  <<: *confined
  image: ${KINSCORE_IMAGE:-kinscore:local}
  pull_policy: never
  init: true

x-offline: &offline
  <<: *party
  network_mode: none

# Docker's resolver answers for the project's containers, and passes other names on to `dns`: to nobody.
x-online: &online
  <<: *party
  dns: 127.0.0.1

# An internal network has no route out. Without an address on the bridge, the host is not on it either.
x-closed: &closed
  internal: true
  driver_opts: { com.docker.network.bridge.inhibit_ipv4: "true" }

# Docker may hand each container the host's proxy, which no internal network reaches.
x-direct: &direct
  no_grpc_proxy: coordinator

x-finished: &finished
  condition: service_completed_successfully

x-site-init: &site-init
  <<: *offline
  command:
    - |
      if [ ! -e key.pem ]; then
        made=$$(mktemp -d)
        python -c 'import pathlib, sys; from kinscore_cli import demo_data
      demo_data.write_hospitals(pathlib.Path(sys.argv[1]))' "$$made"
        cp "$$made/$$SITE.csv" patients.csv
        kinscore schema draft patients.csv --label readmitted --out schema.toml --force
        cp schema.toml "/exchange/$$SITE.draft.toml"
        kinscore site init "$$SITE" --coordinator coordinator:7443 --data patients.csv --schema schema.toml --automatic $${OPTIONS:-}
      fi
      cp request.csr "/exchange/$$SITE.csr"

x-site: &site
  <<: *online
  command:
    - |
      cp /exchange/schema.toml schema.toml
      exec kinscore site run --credential "/exchange/$$SITE.credential.json"
  depends_on:
    coordinator: { condition: service_healthy }

services:
  # 1. Each party makes its key and its signing request.
  coordinator-init:
    <<: *offline
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args: { BASE: "${PYTHON_IMAGE:-python:3.11-slim-bookworm}" }
    pull_policy: build
    command:
      - |
        [ -e key.pem ] || kinscore coordinator init --host coordinator --listen 0.0.0.0:7443 \
          --database postgresql+psycopg://kinscore@/postgres
        cp request.csr /exchange/coordinator.csr
        # Solves stay on the coordinator, unless the profile `cluster` sets this again.
        sed '/^cluster =/d' coordinator.toml > local.toml
        mv local.toml coordinator.toml
    volumes: [coordinator:/var/lib/kinscore, exchange:/exchange]

  operator-init:
    <<: *offline
    command:
      - |
        [ -e key.pem ] || kinscore operator init operator --coordinator coordinator:7443
        cp request.csr /exchange/operator.csr
    volumes: [operator:/var/lib/kinscore, exchange:/exchange]

  ashby-init:
    <<: *site-init
    environment: { SITE: Ashby }
    volumes: [ashby:/var/lib/kinscore, exchange:/exchange]

  brook-init:
    <<: *site-init
    environment: { SITE: Brook }
    volumes: [brook:/var/lib/kinscore, exchange:/exchange]

  cedar-init:
    <<: *site-init
    environment: { SITE: Cedar }
    volumes: [cedar:/var/lib/kinscore, exchange:/exchange]

  dale-init:
    <<: *site-init
    environment: { SITE: Dale, OPTIONS: --by-folder }
    volumes: [dale:/var/lib/kinscore, exchange:/exchange]

  # 2. The authority signs them, the sites last so that their roster names everyone.
  authority:
    <<: *offline
    command:
      - |
        [ -e authority-key.pem ] || kinscore federation init Simulation
        if [ ! -e /exchange/roster.json ]; then
          if [ ! -e /exchange/schema.toml ]; then
            kinscore schema merge /exchange/*.draft.toml --out /exchange/schema.toml
            # In a real federation, a person deletes this line after reading the schema.
            sed -i '/^draft = true/d' /exchange/schema.toml
          fi
          kinscore federation sign /exchange/coordinator.csr --role coordinator --run-by "This simulation"
          kinscore federation sign /exchange/operator.csr --role operator
          kinscore federation sign "$$@"
          cp roster.json /exchange/roster.json
        fi
      - sh
      - /exchange/Ashby.csr
      - /exchange/Brook.csr
      - /exchange/Cedar.csr
      - /exchange/Dale.csr
    volumes: [authority:/var/lib/kinscore, exchange:/exchange]
    depends_on:
      coordinator-init: *finished
      operator-init: *finished
      ashby-init: *finished
      brook-init: *finished
      cedar-init: *finished
      dale-init: *finished

  # 3. The federation runs. PostgreSQL has no network and so needs no password: the one way in is its socket,
  # in a volume that only the coordinator shares.
  database:
    <<: *confined
    image: ${POSTGRES_IMAGE:-postgres:17-bookworm}
    user: postgres
    network_mode: none
    environment: { PGDATA: /var/lib/postgresql/data, PGHOST: /var/run/postgresql }
    command:
      - |
        [ -e "$$PGDATA/PG_VERSION" ] || initdb --username kinscore --encoding UTF8 --auth-local trust --auth-host reject
        exec postgres -c listen_addresses= -k "$$PGHOST"
    healthcheck:
      test: [CMD, pg_isready, --username, kinscore, --dbname, postgres]
      interval: 3s
      start_period: 2m
    volumes: [database:/var/lib/postgresql/data, database-socket:/var/run/postgresql]

  coordinator:
    <<: *online
    environment: { PGHOST: /var/run/postgresql }
    command: [exec kinscore coordinator run --credential /exchange/coordinator.credential.json]
    healthcheck:
      test: [CMD, kinscore, coordinator, health]
      interval: 10s
      timeout: 30s
      start_period: 2m
    volumes: [coordinator:/var/lib/kinscore, exchange:/exchange:ro, database-socket:/var/run/postgresql]
    networks: [ashby, brook, cedar, operator, cluster]
    depends_on:
      authority: *finished
      database: { condition: service_healthy }
      cluster-init: { <<: *finished, required: false }
      scheduler: { condition: service_started, required: false }

  ashby:
    <<: *site
    environment: { <<: *direct, SITE: Ashby }
    volumes: [ashby:/var/lib/kinscore, exchange:/exchange:ro]
    networks: [ashby]

  brook:
    <<: *site
    environment: { <<: *direct, SITE: Brook }
    volumes: [brook:/var/lib/kinscore, exchange:/exchange:ro]
    networks: [brook]

  cedar:
    <<: *site
    environment: { <<: *direct, SITE: Cedar }
    volumes: [cedar:/var/lib/kinscore, exchange:/exchange:ro]
    networks: [cedar]

  # It answers each folder that comes, and takes the letter out to show that it has.
  dale:
    <<: *offline
    command:
      - |
        trap 'exit 0' TERM
        cp /exchange/schema.toml schema.toml
        while :; do
          came=$$(find /stick -name '*.to-site')
          kinscore site exchange /stick --yes --credential /exchange/Dale.credential.json
          rm -f $$came
          until [ -e /stick/*.to-site ]; do sleep 0.5; done
        done
    volumes: [dale:/var/lib/kinscore, exchange:/exchange:ro, stick:/stick]
    depends_on:
      authority: *finished

  # 4. One request id makes one study, so a second `up` prints the stored result and spends no budget.
  study:
    <<: *online
    environment: { <<: *direct, STUDY: "${STUDY:-first}", COLUMNS: "100" }
    command:
      - |
        cp /exchange/operator.credential.json credential.json
        kinscore operator publish /exchange/roster.json
        trip() {
          carried=$$(kinscore operator carry /stick) && echo "$$carried"
          while [ -e /stick/*.to-site ]; do sleep 0.5; done
        }
        until [ -e /stick/*.from-site ]; do sleep 0.5; done
        trip
        study=$$(kinscore study submit --schema /exchange/schema.toml --request-id "$$STUDY")
        while state=$$(kinscore study status "$$study") && trip; do
          case "$$state $$carried" in *": running"* | *"to answer"*) ;; *) break ;; esac
        done
        exec kinscore study result "$$study" --report report.html
    volumes: [operator:/var/lib/kinscore, exchange:/exchange:ro, stick:/stick]
    networks: [operator]
    depends_on:
      coordinator: { condition: service_healthy }
      ashby: { condition: service_started }
      brook: { condition: service_started }
      cedar: { condition: service_started }
      dale: { condition: service_started }

  # With `--profile cluster`, the solves run on Dask. Its key goes into a volume that no site mounts.
  cluster-init:
    <<: *offline
    profiles: [cluster]
    command:
      - |
        kinscore cluster init tls://scheduler:8786
        cp -p cluster.pem /exchange/cluster.pem
    volumes: [coordinator:/var/lib/kinscore, cluster:/exchange]
    depends_on:
      coordinator-init: *finished

  scheduler:
    <<: *online
    profiles: [cluster]
    command: ["exec kinscore cluster scheduler --listen scheduler:8786"]
    volumes: [cluster:/var/lib/kinscore:ro]
    networks: [cluster]
    depends_on:
      cluster-init: *finished

  worker:
    <<: *online
    profiles: [cluster]
    command: ["exec kinscore cluster worker tls://scheduler:8786 --threads 1"]
    deploy: { replicas: 2 }
    volumes: [cluster:/var/lib/kinscore:ro]
    networks: [cluster]
    depends_on:
      scheduler: { condition: service_started }

networks:
  ashby: *closed
  brook: *closed
  cedar: *closed
  operator: *closed
  cluster: *closed

volumes:
  authority:
  coordinator:
  operator:
  ashby:
  brook:
  cedar:
  dale:
  stick:
  exchange:
  database:
  database-socket:
  cluster:
